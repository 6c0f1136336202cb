"""Take rows and features out of an explanation, and join explanations of different rows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
from scipy import sparse

from .._table import is_missing
from ._display import count, find_feature, shorten
from ._own_rows import take_cells, untrimmed_data, width_of
from ._values import LocalValues

Local = TypeVar("Local", bound=LocalValues)

_BY_FEATURE = ("values", "std_errors", "uncertainty", "feature_values")
_BY_ROW = ("base_values", "predictions")


def take(result: Local, key: Any) -> Local:
    """Return ``result[rows]`` or ``result[rows, features]``."""
    if isinstance(key, tuple) and len(key) != 2:
        raise IndexError("Index with [rows] or [rows, features]. Pick a class with for_target.")
    row_key, feature_key = key if isinstance(key, tuple) else (key, slice(None))
    rows, features = row_positions(result, row_key), _feature_positions(result, feature_key)
    parts = {name: getattr(result, name)[np.ix_(rows, features)] for name in _BY_FEATURE}
    parts |= {name: getattr(result, name)[rows] for name in _BY_ROW}
    if result.targets is not None and result.values.ndim == 2:
        parts["targets"] = result.targets[rows]
    parts["data"], parts["feature_of_column"] = _take_data(result, rows, features)
    return replace(
        result,
        **parts,
        feature_names=[result.feature_names[j] for j in features],
        index=None if result.index is None else result.index[rows],
        n_omitted=result.n_omitted + len(result.feature_names) - len(features),
    )


def row_positions(result: LocalValues, key: Any) -> np.ndarray:
    """Read a position, a slice, a list of positions or a mask."""
    rows, labels = _positions(key, len(result), "row"), result.index
    has_labels = labels is not None and nw.dependencies.is_pandas_series(key)
    # pandas would match such a mask by label, so reading it by position would surprise.
    if has_labels and key.dtype.kind == "b" and is_reordered(key.index, labels):
        raise IndexError(
            "The mask lists the rows in another order than the explanation. Reorder it with "
            "mask.loc[explanation.index]."
        )
    return rows


def is_reordered(index: Any, other: Any) -> bool:
    return not index.equals(other) and set(index) == set(other)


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


def _feature_positions(result: LocalValues, key: Any) -> np.ndarray:
    names = list(result.feature_names)
    if isinstance(key, str | Iterable):
        listed = [key] if isinstance(key, str) else key
        key = [find_feature(names, each) if isinstance(each, str) else each for each in listed]
    positions = _positions(key, len(names), "feature")
    if not 0 < len(set(positions)) == len(positions):
        raise ValueError("Pick at least one feature, and none twice.")
    return positions


def _take_data(result: LocalValues, rows: np.ndarray, features: np.ndarray) -> tuple[Any, Any]:
    """Return the cells of these rows and features, and the new feature of each column."""
    data, n_features = untrimmed_data(result), len(result.feature_names)
    if data is None or not len(result):
        return None, None
    of_column, width = result.feature_of_column, width_of(data)
    if of_column is None and width != n_features:  # groups, whose columns were not recorded
        is_whole = len(features) == n_features
        return take_cells(data, rows, np.arange(width)) if is_whole else None, None
    place = np.full(n_features, -1)
    place[features] = np.arange(len(features))
    of_column = place if of_column is None else place[of_column]
    columns = np.flatnonzero(of_column >= 0)  # in the table's order, which the model expects
    return take_cells(data, rows, columns), of_column[columns]


def concat(given: Iterable[Local]) -> Local:
    """Return one explanation with the rows of all."""
    parts = list(given) if isinstance(given, Iterable) else []
    if not parts or not all(isinstance(part, LocalValues) for part in parts):
        raise TypeError("concat takes a list of one or more results of explain(X).")
    first = parts[0]
    for k, part in enumerate(parts):
        if list(part.feature_names) != list(first.feature_names):
            raise ValueError(
                f"Part {k} has other features than part 0, or another order of them. Pick the same "
                "ones with part[:, names]."
            )
        if _class_layout(part) != _class_layout(first):
            raise ValueError(
                f"Part {k} explains other classes than part 0. Explain all with the same `target`."
            )
        if len(scales := {p.settings.get("output", "") for p in (first, part)} - {""}) > 1:
            raise ValueError(
                f"Parts 0 and {k} explain different outputs, {sorted(scales)}, whose values cannot "
                "be compared. Explain all with the same `response_method`."
            )
    joined = {
        name: _stack([getattr(part, name) for part in parts]) for name in _BY_FEATURE + _BY_ROW
    }
    if first.targets is not None and first.values.ndim == 2:
        joined["targets"] = _stack([part.targets for part in parts])
    indexes = [part.index for part in parts]
    settings = {
        name: " / ".join(dict.fromkeys(str(p.settings[name]) for p in parts if name in p.settings))
        for name in dict.fromkeys(name for part in parts for name in part.settings)
    }
    return replace(
        first,
        **joined,  # type: ignore[arg-type]
        data=_join_data([untrimmed_data(part) for part in parts]),
        index=None if any(index is None for index in indexes) else indexes[0].append(indexes[1:]),
        settings=settings,
        caveats=list(dict.fromkeys(caveat for part in parts for caveat in part.caveats)),
        n_omitted=max(part.n_omitted for part in parts),
    )


def _class_layout(part: LocalValues) -> Any:
    return part._classes() if part.values.ndim == 3 else part.targets is None


def _stack(arrays: list[Any]) -> np.ndarray:
    """Concatenate, without numpy's turning numbers into text beside text."""
    kinds = {array.dtype.kind for array in arrays}
    if len(kinds) > 1 and not kinds <= set("iuf"):
        arrays = [array.astype(object) for array in arrays]
    return np.concatenate(arrays)


def _join_data(tables: list[Any]) -> Any:
    first = tables[0]
    if first is None or any(type(table) is not type(first) for table in tables):
        return None
    if nw.dependencies.is_pandas_dataframe(first):
        return _join_pandas(tables)
    if isinstance(first, list | tuple):
        return [row for table in tables for row in table]
    if sparse.issparse(first):
        return sparse.vstack(tables)
    frames = [nw.from_native(table, eager_only=True, pass_through=True) for table in tables]
    if not isinstance(frames[0], nw.DataFrame):
        return _stack([np.asarray(table) for table in tables])
    for name in frames[0].columns:
        if _levels_differ([frame.schema.get(name) for frame in frames], nw.Enum):
            frames = [f.with_columns(f[name].cast(nw.String).cast(nw.Categorical)) for f in frames]
    same_columns = all(frame.schema == frames[0].schema for frame in frames)
    return nw.concat(frames).to_native() if same_columns else None


def _join_pandas(tables: list[Any]) -> Any:
    pandas = nw.dependencies.get_pandas()
    joined = pandas.concat(tables)
    for name in joined.columns:
        if _levels_differ([table.dtypes.get(name) for table in tables], pandas.CategoricalDtype):
            joined[name] = joined[name].astype(object).astype("category")
    return joined


def _levels_differ(dtypes: list[Any], kind: type) -> bool:
    """Saved results keep only their own levels, so the order of all of them is no longer known."""
    return all(isinstance(dtype, kind) for dtype in dtypes) and any(d != dtypes[0] for d in dtypes)
