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

from ..._statistics._basis import (
    MAX_BENDS,
    MAX_TERM_CELLS,
    ROWS_PER_TERM,
    screened_terms,
    standardised,
)
from ._inputs import Tables

MAX_TERMS = 128  # every order costs a factorisation of their covariance


class Terms(NamedTuple):
    """Terms on the rows of both tables, and the two features that each one needs to be known.

    A term of a single feature names it twice.
    """

    values: np.ndarray
    features: np.ndarray


def choose_terms(tables: Tables, of_column: np.ndarray) -> tuple[Terms, Terms]:
    """Return the terms that differ most between the tables: without products, and with them."""
    codes = np.vstack([tables.reference.codes, tables.other.codes])
    n_reference, n_columns = tables.reference.codes.shape
    n_groups = len(np.unique(tables.row_groups[:n_reference]))
    most = min(MAX_TERMS, MAX_TERM_CELLS // len(codes), n_groups // ROWS_PER_TERM)
    most = max(most, min(n_columns, MAX_TERMS, n_groups // 4))  # a line for each, at least

    def shifts(values: np.ndarray) -> np.ndarray:
        return np.abs(standardised(values, n_reference)[n_reference:].mean(axis=0))

    def single_terms(n_bends: int) -> Terms:
        n_levels = tables.reference.table.n_levels
        values, column = screened_terms(codes, n_levels, shifts, most, n_bends, n_reference)
        features = np.column_stack([of_column[column]] * 2)
        return Terms(standardised(values, n_reference), features)

    # Single columns get up to half of the terms, and products of two lines get the rest.
    singles = single_terms(n_bends=int(np.clip(most // (2 * n_columns) - 1, 0, MAX_BENDS)))

    lines = single_terms(n_bends=0)
    reference, other = np.split(lines.values, [n_reference])
    changes = np.abs(other.T @ other / len(other) - reference.T @ reference / n_reference)
    pairs = np.column_stack(np.triu_indices(len(changes), 1))
    largest_first = np.argsort(-changes[pairs[:, 0], pairs[:, 1]], kind="stable")
    pairs = pairs[largest_first[: most - len(singles.features)]]
    products = standardised(
        lines.values[:, pairs[:, 0]] * lines.values[:, pairs[:, 1]], n_reference
    )
    features = np.vstack([singles.features, lines.features[pairs, 0]])
    return singles, Terms(np.hstack([singles.values, products]), features)


class BalancingWeights:
    """The weights for every prefix of an order.

    They leave out the other table's rows that have a novel level in a feature of that prefix,
    since no weights could make the reference resemble those.
    """

    def __init__(self, terms: Terms, is_novel: np.ndarray):
        n_other = len(is_novel)
        n_terms = len(terms.features)
        self.reference_terms, self.other_terms = np.split(terms.values, [-n_other])
        self._features = terms.features

        # For each pattern of novel features: its share of the rows, and its part of their means.
        self._patterns, pattern = np.unique(is_novel, axis=0, return_inverse=True)
        self._shares = np.bincount(pattern.ravel()) / n_other
        self._means = np.zeros((len(self._patterns), n_terms))
        np.add.at(self._means, pattern.ravel(), self.other_terms / n_other)

        # One row's worth of ridge keeps terms that repeat each other from breaking the factor.
        products = self.reference_terms.T @ self.reference_terms + np.eye(n_terms)
        self._covariance = products / len(self.reference_terms)

    def along(
        self, positions: np.ndarray, rows: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weigh some reference rows' residuals, of shape (n, n_features + 1), along one order.

        Also returns the slopes of the sums of those weighted residuals against the other table's
        mean of each term, of shape (n_terms, n_features + 1).
        """
        sizes = np.arange(residuals.shape[1])
        first_novel = np.where(self._patterns, positions, len(positions)).min(axis=1)
        is_matched = first_novel[:, None] >= sizes
        share = self._shares @ is_matched
        means = self._means.T @ is_matched
        slopes = np.zeros(means.shape)
        if not len(slopes):
            return share * residuals, slopes

        last_needed = positions[self._features].max(axis=1)
        order = np.argsort(last_needed, kind="stable")
        is_known = last_needed[order, None] < sizes
        factor = cholesky(self._covariance[order][:, order], lower=True, check_finite=False)

        def solve_each_prefix(right: np.ndarray) -> np.ndarray:
            half = solve_triangular(factor, right, lower=True, check_finite=False) * is_known
            return solve_triangular(factor, half, lower=True, trans="T", check_finite=False)

        terms = self.reference_terms[rows][:, order]
        slopes[order] = solve_each_prefix(terms.T @ residuals)
        return (share + terms @ solve_each_prefix(means[order])) * residuals, slopes
