"""Choose the loss by which a numeric output is judged, when the user has named none.

There is one rule. A model that declares its objective is judged by it. Any other is judged by
squared error, if it then beats a constant. Where the output does not predict y on that measure,
features would be blamed for moving it, and the most useful would rank last. So no values are given,
and the user is asked for a measure.
"""

import numpy as np
from scipy.special import stdtr

from .._models._model import Model
from .._models._objective import Objective, objective_of
from .._statistics._means import effective_size, mean_and_error
from ._loss import AbsoluteError, AsymmetricError, Deviance, Loss, SquaredError

# The chance of refusing an output that is just as good as a constant. That is no loss for a
# function, which may be anything. A declared objective is trusted unless the evidence is strong,
# since a search may well try a model that has learned nothing.
LEVEL_IF_UNKNOWN = 0.025
LEVEL_IF_DECLARED = 0.0001


class NoMeasureError(ValueError, AttributeError):
    """Nothing tells how the output should be judged against y.

    ``feature_importances_`` raises it too, so ``hasattr`` must see an ``AttributeError``.
    """

    @classmethod
    def because(cls, reason: str) -> "NoMeasureError":
        return cls(
            f"{reason}, so its features cannot be ranked by how well it predicts y. Say how to "
            "judge it: pass `loss` to explain_global, or `scoring` to the selector. Local values "
            "need neither."
        )


def declared_objective(model: Model) -> Objective:
    """Return the model's objective, having refused one that does not aim at y."""
    objective = objective_of(model.estimator)
    if objective.family == "order":
        raise NoMeasureError.because(
            f"The model's objective, {objective.name}, gives a score that only orders the rows"
        )
    return objective


def loss_of(objective: Objective, columns: np.ndarray) -> Loss:
    """Return the loss that an objective minimises, for some of the model's outputs."""
    parameters = np.array(objective.parameters)
    if objective.family == "tweedie" and (power := round(parameters.item(), 6)):
        name = {1: "Poisson", 2: "gamma"}.get(power, "Tweedie")
        return Deviance(power, f"{name} deviance")
    if objective.family in ("quantile", "expectile"):
        levels = parameters if len(parameters) == 1 else parameters[columns]
        if objective.family == "expectile":
            return AsymmetricError(levels, 2, "expectile loss")
        if (levels == 0.5).all():
            return AbsoluteError()
        return AsymmetricError(levels, 1, "pinball loss")
    return SquaredError()


def check_predicts(
    loss: Loss, truth: np.ndarray, outputs: np.ndarray, weights: np.ndarray, is_declared: bool
) -> None:
    """Refuse outputs that clearly do not predict the truth. Both have shape (n_rows, n_targets).

    A declared objective may do worse than a constant. That model has overfitted, and negative
    values are then the true account of it.
    """
    with np.errstate(all="ignore"):
        losses = loss(truth, outputs)
    if not np.isfinite(losses).all():
        raise NoMeasureError.because(
            f"The model minimises the {loss.name}, which is not defined for this y and its outputs"
        )
    deviations = truth - np.average(truth, axis=0, weights=weights)
    if not is_declared:
        of_constant = (deviations**2).sum(axis=1)
        if _is_clearly_positive(losses - of_constant, weights, LEVEL_IF_UNKNOWN):
            raise NoMeasureError.because(
                "The model declares no objective that skasv knows, and its squared error "
                f"({np.average(losses, weights=weights):.3g}) is above that of the mean of y "
                f"({np.average(of_constant, weights=weights):.3g})"
            )
    # A quantile can fall while the mean rises, if the spread changes. A mean cannot.
    if not isinstance(loss, AsymmetricError):
        products = deviations * (outputs - np.average(outputs, axis=0, weights=weights))
        if _is_clearly_positive(-products.sum(axis=1), weights, LEVEL_IF_DECLARED):
            raise NoMeasureError.because("The model's output falls where y rises")


def _is_clearly_positive(values: np.ndarray, weights: np.ndarray, level: float) -> bool:
    """Test the weighted mean of some values against zero, with Student's one-sided test."""
    mean, error = mean_and_error(values, weights)
    with np.errstate(all="ignore"):  # with one row, or with no spread, nothing is clear
        return bool(stdtr(effective_size(weights) - 1, -mean / error) < level)
