"""The variance of values that rest on a rule which the explained row itself contradicts."""

from typing import Any

import numpy as np

from ..samplers._rules import contradictions


def rule_variance(
    sampler: Any, n_rows: float, codes: np.ndarray, of_column: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """If the rule fails a row, all the credit of its column may belong to its keys.

    ``values`` has shape (n_rows, n_features, n_targets), and ``n_rows`` counts the training rows.
    """
    found, rules = np.zeros_like(values), getattr(sampler, "rules_", None)
    for column, keys, chance in contradictions(rules, codes, n_rows) if rules else ():
        at_stake = chance[:, None] * values[:, of_column[column]] ** 2
        features = of_column[[column, *keys]]
        found[:, features] = np.maximum(found[:, features], at_stake[:, None])
    return found
