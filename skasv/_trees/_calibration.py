"""scikit-learn's ``CalibratedClassifierCV``: a curve for each class of each member, and a mean."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ._read import Calibration, Unreadable

_PARAMETERS = {
    "sigmoid": ("a_", "b_"),
    "isotonic": ("X_thresholds_", "y_thresholds_"),
    "temperature": ("beta_",),
}
TEMPERATURE_FLOOR = 1e-12  # what scikit-learn adds to a probability before it takes the logarithm


def read_calibration(calibrated: Any) -> Calibration:
    """Read one of a model's ``calibrated_classifiers_``."""
    if calibrated.method not in _PARAMETERS:
        raise Unreadable(f"skasv does not know the calibration {calibrated.method!r}.")
    if not np.array_equal(calibrated.estimator.classes_, calibrated.classes):
        raise Unreadable("A model in the calibrated ensemble has not seen every class.")
    names = _PARAMETERS[calibrated.method]
    return Calibration(
        method=calibrated.method,
        takes_probabilities=not hasattr(calibrated.estimator, "decision_function"),
        curves=[
            tuple(np.array(getattr(curve, name), dtype=float) for name in names)
            for curve in calibrated.calibrators
        ],
    )


def calibrate(calibration: Calibration, response: np.ndarray) -> np.ndarray:
    """Return a member's probabilities. Of two classes, both arrays hold only the second."""
    method, curves, is_binary = calibration["method"], calibration["curves"], response.shape[1] == 1
    if method == "temperature":
        if calibration["takes_probabilities"]:
            both = np.hstack([1 - response, response]) if is_binary else response
            logits = np.log(both + TEMPERATURE_FLOOR)
        else:
            logits = np.hstack([-response, response]) if is_binary else response
        return softmax(curves[0][0] * logits, axis=1)[:, is_binary:]
    chances = np.empty(response.shape)
    for k, (first, second) in enumerate(curves):
        if method == "sigmoid":
            chances[:, k] = expit(-(first * response[:, k] + second))
        else:
            chances[:, k] = np.interp(response[:, k], first, second)
    if is_binary:
        return chances
    total = chances.sum(axis=1, keepdims=True)
    return np.divide(chances, total, out=np.full_like(chances, 1 / len(curves)), where=total != 0)
