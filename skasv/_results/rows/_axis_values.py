"""A feature's cells as numbers that can be placed on an axis or given a colour.

The cells of a result are whatever the user's table held: numbers, dates, durations, text or a mix.
"""

import datetime
import numbers
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np

from ..._table import is_missing
from ..display._names import format_value

_EPOCH = np.datetime64(0, "us")
_DAY = np.timedelta64(1, "D")


class AxisValues(NamedTuple):
    """A feature's cells as floats, NaN where missing.

    Dates count days since 1970, durations days, and categories positions in ``levels``.
    """

    kind: Literal["number", "date", "duration", "category"]
    numbers: np.ndarray
    levels: list[str]
    ordered: bool = False


def declared_levels(table: Any, name: str) -> list[Any] | None:
    """Return the levels of a frame's column from low to high, if its dtype gives them an order."""
    if nw.dependencies.is_pandas_dataframe(table):
        dtype: Any = dict(zip(map(str, table.columns), table.dtypes, strict=True)).get(name)
        return list(dtype.categories) if getattr(dtype, "ordered", False) else None
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or name not in frame.columns:
        return None
    column = frame[name]
    if isinstance(column.dtype, nw.Enum):
        return list(column.dtype.categories)
    if not (frame.implementation.is_pyarrow() and nw.is_ordered_categorical(column)):
        return None
    return column.to_native().combine_chunks().dictionary.to_pylist()


def read_cells(
    cells: np.ndarray, order: list[Any] | None = None, is_categorical: bool = False
) -> AxisValues:
    """Turn one feature's cells into numbers. Cells of mixed kinds are read as categories.

    ``order`` lists the levels of an ordered category. ``is_categorical`` says that numbers are
    codes, such as those of shops, and no amounts.
    """
    if cells.dtype.kind in "fiu" and order is None and not is_categorical:
        return AxisValues("number", cells.astype(float), [])
    is_present = np.array([not is_missing(cell) for cell in cells], dtype=bool)
    present = cells[is_present]
    types = set(map(type, present))

    def all_are(*kinds: type) -> bool:
        return all(issubclass(each, kinds) for each in types)

    def placed(floats: Any) -> np.ndarray:
        with_missing = np.full(len(cells), np.nan)
        with_missing[is_present] = floats
        return with_missing

    def categories(keys: Any, levels: list[Any], labels: Any, ordered: bool = False) -> AxisValues:
        code_of = {level: code for code, level in enumerate(levels)}
        return AxisValues("category", placed([code_of[key] for key in keys]), [*labels], ordered)

    if order is not None and (seen := set(present)) <= set(order):
        levels = [level for level in order if level in seen]
        return categories(present, levels, map(str, levels), ordered=True)
    # Python counts bools as numbers, and numpy its durations.
    if all_are(numbers.Real, Decimal) and not types & {bool, np.timedelta64}:
        if not (is_categorical and len(present)):
            return AxisValues("number", placed(present.astype(float)), [])
        levels = sorted(set(present))
        return categories(present, levels, map(format_value, levels))
    if all_are(datetime.date, np.datetime64):
        return AxisValues("date", placed([(_wall_clock(c) - _EPOCH) / _DAY for c in present]), [])
    if all_are(datetime.timedelta, np.timedelta64):
        return AxisValues("duration", placed([np.timedelta64(c, "us") / _DAY for c in present]), [])
    labels = [str(cell) for cell in present]
    return categories(labels, sorted(set(labels)), sorted(set(labels)))


def _wall_clock(moment: Any) -> np.datetime64:
    """Show the time as the user wrote it, rather than moved to UTC."""
    if isinstance(moment, datetime.datetime):
        moment = moment.replace(tzinfo=None)
    return np.datetime64(moment, "us")
