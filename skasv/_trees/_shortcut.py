"""A model that was read into arrays, standing in for calls to the model itself."""

from dataclasses import replace
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
from scipy import sparse

from .._models._model import Model
from .._table import Rows, Table
from .._utils._batches import BATCH_CELLS, batches
from ._cells import Cells, strange_cells
from ._folded import FoldedSteps
from ._inputs import as_inputs, prepare
from ._linear import LinearTerms
from ._links import agree, outputs_of
from ._read import Reading
from ._unwrap import CALLED, Parts, Unreadable, unwrap

N_ROWS_RECHECKED = 64  # of each batch of real rows; costs about as much as the call itself
LATER_SLACK = 10  # a model whose rounding just passed in ``fit`` must not fail on a later row


class ShortcutState(TypedDict):
    """What ``fit`` stores of a model that it could read.

    ``columns`` has the column of the table behind each input, if no step mixes columns. ``cells``
    is set if the inputs follow from the codes, and ``bins`` for trees that read them so.
    ``background`` is set if exact marginal values can be had. ``witness`` holds the codes of a few
    rows, on which a model that was changed later will show it.
    """

    reading: Reading
    columns: np.ndarray | None
    cells: Cells | None
    bins: dict[str, Any] | None
    background: dict[str, np.ndarray] | None
    witness: np.ndarray
    tolerance: float  # relative to ``size``, that of the outputs in training
    size: float


class Shortcut:
    """Evaluates a model from its arrays."""

    def __init__(self, state: ShortcutState, model: Model, table: Table):
        self.state, self.model, self.table = state, model, table
        self.reading = state["reading"]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.state, self.model, self.table)  # masks are quicker made than sent

    @cached_property
    def parts(self) -> Parts:
        return unwrap(self.model.estimator)

    @cached_property
    def from_codes(self) -> Any:
        """The ``BinnedTrees``, ``LinearTerms`` or ``FoldedSteps``; None if steps have to be run."""
        cells, bins = self.state["cells"], self.state["bins"]
        trees, coefficients = self.reading["trees"], self.reading["coefficients"]
        if trees is not None and bins is not None:
            from ._bins import BinnedTrees  # imports numba

            return BinnedTrees(trees, self._walk, **bins)
        if coefficients is not None and cells is not None:
            return LinearTerms(coefficients, cells, self.table)
        if self.reading["link"] == CALLED and cells is not None:
            return FoldedSteps(replace(self.model, estimator=self.parts.final), cells, self.table)
        return None

    @cached_property
    def _walk(self) -> Any:
        from ._walk import Walker  # imports numba

        trees = self.reading["trees"]
        return trees and Walker(trees)

    def is_current(self) -> bool:
        """Tell whether the model still is the one that was read."""
        try:
            self.parts  # noqa: B018
        except Unreadable:
            return False
        return self.on(Rows.from_codes(self.table, self.state["witness"])) is not None

    def on(self, rows: Rows) -> "ShortcutRows | None":
        """Get ready to complete real rows; return None if the model disagrees about them."""
        # Missing values, extremes and unseen levels are where a model would object or differ.
        codes = rows.codes
        odd = np.isnan(codes), np.abs(np.nan_to_num(codes)), -np.nan_to_num(codes)
        spread = np.linspace(0, len(rows) - 1, N_ROWS_RECHECKED).astype(int)
        checked = np.unique(np.concatenate([spread, *(cells.argmax(axis=0) for cells in odd)]))
        theirs = self.model(rows[checked].native())
        ready = ShortcutRows(self, rows)
        return ready if self.agrees(ready.outputs[checked], theirs, LATER_SLACK) else None

    def agrees(self, ours: np.ndarray, theirs: np.ndarray, slack: float = 1.0) -> bool:
        """Tell whether outputs differ only by rounding, which grows with their size."""
        size = self.state["size"]
        if self.model.method != "log_odds":
            size = max(size, np.abs(theirs).max())
        return agree(self.model, ours, theirs, slack * size * self.state["tolerance"])

    def inputs_of(self, rows: Rows) -> np.ndarray:
        """Return what the model reads of real rows, of shape (n_rows, n_inputs)."""
        return as_inputs(self.parts, self.reading, prepare(self.parts, rows.native()))

    def outputs_of(self, sums: np.ndarray) -> np.ndarray:
        """Add the intercept and apply the link, along the last axis."""
        scores = (sums + self.reading["intercept"]).reshape(-1, sums.shape[-1])
        outputs = outputs_of(self.model, self.reading["link"], scores)
        return outputs.astype(float, copy=False).reshape(*sums.shape[:-1], -1)

    def __call__(self, X: Any) -> np.ndarray:
        """Like calling the model: run the earlier steps on a table, and then use the arrays."""
        if self.reading["link"] == CALLED:
            return self.model(X)
        X, trees = prepare(self.parts, X), self.reading["trees"]
        if trees is None:
            inputs = X if sparse.issparse(X) else as_inputs(self.parts, self.reading, X)
            return self.outputs_of(inputs @ np.asarray(self.reading["coefficients"]))
        return self.outputs_of(self._walk(as_inputs(self.parts, self.reading, X)))

    @property
    def batch_rows(self) -> int:
        """How many rows of inputs fit in a batch."""
        return 4 * BATCH_CELLS // len(self.reading["used"])


class ShortcutRows:
    """Real rows with their ``outputs``, ready to be completed by drawn cells."""

    def __init__(self, shortcut: Shortcut, rows: Rows):
        self.shortcut, self.rows, self.scorer = shortcut, rows, shortcut.from_codes
        cells = shortcut.state["cells"]
        if cells is not None:
            strange = strange_cells(cells, rows)
            inputs = shortcut.inputs_of(rows) if strange.any() else None
            self.scorer, self.own = self.scorer.read_own(rows.codes, strange, inputs)
        self.builds_inputs = self.scorer is None or isinstance(self.scorer, FoldedSteps)
        parts = batches(len(rows), self.batch_size(len(rows)))
        self.outputs = np.concatenate([self._predict(part) for part in parts])

    def _predict(self, part: slice) -> np.ndarray:
        if self.scorer is None:
            return self.shortcut(self.rows[part].native())
        return self.shortcut.outputs_of(self.scorer.score(self.own[part]))

    def batch_size(self, usual: int) -> int:
        """Return how many rows to complete at once; a table of inputs may be far wider."""
        return min(usual, self.shortcut.batch_rows) if self.builds_inputs else usual

    def complete(self, index: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the outputs of completed rows, of shape (n, n_masks, n_draws, n_outputs).

        ``known`` has shape (n, n_masks, n_columns) and ``drawn`` (n, n_masks, n_draws, n_columns).
        """
        if self.scorer is not None:
            return self.shortcut.outputs_of(self.scorer.complete(self.own[index], known, drawn))
        completed, place = self.rows.complete_distinct(index, known[:, :, None], drawn)
        return self.shortcut(completed)[place].reshape(*drawn.shape[:3], -1)
