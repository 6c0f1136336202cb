"""Refuse input that is not a table, before anything reads its columns."""

import sys
import warnings
from collections import Counter
from collections.abc import Mapping
from os import PathLike
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from ._libraries import Densified, densify, is_arrow_table, is_missing, is_record_batch

MAX_COLUMNS = 5000


def check_container(X: Any) -> Any:
    """Return ``X`` as a frame, or as an array of two or three dimensions.

    A sparse table becomes an array that remembers its form.
    """
    if sparse.issparse(X):
        return _check_sparse(X)
    if nw.dependencies.is_pandas_dataframe(X) or is_arrow_table(X):
        names = X.column_names if is_arrow_table(X) else X.columns
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"X repeats the column names {repeated}. Make them unique.")
    else:
        frame = nw.from_native(X, pass_through=True, allow_series=True)
        if isinstance(frame, nw.Series):
            raise ValueError(
                "X is a Series, and must be a table. Take one row with X.iloc[[i]] or X[i : i + 1]"
                ", and one column with X[[name]]; these also keep the dtypes."
            )
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Call .collect() or .compute() on it first.")
        if not isinstance(frame, nw.DataFrame):
            X = X if isinstance(X, Densified) else _check_array(X)
    _check_size(X)
    return X


def _check_size(X: Any) -> None:
    if 0 in X.shape:
        raise ValueError(f"X is empty, with shape {X.shape}. Pass at least one row and column.")
    n_columns = int(np.prod(X.shape[1:]))
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"X has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Select or aggregate "
            "columns first."
        )


def _check_sparse(X: Any) -> Densified:
    if X.ndim != 2:
        raise ValueError(f"X is sparse with shape {X.shape}, and must be a table.")
    _check_size(X)
    cells = X.toarray()
    if X.format in ("csr", "csc", "coo") and (n_zeros := np.count_nonzero(X.data == 0)):
        warnings.warn(
            f"X stores {n_zeros:,} zeros, and the model gets its rows without them. XGBoost takes "
            "only a zero that is not stored for missing. Call X.eliminate_zeros() first, and for "
            "XGBoost train on that.",
            UserWarning,
            stacklevel=3,
        )
    # Models turn the other formats into CSR, and making them for every batch would be slow.
    form = X.format if X.format in ("csc", "coo") else "csr"
    return densify(cells, f"{form}_{'matrix' if sparse.isspmatrix(X) else 'array'}")


def _check_array(X: Any) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray):
        raise TypeError("X is a masked array. Pass X.filled(np.nan) to mark its missing values.")
    if isinstance(X, Mapping | str | PathLike):
        raise TypeError(
            f"X is a {type(X).__name__}, and must be a table. Make a data frame or an array of it."
        )
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # numpy would turn the numbers beside text into text
    X = check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True, input_name="X")
    if X.ndim > 3:
        raise ValueError(
            f"X has shape {X.shape}. Pass (rows, features) or (rows, steps, channels), and "
            "reshape inside the model."
        )
    return X


def as_frame(X: Any) -> Any:
    """Return a checked table in a form whose column names scikit-learn and narwhals can read."""
    return sys.modules["pyarrow"].table(X) if is_record_batch(X) else X


def check_same_names(names: list[Any] | None, expected: list[Any] | None) -> None:
    """Compare column names of any type; scikit-learn compares only strings."""
    if names and expected and names != expected:
        raise ValueError(
            f"X has the columns {names}, but had {expected} in fit. Select the same columns, in "
            "the same order."
        )


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return one finite weight per row, none negative and some positive."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(sample_weight, dtype=float)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one must be a non-zero number.")
    return weights


def check_labels(y: Any, n_rows: int) -> np.ndarray:
    """Return one label or outcome per row, none of them missing."""
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    labels = column_or_1d(np.asarray(y))
    if len(labels) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but y has {len(labels)}: their lengths are inconsistent."
        )
    if any(map(is_missing, labels.tolist())):
        raise ValueError("y contains NaN or other missing values. Drop those rows from X and y.")
    return labels
