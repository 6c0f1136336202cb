"""Columns that determine each other are modelled once, so that draws keep them in agreement.

A *block* is the indicator columns of a declared group, modelled as one categorical column. A
*twin* is a copy of an earlier column, or a relabelling or monotone function of it.
"""

from typing import Any

import numpy as np

from ..._statistics._special import MAX_SIZE
from ..._utils._noise import content_keys

MIN_ROWS_FOR_TWINS = 12  # in fewer rows, two columns can agree in rank by chance
State = dict[str, Any]


def learn_blocks(X: np.ndarray, groups: list[np.ndarray]) -> list[State]:
    blocks = []
    for group in groups:
        columns = group[[len(np.unique(X[:, k])) <= 2 for k in group]]
        if len(columns) > 1:
            keys, first = np.unique(content_keys(X[:, columns], 0), return_index=True)
            if len(keys) <= max(64, len(columns) + 1):
                blocks.append({"columns": columns, "keys": keys, "patterns": X[first][:, columns]})
    return blocks


def merge_blocks(blocks: list[State], X: np.ndarray, steps: np.ndarray) -> None:
    """Write each block's pattern number, or -1 for a new pattern, into its first column."""
    for block in blocks:
        columns = block["columns"]
        if (steps[:, columns] != steps[:, columns[:1]]).any():
            raise ValueError(
                f"This sampler was fitted with the columns at {columns.tolist()} as one group, "
                "and cannot hide only some of them. Use the same groups, or fit a new sampler."
            )
        X[:, columns[0]] = lookup(block["keys"], content_keys(X[:, columns], 0))


def split_blocks(blocks: list[State], columns: np.ndarray) -> None:
    for block in blocks:
        pattern = columns[block["columns"][0]].astype(np.intp)
        columns[block["columns"]] = block["patterns"].T[:, pattern]


def lookup(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return positions in sorted ``keys``, or -1. NaN equals NaN."""
    position = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    found = keys[position]
    return np.where((found == wanted) | ((found != found) & (wanted != wanted)), position, -1)


def learn_twins(
    X: np.ndarray, n_levels: np.ndarray, candidates: list[int], n_entities: int
) -> list[State]:
    twins: list[State] = []
    leader_of: dict[tuple[bool, int], int] = {}
    for k in candidates if n_entities >= MIN_ROWS_FOR_TWINS else []:
        values, first, rank = np.unique(X[:, k], return_index=True, return_inverse=True)
        signatures = []
        if len(values) > 1 and not n_levels[k] and (np.abs(values) <= MAX_SIZE).all():
            signatures += [(True, rank), (True, len(values) - 1 - rank)]
        # Any two measurements of one customer relabel each other, so only labels count, and only
        # if they recur in rows that are not repeats of each other.
        is_label = n_levels[k] or (values[np.isfinite(values)] % 1 == 0).all()
        if is_label and 1 < len(values) <= n_entities / 2:
            signatures.append((False, first[rank]))
        keys = [(monotone, hash(signature.tobytes())) for monotone, signature in signatures]
        match = next((key for key in keys if key in leader_of), None)
        if match is None:
            leader_of.update(dict.fromkeys(keys, k))
            continue
        leader, monotone = leader_of[match], match[0]
        twins.append(
            {
                "leader": leader,
                "follower": k,
                "from_leader": _learn_map(X[first, leader], values, monotone),
                "to_leader": _learn_map(values, X[first, leader], monotone),
            }
        )
    return twins


def _learn_map(inputs: np.ndarray, outputs: np.ndarray, monotone: bool) -> State:
    order = np.argsort(inputs)
    inputs, outputs, slope = inputs[order], outputs[order], 0.0
    if monotone:
        chord = (outputs[-1] - outputs[0]) / (inputs[-1] - inputs[0])
        if np.allclose(outputs - outputs[0], chord * (inputs - inputs[0]), atol=0):
            slope = chord  # only a straight line can be continued past the training range
    whole = monotone and bool((outputs % 1 == 0).all())
    return {
        "inputs": inputs,
        "outputs": outputs,
        "monotone": monotone,
        "slope": slope,
        "whole": whole,
    }


def _apply_map(state: State, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mapped values, and where they are defined."""
    inputs = state["inputs"]
    if not state["monotone"]:
        position = lookup(inputs, values)
        return state["outputs"][position], position >= 0
    defined = np.isfinite(values)
    values = np.where(defined, values, inputs[0])
    mapped = np.interp(values, inputs, state["outputs"])
    mapped += state["slope"] * (values - values.clip(inputs[0], inputs[-1]))
    return (np.rint(mapped) if state["whole"] else mapped), defined


def merge_twins(twins: list[State], X: np.ndarray, steps: np.ndarray) -> None:
    """Make a leader known as soon as any of its twins is."""
    for twin in twins:
        leader, follower = twin["leader"], twin["follower"]
        implied, defined = _apply_map(twin["to_leader"], X[:, follower])
        sooner = defined & (steps[:, follower] < steps[:, leader])
        X[sooner, leader], steps[sooner, leader] = implied[sooner], steps[sooner, follower]


def split_twins(twins: list[State], columns: np.ndarray, X: np.ndarray, steps: np.ndarray) -> None:
    """Fill in twins, in ``columns`` of shape (n_columns, n_rows, n_steps, n_draws)."""
    for twin in twins:
        leader = twin["leader"]
        usable = _apply_map(twin["from_leader"], X[:, leader])[1]
        known = usable[:, None] & (steps[:, leader, None] <= np.arange(columns.shape[2]))
        np.copyto(columns[leader], X[:, leader, None, None], where=known[:, :, None])
        columns[twin["follower"]] = _apply_map(twin["from_leader"], columns[leader])[0]
