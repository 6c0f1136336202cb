"""Split rows into those that train a model and those that it has not seen.

The selector judges features on the unseen rows, and ``fit_transform`` explains them. Rows that
belong together, such as a customer's, stay on one side, or the model would recognise them.
"""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    check_cv,
)
from sklearn.utils.multiclass import check_classification_targets

from .._models._inspect import task_of
from .._statistics._groups import check_row_groups, effective_rows, find_groups, groups_for_learning
from .._table import Rows

Split = tuple[np.ndarray, np.ndarray]

# Of fewer groups, not even ten would be held out. They are rather kinds of row, such as shops.
MIN_GUESSED_GROUPS = 40
ENOUGH_HELD = 500  # independent rows, which measure a gain to about the 4% that a cut may give up


def groups_of_rows(named: Any, rows: Rows) -> np.ndarray:
    """Return each row's group: as the user has named them, or else as the rows show them."""
    if named is not None:
        return check_row_groups(named, len(rows), "the groups of fit")
    guessed = find_groups(rows.codes, rows.table.n_levels)
    guessed = groups_for_learning(rows.codes, rows.table.n_levels, guessed)
    return guessed if guessed.max() + 1 >= MIN_GUESSED_GROUPS else np.arange(len(rows))


def needs_every_group(rows: Rows, row_groups: np.ndarray, share: float) -> bool:
    """Tell whether a column is nearly fixed in each group, and too few groups would judge it."""
    if not MIN_GUESSED_GROUPS <= row_groups.max() + 1 < len(rows):
        return False
    evidence = effective_rows(rows.codes, rows.table.n_levels, np.ones(len(rows)), row_groups).min()
    return bool(evidence < min(len(rows) / 2, ENOUGH_HELD / share))


def trains_on_classes(estimator: Any, y: np.ndarray) -> bool:
    """Tell whether a model is a classifier, and if so check that ``y`` holds classes."""
    by_class = task_of(estimator) == "classifier"
    if by_class:
        check_classification_targets(y)
    return by_class


def cross_validation(
    cv: Any,
    X: Any,
    y: np.ndarray,
    named_groups: Any,
    row_groups: np.ndarray,
    by_class: bool,
    seed: int | None = None,
) -> list[Split]:
    """Return the training rows and the held-out rows of each split.

    A number of folds keeps ``row_groups`` whole, and shuffles if there is a ``seed``. A splitter
    is given the groups as the user named them, and decides for itself.
    """
    groups = None if named_groups is None else np.asarray(named_groups).ravel()
    if isinstance(cv, Integral):
        splitter = StratifiedKFold if by_class else KFold
        groups = row_groups if row_groups.max() + 1 < len(y) else None
        if groups is not None:
            splitter = StratifiedGroupKFold if by_class else GroupKFold
        cv = splitter(cv, shuffle=seed is not None, random_state=seed)
    rows = np.arange(len(y))
    splits = [
        (rows[np.asarray(training)], rows[np.asarray(held_out)])
        for training, held_out in check_cv(cv).split(X, y, groups)
    ]
    if not splits or not all(len(training) and len(held_out) for training, held_out in splits):
        raise ValueError("cv must give one or more splits, each with training and test rows.")
    return splits


def hold_out(
    y: np.ndarray, row_groups: np.ndarray, by_class: bool, share: float, seed: int
) -> Split:
    """Hold out a share of the groups of each class, rounded down so that the model meets all."""
    stratum = np.zeros(row_groups.max() + 1, dtype=int)
    if by_class:  # a group counts under the rarest class among its rows
        _, class_of, sizes = np.unique(y, return_inverse=True, return_counts=True)
        rarity = np.argsort(np.argsort(-sizes, kind="stable"))
        np.maximum.at(stratum, row_groups, rarity[class_of])
    quota = (share * np.bincount(stratum)).astype(int)
    if not quota.any():
        unit = "rows" if len(stratum) == len(y) else "groups"
        raise ValueError(
            f"With n_samples={len(y)}, there are too few {unit}{' of each class' * by_class} to "
            f"hold out {share:g} of them. Pass more {unit}, or a fitted model."
        )
    eligible = np.flatnonzero(quota[stratum])
    splitter = StratifiedShuffleSplit(1, test_size=int(quota.sum()), random_state=seed)
    _, chosen = next(splitter.split(eligible, stratum[eligible]))
    # Shuffled, for models that learn from the rows in their order.
    rows = np.random.default_rng(seed).permutation(len(y))
    is_held_out = np.isin(row_groups[rows], eligible[chosen])
    return rows[~is_held_out], rows[is_held_out]
