"""What is left of a quantity once some columns are known, learned from the real rows alone."""

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor

from ._basis import bends_for, curve_terms, filled, level_terms, pair_terms, standardised

# Numbers are also matched exactly if at most this share of rows hold a value of their own, as
# with ages, counts, and codes that were not declared as categories.
MAX_SHARE_ALONE = 0.05
# Each stratum costs a degree of freedom, so crossing columns stops at a tenth of the rows.
ROWS_PER_STRATUM = 10
MAX_FLAGS, MAX_FLAG_CELLS = 1024, 2**24  # these bound the time and memory of the regression
ROUNDING = 1e-9
N_FOLDS = 3
MIN_LEAF_ROWS = 20  # scikit-learn's default
MAX_ROWS_BOOSTED = 20_000  # a few dozen small trees learn little more from more rows


class Regression:
    """Least squares on ``terms``, with an intercept for each stratum (fixed effects).

    ``freedom`` is one less each row's leverage: the share of its noise that stays in its residual.
    ``comparable`` is false for the rows that no other row says anything about.
    """

    def __init__(self, strata: np.ndarray, terms: np.ndarray):
        self.strata, self.sizes = strata, np.bincount(strata)
        self._members = sparse.csr_array((np.ones(len(strata)), (strata, np.arange(len(strata)))))
        within = self._within(standardised(terms))
        variances, directions = np.linalg.eigh(within.T @ within)
        kept = variances > ROUNDING * len(strata)
        self._axes = within @ (directions[:, kept] / np.sqrt(variances[kept]))
        freedom = 1 - 1 / self.sizes[strata] - (self._axes**2).sum(axis=1)
        self.comparable = freedom > np.sqrt(ROUNDING)
        self.freedom = np.where(self.comparable, freedom, 1.0)

    def _means(self, values: np.ndarray) -> np.ndarray:
        return (self._members @ values / self.sizes[:, None])[self.strata]

    def _within(self, values: np.ndarray) -> np.ndarray:
        return values - self._means(values)

    def _fits(self, targets: np.ndarray) -> np.ndarray:
        """Not targets less residuals, whose rounding would show a tree each row's own target."""
        return self._means(targets) + self._axes @ (self._axes.T @ self._within(targets))

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        """Return the residuals of targets of shape (n_rows, n_targets)."""
        within = self._within(targets)
        return (within - self._axes @ (self._axes.T @ within)) * self.comparable[:, None]

    def left_out_fits(self, targets: np.ndarray) -> np.ndarray:
        """Return what all the other rows predict for each row: cross-fitting with n folds."""
        fits = targets - self.residuals(targets) / self.freedom[:, None]
        return np.where(self.comparable[:, None], fits, targets.mean(axis=0))


def stratify(codes: np.ndarray, n_levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the strata and the terms of a regression on these columns.

    Labels get an effect each, with no shrinkage. A shrunken effect leaves part of the label in the
    residuals of both the group and the output, which then passes for discrimination.
    """
    n_rows = len(codes)
    labels = {k: _ranks(codes[:, k]) for k in np.flatnonzero(n_levels)}
    numbers = np.flatnonzero(n_levels == 0)
    repeated = {k: own for k in numbers if (own := _repeated_values(codes[:, k])) is not None}
    n_bends = bends_for(n_rows, len(numbers))
    terms = [np.empty((n_rows, 0)), *(curve_terms(codes[:, k], n_bends) for k in numbers)]

    strata, n_flags = np.zeros(n_rows, dtype=int), min(MAX_FLAGS, MAX_FLAG_CELLS // n_rows)
    for k, own in sorted((labels | repeated).items(), key=lambda item: -item[1].max()):
        crossed = _ranks(strata * (own.max() + 1) + own)
        newly_alone = (np.bincount(crossed) == 1).sum() - (np.bincount(strata) == 1).sum()
        is_cheap = crossed.max() < n_rows / ROWS_PER_STRATUM and not newly_alone
        if is_cheap or not strata.any():
            strata = crossed
        elif k in labels:
            terms.append(level_terms(own, n_flags))
            n_flags -= terms[-1].shape[1]
    return strata, np.hstack([*terms, pair_terms(codes, n_levels)])


def _ranks(column: np.ndarray) -> np.ndarray:
    return np.unique(column, return_inverse=True)[1]


def _repeated_values(column: np.ndarray) -> np.ndarray | None:
    """Label numbers by their value, with one label for all that occur once; None if many do."""
    ranks = _ranks(column)
    alone = np.bincount(ranks)[ranks] == 1
    return _ranks(np.where(alone, -1, ranks)) if alone.mean() <= MAX_SHARE_ALONE else None


class Adjustment(Regression):
    """A regression on some columns, followed by trees for the interactions that it misses."""

    def __init__(self, codes: np.ndarray, n_levels: np.ndarray, seed: int):
        super().__init__(*stratify(codes, n_levels))
        self._codes, self._seed = codes, seed

    def refined_residuals(self, targets: np.ndarray) -> np.ndarray:
        """Return the residuals, less whatever cross-fitted trees can still predict of them."""
        residuals = self.residuals(targets)
        if not self._axes.size or len(targets) < 2 * N_FOLDS * MIN_LEAF_ROWS:
            return residuals  # the strata hold all that there is to know, or trees cannot split
        columns = [filled(column) for column in self._codes.T]
        for target, fit, left in zip(targets.T, self._fits(targets).T, residuals.T, strict=True):
            if left.std() <= ROUNDING * target.std():
                continue
            # The linear fit is an input too, so that trees can bend it, as a link function does.
            guess = self._boosted(np.column_stack([*columns, fit]), left / left.std())
            guess = self.residuals(guess[:, None])[:, 0]
            # Trees that found only noise get no weight.
            left -= guess * np.clip(guess @ left / (guess @ guess or 1), 0, left.std())
        return residuals

    def _boosted(self, inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
        order = np.random.default_rng(self._seed).permutation(len(target))
        guess = np.empty(len(target))
        for held in np.array_split(order, N_FOLDS):
            train = order[~np.isin(order, held)][:MAX_ROWS_BOOSTED]
            trees = HistGradientBoostingRegressor(
                learning_rate=0.2,
                max_iter=40,
                max_leaf_nodes=8,
                min_samples_leaf=MIN_LEAF_ROWS,
                early_stopping=False,
                random_state=0,
            )
            guess[held] = trees.fit(inputs[train], target[train]).predict(inputs[held])
        return guess
