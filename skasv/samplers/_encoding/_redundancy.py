"""Columns that determine each other are modelled once, so that draws keep them in agreement.

A *block* is the indicator columns of a declared group, modelled as one categorical column. A *twin*
is a copy of an earlier column, its leader, or a relabelling or monotone function of it. A sampler
that modelled both would count the same evidence twice.
"""

from typing import TypedDict

import numpy as np

from ..._statistics._special import MAX_SIZE
from ..._utils._noise import content_keys
from .._rules._evidence import same
from .._rules._kinds import apply_rule, imply_cells
from .._rules._lookups import Between, Lookup, make_lookup

MIN_ROWS_FOR_TWINS = 12  # in fewer rows, two columns can agree in rank by chance
MAX_PATTERNS = 64  # flags that combine in more ways are no encoding of one category


class Block(TypedDict):
    """The ``patterns`` that some ``columns`` show, in the order of their hashes, the ``keys``."""

    columns: np.ndarray
    keys: np.ndarray
    patterns: np.ndarray


class Twin(TypedDict):
    """Two columns, and the rule that gives each from the other."""

    leader: int
    follower: int
    from_leader: Lookup
    to_leader: Lookup


def learn_blocks(X: np.ndarray, column_groups: list[np.ndarray]) -> list[Block]:
    blocks = []
    for group in column_groups:
        columns = group[[len(np.unique(X[:, k])) <= 2 for k in group]]
        if len(columns) > 1:
            keys, first = np.unique(content_keys(X[:, columns], 0), return_index=True)
            if len(keys) <= max(MAX_PATTERNS, len(columns) + 1):
                blocks.append(Block(columns=columns, keys=keys, patterns=X[first][:, columns]))
    return blocks


def merge_blocks(blocks: list[Block], X: np.ndarray, steps: np.ndarray) -> None:
    """Write each block's pattern number, or -1 for a new pattern, into its first column."""
    for block in blocks:
        columns = block["columns"]
        if (steps[:, columns] != steps[:, columns[:1]]).any():
            raise ValueError(
                f"This sampler was fitted with the columns at {columns.tolist()} as one group, "
                "and cannot hide only some of them. Use the same groups, or fit a new sampler."
            )
        X[:, columns[0]] = lookup(block["keys"], content_keys(X[:, columns], 0))


def split_blocks(blocks: list[Block], columns: np.ndarray) -> None:
    for block in blocks:
        pattern = columns[block["columns"][0]].astype(np.intp)
        columns[block["columns"]] = block["patterns"].T[:, pattern]


def lookup(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return positions in sorted ``keys``, or -1. NaN equals NaN."""
    position = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(same(keys[position], wanted), position, -1)


def learn_twins(
    X: np.ndarray, n_levels: np.ndarray, candidates: list[int], n_row_groups: int
) -> list[Twin]:
    """Find the columns that rank the rows, or part them into labels, as an earlier one does."""
    twins = []
    leader_of: dict[tuple[Between, int], int] = {}
    for k in candidates if n_row_groups >= MIN_ROWS_FOR_TWINS else []:
        values, first, ranks = np.unique(X[:, k], return_index=True, return_inverse=True)
        signatures: list[tuple[Between, np.ndarray]] = []
        if len(values) > 1 and not n_levels[k] and (np.abs(values) <= MAX_SIZE).all():
            signatures += [("line", ranks), ("line", len(values) - 1 - ranks)]
        # Any two measurements of one customer relabel each other, so only labels count, and only
        # if they recur in rows that are not repeats of each other.
        is_label = n_levels[k] or (values[np.isfinite(values)] % 1 == 0).all()
        if is_label and 1 < len(values) <= n_row_groups / 2:
            signatures.append((None, first[ranks]))
        keys = [(between, hash(signature.tobytes())) for between, signature in signatures]
        match = next((key for key in keys if key in leader_of), None)
        if match is None:
            leader_of.update(dict.fromkeys(keys, k))
            continue
        leader = leader_of[match]
        twins.append(
            Twin(
                leader=leader,
                follower=k,
                from_leader=make_lookup(k, [leader], X[first, leader], values, match[0]),
                to_leader=make_lookup(leader, [k], values, X[first, leader], match[0]),
            )
        )
    return twins


def merge_twins(twins: list[Twin], X: np.ndarray, steps: np.ndarray) -> None:
    """Make a leader known as soon as any of its twins is."""
    imply_cells([twin["to_leader"] for twin in twins], X, steps)


def split_twins(twins: list[Twin], columns: np.ndarray, X: np.ndarray, steps: np.ndarray) -> None:
    """Fill in twins, in ``columns`` of shape (n_columns, n_rows, n_steps, n_draws)."""
    for twin in twins:
        leader = twin["leader"]
        usable = apply_rule(twin["from_leader"], X.T)[1]
        known = usable[:, None] & (steps[:, leader, None] <= np.arange(columns.shape[2]))
        np.copyto(columns[leader], X[:, leader, None, None], where=known[:, :, None])
        columns[twin["follower"]] = apply_rule(twin["from_leader"], columns)[0]
