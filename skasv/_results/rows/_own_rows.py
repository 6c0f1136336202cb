"""Tables that hold their own cells and nothing else.

A slice can carry the table that it came from: Arrow's buffers, the levels of a category, or those
of an index. Whoever is sent the explanation of one person must not get the others with it.
"""

import copy
from typing import Any

import numpy as np
from narwhals import dependencies as libraries


class OwnRows:
    """A field that takes a copy of a table or an index, and gives it out trimmed.

    Trimming categories takes longer than explaining a row, so it waits until the field is read.
    """

    def __init__(self, name: str):
        self.name = name

    def __set__(self, result: Any, table: Any) -> None:
        vars(result)[self.name] = table.copy() if hasattr(table, "copy") else copy.copy(table)

    def __get__(self, result: Any, owner: Any = None) -> Any:
        return None if result is None else trimmed(vars(result)[self.name])


def untrimmed_data(result: Any) -> Any:
    """Return ``data`` with all its levels, for making another result. Never store or show it."""
    return vars(result)["data"]


def trimmed(table: Any) -> Any:
    """Return the same cells in the same container, without levels or buffers that they lack."""
    if libraries.is_pandas_index(table):
        return _pandas_index(table)
    if libraries.is_pandas_dataframe(table):
        cells = {k: _pandas_array(table.iloc[:, k]) for k in range(table.shape[1])}
        frame = libraries.get_pandas().DataFrame(cells)
        return frame.set_axis(_pandas_index(table.index)).set_axis(table.columns, axis=1)
    if libraries.is_polars_dataframe(table):
        return type(table)([_polars_column(column) for column in table])
    if hasattr(table, "column_names"):  # an Arrow table or record batch
        return type(table).from_arrays(list(map(_arrow_array, table.columns)), table.column_names)
    return table


def _pandas_array(column: Any) -> Any:
    pandas = libraries.get_pandas()
    cells = column.array
    if isinstance(cells, pandas.Categorical):
        cells = cells.remove_unused_categories()
    elif isinstance(cells.dtype, pandas.ArrowDtype):
        cells = type(cells)(_arrow_array(libraries.get_pyarrow().array(cells)))
    return pandas.Series(cells.take(np.arange(len(cells))), dtype=cells.dtype)


def _pandas_index(index: Any) -> Any:
    pandas = libraries.get_pandas()
    if isinstance(index, pandas.MultiIndex):
        levels = [_pandas_index(index.get_level_values(k)) for k in range(index.nlevels)]
        return pandas.MultiIndex.from_arrays(levels)
    if isinstance(index, pandas.RangeIndex | pandas.DatetimeIndex):  # which keep their step
        return index.copy(deep=True)
    cells = _pandas_array(index)
    return pandas.Index(cells, dtype=cells.dtype, name=index.name, tupleize_cols=False)


def _polars_column(column: Any) -> Any:
    polars = libraries.get_polars()
    dtype = column.dtype
    if dtype.is_numeric() or dtype.is_temporal():
        return column.gather(np.arange(len(column)))
    cells = column.to_list()  # even gathered text points into the old buffers
    if isinstance(dtype, polars.Enum):
        dtype = polars.Enum(dtype.categories.filter(dtype.categories.is_in(cells)))
    return polars.Series(column.name, cells, dtype)


def _arrow_array(cells: Any) -> Any:
    arrow = libraries.get_pyarrow()
    if isinstance(cells, arrow.ChunkedArray):
        cells = cells.combine_chunks()
    if arrow.types.is_primitive(cells.type):
        return cells.take(np.arange(len(cells)))
    if not arrow.types.is_dictionary(cells.type):
        return arrow.array(cells.to_pylist(), cells.type)
    used = np.unique(cells.indices.drop_null().to_numpy())
    codes = np.searchsorted(used, cells.indices.fill_null(0).to_numpy())
    return arrow.DictionaryArray.from_arrays(
        arrow.array(codes, cells.type.index_type, mask=np.asarray(cells.is_null())),
        arrow.array([cells.dictionary[k].as_py() for k in used], cells.type.value_type),
        ordered=cells.type.ordered,
    )
