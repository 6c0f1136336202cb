"""Pairs of columns in which one stays below the other, or closely follows it."""

from typing import TypedDict

import numpy as np

from ._chance import N_SCREENED, needed_surprise
from ._exceptions import MOST_BROKEN, Exceptions, Witnesses, find_exceptions, is_covered
from ._range import Limits, as_amounts

# A gap with less than this share of a column's variance is easier to learn than the column.
TIGHT = 0.25
# Next to a limit, this many times more rows lie inside than outside. A mere tail has about as many.
STEEP = 8


class Order(TypedDict):
    """``margin`` is the least gap, which is positive if the inequality is strict."""

    margin: float
    exceptions: Exceptions


class Gap(TypedDict):
    start: int
    column: int
    helper: int


Orders = dict[tuple[int, int], Order]


def learn_orders(rows: Witnesses, limits: Limits, columns: list[int]) -> Orders:
    """Return the pairs (low, high) that keep their order, though their values overlap.

    Each column is the high one of all its pairs before it is the low one of any.
    """
    amounts = {k: as_amounts(limits, k, rows.X[:, k]) for k in columns}
    screened = np.array([x[:: 1 + len(x) // N_SCREENED] for x in amounts.values()])
    orders = {}
    for place, low in enumerate(columns):
        reversed_, above = (
            (screened[place] > screened).mean(1),
            (screened[place] < screened).any(1),
        )
        for high in np.array(columns)[(reversed_ <= 2 * MOST_BROKEN) & above].tolist():
            if order := _order(rows, amounts[low], amounts[high], [high, low]):
                orders[low, high] = order
    means = {k: np.nanmean(amounts[k]) for pair in orders for k in pair}
    return {pair: orders[pair] for pair in sorted(orders, key=lambda pair: means[pair[1]])}


def _order(rows: Witnesses, lows: np.ndarray, highs: np.ndarray, pair: list[int]) -> Order | None:
    both = np.isfinite(lows + highs)
    gaps = (highs - lows)[both]
    by_chance = np.searchsorted(np.sort(highs[both]), lows[both]).mean() / len(gaps)
    n_reversed = rows.weights[both] @ (gaps < 0)
    if by_chance * rows.weights @ both <= needed_surprise(len(rows.sizes)) + STEEP * n_reversed:
        return None
    if n_reversed:
        depth = np.median(-gaps[gaps < 0])
        if ((gaps >= 0) & (gaps <= depth)).sum() < STEEP * (gaps < 0).sum():
            return None
    if not (exceptions := find_exceptions(rows, pair, np.fmax(lows, highs), both)):
        return None
    kept = gaps[(gaps >= 0) & is_covered(exceptions["unless"], rows.X[both].T)]
    return Order(margin=float(kept.min()), exceptions=exceptions) if len(kept) else None


def learn_gaps(
    X: np.ndarray, limits: Limits, orders: Orders, dates: list[int], sequence: list[int]
) -> list[tuple[int, int]]:
    """Give each column the earlier one that it follows most tightly, if there is one."""
    related, gaps = {*orders, *((b, a) for a, b in orders)}, []
    related |= {(a, b) for a in dates for b in dates}
    for place, column in enumerate(sequence):
        shares = {}
        for start in (start for start in sequence[:place] if (start, column) in related):
            first, second = (as_amounts(limits, k, X[:, k]) for k in (start, column))
            both = np.isfinite(first + second)
            if both.sum() > 1 and (whole := _tame_variance(second[both])):
                shares[start] = _tame_variance((second - first)[both]) / whole
        if shares and 0 < min(shares.values()) < TIGHT:
            gaps.append((min(shares, key=shares.__getitem__), column))
    return gaps


def _tame_variance(x: np.ndarray) -> float:
    return float(x.clip(*np.quantile(x, [MOST_BROKEN / 2, 1 - MOST_BROKEN / 2])).var())


def keep_orders(orders: Orders, limits: Limits, columns: np.ndarray, free: np.ndarray) -> None:
    """Move ``free`` cells in place: first under the known ones above them, and then over the rest.

    Under a strict order a cell is mirrored in its limit, since nothing may pile up against that.
    """
    ceilings: dict[int, np.ndarray] = {}

    def amounts(k: int, order: Order) -> np.ndarray:
        x, unless = as_amounts(limits, k, columns[k]), order["exceptions"]["unless"]
        return np.where(is_covered(unless, columns), x, np.nan) if unless else x

    for (low, high), order in reversed(orders.items()):
        if (free[low] & ~free[high]).any() or high in ceilings:
            top = np.where(free[high], ceilings.get(high, np.nan), amounts(high, order))
            ceilings[low] = np.fmin(ceilings.get(low, np.nan), top - order["margin"])
            x, top = amounts(low, order), ceilings[low]
            mirrored = np.fmax(2 * top - x, limits["ends"][0, low]) if order["margin"] else top
            np.copyto(columns[low], np.fmin(mirrored, top), where=free[low] & (x > top))
    for (low, high), order in orders.items():
        x, least = amounts(high, order), amounts(low, order) + order["margin"]
        if (wrong := free[high] & (x < least)).any():
            top = np.fmin(ceilings.get(high, np.nan), limits["ends"][1, high])
            mirrored = np.fmin(2 * least - x, top) if order["margin"] else least
            np.copyto(columns[high], np.fmax(mirrored, least), where=wrong)
