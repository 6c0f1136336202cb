"""Rules that are tables: a state by its city, a band by an age, a fare by a route and a class.

A lookup is proved in one of two ways. *By repeats*: other rows with the same key have the same
value. *By order*: sorted by a numeric key, the values rise, fall, or come in unbroken bands, and
then the table also speaks for the numbers between its keys.
"""

from bisect import bisect_right
from typing import Literal

import numpy as np
from scipy.special import gammaln

from ..._utils._noise import content_keys
from ._evidence import N_SCREENED, RankedRows, same, threshold
from ._exceptions import MOST_BROKEN, find_exceptions, is_proved
from ._rule import Rule, is_covered, new_rule

# Of the neighbours that would differ by chance. A blank level in a fifth of the rows leaves less.
MOST_CHANGES = 0.6
MAX_ROUND_CUTS = 256  # more bands than this come from rounding, and not from a person's choice
Between = Literal["nearest", "line"] | None


class Lookup(Rule):
    """The sorted ``keys`` give the ``values``. The key of several sources is their hash.

    ``between`` says what an unseen key gives: nothing, the "nearest" key's value as ``cuts`` part
    them, or a point on the "line" between two, which is rounded if the values are ``whole``.

    The rest serves to find a key for a value. That is the nearest one if they are chosen
    ``by_distance``, and else one drawn by its frequency: in the order ``by_value``, the keys of the
    k-th value fill (k, k + 1] of ``cumulative``. If the column ``leads``, that is done even when it
    was only drawn.
    """

    keys: np.ndarray
    values: np.ndarray
    between: Between
    cuts: np.ndarray
    whole: bool
    by_distance: bool
    by_value: np.ndarray
    cumulative: np.ndarray
    leads: bool


def make_lookup(
    column: int,
    sources: list[int],
    keys: np.ndarray,
    values: np.ndarray,
    between: Between,
    counts: np.ndarray | None = None,
) -> Lookup:
    """Make a lookup from distinct keys, their values, and how many rows have each."""
    order = np.argsort(keys)
    keys = keys[order]
    values = values[order]
    counts = np.ones(len(keys)) if counts is None else counts[order]
    cuts = np.zeros(0)
    if between == "nearest":
        cuts = keys[:-1] / 2 + keys[1:] / 2
        if len(edges := np.flatnonzero(np.diff(values))) <= MAX_ROUND_CUTS:
            cuts[edges] = [threshold(keys[at], keys[at + 1]) for at in edges]
    ranks = np.unique(values, return_inverse=True)[1]
    by_value = np.argsort(ranks, kind="stable")
    rule = Lookup(
        **new_rule("lookup", column, sources),
        keys=keys,
        values=values,
        between=between,
        cuts=cuts,
        whole=between == "line" and bool((values % 1 == 0).all()),
        by_distance=True,
        by_value=by_value,
        cumulative=np.cumsum((counts / np.bincount(ranks, counts)[ranks])[by_value]),
        leads=False,
    )
    if between == "line":  # the true value lies between its neighbours
        rule["tolerance"] = float(np.quantile(np.abs(np.diff(values)), 1 - MOST_BROKEN))
    return rule


@np.errstate(over="ignore", invalid="ignore")
def look_up(rule: Lookup, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that the sources give, and where they give one."""
    keys = rule["keys"]
    x = _keys_of(rule["sources"], columns)
    if rule["between"] is None:
        place = np.searchsorted(keys, x).clip(max=len(keys) - 1)
        return rule["values"][place], same(keys[place], x)
    if rule["between"] == "nearest":
        value = rule["values"][np.searchsorted(rule["cuts"], x)]
    else:
        value = np.interp(x, keys, rule["values"])
    # Past the ends, a band may give way to a new one, as 2024 does to 2025.
    return np.rint(value) if rule["whole"] else value, (x >= keys[0]) & (x <= keys[-1])


def _keys_of(sources: list[int], columns: np.ndarray) -> np.ndarray:
    if len(sources) == 1:
        return columns[sources[0]]
    return content_keys(columns[sources].reshape(len(sources), -1).T, 0).reshape(columns.shape[1:])


def keys_giving(rule: Lookup, wanted: np.ndarray, now: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return keys with the ``wanted`` values, in place of those drawn ``now``."""
    keys = rule["keys"][rule["by_value"]]
    values = rule["values"][rule["by_value"]]
    low = np.searchsorted(values, wanted)
    high = np.searchsorted(values, wanted, side="right")
    if rule["by_distance"]:
        # Keys are sorted within each value, so one search serves all values.
        place = np.searchsorted(values, values) * len(keys) + rule["by_value"]
        after = np.searchsorted(place, low * len(keys) + np.searchsorted(rule["keys"], now))
        above = after.clip(low, high - 1)
        below = (after - 1).clip(low, high - 1)
        chosen = np.where(np.abs(keys[below] - now) < np.abs(keys[above] - now), below, above)
    else:
        start = np.r_[0, rule["cumulative"]][low]
        chosen = np.searchsorted(rule["cumulative"], start + noise).clip(low, high - 1)
    return np.where(high > low, keys[chosen], now)


def learn_lookups(rows: RankedRows, skipped: set[tuple[int, int]]) -> list[Lookup]:
    """Return the lookups with one source, those whose source has the most values first.

    The pairs of a source and a column that are ``skipped`` have a better rule already.
    """
    ranks = np.where(rows.empty, np.nan, rows.ranks)
    counts = [np.bincount(r[~empty]) for r, empty in zip(rows.ranks, rows.empty, strict=True)]
    by_chance = np.array([1 - ((n / max(1, n.sum())) ** 2).sum() for n in counts])
    lookups = []
    for source in np.argsort(-rows.sizes, kind="stable").tolist():
        repeats, bands, steady = _screen(rows, ranks, by_chance, source)
        for column in np.flatnonzero(repeats | bands | steady).tolist():
            if (source, column) in skipped:
                continue
            rule = None
            if bands[column] or steady[column]:
                rule = _by_order(rows, column, source, must_be_steady=not bands[column])
            if rule is None and repeats[column]:
                rule = by_repeats(rows, column, [source])
            if rule:
                rule["by_distance"] = not rows.n_levels[source]
                # Pooling rare levels blurs a city but not its state, so the drawn state leads.
                rule["leads"] = bool(rows.n_levels[column] and not rule["between"])
                lookups.append(rule)
    return lookups


def _screen(rows: RankedRows, ranks: np.ndarray, by_chance: np.ndarray, source: int) -> np.ndarray:
    """Sort the rows by a source, and see how every column moves between neighbouring rows.

    Mark the columns that may follow it by repeats, in bands, and steadily. ``by_chance`` is how
    often each differs between two random rows.
    """
    order = np.lexsort((rows.row_groups, rows.ranks[source]))
    steps = np.diff(ranks[source, order])
    tied = (steps == 0) & (np.diff(rows.row_groups[order]) != 0)
    size = rows.sizes[source]
    # Dirt can add values to a column, so it may have somewhat more than its source.
    possible = rows.sizes <= size + rows.empty[source].sum() + len(order) // 10
    possible &= (rows.sizes > 1) & (np.arange(len(possible)) != source)
    repeats = bands = steady = np.zeros_like(possible)
    if tied.any():
        changes = _moves(ranks, order, tied).sum(axis=0)
        agree = changes < MOST_CHANGES * by_chance
        # Between two flags, neither has a value to spare for a blank.
        agree &= (np.maximum(rows.sizes, size) > 2) | (changes <= 3 * MOST_BROKEN)
        possible &= agree | (tied.sum() < 1 / MOST_BROKEN)
        repeats = agree & rows.is_label(source)
    could_prove_order = gammaln(size + 1) > rows.needed_surprise
    if not rows.n_levels[source] and could_prove_order and (steps > 0).any():
        up, down = _moves(ranks, order, steps > 0)
        steady = (np.minimum(up, down) < np.maximum(up, down) / 3) & (rows.n_levels == 0)
        bands = up + down - rows.sizes / (steps > 0).sum() < MOST_CHANGES * by_chance
        bands &= rows.sizes <= size / 2
    return possible & np.array([repeats, bands, steady])


def _moves(ranks: np.ndarray, order: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return how often each column rises, and falls, in some pairs of neighbouring rows."""
    at = np.flatnonzero(pairs)[:: 1 + pairs.sum() // N_SCREENED]
    steps = ranks[:, order[at + 1]] - ranks[:, order[at]]
    return np.sum([steps > 0, steps < 0], axis=2) / (steps == steps).sum(axis=1).clip(1)


def by_repeats(rows: RankedRows, column: int, sources: list[int]) -> Lookup | None:
    """Test whether unrelated rows that agree in the sources also agree in the column."""
    keys, key, counts = np.unique(
        _keys_of(sources, rows.X.T), return_inverse=True, return_counts=True
    )
    ranks = rows.ranks[column]
    typical = _typical_rows(key, ranks, rows.empty[column])
    # Rows that belong together are one witness of a key.
    witnesses = np.unique(rows.row_groups * len(key) + key, return_index=True)[1]
    repeated = np.bincount(key[witnesses])[key] > 1
    exceptions = find_exceptions(rows, column, sources, rows.X[typical[key], column], repeated)
    if exceptions is None:
        return None
    witnesses = witnesses[(repeated & is_covered(exceptions["unless"], rows.X.T))[witnesses]]
    agree = witnesses[ranks[witnesses] == ranks[typical[key[witnesses]]]]
    surprises = -np.log(np.bincount(ranks[witnesses])[ranks[agree]] / len(witnesses))
    # The first row of each key only shows what its value is.
    surprise = surprises.sum() - surprises[np.unique(key[agree], return_index=True)[1]].sum()
    if not is_proved(rows, surprise, exceptions, len(witnesses), len(agree)):
        return None
    # Only the rows that the rule covers say which value a key has.
    holes = [region for region in exceptions["unless"] if region[0] in (column, *sources)]
    kept = is_covered(holes, rows.X[typical].T)
    values = rows.X[typical[kept], column]
    rule = make_lookup(column, sources, keys[kept], values, None, counts[kept])
    rule["exceptions"] = exceptions
    return rule


def _typical_rows(key: np.ndarray, ranks: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """Return, for each of the keys from 0, a row that has its commonest rank that is filled."""
    pairs, row, counts = np.unique(key * len(key) + ranks, return_index=True, return_counts=True)
    order = np.lexsort((counts * ~empty[row], pairs // len(key)))
    return row[order[np.diff(pairs[order] // len(key), append=-1) != 0]]


def _by_order(rows: RankedRows, column: int, source: int, must_be_steady: bool) -> Lookup | None:
    """Look for a steady rise or fall, or for bands: one unbroken run of keys for each value."""
    judged = np.isfinite(rows.X[:, source]) & ~rows.empty[source]
    filled = np.flatnonzero(judged & np.isfinite(rows.X[:, column]) & ~rows.empty[column])
    x = rows.ranks[source, filled]
    y = np.unique(rows.ranks[column, filled], return_inverse=True)[1]
    if not y.any():
        return None
    # Renumber the values so that they should rise with the key, and keep the rows in which they do.
    counts = np.bincount(y)
    if must_be_steady:
        place = y if (x - x.mean()) @ y > 0 else -y
    else:
        median_keys = x[np.lexsort((x, y))][np.cumsum(counts) - (counts + 1) // 2]
        place = np.argsort(np.argsort(median_keys, kind="stable"))[y]
    order = np.lexsort((-place, x))  # of equal keys, only those with equal values can then be kept
    kept = order[longest_rise(place[order])]
    kept = kept[(2 * np.bincount(y[kept], minlength=len(counts)) > counts)[y[kept]]]
    shown = filled[kept[np.unique(x[kept], return_index=True)[1]]]

    keys = rows.X[shown, source]
    values = rows.X[shown, column]
    runs = np.unique(values, return_counts=True)[1]
    steps = np.diff(values)
    is_steady = not rows.n_levels[column] and ((steps >= 0).all() or (steps <= 0).all())
    # Of all the ways to arrange these values, how few would have looked as orderly?
    surprise = gammaln(len(shown) + 1) - gammaln(runs + 1).sum()
    surprise -= np.log(2) if is_steady else gammaln(len(runs) + 1)
    if len(runs) < 2 or surprise < rows.needed_surprise:
        return None
    between: Between = "line" if is_steady and len(runs) == len(shown) else "nearest"
    rule = make_lookup(column, [source], keys, values, between)
    exceptions = find_exceptions(rows, column, [source], look_up(rule, rows.X.T)[0], judged)
    if exceptions is None:
        return None
    rule["exceptions"] = exceptions
    n_covered = is_covered(exceptions["unless"], rows.X[filled].T).sum()
    proved = is_proved(rows, surprise, exceptions, n_covered, min(len(kept), n_covered))
    return rule if proved else None


def longest_rise(series: np.ndarray) -> np.ndarray:
    """Return the places of the longest subsequence that never falls, by patience sorting."""
    if (np.diff(series) >= 0).all():
        return np.arange(len(series))
    tops: list[int] = []
    piles: list[int] = []
    for value in series.tolist():
        piles.append(pile := bisect_right(tops, value))
        tops[pile : pile + 1] = [value]
    places: list[int] = []
    for place in reversed(range(len(piles))):
        if piles[place] == len(tops) - 1 - len(places):
            places.append(place)
    return np.array(places[::-1])
