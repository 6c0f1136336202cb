"""Give every model scikit-learn's methods: ``predict_proba``, ``decision_function``, ``predict``.

Most models have them already. A few libraries put the same responses behind other names or
arguments, and users often pass one bound method in place of its model. No such library is imported
unless its model is at hand.
"""

from collections.abc import Callable
from functools import partial
from inspect import ismethod
from typing import Any

import numpy as np

from ._inspect import classes_of, is_instance, task_of

METHODS = ("predict_proba", "decision_function", "predict")  # in the order of preference
RESPONSE_METHODS = ("auto", *METHODS, "log_odds")
CATBOOST_TYPES = dict(zip(METHODS, ("Probability", "RawFormulaVal", "Class"), strict=True))


def responses_of(model: Any) -> dict[str, Callable[[Any], Any]]:
    """Return the methods that a model offers, each as a function of a table."""
    if _is_native_catboost_classifier(model):
        return {
            name: partial(model.predict, prediction_type=kind)
            for name, kind in CATBOOST_TYPES.items()
        }
    if is_instance(model, "xgboost.Booster"):
        return {"predict": partial(_predict_by_xgboost, model)}
    if is_instance(getattr(model, "model", None), "statsmodels.PHReg"):  # the log hazard ratio
        return {"predict": lambda X: model.predict(exog=X).predicted_values}
    return {name: getattr(model, name) for name in METHODS if hasattr(model, name)}


def _is_native_catboost_classifier(model: Any) -> bool:
    """``catboost.train`` gives a model that has classes, and yet predicts raw scores."""
    is_native = is_instance(model, "catboost.CatBoost") and not hasattr(model, "predict_proba")
    return is_native and classes_of(model) is not None


def _predict_by_xgboost(booster: Any, X: Any) -> np.ndarray:
    """The ``predict`` of XGBoost's Booster takes only a DMatrix, which a linear one needs."""
    if '"gblinear"' not in booster.save_config():
        return booster.inplace_predict(X)
    import xgboost

    return booster.predict(xgboost.DMatrix(X), validate_features=hasattr(X, "columns"))


def unbind(estimator: Any, requested: str) -> tuple[Any, str]:
    """Read a bound method such as ``model.predict_proba`` as its model, with that response.

    Any other method stays a function, and so does one that is asked for another response.
    """
    owner = estimator.__self__ if ismethod(estimator) else None
    method = next((name for name in METHODS if getattr(owner, name, None) == estimator), None)
    if owner is None or method is None:
        return estimator, requested
    if method == "predict" and _is_native_catboost_classifier(owner):
        method = "decision_function"
    if requested in ("auto", method):
        return owner, method
    if (method, requested) == ("predict_proba", "log_odds"):
        return owner, requested
    return estimator, requested


def resolve_method(estimator: Any, requested: str) -> str:
    """Return the response to explain, having checked that the model has it."""
    offered = list(responses_of(estimator))
    if not offered and not callable(estimator):
        raise TypeError(
            "estimator must be a model with predict_proba, decision_function or predict, or a "
            f"function of a table; got {estimator!r}."
        )
    if requested == "auto":
        if classes_of(estimator) is None and task_of(estimator) == "regressor":
            return "predict"  # skorch regressors have a predict_proba too
        return offered[0] if offered else "predict"
    needed = "predict_proba" if requested == "log_odds" else requested
    if offered and needed not in offered:
        choices = [*offered, "log_odds"] if "predict_proba" in offered else offered
        raise ValueError(
            f"response_method={requested!r} needs {needed}, which {type(estimator).__name__} "
            f"does not have. Choose one of {choices}, pass a function that returns probabilities, "
            "or wrap a scikit-learn classifier in CalibratedClassifierCV."
        )
    return requested


def probability_method(estimator: Any) -> str:
    """Return the response on which accuracy is defined: probabilities, or else hard labels."""
    offered = responses_of(estimator)
    return "predict" if "predict" in offered and "predict_proba" not in offered else "auto"
