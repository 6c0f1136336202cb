"""Columns with many levels: common levels stay themselves, and rare ones share buckets."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

MAX_BUCKETS = 64  # each costs a parameter in every component; the rules keep nested levels apart
MIN_ROWS_TO_PLACE = 4  # a rarer level, such as an identifier, tells nothing that generalises


def level_mass(levels: np.ndarray, weights: np.ndarray, n_levels: int) -> np.ndarray:
    """Return the weight of each level. Where many were seen only once, those are rounded.

    Exact weights would tell which name goes with which address, and so keep whole rows. Rounding
    to a fourth root of two changes none by more than 9%.
    """
    mass = np.bincount(levels, weights, n_levels)
    is_single = (np.bincount(levels, minlength=n_levels) == 1) & (mass > 0)
    if is_single.sum() > MAX_BUCKETS:
        usual = np.median(mass[is_single])
        mass[is_single] = usual * 2 ** (np.rint(4 * np.log2(mass[is_single] / usual)) / 4)
    return mass


def learn_buckets(
    levels: np.ndarray, n_levels: int, weights: np.ndarray, profile: np.ndarray
) -> dict[str, Any]:
    """Assign levels to buckets. Rare levels go with those whose rows have a similar ``profile``."""
    mass = level_mass(levels, weights, n_levels)
    counts = np.bincount(levels, minlength=n_levels)
    seen = np.flatnonzero(counts)
    seen = seen[np.argsort(-mass[seen], kind="stable")]
    if len(seen) <= MAX_BUCKETS:
        parts = [seen[k : k + 1] for k in range(len(seen))]
    else:
        common = mass >= max(mass.sum() / MAX_BUCKETS, MIN_ROWS_TO_PLACE)
        n_common = min(MAX_BUCKETS // 2, int(common.sum()))
        rare = seen[n_common:]
        placed = counts[rare] >= MIN_ROWS_TO_PLACE
        rows = np.arange(len(levels))
        member = sparse.csr_array((weights, (levels, rows)), (n_levels, len(rows)))
        means = member @ profile / mass.clip(1e-12)[:, None]
        parts = [seen[k : k + 1] for k in range(n_common)] + [rare[~placed]]
        parts += _halve(rare[placed], means, MAX_BUCKETS - len(parts))
        parts = [part for part in parts if len(part)]
    bucket_of = np.full(n_levels + 1, -1)  # the last entry answers for the unseen level, -1
    for bucket, part in enumerate(parts):
        bucket_of[part] = bucket
    # Bucket b's members fill (b, b + 1] in proportion to their mass.
    cumulative = [b + np.cumsum(mass[part]) / mass[part].sum() for b, part in enumerate(parts)]
    return {
        "bucket_of": bucket_of,
        "members": np.concatenate(parts),
        "cumulative": np.concatenate(cumulative),
        "n_buckets": len(parts),
    }


def _halve(levels: np.ndarray, means: np.ndarray, n_parts: int) -> list[np.ndarray]:
    """Keep cutting the most spread-out part across its main axis."""
    parts = [levels]
    while len(levels) and len(parts) < n_parts:
        centred = [means[part] - means[part].mean(axis=0) for part in parts]
        widest = int(np.argmax([(c**2).sum() for c in centred]))
        side = main_axis(centred[widest]) > 0
        if side.all() or not side.any():
            break
        parts[widest : widest + 1] = parts[widest][side], parts[widest][~side]
    return parts


def main_axis(centred: np.ndarray) -> np.ndarray:
    """Project rows on their first principal axis, with a sign that rounding cannot flip."""
    reference = np.cos(np.arange(centred.shape[1]))
    direction = eigh(centred.T @ centred, subset_by_index=[len(reference) - 1] * 2)[1][:, 0]
    return centred @ (direction if direction @ reference >= 0 else -direction)


def is_shared(buckets: dict[str, Any]) -> bool:
    """Tell whether some bucket has several levels, so that a draw needs more noise."""
    return len(buckets["members"]) > buckets["n_buckets"]


def draw_levels(buckets: dict[str, Any], bucket: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    return buckets["members"][np.searchsorted(buckets["cumulative"][:-1], bucket + uniform)]
