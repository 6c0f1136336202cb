"""Columns that one other column fixes: a state by its city, a band by an age, a logarithm."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from ._chance import N_SCREENED, needed_surprise, same

Lookup = dict[str, Any]


def learn_lookups(X: np.ndarray, n_levels: np.ndarray, entities: np.ndarray) -> list[Lookup]:
    """Return the lookups, with the keys that have the most values first.

    ``between`` says what an unseen key gives: nothing, the "nearest" key's value, or a "line".
    """
    ranks = np.column_stack([np.unique(x, return_inverse=True)[1] for x in X.T])
    sizes, lookups = ranks.max(axis=0) + 1, []
    for key in np.argsort(-sizes, kind="stable").tolist():
        order = np.lexsort((entities, ranks[:, key]))
        tied = np.diff(ranks[order, key]) == 0
        is_amount = not n_levels[key] and np.isfinite(X[:, key]).all()
        is_label = n_levels[key] or (X[np.isfinite(X[:, key]), key] % 1 == 0).all()
        candidates = (sizes > 1) & (sizes <= sizes[key]) & (np.arange(len(sizes)) != key)
        pairs = np.flatnonzero(tied)
        pairs = pairs[:: 1 + len(pairs) // N_SCREENED]
        candidates &= (ranks[order[pairs]] == ranks[order[pairs + 1]]).all(axis=0)
        if not is_label:  # only a steady rise or fall, or bands, can then be a rule
            moves = np.diff(ranks[order[:: 1 + len(order) // N_SCREENED]], axis=0)
            steady = (moves >= 0).all(axis=0) | (moves <= 0).all(axis=0)
            candidates &= is_amount & (steady | ((moves != 0).sum(axis=0) < sizes) & (n_levels > 0))
        for column in np.flatnonzero(candidates).tolist():
            rank = ranks[order, column]
            if np.diff(rank)[tied].any():
                continue
            first = np.r_[True, ~tied]
            repeats = tied & (np.diff(entities[order]) != 0)
            needed = needed_surprise(X.shape[1])
            between = None
            if is_amount and _surprise_of_order(rank[first], not n_levels[column]) > needed:
                one_to_one = sizes[column] == sizes[key] and np.isfinite(X[:, column]).all()
                between = "line" if one_to_one and not n_levels[column] else "nearest"
            elif not is_label or _surprise_of_repeats(rank, repeats) <= needed:
                continue
            keys, values = X[order[first]][:, [key, column]].T
            rule = {
                "key": key,
                "column": column,
                "between": between,
                "keys": keys,
                "values": values,
            }
            rule["whole"] = between == "line" and bool((values % 1 == 0).all())
            counts = np.diff(np.flatnonzero(np.r_[first, True]))
            lookups.append(rule | _inverse(rank[first], counts, not n_levels[key]))
    return lookups


def _surprise_of_order(rank: np.ndarray, is_amount: bool) -> float:
    """Return how unlikely it is that each value has one unbroken run of keys, if it does."""
    moves, counts = np.diff(rank), np.bincount(rank)
    steady = (moves >= 0).all() or (moves <= 0).all()
    if (moves != 0).sum() >= len(counts) or (is_amount and not steady):
        return 0.0
    arrangements = gammaln(len(rank) + 1) - gammaln(counts + 1).sum()
    return float(arrangements - (np.log(2) if is_amount else gammaln(len(counts) + 1)))


def _surprise_of_repeats(rank: np.ndarray, repeats: np.ndarray) -> float:
    """Return how unlikely it is that other entities with the same key have the same value."""
    return float(-np.log(np.bincount(rank) / len(rank))[rank[1:][repeats]].sum())


def _inverse(rank: np.ndarray, counts: np.ndarray, by_distance: bool) -> Lookup:
    """Sort the keys by their value. Those of the k-th value fill (k, k + 1] of ``cumulative``."""
    by_value = np.argsort(rank, kind="stable")
    shares = (counts / np.bincount(rank, counts)[rank])[by_value]
    return {"by_value": by_value, "cumulative": np.cumsum(shares), "by_distance": by_distance}


def _nearest(sorted_values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.searchsorted(sorted_values[:-1] / 2 + sorted_values[1:] / 2, wanted)


@np.errstate(over="ignore", invalid="ignore")
def look_up(rule: Lookup, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that keys give, and where they give one."""
    keys, values = rule["keys"], rule["values"]
    if rule["between"] is None:
        place = np.searchsorted(keys, x).clip(max=len(keys) - 1)
        return values[place], same(keys[place], x)
    # Past the ends, a band may give way to a new one, as 2024 does to 2025.
    inside = (x >= keys[0]) & (x <= keys[-1])
    if rule["between"] == "nearest":
        return values[_nearest(keys, x)], inside
    found = np.interp(x, keys, values)
    return np.rint(found) if rule["whole"] else found, inside


def keys_giving(rule: Lookup, wanted: np.ndarray, now: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return keys with the ``wanted`` values: the nearest number, or a level by its frequency."""
    keys, values = rule["keys"][rule["by_value"]], rule["values"][rule["by_value"]]
    low, high = np.searchsorted(values, wanted), np.searchsorted(values, wanted, side="right")
    if rule["by_distance"]:
        # Keys are sorted within each value, so one search serves all values.
        place = np.searchsorted(values, values) * len(keys) + rule["by_value"]
        above = np.searchsorted(place, low * len(keys) + np.searchsorted(rule["keys"], now))
        above, below = above.clip(low, high - 1), (above - 1).clip(low, high - 1)
        chosen = np.where(np.abs(keys[below] - now) < np.abs(keys[above] - now), below, above)
    else:
        start = np.r_[0, rule["cumulative"]][low]
        chosen = np.searchsorted(rule["cumulative"], start + noise).clip(low, high - 1)
    return np.where(high > low, keys[chosen], now)
