"""Draw rows from a sampler, and repair them so that they obey the table's rules.

A *rule* is a constraint that nearly every training row obeys, such as ``total = price * amount``.
The sampler knows nothing of them, so there are four stages:

1. Cells that known cells determine are filled in, and count as known.
2. The sampler draws the remaining cells, which are called *free*.
3. Free *sources* (a rule's inputs, such as ``price``) are moved to agree with the known columns.
4. Each free column that has a rule is computed from its sources.

Cells are revealed one step after another, and ``steps[row, column]`` is the step from which a cell
is known. The explained row may itself break a rule. Its true cell then replaces the implied one
from the step at which it is revealed, since other columns may follow the exception.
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
# Multiples of the golden ratio are evenly spread modulo 1. As offsets to one uniform number, they
# make different columns break their rules in different draws.
GOLDEN = (np.sqrt(5) - 1) / 2


def draw_and_mend(
    rules: Rules, draw: Draw, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
) -> np.ndarray:
    """Return completed rows that obey the rules, of shape (n_rows, n_steps, n_draws, n_columns).

    ``draw`` samples without the rules. It and the other arguments are as in
    ``BaseSampler.sample_path``. The last ``rules["n_noise"]`` random numbers are kept from it.
    """
    n_columns = X.shape[1]
    limits = rules["limits"]
    extended, extended_steps, contradicted = with_implied_cells(rules, X, steps)

    # Samplers extrapolate badly, so they get known cells inside the training range. Their draws
    # are then shifted to make up for it.
    cells = extended[:, :n_columns]
    in_range = pull_inside(limits, cells, extended_steps[:, :n_columns] < n_steps)
    sampler_cells = np.hstack([in_range, extended[:, n_columns:]])
    sampler_noise = noise[..., : noise.shape[2] - rules["n_noise"]]
    drawn = draw(sampler_cells, extended_steps, n_steps, sampler_noise)
    columns = np.moveaxis(drawn, -1, 0)  # a view, so the repairs below change ``drawn``
    if in_range is not cells:
        follow(limits, columns, excess_of(limits, cells, in_range), extended_steps)

    if rules["functions"] or rules["orders"] or rules["gaps"] or rules["calendar"]:
        # Both have shape (n_columns, n_rows, n_steps, 1). An implied cell is hidden, but not free.
        free = (extended_steps.T[:, :, None] > np.arange(n_steps))[..., None]
        hidden = (steps.T[:, :, None] > np.arange(n_steps))[..., None]
        np.copyto(columns, extended.T[:, :, None, None], where=~free)
        key_noise = noise[:, None, :, -1]
        exception_noise = noise[:, None, :, -2:][..., 0]  # a slice, as there may be only one number
        with np.errstate(invalid="ignore", over="ignore"):
            _adjust_sources(rules, columns, free, key_noise)
            _set_columns(rules, columns, free, hidden, exception_noise)
    drawn = drawn[..., :n_columns]

    # From its first exception on, a row is drawn again as if all known cells had come at once.
    first_exception = np.where(contradicted, steps, n_steps).min(axis=1, keepdims=True)
    if rules["follows_exceptions"] and (rows := first_exception[:, 0] < n_steps).any():
        delayed_steps = np.maximum(steps, first_exception)[rows]
        redrawn = draw_and_mend(rules, draw, X[rows], delayed_steps, n_steps, noise[rows])
        is_revealed = np.arange(n_steps) >= first_exception
        drawn[is_revealed] = redrawn[is_revealed[rows]]
    return drawn


def with_implied_cells(
    rules: Rules, X: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Append the helper columns, and make a cell known as soon as known cells determine it.

    Helper columns, such as a date's weekday, are modelled by the sampler and never reach the model.

    Returns
    -------
    extended, extended_steps : ndarray of shape (n_rows, n_columns + n_helpers)
        The cells, with implied values filled in, and the step from which each is known.
    contradicted : bool ndarray of shape (n_rows, n_columns)
        The cells of ``X`` that differ from their implied values.
    """
    helper_steps = [steps[:, helper["date"]] for helper in rules["calendar"]]
    helper_steps += [steps[:, [gap["start"], gap["column"]]].max(axis=1) for gap in rules["gaps"]]
    extended = np.column_stack([X, *helper_columns(rules, X)])
    extended_steps = np.column_stack([steps, *helper_steps])
    contradicted = imply_cells(rules["functions"], extended, extended_steps)
    for block in rules["blocks"]:  # flags of one feature, such as one-hot ones, are known together
        last_step = extended_steps[:, block].max(axis=1, keepdims=True)
        extended_steps[:, block] = np.minimum(steps[:, block], last_step)
    return extended, extended_steps, contradicted[:, : X.shape[1]]


def _adjust_sources(rules: Rules, columns: np.ndarray, free: np.ndarray, noise: np.ndarray) -> None:
    """Change ``free`` cells in place, so that they agree with the known columns and each other."""
    limits = rules["limits"]
    for cycle in (helper for helper in rules["calendar"] if helper["part"] in CYCLES):
        # The other cells were drawn to agree with the phase, such as the day of the week. So a
        # count of days moves to the nearest value with that phase.
        k = cycle["date"]
        period = CYCLES[cycle["part"]]
        phase = columns[cycle["helper"]]
        moved = columns[k] + (phase - columns[k] + period // 2) % period - period // 2
        fits = (moved >= limits["ends"][0, k]) & (moved <= limits["ends"][1, k]) & (phase < period)
        np.copyto(columns[k], settle(limits, k, moved), where=free[k] & fits)
    # Last rule first, since its sources may be the columns of earlier rules.
    backward: list[Any] = rules["functions"][::-1]
    for rule in backward:
        if rule["kind"] == "lookup" and len(rule["sources"]) == 1:
            _adjust_keys(rule, columns, free, noise)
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


def _adjust_keys(rule: Any, columns: np.ndarray, free: np.ndarray, noise: np.ndarray) -> None:
    """Replace, in place, free keys that give the wrong value, such as a city of another state."""
    keys = columns[rule["sources"][0]]
    wanted = columns[rule["column"]]
    may_change = free[rule["sources"][0]] & (rule["leads"] | ~free[rule["column"]])
    if may_change.any():
        value, applies = apply_rule(rule, columns)
        wrong = may_change & applies & ~same(value, wanted)
        uniforms = np.broadcast_to(noise, wrong.shape)[wrong]
        keys[wrong] = keys_giving(rule, wanted[wrong], keys[wrong], uniforms)


def _set_columns(
    rules: Rules, columns: np.ndarray, free: np.ndarray, hidden: np.ndarray, noise: np.ndarray
) -> None:
    """Compute the ``free`` cells from their rules, in place.

    Real tables have *dirty* cells, such as typing errors, that break a rule at random. Any
    ``hidden`` cell, even an implied one, is made dirty at the rate seen in training.
    """
    limits = rules["limits"]

    def uniform(k: int) -> np.ndarray:
        return (noise + k * GOLDEN) % 1

    def put(k: int, value: np.ndarray, applies: np.ndarray, exceptions: Exceptions) -> None:
        np.copyto(columns[k], value, where=free[k] & applies)
        if exceptions["rate"] and k < len(hidden):  # helper columns are never dirty
            dirty, is_dirty = dirty_cells(exceptions, value, uniform(k))
            if exceptions["are_misses"]:  # an added error must not push a cell out of range
                low, high = limits["ends"][:, k]
                dirty = dirty.clip(np.fmin(value, low), np.fmax(value, high))
            np.copyto(columns[k], dirty, where=hidden[k] & applies & is_dirty)

    def refresh_calendar(dates: list[int]) -> None:
        for helper in rules["calendar"]:
            if helper["date"] in dates:
                columns[helper["helper"]] = calendar_part(helper, columns[helper["date"]])

    # Inequalities such as ``start <= end`` already hold, so only their exceptions are drawn.
    for (lower, upper), inequality in rules["orders"].items():
        exceptions = inequality["exceptions"]
        if exceptions["rate"]:
            breaks = uniform(upper) < exceptions["rate"]
            breaks = breaks & has_amounts(limits, [lower, upper], columns)
            put(upper, columns[lower if exceptions["are_misses"] else upper], breaks, exceptions)
    refresh_calendar([helper["date"] for helper in rules["calendar"]])
    for rule in rules["functions"]:
        put(rule["column"], *apply_rule(rule, columns), rule["exceptions"])
        refresh_calendar([rule["column"]])
