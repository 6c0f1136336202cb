"""Each group's mean ASV, from the model's outputs on the real rows and with no sampler.

With the resolving features R first and the sensitive ones next, a group's mean ASV is

    E[f - E(f | R) | group] = E[(G - E(G | R)) (f - E(f | R))] / P(group),

where G marks the group's rows. The product of the two residuals is doubly robust: its bias is the
product of the errors of the two regressions (Robinson, 1988; Chernozhukov et al., 2018).

A *group* here is a value of the sensitive features. Rows that belong together, such as one
person's, are a *cluster*, and every error is cluster-robust (Liang and Zeger, 1986).
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata
from scipy.stats import t as student

from ..._results import format_value
from ..._statistics._regression import NO_FREEDOM
from ..._table import Rows
from ._adjust import Adjustment

MIN_GROUP_ROWS = 20  # the mean of fewer skewed outputs is too far from normal to test
MAX_VALUES_AS_GROUPS = 10  # a scale from 1 to 10 still has one group for each value


class Disparity(NamedTuple):
    """One group's mean ASV and its errors, for each output.

    ``overlap`` is the share of the variance of G that R leaves unexplained.
    """

    values: np.ndarray
    std_errors: np.ndarray
    uncertainty: np.ndarray
    overlap: float


class Contrast:
    """Compares one group's rows with all rows that have the same resolving features.

    Only rows that have others like them are compared. The group has ``n_compared`` of those, in
    ``n_clusters`` clusters.
    """

    def __init__(self, adjustment: Adjustment, members: np.ndarray):
        self.adjustment, self.clusters = adjustment, adjustment.groups
        n_rows = len(self.clusters.labels)
        inside = np.zeros((n_rows, 1))
        inside[members] = 1
        # Where a cluster's rows are all in one group, the regression fits as much of their noise
        # as it would of a single row that stood for them (Imbens and Kolesar, 2016).
        shared = adjustment.shared_noise(inside)[0]
        freedom = shared * adjustment.group_freedom + (1 - shared) * adjustment.freedom
        self._compared = freedom[:, None] > NO_FREEDOM
        self._freedom = np.where(self._compared, freedom[:, None], 1.0)
        sizes = self.clusters.sizes[self.clusters.labels, None]
        self._freedom_of_mean = 1 - (1 + shared * (sizes - 1)) / n_rows

        self._inside = inside * self._compared
        counts = self.clusters.sums(self._inside[:, 0])
        counts = counts[counts > 0]
        self.n_compared, self.n_clusters = int(counts.sum()), len(counts)
        worth = (counts / (1 + shared * (counts - 1))).sum()  # in independent rows
        self.is_testable = bool(round(worth) >= MIN_GROUP_ROWS and self.n_clusters > 1)
        self.plain = self.refined = adjustment.residuals(inside) * self._compared
        if self.is_testable:
            self.refined = adjustment.refined_residuals(inside) * self._compared
        self._overlap = min(1.0, float((self.refined**2 / self._freedom).mean() / inside.var()))

    def disparity(self, plain: np.ndarray, refined: np.ndarray) -> Disparity:
        """Estimate the mean ASVs from the outputs' residuals, before and after the trees."""
        unknown = np.full(plain.shape[1], np.nan)
        if not self.n_compared:
            return Disparity(unknown, unknown, unknown, 0.0)
        values, squares = self.mean_and_squares(self.refined, refined)
        variance = squares.sum(axis=0)
        errors = np.sqrt(variance) if self.n_clusters > 1 else unknown
        # A small group can miss the few large outputs, and then seem both unusual and certain.
        # So its spread leans on everyone's, which counts for as many rows as a test needs.
        lean = MIN_GROUP_ROWS / (MIN_GROUP_ROWS + self.n_clusters)
        variance = variance + lean * (self._pooled_variance(refined) - variance).clip(0)
        # The trees never remove all that the regression missed. Half as much may be left.
        missed = (values - self.mean_and_squares(self.plain, plain)[0]) / 2
        uncertainty = np.sqrt(variance * widening(squares) ** 2 + missed**2)
        return Disparity(values, errors, uncertainty, self._overlap)

    def mean_and_squares(self, own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, ...]:
        """Average the product of the group's residuals with those of other quantities.

        Also returns each cluster's part of that mean's variance. Dividing by a row's freedom undoes
        what the regression fitted of its own noise, as in the HC2 errors of MacKinnon and White
        (1985).
        """
        # With nothing to adjust for, the last factor makes this the group's mean less everyone's.
        products = own * others / self._freedom * self._freedom_of_mean
        mean = products.sum(axis=0) / self.n_compared
        influence = (products - mean * self._inside) / np.sqrt(self._freedom) / self.n_compared
        bessel = self.n_clusters / max(1, self.n_clusters - 1)
        return mean, bessel * self.clusters.sums(influence) ** 2

    def _pooled_variance(self, residuals: np.ndarray) -> np.ndarray:
        """Return the variance that the mean would have if all clusters were equally noisy."""
        own = self.refined[:, 0]
        noise = residuals * self._compared - np.outer(own, own @ residuals / (own @ own or 1))
        spread = (noise**2).sum(axis=0) / self._freedom[self._compared].sum()
        weights, shared = own / self._freedom[:, 0], self.adjustment.shared_noise(noise)
        together, apart = (self.clusters.sums(weights) ** 2).sum(), weights @ weights
        return spread * (shared * together + (1 - shared) * apart) / self.n_compared**2


def widening(squares: np.ndarray) -> np.ndarray:
    """Return Student's factor for a variance that a few clusters make up (Satterthwaite, 1946)."""
    shares = squares / squares.sum(axis=0).clip(1e-300)
    return stdtrit(2 / (shares**2).sum(axis=0).clip(1e-9), 0.975) / ndtri(0.975)


class GroupTests(NamedTuple):
    """Every group's figures, the output with the strongest evidence, and who is flagged on it."""

    adjustment: Adjustment
    found: dict[Any, Disparity]
    tested: dict[Any, Contrast]
    output: int
    flagged: list[Any]


def judge_groups(
    adjustment: Adjustment,
    members: dict[Any, np.ndarray],
    outputs: np.ndarray,
    min_effect: float,
    alpha: float,
) -> GroupTests:
    """Test each group's mean ASV on each output, both ways, at the level ``alpha`` in all."""
    residuals = adjustment.residuals(outputs), adjustment.refined_residuals(outputs)
    contrasts = {group: Contrast(adjustment, own) for group, own in members.items()}
    found = {group: contrast.disparity(*residuals) for group, contrast in contrasts.items()}
    tested = {group: contrast for group, contrast in contrasts.items() if contrast.is_testable}
    excess = {}
    for group, contrast in tested.items():
        reach = student.isf(alpha / (2 * len(tested) * outputs.shape[1]), contrast.n_clusters - 1)
        excess[group] = np.abs(found[group].values) - min_effect - reach * found[group].uncertainty
    worst = int(np.max(list(excess.values()), axis=0).argmax()) if excess else 0
    flagged = [group for group in tested if excess[group][worst] > 0]
    return GroupTests(adjustment, found, tested, worst, flagged)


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
