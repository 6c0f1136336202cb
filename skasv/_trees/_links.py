"""From raw scores to the outputs that ``Model`` returns."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit, softmax

from .._models._model import PROBABILITY_FLOOR, Model
from ._unwrap import CALLED, Unreadable

# By treelite's names. None leaves the scores as they are.
LINKS: dict[str, Callable[[np.ndarray], np.ndarray] | None] = {
    "identity": None,
    "identity_multiclass": None,
    "sigmoid": expit,
    "softmax": lambda scores: softmax(scores, axis=1),
    "exponential": np.exp,
    "logarithm_one_plus_exp": lambda scores: np.logaddexp(0, scores),
    "signed_square": lambda scores: scores * np.abs(scores),
}


def check_response(model: Model, link: str) -> None:
    """Refuse a response that is not a continuous function of the raw scores."""
    if link == CALLED:
        return
    if link not in LINKS:
        raise Unreadable(f"skasv does not know the model's link function, {link}.")
    if model.gives_labels:
        raise Unreadable("response_method='predict' gives labels, which rounding could change.")


def is_raw(model: Model, link: str) -> bool:
    """Tell whether the response is the raw score itself.

    Log odds that are read from a raw score are finite, so they need no floor on the probability.
    """
    if model.method == "log_odds" or link == CALLED:
        return link == "sigmoid"
    return model.method == "decision_function" or LINKS[link] is None


def outputs_of(model: Model, link: str, scores: np.ndarray) -> np.ndarray:
    """Turn scores of shape (n_rows, n_scores) into outputs of shape (n_rows, n_outputs)."""
    if link == CALLED:
        return scores
    if not is_raw(model, link):
        if function := LINKS[link]:
            scores = function(scores)
        if model.method == "log_odds":
            scores = logit(scores.astype(float).clip(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR))
    if model.n_outputs == 2 and scores.shape[1] == 1:
        total = 0 if model.method in ("decision_function", "log_odds") else 1
        return np.hstack([total - scores, scores])
    return scores


def agree(model: Model, ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> bool:
    """Tell whether two sets of outputs are within ``tolerance`` of each other."""
    if ours.shape != theirs.shape:
        return False
    if model.method == "log_odds":  # the model's own went through a rounded, floored probability
        bound = logit(1 - PROBABILITY_FLOOR)
        ours, theirs = (expit(outputs.clip(-bound, bound)) for outputs in (ours, theirs))
    return bool(np.abs(ours - theirs).max() <= tolerance)
