"""The main game: v(S) is the model's mean output when only the features S are known.

One draw of v(S) fills in a row's hidden cells with a sampler, and evaluates the model on the
completed row. With the marginal sampler this is Eq. 2, and with any other it is Eq. 4. All draws
are made in batches of bounded size.

Where the model has been read into arrays (a *shortcut*, see ``_trees``), those are evaluated in
place of the model, for each row on which the two agree.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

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
from ._control import times_slopes
from ._protocol import Cases, Game, Marginal, StepPlay
from ._raw_scores import RawScoreValues

# Pipelines on frames have a high cost per call; on arrays, staying in cache matters more.
BATCH_ROWS = {"frame": 16_384, "array": 4096}


def batch_size(rows: Rows) -> int:
    """Return how many rows like these the model gets in one call."""
    most = BATCH_ROWS["array" if rows.table.library == "numpy" else "frame"]
    return min(most, BATCH_CELLS // len(rows.columns))


def predict(model: Model, rows: Rows) -> np.ndarray:
    """Return all of the model's outputs for real rows."""
    return np.concatenate(
        [model(rows[batch].native()) for batch in batches(len(rows), batch_size(rows))]
    )


@dataclass(frozen=True)
class OutputGame(Game):
    """The model's mean output over a sampler's draws.

    ``base`` is v(none) for each output. ``gap_shares`` and ``reads_all`` are what ``fit`` learned
    for the declaration in ``marginal``; the first is None for a conditional game.
    """

    model: Model
    sampler: Any
    feature_of_column: np.ndarray
    base: np.ndarray
    seed: int = 0
    gap_shares: np.ndarray | None = None
    reads_all: bool = False
    shortcut: Shortcut | None = None

    def on(self, cases: Cases) -> "OutputPlay":
        return OutputPlay(self, cases)

    @property
    def marginal(self) -> Marginal | None:
        if self.gap_shares is None:
            return None
        weights = get_sampler_tags(self.sampler).background_weights
        return Marginal(self.gap_shares, weights, self.reads_all)

    @property
    def n_features(self) -> int:
        return int(self.feature_of_column.max()) + 1

    @property
    def n_noise(self) -> int:
        return self.sampler.n_noise_

    @property
    def smooth_along_paths(self) -> bool:
        return get_sampler_tags(self.sampler).smooth_along_paths

    @cached_property
    def current_shortcut(self) -> Shortcut | None:
        """The shortcut for this game's outputs, which may be read otherwise than in ``fit``."""
        return self.shortcut and self.shortcut.for_model(self.model)

    def closed_form(self, orders: Orders) -> RawScoreValues | None:
        if self.current_shortcut is None or (values := self.raw_values(orders)) is None:
            return None
        tags = get_sampler_tags(self.sampler)
        assert tags.background is not None and tags.background_weights is not None
        return RawScoreValues(
            of_inputs=values,
            codes=tags.background,
            weights=tags.background_weights,
            n_features=self.n_features,
            is_complete=self.current_shortcut.is_raw,
        )

    def raw_values(self, orders: Orders) -> ExactValues | None:
        """Return what gives exact values of the raw scores on a marginal background, if it can."""
        shortcut = self.shortcut
        tags = get_sampler_tags(self.sampler)
        codes = tags.background
        weights = tags.background_weights
        if shortcut is None or codes is None or weights is None:
            return None

        def count() -> Background | None:
            rows = Rows.from_codes(shortcut.table, codes)
            return learn_background(shortcut, rows, weights, self.feature_of_column)

        # Neither is stored, as both can be many times as large as the model.
        counts = shortcut.remember("background", (codes, weights, self.feature_of_column), count)
        plan = partial(plan_values, shortcut, self.feature_of_column, orders, counts)
        return shortcut.remember("values", (counts, orders), plan)


class OutputPlay(StepPlay):
    """Draws of the model's output for some rows.

    Attributes
    ----------
    fast : ShortcutRows or None
        The rows as the model's arrays read them.
    misread : ndarray of shape (n_cases,)
        Marks the rows for which the model itself is called.
    all_outputs : ndarray of shape (n_cases, n_outputs)
        The model's outputs for the real rows, of which ``full`` holds the targets.
    cache : dict
        What the game's closed form has worked out for these rows.
    """

    misread: np.ndarray

    def __init__(self, game: OutputGame, cases: Cases):
        self.game = game
        self.rows = cases.rows
        self.salt = cases.salt
        self.n_noise = game.n_noise
        self.cache: dict[Any, Any] = {}
        self._slopes: np.ndarray | None = None

        given = cases.predictions
        shortcut = game.current_shortcut if given is None else None
        self.fast = None if shortcut is None else shortcut.on(self.rows)
        if self.fast is None:
            self.all_outputs = predict(game.model, self.rows) if given is None else given
            self.misread = np.ones(len(self.rows), dtype=bool)
            self.batch_size = batch_size(self.rows)
        else:
            self.all_outputs = self.fast.outputs
            self.misread = self.fast.misread
            self.batch_size = self.fast.batch_size(batch_size(self.rows))

        largest = self.all_outputs.argmax(axis=1)[:, None]
        self.outputs = largest if cases.outputs is None else cases.outputs
        self.full = np.take_along_axis(self.all_outputs, self.outputs, axis=1)
        self.empty = game.base[self.outputs]

    @cached_property
    def keys(self) -> np.ndarray:
        keys = content_keys(self.rows.codes, self.game.seed)
        return keys if self.salt is None else derive(keys, self.salt)

    def by_steps(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        n_draws = noise.shape[1]
        result = np.empty((len(index), n_steps, n_draws, self.outputs.shape[1]))
        for draws in batches(n_draws, self.batch_size // n_steps):
            row_cost = n_steps * (draws.stop - draws.start)
            for batch in batches(len(index), self.batch_size // row_cost):
                by_column = steps[batch][:, self.game.feature_of_column]
                drawn = self.draw(index[batch], by_column, n_steps, noise[batch, draws])
                result[batch, :, draws] = self._evaluate_steps(index[batch], by_column, drawn)
        return result

    def shuffled(
        self, index: np.ndarray, coalitions: np.ndarray, role: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        # Only marginal games are played like this, so one draw serves every coalition.
        result = np.empty((len(index), len(coalitions), self.outputs.shape[1]))
        drawn = self.draw(index, np.ones((len(index), len(self.rows.columns)), np.int16), 1, noise)
        by_role = np.ascontiguousarray(coalitions.T)
        for batch in batches(len(index), self.batch_size // len(coalitions)):
            known = by_role[role[batch][:, self.game.feature_of_column]].swapaxes(1, 2).copy()
            mixed = np.broadcast_to(drawn[batch], (*known.shape[:2], *drawn.shape[2:]))
            result[batch] = self.evaluate(index[batch], known, mixed)[:, :, 0]
        return result

    def draw(
        self, index: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """Return the sampler's cells, of shape (n, n_steps, n_draws, n_columns)."""
        codes = self.rows.codes[index]
        return draw_along(self.game.sampler, self.rows.table, codes, steps, n_steps, noise)

    def evaluate(self, index: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the targets of rows that keep their known columns, and take the rest as drawn.

        ``known`` has shape (n, n_masks, n_columns), ``drawn`` (n, n_masks, n_draws, n_columns),
        and the result (n, n_masks, n_draws, n_targets).
        """
        called = self.misread[index]
        if called.any() and not called.all():
            result = np.empty((*drawn.shape[:3], self.outputs.shape[1]))
            for some in (called, ~called):
                result[some] = self.evaluate(index[some], known[some], drawn[some])
            return result
        if self.fast and not called.any():
            return self.respond(index, self.fast.complete(index, known, drawn))
        completed, place = self.rows.complete_distinct(index, known[:, :, None], drawn)
        outputs = self.game.model(completed)[place]
        return self._choose(index, outputs.reshape(*drawn.shape[:3], -1))

    def respond(self, index: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the rows' targets for raw scores, whose first axis is that of ``index``."""
        assert self.fast is not None
        targets = self._choose(index, self.fast.shortcut.outputs_of(scores))
        if self._slopes is None:
            return targets
        return targets - times_slopes(scores, self._slopes[index])

    def less_raw_scores(self, slopes: np.ndarray, mean_scores: np.ndarray) -> Self:
        """Return the play whose targets are these, less the raw scores times ``slopes``."""
        assert self.fast is not None
        rest = copy(self)
        rest.cache = {}
        rest._slopes = slopes
        rest.full = self.full - times_slopes(self.fast.scores, slopes)
        rest.empty = self.empty - times_slopes(mean_scores[None], slopes)
        return rest

    def of_targets(self, index: np.ndarray, by_score: np.ndarray) -> np.ndarray:
        """Turn the last axis of values from the raw scores into the rows' targets."""
        if by_score.shape[-1] < self.game.model.n_outputs:  # two classes share one score
            by_score = np.concatenate([0 - by_score, by_score], axis=-1)
        return self._choose(index, by_score)

    def _choose(self, index: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Keep each row's own targets, of outputs whose first axis is that of ``index``."""
        targets = self.outputs[index]
        if (targets == targets[0]).all():
            return outputs.take(targets[0], axis=-1)
        flat = outputs.reshape(len(index), -1, outputs.shape[-1])
        chosen = flat[np.arange(len(index))[:, None], :, targets]
        return chosen.swapaxes(1, 2).reshape(*outputs.shape[:-1], -1)

    def _evaluate_steps(
        self, index: np.ndarray, steps: np.ndarray, drawn: np.ndarray
    ) -> np.ndarray:
        """Do what ``evaluate`` does, for columns that are known from their ``steps`` on."""
        n_steps = drawn.shape[1]
        fast = self.fast
        # If one draw serves every step, some scorers can update a row as its cells change.
        is_one_draw = n_steps > 1 and not drawn.strides[1]
        if is_one_draw and fast and fast.follows_paths and not self.misread[index].any():
            scores = fast.scorer.along(fast.real[index], steps, n_steps, drawn[:, 0])
            return self.respond(index, scores)
        known = steps[:, None, :] <= np.arange(n_steps, dtype=np.int16)[:, None]
        return self.evaluate(index, known, drawn)
