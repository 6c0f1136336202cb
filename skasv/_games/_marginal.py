"""Marginal Shapley values (Eq. 2) on a background, with a control variate for the drawn row.

Which background row is drawn causes most of the noise in a marginal value, and in nearly the same
way for every explained row. So each background row's output is split among its inputs once, and
the hidden inputs' parts, which average to zero, are subtracted from every draw. For an additive
model no noise is left.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._table import Rows, Table
from .._utils._noise import derive, uniforms
from ..samplers._marginal import MarginalSampler
from ._output import OutputGame, predict
from ._paths import fold, walk
from ._protocol import Cases, Game, Play


@dataclass(frozen=True)
class MarginalGame(Game):
    """``parts`` has shape (n_background, n_features, n_outputs), and is zero for unread inputs."""

    outputs: OutputGame
    parts: np.ndarray

    @classmethod
    def learn(cls, game: OutputGame, table: Table, sampler: MarginalSampler) -> Self:
        """Take the model of ``game``, and the background of a fitted sampler."""
        codes, weights = sampler.background_, sampler.background_weights_
        rows, n_features = Rows.from_codes(table, codes), int(game.feature_of_column.max()) + 1
        outputs = predict(game.model, rows)
        game = replace(game, sampler=sampler, base=weights @ outputs)

        typical = np.abs(outputs - game.base).sum(axis=1).argmin()
        index = np.arange(len(rows))
        turns = uniforms(derive(index.astype(np.uint64), game.seed), n_features).argsort(axis=1)
        play = game.on(Cases(rows, np.indices(outputs.shape)[1]))
        known = np.ones((len(rows), 1, n_features), dtype=bool)
        start = np.broadcast_to(codes[typical], codes.shape)
        parts = walk(play, index, known, codes[:, None], start, turns)[:, 0]
        return cls(game, parts - np.average(parts, axis=0, weights=weights))

    @property
    def spread(self) -> np.ndarray:
        """Roughly how much each input's marginal value varies, as (n_features, n_outputs)."""
        weights = self.outputs.sampler.background_weights_
        return np.sqrt(np.average(self.parts**2, axis=0, weights=weights))

    def on(self, cases: Cases) -> "MarginalPlay":
        return MarginalPlay(self, cases)


class MarginalPlay(Play):
    def __init__(self, game: MarginalGame, cases: Cases):
        self.game, self.play, self.n_noise = game, game.outputs.on(cases), game.n_noise
        self.full, self.empty, self.outputs = self.play.full, self.play.empty, self.play.outputs

    @property
    def keys(self) -> np.ndarray:
        return self.play.keys

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        noise = fold(noise)
        control = (self._parts(index, noise) * ~known[:, :, None, None]).sum(axis=1)
        return self.play.at(index, known, noise) - control

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        noise, backwards = fold(noise), np.argsort(-positions, axis=1)[:, :-1, None, None]
        parts = np.take_along_axis(self._parts(index, noise), backwards, axis=1)
        return self.play.along(index, positions, noise) - parts.cumsum(axis=1)[:, ::-1]

    def _parts(self, index: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the drawn rows' parts, of shape (n, n_features, n_draws, n_targets)."""
        chosen = np.searchsorted(self.game.outputs.sampler.cumulative_weights_[:-1], noise)
        return np.moveaxis(self.game.parts[chosen, :, self.outputs[index, None]], 3, 1)
