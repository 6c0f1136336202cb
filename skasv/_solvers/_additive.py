"""Marginal values of trees and linear models on their raw score, with no draws at all."""

import numpy as np

from .._games._output import OutputGame, OutputPlay
from .._games._protocol import Game, Play
from .._trees._exact import BLOCK_ROWS, ExactValues, plan_values
from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from ..ordering._orders import Orders
from ._designs import Design, EveryBackgroundRow


class AdditiveSolver:
    """One unit gives the exact values, from the model's arrays."""

    name = "exact"
    unit_cost = PIECE_EVALS // BLOCK_ROWS  # nothing is drawn; this sets the rows in a piece

    def __init__(self, values: ExactValues, n_features: int):
        self.values, self.n_features = values, n_features
        self.design: Design = EveryBackgroundRow(1, np.ones(1), False)

    def estimate(
        self, play: Play, index: np.ndarray, units: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the values as the only unit's estimate, with no variance."""
        assert isinstance(play, OutputPlay)
        if play.fast is None:
            raise ValueError(
                "On these rows the model's predictions differ from those of the arrays that fit "
                "read from it. If the model has changed, fit again; if not, use "
                "algorithm='permutation', which then calls the model itself."
            )
        shortcut, model = play.fast.shortcut, play.game.model
        size = min(shortcut.batch_rows, 4 * BATCH_CELLS // (self.n_features * model.n_outputs))
        chosen = []
        for part in batches(len(index), size):
            values = self.values(shortcut.inputs_of(play.rows[index[part]]))
            if values.shape[2] < model.n_outputs:  # two classes share one score
                values = np.concatenate([0 - values, values], axis=2)
            chosen.append(np.take_along_axis(values, play.outputs[index[part], None], axis=2))
        estimates = np.concatenate(chosen)[:, None]
        return estimates, np.zeros_like(estimates)


def plan_additive(game: Game, orders: Orders, algorithm: str = "auto") -> AdditiveSolver | None:
    """Plan exact values from the model's arrays, if the game and the ordering allow them."""
    if algorithm == "permutation" or not isinstance(game, OutputGame):
        return None
    if game.background_weights is None or game.current_shortcut is None:
        return None
    values = plan_values(game.current_shortcut, game.feature_of_column, orders)
    return None if values is None else AdditiveSolver(values, orders.n_features)
