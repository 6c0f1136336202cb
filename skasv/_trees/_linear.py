"""Evaluate a linear model straight from a table's codes, as one term for each column."""

import numpy as np

from .._table import Table
from ._cells import Cells


class LinearTerms:
    """The counterpart of ``BinnedTrees``. A row's own cells are kept as their terms."""

    def __init__(self, coefficients: np.ndarray, cells: Cells, table: Table):
        self.coefficients, self.cells, self.table = coefficients, cells, table
        shape = len(table.columns), coefficients.shape[1]
        columns, (shift, divisor, factor, offset) = cells["columns"], cells["scalings"].T
        # Measuring each number from its scaler's centre keeps large ones from cancelling.
        self.centres = np.zeros(shape[0])
        self.centres[columns[shift != 0]] = shift[shift != 0]
        at_centre = (self.centres[columns] - shift) / divisor * factor + offset
        self.slopes, self.at_centres = np.zeros(shape), np.zeros(shape)
        np.add.at(self.slopes, columns, (factor / divisor)[:, None] * coefficients)
        np.add.at(self.at_centres, columns, at_centre[:, None] * coefficients)
        self.special = [np.zeros((max(1, n), shape[1])) for n in table.n_levels]
        for k, examples, weights in zip(columns, cells["examples"], coefficients, strict=True):
            self.special[k] += np.where(np.isnan(examples), 0.0, examples)[:, None] * weights

    def _term(self, k: int, codes: np.ndarray) -> np.ndarray:
        if self.table.n_levels[k]:
            return self.special[k].take(codes.astype(np.intp), axis=0, mode="clip")
        term = (codes - self.centres[k])[..., None] * self.slopes[k] + self.at_centres[k]
        term[np.isnan(codes)] = self.special[k]
        return term

    def read_own(
        self, codes: np.ndarray, strange: np.ndarray, numbers: np.ndarray | None
    ) -> tuple["LinearTerms", np.ndarray]:
        """Return the terms of real rows, of shape (n_rows, n_columns, n_scores)."""
        own = np.stack([self._term(k, column) for k, column in enumerate(codes.T)], axis=1)
        if numbers is not None:
            inputs = np.where(np.isnan(numbers), 0.0, numbers)
            for k in np.flatnonzero(strange.any(axis=0)):
                fed, rows = self.cells["columns"] == k, strange[:, k]
                own[rows, k] = (inputs[rows][:, fed, None] * self.coefficients[fed]).sum(axis=1)
        return self, own

    def complete(self, own: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the scores of completed rows, of shape (n, n_masks, n_draws, n_scores)."""
        scores, drawn = np.zeros((*drawn.shape[:3], own.shape[2])), self.table.clip(drawn)
        for k in range(own.shape[1]):
            keep = known[:, :, None, k, None]
            scores += np.where(keep, own[:, None, None, k], self._term(k, drawn[..., k]))
        return scores

    def score(self, own: np.ndarray) -> np.ndarray:
        """Return the scores of real rows, added up in the same order as those of completed ones."""
        return sum(own.swapaxes(0, 1), np.zeros(own.shape[::2]))
