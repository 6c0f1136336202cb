"""The rows in which a rule itself may be wrong, as at the edge of a band."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ._apply import keyed_rules, value_by
from ._derived import MAX_RATIO_ERROR
from ._exceptions import is_covered
from ._learn import Rules, helper_columns


def contradictions(
    rules: Rules, X: np.ndarray, n_rows: float
) -> Iterator[tuple[int, list[int], np.ndarray]]:
    """Give each rule's column and keys, and for each row the chance that the rule fails it.

    A row that contradicts a rule is either dirty, or shows that training left an edge or a key
    open. About one row in ``n_rows`` does the latter for each edge.
    """
    columns = np.vstack([X.T, *helper_columns(rules, X)])
    source = [*range(X.shape[1]), *(part["date"] for part in rules["calendar"])]
    for rule, keys in keyed_rules(rules):
        if (column := rule["column"]) >= X.shape[1] or rule.get("between") == "line":
            continue
        (value, defined), exceptions = value_by(rule, columns), rule["exceptions"]
        agrees = np.isclose(
            value, columns[column], rtol=2 * MAX_RATIO_ERROR, atol=0, equal_nan=True
        )
        n_edges = _n_edges(rule)
        chance = np.where(defined, ~agrees * n_edges / (n_edges + exceptions["rate"] * n_rows), 1.0)
        covered = is_covered(exceptions["unless"], columns) & ~np.isnan(columns[keys]).any(axis=0)
        yield column, [source[key] for key in keys], chance * covered


def _n_edges(rule: Any) -> int:
    return len(np.unique(rule["values"] if "key" in rule else rule["pieces"][:, 1:], axis=0))
