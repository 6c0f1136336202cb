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
    """

    limits: Limits
    functions: list[Rule]
    orders: Orders
    gaps: list[Gap]
    calendar: list[CalendarPart]
    blocks: list[np.ndarray]
    n_noise: int


def learn_rules(training: Training, add_helpers: bool, like: Rules | None = None) -> Rules:
    """Search a table for its rules.

    ``add_helpers`` is False for a sampler that can only read the table's own columns, in order.

    For a part of a table, pass the whole table's rules as ``like``. Only the columns that those tie
    together are then tried. The rules themselves are learned again, from this part alone, so the
    other rows can still test the sampler fairly.
    """
    training = training.at_most(MAX_CELLS // training.X.shape[1])
    n_columns = training.X.shape[1]
    order = np.argsort(training.before.sum(axis=0), kind="stable")
    limits = learn_limits(
        training.X, training.n_levels, training.weights, list(training.dates), order
    )
    rows = RankedRows(training, n_columns, limits["marks"])
    flags = [group[rows.sizes[group] <= 2] for group in training.groups]
    rules = Rules(
        limits=limits,
        functions=[],
        orders={},
        gaps=[],
        calendar=[],
        blocks=[block for block in flags if len(block) > 1],
        n_noise=0,
    )

    numeric = list(limits["codes"])
    tied = _ties(like, n_columns, ["formula"])
    in_formulas = [k for k in numeric if tied[k].any() or tied[:, k].any()]
    formulas = learn_formulas(rows, limits, in_formulas)
    numeric = [k for k in numeric if all(k != rule["column"] for rule in formulas)]
    ordered = [k for k in numeric if like is None or any(k in pair for pair in like["orders"])]
    rules["orders"] = learn_orders(rows, limits, ordered)
    if add_helpers:
        _add_helpers(rules, training, numeric, like)
    if rules["calendar"]:
        wide = with_helper_columns(rules, training)
        rows = RankedRows(wide, n_columns + len(rules["calendar"]), limits["marks"])

    allowed = _ties(like, len(rows.sizes), ["lookup", "piecewise", "smooth"])
    for_lookups = allowed.copy()
    for formula in formulas:  # which also holds between a lookup's keys, and past them
        for_lookups[formula["sources"], formula["column"]] &= len(formula["sources"]) > 1
    functions: list[Rule] = [*formulas, *learn_lookups(rows, for_lookups)]
    allowed[:, [rule["column"] for rule in functions if _settles(rule, rows)]] = False
    allowed[:, n_columns:] = False
    functions += learn_derived(rows, limits, allowed)
    for rule in functions:
        rule["by_rejection"] = add_helpers and _needs_rejection(rule, n_columns)
    rules["functions"] = _sources_first(functions)

    constraints: list[Any] = [*functions, *rules["orders"].values()]
    has_dirt = any(constraint["exceptions"]["rate"] for constraint in constraints)
    rules["n_noise"] = 2 if has_dirt else int(any(rule["kind"] == "lookup" for rule in functions))
    return rules


def _ties(like: Rules | None, n_columns: int, kinds: Iterable[str]) -> np.ndarray:
    """Mark the pairs of a source and a column that are worth trying for some kinds of rule."""
    tied = np.full((n_columns, n_columns), like is None)
    for rule in like["functions"] if like else ():
        if rule["kind"] in kinds and max(rule["column"], *rule["sources"]) < n_columns:
            tied[rule["sources"], rule["column"]] = True
    return tied


def _settles(rule: Rule, rows: RankedRows) -> bool:
    """Tell whether a rule says all there is to say of its column, so that no other is sought."""
    runs_backward = rows.before[rule["column"], rule["sources"]].any()
    return not (runs_backward or rule["exceptions"]["unless"])


def _needs_rejection(rule: Any, n_columns: int) -> bool:
    """Tell whether a rule's sources cannot just be solved for, when its column is known first."""
    if rule["kind"] == "lookup" and len(rule["sources"]) == 1:
        is_helper = max(rule["column"], *rule["sources"]) >= n_columns
        is_band = rule["between"] == "nearest" and not is_helper
        return is_band and len(constant_values(rule)) <= MAX_REJECTED_BANDS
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


def _add_helpers(rules: Rules, training: Training, numeric: list[int], like: Rules | None) -> None:
    X = training.X
    limits = rules["limits"]
    dates = {k: zone for k, zone in training.dates.items() if not training.n_levels[k]}
    if like is None:
        counters = [k for k in numeric if limits["whole"][k] and k not in dates]
        rules["calendar"] = learn_calendar(X, dates, counters, training.weights.sum())
    else:
        rules["calendar"] = like["calendar"]
    first = X.shape[1] + len(rules["calendar"])
    rules["gaps"] = [
        Gap(start=start, column=column, helper=first + place)
        for place, (start, column) in enumerate(
            learn_gaps(X, limits, rules["orders"], list(dates), numeric)
        )
    ]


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
