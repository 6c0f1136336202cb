"""The model's inputs through which a group's mean ASV arrives.

The output is a base value plus its marginal Shapley values, one for each input. A mean ASV is
linear in the output, so it splits into one part for each: the mean ASV of that Shapley value.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from ..._fit._learn import learn_engine
from ..._fit._settings import Settings
from ..._games._goals import as_classifier, for_outputs
from ..._solvers import plan_global, solve
from ..._statistics._regression import ROUNDING
from ._disparity import Contrast

INPUT_EVALS = 2**18  # half of what the global ASV takes; the noise is counted in the errors


def input_values(settings: Settings, X: Any, y: np.ndarray, output: int) -> np.ndarray:
    """Return rough marginal Shapley values of one output, of shape (n_rows, n_features)."""
    engine, rows = learn_engine(replace(settings, causal_ordering=None, sampler="marginal"), X)[:2]
    game, cases = as_classifier(engine.game, y), for_outputs(rows, np.array([output])).salted()
    solver = plan_global(game, engine.orders, len(cases), INPUT_EVALS)
    values = solve(game, solver, cases, n_jobs=settings.n_jobs).values[..., 0]
    sizes = np.abs(values).max(axis=0)
    return values * (sizes > ROUNDING * sizes.max())  # so that an unread input gets exactly zero


class Split(NamedTuple):
    """Each input's part of a group's mean ASV, with its standard error and degrees of freedom."""

    parts: np.ndarray
    errors: np.ndarray
    degrees: int


def split_by_input(contrast: Contrast, residuals: np.ndarray, total: float) -> Split:
    """Split a group's mean ASV, given the residuals of the inputs' Shapley values."""
    parts, squares = contrast.mean_and_squares(contrast.refined, residuals)
    variances = squares.sum(axis=0)
    # The total also had trees to adjust it. The least certain parts take up the difference.
    moved = (total - parts.sum()) * variances / (variances.sum() or 1)
    return Split(parts + moved, np.sqrt(variances + moved**2), contrast.n_clusters - 1)


def find_proxies(flagged: list[Split], inputs: np.ndarray, alpha: float) -> np.ndarray:
    """Return those inputs that clearly move a group the way it was flagged, largest first.

    At most ``alpha`` of them are expected to be chance (Benjamini and Hochberg, 1995).
    """
    if not (flagged and len(inputs)):
        return inputs[:0]
    parts = np.array([own.parts[inputs] * np.sign(own.parts.sum()) for own in flagged])
    errors = np.array([own.errors[inputs] for own in flagged])
    chances = stdtr([[own.degrees] for own in flagged], -parts / errors.clip(1e-300))
    clear = false_discovery_control(chances.ravel()).reshape(parts.shape) < alpha
    sizes = (parts * clear).max(axis=0)
    return inputs[np.argsort(-sizes, kind="stable")[: (sizes > 0).sum()]]
