"""Shapley interaction values against the training distribution.

Each row gets a symmetric table, with a cell for each pair of features. The pairs are computed from
the model's arrays if its output is their raw score, and are sampled otherwise. The diagonal then
gets the marginal Shapley values, so that each line adds up to one of those, as in shap.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._fit._cautions import warn_of_unmet_tol
from ..._fit._engine import Engine
from ..._fit._settings import Settings
from ..._games._output import OutputGame
from ..._games._protocol import Cases, Game
from ..._results import InteractionExplanation
from ..._solvers import DEFAULT_EVALS, Solution, Solver, plan_local, solve, unit_for_tol
from ..._solvers._budget import MAX_EXACT_EVALS
from ..._solvers._designs import MIN_UNITS_FOR_ERROR, EveryBackgroundRow, Replicates
from ..._table import Rows
from ..._trees._exact import count_leaves
from ..._utils._batches import batches
from ...ordering._orders import Orders
from .._labelled import Labeller
from .._limits import check_result_size, check_width
from .._marginal import Background
from ._pair_solvers import ExactPairs, SampledPairs, coalitions_in_a_draw
from ._rare_events import least_errors

MAX_ENUMERATED_FEATURES = 16  # a draw then costs 65,536 evaluations
N_PARTS = 4  # of a drawn background, whose spread gives its error; each costs as much as the whole
GIVEN_BACKGROUND = "The values take the background rows as given."
DRAWN_BACKGROUND = (
    "The background is drawn from the sampler. The uncertainty counts those draws, but not how far "
    "the sampler is from the training rows. sampler='marginal' uses the rows themselves."
)


def explain_interactions(
    engine: Engine, settings: Settings, cases: Cases, X: Any
) -> InteractionExplanation:
    """Return the interaction values of ``cases``, whose rows were read from ``X``."""
    n_features = len(engine.features)
    row_cells = n_features**2 * cases.n_targets
    check_result_size(len(cases), row_cells, f"The interactions of {n_features} features")
    background = Background(engine)
    plan_sampled = partial(_plan_sampled, settings, background, n_features)
    exact = None
    if settings.algorithm != "permutation":
        exact = _plan_exact(background, n_features, plan_sampled)
    solver = exact or plan_sampled()

    game = background.drawn_game.plain if background.is_drawn else engine.conditional_game
    pairs = _solve(settings, game, solver, cases)
    shape = len(cases), n_features, n_features, -1
    values = pairs.values.reshape(shape)
    std_errors = pairs.std_errors.reshape(shape)
    uncertainty = _uncertainty(settings, background, game, solver, pairs).reshape(shape)

    # Where the pairs are exact for a drawn background, so are the plain game's marginal values.
    marginal = background.values(cases, partial(_solve_marginal, settings, game if exact else None))
    diagonal = np.s_[:, np.arange(n_features), np.arange(n_features)]
    values[diagonal] += marginal.solution.values
    std_errors[diagonal] = np.hypot(std_errors[diagonal], marginal.solution.std_errors)
    uncertainty[diagonal] = np.hypot(uncertainty[diagonal], marginal.uncertainty)

    is_exact = solver.design.is_exact and not background.is_drawn and not std_errors.any()
    caveats = [DRAWN_BACKGROUND if background.is_drawn else GIVEN_BACKGROUND]
    label = Labeller(engine, settings, cases.rows, X)
    shown = {"values": "exact" if is_exact else "sampled"}
    explanation = label(marginal.solution, marginal.uncertainty, shown, caveats)
    explanation = replace(explanation, layer_of_feature=None)  # the ordering plays no part
    for unused in ("causal_ordering", "direction", "confounding"):
        explanation.settings.pop(unused, None)
    return InteractionExplanation(
        values=label.shaped(values),
        std_errors=label.shaped(std_errors),
        uncertainty=label.shaped(uncertainty),
        marginal=explanation,
        settings=explanation.settings,
        caveats=caveats,
    )


def _solve(settings: Settings, game: Game, solver: Solver, cases: Cases) -> Solution:
    solution = solve(
        game, solver, cases, tol=settings.tol, n_jobs=settings.n_jobs, verbose=settings.verbose
    )
    if solver.name != "exact":
        warn_of_unmet_tol(solution.std_errors, settings.tol)
    return solution


def _solve_marginal(
    settings: Settings, exact_game: Game | None, game: Game, orders: Orders, cases: Cases
) -> Solution:
    game = exact_game or game
    # A drawn background's control variate needs orders: it works on mirrored pairs of them.
    algorithm = settings.algorithm if exact_game or game.marginal else "permutation"
    stop_early = unit_for_tol(settings.max_evals) if settings.tol else 0
    solver = plan_local(game, orders, algorithm, settings.max_evals, stop_early)
    return _solve(settings, game, solver, cases)


def _uncertainty(
    settings: Settings, background: Background, game: OutputGame, solver: Solver, pairs: Solution
) -> np.ndarray:
    """Add a drawn background's error to that of the draws, and allow for missed events."""
    design = solver.design
    is_sampled = isinstance(solver, SampledPairs)
    n_draws = design.n_units if is_sampled else len(background.codes)
    n_seen = np.inf
    uncertainty = pairs.std_errors.copy()
    if is_sampled and not design.shares_draw:  # the draws do not go through the whole background
        n_seen = min(n_draws, design.first_stop) if settings.tol else n_draws
    if background.is_drawn:
        # The background is as far from the population as so many of our draws would be from it.
        uncertainty *= np.sqrt(1 + n_draws / background.n_effective)
        n_seen = min(n_seen, background.n_effective)
    if n_seen == np.inf:
        return uncertainty
    if is_sampled:
        n_features = game.n_features
        solver = SampledPairs(n_features, coalitions_in_a_draw(n_features), Replicates(1, None))
    floor = least_errors(background, game, solver, n_seen)
    return np.maximum(uncertainty, floor[:, pairs.outputs].swapaxes(0, 1))


def _plan_exact(
    background: Background, n_features: int, fallback: Callable[[], Solver]
) -> ExactPairs | None:
    """Plan exact values from the model's arrays, if its output is their raw sum."""
    game = background.engine.conditional_game
    shortcut = game.current_shortcut
    if shortcut is None or not shortcut.is_raw or shortcut.state["columns"] is None:
        return None
    if (terms := shortcut.reading["coefficients"]) is not None:
        return ExactPairs([partial(_no_pairs, n_features, terms.shape[1])], n_features, fallback)
    from ..._trees._leaf_pairs import leaf_pairs  # imports numba

    codes = background.codes
    weights = background.weights
    of_column = game.feature_of_column

    def count(some: slice) -> Any:
        rows = Rows.from_codes(shortcut.table, codes[some])
        return count_leaves(shortcut, rows, weights[some], of_column)

    if background.is_drawn:
        counts = list(map(count, batches(len(codes), -(-len(codes) // N_PARTS))))
    else:  # the marginal values of ordinary trees rest on the same counts
        name = "background" if shortcut.reading["trees"] is not None else "leaves"
        counts = [shortcut.remember(name, (codes, weights, of_column), partial(count, slice(None)))]
    if not all(counts):
        return None
    parts = [partial(leaf_pairs, leaves, n_features) for leaves in counts]
    return ExactPairs(parts, n_features, fallback)


def _no_pairs(n_features: int, n_scores: int, inputs: np.ndarray) -> np.ndarray:
    return np.zeros((len(inputs), n_features, n_features, n_scores))


def _plan_sampled(settings: Settings, background: Background, n_features: int) -> SampledPairs:
    """Divide a row's budget into draws, each of which is a background row and an order."""
    must_enumerate = settings.algorithm == "exact"
    no_limit = "Trees and linear models have no such limit on their raw score."
    if must_enumerate and n_features > MAX_ENUMERATED_FEATURES:
        raise ValueError(
            f"With algorithm='exact', explain_interactions takes at most {MAX_ENUMERATED_FEATURES} "
            f"features; got {n_features}. Use algorithm='auto', or merge columns with `groups`. "
            f"{no_limit}"
        )
    check_width(n_features, "explain_interactions", no_limit)
    weights = None if background.is_drawn else background.weights
    is_default = settings.max_evals == "auto"
    budget = MAX_EXACT_EVALS if must_enumerate else DEFAULT_EVALS
    budget = budget if is_default else int(settings.max_evals)
    n_subsets = 2**n_features
    may_enumerate = n_features <= MAX_ENUMERATED_FEATURES and settings.algorithm != "permutation"
    if may_enumerate and weights is not None and n_subsets * len(weights) <= budget:
        return SampledPairs(n_features, n_subsets, EveryBackgroundRow(len(weights), weights, False))

    draw_cost = n_subsets if must_enumerate else coalitions_in_a_draw(n_features)
    if is_default:
        n_draws = max(DEFAULT_EVALS // draw_cost, MIN_UNITS_FOR_ERROR)
    elif (n_draws := budget // draw_cost) < 2:
        raise ValueError(
            f"max_evals={budget} is too small for the interactions of {n_features} features. The "
            f"minimum is {2 * draw_cost:,}."
        )
    if weights is not None and n_draws >= len(weights):
        return SampledPairs(n_features, draw_cost, EveryBackgroundRow(n_draws, weights, True))
    return SampledPairs(n_features, draw_cost, Replicates(n_draws, None))
