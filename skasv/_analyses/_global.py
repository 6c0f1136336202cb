"""Share out how well the model predicts y among its features (Eq. 5).

A global value is the mean, over rows whose outcomes are known, of local values in a game that
scores each prediction.
"""

from typing import Any

import numpy as np

from .._fit._engine import Engine
from .._fit._settings import Settings
from .._games._goals import check_outcomes, global_goal
from .._games._output import OutputGame
from .._games._protocol import Cases, Game
from .._learned import LearnedState, Reach
from .._results import GlobalExplanation
from .._solvers import Solution
from .._solvers._global import rough_coalition_value, rough_values
from .._statistics._means import mean_and_error
from .._table import Rows, check_weights
from . import _local
from ._fixed import caveats_on_fixed_features
from ._source import Source, StandIn

# Every fit with y pays for feature_importances_, so a large table is sampled: as many evaluations
# as sixteen rows get from transform, on enough rows that their own variation is about 3%.
IMPORTANCE_EVALS = 2**18
MIN_IMPORTANCE_ROWS = 1000


def explain_global_by_row(
    engine: Engine,
    learned: LearnedState | None,
    settings: Settings,
    rows: Rows,
    y: Any,
    loss: Any = None,
    sample_weight: Any = None,
    reach: Reach = "valid",
) -> tuple[GlobalExplanation, np.ndarray]:
    """Return the global values, and the rough local ones of which they are the mean.

    The spread between rows holds both the draws' noise and the rows' real variation, so it gives
    the standard errors.
    """
    goal, cases, measure, weights = _weighted_goal(
        engine.game, settings, rows, y, loss, sample_weight
    )
    source = Source.choose(learned, engine, settings, cases, reach)
    solution = _rough_values(source, engine, settings, goal, cases)
    values, errors = mean_and_error(solution.values[..., 0], weights)
    result = GlobalExplanation(
        values=values,
        std_errors=errors,
        feature_names=list(engine.features.names),
        baseline=float(np.average(solution.empty[:, 0], weights=weights)),
        total=float(np.average(solution.full[:, 0], weights=weights)),
        measure=measure,
        order=np.argsort(engine.orders.before.sum(axis=0), kind="stable"),
        uncertainty=_local.global_uncertainty(source.as_model_variance(engine), values, errors),
        settings=_local.describe(engine, settings) | source.shown,
        caveats=[_local.caveat_of(engine), *caveats_on_fixed_features(engine, rows)],
    )
    return result, solution.values[..., 0]


def importances(
    engine: Engine,
    learned: LearnedState | None,
    settings: Settings,
    rows: Rows,
    y: Any,
    sample_weight: Any,
) -> np.ndarray:
    """Return the global values of the training rows, or of a sample of a large table."""
    goal, cases, _, weights = _weighted_goal(engine.game, settings, rows, y, None, sample_weight)
    most = max(MIN_IMPORTANCE_ROWS, IMPORTANCE_EVALS // len(engine.features))
    if len(cases) > most:
        rng = np.random.default_rng(goal.seed)
        cases = cases[rng.choice(len(cases), most, p=weights / weights.sum())]
        weights = np.ones(most)
    source = Source.choose(learned, engine, settings, cases)
    values = _rough_values(source, engine, settings, goal, cases).values
    return np.average(values[..., 0], axis=0, weights=weights)


def subset_accuracy(
    game: OutputGame, settings: Settings, rows: Rows, y: Any, known: np.ndarray, sample_weight: Any
) -> float:
    """Return A_f(S) of Eq. 31, on the measure that global values share out by default."""
    goal, cases, _, weights = _weighted_goal(game, settings, rows, y, None, sample_weight)
    values = rough_coalition_value(goal, cases, known, settings.n_jobs)
    return float(np.average(values, weights=weights))


def _rough_values(
    source: Source, engine: Engine, settings: Settings, goal: Game, cases: Cases
) -> Solution:
    def solve(stand_in: StandIn, cases: Cases) -> Solution:
        return rough_values(stand_in(goal), engine.orders, cases, settings.n_jobs, settings.verbose)

    return Solution(*source.by_game(cases, solve))


def _weighted_goal(
    game: OutputGame, settings: Settings, rows: Rows, y: Any, loss: Any, sample_weight: Any
) -> tuple[Game, Cases, str, np.ndarray]:
    """Return ``global_goal`` for the rows that have weight, and their weights."""
    weights = check_weights(sample_weight, len(rows))
    weights = weights / weights.max()  # so that their sum cannot overflow
    if not weights.all():
        counted = np.flatnonzero(weights)
        y = check_outcomes(y, len(rows))[counted]
        rows = rows[counted]
        weights = weights[counted]
    return *global_goal(game, rows, y, loss, settings.target, weights), weights
