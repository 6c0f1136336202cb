"""The column operations of any eager frame that narwhals knows, and those special to polars."""

from typing import Any

import narwhals as nw
import numpy as np

from ._numpy import ArrayColumns, Plain


class FrameColumns(ArrayColumns):
    """A column is a series of the frame's own library."""

    def __init__(self, backend: Any):
        self.backend = backend

    def _series(self, column: Any) -> Any:
        return nw.from_native(column, series_only=True)

    def _native(self, series: Any) -> Any:
        return series.to_native()

    def names(self, X: Any) -> list[Any]:
        return nw.from_native(X).columns

    def split(self, X: Any) -> list[Any]:
        return [column.to_native() for column in nw.from_native(X, eager_only=True).iter_columns()]

    def join(self, columns: list[Any], names: Any) -> Any:
        named = dict(zip(names, columns, strict=True))
        return nw.from_dict(named, backend=self.backend).to_native()

    def kind(self, column: Any) -> str:
        dtype = self._series(column).dtype
        if dtype.is_float() or dtype.is_integer():
            return "float" if dtype.is_float() else "integer"
        if dtype in (nw.Datetime, nw.Date, nw.Duration):
            return "time"
        return "object" if dtype.is_decimal() else "level"

    def _listed(self, column: Any) -> list[Any]:
        return self._series(column).to_list()

    def _floats(self, column: Any) -> np.ndarray:
        return self._series(column).cast(nw.Float64).to_numpy()

    def times(self, column: Any) -> np.ndarray:
        return self._series(column).to_numpy()

    def take(self, column: Any, index: Any) -> Any:
        return self._series(column)[index].to_native()

    def concat(self, first: Any, second: Any) -> Any:
        if not self.same_dtype(first, second):
            second = self.cast(second, first)
        frames = [self._series(column).alias("column").to_frame() for column in (first, second)]
        return nw.concat(frames)["column"].to_native()

    def widen(self, column: Any, to: type, like: Any) -> Any:
        if to is int and np.nanmax(np.abs(self.numbers(column)), initial=0) >= 2**63:
            return column
        dtypes: dict[type, Any] = {int: nw.Int64, float: nw.Float64, str: nw.String}
        return self._native(self._series(column).cast(dtypes[to]))

    def adopt(self, values: np.ndarray) -> Any:
        if values.dtype.kind in "mM":  # polars has no unit between days and milliseconds
            values = values.astype(np.promote_types(values.dtype, f"{values.dtype.kind}8[ms]"))
        return nw.new_series("", values, backend=self.backend).to_native()

    def from_numbers(self, numbers: np.ndarray, like: Any) -> Any:
        column = self._series(self.adopt(numbers))
        if self._series(
            like
        ).null_count():  # null and NaN differ here; draw the one seen in training
            column = column.fill_nan(None)
        return self.cast(column.to_native(), like)

    def export(self, column: Any) -> Plain:
        series = self._series(column)
        kind = self.kind(column)
        missing = series.is_null().to_numpy()
        if kind == "time":
            return Plain(self.times(column), missing, getattr(series.dtype, "time_zone", None))
        if kind in ("float", "integer") and series.dtype not in (nw.Int128, nw.UInt128):
            return Plain(series.fill_null(0).to_numpy(), missing)
        return Plain.of_cells(self.values(column))

    def receive(self, plain: Plain, like: Any) -> Any:
        if plain.values.dtype == object:
            return nw.new_series("", plain.typed_cells(), backend=self.backend).to_native()
        column = self._series(self.adopt(plain.values))
        nulls = plain.nulls(self.export(like))
        if nulls.any():
            column = column.scatter(np.flatnonzero(nulls).tolist(), None)
        if plain.zone:
            column = column.dt.replace_time_zone("UTC").dt.convert_time_zone(plain.zone)
        return column.to_native()

    def store(self, column: Any) -> dict[str, Any]:
        return {"type": "foreign", "column": column}  # only its own package can describe it

    def restore(self, stored: dict[str, Any]) -> Any:
        return stored["column"]


class PolarsColumns(FrameColumns):
    """narwhals has no name for some of polars' dtypes, so casts and storage use polars' own."""

    def __init__(self) -> None:
        import polars

        super().__init__("polars")
        self.pl = polars

    def join(self, columns: list[Any], names: Any) -> Any:
        return self.pl.DataFrame(dict(zip(names, columns, strict=True)))

    def take(self, column: Any, index: Any) -> Any:
        return column[index]

    def cast(self, column: Any, like: Any) -> Any:
        return column.cast(like.dtype)

    def receive(self, plain: Plain, like: Any) -> Any:
        if plain.values.dtype != object and not plain.nulls(self.export(like)).all():
            return super().receive(plain, like)
        if plain.missing.all():  # these have no dtype of their own
            return like.clear(len(plain.missing))
        if like.dtype == self.pl.Object:
            return self.pl.Series(plain.values.tolist(), dtype=like.dtype)
        dtype = self.pl.Int128 if plain.passes_int64() else None
        return self.pl.Series(plain.typed_cells(), dtype=dtype)

    def store(self, column: Any) -> dict[str, Any]:
        pl = self.pl
        dtype = column.dtype
        name = dtype.base_type().__name__
        if dtype.is_nested() or not hasattr(pl, name) or name == "Extension":
            return super().store(column)
        options = ("time_unit", "time_zone", "precision", "scale")
        arguments = {option: getattr(dtype, option) for option in options if hasattr(dtype, option)}
        stored: dict[str, Any] = {"type": name, "arguments": arguments}
        if dtype == pl.Enum:
            arguments["categories"] = dtype.categories.to_list()
        elif hasattr(dtype, "categories") and (shared := dtype.categories).name():
            stored["categories"] = [shared.name(), shared.namespace(), str(shared.physical())]
        # Dates, durations and times of day are kept as the integers that polars holds.
        values, missing, _ = self.export(column.to_physical() if dtype.is_temporal() else column)
        return stored | {"values": values, "missing": missing}

    def restore(self, stored: dict[str, Any]) -> Any:
        if stored["type"] == "foreign":
            return super().restore(stored)
        pl = self.pl
        values = stored["values"]
        dtype = getattr(pl, stored["type"])(**stored["arguments"])
        if "categories" in stored:
            name, namespace, physical = stored["categories"]
            dtype = pl.Categorical(pl.Categories(name, namespace, getattr(pl, physical)))
        if values.dtype == object:
            return pl.Series(values.tolist(), dtype=dtype)
        column = pl.Series(values.copy()).scatter(np.flatnonzero(stored["missing"]), None)
        return column.cast(dtype)
