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


def _widening(freedom: np.ndarray | int) -> np.ndarray:
    """Return Student's factor, with which 1.96 standard errors cover 95% from few units too."""
    return stdtrit(freedom, 0.975) / ndtri(0.975)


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

    def summarise(
        self, estimates: np.ndarray, gaps: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        n_units = estimates.shape[1]
        n_fitted, scale = 1, 1 / n_units
        if self.gap_shares is not None:
            estimates = estimates + self._shares(estimates, gaps) * gaps[:, :, None, :]
            if n_units >= MIN_UNITS_TO_REGRESS:  # the fitted coefficient is noisy too
                n_fitted, scale = 2, scale * (n_units - 2) / (n_units - 3)
        values = estimates.mean(axis=1)
        if n_units == 1:
            return values, np.full_like(values, np.nan)
        errors = estimates.std(axis=1, ddof=n_fitted) * np.sqrt(scale)
        return values, errors * _widening(n_units - n_fitted)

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
    fewest_repeats = MIN_UNITS_FOR_ERROR

    @property
    def first_stop(self) -> int:
        return len(self.weights) + max(len(self.weights), MIN_UNITS_FOR_ERROR)

    def _turns(self, keys: np.ndarray) -> np.ndarray:
        """Shuffle the background for each row, so that any part of it is typical of the rest."""
        if not self.orders_are_sampled:
            return np.tile(np.arange(len(self.weights)), (len(keys), 1))
        return derive(derive(keys, 2**62)[:, None], np.arange(len(self.weights))).argsort(axis=1)

    def noise(self, keys: np.ndarray, units: np.ndarray, n_points: int, size: int) -> np.ndarray:
        noise = balanced_uniforms(derive(keys[:, None], units), n_points, size)
        chosen = self._turns(keys)[:, units % len(self.weights), None]
        noise[..., 0] = background_noise(self.weights)[chosen]
        return noise

    def summarise(
        self, estimates: np.ndarray, gaps: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        n_units, n_background = estimates.shape[1], len(self.weights)
        weights = self.weights[self._turns(keys)][:, :, None, None]
        means = _mean_by_turn(estimates, n_background)
        values = (means * weights).sum(axis=1)
        if not self.orders_are_sampled:
            return values, np.zeros_like(values)
        if n_units == 1:
            return values, np.full_like(values, np.nan)
        if n_units - n_background < min(n_background, self.fewest_repeats):
            # Without repeats, real differences between rows count as noise: an upper bound.
            variance = (((means - values[:, None]) * weights) ** 2).sum(axis=1)
            return values, np.sqrt(variance * n_background / (n_background - 1))
        turn = np.arange(n_units) % n_background
        counts = np.bincount(turn)[:, None, None]
        squares = (estimates - means[:, turn]) ** 2 / (counts - 1).clip(1)[turn]
        return values, self._errors(squares, turn, counts, weights**2 / counts, gaps)

    def _errors(
        self,
        squares: np.ndarray,
        turn: np.ndarray,
        counts: np.ndarray,
        scale: np.ndarray,
        gaps: np.ndarray,
    ) -> np.ndarray:
        """Let the background rows that were used more than once speak for the others."""
        repeated = scale * (counts > 1)
        terms = squares * (repeated / repeated.sum(axis=1, keepdims=True))[:, turn]
        variance = terms.sum(axis=1)
        # A few noisy rows may make up most of it, which leaves few degrees of freedom.
        n_alike, most = variance**2 / (terms**2).sum(axis=1).clip(1e-300), len(turn) - len(counts)
        freedom = (3 * n_alike * most / counts[counts > 1].sum() - 2).clip(1, most)
        return np.sqrt(variance * scale.sum(axis=1)) * _widening(freedom)


class EveryRowWithGuess(EveryBackgroundRow):
    """In place of its gap each unit gives a guess at its own variance, which repeats correct."""

    fewest_repeats = MIN_UNITS_TO_REGRESS

    def _errors(
        self,
        squares: np.ndarray,
        turn: np.ndarray,
        counts: np.ndarray,
        scale: np.ndarray,
        gaps: np.ndarray,
    ) -> np.ndarray:
        guess = _mean_by_turn(gaps, len(counts))[:, :, None]
        tested = (counts > 1) & (guess > 1e-12 * guess.max(axis=1, keepdims=True))
        freedom = (tested * (counts - 1)).sum(axis=1)
        ratios = squares * (tested * (counts - 1) / np.where(tested, guess, 1))[:, turn]
        correction = np.where(freedom > 0, ratios.sum(axis=1) / freedom.clip(1), 1)
        return np.sqrt(correction * (scale * guess).sum(axis=1)) * _widening(freedom.clip(2))


def _mean_by_turn(by_unit: np.ndarray, n_turns: int) -> np.ndarray:
    """Average the units that use the same background row."""
    n_rounds, n_more = divmod(by_unit.shape[1], n_turns)
    rounds = by_unit[:, : n_rounds * n_turns].reshape(len(by_unit), n_rounds, n_turns, -1)
    means = rounds.mean(axis=1).reshape(len(by_unit), n_turns, *by_unit.shape[2:])
    means[:, :n_more] += (by_unit[:, n_rounds * n_turns :] - means[:, :n_more]) / (n_rounds + 1)
    return means


Design = Replicates | EveryBackgroundRow
