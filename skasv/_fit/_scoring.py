"""Judge a sampler on held-out rows, without knowing the true conditionals.

A conditional mean has the least squared error of any guess, so a truer sampler scores higher on
average. The coalitions depend on a row's position alone, so samplers are compared on the same ones.
"""

from typing import Any

import numpy as np

from .._games._loss import LossGame, SquaredError
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._table import Rows
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import balanced_uniforms, derive
from ..ordering._orders import Orders
from ..samplers._draw import draw

SCORE_CELLS = 2**23  # table cells drawn for one score
CONTEST_CELLS = 2**22
MAX_SIZES = 12
N_ORDERS = 32
N_SCORED_LEVELS = 8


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


def score_columns(sampler: Any, orders: Orders, rows: Rows, of_column: np.ndarray) -> np.ndarray:
    """Score like ``score_rows``, but on the hidden columns' own ranks and common levels.

    Many columns give more evidence than one prediction does, and cost no call to the model.
    """
    coalitions, n_draws = _plan(orders, rows, CONTEST_CELLS)
    ranked, n_levels = np.sort(rows.codes, axis=0), rows.table.n_levels

    def describe(k: int, codes: np.ndarray) -> np.ndarray:
        if n_levels[k]:
            return codes[..., None] == np.arange(min(n_levels[k], N_SCORED_LEVELS))
        return np.searchsorted(ranked[:, k], codes)[..., None]

    variances = [describe(k, column).var(axis=0).sum() for k, column in enumerate(ranked.T)]
    row, _, known = _tasks(slice(0, len(rows)), coalitions)
    known, errors = known[:, of_column], np.zeros(len(row))
    for part in batches(len(row), BATCH_CELLS // (8 * n_draws * len(of_column))):
        real = rows.codes[row[part]]
        keys = derive(np.arange(part.start, part.stop, dtype=np.uint64)[:, None], np.arange(2))
        noise = balanced_uniforms(keys, n_draws // 2, sampler.n_noise_)
        drawn = draw(sampler, rows.table, real, known[part], noise.reshape(len(real), n_draws, -1))
        for k in np.flatnonzero(variances).tolist():
            # The product of two independent errors has no term for the variance of the draws.
            means = describe(k, drawn[..., k]).reshape(len(real), 2, n_draws // 2, -1).mean(axis=2)
            products = (describe(k, real[:, None, k]) - means).prod(axis=1)
            errors[part] += products.sum(axis=1) / variances[k]
    return -np.bincount(row, errors) / (~known).sum() * len(rows)
