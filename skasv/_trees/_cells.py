"""Fold a Pipeline's steps into tables, so that the model's numbers follow straight from codes.

Encoding text often takes longer than the model itself. But where each number comes from one
column, it can be listed for every level of a categorical column, and is a scaling of a numeric one.
``fit`` learns those lists by running the real steps once.
"""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from .._table import Rows, Table
from ._inputs import as_read
from ._read import Unreadable
from ._sources import UNSCALED, Source

MAX_EXAMPLES = 2**23  # levels times numbers, 64 MB; one-hot identifiers would fill the memory


class Cells(TypedDict):
    """How each number that the model reads follows from the code of its column.

    Attributes
    ----------
    columns, scalings : ndarray
        Each number's ``Source``.
    examples : list of ndarray
        Each number's value for every level of a categorical column, or for a missing cell of a
        numeric one.
    rounded, blanks : ndarray
        For each number, the arguments of ``as_read``.
    is_float32, had_missing : ndarray
        For each column of the table, what it was like in training.
    """

    columns: np.ndarray
    scalings: np.ndarray
    examples: list[np.ndarray]
    rounded: np.ndarray
    blanks: np.ndarray
    is_float32: np.ndarray
    had_missing: np.ndarray


def learn_cells(
    sources: list[Source],
    habits: tuple[np.ndarray, np.ndarray],
    rows: Rows,
    numbers_of: Callable[[Rows], np.ndarray],
) -> Cells:
    """Run every level, and a missing value where training had one, through the real steps."""
    table = rows.table
    n_levels = table.n_levels
    for k, scaling in sources:
        if not n_levels[k] and (scaling is None or table.columns[k]["decoding"] != "cast"):
            raise Unreadable(f"column {table.columns[k]['name']!r} is more than rescaled")
    n_probes = max(1, *(n_levels[k] for k, _ in sources))
    if n_probes * len(sources) > MAX_EXAMPLES:
        raise Unreadable("a column has too many levels to list")

    had_missing = np.isnan(rows.codes).any(axis=0)
    each_level = np.arange(n_probes)[:, None] % n_levels.clip(1)
    missing_if_allowed = np.where(had_missing, np.nan, rows.codes[0])
    probes = np.where(n_levels > 0, each_level, missing_if_allowed)
    probed = numbers_of(Rows.from_codes(table, probes))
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
        rounded=habits[0],
        blanks=habits[1],
        is_float32=np.array([dtype == np.float32 for dtype in dtypes]),
        had_missing=had_missing,
    )


def unseen_cells(rows: Rows, had_missing: np.ndarray) -> np.ndarray:
    """Mark the levels that training lacked, and the missing cells of columns that had none."""
    return np.where(rows.table.n_levels > 0, rows.codes < 0, np.isnan(rows.codes) & ~had_missing)


def strange_cells(cells: Cells, rows: Rows) -> np.ndarray:
    """Mark the cells whose codes do not tell what the model reads, so that the steps must run.

    Those are the unseen ones, and numbers that did not fit the training dtype.
    """
    table = rows.table
    strange = unseen_cells(rows, cells["had_missing"])
    is_read = np.zeros(len(table.columns), dtype=bool)
    is_read[cells["columns"]] = True
    for k in np.flatnonzero(is_read & (table.n_levels == 0)).tolist():
        if not table.ops.same_dtype(rows.columns[k], table.columns[k]["support"]):
            strange[:, k] = True
    return strange & is_read


class FoldedSteps:
    """Makes the model's numbers from codes, in place of the real steps."""

    def __init__(self, cells: Cells, table: Table):
        self.columns = cells["columns"]
        self.examples = np.concatenate(cells["examples"])
        sizes = np.array([len(examples) for examples in cells["examples"]])
        first_example = np.cumsum(sizes) - sizes
        is_listed = table.n_levels[self.columns] > 0

        # Numbers that come from a categorical column are looked up.
        self.listed = np.flatnonzero(is_listed)
        self.first_example = first_example[is_listed, None]
        self.last_level = sizes[is_listed, None] - 1

        # The others are computed.
        self.scaled = np.flatnonzero(~is_listed)
        self.if_missing = self.examples[first_example[self.scaled], None]
        self.stored_as_float32 = cells["is_float32"][self.columns[self.scaled], None]
        self.rounded = cells["rounded"][self.scaled, None]
        self.blanks = cells["blanks"][self.scaled, None]
        scalings = cells["scalings"][self.scaled]
        self.scalings = None if (scalings == UNSCALED).all() else scalings.T[..., None]

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """Return the numbers of rows of codes, column by column in memory."""
        numbers = np.empty((len(self.columns), len(codes)))
        levels = codes.T[self.columns[self.listed]].astype(np.intp)
        numbers[self.listed] = self.examples[self.first_example + levels.clip(0, self.last_level)]

        values = codes.T[self.columns[self.scaled]]
        is_missing = np.isnan(values)
        if self.stored_as_float32.any():
            values = np.where(self.stored_as_float32, values.astype(np.float32), values)
        if self.scalings is not None:
            shift, divisor, factor, offset = self.scalings
            values = (values - shift) / divisor * factor + offset
        values = as_read(values, self.rounded, self.blanks)
        numbers[self.scaled] = np.where(is_missing, self.if_missing, values)
        return numbers.T
