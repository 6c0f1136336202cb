"""What held-out rows show of a sampler's error.

Along an order, true conditional means form a martingale: a feature's credit has mean zero, whatever
the earlier features are. So any *drift*, or mean credit given the earlier features, is an error.
The feature gets it wrongly, and the earlier ones that foretell it lose as much.

Two rows that are alike in the earlier features have the same drift, and independent noise. So the
mean product of their credits is the mean squared drift, even where rows are too few to learn it.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import rankdata

# A few neighbours show a sharp drift. Many show a faint and smooth one, as they have less noise.
N_NEIGHBOURS = (16, 64)
N_NEAREST_COLUMNS = 8  # in more dimensions, a thousand rows have no near neighbours
N_BINS = 8  # of each column, when dependence is measured
MAX_ROWS = 2000  # on which dependence is measured


class Relevance(NamedTuple):
    """``strength[j, k]`` says how much column k tells about feature j, from 0 to 1."""

    strength: np.ndarray
    is_categorical: np.ndarray
    of_column: np.ndarray


def relevance(codes: np.ndarray, n_levels: np.ndarray, of_column: np.ndarray) -> Relevance:
    """Measure dependence by Cramér's V, on common levels and on ranges of equal size."""
    codes, n_columns = codes[:: 1 + len(codes) // MAX_ROWS], codes.shape[1]
    n_bins = N_BINS if n_columns * N_BINS <= MAX_ROWS else 2
    bins = np.where(n_levels > 0, codes, _ranks(codes) * n_bins).clip(0, n_bins - 1).astype(int)
    inside = np.eye(n_bins, dtype=np.float32)[bins].reshape(len(codes), -1)
    inside = (inside - inside.mean(axis=0)) / np.sqrt(inside.sum(axis=0).clip(1))
    squares = ((inside.T @ inside) ** 2).reshape(n_columns, n_bins, -1, n_bins).sum(axis=(1, 3))
    strength = np.zeros((of_column.max() + 1, n_columns))
    np.maximum.at(strength, of_column, np.sqrt(squares / (squares + 1)))
    return Relevance(strength, n_levels > 0, of_column)


def _ranks(codes: np.ndarray) -> np.ndarray:
    return (rankdata(np.nan_to_num(codes, nan=np.inf), axis=0) - 0.5) / len(codes)


def drift(
    credits: np.ndarray,
    positions: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    related: Relevance,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean squared error that the drift gives each feature, and the variance of its sum.

    ``credits`` has shape (n_rows, n_features, n_outputs), along the one order ``positions``. The
    first result has shape (n_features, n_scales, n_outputs), with the scales of ``N_NEIGHBOURS``.
    """
    rng, ranks = np.random.default_rng(0), _ranks(codes)
    errors = np.zeros((credits.shape[1], len(N_NEIGHBOURS), credits.shape[2]))
    noise = np.zeros(errors.shape[1:])
    for feature, position in enumerate(positions):
        strength = related.strength[feature] * (positions[related.of_column] < position)
        columns = np.argsort(-strength, kind="stable")[:N_NEAREST_COLUMNS]
        if not len(columns := columns[strength[columns] > 0]):
            continue  # its drift is a constant, for ``first_drift``
        # The jitter shares the neighbours out among equal rows.
        points = [1e-6 * rng.random((len(codes), 1))]
        for k in columns:
            own = _spread_levels(codes[:, k], rng) if related.is_categorical[k] else ranks[:, [k]]
            points.append(strength[k] * own)
        square, variance = _neighbour_product(
            credits[:, feature], np.hstack(points), weights, groups
        )
        shares = strength[columns] ** 2 / (strength[columns] ** 2).sum()
        errors[feature] += square
        np.add.at(errors, related.of_column[columns], shares[:, None, None] * square)
        noise += 2**2 * variance
    return errors, noise


def first_drift(credits: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the squared mean credit of an order's first feature, past two standard errors.

    All rows are neighbours here, so this has far less noise than the drift of later features.
    """
    parts = credits * (weights / weights.sum())[:, None]
    by_group = np.array([np.bincount(groups, own) for own in parts.T])
    return (by_group.sum(axis=1) ** 2 - 2**2 * (by_group**2).sum(axis=1)).clip(0)


def _spread_levels(column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Put the levels at random points of a cube, since none lies between two others."""
    level = np.unique(column, return_inverse=True)[1]
    return rng.random((level.max() + 1, 3))[level]


def _neighbour_product(
    values: np.ndarray, points: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean product of near rows' values, and its variance.

    Rows of one group share their noise too, so they are no pair. Most pairs are counted twice.
    """
    nearest = KDTree(points).query(points, range(1, min(N_NEIGHBOURS[-1] + 1, len(points)) + 1))[1]
    has_repeats, means, variances = len(np.unique(groups)) < len(groups), [], []
    for own in (nearest[:, : 1 + n_neighbours] for n_neighbours in N_NEIGHBOURS):
        pairs = weights[:, None] * weights[own] * (groups[own] != groups[:, None])
        products = (pairs / (pairs.sum() or 1.0))[..., None] * values[:, None] * values[own]
        terms = products.reshape(-1, values.shape[1]).T
        if has_repeats:  # all pairs from the same two groups are one piece of evidence
            keys = (groups[:, None] * (groups.max() + 1) + groups[own]).ravel()
            pair = np.unique(keys, return_inverse=True)[1]
            terms = np.array([np.bincount(pair, term) for term in terms])
        means.append(terms.sum(axis=1))
        variances.append(2 * (terms**2).sum(axis=1))
    return np.array(means), np.array(variances)
