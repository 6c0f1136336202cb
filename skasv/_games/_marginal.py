"""The marginal game (Eq. 2) of any game's model, on a background of the caller's choice.

Which background row is drawn causes most of the noise in a marginal value, and in nearly the same
way for every explained row. So each background row's output is split among its inputs once, by a
*walk*: start from a typical row, and move the inputs to their values in a random order. Each input
gets the change that its move makes. Those parts are the control variate of ``_control.py``.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._table import Rows, Table
from .._utils._batches import batches
from .._utils._noise import background_noise, derive, uniforms
from ..samplers._marginal import MarginalSampler
from ._control import ControlledPlay
from ._output import OutputGame, OutputPlay, batch_size, predict
from ._protocol import Cases, Game


@dataclass(frozen=True)
class MarginalGame(Game):
    """The ``plain`` game on a background, less the hidden inputs' ``parts``.

    Those have shape (n_background, n_features, n_outputs), and are zero for unread inputs.
    """

    plain: OutputGame
    parts: np.ndarray

    @classmethod
    def learn(cls, game: OutputGame, table: Table, codes: np.ndarray, weights: np.ndarray) -> Self:
        """Take the model of ``game``, and these weighted rows as the background."""
        sampler = MarginalSampler().fit(codes, n_levels=table.n_levels, sample_weight=weights)
        codes = sampler.background_  # equal rows are now merged
        weights = sampler.background_weights_
        rows = Rows.from_codes(table, codes)
        outputs = predict(game.model, rows)
        plain = OutputGame(
            game.model,
            sampler,
            game.feature_of_column,
            base=weights @ outputs,
            seed=game.seed,
            shortcut=game.shortcut,
        )

        typical = np.abs(outputs - plain.base).sum(axis=1).argmin()
        index = np.arange(len(rows))
        keys = derive(index.astype(np.uint64), game.seed)
        parts = walk(
            plain.on(Cases(rows, np.indices(outputs.shape)[1])),
            index,
            known=np.ones((len(rows), 1, game.n_features), dtype=bool),
            drawn=codes[:, None],
            start=np.broadcast_to(codes[typical], codes.shape),
            turns=uniforms(keys, game.n_features).argsort(axis=1),
        )[:, 0]
        return cls(plain, parts - np.average(parts, axis=0, weights=weights))

    @property
    def weights(self) -> np.ndarray:
        return self.plain.sampler.background_weights_

    @property
    def spread(self) -> np.ndarray:
        """Roughly how much each input's marginal value varies, as (n_features, n_outputs)."""
        return np.sqrt(np.average(self.parts**2, axis=0, weights=self.weights))

    def on(self, cases: Cases) -> ControlledPlay:
        return ControlledPlay(
            self.plain.on(cases),
            np.cumsum(self.weights),
            background_noise(self.weights),
            parts=self.parts,
        )


def walk(
    play: OutputPlay,
    index: np.ndarray,
    known: np.ndarray,
    drawn: np.ndarray,
    start: np.ndarray,
    turns: np.ndarray,
) -> np.ndarray:
    """Walk from ``start`` to completions of some rows, and return each input's change.

    A row has several ends. Each keeps its ``known`` features (n, n_ends, n_features), and takes the
    rest from ``drawn`` (n, n_ends, n_columns). ``turns`` gives each feature's place in the walk.
    The result has shape (n, n_ends, n_features, n_targets).
    """
    n_rows, n_ends, n_features = known.shape
    of_column = play.game.feature_of_column
    changes = np.empty((n_rows * n_ends, n_features, play.outputs.shape[1]))
    for batch in batches(len(changes), batch_size(play.rows) // (n_features + 1)):
        row, end = np.divmod(np.arange(batch.start, batch.stop), n_ends)
        has_moved = turns[row][:, None, of_column] < np.arange(n_features + 1)[:, None]
        from_row = has_moved & known[row, end][:, None, of_column]
        other_cells = np.where(has_moved, drawn[row, end][:, None], start[row][:, None])
        outputs = play.evaluate(index[row], from_row, other_cells[:, :, None])[:, :, 0]
        changes[batch] = np.take_along_axis(np.diff(outputs, axis=1), turns[row, :, None], axis=1)
    return changes.reshape(n_rows, n_ends, n_features, -1)
