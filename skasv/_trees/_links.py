"""From raw scores to the outputs that ``Model`` returns."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit, softmax

from .._models._model import PROBABILITY_FLOOR, Model
from ._calibration import calibrate
from ._read import CALLED, Reading

LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # by treelite's names
    "identity": lambda scores: scores,
    "sigmoid": expit,
    "softmax": lambda scores: softmax(scores, axis=1),
    "exponential": np.exp,
    "logarithm_one_plus_exp": lambda scores: np.logaddexp(0, scores),
    "signed_square": lambda scores: scores * np.abs(scores),
}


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
    if not is_raw(model, reading):
        scores = _respond(reading, scores)
        if model.method == "log_odds":
            scores = logit(scores.astype(float).clip(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR))
    if model.n_outputs == 2 and scores.shape[1] == 1:
        total = 0 if model.method in ("decision_function", "log_odds") else 1
        return np.hstack([total - scores, scores])
    return scores


def _respond(reading: Reading, scores: np.ndarray) -> np.ndarray:
    link, calibrations = LINKS[reading["link"]], reading["calibrations"]
    if not calibrations:
        return link(scores)
    members = zip(calibrations, np.hsplit(scores, len(calibrations)), strict=True)
    chances = [calibrate(own, link(s) if own["takes_probabilities"] else s) for own, s in members]
    return sum(chances[1:], chances[0]) / len(chances)


def distances(model: Model, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return how far each row's outputs are from the model's own; infinite if they are NaN."""
    if ours.shape != theirs.shape:
        return np.full(len(theirs), np.inf)
    if model.method == "log_odds":  # the model's own went through a rounded, floored probability
        bound = logit(1 - PROBABILITY_FLOOR)
        ours, theirs = (expit(outputs.clip(-bound, bound)) for outputs in (ours, theirs))
    gaps = np.abs(ours - theirs).max(axis=1)
    return np.where(np.isnan(gaps), np.inf, gaps)
