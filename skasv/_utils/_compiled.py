"""Small pieces of the compiled samplers. Importing this imports numba, so do it on first use."""

import numpy as np
from numba import njit

# For functions that allocate nothing. Without reference counts, passing arrays around is free.
kernel = njit(  # type: ignore[call-overload]
    cache=True,
    nogil=True,
    error_model="numpy",
    fastmath={"reassoc", "contract"},
    _nrt=False,
    forceinline=True,
)


@njit(cache=True, nogil=True, inline="always")
def count_below(array: np.ndarray, start: int, size: int, x: float) -> int:
    """Count the entries below ``x`` in a sorted stretch of an array, without unsure branches."""
    if size <= 0:
        return 0
    at, left = np.uint64(start), np.uint64(size)
    while left > 1:
        half = left >> np.uint64(1)
        at += half * np.uint64(array[at + half - np.uint64(1)] < x)
        left -= half
    return np.int64(at) - start + (array[at] < x)


@njit(cache=True, nogil=True, inline="always")
def fresh_uniform(u: float, salt: int) -> float:
    """Return a uniform number that is a function of ``u`` and ``salt``, by SplitMix64."""
    z = np.uint64(u * 2.0**53) + np.uint64(salt + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64(z >> np.uint64(32)) + 0.5) / 2.0**32
