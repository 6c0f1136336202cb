"""Cut work into pieces of bounded size, which suit the processor's cache."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

BATCH_CELLS = 2**21  # 16 MB of float64: enough to hide the cost of a call, and little memory
PIECE_EVALS = 2**17  # the most evaluations in one piece of work, which bounds its memory
MAX_RESULT_CELLS = 2**27  # a gigabyte: the most that one array of a result may hold
CACHE_LINE = 64  # bytes


def batches(n_items: int, size: int) -> Iterator[slice]:
    """Cut a range into the fewest near-equal slices of at most ``size``."""
    n_batches = -(-n_items // max(1, size))
    for k in range(n_batches):
        yield slice(k * n_items // n_batches, (k + 1) * n_items // n_batches)


def join_rows(
    indices: Sequence[np.ndarray], results: Sequence[Sequence[np.ndarray]]
) -> list[np.ndarray]:
    """Join the arrays that were computed for some rows each, and put the rows back in order."""
    in_order = np.argsort(np.concatenate(indices))
    return [np.concatenate(arrays)[in_order] for arrays in zip(*results, strict=True)]


def aligned(values: np.ndarray | float, shape: tuple[int, ...]) -> np.ndarray:
    """Return ``values`` broadcast into a new float32 array that starts on a cache line.

    numpy's own arrays may not, and vector instructions that straddle two lines are far slower.
    """
    n_bytes = 4 * math.prod(shape)
    memory = np.empty(n_bytes + CACHE_LINE, dtype=np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    array = memory[start : start + n_bytes].view(np.float32).reshape(shape)
    array[...] = values
    return array
