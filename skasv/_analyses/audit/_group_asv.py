"""Each sensitive group's mean ASV, from the model's outputs on the real rows and with no sampler.

With the resolving features R first and the sensitive ones next, a group's mean ASV is

    E[f - E(f | R) | group] = E[(G - E(G | R)) (f - E(f | R))] / P(group),

where f is the model's output and G is 1 in the group's rows. The product of the two residuals is
doubly robust: its bias is the product of the errors of the two regressions (Robinson, 1988;
Chernozhukov et al., 2018). Every error counts a row group, or *cluster*, as one piece of evidence.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import t as student

from ..._statistics._clustered import cluster_squares, satterthwaite, student_factor
from ..._statistics._regression import NO_FREEDOM, Adjustment
from ._inputs import MIN_GROUP_ROWS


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
    ``n_clusters`` clusters, and ``is_testable`` if they are enough.
    """

    def __init__(self, adjustment: Adjustment, members: np.ndarray):
        self._adjustment = adjustment
        self._clusters = adjustment.row_groups
        n_rows = len(self._clusters.labels)
        is_member = np.zeros((n_rows, 1))
        is_member[members] = 1

        # Where a cluster's rows are all in one group, the regression fits as much of their noise
        # as it would of a single row that stood for them (Imbens and Kolesar, 2016).
        shared = adjustment.shared_noise(is_member)[0]
        freedom = shared * adjustment.group_freedom + (1 - shared) * adjustment.freedom
        self._is_compared = freedom[:, None] > NO_FREEDOM
        self._freedom = np.where(self._is_compared, freedom[:, None], 1.0)
        sizes = self._clusters.sizes[self._clusters.labels, None]
        self._freedom_of_mean = 1 - (1 + shared * (sizes - 1)) / n_rows

        self._is_counted = is_member * self._is_compared
        counts = self._clusters.sums(self._is_counted[:, 0])
        counts = counts[counts > 0]
        self.n_compared = int(counts.sum())
        self.n_clusters = len(counts)
        n_effective = (counts / (1 + shared * (counts - 1))).sum()
        self.is_testable = bool(round(n_effective) >= MIN_GROUP_ROWS and self.n_clusters > 1)

        # The residuals of G, before and after the trees, which a small group cannot train.
        self._plain = self._refined = adjustment.residuals(is_member) * self._is_compared
        if self.is_testable:
            self._refined = adjustment.refined_residuals(is_member) * self._is_compared
        self._overlap = min(1.0, float((self._refined**2 / self._freedom).mean() / is_member.var()))

    def disparity(self, plain: np.ndarray, refined: np.ndarray) -> Disparity:
        """Estimate the mean ASVs from the outputs' residuals, before and after the trees."""
        unknown = np.full(plain.shape[1], np.nan)
        if not self.n_compared:
            return Disparity(unknown, unknown, unknown, 0.0)
        values, squares = self.mean_and_squares(refined)
        variance = squares.sum(axis=0)
        std_errors = np.sqrt(variance) if self.n_clusters > 1 else unknown

        # A small group can miss the few large outputs, and then seem both unusual and certain.
        # So its variance is shrunk up to everyone's, which counts for as many rows as a test needs.
        shrinkage = MIN_GROUP_ROWS / (MIN_GROUP_ROWS + self.n_clusters)
        variance = variance + shrinkage * (self._pooled_variance(refined) - variance).clip(0)
        # The trees never remove all that the regression missed. Half as much may be left.
        bias = (values - self._products(self._plain, plain).sum(axis=0) / self.n_compared) / 2
        uncertainty = np.sqrt(variance * student_factor(satterthwaite(squares)) ** 2 + bias**2)
        return Disparity(values, std_errors, uncertainty, self._overlap)

    def mean_and_squares(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the group's mean ASV of some quantities, and each cluster's part of its variance.

        ``residuals`` are what the resolving features leave of those quantities.
        """
        products = self._products(self._refined, residuals)
        mean = products.sum(axis=0) / self.n_compared
        influence = (products - mean * self._is_counted) / np.sqrt(self._freedom) / self.n_compared
        return mean, cluster_squares(influence, self._clusters, self.n_clusters)

    def _products(self, of_group: np.ndarray, of_outputs: np.ndarray) -> np.ndarray:
        """Multiply residuals, and undo what the regression fitted of each row's own noise.

        That is the HC2 correction of MacKinnon and White (1985). With nothing to adjust for, the
        last factor makes the result the group's mean less everyone's.
        """
        return of_group * of_outputs / self._freedom * self._freedom_of_mean

    def _pooled_variance(self, residuals: np.ndarray) -> np.ndarray:
        """Return the variance that the mean would have if all clusters were equally noisy."""
        of_group = self._refined[:, 0]
        effects = of_group @ residuals / (of_group @ of_group or 1)
        noise = residuals * self._is_compared - np.outer(of_group, effects)
        spread = (noise**2).sum(axis=0) / self._freedom[self._is_compared].sum()

        weights = of_group / self._freedom[:, 0]
        shared = self._adjustment.shared_noise(noise)
        if_shared = (self._clusters.sums(weights) ** 2).sum()
        if_independent = weights @ weights
        return spread * (shared * if_shared + (1 - shared) * if_independent) / self.n_compared**2


class GroupTests(NamedTuple):
    """Every group's figures, the output with the strongest evidence, and who is flagged on it."""

    adjustment: Adjustment
    disparities: dict[Any, Disparity]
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
    plain = adjustment.residuals(outputs)
    refined = adjustment.refined_residuals(outputs)
    contrasts = {group: Contrast(adjustment, rows) for group, rows in members.items()}
    disparities = {group: contrasts[group].disparity(plain, refined) for group in members}
    tested = {group: contrast for group, contrast in contrasts.items() if contrast.is_testable}

    excess = {}  # how far the near end of each interval lies past the threshold
    for group, contrast in tested.items():
        n_tests = 2 * len(tested) * outputs.shape[1]  # Bonferroni's correction
        reach = student.isf(alpha / n_tests, contrast.n_clusters - 1)
        disparity = disparities[group]
        excess[group] = np.abs(disparity.values) - reach * disparity.uncertainty - min_effect
    worst = int(np.max(list(excess.values()), axis=0).argmax()) if excess else 0
    flagged = [group for group in tested if excess[group][worst] > 0]
    return GroupTests(adjustment, disparities, tested, worst, flagged)
