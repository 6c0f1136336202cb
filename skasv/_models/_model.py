"""The user's model as one checked function from a table to a matrix of outputs.

Models answer with labels, tensors, frames, or one column that stands for two classes. The rest of
skasv sees only finite floats of shape (n_rows, n_outputs), and an answer that cannot be put in that
form raises an error that names the cause.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from .._table import as_given, is_missing
from ._blame import blame_cells
from ._inspect import classes_by_label, classes_of, column_mismatch, task_of
from ._objective import objective_of
from ._responses import responses_of

PROBABILITY_FLOOR = 1e-6  # keeps the log-odds of a fully grown tree finite
SUM_SLACK = 2**-6  # four roundings of bfloat16, the coarsest float in which models answer
SEVERAL_LABELS = "The model predicts several labels per row."


@dataclass(frozen=True)
class Model:
    """A fitted model, the response to explain, and what its outputs stand for.

    Fields are saved with the explainer, so a new one needs a default.

    Attributes
    ----------
    classes : ndarray or None
        The label of each output, which is its position if the model has no names for them. None
        for a single numeric output.
    is_classifier : bool
        Whether the outputs stand for classes that exclude each other. Those of a multilabel model
        do not: each label is an output of its own.
    gives_one_probability : bool
        Whether a function's one output lies in [0, 1], so that labels may make a classifier of it.
    gives_bare_scores : bool
        Whether a function's several outputs are no distribution. They may be the scores of the
        classes 0, 1, ..., and are taken as such unless y says otherwise.
    stored : dict or None
        A few rows and their outputs in ``fit``, which show if the model changes later.
    """

    estimator: Any
    method: str
    classes: np.ndarray | None
    is_classifier: bool
    gives_one_probability: bool = False
    is_multilabel: bool = False
    predicts_clusters: bool = False
    gives_bare_scores: bool = False
    stored: dict[str, Any] | None = field(default=None, repr=False)

    def having_returned(self, outputs: np.ndarray) -> Self:
        """Check a classifier's probabilities, and note whether a function's one output is one."""
        declared = classes_of(self.estimator) is not None or task_of(self.estimator) == "classifier"
        if declared and self.method in ("predict_proba", "log_odds"):
            self._check_probabilities(expit(outputs) if self.method == "log_odds" else outputs)
        in_range = self.method == "log_odds" or (outputs.min() >= 0 and outputs.max() <= 1)
        # A native booster has no task, but its objective may show that it predicts an amount.
        is_numeric = task_of(self.estimator) == "regressor" or objective_of(self.estimator).family
        is_probability = self.classes is None and in_range and not is_numeric
        return replace(self, gives_one_probability=bool(is_probability))

    def _check_probabilities(self, outputs: np.ndarray) -> None:
        is_distribution = sum_to_one(outputs) or not self.is_classifier
        if not are_probabilities(outputs):
            fault = f"they run from {outputs.min():.3g} to {outputs.max():.3g}"
        elif is_distribution or objective_of(self.estimator).is_one_vs_all:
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
    def names_classes(self) -> bool:
        """Whether a result may call the outputs classes."""
        return self.is_classifier and not self.gives_bare_scores

    @property
    def gives_labels(self) -> bool:
        """Whether the response names a class, which we turn into one indicator per class."""
        named = self.predicts_clusters or classes_of(self.estimator) is not None
        return self.method == "predict" and named

    def raw(self, X: Any) -> np.ndarray:
        """Return the response as an array, unchecked."""
        name = "predict_proba" if self.method == "log_odds" else self.method
        function = responses_of(self.estimator).get(name, self.estimator)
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
        if self.is_multilabel and (pairs := classes_by_label(self.estimator)):
            return _second_classes(output, pairs, self.method)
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


def _second_classes(output: Any, pairs: list[np.ndarray], method: str) -> np.ndarray:
    """Return one column for each label of a multi-output classifier: that of its second class."""
    if method == "predict":
        return np.asarray(output) == [pair[1] for pair in pairs]
    if isinstance(output, list):  # a matrix of probabilities for each label
        return np.column_stack([chances[:, 1] for chances in output])
    return np.asarray(output)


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
