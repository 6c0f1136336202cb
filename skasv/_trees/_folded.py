"""The general scorer: complete rows as codes, and hand their numbers to any function.

It serves large trees, CatBoost, linear models, and a black box at the end of a Pipeline. No table
is built, and a completed row that repeats an earlier one is scored only once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from .._table import Table
from ._cells import Cells, FoldedSteps
from ._sources import UNSCALED

# Stands for a known cell whose code does not tell what the model reads. No draw is this low.
_STRANGE = -np.finfo(float).max

Function = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class FoldedScorer:
    """Gives ``function(steps(codes))``, with the same methods as ``BinnedTrees``.

    ``read_own`` returns a copy that keeps the real rows' ``codes``, and their ``numbers`` if any
    cell is strange. ``convert`` turns the real steps' numbers into those of ``steps``.
    """

    function: Function
    steps: FoldedSteps
    table: Table
    convert: Function = np.asarray
    codes: np.ndarray | None = None
    numbers: np.ndarray | None = None

    def read_own(
        self, codes: np.ndarray, strange: np.ndarray, numbers: np.ndarray | None
    ) -> tuple[Self, np.ndarray]:
        """Return the scorer for some real rows, and what stands for each: here, its position."""
        marked = np.where(strange, _STRANGE, codes)
        converted = None if numbers is None else self.convert(numbers)
        return replace(self, codes=marked, numbers=converted), np.arange(len(codes))

    def complete(self, real: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the scores of completed rows, of shape (n, n_masks, n_draws, n_scores)."""
        from .._table._distinct import distinct_completions  # imports numba

        assert self.codes is not None
        distinct, real_row, place = distinct_completions(
            real.astype(np.int64),
            self.codes[real].view(np.uint64),
            np.broadcast_to(known, (*drawn.shape[:2], drawn.shape[3])),
            self.table.clip(drawn).astype(float, copy=False).view(np.uint64),
        )
        return self._score(distinct.view(float), real_row)[place].reshape(*drawn.shape[:3], -1)

    def score(self, real: np.ndarray) -> np.ndarray:
        """Return the scores of real rows."""
        assert self.codes is not None
        return self._score(self.codes[real], real)

    def _score(self, codes: np.ndarray, real: np.ndarray) -> np.ndarray:
        if self.numbers is None:
            return self.function(self.steps(codes))
        strange = codes == _STRANGE
        numbers = self.steps(np.where(strange, 0.0, codes))
        return self.function(np.where(strange[:, self.steps.columns], self.numbers[real], numbers))


def fold_linear(coefficients: np.ndarray, cells: Cells, table: Table) -> FoldedScorer:
    """Return the scorer of a linear model, whose time does not grow with one-hot encodings.

    All the numbers of a categorical column are replaced by their sum in each score, which is listed
    for every level as they were.
    """
    n_numbers, n_scores = coefficients.shape
    is_listed = table.n_levels[cells["columns"]] > 0
    scaled = np.flatnonzero(~is_listed)
    listed_columns = np.unique(cells["columns"][is_listed])

    conversion = [sparse.eye_array(n_numbers, format="csr")[scaled]]
    examples = [cells["examples"][j] for j in scaled]
    for column in listed_columns:
        is_own = cells["columns"] == column
        by_level = np.column_stack([cells["examples"][j] for j in np.flatnonzero(is_own)])
        examples += list(_multiply(sparse.csr_array(coefficients[is_own].T), by_level).T)
        conversion.append(sparse.csr_array(coefficients.T * is_own))

    n_sums = len(listed_columns) * n_scores
    summed = cells | {
        "columns": np.r_[cells["columns"][scaled], listed_columns.repeat(n_scores)],
        "scalings": np.vstack([cells["scalings"][scaled], np.tile(UNSCALED, (n_sums, 1))]),
        "examples": examples,
        "rounded": np.r_[cells["rounded"][scaled], np.zeros(n_sums, dtype=bool)],
        "blanks": np.r_[cells["blanks"][scaled], np.full(n_sums, np.nan)],
    }
    weights = np.hstack([coefficients[scaled].T, np.tile(np.eye(n_scores), len(listed_columns))])
    return FoldedScorer(
        function=partial(_multiply, sparse.csr_array(weights)),
        steps=FoldedSteps(summed, table),
        table=table,
        convert=partial(_multiply, sparse.vstack(conversion, format="csr")),
    )


def _multiply(weights: sparse.csr_array, numbers: np.ndarray) -> np.ndarray:
    """Return ``numbers @ weights.T``, leaving out missing numbers as XGBoost's linear model does.

    Unlike a dense product, a sparse one adds in the same order whatever the number of rows.
    """
    return (weights @ np.where(np.isnan(numbers), 0.0, numbers).T).T
