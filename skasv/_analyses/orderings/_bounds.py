"""Each value's least and greatest size under any total order that the ordering allows.

Under one total order, feature i gets the step v(S + i) - v(S), where S is all that precedes it. So
its bounds are the extremes of that step over the valid coalitions that it can join. They are found
in two stages: choose those coalitions, by trying all or by a search, and then estimate their steps.
This module divides the budget between the two, and labels the result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._fit._engine import Engine
from ..._fit._settings import Settings
from ..._games._protocol import Cases, Game, background_weights
from ..._learned import LearnedState
from ..._results import Bounds
from ..._solvers import DEFAULT_EVALS, Solution, map_pieces
from ..._solvers._budget import MAX_EXACT_EVALS
from ..._utils._batches import BATCH_CELLS
from ...ordering._orders import ListedOrders, MixedOrders, Orders
from .. import _local
from .._labelled import Labeller
from .._limits import check_result_size, check_width
from .._source import Source, StandIn
from ._reordered import with_levelled_variance
from ._search import Search, search
from ._steps import (
    FEWEST_DRAWS,
    N_ROUGH_REPLICATES,
    Steps,
    Winners,
    estimate_winners,
    try_every_step,
)

BUDGET_FACTOR = 5  # with the ASVs, six times the budget of `explain`
CHOOSING_SHARE = 0.6  # of the budget; more helps little on wide tables, and hurts narrow ones
MAX_COALITIONS = 2**16  # with algorithm="exact", a row then takes a million evaluations
MAX_NOISY_ROWS = 8  # in a piece, each of which has thousands of draws of noise at once
SEARCHED = (
    "The ordering allows too many steps to try them all, so the bounds come from a search. The "
    "true bounds may be wider, and the uncertainty does not count that."
)


class _Plan(NamedTuple):
    """How the winners are chosen, and the draws that each of their coalitions then gets."""

    game: Game
    choose: Callable[[Steps], Winners]
    final_draws: float
    n_listed: int  # the coalitions that are all tried, or 0 for a search


def explain_bounds(
    engine: Engine, settings: Settings, cases: Cases, X: Any, learned: LearnedState | None
) -> Bounds:
    """Return the bounds of ``cases``, whose rows were read from ``X``."""
    before = engine.orders.before
    is_free = ~(before | before.T | np.eye(len(before), dtype=bool))
    pairs = np.argwhere(np.triu(is_free))
    row_cells = len(pairs) * cases.n_targets
    check_result_size(len(cases), row_cells, f"The bounds of {len(pairs):,} unordered pairs")
    source = Source.choose(learned, engine, settings, cases)
    ends, noise, narrowing, is_searched, *of_asvs = source.by_game(
        cases, partial(_bound, engine, settings, pairs)
    )
    asvs, uncertainty = source.with_errors(engine, cases, Solution(*of_asvs))

    # An end is a step from one coalition, so only half of what fit measured of its feature holds.
    can_move = is_free.any(axis=1)
    of_steps = with_levelled_variance(engine, can_move / 2)

    def with_errors(side: int) -> tuple[Solution, np.ndarray]:
        """Return one end. Where that is the ASV itself, it has the ASV's errors."""
        end = asvs._replace(values=ends[..., side], std_errors=noise[..., side])
        end, of_end = source.with_errors(of_steps, cases, end)
        std_errors = np.where(can_move[:, None], end.std_errors, asvs.std_errors)
        return end._replace(std_errors=std_errors), np.where(can_move[:, None], of_end, uncertainty)

    low, low_uncertainty = with_errors(0)
    high, high_uncertainty = with_errors(1)
    label = Labeller(engine, settings, cases.rows, X)
    shown = source.shown or ({"values": "sampled"} if noise.any() else {})
    caveats = _local.caveats_on(engine, cases.rows)
    total_width = (ends[..., 1] - ends[..., 0]).sum(axis=1, keepdims=True)
    return Bounds(
        low=label.shaped(low.values),
        high=label.shaped(high.values),
        low_std_errors=label.shaped(low.std_errors),
        high_std_errors=label.shaped(high.std_errors),
        low_uncertainty=label.shaped(low_uncertainty),
        high_uncertainty=label.shaped(high_uncertainty),
        explanation=label(asvs, uncertainty, shown, caveats),
        is_exhaustive=not is_searched.any(),
        free_pairs=pairs,
        narrowing=label.shaped(narrowing * total_width),
        caveats=[*caveats, SEARCHED] if is_searched.any() else list(caveats),
    )


def _bound(
    engine: Engine, settings: Settings, pairs: np.ndarray, stand_in: StandIn, cases: Cases
) -> tuple[np.ndarray, ...]:
    """Return the ends, their errors, the narrowing, whether they were searched, and the ASVs."""
    game = stand_in(engine.game)
    plan = _plan(game, engine.orders, settings, pairs, cases.n_targets) if len(pairs) else None
    asvs = _local.sample_values(engine, settings, game, cases)
    # A feature that is ordered with all the others has only one step, which is its ASV.
    ends = np.stack([asvs.values] * 2, axis=-1)
    noise = np.stack([asvs.std_errors] * 2, axis=-1)
    if plan is None:
        narrowing = np.zeros((len(cases), 0, cases.n_targets))
        return ends, noise, narrowing, np.zeros(len(cases), dtype=bool), *asvs

    extremes, errors, narrowing = map_pieces(
        _bound_piece,
        plan,
        cases,
        _rows_in_a_piece(plan, len(cases.rows.columns), cases.n_targets),
        n_jobs=settings.n_jobs,
        verbose=settings.verbose,
        description="Bounding",
    )
    can_move = np.unique(pairs)
    ends[:, can_move] = _around(asvs, extremes, errors)[:, can_move]
    noise[:, can_move] = errors[:, can_move]
    return ends, noise, narrowing, np.full(len(cases), not plan.n_listed), *asvs


def _bound_piece(plan: _Plan, cases: Cases, workers: Any = None) -> tuple[np.ndarray, ...]:
    """Return the ends, their errors and the narrowing. One row's work is not shared out."""
    steps = Steps(plan.game, plan.game.on(cases))
    winners = plan.choose(steps)
    return *estimate_winners(steps, winners, plan.final_draws), winners.narrowing


def _rows_in_a_piece(plan: _Plan, n_columns: int, n_targets: int) -> int:
    """Keep to a batch: the scores of all listed coalitions, or a search's masks and slopes."""
    n_replicates = N_ROUGH_REPLICATES if plan.game.is_noisy else 1
    row_cells = n_targets * max(2 * n_replicates * plan.n_listed, 16 * n_columns**2)
    n_rows = BATCH_CELLS // row_cells
    return min(n_rows, MAX_NOISY_ROWS) if plan.game.is_noisy else n_rows


def _around(asvs: Solution, ends: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Keep to what is certain: the low end is no higher, and an ASV, a mean of steps, is between.

    An ASV has more draws behind it than a step. So noisy ends move to it, and they move together.
    Exact ends move only to an exact ASV, which a search may have failed to enclose.
    """
    ends = np.where(ends[..., :1] > ends[..., 1:], ends.mean(axis=-1, keepdims=True), ends)
    is_noisy = errors.any(axis=-1)
    nearest_inside = asvs.values.clip(ends[..., 0], ends[..., 1])
    ends = ends + (is_noisy * (asvs.values - nearest_inside))[..., None]
    enclosed = np.where(is_noisy | (asvs.std_errors == 0), asvs.values, nearest_inside)
    low = np.minimum(ends[..., 0], enclosed)
    high = np.maximum(ends[..., 1], enclosed)
    return np.stack([low, high], axis=-1)


def _plan(
    game: Game, orders: Orders, settings: Settings, pairs: np.ndarray, n_targets: int
) -> _Plan:
    """Try every step if each coalition can get enough draws, and search otherwise."""
    is_default = settings.max_evals == "auto"
    budget = BUDGET_FACTOR * (DEFAULT_EVALS if is_default else int(settings.max_evals))
    if is_default and not game.is_noisy:  # as many coalitions as a noisy game could afford
        budget //= FEWEST_DRAWS
    weights = background_weights(game, FEWEST_DRAWS)
    fewest_draws = FEWEST_DRAWS if weights is None else len(weights)
    # Without noise, the draws that choose are the result, and no budget is kept for more.
    choosing = CHOOSING_SHARE * budget if game.is_noisy else budget
    n_contests = 2 * orders.n_features * n_targets

    # Listed orders have no neighbours to search among.
    must_list = settings.algorithm == "exact" or isinstance(orders, ListedOrders)
    affordable = min(int(choosing) // fewest_draws, MAX_COALITIONS)
    lattice = orders.lattice(MAX_COALITIONS if must_list else affordable)
    if lattice is not None:
        n_listed = len(lattice.coalitions)
        final_draws = (budget - choosing) / min(2 * n_contests, n_listed)
        most = MAX_EXACT_EVALS if settings.algorithm == "exact" and is_default else budget
        if background_weights(game, most // n_listed) is not None:
            choosing = most  # the whole background then leaves nothing to estimate again
        return _Plan(game, partial(try_every_step, lattice, pairs, choosing), final_draws, n_listed)

    if must_list:
        raise ValueError(
            f"This ordering has more than {MAX_COALITIONS:,} valid coalitions, too many to try "
            "every step. Use algorithm='auto' with layers or a graph, which searches, or merge "
            "columns with `groups`."
        )
    check_width(orders.n_features, "The search of explain_bounds", "Or order more of them.")
    # A quarter of the choosing goes to the final choice among the candidates of the search.
    parts = orders.parts if isinstance(orders, MixedOrders) else [orders]
    searches = [Search(game, part, 0.75 * choosing / len(parts), n_contests) for part in parts]
    choose = partial(search, searches, pairs, 0.25 * choosing)
    return _Plan(game, choose, (budget - choosing) / (2 * n_contests), 0)
