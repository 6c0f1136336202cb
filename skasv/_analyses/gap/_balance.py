"""Weights that make the reference rows resemble the other table in the known features.

For a coalition S, let t be the terms of its features, with mean 0 and covariance C on the
reference and mean m on the other table. The weights w = 1 + t' C^-1 m are the least variable that
give the reference the mean m. They are the least-squares estimate of the ratio of the two densities
of x_S (the Riesz representer of Chernozhukov, Newey and Singh, 2022). With the terms in the order
in which their features become known, one Cholesky factor of C serves every prefix of an order.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ..._statistics._basis import MAX_FACTOR, ROWS_PER_TERM, curve_terms, level_terms

MAX_TERMS, MAX_TERM_CELLS = 128, 2**24  # every order costs a factorisation; and memory is bounded
MAX_BENDS = 3  # a ratio of densities is smooth, so the other terms are better spent on pairs


class Terms(NamedTuple):
    """Terms on the rows of both tables, the reference's first, and the two features of each."""

    values: np.ndarray
    features: np.ndarray

    def pick(self, index: np.ndarray) -> "Terms":
        return Terms(self.values[:, index], self.features[index])

    def join(self, other: "Terms") -> "Terms":
        values = np.hstack([self.values, other.values])
        return Terms(values, np.vstack([self.features, other.features]))


def choose_terms(
    codes: np.ndarray, n_reference: int, n_groups: int, n_levels: np.ndarray, of_column: np.ndarray
) -> tuple[Terms, Terms]:
    """Return terms of single columns, and products of pairs: those that differ most, if not all."""
    most = min(MAX_TERMS, MAX_TERM_CELLS // len(codes), n_groups // ROWS_PER_TERM)
    most = max(most, min(len(n_levels), MAX_TERMS, n_groups // 4))  # a line for each, at least
    n_bends = int(np.clip(most // (2 * len(n_levels)) - 1, 0, MAX_BENDS))

    def best(terms: Terms, n_kept: int) -> Terms:
        terms = _scaled(terms, n_reference)
        shifts = np.abs(terms.values[n_reference:].mean(axis=0))
        return terms.pick(np.argsort(-shifts, kind="stable")[:n_kept])

    def of(values: np.ndarray, column: int) -> Terms:
        return Terms(values, np.full((values.shape[1], 2), of_column[column]))

    lines = bends = of(np.empty((len(codes), 0)), 0)
    for k, column in enumerate(codes.T):
        if n_levels[k]:
            lines = lines.join(of(level_terms(column, most), k))
        else:
            curve = curve_terms(column, n_bends, n_reference)
            lines, bends = lines.join(of(curve[:, :1], k)), bends.join(of(curve[:, 1:], k))
        if len(lines.features) + len(bends.features) > 3 * most:
            lines, bends = best(lines, most), best(bends, most)
    lines = best(lines, most)
    singles = lines.join(best(bends, most - len(lines.features)))

    factors = lines.values.clip(-MAX_FACTOR, MAX_FACTOR)
    reference, other = factors[:n_reference], factors[n_reference:]
    changes = np.abs(other.T @ other / len(other) - reference.T @ reference / n_reference)
    first, second = np.triu_indices(len(changes), 1)
    kept = np.argsort(-changes[first, second], kind="stable")[: most - len(singles.features)]
    first, second = first[kept], second[kept]
    features = np.column_stack([lines.features[first, 0], lines.features[second, 0]])
    return singles, _scaled(Terms(factors[:, first] * factors[:, second], features), n_reference)


def _scaled(terms: Terms, n_reference: int) -> Terms:
    """Standardise on the reference. No weights can move a term that is constant there."""
    terms = terms.pick(np.ptp(terms.values[:n_reference], axis=0) > 0)
    reference = terms.values[:n_reference]
    return Terms((terms.values - reference.mean(axis=0)) / reference.std(axis=0), terms.features)


class Balance:
    """The weights for every prefix of an order.

    They leave out the other table's rows that are ``novel`` in a feature of that prefix.
    """

    def __init__(self, terms: Terms, n_reference: int, novel: np.ndarray):
        self.reference, self.other = terms.values[:n_reference], terms.values[n_reference:]
        self._features = terms.features
        # For each pattern of novel features: its share of the rows, and its part of their means.
        self._patterns, pattern = np.unique(novel, axis=0, return_inverse=True)
        self._shares = np.bincount(pattern.ravel()) / len(novel)
        self._shifts = np.zeros((len(self._patterns), len(terms.features)))
        np.add.at(self._shifts, pattern.ravel(), self.other / len(novel))
        # One row's worth of ridge keeps terms that repeat each other from breaking the factor.
        products = self.reference.T @ self.reference + np.eye(len(terms.features))
        self._covariance = products / n_reference

    def along(
        self, positions: np.ndarray, rows: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weigh some reference rows' residuals, of shape (n, n_features + 1), along one order.

        Also returns the slopes of the sums of those weighted residuals against the other table's
        mean of each term, of shape (n_terms, n_features + 1).
        """
        slopes = np.zeros((len(self._features), residuals.shape[1]))
        first_novel = np.where(self._patterns, positions, len(positions)).min(axis=1)
        counts = first_novel[:, None] >= np.arange(residuals.shape[1])
        share, shifts = self._shares @ counts, self._shifts.T @ counts
        if not len(slopes):
            return share * residuals, slopes
        entry = positions[self._features].max(axis=1)
        order = np.argsort(entry, kind="stable")
        factor = cholesky(self._covariance[order][:, order], lower=True, check_finite=False)
        is_known = entry[order, None] < np.arange(residuals.shape[1])

        def solve_each_prefix(right: np.ndarray) -> np.ndarray:
            half = solve_triangular(factor, right, lower=True, check_finite=False) * is_known
            return solve_triangular(factor, half, lower=True, trans="T", check_finite=False)

        terms = self.reference[rows][:, order]
        slopes[order] = solve_each_prefix(terms.T @ residuals)
        return (share + terms @ solve_each_prefix(shifts[order])) * residuals, slopes
