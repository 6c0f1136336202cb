"""Refuse rows on which the model's own predictions differ from those that would be explained.

The model gets its rows as it was trained on them: without the index of a pandas frame, and in the
time zones of training. For most models that changes nothing, and these checks confirm it.

The index is no feature. Were it passed on with each row, its effect would be credited to whichever
feature comes first, and without it the model would be explained on other predictions than its own.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils._batches import BATCH_CELLS, batches
from ._rows import Rows

N_MOVED_ROWS = 2048  # costs about as much as explaining one row
MOST_ROWS = 16_384  # in one call, as for drawn rows
N_CONFIRMATIONS = 8  # a model that answers by chance will not repeat itself so often
ROUNDING = 1e-6  # of float32, relative to the largest output
READS_INDEX = (
    "The model's predictions depend on the index of X, which is not a feature and so cannot "
    "be explained. Make it a column with X.reset_index(), and have the model read that column."
)

Predict = Callable[[Any], np.ndarray]
AsPassed = Callable[[Rows], Any]  # builds a frame with something that the model is not given


def call_unlabelled(model: Predict, rows: Rows) -> np.ndarray:
    """Call the model on real rows, and name the cause if it fails for want of their index."""
    try:
        return model(rows.native())
    except Exception as error:
        if rows.labels is not None and _try(model, _with_labels, rows) is not None:
            raise ValueError(READS_INDEX) from error
        raise


def check_index_unread(model: Predict, rows: Rows, outputs: np.ndarray | None = None) -> None:
    """Check that no row's label changes its output. ``outputs`` are those without the labels."""
    if rows.labels is not None and _changes_outputs(model, _with_labels, rows, outputs):
        raise ValueError(READS_INDEX)


def check_training_index(model: Predict, rows: Rows, outputs: np.ndarray | None) -> None:
    """As ``check_index_unread``, but an index that only counts the rows may be read too."""
    if rows.labels is not None or rows.table.library != "pandas":
        check_index_unread(model, rows, outputs)
        return
    n_rows = min(len(rows), N_MOVED_ROWS, BATCH_CELLS // len(rows.columns))
    in_place = model(rows[:n_rows].native()) if outputs is None else outputs[:n_rows]
    backwards = np.arange(n_rows)[::-1]
    moved = replace(rows[backwards], labels=backwards)
    if not _same(in_place[::-1], model(moved.native())):
        check_index_unread(model, moved)


def check_zones_unread(model: Predict, rows: Rows) -> None:
    """Check that moving dates to the time zones of training changes no output."""
    if rows.in_other_zones and _changes_outputs(model, _in_given_zones, rows):
        k = next(iter(rows.in_other_zones))
        raise ValueError(
            f"Column {rows.table.columns[k]['name']!r} has another time zone than in fit "
            f"({rows.table.dates[k]}), and the model's predictions depend on that. Convert the "
            "column to the zone of fit, both to predict and to explain."
        )


def _with_labels(rows: Rows) -> Any:
    return rows.native().set_axis(rows.labels)


def _in_given_zones(rows: Rows) -> Any:
    columns = [rows.in_other_zones.get(k, column) for k, column in enumerate(rows.columns)]
    return Rows(rows.table, columns).native()


def _changes_outputs(
    model: Predict, as_passed: AsPassed, rows: Rows, outputs: np.ndarray | None = None
) -> bool:
    """Tell whether the model gives other outputs for the rows as passed, and not by chance."""
    for batch in batches(len(rows), min(MOST_ROWS, BATCH_CELLS // len(rows.columns))):
        some = rows[batch]
        if (passed := _try(model, as_passed, some)) is None:
            return False
        explained = call_unlabelled(model, some) if outputs is None else outputs[batch]
        if not _same(passed, explained) and all(
            _same(passed, _try(model, as_passed, some)) and _same(explained, model(some.native()))
            for _ in range(N_CONFIRMATIONS)
        ):
            return True
    return False


def _try(model: Predict, as_passed: AsPassed, rows: Rows) -> np.ndarray | None:
    """Return None for a model that takes rows only as in training, so has no other prediction."""
    try:
        return model(as_passed(rows))
    except Exception:
        return None


def _same(first: np.ndarray, second: np.ndarray | None) -> bool:
    return second is not None and np.abs(first - second).max() <= ROUNDING * np.abs(first).max()
