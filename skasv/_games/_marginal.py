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
from .._utils._noise import background_noise, derive, uniforms
from ..samplers._marginal import MarginalSampler
from ._control import ControlledPlay
from ._output import OutputGame, predict
from ._paths import walk
from ._protocol import Cases, Game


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

    def on(self, cases: Cases) -> ControlledPlay:
        weights = self.outputs.sampler.background_weights_
        play = self.outputs.on(cases)
        return ControlledPlay(play, np.cumsum(weights), background_noise(weights), parts=self.parts)
