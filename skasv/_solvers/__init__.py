"""From an ordering and a game to values and standard errors."""

from ._budget import ALGORITHMS, DEFAULT_EVALS, Solver, check_feasible, plan_global, plan_local
from ._parallel import Workers
from ._solve import Solution, solve

__all__ = [
    "ALGORITHMS",
    "DEFAULT_EVALS",
    "Solution",
    "Solver",
    "Workers",
    "check_feasible",
    "plan_global",
    "plan_local",
    "solve",
]
