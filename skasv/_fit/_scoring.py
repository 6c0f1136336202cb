"""Judge a sampler on held-out rows, without knowing the true conditionals.

A conditional mean has the least squared error of any guess, so a truer sampler scores higher on
average. The coalitions depend on a row's position alone, so samplers are compared on the same ones.
"""

import numpy as np

from .._games._loss import LossGame, SquaredError
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._table import Rows
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import balanced_uniforms, derive
from ..ordering._orders import Orders

SCORE_CELLS = 2**23  # table cells drawn for one score
MAX_SIZES = 12  # of the coalitions tried on one row, spread evenly from small to large
N_ORDERS = 32  # shared among the rows, so that a batch has few different masks


def _plan(orders: Orders, rows: Rows, cells: int) -> tuple[np.ndarray, int]:
    """Return coalitions of shape (N_ORDERS, n_sizes, n_features), and the draws for each."""
    n_features = orders.n_features
    per_row = cells // (max(16, len(rows.columns)) * len(rows))
    n_sizes = min(max(1, per_row // 24), n_features - 1, MAX_SIZES)
    rng = np.random.default_rng(0)
    keys = rng.integers(2**63, size=N_ORDERS).astype(np.uint64)
    positions = orders.draw(rng.random((N_ORDERS, n_features)), keys)
    offsets = rng.permutation(N_ORDERS)[:, None] / N_ORDERS
    sizes = 1 + ((np.arange(n_sizes) + offsets) * (n_features - 1) / n_sizes).astype(int)
    return positions[:, None] < sizes[:, :, None], 4 * min(max(2, per_row // (4 * n_sizes)), 16)


def _tasks(part: slice, coalitions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair the rows of ``part`` with their coalitions, sorted so that a batch has few masks."""
    n_sizes = coalitions.shape[1]
    row, turn = np.divmod(np.arange((part.stop - part.start) * n_sizes), n_sizes)
    order = (row + part.start) % N_ORDERS
    by_mask = np.lexsort((turn, order))
    return row[by_mask], turn[by_mask], coalitions[order, turn][by_mask]


def score_rows(
    game: OutputGame, orders: Orders, cases: Cases, cells: int = SCORE_CELLS
) -> np.ndarray:
    """Return each row's mean of -(f(x) - v(S))^2, without the variance of the draws."""
    scores = np.zeros(len(cases))
    if orders.n_features == 1:
        return scores  # no coalition hides only some of the features
    coalitions, n_draws = _plan(orders, cases.rows, cells)
    loss_game, n_sizes = LossGame(game, SquaredError(n_draws)), coalitions.shape[1]
    for part in batches(len(cases), BATCH_CELLS // (n_sizes * len(cases.rows.columns))):
        play = loss_game.on(cases[part])
        row, turn, known = _tasks(part, coalitions)
        noise = balanced_uniforms(derive(play.keys[row], turn), 1, 1)
        scores[part] = np.bincount(row, play.at(row, known, noise).ravel()) / n_sizes
    return scores
