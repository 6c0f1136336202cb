"""Draw rows from a sampler that knows no rules, and mend them until they obey the table's.

There are four steps. Cells that known ones fix are filled in and count as known. The sampler draws
the rest, which are called *free*. Free sources are then moved to suit the columns that are known.
Last, each free column that has a rule is set by it.

A row may be an exception to a rule. Its true cell then replaces the implied one from the step at
which it is revealed, since other columns may follow the exception.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._calendar import CYCLES, calendar_part
from ._evidence import same
from ._exceptions import dirty_cells
from ._formulas import meet_total
from ._kinds import apply_rule, imply_cells
from ._learn import Rules, helper_columns
from ._lookups import keys_giving
from ._pairs import close_gaps, keep_orders
from ._piecewise import meet_piece
from ._range import excess_of, follow, has_amounts, pull_inside, settle
from ._rule import Exceptions
from ._smooth import meet_surface

Draw = Callable[[np.ndarray, np.ndarray, int, np.ndarray], np.ndarray]  # as ``sample_path``
GOLDEN = (np.sqrt(5) - 1) / 2  # its multiples stay apart, so each rule is broken in other draws


def draw_and_mend(
    rules: Rules, draw: Draw, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
) -> np.ndarray:
    """Return what ``sample_path`` does."""
    n_columns = X.shape[1]
    limits = rules["limits"]
    wide, wide_steps, contradicted = with_implied_cells(rules, X, steps)
    cells = wide[:, :n_columns]
    inside = pull_inside(limits, cells, wide_steps[:, :n_columns] < n_steps)
    shown = np.hstack([inside, wide[:, n_columns:]])
    drawn = draw(shown, wide_steps, n_steps, noise[..., : noise.shape[2] - rules["n_noise"]])
    columns = np.moveaxis(drawn, -1, 0)
    if inside is not cells:
        follow(limits, columns, excess_of(limits, cells, inside), wide_steps)
    if rules["functions"] or rules["orders"] or rules["gaps"] or rules["calendar"]:
        free = (wide_steps.T[:, :, None] > np.arange(n_steps))[..., None]
        hidden = (steps.T[:, :, None] > np.arange(n_steps))[..., None]
        np.copyto(columns, wide.T[:, :, None, None], where=~free)
        with np.errstate(invalid="ignore", over="ignore"):
            _suit_sources(rules, columns, free, noise[:, None, :, -1])
            _set_columns(rules, columns, free, hidden, noise[:, None, :, -2:][..., 0])
    drawn = drawn[..., :n_columns]

    # From its first exception on, a row is drawn again as if all known cells had come at once.
    first = np.where(contradicted, steps, n_steps).min(axis=1, keepdims=True)
    if rules["follows_exceptions"] and (rows := first[:, 0] < n_steps).any():
        at_once = np.maximum(steps, first)[rows]
        redrawn = draw_and_mend(rules, draw, X[rows], at_once, n_steps, noise[rows])
        is_revealed = np.arange(n_steps) >= first
        drawn[is_revealed] = redrawn[is_revealed[rows]]
    return drawn


def with_implied_cells(
    rules: Rules, X: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add the helper columns, and make a cell known as soon as known cells fix it.

    Return the cells, their steps, and a mask of the cells of ``X`` that contradict their rule.
    """
    helper_steps = [steps[:, part["date"]] for part in rules["calendar"]]
    helper_steps += [steps[:, [gap["start"], gap["column"]]].max(axis=1) for gap in rules["gaps"]]
    wide = np.column_stack([X, *helper_columns(rules, X)])
    wide_steps = np.column_stack([steps, *helper_steps])
    contradicted = imply_cells(rules["functions"], wide, wide_steps)
    for block in rules["blocks"]:
        last = wide_steps[:, block].max(axis=1, keepdims=True)
        wide_steps[:, block] = np.minimum(steps[:, block], last)
    return wide, wide_steps, contradicted[:, : X.shape[1]]


def _suit_sources(rules: Rules, columns: np.ndarray, free: np.ndarray, noise: np.ndarray) -> None:
    """Change ``free`` cells in place, so that they suit the known columns and each other."""
    limits = rules["limits"]
    for part in (part for part in rules["calendar"] if part["part"] in CYCLES):
        # The other cells were drawn to suit the helper, so the count takes its place in the cycle.
        k = part["date"]
        period = CYCLES[part["part"]]
        wanted = columns[part["helper"]]
        moved = columns[k] + (wanted - columns[k] + period // 2) % period - period // 2
        fits = (moved >= limits["ends"][0, k]) & (moved <= limits["ends"][1, k]) & (wanted < period)
        np.copyto(columns[k], settle(limits, k, moved), where=free[k] & fits)
    backward: list[Any] = rules["functions"][::-1]
    for rule in backward:
        if rule["kind"] == "lookup" and len(rule["sources"]) == 1:
            _suit_key(rule, columns, free, noise)
    close_gaps(rules["gaps"], limits, columns, free)
    keep_orders(rules["orders"], limits, columns, free)
    for rule in backward:
        if not (free[rule["sources"]] & ~free[rule["column"]]).any():
            continue
        if rule["kind"] == "formula":
            meet_total(rule, columns, free, limits)
        elif rule["kind"] == "smooth":
            meet_surface(rule, columns, free, limits)
        elif rule["kind"] == "piecewise" and rule["by_rejection"]:
            meet_piece(rule, columns, free, limits)


def _suit_key(rule: Any, columns: np.ndarray, free: np.ndarray, noise: np.ndarray) -> None:
    keys = columns[rule["sources"][0]]
    wanted = columns[rule["column"]]
    follows = free[rule["sources"][0]] & (rule["leads"] | ~free[rule["column"]])
    if follows.any():
        value, applies = apply_rule(rule, columns)
        wrong = follows & applies & ~same(value, wanted)
        uniforms = np.broadcast_to(noise, wrong.shape)[wrong]
        keys[wrong] = keys_giving(rule, wanted[wrong], keys[wrong], uniforms)


def _set_columns(
    rules: Rules, columns: np.ndarray, free: np.ndarray, hidden: np.ndarray, noise: np.ndarray
) -> None:
    """Set ``free`` cells in place. Any ``hidden`` one, even if it is implied, may be dirty."""
    limits = rules["limits"]

    def uniform(k: int) -> np.ndarray:
        return (noise + k * GOLDEN) % 1

    def put(k: int, value: np.ndarray, applies: np.ndarray, exceptions: Exceptions) -> None:
        np.copyto(columns[k], value, where=free[k] & applies)
        if exceptions["rate"] and k < len(hidden):
            dirty, is_dirty = dirty_cells(exceptions, value, uniform(k))
            if exceptions["are_misses"]:
                low, high = limits["ends"][:, k]
                dirty = dirty.clip(np.fmin(value, low), np.fmax(value, high))
            np.copyto(columns[k], dirty, where=hidden[k] & applies & is_dirty)

    def refresh_calendar(dates: list[int]) -> None:
        for part in rules["calendar"]:
            if part["date"] in dates:
                columns[part["helper"]] = calendar_part(part, columns[part["date"]])

    for (low, high), order in rules["orders"].items():
        if (exceptions := order["exceptions"])["rate"]:
            breaks = (uniform(high) < exceptions["rate"]) & has_amounts(
                limits, [low, high], columns
            )
            put(high, columns[low if exceptions["are_misses"] else high], breaks, exceptions)
    refresh_calendar([part["date"] for part in rules["calendar"]])
    for rule in rules["functions"]:
        put(rule["column"], *apply_rule(rule, columns), rule["exceptions"])
        refresh_calendar([rule["column"]])
