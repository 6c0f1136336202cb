"""Each feature's mean value over rows whose outcomes are known."""

from typing import Any

import numpy as np

from .._fit._engine import Engine
from .._fit._settings import Settings
from .._games._goals import global_goal
from .._results import GlobalExplanation
from .._solvers._global import mean_and_error, rough_values
from .._table import Rows
from . import _local

IMPORTANCE_EVALS = 2**18  # as many as sixteen rows get from transform


def explain_global(
    engine: Engine, settings: Settings, rows: Rows, y: Any, loss: Any
) -> GlobalExplanation:
    game, cases, measure = global_goal(engine.game, rows, y, loss, settings.target)
    solution = rough_values(game, engine.orders, cases, settings.n_jobs, settings.verbose)
    values, errors = mean_and_error(solution.values[..., 0])
    return GlobalExplanation(
        values=values,
        std_errors=errors,
        feature_names=list(engine.features.names),
        baseline=float(solution.empty.mean()),
        total=float(solution.full.mean()),
        measure=measure,
        order=np.argsort(engine.orders.before.sum(axis=0), kind="stable"),
        uncertainty=_local.global_uncertainty(engine, values, errors),
        settings=_local.describe(engine, settings),
        caveats=[_local.caveat_of(engine)],
    )


def importances(
    engine: Engine, settings: Settings, rows: Rows, y: Any, weights: np.ndarray
) -> np.ndarray:
    """Return the global values of the training rows, or of a sample of a large table."""
    game, cases, _ = global_goal(engine.game, rows, y, None, settings.target)
    most = max(1000, IMPORTANCE_EVALS // len(engine.features))
    if len(cases) > most:
        chosen = np.random.default_rng(engine.game.seed).choice(
            len(cases), most, p=weights / weights.sum()
        )
        cases, weights = cases[chosen], np.ones(most)
    elif not weights.all():
        cases, weights = cases[np.flatnonzero(weights)], weights[weights > 0]
    values = rough_values(game, engine.orders, cases, settings.n_jobs, settings.verbose).values
    return np.average(values[..., 0], axis=0, weights=weights)
