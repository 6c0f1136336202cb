"""What a model declares about itself, seen through the wrappers around it.

A Pipeline, a search or a frozen estimator passes on the outputs of a model inside it, and it is
that model which knows its task and its classes. Nothing here calls the model, and no library of
models but scikit-learn is imported.
"""

from collections.abc import Iterator
from functools import partial
from inspect import ismethod
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted


def is_instance(model: Any, *names: str) -> bool:
    """Do as ``isinstance``, for classes such as "xgboost.Booster" that need not be imported."""
    bases = type(model).__mro__
    return any(f"{base.__module__.partition('.')[0]}.{base.__name__}" in names for base in bases)


def owner_of(function: Any) -> Any:
    """Return the model behind a bound method or a partial of one; anything else as it is."""
    if isinstance(function, partial):
        return owner_of(function.func)
    return function.__self__ if ismethod(function) else function


def _wrapped(model: Any) -> Any:
    """Return the model whose outputs a wrapper passes on unchanged, or None."""
    if isinstance(model, Pipeline):
        return model.steps[-1][1]
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return getattr(model, "estimator_", model.estimator)
    state = getattr(model, "__dict__", {})
    return state.get("best_estimator_", state.get("final_estimator_"))  # a search, or a stack


def _layers(model: Any) -> Iterator[Any]:
    """Yield a model, and then each one inside it, down to the one that makes the outputs."""
    while model is not None:
        yield model
        model = _wrapped(model)


def core(model: Any) -> Any:
    """Return the model that makes the outputs, such as a Pipeline's last step."""
    return list(_layers(model))[-1]


def is_fitted(model: Any) -> bool:
    """Tell whether a model or sampler can be used as it is."""
    if isinstance(model, FixedThresholdClassifier):  # it predicts without a fit of its own
        return is_fitted(_wrapped(model))
    return _was_trained(model)


def _was_trained(model: Any) -> bool:
    """Tell whether ``fit`` has been called, by whichever sign the model's library gives."""
    if isinstance(model, Pipeline):  # which predicts only if its last step was itself fitted
        return _was_trained(_wrapped(model))
    can_be_cloned = hasattr(model, "get_params") or hasattr(model, "sample")
    if not (hasattr(model, "fit") and can_be_cloned):
        return True  # a function, or a model that we could not train anyway
    if hasattr(model, "initialized_"):  # skorch has such attributes before it is trained
        return bool(model.initialized_)
    if ismethod(getattr(model, "is_fitted", None)):  # CatBoost
        return bool(model.is_fitted())
    if not hasattr(model, "__sklearn_tags__"):
        return any(name.endswith("_") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def task_of(model: Any) -> str | None:
    """Return scikit-learn's ``estimator_type``, such as "classifier"; None if there is none."""
    for layer in _layers(model):
        try:
            task = get_tags(layer).estimator_type if hasattr(layer, "__sklearn_tags__") else None
        except AttributeError:  # it takes its tags from a step or base class that has none
            task = None
        if task := task or getattr(layer, "_estimator_type", None):
            return task
    return None


def classes_of(model: Any) -> Any:
    """Return the model's ``classes_``, or None. CatBoost's regressors have an empty one."""
    for layer in _layers(model):
        classes = getattr(layer, "classes_", None)
        if classes is not None:
            return classes if len(classes) else None
    return None


def classes_by_label(model: Any) -> list[np.ndarray] | None:
    """Return each label's classes, for a classifier that lists them label by label; else None."""
    classes = classes_of(model)
    return classes if isinstance(classes, list) and np.ndim(classes[0]) else None


def cluster_ids(model: Any) -> np.ndarray | None:
    """Return the ids that a clusterer or a mixture predicts; None for any other model."""
    last = core(model)
    if task_of(model) in ("density_estimator", "DensityEstimator") and hasattr(last, "weights_"):
        return np.arange(len(last.weights_))
    if task_of(model) != "clusterer":
        return None
    if hasattr(last, "cluster_centers_"):
        return np.arange(len(last.cluster_centers_))
    labels = getattr(last, "subcluster_labels_", getattr(last, "labels_", None))
    return None if labels is None else np.unique(labels)


def trained_columns(model: Any) -> list[Any] | None:
    """Return the names of the columns that a model was trained on, if it has kept them."""
    model = owner_of(model)
    # scikit-learn, CatBoost, and the native boosters of XGBoost and LightGBM.
    for attribute in ("feature_names_in_", "feature_names_", "feature_names", "feature_name"):
        names = getattr(model, attribute, None)
        names = names() if attribute == "feature_name" and ismethod(names) else names
        if isinstance(names, list | tuple | np.ndarray):
            return list(names)
    data = getattr(getattr(model, "model", None), "data", None)
    if type(data).__name__ == "PandasData":  # statsmodels, which makes up the names of an array
        return getattr(data, "xnames", None)
    if isinstance(model, Pipeline):
        of_steps = (trained_columns(step) for _, step in model.steps)
        return next((names for names in of_steps if names is not None), None)
    inner = _wrapped(model)
    return None if inner is None else trained_columns(inner)


def as_stored(name: Any) -> str:
    """Spell a column's name so that it matches a model's. LightGBM turns spaces to underscores."""
    return str(name).replace(" ", "_")


def column_mismatch(model: Any, X: Any) -> str | None:
    """Name the columns that a frame has beyond the model's, or else those that it lacks."""
    frame = nw.from_native(X, pass_through=True)
    trained_on = trained_columns(model)
    if not trained_on or not isinstance(frame, nw.DataFrame):
        return None
    # A statsmodels formula makes its own intercept.
    expected = {as_stored(name): name for name in trained_on if name != "Intercept"}
    given = {as_stored(name): name for name in frame.columns}
    if expected.keys() < given.keys():
        extra = [name for key, name in given.items() if key not in expected]
        return f"The model was trained without {extra}. Pass a function that drops those columns."
    if given.keys() < expected.keys():
        lacking = [name for key, name in expected.items() if key not in given]
        return (
            f"The model was trained with {lacking}, which X lacks. Pass a function that adds them."
        )
    return None
