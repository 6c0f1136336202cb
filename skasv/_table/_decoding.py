"""Drawn codes as cells of the training dtype."""

from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from ._schema import Table
from ._spelling import write_dates, write_numbers
from ._text import MARK
from ._times import cell_like


def decode(table: Table, k: int, codes: np.ndarray) -> Any:
    """Return the cells of column ``k`` that some codes stand for."""
    ops, learned = table.ops, table.columns[k]
    support, keys = learned["support"], learned["keys"]
    if learned["decoding"] == "levels":
        return ops.take(support, codes.astype(np.intp))
    if learned["decoding"] == "cast":
        return ops.from_numbers(_fitting(table, k, codes), support)

    position = _closest(keys, codes)
    closest = ops.take(support, position)
    new = np.flatnonzero((keys[position] != codes) & np.isfinite(codes))
    if "reading" in learned:  # a mark has no neighbours, and labels have nothing between them
        new = new[(codes[new] < MARK) & (not learned["reading"]["closed"])]
    if not len(new):
        return closest
    place = np.arange(len(codes))
    place[new] = len(codes) + np.arange(len(new))
    make = _new_text if "reading" in learned else _new_cells
    made = make(table, k, codes[new], ops.take(closest, new))
    return ops.take(ops.concat(closest, made), place)


def _fitting(table: Table, k: int, numbers: np.ndarray) -> np.ndarray:
    """Return a copy that the dtype can hold; a cast would cut integers short, or wrap them."""
    is_integer = table.ops.kind(table.columns[k]["support"]) == "integer"
    return (np.rint(numbers) if is_integer else numbers).clip(*table.limits[:, k])


def _closest(keys: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Find each code's neighbour among sorted keys, which have NaN last."""
    present = keys[: len(keys) - int(np.isnan(keys[-1]))]
    above = np.searchsorted(present, codes).clip(max=len(present) - 1)
    below = (above - 1).clip(0)
    with np.errstate(invalid="ignore", over="ignore"):  # keys and codes may be infinite
        position = np.where(codes - present[below] < present[above] - codes, below, above)
    return np.where(np.isnan(codes), len(keys) - 1, position)


def _new_cells(table: Table, k: int, codes: np.ndarray, neighbours: Any) -> Any:
    """Make cells that training did not have, each of the type of its closest training cell."""
    ops, kind = table.ops, table.ops.kind(neighbours)
    if k in table.time_grids:
        times = table.time_grids[k].nearest(codes)
        if kind == "time":
            return ops.from_times(times, neighbours)
        cells = map(cell_like, times.astype(np.int64).tolist(), ops.values(neighbours))
    elif kind == "integer":
        return ops.from_numbers(_fitting(table, k, codes), neighbours)
    else:
        numbers, places = _fitting(table, k, codes).tolist(), table.decimal_places[k]
        pairs = zip(numbers, ops.values(neighbours), strict=True)
        cells = (_number_like(number, example, places) for number, example in pairs)  # type: ignore[assignment]
    return ops.from_cells(list(cells), neighbours)


def _new_text(table: Table, k: int, codes: np.ndarray, neighbours: Any) -> Any:
    """Spell new numbers or dates as the column does. Among mixed cells, follow the closest."""
    ops, learned = table.ops, table.columns[k]
    cells: list[Any]
    if dates := learned["reading"]["dates"]:
        ticks = table.time_grids[k].nearest(codes).astype(np.int64)
        cells = write_dates(dates, ticks)
    else:
        assert learned["reading"]["numbers"]
        cells = write_numbers(learned["reading"]["numbers"], codes)
    if learned["holds"] != "text":
        for at, example in enumerate(ops.values(neighbours)):
            if not isinstance(example, str):
                cells[at] = (
                    cell_like(int(ticks[at]), example)
                    if dates
                    else _number_like(codes[at].item(), example, places=0)
                )
    if isinstance(neighbours, np.ndarray) and neighbours.dtype.kind == "U":
        return np.array(cells)  # a cast to the column's width could cut them short
    return ops.from_cells(cells, neighbours)


def _number_like(number: float, example: Any, places: int | None) -> Any:
    if places is None:
        return number
    if isinstance(example, Decimal):
        return Decimal(f"{number:.{places}f}")
    return round(number) if isinstance(example, Integral) else number
