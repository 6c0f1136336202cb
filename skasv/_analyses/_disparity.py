"""Each group's mean ASV, from the model's outputs on the real rows and with no sampler.

With the resolving features R first and the sensitive ones next, a group's mean ASV is

    E[f - E(f | R) | group] = E[(G - E(G | R)) (f - E(f | R))] / P(group),

where G marks the group's rows. The product of the two residuals is doubly robust: its bias is the
product of the errors of the two regressions (Robinson, 1988; Chernozhukov et al., 2018).
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata

from .._results._display import format_value
from .._table import Rows
from ._adjust import Adjustment

MIN_GROUP_ROWS = 20  # the mean of fewer skewed outputs is too far from normal to test
MAX_VALUES_AS_GROUPS = 10  # a scale from 1 to 10 still has one group for each value


class Disparity(NamedTuple):
    """One group's mean ASV and its errors, for each output.

    ``overlap`` is the share of the variance of G that R leaves unexplained, and ``n_compared``
    counts the group's rows that have others like them.
    """

    values: np.ndarray
    std_errors: np.ndarray
    uncertainty: np.ndarray
    overlap: float
    n_compared: int


class Contrast:
    """Compares one group's rows with all rows that have the same resolving features."""

    def __init__(self, adjustment: Adjustment, members: np.ndarray):
        n_rows = len(adjustment.strata)
        self.adjustment, self.inside = adjustment, np.zeros((n_rows, 1))
        self.inside[members] = 1
        self.n_compared = int(adjustment.comparable[members].sum())
        self.plain = self.refined = adjustment.residuals(self.inside)
        if self.n_compared >= MIN_GROUP_ROWS:
            self.refined = adjustment.refined_residuals(self.inside)

    def disparity(self, plain: np.ndarray, refined: np.ndarray) -> Disparity:
        """Estimate the mean ASVs from the outputs' residuals, before and after the trees."""
        if not self.n_compared:
            unknown = np.full(plain.shape[1], np.nan)
            return Disparity(unknown, unknown, unknown, 0.0, 0)
        values, squares = self.mean_and_squares(self.refined, refined)
        errors = np.sqrt(squares.sum(axis=0))
        # A small group can miss the few large outputs, and then seem both unusual and certain.
        # So its spread leans on everyone's, which counts for as many rows as a test needs.
        lean = MIN_GROUP_ROWS / (MIN_GROUP_ROWS + self.n_compared)
        variance = errors**2 + lean * (self._pooled_variance(refined) - errors**2).clip(0)
        # The trees never remove all that the regression missed. Half as much may be left.
        missed = (values - self.mean_and_squares(self.plain, plain)[0]) / 2
        left = (self.refined[:, 0] ** 2 / self.adjustment.freedom).mean() / self.inside.var()
        uncertainty = np.sqrt(variance * _widening(squares) ** 2 + missed**2)
        if self.n_compared == 1:  # one row shows no spread of its own
            errors = np.full_like(errors, np.nan)
        return Disparity(values, errors, uncertainty, min(float(left), 1.0), self.n_compared)

    def mean_and_squares(self, own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, ...]:
        """Average the product of the group's residuals with those of other quantities.

        Also returns each row's part of that mean's variance. Dividing by a row's freedom undoes
        what the regression fitted of its own noise, as in the HC2 errors of MacKinnon and White
        (1985). Rows with no match are left out.
        """
        freedom = self.adjustment.freedom[:, None]
        # With nothing to adjust for, the last factor makes this the group's mean less everyone's.
        products = own * others / freedom * (1 - 1 / len(own))
        mean = products.sum(axis=0) / self.n_compared
        influence = products - mean * self.inside * self.adjustment.comparable[:, None]
        return mean, (influence / self.n_compared) ** 2 / freedom

    def _pooled_variance(self, residuals: np.ndarray) -> np.ndarray:
        """Return the variance that the mean would have if all rows were equally noisy."""
        own, freedom = self.refined[:, 0], self.adjustment.freedom
        noise = residuals - np.outer(own, own @ residuals / (own @ own or 1))
        spread = (noise**2).sum(axis=0) / freedom[self.adjustment.comparable].sum()
        return spread * ((own / freedom) ** 2).sum() / self.n_compared**2


def _widening(squares: np.ndarray) -> np.ndarray:
    """Return Student's factor for a variance that a few rows make up (Satterthwaite, 1946)."""
    shares = squares / squares.sum(axis=0).clip(1e-300)
    return stdtrit(2 / (shares**2).sum(axis=0).clip(1e-9), 0.975) / ndtri(0.975)


def group_rows(rows: Rows, columns: list[int]) -> dict[Any, np.ndarray]:
    """Return the rows of each combination of the columns' values, in order of value."""
    bins, labels = zip(*(_bin_column(rows, k) for k in columns), strict=True)
    combinations, group_of_row = np.unique(np.column_stack(bins), axis=0, return_inverse=True)
    members = {}
    for number, combination in enumerate(combinations):
        group = tuple(names[k] for names, k in zip(labels, combination, strict=True))
        members[group if len(group) > 1 else group[0]] = np.flatnonzero(group_of_row == number)
    return members


def _bin_column(rows: Rows, column: int) -> tuple[np.ndarray, list[Any]]:
    """Return each row's bin, and each bin's label: a value, or a range of many numbers."""
    values, codes = rows.table.ops.values(rows.columns[column]), rows.codes[:, column]
    distinct = set(values)
    if rows.table.n_levels[column] or len(distinct - {None}) <= MAX_VALUES_AS_GROUPS:
        levels = sorted(distinct, key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v)))
        number = {level: k for k, level in enumerate(levels)}
        return np.array([number[value] for value in values]), levels
    # Ties share their middle rank, so a very common value gets a quartile to itself.
    ranks = rankdata(codes, nan_policy="omit") - 0.5
    bins = np.nan_to_num(4 * ranks / (~np.isnan(codes)).sum(), nan=4).astype(int)
    labels: list[Any] = [None] * 5  # the last is for missing values
    for quartile in np.unique(bins[bins < 4]):
        own = np.flatnonzero(bins == quartile)
        ends = own[codes[own].argmin()], own[codes[own].argmax()]
        span = " to ".join(dict.fromkeys(format_value(values[row]) for row in ends))
        labels[quartile] = f"Q{quartile + 1}: {span}"
    return bins, labels
