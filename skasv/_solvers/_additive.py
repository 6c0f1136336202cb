"""Marginal values of trees and linear models on their raw score, with no draws at all."""

from collections.abc import Callable

import numpy as np

from .._games._output import OutputGame, OutputPlay
from .._games._protocol import Game, Play
from .._trees._exact import BLOCK_ROWS, ExactValues
from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from ..ordering._orders import Orders
from ._designs import Design, EveryBackgroundRow
from ._protocol import Solver


class AdditiveSolver:
    """One replicate gives the exact values, from the model's arrays."""

    name = "exact"
    unit_cost = PIECE_EVALS // BLOCK_ROWS  # nothing is drawn; this sets the rows in a piece

    def __init__(self, values: ExactValues, n_features: int, fallback: Callable[[], Solver]):
        self.values, self.n_features, self.fallback = values, n_features, fallback
        self.design: Design = EveryBackgroundRow(1, np.ones(1), False)

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the values as the only estimate, with no variance."""
        assert isinstance(play, OutputPlay) and play.fast is not None
        shortcut, model = play.fast.shortcut, play.game.model
        size = min(shortcut.batch_rows, 4 * BATCH_CELLS // (self.n_features * model.n_outputs))
        chosen = []
        for part in batches(len(index), size):
            values = self.values(play.fast.inputs(index[part]))
            if values.shape[2] < model.n_outputs:  # two classes share one score
                values = np.concatenate([0 - values, values], axis=2)
            chosen.append(np.take_along_axis(values, play.outputs[index[part], None], axis=2))
        estimates = np.concatenate(chosen)[:, None]
        return estimates, np.zeros_like(estimates)


def plan_additive(
    game: Game, orders: Orders, fallback: Callable[[], Solver]
) -> AdditiveSolver | None:
    """Plan exact values from the model's arrays, if the game and the ordering allow them."""
    if not (
        isinstance(game, OutputGame) and game.current_shortcut and game.current_shortcut.is_raw
    ):
        return None
    values = game.raw_values(orders)
    return None if values is None else AdditiveSolver(values, orders.n_features, fallback)
