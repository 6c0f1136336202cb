"""Rows whose cells are each within range, but which are unlike the usual rows.

Each of three views gives a row some distances from the usual rows: along a linear relation, within
a pair of related columns, and within one column. A distance is too large if it clearly passes those
between one half of the usual rows and the other.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from .._statistics._groups import find_groups, split_groups
from .._utils._batches import batches

# A row must pass this quantile of the usual rows' own distances, by this factor. The quantile is
# high because a row has dozens of distances, any of which can flag it.
QUANTILE = 0.999
MARGIN = 1.3
LEVEL_DISTANCE = 10  # between two levels, which is further than between any ordinary numbers
LEAST_DISTANCE = 0.05  # nothing closer is strange, in standard deviations or in shares of the rows
FEWEST_GROUPS = 50  # fewer do not show what is usual
MOST_LEVELS = 12  # the commonest levels of a category, in the views that need numbers
N_BINS = 6  # of each column, to find the one that it depends on most
RIDGE = 1e-4  # keeps exact relations invertible
BLOCK_COLUMNS = 256  # combinations are sought within blocks, as the cost is cubic in their width
BATCH_ROWS = 4096  # bounds the memory

Distances = Callable[[np.ndarray], np.ndarray]


def unusual_combinations(
    codes: np.ndarray, n_levels: np.ndarray, usual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the unusual rows, and the cells to blame."""
    rows = np.zeros(len(codes), dtype=bool)
    cells = np.zeros(codes.shape, dtype=bool)
    # Repeats stay in one half, or every usual row would seem to have a close neighbour.
    groups = find_groups(usual, n_levels)
    if groups.max() + 1 < FEWEST_GROUPS:
        return rows, cells
    halves = split_groups(groups, 0.5, len(usual), np.random.default_rng(0))
    for block in batches(codes.shape[1], BLOCK_COLUMNS):
        known = usual[:, block]
        scales = _Scales(known, n_levels[block])
        columns = np.eye(known.shape[1], dtype=bool)
        # Each view, and for each of its distances the columns that it is about.
        views: list[tuple[Callable[[np.ndarray], Distances], np.ndarray]] = [
            (partial(_from_linear_relations, scales), columns[scales.column_of_term]),
            (partial(_from_own_column, scales), columns),
        ]
        if len(pairs := scales.closest_pairs(known)):
            views.append((partial(_from_pairs, scales, pairs), columns[pairs].any(axis=1)))
        for view, blamed in views:
            between_halves = np.vstack(
                [view(known[a])(known[b]) for a, b in (halves, halves[::-1])]
            )
            limits = MARGIN * np.quantile(between_halves, QUANTILE, axis=0, method="higher")
            distances = view(known)
            for batch in batches(len(codes), BATCH_ROWS):
                excess = distances(codes[batch, block]) / limits.clip(LEAST_DISTANCE)
                strange = excess.max(axis=1) > 1
                rows[batch] |= strange
                cells[batch, block] |= strange[:, None] & blamed[excess.argmax(axis=1)]
    return rows, cells


class _Scales:
    """Puts columns of every kind on comparable scales, as the usual rows set them."""

    def __init__(self, usual: np.ndarray, n_levels: np.ndarray):
        self.n_levels = n_levels
        self.sorted = [np.sort(column[np.isfinite(column)]) for column in usual.T]
        # In linear relations a number is one term, and a category one for each common level.
        widths = np.where(n_levels > 0, n_levels.clip(max=MOST_LEVELS), 1)
        self.column_of_term = np.repeat(np.arange(len(n_levels)), widths)
        # Codes run from the commonest level down.
        self.level = np.concatenate([np.arange(width) for width in widths])

    def ranks(self, codes: np.ndarray) -> np.ndarray:
        """Return numbers as ranks from 0 to 1, with -1 for missing ones; levels keep their code."""
        ranks = codes.copy()
        for k in np.flatnonzero(self.n_levels == 0):
            known = self.sorted[k]
            twice = known.searchsorted(codes[:, k]) + known.searchsorted(codes[:, k], "right")
            ranks[:, k] = np.where(np.isnan(codes[:, k]), -1, twice / max(1, 2 * len(known)))
        return ranks

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """Return numbers in standard deviations, with missing ones at the mean."""
        scores = codes.copy()
        for k in np.flatnonzero(self.n_levels == 0):
            known = self.sorted[k]
            if len(known) and known[0] < known[-1]:
                size = np.abs(known).max()  # so that no square overflows
                scores[:, k] = (codes[:, k] / size - (known / size).mean()) / (known / size).std()
            else:
                scores[:, k] = 0
        return np.nan_to_num(scores, posinf=0, neginf=0)

    def one_hot(self, cells: np.ndarray) -> np.ndarray:
        cells = cells[:, self.column_of_term]
        return np.where(self.n_levels[self.column_of_term] > 0, cells == self.level, cells)

    def closest_pairs(self, codes: np.ndarray) -> np.ndarray:
        """Pair each column with the one that a chi-squared test finds most related to it."""
        n_columns = codes.shape[1]
        ranks = self.ranks(codes)
        bins = np.where(self.n_levels > 0, ranks, ranks * N_BINS).clip(0, N_BINS - 1).astype(int)
        inside = np.eye(N_BINS)[bins].reshape(len(codes), -1)
        inside = (inside - inside.mean(axis=0)) / np.sqrt(inside.sum(axis=0).clip(1))
        related = ((inside.T @ inside) ** 2).reshape(n_columns, N_BINS, -1, N_BINS).sum(axis=(1, 3))
        np.fill_diagonal(related, -1)
        pairs = np.sort(np.column_stack([np.arange(n_columns), related.argmax(axis=1)]))
        return np.unique(pairs[related.max(axis=1) > 0], axis=0)  # not for a constant column


def _from_linear_relations(scales: _Scales, known: np.ndarray) -> Distances:
    """Measure each column's residual from a linear regression on all the others."""
    scores = scales.one_hot(scales.scores(known))
    mean = scores.mean(axis=0)
    n_rows, width = scores.shape
    covariance = (scores - mean).T @ (scores - mean) / n_rows
    # With hardly more rows than columns, exact relations are chance.
    precision = np.linalg.inv(covariance + max(RIDGE, (width / n_rows) ** 2) * np.eye(width))
    slopes = precision / precision.diagonal()
    return lambda codes: np.abs((scales.one_hot(scales.scores(codes)) - mean) @ slopes)


def _from_own_column(scales: _Scales, known: np.ndarray) -> Distances:
    """Measure each number's distance to the nearest one, but not in the tails, which are sparse."""
    trees = [KDTree(np.unique(column)[:, None]) for column in scales.scores(known).T]

    def distances(codes: np.ndarray) -> np.ndarray:
        asked = scales.scores(codes)
        ranks = scales.ranks(codes)
        nearest = np.column_stack([tree.query(asked[:, [k]])[0] for k, tree in enumerate(trees)])
        return nearest * np.minimum(ranks, 1 - ranks).clip(0) * (scales.n_levels == 0)

    return distances


def _from_pairs(scales: _Scales, pairs: np.ndarray, known: np.ndarray) -> Distances:
    """Measure the distance to the nearest row in two related columns, which others would drown."""
    stretch = np.where(scales.n_levels > 0, LEVEL_DISTANCE, 1)
    points = scales.ranks(known) * stretch
    trees = [KDTree(np.unique(points[:, pair], axis=0)) for pair in pairs]

    def distances(codes: np.ndarray) -> np.ndarray:
        asked = scales.ranks(codes) * stretch
        nearest = [tree.query(asked[:, pair])[0] for tree, pair in zip(trees, pairs, strict=True)]
        return np.column_stack(nearest).clip(max=LEVEL_DISTANCE)  # any other level is equally far

    return distances
