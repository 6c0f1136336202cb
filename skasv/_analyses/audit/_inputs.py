"""Read the table of an audit, and refuse one that cannot be tested before any costly work.

The rows are divided in two ways, which must not be confused. A *sensitive group* is the rows with
one value of the sensitive features, and is what the audit compares. A *row group* is rows that
belong together, such as one person's, and counts as one piece of evidence.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from ..._fit._settings import Settings
from ..._results import format_value
from ..._statistics._basis import Covariate, read_covariates
from ..._statistics._clustered import Partition
from ..._statistics._groups import check_row_groups, find_groups
from ..._table import Rows, Table, check_labels
from ..._table._features import Features

MIN_GROUP_ROWS = 20  # the mean of fewer skewed outputs is too far from normal to test
MAX_VALUES_AS_GROUPS = 10  # a scale from 1 to 10 still has one group for each value


class Thresholds(NamedTuple):
    """The significance level, and the smallest effects that matter."""

    alpha: float
    min_effect: float
    min_asv: float


class AuditedTable(NamedTuple):
    """``sensitive`` and ``resolving`` number features. ``members`` lists each group's rows."""

    features: Features
    sensitive: list[int]
    resolving: list[int]
    rows: Rows
    covariates: list[Covariate]
    labels: np.ndarray
    members: dict[Any, np.ndarray]
    row_groups: Partition

    def columns_of(self, features: list[int]) -> np.ndarray:
        """Mark the columns of some features."""
        return np.isin(self.features.of_column, features)


def check_thresholds(alpha: float, min_effect: float, min_asv: float) -> Thresholds:
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha!r}.")
    for name, threshold in {"min_effect": min_effect, "min_asv": min_asv}.items():
        if not (isinstance(threshold, Real) and threshold >= 0):
            raise ValueError(f"{name} must be a number of at least 0; got {threshold!r}.")
    return Thresholds(alpha, float(min_effect), float(min_asv))


def read_table(
    settings: Settings, X: Any, y: Any, sensitive: list[Any], resolving: list[Any], row_groups: Any
) -> AuditedTable:
    """Find the named features, the sensitive groups and the row groups."""
    labels = check_labels(y, len(X))
    features = Features.learn(Table.names_of(X), X.shape[1:], settings.groups)
    protected = [features.locate(name, "sensitive") for name in sensitive]
    allowed = [features.locate(name, "resolving") for name in resolving]
    if not protected or len({*protected, *allowed}) < len(protected) + len(allowed):
        raise ValueError(
            "Name at least one sensitive feature, and none twice or as both sensitive and "
            f"resolving; got sensitive={sensitive} and resolving={resolving}."
        )

    # Not the engine's table: a fitted sampler's may lack some of these levels.
    table = Table.learn(X, features.categorical_columns(settings.categorical_features))
    rows = Rows.read(table, X)
    columns = np.concatenate([np.flatnonzero(features.of_column == k) for k in protected])
    members = _sensitive_groups(rows, columns.tolist())
    largest = max(map(len, members.values()))
    if len(members) < 2 or largest < MIN_GROUP_ROWS:
        raise ValueError(
            f"{sensitive} must split the rows into two or more groups, one of them with at least "
            f"{MIN_GROUP_ROWS} rows; the largest of {len(members)} has {largest}. "
            "Pass more rows, or merge rare values."
        )

    if row_groups is None:
        together = Partition(find_groups(rows.codes, table.n_levels))
    else:
        together = Partition(check_row_groups(row_groups, len(X), "row_groups"))
    if len(together) < 2:
        raise ValueError("row_groups must hold two or more labels, or no error can be estimated.")
    covariates = read_covariates(rows.codes, _levels_to_match(rows), together.labels)
    return AuditedTable(features, protected, allowed, rows, covariates, labels, members, together)


def _levels_to_match(rows: Rows) -> np.ndarray:
    """Return each column's number of levels, or 0 if a curve is to adjust for it.

    The table orders text by any number in it, but "job 17" need not be like "job 18". To match rows
    on the text is right in either case, so it is done wherever that keeps most of them.
    """
    n_levels = rows.table.n_levels.copy()
    for k, column in enumerate(rows.table.columns):
        if column.get("reading") and column["reading"]["of"] == "numbers":
            counts = np.unique(rows.codes[:, k], return_counts=True)[1]
            n_levels[k] = len(counts) if counts[counts > 1].sum() > len(rows) / 2 else 0
    return n_levels


def _sensitive_groups(rows: Rows, columns: list[int]) -> dict[Any, np.ndarray]:
    """Return the rows of each combination of the columns' values, in order of value."""
    bins, labels = zip(*(_bin_column(rows, k) for k in columns), strict=True)
    combinations, group_of_row = np.unique(np.column_stack(bins), axis=0, return_inverse=True)
    members = {}
    for number, combination in enumerate(combinations):
        group = tuple(names[k] for names, k in zip(labels, combination, strict=True))
        members[group if len(group) > 1 else group[0]] = np.flatnonzero(group_of_row == number)
    return members


def _bin_column(rows: Rows, column: int) -> tuple[np.ndarray, list[Any]]:
    """Return each row's bin, and each bin's label: a value, or a quartile of many numbers."""
    values = rows.table.ops.values(rows.columns[column])
    distinct = set(values)
    if rows.table.n_levels[column] or len(distinct - {None}) <= MAX_VALUES_AS_GROUPS:
        levels = sorted(distinct, key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v)))
        number = {level: k for k, level in enumerate(levels)}
        return np.array([number[value] for value in values]), levels

    # Ties share their middle rank, so a very common value gets a quartile to itself.
    codes = rows.codes[:, column]
    ranks = rankdata(codes, nan_policy="omit") - 0.5
    bins = np.nan_to_num(4 * ranks / (~np.isnan(codes)).sum(), nan=4).astype(int)
    labels: list[Any] = [None] * 5  # the last is for missing values
    for quartile in np.unique(bins[bins < 4]):
        inside = np.flatnonzero(bins == quartile)
        ends = inside[codes[inside].argmin()], inside[codes[inside].argmax()]
        span = " to ".join(dict.fromkeys(format_value(values[row]) for row in ends))
        labels[quartile] = f"Q{quartile + 1}: {span}"
    return bins, labels
