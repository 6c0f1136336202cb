"""Long pandas frames, with one line for each row, class and feature, or pair of features."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np


def require(package: str, method: str) -> Any:
    """Import a package that only ``method`` needs."""
    try:
        return import_module(package)
    except ImportError as error:
        raise ImportError(
            f"{method}() needs {package}. Install it with `pip install {package}`."
        ) from error


def long_frame(explanation: Any, arrays: Mapping[str, np.ndarray], second: str = "") -> Any:
    """Return every cell of the ``arrays`` on a line of its own, as ``long_columns`` labels it.

    If they have two axes of features, ``second`` heads the column that names the latter.
    """
    headings = ["feature", second] if second else ["feature"]
    n_rows, n_features, n_targets = np.atleast_3d(explanation.values).shape
    shape = (n_rows, n_targets, *[n_features] * len(headings))
    row, target, *features = np.indices(shape).reshape(len(shape), -1)
    named = dict(zip(headings, features, strict=True))
    columns = long_columns(explanation, arrays, row, target, **named)
    return require("pandas", "to_frame").DataFrame(columns)


def long_columns(
    explanation: Any,
    arrays: Mapping[str, np.ndarray],
    row: np.ndarray,
    target: np.ndarray,
    **features: np.ndarray,
) -> dict[str, Any]:
    """Return the cells at these positions, after columns that name their row, class and features.

    The arrays have an axis for the rows of the ``explanation``, one for each of ``features``, and
    possibly a last one for its classes.
    """
    index = explanation.index
    targets = explanation.targets
    columns = {"row": row if index is None else index.to_flat_index()[row]}
    if explanation.values.ndim == 3:
        columns["target"] = target if targets is None else targets[target]
    elif targets is not None:
        columns["target"] = targets[row]
    names = np.array(explanation.feature_names, dtype=object)
    columns |= {heading: names[positions] for heading, positions in features.items()}
    cells = (row, *features.values(), target)
    return columns | {heading: array[cells[: array.ndim]] for heading, array in arrays.items()}


def estimate_arrays(result: Any) -> dict[str, np.ndarray]:
    """Return a result's values and both their errors, under the headings that frames give them."""
    errors = {"std_error": result.std_errors, "uncertainty": result.uncertainty}
    return {"value": result.values} | errors
