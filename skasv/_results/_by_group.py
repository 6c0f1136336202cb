"""Each group's mean values, and how they differ from those of one group."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from ._display import find_feature, shorten
from ._frames import require
from ._importance import variances_of_mean
from ._indexing import is_reordered
from ._reasons import by_target
from ._uncertain import check_level, noise_of, shown_errors
from ._values import LocalValues

if TYPE_CHECKING:
    import pandas as pd


def group_frame(result: LocalValues, labels: Any, reference: Any, level: float) -> "pd.DataFrame":
    pandas = require("pandas", "by_group")
    check_level(level)
    if result.values.ndim == 2 and result.targets is not None and len(set(result.targets)) > 1:
        raise ValueError(
            "These rows explain different classes, whose values cannot be averaged. Explain them "
            'with one class as `target`, or with target="all".'
        )
    codes, groups = pandas.factorize(_read(result, labels), sort=True, use_na_sentinel=False)
    names = list(groups)
    if reference is not None and reference not in names:
        raise ValueError(
            f"reference must be one of {shorten(repr(names), 200)}; got {reference!r}."
        )
    base = 0 if reference is None else names.index(reference)

    arrays = [by_target(a) for a in (result.values, noise_of(result), shown_errors(result))]
    members = [codes == code for code in range(len(names))]
    means = np.array([arrays[0][rows].mean(axis=0) for rows in members])
    of_rows, of_sampler = np.stack(
        [variances_of_mean(*(array[rows] for array in arrays)) for rows in members], axis=1
    )
    sizes, variances = np.bincount(codes), of_rows + of_sampler

    # Welch's interval, since a small group measures its own spread roughly.
    differences, variance = means - means[base], variances + variances[base]
    roughness = of_rows**2 / np.maximum(sizes - 1, 1)[:, None, None]
    roughness = roughness + roughness[base]
    freedom = np.divide(variance**2, roughness, out=np.ones(means.shape), where=roughness > 0)
    freedom[roughness == 0] = np.inf
    reach = stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance)
    reach[base] = 0

    at = group, target, feature = tuple(np.indices(means.shape).reshape(3, -1))
    columns = {"group": groups.take(group), "rows": sizes[group]}
    if result.targets is not None:
        columns["target"] = result.targets[target]
    columns |= {
        "feature": np.array(result.feature_names, dtype=object)[feature],
        "mean": means[at],
        "uncertainty": np.sqrt(variances)[at],
        "difference": differences[at],
        "low": (differences - reach)[at],
        "high": (differences + reach)[at],
    }
    return pandas.DataFrame(columns)


def _read(result: LocalValues, labels: Any) -> "pd.Series":
    pandas = require("pandas", "by_group")
    if not len(result):
        raise ValueError("There is no mean of no rows. Explain at least one row.")
    if isinstance(labels, str):
        labels = result.feature_values[:, find_feature(result.feature_names, labels)]
    if np.shape(labels) != (len(result),):
        raise ValueError(
            f"labels must be a feature's name, or one label for each of the {len(result):,} rows; "
            f"got the shape {np.shape(labels)}."
        )
    if not isinstance(labels, pandas.Series):
        return pandas.Series(labels if isinstance(labels, pandas.Categorical) else list(labels))
    if result.index is not None and is_reordered(labels.index, result.index):
        raise ValueError(
            "labels lists the rows in another order than the explanation. Reorder it with "
            "labels.loc[explanation.index]."
        )
    return labels
