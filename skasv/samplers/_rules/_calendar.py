"""The parts of a date that other columns follow, such as its weekday."""

from typing import Any

import numpy as np
from scipy.stats import chi2, rankdata

from ..._table import utc_offsets
from ._chance import FALSE_RULE

DAY = 86_400
# Coarse parts come first, since a move to the right weekday seldom leaves the month.
N_VALUES = {"month": 12, "day": 31, "weekday": 7, "hour": 24}
LAST_SECOND = 2.5e11  # near the year 9999, where Python's calendar ends


def calendar_part(rule: dict[str, Any], seconds: np.ndarray) -> np.ndarray:
    """Return a part of each date in its own time zone, from 0; a missing date gets the last."""
    local = np.nan_to_num(seconds).clip(-LAST_SECOND / 5, LAST_SECOND)
    if rule["zone"]:
        local = local + utc_offsets(local.ravel(), rule["zone"]).reshape(local.shape)
    days = (local // DAY).astype(np.int64).astype("datetime64[D]")
    if rule["part"] == "hour":
        part = local % DAY // 3600
    elif rule["part"] == "weekday":
        part = (days.astype(np.int64) + 3) % 7
    else:
        months = days.astype("datetime64[M]")
        part = months.astype(np.int64) % 12 if rule["part"] == "month" else days - months
    return np.where(np.isnan(seconds), N_VALUES[rule["part"]], part.astype(float))


def learn_calendar(
    X: np.ndarray, dates: dict[int, str | None], n_rows: float
) -> list[dict[str, Any]]:
    """Keep the parts among whose values some other column differs (Kruskal and Wallis's test)."""
    others = [k for k in range(X.shape[1]) if k not in dates]
    if not dates or not others:
        return []
    ranks = rankdata(np.nan_to_num(X[:, others], nan=np.inf), axis=0)
    ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0).clip(1e-9)
    found = []
    for column, zone in dates.items():
        for name in N_VALUES:
            rule = {"date": column, "part": name, "zone": zone}
            part = np.unique(calendar_part(rule, X[:, column]), return_inverse=True)[1]
            counts = np.bincount(part)
            sums = (part == np.arange(len(counts))[:, None]) @ ranks
            statistic = (sums**2 / counts[:, None]).sum(axis=0).max() * n_rows / len(X)
            if len(counts) > 1 and chi2.sf(statistic, len(counts) - 1) < FALSE_RULE / len(others):
                found.append(rule)
    return found
