"""v(S) with no sampler: boosted trees of the model's output on the known columns."""

from typing import Any

import numpy as np

Regressor = dict[str, Any]


def regressor_inputs(regressor: Regressor, X: np.ndarray) -> np.ndarray:
    """Return the known columns as numbers. A level is its rows' mean output, if it is not new."""
    inputs = X[:, regressor["columns"]]
    for place, means in regressor["level_means"].items():
        inputs[:, place] = np.r_[means, np.nan][inputs[:, place].astype(np.intp)]
    return np.ascontiguousarray(np.where(np.isfinite(inputs), inputs, np.nan))


def regress(regressor: Regressor, X: np.ndarray) -> np.ndarray:
    from .._trees._walk import Walker  # imports numba

    return regressor["intercept"] + Walker(regressor["trees"])(regressor_inputs(regressor, X))[:, 0]
