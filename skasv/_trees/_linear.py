"""The scorer of linear models, which evaluates them straight from codes, as one term a column.

A categorical column's term is listed for each level, so the time does not grow with a one-hot
encoding. A numeric column's term is a straight line. ``_folded`` could do this job too, but its
search for repeated rows takes several times as long as these sums.
"""

from typing import Self

import numpy as np

from .._table import Table
from ._cells import Cells


class LinearTerms:
    """Has the same methods as ``BinnedTrees``. What stands for a real row is its terms."""

    is_worthwhile = True

    def __init__(self, coefficients: np.ndarray, cells: Cells, table: Table):
        self.coefficients = coefficients
        self.columns = cells["columns"]
        self.table = table
        shift, divisor, factor, offset = cells["scalings"].T
        # Measuring each number from its scaler's centre keeps large ones from cancelling.
        self.centres = np.zeros(len(table.columns))
        self.centres[self.columns[shift != 0]] = shift[shift != 0]
        at_centre = (self.centres[self.columns] - shift) / divisor * factor + offset
        self.slopes, self.at_centres = np.zeros((2, len(table.columns), coefficients.shape[1]))
        np.add.at(self.slopes, self.columns, (factor / divisor)[:, None] * coefficients)
        np.add.at(self.at_centres, self.columns, at_centre[:, None] * coefficients)
        # The term of each level or, in a numeric column, that of a missing cell.
        self.listed = [np.zeros((max(1, n), coefficients.shape[1])) for n in table.n_levels]
        for k, examples, weights in zip(self.columns, cells["examples"], coefficients, strict=True):
            self.listed[k] += np.where(np.isnan(examples), 0.0, examples)[:, None] * weights

    def for_rows(
        self, codes: np.ndarray, strange: np.ndarray, numbers: np.ndarray | None
    ) -> tuple[Self, np.ndarray]:
        """Return the scorer, and the terms of real rows as (n_rows, n_columns, n_scores)."""
        terms = np.stack([self._term(k, column) for k, column in enumerate(codes.T)], axis=1)
        if numbers is not None:
            inputs = np.where(np.isnan(numbers), 0.0, numbers)
            for k in np.flatnonzero(strange.any(axis=0)):
                of_column = inputs[strange[:, k]][:, self.columns == k, None]
                terms[strange[:, k], k] = (of_column * self.coefficients[self.columns == k]).sum(1)
        return self, terms

    def complete(self, real: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the scores of completed rows, of shape (n, n_masks, n_draws, n_scores)."""
        scores = np.zeros((*drawn.shape[:3], real.shape[2]))
        drawn = self.table.clip(drawn)
        for k in range(real.shape[1]):
            is_known = known[:, :, None, k, None]
            scores += np.where(is_known, real[:, None, None, k], self._term(k, drawn[..., k]))
        return scores

    def score(self, real: np.ndarray) -> np.ndarray:
        """Return the scores of real rows, added up in the same order as those of completed ones."""
        return sum(real.swapaxes(0, 1), np.zeros(real.shape[::2]))

    def _term(self, k: int, codes: np.ndarray) -> np.ndarray:
        if self.table.n_levels[k]:
            return self.listed[k].take(codes.astype(np.intp), axis=0, mode="clip")
        term = (codes - self.centres[k])[..., None] * self.slopes[k] + self.at_centres[k]
        term[np.isnan(codes)] = self.listed[k]
        return term
