"""Any solver on a marginal probability, with the raw scores' exact values as a control variate."""

from functools import partial

import numpy as np

from .._games._output import OutputGame, OutputPlay
from .._games._protocol import Game, Play
from .._games._rest import RestPlay, ScoredBackground
from .._trees._exact import ExactValues
from ..ordering._orders import Orders
from ..samplers._tags import get_sampler_tags
from ._permutation import PermutationSolver
from ._protocol import Solver


class ControlledSolver:
    """Samples only what a multiple of the raw scores leaves; ``_games/_rest.py`` has the idea."""

    def __init__(self, solver: Solver, values: ExactValues, background: ScoredBackground):
        self.solver, self.values, self.background = solver, values, background
        self.name, self.design, self.unit_cost = solver.name, solver.design, solver.unit_cost

    def fallback(self) -> Solver:
        return self.solver

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(play, OutputPlay)
        if self not in play.derived:
            mirrored = isinstance(self.solver, PermutationSolver) and not self.design.shares_draw
            play.derived[self] = RestPlay(play, self.values, self.background, mirrored)
        rest = play.derived[self]
        estimates, notes = self.solver.estimate(rest, index, replicates)
        return estimates + rest.exact[index, None], notes


def with_control_variate(solver: Solver, game: Game, orders: Orders) -> Solver:
    """Return a solver with less noise, if the game's raw scores have exact values."""
    if solver.design.is_exact or not isinstance(game, OutputGame):
        return solver
    if (shortcut := game.current_shortcut) is None or (values := game.raw_values(orders)) is None:
        return solver
    tags = get_sampler_tags(game.sampler)
    codes, weights = tags.background, tags.background_weights
    assert codes is not None and weights is not None
    score = partial(ScoredBackground.of, shortcut, codes, weights)
    return ControlledSolver(solver, values, shortcut.remember("scores", (codes, weights), score))
