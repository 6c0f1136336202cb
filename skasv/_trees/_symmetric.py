"""Compiled evaluation and exact marginal values of symmetric trees, and CatBoost's lookups.

A row's leaf in a symmetric tree tells how it fares at every split. So the background is only a
share for each leaf, and a row's values are one line of a small table for each tree.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._utils._compiled import compiled, inlined
from ..ordering._orders import Orders
from ._leaf_games import TwinLattice, weigh_paths
from ._read import EXCEEDS, ITSELF, Lookups, Symmetric

BLOCK_ROWS = 256  # their inputs stay in the cache
MAX_TABLE_CELLS = 2**25  # 256 MB
MAX_TABLE_STEPS = 2**34  # several seconds, once
MULTIPLIER = np.uint64(0x4906BA494954CB65)  # of CatBoost's hash of a combination


def _by_input(trees: Symmetric, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(inputs.T, dtype=np.float32), trees["inputs"], trees["borders"]


def score_symmetric(trees: Symmetric, inputs: np.ndarray) -> np.ndarray:
    """Return the sum of the leaves that each row of inputs reaches."""
    scores = np.zeros((trees["first_score"][-1] + trees["values"].shape[2], len(inputs)))
    _score(*_by_input(trees, inputs), trees["values"], trees["first_score"], scores)
    return scores.T


def add_leaf_shares(
    trees: Symmetric, inputs: np.ndarray, weights: np.ndarray, shares: np.ndarray
) -> None:
    """Add each row's weight to its leaves in ``shares`` (n_trees, n_leaves)."""
    _count(*_by_input(trees, inputs), weights, shares)


@dataclass(frozen=True)
class SymmetricGames:
    """``table[t, leaf, i]`` is what tree t gives ``features[t, i]``, for a row in that leaf."""

    trees: Symmetric
    features: np.ndarray
    table: np.ndarray
    n_features: int

    @classmethod
    def plan(
        cls, trees: Symmetric, feature_of_input: np.ndarray, shares: np.ndarray, orders: Orders
    ) -> Self | None:
        """Return None if the tables or the ordering's weights would take too long."""
        (n_trees, n_leaves, width), depth = trees["values"].shape, trees["inputs"].shape[1]
        n_cells = trees["values"].size * depth
        too_large = n_cells > MAX_TABLE_CELLS or n_cells * n_leaves > MAX_TABLE_STEPS
        if too_large or (lattice := TwinLattice.of(orders)) is None:
            return None
        of_level = feature_of_input[trees["inputs"]]
        is_first = ~np.tril(of_level[:, :, None] == of_level[:, None], -1).any(axis=2)
        is_first &= np.isfinite(trees["borders"])
        classes = np.where(is_first, lattice.class_of[of_level], len(lattice.sizes))
        by_class = np.argsort(classes, axis=1, kind="stable")
        if (weighed := weigh_paths(np.take_along_axis(classes, by_class, 1), lattice)) is None:
            return None
        features = np.take_along_axis(of_level, by_class, axis=1)
        levels = (features[:, :, None] == of_level[:, None]) @ 2 ** np.arange(depth)
        table = np.zeros((n_trees, n_leaves, depth, width))
        _tabulate(trees["values"], shares, levels, is_first.sum(axis=1), *weighed, table)
        return cls(trees, features, table, orders.n_features)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return the values of rows of inputs, of shape (n_rows, n_features, n_scores)."""
        first_score = self.trees["first_score"]
        values = np.zeros((len(inputs), self.n_features, first_score[-1] + self.table.shape[3]))
        _add_values(*_by_input(self.trees, inputs), first_score, self.features, self.table, values)
        return values


class LookUp:
    """Makes a member's inputs from its numbers, with the hashes spread over open tables."""

    def __init__(self, lookups: Lookups):
        self.lookups, sizes = lookups, np.diff(lookups["first_hash"])
        self.n_bits = np.ceil(np.log2(4 * sizes + 2)).astype(np.int64)  # mostly empty
        self.first_place = np.r_[0, np.cumsum(2**self.n_bits)]
        self.places = np.full(self.first_place[-1], -1, dtype=np.int32)
        _spread(
            lookups["hashes"], lookups["first_hash"], self.n_bits, self.first_place, self.places
        )

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        own, by_number = self.lookups, np.ascontiguousarray(numbers.T)
        n_passed = len(own["passed"])
        inputs = np.empty((n_passed + own["widths"].sum(), len(numbers)), dtype=np.float32)
        inputs[:n_passed] = by_number[own["passed"]]
        keys = own["terms"], own["first_term"], own["hashes"], own["first_hash"]
        tables = self.n_bits, self.first_place, self.places, own["widths"], own["values"]
        _look_up(by_number, *keys, *tables, inputs[n_passed:])
        return inputs.T


@inlined
def _find_leaves(
    inputs: np.ndarray, read: np.ndarray, borders: np.ndarray, start: int, leaves: np.ndarray
) -> None:
    for row in range(len(leaves)):
        leaves[row] = 0
    for level in range(len(read)):
        k, border, bit = read[level], borders[level], np.uint32(1 << level)
        for row in range(np.uint64(len(leaves))):
            leaves[row] |= bit if inputs[k, np.uint64(start) + row] > border else np.uint32(0)


@compiled
def _score(
    inputs: np.ndarray,
    read: np.ndarray,
    borders: np.ndarray,
    values: np.ndarray,
    first_score: np.ndarray,
    scores: np.ndarray,
) -> None:
    for start in range(0, inputs.shape[1], BLOCK_ROWS):
        leaves = np.empty(min(BLOCK_ROWS, inputs.shape[1] - start), dtype=np.uint32)
        for tree in range(len(read)):
            _find_leaves(inputs, read[tree], borders[tree], start, leaves)
            for w in range(values.shape[2]):
                score = first_score[tree] + w
                for row in range(np.uint64(len(leaves))):
                    scores[score, np.uint64(start) + row] += values[tree, leaves[row], w]


@compiled
def _count(
    inputs: np.ndarray, read: np.ndarray, borders: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for start in range(0, inputs.shape[1], BLOCK_ROWS):
        leaves = np.empty(min(BLOCK_ROWS, inputs.shape[1] - start), dtype=np.uint32)
        for tree in range(len(read)):
            _find_leaves(inputs, read[tree], borders[tree], start, leaves)
            for row in range(len(leaves)):
                out[tree, leaves[row]] += weights[start + row]


@compiled
def _add_values(
    inputs: np.ndarray,
    read: np.ndarray,
    borders: np.ndarray,
    first_score: np.ndarray,
    features: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    for start in range(0, inputs.shape[1], BLOCK_ROWS):
        leaves = np.empty(min(BLOCK_ROWS, inputs.shape[1] - start), dtype=np.uint32)
        for tree in range(len(read)):
            _find_leaves(inputs, read[tree], borders[tree], start, leaves)
            for i in range(features.shape[1]):
                for w in range(table.shape[3]):
                    feature, score = np.uint64(features[tree, i]), np.uint64(first_score[tree] + w)
                    for row in range(np.uint64(len(leaves))):
                        out[np.uint64(start) + row, feature, score] += table[
                            tree, leaves[row], i, w
                        ]


@compiled
def _tabulate(
    values: np.ndarray,
    shares: np.ndarray,
    levels: np.ndarray,
    lengths: np.ndarray,
    first_weight: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
) -> None:
    """Weigh v(T) for every subset T of a tree's features. ``levels`` has each feature's bits."""
    n_trees, n_leaves, width = values.shape
    hidden_shares, worth = np.empty(n_leaves), np.empty(n_leaves)
    for tree in range(n_trees):
        length = lengths[tree]
        for subset in range(1 << length):
            known = 0
            for i in range(length):
                known |= levels[tree, i] * (subset >> i & 1)
            for leaf in range(n_leaves):
                hidden_shares[leaf] = 0.0
                hidden_shares[leaf & ~known] += shares[tree, leaf]
            at = first_weight[tree] + subset * length
            for w in range(width):
                for leaf in range(n_leaves):
                    worth[leaf] = 0.0
                    worth[leaf & known] += hidden_shares[leaf & ~known] * values[tree, leaf, w]
                for leaf in range(n_leaves):
                    for i in range(length):
                        table[tree, leaf, i, w] += weights[at + i] * worth[leaf & known]


@compiled
def _spread(
    hashes: np.ndarray,
    first_hash: np.ndarray,
    n_bits: np.ndarray,
    first_place: np.ndarray,
    places: np.ndarray,
) -> None:
    for key in range(len(n_bits)):
        for k in range(first_hash[key], first_hash[key + 1]):
            place = np.int64(hashes[k] >> np.uint64(64 - n_bits[key]))
            while places[first_place[key] + place] >= 0:
                place = (place + 1) & ((1 << n_bits[key]) - 1)
            places[first_place[key] + place] = k


@inlined
def part_of_hash(kind: int, value: float, cell: float) -> np.uint64:
    """Return what a term makes of a number."""
    test = cell > value if kind == EXCEEDS else cell == value
    return np.uint64(np.int64(cell) if kind == ITSELF else np.int64(test))


@compiled
def _look_up(
    numbers: np.ndarray,
    terms: np.ndarray,
    first_term: np.ndarray,
    hashes: np.ndarray,
    first_hash: np.ndarray,
    n_bits: np.ndarray,
    first_place: np.ndarray,
    places: np.ndarray,
    widths: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    n_rows, first_input, first_value = numbers.shape[1], 0, 0
    hashed, lines = np.empty(n_rows, dtype=np.uint64), np.empty(n_rows, dtype=np.uint64)
    for key in range(len(widths)):
        hashed[:] = 0
        for t in range(first_term[key], first_term[key + 1]):
            kind, value, cells = terms[t].kind, terms[t].value, numbers[terms[t].number]
            for row in range(n_rows):
                part = part_of_hash(kind, value, cells[row])
                hashed[row] = MULTIPLIER * (hashed[row] + MULTIPLIER * part)
        width, n_known = widths[key], first_hash[key + 1] - first_hash[key]
        for row in range(n_rows):
            place = np.int64(hashed[row] >> np.uint64(64 - n_bits[key]))
            k = places[np.uint64(first_place[key] + place)]
            while k >= 0 and hashes[np.uint64(k)] != hashed[row]:
                place = (place + 1) & ((1 << n_bits[key]) - 1)
                k = places[np.uint64(first_place[key] + place)]
            lines[row] = first_value + width * (n_known if k < 0 else k - first_hash[key])
        for j in range(width):
            for row in range(n_rows):
                out[first_input + j, row] = values[lines[row] + np.uint64(j)]
        first_input, first_value = first_input + width, first_value + width * (n_known + 1)
