"""Find the cells for which a model gives NaN or infinity, so that an error can name them.

Cells are exchanged one at a time between a row on which the model failed and one on which it did
not. If it failed on every row, the missing cells are named.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._table import is_missing
from .._table._libraries import library_of, operations

MOST_NAMED = 3  # more would not fit in a sentence


def blame_cells(call: Callable[[Any], np.ndarray], X: Any, failed: np.ndarray) -> str:
    """Name the cells of a failed row that fail in a sound row too, or whose repair mends it."""
    ops = operations(library_of(X))
    columns = ops.split(X)
    bad = int(failed.argmax())
    good = int(failed.argmin())
    cells = [ops.values(ops.take(column, np.array([bad])))[0] for column in columns]
    guilty = np.array([is_missing(cell) for cell in cells])
    if not failed.all():
        swapped = np.eye(len(columns), dtype=bool)
        donors = np.hstack([np.where(swapped, bad, good), np.where(swapped, good, bad)])
        mixed = ops.join(list(map(ops.take, columns, donors)), ops.names(X))
        outputs = call(mixed.reshape(-1, *X.shape[1:]) if len(X.shape) > 2 else mixed)
        spoiled, still_failing = np.split(
            ~np.isfinite(outputs).reshape(len(donors.T), -1).all(axis=1), 2
        )
        guilty = spoiled if spoiled.any() else ~still_failing
    names = ops.names(X) or range(len(columns))
    named = [
        f"column {names[k]!r} is {'missing' if is_missing(cells[k]) else repr(cells[k])}"
        for k in np.flatnonzero(guilty)[:MOST_NAMED].tolist()
    ]
    return f", such as one in which {' and '.join(named)}" if named else ""
