"""From a table to the matrix of numbers that the trees compare, or the coefficients multiply."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from ._read import Reading
from ._unwrap import Parts

ROUNDS_TO_FLOAT32 = ("tree", "forest", "xgboost")


def prepare(parts: Parts, X: Any) -> Any:
    """Run a table through the steps that come before the model."""
    for step in parts.steps:
        X = step.transform(X)
    if parts.family == "histogram" and parts.final._preprocessor is not None:
        X = parts.final._preprocessor.transform(X)
    return X


def as_inputs(parts: Parts, reading: Reading, X: Any) -> np.ndarray:
    """Return the used columns of a prepared table, coded and rounded as the library does."""
    used = reading["used"]
    if sparse.issparse(X):
        cells = sparse.csc_array(X)[:, used].tocoo()
        inputs = np.full(cells.shape, np.nan if parts.family == "xgboost" else 0.0)
        inputs[cells.row, cells.col] = cells.data
    elif nw.dependencies.is_pandas_dataframe(X):
        inputs = _from_pandas(X, parts.family, reading)
    else:
        inputs = np.asarray(X).take(used, axis=1).astype(float, copy=False)
    if parts.family in ROUNDS_TO_FLOAT32:
        with np.errstate(over="ignore"):
            inputs = inputs.astype(np.float32)
    return np.ascontiguousarray(inputs, dtype=float)


def coded_columns(X: Any, family: str) -> list[int]:
    """Return the columns of a prepared table for which the model reads a category's code."""
    if family not in ("lightgbm", "xgboost") or not nw.dependencies.is_pandas_dataframe(X):
        return []
    return [k for k, dtype in enumerate(X.dtypes) if dtype.name == "category"]


def _from_pandas(X: Any, family: str, reading: Reading) -> np.ndarray:
    coded, categories = coded_columns(X, family), reading["categories"]
    inputs = np.empty((len(X), len(reading["used"])))
    for j, k in enumerate(reading["used"].tolist()):
        column = X.iloc[:, k].array
        if k in coded:
            if categories:
                column = column.set_categories(categories[coded.index(k)])
            inputs[:, j] = np.where(column.codes < 0, np.nan, column.codes)
        else:
            inputs[:, j] = X.iloc[:, k].astype(float)
    return inputs
