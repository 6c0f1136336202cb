"""Split each feature's ASV by the input through which it reaches the model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._fit._engine import Engine
from ..._games._marginal import MarginalGame
from ..._games._output import OutputGame
from ..._games._paths import PathGame
from ..._games._protocol import Cases, Game
from ..._results import Explanation, PathExplanation, shown_errors
from ..._solvers import DEFAULT_EVALS, Solution, plan_local, solve, unit_for_tol
from ..._utils._noise import derive, uniforms
from ...ordering._orders import Orders, load_orders
from ...samplers._marginal import MarginalSampler
from ...samplers._tags import get_sampler_tags
from ._balance import balance

MAX_FEATURES = 200  # an order costs the square of this in model evaluations
BUDGET_FACTOR = 4  # with the ASVs and the marginal values, 6 times the budget of `explain`
FEWEST_ORDERS, MOST_ORDERS = 32, 2048  # enough for standard errors; more than anyone can see
N_ROUGH = 256  # orders that are drawn only to apportion errors
ROUNDING = 64 * np.finfo(float).eps  # of the largest output; means of many draws gather this much
DRAWN_BACKGROUND = "The marginal values use a background that is drawn from the sampler."
SHARED_UNCERTAINTY = (
    "The sampler's error is estimated for each ASV, and shared among its paths by the influence "
    "of their inputs. Errors that cancel between two paths are not counted."
)


class Marginal(NamedTuple):
    """Marginal values, their errors and how much they vary, each (n_rows, n_features, n_targets).

    The rest describes their background.
    """

    values: np.ndarray
    std_errors: np.ndarray
    spread: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    caveats: list[str]


def trace_paths(
    engine: Engine,
    cases: Cases,
    explain: Callable[[], Explanation],
    max_evals: int | str,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> PathExplanation:
    """Return the table of paths, whose rows add up to the ASVs that ``explain`` gives."""
    n_rows, n_features = len(cases), len(engine.features)
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"explain_paths takes at most {MAX_FEATURES} features, as its cost grows with their "
            f"square; got {n_features}. Merge columns with `groups`."
        )
    explanation = explain()
    asvs, asv_noise, asv_errors = map(
        np.atleast_3d, (explanation.values, explanation.std_errors, shown_errors(explanation))
    )
    # A draw costs a walk here, so aim at the noise that the ASVs would have with half of their
    # draws. Nor, by default, is it worth going far below the sampler's error.
    of_use = asv_errors / 4 if max_evals == "auto" else 0
    tolerance = np.maximum(np.sqrt(2) * asv_noise, of_use).max(axis=(1, 2))
    run = partial(_solve_each_to, n_jobs=n_jobs, verbose=verbose)
    marginal = _marginal(engine, cases, asvs, asv_noise, max_evals, partial(run, tolerance / 2))

    game = PathGame(engine.game, marginal.codes, np.cumsum(marginal.weights))
    with_ends = replace(cases, truth=marginal.values.reshape(n_rows, -1))
    budget = _draws(n_features, max_evals)
    found = run(tolerance, game, engine.orders, "permutation", budget, with_ends)
    table, noise = (part.reshape(n_rows, n_features, n_features, -1) for part in found[:2])
    carried = _carriers(game, engine.orders)[:, :, None] * marginal.std_errors[:, None]
    noise = np.hypot(noise, carried)

    shares = _error_shares(engine.orders, table, noise, marginal.spread)
    values, std_errors = balance(table, noise, shares, asvs, asv_noise)
    # Without this, an input that is never read would have a column of rounding errors.
    largest = np.abs(explanation.predictions).reshape(n_rows, -1) + np.abs(asvs).sum(axis=1)
    dust = ROUNDING * (largest + marginal.spread.sum(axis=1))
    values, std_errors = _without(dust[:, None, None], values, std_errors)
    totals, total_errors = _without(dust[:, None], marginal.values, marginal.std_errors)
    by_sampler = np.sqrt((np.atleast_3d(explanation.uncertainty) ** 2 - asv_noise**2).clip(0))
    uncertainty = np.hypot(std_errors, shares * by_sampler[:, :, None])

    def shaped(array: np.ndarray) -> np.ndarray:
        return array if explanation.values.ndim == 3 else array[..., 0]

    caveats = [SHARED_UNCERTAINTY] if (by_sampler > 0).any() else []
    return PathExplanation(
        values=shaped(values),
        std_errors=shaped(std_errors),
        explanation=explanation,
        marginal_values=shaped(totals),
        marginal_std_errors=shaped(total_errors),
        uncertainty=shaped(uncertainty),
        settings=explanation.settings,
        caveats=[*explanation.caveats, *caveats, *marginal.caveats],
    )


def _without(dust: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    return [np.where(np.abs(array) <= dust, 0.0, array) for array in arrays]


def _marginal(
    engine: Engine,
    cases: Cases,
    asvs: np.ndarray,
    asv_noise: np.ndarray,
    max_evals: int | str,
    run: Callable[..., Solution],
) -> Marginal:
    """Return marginal values that add up to the same as the ASVs."""
    n_features, tags = len(engine.features), get_sampler_tags(engine.game.sampler)
    any_order = load_orders({"before": np.zeros((n_features, n_features), dtype=bool)})
    if tags.background is not None and tags.background_weights is not None:
        values, errors = asvs, asv_noise
        # With no ordering the ASVs serve, unless a surrogate gave an unread input some credit.
        if not engine.orders.is_symmetric or asvs[:, engine.game.gap_shares == 0].any():
            values, errors, *_ = run(engine.game, any_order, "auto", max_evals, cases)
        return Marginal(values, errors, 0 * values, tags.background, tags.background_weights, [])

    codes, given_weights = engine.background()
    sampler = MarginalSampler().fit(
        codes, n_levels=engine.table.n_levels, sample_weight=given_weights
    )
    game = MarginalGame.learn(engine.conditional_game, engine.table, sampler)
    found = run(game, any_order, "permutation", max_evals, cases)
    spread, weights = np.moveaxis(game.spread[:, found.outputs], 0, 1), sampler.background_weights_
    # The drawn rows' mean output misses the base value. The inputs share that gap.
    sizes = game.spread.sum(axis=1, keepdims=True) + (not game.spread.any())
    values = found.values + (asvs - found.values).sum(axis=1, keepdims=True) * sizes / sizes.sum()
    # The drawn rows stand for the training rows, and those for the population.
    n_rows = min(len(codes), engine.summary["effective_rows"])
    errors = np.hypot(found.std_errors, spread / np.sqrt(n_rows))
    return Marginal(values, errors, spread, sampler.background_, weights, [DRAWN_BACKGROUND])


def _keys(game: OutputGame, n: int) -> np.ndarray:
    return derive(np.arange(n, dtype=np.uint64), game.seed)


def _draws(n_features: int, max_evals: int | str) -> int:
    """Return the solver's budget, which counts draws of v(S) and one more for the prediction."""
    evals = BUDGET_FACTOR * (DEFAULT_EVALS if isinstance(max_evals, str) else int(max_evals))
    n_orders = max(evals // (n_features + 1) ** 2, FEWEST_ORDERS)
    if max_evals == "auto":
        n_orders = min(n_orders, MOST_ORDERS)
    return n_orders * max(1, n_features - 1) + 1


def _solve_each_to(
    tolerance: np.ndarray,
    game: Game,
    orders: Orders,
    algorithm: str,
    budget: int | str,
    cases: Cases,
    n_jobs: int | None,
    verbose: int,
) -> Solution:
    """Solve each row to its own tolerance, rounded down to a power of two so rows go together."""
    rounded = np.where(tolerance > 0, np.ldexp(0.5, np.frexp(np.nan_to_num(tolerance))[1]), 0)
    groups = {tol: np.flatnonzero(rounded == tol) for tol in np.unique(rounded).tolist()}
    parts = []
    for tol, rows in groups.items():
        solver = plan_local(game, orders, algorithm, budget, unit_for_tol(budget) if tol else 0)
        parts.append(
            solve(game, solver, cases[rows], tol=tol or None, n_jobs=n_jobs, verbose=verbose)
        )
    place = np.argsort(np.concatenate(list(groups.values())))
    return Solution(*(np.concatenate(arrays)[place] for arrays in zip(*parts, strict=True)))


def _carriers(game: PathGame, orders: Orders) -> np.ndarray:
    """Return the part of an error in input j's marginal value that lands in entry (i, j)."""
    if game.starts_from_draws:
        return np.eye(orders.n_features)
    keys = _keys(game.outputs, N_ROUGH)
    positions = orders.draw(uniforms(keys, orders.n_features), keys)
    return (positions == 0).mean(axis=0)[:, None]  # the step from v(none) carries it


def _error_shares(
    orders: Orders, table: np.ndarray, noise: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """Say how an error in an ASV is likely to be spread over its paths; the squares sum to one.

    A sampler can err about any input that is still hidden when the feature is revealed, and that
    matters as much as the input does. Inputs that are known by then only have their own size.
    """
    exposed = ~orders.before.T
    sizes = np.hypot(table, np.nan_to_num(noise)) + exposed[:, :, None] * spread[:, None]
    norms = np.linalg.norm(sizes, axis=2, keepdims=True)
    return np.divide(sizes, norms, out=np.zeros_like(sizes), where=norms > 0)
