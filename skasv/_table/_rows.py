"""Rows to explain, and their completions with drawn cells."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ._columns import cast_safely
from ._containers import ArrayColumns
from ._schema import Table
from ._times import cell_like

_UNLIKE_ANY_DRAW = np.uint64(0x7FF8_0000_0000_0A5F).view(np.float64)  # a NaN with its own bits


@dataclass(frozen=True)
class Rows:
    """Aligned columns of some rows. The caller's data is only ever read."""

    table: Table
    columns: list[Any]

    @classmethod
    def read(cls, table: Table, X: Any) -> Self:
        return cls(table, table.align(X))

    @classmethod
    def from_codes(cls, table: Table, codes: np.ndarray) -> Self:
        """Make rows that consist of drawn cells alone."""
        return cls(
            table, [_decode(table, k, column) for k, column in enumerate(table.clip(codes).T)]
        )

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        positions = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        return type(self)(self.table, [self.table.ops.take(c, positions) for c in self.columns])

    @cached_property
    def codes(self) -> np.ndarray:
        return self.table.encode(self.columns)

    def drawable_codes(self) -> np.ndarray:
        """Return codes that can stand for draws: an unseen level becomes the commonest one."""
        return np.where(self.table.n_levels > 0, self.codes.clip(0), self.codes)

    def native(self) -> Any:
        """Return a copy of the rows in the training container."""
        return self.table.join(self[:].columns)

    def plain_values(self) -> np.ndarray:
        """Return the cells for display: floats if all are numbers, and otherwise objects."""
        if all(c["decoding"] == "cast" for c in self.table.columns):
            return self.codes
        cells = np.empty((len(self), len(self.columns)), dtype=object)
        for k, column in enumerate(self.columns):
            cells[:, k] = self.table.ops.values(column)
        return cells

    @cached_property
    def _numpy_dtypes(self) -> list[np.dtype | None]:
        """For each column, the dtype to which its codes cast exactly, if there is one."""
        dtypes: list[np.dtype | None] = []
        for k, column in enumerate(self.columns):
            dtype = getattr(column, "dtype", None)
            exact = self.table.columns[k]["decoding"] == "cast" and isinstance(dtype, np.dtype)
            if exact and column.dtype.kind != "f":
                exact = column.dtype.kind in "iu" and abs(self.codes[:, k]).max() < 2**53
            dtypes.append(dtype if exact else None)
        return dtypes

    @cached_property
    def _array_dtype(self) -> np.dtype | None:
        """The dtype of the whole table, if that is an array to which the codes cast exactly."""
        dtypes = [dtype for dtype in self._numpy_dtypes if dtype is not None]
        if self.table.library != "numpy" or len(dtypes) < len(self.columns):
            return None
        return np.result_type(*set(dtypes))

    @cached_property
    def _pools(self) -> dict[int, Any]:
        """For each column that draws among training cells: its own cells, and then those."""
        ops, pools = self.table.ops, {}
        for k, learned in enumerate(self.table.columns):
            if learned["decoding"] != "cast" and k not in self.table.time_grids:
                pools[k] = _append(ops, self.columns[k], learned["support"])
        return pools

    @cached_property
    def _told_by_code(self) -> np.ndarray:
        """Mark the cells that are just what a drawn cell with the same code would be."""
        told = np.ones(self.codes.shape, dtype=bool)
        for k, column in enumerate(self.columns):
            if self.table.n_levels[k]:
                # Among objects, True and 1 are one level, as are None and NaN.
                plain = (str,) if self.table.ops.kind(column) == "object" else (str, bool)
                told[:, k] = [type(cell) in plain for cell in self.table.ops.values(column)]
            elif self._numpy_dtypes[k] is None:
                told[:, k] = False
        return told

    def complete_distinct(
        self, index: np.ndarray, known: np.ndarray, draws: np.ndarray
    ) -> tuple[Any, np.ndarray | slice]:
        """Like ``complete``, but drop repeats, and say where each draw is among the rows left.

        With categories and counts, half of the completions can repeat an earlier one.
        """
        if not self.table.n_levels.any():
            return self.complete(index, known, draws), slice(None)
        own = np.where(self._told_by_code[index], self.codes[index], _UNLIKE_ANY_DRAW)
        cells = np.empty((*draws.shape[:3], 1 + draws.shape[3]))
        cells[..., 0], cells[..., 1:] = index[:, None, None], draws
        np.copyto(cells[..., 1:], own[:, None, None], where=known)
        first, place = _distinct(cells.reshape(-1, cells.shape[3]))
        if len(first) > 0.9 * len(place):
            return self.complete(index, known, draws), slice(None)
        row, mask, draw = np.unravel_index(first, draws.shape[:3])
        kept = known[row, mask, None], draws[row, mask, draw, None, None]
        return self.complete(index[row], *kept), place

    def complete(self, index: np.ndarray, known: np.ndarray, draws: np.ndarray) -> Any:
        """Build the model's input: the rows' own cells where known, and drawn ones elsewhere.

        ``index`` has shape (n,), ``known`` (n, n_masks, 1, n_columns) and ``draws``
        (n, n_masks, n_draws, n_columns). The result has one row per draw.
        """
        table, ops = self.table, self.table.ops
        own_row, draws = index[:, None, None], table.clip(draws)
        if self._array_dtype is not None:
            cells = np.where(known, self.codes[own_row], draws)
            return cells.astype(self._array_dtype, copy=False).reshape(-1, *table.shape)
        columns = []
        for k, dtype in enumerate(self._numpy_dtypes):
            keep, drawn = known[..., k], draws[..., k]
            if dtype is not None:
                cells = np.where(keep, self.codes[own_row, k], drawn).astype(dtype, copy=False)
                columns.append(ops.adopt(cells.ravel()))
                continue
            # Known cells are taken from the column itself, so no conversion can touch them.
            if k in self._pools:
                pool, position = self._pools[k], _support_position(table, k, drawn)
            else:
                hidden = ~np.broadcast_to(keep, drawn.shape)
                decoded = _decode(table, k, drawn[hidden])
                append = partial(_append, ops) if k in table.time_grids else ops.concat
                pool = append(self.columns[k], decoded)
                position = np.cumsum(hidden).reshape(hidden.shape) - 1
            columns.append(ops.take(pool, np.where(keep, own_row, position + len(self)).ravel()))
        return table.join(columns)


def _distinct(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one position for each distinct row, and which of those each row equals."""
    bits = cells.view(np.uint64)
    factors = np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)
    # Hashes sort far faster than rows. Whole numbers have only high bits, so fold those down.
    _, first, place = np.unique(
        (bits ^ bits >> np.uint64(40)) @ factors, return_index=True, return_inverse=True
    )
    if (bits.take(first[place], axis=0) != bits).any():
        return np.arange(len(bits)), np.arange(len(bits))
    return first, place


def _support_position(table: Table, k: int, codes: np.ndarray) -> np.ndarray:
    if table.n_levels[k]:
        return codes.astype(np.intp)
    keys = table.columns[k]["keys"]  # sorted, with NaN last
    n_present = len(keys) - int(np.isnan(keys[-1]))
    between = keys[:n_present][:-1] / 2 + keys[1:n_present] / 2
    return np.where(np.isnan(codes), len(keys) - 1, np.searchsorted(between, codes))


def _decode(table: Table, k: int, codes: np.ndarray) -> Any:
    learned = table.columns[k]
    if learned["decoding"] == "cast":
        return table.ops.from_numbers(np.ascontiguousarray(codes), learned["support"])
    ops, position = table.ops, _support_position(table, k, codes)
    closest = ops.take(learned["support"], position)
    if k not in table.time_grids:
        return closest
    new = np.flatnonzero((learned["keys"][position] != codes) & ~np.isnan(codes))
    if not len(new):
        return closest
    times = table.time_grids[k].nearest(codes[new])
    if ops.kind(closest) == "time":
        made = ops.from_times(times, closest)
    else:
        examples, cells = ops.values(ops.take(closest, new)), np.empty(len(new), dtype=object)
        cells[:] = list(map(cell_like, times.astype(np.int64).tolist(), examples))
        made = ops.from_objects(cells)
    place = np.arange(len(codes))
    place[new] = len(codes) + np.arange(len(new))
    return ops.take(ops.concat(closest, made), place)


def _append(ops: ArrayColumns, own: Any, cells: Any) -> Any:
    """Append cells of the training dtype to a column, which may have needed a wider one."""
    cast = None if ops.same_dtype(own, cells) else cast_safely(ops, cells, own)
    return ops.concat(own, cells if cast is None else cast)
