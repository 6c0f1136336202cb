"""Solvers for a game that knows its own values, wholly or in part.

The marginal values of trees and of linear models can be computed from the model's arrays. The game
offers that as its ``closed_form``. A row for which the arrays and the real model disagree goes to
an ordinary solver, the ``fallback``.
"""

from collections.abc import Callable

import numpy as np

from .._games._protocol import ClosedForm, Play
from .._trees._exact import BLOCK_ROWS
from .._utils._batches import PIECE_EVALS
from ._designs import NOTHING_DRAWN, Design
from ._permutation import PermutationSolver
from ._protocol import Solver


class ClosedFormSolver:
    """The game's exact values are the only replicate."""

    name = "exact"
    design: Design = NOTHING_DRAWN
    unit_cost = PIECE_EVALS // BLOCK_ROWS  # nothing is drawn; this sets the rows in a piece

    def __init__(self, closed_form: ClosedForm, fallback: Callable[[], Solver]):
        self.closed_form = closed_form
        self.fallback = fallback

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        estimates = self.closed_form.values(play, index)[:, None]
        return estimates, np.zeros_like(estimates)


class ControlledSolver:
    """Add the part of the values that is known to another solver's estimates of the rest."""

    def __init__(self, closed_form: ClosedForm, solver: Solver):
        self.closed_form = closed_form
        self.solver = solver
        self.name = solver.name
        self.design = solver.design
        self.unit_cost = solver.unit_cost
        # A design that goes through the background picks each replicate's row by itself.
        self.mirrored = isinstance(solver, PermutationSolver) and not self.design.shares_draw

    def fallback(self) -> Solver:
        return self.solver

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        known_values, rest = self.closed_form.split(play, self.mirrored)
        estimates, notes = self.solver.estimate(rest, index, replicates)
        return estimates + known_values[index, None], notes
