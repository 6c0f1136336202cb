"""Explain each training row with a copy of the model that was trained without it.

A flexible model is far surer of its training rows than of new ones, and its values on them give
the labels away. A later step of a Pipeline that learned from those would be too confident. So, as
in scikit-learn's ``TargetEncoder``, each fold's rows get the values of a model that was trained on
the other folds. The sampler never sees the labels, so one sampler serves all the folds,
and so does the network of a learned game.
"""

from typing import Any

import numpy as np

from .._fit._engine import Engine
from .._fit._learn import Fitted
from .._fit._refit import with_model
from .._fit._settings import Settings
from .._fit._splits import Split, cross_validation, groups_of_rows
from .._games._goals import for_outputs, target_columns
from .._learned import Outcome
from .._models._adapter import read_model, take_rows
from .._models._inspect import core, is_fitted, task_of
from .._models._training import train
from ._source import Source

# These ignore y, so there is nothing to leak, and each copy would number its clusters otherwise.
UNSUPERVISED = ("clusterer", "density_estimator", "DensityEstimator", "outlier_detector")


def needs_cross_fitting(estimator: Any) -> bool:
    """Tell whether ``fit`` trains this model on the labels."""
    return not is_fitted(estimator) and task_of(estimator) not in UNSUPERVISED


def cross_fitted_values(
    settings: Settings,
    fitted: Fitted,
    learned: Outcome,
    cv: Any,
    X: Any,
    y: Any,
    groups: Any,
    is_weighted: bool,
) -> np.ndarray:
    """Return the values of the training rows, of shape (n_rows, n_features, n_targets)."""
    engine = fitted.engine
    rows = fitted.rows
    columns = target_columns(engine.model, settings.target)
    values = np.zeros((len(rows), len(engine.features), 1 if columns is None else len(columns)))
    labels = _class_labels(engine, y)

    for training, held_out in _partition(cv, fitted, X, y, groups, labels is not None):
        fold_y = take_rows(y, training)
        seen = np.arange(engine.model.n_outputs)  # the outputs that this fold's model will have
        if labels is not None:
            seen = np.unique(labels[training])
            if len(seen) == 1:
                continue  # a model of one class is constant, so its values are zero
            if hasattr(core(settings.estimator), "get_booster"):  # XGBoost allows no gap in them
                fold_y = np.searchsorted(seen, labels[training])
        weights = fitted.weights[training] if is_weighted else None
        estimator = train(settings.estimator, rows[training].native(), fold_y, weights)
        model = read_model(estimator, settings.response_method, X, rows, fitted.weights, "all")
        fold = with_model(engine, fitted.trainer, model)

        # The chance of a class that the fold lacks is always zero, and so are its values.
        targets = np.array([0]) if columns is None else np.flatnonzero(np.isin(columns, seen))
        if not len(targets):
            continue
        fold_columns = None if columns is None else np.searchsorted(seen, columns[targets])
        cases = for_outputs(rows[held_out], fold_columns)
        source = Source.choose(learned.for_model(fold), fold, settings, cases)
        solution = source.local_values(fold, settings, fold.game, cases)
        values[held_out[:, None], :, targets] = solution.values.swapaxes(1, 2)
    return values


def _class_labels(engine: Engine, y: Any) -> np.ndarray | None:
    """Return the output that stands for each row's class, or None if rows have no one class."""
    model = engine.model
    labels = np.asarray(y)
    if task_of(model.estimator) != "classifier" or not model.is_classifier:
        return None
    return model.columns_of(labels.ravel(), "y") if labels.size == len(labels) else None


def _partition(cv: Any, fitted: Fitted, X: Any, y: Any, groups: Any, by_class: bool) -> list[Split]:
    """Return splits that hold out each row once."""
    n_rows = len(fitted.rows)
    seed = fitted.trainer.seed
    row_groups = groups_of_rows(groups, fitted.rows)
    splits = cross_validation(cv, X, np.asarray(y), groups, row_groups, by_class, seed)
    times_held_out = np.bincount(np.concatenate([held for _, held in splits]), minlength=n_rows)
    if (times_held_out != 1).any():
        raise ValueError(
            "cv must hold out each row exactly once, as KFold and GroupKFold do, since each row "
            "needs one value. Pass cv=None for the values of the model that saw all the rows."
        )
    return splits
