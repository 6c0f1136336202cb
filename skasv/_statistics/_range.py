"""How far cells lie outside what the training rows showed. Every range check goes through here.

Distances are measured in *tails*: the spread of a column's ten most extreme values. A column with a
long tail may thus go far past its largest value, before a cell counts as unusual.
"""

from typing import NotRequired, TypedDict

import numpy as np

from ._special import MAX_SIZE, are_codes, marks_among

TAIL_ROWS = 10  # the spread of this many extreme rows shows how far the next one may well lie
# Among n normal rows the last ten span about a standard deviation, and one new row in 10,000 passes
# the last by twice that. So a cell is *unusual* past two such tails, and *far* past four.
UNUSUAL, FAR = 2.0, 4.0


class Range(TypedDict):
    """``ends`` and ``tails`` have shape (2, n_columns), low side first, on each column's scale.

    A column that is ``logged`` is compared by its logarithm. Its sentinels, such as -999, are
    listed in ``codes`` and are no part of its range.
    """

    is_categorical: np.ndarray
    logged: np.ndarray
    ends: np.ndarray
    tails: np.ndarray
    has_missing: np.ndarray
    codes: NotRequired[dict[int, np.ndarray]]


def open_ends(n_columns: int) -> np.ndarray:
    """Lay the ends out column by column, since all the lowest cells may well be of one row."""
    return np.tile([-np.inf, np.inf], (n_columns, 1)).T


@np.errstate(all="ignore")
def learn_range(codes: np.ndarray, n_levels: np.ndarray) -> Range:
    """Describe each numeric column, by its logarithm if that is the more symmetric."""
    n_columns = codes.shape[1]
    ends = open_ends(n_columns)
    tails = np.zeros((2, n_columns))
    logged = np.zeros(n_columns, dtype=bool)
    sentinels = {}
    for k in np.flatnonzero(n_levels == 0):
        values, counts = np.unique(codes[:, k], return_counts=True)
        if not len(finite := values[np.isfinite(values)]):
            continue
        if len(special := _sentinels(finite, counts[np.isfinite(values)])):
            sentinels[int(k)] = special
            finite = finite[~np.isin(finite, special)]
        logged[k] = is_skewed(finite)
        scaled = np.log(finite) if logged[k] else finite
        inner = min(TAIL_ROWS, len(finite)) - 1
        ends[:, k] = np.where(np.isin(ends[:, k], values), ends[:, k], scaled[[0, -1]])
        # A column that ends at a limit has no tail, but a cell just past it is not yet strange.
        least = (scaled[-1] - scaled[0]) / (2 * FAR)
        tails[:, k] = np.maximum(
            least, [scaled[inner] - scaled[0], scaled[-1] - scaled[-1 - inner]]
        )
    return Range(
        is_categorical=n_levels > 0,
        logged=logged,
        ends=ends,
        tails=tails,
        has_missing=np.isnan(codes).any(axis=0),
        codes=sentinels,
    )


def _sentinels(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a column's sentinels, such as -999, and a zero that would hide its skew."""
    special = np.abs(values) > MAX_SIZE
    if (~special).sum() <= TAIL_ROWS:
        return values[:0]
    special[~special] = are_codes(values[~special], counts[~special])
    if (~special).sum() <= TAIL_ROWS:
        return values[:0]
    marks = marks_among(values[special], values[~special])
    rest = values[~np.isin(values, marks)]
    return (
        np.r_[marks, 0.0]
        if rest[0] == 0 and 0 in values[special] and is_skewed(rest[1:])
        else marks
    )


@np.errstate(all="ignore")
def is_skewed(values: np.ndarray) -> bool:
    """Tell whether sorted, distinct amounts are far more symmetric by their logarithm."""
    return bool(values[0] > 0 and _lopsidedness(np.log(values)) < _lopsidedness(values) / 2)


def _lopsidedness(values: np.ndarray) -> float:
    """Return the size of Bowley's skewness, at the outer deciles."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    return float(abs(high + low - 2 * middle) / (high - low))


@np.errstate(all="ignore")
def distance_outside(seen: Range, codes: np.ndarray) -> np.ndarray:
    """Return by how many tails each number passes the training range, and 0 for all other cells.

    It is infinite in a column that never moved, and for a sign that a logged column never had.
    """
    scaled = np.where(seen["logged"], np.log(codes.clip(0)), codes)
    low, high = seen["ends"]
    tails = seen["tails"]
    distance = np.fmax((low - scaled) / tails[0], (scaled - high) / tails[1])
    for k, sentinels in seen.get("codes", {}).items():
        distance[..., k][np.isin(codes[..., k], sentinels)] = 0
    return np.where(distance > 0, distance, 0.0)


def unseen_cells(seen: Range, codes: np.ndarray) -> np.ndarray:
    """Mark new levels, and missing numbers in columns that had none."""
    return np.where(seen["is_categorical"], codes < 0, np.isnan(codes) & ~seen["has_missing"])


def outside_range(seen: Range, codes: np.ndarray, tails: float = UNUSUAL) -> np.ndarray:
    """Mark the unseen cells, and the numbers that pass the range by more than so many tails."""
    return unseen_cells(seen, codes) | (distance_outside(seen, codes) > tails)
