"""The value function v(S) of Eq. 2 and 4: the sampler, then the model, in bounded batches."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._models._model import Model
from .._table import Rows
from .._trees._exact import Background, ExactValues, learn_background, plan_values
from .._trees._shortcut import Shortcut
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import content_keys, derive
from ..ordering._orders import Orders
from ..samplers._draw import draw_along
from ..samplers._tags import get_sampler_tags
from ._protocol import Cases, Game, Play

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
class OutputGame(Game):
    """The model's mean output over a sampler's draws. ``base`` is v(none) for each output.

    With a ``shortcut``, the model's arrays are evaluated in place of the model, for each row on
    which the two agree.
    """

    model: Model
    sampler: Any
    feature_of_column: np.ndarray
    base: np.ndarray
    seed: int
    gap_shares: np.ndarray | None = None
    reads_all: bool = False
    shortcut: Shortcut | None = None

    @cached_property
    def current_shortcut(self) -> Shortcut | None:
        """The shortcut for this game's outputs, which may be read otherwise than in ``fit``."""
        return self.shortcut and self.shortcut.for_model(self.model)

    def raw_values(self, orders: Orders) -> ExactValues | None:
        """Return what gives exact values of the raw scores on a marginal background, if it can."""
        shortcut, tags = self.shortcut, get_sampler_tags(self.sampler)
        codes, weights, features = tags.background, tags.background_weights, self.feature_of_column
        if shortcut is None or codes is None or weights is None:
            return None

        def count() -> Background | None:
            rows = Rows.from_codes(shortcut.table, codes)
            return learn_background(shortcut, rows, weights, features)

        # Neither is stored, as both can be many times as large as the model.
        background = shortcut.remember("background", (codes, weights, features), count)
        plan = partial(plan_values, shortcut, features, orders, background)
        return shortcut.remember("values", (background, orders), plan)

    @property
    def background_weights(self) -> np.ndarray | None:
        return get_sampler_tags(self.sampler).background_weights

    @property
    def smooth_along_paths(self) -> bool:
        return get_sampler_tags(self.sampler).smooth_along_paths

    @property
    def n_noise(self) -> int:
        return self.sampler.n_noise_

    def on(self, cases: Cases) -> "OutputPlay":
        return OutputPlay(self, cases)


class OutputPlay(Play):
    """``misread`` marks the rows for which the model itself is called."""

    def __init__(self, game: OutputGame, cases: Cases):
        self.game, self.rows = game, cases.rows
        shortcut = game.current_shortcut
        self.fast = None if shortcut is None else shortcut.on(self.rows)
        self.all_outputs = self.fast.outputs if self.fast else predict(game.model, self.rows)
        self.misread = self.fast.misread if self.fast else np.ones(len(self.rows), dtype=bool)
        self.batch_size = batch_size(self.rows)
        if self.fast:
            self.batch_size = self.fast.batch_size(self.batch_size)
        largest = self.all_outputs.argmax(axis=1)[:, None]
        self.outputs = largest if cases.outputs is None else cases.outputs
        self.full = np.take_along_axis(self.all_outputs, self.outputs, axis=1)
        self.empty = game.base[self.outputs]
        self.salt, self.n_noise = cases.salt, game.n_noise
        self.derived: dict[Any, Any] = {}  # what a solver has worked out for these rows

    @cached_property
    def keys(self) -> np.ndarray:
        keys = content_keys(self.rows.codes, self.game.seed)
        return keys if self.salt is None else derive(keys, self.salt)

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._play(index, (~known).astype(np.int16), 1, noise)[:, 0]

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._play(index, positions.astype(np.int16), positions.shape[1] - 1, noise)

    def shuffled(
        self, index: np.ndarray, coalitions: np.ndarray, role: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        # Only marginal games are played like this, so one draw serves every coalition.
        result = np.empty((len(index), len(coalitions), self.outputs.shape[1]))
        codes, by_role = self.rows.codes[index], np.ascontiguousarray(coalitions.T)
        drawn = self._draw(codes, np.ones(codes.shape, dtype=np.int16), 1, noise)
        for part in batches(len(index), self.batch_size // len(coalitions)):
            known = by_role[role[part][:, self.game.feature_of_column]].swapaxes(1, 2).copy()
            mixed = np.broadcast_to(drawn[part], (*known.shape[:2], *drawn.shape[2:]))
            result[part] = self._predict(index[part], known, mixed)[:, :, 0]
        return result

    def _predict(self, index: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        called = self.misread[index]
        if called.any() and not called.all():
            result = np.empty((*drawn.shape[:3], self.outputs.shape[1]))
            for part in (called, ~called):
                result[part] = self._predict(index[part], known[part], drawn[part])
            return result
        if self.fast and not called.any():
            return self.respond(index, self.fast.complete(index, known, drawn))
        completed, place = self.rows.complete_distinct(index, known[:, :, None], drawn)
        outputs = self.game.model(completed)[place]
        return self._choose(index, outputs.reshape(*drawn.shape[:3], -1))

    def respond(self, index: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the rows' targets for raw scores, whose first axis is that of ``index``."""
        assert self.fast is not None
        return self._choose(index, self.fast.shortcut.outputs_of(scores))

    def _choose(self, index: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Keep each row's own targets, of outputs whose first axis is that of ``index``."""
        own = self.outputs[index]
        if (own == own[0]).all():
            return outputs.take(own[0], axis=-1)
        shape, outputs = outputs.shape[:-1], outputs.reshape(len(index), -1, outputs.shape[-1])
        chosen = outputs[np.arange(len(index))[:, None], :, own]
        return chosen.swapaxes(1, 2).reshape(*shape, -1)

    def _play(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        n_draws, size = noise.shape[1], self.batch_size
        result = np.empty((len(index), n_steps, n_draws, self.outputs.shape[1]))
        if not n_steps:
            return result
        for draws in batches(n_draws, size // n_steps):
            for part in batches(len(index), size // (n_steps * (draws.stop - draws.start))):
                own = index[part]
                by_column = steps[part][:, self.game.feature_of_column]
                drawn = self._draw(self.rows.codes[own], by_column, n_steps, noise[part, draws])
                result[part, :, draws] = self._follow(own, by_column, drawn)
        return result

    def _follow(self, index: np.ndarray, steps: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        n_steps, fast = drawn.shape[1], self.fast
        stays = n_steps > 1 and not drawn.strides[1]  # one draw serves every step, as if marginal
        if stays and fast and fast.follows_paths and not self.misread[index].any():
            return self.respond(
                index, fast.scorer.along(fast.own[index], steps, n_steps, drawn[:, 0])
            )
        known = steps[:, None, :] <= np.arange(n_steps, dtype=np.int16)[:, None]
        return self._predict(index, known, drawn)

    def _draw(
        self, codes: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        return draw_along(self.game.sampler, self.rows.table, codes, steps, n_steps, noise)
