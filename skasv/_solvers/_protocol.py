"""All that the loop in ``_solve.py`` knows of a solver."""

from typing import Protocol, runtime_checkable

import numpy as np

from .._games._protocol import Play
from ._designs import Design


class Solver(Protocol):
    """Turns each of the design's replicates into one estimate of all of a row's values."""

    name: str
    design: Design  # which has ``n_units`` replicates
    unit_cost: int  # the draws of v(S) in one replicate

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the estimates and their notes, in the shapes that ``_designs`` describes."""


@runtime_checkable
class ArraySolver(Solver, Protocol):
    """A solver that rests on the model's arrays, and so cannot serve a row that they misread."""

    def fallback(self) -> Solver:
        """Return the solver for such rows."""
