"""Cut work into pieces of bounded size."""

from collections.abc import Iterator, Sequence

import numpy as np

BATCH_CELLS = 2**21  # 16 MB of float64: enough to hide the cost of a call, and little memory
PIECE_EVALS = 2**17  # the most evaluations in one piece of work, which bounds its memory
MAX_RESULT_CELLS = 2**27  # a gigabyte: the most that one array of a result may hold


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
