"""Pairs of columns in which one stays below the other, or closely follows it.

An *order* is an inequality that nearly all rows obey, such as ``start <= end``. A *gap* is the
difference of two such columns, where that varies much less than they do. The sampler then models
the gap as a helper column, since a stay of days would be lost among dates that span years.
"""

from itertools import product
from typing import TypedDict

import numpy as np

from ._evidence import N_SCREENED, RankedRows
from ._exceptions import MOST_BROKEN, find_exceptions
from ._range import Limits, as_amounts
from ._rule import Exceptions, is_covered

# A gap with less than this share of a column's variance is easier to learn than the column.
TIGHT = 0.25
# Next to a limit, this many times more rows lie inside than outside. A mere tail has about as many.
STEEP = 8


class Order(TypedDict):
    """``margin`` is the least gap, which is positive if the inequality is strict."""

    margin: float
    exceptions: Exceptions


class Gap(TypedDict):
    """The ``helper`` column holds ``column`` minus ``start``."""

    start: int
    column: int
    helper: int


Orders = dict[tuple[int, int], Order]


def learn_orders(rows: RankedRows, limits: Limits, numeric: list[int]) -> Orders:
    """Return the pairs (low, high) that keep their order, though their values overlap.

    Each column is the high one of all its pairs before it is the low one of any.
    """
    amounts = {k: as_amounts(limits, k, rows.X[:, k]) for k in numeric}
    screened = np.array([x[:: 1 + len(x) // N_SCREENED] for x in amounts.values()])
    orders = {}
    for place, low in enumerate(numeric):
        seldom_below = (screened < screened[place]).mean(axis=1) <= 2 * MOST_BROKEN
        ever_above = (screened > screened[place]).any(axis=1)
        for high in np.array(numeric)[seldom_below & ever_above].tolist():
            if order := _order(rows, low, high, amounts[low], amounts[high]):
                orders[low, high] = order
    means = {k: np.nanmean(amounts[k]) for pair in orders for k in pair}
    return {pair: orders[pair] for pair in sorted(orders, key=lambda pair: means[pair[1]])}


def _order(
    rows: RankedRows, low: int, high: int, lows: np.ndarray, highs: np.ndarray
) -> Order | None:
    both = np.isfinite(lows + highs)
    gaps = (highs - lows)[both]
    reversed_by_chance = np.searchsorted(np.sort(highs[both]), lows[both]).mean() / len(gaps)
    n_reversed = rows.weights[both] @ (gaps < 0)
    if reversed_by_chance * rows.weights @ both <= rows.needed_surprise + STEEP * n_reversed:
        return None
    if n_reversed:
        depth = np.median(-gaps[gaps < 0])
        if ((gaps >= 0) & (gaps <= depth)).sum() < STEEP * (gaps < 0).sum():
            return None
    if not (exceptions := find_exceptions(rows, high, [low], np.fmax(lows, highs), both)):
        return None
    kept = gaps[(gaps >= 0) & is_covered(exceptions["unless"], rows.X[both].T)]
    return Order(margin=float(kept.min()), exceptions=exceptions) if len(kept) else None


def learn_gaps(
    rows: RankedRows,
    limits: Limits,
    orders: Orders,
    dates: list[int],
    numeric: list[int],
    first_helper: int,
) -> list[Gap]:
    """Give each ``numeric`` column the earlier one that it follows most tightly, if any."""
    related = {*orders, *((b, a) for a, b in orders), *product(dates, dates)}
    gaps: list[Gap] = []
    for place, column in enumerate(numeric):
        shares = {}
        for start in (start for start in numeric[:place] if (start, column) in related):
            first, second = (as_amounts(limits, k, rows.X[:, k]) for k in (start, column))
            both = np.isfinite(first + second)
            if both.sum() > 1 and (variance := _winsorised_variance(second[both])):
                shares[start] = _winsorised_variance((second - first)[both]) / variance
        if shares and 0 < min(shares.values()) < TIGHT:
            start = min(shares, key=shares.__getitem__)
            gaps.append(Gap(start=start, column=column, helper=first_helper + len(gaps)))
    return gaps


def _winsorised_variance(x: np.ndarray) -> float:
    return float(x.clip(*np.quantile(x, [MOST_BROKEN / 2, 1 - MOST_BROKEN / 2])).var())


def keep_orders(orders: Orders, limits: Limits, columns: np.ndarray, free: np.ndarray) -> None:
    """Move ``free`` cells in place: first under the known ones above them, and then over the rest.

    Under a strict order a cell is mirrored in its limit, since nothing may pile up against that.
    """
    ceilings: dict[int, np.ndarray] = {}

    def amounts(k: int, order: Order) -> np.ndarray:
        x = as_amounts(limits, k, columns[k])
        unless = order["exceptions"]["unless"]
        return np.where(is_covered(unless, columns), x, np.nan) if unless else x

    for (low, high), order in reversed(orders.items()):
        if (free[low] & ~free[high]).any() or high in ceilings:
            above = np.where(free[high], ceilings.get(high, np.nan), amounts(high, order))
            top = ceilings[low] = np.fmin(ceilings.get(low, np.nan), above - order["margin"])
            x = amounts(low, order)
            mirrored = np.fmax(2 * top - x, limits["ends"][0, low]) if order["margin"] else top
            np.copyto(columns[low], np.fmin(mirrored, top), where=free[low] & (x > top))
    for (low, high), order in orders.items():
        x = amounts(high, order)
        least = amounts(low, order) + order["margin"]
        if (wrong := free[high] & (x < least)).any():
            top = np.fmin(ceilings.get(high, np.nan), limits["ends"][1, high])
            mirrored = np.fmin(2 * least - x, top) if order["margin"] else least
            np.copyto(columns[high], np.fmax(mirrored, least), where=wrong)


def close_gaps(gaps: list[Gap], limits: Limits, columns: np.ndarray, free: np.ndarray) -> None:
    """Set each column from its partner and their drawn gap, working outward from known cells."""

    def put(k: int, partner: int, gap: np.ndarray, where: np.ndarray) -> None:
        # A drawn amount leaves the training range only if its partner has left its own.
        low, high = limits["ends"]
        inside = (columns[partner] >= low[partner]) & (columns[partner] <= high[partner])
        value = columns[partner] + gap
        value = np.where(inside, value.clip(low[k], high[k]), value)
        value = np.rint(value) if limits["whole"][k] else value
        value = value.clip(limits["floor"][k], limits["ceiling"][k])
        is_amount = np.isfinite(columns[k]) & ~np.isin(columns[k], limits["codes"].get(k, ()))
        np.copyto(columns[k], value, where=where & is_amount & np.isfinite(value))

    fixed = ~free
    for gap in gaps[::-1]:
        follows_end = fixed[gap["column"]] & ~fixed[gap["start"]]
        put(gap["start"], gap["column"], -columns[gap["helper"]], follows_end)
        fixed[gap["start"]] |= follows_end
    for gap in gaps:
        put(gap["column"], gap["start"], columns[gap["helper"]], ~fixed[gap["column"]])
