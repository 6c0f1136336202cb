"""Draw rows, and make them obey the table's rules."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ._calendar import CYCLES, calendar_part
from ._chance import same
from ._derived import Derived, derive
from ._exceptions import Exceptions, dirty_cells, is_covered
from ._formulas import compute, meet_total
from ._learn import Rules, helper_columns
from ._lookups import Lookup, keys_giving, look_up
from ._pairs import keep_orders
from ._range import Limits, excess_of, follow, has_amounts, pull_inside, settle

Draw = Callable[[np.ndarray, np.ndarray, int, np.ndarray], np.ndarray]
KINDS = ("lookups", "formulas", "orders", "gaps", "calendar", "derived")
GOLDEN = (np.sqrt(5) - 1) / 2  # its multiples stay apart, so each rule is broken in other draws


def draw_within_rules(
    rules: Rules, draw: Draw, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
) -> np.ndarray:
    """Return what ``sample_path`` does, from the draws of a sampler that knows no rules."""
    n_columns, limits, stated = X.shape[1], rules["limits"], steps
    has_rules = any(rules.get(kind) for kind in KINDS)
    if has_rules:
        X, steps = _with_implied_cells(rules, X, steps)
    own = X[:, :n_columns]
    inside = pull_inside(limits, own, steps[:, :n_columns] < n_steps)
    shown = np.hstack([inside, X[:, n_columns:]]) if has_rules else inside
    drawn = draw(shown, steps, n_steps, noise[..., : noise.shape[2] - rules["n_noise"]])
    columns = np.moveaxis(drawn, -1, 0)
    if inside is not own:
        follow(limits, columns, excess_of(limits, own, inside), steps)
    if has_rules:
        free, hidden = (
            (own.T[:, :, None] > np.arange(n_steps))[..., None] for own in (steps, stated)
        )
        np.copyto(columns, X.T[:, :, None, None], where=~free)
        with np.errstate(invalid="ignore", over="ignore"):
            _suit_causes(rules, columns, free, noise[:, None, :, -1])
            _set_effects(rules, columns, free, hidden, noise[:, None, :, -2:][..., 0])
    return drawn[..., :n_columns]


def keyed_rules(rules: Rules) -> Iterator[tuple[Lookup | Derived, list[int]]]:
    """Give the rules that set a column from its keys, with those keys, in an order to apply."""
    derived = {rule["column"] for rule in rules["derived"]}
    yield from ((rule, [rule["key"]]) for rule in rules["lookups"])
    yield from ((rule, rule["keys"]) for rule in rules["derived"])
    yield from ((rule, [rule["key"]]) for rule in rules["lookups"] if rule["key"] in derived)


def value_by(rule: Any, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what a lookup or a derived column gives, and the rows in which it applies."""
    value, defined = look_up(rule, columns) if "key" in rule else derive(rule, columns)
    unless = rule["exceptions"]["unless"]
    return value, defined & is_covered(unless, columns) if unless else defined


def _with_implied_cells(
    rules: Rules, X: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add the helper columns, and make a cell known as soon as known cells fix it."""
    helper_steps = [steps[:, rule["date"]] for rule in rules["calendar"]]
    helper_steps += [
        steps[:, [rule["start"], rule["column"]]].max(axis=1) for rule in rules["gaps"]
    ]
    X, steps = (
        np.column_stack([X, *helper_columns(rules, X)]),
        np.column_stack([steps, *helper_steps]),
    )
    for rule, keys in keyed_rules(rules):
        column, read = rule["column"], keys + [k for k, _, _ in rule["exceptions"]["unless"]]
        (value, defined), step = value_by(rule, X.T), steps[:, read].max(axis=1)
        sooner = defined & (step < steps[:, column])
        X[sooner, column], steps[sooner, column] = value[sooner], step[sooner]
    return X, steps


def _suit_causes(rules: Rules, columns: np.ndarray, free: np.ndarray, noise: np.ndarray) -> None:
    """Change ``free`` cells in place, so that causes suit their known effects and each other."""
    limits = rules["limits"]
    for part in (part for part in rules["calendar"] if part["part"] in CYCLES):
        # The other cells were drawn to suit the helper, so the count takes its place in the cycle.
        k, period, wanted = part["date"], CYCLES[part["part"]], columns[part["helper"]]
        moved = columns[k] + (wanted - columns[k] + period // 2) % period - period // 2
        fits = (moved >= limits["ends"][0, k]) & (moved <= limits["ends"][1, k]) & (wanted < period)
        np.copyto(columns[k], settle(limits, k, moved), where=free[k] & fits)
    for rule in rules["lookups"][::-1]:
        key, column = rule["key"], rule["column"]
        guides = free[key] & (rule["leads"] | ~free[column])
        if guides.any():
            value, defined = value_by(rule, columns)
            wrong = guides & defined & ~same(value, columns[column])
            own_noise = np.broadcast_to(noise, wrong.shape)[wrong]
            columns[key][wrong] = keys_giving(
                rule, columns[column][wrong], columns[key][wrong], own_noise
            )
    _close_gaps(rules, columns, free)
    keep_orders(rules["orders"], limits, columns, free)
    for formula in rules["formulas"][::-1]:
        meet_total(formula, columns, free, limits)


def _set_effects(
    rules: Rules, columns: np.ndarray, free: np.ndarray, hidden: np.ndarray, noise: np.ndarray
) -> None:
    """Set ``free`` cells in place. Any ``hidden`` one, even if it is implied, may be dirty."""
    limits = rules["limits"]

    def put(k: int, value: np.ndarray, defined: np.ndarray, exceptions: Exceptions) -> None:
        np.copyto(columns[k], value, where=free[k] & defined)
        if exceptions["rate"] and k < len(hidden):
            dirty, where = dirty_cells(exceptions, value, (noise + k * GOLDEN) % 1)
            if exceptions["are_misses"]:
                low, high = (
                    np.fmin(value, limits["ends"][0, k]),
                    np.fmax(value, limits["ends"][1, k]),
                )
                dirty = dirty.clip(low, high)
            np.copyto(columns[k], dirty, where=hidden[k] & defined & where)

    for pair, order in rules["orders"].items():
        if order["exceptions"]["rate"]:
            from_low = order["exceptions"]["are_misses"]
            breaks = (noise + pair[1] * GOLDEN) % 1 < order["exceptions"]["rate"]
            put(
                pair[1],
                columns[pair[not from_low]],
                breaks & has_amounts(limits, [*pair], columns),
                order["exceptions"],
            )
    for formula in rules["formulas"]:
        value, column = compute(formula, columns), formula["column"]
        defined = np.isfinite(value) & has_amounts(limits, [column, *formula["parts"]], columns)
        defined &= is_covered(formula["exceptions"]["unless"], columns)
        put(
            column,
            np.rint(value) if limits["whole"][column] else value,
            defined,
            formula["exceptions"],
        )
    for part in rules["calendar"]:
        columns[part["helper"]] = calendar_part(part, columns[part["date"]])
    for rule, _ in keyed_rules(rules):
        put(rule["column"], *value_by(rule, columns), rule["exceptions"])


def _close_gaps(rules: Rules, columns: np.ndarray, free: np.ndarray) -> None:
    """Set each column from its partner and their drawn gap, working outward from known cells."""
    fixed, limits = ~free, rules["limits"]
    for rule in rules["gaps"][::-1]:
        start, end = rule["start"], rule["column"]
        wanted = fixed[end] & ~fixed[start]
        _put(limits, columns, start, columns[end] - columns[rule["helper"]], wanted, end)
        fixed[start] |= wanted
    for rule in rules["gaps"]:
        start, end = rule["start"], rule["column"]
        _put(limits, columns, end, columns[start] + columns[rule["helper"]], ~fixed[end], start)


def _put(
    limits: Limits, columns: np.ndarray, k: int, value: np.ndarray, where: np.ndarray, partner: int
) -> None:
    """Replace drawn amounts, which leave the training range only if their partner has left its."""
    inside = (columns[partner] >= limits["ends"][0, partner]) & (
        columns[partner] <= limits["ends"][1, partner]
    )
    value = np.where(inside, value.clip(limits["ends"][0, k], limits["ends"][1, k]), value)
    value = (np.rint(value) if limits["whole"][k] else value).clip(
        limits["floor"][k], limits["ceiling"][k]
    )
    is_amount = np.isfinite(columns[k]) & ~np.isin(columns[k], limits["codes"][k])
    np.copyto(columns[k], value, where=where & is_amount & np.isfinite(value))
