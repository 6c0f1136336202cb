"""Compare the mean values of groups of rows, for ``Explanation.by_group``."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import stdtrit

from .._errors import check_level, noise_of, shown_errors
from .._frames import require
from ..display._names import shorten
from ._indexing import by_target, is_reordered
from ._means import variances_of_mean


def groups_frame(result: Any, labels: Any, reference: Any, level: float) -> Any:
    """Return the frame that ``by_group`` describes, for the explanation ``result``."""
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
    position = 0 if reference is None else names.index(reference)

    arrays = [by_target(array) for array in (result.values, noise_of(result), shown_errors(result))]
    sizes = np.bincount(group_of_row)
    by_group = [[array[group_of_row == group] for array in arrays] for group in range(len(sizes))]
    means = np.array([values.mean(axis=0) for values, _, _ in by_group])
    of_rows, of_sampler = np.stack([variances_of_mean(*group) for group in by_group], axis=1)
    differences = (means - means[position]).ravel()
    margins = _welch_margins(of_rows, of_rows + of_sampler, sizes, position, level).ravel()

    group, target, feature = np.indices(means.shape).reshape(3, -1)
    columns = {"group": groups.take(group), "rows": sizes[group]}
    if result.targets is not None:
        columns["target"] = result.targets[target]
    columns |= {
        "feature": np.array(result.feature_names, dtype=object)[feature],
        "mean": means.ravel(),
        "uncertainty": np.sqrt(of_rows + of_sampler).ravel(),
        "difference": differences,
        "low": differences - margins,
        "high": differences + margins,
    }
    return pandas.DataFrame(columns)


def _welch_margins(
    of_rows: np.ndarray, variances: np.ndarray, sizes: np.ndarray, reference: int, level: float
) -> np.ndarray:
    """Return how far the interval of each group's difference from the reference reaches each way.

    The intervals are Welch's, since a small group measures its own spread only roughly. That
    concerns ``of_rows``, the part of the means' ``variances`` that comes from the choice of rows.
    """
    of_difference = variances + variances[reference]
    roughness = of_rows**2 / np.maximum(sizes - 1, 1)[:, None, None]
    roughness = roughness + roughness[reference]
    freedom = np.full(roughness.shape, np.inf)
    np.divide(of_difference**2, roughness, out=freedom, where=roughness > 0)
    margins = stdtrit(freedom, (1 + level) / 2) * np.sqrt(of_difference)
    margins[reference] = 0
    return margins


def _group_labels(result: Any, labels: Any, pandas: Any) -> Any:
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
