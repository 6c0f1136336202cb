"""Compiled draws from a packed graph.

A column's *state* is the number of its value, its position among its cells, and its amount on the
regression's scale. ``graph`` is the tuple (layout, numbers, integers) of ``_pack``.

Hidden columns are drawn from their parents, in order. That is exact unless a column has a known
descendant, and so is *informed*. It then starts from another sampler's draw, and is refined by
Metropolis-Hastings steps.
"""

from typing import Any

import numpy as np

from ..._utils._compiled import compiled, count_below, fresh_uniform, inlined, kernel
from ._pack import (
    CHANCES,
    CHILDREN,
    CLASS_STARTS,
    CLASSES,
    CORNER,
    CURVE,
    DENSITY,
    EDGES,
    GATE,
    LINKS,
    MASS,
    MEAN,
    N_CELLS,
    N_CHILDREN,
    N_CLASSES,
    N_KNOTS,
    N_LABELS,
    N_PARENTS,
    N_VALUES,
    OWN,
    PARENTS,
    POSITIONS,
    RESIDUALS,
    SCALE,
    SPREAD,
    VALUES,
)  # fmt: skip
from ._regression import LEAST_SPREAD, MAX_LABELS, N_QUANTILES

INDEX, POSITION, AMOUNT = range(3)
Graph = tuple[np.ndarray, np.ndarray, np.ndarray]


@inlined
def _add(out: np.ndarray, numbers: np.ndarray, at: int, width: int, share: float) -> None:
    if share:  # a level has no share in the next cell
        for j in range(np.uint64(width)):  # unsigned, so that the loop can be vectorised
            out[j] += numbers[np.uint64(at) + j] * share


@inlined
def _between(numbers: np.ndarray, at: int, share: float) -> float:
    return numbers[at] * (1 - share) + numbers[at + 1] * share


@kernel
def _sharp_entry(graph: Graph, term: int, state: np.ndarray, width: int) -> int:
    """Return where the effect of a corner or of a single value is, or -1 if there is none."""
    layout, numbers, integers = graph
    parent = integers[term]
    kind = integers[term + 1]
    at = integers[term + 2]
    index = int(state[parent, INDEX])
    if kind == CORNER:
        other = state[integers[term + 3], INDEX]
        return at + 2 + (2 * int(index > numbers[at]) + int(other > numbers[at + 1])) * width
    if kind == OWN and state[parent, POSITION] != numbers[layout[parent, POSITIONS] + index]:
        return -1  # a new number between two values shares neither's own effect
    return at + index * width


@kernel
def _evaluate(graph: Graph, record: int, state: np.ndarray, out: np.ndarray, width: int) -> None:
    """Write an additive function of the parents into ``out``."""
    _, numbers, integers = graph
    total = numbers[integers[record]]  # a single output is summed here, which is quicker
    for j in range(width):
        out[j] = numbers[integers[record] + j]
    for term in range(record + 2, record + 2 + 4 * integers[record + 1], 4):
        if integers[term + 1] < CURVE:
            at = _sharp_entry(graph, term, state, width)
            if at >= 0:
                total += numbers[at]
                _add(out, numbers, at, width, 1.0)
            continue
        # Interpolate in the table: s and t are the ways past a cell of the first and second parent.
        position = state[integers[term], POSITION]
        is_surface = integers[term + 1] >= 0
        other = state[integers[term + 1], POSITION] if is_surface else 0.0
        line = integers[term + 3] * width if is_surface else width
        at = integers[term + 2] + int(position) * line + int(other) * width
        s = position - int(position)
        t = other - int(other)
        if width == 1:
            total += (numbers[at] * (1 - s) + numbers[at + line] * s) * (1 - t)
            if t:
                total += (numbers[at + 1] * (1 - s) + numbers[at + line + 1] * s) * t
            continue
        _add(out, numbers, at, width, (1 - s) * (1 - t))
        _add(out, numbers, at + line, width, s * (1 - t))
        _add(out, numbers, at + width, width, (1 - s) * t)
        _add(out, numbers, at + line + width, width, s * t)
    if width == 1:
        out[0] = total


@kernel
def _gate(graph: Graph, k: int, state: np.ndarray, out: np.ndarray) -> int:
    """Write the running sums of the odds of each label, and of an amount; return their number."""
    layout = graph[0]
    width = layout[k, N_LABELS] + (layout[k, N_KNOTS] > 0)
    _evaluate(graph, layout[k, GATE], state, out, width)
    top = out[0]
    total = 0.0
    for j in range(width):
        top = max(top, out[j])
    for j in range(width):
        total += np.exp(np.float32(out[j] - top))
        out[j] = total
    return width


@kernel
def _table_row(graph: Graph, k: int, state: np.ndarray) -> int:
    """Return where the running chances of the deepest cell that training filled start."""
    layout, _, integers = graph
    cell = row = 0
    for depth in range(layout[k, N_PARENTS]):
        parent = integers[layout[k, PARENTS] + depth]
        link = layout[k, LINKS] + 2 * depth
        value = int(state[parent, POSITION] + 0.5)
        cell = integers[integers[link] + cell * layout[parent, N_CELLS] + value]
        if cell < 0:
            break
        row = integers[link + 1] + cell
    return layout[k, CHANCES] + row * (layout[k, N_CLASSES] + 1)


@kernel
def _draw(graph: Graph, k: int, state: np.ndarray, u: float, work: np.ndarray) -> int:
    """Return the number of the value at quantile ``u``, given the parents' states."""
    layout, numbers, integers = graph
    n_labels = layout[k, N_LABELS]
    if layout[k, CHANCES] >= 0:
        at = _table_row(graph, k, state)
        chosen = count_below(numbers, at + 1, layout[k, N_CLASSES] - 1, u)
        if chosen < n_labels:
            return chosen
        u = (u - numbers[at + chosen]) / (numbers[at + chosen + 1] - numbers[at + chosen])
        first = layout[k, MASS] + integers[layout[k, CLASS_STARTS] + chosen]
        last = layout[k, MASS] + integers[layout[k, CLASS_STARTS] + chosen + 1]
        wanted = numbers[first] + u * (numbers[last] - numbers[first])
        return first - layout[k, MASS] + count_below(numbers, first + 1, last - first - 1, wanted)
    if layout[k, GATE] >= 0:
        width = _gate(graph, k, state, work)
        u *= work[width - 1]
        chosen = count_below(work, 0, width - 1, u)
        if chosen < n_labels:
            return chosen
        u = (u - work[chosen - 1]) / (work[chosen] - work[chosen - 1])
    if layout[k, MEAN] < 0:
        return 0
    place = min(max(u * N_QUANTILES - 0.5, 0.0), N_QUANTILES - 1.000001)
    residual = _between(numbers, layout[k, RESIDUALS] + int(place), place - int(place))
    _evaluate(graph, layout[k, SPREAD], state, work, 1)
    miss = max(work[0], LEAST_SPREAD) * residual
    _evaluate(graph, layout[k, MEAN], state, work, 1)
    n_edges = layout[k, N_VALUES] - n_labels - 1
    return n_labels + count_below(numbers, layout[k, EDGES], n_edges, work[0] + miss)


@kernel
def _log_chance(graph: Graph, k: int, state: np.ndarray, work: np.ndarray) -> float:
    """Return the log-density of a column's state given its parents', up to a constant."""
    layout, numbers, integers = graph
    index = int(state[k, INDEX])
    chance = 1.0
    if layout[k, CHANCES] >= 0:
        at = _table_row(graph, k, state) + integers[layout[k, CLASSES] + index]
        return np.log(numbers[at + 1] - numbers[at] + 1e-300)
    if layout[k, GATE] >= 0:
        width = _gate(graph, k, state, work)
        at = min(index, width - 1)
        chance = (work[at] - (work[at - 1] if at else 0.0)) / work[width - 1] + 1e-300
    if index < layout[k, N_LABELS]:
        return np.log(chance)
    tail = numbers[layout[k, DENSITY]]  # of a Student's t, whose width comes next
    _evaluate(graph, layout[k, SPREAD], state, work, 1)
    spread = max(work[0], LEAST_SPREAD)
    _evaluate(graph, layout[k, MEAN], state, work, 1)
    miss = (state[k, AMOUNT] - work[0]) / (spread * numbers[layout[k, DENSITY] + 1])
    return np.log(chance / spread) - (tail + 1) / 2 * np.log(1 + miss * miss / tail)


@kernel
def _set(graph: Graph, k: int, index: int, state: np.ndarray) -> None:
    layout, numbers, _ = graph
    state[k, INDEX] = index
    state[k, POSITION] = numbers[layout[k, POSITIONS] + index]
    if layout[k, SCALE] >= 0 and index >= layout[k, N_LABELS]:
        state[k, AMOUNT] = numbers[layout[k, SCALE] + index - layout[k, N_LABELS]]


@kernel
def _read(graph: Graph, k: int, x: float, state: np.ndarray) -> bool:
    """Set a column's state from a code, unless training showed nothing like it."""
    layout, numbers, _ = graph
    first = layout[k, VALUES]
    n_labels = layout[k, N_LABELS]
    if n_labels:
        index = n_labels - 1 if np.isnan(x) else count_below(numbers, first, n_labels - 1, x)
        if numbers[first + index] == x or (np.isnan(x) and np.isnan(numbers[first + index])):
            _set(graph, k, index, state)
            return True
    if not (layout[k, N_KNOTS] and np.isfinite(x)):
        return False
    below = count_below(numbers, first + n_labels + 1, layout[k, N_VALUES] - n_labels - 2, x)
    at = first + n_labels + below
    share = min(max((x - numbers[at]) / (numbers[at + 1] - numbers[at]), 0.0), 1.0)
    state[k, INDEX] = n_labels + below + (share > 0.5)
    state[k, POSITION] = _between(numbers, layout[k, POSITIONS] + n_labels + below, share)
    if layout[k, SCALE] >= 0:
        state[k, AMOUNT] = _between(numbers, layout[k, SCALE] + below, share)
    return True


@compiled
def read_rows(
    graph: Graph, order: np.ndarray, X: np.ndarray, steps: np.ndarray, n_steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the known cells' states and steps, and the step from which a descendant is known."""
    layout, _, integers = graph
    states = np.zeros((X.shape[0], X.shape[1], 3))
    known_from = np.full(X.shape, n_steps)
    informed_from = np.full(X.shape, n_steps)
    for row in range(len(X)):
        for k in order[::-1]:
            if steps[row, k] < n_steps and _read(graph, k, X[row, k], states[row]):
                known_from[row, k] = steps[row, k]
            soonest = min(known_from[row, k], informed_from[row, k])
            for at in range(layout[k, PARENTS], layout[k, PARENTS] + layout[k, N_PARENTS]):
                informed_from[row, integers[at]] = min(informed_from[row, integers[at]], soonest)
    return states, known_from, informed_from


@kernel
def _refine(
    graph: Graph,
    order: np.ndarray,
    state: np.ndarray,
    flags: tuple[np.ndarray, np.ndarray],
    noise: np.ndarray,
    n_sweeps: int,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Move the ``informed`` columns by Metropolis-Hastings, with proposals from their parents.

    A move is judged by the children that ``count``, which are those that are known or informed.
    ``logs`` remembers each child's log-density for as long as it stays the same.
    """
    layout, _, integers = graph
    informed, count = flags
    work, logs, trial = scratch
    for k in order:
        logs[k] = np.nan
    for sweep in range(n_sweeps):
        for k in order:
            if not informed[k]:
                continue
            index = _draw(graph, k, state, fresh_uniform(noise[k], 2 * sweep), work)
            if index == state[k, INDEX]:
                continue
            first = layout[k, CHILDREN]
            last = first + layout[k, N_CHILDREN]
            for at in range(first, last):
                if count[integers[at]] and np.isnan(logs[integers[at]]):
                    logs[integers[at]] = _log_chance(graph, integers[at], state, work)
            before = state[k, INDEX], state[k, POSITION], state[k, AMOUNT]
            gain = 0.0
            _set(graph, k, index, state)
            for at in range(first, last):
                child = integers[at]
                if count[child]:
                    trial[child] = _log_chance(graph, child, state, work)
                    gain += trial[child] - logs[child]
            if gain >= 0 or np.log(fresh_uniform(noise[k], 2 * sweep + 1)) < gain:
                logs[k] = np.nan
                for at in range(first, last):
                    logs[integers[at]] = trial[integers[at]]
            else:
                state[k, INDEX], state[k, POSITION], state[k, AMOUNT] = before


def working_space(n_columns: int) -> tuple:
    """Return the arrays that ``draw_paths`` works in."""
    scratch = np.zeros(MAX_LABELS + 1), *np.zeros((2, n_columns))
    flags = np.zeros((3, n_columns), dtype=bool)
    return np.zeros((n_columns, 3)), np.zeros(n_columns), *flags, scratch


@kernel
def draw_paths(
    graph: Graph,
    order: np.ndarray,
    rows: Any,
    noise: np.ndarray,
    starts: np.ndarray,
    start_of: np.ndarray,
    n_sweeps: int,
    space: tuple,
    out: np.ndarray,
) -> None:
    """Fill ``out``, of shape (n_columns, n_rows, n_steps, n_draws), from what ``read_rows`` gave.

    An informed column starts from ``starts``. Any other hidden one is drawn from its parents, and
    at later steps only if one of them has changed.
    """
    layout, numbers, integers = graph
    states, known_from, informed_from = rows
    n_columns, n_rows, n_steps, n_draws = out.shape
    state, previous, informed, count, changed, scratch = space
    for row in range(n_rows):
        for draw in range(n_draws):
            uniforms = noise[row, draw]
            for step in range(n_steps):
                any_informed = False
                for k in range(n_columns):
                    previous[k] = state[k, POSITION]
                    known = known_from[row, k] <= step
                    informed[k] = not known and informed_from[row, k] <= step
                    count[k] = known or informed[k]
                    if known:
                        for entry in range(3):
                            state[k, entry] = states[row, k, entry]
                    elif informed[k]:
                        any_informed = True
                        if not _read(graph, k, starts[k, start_of[row], step, draw], state):
                            _set(graph, k, 0, state)
                if any_informed and n_sweeps:
                    _refine(graph, order, state, (informed, count), uniforms, n_sweeps, scratch)
                for k in order:
                    stale = step == 0
                    for at in range(layout[k, PARENTS], layout[k, PARENTS] + layout[k, N_PARENTS]):
                        stale |= changed[integers[at]]
                    if stale and not count[k]:
                        _set(graph, k, _draw(graph, k, state, uniforms[k], scratch[0]), state)
                    changed[k] = state[k, POSITION] != previous[k]
                    out[k, row, step, draw] = numbers[layout[k, VALUES] + int(state[k, INDEX])]
