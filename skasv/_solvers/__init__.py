"""From an ordering and a game to values and standard errors."""

from ._budget import (
    ALGORITHMS,
    DEFAULT_EVALS,
    check_feasible,
    plan_global,
    plan_local,
    unit_for_tol,
)
from ._protocol import Solver
from ._solve import Solution, solve

__all__ = [
    "ALGORITHMS",
    "DEFAULT_EVALS",
    "Solution",
    "Solver",
    "check_feasible",
    "plan_global",
    "plan_local",
    "solve",
    "unit_for_tol",
]
