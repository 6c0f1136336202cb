"""The rows that break a rule. They are either dirt, or a part of the table that it does not cover.

Dirt strikes rows at random, and so draws get it at random, at its rate. Where the breaks gather
instead, as in the rows with an empty cell or in one shop's, the rule is left to the sampler.
"""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict

import numpy as np
from scipy.special import xlogy

from .._base import Training
from ._chance import same

MOST_BROKEN = 0.05  # of the rows that a rule covers
MOST_OF_GUESSING = 0.25  # of the errors from always guessing the commonest value
MAX_REGIONS = 3
N_BINS = 32  # of a column, among whose ranges the breaks may gather
FALSE_PATTERN = 1e-3  # the chance that dirt at random seems to gather
N_KEPT = 64  # quantiles of the dirty cells
Region = tuple[int, float, float]  # a column and the ends of a range, which are NaN for NaN


class Exceptions(TypedDict):
    """A rule holds ``unless`` a row is in one of some regions, and even then fails at a ``rate``.

    A failing cell is one of ``cells``, which are added to the rule's value if they ``are_misses``.
    """

    unless: list[Region]
    rate: float
    cells: np.ndarray
    are_misses: bool


def no_exceptions() -> Exceptions:
    return Exceptions(unless=[], rate=0.0, cells=np.zeros(1), are_misses=False)


class Witnesses:
    """The training rows, with each cell's rank among the distinct values of its column.

    ``empty`` marks the cells that are missing or one of their column's ``marks``.
    """

    def __init__(self, training: Training, n_columns: int, marks: dict[int, np.ndarray]):
        self.X, self.n_levels = training.X[:, :n_columns], training.n_levels[:n_columns]
        self.before, self.weights = training.before[:n_columns, :n_columns], training.weights
        self.entities, self.marks, self.empty = training.entities, marks, np.isnan(self.X.T)
        for k, own in marks.items():
            self.empty[k] |= np.isin(self.X[:, k], own)
        self.values, ranks = zip(
            *(np.unique(x, return_inverse=True) for x in self.X.T), strict=True
        )
        self.ranks, self.sizes = np.array(ranks), np.array([len(own) for own in self.values])

    def bins(self, k: int, n_bins: int) -> np.ndarray:
        """Return each row's value, or if there are too many, its range of about equal mass."""
        return in_bins(self.ranks[k], n_bins)

    def is_label(self, k: int) -> bool:
        finite = self.values[k][np.isfinite(self.values[k])]
        return bool(self.n_levels[k] or (finite % 1 == 0).all())


def in_bins(rank: np.ndarray, n_bins: int) -> np.ndarray:
    counts = np.bincount(rank)
    if len(counts) <= n_bins:
        return rank
    return ((np.cumsum(counts) - counts) * n_bins // len(rank))[rank]


def is_covered(unless: list[Region], columns: np.ndarray) -> np.ndarray:
    """Mark the rows that are in none of the regions; the first axis goes through the columns."""
    covered = np.ones(columns.shape[1:], dtype=bool)
    for k, low, high in unless:
        covered &= ~(same(columns[k], low) | ((columns[k] >= low) & (columns[k] <= high)))
    return covered


@np.errstate(invalid="ignore", over="ignore")
def find_exceptions(
    rows: Witnesses,
    columns: Sequence[int],
    given: np.ndarray,
    judged: np.ndarray,
    negligible: float = 0.0,
) -> Exceptions | None:
    """Return None unless a rule nearly always holds.

    ``columns`` are the one that it fixes, and then its keys. It has ``given`` values in the rows
    that are ``judged``. A ``negligible`` miss is drawn, but does not count against the rule.
    """
    actual, weights = rows.X[:, columns[0]], rows.weights * judged
    unless: list[Region] = []
    in_ranges = 0.0
    differs = ~same(actual, given) & judged
    broken, least = differs & ~(np.abs(actual - given) <= negligible), weights.sum() / 3
    # A column that comes after all of the rule's may well follow its dirt.
    others = np.flatnonzero(~rows.before[list(columns)].all(axis=0)).tolist()
    while weights.sum() > least and weights @ broken:
        is_few = weights @ broken <= 3 * MOST_BROKEN * weights.sum()
        region = _gathering(rows, others if is_few else columns, columns[0], broken, weights)
        if region is None:
            break
        rest = weights * is_covered([region], rows.X.T)
        # With wide ranges cut out, any strong dependence would look like a rule in what is left.
        in_ranges += (1 - rest.sum() / weights.sum()) * (region[1] < region[2])
        if len(unless) == MAX_REGIONS or in_ranges > 2 * MOST_BROKEN:
            return None
        unless, weights = [*unless, region], rest
    if weights.sum() <= least:
        return None
    guessing = weights.sum() - np.bincount(rows.ranks[columns[0]], weights).max()
    if weights @ broken >= min(MOST_BROKEN * weights.sum(), MOST_OF_GUESSING * guessing):
        return None
    differs &= weights > 0
    if not differs.any():
        return no_exceptions() | {"unless": unless}
    if _tell_together(rows, [k for k in others if k not in columns], given, broken, weights):
        return None
    misses, covered = (actual - given)[differs], actual[weights > 0]
    spread = np.nanmedian(np.abs(covered - np.nanmedian(covered)))
    are_misses = not rows.n_levels[columns[0]] and (np.abs(misses) < spread / 4).mean() > 0.5
    cells = np.sort(misses if are_misses else actual[differs])
    cells = cells[((np.arange(N_KEPT) + 0.5) * len(cells) / N_KEPT).astype(int)]
    # A wrong cell of a flag is often the rule's own value for another row, and then breaks nothing.
    shows = 1.0 if are_misses else 1 - same(given[weights > 0][::7, None], cells).mean()
    rate = weights @ differs / weights.sum() / max(shows, MOST_OF_GUESSING)
    return Exceptions(unless=unless, rate=float(rate), cells=cells, are_misses=bool(are_misses))


def _surprise(broken: np.ndarray, mass: np.ndarray, n_broken: float, total: float) -> np.ndarray:
    """Return the log-likelihood that parts of the rows gain from a higher rate of their own."""

    def fit(broken: np.ndarray | float, mass: np.ndarray | float) -> np.ndarray:
        share = np.clip(broken / np.maximum(mass, 1e-300), 0, 1)
        return mass * (xlogy(share, share) + xlogy(1 - share, 1 - share))

    gain = fit(broken, mass) + fit(n_broken - broken, total - mass) - fit(n_broken, total)
    return np.where(broken * total > n_broken * mass, gain, 0.0)


def _gathering(
    rows: Witnesses, columns: Sequence[int], own: int, broken: np.ndarray, weights: np.ndarray
) -> Region | None:
    """Return the value or the range in which most breaks gather, by Kulldorff's (1997) scan."""
    best, found = np.log(len(columns) / FALSE_PATTERN), None
    both = weights * broken, weights
    surprise = partial(_surprise, n_broken=both[0].sum(), total=weights.sum())
    for k in columns:
        rank, values = rows.ranks[k], rows.values[k]
        gains = surprise(*(np.bincount(rank, part) for part in both))
        gains -= np.log(len(values))
        # Any dirty cell of the rule's own column may be a rare value; a blank is hardly ever right.
        if k == own:
            gains *= np.bincount(rank, both[0]) > np.bincount(rank, weights) / 2
        if gains.max() > best:
            value = float(values[gains.argmax()])
            best, found = gains.max(), (k, value, value)
        if k == own or rows.n_levels[k]:
            continue
        bins = np.where(np.isnan(values[rank]), N_BINS, rows.bins(k, N_BINS))
        sums = (np.r_[0, np.bincount(bins, part, N_BINS)[:N_BINS].cumsum()] for part in both)
        gains = np.triu(surprise(*((part - part[:, None]).clip(0) for part in sums)), 1)
        if gains.max() - np.log(gains.size / 2) > best:
            first, last = np.unravel_index(gains.argmax(), gains.shape)
            x, best = values[rank], gains.max() - np.log(gains.size / 2)
            low = np.nextafter(x[bins < first].max(initial=-np.inf), np.inf)
            high = np.nextafter(x[(bins >= last) & (bins < N_BINS)].min(initial=np.inf), -np.inf)
            found = k, float(low), float(high)
    return found


def gathers(cell: np.ndarray, broken: np.ndarray, weights: np.ndarray, n_tests: int) -> bool:
    """Tell whether the breaks gather in one of some numbered cells."""
    sums = np.bincount(cell, weights * broken), np.bincount(cell, weights)
    needed = np.log(n_tests * np.count_nonzero(sums[1]) / FALSE_PATTERN)
    return bool(_surprise(*sums, sums[0].sum(), sums[1].sum()).max() > needed)


def _tell_together(
    rows: Witnesses, others: list[int], given: np.ndarray, broken: np.ndarray, weights: np.ndarray
) -> bool:
    """Tell whether another column shows the breaks once the rule's value is known.

    Then they are events with effects of their own, which only the sampler can follow.
    """
    value = in_bins(np.unique(given, return_inverse=True)[1], 8)
    return any(gathers(value * 8 + rows.bins(k, 8), broken, weights, len(others)) for k in others)


def dirty_cells(
    exceptions: Exceptions, value: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rule's values with dirt among them, and where that is."""
    is_dirty = np.broadcast_to(uniform < exceptions["rate"], value.shape)
    place = (uniform / exceptions["rate"] * len(exceptions["cells"])).astype(np.intp)
    cells = exceptions["cells"].take(place, mode="clip")
    return np.where(is_dirty, value + cells if exceptions["are_misses"] else cells, value), is_dirty
