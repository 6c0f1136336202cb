"""Apply a scikit-learn scorer to the model's mean output v(S)."""

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from ._gain import Gain, class_chances
from ._held_out import Fold, HeldOut, Sample

N_SIMULATIONS = 16  # gives a standard error to within a fifth, which is enough for weighing


def check_scorer(scoring: Any) -> Callable[..., Any] | None:
    """Return the scorer that ``scoring`` names or is."""
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(
            f"scoring must be None, the name of one scorer, or a scorer; got {scoring!r}."
        )
    if getattr(scoring, "__module__", "").startswith("sklearn.metrics") and hasattr(
        scoring, "__name__"
    ):
        raise ValueError(
            f"scoring is the metric {scoring.__name__}, and must be a scorer. Wrap it in "
            "sklearn.metrics.make_scorer."
        )
    return get_scorer(scoring)


class _MeanModel(BaseEstimator):
    """What a scorer sees in place of the model: it answers with v(S) for the scorer's rows."""

    def __init__(self, fold: Fold, outputs: np.ndarray, threshold: float):
        self.fold, self.outputs, self.threshold = fold, outputs, threshold

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.fold.model.is_classifier:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _gives_margins(self) -> bool:
        return self.fold.model.method == "decision_function"

    def _gives_probabilities(self) -> bool:
        return self.fold.model.is_classifier and not self._gives_margins()

    def _for_rows(self, X: Any) -> np.ndarray:
        if len(X) != len(self.outputs):
            raise ValueError(
                f"The scorer was given {len(self.outputs)} rows and asked for predictions on "
                f"{len(X)}. Predict on all of X, and take the rows that you need from the result."
            )
        return self.outputs.copy()

    @property
    def classes_(self) -> np.ndarray:
        if self.fold.model.classes is None:
            raise AttributeError("A regressor has no classes_.")
        return self.fold.model.classes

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
        if not self.fold.model.is_classifier:
            return outputs[:, 0]
        if outputs.shape[1] == 2:
            return self.classes_[(outputs[:, 1] > self.threshold).astype(int)]
        return self.classes_[outputs.argmax(axis=1)]


def _threshold(fold: Fold, full: np.ndarray) -> float:
    """Return the output above which a model of two classes picks the second; it may be tuned."""
    model = fold.model
    usual = 0.0 if model.method == "decision_function" else 0.5
    if model.n_outputs != 2 or not hasattr(model.estimator, "classes_"):
        return usual
    if not hasattr(model.estimator, "predict"):
        return usual
    picked = np.ravel(model.estimator.predict(fold.cases.rows.native()))
    second = picked == np.asarray(model.classes)[1]
    low, high = full[~second, 1].max(initial=-np.inf), full[second, 1].min(initial=np.inf)
    return usual if low <= usual < high or low >= high else min(max(usual, low), _below(high))


def _below(number: float) -> float:
    return float(np.nextafter(number, -np.inf))


class Scorer:
    """The mean over folds of a scorer, on a sample of the held-out rows.

    Not every scorer takes weights, so each row is repeated as often as it counts.
    """

    def __init__(self, function: Callable[..., Any], held: HeldOut, sample: Sample):
        self.function, self.held, self.sample = function, held, sample
        repeats = np.diff(np.rint(np.cumsum(np.r_[0, sample.counts]))).astype(int)
        repeated = np.repeat(np.arange(len(sample.rows)), repeats)
        self.parts = []
        for k, fold in enumerate(held.folds):
            places = repeated[held.fold_of[sample.rows[repeated]] == k]
            if len(places):
                own = sample.rows[places] - held.starts[k]
                full = held.full[held.fold_of == k][:, held.columns[k]]
                X = fold.cases.rows[own].native()
                self.parts.append((k, places, X, fold.y[own], _threshold(fold, full)))

    def __call__(self, halves: np.ndarray, outcomes: list[np.ndarray] | None = None) -> float:
        """Score v(S) against the real outcomes, or against others for each fold."""
        outputs, scores = halves.mean(axis=0), []
        for part, (k, places, X, y, threshold) in enumerate(self.parts):
            own = outputs[np.ix_(places, self.held.columns[k])]
            model = _MeanModel(self.held.folds[k], own, threshold)
            score = self.function(model, X, y if outcomes is None else outcomes[part])
            if not (isinstance(score, Real) and np.isfinite(float(score))):
                raise ValueError(
                    f"scoring returned {score!r} on {len(y)} held-out rows, and must return one "
                    "finite number. If a class is missing from those rows, hold out more of them "
                    "with validation_fraction, or use fewer folds."
                )
            scores.append(float(score))
        return float(np.mean(scores))

    def with_simulated(self, halves: np.ndarray) -> np.ndarray:
        """Score v(S) against the real outcomes, and then against each simulated set of them."""
        return np.array([self(halves, outcomes) for outcomes in (None, *self._simulated)])

    @cached_property
    def _simulated(self) -> list[list[np.ndarray]]:
        """Outcomes as they might be if the model were right (a parametric bootstrap).

        They keep the range or the classes of the real ones, so that the scorer accepts them.
        """
        rng, held = np.random.default_rng(self.held.seed), self.held
        truth = held.truth[self.sample.rows]
        if held.is_classifier:
            draw, expected = _draw_classes, _calibrated(held, self.sample)
        else:
            draw, expected = _draw_numbers, held.expected[self.sample.rows]
        return [
            [draw(expected[places], truth[places], y, rng) for _, places, _, y, _ in self.parts]
            for _ in range(N_SIMULATIONS)
        ]


def scored_gain(before: np.ndarray, after: np.ndarray) -> Gain:
    """Compare two results of ``with_simulated``. The simulated gains give the claim and noise."""
    observed, *claims = after - before
    return Gain(float(np.mean(claims)), observed, float(np.std(claims, ddof=1)))


def _calibrated(held: HeldOut, sample: Sample) -> np.ndarray:
    """Return each class's probability by Platt scaling, which also undoes class weights."""
    scores, truth = held.full[sample.rows], held.truth[sample.rows]
    if truth.any(axis=0).sum() < 2:
        return truth
    if held.folds[0].model.method != "decision_function":
        scores = np.log(scores.clip(1 / len(held)))  # these rows could not show a smaller chance
    platt = LogisticRegression(solver="newton-cg", tol=1e-6)
    platt.fit(scores, truth.argmax(axis=1), sample.counts)
    chances = np.zeros(truth.shape)
    chances[:, platt.classes_] = platt.predict_proba(scores)
    return chances


def _draw_numbers(
    expected: np.ndarray, truth: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    signs = rng.choice([-1, 1], truth.shape)  # the wild bootstrap
    return (expected + signs * (truth - expected)).clip(truth.min(), truth.max())[:, 0]


def _draw_classes(
    expected: np.ndarray, truth: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    present = np.flatnonzero(truth.any(axis=0))
    examples = truth[:, present].argmax(axis=0)
    chances = class_chances(expected[:, present].clip(np.finfo(float).tiny))
    drawn = rng.multinomial(1, chances).argmax(axis=1)
    while len(missed := np.setdiff1d(np.arange(len(present)), drawn)):
        drawn[examples[missed]] = missed
    return y[examples][drawn]
