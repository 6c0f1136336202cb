"""How a row's draws are split into independent units, and how the units are put together.

A solver turns each unit into one estimate of all the values. Estimates have shape
(n_rows, n_units, n_features, n_targets). Gaps, of shape (n_rows, n_units, n_targets), are by how
much each unit's own v(none) exceeds the exact one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from .._noise import background_noise, balanced_uniforms, derive

MIN_UNITS_FOR_ERROR = 16  # with fewer, a standard error is itself very uncertain
MIN_UNITS_TO_REGRESS = 8


@dataclass(frozen=True)
class Replicates:
    """Each unit is a randomly shifted set of evenly spread draws."""

    n_units: int
    gap_shares: np.ndarray | None
    first_stop = MIN_UNITS_FOR_ERROR
    shares_draw = False

    def noise(self, keys: np.ndarray, units: np.ndarray, n_points: int, size: int) -> np.ndarray:
        """Return uniforms of shape (n_rows, n_units, n_points, size); the sampler's come first."""
        return balanced_uniforms(derive(keys[:, None], units), n_points, size)

    def summarise(self, estimates: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_units = estimates.shape[1]
        n_fitted, scale = 1, 1 / n_units
        if self.gap_shares is not None:
            estimates = estimates + self._shares(estimates, gaps) * gaps[:, :, None, :]
            if n_units >= MIN_UNITS_TO_REGRESS:  # the fitted coefficient is noisy too
                n_fitted, scale = 2, scale * (n_units - 2) / (n_units - 3)
        values = estimates.mean(axis=1)
        if n_units == 1:
            return values, np.full_like(values, np.nan)
        # Widened by Student's t, so that 1.96 of them cover 95% however few the units are.
        widening = stdtrit(n_units - n_fitted, 0.975) / ndtri(0.975)
        return values, estimates.std(axis=1, ddof=n_fitted) * np.sqrt(scale) * widening

    def _shares(self, estimates: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Use the gap as a control variate.

        The regression coefficients sum to one, as efficiency needs, and are zero for a feature
        without influence. All targets share them, so that classes still cancel. They lean on
        the fixed shares when the gaps vary too little to regress on.
        """
        centred = (gaps - gaps.mean(axis=1, keepdims=True)) * (
            gaps.shape[1] >= MIN_UNITS_TO_REGRESS
        )
        explained = -np.einsum("nuft,nut->nf", estimates, centred)
        spread = (centred**2).sum(axis=(1, 2))[:, None]
        rounding = 1e-12 * (estimates**2).sum(axis=(1, 2, 3)) + 1e-300
        lean = (gaps.shape[1] * (gaps.mean(axis=1) ** 2).sum(axis=1) + rounding)[:, None]
        return ((explained + lean * self.gap_shares) / (spread + lean))[:, None, :, None]


@dataclass(frozen=True)
class EveryBackgroundRow:
    """The units go through the background rows in turn, so only the orders are left to chance."""

    n_units: int
    weights: np.ndarray
    orders_are_sampled: bool
    shares_draw = True

    @property
    def first_stop(self) -> int:
        return len(self.weights) + max(len(self.weights), MIN_UNITS_FOR_ERROR)

    def noise(self, keys: np.ndarray, units: np.ndarray, n_points: int, size: int) -> np.ndarray:
        noise = balanced_uniforms(derive(keys[:, None], units), n_points, size)
        noise[..., 0] = background_noise(self.weights)[units % len(self.weights), None]
        return noise

    def summarise(self, estimates: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_units, n_background = estimates.shape[1], len(self.weights)
        row = np.arange(n_units) % n_background
        counts = np.bincount(row)
        means = np.zeros_like(estimates[:, :n_background])
        for start in range(0, n_units, n_background):
            cycle = estimates[:, start : start + n_background]
            means[:, : cycle.shape[1]] += cycle
        means /= counts[:, None, None]
        values = np.einsum("nbft,b->nft", means, self.weights)
        if not self.orders_are_sampled:
            return values, np.zeros_like(values)
        if n_units == 1:
            return values, np.full_like(values, np.nan)
        repeated = counts > 1
        if repeated.sum() >= min(n_background, MIN_UNITS_FOR_ERROR):
            # The rows used more than once speak for the others.
            scale = self.weights**2 / counts
            scale = repeated * scale * scale.sum() / scale[repeated].sum() / (counts - 1).clip(1)
            variance = np.einsum("nuft,u->nft", (estimates - means[:, row]) ** 2, scale[row])
        else:
            # Without repeats, real differences between rows count as noise: an upper bound.
            scale = self.weights**2 * n_background / (n_background - 1)
            variance = np.einsum("nbft,b->nft", (means - values[:, None]) ** 2, scale)
        return values, np.sqrt(variance)


Design = Replicates | EveryBackgroundRow
