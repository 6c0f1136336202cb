"""Columns that one other column fixes: a state by its city, a band by an age, a logarithm."""

from bisect import bisect_right
from typing import Literal, TypedDict

import numpy as np
from scipy.special import gammaln

from ._chance import N_SCREENED, needed_surprise, same, threshold
from ._exceptions import (
    MOST_BROKEN,
    Exceptions,
    Witnesses,
    find_exceptions,
    is_covered,
    no_exceptions,
)

# Of the neighbours that would differ by chance. A blank level in a fifth of the rows leaves less.
MOST_CHANGES = 0.6
MAX_ROUND_CUTS = 256  # more bands than this come from rounding, and not from a person's choice


class Lookup(TypedDict):
    """``between`` says what an unseen key gives: nothing, the "nearest" key's value, or a "line".

    ``cuts`` part the keys. The keys of the k-th value fill (k, k + 1] of ``cumulative``, in the
    order ``by_value``. If the column ``leads``, a drawn key is changed to suit it.
    """

    key: int
    column: int
    between: Literal["nearest", "line"] | None
    keys: np.ndarray
    values: np.ndarray
    cuts: np.ndarray
    whole: bool
    by_value: np.ndarray
    cumulative: np.ndarray
    by_distance: bool
    leads: bool
    exceptions: Exceptions


def learn_lookups(rows: Witnesses) -> list[Lookup]:
    """Return the lookups, with the keys that have the most values first."""
    ranks, lookups = np.where(rows.empty, np.nan, rows.ranks), []
    counts = (np.bincount(own[~empty]) for own, empty in zip(rows.ranks, rows.empty, strict=True))
    by_chance = np.array([1 - ((own / max(1, own.sum())) ** 2).sum() for own in counts])
    for key in np.argsort(-rows.sizes, kind="stable").tolist():
        order = np.lexsort((rows.entities, rows.ranks[key]))
        steps = np.diff(ranks[key, order])
        tied = (steps == 0) & (np.diff(rows.entities[order]) != 0)
        # Dirt can add values to a column, so it may have somewhat more than its key.
        fits = rows.sizes <= rows.sizes[key] + rows.empty[key].sum() + len(order) // 10
        fits &= (rows.sizes > 1) & (np.arange(len(fits)) != key)
        repeats = bands = steady = np.zeros_like(fits)
        if tied.any():
            changes = sum(_moves(ranks, order, tied))
            # Between two flags, neither has a value to spare for a blank.
            are_flags = np.maximum(rows.sizes, rows.sizes[key]) == 2
            agree = (changes < MOST_CHANGES * by_chance) & ~(
                are_flags & (changes > 3 * MOST_BROKEN)
            )
            fits &= agree | (tied.sum() < 1 / MOST_BROKEN)
            repeats = agree & rows.is_label(key)
        has_room = gammaln(rows.sizes[key] + 1) > needed_surprise(len(fits))  # for a clear order
        if not rows.n_levels[key] and has_room and (steps > 0).any():
            up, down = _moves(ranks, order, steps > 0)
            steady = (np.minimum(up, down) < np.maximum(up, down) / 3) & (rows.n_levels == 0)
            bands = up + down - rows.sizes / (steps > 0).sum() < MOST_CHANGES * by_chance
            bands &= rows.sizes <= rows.sizes[key] / 2
        for column in np.flatnonzero(fits & (repeats | bands | steady)).tolist():
            rule = None
            if bands[column] or steady[column]:
                rule = _by_order(rows, key, column, not bands[column])
            if rule is None and repeats[column]:
                rule = _by_repeats(rows, key, column)
            lookups += [rule] if rule else []
    return lookups


def _moves(ranks: np.ndarray, order: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return how often each column rises, and falls, in some pairs of neighbouring rows."""
    at = np.flatnonzero(pairs)[:: 1 + pairs.sum() // N_SCREENED]
    steps = ranks[:, order[at + 1]] - ranks[:, order[at]]
    return np.sum([steps > 0, steps < 0], axis=2) / (steps == steps).sum(axis=1).clip(1)


def _majority(key: np.ndarray, rank: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """Return, for each of the keys from 0, a row that has its commonest rank that is filled."""
    pairs, row, counts = np.unique(key * len(key) + rank, return_index=True, return_counts=True)
    order = np.lexsort((counts * ~empty[row], pairs // len(key)))
    return row[order[np.diff(pairs[order] // len(key), append=-1) != 0]]


def judge_repeats(
    rows: Witnesses, columns: list[int], key: np.ndarray
) -> tuple[np.ndarray, Exceptions] | None:
    """Test whether other entities with the same key have the same value in the first column.

    Return a row for each key that shows its value, and the exceptions.
    """
    rank = rows.ranks[columns[0]]
    shown, firsts = (
        _majority(key, rank, rows.empty[columns[0]]),
        np.unique(rows.entities * len(key) + key, return_index=True)[1],
    )
    repeated = np.bincount(key[firsts])[key] > 1
    exceptions = find_exceptions(rows, columns, rows.X[shown[key], columns[0]], repeated)
    if exceptions is None:
        return None
    firsts = firsts[(repeated & is_covered(exceptions["unless"], rows.X.T))[firsts]]
    agree = firsts[rank[firsts] == rank[shown[key[firsts]]]]
    surprises = -np.log(np.bincount(rank[firsts])[rank[agree]] / len(firsts))
    # The first row of each key only shows what its value is.
    surprise = surprises.sum() - surprises[np.unique(key[agree], return_index=True)[1]].sum()
    return (
        (shown, exceptions)
        if is_proved(rows, surprise, exceptions, len(firsts), len(agree))
        else None
    )


def is_proved(
    rows: Witnesses, surprise: float, exceptions: Exceptions, n_rows: int, n_agreeing: int
) -> bool:
    """The surprise of the agreeing rows must also pay for choosing the others, and each region."""
    choices = gammaln(n_rows + 1) - gammaln(n_agreeing + 1) - gammaln(n_rows - n_agreeing + 1)
    return surprise - choices > needed_surprise(len(rows.sizes)) * (1 + len(exceptions["unless"]))


def _by_repeats(rows: Witnesses, key: int, column: int) -> Lookup | None:
    if not (found := judge_repeats(rows, [column, key], rows.ranks[key])):
        return None
    # Only the rows that the rule covers say which value a key has.
    shown, exceptions = found
    own = [region for region in exceptions["unless"] if region[0] in (key, column)]
    covered = is_covered(own, rows.X[shown].T)
    return _lookup(rows, key, column, shown[covered], None) | {"exceptions": exceptions}


def _by_order(rows: Witnesses, key: int, column: int, must_be_steady: bool) -> Lookup | None:
    """Look for a steady rise or fall, or for bands: one unbroken run of keys for each value."""
    judged = np.isfinite(rows.X[:, key]) & ~rows.empty[key]
    at = np.flatnonzero(judged & np.isfinite(rows.X[:, column]) & ~rows.empty[column])
    x, rank = rows.ranks[key, at], np.unique(rows.ranks[column, at], return_inverse=True)[1]
    if not rank.any():
        return None
    counts = np.bincount(rank)
    middles = x[np.lexsort((x, rank))][np.cumsum(counts) - (counts + 1) // 2]
    place = np.argsort(np.argsort(middles, kind="stable"))[rank]
    if must_be_steady:
        place = rank if (x - x.mean()) @ rank > 0 else -rank
    order = np.lexsort((-place, x))  # of equal keys, only those with equal values can then be kept
    kept = order[_longest_rise(place[order])]
    kept = kept[(2 * np.bincount(rank[kept], minlength=len(counts)) > counts)[rank[kept]]]
    shown = at[kept[np.unique(x[kept], return_index=True)[1]]]
    runs = np.unique(rows.ranks[column, shown], return_counts=True)[1]
    if len(runs) < 2:
        return None
    steps = np.diff(rows.X[shown, column])
    is_steady = not rows.n_levels[column] and ((steps >= 0).all() or (steps <= 0).all())
    surprise = gammaln(len(shown) + 1) - gammaln(runs + 1).sum()
    surprise -= np.log(2) if is_steady else gammaln(len(runs) + 1)
    if surprise < needed_surprise(len(rows.sizes)):
        return None
    is_line = is_steady and len(runs) == len(shown)
    rule = _lookup(rows, key, column, shown, "line" if is_line else "nearest")
    exceptions = find_exceptions(rows, [column, key], _value_of(rule, rows.X[:, key]), judged)
    if exceptions is None:
        return None
    n_covered = is_covered(exceptions["unless"], rows.X[at].T).sum()
    proved = is_proved(rows, surprise, exceptions, n_covered, min(len(kept), n_covered))
    return rule | {"exceptions": exceptions} if proved else None


def _longest_rise(series: np.ndarray) -> np.ndarray:
    """Return the places of the longest subsequence that never falls, by patience sorting."""
    if (np.diff(series) >= 0).all():
        return np.arange(len(series))
    tops: list[int] = []
    piles: list[int] = []
    found: list[int] = []
    for value in series.tolist():
        piles.append(pile := bisect_right(tops, value))
        tops[pile : pile + 1] = [value]
    for place in reversed(range(len(piles))):
        if piles[place] == len(tops) - 1 - len(found):
            found.append(place)
    return np.array(found[::-1])


def _lookup(
    rows: Witnesses,
    key: int,
    column: int,
    shown: np.ndarray,
    between: Literal["nearest", "line"] | None,
) -> Lookup:
    """Make a lookup from one row for each of its keys, which are in order."""
    keys, values = rows.X[shown, key], rows.X[shown, column]
    cuts = keys[:-1] / 2 + keys[1:] / 2 if between == "nearest" else np.zeros(0)
    if between == "nearest" and len(edges := np.flatnonzero(np.diff(values))) <= MAX_ROUND_CUTS:
        cuts[edges] = [threshold(keys[at], keys[at + 1]) for at in edges]
    rank = np.unique(values, return_inverse=True)[1]
    counts = np.bincount(rows.ranks[key])[rows.ranks[key, shown]]
    by_value = np.argsort(rank, kind="stable")
    return Lookup(
        key=key,
        column=column,
        between=between,
        keys=keys,
        values=values,
        cuts=cuts,
        whole=between == "line" and bool((values % 1 == 0).all()),
        by_value=by_value,
        cumulative=np.cumsum((counts / np.bincount(rank, counts)[rank])[by_value]),
        by_distance=not rows.n_levels[key],
        # Pooling rare levels blurs a city but not its state, so the drawn state leads.
        leads=bool(rows.n_levels[column] and not between),
        exceptions=no_exceptions(),
    )


@np.errstate(over="ignore", invalid="ignore")
def _value_of(rule: Lookup, x: np.ndarray) -> np.ndarray:
    if rule["between"] == "nearest":
        return rule["values"][np.searchsorted(rule["cuts"], x)]
    found = np.interp(x, rule["keys"], rule["values"])
    return np.rint(found) if rule["whole"] else found


def look_up(rule: Lookup, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that keys give, and where they give one."""
    keys, x = rule["keys"], columns[rule["key"]]
    if rule["between"] is None:
        place = np.searchsorted(keys, x).clip(max=len(keys) - 1)
        return rule["values"][place], same(keys[place], x)
    # Past the ends, a band may give way to a new one, as 2024 does to 2025.
    return _value_of(rule, x), (x >= keys[0]) & (x <= keys[-1])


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
