"""The held-out score of a game: how well v(S) predicts the model's output."""

import numpy as np

from .._games._evaluation import coalition_values
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._statistics._held_out import N_ORDERS, coalitions_to_judge, error_products, paired_noise
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import derive
from ..ordering._orders import Orders

SCORE_CELLS = 2**23  # table cells drawn for one score
MAX_SIZES = 12  # of the coalitions tried on one row


def score_rows(
    game: OutputGame, orders: Orders, cases: Cases, cells: int = SCORE_CELLS
) -> np.ndarray:
    """Return each row's mean of -(f(x) - v(S))^2, without the variance of the draws."""
    scores = np.zeros(len(cases))
    if orders.n_features == 1:
        return scores  # no coalition hides only some of the features
    per_row = cells // (max(16, len(cases.rows.columns)) * len(cases))
    n_sizes = min(max(1, per_row // 24), orders.n_features - 1, MAX_SIZES)
    n_draws = 4 * min(max(2, per_row // (4 * n_sizes)), 16)
    coalitions = coalitions_to_judge(orders, n_sizes)
    for batch in batches(len(cases), BATCH_CELLS // (n_draws * game.n_noise)):
        play = game.on(cases[batch])
        order = np.arange(batch.start, batch.stop) % N_ORDERS
        rows = np.argsort(order, kind="stable")  # so that a batch has few different masks
        for size in range(n_sizes):
            noise = paired_noise(derive(play.keys, size), n_draws, game.n_noise)
            noise = noise.reshape(len(rows), 2, -1, game.n_noise)
            guesses = coalition_values(play, coalitions[order[rows], size], noise, index=rows)
            scores[batch][rows] -= error_products(guesses[None], play.full[rows]).ravel() / n_sizes
    return scores
