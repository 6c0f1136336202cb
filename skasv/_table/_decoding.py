"""Drawn codes as cells of the training dtype.

Plain numbers and timestamps may be new: they are rounded to the column's resolution, and kept
within what its dtype can hold. Every other cell is taken from those that training had.
"""

from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from ._columns import ColumnSchema
from ._libraries import Plain
from ._schema import Table
from ._times import cell_like


def decode(table: Table, k: int, codes: np.ndarray) -> Any:
    """Return the cells of column ``k`` that some codes stand for."""
    ops = table.ops
    schema = table.columns[k]
    if schema["decoding"] == "cast":
        return ops.from_numbers(_within_dtype(table, k, codes), schema["support"])
    position = positions_in_support(schema, codes)
    closest = ops.take(schema["support"], position)
    if schema["decoding"] != "nearest":
        return closest
    new = np.flatnonzero((schema["keys"][position] != codes) & np.isfinite(codes))
    if not len(new):
        return closest
    place = np.arange(len(codes))
    place[new] = len(codes) + np.arange(len(new))
    new_cells = _new_cells(table, k, codes[new], ops.take(closest, new))
    return ops.take(ops.concat(closest, new_cells), place)


def positions_in_support(schema: ColumnSchema, codes: np.ndarray) -> np.ndarray:
    """Return the position of the training cell that is closest to each code."""
    if schema["decoding"] == "levels":
        return codes.astype(np.intp)
    keys = schema["keys"]  # sorted, with NaN last
    present = keys[: len(keys) - int(np.isnan(keys[-1]))]
    above = np.searchsorted(present, codes).clip(max=len(present) - 1)
    below = (above - 1).clip(0)
    with np.errstate(invalid="ignore", over="ignore"):  # keys and codes may be infinite
        position = np.where(codes - present[below] < present[above] - codes, below, above)
    return np.where(np.isnan(codes), len(keys) - 1, position)


def _within_dtype(table: Table, k: int, numbers: np.ndarray) -> np.ndarray:
    """Return a copy that the dtype can hold; a cast would cut integers short, or wrap them."""
    is_integer = table.ops.kind(table.columns[k]["support"]) == "integer"
    return (np.rint(numbers) if is_integer else numbers).clip(*table.limits[:, k])


def _new_cells(table: Table, k: int, codes: np.ndarray, neighbours: Any) -> Any:
    """Make cells that training did not have, each of the type of its closest training cell."""
    ops = table.ops
    kind = ops.kind(neighbours)
    if kind == "float":
        return ops.from_numbers(codes, neighbours)
    if k in table.time_grids:
        times = table.time_grids[k].nearest(codes)
        if kind == "time":
            zone = "UTC" if table.dates.get(k) else None
            return ops.from_plain(Plain(times, np.isnat(times), zone), neighbours)
        cells = list(map(cell_like, times.astype(np.int64).tolist(), ops.values(neighbours)))
    else:
        pairs = zip(_within_dtype(table, k, codes).tolist(), ops.values(neighbours), strict=True)
        cells = [_number_like(number, like, table.decimal_places[k]) for number, like in pairs]
    return ops.from_plain(Plain.of_cells(cells), neighbours)


def _number_like(number: float, example: Any, places: int | None) -> Any:
    if places is None:
        return number
    if isinstance(example, Decimal):
        return Decimal(f"{number:.{places}f}")
    return round(number) if isinstance(example, Integral) else number
