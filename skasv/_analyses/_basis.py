"""A table's columns as the terms of a flexible linear regression."""

import numpy as np

# A piecewise-linear curve with more bends than this gains little, as its error falls with their
# square.
MAX_BENDS = 9
# A regression with a term for every 20 rows has about 5% more variance than the best one.
ROWS_PER_TERM = 20
MAX_FACTOR = 3  # standard deviations; the product of two outliers would decide a whole fit
MAX_PAIRS = 66  # all pairs of twelve columns; more are slow, and left to trees


def filled(column: np.ndarray) -> np.ndarray:
    """Return numbers with the median in place of those that are missing or infinite."""
    present = np.isfinite(column)
    return np.where(present, column, np.median(column[present]) if present.any() else 0.0)


def standardised(terms: np.ndarray) -> np.ndarray:
    """Centre and scale each column. A constant one becomes zero."""
    varies = np.ptp(terms, axis=0) > 0
    centred = (terms - terms.mean(axis=0)) * varies
    return centred / np.where(varies, centred.std(axis=0), 1)


def bends_for(n_rows: int, n_numbers: int) -> int:
    """Return how many bends the rows can afford in each of so many numeric columns."""
    return int(np.clip(n_rows // (ROWS_PER_TERM * max(1, n_numbers)) - 1, 0, MAX_BENDS))


def curve_terms(column: np.ndarray, n_bends: int, n_leading: int | None = None) -> np.ndarray:
    """Return a line, its bends, and a flag for missing values if there are any.

    The bends are at quantiles of the first ``n_leading`` rows, or of all.
    """
    numbers = filled(column)
    leading = numbers[:n_leading]
    knots = np.unique(np.quantile(leading, np.linspace(0, 1, n_bends + 2)[1:-1], method="lower"))
    knots = knots[(knots > leading.min()) & (knots < leading.max())]
    flags = [] if np.isfinite(column).all() else [~np.isfinite(column)]
    return np.column_stack([numbers, (numbers[:, None] - knots).clip(0), *flags])


def level_terms(column: np.ndarray, most: int) -> np.ndarray:
    """Return a flag for each of the ``most`` commonest values, but never for all of them."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: min(most, len(counts) - 1)]
    return (level[:, None] == commonest).astype(float)


def pair_terms(codes: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Return the products of all pairs of numbers and flags, or none if the rows are too few."""
    columns = np.flatnonzero(n_levels <= 2)
    first, second = np.triu_indices(len(columns), 1)
    if not 0 < len(first) <= min(MAX_PAIRS, len(codes) // ROWS_PER_TERM):
        return np.empty((len(codes), 0))
    factors = standardised(np.column_stack([filled(codes[:, k]) for k in columns]))
    factors = factors.clip(-MAX_FACTOR, MAX_FACTOR)
    return factors[:, first] * factors[:, second]


def closeness(terms: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each term's largest correlation with a target, in absolute value."""
    return np.abs(standardised(terms).T @ standardised(targets)).max(axis=1) / len(terms)
