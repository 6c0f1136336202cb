"""The value function v(S) of Eq. 2 and 4: the sampler, then the model, in bounded batches."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ._batches import BATCH_CELLS, batches
from ._model import Model
from ._noise import content_keys, derive
from ._table import Rows

# Pipelines on frames have a high cost per call; on arrays, staying in cache matters more.
BATCH_ROWS = {"frame": 16_384, "array": 4096}


def batch_size(rows: Rows) -> int:
    most = BATCH_ROWS["array" if rows.table.library == "numpy" else "frame"]
    return min(most, BATCH_CELLS // len(rows.columns))


def predict(model: Model, rows: Rows) -> np.ndarray:
    """Return all of the model's outputs for real rows."""
    parts = batches(len(rows), batch_size(rows))
    return np.concatenate([model(rows[part].native()) for part in parts])


@dataclass(frozen=True)
class Players:
    """Rows whose games are played.

    ``outputs`` has shape (n_rows, n_targets) and says which of the model's outputs count for
    each row; None means the largest. ``truth`` is what a loss compares them with. ``salt``
    separates the noise of equal rows.
    """

    rows: Rows
    outputs: np.ndarray | None
    truth: np.ndarray | None = None
    salt: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        return replace(
            self, **{k: part[index] for k, part in vars(self).items() if part is not None}
        )

    def salted(self) -> Self:
        """Give equal rows different noise, so that their errors cancel in an average."""
        return replace(self, salt=np.arange(len(self)))


@dataclass(frozen=True)
class Game:
    """Everything that defines v(S) but the rows.

    ``base`` is v(none) for each output. ``gap_shares`` is set when hiding a feature that has no
    influence leaves every prediction as it is. Solvers then take v(none) from the same draws as
    the other coalitions, so that such a feature gets exactly zero, and use these shares (zero
    for such features) to hand out the difference from ``base``. ``reads_all`` says that the
    model was seen to react to every feature.
    """

    model: Model
    sampler: Any
    feature_of_column: np.ndarray
    base: np.ndarray
    seed: int
    gap_shares: np.ndarray | None = None
    reads_all: bool = False

    @property
    def background_weights(self) -> np.ndarray | None:
        """The weights of the background rows, if the draws are nothing but those rows."""
        return getattr(self.sampler, "background_weights_", None)

    @property
    def smooth_along_paths(self) -> bool:
        """Whether the same noise gives nearly the same draws when one more feature is known."""
        return getattr(self.sampler, "smooth_along_paths", False)

    @property
    def n_noise(self) -> int:
        return self.sampler.n_noise_

    @property
    def evals_per_draw(self) -> int:
        return 1

    def on(self, players: Players) -> "Play":
        return Play(self, players)


class Play:
    """The games of some rows. ``index`` arguments pick among those rows."""

    def __init__(self, game: Game, players: Players):
        self.game, self.rows = game, players.rows
        self.all_outputs = predict(game.model, self.rows)
        largest = self.all_outputs.argmax(axis=1)[:, None]
        self.outputs = largest if players.outputs is None else players.outputs
        self.full = np.take_along_axis(self.all_outputs, self.outputs, axis=1)
        self.empty = game.base[self.outputs]
        self.salt = players.salt

    @cached_property
    def keys(self) -> np.ndarray:
        keys = content_keys(self.rows.codes, self.game.seed)
        return keys if self.salt is None else derive(keys, self.salt)

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Predict on completions of coalitions.

        ``known`` has shape (n, n_features) and ``noise`` (n, n_draws, n_noise). The result has
        shape (n, n_draws, n_targets); its mean over the draws estimates v(S).
        """
        return self._play(index, (~known).astype(np.int16), 1, noise)[:, 0]

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Predict on completions of every proper prefix of orders, reusing the noise along each.

        The result has shape (n, n_features - 1, n_draws, n_targets).
        """
        return self._play(index, positions.astype(np.int16), positions.shape[1] - 1, noise)

    def among(
        self, index: np.ndarray, coalitions: np.ndarray, role: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """Predict on mixes of each row with one background row, which ``noise`` picks.

        In row k, feature i is known where ``coalitions[:, role[k, i]]`` is true. The result has
        shape (n, n_coalitions, n_targets).
        """
        result = np.empty((len(index), len(coalitions), self.outputs.shape[1]))
        codes, by_role = self.rows.codes[index], np.ascontiguousarray(coalitions.T)
        drawn = self.game.sampler.sample(codes, np.zeros(codes.shape, dtype=bool), noise)[:, None]
        for part in batches(len(index), batch_size(self.rows) // len(coalitions)):
            known = by_role[role[part][:, self.game.feature_of_column]].swapaxes(1, 2).copy()
            mixed = np.broadcast_to(drawn[part], (*known.shape[:2], *drawn.shape[2:]))
            result[part] = self._predict(index[part], known, mixed)[:, :, 0]
        return result

    def _predict(self, index: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        completed, place = self.rows.complete_distinct(index, known[:, :, None], drawn)
        outputs = self.game.model(completed)[place]
        outputs = outputs.reshape(len(index), -1, outputs.shape[1])
        chosen = outputs[np.arange(len(index))[:, None], :, self.outputs[index]]
        return chosen.swapaxes(1, 2).reshape(*drawn.shape[:3], -1)

    def _play(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        n_draws, size = noise.shape[1], batch_size(self.rows)
        result = np.empty((len(index), n_steps, n_draws, self.outputs.shape[1]))
        if not n_steps:
            return result
        for draws in batches(n_draws, size // n_steps):
            for part in batches(len(index), size // (n_steps * (draws.stop - draws.start))):
                own = index[part]
                by_column = steps[part][:, self.game.feature_of_column]
                known = by_column[:, None, :] <= np.arange(n_steps, dtype=np.int16)[:, None]
                drawn = self._draw(self.rows.codes[own], by_column, known, noise[part, draws])
                result[part, :, draws] = self._predict(own, known, drawn)
        return result

    def _draw(
        self, codes: np.ndarray, steps: np.ndarray, known: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        sampler, (n_rows, n_steps, n_columns) = self.game.sampler, known.shape
        if hasattr(sampler, "sample_path"):
            return sampler.sample_path(codes, steps, n_steps, noise)
        codes, noise = np.repeat(codes, n_steps, axis=0), np.repeat(noise, n_steps, axis=0)
        masks = known.reshape(-1, n_columns)
        codes[~masks] = np.nan  # a sampler that read them would seem perfect
        drawn = np.asarray(sampler.sample(codes, masks, noise), dtype=float)
        if drawn.shape != (*noise.shape[:2], n_columns):
            raise ValueError(
                f"{type(sampler).__name__}.sample returned shape {drawn.shape}; expected "
                f"{(*noise.shape[:2], n_columns)}, that is (rows, draws, columns)."
            )
        drawn = drawn.reshape(n_rows, n_steps, -1, n_columns)
        return self.rows.table.check_draws(np.where(known[:, :, None], 0.0, drawn))
