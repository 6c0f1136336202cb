"""Rows that belong together, such as a customer's months, and how much evidence they hold.

*Groups* are an array with one number for each row, counting from zero.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from .._table import is_missing
from .._utils._noise import content_keys

MAX_COLUMNS_PAIRED = 16  # those with the most values are the likeliest to tell people apart
# Two rows for each person make a fixed column repeat in half of all neighbours. No panel has less.
LEAST_PERSISTENCE = 0.4
NEARLY_SORTED = 0.95  # a correlation with the position, which one row in 20 out of place leaves
CLEAR = 4.0  # standard errors, which chance passes in one column in 30,000
# A fold trains on at most so many rows and cells. More would cost time, and change neither which
# sampler is best nor its error, which on a table that large is mostly bias.
MAX_FOLD_ROWS = 8000
MAX_FOLD_CELLS = 2**19


class Fold(NamedTuple):
    """The numbers of the rows that something is fitted to, and of those that it is judged on."""

    train: np.ndarray
    held_out: np.ndarray


def check_row_groups(labels: Any, n_rows: int, parameter: str) -> np.ndarray:
    """Return the groups that a user's labels stand for. With None, each row is its own."""
    if labels is None:
        return np.arange(n_rows)
    cells = np.asarray(labels)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{parameter} must hold one label for each of the {n_rows} rows; got shape "
            f"{cells.shape}. Columns that belong together go in the parameter `groups` that takes "
            "a dict."
        )
    if any(map(is_missing, listed := cells.ravel().tolist())):
        raise ValueError(f"There are missing values in {parameter}. Give every row a group.")
    number: dict[Any, int] = {}
    return np.array([number.setdefault(label, len(number)) for label in listed])


def find_groups(codes: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Find the groups of a sorted panel, or else those that equal measurements give away."""
    ranks = np.array([np.unique(column, return_inverse=True)[1] for column in codes.T])
    runs, ties = _runs(ranks, n_levels), _ties(ranks, n_levels)
    return runs if runs.max() < ties.max() else ties


def _runs(ranks: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Start a group wherever a column changes that is far more alike in near rows than in far ones.

    A column by which the table is sorted is so too, but that shows nothing.
    """
    n_rows, lag = ranks.shape[1], int(np.sqrt(ranks.shape[1])) + 1
    if n_rows <= lag:
        return np.arange(n_rows)
    changes = np.diff(ranks) != 0
    near = changes.mean(axis=1)
    far = (ranks[:, lag:] != ranks[:, :-lag]).mean(axis=1)
    by_chance = np.array([1 - ((np.bincount(rank) / n_rows) ** 2).sum() for rank in ranks])
    persists = far - near > np.maximum(
        LEAST_PERSISTENCE * by_chance, CLEAR * np.sqrt(2 * far * (1 - near) / n_rows)
    )
    persists &= near * lag > 1  # a few long blocks are no people
    rest, new_block = set(np.flatnonzero(near < 1).tolist()), np.zeros(n_rows - 1, dtype=bool)
    while persists[list(rest)].any() and (
        keys := [k for k in rest if _is_sorted(ranks[k], new_block, bool(n_levels[k]))]
    ):
        rest -= set(keys)
        new_block |= changes[keys].any(axis=0)
    fixed = [k for k in rest if persists[k]]
    if not fixed:
        return np.arange(n_rows)
    # A job persists too, but changes in a person's rows. Fixed columns change least, and alike.
    rates = near / far.clip(1 / n_rows)
    steadiest = persists & (rates <= 1.5 * rates[fixed].min())
    return np.r_[0, np.cumsum(changes[steadiest].any(axis=0))]


def _is_sorted(rank: np.ndarray, new_block: np.ndarray, is_categorical: bool) -> bool:
    """Tell whether, within each block of rows, numbers only rise or fall, or no level recurs."""
    steps = np.diff(rank)
    if not is_categorical:
        # A log is in the order of time but for a few late entries.
        nearly = rank.any() and abs(np.corrcoef(rank, np.arange(len(rank)))[0, 1]) > NEARLY_SORTED
        return bool(nearly or (steps[~new_block] >= 0).all() or (steps[~new_block] <= 0).all())
    starts = np.r_[True, new_block | (steps != 0)]
    runs = (np.r_[0, np.cumsum(new_block)] * len(rank) + rank)[starts]
    return len(np.unique(runs)) == len(runs)


def _ties(ranks: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Group the rows that agree on two measurements far more often than dependence explains."""
    n_rows, sizes = ranks.shape[1], ranks.max(axis=1) + 1
    # Few values that each recur very often are kinds of row, such as airports, and not people.
    measured = np.flatnonzero((n_levels == 0) & (sizes < n_rows) & (sizes > np.sqrt(n_rows)))
    paired = measured[np.argsort(-sizes[measured], kind="stable")][:MAX_COLUMNS_PAIRED]
    best, groups = 0.0, _copies(ranks)
    for a, b in combinations(paired.tolist(), 2):
        surplus = _surplus_ties(ranks[a], ranks[b])
        if surplus > best and not _is_fixed_by_a_level(ranks[a], ranks[n_levels >= sizes[a]]):
            best, groups = surplus, content_keys(ranks[[a, b]].T.astype(float), 0)
    _, groups, counts = np.unique(groups, return_inverse=True, return_counts=True)
    # A heap, such as zero debt with zero credit, would alone halve the effective number of rows.
    heaped = counts > np.sqrt(n_rows) * np.median(counts)
    groups = np.where(heaped[groups], -1 - np.arange(n_rows), groups)
    return np.unique(groups, return_inverse=True)[1]


def _copies(ranks: np.ndarray) -> np.ndarray:
    """Group equal rows if every row has a copy, as in a table that was stacked on itself.

    A table of a few flags has only copies too, but there chance fills most of the combinations.
    """
    _, row, counts = np.unique(
        content_keys(ranks.T.astype(float), 0), return_inverse=True, return_counts=True
    )
    has_room = np.log(ranks.max(axis=1) + 1).sum() > 2 * np.log(ranks.shape[1])
    return row if counts.min() > 1 and has_room else np.arange(len(row))


def _surplus_ties(first: np.ndarray, second: np.ndarray) -> float:
    """Count the ties in both columns, if most ties in the first are such.

    Where two measurements merely depend on each other, rows with equal values of the first agree
    on the second about as often as rows with neighbouring values do.
    """
    order = np.argsort(first, kind="stable")
    tied, change = np.diff(first[order]) == 0, np.diff(second[order])
    # A smooth function of the first column ties with it, but its ranks move in small steps.
    is_function = np.median(np.abs(change[~tied])) <= 2
    # Each value has one vote, so that a heap of zeros in both columns cannot carry it.
    votes = 1 / (np.bincount(first) - 1)[first[order][1:][tied]]
    surplus = np.average(change[tied] == 0, weights=votes) - (change[~tied] == 0).mean()
    return 0.0 if is_function or surplus < 0.5 else float(surplus * tied.sum())


def _is_fixed_by_a_level(rank: np.ndarray, categories: np.ndarray) -> bool:
    """Tell whether a categorical column fixes a measurement, as a city fixes its latitude."""
    return any(len(np.unique(own * len(rank) + rank)) == own.max() + 1 for own in categories)


def effective_rows(
    codes: np.ndarray, n_levels: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return how many independent rows would tell as much of each pair of columns.

    That is Kish's effective sample size over Moulton's (1986) design effect, which grows with the
    size of the groups and with how alike their rows are in both columns.
    """
    weights = weights / weights.max()
    size = (np.bincount(groups, weights) ** 2).sum() / (weights**2).sum()
    alike = np.zeros(codes.shape[1])
    if size > 1 + 1e-9:
        columns = zip(codes.T, n_levels, strict=True)
        alike = np.array([_likeness(x, n > 0, weights, groups) for x, n in columns])
    return weights.sum() ** 2 / (weights**2).sum() / (1 + (size - 1) * np.outer(alike, alike))


def _likeness(
    column: np.ndarray, is_categorical: bool, weights: np.ndarray, groups: np.ndarray
) -> float:
    """Return the intraclass correlation: how much closer two rows of a group are than any two."""

    def mean_distance(groups: np.ndarray) -> float:
        totals = np.bincount(groups, weights)
        if is_categorical:
            cells = np.unique(groups * len(value) + value, return_inverse=True)[1]
            distances = (totals**2).sum() - (np.bincount(cells, weights) ** 2).sum()
        else:
            first, second = (np.bincount(groups, weights * ranks**power) for power in (1, 2))
            distances = totals @ second - first @ first
        return distances / ((totals**2).sum() - (weights**2).sum())

    value = np.unique(column, return_inverse=True)[1]
    if not value.any():
        return 0.0
    ranks = rankdata(value) / len(value) - 0.5
    return float(np.clip(1 - mean_distance(groups) / mean_distance(0 * groups), 0, 1))


def split_groups(
    groups: np.ndarray, share: float, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Split row numbers into training and held-out ones, and keep each group on one side.

    About ``share`` of the rows are held out, and about ``most`` at most. A single group serves as
    both.
    """
    number = np.unique(groups, return_inverse=True)[1]
    place = rng.permutation(number.max() + 1)[number]
    rows = np.argsort(place, kind="stable")
    last_held = place[rows[min(max(1, int(share * len(rows))), most) - 1]]
    n_held = int((place <= min(last_held, max(0, place.max() - 1))).sum())
    return rows[n_held:] if n_held < len(rows) else rows, rows[:n_held]


def canonical_order(codes: np.ndarray, row_groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort rows by a hash of their cells, and number the groups as they then appear.

    Whatever is computed from the sorted rows cannot depend on the order in which they came.
    """
    order = np.argsort(content_keys(codes, 0), kind="stable")
    _, first_rows, group = np.unique(row_groups[order], return_index=True, return_inverse=True)
    return order, np.argsort(np.argsort(first_rows))[group]


def two_folds(codes: np.ndarray, row_groups: np.ndarray) -> list[Fold]:
    """Cut the rows in two, with each group on one side, and let each half be held out in turn.

    The cut depends on the rows' contents alone. So a sampler that cuts its own training rows, and
    an explainer that it is later passed to, agree on which rows each half has not seen. The rows of
    a fold come in random order.
    """
    order, groups = canonical_order(codes, row_groups)
    if not groups.any():  # a single group cannot be held out from itself
        groups = np.arange(len(groups))
    rng = np.random.default_rng(0)
    first, second = (
        rng.permutation(order[side]) for side in split_groups(groups, 0.5, len(groups), rng)
    )
    most = min(MAX_FOLD_ROWS, MAX_FOLD_CELLS // codes.shape[1])
    return [Fold(first[:most], second), Fold(second[:most], first)]
