"""Train a clone of an unfitted model, with sample weights wherever it takes them.

With metadata routing on, weights go where the user has requested them. Otherwise they go to the
model that makes the predictions, which takes a different keyword under each kind of wrapper.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._table import as_given


def train(model: Any, X: Any, y: Any, sample_weight: np.ndarray | None) -> Any:
    """Return a trained clone of an unfitted model, which gets ``y`` just as it is given."""
    if y is None:
        raise ValueError(
            f"{type(model).__name__} is not fitted, so fit requires y to be passed, but the "
            "target y is None. Pass y, or pass a fitted model."
        )
    with _gradients_on():
        model = _clone(model)
        X = as_given(X)
        if sample_weight is None:
            model.fit(X, y)
        elif _asks_for_weights(model):
            model.fit(X, y, sample_weight=sample_weight)
        else:
            with config_context(enable_metadata_routing=False):
                model.fit(X, y, **{_weight_parameter(model): sample_weight})
    return model


def _clone(model: Any) -> Any:
    try:
        return clone(model)
    except (RuntimeError, TypeError):
        # CatBoost's classes do not keep their parameters as clone expects. The model is unfitted,
        # so a plain copy serves as well.
        return deepcopy(model)


def _gradients_on() -> AbstractContextManager[Any]:
    """Leave the caller's ``torch.no_grad`` or ``torch.inference_mode``, in which nothing trains."""
    torch = sys.modules.get("torch")
    return nullcontext() if torch is None else torch.inference_mode(False)


def _asks_for_weights(model: Any) -> bool:
    """Tell whether metadata routing is on, and some part of the model has requested weights."""
    if not get_config()["enable_metadata_routing"]:
        return False
    try:
        return bool(get_routing_for_object(model).consumes("fit", ["sample_weight"]))
    except NotImplementedError:  # a meta-estimator without routing, such as AdaBoost
        return False


def _weight_parameter(model: Any) -> str:
    """Return the name under which ``fit`` takes weights when metadata routing is off."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    # Voting and stacking take them among their keyword arguments, for all of their members.
    if has_fit_parameter(model, "sample_weight") or hasattr(model, "estimators"):
        return "sample_weight"
    # Searches and TransformedTargetRegressor hand their keyword arguments to the model inside.
    inner = getattr(model, "estimator", getattr(model, "regressor", None))
    if inner is not None and any(has_fit_parameter(model, n) for n in ("params", "fit_params")):
        return _weight_parameter(inner)
    raise ValueError(
        f"{type(model).__name__} is not fitted and its fit takes no sample_weight. Fit it "
        "yourself and pass it in fitted."
    )
