"""The variance of values that rest on a rule which the explained row itself contradicts.

Suppose that training had no income between 41 and 59, so that the edge of a band was put at 50. A
row with an income of 47 in the upper band seems to break the rule, and its band gets credit as
news. If the edge was really at 45, all of that credit belongs to the income.
"""

from typing import Any

import numpy as np

from ..samplers._rules import list_rules


def rule_variance(
    sampler: Any,
    n_training_rows: float,
    codes: np.ndarray,
    of_column: np.ndarray,
    values: np.ndarray,
    before: np.ndarray | None = None,
) -> np.ndarray:
    """Return the variance of ``values``, of shape (n_rows, n_features, n_targets).

    ``before`` is the ordering of the features. A rule that interpolates misses every row a little.
    That is all of its column's credit if the sources come first, and otherwise next to none of it.
    """
    variance = np.zeros_like(values)
    for rule in list_rules(sampler):
        feature = of_column[rule.column]
        sources = of_column[rule.sources]
        if rule.is_exact or (before is not None and before[sources, feature].all()):
            at_stake = rule.doubt(codes, n_training_rows)[:, None] * values[:, feature] ** 2
            sharing = [feature, *sources]
            variance[:, sharing] = np.maximum(variance[:, sharing], at_stake[:, None])
    return variance
