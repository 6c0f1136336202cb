"""Find the values of a numeric column that no smooth distribution could draw.

A value is *special* if it is missing, infinite or too large to compute with, or if it is a *code*:
a point mass, which repeats far more often than its neighbours. A sampler treats each special value
as a category, and the other values as *amounts*. Some codes, such as a capital gain of 0, are also
true amounts. The others are *sentinels*, such as -999, which arithmetic must skip.
"""

import numpy as np
from scipy.special import pdtrc

MAX_SIZE = 1e150  # the square of a larger number overflows
MAX_EXTREME = 64  # distinct numbers past that size, each of which becomes a category
MAX_CODES = 12  # each costs a category; any others are still drawn only as themselves
CHANCE = 1e-3  # that a column without codes is given one
CHANCE_REPEATS = 0.02  # expected of a value whose neighbours never repeat
STANDS_OUT = 3  # times the repeats of nearby values; heaps at round numbers resemble each other


def reach(values: np.ndarray) -> float:
    """Return how far apart two of a column's sorted, distinct values may be and count as near."""
    # Half of the interquartile range, but always enough to reach the next value of a grid.
    low, high = np.quantile(values, [0.25, 0.75], method="nearest")
    return max(high / 2 - low / 2, 1.5 * float(np.median(np.diff(values))))


@np.errstate(over="ignore")
def are_codes(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Mark the finite, distinct values that repeat far more often than any value near them.

    Repeats are taken as Poisson, so a code is found at any share of the rows once it has been
    seen a handful of times.
    """
    repeats = counts - 1
    near = reach(values)
    first = np.searchsorted(values, values - near)
    last = np.searchsorted(values, values + near, side="right")
    commonest = np.argsort(-counts, kind="stable")[: min(4 * MAX_CODES, np.count_nonzero(repeats))]
    nearby = [
        max(repeats[first[k] : k].max(initial=0), repeats[k + 1 : last[k]].max(initial=0))
        for k in commonest
    ]
    usual = STANDS_OUT * np.maximum(nearby, np.median(repeats) / 4) + CHANCE_REPEATS
    # The chance of so many repeats, with Bonferroni's correction for the number of values.
    stands_out = pdtrc(repeats[commonest] - 1, usual) < CHANCE / len(values)
    codes = np.zeros(len(values), dtype=bool)
    codes[commonest[stands_out][:MAX_CODES]] = True
    return codes


def special_values(x: np.ndarray, most_as_category: int) -> tuple[np.ndarray, bool]:
    """Return a numeric column's special values, and whether it has any amounts.

    If it has at most ``most_as_category`` values, and they repeat, they are all special.
    """
    values, counts = np.unique(x, return_counts=True)
    special = ~np.isfinite(values)
    finite = np.flatnonzero(~special)
    if len(finite) <= 1 or len(finite) <= min(most_as_category, len(x) / 4):
        return values, False
    special[finite] = are_codes(values[finite], counts[finite])
    # Arithmetic overflows on these, such as the largest float that nan_to_num puts for infinity.
    extreme = ~special & (np.abs(values) > MAX_SIZE)
    plain = values[~special & ~extreme]
    if len(plain) and np.ptp(plain) < 1 / MAX_SIZE:  # whose variance would underflow
        extreme = ~special
    if extreme.sum() > MAX_EXTREME:
        raise ValueError(
            f"A column holds many numbers as extreme as {values[extreme][-1]:.3g}, from which no "
            "sampler can learn. Rescale it, or use sampler='marginal'."
        )
    special |= extreme
    return (values[special], True) if (~special).sum() > 1 else (values, False)


@np.errstate(over="ignore", invalid="ignore")
def marks_among(codes: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Return the sentinels: codes far outside the amounts' range, or negative where none is.

    Zero is always an amount, and so is a cap at the end of the range.
    """
    low = amounts.min()
    distance = np.abs(codes - codes.clip(low, amounts.max()))
    apart = distance > np.ptp(np.quantile(amounts, [0.1, 0.9]))
    return codes[np.isfinite(codes) & (codes != 0) & (apart | ((codes < 0) & (low >= 0)))]
