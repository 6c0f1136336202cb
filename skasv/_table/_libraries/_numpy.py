"""The column operations on numpy arrays, which each frame library overrides as it needs."""

import re
from typing import Any, NamedTuple

import numpy as np

from .._times import as_cells, as_number, as_seconds
from ._scalars import objects, pack_cells, unpack_cells

EXACT_INTEGERS = 2**53  # float64 holds every integer below this
_KINDS = {"f": "float", "i": "integer", "u": "integer", "M": "time", "m": "time", "c": "complex"}


def is_missing(value: Any) -> bool:
    """Recognise None, NaN, NaT and pandas' NA without importing pandas."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # NA compares to NA, which has no truth value
        return True
    except ValueError:  # the cell holds an array
        return False


def kind_of_dtype(dtype: Any) -> str:
    return "object" if dtype == np.dtype(object) else _KINDS.get(dtype.kind, "level")


class Plain(NamedTuple):
    """A column in no library's terms. Dates with a ``zone`` are given in UTC.

    Under ``missing``, floats hold NaN if their library has no other way to say that a cell is
    missing. A NaN that is not under ``missing`` is one that its library tells from a null.
    """

    values: np.ndarray
    missing: np.ndarray
    zone: str | None = None

    @classmethod
    def of_cells(cls, cells: list[Any]) -> "Plain":
        """Make a column from plain values, with None for the missing ones."""
        return cls(objects(cells), np.array([cell is None for cell in cells], dtype=bool))

    def nulls(self, like: "Plain") -> np.ndarray:
        """Mark the cells that are null in a library where NaN is not; training may prefer NaN."""
        if self.values.dtype.kind == like.values.dtype.kind == "f" and np.isnan(like.values).any():
            return self.missing & ~np.isnan(self.values)
        return self.missing

    def typed_cells(self) -> list[Any]:
        """Return objects in a form from which a strictly typed library can infer one dtype."""
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in self.values]
        if any(isinstance(cell, float) for cell in cells):
            return [None if cell is None else float(cell) for cell in cells]
        return cells

    def passes_int64(self) -> bool:
        """Tell whether the objects are integers, of which some are too large for int64."""
        return any(type(cell) is int and abs(cell) >= 2**63 for cell in self.typed_cells())


class ArrayColumns:
    """The operations on the columns of a numpy array; (steps, channels) are laid out step by step.

    An instance holds no data, and is called ``ops`` wherever it is used. An argument named ``like``
    is a training column, whose dtype and mark for missing cells the result takes.
    """

    # Tables

    def names(self, X: Any) -> list[Any] | None:
        return None

    def index(self, X: Any) -> Any:
        """Return the labels of the rows, or None if they have only their positions."""
        return None

    def split(self, X: Any) -> list[Any]:
        return list(X.reshape(len(X), -1).T)

    def join(self, columns: list[Any], names: Any) -> Any:
        return np.column_stack(columns)

    # Reading a column

    def kind(self, column: Any) -> str:
        """Return "float", "integer", "time", "complex", "object" or "level"."""
        return kind_of_dtype(column.dtype)

    def dtype(self, column: Any) -> Any:
        return column.dtype

    def same_dtype(self, first: Any, second: Any) -> bool:
        return bool(self.dtype(first) == self.dtype(second))

    def limits(self, column: Any) -> tuple[float, float]:
        """Return the least and greatest float that a dtype of integers or decimals can hold."""
        name = str(self.dtype(column)).lower()  # every library spells these two alike
        if integer := re.search(r"(?P<unsigned>u?)int(?P<bits>\d+)", name):
            beyond = 2.0 ** (int(integer["bits"]) - (not integer["unsigned"]))
            return 0.0 if integer["unsigned"] else -beyond, float(np.floor(np.nextafter(beyond, 0)))
        if decimal := re.search(r"decimal\d*\(\D*(?P<digits>\d+), [a-z=]*(?P<places>-?\d+)", name):
            step = 10.0 ** -int(decimal["places"])
            beyond = 10.0 ** (int(decimal["digits"]) - int(decimal["places"]))
            most = min(beyond - step, float(np.nextafter(beyond, 0)))
            return -most, most
        return -np.inf, np.inf

    def values(self, column: Any) -> list[Any]:
        """Return plain values, with None for every spelling of a missing one."""
        cells = self._listed(column)
        return [cell if type(cell) is str or not is_missing(cell) else None for cell in cells]

    def level_keys(self, column: Any) -> list[Any]:
        """As ``values``, but NaN stays apart from None, as encoders keep it.

        Every NaN becomes the one object ``np.nan``, which a dict can find again.
        """
        return [
            cell
            if type(cell) is str or not is_missing(cell)
            else (np.nan if isinstance(cell, float | np.floating) else None)
            for cell in self._listed(column)
        ]

    def distinct(self, column: Any) -> list[Any]:
        """Return the values that are present, each once."""
        return [value for value in dict.fromkeys(self._listed(column)) if not is_missing(value)]

    def _listed(self, column: Any) -> list[Any]:
        # numpy's tolist would turn nanoseconds into integers.
        return list(column) if column.dtype.kind in "mM" else column.tolist()

    def numbers(self, column: Any) -> np.ndarray:
        """Return a column of numbers or times as float64, with NaN where it is missing."""
        kind = self.kind(column)
        if kind == "time":
            return as_seconds(self.times(column))
        if kind in ("float", "integer"):
            return self._floats(column)
        return np.array([as_number(value) for value in self.values(column)], dtype=float)

    def _floats(self, column: Any) -> np.ndarray:
        return column.astype(float)

    def times(self, column: Any) -> np.ndarray:
        """Return a column of the kind "time" as numpy's dates, in UTC, or as its durations."""
        return column

    # Making a column

    def take(self, column: Any, index: Any) -> Any:
        return column[index]

    def concat(self, first: Any, second: Any) -> Any:
        """Append a column, widening the dtype if the two differ."""
        return np.concatenate([first, second])

    def append(self, first: Any, second: Any) -> Any:
        """Append a column of the same dtype. The result is a copy, and is fit only for ``join``."""
        return self.concat(first, second)

    def cast(self, column: Any, like: Any) -> Any:
        return column.astype(like.dtype)

    def widen(self, column: Any, to: type, like: Any) -> Any:
        """Give a column the roomiest dtype for ``int``, ``float`` or ``str``."""
        if to is not int:
            return column if to is str else self.adopt(self.numbers(column))
        cells = self.values(column)
        largest = max((abs(int(cell)) for cell in cells if cell is not None), default=0)
        if None not in cells and largest < 2**63:
            return self.adopt(np.array(cells, dtype=np.int64))
        if largest < EXACT_INTEGERS:
            return self.adopt(self.numbers(column))
        return self.adopt(objects([np.nan if cell is None else cell for cell in cells]))

    def adopt(self, values: np.ndarray) -> Any:
        """Make a column of this library from an array, which it may share."""
        return values

    def from_numbers(self, numbers: np.ndarray, like: Any) -> Any:
        return self.adopt(numbers.astype(like.dtype, copy=False))

    def from_plain(self, plain: Plain, like: Any) -> Any:
        """Make a column of just the dtype of ``like``, from times or objects that it can hold."""
        return self.cast(self.receive(plain, like), like)

    # Between libraries

    def export(self, column: Any) -> Plain:
        """Return a column in a form that any library can receive, without loss."""
        if column.dtype.kind not in "fiumM":
            return Plain.of_cells(self.values(column))
        return Plain(column, np.isnan(column))

    def receive(self, plain: Plain, like: Any) -> Any:
        """Make a column from another library's, which spells missing cells as ``like`` does."""
        values, missing, _ = plain
        kind = values.dtype.kind
        into_objects = like.dtype == object
        if kind in "mM" and not (plain.zone or into_objects):
            return values
        if kind in "fiu" and not into_objects:
            if not missing.any():
                return values
            if kind == "f":
                return np.where(missing, np.nan, values)
        return self._as_objects(plain, like)

    def _as_objects(self, plain: Plain, like: Any) -> np.ndarray:
        values = plain.values
        cells = objects(
            as_cells(values, plain.zone) if values.dtype.kind in "mM" else values.tolist()
        )
        # Encoders take None and NaN for different levels.
        spellings = filter(is_missing, self._listed(like) if like.dtype == object else [])
        cells[plain.missing] = next(spellings, np.nan)
        return cells

    # Storage

    def store(self, column: Any) -> dict[str, Any]:
        """Return a column as numpy arrays, and a description of its dtype in plain containers."""
        return {"values": pack_cells(column) if column.dtype == object else column}

    def restore(self, stored: dict[str, Any]) -> Any:
        values = stored["values"]
        return unpack_cells(values) if values.dtype == object else values
