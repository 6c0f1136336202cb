"""Check that results speak of the same thing, and join their arrays, tables and settings.

``Explanation.concat`` joins results of different rows, and ``pool`` those of the same rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from .._errors import SETTINGS_SEPARATOR


def check_comparable(results: Sequence[Any], noun: str) -> None:
    """Refuse results whose features or whose kind of output differ."""
    first = results[0]
    for k, result in enumerate(results):
        if list(result.feature_names) != list(first.feature_names):
            raise ValueError(
                f"{noun.capitalize()} {k} has other features than {noun} 0, or another order of "
                "them. Explain the same columns in all."
            )
    # Gaps and explanations have different names for this setting.
    names = ("output", "response method")
    outputs = {result.settings.get(name) for result in results for name in names} - {None}
    if len(outputs) > 1:
        raise ValueError(
            f"These {noun}s explain different outputs, {sorted(outputs)}, whose values cannot be "
            "compared. Explain all with the same `response_method`."
        )


def shared_array(arrays: Iterable[np.ndarray | None]) -> np.ndarray | None:
    """Return the array that all of these equal, or None if they differ."""
    first, *others = arrays
    return first if all(np.array_equal(first, other) for other in others) else None  # type: ignore[arg-type]


def join_settings(settings: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """List under each name the distinct texts that the results have for it."""
    names = dict.fromkeys(name for each in settings for name in each)
    return {
        name: SETTINGS_SEPARATOR.join(dict.fromkeys(str(s[name]) for s in settings if name in s))
        for name in names
    }


def join_arrays(arrays: list[Any]) -> np.ndarray:
    """Concatenate, without numpy's turning numbers into text beside text."""
    kinds = {array.dtype.kind for array in arrays}
    if len(kinds) > 1 and not kinds <= set("iuf"):
        arrays = [array.astype(object) for array in arrays]
    return np.concatenate(arrays)


def join_tables(tables: list[Any]) -> Any:
    """Return the rows of all in one table, or None if they are of different kinds."""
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
        return join_arrays([np.asarray(table) for table in tables])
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
