"""Local values as pandas frames: wide, long, and each row's leading reasons."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from ._uncertain import normal_interval, shown_errors
from ._values import LocalValues

if TYPE_CHECKING:
    import pandas as pd

_RANKINGS = {"absolute": np.abs, "positive": np.positive, "negative": np.negative}


def require(package: str, method: str) -> Any:
    """Import a package that only ``method`` needs."""
    try:
        return import_module(package)
    except ImportError as error:
        raise ImportError(
            f"{method}() needs {package}. Install it with `pip install {package}`."
        ) from error


def wide_frame(result: LocalValues) -> "pd.DataFrame":
    pandas = require("pandas", "to_frame")
    values, columns = result.values, result.feature_names
    if values.ndim == 3:
        columns = [f"{name}_{label}" for label in result._classes() for name in columns]
        values = values.transpose(0, 2, 1).reshape(len(result), len(columns))
    return pandas.DataFrame(values, index=result.index, columns=columns, copy=True)


def long_frame(result: LocalValues) -> "pd.DataFrame":
    pandas = require("pandas", "to_frame")
    row, target, feature = np.indices(_by_target(result.values).shape).reshape(3, -1)
    return pandas.DataFrame(_lines(result, row, target, feature))


def top_frame(result: LocalValues, k: int, by: str, level: float) -> "pd.DataFrame":
    pandas = require("pandas", "top")
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"k must be a positive integer; got {k!r}.")
    if by not in _RANKINGS:
        raise ValueError(f"by must be one of {list(_RANKINGS)}; got {by!r}.")
    strength = _RANKINGS[by](_by_target(result.values))
    order = np.argsort(-strength, axis=2, kind="stable")
    strength = np.take_along_axis(strength, order, axis=2)
    errors = np.take_along_axis(_by_target(shown_errors(result)), order, axis=2)
    # Credit that one feature wrongly gains, another loses. So their errors are not independent,
    # and only intervals that do not overlap tell the two apart.
    low, high = normal_interval(strength, errors, level)
    tied = np.zeros(order.shape, dtype=bool)
    tied[..., :-1] = ~(low[..., :-1] > high[..., 1:])

    row, target, rank = np.nonzero((strength[..., :k] > 0) | (by == "absolute"))
    frame = pandas.DataFrame(_lines(result, row, target, order[row, target, rank]))
    frame.insert(frame.columns.get_loc("feature"), "rank", rank + 1)
    frame.insert(frame.columns.get_loc("base_value"), "tied_with_next", tied[row, target, rank])
    return frame


def line_labels(result: LocalValues, row: np.ndarray, target: np.ndarray) -> dict[str, Any]:
    """Return the columns that say which row and class each line is about."""
    labels = {"row": row if result.index is None else result.index.to_flat_index()[row]}
    if result.values.ndim == 3:
        labels["target"] = target if result.targets is None else result.targets[target]
    elif result.targets is not None:
        labels["target"] = result.targets[row]
    return labels


def _by_target(values: np.ndarray) -> np.ndarray:
    """Return the values in the shape (n_rows, n_targets, n_features)."""
    return np.atleast_3d(values).swapaxes(1, 2)


def _lines(
    result: LocalValues, row: np.ndarray, target: np.ndarray, feature: np.ndarray
) -> dict[str, Any]:
    output = (row, target)[: result.predictions.ndim]
    return line_labels(result, row, target) | {
        "feature": np.array(result.feature_names, dtype=object)[feature],
        "feature_value": result.feature_values[row, feature],
        "value": _by_target(result.values)[row, target, feature],
        "std_error": _by_target(result.std_errors)[row, target, feature],
        "uncertainty": _by_target(result.uncertainty)[row, target, feature],
        "base_value": result.base_values[output],
        "prediction": result.predictions[output],
    }
