"""Refuse a request before any work is done, if it would take too much memory or time."""

from .._utils._batches import MAX_RESULT_CELLS

MAX_PAIRED_FEATURES = 200  # for work on every pair of features, of which there are then 20,000


def check_width(n_features: int, what: str, advice: str = "") -> None:
    """Refuse too many features for an analysis whose cost grows as the square of their number."""
    if n_features > MAX_PAIRED_FEATURES:
        raise ValueError(
            f"{what} takes at most {MAX_PAIRED_FEATURES} features, as its cost grows with their "
            f"square; got {n_features}. Merge columns with `groups`. {advice}".strip()
        )


def check_result_size(n_rows: int, row_cells: int, what: str) -> None:
    """Refuse too many rows for a result that holds ``row_cells`` numbers for each."""
    if n_rows * row_cells > MAX_RESULT_CELLS:
        raise ValueError(
            f"{what} would take gigabytes for {n_rows:,} rows. Pass at most "
            f"{MAX_RESULT_CELLS // row_cells:,} rows in a call, or merge columns with `groups`."
        )
