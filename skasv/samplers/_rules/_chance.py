"""The one standard of proof for all rules."""

import math

import numpy as np

FALSE_RULE = 1e-4  # the chance that a table of unrelated columns is given a rule of one kind
N_SCREENED = 256  # rows that rule out nearly all candidates, before all rows test the rest


def needed_surprise(n_columns: int) -> float:
    """Return minus the log-probability that a rule must reach, among all pairs of columns."""
    return float(np.log(n_columns**2 / FALSE_RULE))


def same(first: np.ndarray, second: np.ndarray | float) -> np.ndarray:
    """Compare codes, where NaN equals NaN."""
    return (first == second) | ((first != first) & (second != second))


def roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits in an interval, as a person would have set it."""
    if low <= 0 <= high:
        return 0.0
    middle = low / 2 + high / 2
    rounded = (float(f"{middle:.{digits}e}") for digits in range(17))
    return next((number for number in rounded if low <= number <= high), middle)


def threshold(below: float, above: float) -> float:
    """Return a round number that ``below`` does not exceed, and ``above`` does."""
    if above == np.inf:  # any finite cell goes with the finite side
        return float(np.finfo(float).max)
    return below if below == -np.inf else min(roundest(below, above), math.nextafter(above, below))
