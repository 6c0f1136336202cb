"""Find a table's rules, and add the helper columns that let a sampler follow them.

A *helper column* is a calendar part of a date, or the gap between two columns that move together.
"""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from .._base import Training
from ._calendar import CYCLES, LEAST_TURNS, N_VALUES, CalendarPart, calendar_part, learn_calendar
from ._derived import Derived, learn_derived
from ._exceptions import Exceptions, Witnesses
from ._formulas import Formula, learn_formulas
from ._lookups import Lookup, learn_lookups
from ._pairs import Gap, Orders, learn_gaps, learn_orders
from ._range import Limits, as_amounts, learn_limits

MAX_CELLS = 2**23  # of the rows that rules are learned from, which bounds the time


class Rules(TypedDict):
    """A draw's last number of noise picks keys for lookups, and the one before it makes dirt."""

    limits: Limits
    formulas: list[Formula]
    orders: Orders
    gaps: list[Gap]
    calendar: list[CalendarPart]
    lookups: list[Lookup]
    derived: list[Derived]
    n_noise: int


def learn_rules(training: Training, add_helpers: bool) -> Rules:
    training = training.at_most(MAX_CELLS // training.X.shape[1])
    n_columns, order = training.X.shape[1], np.argsort(training.before.sum(axis=0), kind="stable")
    limits = learn_limits(
        training.X, training.n_levels, training.weights, list(training.dates), order
    )
    rows, amounts = Witnesses(training, n_columns, limits["marks"]), list(limits["codes"])
    formulas = learn_formulas(rows, limits, amounts)
    underived = [k for k in amounts if all(k != rule["column"] for rule in formulas)]
    orders = learn_orders(rows, limits, underived)
    rules = Rules(
        limits=limits,
        formulas=formulas,
        orders=orders,
        gaps=[],
        calendar=[],
        lookups=[],
        derived=[],
        n_noise=0,
    )
    if add_helpers:
        _add_helpers(rules, training, rows, underived)
    if rules["calendar"]:
        wide = with_helper_columns(rules, training)
        rows = Witnesses(wide, n_columns + len(rules["calendar"]), limits["marks"])
    rules["lookups"] = [rule for rule in learn_lookups(rows) if not _is_formula(rule, formulas)]
    fixed = {rule["column"] for rule in formulas if not rule["exceptions"]["unless"]}
    fixed |= {
        rule["column"]
        for rule in rules["lookups"]
        if not (rows.before[rule["column"], rule["key"]] or rule["exceptions"]["unless"])
    }
    rules["derived"] = learn_derived(rows, [k for k in range(n_columns) if k not in fixed])
    has_dirt = any(own["rate"] for own in _all_exceptions(rules))
    return rules | {"n_noise": 2 if has_dirt else int(bool(rules["lookups"]))}


def _add_helpers(rules: Rules, training: Training, rows: Witnesses, underived: list[int]) -> None:
    X, limits = training.X, rules["limits"]
    dates = {k: zone for k, zone in training.dates.items() if not training.n_levels[k]}
    many = limits["whole"] & (rows.sizes >= LEAST_TURNS * min(CYCLES.values()))
    counters = [k for k in underived if many[k] and k not in dates]
    rules["calendar"] = learn_calendar(X, dates, counters, training.weights.sum())
    for place, rule in enumerate(rules["calendar"]):
        rule["helper"] = X.shape[1] + place
    pairs = learn_gaps(X, limits, rules["orders"], list(dates), underived)
    rules["gaps"] = [
        Gap(start=start, column=column, helper=X.shape[1] + len(rules["calendar"]) + place)
        for place, (start, column) in enumerate(pairs)
    ]


def _all_exceptions(rules: Rules) -> list[Exceptions]:
    kinds = rules["formulas"], rules["orders"].values(), rules["lookups"], rules["derived"]
    return [rule["exceptions"] for kind in kinds for rule in kind]


def ruled_columns(rules: Rules) -> set[int]:
    """Return the columns that some rule bears on."""
    ruled = {k for pair in rules["orders"] for k in pair}
    ruled |= {k for rule in rules["lookups"] for k in (rule["column"], rule["key"])}
    ruled |= {k for rule in rules["gaps"] for k in (rule["column"], rule["start"])}
    ruled |= {k for rule in rules["formulas"] for k in (rule["column"], *rule["parts"])}
    return ruled | {k for rule in rules["derived"] for k in (rule["column"], *rule["keys"])}


def _is_formula(lookup: Lookup, formulas: list[Formula]) -> bool:
    """A formula also holds between the keys and past them, so it replaces a lookup."""
    return any([lookup["column"], lookup["key"]] == [f["column"], *f["parts"]] for f in formulas)


def helper_columns(rules: Rules, X: np.ndarray) -> list[np.ndarray]:
    def amounts(k: int) -> np.ndarray:
        return as_amounts(rules["limits"], k, X[:, k])

    parts = [calendar_part(rule, X[:, rule["date"]]) for rule in rules["calendar"]]
    return parts + [amounts(rule["column"]) - amounts(rule["start"]) for rule in rules["gaps"]]


def with_helper_columns(rules: Rules, training: Training) -> Training:
    """Append the helper columns, each with the place in the ordering of the column it serves."""
    calendar, gaps = rules["calendar"], rules["gaps"]
    if not calendar and not gaps:
        return training
    served = [rule["date"] for rule in calendar] + [rule["column"] for rule in gaps]
    source = np.r_[np.arange(training.X.shape[1]), served]
    n_levels = [N_VALUES[rule["part"]] + 1 for rule in calendar] + [0] * len(gaps)
    return replace(
        training,
        X=np.column_stack([training.X, *helper_columns(rules, training.X)]),
        n_levels=np.r_[training.n_levels, n_levels].astype(int),
        before=training.before[np.ix_(source, source)],
        edges=None if training.edges is None else training.edges[np.ix_(source, source)],
    )
