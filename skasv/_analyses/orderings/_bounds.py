"""Each value's least and greatest size under any total order that the ordering allows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ..._fit._engine import Engine
from ..._fit._settings import Settings
from ..._games._protocol import Cases, Game, background_weights
from ..._results import Bounds
from ..._solvers import DEFAULT_EVALS, Solution
from ..._utils._batches import BATCH_CELLS, batches
from ..._utils._parallel import Workers
from ...ordering._orders import ListedOrders, MixedOrders, Orders
from .. import _local
from .._labelled import Labeller
from ._reordered import with_levelled_variance
from ._step_search import N_SHORTLISTED, Search, search, try_every_step
from ._steps import FEWEST_DRAWS, Shortlist, Steps, race

BUDGET_FACTOR = 5  # with the ASVs, six times the budget of `explain`
LISTING_SHARE = 0.3  # of the budget, which can grow to half if the lattice then fits
SEARCHING_SHARE, SCORING_SHARE = 0.45, 0.1  # a search is then scored with new draws
MAX_COALITIONS = 2**16  # with algorithm="exact", a row then takes a million evaluations
MAX_EXACT_EVALS = 2**22  # which it may spend on a row, to go through the whole background
MAX_SEARCHED_FEATURES = 200  # the search's memory grows as the square of this
MAX_CELLS = 2**27  # a gigabyte, of what each row says about each pair
SEARCHED = (
    "The ordering allows too many steps to try them all, so the bounds come from a search. The "
    "true bounds may be wider, and the uncertainty does not count that."
)


class _Plan(NamedTuple):
    """``shortlist`` gives the candidates, and ``budget`` is left for a row's race among them."""

    game: Game
    shortlist: Callable[[Steps], Shortlist]
    budget: float
    n_coalitions: int
    is_exhaustive: bool


def explain_bounds(engine: Engine, settings: Settings, cases: Cases, X: Any) -> Bounds:
    """Return the bounds of ``cases``, whose rows were read from ``X``."""
    orders, n_targets = engine.orders, 1 if cases.outputs is None else cases.outputs.shape[1]
    is_free = ~(orders.before | orders.before.T | np.eye(orders.n_features, dtype=bool))
    pairs, can_move = np.argwhere(np.triu(is_free)), is_free.any(axis=1)
    if len(cases) * len(pairs) * n_targets > MAX_CELLS:
        raise ValueError(
            f"The bounds of {len(cases):,} rows with {len(pairs):,} unordered pairs would take "
            f"gigabytes. Pass at most {MAX_CELLS // (len(pairs) * n_targets):,} rows in a call."
        )
    plan = _plan(engine.game, orders, settings, pairs, n_targets) if len(pairs) else None
    asvs = _local.sample_values(engine, settings, engine.game, cases)
    ends, noise = (np.stack([part, part], axis=-1) for part in (asvs.values, asvs.std_errors))
    narrowing = np.zeros((len(cases), 0, n_targets))
    if plan is not None:  # a feature that is ordered with all others has one step, its ASV
        found, errors, narrowing = _run(plan, settings, cases, n_targets)
        ends[:, can_move] = _around(asvs, found, errors)[:, can_move]
        noise[:, can_move] = errors[:, can_move]

    of_steps = with_levelled_variance(engine, can_move / 2)
    uncertainty = [
        _local.uncertainty_of(of_steps, cases, Solution(ends[..., k], noise[..., k], *asvs[2:]))
        for k in range(2)
    ]
    label, is_exhaustive = Labeller(engine, settings, cases.rows, X), not plan or plan.is_exhaustive
    how = {"values": "sampled" if asvs.std_errors.any() or noise.any() else "exact"}
    caveats = _local.caveats_on(engine, cases.rows)
    explanation = label(asvs, _local.uncertainty_of(engine, cases, asvs), how, caveats)
    total_width = (ends[..., 1] - ends[..., 0]).sum(axis=1, keepdims=True)
    return Bounds(
        low=label.shaped(ends[..., 0]),
        high=label.shaped(ends[..., 1]),
        low_std_errors=label.shaped(noise[..., 0]),
        high_std_errors=label.shaped(noise[..., 1]),
        low_uncertainty=label.shaped(uncertainty[0]),
        high_uncertainty=label.shaped(uncertainty[1]),
        explanation=explanation,
        is_exhaustive=is_exhaustive,
        free_pairs=pairs,
        narrowing=label.shaped(narrowing * total_width),
        caveats=caveats + [SEARCHED] * (not is_exhaustive),
    )


def _around(asvs: Solution, ends: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Keep to what is certain: the low end is no higher, and an ASV, a mean of steps, is between.

    An ASV has more draws behind it than a step. So noisy ends move to it, and they move together.
    """
    ends = np.where(ends[..., :1] > ends[..., 1:], ends.mean(axis=-1, keepdims=True), ends)
    is_noisy, inside = errors.any(axis=-1), asvs.values.clip(ends[..., 0], ends[..., 1])
    ends = ends + (is_noisy * (asvs.values - inside))[..., None]
    held = np.where(is_noisy | (asvs.std_errors == 0), asvs.values, inside)
    return np.stack([np.minimum(ends[..., 0], held), np.maximum(ends[..., 1], held)], axis=-1)


def _plan(
    game: Game, orders: Orders, settings: Settings, pairs: np.ndarray, n_targets: int
) -> _Plan:
    """Try every step if each coalition can get enough draws, and search otherwise."""
    is_given, n_contests = settings.max_evals != "auto", 2 * orders.n_features * n_targets
    budget = BUDGET_FACTOR * (int(settings.max_evals) if is_given else DEFAULT_EVALS)
    weights = background_weights(game)
    fewest = FEWEST_DRAWS if weights is None else min(FEWEST_DRAWS, len(weights))
    # Listed orders have no neighbours to search among.
    must_list = settings.algorithm == "exact" or isinstance(orders, ListedOrders)
    lattice = orders.lattice(
        MAX_COALITIONS if must_list else min(budget // 2 // fewest, MAX_COALITIONS)
    )
    if lattice is not None:
        n_coalitions = len(lattice.coalitions)
        listing = max(LISTING_SHARE * budget, n_coalitions * fewest)
        racing = max(budget - listing, budget / 2)
        most = MAX_EXACT_EVALS if settings.algorithm == "exact" and not is_given else budget // 2
        if weights is not None and n_coalitions * len(weights) <= most:
            listing = most  # the whole background then leaves nothing to race for
        return _Plan(
            game, partial(try_every_step, lattice, pairs, listing), racing, n_coalitions, True
        )
    if must_list:
        raise ValueError(
            f"This ordering has more than {MAX_COALITIONS:,} valid coalitions, too many to try "
            "every step. Use algorithm='auto' with layers or a graph, which searches, or merge "
            "columns with `groups`."
        )
    if orders.n_features > MAX_SEARCHED_FEATURES:
        raise ValueError(
            f"explain_bounds can search at most {MAX_SEARCHED_FEATURES} features; got "
            f"{orders.n_features}. Order more of them, or merge columns with `groups`."
        )
    parts = orders.parts if isinstance(orders, MixedOrders) else [orders]
    each = SEARCHING_SHARE * budget / len(parts)
    searches = [Search(part, getattr(game, "seed", 0), each, n_contests) for part in parts]
    n_coalitions = 2 * n_contests * N_SHORTLISTED * len(parts)
    shortlist = partial(search, searches, pairs, SCORING_SHARE * budget)
    return _Plan(
        game, shortlist, (1 - SEARCHING_SHARE - SCORING_SHARE) * budget, n_coalitions, False
    )


def _run(plan: _Plan, settings: Settings, cases: Cases, n_targets: int) -> list[np.ndarray]:
    """Return the ends, their standard errors, and the shares by which pairs would narrow them."""
    n_columns = len(cases.rows.columns)
    row_cells = max(plan.n_coalitions, 32 * n_columns * n_targets) * (n_columns + FEWEST_DRAWS)
    workers = Workers(settings.n_jobs)
    parts = list(
        batches(len(cases), min(BATCH_CELLS // row_cells, 8, len(cases) // workers.n_jobs))
    )
    found = []
    with tqdm(total=len(cases), desc="Bounding", unit="row", disable=not settings.verbose) as bar:
        for piece in workers.map(_bound_rows, plan, parts, cases.__getitem__):
            found.append(piece)
            bar.update(len(piece[0]))
    return [np.concatenate(arrays) for arrays in zip(*found, strict=True)]


def _bound_rows(plan: _Plan, cases: Cases) -> tuple[np.ndarray, ...]:
    steps = Steps(plan.game, plan.game.on(cases))
    shortlist = plan.shortlist(steps)
    return *race(steps, shortlist, plan.budget, plan.n_coalitions), shortlist.narrowing
