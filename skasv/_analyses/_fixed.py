"""Name the cause when a feature gets no credit because earlier features fix it.

If the week and the store set the price, then whoever knows those two learns nothing from the
price. Its value is zero, however much the model relies on it. That is right, but a reader would
take it to mean that the price does not matter, so the result says why.
"""

from collections import defaultdict

import numpy as np

from .._fit._engine import Engine
from .._results import FIXED_BY, join_names
from .._table import Rows
from ..samplers._rules import FixedColumn, list_rules

MOST_CAVEATS = 5  # a wide table may have dozens of such features, which would bury its values


def caveats_on_fixed_features(engine: Engine, rows: Rows) -> list[str]:
    """Return one sentence for each set of earlier features that fixes others in these rows."""
    rules = list_rules(engine.sampler)
    of_column = engine.features.of_column
    fixed_by: dict[tuple[tuple[int, ...], bool], list[int]] = defaultdict(list)
    credited_for: dict[int, tuple[int, ...]] = {}  # who gets the credit of a feature that has none
    n_earlier = engine.orders.before.sum(axis=0)
    for feature in sorted({of_column[rule.column] for rule in rules}, key=n_earlier.__getitem__):
        is_earlier = engine.orders.before[of_column, feature]
        columns, is_fixed = _trace(rules, rows.codes, is_earlier, of_column == feature)
        if columns and is_fixed.any():
            # A cause that is fixed itself passes the credit on, to its own causes.
            sources = of_column[list(columns)]
            causes = tuple(sorted({k for j in sources for k in credited_for.get(j, [j])}))
            fixed_by[causes, bool(is_fixed.all())].append(feature)
            if is_fixed.all():
                credited_for[feature] = causes

    def named(features: list[int] | tuple[int, ...]) -> str:
        return join_names([repr(engine.features.names[k]) for k in features])

    caveats = []
    findings = list(fixed_by.items())
    for (earlier_features, in_all_rows), features in findings[:MOST_CAVEATS]:
        is_one = len(features) == 1
        caveats.append(
            f"{'' if in_all_rows else 'In some rows, '}{named(sorted(features))} "
            f"{'is' if is_one else 'are'} {FIXED_BY} {named(earlier_features)}, so "
            f"{'its' if is_one else 'their'} credit goes to "
            f"{'that' if len(earlier_features) == 1 else 'those'}. The model may still rely on "
            f"{'it' if is_one else 'them'}; see explain_paths."
        )
    if others := [feature for _, features in findings[MOST_CAVEATS:] for feature in features]:
        caveats.append(f"Earlier features also fix {named(others)}, and get the credit.")
    return caveats


def _trace(
    rules: list[FixedColumn], codes: np.ndarray, is_earlier: np.ndarray, is_wanted: np.ndarray
) -> tuple[set[int], np.ndarray]:
    """Return the earlier columns that fix all the wanted ones, and the rows in which they do.

    A rule may rest on a column that another rule fixes. The rules are listed in that order.
    """
    earlier: list[int] = np.flatnonzero(is_earlier).tolist()
    causes = {column: {column} for column in earlier}
    rules_used: dict[int, list[FixedColumn]] = {column: [] for column in earlier}
    for rule in rules:
        if rule.column not in causes and all(source in causes for source in rule.sources):
            causes[rule.column] = set().union(*(causes[source] for source in rule.sources))
            rules_used[rule.column] = [rule, *(r for k in rule.sources for r in rules_used[k])]

    wanted: list[int] = np.flatnonzero(is_wanted).tolist()
    if not all(column in causes for column in wanted):
        return set(), np.zeros(len(codes), dtype=bool)
    is_obeyed = [rule.obeyed_by(codes) for column in wanted for rule in rules_used[column]]
    return set().union(*(causes[column] for column in wanted)), np.all(is_obeyed, axis=0)
