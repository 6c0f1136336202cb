"""Hidden columns copied from a background row, whatever is known (Eq. 2)."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._utils._noise import content_keys
from ._base import BaseSampler, Training
from ._tags import SamplerTags


class MarginalSampler(BaseSampler):
    """Fill the hidden columns from a training row, ignoring the known ones (Eq. 2).

    This explains what the model reads, at the price of showing it rows that could not occur. If
    the budget allows, every background row is used and the result is exact. Fitted on one row,
    it gives baseline Shapley values.

    Attributes
    ----------
    background_ : ndarray of shape (n_background, n_columns)
        The codes of the distinct training rows.
    background_weights_ : ndarray of shape (n_background,)
        Their weights, which sum to one.

    Examples
    --------
    >>> import numpy as np
    >>> sampler = MarginalSampler().fit([[1.0, 2.0]])
    >>> sampler.sample([[7.0, 8.0]], [[True, False]], np.full((1, 1, 1), 0.5))
    array([[[7., 2.]]])
    """

    background_: np.ndarray
    background_weights_: np.ndarray
    cumulative_weights_: np.ndarray

    def __sampler_tags__(self) -> SamplerTags:
        return replace(
            super().__sampler_tags__(),
            marginal=True,
            background=getattr(self, "background_", None),
            background_weights=getattr(self, "background_weights_", None),
        )

    def _fit(self, training: Training) -> dict[str, Any]:
        _, first, copy_of = np.unique(
            content_keys(training.X, 0), return_index=True, return_inverse=True
        )
        weights = np.bincount(copy_of, training.weights) / training.weights.sum()
        return {
            "background_": training.X[first],
            "background_weights_": weights,
            "cumulative_weights_": np.cumsum(weights),
            "n_noise_": 1,
        }

    def sample_path(
        self, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """See :meth:`BaseSampler.sample_path`."""
        rows = self.background_[np.searchsorted(self.cumulative_weights_[:-1], noise[..., 0])]
        return np.broadcast_to(rows[:, None], (len(X), n_steps, *rows.shape[1:]))
