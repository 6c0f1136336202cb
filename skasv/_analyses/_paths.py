"""Split each feature's ASV by the input through which it reaches the model."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._fit._baseline import influence_shares
from .._fit._engine import Engine
from .._games._output import OutputGame, predict
from .._games._paths import PathGame, walk
from .._games._protocol import Cases, Game
from .._results._explanation import Explanation
from .._results._path_explanation import PathExplanation
from .._results._uncertain import shown_errors
from .._solvers import DEFAULT_EVALS, Solution, plan_local, solve
from .._table import Rows
from .._utils._noise import balanced_uniforms, derive, uniforms
from ..ordering._orders import Orders, load_orders
from ..samplers._draw import draw
from ..samplers._marginal import MarginalSampler
from ..samplers._tags import get_sampler_tags
from ._balance import balance

MAX_FEATURES = 200  # an order costs the square of this in model evaluations
BUDGET_FACTOR = 4  # with the ASVs and the marginal values, 6 times the budget of `explain`
FEWEST_ORDERS, MOST_ORDERS = 32, 2048  # enough for standard errors; more than anyone can see
N_DRAWN_BACKGROUND = 4096  # puts the background's mean within 1.6% of a standard deviation
N_ROUGH = 256  # draws behind the rough figures that only apportion errors
DRAWN_BACKGROUND = (
    "The marginal values use a background drawn from the sampler, as this explainer holds no "
    "training rows."
)
SHARED_UNCERTAINTY = (
    "The sampler's error is estimated for each ASV, and shared among its paths by the influence "
    "of their inputs. Errors that cancel between two paths are not counted."
)


class Background(NamedTuple):
    """The marginal game, and its rows. ``is_sample`` says that they stand in for a larger table."""

    game: OutputGame
    codes: np.ndarray
    weights: np.ndarray
    is_sample: bool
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
    explanation, background = explain(), _background(engine)
    asvs, asv_noise, asv_errors = map(
        np.atleast_3d, (explanation.values, explanation.std_errors, shown_errors(explanation))
    )
    # A draw costs a walk here, so aim at twice the noise of the ASVs, which is a quarter of their
    # draws. Nor is it worth going far below the sampler's error.
    tolerance = np.maximum(2 * asv_noise, asv_errors / 2).max(axis=(1, 2))

    def run(game: Game, orders: Orders, how: str, budget: int | str, given: Cases) -> Solution:
        return _solve_each_to(tolerance, game, orders, how, budget, given, n_jobs, verbose)

    outputs = engine.game.on(cases).outputs
    spread = np.moveaxis(_spread(engine, background)[:, outputs], 0, 1)
    if background.game is engine.game and engine.orders.is_symmetric:
        marginal, marginal_errors = asvs, asv_noise
    else:
        any_order = load_orders({"before": np.zeros((n_features, n_features), dtype=bool)})
        budget = max_evals if isinstance(max_evals, str) else max(max_evals, n_features + 1)
        marginal, marginal_errors, *_ = run(background.game, any_order, "auto", budget, cases)
    # The mean output on a sample is not quite the base value.
    missed = (asvs - marginal).sum(axis=1, keepdims=True)
    marginal = marginal + missed * np.asarray(background.game.gap_shares)[:, None]
    if background.is_sample:
        marginal_errors = np.hypot(marginal_errors, spread * np.linalg.norm(background.weights))

    game = PathGame(engine.game, background.codes, np.cumsum(background.weights))
    with_ends = replace(cases, truth=marginal.reshape(n_rows, -1))
    found = run(game, engine.orders, "permutation", _draws(n_features, max_evals), with_ends)
    table, noise = (part.reshape(n_rows, n_features, n_features, -1) for part in found[:2])
    noise = np.hypot(noise, _carriers(game, engine.orders)[:, :, None] * marginal_errors[:, None])

    shares = _error_shares(engine, table, noise, spread)
    values, std_errors = balance(table, noise, shares, asvs, asv_noise)
    by_sampler = np.sqrt((np.atleast_3d(explanation.uncertainty) ** 2 - asv_noise**2).clip(0))
    uncertainty = np.hypot(std_errors, shares * by_sampler[:, :, None])

    def shaped(array: np.ndarray) -> np.ndarray:
        return array if explanation.values.ndim == 3 else array[..., 0]

    caveats = [SHARED_UNCERTAINTY] if (by_sampler > 0).any() else []
    return PathExplanation(
        values=shaped(values),
        std_errors=shaped(std_errors),
        explanation=explanation,
        marginal_values=shaped(marginal),
        marginal_std_errors=shaped(marginal_errors),
        uncertainty=shaped(uncertainty),
        settings=explanation.settings,
        caveats=[*explanation.caveats, *caveats, *background.caveats],
    )


def _background(engine: Engine) -> Background:
    game, table, caveats = engine.conditional_game, engine.table, []
    tags = get_sampler_tags(game.sampler)
    if tags.background is not None and tags.background_weights is not None:
        return Background(engine.game, tags.background, tags.background_weights, False, [])
    if (sample := getattr(engine, "sample", None)) is not None:
        codes, weights = sample["codes"], sample["weights"]
    else:
        nothing = np.zeros((1, len(table.columns)))
        noise = balanced_uniforms(_keys(game, 1), N_DRAWN_BACKGROUND, game.n_noise)
        codes = table.clip(draw(game.sampler, table, nothing, nothing > 0, noise)[0])
        weights, caveats = None, [DRAWN_BACKGROUND]
    sampler = MarginalSampler().fit(codes, n_levels=table.n_levels, sample_weight=weights)
    codes, weights = sampler.background_, sampler.background_weights_
    rows = Rows.from_codes(table, codes)
    outputs = predict(game.model, rows)
    shares, reads_all = influence_shares(game.model, rows, outputs, game.feature_of_column)
    mean = weights @ outputs
    marginal = replace(game, sampler=sampler, base=mean, gap_shares=shares, reads_all=reads_all)
    # The base value is the mean output of all training rows. float32 models round it this much.
    is_sample = (np.abs(mean - game.base) > 1e-6 * outputs.std(axis=0)).any()
    return Background(marginal, codes, weights, bool(is_sample), caveats)


def _keys(game: OutputGame, n: int) -> np.ndarray:
    return derive(np.arange(n, dtype=np.uint64), game.seed)


def _draws(n_features: int, max_evals: int | str) -> int:
    """Return the solver's budget, which counts draws of v(S) and one more for the prediction."""
    evals = BUDGET_FACTOR * (DEFAULT_EVALS if isinstance(max_evals, str) else int(max_evals))
    n_orders = min(max(evals // (n_features + 1) ** 2, FEWEST_ORDERS), MOST_ORDERS)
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
        solver = plan_local(game, orders, algorithm, budget, tol > 0)
        parts.append(
            solve(game, solver, cases[rows], tol=tol or None, n_jobs=n_jobs, verbose=verbose)
        )
    place = np.argsort(np.concatenate(list(groups.values())))
    return Solution(*(np.concatenate(arrays)[place] for arrays in zip(*parts, strict=True)))


def _spread(engine: Engine, background: Background) -> np.ndarray:
    """Return roughly how much each input's marginal value varies, as (n_features, n_outputs)."""
    game, n_features = background.game, len(engine.features)
    noise = uniforms(_keys(game, N_ROUGH), 2 + n_features)
    chosen = np.searchsorted(np.cumsum(background.weights)[:-1], noise[:, :2].T)
    start, end = background.codes[chosen]
    every_output = np.tile(np.arange(game.model.n_outputs), (N_ROUGH, 1))
    play = game.on(Cases(Rows.from_codes(engine.table, end), every_output))
    known, turns = np.ones((N_ROUGH, 1, n_features), dtype=bool), noise[:, 2:].argsort(axis=1)
    changes = walk(play, np.arange(N_ROUGH), known, end[:, None], start, turns)[:, 0]
    return np.sqrt((changes**2).mean(axis=0) / 2)  # both ends of a walk vary


def _carriers(game: PathGame, orders: Orders) -> np.ndarray:
    """Return the part of an error in input j's marginal value that lands in entry (i, j)."""
    if game.starts_from_draws:
        return np.eye(orders.n_features)
    keys = _keys(game.outputs, N_ROUGH)
    positions = orders.draw(uniforms(keys, orders.n_features), keys)
    return (positions == 0).mean(axis=0)[:, None]  # the step from v(none) carries it


def _error_shares(
    engine: Engine, table: np.ndarray, noise: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """Say how an error in an ASV is likely to be spread over its paths; the squares sum to one.

    A sampler can err about any input that is still hidden when the feature is revealed, and that
    matters as much as the input does. Inputs that are known by then only have their own size.
    """
    is_marginal = engine.game.background_weights is not None
    exposed = np.eye(len(engine.features)) if is_marginal else ~engine.orders.before.T
    sizes = np.hypot(table, np.nan_to_num(noise)) + exposed[:, :, None] * spread[:, None]
    norms = np.linalg.norm(sizes, axis=2, keepdims=True)
    return np.divide(sizes, norms, out=np.zeros_like(sizes), where=norms > 0)
