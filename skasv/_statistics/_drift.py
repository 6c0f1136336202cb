"""What real rows show of a sampler's error, although no true value is known.

Along an order, true conditional means form a martingale. Once a feature is known, the credits that
are still to come have mean zero, whatever that feature's cell is. So any *drift*, or mean credit
given an earlier cell, is an error: the later features get it wrongly, and the earlier one lacks
their sum.

Two rows with like cells have the same drift, and independent noise. So the mean product of their
credits is an unbiased estimate of the squared drift, even where rows are too few to learn the drift
itself. This is the variance component of a one-way analysis of variance, as a U-statistic.
"""

import numpy as np
from scipy.stats import rankdata

from ._basis import standardised
from ._clustered import Partition

N_BINS = 8  # of a number; they hold most of a smooth drift, and more would add noise
CLEAR = 4.0  # standard errors, which chance passes in one pair of columns in 15,000


def squared_drift(
    credits: np.ndarray,
    positions: np.ndarray,
    codes: np.ndarray,
    n_levels: np.ndarray,
    of_column: np.ndarray,
    weights: np.ndarray,
    row_groups: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the mean squared error that drift gives each feature's values.

    Parameters
    ----------
    credits : ndarray of shape (n_rows, n_orders, n_features, n_outputs)
    positions : int array of shape (n_rows, n_orders, n_features)
        Each feature's place in each order.
    codes, n_levels, of_column
        The rows' cells, and each column's number of levels and feature.
    weights, row_groups : ndarray of shape (n_rows,)

    Returns
    -------
    squares : ndarray of shape (n_features, n_outputs)
        Unbiased, and so perhaps negative.
    error : ndarray of shape (n_outputs,)
        The standard error of their sum over the features.
    """
    weights = weights / weights.sum()
    ranks = (rankdata(np.nan_to_num(codes, nan=np.inf), axis=0) - 0.5) / len(codes)
    bins = np.where(n_levels > 0, codes, ranks * N_BINS).astype(int)
    places = positions[..., of_column]
    everyone = np.zeros(len(codes), dtype=int)

    # Correlated columns show the same drift, which must not count once for each of them.
    scores = standardised(ranks)
    n_alike = ((scores.T @ scores / len(codes)) ** 2).sum(axis=1).clip(1)
    # Each view is some columns, the strata that they cut the rows into, and how much it counts.
    views = [([k], bins[:, k], 1 / n_alike[k]) for k in range(codes.shape[1])]
    if pair := _interacting_pair(credits, positions, places, ranks):
        thirds = (3 * ranks[:, pair]).astype(int)
        views.append((pair, thirds @ [3, 1], 1.0))

    # The drift that all rows share is counted once, and against whichever feature came first.
    is_first = (positions == 0)[..., None]
    errors = credits - is_first * credits.sum(axis=2, keepdims=True)
    squares, variances = _square_of_means(errors.mean(axis=1), everyone, weights, row_groups)
    variance = variances.sum(axis=0)
    for columns, strata, share in views:
        is_later = positions > places[..., columns].max(axis=2, keepdims=True)
        errors = (credits * is_later[..., None]).mean(axis=1)
        errors[:, of_column[columns[-1]]] = -errors.sum(axis=1)
        errors -= np.average(errors, axis=0, weights=weights)
        by_stratum, variances = _square_of_means(errors, strata, weights, row_groups)
        overall, _ = _square_of_means(errors, everyone, weights, row_groups)
        squares += share * (by_stratum - overall)
        variance += share**2 * variances.sum(axis=0)
    return squares, np.sqrt(variance)


def _square_of_means(
    values: np.ndarray, strata: np.ndarray, weights: np.ndarray, row_groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the mean over rows of their stratum's squared mean, and that estimate's variance.

    Rows of one group share their noise too, so only pairs from different groups are multiplied.
    """
    cells, cell_of_row = np.unique(
        strata * (row_groups.max() + 1) + row_groups, return_inverse=True
    )
    by_cell = Partition(cell_of_row)
    by_stratum = Partition(np.unique(cells // (row_groups.max() + 1), return_inverse=True)[1])

    def sum_over_pairs(terms: np.ndarray) -> np.ndarray:
        return by_stratum.sums(terms) ** 2 - by_stratum.sums(terms**2)

    sums = by_cell.sums(weights[:, None] * values.reshape(len(values), -1))
    cell_weights = by_cell.sums(weights)
    pair_weights = sum_over_pairs(cell_weights)
    scale = by_stratum.sums(cell_weights) / np.where(pair_weights > 0, pair_weights, np.inf)
    square = scale @ sum_over_pairs(sums)
    variance = 2 * scale**2 @ sum_over_pairs(sums**2)
    return square.reshape(values.shape[1:]), variance.reshape(values.shape[1:])


def _interacting_pair(
    credits: np.ndarray, positions: np.ndarray, places: np.ndarray, ranks: np.ndarray
) -> list[int]:
    """Return the two columns whose product best foretells the later credits, if it clearly does.

    Neither column alone shows such a drift.
    """
    in_order = np.take_along_axis(credits[..., -1], positions.argsort(axis=2), axis=2)
    to_come = in_order.sum(axis=2, keepdims=True) - in_order.cumsum(axis=2)
    centred = ranks - 0.5
    z_scores = np.zeros((ranks.shape[1],) * 2)
    for k in range(1, ranks.shape[1]):
        both_known = np.maximum(places[..., :k], places[..., [k]])
        later = np.take_along_axis(to_come, both_known, axis=2).mean(axis=1)
        products = (later - later.mean(axis=0)) * centred[:, :k] * centred[:, [k]]
        z_scores[:k, k] = np.abs(products.sum(axis=0)) / (np.linalg.norm(products, axis=0) + 1e-300)
    best = np.unravel_index(z_scores.argmax(), z_scores.shape)
    return [int(k) for k in best] if z_scores[best] > CLEAR else []
