"""The column operations of pandas, for whose object and extension dtypes narwhals has no word."""

from decimal import Decimal
from typing import Any

import numpy as np

from .._times import zone_name, zone_named
from ._arrow import ArrowColumns
from ._numpy import ArrayColumns, Plain, kind_of_dtype
from ._scalars import pack_cells, unpack_cells


class PandasColumns(ArrayColumns):
    """A column is a Series whose index counts from zero."""

    def __init__(self) -> None:
        import pandas

        self.pd = pandas
        arrays = pandas.arrays
        self.masked = {
            "i": arrays.IntegerArray,
            "u": arrays.IntegerArray,
            "f": arrays.FloatingArray,
            "b": arrays.BooleanArray,
        }

    def names(self, X: Any) -> list[Any]:
        return X.columns.tolist()

    def index(self, X: Any) -> Any:
        counts = X.index.dtype.kind == "i" and X.index.equals(self.pd.RangeIndex(len(X)))
        return None if counts else X.index

    def split(self, X: Any) -> list[Any]:
        return [column for _, column in X.reset_index(drop=True).items()]

    def join(self, columns: list[Any], names: Any) -> Any:
        # Aligning Series is slow, but among bare objects pandas would look for text and dates.
        series = self.pd.Series
        arrays = [c.array if isinstance(c, series) and c.dtype != object else c for c in columns]
        return self.pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)

    def kind(self, column: Any) -> str:
        dtype = column.dtype
        if isinstance(dtype, self.pd.ArrowDtype):
            return ArrowColumns().kind_of_type(dtype.pyarrow_dtype)
        if isinstance(dtype, self.pd.CategoricalDtype):
            return "level"
        return "object" if dtype.type is Decimal else kind_of_dtype(dtype)

    def _on_arrow(self, column: Any) -> bool:
        return isinstance(column.dtype, self.pd.ArrowDtype)

    def _to_arrow(self, column: Any) -> Any:
        return ArrowColumns().without_chunks(column.array.__arrow_array__())

    def _from_arrow(self, array: Any) -> Any:
        return self.pd.Series(self.pd.arrays.ArrowExtensionArray(array), copy=False)

    def same_dtype(self, first: Any, second: Any) -> bool:
        if first.dtype is second.dtype:
            return True
        if not type(first.dtype) is type(second.dtype) is self.pd.CategoricalDtype:
            return bool(first.dtype == second.dtype)
        # pandas calls unordered categories equal even if their codes mean other levels.
        levels = first.dtype.categories, second.dtype.categories
        alike = first.dtype.ordered == second.dtype.ordered and levels[0].dtype == levels[1].dtype
        return alike and levels[0].equals(levels[1])

    def _listed(self, column: Any) -> list[Any]:
        if not isinstance(column.dtype, self.pd.CategoricalDtype):
            return super()._listed(column)
        codes = column.array.codes.tolist()
        levels = column.dtype.categories.array
        plain = {}
        for code in set(codes):  # each level just once
            cell = np.nan if code < 0 else levels[code]
            plain[code] = cell.item() if isinstance(cell, np.generic) else cell
        return list(map(plain.__getitem__, codes))

    def _floats(self, column: Any) -> np.ndarray:
        if isinstance(column.dtype, np.dtype):
            return column.values.astype(float)
        return column.to_numpy(dtype=float, na_value=np.nan)

    def times(self, column: Any) -> np.ndarray:
        if self._on_arrow(column):
            return ArrowColumns().times(self._to_arrow(column))
        zoned = isinstance(column.dtype, self.pd.DatetimeTZDtype)
        return (column.array.tz_convert(None) if zoned else column).to_numpy()

    def take(self, column: Any, index: Any) -> Any:
        if self._on_arrow(column):
            return self._from_arrow(ArrowColumns().take(self._to_arrow(column), index))
        return self.pd.Series(column.array[index], dtype=column.dtype, copy=False)

    def concat(self, first: Any, second: Any) -> Any:
        return self.pd.concat([first, second], ignore_index=True)

    def append(self, first: Any, second: Any) -> Any:
        # Making a Series takes longer than a model takes for its row.
        dtype = first.dtype
        if isinstance(dtype, self.pd.CategoricalDtype):
            codes = np.concatenate([first.array.codes, second.array.codes])
            return self.pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return np.concatenate([first.values, second.values])
        return self.concat(first, second)

    def cast(self, column: Any, like: Any) -> Any:
        # astype would send nullable integers through floats, and keep another mark for missing.
        respell = like.dtype == object and column.dtype != object and self.kind(column) != "time"
        if respell or self._on_arrow(column):
            column = self.receive(self.export(column), like)
        if not isinstance(like.dtype, self.pd.CategoricalDtype):
            return column.astype(like.dtype)
        plain = column.astype(object)
        new = plain[plain.notna() & ~plain.isin(like.cat.categories)].unique().tolist()
        return plain.astype(like.cat.add_categories(new).dtype if new else like.dtype)

    def widen(self, column: Any, to: type, like: Any) -> Any:
        wide = super().widen(column, to, like)
        if to is int and wide.hasnans and (wide.dtype == object or like.dtype.name[0] in "IU"):
            cells = self.values(column)  # as a nullable dtype, if training's was one or NaN rounds
            if all(cell is None or abs(cell) < 2**63 for cell in cells):
                return self.pd.Series(cells, dtype="Int64")
        return wide

    def adopt(self, values: np.ndarray) -> Any:
        # pandas would look for text and dates among objects.
        return self.pd.Series(values, dtype=object if values.dtype == object else None, copy=False)

    def from_numbers(self, numbers: np.ndarray, like: Any) -> Any:
        if isinstance(like.dtype, np.dtype):
            return super().from_numbers(numbers, like)
        if self._on_arrow(like):
            return self._from_arrow(ArrowColumns().from_numbers(numbers, self._to_arrow(like)))
        return self.cast(self.adopt(numbers), like)

    def export(self, column: Any) -> Plain:
        if self._on_arrow(column):
            return ArrowColumns().export(self._to_arrow(column))
        kind = self.kind(column)
        missing = column.isna().to_numpy()
        if kind == "time":
            present = column[~missing]
            zone = zone_name(present.iloc[0]) if len(present) else None
            return Plain(self.times(column), missing, zone)
        if kind not in ("float", "integer"):
            return Plain.of_cells(self.values(column))
        if hasattr(column.dtype, "numpy_dtype"):
            return Plain(column.to_numpy(column.dtype.numpy_dtype, na_value=0), missing)
        return Plain(column.to_numpy(), missing)

    def receive(self, plain: Plain, like: Any) -> Any:
        values, missing, zone = plain
        kind = values.dtype.kind
        if self._on_arrow(like):
            return self._from_arrow(ArrowColumns().receive(plain, self._to_arrow(like)))
        if kind == "O" or like.dtype == object:
            return self.adopt(self._as_objects(plain, like))
        if kind in "iu" and missing.any():
            return self.pd.Series(self.masked[kind](values, missing))
        column = self.adopt(np.where(missing, np.nan, values) if kind == "f" else values)
        return column.dt.tz_localize("UTC").dt.tz_convert(zone_named(zone)) if zone else column

    def store(self, column: Any) -> dict[str, Any]:
        pd = self.pd
        dtype = column.dtype
        if isinstance(dtype, np.dtype):
            return {"type": "numpy"} | super().store(column.to_numpy())
        if self._on_arrow(column):
            return {"type": "arrow", "array": ArrowColumns().store(self._to_arrow(column))}
        if isinstance(dtype, pd.CategoricalDtype):
            levels = self.store(pd.Series(dtype.categories, dtype=dtype.categories.dtype))
            codes = column.cat.codes.to_numpy()
            return {"type": "category", "values": codes, "levels": levels, "ordered": dtype.ordered}
        if isinstance(dtype, pd.DatetimeTZDtype):
            return {"type": "zoned", "values": self.times(column), "zone": dtype.tz}
        if isinstance(column.array, tuple(self.masked.values())):
            values = column.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
            return {"type": "nullable", "values": values, "missing": column.isna().to_numpy()}
        if isinstance(dtype, pd.SparseDtype):
            dense = self.store(column.sparse.to_dense())
            return {"type": "sparse", "dense": dense, "fill": pack_cells([dtype.fill_value])}
        cells = {"values": pack_cells(self.values(column))}
        if isinstance(dtype, pd.StringDtype):
            return cells | {"type": dtype.name, "storage": dtype.storage}
        if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
            return cells | {"type": "named", "dtype": str(dtype)}
        return {"type": "foreign", "array": column.array}  # only its own package can describe it

    def restore(self, stored: dict[str, Any]) -> Any:
        pd = self.pd
        values = stored.get("values", np.empty(0))
        match stored["type"]:
            case "numpy":
                return self.adopt(super().restore(stored))
            case "arrow":
                return self._from_arrow(ArrowColumns().restore(stored["array"]))
            case "category":
                levels = self.restore(stored["levels"])
                dtype = pd.CategoricalDtype(pd.Index(levels, dtype=levels.dtype), stored["ordered"])
                return pd.Series(pd.Categorical.from_codes(values, dtype=dtype))
            case "zoned":
                return self.adopt(values).dt.tz_localize("UTC").dt.tz_convert(stored["zone"])
            case "nullable":
                return pd.Series(self.masked[values.dtype.kind](values, stored["missing"]))
            case "sparse":
                dense = self.restore(stored["dense"])
                return dense.astype(pd.SparseDtype(dense.dtype, *unpack_cells(stored["fill"])))
            case "string":
                return pd.Series(values, dtype=pd.StringDtype(stored["storage"]))
            case "str":
                return pd.Series(values, dtype=pd.StringDtype(stored["storage"], np.nan))
            case "named":
                return pd.Series(unpack_cells(values), dtype=stored["dtype"])
        return pd.Series(stored["array"])
