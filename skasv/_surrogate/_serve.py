"""Explain rows with learned values, and find those that have to be sampled."""

from typing import Protocol

import numpy as np

from .._fit._engine import Engine
from .._fit._resampling import walk
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._solvers import Solution
from .._statistics._held_out import draw_orders
from .._table import Rows
from .._utils._batches import BATCH_CELLS, batches

BATCH_ROWS = 4096  # bounds the memory of the inputs and the hidden layers


class LearnedValues(Protocol):
    @property
    def always_zero(self) -> np.ndarray:
        """The features that never had credit."""

    def is_strange(self, codes: np.ndarray) -> np.ndarray:
        """Mark the rows that are too unlike those that it learned from."""

    def __call__(self, rows: Rows, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return values and errors (n_rows, n_features, n_outputs). Two classes share one."""


def serve(
    learned: LearnedValues, engine: Engine, game: OutputGame, cases: Cases
) -> tuple[Solution, np.ndarray]:
    """Return the solution, and the positions of the rows on which it cannot be trusted."""
    parts = list(
        batches(len(cases), min(BATCH_ROWS, BATCH_CELLS // (16 * len(cases.rows.columns))))
    )
    whole: list[np.ndarray] = []
    for part in parts:
        piece = _serve(learned, engine, game, cases if len(parts) == 1 else cases[part])
        whole = whole or [np.empty((len(cases), *own.shape[1:]), own.dtype) for own in piece]
        for array, filled in zip(whole, piece, strict=True):
            array[part] = filled
    return Solution(*whole[:-1]), np.flatnonzero(whole[-1])


def _serve(
    learned: LearnedValues, engine: Engine, game: OutputGame, cases: Cases
) -> tuple[np.ndarray, ...]:
    play = game.on(cases)
    values, errors = learned(play.rows, play.all_outputs[:, -engine.model.n_outputs :])
    if values.shape[2] < play.all_outputs.shape[1]:  # the first class mirrors the second
        values, errors = np.dstack([0 - values, values]), np.dstack([errors, errors])
    values, errors = (np.take_along_axis(own, play.outputs[:, None], 2) for own in (values, errors))
    strange = learned.is_strange(play.rows.codes)
    if play.fast:  # the marginal values are those of the arrays
        strange |= play.misread
    if learned.always_zero.any() and not engine.is_marginal:
        strange |= _breaks_a_rule(engine, game, cases, learned.always_zero, errors)
    return values, errors, play.empty, play.full, play.outputs, strange


def _breaks_a_rule(
    engine: Engine, game: OutputGame, cases: Cases, always_zero: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """Mark the rows in which one sampled order credits a feature that a rule has always fixed."""
    positions = draw_orders(engine.orders, 1, np.random.default_rng(game.seed))
    paths = np.broadcast_to(positions, (len(cases), *positions.shape))
    credits = np.abs(walk(game, cases, paths, game.n_noise)[:, 0, always_zero])
    return np.asarray((credits > 1e-3 * errors.max(axis=1, keepdims=True)).any(axis=(1, 2)))
