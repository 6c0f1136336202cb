"""Draw rows, and make them obey the table's rules."""

from collections.abc import Callable

import numpy as np

from ._calendar import calendar_part
from ._chance import same
from ._formulas import compute, meet_total
from ._learn import Rules, helper_columns
from ._lookups import keys_giving, look_up
from ._range import follow, pull_inside

Draw = Callable[[np.ndarray, np.ndarray, int, np.ndarray], np.ndarray]
KINDS = ("lookups", "formulas", "orders", "gaps", "calendar")


def draw_within_rules(
    rules: Rules, draw: Draw, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
) -> np.ndarray:
    """Return what ``sample_path`` does, from the draws of a sampler that knows no rules."""
    n_columns, limits = X.shape[1], rules["limits"]
    has_rules = any(rules[kind] for kind in KINDS)
    if has_rules:
        X, steps = _with_implied_cells(rules, X, steps)
    own = X[:, :n_columns]
    inside = pull_inside(limits, own, steps[:, :n_columns] < n_steps)
    shown = np.hstack([inside, X[:, n_columns:]]) if has_rules else inside
    drawn = draw(shown, steps, n_steps, noise[..., : noise.shape[2] - rules["n_noise"]])
    columns = np.moveaxis(drawn, -1, 0)
    if inside is not own:
        with np.errstate(invalid="ignore", over="ignore"):
            follow(limits, columns, np.where(same(own, inside), 0, own - inside), steps)
    if has_rules:
        free = (steps.T[:, :, None] > np.arange(n_steps))[..., None]
        np.copyto(columns, X.T[:, :, None, None], where=~free)
        with np.errstate(invalid="ignore", over="ignore"):
            _repair(rules, columns, free, noise[:, None, :, -1])
    return drawn[..., :n_columns]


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
    for rule in rules["lookups"]:
        key, column = rule["key"], rule["column"]
        value, defined = look_up(rule, X[:, key])
        sooner = defined & (steps[:, key] < steps[:, column])
        X[sooner, column], steps[sooner, column] = value[sooner], steps[sooner, key]
    return X, steps


def _repair(rules: Rules, columns: np.ndarray, free: np.ndarray, noise: np.ndarray) -> None:
    """Change ``free`` cells in place: first causes to suit known effects, then all effects."""
    for rule in rules["lookups"][::-1]:
        key, column = rule["key"], rule["column"]
        guides = free[key] & (rule["leads"] | ~free[column])
        if guides.any():
            value, defined = look_up(rule, columns[key])
            wrong = guides & defined & ~same(value, columns[column])
            own_noise = np.broadcast_to(noise, wrong.shape)[wrong]
            columns[key][wrong] = keys_giving(
                rule, columns[column][wrong], columns[key][wrong], own_noise
            )
    _close_gaps(rules, columns, free)
    for low, high in rules["orders"]:
        wrong = columns[low] > columns[high]
        np.copyto(columns[high], columns[low], where=wrong & free[high])
        np.copyto(columns[low], columns[high], where=wrong & ~free[high] & free[low])
    for rule in rules["formulas"][::-1]:
        meet_total(rule, columns, free, rules["limits"])
    for rule in rules["formulas"]:
        value, column = compute(rule, columns), rule["column"]
        value = np.rint(value) if rules["limits"]["whole"][column] else value
        np.copyto(columns[column], value, where=free[column] & np.isfinite(value))
    for rule in rules["calendar"]:
        columns[rule["helper"]] = calendar_part(rule, columns[rule["date"]])
    for rule in rules["lookups"]:
        value, defined = look_up(rule, columns[rule["key"]])
        np.copyto(columns[rule["column"]], value, where=free[rule["column"]] & defined)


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
    limits: Rules, columns: np.ndarray, k: int, value: np.ndarray, where: np.ndarray, partner: int
) -> None:
    """Replace drawn amounts, which leave the training range only if their partner has left its."""
    inside = (columns[partner] >= limits["low"][partner]) & (
        columns[partner] <= limits["high"][partner]
    )
    value = np.where(inside, value.clip(limits["low"][k], limits["high"][k]), value)
    value = (np.rint(value) if limits["whole"][k] else value).clip(
        limits["floor"][k], limits["ceiling"][k]
    )
    is_amount = np.isfinite(columns[k]) & ~np.isin(columns[k], limits["codes"][k])
    np.copyto(columns[k], value, where=where & is_amount & np.isfinite(value))
