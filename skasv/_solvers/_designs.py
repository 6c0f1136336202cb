"""How a row's draws are split into independent replicates, and how those are put together.

A solver turns each replicate into one estimate of all the values. Estimates have shape
(n_rows, n_replicates, n_features, n_targets). A *design* supplies the noise of each replicate, and
afterwards turns the estimates into values and standard errors. There are two:

``Replicates``
    The replicates are independent and alike, so their spread gives the errors.
``EveryBackgroundRow``
    Each replicate takes one row of a marginal background. The rows are strata, and only the spread
    among the replicates of one row counts as error.

With each estimate, a solver hands over a *note*. For ``Replicates`` it is the *miss*, of shape
(n_rows, n_replicates, n_targets): by how much the replicate's own v(none) exceeds the exact one.
For ``EveryBackgroundRow`` it is a rough guess at the variance of the estimate.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from .._statistics._clustered import student_factor
from .._utils._noise import background_noise, balanced_uniforms, derive

MIN_UNITS_FOR_ERROR = 16  # with fewer, a standard error is itself very uncertain
FEWEST_TO_REGRESS = 8  # with fewer, a fitted coefficient adds more noise than it removes


def mean_of_replicates(
    estimates: np.ndarray, axis: int = 0, n_fitted: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and its standard error, which is NaN for a single replicate.

    The error is widened so that 1.96 of them cover 95%, however few the replicates. ``n_fitted``
    counts the parameters that were fitted to them, the mean among those.
    """
    n_replicates = estimates.shape[axis]
    mean = estimates.mean(axis=axis)
    if n_replicates == 1:
        return mean, np.full_like(mean, np.nan)
    errors = estimates.std(axis=axis, ddof=n_fitted) / np.sqrt(n_replicates)
    return mean, errors * student_factor(n_replicates - n_fitted)


@dataclass(frozen=True)
class Replicates:
    """Each replicate is a randomly shifted set of evenly spread draws.

    Attributes
    ----------
    n_units : int
        The most replicates that a row gets.
    gap_shares : ndarray of shape (n_features,) or None
        For a marginal game, the features' ``influence``. Each replicate's values then add up to
        v(all) less its own v(none), and its miss is handed out to restore the exact total.
    first_stop : int
        The replicates after which a row may first stop.
    """

    n_units: int
    gap_shares: np.ndarray | None
    first_stop: int = MIN_UNITS_FOR_ERROR
    shares_draw = False  # whether all of a replicate's orders start from one background row
    is_exact = False

    def noise(
        self, keys: np.ndarray, replicates: np.ndarray, n_points: int, size: int
    ) -> np.ndarray:
        """Return uniforms of shape (n_rows, n_units, n_points, size); the sampler's come first."""
        return balanced_uniforms(derive(keys[:, None], replicates), n_points, size)

    def summarise(
        self, estimates: np.ndarray, misses: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and their standard errors."""
        if self.gap_shares is None:
            return mean_of_replicates(estimates, axis=1)
        n_units = estimates.shape[1]
        estimates = estimates + self._shares(estimates, misses) * misses[:, :, None, :]
        if n_units == 1:
            return mean_of_replicates(estimates, axis=1)
        is_regressed = n_units >= FEWEST_TO_REGRESS
        values, errors = mean_of_replicates(estimates, axis=1, n_fitted=1 + is_regressed)
        if is_regressed:  # the fitted coefficient is noisy too (Lavenberg and Welch, 1981)
            errors = errors * np.sqrt((n_units - 2) / (n_units - 3))
        # Two standard errors then span the whole of what could be any feature's.
        return values, np.hypot(errors, _unplaced(misses)[:, None] / 2)

    def _shares(self, estimates: np.ndarray, misses: np.ndarray) -> np.ndarray:
        """Use the miss as a control variate, and return each feature's coefficient.

        The regression coefficients sum to one, as efficiency needs, and are zero for a feature
        without influence. All targets share them, so that classes still cancel. They are shrunk
        toward the fixed shares, the more so the less the misses vary around their mean.
        """
        n_units = misses.shape[1]
        centred = (misses - misses.mean(axis=1, keepdims=True)) * (n_units >= FEWEST_TO_REGRESS)
        explained = -np.einsum("nuft,nut->nf", estimates, centred)
        spread = (centred**2).sum(axis=(1, 2))[:, None]
        rounding = 1e-12 * (estimates**2).sum(axis=(1, 2, 3)) + 1e-300
        shrinkage = (n_units * (misses.mean(axis=1) ** 2).sum(axis=1) + rounding)[:, None]
        shares = (explained + shrinkage * self.gap_shares) / (spread + shrinkage)
        return shares[:, None, :, None]


def _unplaced(misses: np.ndarray) -> np.ndarray:
    """Return how much of the miss could be any feature's, as the replicates say too little.

    That is the part which is far beyond chance, or which comes from an event that few replicates
    met. A regression fits those few perfectly, and so shows no error.
    """
    n_units = misses.shape[1]
    by_chance = misses.std(axis=1, ddof=1) / np.sqrt(n_units) * stdtrit(n_units - 1, 0.9999)
    systematic = (np.abs(misses.mean(axis=1)) - by_chance).clip(0)
    usual = np.median(misses, axis=1)
    n_events = (~np.isclose(misses, usual[:, None], rtol=1e-9, atol=0)).sum(axis=1)
    is_rare = n_events < min(n_units / 2, FEWEST_TO_REGRESS)
    return np.maximum(systematic, is_rare * np.abs(usual) / np.sqrt(n_events.clip(1)))


@dataclass(frozen=True)
class EveryBackgroundRow:
    """Replicates take the background rows in turn, so only the orders are left to chance.

    There are at least as many replicates, ``n_units``, as rows, which have these ``weights``.
    """

    n_units: int
    weights: np.ndarray
    orders_are_sampled: bool
    shares_draw = True

    @property
    def is_exact(self) -> bool:
        return not self.orders_are_sampled

    @property
    def first_stop(self) -> int:
        """Every row once for the values, and enough rows again for their errors."""
        return len(self.weights) + max(len(self.weights), MIN_UNITS_FOR_ERROR)

    def noise(
        self, keys: np.ndarray, replicates: np.ndarray, n_points: int, size: int
    ) -> np.ndarray:
        """Return noise like that of ``Replicates``, whose first number picks the turn's row."""
        noise = balanced_uniforms(derive(keys[:, None], replicates), n_points, size)
        chosen = self._turns(keys)[:, replicates % len(self.weights), None]
        noise[..., 0] = background_noise(self.weights)[chosen]
        return noise

    def summarise(
        self, estimates: np.ndarray, guesses: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the stratified mean and its standard errors."""
        n_units = estimates.shape[1]
        n_background = len(self.weights)
        weights = self.weights[self._turns(keys)][:, :, None, None]
        means = _mean_by_turn(estimates, n_background)
        values = (means * weights).sum(axis=1)
        if self.is_exact:
            return values, np.zeros_like(values)

        turn = np.arange(n_units) % n_background
        counts = np.bincount(turn)[:, None, None]
        squares = (estimates - means[:, turn]) ** 2
        scale = weights**2 / counts  # from a stratum's variance to its part in that of the mean
        if counts.min() == 1:
            return values, _corrected_guess(
                _mean_by_turn(guesses, n_background), squares, turn, scale
            )
        terms = squares * (scale / (counts - 1))[:, turn]
        degrees = _degrees_of_freedom(terms, n_units - n_background, n_units)
        return values, np.sqrt(terms.sum(axis=1)) * student_factor(degrees)

    def _turns(self, keys: np.ndarray) -> np.ndarray:
        """Shuffle the background for each row, so that any part of it is typical of the rest."""
        n_background = len(self.weights)
        if self.is_exact:
            return np.tile(np.arange(n_background), (len(keys), 1))
        # The salt is larger than the number of any replicate, whose noise uses the same keys.
        return derive(derive(keys, 2**62)[:, None], np.arange(n_background)).argsort(axis=1)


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
    errors = np.sqrt(variance) * student_factor(_degrees_of_freedom(ratios, n_tested, 2 * n_tested))
    # Repeats that all agree do not prove that there is no error.
    unproven = (scale * guess).sum(axis=1) / (n_tested + 1)
    return np.where(variance > 1e-9 * unproven, errors, np.sqrt(unproven))


def _degrees_of_freedom(
    squares: np.ndarray, most: np.ndarray | int, n_squares: np.ndarray | int
) -> np.ndarray:
    """Return those of a sum of squares, which are few if a few of the squares make it up.

    This is Satterthwaite's approximation. Squares of normal noise have a third of their number as
    their effective number, and then get the ``most``.
    """
    n_effective = squares.sum(axis=1) ** 2 / (squares**2).sum(axis=1).clip(1e-300)
    degrees = 3 * n_effective * most / np.maximum(n_squares, 1) - 2
    return np.minimum(degrees, most).clip(np.clip(most, 1, 2))


def _mean_by_turn(by_replicate: np.ndarray, n_turns: int) -> np.ndarray:
    """Average the replicates that use the same background row. The last round may be partial."""
    n_rows, n_units = by_replicate.shape[:2]
    n_rounds, n_more = divmod(n_units, n_turns)
    whole_rounds = by_replicate[:, : n_rounds * n_turns].reshape(n_rows, n_rounds, n_turns, -1)
    means = whole_rounds.mean(axis=1).reshape(n_rows, n_turns, *by_replicate.shape[2:])
    last_round = by_replicate[:, n_rounds * n_turns :]
    means[:, :n_more] += (last_round - means[:, :n_more]) / (n_rounds + 1)
    return means


Design = Replicates | EveryBackgroundRow

# For a solver whose only replicate is exact.
NOTHING_DRAWN = EveryBackgroundRow(1, np.ones(1), orders_are_sampled=False)
