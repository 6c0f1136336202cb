"""Call a Pipeline's last step on inputs that are made straight from a table's codes.

Encoding text often takes several times as long as the model behind it.
"""

from collections.abc import Callable

import numpy as np

from .._table import Table
from ._cells import Cells


class FoldedSteps:
    """The counterpart of ``BinnedTrees`` for a model that has to be called."""

    def __init__(self, model: Callable[[np.ndarray], np.ndarray], cells: Cells, table: Table):
        self.model, self.cells, self.table = model, cells, table

    def read_own(
        self, codes: np.ndarray, strange: np.ndarray, inputs: np.ndarray | None
    ) -> tuple["FoldedSteps | None", np.ndarray]:
        """Keep real rows as their codes, or give up if codes do not tell what the model reads."""
        return (self if inputs is None else None), codes

    def complete(self, own: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the outputs of completed rows, of shape (n, n_masks, n_draws, n_outputs)."""
        from .._table._distinct import distinct_completions  # numba is slow to import

        cells, _, place = distinct_completions(
            np.zeros(len(own), dtype=np.int64),
            own.view(np.uint64),
            np.broadcast_to(known, (*drawn.shape[:2], drawn.shape[3])),
            self.table.clip(drawn).astype(float, copy=False).view(np.uint64),
        )
        return self.score(cells.view(float))[place].reshape(*drawn.shape[:3], -1)

    def score(self, codes: np.ndarray) -> np.ndarray:
        """Return the outputs of rows of codes."""
        columns, examples = self.cells["columns"], self.cells["examples"]
        inputs = np.empty((len(columns), len(codes)))
        for k in np.unique(columns):
            fed, cells = np.flatnonzero(columns == k), codes[:, k]
            special = np.array([examples[j] for j in fed])
            if self.table.n_levels[k]:
                inputs[fed] = special.take(cells.astype(np.intp), axis=1, mode="clip")
                continue
            if self.cells["is_float32"][k]:
                cells = cells.astype(np.float32)
            shift, divisor, factor, offset = self.cells["scalings"][fed].T[..., None]
            scaled = (cells - shift) / divisor * factor + offset
            inputs[fed] = np.where(np.isnan(cells), special, scaled)
        return self.model(inputs.T)
