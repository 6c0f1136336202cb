"""A model that was read into arrays, standing in for calls to the model itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from operator import is_
from typing import Any, NotRequired, Self, TypedDict

import numpy as np
from scipy import sparse

from .._models._changes import predict_unchanged, stored_rows
from .._models._model import Model
from .._table import Rows, Table
from .._utils._batches import BATCH_CELLS, batches
from ._cells import Cells, FoldedSteps, strange_cells
from ._folded import FoldedScorer
from ._inputs import numbers_of, ranks_of
from ._linear import LinearTerms
from ._links import distances, is_raw, outputs_of
from ._read import CALLED, Ensemble, Reading, as_ensemble, count_inputs
from ._unwrap import Parts, unwrap

LATER_SLACK = 10  # a model whose rounding just passed in ``fit`` must not fail on a later row


class ShortcutState(TypedDict):
    """What ``fit`` stores of a model that it could read. It holds nothing of any training row.

    ``columns`` has the column of the table behind each input, if none mixes columns. If some do by
    a lookup, ``combined`` has the column behind each number. ``cells`` is set if the model's
    numbers follow from the codes.
    """

    reading: Reading
    columns: np.ndarray | None
    combined: NotRequired[np.ndarray]
    cells: Cells | None
    tolerance: float  # relative to ``size``, that of the outputs in training
    size: float


class Shortcut:
    """Evaluates a model from its arrays. All that follows from them is made on first use."""

    def __init__(self, state: ShortcutState, model: Model, table: Table):
        self.state, self.model, self.table = state, model, table
        self.reading = state["reading"]
        self._remembered: dict[str, tuple[Any, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.state, self.model, self.table)  # masks are quicker made than sent

    def for_model(self, model: Model) -> Self:
        """Return the shortcut for the same estimator with its outputs read another way."""
        if model is self.model:
            return self
        twin = type(self)(self.state, model, self.table)
        twin._remembered = self._remembered
        return twin

    def remember(self, name: str, given: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        """Return what ``make`` gave the last time, if it was for these very objects."""
        last = self._remembered.get(name)
        if last is None or not all(map(is_, last[0], given)):
            last = self._remembered[name] = given, make()
        return last[1]

    @cached_property
    def parts(self) -> list[Parts]:
        return unwrap(self.model.estimator)

    @property
    def is_raw(self) -> bool:
        """Whether the response is the sum of the leaves or terms itself."""
        return is_raw(self.model, self.reading)

    @cached_property
    def trees(self) -> Ensemble | None:
        """The trees node by node, of whichever kind they are."""
        symmetric = self.reading["symmetric"]
        return self.reading["trees"] if symmetric is None else as_ensemble(symmetric)

    @cached_property
    def batch_rows(self) -> int:
        """How many rows of inputs fit in a batch."""
        members = self.reading["members"]
        return 4 * BATCH_CELLS // sum(count_inputs(m["used"], m["lookups"]) for m in members)

    # Real rows

    def on(self, rows: Rows) -> "ShortcutRows | None":
        """Get ready to complete real rows, having compared each with the model's own prediction.

        The same call of the model shows whether it has changed since ``fit``. The result is None
        if the arrays cannot take these rows at all.
        """
        theirs = predict_unchanged(self.model, rows, self._stored_rows)
        try:
            ready = ShortcutRows(self, rows)
        except Exception:  # the model has just taken them, so it can be called
            return None
        ready.misread = self.differs(ready.outputs, theirs, LATER_SLACK)
        if ready.misread.all():
            return None
        ready.outputs[ready.misread] = theirs[ready.misread]
        return ready

    @cached_property
    def _stored_rows(self) -> Rows | None:
        return stored_rows(self.model)

    def differs(self, ours: np.ndarray, theirs: np.ndarray, slack: float = 1.0) -> np.ndarray:
        """Mark the rows whose outputs differ by more than rounding, which grows with their size."""
        size: Any = self.state["size"]
        if self.model.method != "log_odds":
            size = np.maximum(size, np.abs(theirs).max(axis=1))
        return distances(self.model, ours, theirs) > slack * size * self.state["tolerance"]

    def scores(self, rows: Rows) -> np.ndarray:
        """Return the rows' raw scores without the intercept, from the arrays alone."""
        parts = batches(len(rows), self.batch_rows)
        whole = len(rows) <= self.batch_rows
        return np.concatenate(
            [ShortcutRows(self, rows if whole else rows[p]).scores for p in parts]
        )

    def outputs(self, rows: Rows) -> np.ndarray:
        """Return the rows' outputs from the arrays alone, as suits drawn rows."""
        return self.outputs_of(self.scores(rows))

    def inputs_of(self, rows: Rows) -> np.ndarray:
        """Return what the trees compare or the terms multiply, of shape (n_rows, n_inputs).

        If those are ``combined`` from several columns, return the numbers that they are made of.
        """
        cells = self.state["cells"]
        if cells is None:
            return self._of_single_columns(self.numbers_of(rows))
        strange = strange_cells(cells, rows)
        return self._inputs_of_cells(
            rows.codes, strange, self.numbers_of(rows) if strange.any() else None
        )

    def _inputs_of_cells(
        self, codes: np.ndarray, strange: np.ndarray, numbers: np.ndarray | None
    ) -> np.ndarray:
        """Make inputs from codes, and from the real ``numbers`` where cells are strange."""
        made = self._steps(codes)
        if numbers is not None:
            made = np.where(strange[:, self._steps.columns], numbers, made)
        return self._of_single_columns(made)

    def _of_single_columns(self, numbers: np.ndarray) -> np.ndarray:
        return numbers if "combined" in self.state else self.inputs_from(numbers)

    def numbers_of(self, rows: Rows) -> np.ndarray:
        """Return the numbers that the model reads, by running the real steps."""
        return numbers_of(self.parts, self.reading, rows.native())

    def numbers_of_codes(self, codes: np.ndarray) -> np.ndarray:
        """Return the numbers that the model reads from drawn rows."""
        codes = self.table.clip(codes)
        if self.state["cells"] is None:
            return self.numbers_of(Rows.from_codes(self.table, codes))
        return self._steps(codes)

    # From numbers to outputs

    def inputs_from(self, numbers: np.ndarray) -> np.ndarray:
        if self.reading["coefficients"] is not None:  # a model that takes them leaves them out
            return np.where(np.isnan(numbers), 0.0, numbers)
        if any(self._lookups):
            ends = np.cumsum([len(member["used"]) for member in self.reading["members"]])
            blocks = zip(self._lookups, np.hsplit(numbers, ends[:-1]), strict=True)
            by_input = [(look_up(block) if look_up else block).T for look_up, block in blocks]
            return (by_input[0] if len(by_input) == 1 else np.vstack(by_input)).T
        for j, bounds in self.reading["levels"].items():
            numbers[:, j] = ranks_of(bounds, numbers[:, j])
        return numbers

    def _score(self, numbers: np.ndarray) -> np.ndarray:
        if self.reading["link"] == CALLED:
            return replace(self.model, estimator=self.parts[0].final)(numbers)
        inputs, coefficients = self.inputs_from(numbers), self.reading["coefficients"]
        return self._walk(inputs) if coefficients is None else inputs @ coefficients

    def score_table(self, X: Any) -> np.ndarray:
        """Like calling the model: run the real steps on a table, and then use the arrays."""
        if self.reading["link"] == CALLED:
            return self.model(X)
        if self.reading["coefficients"] is not None and len(self.parts) == 1:
            part = self.parts[0]
            if sparse.issparse(X := part.prepare(X)):  # thousands of columns, nearly all zero
                return X @ self.reading["coefficients"]
            return self._score(numbers_of([part._replace(steps=[])], self.reading, X))
        return self._score(numbers_of(self.parts, self.reading, X))

    def outputs_of(self, sums: np.ndarray) -> np.ndarray:
        """Add the intercept and apply the link, along the last axis."""
        scores = (sums + self.reading["intercept"]).reshape(-1, sums.shape[-1])
        outputs = outputs_of(self.model, self.reading, scores)
        return outputs.astype(float, copy=False).reshape(*sums.shape[:-1], -1)

    @cached_property
    def from_codes(self) -> Any:
        """The ``BinnedTrees``, ``LinearTerms`` or ``FoldedScorer``; None if steps have to run."""
        cells, reading = self.state["cells"], self.reading
        if cells is None:
            return None
        if reading["coefficients"] is not None:
            return LinearTerms(reading["coefficients"], cells, self.table)
        if reading["trees"] is None or any(self._lookups):
            return FoldedScorer(self._score, self._steps, self.table)
        from ._bins import BinnedTrees  # imports numba

        arguments = reading["trees"], self._walk, reading["levels"], cells, self.table
        return self.remember("bins", (cells,), partial(BinnedTrees.learn, *arguments))

    @cached_property
    def _steps(self) -> FoldedSteps:
        assert self.state["cells"] is not None
        return FoldedSteps(self.state["cells"], self.table)

    @cached_property
    def _lookups(self) -> list[Any]:
        stored = [member["lookups"] for member in self.reading["members"]]
        if not any(stored):
            return stored
        from ._symmetric import LookUp  # imports numba

        return [lookups and LookUp(lookups) for lookups in stored]

    @cached_property
    def _walk(self) -> Any:
        if (trees := self.reading["trees"]) is not None:
            from ._walk import Walker  # imports numba

            return Walker(trees)
        from ._symmetric import score_symmetric

        return partial(score_symmetric, self.reading["symmetric"])  # type: ignore[arg-type]


class ShortcutRows:
    """Real rows with their ``scores`` and ``outputs``, ready to be completed by drawn cells.

    ``misread`` marks those on which the model itself gives other outputs.
    """

    def __init__(self, shortcut: Shortcut, rows: Rows):
        self.shortcut, self.rows, self.scorer = shortcut, rows, shortcut.from_codes
        self.misread = np.zeros(len(rows), dtype=bool)
        if (cells := shortcut.state["cells"]) is not None:
            self.strange = strange_cells(cells, rows)
            self.numbers = shortcut.numbers_of(rows) if self.strange.any() else None
            self.scorer, self.own = self.scorer.read_own(rows.codes, self.strange, self.numbers)
        self.builds_inputs = self.scorer is None or isinstance(self.scorer, FoldedScorer)
        parts = batches(len(rows), self.batch_size(len(rows)))
        self.scores = np.concatenate([self._score(part) for part in parts])
        self.outputs = shortcut.outputs_of(self.scores)

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {"misread": self.misread, "outputs": self.outputs}
        return type(self), (self.shortcut, self.rows), kept

    def _score(self, part: slice) -> np.ndarray:
        if self.scorer is None:
            return self.shortcut.score_table(self.rows[part].native())
        return self.scorer.score(self.own[part])

    def inputs(self, index: np.ndarray) -> np.ndarray:
        """Return ``Shortcut.inputs_of`` for some of the rows."""
        if self.scorer is None:
            return self.shortcut.inputs_of(self.rows[index])
        numbers = None if self.numbers is None else self.numbers[index]
        return self.shortcut._inputs_of_cells(self.rows.codes[index], self.strange[index], numbers)

    @property
    def follows_paths(self) -> bool:
        """Whether the scorer has ``along``."""
        return getattr(self.scorer, "follows_paths", False)

    def batch_size(self, usual: int) -> int:
        """Return how many rows to complete at once; a table of inputs may be far wider."""
        return min(usual, self.shortcut.batch_rows) if self.builds_inputs else usual

    def complete(self, index: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the raw scores of completed rows, of shape (n, n_masks, n_draws, n_scores).

        ``known`` has shape (n, n_masks, n_columns) and ``drawn`` (n, n_masks, n_draws, n_columns).
        """
        if self.scorer is not None:
            return self.scorer.complete(self.own[index], known, drawn)
        completed, place = self.rows.complete_distinct(index, known[:, :, None], drawn)
        return self.shortcut.score_table(completed)[place].reshape(*drawn.shape[:3], -1)
