"""The few column operations that differ between numpy, pandas and other frames.

pandas is used directly, because narwhals has no word for its object and extension dtypes.
"""

from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np

from ._times import as_number, as_seconds

_KINDS = {"f": "float", "i": "integer", "u": "integer", "M": "time", "m": "time", "c": "complex"}


def is_missing(value: Any) -> bool:
    """Recognise None, NaN, NaT and pandas' NA without importing pandas."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # NA compares to NA, which has no truth value
        return True
    except ValueError:  # the cell holds an array
        return False


class ArrayColumns:
    """Columns of a numpy array; (steps, channels) are laid out step by step."""

    def names(self, X: Any) -> list[Any] | None:
        return None

    def split(self, X: Any) -> list[Any]:
        return list(X.reshape(len(X), -1).T)

    def join(self, columns: list[Any], names: Any) -> Any:
        return np.column_stack(columns)

    def adopt(self, values: np.ndarray) -> Any:
        """Make a column of this library from another library's values."""
        return values

    def from_objects(self, cells: np.ndarray) -> Any:
        """Make a column that holds these very objects."""
        return cells

    def export(self, column: Any) -> np.ndarray:
        """Return values that another library can adopt."""
        return np.asarray(column)

    def kind(self, column: Any) -> str:
        """Return "float", "integer", "time", "complex", "object" or "level"."""
        return "object" if column.dtype == object else _KINDS.get(column.dtype.kind, "level")

    def take(self, column: Any, index: Any) -> Any:
        return column[index]

    def values(self, column: Any) -> list[Any]:
        """Return plain values, with None for every spelling of a missing one."""
        return [None if is_missing(value) else value for value in self._listed(column)]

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

    def times(self, column: Any) -> np.ndarray:
        """Return a column of the kind "time" as numpy's dates, in UTC, or as its durations."""
        return column

    def from_times(self, times: np.ndarray, like: Any) -> Any:
        return self.cast(self.adopt(times), like)

    def _floats(self, column: Any) -> np.ndarray:
        return column.astype(float)

    def cast(self, column: Any, like: Any) -> Any:
        return column.astype(like.dtype)

    def from_numbers(self, numbers: np.ndarray, like: Any) -> Any:
        return self.cast(self.adopt(numbers), like)

    def widen(self, column: Any, to: type) -> Any:
        """Give a column the roomiest dtype for ``int``, ``float`` or ``str``."""
        if to is not int:
            return column if to is str else self.adopt(self.numbers(column))
        integers = np.array(self.values(column), dtype=object)
        return self.adopt(integers.astype(np.int64) if abs(integers).max() < 2**63 else integers)

    def concat(self, first: Any, second: Any) -> Any:
        """Append a column, widening the dtype if the two differ."""
        return np.concatenate([first, second])

    def same_dtype(self, first: Any, second: Any) -> bool:
        return bool(first.dtype == second.dtype)


class PandasColumns(ArrayColumns):
    def __init__(self) -> None:
        import pandas

        self.pd = pandas

    def names(self, X: Any) -> list[Any]:
        return list(X.columns)

    def split(self, X: Any) -> list[Any]:
        return [column.reset_index(drop=True) for _, column in X.items()]

    def join(self, columns: list[Any], names: Any) -> Any:
        return self.pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)

    def adopt(self, values: np.ndarray) -> Any:
        return self.pd.Series(values, copy=False)

    def from_objects(self, cells: np.ndarray) -> Any:
        return self.pd.Series(cells, dtype=object, copy=False)

    def kind(self, column: Any) -> str:
        if column.dtype.name == "category":
            return "level"
        return "object" if column.dtype.type is Decimal else super().kind(column)

    def take(self, column: Any, index: Any) -> Any:
        return self.pd.Series(column.array[index], dtype=column.dtype, copy=False)

    def times(self, column: Any) -> np.ndarray:
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy()
        if column.dtype.kind == "m":
            return self.pd.to_timedelta(column.tolist()).to_numpy()
        in_utc = self.pd.DatetimeIndex(self.pd.to_datetime(column, utc=True))
        return in_utc.tz_localize(None).to_numpy()

    def from_times(self, times: np.ndarray, like: Any) -> Any:
        column = self.adopt(times)
        zoned = getattr(getattr(like.dtype, "pyarrow_dtype", like.dtype), "tz", None)
        return self.cast(column.dt.tz_localize("UTC") if zoned else column, like)

    def _floats(self, column: Any) -> np.ndarray:
        return column.to_numpy(dtype=float, na_value=np.nan)

    def cast(self, column: Any, like: Any) -> Any:
        if like.dtype.name != "category":
            return column.astype(like.dtype)
        plain = column.astype(object)
        new = plain[plain.notna() & ~plain.isin(like.cat.categories)].unique().tolist()
        return plain.astype(like.cat.add_categories(new).dtype if new else like.dtype)

    def concat(self, first: Any, second: Any) -> Any:
        return self.pd.concat([first, second], ignore_index=True)

    def same_dtype(self, first: Any, second: Any) -> bool:
        if not super().same_dtype(first, second):
            return False
        # pandas calls unordered categories equal even if their codes mean other levels.
        return first.dtype.name != "category" or first.cat.categories.equals(second.cat.categories)


def _series(column: Any) -> Any:
    return nw.from_native(column, series_only=True)


def _native_dtype(column: Any) -> Any:
    """narwhals has one name for several of Arrow's types, and none for some of polars'."""
    return column.dtype if hasattr(column, "dtype") else column.type


class FrameColumns(ArrayColumns):
    """Columns of polars, pyarrow or any other eager frame that narwhals knows."""

    def __init__(self, backend: Any):
        self.backend = backend

    def names(self, X: Any) -> list[Any]:
        return nw.from_native(X).columns

    def split(self, X: Any) -> list[Any]:
        return [column.to_native() for column in nw.from_native(X, eager_only=True).iter_columns()]

    def join(self, columns: list[Any], names: Any) -> Any:
        named = dict(zip(names, columns, strict=True))
        return nw.from_dict(named, backend=self.backend).to_native()

    def adopt(self, values: np.ndarray) -> Any:
        listed = ArrayColumns().values(values) if values.dtype == object else values
        return nw.new_series("", listed, backend=self.backend).to_native()

    def export(self, column: Any) -> np.ndarray:
        has_zone = getattr(_series(column).dtype, "time_zone", None)  # which numpy would drop
        return np.array(self._listed(column), dtype=object) if has_zone else np.asarray(column)

    def kind(self, column: Any) -> str:
        dtype = _series(column).dtype
        if dtype.is_float() or dtype.is_integer():
            return "float" if dtype.is_float() else "integer"
        if dtype in (nw.Datetime, nw.Date, nw.Duration):
            return "time"
        return "object" if dtype.is_decimal() else "level"

    def take(self, column: Any, index: Any) -> Any:
        return _series(column)[index].to_native()

    def _listed(self, column: Any) -> list[Any]:
        return _series(column).to_list()

    def times(self, column: Any) -> np.ndarray:
        return _series(column).to_numpy()

    def from_times(self, times: np.ndarray, like: Any) -> Any:
        finest = np.promote_types(times.dtype, f"{times.dtype.kind}8[ms]")  # polars has no seconds
        return self.cast(self.adopt(times.astype(finest)), like)

    def _floats(self, column: Any) -> np.ndarray:
        return _series(column).to_numpy().astype(float, copy=False)

    def cast(self, column: Any, like: Any) -> Any:
        if hasattr(column, "cast"):
            return column.cast(_native_dtype(like))
        return column.astype(like.dtype)

    def from_numbers(self, numbers: np.ndarray, like: Any) -> Any:
        column = _series(self.adopt(numbers))
        if _series(like).null_count():  # null and NaN differ here; draw the one seen in training
            column = column.fill_nan(None)
        return self.cast(column.to_native(), like)

    def widen(self, column: Any, to: type) -> Any:
        dtypes: dict[type, Any] = {int: nw.Int64, float: nw.Float64, str: nw.String}
        return _series(column).cast(dtypes[to]).to_native()

    def concat(self, first: Any, second: Any) -> Any:
        if not self.same_dtype(first, second):
            second = self.cast(second, first)
        frames = [_series(column).alias("column").to_frame() for column in (first, second)]
        return nw.concat(frames)["column"].to_native()

    def same_dtype(self, first: Any, second: Any) -> bool:
        return bool(_native_dtype(first) == _native_dtype(second))


def library_of(X: Any) -> str:
    """Name the library that a checked table comes from."""
    if isinstance(X, np.ndarray):
        return "numpy"
    if nw.dependencies.is_pandas_dataframe(X):
        return "pandas"
    return nw.get_native_namespace(X).__name__


def operations(library: str) -> ArrayColumns:
    """Return the column operations of a library."""
    if library == "numpy":
        return ArrayColumns()
    return PandasColumns() if library == "pandas" else FrameColumns(library)
