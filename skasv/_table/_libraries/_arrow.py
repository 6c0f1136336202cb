"""The column operations of pyarrow, where those of narwhals would not keep the type.

narwhals has one name for several of Arrow's types, none for others, and does not keep the order of
a dictionary, which is what gives categories their codes.
"""

from functools import reduce
from typing import Any

import narwhals as nw
import numpy as np

from ._frames import FrameColumns
from ._numpy import Plain


class ArrowColumns(FrameColumns):
    """A column is an Array and not a ChunkedArray, so that its categories have one dictionary."""

    def __init__(self) -> None:
        import pyarrow

        super().__init__("pyarrow")
        self.pa = pyarrow
        self.types = pyarrow.types

    def _series(self, column: Any) -> Any:
        return nw.from_native(self.pa.chunked_array([column]), series_only=True)

    def _native(self, series: Any) -> Any:
        return self.without_chunks(series.to_native())

    def without_chunks(self, column: Any) -> Any:
        """Turn a ChunkedArray into an Array."""
        if column.num_chunks == 1:
            return column.chunk(0)
        if column.num_chunks and self.types.is_dictionary(column.type):
            return reduce(self.concat, column.chunks)  # Arrow cannot merge those that hold a null
        return column.combine_chunks()

    def names(self, X: Any) -> list[Any]:
        return X.column_names

    def split(self, X: Any) -> list[Any]:
        return [self.without_chunks(column) for column in self.pa.table(X).columns]

    def join(self, columns: list[Any], names: Any) -> Any:
        return self.pa.table(columns, names=names)

    def kind(self, column: Any) -> str:
        return self.kind_of_type(column.type)

    def kind_of_type(self, dtype: Any) -> str:
        """As ``kind``, for the type that a column of pandas may have too."""
        types = self.types
        if types.is_floating(dtype) or types.is_integer(dtype):
            return "float" if types.is_floating(dtype) else "integer"
        if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
            return "time"
        return "object" if types.is_decimal(dtype) else "level"

    def dtype(self, column: Any) -> Any:
        return column.type

    def same_dtype(self, first: Any, second: Any) -> bool:
        if first.type == second.type and self.types.is_dictionary(first.type):
            return first.dictionary.equals(second.dictionary)
        return first.type == second.type

    def _floats(self, column: Any) -> np.ndarray:
        # narwhals' cast refuses the integers that float64 would round.
        return column.to_numpy(zero_copy_only=False).astype(float, copy=False)

    def _computable(self, dtype: Any) -> Any:
        """Return a type for the same values on which Arrow's functions work."""
        if self.types.is_run_end_encoded(dtype):
            return self._computable(dtype.value_type)
        views = {"string_view": self.pa.large_string(), "binary_view": self.pa.large_binary()}
        return views.get(str(dtype), dtype)

    def _convert(self, column: Any, dtype: Any) -> Any:
        """Cast a column, by way of Python's values for the encodings that Arrow cannot cast."""
        if column.type == dtype:
            return column
        if column.null_count == len(column):
            return self.pa.nulls(len(column), dtype)
        if self.types.is_dictionary(column.type) or self.types.is_run_end_encoded(column.type):
            column = self.pa.array(column.to_pylist(), self._computable(column.type.value_type))
        if self.types.is_run_end_encoded(dtype):
            return self.pa.array(column.to_pylist(), dtype)
        return column.cast(dtype)

    def take(self, column: Any, index: Any) -> Any:
        taken = self._convert(column, self._computable(column.type)).take(index)
        return self._convert(taken, column.type)

    def concat(self, first: Any, second: Any) -> Any:
        if not self.same_dtype(first, second):
            second = self.cast(second, first)
        if not self.types.is_dictionary(first.type):
            return self.pa.concat_arrays([first, second])
        codes = self.pa.concat_arrays([first.indices, second.indices])
        return self._categories(codes, second.dictionary, first)

    def cast(self, column: Any, like: Any) -> Any:
        """Categories keep their training codes, and new levels come last."""
        dtype = like.type
        if not self.types.is_dictionary(dtype):
            return self._convert(column, dtype)
        cells = self._convert(column, dtype.value_type).to_pylist()
        levels = like.dictionary.to_pylist()
        not_new = {None, *levels}
        levels += [cell for cell in dict.fromkeys(cells) if cell not in not_new]
        code_of = {level: code for code, level in enumerate(levels) if level is not None}
        codes = self.pa.array([code_of.get(cell) for cell in cells], dtype.index_type)
        return self._categories(codes, self.pa.array(levels, dtype.value_type), like)

    def _categories(self, codes: Any, levels: Any, like: Any) -> Any:
        return self.pa.DictionaryArray.from_arrays(codes, levels, ordered=like.type.ordered)

    def widen(self, column: Any, to: type, like: Any) -> Any:
        if to is str:  # a dictionary may be of a type that narwhals cannot cast
            return self._convert(column, self.pa.string())
        return super().widen(column, to, like)

    def adopt(self, values: np.ndarray) -> Any:
        return self.pa.array(values)

    def from_numbers(self, numbers: np.ndarray, like: Any) -> Any:
        # Null and NaN differ here; draw the one seen in training.
        nulls = np.isnan(numbers) & bool(like.null_count)
        return self.pa.array(numbers, mask=nulls).cast(like.type, safe=False)

    def receive(self, plain: Plain, like: Any) -> Any:
        if plain.values.dtype == object:
            cells = plain.typed_cells()
            return self.pa.array(cells, self.pa.decimal256(76) if plain.passes_int64() else None)
        column = self.pa.array(plain.values, mask=plain.nulls(self.export(like)))
        if plain.zone:
            return column.cast(self.pa.timestamp(column.type.unit, plain.zone))
        return column

    def store(self, column: Any) -> dict[str, Any]:
        """Use Arrow's own format for streams, which describes any type and stays readable."""
        batch = self.pa.record_batch({"column": column})
        stream = self.pa.BufferOutputStream()
        with self.pa.ipc.new_stream(stream, batch.schema) as writer:
            writer.write_batch(batch)
        return {"stream": stream.getvalue().to_pybytes()}

    def restore(self, stored: dict[str, Any]) -> Any:
        return self.pa.ipc.open_stream(stored["stream"]).read_next_batch().column(0)


class BatchColumns(ArrowColumns):
    """The columns of a RecordBatch."""

    def join(self, columns: list[Any], names: Any) -> Any:
        return self.pa.record_batch(columns, names=names)
