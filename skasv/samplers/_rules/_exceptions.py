"""Judge the training rows that break a rule. Every kind of rule is accepted or refused here.

The breaks are either *dirt*, such as typing errors, or a part of the table that the rule does not
cover. Dirt strikes rows at random, and so draws get it at random, at its rate. Where the breaks
gather instead, as in the rows with an empty cell or in one shop's, that region is cut out of the
rule and left to the sampler.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import gammaln, xlogy

from ._evidence import RankedRows, in_bins, same
from ._rule import Exceptions, Region, is_covered, no_exceptions

MOST_BROKEN = 0.05  # of the rows that a rule covers; past that, it is a matter for the sampler
MOST_OF_GUESSING = 0.25  # a rule must mend most errors of always guessing the commonest value
MAX_REGIONS = 3  # a rule that needs more holes is no rule
N_BINS = 32  # of a column, among whose ranges the breaks may gather
FALSE_PATTERN = 1e-3  # the chance that dirt at random seems to gather
N_QUANTILES = 64  # of the dirty cells, which stand for them all


@np.errstate(invalid="ignore", over="ignore")
def find_exceptions(
    rows: RankedRows,
    column: int,
    sources: Sequence[int],
    given: np.ndarray,
    judged: np.ndarray | None = None,
    unless: Sequence[Region] = (),
    negligible: float = 0.0,
) -> Exceptions | None:
    """Return a rule's exceptions, or None if it does not nearly always hold.

    The rule has ``given`` values for the column in the rows that are ``judged``, outside the
    regions that are already known as ``unless``. A ``negligible`` miss is drawn like any dirt, but
    does not count against the rule.
    """
    actual = rows.X[:, column]
    weights = rows.weights * is_covered(unless, rows.X.T) * (True if judged is None else judged)
    differs = ~same(actual, given)
    broken = differs & ~(np.abs(actual - given) <= negligible)
    # A column that comes after all of the rule's may well follow its dirt, so it explains nothing.
    involved = [column, *sources]
    suspects = np.flatnonzero(~rows.before[involved].all(axis=0)).tolist()
    regions = _regions_of_breaks(rows, involved, suspects, broken, weights)
    if regions is None:
        return None
    weights = weights * is_covered(regions, rows.X.T)
    guessing = weights.sum() - np.bincount(rows.ranks[column], weights).max()
    if weights @ broken >= min(MOST_BROKEN * weights.sum(), MOST_OF_GUESSING * guessing):
        return None
    exceptions = no_exceptions([*unless, *regions])
    differs &= weights > 0
    if not differs.any():
        return exceptions
    if _are_events(rows, [k for k in suspects if k not in involved], given, broken, weights):
        return None

    # Small slips are kept as misses, to be added to the rule's value, and others as they stand.
    misses = (actual - given)[differs]
    covered = actual[weights > 0]
    spread = np.nanmedian(np.abs(covered - np.nanmedian(covered)))
    are_misses = not rows.n_levels[column] and (np.abs(misses) < spread / 4).mean() > 0.5
    cells = np.sort(misses if are_misses else actual[differs])
    cells = cells[((np.arange(N_QUANTILES) + 0.5) * len(cells) / N_QUANTILES).astype(int)]
    # Dirt in a flag is often the rule's own value for that row, and then does not show.
    shows = 1.0 if are_misses else 1 - same(given[weights > 0, None], cells).mean()
    rate = weights @ differs / weights.sum() / max(shows, MOST_OF_GUESSING)
    return exceptions | {"rate": float(rate), "cells": cells, "are_misses": bool(are_misses)}


def is_proved(
    rows: RankedRows, surprise: float, exceptions: Exceptions, n_rows: int, n_agreeing: int
) -> bool:
    """The surprise of the agreeing rows must also pay for choosing the others, and each region."""
    choices = gammaln(n_rows + 1) - gammaln(n_agreeing + 1) - gammaln(n_rows - n_agreeing + 1)
    return surprise - choices > rows.needed_surprise * (1 + len(exceptions["unless"]))


def _regions_of_breaks(
    rows: RankedRows,
    involved: list[int],
    suspects: list[int],
    broken: np.ndarray,
    weights: np.ndarray,
) -> list[Region] | None:
    """Cut out the regions in which the breaks gather. Return None if too little would be left."""
    regions: list[Region] = []
    least = weights.sum() / 3
    in_ranges = 0.0
    while weights.sum() > least and weights @ broken:
        # Many breaks can be put down only to the rule's own columns, such as to their blanks.
        are_few = weights @ broken <= 3 * MOST_BROKEN * weights.sum()
        region = _scan(rows, suspects if are_few else involved, involved[0], broken, weights)
        if region is None:
            break
        rest = weights * is_covered([region], rows.X.T)
        # With wide ranges cut out, any strong dependence would look like a rule in what is left.
        in_ranges += (1 - rest.sum() / weights.sum()) * (region[1] < region[2])
        if len(regions) == MAX_REGIONS or in_ranges > 2 * MOST_BROKEN:
            return None
        regions.append(region)
        weights = rest
    return regions if weights.sum() > least else None


def _gain(broken: np.ndarray, mass: np.ndarray, n_broken: float, total: float) -> np.ndarray:
    """Return the log-likelihood that parts of the rows gain from a higher rate of their own."""

    def likelihood(broken: np.ndarray | float, mass: np.ndarray | float) -> np.ndarray:
        share = np.clip(broken / np.maximum(mass, 1e-300), 0, 1)
        return mass * (xlogy(share, share) + xlogy(1 - share, 1 - share))

    apart = likelihood(broken, mass) + likelihood(n_broken - broken, total - mass)
    return np.where(broken * total > n_broken * mass, apart - likelihood(n_broken, total), 0.0)


def _scan(
    rows: RankedRows, scanned: Sequence[int], column: int, broken: np.ndarray, weights: np.ndarray
) -> Region | None:
    """Return the value or the range in which most breaks gather, by Kulldorff's (1997) scan."""
    best = np.log(len(scanned) / FALSE_PATTERN)
    region = None
    breaks = weights * broken
    gain = partial(_gain, n_broken=breaks.sum(), total=weights.sum())
    for k in scanned:
        ranks = rows.ranks[k]
        values = rows.values[k]
        gains = gain(np.bincount(ranks, breaks), np.bincount(ranks, weights)) - np.log(len(values))
        # Any dirty cell of the rule's own column may be a rare value; a blank is hardly ever right.
        if k == column:
            gains *= np.bincount(ranks, breaks) > np.bincount(ranks, weights) / 2
        if gains.max() > best:
            best = gains.max()
            value = float(values[gains.argmax()])
            region = k, value, value
        if k == column or rows.n_levels[k]:
            continue

        x = values[ranks]
        bins = np.where(np.isnan(x), N_BINS, rows.bins(k, N_BINS))
        sums = (np.r_[0, np.bincount(bins, w, N_BINS)[:N_BINS].cumsum()] for w in (breaks, weights))
        gains = np.triu(gain(*((running - running[:, None]).clip(0) for running in sums)), 1)
        gains -= np.log(gains.size / 2)
        if gains.max() > best:
            best = gains.max()
            first, last = np.unravel_index(gains.argmax(), gains.shape)
            low = np.nextafter(x[bins < first].max(initial=-np.inf), np.inf)
            high = np.nextafter(x[(bins >= last) & (bins < N_BINS)].min(initial=np.inf), -np.inf)
            region = k, float(low), float(high)
    return region


def gathers(cell: np.ndarray, broken: np.ndarray, weights: np.ndarray, n_tests: int) -> bool:
    """Tell whether the breaks gather in one of some numbered cells."""
    breaks = np.bincount(cell, weights * broken)
    mass = np.bincount(cell, weights)
    needed = np.log(n_tests * np.count_nonzero(mass) / FALSE_PATTERN)
    return bool(_gain(breaks, mass, breaks.sum(), mass.sum()).max() > needed)


def _are_events(
    rows: RankedRows, others: list[int], given: np.ndarray, broken: np.ndarray, weights: np.ndarray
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
