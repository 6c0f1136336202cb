"""Evaluate trees or a linear model from extracted arrays, which is quicker than calling the model.

``Shortcut`` takes a row through these forms, which the package's docstring defines in full:

    codes (the table's cells as floats) -> numbers (after a Pipeline's steps)
    -> inputs (what splits compare) -> scores (sums of leaves or terms) -> outputs (after the link)

The *real steps* are the Pipeline's own transformers. Where it can, ``fit`` replaces them by lookups
and scalings (``_cells``). A cell that those do not cover, such as a new level, is *strange*, and
still needs the real steps. To *complete* a row is to fill its hidden cells with drawn ones.

``Shortcut.on`` prepares the rows that are being explained. It also has the real model predict them,
so a row that the arrays get wrong is noticed, and is explained by calling the model.
"""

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
from ._cells import Cells, FoldedSteps, strange_cells, unseen_cells
from ._folded import FoldedScorer
from ._inputs import numbers_of, ranks_of
from ._linear import LinearTerms
from ._links import distances, is_raw, outputs_of
from ._read import CALLED, Ensemble, Reading, as_ensemble, count_inputs
from ._unwrap import Parts, unwrap

LATER_SLACK = 10  # a model whose rounding just passed in ``fit`` must not fail on a later row


class ShortcutState(TypedDict):
    """What ``fit`` stores of a model that it could read. It holds nothing of any training row.

    Attributes
    ----------
    reading : Reading
        The model's arrays: its trees or coefficients, intercept and link.
    columns : ndarray or None
        The column of the table behind each input; None if some input depends on several.
    combined : ndarray, optional
        The column behind each number. It is set if only CatBoost's own combinations of features
        make an input depend on several columns.
    cells : Cells or None
        Set if the numbers follow from the codes; otherwise the real steps run on every batch.
    tolerance, size : float
        The relative tolerance for rounding, and the magnitude of the outputs in training (1 for
        probabilities). Outputs may differ from the model's by the product of the two.
    """

    reading: Reading
    columns: np.ndarray | None
    combined: NotRequired[np.ndarray]
    cells: Cells | None
    tolerance: float
    size: float


class Shortcut:
    """Evaluates a model from its arrays. All that follows from them is made on first use."""

    def __init__(self, state: ShortcutState, model: Model, table: Table):
        self.state = state
        self.model = model
        self.table = table
        self.reading = state["reading"]
        self._remembered: dict[str, tuple[Any, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # Leave out the caches, which are quicker to rebuild than to send to a worker.
        return type(self), (self.state, self.model, self.table)

    def for_model(self, model: Model) -> Self:
        """Return the shortcut for the same estimator with its outputs read another way."""
        if model is self.model:
            return self
        twin = type(self)(self.state, model, self.table)
        twin._remembered = self._remembered
        return twin

    def remember(self, name: str, given: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        """Cache ``make()`` under ``name``, for as long as ``given`` holds the identical objects."""
        last = self._remembered.get(name)
        if last is None or not all(map(is_, last[0], given)):
            last = self._remembered[name] = given, make()
        return last[1]

    @cached_property
    def parts(self) -> list[Parts]:
        """The real steps and final estimator of each *member*: each model behind a prediction."""
        return unwrap(self.model.estimator)

    @property
    def is_raw(self) -> bool:
        """Whether the response is the sum of the leaves or terms itself."""
        return is_raw(self.model, self.reading)

    @cached_property
    def trees(self) -> Ensemble | None:
        """The trees as arrays of nodes, even if they are stored as symmetric; else None."""
        symmetric = self.reading["symmetric"]
        return self.reading["trees"] if symmetric is None else as_ensemble(symmetric)

    @cached_property
    def batch_rows(self) -> int:
        """How many rows of inputs fit in 64 MB.

        That is four usual batches, since every call of a kernel has a fixed cost for each tree.
        """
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
            misread = self.differs(ready.outputs, theirs, LATER_SLACK)
            ready.misread = misread | self._misread_when_mixed(ready)
        except Exception:  # the model has just taken them, so it can be called
            return None
        if ready.misread.all():
            return None
        ready.outputs[ready.misread] = theirs[ready.misread]
        return ready

    def _misread_when_mixed(self, ready: "ShortcutRows") -> np.ndarray:
        """Check the missing numbers that ``fit`` never met, by putting them into each stored row.

        Every library has its own rules for those, and a row's own prediction passes only a few of
        the splits that its values depend on. The stored rows are the few that the model keeps to
        detect refitting. The result marks the rows for which any such mixture is misread.
        """
        rows = ready.rows
        misread = np.zeros(len(rows), dtype=bool)
        cells = self.state["cells"]
        if self._stored_rows is None or (cells and ready.numbers is None):
            return misread
        encoded = Rows(self.table, self._stored_rows.columns)
        donors = self.remember("stored codes", (), encoded.drawable_codes)
        unseen = unseen_cells(rows, cells["had_missing"] if cells else np.isnan(donors).any(axis=0))
        if ready.numbers is not None:
            unseen &= ready.strange & np.isnan(ready.numbers).any(axis=1, keepdims=True)
        suspects = np.flatnonzero(unseen.any(axis=1))
        for batch in batches(len(suspects), ready.batch_size(BATCH_CELLS) // donors.size):
            index = suspects[batch]
            known = unseen[index, None]
            drawn = np.tile(donors, (len(index), 1, 1, 1))
            theirs = self.model(rows.complete(index, known[:, :, None], drawn))
            ours = self.outputs_of(ready.complete(index, known, drawn)).reshape(theirs.shape)
            misread[index] = self.differs(ours, theirs, LATER_SLACK).reshape(len(index), -1).any(1)
        return misread

    @cached_property
    def _stored_rows(self) -> Rows | None:
        return stored_rows(self.model)

    def differs(self, ours: np.ndarray, theirs: np.ndarray, slack: float = 1.0) -> np.ndarray:
        """Mark the rows where the arrays' outputs (``ours``) and the model's (``theirs``) differ.

        Rounding is allowed for, in proportion to the outputs' magnitude and to ``slack``.
        """
        size: Any = self.state["size"]
        if self.model.method != "log_odds":
            size = np.maximum(size, np.abs(theirs).max(axis=1))
        return distances(self.model, ours, theirs) > slack * size * self.state["tolerance"]

    def scores(self, rows: Rows) -> np.ndarray:
        """Return the rows' raw scores without the intercept, from the arrays alone."""
        if len(rows) <= self.batch_rows:  # a slice would have to work out its codes again
            return ShortcutRows(self, rows).scores
        return np.concatenate([self.scores(rows[b]) for b in batches(len(rows), self.batch_rows)])

    def outputs(self, rows: Rows) -> np.ndarray:
        """Return the rows' outputs from the arrays alone, as suits drawn rows."""
        return self.outputs_of(self.scores(rows))

    # From rows to numbers and inputs

    def numbers_of(self, rows: Rows) -> np.ndarray:
        """Return the numbers that the model reads, by running the real steps."""
        return numbers_of(self.parts, self.reading, rows.native())

    def numbers_of_codes(self, codes: np.ndarray) -> np.ndarray:
        """Return the numbers that the model reads from drawn rows."""
        codes = self.table.clip(codes)
        if self.state["cells"] is None:
            return self.numbers_of(Rows.from_codes(self.table, codes))
        return self._steps(codes)

    def inputs_from(self, numbers: np.ndarray) -> np.ndarray:
        """Turn numbers, which may be overwritten, into inputs of shape (n_rows, n_inputs)."""
        if self.reading["coefficients"] is not None:  # a model that takes NaN leaves it out
            return np.where(np.isnan(numbers), 0.0, numbers)
        if any(self._lookups):
            ends = np.cumsum([len(member["used"]) for member in self.reading["members"]])
            blocks = zip(self._lookups, np.hsplit(numbers, ends[:-1]), strict=True)
            by_input = [(look_up(block) if look_up else block).T for look_up, block in blocks]
            return (by_input[0] if len(by_input) == 1 else np.vstack(by_input)).T
        for j, bounds in self.reading["levels"].items():
            numbers[:, j] = ranks_of(bounds, numbers[:, j])
        return numbers

    def inputs_of(self, rows: Rows) -> np.ndarray:
        """Return what exact marginal values are computed from, of shape (n_rows, n_inputs).

        Those are the inputs or, if CatBoost has ``combined`` columns, the numbers behind them.
        """
        cells = self.state["cells"]
        if cells is None:
            return self._for_exact_values(self.numbers_of(rows))
        strange = strange_cells(cells, rows)
        real_numbers = self.numbers_of(rows) if strange.any() else None
        return self._inputs_of_cells(rows.codes, strange, real_numbers)

    def _inputs_of_cells(
        self, codes: np.ndarray, strange: np.ndarray, real_numbers: np.ndarray | None
    ) -> np.ndarray:
        """Apply the folded steps, but take ``real_numbers`` for the ``strange`` cells."""
        numbers = self._steps(codes)
        if real_numbers is not None:
            numbers = np.where(strange[:, self._steps.columns], real_numbers, numbers)
        return self._for_exact_values(numbers)

    def _for_exact_values(self, numbers: np.ndarray) -> np.ndarray:
        return numbers if "combined" in self.state else self.inputs_from(numbers)

    @cached_property
    def _steps(self) -> FoldedSteps:
        assert self.state["cells"] is not None
        return FoldedSteps(self.state["cells"], self.table)

    @cached_property
    def _lookups(self) -> list[Any]:
        """Each member's hash tables of CatBoost's target statistics, or None if it has none."""
        stored = [member["lookups"] for member in self.reading["members"]]
        if not any(stored):
            return stored
        from ._lookups import HashTables  # imports numba

        return [lookups and HashTables.of(lookups) for lookups in stored]

    # From numbers to scores and outputs

    def outputs_of(self, sums: np.ndarray) -> np.ndarray:
        """Add the intercept and apply the link, along the last axis."""
        scores = (sums + self.reading["intercept"]).reshape(-1, sums.shape[-1])
        outputs = outputs_of(self.model, self.reading, scores)
        return outputs.astype(float, copy=False).reshape(*sums.shape[:-1], -1)

    def score_table(self, X: Any) -> np.ndarray:
        """Return a table's raw scores, by running the real steps and then using the arrays.

        If the link is ``CALLED``, the final estimator was not read, and its outputs are the scores.
        """
        if self.reading["link"] == CALLED:
            return self.model(X)
        parts = self.parts
        if self.reading["coefficients"] is not None and len(parts) == 1:
            X = parts[0].prepare(X)
            if sparse.issparse(X):  # thousands of columns, nearly all zero
                return X @ self.reading["coefficients"]
            parts = [parts[0]._replace(steps=[])]
        return self._score_numbers(numbers_of(parts, self.reading, X))

    def _score_numbers(self, numbers: np.ndarray) -> np.ndarray:
        if self.reading["link"] == CALLED:
            return replace(self.model, estimator=self.parts[0].final)(numbers)
        inputs = self.inputs_from(numbers)
        coefficients = self.reading["coefficients"]
        return self._sum_leaves(inputs) if coefficients is None else inputs @ coefficients

    @cached_property
    def _sum_leaves(self) -> Callable[[np.ndarray], np.ndarray]:
        if (symmetric := self.reading["symmetric"]) is not None:
            from ._symmetric import score_symmetric  # imports numba

            return partial(score_symmetric, symmetric)
        from ._walk import Walker  # imports numba

        assert self.reading["trees"] is not None
        return Walker.of(self.reading["trees"]).score

    def _scorer_of(
        self, codes: np.ndarray, strange: np.ndarray, numbers: np.ndarray | None
    ) -> tuple[Any, np.ndarray]:
        """Return the quickest scorer that completes these rows as codes, and the rows for it."""
        if (special := self.remember("scorer", (), self._special_scorer)) is not None:
            scorer, real = special.for_rows(codes, strange, numbers)
            if scorer.is_worthwhile:
                return scorer, real
        general = FoldedScorer(self._score_numbers, self._steps, self.table)
        return general.for_rows(codes, strange, numbers)

    def _special_scorer(self) -> Any:
        """Return the scorer for a linear model or for small trees, or else None."""
        cells = self.state["cells"]
        assert cells is not None
        if (coefficients := self.reading["coefficients"]) is not None:
            return LinearTerms(coefficients, cells, self.table)
        if (trees := self.reading["trees"]) is None or any(self._lookups):
            return None
        from ._bins import BinnedTrees  # imports numba

        return BinnedTrees.learn(trees, self.reading["levels"], cells, self.table)


class ShortcutRows:
    """Real rows, ready to be completed by drawn cells.

    Attributes
    ----------
    scores, outputs : ndarray
        Those of the rows as they are.
    misread : ndarray of shape (n_rows,)
        Marks the rows for which the arrays do not give the model's outputs.
    scorer : BinnedTrees, LinearTerms, FoldedScorer or None
        What completes rows as codes. With None, tables are built and the real steps run.
    real : ndarray
        The rows in the form that ``scorer`` takes. Set only if there is a scorer.
    strange : bool ndarray of shape (n_rows, n_columns)
        Marks the cells that need the real steps. Set only if there is a scorer.
    numbers : ndarray or None
        The rows' numbers by the real steps, if any cell is strange.
    """

    def __init__(self, shortcut: Shortcut, rows: Rows):
        self.shortcut = shortcut
        self.rows = rows
        self.misread = np.zeros(len(rows), dtype=bool)
        self.scorer: Any = None
        self.numbers: np.ndarray | None = None
        if (cells := shortcut.state["cells"]) is not None:
            self.strange = strange_cells(cells, rows)
            self.numbers = shortcut.numbers_of(rows) if self.strange.any() else None
            self.scorer, self.real = shortcut._scorer_of(rows.codes, self.strange, self.numbers)
        in_batches = batches(len(rows), self.batch_size(len(rows)))
        self.scores = np.concatenate([self._score(batch) for batch in in_batches])
        self.outputs = shortcut.outputs_of(self.scores)

    def __reduce__(self) -> tuple[Any, ...]:
        checked = {"misread": self.misread, "outputs": self.outputs}
        return type(self), (self.shortcut, self.rows), checked

    def _score(self, batch: slice) -> np.ndarray:
        if self.scorer is None:
            return self.shortcut.score_table(self.rows[batch].native())
        return self.scorer.score(self.real[batch])

    def inputs(self, index: np.ndarray) -> np.ndarray:
        """Return ``Shortcut.inputs_of`` for some of the rows."""
        if self.scorer is None:
            return self.shortcut.inputs_of(self.rows[index])
        numbers = None if self.numbers is None else self.numbers[index]
        return self.shortcut._inputs_of_cells(self.rows.codes[index], self.strange[index], numbers)

    @property
    def follows_paths(self) -> bool:
        """Whether the scorer has ``along``, which scores all steps of an order from one draw."""
        return hasattr(self.scorer, "along")

    def batch_size(self, usual: int) -> int:
        """Return how many rows to complete at once; a table of inputs may be far wider."""
        builds_inputs = self.scorer is None or isinstance(self.scorer, FoldedScorer)
        return min(usual, self.shortcut.batch_rows) if builds_inputs else usual

    def complete(self, index: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the raw scores of completed rows, of shape (n, n_masks, n_draws, n_scores).

        ``index`` picks n of the rows. They keep their cells where ``known``, of shape
        (n, n_masks, n_columns), and take the rest from ``drawn``, of shape
        (n, n_masks, n_draws, n_columns).
        """
        if self.scorer is not None:
            return self.scorer.complete(self.real[index], known, drawn)
        distinct, inverse = self.rows.complete_distinct(index, known[:, :, None], drawn)
        return self.shortcut.score_table(distinct)[inverse].reshape(*drawn.shape[:3], -1)
