"""Rows to explain, and their completions with drawn cells.

To estimate v(S), a row keeps the cells in S and gets drawn ones for the rest. Codes cannot describe
every cell (all new levels have the code -1), so a known cell is copied from the row itself unless
decoding its code would give just that cell.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from ._alignment import cast_safely
from ._decoding import decode, positions_in_support
from ._libraries import EXACT_INTEGERS
from ._schema import Table

# A NaN with its own bits. It stands for a known cell that its code does not describe exactly.
_OWN_CELL = np.uint64(0x7FF8_0000_0000_0A5F)


@dataclass(frozen=True)
class Rows:
    """Aligned columns of some rows. The caller's data is only ever read.

    ``labels`` is the index of a pandas frame, unless that only counts the rows.
    ``in_other_zones`` has the columns that were moved to the training time zone, as they came.
    """

    table: Table
    columns: list[Any]
    labels: Any = None
    in_other_zones: dict[int, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, table: Table, X: Any) -> Self:
        """Match a checked table to the training table."""
        given = table.split(X)
        columns = table.align(given)
        in_other_zones = {
            k: given[k]
            for k, zone in table.dates.items()
            if given[k] is not columns[k] and table.ops.export(given[k]).zone not in (None, zone)
        }
        return cls(table, columns, table.labels_of(X), in_other_zones)

    @classmethod
    def from_codes(cls, table: Table, codes: np.ndarray) -> Self:
        """Make rows that consist of drawn cells alone."""
        return cls(table, [decode(table, k, column) for k, column in enumerate(codes.T)])

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        positions = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        take = self.table.ops.take
        columns = [take(column, positions) for column in self.columns]
        in_other_zones = {k: take(column, positions) for k, column in self.in_other_zones.items()}
        labels = None if self.labels is None else self.labels[positions]
        return type(self)(self.table, columns, labels, in_other_zones)

    @cached_property
    def codes(self) -> np.ndarray:
        return self.table.encode(self.columns)

    def drawable_codes(self) -> np.ndarray:
        """Return codes that can stand for draws: an unseen level becomes the commonest one."""
        return np.where(self.table.n_levels > 0, self.codes.clip(0), self.codes)

    def native(self) -> Any:
        """Return a copy of the rows in the training container, without their labels."""
        return self.table.join(self[:].columns)

    def plain_values(self) -> np.ndarray:
        """Return the cells for display: floats if all are numbers, and otherwise objects."""
        if all(c["decoding"] == "cast" for c in self.table.columns):
            return self.codes
        cells = np.empty((len(self), len(self.columns)), dtype=object)
        for k, column in enumerate(self.columns):
            cells[:, k] = self.table.ops.values(column)
        return cells

    def complete(self, index: np.ndarray, known: np.ndarray, draws: np.ndarray) -> Any:
        """Build the model's input: the rows' own cells where known, and drawn ones elsewhere.

        ``index`` has shape (n,), ``known`` (n, n_masks, 1, n_columns) and ``draws``
        (n, n_masks, n_draws, n_columns). The result has one row per draw.
        """
        table = self.table
        own_row = index[:, None, None]
        if self._array_dtype is not None:
            if self._array_dtype.kind != "f":
                draws = np.rint(draws)
            cells = np.where(known, self.codes[own_row], table.clip(draws))
            return cells.astype(self._array_dtype, copy=False).reshape(-1, *table.shape)
        cells = np.where(known, self._own_codes[own_row], draws)
        own_row = np.broadcast_to(own_row, cells.shape[:3]).ravel()
        return self._build(own_row, cells.reshape(-1, cells.shape[3]))

    def complete_distinct(
        self, index: np.ndarray, known: np.ndarray, draws: np.ndarray
    ) -> tuple[Any, np.ndarray | slice]:
        """Like ``complete``, but drop repeats, and say where each draw is among the rows left.

        With categories and counts, half of the completions can repeat an earlier one.
        """
        if not self.table.n_levels.any():
            return self.complete(index, known, draws), slice(None)
        from ._distinct import distinct_completions  # numba is slow to import

        cells, own_row, place = distinct_completions(
            index.astype(np.int64, copy=False),
            self._own_codes[index].view(np.uint64),
            np.broadcast_to(known[:, :, 0], (*draws.shape[:2], draws.shape[3])),
            draws.astype(float, copy=False).view(np.uint64),
        )
        return self._build(own_row, cells.view(float)), place

    def _build(self, own_row: np.ndarray, cells: np.ndarray) -> Any:
        """Turn the codes of completions into the training container."""
        return self.table.join([self._column(k, own_row, codes) for k, codes in enumerate(cells.T)])

    def _column(self, k: int, own_row: np.ndarray, codes: np.ndarray) -> Any:
        if self._columns_given_by_codes[k]:
            return decode(self.table, k, codes)
        # Known cells are taken from the column itself, so no conversion can touch them.
        is_own = codes.view(np.uint64) == _OWN_CELL
        if k in self._pools:
            pool = self._pools[k]
            position = positions_in_support(self.table.columns[k], np.where(is_own, 0, codes))
        else:
            pool = self._append(k, decode(self.table, k, codes[~is_own]))
            position = np.cumsum(~is_own) - 1
        return self.table.ops.take(pool, np.where(is_own, own_row, len(self) + position))

    def _append(self, k: int, cells: Any) -> Any:
        """Append cells of the training dtype to a column, which may have needed a wider one."""
        ops = self.table.ops
        column = self.columns[k]
        if not len(cells):
            return column
        cast = None if ops.same_dtype(column, cells) else cast_safely(ops, cells, column)
        return ops.concat(column, cells if cast is None else cast)

    @cached_property
    def _pools(self) -> dict[int, Any]:
        """For each column that is drawn only as training's cells: its own, and then those."""
        return {
            k: self._append(k, schema["support"])
            for k, schema in enumerate(self.table.columns)
            if schema["decoding"] in ("levels", "seen") and not self._columns_given_by_codes[k]
        }

    @cached_property
    def _given_by_codes(self) -> np.ndarray:
        """Mark the cells that are just what a drawn cell with the same code would be."""
        ops = self.table.ops
        is_given = np.zeros(self.codes.shape, dtype=bool)
        for k, (column, schema) in enumerate(zip(self.columns, self.table.columns, strict=True)):
            is_rounded = schema["decoding"] in ("seen", "nearest")
            if is_rounded or not ops.same_dtype(column, schema["support"]):
                continue
            codes = self.codes[:, k]
            kind = ops.kind(column)
            if kind == "object":  # True and 1 have one code, as have None and pandas' NA
                plain = str if schema["decoding"] == "levels" else float
                is_given[:, k] = [type(cell) is plain for cell in ops.values(column)]
            elif schema["decoding"] == "levels":  # a missing cell may be of another kind
                is_given[:, k] = kind != "float"
            elif kind == "integer":
                is_given[:, k] = np.abs(codes) < EXACT_INTEGERS
            else:  # only numpy has a single way to say that a float is missing
                is_given[:, k] = isinstance(ops.dtype(column), np.dtype) | ~np.isnan(codes)
        return is_given & ((self.table.n_levels == 0) | (self.codes >= 0))

    @cached_property
    def _columns_given_by_codes(self) -> np.ndarray:
        return np.asarray(self._given_by_codes.all(axis=0))

    @cached_property
    def _own_codes(self) -> np.ndarray:
        return np.where(self._given_by_codes, self.codes, _OWN_CELL.view(float))

    @cached_property
    def _array_dtype(self) -> np.dtype | None:
        """The dtype of the whole table, if that is an array of numbers which codes give exactly."""
        first = self.table.columns[0]["support"]
        if self.table.library != "numpy" or first.dtype.kind not in "fiu":
            return None
        is_plain = not self.table.n_levels.any() and self._given_by_codes.all()
        return first.dtype if is_plain else None
