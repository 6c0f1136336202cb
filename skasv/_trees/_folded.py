"""Complete rows as codes, and hand the numbers that they stand for to any function."""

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
    """The counterpart of ``BinnedTrees`` for CatBoost, and for a model that has to be called.

    It keeps the real rows, so a row's ``own`` is its position among them.
    """

    function: Callable[[np.ndarray], np.ndarray]
    steps: FoldedSteps
    table: Table
    codes: np.ndarray | None = None
    numbers: np.ndarray | None = None

    def read_own(
        self, codes: np.ndarray, strange: np.ndarray, numbers: np.ndarray | None
    ) -> tuple[Self, np.ndarray]:
        marked = np.where(strange, _STRANGE, codes)
        return replace(self, codes=marked, numbers=numbers), np.arange(len(codes))

    def complete(self, own: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the scores of completed rows, of shape (n, n_masks, n_draws, n_scores)."""
        from .._table._distinct import distinct_completions  # numba is slow to import

        assert self.codes is not None
        cells, own_row, place = distinct_completions(
            own.astype(np.int64),
            self.codes[own].view(np.uint64),
            np.broadcast_to(known, (*drawn.shape[:2], drawn.shape[3])),
            self.table.clip(drawn).astype(float, copy=False).view(np.uint64),
        )
        return self._score(cells.view(float), own_row)[place].reshape(*drawn.shape[:3], -1)

    def score(self, own: np.ndarray) -> np.ndarray:
        """Return the scores of real rows."""
        assert self.codes is not None
        return self._score(self.codes[own], own)

    def _score(self, codes: np.ndarray, own: np.ndarray) -> np.ndarray:
        if self.numbers is None:
            return self.function(self.steps(codes))
        strange = codes == _STRANGE
        numbers = self.steps(np.where(strange, 0.0, codes))
        return self.function(np.where(strange[:, self.steps.columns], self.numbers[own], numbers))
