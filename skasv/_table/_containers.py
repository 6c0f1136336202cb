"""The few column operations that differ between numpy, pandas and other frames.

pandas is used directly, because narwhals has no word for its object and extension dtypes.
"""

import math
from typing import Any

import narwhals as nw
import numpy as np

_KINDS = {"f": "float", "i": "integer", "u": "integer", "M": "time", "m": "time", "c": "complex"}


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _seconds(times: np.ndarray) -> np.ndarray:
    since = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return since / np.timedelta64(1, "s")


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

    def kind(self, column: Any) -> str:
        """Return "float", "integer", "time", "complex", "object" or "level"."""
        return "object" if column.dtype == object else _KINDS.get(column.dtype.kind, "level")

    def take(self, column: Any, index: Any) -> Any:
        return column[index]

    def values(self, column: Any) -> list[Any]:
        """Return plain values, with None for every spelling of a missing one."""
        return [None if _is_missing(value) else value for value in self._listed(column)]

    def _listed(self, column: Any) -> list[Any]:
        return column.tolist()

    def numbers(self, column: Any) -> np.ndarray:
        """Return a column of numbers or times as float64, with NaN where it is missing."""
        kind = self.kind(column)
        if kind == "time":
            return _seconds(self._times(column))
        if kind in ("float", "integer"):
            return self._floats(column)
        return np.array(self.values(column), dtype=float)

    def _times(self, column: Any) -> np.ndarray:
        return column

    def _floats(self, column: Any) -> np.ndarray:
        return column.astype(float)

    def cast(self, column: Any, like: Any) -> Any:
        return column.astype(like.dtype)

    def from_numbers(self, numbers: np.ndarray, like: Any) -> Any:
        return self.cast(self.adopt(numbers), like)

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

    def kind(self, column: Any) -> str:
        return "level" if column.dtype.name == "category" else super().kind(column)

    def take(self, column: Any, index: Any) -> Any:
        return self.pd.Series(column.array[index], dtype=column.dtype, copy=False)

    def _times(self, column: Any) -> np.ndarray:
        if column.dtype.kind == "m":
            return self.pd.to_timedelta(column.tolist()).to_numpy()
        return self.pd.DatetimeIndex(self.pd.to_datetime(column, utc=True)).tz_localize(None).values

    def _floats(self, column: Any) -> np.ndarray:
        return column.to_numpy(dtype=float, na_value=np.nan)

    def cast(self, column: Any, like: Any) -> Any:
        if like.dtype.name != "category":
            return column.astype(like.dtype)
        plain = column.astype(object)
        new = plain[plain.notna() & ~plain.isin(like.cat.categories)].unique().tolist()
        return plain.astype(like.cat.add_categories(new).dtype if new else like.dtype)

    def concat(self, first: Any, second: Any) -> Any:
        if first.dtype.name == "category":
            second = second.astype(first.dtype)  # the first may have gained levels
        return self.pd.concat([first, second], ignore_index=True)

    def same_dtype(self, first: Any, second: Any) -> bool:
        if first.dtype.name == second.dtype.name == "category":
            # pandas calls unordered categories equal even if their codes mean other levels.
            return first.dtype == second.dtype and first.cat.categories.equals(
                second.cat.categories
            )
        return super().same_dtype(first, second)


def _series(column: Any) -> Any:
    return nw.from_native(column, series_only=True)


class FrameColumns(ArrayColumns):
    """Columns of polars, pyarrow or any other eager frame that narwhals knows."""

    def __init__(self, backend: Any):
        self.backend = backend

    def names(self, X: Any) -> list[Any]:
        return nw.from_native(X).columns

    def split(self, X: Any) -> list[Any]:
        return [column.to_native() for column in nw.from_native(X, eager_only=True).iter_columns()]

    def join(self, columns: list[Any], names: Any) -> Any:
        named = {name: _series(column) for name, column in zip(names, columns, strict=True)}
        return nw.from_dict(named, backend=self.backend).to_native()

    def adopt(self, values: np.ndarray) -> Any:
        listed = ArrayColumns().values(values) if values.dtype == object else values
        return nw.new_series("", listed, backend=self.backend).to_native()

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

    def _times(self, column: Any) -> np.ndarray:
        return _series(column).to_numpy()

    def _floats(self, column: Any) -> np.ndarray:
        return _series(column).cast(nw.Float64).to_numpy()

    def cast(self, column: Any, like: Any) -> Any:
        return _series(column).cast(_series(like).dtype).to_native()

    def from_numbers(self, numbers: np.ndarray, like: Any) -> Any:
        column = _series(self.adopt(numbers))
        if _series(like).null_count():  # null and NaN differ here; draw the one seen in training
            column = column.fill_nan(None)
        return self.cast(column.to_native(), like)

    def concat(self, first: Any, second: Any) -> Any:
        if not self.same_dtype(first, second):
            second = self.cast(second, first)
        frames = [_series(column).alias("column").to_frame() for column in (first, second)]
        return nw.concat(frames)["column"].to_native()

    def same_dtype(self, first: Any, second: Any) -> bool:
        return bool(_series(first).dtype == _series(second).dtype)


def library_of(X: Any) -> str:
    """Name the library that a checked table comes from."""
    if isinstance(X, np.ndarray):
        return "numpy"
    return (
        "pandas" if nw.dependencies.is_pandas_dataframe(X) else nw.get_native_namespace(X).__name__
    )


def operations(library: str) -> ArrayColumns:
    """Return the column operations of a library."""
    if library == "numpy":
        return ArrayColumns()
    return PandasColumns() if library == "pandas" else FrameColumns(library)
