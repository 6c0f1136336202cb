"""The column operations of pyarrow, for several of whose types narwhals has one name or none."""

from typing import Any

import numpy as np

from ._numpy import ArrayColumns, Plain


class ArrowColumns(ArrayColumns):
    """A column is an Array, so that a column of categories has one dictionary."""

    def __init__(self) -> None:
        import pyarrow

        self.pa, self.types = pyarrow, pyarrow.types

    def names(self, X: Any) -> list[Any]:
        return X.column_names

    def split(self, X: Any) -> list[Any]:
        return [self.whole(column) for column in X.columns]

    def join(self, columns: list[Any], names: Any) -> Any:
        return self.pa.table(columns, names=names)

    def whole(self, column: Any) -> Any:
        """Join the chunks of a column."""
        if not isinstance(column, self.pa.ChunkedArray):
            return column
        if column.num_chunks == 1:
            return column.chunk(0)
        if not (column.num_chunks and self.types.is_dictionary(column.type)):
            return column.combine_chunks()
        # Arrow cannot merge dictionaries that hold a null.
        whole = column.chunk(0)
        for chunk in column.chunks[1:]:
            whole = self.concat(whole, chunk)
        return whole

    def kind(self, column: Any) -> str:
        return self.kind_of_type(column.type)

    def kind_of_type(self, dtype: Any) -> str:
        types = self.types
        if types.is_floating(dtype) or types.is_integer(dtype):
            return "float" if types.is_floating(dtype) else "integer"
        if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
            return "time"
        return "object" if types.is_decimal(dtype) else "level"

    def dtype(self, column: Any) -> Any:
        return column.type

    def same_dtype(self, first: Any, second: Any) -> bool:
        if first.type != second.type:
            return False
        return not self.types.is_dictionary(first.type) or first.dictionary.equals(
            second.dictionary
        )

    def _listed(self, column: Any) -> list[Any]:
        return column.to_pylist()

    def _floats(self, column: Any) -> np.ndarray:
        return column.to_numpy(zero_copy_only=False).astype(float, copy=False)

    def times(self, column: Any) -> np.ndarray:
        return column.to_numpy(zero_copy_only=False)

    def _computable(self, dtype: Any) -> Any:
        """Return a type for the same values on which Arrow's functions work."""
        if self.types.is_run_end_encoded(dtype):
            return self._computable(dtype.value_type)
        views = {"string_view": self.pa.large_string(), "binary_view": self.pa.large_binary()}
        return views.get(str(dtype), dtype)

    def _convert(self, column: Any, dtype: Any) -> Any:
        if column.type == dtype:
            return column
        # Arrow lacks many casts, such as those from dictionaries of views.
        encoded = self.types.is_dictionary(column.type) or self.types.is_run_end_encoded(
            column.type
        )
        if encoded:
            column = self.pa.array(column.to_pylist(), self._computable(column.type.value_type))
        if self.types.is_run_end_encoded(dtype):
            return self.pa.array(column.to_pylist(), dtype)
        return self.pa.nulls(len(column), dtype) if _all_null(column) else column.cast(dtype)

    def take(self, column: Any, index: Any) -> Any:
        taken = self._convert(column, self._computable(column.type)).take(index)
        return self._convert(taken, column.type)

    def concat(self, first: Any, second: Any) -> Any:
        if self.same_dtype(first, second):
            return self.pa.concat_arrays([first, second])
        second = self.cast(second, first)
        if not self.types.is_dictionary(first.type):
            return self.pa.concat_arrays([first, second])
        indices = self.pa.concat_arrays([first.indices, second.indices])
        return self.pa.DictionaryArray.from_arrays(
            indices, second.dictionary, ordered=first.type.ordered
        )

    def cast(self, column: Any, like: Any) -> Any:
        """Categories keep their training codes, and new levels come last."""
        dtype = like.type
        if not self.types.is_dictionary(dtype):
            return self._convert(column, dtype)
        cells, levels = (
            self._convert(column, dtype.value_type).to_pylist(),
            like.dictionary.to_pylist(),
        )
        known = set(levels)
        levels += [cell for cell in dict.fromkeys(cells) if cell is not None and cell not in known]
        code_of = {level: code for code, level in enumerate(levels) if level is not None}
        return self.pa.DictionaryArray.from_arrays(
            self.pa.array([code_of.get(cell) for cell in cells], dtype.index_type),
            self.pa.array(levels, dtype.value_type),
            ordered=dtype.ordered,
        )

    def widen(self, column: Any, to: type, like: Any) -> Any:
        if to is int and np.nanmax(np.abs(self.numbers(column)), initial=0) >= 2**63:
            return column
        dtypes = {int: self.pa.int64(), float: self.pa.float64(), str: self.pa.string()}
        return self._convert(column, dtypes[to])

    def adopt(self, values: np.ndarray) -> Any:
        return self.pa.array(values)

    def from_numbers(self, numbers: np.ndarray, like: Any) -> Any:
        # Null and NaN differ here; draw the one seen in training.
        nulls = np.isnan(numbers) & bool(like.null_count)
        cells = np.where(nulls, 0, numbers).astype(self.export(like).values.dtype)
        return self.pa.array(cells, mask=nulls)

    def from_cells(self, cells: list[Any], like: Any) -> Any:
        return self.pa.array(cells, like.type)

    def export(self, column: Any) -> Plain:
        kind = self.kind(column)
        if kind in ("object", "level"):
            return Plain.of_cells(self.values(column))
        missing = column.is_null().to_numpy(zero_copy_only=False)
        if kind == "time":
            return Plain(self.times(column), missing, getattr(column.type, "tz", None))
        present = column.drop_null().to_numpy()
        values = np.zeros(len(column), dtype=present.dtype)
        values[~missing] = present
        return Plain(values, missing)

    def receive(self, plain: Plain, like: Any) -> Any:
        pa, values = self.pa, plain.values
        if values.dtype == object:
            cells = plain.typed_cells()
            if any(type(cell) is int and abs(cell) >= 2**63 for cell in cells):
                return pa.array(cells, pa.decimal256(76))
            return pa.array(cells)
        column = pa.array(values, mask=plain.nulls(self.export(like)))
        return column.cast(pa.timestamp(column.type.unit, plain.zone)) if plain.zone else column

    def store(self, column: Any) -> dict[str, Any]:
        dtype, types = column.type, self.types
        if types.is_dictionary(dtype):
            codes, levels = self.store(column.indices), self.store(column.dictionary)
            return {
                "type": "dictionary",
                "codes": codes,
                "levels": levels,
                "ordered": dtype.ordered,
            }
        if (described := self._describe(dtype)) is None:
            return {"type": "foreign", "array": column}  # only its own package can describe it
        if types.is_temporal(dtype):  # kept as the integers that Arrow holds
            column = column.view(f"int{dtype.bit_width}")
        values, missing, _ = self.export(column)
        return described | {"values": values, "missing": missing}

    def _describe(self, dtype: Any) -> dict[str, Any] | None:
        """Name a type, or the function of pyarrow that makes it and the arguments."""
        if self.types.is_timestamp(dtype):
            return {"type": "timestamp", "arguments": [dtype.unit, dtype.tz]}
        if self.types.is_decimal(dtype):
            return {
                "type": f"decimal{dtype.bit_width}",
                "arguments": [dtype.precision, dtype.scale],
            }
        if self.types.is_fixed_size_binary(dtype):
            return {"type": "binary", "arguments": [dtype.byte_width]}
        if self.types.is_interval(dtype):
            return None
        try:
            self.pa.type_for_alias(str(dtype))
        except ValueError:
            return None
        return {"type": str(dtype)}

    def restore(self, stored: dict[str, Any]) -> Any:
        pa, name = self.pa, stored["type"]
        if name == "foreign":
            return stored["array"]
        if name == "dictionary":
            codes, levels = self.restore(stored["codes"]), self.restore(stored["levels"])
            return pa.DictionaryArray.from_arrays(codes, levels, ordered=stored["ordered"])
        arguments, values = stored.get("arguments"), stored["values"]
        dtype = getattr(pa, name)(*arguments) if arguments else pa.type_for_alias(name)
        if values.dtype == object:
            return pa.array(values.tolist(), dtype)
        return pa.array(values, mask=stored["missing"]).view(dtype)


class BatchColumns(ArrowColumns):
    """The columns of a RecordBatch."""

    def join(self, columns: list[Any], names: Any) -> Any:
        return self.pa.record_batch(columns, names=names)


def _all_null(column: Any) -> bool:
    return column.null_count == len(column)
