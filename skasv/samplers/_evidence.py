"""How much evidence a table holds, when rows repeat or weights are uneven."""

import numpy as np

from .._utils._noise import content_keys

MAX_COLUMNS_PAIRED = 16  # those with the most values are the likeliest to tell entities apart
HEAP = 10  # a value this many times as common as the usual one is a code or a bound, such as zero


def find_entities(X: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Number the rows so that repeats of one entity, such as a customer, share a number.

    Where two measurements merely depend on each other, rows with equal values of the first agree
    on the second about as often as rows with neighbouring values do. Repeats agree far more often.
    """
    ranks = {}
    for k in np.flatnonzero(n_levels == 0).tolist():
        values, rank = np.unique(X[:, k], return_inverse=True)
        # Few values that each recur very often are kinds of row, such as airports, and not repeats.
        if len(X) > len(values) > np.sqrt(len(X)):
            ranks[k] = rank
    paired = sorted(ranks, key=lambda k: -ranks[k].max())[:MAX_COLUMNS_PAIRED]
    best, entities = 0.0, np.arange(len(X))
    for place, a in enumerate(paired):
        for b in paired[place + 1 :]:
            surplus = _surplus_repeats(ranks[a], ranks[b])
            if surplus > best and not _named_by_a_level(X, n_levels, ranks[a]):
                best = surplus
                entities = _without_heaps(content_keys(X[:, [a, b]], 0))
    return entities


def _without_heaps(keys: np.ndarray) -> np.ndarray:
    """Number equal keys alike, but for heaps such as zero debt with zero credit.

    A heap is far commoner than other keys, and would alone halve the effective number of rows.
    """
    _, group, counts = np.unique(keys, return_inverse=True, return_counts=True)
    heaped = counts > max(HEAP * np.median(counts), np.sqrt(len(keys)))
    return np.unique(
        np.where(heaped[group], -1 - np.arange(len(keys)), group), return_inverse=True
    )[1]


def _surplus_repeats(first: np.ndarray, second: np.ndarray) -> float:
    """Count the repeats of a pair of values, if most tied values of ``first`` are such repeats."""
    order = np.argsort(first, kind="stable")
    tied, change = np.diff(first[order]) == 0, np.diff(second[order])
    # A smooth function of the first column repeats with it, but its ranks move in small steps.
    is_function = np.median(np.abs(change[~tied])) <= 2
    # Each value has one vote, so that a heap of zeros in both columns cannot carry it.
    votes = 1 / (np.bincount(first) - 1)[first[order][1:][tied]]
    surplus = np.average(change[tied] == 0, weights=votes) - (change[~tied] == 0).mean()
    return 0.0 if is_function or surplus < 0.5 else float(surplus * tied.sum())


def _named_by_a_level(X: np.ndarray, n_levels: np.ndarray, rank: np.ndarray) -> bool:
    """Tell whether a categorical column fixes the measurement, as a city fixes its latitude."""
    return any(
        len(np.unique(X[:, k] * len(X) + rank)) == len(np.unique(X[:, k]))
        for k in np.flatnonzero(n_levels > rank.max())
    )


def as_evidence(weights: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """Scale weights so that they sum to Kish's effective number of entities."""
    weights = weights / weights.max()
    return weights * (weights.sum() / (np.bincount(entities, weights) ** 2).sum())


def split_entities(
    entities: np.ndarray, share: float, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Split row numbers into training and held-out ones, and keep each entity on one side.

    A single entity serves as both.
    """
    number = np.unique(entities, return_inverse=True)[1]
    place = rng.permutation(number.max() + 1)[number]
    rows = np.argsort(place, kind="stable")
    last_held = place[rows[min(max(1, int(share * len(rows))), most) - 1]]
    n_held = int((place <= min(last_held, max(0, place.max() - 1))).sum())
    return rows[n_held:] if n_held < len(rows) else rows, rows[:n_held]
