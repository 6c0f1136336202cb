"""Choose a solver, and divide a row's budget of model evaluations among its replicates."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._games._protocol import Game
from ..ordering._lattice import Lattice
from ..ordering._orders import Orders
from ._additive import plan_additive
from ._controlled import with_control_variate
from ._designs import MIN_UNITS_FOR_ERROR, EveryBackgroundRow, Replicates
from ._exact import ExactSolver
from ._permutation import PermutationSolver
from ._protocol import Request, Solver
from ._regression import MAX_PAIRS, RegressionSolver

ALGORITHMS = ("auto", "exact", "permutation")
DEFAULT_EVALS = 16_000  # leaves noise of a few percent on a dozen features
DEFAULT_PATHS = 2048  # with few features, more draws than this buy nothing that a user can see
MAX_COALITIONS, MAX_LATTICE_CELLS = 2**20, 2**26  # keep a lattice under about a gigabyte
MAX_REPLICATE_EVALS = 2**14  # so that a replicate fits in a batch
MAX_REPLICATES = 4096  # bounds the memory for one row's estimates
GLOBAL_EVALS = 2**19  # for all rows together
GLOBAL_PATHS = 32  # with more on a row, the spread between rows is all that is left
N_REPEATS = 8  # background rows that a regression plays twice, to measure its error


def check_feasible(orders: Orders, algorithm: str, max_evals: Any, same_draws: bool) -> None:
    """Refuse a budget that is too small. One evaluation goes to the prediction itself."""
    n_coalitions = len(_required_lattice(orders).coalitions) if algorithm == "exact" else 0
    least_exact, least = n_coalitions - 1 + same_draws, orders.n_features + same_draws
    if max_evals == "auto":
        return
    if max_evals < least:
        raise ValueError(
            f"max_evals={max_evals} is too small for one permutation of {orders.n_features} "
            f"features. The minimum is {least}."
        )
    if max_evals < least_exact:
        raise ValueError(
            f"algorithm='exact' needs max_evals of at least {least_exact} for this ordering; got "
            f"{max_evals}. Raise it, or use algorithm='permutation'."
        )


def unit_for_tol(max_evals: Any) -> int:
    """Return a replicate's evaluations, so that a bound is first checked after at most 1,024."""
    return max(1, min(64, (DEFAULT_EVALS if max_evals == "auto" else int(max_evals)) // 256))


def plan_local(
    game: Game, orders: Orders, algorithm: str, max_evals: Any, stop_early: int
) -> Solver:
    """Plan the explanation of single rows."""
    if algorithm != "permutation":  # however many coalitions there are
        fallback = partial(_plan_draws, game, orders, "auto", max_evals, stop_early)
        if additive := plan_additive(game, orders, fallback):
            return additive
    solver = _plan_draws(game, orders, algorithm, max_evals, stop_early)
    return solver if algorithm == "permutation" else with_control_variate(solver, game, orders)


def _plan_draws(
    game: Game, orders: Orders, algorithm: str, max_evals: Any, stop_early: int
) -> Solver:
    given, same_draws = max_evals != "auto", game.gap_shares is not None
    check_feasible(orders, algorithm, max_evals, same_draws)
    path_cost = orders.n_features - 1 + same_draws
    budget = sampling_budget = (int(max_evals) if given else DEFAULT_EVALS) - 1
    if not given and algorithm == "exact":
        budget = sampling_budget = max(budget, _least_exact_budget(game, orders))
    elif not given:
        sampling_budget = min(budget, DEFAULT_PATHS * max(1, path_cost))
    request = Request(game, orders, algorithm, budget, sampling_budget, stop_early)
    return next(solver for plan in PLANNERS if (solver := plan(request)))


def _plan_exact(request: Request) -> Solver | None:
    """Plan a visit to every valid coalition, if that is asked for or each gets enough draws."""
    game, orders, algorithm, budget, sampling_budget, stop_early = request
    weights, same_draws = game.background_weights, game.gap_shares is not None
    lattice: Lattice | None
    if algorithm == "exact":
        lattice = _required_lattice(orders)
    else:
        fewest_draws = len(weights) if weights is not None else 2 * MIN_UNITS_FOR_ERROR
        if stop_early and weights is None:  # the first check must leave something to save
            fewest_draws *= 3
        most = min(budget // fewest_draws + 1, _max_coalitions(orders))
        if game.smooth_along_paths:  # following orders then cancels more noise than exact weights
            most = min(most, 2 * orders.n_features)
        lattice = orders.lattice(most) if algorithm == "auto" else None
    if lattice is None:
        return None

    n_played = len(lattice.coalitions) - 2 + same_draws
    if weights is not None and n_played * len(weights) <= budget:
        return ExactSolver(
            lattice, EveryBackgroundRow(len(weights), weights, False), n_played, 1, True
        )
    # Samplers can follow a single order in one pass.
    if n_played == orders.n_features - 1 + same_draws:
        solver = _plan_permutations(request)
        solver.name = "exact"
        return solver
    budget = max(sampling_budget, min(budget, 2 * MIN_UNITS_FOR_ERROR * n_played))
    slot_size = 2 if budget >= 2 * MIN_UNITS_FOR_ERROR * n_played else 1
    # With fewer slots, those that orders visit most could not be given more than the rest.
    for_stopping = max(stop_early // slot_size, 3 * n_played) if stop_early else None
    n_units, n_slots = _split(
        budget // slot_size,
        n_played,
        MAX_REPLICATE_EVALS // 2,
        for_stopping,
    )
    if same_draws:  # slots come in whole rounds of the coalitions, so spend the rest on replicates
        n_slots -= n_slots % n_played
        n_units = budget // slot_size // n_slots
    return ExactSolver(
        lattice, Replicates(n_units, game.gap_shares), n_slots, slot_size, same_draws
    )


def plan_global(game: Game, orders: Orders, n_rows: int, total_evals: int = GLOBAL_EVALS) -> Solver:
    """Plan a few draws on each of many rows; the spread between rows gives the errors."""
    same_draws = game.gap_shares is not None
    path_cost = max(1, orders.n_features - 1 + same_draws) * game.evals_per_draw
    n_paths = min(max(1, total_evals // (n_rows * path_cost)), GLOBAL_PATHS)
    weights = game.background_weights
    if weights is not None and (lattice := orders.lattice(n_paths * path_cost // len(weights) + 1)):
        design = EveryBackgroundRow(len(weights), weights, False)
        return ExactSolver(lattice, design, len(lattice.coalitions) - 1, 1, True)
    return PermutationSolver(orders, Replicates(1, game.gap_shares), n_paths, same_draws)


def _max_coalitions(orders: Orders) -> int:
    return min(MAX_COALITIONS, MAX_LATTICE_CELLS // orders.n_features)


def _required_lattice(orders: Orders) -> Lattice:
    lattice = orders.lattice(_max_coalitions(orders))
    if lattice is None:
        raise ValueError(
            f"algorithm='exact' is infeasible: with {orders.n_features} features this ordering has "
            f"more than {_max_coalitions(orders):,} valid coalitions. Use "
            "algorithm='permutation', or constrain the order further, or merge columns with "
            "`groups`."
        )
    return lattice


def _least_exact_budget(game: Game, orders: Orders) -> int:
    """Return what an exact run needs for standard errors, or for a small background in full."""
    n_coalitions = len(_required_lattice(orders).coalitions)
    weights = game.background_weights
    if weights is not None and (len(weights) <= 32 or n_coalitions * len(weights) <= 2**22):
        return n_coalitions * len(weights)
    return n_coalitions * 2 * MIN_UNITS_FOR_ERROR


def _split(total: int, smallest: int, largest: int, for_stopping: int | None) -> tuple[int, int]:
    """Return the number and size of replicates. Few large ones spread their draws most evenly.

    To stop early, their size is at most ``for_stopping`` whatever the budget, so checks start soon.
    """
    size = min(total // MIN_UNITS_FOR_ERROR, largest)
    if for_stopping is not None:
        size = min(size, max(for_stopping, total // MAX_REPLICATES))
    size = max(smallest, size)
    return total // size, size


def _plan_regression(request: Request) -> RegressionSolver | None:
    """Plan a regression for each background row, where that is both allowed and better."""
    game, orders, algorithm, budget, _, stop_early = request
    weights, n_features = game.background_weights, orders.n_features
    if algorithm != "auto" or weights is None or not orders.is_symmetric or not game.reads_all:
        return None
    n_units = len(weights) + N_REPEATS
    n_pairs = min((budget // n_units - 1) // 2, 2 ** (n_features - 2), MAX_PAIRS)
    if stop_early:
        n_pairs = min(n_pairs, 3 * n_features)
    if n_pairs < 2 * n_features:
        return None
    design = EveryBackgroundRow(budget // (2 * n_pairs + 1), weights, True)
    return RegressionSolver(n_features, n_pairs, design)


def _plan_permutations(request: Request) -> PermutationSolver:
    game, orders, _, _, budget, stop_early = request
    same_draws = game.gap_shares is not None
    n_inner, weights = orders.n_features - 1, game.background_weights
    if weights is not None and (n_pairs := budget // (2 * n_inner + 1)) >= max(2, len(weights)):
        return PermutationSolver(orders, EveryBackgroundRow(n_pairs, weights, True), 2, True)
    path_cost = max(1, n_inner + same_draws)
    n_paths = budget // path_cost
    if n_paths < 2 * MIN_UNITS_FOR_ERROR:
        return PermutationSolver(
            orders, Replicates(max(1, n_paths), game.gap_shares), 1, same_draws
        )
    for_stopping = max(2, stop_early // (2 * path_cost)) if stop_early else None
    n_units, n_pairs = _split(n_paths // 2, 1, MAX_REPLICATE_EVALS // (2 * path_cost), for_stopping)
    return PermutationSolver(orders, Replicates(n_units, game.gap_shares), 2 * n_pairs, same_draws)


# In order of preference. Each returns a solver if it applies, and the last always does.
PLANNERS: list[Callable[[Request], Solver | None]] = [
    _plan_exact,
    _plan_regression,
    _plan_permutations,
]
