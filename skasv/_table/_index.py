"""Refuse a model that reads the index of a pandas frame.

The index is no feature. Were it passed on with each row, its effect would be credited to whichever
feature comes first, and without it the model would be explained on other predictions than its own.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils._batches import BATCH_CELLS
from ._rows import Rows

N_CHECKED_ROWS = 2048  # costs no more than explaining one row
N_CONFIRMATIONS = 8  # a model that answers by chance will not repeat itself so often
ROUNDING = 1e-6  # of float32, relative to the largest output

Predict = Callable[[Any], np.ndarray]


def predict_rows(model: Predict, rows: Rows) -> np.ndarray:
    """Return the outputs for real rows, having checked that their index makes no difference."""
    own = None if rows.labels is None else _with_labels(model, rows)
    if own is None:
        return model(rows.native())
    try:
        outputs = model(rows.native())
    except Exception as error:
        raise _reads_index() from error
    if _same(own, outputs):
        return outputs
    for _ in range(N_CONFIRMATIONS):
        if not (_same(own, _with_labels(model, rows)) and _same(outputs, model(rows.native()))):
            return outputs
    raise _reads_index()


def check_index_unread(model: Predict, rows: Rows) -> None:
    """Check the training rows, whose index may be read even if it only counts them."""
    if rows.table.library != "pandas":
        return
    n_rows = min(len(rows), N_CHECKED_ROWS, BATCH_CELLS // len(rows.columns))
    if rows.labels is not None:
        predict_rows(model, rows[np.arange(n_rows) * len(rows) // n_rows])
        return
    backwards = np.arange(n_rows)[::-1]
    moved = rows[backwards]
    if not _same(model(rows[:n_rows].native())[::-1], model(moved.native())):
        predict_rows(model, replace(moved, labels=backwards))


def _with_labels(model: Predict, rows: Rows) -> np.ndarray | None:
    """Return None for a model that works only on an index that counts, which it always gets."""
    try:
        return model(rows.native().set_axis(rows.labels))
    except Exception:
        return None


def _same(first: np.ndarray, second: np.ndarray | None) -> bool:
    return second is not None and np.abs(first - second).max() <= ROUNDING * np.abs(first).max()


def _reads_index() -> ValueError:
    return ValueError(
        "The model's predictions depend on the index of X, which is not a feature and so cannot "
        "be explained. Make it a column with X.reset_index(), and have the model read that column."
    )
