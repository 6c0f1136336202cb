"""Cut work into pieces of bounded size."""

from collections.abc import Iterator

BATCH_CELLS = 2**21  # 16 MB of float64: enough to hide the cost of a call, and little memory
PIECE_EVALS = 2**17  # the most evaluations in one piece of work, which bounds its memory


def batches(n_items: int, size: int) -> Iterator[slice]:
    """Cut a range into the fewest near-equal slices of at most ``size``."""
    n_batches = -(-n_items // max(1, size))
    for k in range(n_batches):
        yield slice(k * n_items // n_batches, (k + 1) * n_items // n_batches)
