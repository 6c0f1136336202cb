"""The game of minus the loss of the mean prediction, whose Shapley values are SAGE's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._game import BATCH_CELLS, Game, Play, Players, batches
from ._noise import balanced_uniforms, derive

LOG_FLOOR = 1e-12


class Loss:
    """A loss per row, from the truth (n,) or (n, n_targets) and predictions (n, n_targets)."""

    name = "loss"
    n_draws = 32

    def __call__(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def of_mean(self, truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Estimate the loss of the true mean from two independent estimates of that mean.

        The bias from m draws goes as 1/m, so it is twice as large in each half as in the whole.
        """
        halves = (self(truth, first) + self(truth, second)) / 2
        return 2 * self(truth, (first + second) / 2) - halves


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
        return -np.log(predicted[:, 0].clip(LOG_FLOOR))

    def of_mean(self, truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # The second-order term stays below 1/2 even if one half has drawn only zeros.
        loss = self(truth, (first + second) / 2)
        return loss - ((first - second)[:, 0] * np.exp(loss)) ** 2 / 8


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
class LossGame:
    """Play ``inner`` with many draws at once, and score their mean against the truth."""

    inner: Game
    loss: Loss
    background_weights = None
    n_noise = 1  # a draw of this game is a key from which the inner draws are made

    @property
    def gap_shares(self) -> np.ndarray | None:
        return self.inner.gap_shares

    @property
    def evals_per_draw(self) -> int:
        return self.loss.n_draws

    def on(self, players: Players) -> "LossPlay":
        return LossPlay(self, players)


class LossPlay:
    """The same methods as ``Play``, with one target: minus the loss."""

    def __init__(self, game: LossGame, players: Players):
        self.game, self.inner = game, Play(game.inner, players)
        self.truth = self.inner.full if players.truth is None else players.truth
        self.keys, self.outputs = self.inner.keys, self.inner.outputs
        self.full = -game.loss(self.truth, self.inner.full)[:, None]
        self.empty = -game.loss(self.truth, self.inner.empty)[:, None]

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._play(lambda *given: self.inner.at(*given)[:, None], 1, index, known, noise)[
            :, 0
        ]

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._play(self.inner.along, positions.shape[1] - 1, index, positions, noise)

    def _play(
        self,
        play: Callable[..., np.ndarray],
        n_steps: int,
        index: np.ndarray,
        coalitions: np.ndarray,
        noise: np.ndarray,
    ) -> np.ndarray:
        n_draws, n_noise, half = (
            noise.shape[1],
            self.game.inner.n_noise,
            self.game.loss.n_draws // 2,
        )
        n_targets = self.outputs.shape[1]
        result = np.empty((len(index), n_steps, n_draws, 1))
        if not n_steps:
            return result
        cells = 2 * half * n_draws * (n_noise + n_steps * n_targets)
        for part in batches(len(index), BATCH_CELLS // cells):
            own = index[part]
            keys = derive(np.ascontiguousarray(noise[part]).view(np.uint64), np.arange(2))
            inner_noise = balanced_uniforms(keys, half, n_noise).reshape(len(own), -1, n_noise)
            drawn = play(own, coalitions[part], inner_noise)
            means = drawn.reshape(-1, 2, half, n_targets).mean(axis=2)
            truth = np.repeat(self.truth[own], n_steps * n_draws, axis=0)
            losses = self.game.loss.of_mean(truth, means[:, 0], means[:, 1])
            result[part] = -losses.reshape(len(own), n_steps, n_draws, 1)
        return result
