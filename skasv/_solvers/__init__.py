"""From an ordering and a game to values and standard errors.

``plan_local`` or ``plan_global`` chooses a solver (``_budget.py`` lists them), and ``solve`` runs
it on some rows. ``solve_coalitions`` gives v(S) itself.
"""

from ._budget import (
    ALGORITHMS,
    DEFAULT_EVALS,
    check_feasible,
    plan_global,
    plan_local,
    unit_for_tol,
)
from ._coalitions import solve_coalitions
from ._designs import mean_of_replicates
from ._protocol import Solver
from ._solve import Solution, map_pieces, rounds, solve

__all__ = [
    "ALGORITHMS",
    "DEFAULT_EVALS",
    "Solution",
    "Solver",
    "check_feasible",
    "map_pieces",
    "mean_of_replicates",
    "plan_global",
    "plan_local",
    "rounds",
    "solve",
    "solve_coalitions",
    "unit_for_tol",
]
