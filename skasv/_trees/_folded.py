"""The general scorer: complete rows as codes, and hand their numbers to any function.

It serves large trees, CatBoost, and a black box at the end of a Pipeline. No table is built,
and a completed row that repeats an earlier one is scored only once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._table import Table
from ._cells import FoldedSteps

# Stands for a known cell whose code does not tell what the model reads. No draw is this low.
_STRANGE = -np.finfo(float).max


@dataclass(frozen=True)
class FoldedScorer:
    """Gives ``function(steps(codes))``, with the same methods as ``BinnedTrees``.

    ``for_rows`` returns a copy that keeps the real rows' ``codes``, and their ``numbers`` if any
    cell is strange.
    """

    function: Callable[[np.ndarray], np.ndarray]
    steps: FoldedSteps
    table: Table
    codes: np.ndarray | None = None
    numbers: np.ndarray | None = None

    def for_rows(
        self, codes: np.ndarray, strange: np.ndarray, numbers: np.ndarray | None
    ) -> tuple[Self, np.ndarray]:
        """Return the scorer for some real rows, and what stands for each: here, its position."""
        marked = np.where(strange, _STRANGE, codes)
        return replace(self, codes=marked, numbers=numbers), np.arange(len(codes))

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
