"""Read the keys with which users pick rows and features, and cut their table to match."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies as libraries
from scipy import sparse

from ..._table import is_missing
from ..display._names import count, shorten


def row_positions(key: Any, n_rows: int, index: Any) -> np.ndarray:
    """Read a position, a slice, a list of positions or a mask. ``index`` has the rows' labels."""
    rows = _positions(key, n_rows, "row")
    has_labels = index is not None and libraries.is_pandas_series(key)
    # pandas would match such a mask by label, so reading it by position would surprise.
    if has_labels and key.dtype.kind == "b" and is_reordered(key.index, index):
        raise IndexError(
            "The mask lists the rows in another order than the explanation. Reorder it with "
            "mask.loc[explanation.index]."
        )
    return rows


def by_target(values: np.ndarray) -> np.ndarray:
    """Return the values in the shape (n_rows, n_targets, n_features)."""
    return np.atleast_3d(values).swapaxes(1, 2)


def is_reordered(index: Any, other: Any) -> bool:
    return not index.equals(other) and set(index) == set(other)


def feature_positions(key: Any, names: list[str], table: Any) -> np.ndarray:
    """Read a name, a position, a list of those, a slice or a mask."""
    if isinstance(key, str | Integral | Iterable):
        listed = [key] if isinstance(key, str) or not isinstance(key, Iterable) else key
        integers_are_names = _has_integer_names(table, names)
        key = [
            find_feature(each, names, table)
            if isinstance(each, str) or (integers_are_names and _is_integer(each))
            else each
            for each in listed
        ]
    positions = _positions(key, len(names), "feature")
    if not 0 < len(set(positions)) == len(positions):
        raise ValueError("Pick at least one feature, and none twice.")
    return positions


def find_feature(key: Any, names: list[str], table: Any) -> int:
    """Find a feature by name, or by position unless the table's names are themselves integers.

    That is how ``causal_ordering`` reads its keys too.
    """
    if not _is_integer(key):
        return find_name(names, key)
    if _has_integer_names(table, names):
        if str(key) not in names:
            raise ValueError(
                f"No feature is named {key}. The columns of X have integers for names, so an "
                f"integer is a name here, and no position. They are {shorten(', '.join(names))}."
            )
        return names.index(str(key))
    if not -len(names) <= key < len(names):
        raise ValueError(f"No feature at position {key}. Use 0 to {len(names) - 1}, or a name.")
    return int(key)


def find_name(names: list[str], name: Any) -> int:
    if name not in names:
        nearest = get_close_matches(str(name), names, n=1, cutoff=0)[0]
        raise ValueError(f"Unknown feature {name!r}. The nearest name is {nearest!r}.")
    return names.index(name)


def _is_integer(key: Any) -> bool:
    return isinstance(key, Integral) and not isinstance(key, bool)


def _has_integer_names(table: Any, names: list[str]) -> bool:
    """Tell whether an integer could mean one feature as a name, and another as a position."""
    has_any = libraries.is_pandas_dataframe(table) and any(map(_is_integer, table.columns))
    return has_any and list(names) != [str(position) for position in range(len(names))]


def _positions(key: Any, size: int, noun: str) -> np.ndarray:
    if key is Ellipsis:
        return np.arange(size)
    if isinstance(key, slice) and all(
        isinstance(end, int | np.integer | None) for end in (key.start, key.stop)
    ):
        return np.arange(size)[key]
    chosen = np.asarray(key)
    if chosen.ndim == 1 and chosen.dtype == bool:
        if len(chosen) != size:
            raise IndexError(f"The mask has length {len(chosen)}, for {count(size, noun)}.")
        return np.flatnonzero(chosen)
    if chosen.ndim == 1 and chosen.dtype == object and any(map(is_missing, chosen)):
        raise TypeError(
            f"The mask has missing entries. Say whether those {noun}s are wanted, with "
            "fill_null(False) or fillna(False)."
        )
    if chosen.ndim > 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise TypeError(
            f"Pick {noun}s by position, slice of positions or mask; got {shorten(repr(key), 60)}. "
            "Features can be named in the second place, as in explanation[:, 'age']."
        )
    chosen = np.atleast_1d(chosen).astype(np.intp)
    if len(outside := chosen[(chosen < -size) | (chosen >= size)]):
        raise IndexError(f"No {noun} at position {outside[0]}, among {count(size, noun)}.")
    return np.arange(size)[chosen]


def take_table(
    table: Any, feature_of_column: Any, n_features: int, rows: np.ndarray, features: np.ndarray
) -> tuple[Any, np.ndarray | None]:
    """Return the cells of these rows and features, and the new feature of each column."""
    if table is None:
        return None, None
    width = len(table[0]) if isinstance(table, list | tuple) and table else np.shape(table)[1]
    if feature_of_column is None and width != n_features:  # groups of unrecorded columns
        is_whole = len(features) == n_features
        return _take_cells(table, rows, np.arange(width)) if is_whole else None, None
    new_position = np.full(n_features, -1)
    new_position[features] = np.arange(len(features))
    new_feature = new_position if feature_of_column is None else new_position[feature_of_column]
    columns = np.flatnonzero(new_feature >= 0)  # in the table's order, which the model expects
    return _take_cells(table, rows, columns), new_feature[columns]


def _take_cells(table: Any, rows: np.ndarray, columns: np.ndarray) -> Any:
    """Return some rows and columns of a table, by position."""
    if libraries.is_pandas_dataframe(table):
        return table.iloc[rows, columns]
    if isinstance(table, list | tuple):
        return [[table[row][column] for column in columns] for row in rows]
    if sparse.issparse(table):
        return table.tocsr()[rows][:, columns]
    if hasattr(table, "column_names"):
        return table.select(columns.tolist()).take(rows)
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame[:, columns.tolist()][rows].to_native()
    return np.asarray(table)[np.ix_(rows, columns)]
