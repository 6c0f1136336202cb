"""Bring v({feature}) into agreement with a group-by of the model's outputs on the training rows.

If a categorical feature comes first, v({feature}) is the mean output among the rows of one level,
which anyone can check. A sampler smooths over the levels, and may miss an unusual one. So ``fit``
compares the two, and keeps a table of the levels at which they differ by more than chance.
``_games/_corrected.py`` looks those up in place of the sampler's draws.
"""

import numpy as np

from .._games._corrected import LevelTable
from .._games._goals import for_outputs
from .._games._output import OutputGame
from .._solvers import solve_coalitions
from .._statistics._clustered import Partition, cluster_squares, student_factor
from .._table import Rows
from ..ordering._orders import Orders
from ._trainer import SamplerTrainer

MAX_NUMBERS_AS_LEVELS = 16  # flags, ratings and months, which a reader leaves as integers
MIN_ROWS = 5  # of a level; fewer show too little of their own spread
MAX_LEVELS = 8192  # a level needs one row in so many, which bounds the work on a long table
NEARLY_ALL = 0.95  # as for a rule with a few exceptions
EVALS = 2**16  # for all the levels together
MIN_DRAWS, MAX_DRAWS = 64, 1024  # for one level


def learn_group_means(
    game: OutputGame, orders: Orders, trainer: SamplerTrainer, outputs: np.ndarray
) -> list[LevelTable]:
    """Return a table for each categorical feature that can come first, if the sampler misses it."""
    if orders.n_features == 1:  # then v({feature}) is the prediction itself
        return []
    rows = trainer.rows
    of_column = game.feature_of_column
    is_eligible = (np.bincount(of_column) == 1) & ~orders.before.any(axis=0)
    examples_of = {k: _examples(rows, k) for k in np.flatnonzero(is_eligible[of_column]).tolist()}
    n_levels = sum(map(len, examples_of.values()))
    n_draws = int(np.clip(EVALS // max(1, n_levels), MIN_DRAWS, MAX_DRAWS))

    tables = []
    for column, examples in examples_of.items():
        if not len(examples):
            continue
        cases = for_outputs(rows[examples], np.arange(outputs.shape[1]))
        known = np.arange(orders.n_features) == of_column[column]
        sampled = solve_coalitions(game, cases, known[None], n_draws)[0]
        levels = rows.codes[examples, column]
        means, variances = _group_by(trainer, outputs, rows.codes[:, column], levels)
        # Breiman's (1995) garrote: a miss within chance stays, and a clear one goes almost whole.
        # By Akaike's criterion, a level's own mean pays from a squared z-score of two on.
        squared_misses = ((means - sampled) ** 2).sum(axis=1).clip(1e-300)
        share = (1 - 2 * variances / squared_misses).clip(0)
        if (is_moved := share > 0).any():
            fixed = _fixed_by(rows.codes, column, examples[is_moved])
            table = LevelTable(
                feature=int(of_column[column]),
                column=column,
                levels=levels[is_moved],
                worths=(sampled + (means - sampled) * share[:, None])[is_moved],
                fixed=fixed,
                cells=rows.codes[examples[is_moved]][:, fixed],
            )
            tables.append(table)
    return tables


def _examples(rows: Rows, column: int) -> np.ndarray:
    """Return the number of one row for each common level of a column, in the levels' order."""
    levels, first, counts = np.unique(rows.codes[:, column], return_index=True, return_counts=True)
    is_categorical = rows.table.n_levels[column] or len(levels) <= MAX_NUMBERS_AS_LEVELS
    if not is_categorical or len(levels) == 1:
        return first[:0]
    return first[(counts >= max(MIN_ROWS, len(rows) / MAX_LEVELS)) & ~np.isnan(levels)]


def _group_by(
    trainer: SamplerTrainer, outputs: np.ndarray, cells: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each level's mean outputs, and the variance of that mean, summed over the outputs."""
    is_used = np.isin(cells, levels)
    level = np.searchsorted(levels, cells[is_used])
    weights = trainer.weights[is_used]
    shares = weights / np.bincount(level, weights)[level]
    means = Partition(level).sums(shares[:, None] * outputs[is_used])
    residuals = outputs[is_used] - means[level]

    # A cluster is the rows of one row group at one level. Each level has a mean of its own, and so
    # its own effective number of clusters.
    pairs, cluster = np.unique(trainer.groups[is_used] * len(levels) + level, return_inverse=True)
    clusters = Partition(cluster)
    level_of_cluster = pairs % len(levels)
    n_clusters = 1 / np.bincount(level_of_cluster, clusters.sums(shares) ** 2)
    squares = cluster_squares(
        shares[:, None] * residuals, clusters, n_clusters[level_of_cluster, None]
    )
    # A few rows may agree by luck, so each level borrows one row's worth of the others' spread.
    degrees = (n_clusters - 1).clip(1e-9)
    borrowed = np.average((residuals**2).sum(axis=1), weights=weights) / (n_clusters * degrees)
    variances = np.bincount(level_of_cluster, squares.sum(axis=1)) + borrowed
    return means, variances * student_factor(degrees.clip(1)) ** 2


def _fixed_by(codes: np.ndarray, column: int, examples: np.ndarray) -> np.ndarray:
    """Return the columns in which nearly all rows of some levels agree with their level's example.

    Those must get no credit, so the correction has to last while only they become known.
    """
    levels = codes[examples, column]
    rows = codes[np.isin(codes[:, column], levels)]
    their_examples = codes[examples][np.searchsorted(levels, rows[:, column])]
    agree = np.isclose(rows, their_examples, rtol=0, atol=0, equal_nan=True)
    return np.flatnonzero(agree.mean(axis=0) >= NEARLY_ALL)
