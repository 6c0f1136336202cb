"""Attributes of a fitted estimator that older formats lacked, or kept under other names."""

from typing import Any


def restore_fitted_parameters(estimator: Any) -> None:
    """Give a loaded estimator the record of the parameters that ``fit`` used, if it has none."""
    state = vars(estimator)
    if estimator._fixed_by_fit and "n_features_in_" in state and "_fitted_with_" not in state:
        estimator._remember_parameters()
        # Format 1 kept only the name of a parameter that set_params had changed.
        estimator._fitted_with_.pop(state.get("_changed_", ""), None)


def move_importances(state: dict[str, Any]) -> dict[str, Any]:
    """Up to format 3, an explainer's ``feature_importances_`` was a plain attribute."""
    renamed = {"feature_importances_": "_importances_"}
    return {renamed.get(name, name): value for name, value in state.items()}
