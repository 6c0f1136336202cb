"""A compiled pass that completes rows with drawn cells and drops the repeats.

With categories and counts, many draws give the same row, which the model need see only once. The
repeats are found with a hash table. numba is slow to import, so import this module only when it is
needed.
"""

import numpy as np
from numba import types

from .._utils._compiled import compiler

# Odd multipliers with well-mixed bits, from SplitMix64 (Steele, Lea and Flood, 2014).
_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIX = np.uint64(0xBF58476D1CE4E5B9)
_HALF = np.uint64(32)


def _any_array(dtype: types.Type, ndim: int) -> types.Array:
    """One compiled version serves all strides."""
    return types.Array(dtype, ndim, "A", readonly=True)


_ARGUMENTS = (
    _any_array(types.int64, 1),
    _any_array(types.uint64, 2),
    _any_array(types.boolean, 3),
    _any_array(types.uint64, 4),
)


@compiler(_ARGUMENTS)
def distinct_completions(
    index: np.ndarray, codes: np.ndarray, known: np.ndarray, draws: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct completions, the ``index`` of each, and each draw's place among them.

    Cells are the bits of their codes, so that NaN equals itself. Completions of different rows
    are never merged, since equal codes can stand for different known cells.
    """
    n_rows, n_masks, n_draws, n_columns = draws.shape
    total = n_rows * n_masks * n_draws
    cells = np.empty((total, n_columns), dtype=np.uint64)
    source_row = np.empty(total, dtype=np.int64)
    place = np.empty(total, dtype=np.int64)
    n_slots = 1
    while n_slots < 2 * total:  # a hash table that is at most half full
        n_slots *= 2
    slots = np.full(n_slots, -1, dtype=np.int32)
    n_kept = done = 0
    for row in range(n_rows):
        for mask in range(n_masks):
            for draw in range(n_draws):
                key = np.uint64(index[row]) * _STEP
                for k in range(n_columns):
                    cell = codes[row, k] if known[row, mask, k] else draws[row, mask, draw, k]
                    cells[n_kept, k] = cell
                    key = (key ^ cell ^ cell >> _HALF) * _MIX
                slot = np.int64((key ^ key >> _HALF) * _STEP >> _HALF) & (n_slots - 1)
                while slots[slot] >= 0:
                    other = slots[slot]
                    same = source_row[other] == index[row]
                    for k in range(n_columns):
                        same &= cells[other, k] == cells[n_kept, k]
                    if same:
                        break
                    slot = (slot + 1) & (n_slots - 1)
                if slots[slot] < 0:
                    slots[slot] = n_kept
                    source_row[n_kept] = index[row]
                    n_kept += 1
                place[done] = slots[slot]
                done += 1
    return cells[:n_kept], source_row[:n_kept], place
