"""Bring v({feature}) into agreement with a group-by of the model's outputs on the training rows.

A sampler smooths over the levels of a column, and anyone can check one level with a group-by.
"""

import numpy as np
from scipy.special import ndtri, stdtrit

from .._games._corrected import LevelTable
from .._games._goals import for_outputs
from .._games._output import OutputGame
from .._solvers import solve_coalitions
from .._table import Rows
from ..ordering._orders import Orders
from ._trainer import SamplerTrainer

MAX_NUMBERS_AS_LEVELS = 16  # flags, ratings and months, which a reader leaves as integers
MIN_ROWS = 5  # of a level; fewer show too little of their own spread
NEARLY_ALL = 0.95  # as for a rule with a few exceptions
EVALS = 2**16  # for all the levels together
MIN_DRAWS, MAX_DRAWS = 64, 1024  # for one level


def learn_group_means(
    game: OutputGame, orders: Orders, trainer: SamplerTrainer, outputs: np.ndarray
) -> list[LevelTable]:
    """Return a table for each categorical feature that can come first, if the sampler misses it."""
    rows, of_column = trainer.rows, game.feature_of_column
    alone = (np.bincount(of_column) == 1) & ~orders.before.any(axis=0) & (orders.n_features > 1)
    found = {k: _common_levels(rows, k) for k in np.flatnonzero(alone[of_column]).tolist()}
    examples = {k: own for k, own in found.items() if len(own)}
    n_draws = np.clip(EVALS // max(1, sum(map(len, examples.values()))), MIN_DRAWS, MAX_DRAWS)
    tables = []
    for column, own in examples.items():
        cases = for_outputs(rows[own], np.arange(outputs.shape[1]))
        known = np.arange(orders.n_features) == of_column[column]
        sampled = solve_coalitions(game, cases, known[None], int(n_draws))[0]
        levels = rows.codes[own, column]
        means, variances = _group_by(trainer, outputs, rows.codes[:, column], levels)
        # Breiman's (1995) garrote: a miss within chance stays, and a clear one goes almost whole.
        # By Akaike's criterion, a level's own mean pays from a squared z-score of two on.
        squares = ((means - sampled) ** 2).sum(axis=1).clip(1e-300)
        share = (1 - 2 * variances / squares).clip(0)
        if (moved := share > 0).any():
            fixed = _fixed_by(rows.codes, column, own[moved])
            table = LevelTable(
                feature=int(of_column[column]),
                column=column,
                levels=levels[moved],
                worths=(sampled + (means - sampled) * share[:, None])[moved],
                fixed=fixed,
                cells=rows.codes[own[moved]][:, fixed],
            )
            tables.append(table)
    return tables


def _fixed_by(codes: np.ndarray, column: int, examples: np.ndarray) -> np.ndarray:
    """Return the columns in which nearly all rows of some levels agree with their level's example.

    Those must get no credit, so the correction has to last while only they become known.
    """
    levels = codes[examples, column]
    own = codes[np.isin(codes[:, column], levels)]
    agree = np.isclose(own, codes[examples][np.searchsorted(levels, own[:, column])], 0, 0, True)
    return np.flatnonzero(agree.mean(axis=0) >= NEARLY_ALL)


def _common_levels(rows: Rows, column: int) -> np.ndarray:
    """Return one row for each level that has enough of them, in the order of the levels."""
    levels, first, counts = np.unique(rows.codes[:, column], return_index=True, return_counts=True)
    is_categorical = rows.table.n_levels[column] or len(levels) <= MAX_NUMBERS_AS_LEVELS
    common = (counts >= max(MIN_ROWS, len(rows) * MIN_DRAWS / EVALS / 8)) & ~np.isnan(levels)
    return first[common & bool(is_categorical) & (len(levels) > 1)]


def _group_by(
    trainer: SamplerTrainer, outputs: np.ndarray, cells: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each level's mean outputs, and the sum of their variances, with rows in groups."""
    used = np.isin(cells, levels)
    level, weights = np.searchsorted(levels, cells[used]), trainer.weights[used]
    shares = weights / np.bincount(level, weights)[level]
    means = np.column_stack([np.bincount(level, shares * y) for y in outputs[used].T])
    pairs, cluster = np.unique(trainer.groups[used] * len(levels) + level, return_inverse=True)
    residuals = (outputs[used] - means[level]) * shares[:, None]
    squares = sum(np.bincount(cluster, own) ** 2 for own in residuals.T)
    of_cluster = pairs % len(levels)
    n_clusters = 1 / np.bincount(of_cluster, np.bincount(cluster, shares) ** 2)
    # A few rows may agree by luck, so each level borrows one row's worth of the others' spread.
    pooled = np.average(((outputs[used] - means[level]) ** 2).sum(axis=1), weights=weights)
    freedom = (n_clusters - 1).clip(1e-9)
    variances = (np.bincount(of_cluster, squares) * n_clusters + pooled / n_clusters) / freedom
    return means, variances * (stdtrit(freedom.clip(1), 0.975) / ndtri(0.975)) ** 2
