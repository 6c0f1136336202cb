"""The game of minus the loss of the mean prediction, whose Shapley values are SAGE's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._models._model import are_probabilities
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import balanced_uniforms, derive
from ._output import OutputGame
from ._protocol import Cases, Game, Play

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


@dataclass(frozen=True)
class SquaredError(Loss):
    name = "squared error"
    n_draws: int = 8  # the correction is exact here, so few draws on many rows do best

    def __call__(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return ((predicted - truth) ** 2).sum(axis=1)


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


@dataclass(frozen=True)
class LossGame(Game):
    """Play ``inner`` with many draws at once, and score their mean against the truth.

    The one number of a draw's noise is a key, from which the inner draws are made.
    """

    inner: OutputGame
    loss: Loss

    @property
    def gap_shares(self) -> np.ndarray | None:
        return self.inner.gap_shares

    @property
    def evals_per_draw(self) -> int:
        return self.loss.n_draws

    def on(self, cases: Cases) -> "LossPlay":
        return LossPlay(self, cases)


class LossPlay(Play):
    """A play with one target: minus the loss."""

    def __init__(self, game: LossGame, cases: Cases):
        self.game, self.inner = game, game.inner.on(cases)
        self.truth = self.inner.full if cases.truth is None else cases.truth
        self.outputs, self.n_noise = self.inner.outputs, game.n_noise
        self.full = -game.loss(self.truth, self.inner.full)[:, None]
        self.empty = -game.loss(self.truth, self.inner.empty)[:, None]

    @property
    def keys(self) -> np.ndarray:
        return self.inner.keys

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._play(index, (~known).astype(np.int16), 1, noise)[:, 0]

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._play(index, positions, positions.shape[1] - 1, noise)

    def _play(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """Return minus the loss at each step; a feature is known from its entry in ``steps`` on."""
        n_keys = noise.shape[1]
        keys = np.ascontiguousarray(noise).view(np.uint64).ravel()
        own = np.repeat(np.arange(len(index)), n_keys)
        losses, rough = self._losses(index[own], steps[own], n_steps, keys, self.game.loss.n_draws)
        path, step = np.nonzero(rough)
        hidden = steps[own[path]] > step[:, None]
        closer, _ = self._losses(index[own[path]], hidden, 1, ~keys[path], CLOSER_DRAWS)
        losses[path, step] = closer[:, 0]
        return -losses.reshape(len(index), n_keys, n_steps, 1).swapaxes(1, 2)

    def _losses(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, keys: np.ndarray, n_draws: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimate each step's loss from two halves of draws, and flag the unreliable ones."""
        loss, n_noise, n_targets = self.game.loss, self.game.inner.n_noise, self.outputs.shape[1]
        losses = np.empty((len(index), n_steps))
        rough = np.empty(losses.shape, dtype=bool)
        if not n_steps:
            return losses, rough
        half, cells = n_draws // 2, n_draws * (n_noise + n_steps * n_targets)
        for part in batches(len(index), BATCH_CELLS // cells):
            half_keys = derive(keys[part, None], np.arange(2))
            noise = balanced_uniforms(half_keys, half, n_noise).reshape(-1, n_draws, n_noise)
            if n_steps == 1:
                drawn = self.inner.at(index[part], steps[part] == 0, noise)
            else:
                drawn = self.inner.along(index[part], steps[part], noise)
            means = drawn.reshape(-1, 2, half, n_targets).mean(axis=2)
            truth = np.repeat(self.truth[index[part]], n_steps, axis=0)
            losses[part] = loss.of_mean(truth, means[:, 0], means[:, 1]).reshape(-1, n_steps)
            flagged = loss.needs_more(drawn.reshape(-1, n_draws, n_targets))
            rough[part] = flagged.reshape(-1, n_steps)
        return losses, rough
