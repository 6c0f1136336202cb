"""The pandas frames of an ``Explanation``: its values, each row's reasons, and groups' means.

Every ``result`` here is an ``Explanation``, whose methods document the arguments and the columns.
"""

import warnings
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from ._base import check_level, noise_of, require, shown_errors
from .display._names import shorten
from .rows._indexing import is_reordered
from .rows._means import group_means
from .rows._reasons import Wording, by_target, find_reasons, words_for

if TYPE_CHECKING:
    import pandas as pd


def values_frame(result: Any, long: bool) -> "pd.DataFrame":
    pandas = require("pandas", "to_frame")
    if long:
        row, target, feature = np.indices(by_target(result.values).shape).reshape(3, -1)
        return pandas.DataFrame(_long_columns(result, row, target, feature))
    names = result.feature_names
    if result.values.ndim == 3:
        names = [f"{name}_{label}" for label in result._classes() for name in names]
    values = by_target(result.values).reshape(len(result), len(names))
    return pandas.DataFrame(values, index=result.index, columns=names, copy=True)


def reasons_frame(
    result: Any, k: int, by: str, level: float, wording: Wording | None
) -> "pd.DataFrame":
    pandas = require("pandas", "top")
    errors = shown_errors(result)
    reasons = find_reasons(result.values, errors, result.base_values, k, by, check_level(level))
    lines = _long_columns(result, reasons.row, reasons.target, reasons.feature)
    if np.isnan(np.fmax(lines["std_error"], lines["uncertainty"])).any():
        warnings.warn(
            "Some of these reasons have unknown errors, and may be noise. Raise max_evals.",
            stacklevel=3,
        )
    ahead_of = {
        "feature": {"rank": reasons.rank + 1},
        "base_value": {"tied_with_next": reasons.is_tied},
    }
    if wording is not None:
        words = words_for(result.feature_names, wording, has_all_features=not result.n_omitted)
        ahead_of["feature"]["reason"] = words[reasons.feature, (lines["value"] < 0).astype(int)]
    columns: dict[str, Any] = {}
    for name, cells in lines.items():  # inserting into a frame would take longer than the rest
        columns |= ahead_of.get(name, {}) | {name: cells}
    return pandas.DataFrame(columns, copy=False)


def groups_frame(result: Any, labels: Any, reference: Any, level: float) -> "pd.DataFrame":
    pandas = require("pandas", "by_group")
    check_level(level)
    if result.values.ndim == 2 and result.targets is not None and len(set(result.targets)) > 1:
        raise ValueError(
            "These rows explain different classes, whose values cannot be averaged. Explain "
            'them with one class as `target`, or with target="all".'
        )
    labels = _group_labels(result, labels, pandas)
    group_of_row, groups = pandas.factorize(labels, sort=True, use_na_sentinel=False)
    names = list(groups)
    if reference is not None and reference not in names:
        raise ValueError(
            f"reference must be one of {shorten(repr(names), 200)}; got {reference!r}."
        )
    arrays = [by_target(array) for array in (result.values, noise_of(result), shown_errors(result))]
    position = 0 if reference is None else names.index(reference)
    summary = group_means(arrays, group_of_row, position, level)

    group, target, feature = np.indices(summary.means.shape).reshape(3, -1)
    columns = {"group": groups.take(group), "rows": np.bincount(group_of_row)[group]}
    if result.targets is not None:
        columns["target"] = result.targets[target]
    columns |= {
        "feature": np.array(result.feature_names, dtype=object)[feature],
        "mean": summary.means.ravel(),
        "uncertainty": summary.errors.ravel(),
        "difference": summary.differences.ravel(),
        "low": (summary.differences - summary.margins).ravel(),
        "high": (summary.differences + summary.margins).ravel(),
    }
    return pandas.DataFrame(columns)


def _long_columns(
    result: Any, row: np.ndarray, target: np.ndarray, feature: np.ndarray
) -> dict[str, Any]:
    output = (row, target)[: result.predictions.ndim]
    return result._line_labels(row, target) | {
        "feature": np.array(result.feature_names, dtype=object)[feature],
        "feature_value": result.feature_values[row, feature],
        "value": by_target(result.values)[row, target, feature],
        "std_error": by_target(result.std_errors)[row, target, feature],
        "uncertainty": by_target(result.uncertainty)[row, target, feature],
        "base_value": result.base_values[output],
        "prediction": result.predictions[output],
    }


def _group_labels(result: Any, labels: Any, pandas: Any) -> "pd.Series":
    """Read the ``labels`` of ``by_group``."""
    if not len(result):
        raise ValueError("There is no mean of no rows. Explain at least one row.")
    if isinstance(labels, str | Integral):
        labels = result.feature_values[:, result._find(labels)]
    if np.shape(labels) != (len(result),):
        raise ValueError(
            f"labels must be a feature's name, or one label for each of the {len(result):,} "
            f"rows; got the shape {np.shape(labels)}."
        )
    if not isinstance(labels, pandas.Series):
        return pandas.Series(labels if isinstance(labels, pandas.Categorical) else list(labels))
    if result.index is not None and is_reordered(labels.index, result.index):
        raise ValueError(
            "labels lists the rows in another order than the explanation. Reorder it with "
            "labels.loc[explanation.index]."
        )
    return labels
