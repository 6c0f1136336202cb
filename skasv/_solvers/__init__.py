"""From an ordering and a game to values and standard errors."""

from ._budget import (
    ALGORITHMS,
    DEFAULT_EVALS,
    check_feasible,
    plan_global,
    plan_local,
    unit_for_tol,
)
from ._coalitions import solve_coalitions
from ._protocol import Solver
from ._solve import Solution, rounds, solve

__all__ = [
    "ALGORITHMS",
    "DEFAULT_EVALS",
    "Solution",
    "Solver",
    "check_feasible",
    "plan_global",
    "plan_local",
    "rounds",
    "solve",
    "solve_coalitions",
    "unit_for_tol",
]
