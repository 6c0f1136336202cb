"""Apply a scikit-learn scorer to the model's expected output v(S).

A scorer wants an estimator, so it is handed a stand-in that answers with v(S). It returns a single
number and no error, so the noise in a gain is found by scoring again on replicates of the outcomes.
"""

import inspect
from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._games._loss import Loss
from .._models._model import Model
from .._models._responses import responses_of
from ._gain import Gain, class_chances
from ._held_out import Fold, HeldOut, Sample

N_REPLICATES = 16  # gives a standard error to within a fifth, which is enough for weighing


def check_scorer(scoring: Any, is_weighted: bool) -> Callable[..., Any] | None:
    """Return the scorer that ``scoring`` names or is."""
    if scoring is None:
        return None
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(
            f"scoring must be None, the name of one scorer, or a scorer; got {scoring!r}."
        )
    if inspect.isfunction(scoring) and scoring.__module__.startswith("sklearn.metrics"):
        raise ValueError(
            f"scoring is the metric {scoring.__name__}, and must be a scorer. Wrap it in "
            "sklearn.metrics.make_scorer."
        )
    scorer = get_scorer(scoring)
    if is_weighted:
        try:
            inspect.signature(scorer).bind_partial(sample_weight=None)
        except TypeError:
            raise ValueError(
                "With sample_weight, scoring must be a function "
                "scorer(estimator, X, y, sample_weight)."
            ) from None
    return scorer


def loss_scorer(loss: Loss) -> Callable[..., float]:
    """Return the scorer that gives minus a regressor's mean loss."""

    def scorer(estimator: Any, X: Any, y: np.ndarray, sample_weight: Any = None) -> float:
        losses = loss(y.astype(float)[:, None], estimator.predict(X)[:, None])
        return -float(np.average(losses, weights=sample_weight))

    return scorer


class _MeanModel(BaseEstimator):
    """What a scorer sees in place of the model: it answers with v(S) for the scorer's rows."""

    def __init__(self, model: Model, outputs: np.ndarray, threshold: float):
        self.model = model
        self.outputs = outputs
        self.threshold = threshold

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.model.is_classifier else "regressor"
        return tags

    def _gives_margins(self) -> bool:
        return self.model.method == "decision_function"

    def _gives_probabilities(self) -> bool:
        return self.model.is_classifier and not self._gives_margins()

    def _for_rows(self, X: Any) -> np.ndarray:
        if len(X) != len(self.outputs):
            raise ValueError(
                f"The scorer was given {len(self.outputs)} rows and asked for predictions on "
                f"{len(X)}. Predict on all of X, and take the rows that you need from the result."
            )
        return self.outputs.copy()

    @property
    def classes_(self) -> np.ndarray:
        if self.model.classes is None:
            raise AttributeError("A regressor has no classes_.")
        return self.model.classes

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        chances = self._for_rows(X).clip(0)
        return chances / chances.sum(axis=1, keepdims=True)  # a float32 model misses 1

    @available_if(_gives_margins)
    def decision_function(self, X: Any) -> np.ndarray:
        margins = self._for_rows(X)
        return margins[:, 1] if margins.shape[1] == 2 else margins

    def predict(self, X: Any) -> np.ndarray:
        outputs = self._for_rows(X)
        if not self.model.is_classifier:
            return outputs[:, 0] if outputs.shape[1] == 1 else outputs
        if outputs.shape[1] == 2:
            return self.classes_[(outputs[:, 1] > self.threshold).astype(int)]
        return self.classes_[outputs.argmax(axis=1)]


def _threshold(fold: Fold, full: np.ndarray) -> float:
    """Return the output above which a model of two classes picks the second; it may be tuned."""
    model = fold.model
    usual = 0.0 if model.method == "decision_function" else 0.5
    predict = responses_of(model.estimator).get("predict")
    is_binary = model.is_classifier and model.n_outputs == 2
    if not (is_binary and predict and hasattr(model.estimator, "classes_")):
        return usual
    is_second = np.ravel(predict(fold.cases.rows.native())) == np.asarray(model.classes)[1]
    low = full[~is_second, 1].max(initial=-np.inf)
    high = full[is_second, 1].min(initial=np.inf)
    if low >= high:  # no threshold gives its decisions
        return usual
    return float(np.clip(usual, low, np.nextafter(high, -np.inf)))


class _Question(NamedTuple):
    """One call of the scorer: a fold, places in the sample, and the rows and outcomes there."""

    fold: int
    places: np.ndarray
    X: Any
    y: np.ndarray


class Scorer:
    """The mean over folds of a scorer, on a sample of the held-out rows.

    Not every scorer takes weights, so each row of the sample is repeated as often as it counts.
    Only the user's own weights are passed on.
    """

    def __init__(self, function: Callable[..., Any], held: HeldOut, sample: Sample):
        self.function = function
        self.held = held
        self.sample = sample
        self._is_weighted = bool(np.ptp(held.weights))
        self._thresholds = [
            _threshold(fold, held.full[held.fold_of == k][:, held.columns[k]])
            for k, fold in enumerate(held.folds)
        ]
        repeats = np.diff(np.rint(np.cumsum(np.r_[0, sample.counts]))).astype(int)
        self._places = np.repeat(np.arange(len(sample.rows)), repeats)
        self._real = self._questions(self._places)

    def _questions(self, places: np.ndarray) -> list[_Question]:
        """Deal some places in the sample to their folds."""
        questions = []
        fold_of = self.held.fold_of[self.sample.rows[places]]
        for k in np.unique(fold_of):
            fold = self.held.folds[k]
            in_fold = places[fold_of == k]
            rows = self.sample.rows[in_fold] - self.held.starts[k]
            questions.append(_Question(k, in_fold, fold.cases.rows[rows].native(), fold.y[rows]))
        return questions

    def __call__(self, halves: np.ndarray) -> float:
        """Score v(S) against the real outcomes."""
        return self._score(halves.mean(axis=0), self._real)

    def with_replicates(self, halves: np.ndarray) -> np.ndarray:
        """Score v(S) against the real outcomes, and then on each replicate of them."""
        outputs = halves.mean(axis=0)
        return np.array([self._score(outputs, asked) for asked in (self._real, *self._replicates)])

    def _score(self, outputs: np.ndarray, questions: list[_Question]) -> float:
        held = self.held
        scores = []
        for k, places, X, y in questions:
            of_fold = outputs[np.ix_(places, held.columns[k])]
            stand_in = _MeanModel(held.folds[k].model, of_fold, self._thresholds[k])
            weights = held.weights[self.sample.rows[places]] * len(held)
            keywords = {"sample_weight": weights} if self._is_weighted else {}
            score = self.function(stand_in, X, y, **keywords)
            if not (isinstance(score, Real) and np.isfinite(float(score))):
                raise ValueError(
                    f"scoring returned {score!r} on {len(y)} held-out rows, and must return one "
                    "finite number. If a class is missing from those rows, hold out more of them "
                    "with validation_fraction, or use fewer folds."
                )
            scores.append(float(score))
        return float(np.mean(scores))

    @cached_property
    def _replicates(self) -> list[list[_Question]]:
        """Other outcomes that these rows might have had if the model were right.

        This is a parametric bootstrap, whose outcomes keep the range or the classes of the real
        ones, so that the scorer accepts them. An output that is no mean of y does not say how to
        draw y. Random halves of the groups of rows are then scored, which vary about the whole as
        the whole does about the truth (Shao and Wu, 1989).
        """
        held = self.held
        rng = np.random.default_rng(held.seed)
        if not held.predicts_mean:
            groups = np.unique(held.row_groups[self.sample.rows], return_inverse=True)[1]
            halves = (rng.permutation(groups.max() + 1) % 2 == 0 for _ in range(N_REPLICATES))
            return [self._questions(self._places[half[groups[self._places]]]) for half in halves]

        truth = held.truth[self.sample.rows]
        expected = _calibrated(held, self.sample)

        def simulated(real: _Question) -> _Question:
            if held.is_classifier:
                y = _draw_classes(expected[real.places], truth[real.places], real.y, rng)
            else:
                y = _draw_numbers(expected[real.places], truth[real.places], rng)
            return real._replace(y=y)

        return [[simulated(real) for real in self._real] for _ in range(N_REPLICATES)]


def scored_gain(before: np.ndarray, after: np.ndarray) -> Gain:
    """Compare two results of ``with_replicates``. The replicates give the claim and the noise."""
    observed, *claims = after - before
    return Gain(float(np.mean(claims)), observed, float(np.std(claims, ddof=1)))


def _calibrated(held: HeldOut, sample: Sample) -> np.ndarray:
    """Return the outcomes to expect. Classes take Platt scaling, which undoes class weights."""
    if not held.is_classifier:
        return held.expected[sample.rows]
    scores = held.full[sample.rows]
    truth = held.truth[sample.rows]
    if truth.any(axis=0).sum() < 2:
        return truth
    if held.folds[0].model.method != "decision_function":
        scores = np.log(scores.clip(1 / len(held)))  # these rows could not show a smaller chance
    platt = LogisticRegression(solver="newton-cg", tol=1e-6)
    platt.fit(scores, truth.argmax(axis=1), sample.weights * len(held))
    chances = np.zeros(truth.shape)
    chances[:, platt.classes_] = platt.predict_proba(scores)
    return chances


def _draw_numbers(expected: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each residual a random sign (the wild bootstrap)."""
    signs = rng.choice([-1, 1], truth.shape)
    return (expected + signs * (truth - expected)).clip(truth.min(), truth.max())[:, 0]


def _draw_classes(
    expected: np.ndarray, truth: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a label for each row. A class that no row drew goes to a row that really has it."""
    present = np.flatnonzero(truth.any(axis=0))
    examples = truth[:, present].argmax(axis=0)
    chances = class_chances(expected[:, present].clip(np.finfo(float).tiny))
    drawn = rng.multinomial(1, chances).argmax(axis=1)
    while len(missed := np.setdiff1d(np.arange(len(present)), drawn)):
        drawn[examples[missed]] = missed
    return y[examples][drawn]
