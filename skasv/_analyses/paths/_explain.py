"""Split each feature's ASV by the input through which it reaches the model.

The result is a table for each row, with a line for each feature and a column for each input. Its
lines add up to the ASVs, and its columns to the inputs' marginal Shapley values. It takes three
steps: find both of those totals, sample the table as the ASVs of a ``PathGame``, and adjust it to
the totals, which are more precise than its entries.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..._fit._engine import Engine
from ..._games._protocol import Cases, Game
from ..._results import Explanation, PathExplanation, shown_errors
from ..._solvers import DEFAULT_EVALS, Solution, plan_local, solve, unit_for_tol
from ..._solvers._budget import DEFAULT_ORDERS, FEWEST_DRAWS
from ..._utils._batches import join_rows
from ..._utils._noise import derive, uniforms
from ..._utils._rounding import without_rounding
from ...ordering._orders import Orders
from .._limits import check_width
from .._marginal import Background
from ._balance import balance
from ._game import PathGame

BUDGET_FACTOR = 4  # with the ASVs and the marginal values, 6 times the budget of `explain`
N_ROUGH = 256  # orders that are drawn only to apportion errors
DRAWN_BACKGROUND = "The marginal values use a background that is drawn from the sampler."
SHARED_UNCERTAINTY = (
    "The sampler's error is estimated for each ASV, and shared among its paths by the influence "
    "of their inputs. Errors that cancel between two paths are not counted."
)


def trace_paths(
    engine: Engine,
    cases: Cases,
    explain: Callable[[], Explanation],
    max_evals: int | str,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> PathExplanation:
    """Return the table of paths, whose lines add up to the ASVs that ``explain`` gives."""
    n_rows = len(cases)
    n_features = len(engine.features)
    check_width(n_features, "explain_paths")
    explanation = explain()
    asvs = np.atleast_3d(explanation.values)
    asv_noise = np.atleast_3d(explanation.std_errors)

    # A draw costs a walk here, so aim at the noise that the ASVs would have with half of their
    # draws. Nor, by default, is it worth going far below the sampler's error.
    of_use = np.atleast_3d(shown_errors(explanation)) / 4 if max_evals == "auto" else 0
    tolerance = np.maximum(np.sqrt(2) * asv_noise, of_use).max(axis=(1, 2))
    solve_to = partial(_solve_each_to, n_jobs=n_jobs, verbose=verbose)

    background = Background(engine)
    if _are_marginal_values(engine, asvs):
        totals = asvs
        total_errors = asv_noise
        spread = np.zeros_like(asvs)
    else:
        algorithm = "permutation" if background.is_drawn else "auto"
        marginal = background.values(cases, partial(solve_to, tolerance / 2, algorithm, max_evals))
        totals = marginal.solution.values
        total_errors = marginal.uncertainty
        spread = marginal.spread

    game = PathGame(engine.game, background.codes, np.cumsum(background.weights))
    with_totals = replace(cases, truth=totals.reshape(n_rows, -1))
    budget = _budget(n_features, max_evals)
    solution = solve_to(tolerance, "permutation", budget, game, engine.orders, with_totals)
    table = solution.values.reshape(n_rows, n_features, n_features, -1)
    carried = _carriers(engine)[:, :, None] * total_errors[:, None]
    noise = np.hypot(solution.std_errors.reshape(table.shape), carried)

    shares = _error_shares(engine.orders, table, noise, spread)
    values, std_errors = balance(table, noise, shares, asvs, asv_noise)
    scale = np.abs(explanation.predictions).reshape(n_rows, -1) + (np.abs(asvs) + spread).sum(1)
    values = without_rounding(values, scale[:, None, None])
    std_errors = without_rounding(std_errors, scale[:, None, None])
    by_sampler = np.sqrt((np.atleast_3d(explanation.uncertainty) ** 2 - asv_noise**2).clip(0))
    uncertainty = np.hypot(std_errors, shares * by_sampler[:, :, None])

    def shaped(array: np.ndarray) -> np.ndarray:
        return array if explanation.values.ndim == 3 else array[..., 0]

    caveats = list(explanation.caveats)
    if (by_sampler > 0).any():
        caveats.append(SHARED_UNCERTAINTY)
    if background.is_drawn:
        caveats.append(DRAWN_BACKGROUND)
    return PathExplanation(
        values=shaped(values),
        std_errors=shaped(std_errors),
        explanation=explanation,
        marginal_values=shaped(without_rounding(totals, scale[:, None])),
        marginal_std_errors=shaped(without_rounding(total_errors, scale[:, None])),
        uncertainty=shaped(uncertainty),
        settings=explanation.settings,
        caveats=caveats,
    )


def _are_marginal_values(engine: Engine, asvs: np.ndarray) -> bool:
    """With no ordering the marginal sampler's ASVs serve, if they give unread inputs nothing."""
    marginal = engine.game.marginal
    if marginal is None or not engine.is_marginal or not engine.orders.is_symmetric:
        return False
    return not asvs[:, marginal.influence == 0].any()


def _budget(n_features: int, max_evals: int | str) -> int:
    """Return the solver's budget, which counts draws of v(S) and one more for the prediction."""
    evals = BUDGET_FACTOR * (DEFAULT_EVALS if max_evals == "auto" else int(max_evals))
    n_orders = max(evals // (n_features + 1) ** 2, FEWEST_DRAWS)
    if max_evals == "auto":
        n_orders = min(n_orders, DEFAULT_ORDERS)
    return n_orders * max(1, n_features - 1) + 1


def _solve_each_to(
    tolerance: np.ndarray,
    algorithm: str,
    budget: int | str,
    game: Game,
    orders: Orders,
    cases: Cases,
    *,
    n_jobs: int | None,
    verbose: int,
) -> Solution:
    """Solve each row to its own tolerance, rounded down to a power of two so rows go together."""
    exponents = np.frexp(np.nan_to_num(tolerance))[1]
    rounded = np.where(tolerance > 0, np.ldexp(0.5, exponents), 0)
    rows_by_tol = {tol: np.flatnonzero(rounded == tol) for tol in np.unique(rounded).tolist()}
    solutions = []
    for tol, rows in rows_by_tol.items():
        solver = plan_local(game, orders, algorithm, budget, unit_for_tol(budget) if tol else 0)
        solutions.append(
            solve(game, solver, cases[rows], tol=tol or None, n_jobs=n_jobs, verbose=verbose)
        )
    return Solution(*join_rows(list(rows_by_tol.values()), solutions))


def _carriers(engine: Engine) -> np.ndarray:
    """Return the part of an error in input j's marginal value that lands in entry (i, j)."""
    n_features = len(engine.features)
    if engine.game.marginal is not None:
        return np.eye(n_features)
    keys = derive(np.arange(N_ROUGH, dtype=np.uint64), engine.game.seed)
    positions = engine.orders.draw(uniforms(keys, n_features), keys)
    return (positions == 0).mean(axis=0)[:, None]  # the step from v(none) carries it


def _error_shares(
    orders: Orders, table: np.ndarray, noise: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """Say how an error in an ASV is likely to be spread over its paths; the squares sum to one.

    A sampler can err about any input that is still hidden when the feature is revealed, and that
    matters as much as the input does. Inputs that are known by then only have their own size.
    """
    may_be_hidden = ~orders.before.T
    sizes = np.hypot(table, np.nan_to_num(noise)) + may_be_hidden[:, :, None] * spread[:, None]
    norms = np.linalg.norm(sizes, axis=2, keepdims=True)
    return np.divide(sizes, norms, out=np.zeros_like(sizes), where=norms > 0)
