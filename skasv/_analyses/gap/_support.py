"""Whether the reference has rows wherever the other table does."""

import numpy as np
from scipy.spatial.distance import cdist

from ..._statistics._basis import filled, standardised
from ..._statistics._range import learn_range, outside_range
from ..._table import Rows

# A shift of one standard deviation, which weights can still handle, leaves about 3% outside.
MAX_SHARE_OUTSIDE = 0.1
MAX_ROWS_COMPARED = 1000  # enough to measure a share to within 1%
NEAR_QUANTILE = 0.99  # of the reference's own distances; the largest could be one outlier's
MAX_COLUMNS_NAMED = 5


def describe_missing_support(reference: Rows, other: Rows, seed: int) -> str | None:
    """Return a warning if many rows of the other table lie where the reference has none."""
    is_number = reference.table.n_levels == 0
    beyond = outside_range(learn_range(reference.codes, reference.table.n_levels), other.codes, 0)
    # A like table also passes the ends of a range, or shows a level for the first time, now and
    # then. The share of rows that hold a level of their own tells how often (Good, 1953).
    by_chance = [
        2 if number else (np.unique(column, return_counts=True)[1] == 1).sum()
        for column, number in zip(reference.codes.T, is_number, strict=True)
    ]
    excess = beyond.mean(axis=0) - np.array(by_chance) / len(reference)
    # Few rows measure a share roughly, so allow it three standard errors.
    n_rows = min(len(reference), len(other))
    most = MAX_SHARE_OUTSIDE + 3 * np.sqrt(MAX_SHARE_OUTSIDE / n_rows)
    columns = [k for k in np.argsort(-excess, kind="stable") if excess[k] > most]
    if columns:
        names = [reference.table.columns[k]["name"] for k in columns[:MAX_COLUMNS_NAMED]]
        share, where = beyond[:, columns].any(axis=1).mean(), f"in the columns {names}"
    else:
        share = _share_far(reference.codes[:, is_number], other.codes[:, is_number], seed)
        where = "in the combination of their numbers"
        most += 4 / len(reference)  # what passes the furthest of the held-out half, twice over
    if not columns and share <= most:
        return None
    return (
        f"{share:.0%} of the rows of X_other lie where X_reference has none, {where}. How the gap "
        "is split rests on extrapolation there, which its uncertainty may not cover. Use the "
        "wider table as the reference, or keep only the rows in the range of both."
    )


def _share_far(reference: np.ndarray, other: np.ndarray, seed: int) -> float:
    """Return the share of rows that are further from the reference than its own held-out rows."""
    if not reference.shape[1]:
        return 0.0
    rng = np.random.default_rng(seed)
    reference = reference[rng.permutation(len(reference))[: 2 * MAX_ROWS_COMPARED]]
    other = other[rng.permutation(len(other))[:MAX_ROWS_COMPARED]]
    both = standardised(np.column_stack([filled(c) for c in np.vstack([reference, other]).T]))
    n_kept = len(reference) // 2
    both -= both[:n_kept].mean(axis=0)
    # Mahalanobis distances, so that a broken correlation counts. The ridge is what so few rows
    # leave unknown of a covariance.
    variances, axes = np.linalg.eigh(both[:n_kept].T @ both[:n_kept] / n_kept)
    both = both @ (axes / np.sqrt(variances.clip(0) + len(axes) / n_kept))
    nearest = cdist(both[n_kept:], both[:n_kept]).min(axis=1)
    held_out, theirs = np.split(nearest, [len(reference) - n_kept])
    return float((theirs > np.quantile(held_out, NEAR_QUANTILE) + 1e-9).mean())
