"""Each row's values from the learned game, with sampling for the rows that it cannot serve."""

from dataclasses import replace

import numpy as np

from .._fit._engine import Engine
from .._fit._settings import Settings
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._learned import LearnedGame, SavedValues
from .._solvers import Solution, plan_local, solve
from ._local import sample_values


def learned_values(
    engine: Engine,
    settings: Settings,
    sampled: OutputGame,
    learned: LearnedGame | SavedValues,
    cases: Cases,
) -> tuple[Solution, int]:
    """Return the values, and the number of unusual rows, for which they were ``sampled``."""
    if isinstance(learned, SavedValues):
        solution = learned.solve(sampled, cases)
    else:
        game = replace(learned, model=sampled.model, base=sampled.base, samples_unusual=False)
        solver = plan_local(game, engine.orders, "auto", "auto", stop_early=0)
        solution = solve(game, solver, cases, n_jobs=settings.n_jobs, verbose=settings.verbose)
        variance = solution.std_errors**2 + game.added_variance(solution.values, solution.outputs)
        solution = solution._replace(std_errors=np.sqrt(variance))

    unusual = np.flatnonzero(np.isnan(solution.values).any(axis=(1, 2)))
    if len(unusual):
        replacements = sample_values(engine, settings, sampled, cases[unusual])
        for array, replacement in zip(solution, replacements, strict=True):
            array[unusual] = replacement
    return solution, len(unusual)
