"""The game whose targets are the model's inputs: v_j(S) = E[phi_j(x) | x_S].

phi_j is input j's marginal Shapley value, so the model is the base value plus the sum of the
phi_j. One unbiased draw of all of them is a walk: start from a background row, and move the inputs
to the completed row's values in a random order. Input j gets the change that its move makes.
"""

from dataclasses import dataclass

import numpy as np

from .._utils._batches import batches
from ._control import fold
from ._output import OutputGame, OutputPlay, batch_size
from ._protocol import Cases, Game, Play


@dataclass(frozen=True)
class PathGame(Game):
    """Splits each output of a game by the input that it comes through.

    The targets are the pairs (input, output). ``Cases.truth`` holds the rows' own marginal values
    in that layout, since they are v(all). v(none) is zero, as marginal values average to zero
    over their background.
    """

    outputs: OutputGame
    background: np.ndarray
    cumulative_weights: np.ndarray

    @property
    def n_features(self) -> int:
        return int(self.outputs.feature_of_column.max()) + 1

    @property
    def n_noise(self) -> int:
        return self.outputs.n_noise + 1 + self.n_features

    @property
    def evals_per_draw(self) -> int:
        return self.n_features + 1

    @property
    def starts_from_draws(self) -> bool:
        """Whether hiding a feature without influence changes no draw (see ``Marginal``)."""
        return self.outputs.marginal is not None

    def on(self, cases: Cases) -> "PathPlay":
        return PathPlay(self, cases)


class PathPlay(Play):
    def __init__(self, game: PathGame, cases: Cases):
        assert cases.truth is not None
        self.game, self.play, self.n_noise = game, game.outputs.on(cases), game.n_noise
        self.full, self.empty = cases.truth, np.zeros_like(cases.truth)
        self.outputs = np.tile(self.play.outputs, game.n_features)

    @property
    def keys(self) -> np.ndarray:
        return self.play.keys

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._play(index, (~known).astype(np.int16), 1, noise)[:, 0]

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._play(index, positions.astype(np.int16), positions.shape[1] - 1, noise)

    def _play(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        n_rows, n_draws, n_noise = noise.shape
        row, noise = np.arange(n_rows).repeat(n_draws), noise.reshape(-1, n_noise)
        result = np.empty((len(row), n_steps, self.full.shape[1]))
        for part in batches(len(row), batch_size(self.play.rows) // n_steps) if n_steps else ():
            result[part] = self._draw(index[row[part]], steps[row[part]], n_steps, noise[part])
        return result.reshape(n_rows, n_draws, n_steps, self.full.shape[1]).swapaxes(1, 2)

    def _draw(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """Return one draw for each of the growing coalitions, of shape (n, n_steps, n_targets)."""
        game, play = self.game, self.play
        codes, of_column = play.rows.codes[index], game.outputs.feature_of_column
        for_sampler, pick, for_order = np.split(noise, [play.n_noise, play.n_noise + 1], axis=1)
        chosen = np.searchsorted(game.cumulative_weights[:-1], fold(pick[:, 0]))
        start, turns = game.background[chosen], for_order.argsort(axis=1).argsort(axis=1)

        # The same walk is also made to the row itself and, for some games, to a draw with
        # nothing known. Their means are known, so they are control variates for the start.
        known = steps[:, None] <= np.arange(n_steps)[:, None]
        masks = [known, np.ones_like(known[:, :1])]
        drawn = play.draw(index, steps[:, of_column], n_steps, for_sampler[:, None])
        ends = [drawn[:, :, 0], start[:, None]]
        if game.starts_from_draws:
            masks.append(np.zeros_like(known[:, :1]))
            hidden = np.ones(codes.shape, dtype=np.int16)
            ends.append(play.draw(index, hidden, 1, for_sampler[:, None])[:, :, 0])
        changes = walk(play, index, np.hstack(masks), np.hstack(ends), start, turns)

        control = changes[:, [n_steps]] - self.full[index].reshape(changes[:, :1].shape)
        if game.starts_from_draws:
            control = np.where(known[..., None], control, changes[:, -1:])
        return (changes[:, :n_steps] - control).reshape(len(index), n_steps, -1)


def walk(
    play: OutputPlay,
    index: np.ndarray,
    known: np.ndarray,
    drawn: np.ndarray,
    start: np.ndarray,
    turns: np.ndarray,
) -> np.ndarray:
    """Walk from ``start`` to completions of some rows, and return each input's change.

    ``known`` has shape (n, n_ends, n_features) and ``drawn`` (n, n_ends, n_columns). ``turns``
    gives each feature's place in the walk. The result is (n, n_ends, n_features, n_targets).
    """
    n_rows, n_ends, n_features = known.shape
    of_column = play.game.feature_of_column
    changes = np.empty((n_rows * n_ends, n_features, play.outputs.shape[1]))
    for part in batches(len(changes), batch_size(play.rows) // (n_features + 1)):
        row, end = np.divmod(np.arange(part.start, part.stop), n_ends)
        moved = turns[row][:, None, of_column] < np.arange(n_features + 1)[:, None]
        own = moved & known[row, end][:, None, of_column]
        cells = np.where(moved, drawn[row, end][:, None], start[row][:, None])
        outputs = play.evaluate(index[row], own, cells[:, :, None])[:, :, 0]
        changes[part] = np.take_along_axis(np.diff(outputs, axis=1), turns[row, :, None], axis=1)
    return changes.reshape(n_rows, n_ends, n_features, -1)
