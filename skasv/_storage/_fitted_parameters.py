"""Attributes of a fitted estimator that older formats lacked, or kept under other names."""

from typing import Any


def restore_fitted_parameters(estimator: Any) -> None:
    """Give a loaded estimator the record of the parameters that ``fit`` used, if it has none."""
    state = vars(estimator)
    if estimator._fixed_by_fit and "n_features_in_" in state and "_fitted_with_" not in state:
        estimator._remember_parameters()
        # Format 1 kept only the name of a parameter that set_params had changed.
        estimator._fitted_with_.pop(state.get("_changed_", ""), None)


def attributes_to_format_4(state: dict[str, Any]) -> dict[str, Any]:
    """Convert a fitted explainer's importances, and the name of its model's response."""
    state = dict(state)
    if "feature_importances_" in state:  # it was a plain attribute
        state["_importances_"] = state.pop("feature_importances_")

    # The "predict" of a classifier from ``catboost.train`` meant raw scores, and now labels.
    model = state["_state_"]["model"]
    is_native = type(state["estimator_"]).__name__ == "CatBoost"
    if is_native and len(state["estimator_"].classes_) and model["method"] == "predict":
        state["response_method_"] = "decision_function"
        state["_state_"] = state["_state_"] | {"model": model | {"method": "decision_function"}}
    return state
