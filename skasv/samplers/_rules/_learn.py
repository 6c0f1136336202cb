"""Find a table's rules, and add the helper columns that let a sampler follow them.

A *helper column* is a calendar part of a date, or the gap between two columns that move together.
The sampler models it like any other column, and the explained model never sees it.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from .._base import Training
from ._calendar import N_VALUES, CalendarPart, calendar_part, learn_calendar
from ._evidence import RankedRows
from ._formulas import learn_formulas
from ._kinds import constant_values
from ._lookups import learn_lookups
from ._pairs import Gap, Orders, learn_gaps, learn_orders
from ._range import Limits, as_amounts, learn_limits
from ._rule import Rule
from ._search import learn_derived

MAX_CELLS = 2**23  # of the rows that rules are learned from, which bounds the time
# Rejection costs a draw for each band. Among more bands, each is so narrow that moving a draw into
# the right one does as well.
MAX_REJECTED_BANDS = 8


class Rules(TypedDict):
    """All that a sampler's draws must obey.

    ``functions`` come in the order in which to apply them. The flags in each of ``blocks`` belong
    to one group of columns, and can only be known together. The rules take the last ``n_noise``
    numbers of a draw's noise: the very last picks keys for lookups, and the one before makes dirt.
    With ``follows_exceptions``, the draws suit a known cell even where it contradicts its rule.
    """

    limits: Limits
    functions: list[Rule]
    orders: Orders
    gaps: list[Gap]
    calendar: list[CalendarPart]
    blocks: list[np.ndarray]
    n_noise: int
    follows_exceptions: bool


def learn_rules(training: Training, add_helpers: bool) -> Rules:
    """Search a table for its rules, the simplest kinds first.

    ``add_helpers`` is False for a sampler that can only read the table's own columns, in order.
    """
    training = training.at_most(MAX_CELLS // training.X.shape[1])
    n_columns = training.X.shape[1]
    limits = learn_limits(training)
    rows = RankedRows(training, n_columns, limits["marks"])
    formulas = learn_formulas(rows, limits)
    computed = {formula["column"] for formula in formulas}
    numeric = [k for k in limits["codes"] if k not in computed]
    flags = [group[rows.sizes[group] <= 2] for group in training.groups]
    rules = Rules(
        limits=limits,
        functions=[],
        orders=learn_orders(rows, limits, numeric),
        gaps=[],
        calendar=[],
        blocks=[block for block in flags if len(block) > 1],
        n_noise=0,
        follows_exceptions=True,
    )
    if add_helpers:
        dates = {k: zone for k, zone in training.dates.items() if not training.n_levels[k]}
        counters = [k for k in numeric if limits["whole"][k] and k not in dates]
        rules["calendar"] = learn_calendar(training.X, dates, counters, training.weights.sum())
        first_helper = n_columns + len(rules["calendar"])
        rules["gaps"] = learn_gaps(rows, limits, rules["orders"], [*dates], numeric, first_helper)
        if rules["calendar"]:  # whose parts may be sources
            rows = RankedRows(with_helper_columns(rules, training), first_helper, limits["marks"])

    # A formula of one source needs no lookup, as it also holds between and past the seen keys.
    pairs = {(f["sources"][0], f["column"]) for f in formulas if len(f["sources"]) == 1}
    functions: list[Rule] = [*formulas, *learn_lookups(rows, skipped=pairs)]
    settled = {rule["column"] for rule in functions if _settles(rule, rows)}
    unsettled = [k for k in range(n_columns) if k not in settled]
    functions += learn_derived(rows, limits, unsettled, has_graph=training.edges is not None)
    for rule in functions:
        rule["by_rejection"] = add_helpers and _needs_rejection(rule, n_columns)
    rules["functions"] = _sources_first(functions)

    constraints: list[Any] = [*functions, *rules["orders"].values()]
    has_dirt = any(constraint["exceptions"]["rate"] for constraint in constraints)
    rules["n_noise"] = 2 if has_dirt else int(any(rule["kind"] == "lookup" for rule in functions))
    return rules


def _settles(rule: Rule, rows: RankedRows) -> bool:
    """Tell whether a rule says all there is to say of its column, so that no other is sought."""
    runs_backward = rows.before[rule["column"], rule["sources"]].any()
    return not (runs_backward or rule["exceptions"]["unless"])


def _needs_rejection(rule: Any, n_columns: int) -> bool:
    """Tell whether a rule's sources cannot just be solved for, when its column is known first."""
    if rule["kind"] == "lookup" and len(rule["sources"]) == 1:
        is_helper = max(rule["column"], *rule["sources"]) >= n_columns
        is_band = rule["between"] == "nearest" and not is_helper
        # If some value of the column is outside the rule, the column is no band of its source. The
        # rule only says which cells cannot meet, and the sampler's draws seldom break that.
        holes = [low for k, low, _ in rule["exceptions"]["unless"] if k == rule["column"]]
        is_derived = bool(np.isnan(holes).all())
        return is_band and is_derived and len(constant_values(rule)) <= MAX_REJECTED_BANDS
    return rule["kind"] in ("lookup", "piecewise")


def _sources_first(rules: list[Rule]) -> list[Rule]:
    """Put each rule after those that set its sources. Rules in a cycle keep their order."""
    columns = np.array([rule["column"] for rule in rules])
    waits_for = np.array([np.isin(columns, rule["sources"]) for rule in rules])
    left = np.ones(len(rules), dtype=bool)
    ordered = []
    while left.any():
        ready = left & ~waits_for[:, left].any(axis=1)
        for at in np.flatnonzero(ready) if ready.any() else [left.argmax()]:
            ordered.append(rules[at])
            left[at] = False
    return ordered


def helper_columns(rules: Rules, X: np.ndarray) -> list[np.ndarray]:
    def amounts(k: int) -> np.ndarray:
        return as_amounts(rules["limits"], k, X[:, k])

    parts = [calendar_part(part, X[:, part["date"]]) for part in rules["calendar"]]
    return parts + [amounts(gap["column"]) - amounts(gap["start"]) for gap in rules["gaps"]]


def table_columns(rules: Rules, columns: Iterable[int]) -> list[int]:
    """Return columns with each calendar part replaced by its date, and none twice."""
    dates = {part["helper"]: part["date"] for part in rules["calendar"]}
    return sorted({dates.get(k, k) for k in columns})


def with_helper_columns(rules: Rules, training: Training) -> Training:
    """Append the helper columns, each with the place in the ordering of the column it serves."""
    calendar = rules["calendar"]
    gaps = rules["gaps"]
    if not calendar and not gaps:
        return training
    served = [part["date"] for part in calendar] + [gap["column"] for gap in gaps]
    source = np.r_[np.arange(training.X.shape[1]), served]
    n_levels = [N_VALUES[part["part"]] + 1 for part in calendar] + [0] * len(gaps)
    return replace(
        training,
        X=np.column_stack([training.X, *helper_columns(rules, training.X)]),
        n_levels=np.r_[training.n_levels, n_levels].astype(int),
        before=training.before[np.ix_(source, source)],
        edges=None if training.edges is None else training.edges[np.ix_(source, source)],
    )
