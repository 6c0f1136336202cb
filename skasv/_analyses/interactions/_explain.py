"""Shapley interaction values against the training distribution: exact if can be, else sampled."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from ..._fit._cautions import warn_of_unmet_tol
from ..._fit._engine import Engine
from ..._fit._settings import Settings
from ..._games._marginal import MarginalGame
from ..._games._output import OutputGame
from ..._games._protocol import Cases, Game
from ..._results import InteractionExplanation
from ..._solvers import DEFAULT_EVALS, Solution, Solver, plan_local, solve, unit_for_tol
from ..._solvers._designs import MIN_UNITS_FOR_ERROR, Design, EveryBackgroundRow, Replicates
from ..._table import Rows
from ..._trees._exact import Background, count_leaves
from ..._utils._batches import batches
from ...ordering._orders import load_orders
from ...samplers._marginal import MarginalSampler
from .._labelled import Labeller
from ._pair_solvers import ROUNDING, ExactPairs, SampledPairs, n_coalitions

MAX_SAMPLED_FEATURES = 200  # a draw costs the square of this in model evaluations
MAX_ENUMERATED_FEATURES = 16  # a draw then costs 65,536 evaluations
MAX_ENUMERATED_EVALS = 2**22  # for one row, if algorithm="exact" is given no budget
MAX_CELLS = 2**27  # a gigabyte for each of the result's three arrays
N_PARTS = 4  # of a drawn background, whose spread gives its error; each costs as much as the whole
GIVEN_BACKGROUND = "The uncertainty counts the draws alone, and takes the background rows as given."
DRAWN_BACKGROUND = (
    "The background is drawn from the sampler. The uncertainty counts those draws, but not how far "
    "the sampler is from the training rows. sampler='marginal' uses the rows themselves."
)


class _Background:
    """The rows that hidden cells come from: the marginal sampler's own, or else drawn ones."""

    def __init__(self, engine: Engine):
        self.engine, self.is_drawn = engine, not engine.is_marginal
        self.codes, self.weights = engine.background()
        # Drawn rows stand for the training rows, and those for the population.
        self.n_rows = min(len(self.codes), engine.summary["effective_rows"])

    @cached_property
    def controlled(self) -> MarginalGame:
        """The game on drawn rows, with a control variate for which of them is picked."""
        table = self.engine.table
        sampler = MarginalSampler().fit(
            self.codes, n_levels=table.n_levels, sample_weight=self.weights
        )
        return MarginalGame.learn(self.engine.conditional_game, table, sampler)

    @property
    def game(self) -> OutputGame:
        return self.controlled.outputs if self.is_drawn else self.engine.conditional_game


def explain_interactions(
    engine: Engine, settings: Settings, cases: Cases, X: Any
) -> InteractionExplanation:
    """Return the interaction values of ``cases``, whose rows were read from ``X``."""
    n_rows, n = len(cases), len(engine.features)
    n_cells = n * n * (1 if cases.outputs is None else cases.outputs.shape[1])
    if n_rows * n_cells > MAX_CELLS:
        raise ValueError(
            f"The interactions of {n_rows:,} rows and {n} features would take "
            f"{24 * n_rows * n_cells / 1e9:,.0f} GB. Explain at most {MAX_CELLS // n_cells:,} rows "
            "in a call, or merge columns with `groups`."
        )
    background = _Background(engine)
    sample = partial(_plan_sampled, settings, background, n)
    exact = None if settings.algorithm == "permutation" else _plan_exact(background, n, sample)
    solver = exact or sample()
    table = _run(settings, background.game, solver, cases)
    values, noise = (array.reshape(n_rows, n, n, -1) for array in table[:2])
    # A drawn background is as far from the population as that many of our draws would be from it.
    n_draws = len(background.codes) if exact else solver.design.n_units
    errors = noise * np.sqrt(1 + background.is_drawn * n_draws / background.n_rows)

    marginal, marginal_errors = _marginal_values(settings, background, cases, bool(exact))
    own = np.arange(n)
    values[:, own, own] += marginal.values
    noise[:, own, own] = np.hypot(noise[:, own, own], marginal.std_errors)
    errors[:, own, own] = np.hypot(errors[:, own, own], marginal_errors)

    label = Labeller(engine, settings, cases.rows, X)
    shown = {"values": "exact" if exact else "sampled"}
    caveats = [DRAWN_BACKGROUND if background.is_drawn else GIVEN_BACKGROUND]
    explanation = replace(label(marginal, marginal_errors, shown, caveats), layer_of_feature=None)
    for unused in ("causal_ordering", "direction", "confounding"):
        explanation.settings.pop(unused, None)
    return InteractionExplanation(
        values=label.shaped(values),
        std_errors=label.shaped(noise),
        uncertainty=label.shaped(errors),
        marginal=explanation,
        settings=explanation.settings,
        caveats=caveats,
    )


def _run(settings: Settings, game: Game, solver: Solver, cases: Cases) -> Solution:
    found = solve(
        game, solver, cases, tol=settings.tol, n_jobs=settings.n_jobs, verbose=settings.verbose
    )
    if solver.name != "exact":
        warn_of_unmet_tol(found.std_errors, settings.tol)
    return found


def _marginal_values(
    settings: Settings, background: _Background, cases: Cases, is_exact: bool
) -> tuple[Solution, np.ndarray]:
    """Return ordinary Shapley values on the background, and their uncertainty."""
    engine, game, algorithm = background.engine, cast(Game, background.game), settings.algorithm
    if background.is_drawn and not is_exact:
        game, algorithm = background.controlled, "permutation"
    any_order = load_orders({"before": np.zeros((len(engine.features),) * 2, dtype=bool)})
    stop_early = unit_for_tol(settings.max_evals) if settings.tol else 0
    solver = plan_local(game, any_order, algorithm, settings.max_evals, stop_early)
    found = _run(settings, game, solver, cases)
    if not background.is_drawn:
        return found, found.std_errors.copy()

    # The drawn rows' mean output misses the base value. The inputs share that gap.
    spread, base = background.controlled.spread, engine.conditional_game.base[found.outputs]
    sizes = spread.sum(axis=1, keepdims=True) + (not spread.any())
    shares = (found.empty - base)[:, None] * sizes / sizes.sum()
    by_rows = np.moveaxis(spread[:, found.outputs], 0, 1) / np.sqrt(background.n_rows)
    errors = np.sqrt(found.std_errors**2 + by_rows**2 + shares**2)
    values = found.values + shares
    dust = ROUNDING * (np.abs(found.full) + np.abs(values).sum(axis=1))[:, None]
    values[np.abs(values) <= dust] = 0  # so that an input which is never read gets nothing
    return found._replace(values=values, empty=base), errors


def _plan_exact(
    background: _Background, n_features: int, fallback: Callable[[], Solver]
) -> ExactPairs | None:
    """Plan exact values from the model's arrays, if its output is their raw sum."""
    game, codes, weights = background.engine.conditional_game, background.codes, background.weights
    shortcut, of_column = game.current_shortcut, game.feature_of_column
    if shortcut is None or not shortcut.is_raw or (columns := shortcut.state["columns"]) is None:
        return None
    if (terms := shortcut.reading["coefficients"]) is not None:
        return ExactPairs([partial(_no_pairs, n_features, terms.shape[1])], n_features, fallback)
    if (trees := shortcut.trees) is None:
        return None
    from ..._trees._leaf_pairs import LeafPairs  # imports numba

    def count(part: slice) -> Background | None:
        rows = Rows.from_codes(shortcut.table, codes[part])
        return count_leaves(shortcut, rows, weights[part], of_column)

    if background.is_drawn:
        counts = list(map(count, batches(len(codes), -(-len(codes) // N_PARTS))))
    else:  # the marginal values of ordinary trees rest on the same counts
        name = "background" if shortcut.reading["trees"] is not None else "leaves"
        counts = [shortcut.remember(name, (codes, weights, of_column), partial(count, slice(None)))]
    parts = [LeafPairs(trees, of_column[columns], own, n_features) for own in counts if own]
    return ExactPairs(parts, n_features, fallback) if len(parts) == len(counts) else None


def _no_pairs(n_features: int, n_scores: int, inputs: np.ndarray) -> np.ndarray:
    return np.zeros((len(inputs), n_features, n_features, n_scores))


def _plan_sampled(settings: Settings, background: _Background, n_features: int) -> SampledPairs:
    """Divide a row's budget into draws, each of which is a background row and an order."""
    enumerates = settings.algorithm == "exact"
    most = MAX_ENUMERATED_FEATURES if enumerates else MAX_SAMPLED_FEATURES
    if n_features > most:
        remedy = "Use algorithm='auto', or merge" if enumerates else "Merge"
        raise ValueError(
            f"With algorithm={settings.algorithm!r}, explain_interactions takes at most {most} "
            f"features; got {n_features}. {remedy} columns with `groups`. Trees and linear models "
            "have no such limit on their raw score."
        )
    own, every = background.engine.conditional_game.background_weights, 2**n_features
    budget = MAX_ENUMERATED_EVALS if enumerates else DEFAULT_EVALS
    budget = budget if settings.max_evals == "auto" else int(settings.max_evals)
    may_enumerate = n_features <= MAX_ENUMERATED_FEATURES and settings.algorithm != "permutation"
    if may_enumerate and own is not None and every * len(own) <= budget:
        return SampledPairs(n_features, every, EveryBackgroundRow(len(own), own, False))

    size = n_coalitions(n_features, enumerates)
    n_draws = budget // size
    if settings.max_evals == "auto":
        n_draws = max(DEFAULT_EVALS // size, MIN_UNITS_FOR_ERROR)
    elif n_draws < 2:
        raise ValueError(
            f"max_evals={budget} is too small for the interactions of {n_features} features. The "
            f"minimum is {2 * size:,}."
        )
    design: Design = Replicates(n_draws, None)
    if own is not None and n_draws >= len(own):
        design = EveryBackgroundRow(n_draws, own, True)
    return SampledPairs(n_features, size, design)
