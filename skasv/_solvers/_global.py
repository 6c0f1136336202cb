"""Estimates that are only wanted on average over rows: global values (Eq. 5) and A_f(S) (Eq. 31).

A mean over many rows has little noise even if each row's estimate has much. So each row gets only a
few draws, and its own noise, which then cancels between the rows.
"""

import numpy as np

from .._games._protocol import Cases, Game
from ..ordering._orders import Orders
from ._budget import GLOBAL_EVALS, plan_global
from ._coalitions import solve_coalitions
from ._solve import Solution, solve

ACCURACY_EVALS = 2**18  # for one coalition: the noise in a mean probability is then below 0.001
MAX_ACCURACY_DRAWS = 256  # on one row; by then rows differ far more than their means are noisy


def rough_values(
    game: Game,
    orders: Orders,
    cases: Cases,
    n_jobs: int | None,
    verbose: int,
    total_evals: int = GLOBAL_EVALS,
) -> Solution:
    """Return noisy but unbiased values of every row, to be averaged."""
    solver = plan_global(game, orders, len(cases), total_evals)
    return solve(game, solver, cases.salted(), n_jobs=n_jobs, verbose=verbose)


def rough_coalition_value(
    game: Game, cases: Cases, known: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Return a noisy but unbiased v(S) of every row, to be averaged."""
    n_draws = min(max(1, ACCURACY_EVALS // (len(cases) * game.evals_per_draw)), MAX_ACCURACY_DRAWS)
    return solve_coalitions(game, cases.salted(), known[None], n_draws, n_jobs)[0, :, 0]
