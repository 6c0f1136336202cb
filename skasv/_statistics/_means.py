"""Weighted means over independent rows, and their standard errors."""

import numpy as np


def effective_size(weights: np.ndarray) -> float:
    """Return the number of equal rows whose mean is as precise (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def mean_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average along the first axis. The error is NaN for a single row.

    The weights are those of a survey: a heavy row stands for more of the population, and is still
    one observation. So their scale does not matter.
    """
    shares = weights / weights.sum()
    mean = shares @ values
    n_rows = len(values)
    if n_rows == 1:
        return mean, np.full_like(mean, np.nan)
    return mean, np.sqrt(shares**2 @ (values - mean) ** 2 * n_rows / (n_rows - 1))
