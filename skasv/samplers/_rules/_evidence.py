"""The training rows as the searches for rules see them, and the standard of proof for a rule.

Evidence is measured as *surprise*: minus the log-probability that unrelated columns would agree as
well as these do. A rule is kept only if its surprise survives a Bonferroni correction for all the
pairs of columns that could have been tried.
"""

import math

import numpy as np

from .._base import Training

FALSE_RULE = 1e-4  # the chance that a table of unrelated columns is given a rule of one kind
N_SCREENED = 256  # rows that rule out nearly all candidates, before all rows test the rest


class RankedRows:
    """The training rows, with each cell's rank among the distinct values of its column.

    Attributes
    ----------
    X, n_levels, weights, before
        As in ``Training``.
    row_groups : int ndarray of shape (n_rows,)
        Rows that belong together share a number. The numbers are shuffled, so that sorting or
        splitting by them is as good as doing so at random.
    sentinels : dict of int to ndarray
        The numbers that stand for no amount in each column, such as -999.
    empty : bool ndarray of shape (n_columns, n_rows)
        The cells that are missing or sentinels.
    values : tuple of ndarray
        Each column's distinct values, in order. ``sizes`` counts them.
    ranks : int ndarray of shape (n_columns, n_rows)
        Each cell's place in ``values``.
    """

    def __init__(self, training: Training, n_columns: int, sentinels: dict[int, np.ndarray]):
        self.X = training.X[:, :n_columns]
        self.n_levels = training.n_levels[:n_columns]
        self.before = training.before[:n_columns, :n_columns]
        self.weights = training.weights
        shuffled = np.random.default_rng(0).permutation(training.entities.max() + 1)
        self.row_groups = shuffled[training.entities]
        self.sentinels = sentinels
        self.empty = np.isnan(self.X.T)
        for k, numbers in sentinels.items():
            self.empty[k] |= np.isin(self.X[:, k], numbers)
        self.values, ranks = zip(
            *(np.unique(x, return_inverse=True) for x in self.X.T), strict=True
        )
        self.ranks = np.array(ranks)
        self.sizes = np.array([len(values) for values in self.values])

    @property
    def needed_surprise(self) -> float:
        return float(np.log(len(self.sizes) ** 2 / FALSE_RULE))

    def bins(self, k: int, n_bins: int) -> np.ndarray:
        return in_bins(self.ranks[k], n_bins)

    def is_label(self, k: int) -> bool:
        """Tell whether a column could name things: it holds levels or whole numbers."""
        finite = self.values[k][np.isfinite(self.values[k])]
        return bool(self.n_levels[k] or (finite % 1 == 0).all())

    def folds(self, n_folds: int) -> np.ndarray:
        """Return each row's fold for cross-validation. Rows that belong together share one."""
        return self.row_groups % n_folds


def in_bins(ranks: np.ndarray, n_bins: int) -> np.ndarray:
    """Return the ranks, or if there are more than ``n_bins``, their ranges of about equal mass."""
    counts = np.bincount(ranks)
    if len(counts) <= n_bins:
        return ranks
    return ((np.cumsum(counts) - counts) * n_bins // len(ranks))[ranks]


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
    if below == -np.inf:
        return below
    return min(roundest(below, above), math.nextafter(above, below))
