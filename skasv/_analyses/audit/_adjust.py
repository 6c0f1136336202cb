"""What is left of a quantity once some columns are known, learned from the real rows alone."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from ..._statistics._basis import Column, design, filled
from ..._statistics._regression import ROUNDING, Partition, Regression

N_FOLDS = 3
MAX_ROWS_BOOSTED = 20_000  # a few dozen small trees learn little more from more rows


class Adjustment(Regression):
    """A regression on some columns, followed by trees for the interactions that it misses."""

    def __init__(self, columns: Sequence[Column], groups: Partition, seed: int):
        super().__init__(*design(columns, len(groups.labels)), groups)
        self._columns, self._seed = columns, seed

    def refined_residuals(self, targets: np.ndarray) -> np.ndarray:
        """Return the residuals, less whatever cross-fitted trees can still predict of them."""
        residuals = self.residuals(targets)
        if self.is_group_by:
            return residuals
        inputs = [filled(column.cells) for column in self._columns]
        for target, fit, left in zip(targets.T, self.fits(targets).T, residuals.T, strict=True):
            if left.std() <= ROUNDING * target.std():
                continue
            # The linear fit is an input too, so that trees can bend it, as a link function does.
            guess = self._boosted(np.column_stack([*inputs, fit]), left / left.std())
            guess = self.residuals(guess[:, None])[:, 0]
            # Trees that found only noise get no weight.
            left -= guess * np.clip(guess @ left / (guess @ guess or 1), 0, left.std())
        return residuals

    def _boosted(self, inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Predict each group's rows by trees that were trained on other groups."""
        rng, guess = np.random.default_rng(self._seed), np.empty(len(target))
        fold = rng.permutation(len(self.groups))[self.groups.labels] % N_FOLDS
        for k in np.unique(fold):
            train = rng.permutation(np.flatnonzero(fold != k))[:MAX_ROWS_BOOSTED]
            trees = HistGradientBoostingRegressor(
                learning_rate=0.2,
                max_iter=40,
                max_leaf_nodes=8,
                early_stopping=False,
                random_state=0,
            )
            guess[fold == k] = trees.fit(inputs[train], target[train]).predict(inputs[fold == k])
        return guess
