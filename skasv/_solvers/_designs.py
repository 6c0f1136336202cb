"""How a row's draws are split into independent replicates, and how those are put together.

A solver turns each replicate into one estimate of all the values. Estimates have shape
(n_rows, n_replicates, n_features, n_targets). Each comes with a note for the design. ``Replicates``
takes gaps, of shape (n_rows, n_replicates, n_targets): by how much the replicate's own v(none)
exceeds the exact one. ``EveryBackgroundRow`` takes rough guesses at the variance of the estimates.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from .._utils._noise import background_noise, balanced_uniforms, derive

MIN_UNITS_FOR_ERROR = 16  # with fewer, a standard error is itself very uncertain
FEWEST_TO_REGRESS = 8  # with fewer, a fitted coefficient adds more noise than it removes


def _widening(freedom: np.ndarray | int) -> np.ndarray:
    """Return Student's factor, with which 1.96 standard errors of few replicates cover 95%."""
    return stdtrit(freedom, 0.975) / ndtri(0.975)


def _unplaced(gaps: np.ndarray) -> np.ndarray:
    """Return how much of the gap could be any feature's, as the replicates say too little."""
    n_units, usual = gaps.shape[1], np.median(gaps, axis=1)
    by_chance = gaps.std(axis=1, ddof=1) / np.sqrt(n_units) * stdtrit(n_units - 1, 0.9999)
    systematic = (np.abs(gaps.mean(axis=1)) - by_chance).clip(0)
    # If the output rests on a rare event, a regression fits its few replicates perfectly.
    n_events = (~np.isclose(gaps, usual[:, None], rtol=1e-9, atol=0)).sum(axis=1)
    is_rare = n_events < min(n_units / 2, FEWEST_TO_REGRESS)
    return np.maximum(systematic, is_rare * np.abs(usual) / np.sqrt(n_events.clip(1)))


@dataclass(frozen=True)
class Replicates:
    """Each replicate is a randomly shifted set of evenly spread draws."""

    n_units: int
    gap_shares: np.ndarray | None
    first_stop = MIN_UNITS_FOR_ERROR
    shares_draw = is_exact = False

    def noise(
        self, keys: np.ndarray, replicates: np.ndarray, n_points: int, size: int
    ) -> np.ndarray:
        """Return uniforms of shape (n_rows, n_units, n_points, size); the sampler's come first."""
        return balanced_uniforms(derive(keys[:, None], replicates), n_points, size)

    def summarise(
        self, estimates: np.ndarray, gaps: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        n_units = estimates.shape[1]
        n_fitted, scale = 1, 1 / n_units
        if self.gap_shares is not None:
            estimates = estimates + self._shares(estimates, gaps) * gaps[:, :, None, :]
            if n_units >= FEWEST_TO_REGRESS:  # the fitted coefficient is noisy too
                n_fitted, scale = 2, scale * (n_units - 2) / (n_units - 3)
        values = estimates.mean(axis=1)
        if n_units == 1:
            return values, np.full_like(values, np.nan)
        errors = estimates.std(axis=1, ddof=n_fitted) * np.sqrt(scale)
        errors *= _widening(n_units - n_fitted)
        if self.gap_shares is None:
            return values, errors
        return values, np.hypot(errors, _unplaced(gaps)[:, None] / 2)

    def _shares(self, estimates: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Use the gap as a control variate.

        The regression coefficients sum to one, as efficiency needs, and are zero for a feature
        without influence. All targets share them, so that classes still cancel. They lean on
        the fixed shares when the gaps vary too little to regress on.
        """
        centred = (gaps - gaps.mean(axis=1, keepdims=True)) * (gaps.shape[1] >= FEWEST_TO_REGRESS)
        explained = -np.einsum("nuft,nut->nf", estimates, centred)
        spread = (centred**2).sum(axis=(1, 2))[:, None]
        rounding = 1e-12 * (estimates**2).sum(axis=(1, 2, 3)) + 1e-300
        lean = (gaps.shape[1] * (gaps.mean(axis=1) ** 2).sum(axis=1) + rounding)[:, None]
        return ((explained + lean * self.gap_shares) / (spread + lean))[:, None, :, None]


@dataclass(frozen=True)
class EveryBackgroundRow:
    """Replicates take the background rows in turn, so only the orders are left to chance."""

    n_units: int
    weights: np.ndarray
    orders_are_sampled: bool
    shares_draw = True

    @property
    def is_exact(self) -> bool:
        return not self.orders_are_sampled

    @property
    def first_stop(self) -> int:
        return len(self.weights) + max(len(self.weights), MIN_UNITS_FOR_ERROR)

    def _turns(self, keys: np.ndarray) -> np.ndarray:
        """Shuffle the background for each row, so that any part of it is typical of the rest."""
        if not self.orders_are_sampled:
            return np.tile(np.arange(len(self.weights)), (len(keys), 1))
        return derive(derive(keys, 2**62)[:, None], np.arange(len(self.weights))).argsort(axis=1)

    def noise(
        self, keys: np.ndarray, replicates: np.ndarray, n_points: int, size: int
    ) -> np.ndarray:
        noise = balanced_uniforms(derive(keys[:, None], replicates), n_points, size)
        chosen = self._turns(keys)[:, replicates % len(self.weights), None]
        noise[..., 0] = background_noise(self.weights)[chosen]
        return noise

    def summarise(
        self, estimates: np.ndarray, guesses: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        n_units, n_background = estimates.shape[1], len(self.weights)
        weights = self.weights[self._turns(keys)][:, :, None, None]
        means = _mean_by_turn(estimates, n_background)
        values = (means * weights).sum(axis=1)
        if not self.orders_are_sampled:
            return values, np.zeros_like(values)
        turn = np.arange(n_units) % n_background
        counts = np.bincount(turn)[:, None, None]
        squares, scale = (estimates - means[:, turn]) ** 2, weights**2 / counts
        if counts.min() == 1:
            guess = _mean_by_turn(guesses, n_background)
            return values, _corrected_guess(guess, squares, turn, scale)
        terms = squares * (scale / (counts - 1))[:, turn]
        freedom = _freedom(terms, n_units - n_background, n_units)
        return values, np.sqrt(terms.sum(axis=1)) * _widening(freedom)


def _corrected_guess(
    guess: np.ndarray, squares: np.ndarray, turn: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Return standard errors when only some background rows were played twice.

    Those rows may miss the few that hold most of the noise. So the guesses say how the noise is
    spread over the rows, and the repeats only say by what factor the guesses are off.
    """
    by_row = guess.mean(axis=2, keepdims=True)
    n_repeats = np.bincount(turn)[:, None, None] - 1
    tested = (n_repeats > 0) & (by_row > 1e-12 * by_row.max(axis=1, keepdims=True))
    ratios = squares * (tested / np.where(tested, by_row, 1))[:, turn]
    n_tested = (tested * n_repeats).sum(axis=1)
    variance = ratios.sum(axis=1) / n_tested.clip(1) * (scale * by_row).sum(axis=1)
    # Repeats that all agree do not prove that there is no error.
    unproven = (scale * guess).sum(axis=1) / (n_tested + 1)
    errors = np.sqrt(variance) * _widening(_freedom(ratios, n_tested, 2 * n_tested))
    return np.where(variance > 1e-9 * unproven, errors, np.sqrt(unproven))


def _freedom(
    squares: np.ndarray, most: np.ndarray | int, n_squares: np.ndarray | int
) -> np.ndarray:
    """Return the degrees of freedom in a sum of squares, which are few if a few make it up."""
    n_alike = squares.sum(axis=1) ** 2 / (squares**2).sum(axis=1).clip(1e-300)
    return np.minimum(3 * n_alike * most / np.maximum(n_squares, 1) - 2, most).clip(
        np.clip(most, 1, 2)
    )


def _mean_by_turn(by_replicate: np.ndarray, n_turns: int) -> np.ndarray:
    """Average the replicates that use the same background row."""
    n_rounds, n_more = divmod(by_replicate.shape[1], n_turns)
    rounds = by_replicate[:, : n_rounds * n_turns].reshape(len(by_replicate), n_rounds, n_turns, -1)
    means = rounds.mean(axis=1).reshape(len(by_replicate), n_turns, *by_replicate.shape[2:])
    means[:, :n_more] += (by_replicate[:, n_rounds * n_turns :] - means[:, :n_more]) / (
        n_rounds + 1
    )
    return means


Design = Replicates | EveryBackgroundRow

# For a solver whose only replicate is exact.
NOTHING_DRAWN = EveryBackgroundRow(1, np.ones(1), orders_are_sampled=False)
