"""Losses, and the game whose value is minus the loss of the model's expected output.

The Shapley values of that game are SAGE's (Covert, Lundberg and Lee, 2020). The loss is taken after
averaging over the hidden features, and the loss of a mean of a few draws is biased upward. So each
``Loss`` also knows how to take that bias out, given two independent halves of the draws.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from .._models._model import are_probabilities
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import balanced_uniforms, derive
from ._output import OutputGame
from ._protocol import Cases, Game, Marginal, StepPlay

LOG_FLOOR = 1e-12  # a class that the model rules out costs 28 nats, not infinity
MIN_EFFECTIVE_DRAWS = 4  # with fewer, the mean is over 50% off, and its Taylor series is no guide
CLOSER_DRAWS = 1024  # enough to meet a class of 0.4% about MIN_EFFECTIVE_DRAWS times


class Loss:
    """A loss per row, from the truth (n,) or (n, n_targets) and predictions (n, n_targets)."""

    name = "loss"
    n_draws = 32  # the bias left by of_mean goes as 1 / n_draws**2, here a thousandth

    def __call__(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def of_mean(self, truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Estimate the loss of the true mean from two independent estimates of that mean.

        The bias from m draws goes as 1/m, so it is twice as large in each half as in the whole.
        This is the split-half jackknife (Quenouille, 1949).
        """
        halves = (self(truth, first) + self(truth, second)) / 2
        return 2 * self(truth, (first + second) / 2) - halves

    def needs_more(self, drawn: np.ndarray) -> np.ndarray:
        """Say which sets of draws, of shape (n, n_draws, n_targets), ``of_mean`` cannot correct."""
        return np.zeros(len(drawn), dtype=bool)


class SquaredError(Loss):
    """The loss that the mean minimises."""

    name = "squared error"
    n_draws = 8  # the correction is exact here, so few draws on many rows do best

    def __call__(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return ((predicted - truth) ** 2).sum(axis=1)


@dataclass(frozen=True)
class AsymmetricError(Loss):
    """The loss that a quantile minimises (``power`` 1) or an expectile (2), at each target's level.

    A prediction that is too low costs ``level`` a unit, and one that is too high ``1 - level``.
    """

    levels: np.ndarray
    power: int
    name: str

    def __call__(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        costs = np.where(truth > predicted, self.levels, 1 - self.levels)
        return (costs * np.abs(truth - predicted) ** self.power).sum(axis=1)


class AbsoluteError(Loss):
    """The loss that the median minimises."""

    name = "absolute error"

    def __call__(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.abs(predicted - truth).sum(axis=1)


@dataclass(frozen=True)
class Deviance(Loss):
    """Tweedie's deviance, for outcomes whose variance goes as their mean to the ``power``.

    It is scikit-learn's ``mean_tweedie_deviance``, row by row.
    """

    power: float
    name: str

    def __call__(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        power = self.power
        if power == 1:
            halves = xlogy(truth, truth / predicted) - truth + predicted
        elif power == 2:
            halves = np.log(predicted / truth) + truth / predicted - 1
        else:
            halves = (
                np.maximum(truth, 0) ** (2 - power) / ((1 - power) * (2 - power))
                - truth * predicted ** (1 - power) / (1 - power)
                + predicted ** (2 - power) / (2 - power)
            )
        return 2 * halves.sum(axis=1)


class LogLoss(Loss):
    """Minus the logarithm of the only prediction, which is that of the true class."""

    name = "log loss"

    def __call__(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        if not are_probabilities(predicted):
            raise ValueError(
                "loss='log_loss' needs probabilities, but the model returned values outside [0, 1]."
            )
        return -np.log(predicted[:, 0].clip(LOG_FLOOR))

    def of_mean(self, truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # By Taylor's series the bias is Var(mean) / (2 mean^2), and (first - second)^2 / 4
        # estimates that variance. The term is at most 1/2, even if one half drew only zeros.
        loss = self(truth, (first + second) / 2)
        return loss - ((first - second)[:, 0] * np.exp(loss)) ** 2 / 8

    def needs_more(self, drawn: np.ndarray) -> np.ndarray:
        # A rare class owes its mean to a few draws, or to draws that were missed altogether.
        # (sum p)^2 / sum p^2 is Kish's effective number of draws.
        chances = drawn[:, :, 0]
        return chances.sum(axis=1) ** 2 <= MIN_EFFECTIVE_DRAWS * (chances**2).sum(axis=1)


@dataclass(frozen=True)
class UserLoss(Loss):
    """A function ``loss(y_true, y_pred)``, whose answers are checked."""

    function: Callable[[np.ndarray, np.ndarray], Any]

    def __call__(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        given = predicted[:, 0] if predicted.shape[1] == 1 else predicted
        losses = np.asarray(self.function(truth, given), dtype=float)
        if losses.shape != (len(truth),) or not np.isfinite(losses).all():
            raise ValueError(
                f"loss(y_true, y_pred) must return one finite loss per row, of shape "
                f"({len(truth)},), and not their mean; got shape {losses.shape} with "
                f"{(~np.isfinite(losses)).sum()} values that are not finite."
            )
        return losses


class LossGame(Game):
    """Play ``inner`` with many draws at once, and score their mean against the truth.

    The one number of a draw's noise is a key, from which the inner draws are made. A noiseless
    inner game gives that mean itself, so it is played once.
    """

    def __init__(self, inner: OutputGame, loss: Loss):
        self.inner = inner
        self.loss = loss
        self.is_noisy = inner.is_noisy
        self.seed = inner.seed

    @property
    def marginal(self) -> Marginal | None:
        """A draw here is many of the inner game's, and so no single row of a background."""
        marginal = self.inner.marginal
        return None if marginal is None else Marginal(marginal.influence)

    @property
    def evals_per_draw(self) -> int:
        return self.loss.n_draws if self.is_noisy else 1

    def on(self, cases: Cases) -> "LossPlay":
        return LossPlay(self, cases)


class LossPlay(StepPlay):
    """A play with one target: minus the loss."""

    def __init__(self, game: LossGame, cases: Cases):
        self.game = game
        self.inner = game.inner.on(cases)
        self.truth = self.inner.full if cases.truth is None else cases.truth
        self.outputs = self.inner.outputs
        self.n_noise = game.n_noise
        self.full = -game.loss(self.truth, self.inner.full)[:, None]
        self.empty = -game.loss(self.truth, self.inner.empty)[:, None]

    @property
    def keys(self) -> np.ndarray:
        return self.inner.keys

    def by_steps(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        n_keys = noise.shape[1]
        keys = np.ascontiguousarray(noise).view(np.uint64).ravel()
        cases = index.repeat(n_keys)
        steps = steps.repeat(n_keys, axis=0)
        losses, is_rough = self._losses(cases, steps, n_steps, keys, self.game.evals_per_draw)

        # Steps whose bias could not be taken out are estimated again, from many more draws.
        path, step = np.nonzero(is_rough)
        hidden = steps[path] > step[:, None]
        closer, _ = self._losses(cases[path], hidden, 1, ~keys[path], CLOSER_DRAWS)
        losses[path, step] = closer[:, 0]
        return -losses.reshape(len(index), n_keys, n_steps, 1).swapaxes(1, 2)

    def _losses(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, keys: np.ndarray, n_draws: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimate each step's loss from two halves of draws, and flag the unreliable ones."""
        loss = self.game.loss
        n_noise = self.game.inner.n_noise
        n_targets = self.outputs.shape[1]
        losses = np.empty((len(index), n_steps))
        is_rough = np.zeros(losses.shape, dtype=bool)
        n_halves = min(2, n_draws)
        path_cells = n_draws * (n_noise + n_steps * n_targets)
        for batch in batches(len(index), BATCH_CELLS // path_cells):
            half_keys = derive(keys[batch, None], np.arange(n_halves))
            noise = balanced_uniforms(half_keys, n_draws // n_halves, n_noise)
            noise = noise.reshape(-1, n_draws, n_noise)
            if n_steps == 1:
                drawn = self.inner.at(index[batch], steps[batch] == 0, noise)
            else:
                drawn = self.inner.along(index[batch], steps[batch], noise)
            drawn = drawn.reshape(-1, n_draws, n_targets)
            truth = self.truth[index[batch]].repeat(n_steps, axis=0)
            if not self.game.is_noisy:
                losses[batch] = loss(truth, drawn[:, 0]).reshape(-1, n_steps)
                continue
            first, second = (half.mean(axis=1) for half in np.split(drawn, 2, axis=1))
            losses[batch] = loss.of_mean(truth, first, second).reshape(-1, n_steps)
            is_rough[batch] = loss.needs_more(drawn).reshape(-1, n_steps)
        return losses, is_rough
