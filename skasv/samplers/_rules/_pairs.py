"""Pairs of columns in which one never exceeds the other, or closely follows it."""

from typing import Any

import numpy as np

from ._chance import N_SCREENED, needed_surprise

# A gap with less than this share of a column's variance is easier to learn than the column.
TIGHT = 0.25


def learn_orders(X: np.ndarray, columns: list[int], n_rows: float) -> list[tuple[int, int]]:
    """Return the pairs (low, high) that are always in order, though their values overlap."""
    screened, orders = X[:: 1 + len(X) // N_SCREENED, columns], []
    for place, low in enumerate(columns):
        for high in np.array(columns)[~(screened[:, [place]] > screened).any(axis=0)].tolist():
            both = np.isfinite(X[:, low]) & np.isfinite(X[:, high])
            lows, highs = X[both, low], X[both, high]
            if (lows > highs).any() or not (lows < highs).any():
                continue
            reversed_by_chance = np.searchsorted(np.sort(highs), lows).mean() / len(highs)
            if reversed_by_chance * n_rows * both.mean() > needed_surprise(X.shape[1]):
                orders.append((low, high))
    return orders


def learn_gaps(
    X: np.ndarray, orders: list[tuple[int, int]], dates: list[int], sequence: list[int]
) -> list[dict[str, Any]]:
    """Give each column the earlier one that it follows most tightly, if there is one."""
    related, gaps = {*orders, *((b, a) for a, b in orders)}, []
    related |= {(a, b) for a in dates for b in dates}
    for place, column in enumerate(sequence):
        shares = {}
        for start in sequence[:place]:
            if (start, column) in related:
                both = X[:, [start, column]]
                both = both[np.isfinite(both).all(axis=1)]
                if len(both) > 1 and both[:, 1].var():
                    shares[start] = np.diff(both).var() / both[:, 1].var()
        if shares and 0 < min(shares.values()) < TIGHT:
            gaps.append({"start": min(shares, key=shares.__getitem__), "column": column})
    return gaps
