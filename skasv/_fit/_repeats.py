"""Tell rows that repeat one another from rows that agree by chance.

Two rows of coin flips are often equal, and each is still evidence. Two rows with the same height
to six digits are the same person, and count once.
"""

import numpy as np

from .._utils._noise import content_keys

HEAP = 10
RARE_BY_CHANCE = 0.1  # a tie is a repeat if chance would give fewer equal rows than this
FEWEST_VALUES = 20  # fewer uneven values, such as doses, are more likely levels than individuals


def effective_rows(codes: np.ndarray, weights: np.ndarray) -> float:
    """Return Kish's effective sample size, with the repeats of a row counted once."""
    group, by_chance = _equal_rows(codes)
    # Where equal rows are to be expected, whole weights are counts of separate rows.
    counted = by_chance & bool((weights == np.round(weights)).all())
    counts = np.where(by_chance, 1, 1 / np.bincount(group)[group]) * np.where(counted, weights, 1)
    shares, most = np.where(counted, 1, weights), counts.max()
    shares, counts = shares / shares.max(), counts / most  # so that huge weights do not overflow
    with np.errstate(over="ignore"):
        return float(min((counts @ shares) ** 2 / (counts @ shares**2) * most, 2**53))


def find_units(codes: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Number the rows so that those of one individual share a number.

    They are found as repeats of whole rows, or of one column's value, whichever merges most.
    """
    group, by_chance = _equal_rows(codes)
    found = [_numbered(group, by_chance)]
    found += [_equal_cells(column) for column in codes.T[n_levels == 0]]
    return min(found, key=np.max)


def _numbered(group: np.ndarray, alone: np.ndarray) -> np.ndarray:
    return np.unique(np.where(alone, -1 - np.arange(len(group)), group), return_inverse=True)[1]


def _equal_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group equal rows, and mark those that independent columns would also have made equal."""
    log_expected = np.full(len(codes), np.log(len(codes)))
    for column in codes.T:
        _, value, counts = np.unique(column, return_inverse=True, return_counts=True)
        log_expected += np.log(counts / len(codes))[value]
        if log_expected.max() < np.log(RARE_BY_CHANCE):  # more columns can only lower it
            break
    group = np.unique(content_keys(codes, 0), return_inverse=True)[1]
    return group, log_expected >= np.log(RARE_BY_CHANCE)


def _equal_cells(column: np.ndarray) -> np.ndarray:
    """Group equal numbers, if the column leaves so much of its grid empty that ties are no luck."""
    values, group, counts = np.unique(column, return_inverse=True, return_counts=True)
    gaps = np.diff(values[np.isfinite(values)])
    gaps = gaps[gaps > 1e-9 * np.median(gaps)] if len(gaps) else gaps  # not those from rounding
    if len(gaps) + 1 < FEWEST_VALUES or gaps.min() / np.median(gaps) >= RARE_BY_CHANCE:
        return np.arange(len(column))
    heaped = (counts > HEAP * np.median(counts)) | ~np.isfinite(values)
    return _numbered(group, heaped[group])
