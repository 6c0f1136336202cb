"""Which rows of two tables belong together, and the folds that keep them so.

Rows are numbered through both tables, the reference's first.
"""

from typing import Any

import numpy as np

from ..._statistics._groups import check_row_groups, find_groups
from ..._table import Rows
from ..._utils._noise import content_keys

MIN_ROWS = 10  # or groups; a spread measured on fewer says too little for an interval


def rank_rows(reference: Rows, other: Rows, outputs: np.ndarray) -> np.ndarray:
    """Order the rows by the main axis of all the outputs, with equal rows side by side."""
    axis = np.linalg.eigh(np.atleast_2d(np.cov(outputs.T)))[1][:, -1]
    keys = content_keys(np.vstack([reference.codes, other.codes]), 0)
    return np.lexsort((keys, (outputs * axis).sum(axis=1)))


def read_groups(row_groups: Any, reference: Rows, other: Rows) -> np.ndarray:
    """Return each row's group. A label that both tables have is one group."""
    if row_groups is None:
        row_groups = None, None
    if not (isinstance(row_groups, tuple | list) and len(row_groups) == 2):
        raise ValueError(
            "row_groups must be a pair: the labels of X_reference and those of X_other."
        )
    number: dict[Any, int] = {}
    found = []
    for side, (labels, rows) in enumerate(zip(row_groups, (reference, other), strict=True)):
        if labels is None:
            own = find_groups(rows.codes, rows.table.n_levels)
            # A handful of blocks are kinds of row, and no sample of anything.
            own = own if own.max() + 1 >= MIN_ROWS else np.arange(len(rows))
            keys = [(side, None, group) for group in own.tolist()]
        else:
            n_groups = check_row_groups(labels, len(rows), f"row_groups[{side}]").max() + 1
            if n_groups < MIN_ROWS:
                raise ValueError(
                    f"row_groups[{side}] has {n_groups} groups, and an error needs at least "
                    f"{MIN_ROWS} in each table. Use finer groups, or None."
                )
            keys = np.asarray(labels).ravel().tolist()
        found += [number.setdefault(key, len(number)) for key in keys]
    return np.array(found)


def deal_folds(
    groups: np.ndarray, ranked: np.ndarray, n_reference: int, n_folds: int
) -> np.ndarray:
    """Deal whole groups to folds in the order of their first rows in ``ranked``.

    Folds that are stratified like this resemble each other, and equal tables are dealt alike.
    """
    keys = np.unique(groups[ranked], return_index=True)[1]
    ours, theirs = groups[:n_reference], groups[n_reference:]
    fold = np.empty(len(keys), dtype=int)
    # Shared groups first, and the others carry on from them, so each table is dealt evenly.
    shared = np.intersect1d(ours, theirs)
    for own in (ours, theirs):
        parts = shared, np.setdiff1d(own, shared)
        dealt = np.concatenate([part[np.argsort(keys[part], kind="stable")] for part in parts])
        fold[dealt] = np.arange(len(dealt)) % n_folds
    return fold[groups]
