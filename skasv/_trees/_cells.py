"""What each number that the model reads is, for any code of the column that it comes from."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from .._table import Rows, Table
from ._inputs import as_read
from ._read import Unreadable
from ._sources import UNSCALED, Source

MAX_EXAMPLES = 2**23  # levels times numbers; one-hot identifiers would fill the memory


class Cells(TypedDict):
    """For each number: its column, its ``Source.scaling``, and its value for special codes.

    ``examples`` has a number's value for each level of a categorical column, and for a missing
    value in a numeric one. ``rounded`` and ``blanks`` are the arguments of ``as_read``.
    ``is_float32`` and ``had_missing`` describe the table's columns.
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
    probed = numbers_of(Rows.from_codes(table, np.where(n_levels > 0, levels, numbers)))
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


def strange_cells(cells: Cells, rows: Rows) -> np.ndarray:
    """Mark the cells whose codes do not tell what the model reads.

    Those are unseen levels, missing values in a column that had none, and numbers that did not
    fit the training dtype.
    """
    table, codes = rows.table, rows.codes
    strange = np.where(table.n_levels > 0, codes < 0, np.isnan(codes) & ~cells["had_missing"])
    read = np.zeros(len(table.columns), dtype=bool)
    read[cells["columns"]] = True
    for k in np.flatnonzero(read & (table.n_levels == 0)).tolist():
        if not table.ops.same_dtype(rows.columns[k], table.columns[k]["support"]):
            strange[:, k] = True
    return strange & read


class FoldedSteps:
    """Makes the numbers straight from codes. Encoding text often takes longer than the model."""

    def __init__(self, cells: Cells, table: Table):
        self.columns, sizes = cells["columns"], np.array([len(e) for e in cells["examples"]])
        self.examples, first = np.concatenate(cells["examples"]), np.cumsum(sizes) - sizes
        is_level = table.n_levels[self.columns] > 0
        self.levels, self.amounts = np.flatnonzero(is_level), np.flatnonzero(~is_level)
        self.first, self.last = first[is_level, None], (sizes - 1)[is_level, None]
        self.if_missing = self.examples[first[~is_level], None]
        self.stored_as_float32 = cells["is_float32"][self.columns[~is_level], None]
        self.habits = cells["rounded"][~is_level, None], cells["blanks"][~is_level, None]
        scalings = cells["scalings"][~is_level]
        self.scalings = None if (scalings == UNSCALED).all() else scalings.T[..., None]

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """Return the numbers of rows of codes, column by column in memory."""
        numbers, by_column = np.empty((len(self.columns), len(codes))), codes.T
        levels = by_column[self.columns[self.levels]].astype(np.intp)
        numbers[self.levels] = self.examples[self.first + levels.clip(0, self.last)]
        amounts = scaled = by_column[self.columns[self.amounts]]
        if self.stored_as_float32.any():
            scaled = np.where(self.stored_as_float32, amounts.astype(np.float32), amounts)
        if self.scalings is not None:
            shift, divisor, factor, offset = self.scalings
            scaled = (scaled - shift) / divisor * factor + offset
        read = as_read(scaled, *self.habits)
        numbers[self.amounts] = np.where(np.isnan(amounts), self.if_missing, read)
        return numbers.T
