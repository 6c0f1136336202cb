"""From raw scores to the outputs that ``Model`` returns: the link, and then any calibration.

scikit-learn's ``CalibratedClassifierCV`` has one or more *members*, each a fitted model with a
curve for each class. Its probabilities are the mean of theirs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from .._models._model import PROBABILITY_FLOOR, Model
from ._read import CALLED, Calibration, Reading, Unreadable

LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # by treelite's names, where it has one
    "identity": lambda scores: scores,
    "sigmoid": expit,
    "softmax": lambda scores: softmax(scores, axis=1),
    "exponential": np.exp,
    "logarithm_one_plus_exp": lambda scores: np.logaddexp(0, scores),
    "signed_square": lambda scores: scores * np.abs(scores),
    # CatBoost's RMSEWithUncertainty, whose second score is the log of a standard deviation.
    "mean_and_variance": lambda scores: np.column_stack([scores[:, 0], np.exp(2 * scores[:, 1])]),
}
CURVE_ATTRIBUTES = {
    "sigmoid": ("a_", "b_"),
    "isotonic": ("X_thresholds_", "y_thresholds_"),
    "temperature": ("beta_",),
}
TEMPERATURE_FLOOR = 1e-12  # what scikit-learn adds to a probability before it takes the logarithm


def is_raw(model: Model, reading: Reading) -> bool:
    """Tell whether the response is the raw score itself.

    Log odds that are read from a raw score are finite, so they need no floor on the probability.
    """
    if reading["link"] == CALLED or reading["calibrations"]:
        return False
    if model.method == "log_odds":
        return reading["link"] == "sigmoid"
    return model.method == "decision_function" or reading["link"] == "identity"


def outputs_of(model: Model, reading: Reading, scores: np.ndarray) -> np.ndarray:
    """Turn scores of shape (n_rows, n_scores) into outputs of shape (n_rows, n_outputs)."""
    if reading["link"] == CALLED:
        return scores
    outputs = scores
    if not is_raw(model, reading):
        outputs = _respond(reading, scores)
        if model.method == "log_odds":
            outputs = logit(outputs.astype(float).clip(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR))
    if model.n_outputs == 2 and outputs.shape[1] == 1:  # two classes share one score
        total = 0 if model.method in ("decision_function", "log_odds") else 1
        return np.hstack([total - outputs, outputs])
    return outputs


def distances(model: Model, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return how far each row's outputs are from the model's own; infinite if they are NaN."""
    if ours.shape != theirs.shape:
        return np.full(len(theirs), np.inf)
    if model.method == "log_odds":  # the model's own went through a rounded, floored probability
        bound = logit(1 - PROBABILITY_FLOOR)
        ours = expit(ours.clip(-bound, bound))
        theirs = expit(theirs.clip(-bound, bound))
    gaps = np.abs(ours - theirs).max(axis=1)
    return np.where(np.isnan(gaps), np.inf, gaps)


def read_calibration(calibrated: Any) -> Calibration:
    """Read one of a model's ``calibrated_classifiers_``."""
    if calibrated.method not in CURVE_ATTRIBUTES:
        raise Unreadable(f"skasv does not know the calibration {calibrated.method!r}.")
    if not np.array_equal(calibrated.estimator.classes_, calibrated.classes):
        raise Unreadable("A model in the calibrated ensemble has not seen every class.")
    names = CURVE_ATTRIBUTES[calibrated.method]
    return Calibration(
        method=calibrated.method,
        takes_probabilities=not hasattr(calibrated.estimator, "decision_function"),
        curves=[
            tuple(np.array(getattr(curve, name), dtype=float) for name in names)
            for curve in calibrated.calibrators
        ],
    )


def _respond(reading: Reading, scores: np.ndarray) -> np.ndarray:
    link = LINKS[reading["link"]]
    calibrations = reading["calibrations"]
    if not calibrations:
        return link(scores)
    by_member = np.hsplit(scores, len(calibrations))
    probabilities = [
        _calibrate(calibration, link(block) if calibration["takes_probabilities"] else block)
        for calibration, block in zip(calibrations, by_member, strict=True)
    ]
    return sum(probabilities[1:], probabilities[0]) / len(probabilities)


def _calibrate(calibration: Calibration, response: np.ndarray) -> np.ndarray:
    """Return a member's probabilities. Of two classes, both arrays hold only the second."""
    curves = calibration["curves"]
    is_binary = response.shape[1] == 1
    if calibration["method"] == "temperature":
        if calibration["takes_probabilities"]:
            of_all_classes = np.hstack([1 - response, response]) if is_binary else response
            logits = np.log(of_all_classes + TEMPERATURE_FLOOR)
        else:
            logits = np.hstack([-response, response]) if is_binary else response
        return softmax(curves[0][0] * logits, axis=1)[:, is_binary:]

    probabilities = np.empty(response.shape)
    for k, curve in enumerate(curves):
        if calibration["method"] == "sigmoid":
            probabilities[:, k] = expit(-(curve[0] * response[:, k] + curve[1]))
        else:
            probabilities[:, k] = np.interp(response[:, k], *curve)
    if is_binary:
        return probabilities
    total = probabilities.sum(axis=1, keepdims=True)
    uniform = np.full_like(probabilities, 1 / len(curves))
    return np.divide(probabilities, total, out=uniform, where=total != 0)
