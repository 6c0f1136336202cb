"""Check the two tables of ``explain_gap``, find their row groups, and split them into folds.

A *gap* is the difference in a model's mean output between the *reference* table and the *other*.
A *row group* is a cluster of correlated rows, such as one customer's, which stay in one fold for
cross-fitting. An array with an entry for each row of both tables has the reference's rows first.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._fit._engine import Engine
from ..._fit._estimator import is_fitted
from ..._games._goals import is_list, target_columns
from ..._statistics._groups import check_row_groups, find_groups
from ..._table import Rows, check_index_unread, check_zones_unread
from ..._utils._noise import content_keys

MIN_ROWS = 10  # or row groups; a spread measured on fewer says too little for an interval


class Tables(NamedTuple):
    """The rows of both tables, and what is known of each.

    Attributes
    ----------
    reference, other : Rows
    target : int
        Which of the model's outputs is compared.
    outputs : ndarray of shape (n_reference + n_other,)
        That output for each row.
    row_groups : int ndarray of shape (n_reference + n_other,)
        The index of each row's group.
    ranked : ndarray of shape (n_reference + n_other,)
        The rows' indices, sorted so that similar outputs are neighbours; see ``rank_rows``.
    is_novel : ndarray of shape (n_other, n_features)
        Marks the other table's levels that the reference lacks.
    """

    reference: Rows
    other: Rows
    target: int
    outputs: np.ndarray
    row_groups: np.ndarray
    ranked: np.ndarray
    is_novel: np.ndarray


def check_inputs(estimator: Any, X_reference: Any, X_other: Any, target: Any) -> None:
    """Reject an unfitted model, a table with too few rows, and more than one target."""
    if not is_fitted(estimator):
        raise ValueError(
            f"{type(estimator).__name__} is not fitted, and explain_gap has no y to train it on. "
            "Fit it first."
        )
    for name, X in {"X_reference": X_reference, "X_other": X_other}.items():
        if len(X) < MIN_ROWS:
            raise ValueError(
                f"{name} has {len(X)} rows, and a gap needs at least {MIN_ROWS} in each table. To "
                "compare single rows with the reference, use AsymmetricShapleyExplainer.explain."
            )
    if is_list(target):
        raise ValueError(f"target must be one class; got {target!r}. Call explain_gap for each.")


def read_other(engine: Engine, X_other: Any) -> Rows:
    """Encode the other table as the reference is encoded.

    Encoding drops a frame's index and converts time zones, so the model must depend on neither.
    """
    try:
        rows = Rows.read(engine.table, X_other)
    except ValueError as error:
        raise ValueError(
            f"X_other must have the columns of X_reference, which stands for fit here. {error}"
        ) from error
    check_index_unread(engine.model, rows)
    check_zones_unread(engine.model, rows)
    return rows


def read_target(engine: Engine, target: Any) -> int:
    """Return the index of the model's output that is compared."""
    columns = target_columns(engine.model, target)
    if columns is None:
        raise ValueError(
            f"The model has {engine.model.n_outputs} classes. Choose with `target` the one whose "
            "output is compared."
        )
    return int(columns[0])


def read_row_groups(row_groups: Any, reference: Rows, other: Rows) -> np.ndarray:
    """Return each row's group. A label that both tables have is one group."""
    if row_groups is None:
        row_groups = None, None
    if not (isinstance(row_groups, tuple | list) and len(row_groups) == 2):
        raise ValueError(
            "row_groups must be a pair: the labels of X_reference and those of X_other."
        )
    labels = [*_labels(row_groups[0], reference, 0), *_labels(row_groups[1], other, 1)]
    number: dict[Any, int] = {}
    return np.array([number.setdefault(label, len(number)) for label in labels])


def _labels(given: Any, rows: Rows, side: int) -> list[Any]:
    """Return one table's labels as the user gave them, or else those of the groups found in it.

    ``side`` is 0 for the reference and 1 for the other. A found group's label is a tuple that holds
    the side, so that it matches no label of the opposite table.
    """
    if given is None:
        groups = find_groups(rows.codes, rows.table.n_levels)
        # So few groups are more likely strata than sampled clusters, so rows count as independent.
        if groups.max() + 1 < MIN_ROWS:
            groups = np.arange(len(rows))
        return [(side, None, group) for group in groups.tolist()]
    n_groups = check_row_groups(given, len(rows), f"row_groups[{side}]").max() + 1
    if n_groups < MIN_ROWS:
        raise ValueError(
            f"row_groups[{side}] has {n_groups} groups, and an error needs at least "
            f"{MIN_ROWS} in each table. Use finer groups, or None."
        )
    return list(np.asarray(given).ravel().tolist())


def rank_rows(reference: Rows, other: Rows, outputs: np.ndarray) -> np.ndarray:
    """Return the indices that sort the rows by the first principal component of their outputs.

    ``outputs`` has shape (n_reference + n_other, n_outputs). Ties are broken by a hash of the
    cells, so that equal rows are neighbours.

    The order is the same for every class, so the gaps of all classes add up to zero.
    """
    axis = np.linalg.eigh(np.atleast_2d(np.cov(outputs.T)))[1][:, -1]
    keys = content_keys(np.vstack([reference.codes, other.codes]), 0)
    return np.lexsort((keys, (outputs * axis).sum(axis=1)))


def deal_folds(
    row_groups: np.ndarray, ranked: np.ndarray, n_reference: int, n_folds: int
) -> np.ndarray:
    """Return each row's fold, by dealing whole row groups to the folds in turn.

    The groups are taken in the order of their first rows in ``ranked``.

    Unlike those of ``GroupKFold``, these folds are stratified by the output, and two equal tables
    are dealt alike. So the noise of the draws cancels within each fold.
    """
    first_rank = np.unique(row_groups[ranked], return_index=True)[1]
    tables = np.split(row_groups, [n_reference])
    in_both = np.intersect1d(tables[0], tables[1])
    fold_of_group = np.empty(len(first_rank), dtype=int)
    for groups in tables:
        # Shared groups first, and the others carry on from them, so each table is dealt evenly.
        subsets = in_both, np.setdiff1d(groups, in_both)
        dealt = np.concatenate([subset[np.argsort(first_rank[subset])] for subset in subsets])
        fold_of_group[dealt] = np.arange(len(dealt)) % n_folds
    return fold_of_group[row_groups]
