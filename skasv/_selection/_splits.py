"""Which rows train the model, and on which it is judged."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    StratifiedGroupKFold,
    StratifiedShuffleSplit,
    check_cv,
)
from sklearn.utils.multiclass import check_classification_targets

from .._models._inspect import task_of
from .._table import is_missing

Split = tuple[np.ndarray, np.ndarray]


def check_row_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Return the number of each row's group. Without groups, every row is one of its own."""
    if groups is None:
        return np.arange(n_rows)
    labels = np.asarray(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"The groups of fit must hold one label for each of the {n_rows} rows; got shape "
            f"{labels.shape}. To keep columns together, pass groups to the constructor."
        )
    cells = labels.ravel().tolist()
    if any(map(is_missing, cells)):
        raise ValueError("The groups of fit contain missing values. Give every row a group.")
    number: dict[Any, int] = {}
    return np.array([number.setdefault(cell, len(number)) for cell in cells])


def trains_on_classes(estimator: Any, y: np.ndarray) -> bool:
    """Tell whether a model is a classifier, and if so check that ``y`` holds classes."""
    by_class = task_of(estimator) == "classifier"
    if by_class:
        check_classification_targets(y)
    return by_class


def cross_validation(cv: Any, X: Any, y: np.ndarray, groups: Any, by_class: bool) -> list[Split]:
    """Return the row numbers of each split. A number of folds keeps groups whole."""
    if groups is not None:
        groups = np.asarray(groups).ravel()
        if isinstance(cv, Integral):
            cv = (StratifiedGroupKFold if by_class else GroupKFold)(cv)
    rows = np.arange(len(y))
    found = check_cv(cv, y, classifier=by_class).split(X, y, groups)
    splits = [(rows[np.asarray(train)], rows[np.asarray(held)]) for train, held in found]
    if not splits or not all(len(train) and len(held) for train, held in splits):
        raise ValueError("cv must give one or more splits, each with training and test rows.")
    return splits


def hold_out(y: np.ndarray, group_of: np.ndarray, by_class: bool, share: float, seed: int) -> Split:
    """Hold out a share of the groups of each class, rounded down so that the model meets all."""
    stratum = np.zeros(group_of.max() + 1, dtype=int)
    if by_class:  # a group counts under the rarest class among its rows
        _, class_of, sizes = np.unique(y, return_inverse=True, return_counts=True)
        rarity = np.argsort(np.argsort(-sizes, kind="stable"))
        np.maximum.at(stratum, group_of, rarity[class_of])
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
    held = np.isin(group_of[rows], eligible[chosen])
    return rows[~held], rows[held]
