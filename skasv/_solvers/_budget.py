"""Choose a solver, and divide a row's budget of model evaluations among its replicates.

The choice rests on what the game declares (``_games/_protocol.py``) and on how many coalitions the
ordering allows. It never rests on the rows, so a row gets the same answer in any batch.

================================  ==============================================================
The game                          The solver
================================  ==============================================================
has a complete closed form        that closed form
has no noise                      every coalition once, or else a few orders that all rows share
can afford draws of each          every coalition, with exact weights
coalition
is marginal, with no ordering     a regression on coalitions, for each background row
any other                         random orders
================================  ==============================================================
"""

from functools import partial
from typing import Any, NamedTuple

from .._games._protocol import Game, background_weights, draws_empty
from ..ordering._lattice import Lattice
from ..ordering._orders import Orders
from ._closed_form import ClosedFormSolver, ControlledSolver
from ._designs import MIN_UNITS_FOR_ERROR, EveryBackgroundRow, Replicates
from ._exact import ExactSolver
from ._noiseless import EveryCoalitionSolver, SharedOrdersSolver
from ._permutation import PermutationSolver
from ._protocol import Solver
from ._regression import MAX_PAIRS, RegressionSolver

ALGORITHMS = ("auto", "exact", "permutation")
DEFAULT_EVALS = 16_000  # leaves noise of a few percent on a dozen features
# On a wide table, that buys too few orders. A row that may stop early can be allowed more, since
# only a noisy one then pays for them.
ORDERS_IF_NOISY = 320
MOST_EVALS_IF_NOISY = 4 * DEFAULT_EVALS
DEFAULT_ORDERS = 2048  # with few features, more draws than this buy nothing that a user can see
# Without noise, a row gets from 8 to 16 orders, which leave an error of about 7% to 5%. It gets
# fewer the longer its table is, so that explaining all of it takes about as long as learning did.
NOISELESS_ORDERS = (8, 16)
NOISELESS_EVALS = 300  # on a short and narrow table, enough for every coalition of eight features
TABLE_EVALS = 1_800_000
FEWEST_DRAWS = 2 * MIN_UNITS_FOR_ERROR  # for a standard error: a mirrored pair in each replicate
MAX_COALITIONS = 2**20  # this and the next keep a lattice under about a gigabyte
MAX_LATTICE_CELLS = 2**26
MAX_EXACT_EVALS = 2**22  # that algorithm="exact" spends on a row, for the whole of a background
MAX_REPLICATE_EVALS = 2**14  # so that a replicate fits in a batch
MAX_REPLICATES = 4096  # bounds the memory for one row's estimates
GLOBAL_EVALS = 2**19  # for all rows together
GLOBAL_ORDERS = 32  # with more on a row, the spread between rows is all that is left
N_REPEATS = 8  # background rows that a regression plays twice, to measure its error


class Request(NamedTuple):
    """What is asked of a solver. Budgets count model evaluations for one row.

    ``sampling_budget`` is the part of ``budget`` that is worth spending on random draws.
    ``stop_early`` is as in ``plan_local``.
    """

    game: Game
    orders: Orders
    algorithm: str
    budget: int
    sampling_budget: int
    stop_early: int


def plan_local(
    game: Game, orders: Orders, algorithm: str, max_evals: Any, stop_early: int
) -> Solver:
    """Plan the explanation of single rows.

    ``stop_early`` is 0, or the evaluations in a replicate if a row may stop before its budget ends.
    """
    closed_form = None if algorithm == "permutation" else game.closed_form(orders)
    if closed_form is not None and closed_form.is_complete:  # however many coalitions there are
        fallback = partial(_plan_evaluations, game, orders, "auto", max_evals, stop_early)
        return ClosedFormSolver(closed_form, fallback)
    solver = _plan_evaluations(game, orders, algorithm, max_evals, stop_early)
    if closed_form is None or solver.design.is_exact:
        return solver
    return ControlledSolver(closed_form, solver)


def plan_global(game: Game, orders: Orders, n_rows: int, total_evals: int = GLOBAL_EVALS) -> Solver:
    """Plan a few draws on each of many rows; the spread between rows gives the errors.

    Each row has orders of its own, even without noise, so that their errors cancel in the mean.
    """
    order_cost = _order_cost(game, orders) * game.evals_per_draw
    n_orders = min(max(1, total_evals // (n_rows * order_cost)), GLOBAL_ORDERS)
    budget = n_orders * order_cost
    weights = background_weights(game)
    if not game.is_noisy:
        if lattice := orders.lattice(budget + 2):
            return EveryCoalitionSolver(lattice)
    elif weights is not None and (lattice := orders.lattice(budget // len(weights) + 1)):
        return _whole_background(lattice, weights)
    return PermutationSolver(orders, _replicates(game, 1), n_orders, draws_empty(game))


def noiseless_budget(game: Game, n_features: int) -> int:
    """Return the evaluations that a row of a noiseless game gets by default."""
    least, most = (n_orders * (n_features - 1) for n_orders in NOISELESS_ORDERS)
    return max(least, min(TABLE_EVALS // game.n_training_rows, max(most, NOISELESS_EVALS)))


def unit_for_tol(max_evals: Any) -> int:
    """Return a replicate's evaluations, so that a bound is first checked after at most 1,024."""
    budget = DEFAULT_EVALS if max_evals == "auto" else int(max_evals)
    return max(1, min(64, budget // 256))


def check_feasible(orders: Orders, algorithm: str, max_evals: Any, draw_empty: bool) -> None:
    """Refuse a budget that is too small. One evaluation goes to the prediction itself."""
    n_coalitions = len(_required_lattice(orders).coalitions) if algorithm == "exact" else 0
    if max_evals == "auto":
        return
    if max_evals < (least := orders.n_features + draw_empty):
        raise ValueError(
            f"max_evals={max_evals} is too small for one permutation of {orders.n_features} "
            f"features. The minimum is {least}."
        )
    if max_evals < (least := n_coalitions - 1 + draw_empty):
        raise ValueError(
            f"algorithm='exact' needs max_evals of at least {least} for this ordering; got "
            f"{max_evals}. Raise it, or use algorithm='permutation'."
        )


def _plan_evaluations(
    game: Game, orders: Orders, algorithm: str, max_evals: Any, stop_early: int
) -> Solver:
    """Set the budget, and return the first solver that suits it, in the order of the table."""
    check_feasible(orders, algorithm, max_evals, draws_empty(game))
    if max_evals != "auto":
        budget = sampling_budget = int(max_evals) - 1
    elif not game.is_noisy:
        budget = sampling_budget = noiseless_budget(game, orders.n_features)
    elif algorithm == "exact":
        budget = sampling_budget = max(DEFAULT_EVALS - 1, _least_exact_budget(game, orders))
    else:
        order_cost = _order_cost(game, orders)
        if_noisy = min(ORDERS_IF_NOISY * order_cost, MOST_EVALS_IF_NOISY) if stop_early else 0
        budget = max(DEFAULT_EVALS - 1, if_noisy)
        sampling_budget = min(budget, DEFAULT_ORDERS * order_cost)
    request = Request(game, orders, algorithm, budget, sampling_budget, stop_early)
    if not game.is_noisy:
        return _plan_noiseless(request)
    return _plan_exact(request) or _plan_regression(request) or _plan_permutations(request)


def _plan_noiseless(request: Request) -> Solver:
    """Plan one evaluation of each coalition if the budget allows, and else a few orders."""
    if lattice := _lattice_within(request, request.budget + 2):
        return EveryCoalitionSolver(lattice)
    n_orders = request.budget // _order_cost(request.game, request.orders)
    n_orders = min(max(1, n_orders), 2 * MAX_REPLICATES)
    return SharedOrdersSolver(request.orders, n_orders, request.game.seed)


def _plan_exact(request: Request) -> Solver | None:
    """Plan a visit to every valid coalition, if that is asked for or each gets enough draws."""
    game, orders, _, budget, sampling_budget, stop_early = request
    weights = background_weights(game)
    draw_empty = draws_empty(game)
    if weights is not None:
        fewest_draws = len(weights)
    else:  # if rows may stop early, the first check must leave something to save
        fewest_draws = 3 * FEWEST_DRAWS if stop_early else FEWEST_DRAWS
    most_coalitions = budget // fewest_draws + 1
    if game.smooth_along_paths:  # following orders then cancels more noise than exact weights
        most_coalitions = min(most_coalitions, 2 * orders.n_features)
    if (lattice := _lattice_within(request, most_coalitions)) is None:
        return None

    n_played = len(lattice.coalitions) - 2 + draw_empty
    if weights is not None and n_played * len(weights) <= budget:
        return _whole_background(lattice, weights)
    if len(lattice.coalitions) == orders.n_features + 1:  # samplers follow one order in one pass
        solver = _plan_permutations(request)
        solver.name = "exact"
        return solver

    budget = max(sampling_budget, min(budget, FEWEST_DRAWS * n_played))
    slot_size = 2 if budget >= FEWEST_DRAWS * n_played else 1
    # With fewer slots, those that orders visit most could not be given more than the rest.
    for_stopping = max(stop_early // slot_size, 3 * n_played) if stop_early else None
    n_units, n_slots = _split(budget // slot_size, n_played, MAX_REPLICATE_EVALS // 2, for_stopping)
    if draw_empty:  # slots come in whole rounds of the coalitions, so spend the rest on replicates
        n_slots -= n_slots % n_played
        n_units = budget // slot_size // n_slots
    return ExactSolver(lattice, _replicates(game, n_units), n_slots, slot_size, draw_empty)


def _plan_regression(request: Request) -> RegressionSolver | None:
    """Plan a regression for each background row, where that is both allowed and better."""
    game, orders, algorithm, budget, _, stop_early = request
    marginal = game.marginal
    if algorithm != "auto" or not orders.is_symmetric:
        return None
    if marginal is None or marginal.weights is None or not marginal.reads_all:
        return None
    n_features = orders.n_features
    n_units = len(marginal.weights) + N_REPEATS
    n_pairs = min((budget // n_units - 1) // 2, 2 ** (n_features - 2), MAX_PAIRS)
    if stop_early:
        n_pairs = min(n_pairs, 3 * n_features)
    if n_pairs < 2 * n_features:
        return None
    design = EveryBackgroundRow(budget // (2 * n_pairs + 1), marginal.weights, True)
    return RegressionSolver(n_features, n_pairs, design)


def _plan_permutations(request: Request) -> PermutationSolver:
    """Plan random orders: for every background row if there are few, and else for random draws."""
    game, orders, _, _, budget, stop_early = request
    weights = background_weights(game)
    n_pairs = budget // (2 * orders.n_features - 1)  # two orders, and one draw of v(none)
    if weights is not None and n_pairs >= max(2, len(weights)):
        return PermutationSolver(orders, EveryBackgroundRow(n_pairs, weights, True), 2, True)

    order_cost = _order_cost(game, orders)
    n_orders = budget // order_cost
    if n_orders < FEWEST_DRAWS:
        return PermutationSolver(orders, _replicates(game, max(1, n_orders)), 1, draws_empty(game))
    for_stopping = max(2, stop_early // (2 * order_cost)) if stop_early else None
    most_pairs = MAX_REPLICATE_EVALS // (2 * order_cost)
    n_units, n_pairs = _split(n_orders // 2, 1, most_pairs, for_stopping)
    return PermutationSolver(orders, _replicates(game, n_units), 2 * n_pairs, draws_empty(game))


def _replicates(game: Game, n_units: int) -> Replicates:
    """Return a design of random replicates, which hand out their miss if they draw v(none)."""
    marginal = game.marginal if game.is_noisy else None
    return Replicates(n_units, None if marginal is None else marginal.influence)


def _order_cost(game: Game, orders: Orders) -> int:
    """Return the draws of v(S) along one order."""
    return max(1, orders.n_features - 1 + draws_empty(game))


def _whole_background(lattice: Lattice, weights: Any) -> ExactSolver:
    """Return the solver that evaluates every coalition on every background row."""
    design = EveryBackgroundRow(len(weights), weights, False)
    return ExactSolver(lattice, design, len(lattice.coalitions) - 1, 1, True)


def _lattice_within(request: Request, most_coalitions: int) -> Lattice | None:
    """Return the lattice if the algorithm demands it, or allows it and it is small enough."""
    if request.algorithm == "exact":
        return _required_lattice(request.orders)
    if request.algorithm == "permutation":
        return None
    return request.orders.lattice(min(most_coalitions, _max_coalitions(request.orders)))


def _max_coalitions(orders: Orders) -> int:
    return min(MAX_COALITIONS, MAX_LATTICE_CELLS // orders.n_features)


def _required_lattice(orders: Orders) -> Lattice:
    """Return the lattice that algorithm="exact" needs, or raise if it is too large."""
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
    """Return what an exact run needs for a small background in full, or for standard errors."""
    n_coalitions = len(_required_lattice(orders).coalitions)
    weights = background_weights(game, max(FEWEST_DRAWS, MAX_EXACT_EVALS // n_coalitions))
    return n_coalitions * (FEWEST_DRAWS if weights is None else len(weights))


def _split(total: int, smallest: int, largest: int, for_stopping: int | None) -> tuple[int, int]:
    """Return the number and size of replicates. Few large ones spread their draws most evenly.

    To stop early, their size is at most ``for_stopping`` whatever the budget, so checks start soon.
    """
    size = min(total // MIN_UNITS_FOR_ERROR, largest)
    if for_stopping is not None:
        size = min(size, max(for_stopping, total // MAX_REPLICATES))
    size = max(smallest, size)
    return total // size, size
