"""Arrays of objects, and pandas' scalars among them as plain dicts that outlive its releases.

No cell of a table is a dict, since a level must be hashable.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def objects(cells: Sequence[Any]) -> np.ndarray:
    """Return cells as an array of one dimension, even if they are tuples."""
    return np.fromiter(cells, dtype=object, count=len(cells))


def pack_cells(cells: Any) -> np.ndarray:
    """Describe each of pandas' scalars; any other object is the user's own, and stays."""
    return objects([cell if type(cell) is str else _pack(cell) for cell in cells])


def unpack_cells(packed: np.ndarray) -> np.ndarray:
    """Undo ``pack_cells``."""
    return objects([_unpack(cell) if type(cell) is dict else cell for cell in packed])


def _pack(cell: Any) -> Any:
    if (pd := sys.modules.get("pandas")) is None:
        return cell
    if cell is pd.NA or cell is pd.NaT:
        return {"type": "NA" if cell is pd.NA else "NaT"}
    if isinstance(cell, pd.Timestamp):
        return {"type": "Timestamp", "value": cell.to_datetime64(), "zone": cell.tzinfo}
    if isinstance(cell, pd.Timedelta):
        return {"type": "Timedelta", "value": cell.to_timedelta64()}
    if isinstance(cell, pd.Period):
        return {"type": "Period", "ordinal": cell.ordinal, "freq": cell.freqstr}
    if isinstance(cell, pd.Interval):
        ends = pack_cells([cell.left, cell.right])
        return {"type": "Interval", "ends": ends, "closed": cell.closed}
    return cell


def _unpack(packed: dict[str, Any]) -> Any:
    import pandas as pd

    match packed["type"]:
        case "Timestamp":
            moment = pd.Timestamp(packed["value"])
            zone = packed["zone"]
            return moment if zone is None else moment.tz_localize("UTC").tz_convert(zone)
        case "Timedelta":
            return pd.Timedelta(packed["value"])
        case "Period":
            return pd.Period(ordinal=packed["ordinal"], freq=packed["freq"])
        case "Interval":
            return pd.Interval(*unpack_cells(packed["ends"]), closed=packed["closed"])
    return getattr(pd, packed["type"])
