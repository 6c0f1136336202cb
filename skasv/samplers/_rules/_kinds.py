"""The one way to use a rule, whatever its kind."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._formulas import compute
from ._lookups import look_up
from ._piecewise import choose_piece
from ._rule import RELATIVE_ROUNDING, Rule, columns_read, is_covered
from ._smooth import interpolate

FUNCTIONS: dict[str, Callable[[Any, np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "lookup": look_up,
    "formula": compute,
    "piecewise": choose_piece,
    "smooth": interpolate,
}


def apply_rule(rule: Rule, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that a rule gives its column, and the rows in which it applies."""
    value, applies = FUNCTIONS[rule["kind"]](rule, columns)
    if unless := rule["exceptions"]["unless"]:
        applies = applies & is_covered(unless, columns)
    return value, applies


@np.errstate(invalid="ignore", over="ignore")
def agrees(rule: Rule, value: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Mark the cells that are a rule's values, but for rounding and the rule's own tolerance."""
    return np.isclose(value, actual, 2 * RELATIVE_ROUNDING, rule["tolerance"], equal_nan=True)


def imply_cells(rules: Sequence[Rule], X: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Fill in, in place, each cell that known ones fix, and make it known from the same step.

    Return a mask of the cells that held something else before.
    """
    overwritten = np.zeros(X.shape, dtype=bool)
    for rule in (rule for rule in rules if rule["implies"]):
        column = rule["column"]
        step = steps[:, columns_read(rule)].max(axis=1)
        if (sooner := step < steps[:, column]).any():
            value, applies = apply_rule(rule, X.T)
            sooner &= applies
            overwritten[:, column] |= sooner & ~agrees(rule, value, X[:, column])
            X[sooner, column] = value[sooner]
            steps[sooner, column] = step[sooner]
    return overwritten


def constant_values(rule: Any) -> np.ndarray:
    """Return the values that a rule gives to whole regions of its sources, and not to points."""
    if rule["kind"] == "piecewise":
        return np.unique(rule["pieces"][rule["pieces"][:, 1] == 0, 2])
    if rule["kind"] == "lookup" and rule["between"] != "line":
        return np.unique(rule["values"])
    return np.zeros(0)
