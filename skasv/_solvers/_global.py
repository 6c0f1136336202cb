"""Global values (Eq. 5) and accuracies (Eq. 31): a few draws on each of many rows."""

import numpy as np
from scipy.stats import sem

from .._games._protocol import Cases, Game
from ..ordering._orders import Orders
from ._budget import plan_global
from ._coalitions import coalition_values
from ._solve import Solution, solve

ACCURACY_EVALS = 2**18  # for one coalition: the noise in a mean probability is then below 0.001
MAX_ACCURACY_DRAWS = 256  # on one row; by then rows differ far more than their means are noisy


def rough_values(
    game: Game, orders: Orders, cases: Cases, n_jobs: int | None, verbose: int
) -> Solution:
    """Return noisy but unbiased values of every row, to be averaged."""
    solver = plan_global(game, orders, len(cases))
    return solve(game, solver, cases.salted(), n_jobs=n_jobs, verbose=verbose)


def mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average over rows. Their spread holds both the draws' noise and the real variation."""
    mean = values.mean(axis=0)
    if len(values) == 1:
        return mean, np.full_like(mean, np.nan)
    return mean, sem(values, axis=0)


def accuracies(game: Game, cases: Cases, coalitions: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return A_f(S) for each coalition."""
    n_draws = min(max(1, ACCURACY_EVALS // (len(cases) * game.evals_per_draw)), MAX_ACCURACY_DRAWS)
    return coalition_values(game, cases.salted(), coalitions, n_draws, n_jobs).mean(axis=(1, 2))
