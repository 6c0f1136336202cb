"""What is left of a quantity once some columns are known, learned from the real rows alone.

`Regression` is least squares with fixed effects. It factorises its terms once, so that many
targets cost little more than one, and it knows which rows belong together. `Adjustment` builds
one from a table's columns, and lets boosted trees take out what it has missed.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from sklearn.model_selection import GroupKFold, cross_val_predict

from ._basis import Covariate, design, standardised
from ._clustered import Partition

ROUNDING = 1e-9  # a relative size below which a number is rounding error
NO_FREEDOM = np.sqrt(ROUNDING)  # a leverage this close to 1 is 1 but for rounding
N_FOLDS = 3  # the trees only refine a regression, so two thirds of the rows serve them
MAX_ROWS_BOOSTED = 20_000  # a few dozen small trees learn little more from more rows


class Regression:
    """Least squares on ``terms``, with an intercept for each stratum (fixed effects).

    Targets have shape (n_rows, n_targets). ``freedom`` is one less each row's leverage: the share
    of its noise that stays in its residual. It is zero if no other row says anything about it.
    """

    def __init__(self, strata: np.ndarray, terms: np.ndarray, row_groups: Partition):
        self.strata = Partition(strata)
        self.row_groups = row_groups
        within = standardised(terms)
        within -= self.strata.means(within)
        variances, directions = np.linalg.eigh(within.T @ within)
        kept = variances > ROUNDING * len(strata)
        self._axes = within @ (directions[:, kept] / np.sqrt(variances[kept]))  # orthonormal
        self.freedom = _rounded(1 - 1 / self.strata.sizes[strata] - (self._axes**2).sum(axis=1))

    @property
    def is_group_by(self) -> bool:
        """Whether the strata hold all that the terms know."""
        return not self._axes.size

    @cached_property
    def group_freedom(self) -> np.ndarray:
        """The share of noise that stays in a row's residual, if its whole row group shares it."""
        groups = self.row_groups
        if len(groups) == len(self.freedom):
            return self.freedom
        cells = groups.labels * len(self.strata) + self.strata.labels
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        # The sum of each group's block of the hat matrix.
        leverage = groups.sums(counts[cell] / self.strata.sizes[self.strata.labels])
        leverage += (groups.sums(self._axes) ** 2).sum(axis=1)
        return _rounded(1 - leverage / groups.sizes)[groups.labels]

    def fits(self, targets: np.ndarray) -> np.ndarray:
        """Return the fitted values."""
        means = self.strata.means(targets)
        return means + self._axes @ (self._axes.T @ (targets - means))

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        """Return the targets less their fitted values."""
        return targets - self.fits(targets)

    def shared_noise(self, targets: np.ndarray) -> np.ndarray:
        """Return the share of each target's noise that is common to a group's rows."""
        n_repeats = len(targets) - len(self.row_groups)
        if not n_repeats:
            return np.zeros(targets.shape[1])
        within = ((targets - self.row_groups.means(targets)) ** 2).sum(axis=0) / n_repeats
        total = (self.residuals(targets) ** 2).sum(axis=0) / (self.freedom.sum() or 1)
        return 1 - np.divide(within, total, out=1.0 * (within > 0), where=within < total)

    def left_out_fits(self, targets: np.ndarray) -> np.ndarray:
        """Return what the other row groups predict for each row: cross-fitting, with no refit.

        A group's mean residual and its rows' departures from it are each divided by their own
        freedom. That is exact for single rows, and for terms that are fixed within groups. Where
        the other groups say nothing, the overall mean stands in.
        """
        groups = self.row_groups
        sizes = groups.sizes[groups.labels, None]
        between = self.group_freedom[:, None]
        within = (sizes * groups.means(self.freedom[:, None]) - between) / (sizes - 1).clip(1)

        residuals = self.residuals(targets)
        mean = groups.means(targets)
        mean_residual = groups.means(residuals)
        level = mean - mean_residual / between.clip(NO_FREEDOM)
        level = np.where(between > 0, level, targets.mean(axis=0))
        departure = targets - mean - (residuals - mean_residual) / within.clip(NO_FREEDOM)
        return level + departure * (within > NO_FREEDOM)


class Adjustment(Regression):
    """A regression on some columns, followed by trees for the steps and interactions it misses."""

    def __init__(self, covariates: Sequence[Covariate], row_groups: Partition, seed: int):
        super().__init__(*design(covariates, len(row_groups.labels)), row_groups)
        self.covariates = covariates
        self._seed = seed % 2**32

    def refined_residuals(self, targets: np.ndarray) -> np.ndarray:
        """Return the residuals, less whatever cross-fitted trees can still predict of them."""
        residuals = self.residuals(targets)
        if self.is_group_by or len(self.row_groups) < N_FOLDS:
            return residuals
        ranks = [covariate.ranks for covariate in self.covariates]
        for target, fit, residual in zip(targets.T, self.fits(targets).T, residuals.T, strict=True):
            if residual.std() <= ROUNDING * target.std():
                continue
            # The linear fit is an input too, so that trees can bend it, as a link function does.
            guess = self._boosted(np.column_stack([*ranks, fit]), residual / residual.std())
            guess = self.residuals(guess[:, None])[:, 0]
            # The guess gets its least-squares weight, so trees that found only noise get none.
            residual -= guess * np.clip(guess @ residual / (guess @ guess or 1), 0, residual.std())
        return residuals

    def _boosted(self, inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Predict each row group by trees that were trained on other groups."""
        from sklearn.ensemble import HistGradientBoostingRegressor  # which is slow to import

        rng = np.random.default_rng(self._seed)
        splitter = GroupKFold(N_FOLDS, shuffle=True, random_state=self._seed)
        folds = [
            (rng.permutation(train)[:MAX_ROWS_BOOSTED], test)
            for train, test in splitter.split(inputs, groups=self.row_groups.labels)
        ]
        trees = HistGradientBoostingRegressor(
            learning_rate=0.2, max_iter=40, max_leaf_nodes=8, early_stopping=False, random_state=0
        )
        return cross_val_predict(trees, inputs, target, cv=folds, n_jobs=1)


def _rounded(freedom: np.ndarray) -> np.ndarray:
    return np.where(freedom > NO_FREEDOM, freedom, 0.0)
