"""The rows on which features are judged, and the model's mean output v(S) for samples of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, cast

import numpy as np

from .._games._goals import for_outputs, global_goal
from .._games._loss import LossGame
from .._games._output import OutputGame, predict
from .._games._protocol import Cases, Game
from .._models._model import Model
from .._table import Rows
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import balanced_uniforms, derive
from .._utils._parallel import Workers

# A piece of work is one call to the model: large enough to hide the cost of the call, and small
# enough for several jobs to share a step of the search.
EVALS_PER_PIECE, COALITIONS_PER_PIECE = 2**13, 4


@dataclass(frozen=True)
class Fold:
    """A model's game, and the rows and outcomes that the model was not trained on.

    ``truth`` has a column for each output: the outcome, or whether the row is of that class.
    """

    game: OutputGame
    cases: Cases
    y: np.ndarray
    truth: np.ndarray
    group_of: np.ndarray

    @classmethod
    def read(cls, game: OutputGame, rows: Rows, y: np.ndarray, group_of: np.ndarray) -> "Fold":
        goal, cases, _ = global_goal(game, rows, y, None, None)
        game = cast(OutputGame, goal.inner if isinstance(goal, LossGame) else goal)
        every = np.arange(game.model.n_outputs)
        truth = cases.truth if isinstance(goal, LossGame) else cases.outputs == every
        return cls(game, for_outputs(rows, every), y, np.asarray(truth, dtype=float), group_of)

    @property
    def model(self) -> Model:
        return self.game.model


@dataclass(frozen=True)
class Sample:
    """Positions among the held-out rows, and how many rows each stands for."""

    rows: np.ndarray
    counts: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.counts / self.counts.sum()


class HeldOut:
    """The rows of all folds, one after another, with a column for each class that any model knows.

    Attributes
    ----------
    truth, full : ndarray of shape (n_rows, n_outputs)
        The outcomes, and the model's outputs with all features known.
    slope : float
        The regression of ``truth`` on ``full``. It is 1 for a calibrated model.
    claimed_slope : float
        The slope to expect of a real feature. Noise that the model has fitted lowers ``slope``,
        but not this.
    expected : ndarray of shape (n_rows, n_outputs)
        The outcomes that this regression predicts.
    """

    def __init__(self, folds: list[Fold], seed: int, workers: Workers):
        self.folds, self.seed, self.workers = folds, seed, workers
        self.is_classifier = folds[0].model.is_classifier
        sizes = [len(fold.y) for fold in folds]
        self.fold_of = np.repeat(np.arange(len(folds)), sizes)
        self.starts = np.cumsum([0, *sizes])
        self.group_of = np.concatenate([fold.group_of for fold in folds])
        self.columns = _shared_columns([fold.model for fold in folds])
        self.truth = self._stack([fold.truth for fold in folds])
        self.full = self._stack([predict(fold.model, fold.cases.rows) for fold in folds])

        truth, full = (part - part.mean(axis=0) for part in (self.truth, self.full))
        self.slope = _slope(truth, full)
        self.claimed_slope = max(self.slope, self._face_value())
        self.expected = self.truth.mean(axis=0) + self.slope * full
        # Rows of a rare class, and rows with unusual outputs, hold most of what there is to gain.
        self.importance = np.sqrt(1 + _relative_size(truth) + _relative_size(full))
        self.priority = self.importance / (1 - np.random.default_rng(seed).random(len(truth)))

    def __len__(self) -> int:
        return len(self.fold_of)

    def _face_value(self) -> float:
        """Return the slope of a model that is right, apart from any weights on its classes."""
        if not self.is_classifier:
            return 1.0
        if self.folds[0].model.method == "decision_function":
            return 0.0  # a margin has no unit
        # A step in log-odds moves a probability p in proportion to p (1 - p).
        real, predicted = (p @ (1 - p) for p in (self.truth.mean(axis=0), self.full.mean(axis=0)))
        return float(real / predicted) if predicted > 0 else 0.0

    def _stack(self, parts: list[np.ndarray]) -> np.ndarray:
        stacked = np.zeros((len(self), 1 + max(own.max() for own in self.columns)))
        for k, part in enumerate(parts):
            stacked[self.starts[k] : self.starts[k + 1], self.columns[k]] = part
        return stacked

    def sample(self, n_rows: int) -> Sample:
        """Draw rows by importance, with weights that undo it (priority sampling).

        See Duffield, Lund and Thorup (2007), "Priority sampling for estimation of arbitrary
        subset sums". A larger sample contains every smaller one.
        """
        if n_rows >= len(self):
            return Sample(np.arange(len(self)), np.ones(len(self)))
        ranked = np.argpartition(-self.priority, n_rows)
        rows, threshold = np.sort(ranked[:n_rows]), self.priority[ranked[n_rows]]
        return Sample(rows, np.maximum(1, threshold / self.importance[rows]))

    def values(
        self, sample: Sample, coalitions: np.ndarray, n_draws: int, salt: int
    ) -> Iterator[np.ndarray]:
        """Yield two independent estimates of each v(S), of shape (2, n_rows, n_outputs).

        Each rests on half of the draws. All coalitions get the same noise for the same ``salt``,
        so their differences are far more precise than their values.
        """
        pieces, n_noise = [], max(fold.game.n_noise for fold in self.folds)
        size = min(EVALS_PER_PIECE, BATCH_CELLS // n_noise) // (n_draws * COALITIONS_PER_PIECE)
        for k in range(len(self.folds)):
            own = np.flatnonzero(self.fold_of[sample.rows] == k)
            pieces += [(k, own[part]) for part in batches(len(own), size)]

        def load(key: tuple[tuple[int, np.ndarray], np.ndarray]) -> tuple[int, Cases, np.ndarray]:
            (k, places), chosen = key
            rows = sample.rows[places]
            cases = self.folds[k].cases[rows - self.starts[k]]
            return k, replace(cases, salt=rows + len(self) * salt), chosen

        shared = [fold.game for fold in self.folds], n_draws
        chunks = [coalitions[part] for part in batches(len(coalitions), COALITIONS_PER_PIECE)]
        keys = [(piece, chunk) for chunk, piece in product(chunks, pieces)]
        found = self.workers.map(_mean_outputs, shared, keys, load)
        for chunk in chunks:
            values = np.zeros((len(chunk), 2, len(sample.rows), self.full.shape[1]))
            for k, places in pieces:
                values[:, :, places[:, None], self.columns[k]] = next(found)
            yield from values
        next(found, None)  # lets the workers finish

    def exact(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Return v(none) and v(all), in the shape that ``values`` yields."""
        none = self._stack([fold.game.base for fold in self.folds])
        return np.stack([none[sample.rows]] * 2), np.stack([self.full[sample.rows]] * 2)


def _mean_outputs(
    shared: tuple[list[Game], int], piece: tuple[int, Cases, np.ndarray]
) -> np.ndarray:
    """Return v(S) of shape (n_coalitions, 2, n_rows, n_outputs)."""
    (games, n_draws), (fold, cases, coalitions) = shared, piece
    play, index = games[fold].on(cases), np.arange(len(cases))
    # Both halves are drawn in one call, since conditioning on a row costs more than a draw.
    keys = derive(play.keys[:, None], np.arange(2))
    noise = balanced_uniforms(keys, n_draws // 2, play.n_noise).reshape(len(cases), n_draws, -1)
    values = np.empty((len(coalitions), 2, *play.full.shape))
    is_all, is_none = coalitions.all(axis=1), ~coalitions.any(axis=1)
    values[is_all], values[is_none] = play.full, play.empty
    if len(rest := np.flatnonzero(~is_all & ~is_none)):
        own = np.tile(index, len(rest))
        drawn = play.at(own, np.repeat(coalitions[rest], len(index), axis=0), noise[own])
        halves = drawn.reshape(len(rest), len(index), 2, n_draws // 2, -1).mean(axis=3)
        values[rest] = halves.swapaxes(1, 2)
    return values


def _shared_columns(models: list[Model]) -> list[np.ndarray]:
    """Give a class the same column in every fold, although some folds may not have met it."""
    column_of: dict[Any, int] = {}
    labels = [[None] if model.classes is None else model.classes.tolist() for model in models]
    return [np.array([column_of.setdefault(c, len(column_of)) for c in own]) for own in labels]


def _slope(truth: np.ndarray, full: np.ndarray) -> float:
    """Regress centred outcomes on centred outputs.

    The slope is kept one standard error above zero, so that a model whose skill these rows are
    too few to show still ranks its features.
    """
    spread, products = np.sum(full**2), (truth * full).sum(axis=1)
    error = np.sqrt(len(products)) * products.std()
    return float(max(products.sum(), error) / spread) if spread else 0.0


def _relative_size(centred: np.ndarray) -> np.ndarray:
    squares = (centred**2).sum(axis=1)
    return squares / (squares.mean() or 1.0)
