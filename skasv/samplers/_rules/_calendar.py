"""The parts of a date that other columns follow, such as its weekday or its month.

No smooth function of a timestamp shows a weekly pattern. So each part that matters is given to the
sampler as a categorical helper column. A column that counts days, months or hours gets its place in
the week, the year or the day in the same way.
"""

from typing import TypedDict

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from ..._table import utc_offsets
from ._evidence import FALSE_RULE

DAY = 86_400
# Coarse parts come first, since a move to the right weekday seldom leaves the month.
DATE_PARTS = {"month": 12, "day": 31, "weekday": 7, "hour": 24}
CYCLES = {"of days": 7, "of months": 12, "of hours": 24}  # in a column that counts them
N_VALUES = DATE_PARTS | CYCLES
LEAST_TURNS = 8  # of a cycle, so that a trend cannot pass for one
LAST_SECOND = 2.5e11  # near the year 9999, where Python's calendar ends


class CalendarPart(TypedDict):
    """The ``helper`` column holds a ``part`` of the ``date`` column, in its time ``zone``."""

    date: int
    part: str
    zone: str | None
    helper: int


def calendar_part(rule: CalendarPart, seconds: np.ndarray) -> np.ndarray:
    """Return a part of each date in its own time zone, from 0; a missing date gets the last."""
    local = np.nan_to_num(seconds).clip(-LAST_SECOND / 5, LAST_SECOND)
    if rule["zone"]:
        local = local + utc_offsets(local.ravel(), rule["zone"]).reshape(local.shape)
    days = (local // DAY).astype(np.int64).astype("datetime64[D]")
    if rule["part"] in CYCLES:
        part = local // 1 % CYCLES[rule["part"]]
    elif rule["part"] == "hour":
        part = local % DAY // 3600
    elif rule["part"] == "weekday":
        part = (days.astype(np.int64) + 3) % 7
    else:
        months = days.astype("datetime64[M]")
        part = months.astype(np.int64) % 12 if rule["part"] == "month" else days - months
    return np.where(np.abs(seconds) < LAST_SECOND, part.astype(float), N_VALUES[rule["part"]])


def learn_calendar(
    X: np.ndarray, dates: dict[int, str | None], counters: list[int], n_rows: float
) -> list[CalendarPart]:
    """Keep the parts among whose values some other column differs (Kruskal and Wallis's test).

    ``counters`` are other columns of whole numbers.
    """
    others = np.array([k for k in range(X.shape[1]) if k not in dates], dtype=np.intp)
    counters = [
        k for k in counters if len(np.unique(X[:, k])) >= LEAST_TURNS * min(CYCLES.values())
    ]
    if not (dates or counters) or not len(others):
        return []
    ranks = _standardised(rankdata(np.nan_to_num(X[:, others], nan=np.inf), axis=0))
    kept: list[CalendarPart] = []

    def chance(rule: CalendarPart, x: np.ndarray, scores: np.ndarray, evidence: float) -> float:
        part = np.unique(calendar_part(rule, x), return_inverse=True)[1]
        counts = np.bincount(part)
        sums = (part == np.arange(len(counts))[:, None]) @ scores
        statistic = (sums**2 / counts[:, None]).sum(axis=0).max() * min(1, evidence / len(x))
        return chdtrc(len(counts) - 1, statistic) if len(counts) > 1 else 1.0

    for column, zone in dates.items():
        parts = (CalendarPart(date=column, part=name, zone=zone, helper=0) for name in DATE_PARTS)
        kept += [
            part
            for part in parts
            if chance(part, X[:, column], ranks, n_rows) < FALSE_RULE / len(others)
        ]
    for column in counters:
        present = np.flatnonzero(np.isfinite(X[:, column]))
        order = present[np.argsort(X[present, column], kind="stable")]
        x, first, counts = np.unique(X[order, column], return_index=True, return_counts=True)
        # Each value counts once, or the effects of a hundred shops would seem to have a cycle.
        means = _standardised(np.add.reduceat(ranks[order], first) / counts[:, None])
        names = [name for name, period in CYCLES.items() if len(x) >= LEAST_TURNS * period]
        cycles = [CalendarPart(date=column, part=name, zone=None, helper=0) for name in names]
        chances = [chance(rule, x, means, n_rows) for rule in cycles]
        if min(chances, default=1) < FALSE_RULE / len(others):
            kept.append(cycles[int(np.argmin(chances))])
    for place, part in enumerate(kept):
        part["helper"] = X.shape[1] + place
    return kept


def _standardised(cells: np.ndarray) -> np.ndarray:
    return (cells - cells.mean(axis=0)) / cells.std(axis=0).clip(1e-9)
