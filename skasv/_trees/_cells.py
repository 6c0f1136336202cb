"""What each of the model's inputs is for any code of the column that it comes from."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from .._table import Rows
from ._sources import UNSCALED, Source
from ._unwrap import Unreadable

MAX_EXAMPLES = 2**23  # levels times inputs; one-hot identifiers would fill the memory


class Cells(TypedDict):
    """For each input: its column, its ``Source.scaling``, and its value for special codes.

    ``examples`` has an input's value for each level of a categorical column, and for a missing
    value in a numeric one. ``is_float32`` and ``had_missing`` describe the table's columns.
    """

    columns: np.ndarray
    scalings: np.ndarray
    examples: list[np.ndarray]
    is_float32: np.ndarray
    had_missing: np.ndarray


def learn_cells(
    sources: list[Source], rows: Rows, inputs_of: Callable[[Rows], np.ndarray]
) -> Cells:
    """Run every level, and a missing value where training had one, through the real steps."""
    table, n_levels = rows.table, rows.table.n_levels
    for k, scaling in sources:
        if not n_levels[k] and (scaling is None or table.columns[k]["decoding"] != "cast"):
            raise Unreadable(f"column {table.columns[k]['name']!r} is more than rescaled")
    n_probes = max(1, *(n_levels[k] for k, _ in sources))
    if n_probes * len(sources) > MAX_EXAMPLES:
        raise Unreadable("a column has too many levels to list")
    had_missing = np.isnan(rows.codes).any(axis=0)
    levels = np.arange(n_probes)[:, None] % n_levels.clip(1)
    numbers = np.where(had_missing, np.nan, rows.codes[0])
    probed = inputs_of(Rows.from_codes(table, np.where(n_levels > 0, levels, numbers)))
    dtypes = [np.asarray(column["support"]).dtype for column in table.columns]
    return Cells(
        columns=np.array([source.column for source in sources]),
        scalings=np.array([source.scaling or UNSCALED for source in sources]),
        examples=[
            probed[: max(1, n_levels[k]), j].copy()
            if n_levels[k] or had_missing[k]
            else np.array([np.nan])
            for j, (k, _) in enumerate(sources)
        ],
        is_float32=np.array([dtype == np.float32 for dtype in dtypes]),
        had_missing=had_missing,
    )


def strange_cells(cells: Cells, rows: Rows) -> np.ndarray:
    """Mark the cells whose codes do not tell what the model reads.

    Those are unseen levels, missing values in a column that had none, and numbers that did not
    fit the training dtype.
    """
    table, codes = rows.table, rows.codes
    strange = np.where(table.n_levels > 0, codes < 0, np.isnan(codes) & ~cells["had_missing"])
    read = np.zeros(len(table.columns), dtype=bool)
    read[cells["columns"]] = True
    for k in np.flatnonzero(read & (table.n_levels == 0)):
        strange[:, k] |= not table.ops.same_dtype(rows.columns[k], table.columns[k]["support"])
    return strange & read
