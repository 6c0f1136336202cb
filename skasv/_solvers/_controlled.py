"""Marginal values of a probability, with the exact values of the raw scores as a control variate.

Values are linear in the game. So for any slopes b, those of link(f) are b times those of the raw
scores f, which are exact, plus those of link(f) - b f. Only that rest is sampled, and it is small
where b is the link's mean slope between the row and the background.
"""

from functools import partial
from typing import Any

import numpy as np

from .._games._output import OutputGame, OutputPlay, times
from .._games._protocol import Game, Play
from .._table import Rows
from .._trees._exact import ExactValues
from .._trees._shortcut import Shortcut
from ..ordering._orders import Orders
from ..samplers._tags import get_sampler_tags
from ._designs import EveryBackgroundRow
from ._protocol import Solver

N_ANCHORS = 32  # background rows that the slopes are measured to; they need not be precise


class ControlledSolver:
    """Runs any solver on the rest. ``anchors`` are some of the background's raw scores."""

    def __init__(self, solver: Solver, values: ExactValues, mean: np.ndarray, anchors: np.ndarray):
        self.solver, self.values, self.mean, self.anchors = solver, values, mean, anchors
        self.name, self.design, self.unit_cost = solver.name, solver.design, solver.unit_cost

    def fallback(self) -> Solver:
        return self.solver

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(play, OutputPlay) and play.fast is not None
        scores, slopes = play.fast.scores[index].astype(float), self._slopes(play, index)
        raw = self.values(play.fast.inputs(index))
        # A library that sums in float32 rounds its scores, and the values must add up to those.
        sizes = np.abs(raw) / np.abs(raw).sum(axis=1, keepdims=True).clip(1e-300)
        raw = raw + sizes * (scores - self.mean - raw.sum(axis=1))[:, None]
        estimates, notes = self.solver.estimate(
            play.less(index, slopes, self.mean), index, replicates
        )
        return estimates + times(raw, slopes)[:, None], notes

    def _slopes(self, play: OutputPlay, index: np.ndarray) -> np.ndarray:
        """Fit the link's secants to the anchors, one score at a time: (n, n_scores, n_targets)."""
        assert play.fast is not None
        scores = play.fast.scores[index, None]
        middles, halves = (scores + self.anchors) / 2, (scores - self.anchors) / 2
        slopes = []
        for k, alone in enumerate(np.eye(halves.shape[2])):
            high, low = (play.respond(index, middles + s * halves * alone) for s in (1, -1))
            run = halves[..., k, None]
            slopes.append(((high - low) * run).sum(axis=1) / (2 * run**2).sum(axis=1).clip(1e-300))
        return np.stack(slopes, axis=1)


def with_control_variate(solver: Solver, game: Game, orders: Orders) -> Solver:
    """Return a solver with less noise, if the game's raw scores have exact values."""
    design = solver.design
    is_exact = isinstance(design, EveryBackgroundRow) and not design.orders_are_sampled
    if is_exact or not isinstance(game, OutputGame) or not (shortcut := game.current_shortcut):
        return solver
    if shortcut.is_raw or (values := game.raw_values(orders)) is None:
        return solver
    tags = get_sampler_tags(game.sampler)
    given = tags.background, tags.background_weights
    summary = shortcut.remember("anchors", given, partial(_summarise, shortcut, *given))
    return ControlledSolver(solver, values, *summary)


def _summarise(shortcut: Shortcut, codes: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the background's mean scores, and those of rows at evenly spaced quantiles."""
    scores = shortcut.scores(Rows.from_codes(shortcut.table, codes)).astype(float)
    order = np.argsort(scores[:, 0], kind="stable")
    places = np.searchsorted(np.cumsum(weights[order]), (np.arange(N_ANCHORS) + 0.5) / N_ANCHORS)
    return weights @ scores, scores[order[places]]
