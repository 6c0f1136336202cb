"""The game behind ``explain_paths``, whose targets are the model's inputs.

Let phi_j be input j's marginal Shapley value, so that the model is its base value plus the sum of
the phi_j. This game has one target for each: v_j(S) = E[phi_j(x) | x_S]. Feature i's ASV for that
target is the part of its credit that reaches the model through input j.

One unbiased draw of all the v_j(S) takes a completed row from the explainer's own game, and walks
to it from a background row (see ``walk`` in ``_games/_marginal.py``).
"""

from dataclasses import dataclass

import numpy as np

from ..._games._control import fold, pick_rows
from ..._games._marginal import walk
from ..._games._output import OutputGame, batch_size
from ..._games._protocol import Cases, Game, StepPlay
from ..._utils._batches import batches


@dataclass(frozen=True)
class PathGame(Game):
    """Splits each output of the ``inner`` game by the input that it comes through.

    The targets are the pairs (input, output). ``Cases.truth`` holds the rows' own marginal values
    in that layout, since they are v(all). v(none) is zero, as marginal values average to zero
    over their background.
    """

    inner: OutputGame
    background: np.ndarray
    cumulative_weights: np.ndarray

    @property
    def n_noise(self) -> int:
        """The sampler's noise, one number for the background row, and the walk's order."""
        return self.inner.n_noise + 1 + self.inner.n_features

    @property
    def evals_per_draw(self) -> int:
        return self.inner.n_features + 1

    def on(self, cases: Cases) -> "PathPlay":
        return PathPlay(self, cases)


class PathPlay(StepPlay):
    """Draws of the inputs' marginal values, for some rows."""

    def __init__(self, game: PathGame, cases: Cases):
        assert cases.truth is not None
        self.game = game
        self.inner = game.inner.on(cases)
        self.n_noise = game.n_noise
        self.full = cases.truth
        self.empty = np.zeros_like(cases.truth)
        self.outputs = np.tile(self.inner.outputs, game.inner.n_features)

    @property
    def keys(self) -> np.ndarray:
        return self.inner.keys

    def by_steps(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        n_rows, n_draws, n_noise = noise.shape
        row = np.arange(n_rows).repeat(n_draws)
        noise = noise.reshape(-1, n_noise)
        drawn = np.empty((len(row), n_steps, self.full.shape[1]))
        for batch in batches(len(row), batch_size(self.inner.rows) // n_steps):
            drawn[batch] = self._draw(index[row[batch]], steps[row[batch]], n_steps, noise[batch])
        return drawn.reshape(n_rows, n_draws, n_steps, -1).swapaxes(1, 2)

    def _draw(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """Return one draw for each of the growing coalitions, of shape (n, n_steps, n_targets)."""
        game = self.game
        inner = self.inner
        for_sampler, for_row, for_walk = np.split(noise, [inner.n_noise, inner.n_noise + 1], axis=1)
        start = game.background[pick_rows(game.cumulative_weights, fold(for_row[:, 0]))]
        turns = for_walk.argsort(axis=1).argsort(axis=1)
        by_column = steps[:, game.inner.feature_of_column]
        known = steps[:, None] <= np.arange(n_steps)[:, None]
        drawn = inner.draw(index, by_column, n_steps, for_sampler[:, None])[:, :, 0]

        # The same walk is also made to the row itself. Its mean is known, being v(all), so it is a
        # control variate for the start. In a marginal game, the walk to a draw with nothing known
        # is one for the hidden inputs, and its mean is zero.
        masks = [known, np.ones_like(known[:, :1])]
        ends = [drawn, start[:, None]]
        if is_marginal := game.inner.marginal is not None:
            masks.append(np.zeros_like(known[:, :1]))
            ends.append(
                inner.draw(index, np.ones_like(by_column), 1, for_sampler[:, None])[:, :, 0]
            )
        changes = walk(inner, index, np.hstack(masks), np.hstack(ends), start, turns)

        control = changes[:, [n_steps]] - self.full[index].reshape(changes[:, :1].shape)
        if is_marginal:
            control = np.where(known[..., None], control, changes[:, -1:])
        return (changes[:, :n_steps] - control).reshape(len(index), n_steps, -1)
