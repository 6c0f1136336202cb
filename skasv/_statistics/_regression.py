"""Least squares with fixed effects, on rows that may belong together in groups."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ._basis import standardised

ROUNDING = 1e-9
NO_FREEDOM = np.sqrt(ROUNDING)  # a leverage this close to 1 is 1 but for rounding


class Partition:
    """Sums and means over the rows that share a label. Labels count from zero, with no gaps."""

    def __init__(self, labels: np.ndarray):
        self.labels, self.sizes = labels, np.bincount(labels)
        self._members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))

    def __len__(self) -> int:
        return len(self.sizes)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Return one sum for each label."""
        return self._members @ values

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return for each row the mean over its label, of values of shape (n_rows, n_columns)."""
        return (self.sums(values) / self.sizes[:, None])[self.labels]


class Regression:
    """Least squares on ``terms``, with an intercept for each stratum (fixed effects).

    Targets have shape (n_rows, n_targets). ``freedom`` is one less each row's leverage: the share
    of its noise that stays in its residual. It is zero if no other row says anything about it.
    """

    def __init__(self, strata: np.ndarray, terms: np.ndarray, groups: Partition):
        self.strata, self.groups = Partition(strata), groups
        within = standardised(terms)
        within -= self.strata.means(within)
        variances, directions = np.linalg.eigh(within.T @ within)
        kept = variances > ROUNDING * len(strata)
        self._axes = within @ (directions[:, kept] / np.sqrt(variances[kept]))
        self.freedom = _rounded(1 - 1 / self.strata.sizes[strata] - (self._axes**2).sum(axis=1))

    @property
    def is_group_by(self) -> bool:
        """Whether the strata hold all that the terms know."""
        return not self._axes.size

    @cached_property
    def group_freedom(self) -> np.ndarray:
        """The share of noise that stays in a row's residual, if its whole group shares it."""
        groups, strata = self.groups, self.strata
        if len(groups) == len(self.freedom):
            return self.freedom
        cells = groups.labels * len(strata) + strata.labels
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        pull = groups.sums(counts[cell] / strata.sizes[strata.labels])
        pull += (groups.sums(self._axes) ** 2).sum(axis=1)
        return _rounded(1 - pull / groups.sizes)[groups.labels]

    def fits(self, targets: np.ndarray) -> np.ndarray:
        """Return the fitted values."""
        means = self.strata.means(targets)
        return means + self._axes @ (self._axes.T @ (targets - means))

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        """Return the targets less their fitted values."""
        return targets - self.fits(targets)

    def shared_noise(self, targets: np.ndarray) -> np.ndarray:
        """Return the share of each target's noise that is common to a group's rows."""
        n_repeats = len(targets) - len(self.groups)
        if not n_repeats:
            return np.zeros(targets.shape[1])
        within = ((targets - self.groups.means(targets)) ** 2).sum(axis=0) / n_repeats
        total = (self.residuals(targets) ** 2).sum(axis=0) / (self.freedom.sum() or 1)
        return 1 - np.divide(within, total, out=1.0 * (within > 0), where=within < total)

    def left_out_fits(self, targets: np.ndarray) -> np.ndarray:
        """Return what the other groups predict for each row: cross-fitting, with no refit.

        A group's mean residual and its rows' departures from it are each divided by their own
        freedom. That is exact for single rows, and for terms that are fixed within groups. Where
        the other groups say nothing, the overall mean stands in.
        """
        groups, residuals = self.groups, self.residuals(targets)
        sizes, between = groups.sizes[groups.labels, None], self.group_freedom[:, None]
        within = (sizes * groups.means(self.freedom[:, None]) - between) / (sizes - 1).clip(1)
        mean, mean_residual = groups.means(targets), groups.means(residuals)
        level = mean - mean_residual / between.clip(NO_FREEDOM)
        departure = targets - mean - (residuals - mean_residual) / within.clip(NO_FREEDOM)
        return np.where(between > 0, level, targets.mean(axis=0)) + departure * (
            within > NO_FREEDOM
        )


def _rounded(freedom: np.ndarray) -> np.ndarray:
    return np.where(freedom > NO_FREEDOM, freedom, 0.0)
