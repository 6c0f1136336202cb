"""The user's model as one checked function from a table to a matrix of outputs."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from .._table import as_given, is_missing
from ._blame import blame_cells
from ._inspect import classes_of, column_mismatch, is_one_vs_all, task_of

RESPONSE_METHODS = ("auto", "predict_proba", "decision_function", "predict", "log_odds")
PROBABILITY_FLOOR = 1e-6  # keeps the log-odds of a fully grown tree finite
SUM_SLACK = 2**-6  # four roundings of bfloat16, the coarsest float in which models answer
SEVERAL_LABELS = "The model predicts several labels per row."


def resolve_method(estimator: Any, requested: str) -> str:
    """Return the response to explain, having checked that the model has it."""
    offered = [name for name in RESPONSE_METHODS if hasattr(estimator, name)]
    if not offered and not callable(estimator):
        raise TypeError(
            "estimator must be a model with predict_proba, decision_function or predict, or a "
            f"function of a table; got {estimator!r}."
        )
    if requested == "auto":
        if classes_of(estimator) is None and task_of(estimator) == "regressor":
            return "predict"  # skorch regressors have a predict_proba too
        return offered[0] if offered else "predict"
    needed = "predict_proba" if requested == "log_odds" else requested
    if offered and needed not in offered:
        choices = [*offered, "log_odds"] if "predict_proba" in offered else offered
        raise ValueError(
            f"response_method={requested!r} needs {needed}, which {type(estimator).__name__} "
            f"does not have. Choose one of {choices}, pass a function that returns probabilities, "
            "or wrap a scikit-learn classifier in CalibratedClassifierCV."
        )
    return requested


def probability_method(estimator: Any) -> str:
    """Return the response on which accuracy is defined: probabilities, or else hard labels."""
    labels_only = hasattr(estimator, "predict") and not hasattr(estimator, "predict_proba")
    return "predict" if labels_only else "auto"


@dataclass(frozen=True)
class Model:
    """A fitted model, the response to explain, and the label of each output.

    ``classes`` is None for a model with a single numeric output. A function that returns several
    columns is read as a classifier of the classes 0, 1, ... A multilabel model is no classifier
    here: each label is an output of its own. ``stored`` holds a few rows and their outputs in
    ``fit``. Fields are saved with the explainer, so a new one needs a default.
    """

    estimator: Any
    method: str
    classes: np.ndarray | None
    is_classifier: bool
    gives_one_probability: bool = False
    is_multilabel: bool = False
    predicts_clusters: bool = False
    stored: dict[str, Any] | None = field(default=None, repr=False)

    def having_returned(self, outputs: np.ndarray) -> Self:
        """Check a classifier's probabilities, and note whether a function's one output is one."""
        declared = classes_of(self.estimator) is not None or task_of(self.estimator) == "classifier"
        if declared and self.method in ("predict_proba", "log_odds"):
            self._check_probabilities(expit(outputs) if self.method == "log_odds" else outputs)
        in_range = self.method == "log_odds" or (outputs.min() >= 0 and outputs.max() <= 1)
        possible = self.classes is None and task_of(self.estimator) != "regressor"
        return replace(self, gives_one_probability=bool(possible and in_range))

    def _check_probabilities(self, outputs: np.ndarray) -> None:
        if not are_probabilities(outputs):
            fault = f"they run from {outputs.min():.3g} to {outputs.max():.3g}"
        elif not self.is_classifier or sum_to_one(outputs) or is_one_vs_all(self.estimator):
            return
        else:
            sums = outputs.sum(axis=1)
            fault = f"those of one row sum to {sums[np.abs(sums - 1).argmax()]:.3g}"
        raise ValueError(
            f"The outputs of the model's predict_proba are not probabilities: {fault}. Pass a "
            "function that returns probabilities, or the one score to explain."
        )

    @property
    def n_outputs(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    @property
    def gives_labels(self) -> bool:
        """Whether the response names a class, which we turn into one indicator per class."""
        named = self.predicts_clusters or classes_of(self.estimator) is not None
        return self.method == "predict" and named

    def raw(self, X: Any) -> np.ndarray:
        """Return the response as an array, unchecked."""
        name = "predict_proba" if self.method == "log_odds" else self.method
        function = getattr(self.estimator, name, self.estimator)
        if name == "predict" and hasattr(self.estimator, "inplace_predict"):
            function = partial(_predict_by_booster, self.estimator)
        try:
            output = function(as_given(X))
        except Exception as error:
            error.add_note(
                column_mismatch(self.estimator, X)
                or f"The model raised this when skasv called it on {X.shape[0]} rows. They mix "
                "cells of X with cells like those of the data passed to fit, missing values "
                "included. Check that the model accepts both tables as they are; if it rejects "
                "missing values, put an imputer in its Pipeline."
            )
            raise
        if output is None:
            raise ValueError("The model returned None. It must return one prediction per row.")
        if isinstance(output, np.ma.MaskedArray):
            output = np.ma.filled(output.astype(float), np.nan)
        if hasattr(output, "detach"):  # a tensor, and numpy has no bfloat16
            output = output.detach().cpu()
            output = output.double() if output.is_floating_point() else output
        return np.asarray(output.toarray() if sparse.issparse(output) else output)

    def __call__(self, X: Any) -> np.ndarray:
        """Return finite outputs of shape (n_rows, n_outputs). The model may overwrite ``X``."""
        n_rows = X.shape[0]
        output = self.raw(X)
        shape = output.shape
        if n_rows == 1 and output.ndim < 2:
            output = output.reshape(1, -1)  # a model that squeezes its output
        if output.ndim not in (1, 2) or len(output) != n_rows:
            raise self._wrong_shape(shape, n_rows)
        output = output.reshape(n_rows, -1)
        if output.shape[1] == 1 and self.classes is not None and self.gives_labels:
            output = self._indicators(output)
        output = _floats(output)
        if self.n_outputs == 2 and output.shape[1] == 1:
            other = -output if self.method == "decision_function" else 1 - output
            output = np.hstack([other, output])
        if output.shape[1] != self.n_outputs:
            raise self._wrong_shape(shape, n_rows)
        if not np.isfinite(output).all():
            raise self._not_finite(X, ~np.isfinite(output).all(axis=1))
        return _log_odds(output) if self.method == "log_odds" else output

    def _indicators(self, labels: np.ndarray) -> np.ndarray:
        indicators = labels == self.classes
        unknown = labels[~indicators.any(axis=1), 0].tolist()
        if unknown:
            raise ValueError(
                f"The model predicted {unknown[0]!r}, which is not in its classes_, "
                f"{self.classes}. Pass a function that returns the number to explain."
            )
        return indicators

    def _not_finite(self, X: Any, failed: np.ndarray) -> ValueError:
        cause = ""
        with suppress(Exception):  # the model may also fail on the rows that probe it
            cause = blame_cells(lambda mixed: _floats(self.raw(mixed)), X, failed)
        return ValueError(
            f"The model returned NaN or infinity for {failed.sum()} of {len(failed)} rows{cause}. "
            "It must give a finite output for any mix of the cells of X and of the training data, "
            "including their missing values."
        )

    def _wrong_shape(self, shape: tuple[int, ...], n_rows: int) -> ValueError:
        expected = (n_rows,) if self.classes is None else (n_rows, self.n_outputs)
        return ValueError(
            f"The model returned shape {shape} for {n_rows} rows; expected shape {expected}."
        )

    def columns_of(self, labels: Any, parameter: str) -> np.ndarray:
        """Return the output column of each class label."""
        if self.classes is None:
            raise ValueError(
                f"{parameter} picks a class, but the model has a single numeric output. Leave "
                f"{parameter} out, or have the model return one column per class."
            )
        column_of = {label: k for k, label in enumerate(self.classes.tolist())}
        try:
            return np.array([column_of[label] for label in np.asarray(labels, dtype=object)])
        except KeyError as error:
            raise ValueError(
                f"{parameter} holds {error.args[0]!r}, which is not one of the model's classes "
                f"{list(column_of)}."
            ) from None


def _predict_by_booster(booster: Any, X: Any) -> np.ndarray:
    """The ``predict`` of XGBoost's Booster takes only a DMatrix, which a linear one needs."""
    if '"gblinear"' not in booster.save_config():
        return booster.inplace_predict(X)
    import xgboost

    return booster.predict(xgboost.DMatrix(X), validate_features=hasattr(X, "columns"))


def _floats(output: np.ndarray) -> np.ndarray:
    """Return a copy as float64; a model may write its next predictions into the same array."""
    if output.dtype.kind in "biuf":
        return output.astype(float)
    cells = [np.nan if is_missing(cell) else cell for cell in output.ravel().tolist()]
    for cell in cells:
        if not isinstance(cell, Real | Decimal | np.bool_):
            raise ValueError(
                f"The model returned {cell!r}, which is not a number. Return probabilities or "
                "scores in place of labels."
            )
    return np.array(cells, dtype=float).reshape(output.shape)


def are_probabilities(outputs: np.ndarray) -> bool:
    """Tell whether all lie in [0, 1], but for rounding."""
    return bool(outputs.min() >= -PROBABILITY_FLOOR and outputs.max() <= 1 + PROBABILITY_FLOOR)


def sum_to_one(probabilities: np.ndarray) -> bool:
    """Tell whether each row does, or is all zero, as for a row that has no neighbours."""
    sums = probabilities.sum(axis=1)
    is_empty = probabilities.max(axis=1) <= 2 * PROBABILITY_FLOOR  # log-odds raise 0 to the floor
    return bool(((np.abs(sums - 1) <= SUM_SLACK) | is_empty).all())


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    if not are_probabilities(probabilities):
        raise ValueError(
            "response_method='log_odds' needs probabilities, but the model returned values "
            "outside [0, 1]."
        )
    return logit(probabilities.clip(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR))
