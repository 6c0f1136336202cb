"""The record of the parameters that ``fit`` used, which format 1 did not keep."""

from typing import Any


def restore_fitted_parameters(estimator: Any) -> None:
    """Give a loaded estimator the record, if it is fitted and lacks one."""
    state = vars(estimator)
    if estimator._fixed_by_fit and "n_features_in_" in state and "_fitted_with_" not in state:
        estimator._remember_parameters()
        # Format 1 kept only the name of a parameter that set_params had changed.
        estimator._fitted_with_.pop(state.get("_changed_", ""), None)
