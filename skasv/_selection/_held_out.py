"""The rows on which features are judged, and the model's expected output v(S) on samples of them.

With cross-validation each fold has its own model. ``HeldOut`` lays the folds' rows end to end, so
that the search for a chain sees one table. Most questions can be answered on a part of that table,
so it also draws samples, which favour the rows that tell most.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from .._games._evaluation import coalition_values
from .._games._goals import for_outputs, global_goal
from .._games._loss import Deviance, Loss, LossGame, SquaredError
from .._games._measure import NoMeasureError
from .._games._output import OutputGame, predict
from .._games._protocol import Cases, Game
from .._models._model import Model
from .._statistics._means import effective_size
from .._table import Rows
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import balanced_uniforms, derive
from .._utils._parallel import Workers

# A piece of work is one call to the model: large enough to hide the cost of the call, and small
# enough for several jobs to share a step of the search.
EVALS_PER_PIECE = 2**13
COALITIONS_PER_PIECE = 4
MIN_DRAWS = 4  # for each row: two halves, each a mirrored pair
MAX_DRAWS = 16  # beyond this, the noise of the draws is far below that of the rows


def draws_for(n_evals: int, n_rows: int) -> int:
    """Share a budget among the rows, as a power of two, which Sobol points need for balance."""
    return 2 ** int(np.log2(np.clip(n_evals / n_rows, MIN_DRAWS, MAX_DRAWS)))


@dataclass(frozen=True)
class Fold:
    """A model's game, and rows that the model was not trained on.

    Attributes
    ----------
    cases : Cases
        The rows, with all of the model's outputs as their targets.
    y : ndarray
        The outcomes, as a scorer takes them.
    truth : ndarray of shape (n_rows, n_outputs) or None
        What the outputs estimate the mean of: the outcome, or whether the row is of each class.
        None if they estimate something else, as a quantile or a hazard does.
    loss : Loss or None
        That of a regressor's objective, if it has one.
    """

    game: OutputGame
    cases: Cases
    y: np.ndarray
    weights: np.ndarray
    row_groups: np.ndarray
    truth: np.ndarray | None = None
    loss: Loss | None = None

    @classmethod
    def read(
        cls,
        game: OutputGame,
        rows: Rows,
        y: np.ndarray,
        weights: np.ndarray,
        row_groups: np.ndarray,
        has_scorer: bool,
    ) -> Self:
        """Work out what the outputs say of ``y``. If nothing, only a scorer can judge them."""
        truth = None
        loss = None
        try:
            if game.model.n_outputs > 1 and not game.model.is_classifier:
                raise NoMeasureError.because(f"The model has {game.model.n_outputs} outputs")
            goal, cases, _ = global_goal(game, rows, y, None, None, weights)
        except NoMeasureError:
            if not has_scorer:
                raise
            # A function's several outputs were taken for classes, and y shows that they are not.
            game = replace(game, model=replace(game.model, is_classifier=False))
        else:
            if isinstance(goal, LossGame):
                loss = goal.loss
                truth = cases.truth if isinstance(loss, SquaredError | Deviance) else None
            else:
                assert isinstance(goal, type(game))
                game = goal  # in which one probability may have become two classes
                truth = np.asarray(cases.outputs == np.arange(game.model.n_outputs), dtype=float)
        every_output = for_outputs(rows, np.arange(game.model.n_outputs))
        return cls(game, every_output, y, weights, row_groups, truth, loss)

    @property
    def model(self) -> Model:
        return self.game.model


@dataclass(frozen=True)
class Sample:
    """Some of the held-out rows.

    Attributes
    ----------
    rows : ndarray
        Their positions.
    counts : ndarray
        How many held-out rows each stands for.
    weights : ndarray
        The counts times the user's weights, which sum to one.
    """

    rows: np.ndarray
    counts: np.ndarray
    weights: np.ndarray


class HeldOut:
    """The rows of all folds, one after another, with a column for each class that any model knows.

    Attributes
    ----------
    fold_of : ndarray of shape (n_rows,)
        Each row's fold. The rows of fold k begin at ``starts[k]``.
    columns : list of ndarray
        For each fold, the columns in which its model's outputs belong.
    weights : ndarray of shape (n_rows,)
        The user's, scaled to sum to one.
    full : ndarray of shape (n_rows, n_outputs)
        The model's outputs with all features known.
    truth : ndarray of shape (n_rows, n_outputs)
        The outcomes, if ``predicts_mean``. Otherwise ``full`` stands in for them, so that features
        are screened by how much of the output they explain, and only the scorer looks at y.
    slope : float
        The regression of ``truth`` on ``full``. It is 1 for a calibrated model.
    claimed_slope : float
        The slope to expect of a real feature. Noise that the model has fitted lowers ``slope``,
        but not this.
    expected : ndarray of shape (n_rows, n_outputs)
        The outcomes that this regression predicts.
    """

    def __init__(self, folds: list[Fold], seed: int, workers: Workers):
        self.folds = folds
        self.seed = seed
        self.workers = workers
        self.is_classifier = folds[0].model.is_classifier
        sizes = [len(fold.y) for fold in folds]
        self.fold_of = np.repeat(np.arange(len(folds)), sizes)
        self.starts = np.cumsum([0, *sizes])
        self.row_groups = np.concatenate([fold.row_groups for fold in folds])
        weights = np.concatenate([fold.weights for fold in folds])
        self.weights = weights / weights.sum()
        self.n_effective = effective_size(self.weights)

        self.columns = _shared_columns([fold.model for fold in folds])
        self.full = self._stack([predict(fold.model, fold.cases.rows) for fold in folds])
        truths = [fold.truth for fold in folds if fold.truth is not None]
        self.predicts_mean = len(truths) == len(folds)
        self.truth = self._stack(truths) if self.predicts_mean else self.full

        centred_truth = self.truth - self.weights @ self.truth
        centred_full = self.full - self.weights @ self.full
        self.output_variance = float(self.weights @ (centred_full**2).sum(axis=1))
        self.slope = self._slope(centred_truth, centred_full)
        self.claimed_slope = max(self.slope, self._face_value())
        self.expected = self.weights @ self.truth + self.slope * centred_full

        # Rows of a rare class, and rows with unusual outputs, hold most of what there is to gain.
        sizes_of_rows = 1 + self._relative_size(centred_truth) + self._relative_size(centred_full)
        self._importance = self.weights * np.sqrt(sizes_of_rows)
        self._priority = self._importance / (1 - np.random.default_rng(seed).random(len(self)))

    def __len__(self) -> int:
        return len(self.fold_of)

    def _stack(self, of_folds: list[np.ndarray]) -> np.ndarray:
        """Join the folds' outputs. A class that a fold's model has not met gets zeros."""
        stacked = np.zeros((len(self), 1 + max(columns.max() for columns in self.columns)))
        for k, outputs in enumerate(of_folds):
            stacked[self.starts[k] : self.starts[k + 1], self.columns[k]] = outputs
        return stacked

    def _slope(self, centred_truth: np.ndarray, centred_full: np.ndarray) -> float:
        """Regress the outcomes on the outputs.

        The slope is kept one standard error above zero, so that a model whose skill these rows are
        too few to show still ranks its features.
        """
        products = (centred_truth * centred_full).sum(axis=1)
        covariance = self.weights @ products
        error = np.linalg.norm(self.weights * (products - covariance))
        return float(max(covariance, error) / self.output_variance) if self.output_variance else 0.0

    def _face_value(self) -> float:
        """Return the slope of a model that is right, apart from any weights on its classes."""
        if not self.is_classifier:
            return 1.0
        if self.folds[0].model.method == "decision_function":
            return 0.0  # a margin has no unit
        # A step in log-odds moves a probability p in proportion to p (1 - p).
        real = self.weights @ self.truth
        predicted = self.weights @ self.full
        spread = predicted @ (1 - predicted)
        return float(real @ (1 - real) / spread) if spread > 0 else 0.0

    def _relative_size(self, centred: np.ndarray) -> np.ndarray:
        """Return each row's squared distance from the mean, in units of the variance."""
        squares = (centred**2).sum(axis=1)
        return squares / (self.weights @ squares or 1.0)

    def sample(self, n_rows: int) -> Sample:
        """Draw rows by importance, with weights that undo it (priority sampling).

        See Duffield, Lund and Thorup (2007), "Priority sampling for estimation of arbitrary
        subset sums". A larger sample contains every smaller one.
        """
        if n_rows >= len(self):
            return Sample(np.arange(len(self)), np.ones(len(self)), self.weights)
        ranked = np.argpartition(-self._priority, n_rows)
        rows = np.sort(ranked[:n_rows])
        counts = np.maximum(1, self._priority[ranked[n_rows]] / self._importance[rows])
        weights = counts * self.weights[rows]
        return Sample(rows, counts, weights / weights.sum())

    def values(
        self, sample: Sample, coalitions: np.ndarray, n_draws: int, salt: int
    ) -> Iterator[np.ndarray]:
        """Yield two independent estimates of each v(S), of shape (2, n_rows, n_outputs).

        Each rests on half of the draws. All coalitions get the same noise for the same ``salt``,
        so their differences are far more precise than their values.
        """
        games = [fold.game for fold in self.folds]
        most_draws = min(EVALS_PER_PIECE, BATCH_CELLS // max(game.n_noise for game in games))
        row_cost = COALITIONS_PER_PIECE * n_draws
        pieces = []  # a fold, and places in the sample
        for k in range(len(games)):
            places = np.flatnonzero(self.fold_of[sample.rows] == k)
            pieces += [(k, places[batch]) for batch in batches(len(places), most_draws // row_cost)]

        def load(key: tuple[np.ndarray, tuple[int, np.ndarray]]) -> tuple[int, Cases, np.ndarray]:
            chunk, (k, places) = key
            rows = sample.rows[places]
            cases = self.folds[k].cases[rows - self.starts[k]]
            return k, replace(cases, salt=rows + len(self) * salt), chunk

        chunks = [coalitions[batch] for batch in batches(len(coalitions), COALITIONS_PER_PIECE)]
        results = self.workers.map(_halves, (games, n_draws), list(product(chunks, pieces)), load)
        for chunk in chunks:
            values = np.zeros((len(chunk), 2, len(sample.rows), self.full.shape[1]))
            for k, places in pieces:
                values[:, :, places[:, None], self.columns[k]] = next(results)
            yield from values
        next(results, None)  # lets the workers finish

    def exact(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Return v(none) and v(all), in the shape that ``values`` yields."""
        none = self._stack([fold.game.base for fold in self.folds])
        return np.stack([none[sample.rows]] * 2), np.stack([self.full[sample.rows]] * 2)


def _halves(shared: tuple[list[Game], int], piece: tuple[int, Cases, np.ndarray]) -> np.ndarray:
    """Return v(S) of shape (n_coalitions, 2, n_rows, n_outputs), from two halves of the draws."""
    games, n_draws = shared
    fold, cases, coalitions = piece
    play = games[fold].on(cases)
    n_each = n_draws // 2
    noise = balanced_uniforms(derive(play.keys[:, None], np.arange(2)), n_each, play.n_noise)
    noise = noise.reshape(len(cases), 2, n_each, -1)
    return coalition_values(play, coalitions[:, None], noise).swapaxes(1, 2)


def _shared_columns(models: list[Model]) -> list[np.ndarray]:
    """Give a class the same column in every fold, although some folds may not have met it."""
    column_of: dict[Any, int] = {}
    by_model = [[None] if model.classes is None else model.classes.tolist() for model in models]
    return [
        np.array([column_of.setdefault(label, len(column_of)) for label in labels])
        for labels in by_model
    ]
