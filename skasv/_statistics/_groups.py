"""Rows that belong together, such as a customer's months, and how much evidence they hold.

*Row groups* are an array with one number for each row, counting from zero. Twelve months of one
customer say no more about how job and region are related than one month does. So a group is held
out as a whole, and counts as less evidence than its rows.

Users name the groups, or ``find_groups`` guesses them. Either way, a column that merely names the
groups, such as the store, is a level like any other, whose effect its own rows show
(``groups_for_learning``).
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
NEARLY_ALL = 0.95  # of the rows, which leaves room for late entries and typing errors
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


def groups_for_learning(
    codes: np.ndarray, n_levels: np.ndarray, row_groups: np.ndarray
) -> np.ndarray:
    """Return the groups, unless a column names them. Each row is then its own.

    A store's effect shows only in that store's rows. If those were held out together, the effect
    would predict nothing, and be dropped for a store that is known and explained.
    """
    if np.bincount(row_groups).max() > 1:
        is_whole = (n_levels > 0) | (np.nan_to_num(codes) % 1 == 0).all(axis=0)
        if any(_names_groups(column, row_groups) for column in codes.T[is_whole]):
            return np.arange(len(codes))
    return row_groups


def _names_groups(column: np.ndarray, row_groups: np.ndarray) -> bool:
    """Tell whether nearly every value of a column of whole numbers recurs, and in one group only.

    A rounded measurement, such as an income, may nearly do so too. But by chance two people are
    then equal in it half as often as they are one apart, whereas a code is next to never shared.
    """
    values, level, n_rows = np.unique(column, return_inverse=True, return_counts=True)
    first_rows = np.unique(_combined(level, row_groups), return_index=True)[1]
    is_shared = np.bincount(level[first_rows]) > 1
    is_code = is_shared.sum() <= (1 - NEARLY_ALL) * (np.diff(values) == 1).sum()
    n_nested = n_rows[~is_shared & (n_rows > 1)].sum()
    return bool(is_code and len(values) > 1 and n_nested >= NEARLY_ALL * len(column))


def find_groups(codes: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Guess the groups, from runs of neighbouring rows or else from cells that recur together.

    The levels of a categorical column are not returned as groups, since the table has them already.
    """
    ranks = np.array([_ranks(column) for column in codes.T])
    guesses = [_runs(ranks, n_levels), _ties(ranks, n_levels), _equal_repeats(ranks)]
    row_groups = min(guesses, key=np.max)
    is_categorical = n_levels > 0
    return groups_for_learning(codes[:, is_categorical], n_levels[is_categorical], row_groups)


def _ranks(column: np.ndarray) -> np.ndarray:
    """Number a column's distinct values from zero."""
    return np.unique(column, return_inverse=True)[1]


def _combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of two arrays of ranks."""
    return _ranks(first * (second.max() + 1) + second)


def _runs(ranks: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Start a group wherever a column changes that is far more alike in near rows than in far ones.

    A column by which the table is sorted is so too, but that shows nothing.
    """
    n_rows = ranks.shape[1]
    lag = int(np.sqrt(n_rows)) + 1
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

    # Peel off the sort keys, from the outermost in.
    unsorted = set(np.flatnonzero(near < 1).tolist())
    new_block = np.zeros(n_rows - 1, dtype=bool)
    while persists[list(unsorted)].any() and (
        keys := [k for k in unsorted if _is_sorted(ranks[k], new_block, bool(n_levels[k]))]
    ):
        unsorted -= set(keys)
        new_block |= changes[keys].any(axis=0)
    fixed = [k for k in unsorted if persists[k]]
    if not fixed:
        return np.arange(n_rows)

    # A job persists too, but changes in a person's rows. Fixed columns change least, and alike.
    rates = near / far.clip(1 / n_rows)
    steadiest = persists & (rates <= 1.5 * rates[fixed].min())
    new_run = np.r_[True, changes[steadiest].any(axis=0)]
    keys_of_files = [rank for rank in ranks[steadiest] if _comes_round(rank[new_run])]
    return max(keys_of_files, key=np.max, default=np.cumsum(new_run) - 1)


def _is_sorted(rank: np.ndarray, new_block: np.ndarray, is_categorical: bool) -> bool:
    """Tell whether, within each block of rows, numbers only rise or fall, or no level recurs."""
    steps = np.diff(rank)
    if not is_categorical:
        # A log is in the order of time but for a few late entries.
        nearly = rank.any() and abs(np.corrcoef(rank, np.arange(len(rank)))[0, 1]) > NEARLY_ALL
        return bool(nearly or (steps[~new_block] >= 0).all() or (steps[~new_block] <= 0).all())
    starts = np.r_[True, new_block | (steps != 0)]
    runs = (np.r_[0, np.cumsum(new_block)] * len(rank) + rank)[starts]
    return len(np.unique(runs)) == len(runs)


def _comes_round(values: np.ndarray) -> bool:
    """Tell whether the runs go through the same values again, as in sorted files that were stacked.

    A value that returns is then mostly followed by the same value as before. With more values than
    returns of each, chance does not do that.
    """
    n_values = len(np.unique(values))
    n_returns = len(values) - n_values
    n_repeated_steps = len(values) - 1 - len(np.unique(_combined(values[:-1], values[1:])))
    return n_values**2 > n_returns and n_repeated_steps > max(n_returns, n_values) / 2


def _ties(ranks: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Group the rows that agree on two measurements far more often than dependence explains."""
    n_rows = ranks.shape[1]
    sizes = ranks.max(axis=1) + 1
    # Few values that each recur very often are kinds of row, such as airports, and not people.
    measured = np.flatnonzero((n_levels == 0) & (sizes < n_rows) & (sizes > np.sqrt(n_rows)))
    paired = measured[np.argsort(-sizes[measured], kind="stable")][:MAX_COLUMNS_PAIRED]
    surpluses = {(a, b): _surplus_ties(ranks[a], ranks[b]) for a, b in combinations(paired, 2)}
    if not any(surpluses.values()):
        return np.arange(n_rows)
    first, second = max(surpluses, key=surpluses.__getitem__)
    row_groups = _combined(ranks[first], ranks[second])
    # A heap, such as zero debt with zero credit, would alone halve the effective number of rows.
    counts = np.bincount(row_groups)
    heaped = counts > np.sqrt(n_rows) * np.median(counts)
    return _ranks(np.where(heaped[row_groups], -1 - np.arange(n_rows), row_groups))


def _surplus_ties(first: np.ndarray, second: np.ndarray) -> float:
    """Count the ties in both columns, if most ties in the first are such.

    Where two measurements merely depend on each other, rows with equal values of the first agree
    on the second about as often as rows with neighbouring values do.
    """
    order = np.argsort(first, kind="stable")
    tied = np.diff(first[order]) == 0
    change = np.diff(second[order])
    # A smooth function of the first column ties with it, but its ranks move in small steps.
    is_function = np.median(np.abs(change[~tied])) <= 2
    # Each value has one vote, so that a heap of zeros in both columns cannot carry it.
    votes = 1 / (np.bincount(first) - 1)[first[order][1:][tied]]
    surplus = np.average(change[tied] == 0, weights=votes) - (change[~tied] == 0).mean()
    return 0.0 if is_function or surplus < 0.5 else float(surplus * tied.sum())


def _equal_repeats(ranks: np.ndarray) -> np.ndarray:
    """Group rows whose cells in some columns always occur a multiple of m times.

    That is so if each person has m rows, or if a table was stacked on itself. Independent rows
    give a multiple of m once in m times, however their columns depend on each other.
    """
    n_rows = ranks.shape[1]
    divisors = np.array([np.gcd.reduce(np.bincount(rank)) for rank in ranks])
    # A column that changes within a person, such as the month, has a larger divisor: try it last.
    columns = [k for k in np.argsort(divisors, kind="stable") if 1 < divisors[k] < n_rows]
    row_groups = np.arange(n_rows)
    most_surprise = CLEAR**2  # in nats
    for repeats in np.unique(divisors[columns]):
        pattern = np.zeros(n_rows, dtype=int)
        n_columns = 0
        for column in columns:
            finer = _combined(pattern, ranks[column])
            if not (np.bincount(finer) % repeats).any():
                pattern = finer
                n_columns += 1
        surprise = pattern.max() * np.log(repeats)
        if n_columns > 1 and surprise > most_surprise:
            # People who share a pattern cannot be told apart, so its rows are dealt among them.
            order = np.lexsort((content_keys(ranks.T.astype(float), 0), pattern))
            row_groups = np.argsort(order) // repeats
            most_surprise = surprise
    return row_groups


def effective_rows(
    codes: np.ndarray, n_levels: np.ndarray, weights: np.ndarray, row_groups: np.ndarray
) -> np.ndarray:
    """Return how many independent rows would tell as much of each pair of columns.

    That is Kish's effective sample size over Moulton's (1986) design effect, which grows with the
    size of the groups and with how alike their rows are in both columns.
    """
    weights = weights / weights.max()
    kish_size = weights.sum() ** 2 / (weights**2).sum()
    group_size = (np.bincount(row_groups, weights) ** 2).sum() / (weights**2).sum()
    correlations = np.zeros(codes.shape[1])
    if group_size > 1 + 1e-9:
        for k, column in enumerate(codes.T):
            correlations[k] = _intraclass_correlation(column, n_levels[k] > 0, weights, row_groups)
    return kish_size / (1 + (group_size - 1) * np.outer(correlations, correlations))


def _intraclass_correlation(
    column: np.ndarray, is_categorical: bool, weights: np.ndarray, row_groups: np.ndarray
) -> float:
    """Return how much closer two rows of a group are than any two, from 0 to 1."""
    level = _ranks(column)
    if not level.any():
        return 0.0
    quantiles = rankdata(level) / len(level) - 0.5

    def mean_distance(groups: np.ndarray) -> float:
        totals = np.bincount(groups, weights)
        if is_categorical:
            distances = (totals**2).sum() - (
                np.bincount(_combined(groups, level), weights) ** 2
            ).sum()
        else:
            sums = np.bincount(groups, weights * quantiles)
            distances = totals @ np.bincount(groups, weights * quantiles**2) - sums @ sums
        return distances / ((totals**2).sum() - (weights**2).sum())

    one_group = np.zeros_like(row_groups)
    return float(np.clip(1 - mean_distance(row_groups) / mean_distance(one_group), 0, 1))


def split_groups(
    row_groups: np.ndarray, share: float, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Split row numbers into training and held-out ones, and keep each group on one side.

    About ``share`` of the rows are held out, and about ``most`` at most. A single group serves as
    both.
    """
    number = _ranks(row_groups)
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
