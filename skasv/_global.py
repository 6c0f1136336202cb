"""Global values (Eq. 5) and accuracies (Eq. 31): a few draws on each of many rows."""

from typing import Any

import numpy as np

from ._coalitions import coalition_values
from ._game import Players
from ._solvers import Solution, plan_global, solve
from .ordering._orders import Orders

ACCURACY_EVALS = 2**18


def rough_values(
    game: Any, orders: Orders, players: Players, n_jobs: int | None, verbose: int
) -> Solution:
    """Return noisy but unbiased values of every row, to be averaged."""
    solver = plan_global(game, orders, len(players))
    return solve(game, solver, players.salted(), n_jobs=n_jobs, verbose=verbose)


def mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average over rows. Their spread holds both the draws' noise and the real variation."""
    mean = values.mean(axis=0)
    if len(values) == 1:
        return mean, np.full_like(mean, np.nan)
    return mean, values.std(axis=0, ddof=1) / np.sqrt(len(values))


def accuracies(
    game: Any, players: Players, coalitions: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Return A_f(S) for each coalition."""
    n_draws = min(max(1, ACCURACY_EVALS // (len(players) * game.evals_per_draw)), 256)
    return coalition_values(game, players.salted(), coalitions, n_draws, n_jobs).mean(axis=(1, 2))
