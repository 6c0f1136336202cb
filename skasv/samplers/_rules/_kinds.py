"""Evaluate a rule of any kind, so that callers need not tell the kinds apart.

A *rule* says that one column is a function of others, its *sources*: a lookup table, a formula, a
piecewise linear function or a smooth surface. In ``columns``, the first axis goes through the
table's columns, so it is the transpose of ``X``.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._formulas import compute
from ._lookups import look_up
from ._piecewise import choose_piece
from ._rule import RELATIVE_ROUNDING, Rule, columns_read, is_covered
from ._smooth import interpolate

EVALUATORS: dict[str, Callable[[Any, np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "lookup": look_up,
    "formula": compute,
    "piecewise": choose_piece,
    "smooth": interpolate,
}


def apply_rule(rule: Rule, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that a rule gives its column, and a mask of the rows where it applies."""
    value, applies = EVALUATORS[rule["kind"]](rule, columns)
    if excluded_regions := rule["exceptions"]["unless"]:
        applies = applies & is_covered(excluded_regions, columns)
    return value, applies


@np.errstate(invalid="ignore", over="ignore")
def agrees(rule: Rule, value: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Mark where ``actual`` equals the rule's ``value``, up to rounding and its tolerance."""
    rounding = 2 * RELATIVE_ROUNDING  # both sides may have been rounded
    return np.isclose(value, actual, rtol=rounding, atol=rule["tolerance"], equal_nan=True)


def imply_cells(rules: Sequence[Rule], X: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Fill in each cell that known cells determine, and make it known as soon as they are.

    ``X`` and ``steps``, the step from which each cell is known, have shape (n_rows, n_columns) and
    are changed in place. Return a mask of the cells whose old value disagreed with their rule.
    """
    overwritten = np.zeros(X.shape, dtype=bool)
    for rule in (rule for rule in rules if rule["implies"]):
        column = rule["column"]
        sources_known_at = steps[:, columns_read(rule)].max(axis=1)
        implied = sources_known_at < steps[:, column]
        if implied.any():
            value, applies = apply_rule(rule, X.T)
            implied &= applies
            overwritten[:, column] |= implied & ~agrees(rule, value, X[:, column])
            X[implied, column] = value[implied]
            steps[implied, column] = sources_known_at[implied]
    return overwritten


def constant_values(rule: Any) -> np.ndarray:
    """Return the distinct values of a rule's flat parts, such as the rates of tax bands.

    Formulas, smooth surfaces and interpolated lookups have none, and give an empty array.
    """
    if rule["kind"] == "piecewise":
        _, slopes, intercepts = rule["pieces"].T
        return np.unique(intercepts[slopes == 0])
    if rule["kind"] == "lookup" and rule["between"] != "line":
        return np.unique(rule["values"])
    return np.zeros(0)
