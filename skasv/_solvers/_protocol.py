"""All that ``solve`` knows of a solver, and what a solver is chosen by."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from .._games._protocol import Game, Play
from ..ordering._orders import Orders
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


class Request(NamedTuple):
    """What is asked of a solver. Budgets count model evaluations for one row.

    ``sampling_budget`` is the part of ``budget`` that is worth spending on random draws.
    ``stop_early`` is 0, or the evaluations in a replicate if a row may stop before its budget ends.
    """

    game: Game
    orders: Orders
    algorithm: str
    budget: int
    sampling_budget: int
    stop_early: int
