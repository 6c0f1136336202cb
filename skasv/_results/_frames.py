"""Local values as pandas frames: wide, long, and each row's leading reasons."""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from ._reasons import Wording, by_target, find_reasons, words_for
from ._values import LocalValues

if TYPE_CHECKING:
    import pandas as pd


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
    row, target, feature = np.indices(by_target(result.values).shape).reshape(3, -1)
    return pandas.DataFrame(_lines(result, row, target, feature))


def top_frame(
    result: LocalValues, k: int, by: str, level: float, wording: Wording | None
) -> "pd.DataFrame":
    pandas = require("pandas", "top")
    reasons = find_reasons(result, k, by, level)
    lines = _lines(result, reasons.row, reasons.target, reasons.feature)
    if np.isnan(np.fmax(lines["std_error"], lines["uncertainty"])).any():
        warnings.warn(
            "Some of these reasons have unknown errors, and may be noise. Raise max_evals.",
            stacklevel=3,
        )
    added = {
        "feature": {"rank": reasons.rank + 1},
        "base_value": {"tied_with_next": reasons.is_tied},
    }
    if wording is not None:
        lowers = (lines["value"] < 0).astype(int)
        added["feature"]["reason"] = words_for(result, wording)[reasons.feature, lowers]
    columns: dict[str, Any] = {}
    for name, cells in lines.items():  # inserting into a frame would take longer than all the rest
        columns |= added.get(name, {}) | {name: cells}
    return pandas.DataFrame(columns, copy=False)


def line_labels(result: LocalValues, row: np.ndarray, target: np.ndarray) -> dict[str, Any]:
    """Return the columns that say which row and class each line is about."""
    labels = {"row": row if (index := result.index) is None else index.to_flat_index()[row]}
    if result.values.ndim == 3:
        labels["target"] = target if result.targets is None else result.targets[target]
    elif result.targets is not None:
        labels["target"] = result.targets[row]
    return labels


def _lines(
    result: LocalValues, row: np.ndarray, target: np.ndarray, feature: np.ndarray
) -> dict[str, Any]:
    output = (row, target)[: result.predictions.ndim]
    return line_labels(result, row, target) | {
        "feature": np.array(result.feature_names, dtype=object)[feature],
        "feature_value": result.feature_values[row, feature],
        "value": by_target(result.values)[row, target, feature],
        "std_error": by_target(result.std_errors)[row, target, feature],
        "uncertainty": by_target(result.uncertainty)[row, target, feature],
        "base_value": result.base_values[output],
        "prediction": result.predictions[output],
    }
