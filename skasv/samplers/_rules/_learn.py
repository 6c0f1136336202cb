"""Find a table's rules, and add the helper columns that let a sampler follow them.

A *helper column* is a calendar part of a date, or the gap between two columns that move together.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._base import Training
from ._calendar import N_VALUES, calendar_part, learn_calendar
from ._formulas import learn_formulas
from ._lookups import learn_lookups
from ._pairs import learn_gaps, learn_orders
from ._range import learn_limits

Rules = dict[str, Any]
MAX_AMOUNT = 1e100  # a larger cell takes no part in sums and gaps, whose squares would overflow
MAX_CELLS = 2**23  # of the rows that rules are learned from, which bounds the time


def learn_rules(training: Training, add_helpers: bool) -> Rules:
    training = training.at_most(MAX_CELLS // training.X.shape[1])
    X, dates, n_rows = training.X, list(training.dates), training.weights.sum()
    order = np.argsort(training.before.sum(axis=0), kind="stable")
    limits = learn_limits(X, training.n_levels, training.weights, dates, order)
    amounts = limits["amounts"].tolist()
    moderate = np.where(np.abs(X) < MAX_AMOUNT, X, np.nan)
    formulas = learn_formulas(moderate, amounts)
    underived = [k for k in amounts if all(k != rule["column"] for rule in formulas)]
    orders = learn_orders(X, underived, n_rows)
    rules: Rules = {"limits": limits, "formulas": formulas, "orders": orders}
    rules["gaps"] = learn_gaps(moderate, orders, dates, underived) if add_helpers else []
    numeric_dates = {k: zone for k, zone in training.dates.items() if not training.n_levels[k]}
    rules["calendar"] = learn_calendar(X, numeric_dates, n_rows) if add_helpers else []
    for place, rule in enumerate(rules["calendar"] + rules["gaps"]):
        rule["helper"] = X.shape[1] + place
    wide = with_helper_columns(rules, training)
    but_gaps = slice(X.shape[1] + len(rules["calendar"]))
    lookups = learn_lookups(wide.X[:, but_gaps], wide.n_levels[but_gaps], wide.entities)
    rules["lookups"] = [rule for rule in lookups if not _is_formula(rule, formulas)]
    for rule in rules["lookups"]:
        # Pooling rare levels blurs a city but not its state, so the drawn state leads.
        rule["leads"] = bool(wide.n_levels[rule["column"]] and not rule["between"])
    return rules | {"n_noise": int(bool(rules["lookups"]))}


def _is_formula(lookup: dict[str, Any], formulas: list[dict[str, Any]]) -> bool:
    """A formula also holds between the keys and past them, so it replaces a lookup."""
    return any([lookup["column"], lookup["key"]] == [f["column"], *f["parts"]] for f in formulas)


@np.errstate(invalid="ignore", over="ignore")
def helper_columns(rules: Rules, X: np.ndarray) -> list[np.ndarray]:
    parts = [calendar_part(rule, X[:, rule["date"]]) for rule in rules["calendar"]]
    return parts + [X[:, rule["column"]] - X[:, rule["start"]] for rule in rules["gaps"]]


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
