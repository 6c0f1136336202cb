"""The one standard of proof for all rules."""

import numpy as np

FALSE_RULE = 1e-4  # the chance that a table of unrelated columns is given a rule of one kind
N_SCREENED = 256  # rows that rule out nearly all candidates, before all rows test the rest


def needed_surprise(n_columns: int) -> float:
    """Return minus the log-probability that a rule must reach, among all pairs of columns."""
    return float(np.log(n_columns**2 / FALSE_RULE))


def same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare codes, where NaN equals NaN."""
    return (first == second) | ((first != first) & (second != second))
