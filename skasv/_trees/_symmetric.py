"""Scores and exact marginal values of symmetric trees, which CatBoost grows by default.

Such a tree makes the same split across each level, so a row's leaf tells how it fares at every
split. The background is then only a share for each leaf, and a row's values are one line of a small
table for each tree. Written out as ordinary trees, they would take 6 to 15 times as long.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._utils._compiled import compiled, inlined
from ..ordering._orders import Orders
from ._path_weights import weigh_paths
from ._read import Symmetric

BLOCK_ROWS = 256  # their inputs stay in the cache
MAX_TABLE_CELLS = 2**25  # 256 MB
MAX_TABLE_STEPS = 2**34  # several seconds, once


def _by_input(trees: Symmetric, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first three arguments of the kernels."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(inputs.T, dtype=np.float32), trees["inputs"], trees["borders"]


def score_symmetric(trees: Symmetric, inputs: np.ndarray) -> np.ndarray:
    """Return the sum of the leaves that each row of inputs reaches."""
    scores = np.zeros((trees["first_score"][-1] + trees["values"].shape[2], len(inputs)))
    _score(*_by_input(trees, inputs), trees["values"], trees["first_score"], scores)
    return scores.T


def count_leaf_shares(
    trees: Symmetric, blocks: Iterable[tuple[np.ndarray, np.ndarray]]
) -> dict[str, np.ndarray] | None:
    """Return the background's share in each leaf, or None if the tables would be too large."""
    n_trees, n_leaves, _ = trees["values"].shape
    n_cells = trees["values"].size * trees["inputs"].shape[1]
    if n_cells > MAX_TABLE_CELLS or n_cells * n_leaves > MAX_TABLE_STEPS:
        return None
    shares = np.zeros((n_trees, n_leaves))
    for inputs, weights in blocks:
        _count(*_by_input(trees, inputs), weights, shares)
    return {"leaf_shares": shares}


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
        """Return None if the ordering's weights cannot be counted in reasonable time."""
        n_trees, n_leaves, width = trees["values"].shape
        depth = trees["inputs"].shape[1]
        feature_of_level = feature_of_input[trees["inputs"]]
        same_feature = feature_of_level[:, :, None] == feature_of_level[:, None]
        is_first = ~np.tril(same_feature, -1).any(axis=2) & np.isfinite(trees["borders"])
        weighed = weigh_paths(np.where(is_first, feature_of_level, -1), orders)
        if weighed is None:
            return None
        features = np.take_along_axis(feature_of_level, weighed.order, axis=1)
        level_bits = (features[:, :, None] == feature_of_level[:, None]) @ 2 ** np.arange(depth)
        lengths = is_first.sum(axis=1)
        table = np.zeros((n_trees, n_leaves, depth, width))
        _tabulate(
            trees["values"], shares, level_bits, lengths, weighed.starts, weighed.weights, table
        )
        return cls(trees, features, table, orders.n_features)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return the values of rows of inputs, of shape (n_rows, n_features, n_scores)."""
        first_score = self.trees["first_score"]
        values = np.zeros((len(inputs), self.n_features, first_score[-1] + self.table.shape[3]))
        _add_values(*_by_input(self.trees, inputs), first_score, self.features, self.table, values)
        return values


@inlined
def _find_leaves(
    inputs: np.ndarray,
    input_of_level: np.ndarray,
    borders: np.ndarray,
    start: int,
    leaves: np.ndarray,
) -> None:
    """Find the leaves of one tree, for a block of rows from ``start`` on."""
    for row in range(len(leaves)):
        leaves[row] = 0
    for level in range(len(input_of_level)):
        k = input_of_level[level]
        border = borders[level]
        bit = np.uint32(1 << level)
        for row in range(np.uint64(len(leaves))):
            leaves[row] |= bit if inputs[k, np.uint64(start) + row] > border else np.uint32(0)


@compiled
def _score(
    inputs: np.ndarray,
    input_of_level: np.ndarray,
    borders: np.ndarray,
    values: np.ndarray,
    first_score: np.ndarray,
    scores: np.ndarray,
) -> None:
    for start in range(0, inputs.shape[1], BLOCK_ROWS):
        leaves = np.empty(min(BLOCK_ROWS, inputs.shape[1] - start), dtype=np.uint32)
        for tree in range(len(input_of_level)):
            _find_leaves(inputs, input_of_level[tree], borders[tree], start, leaves)
            for w in range(values.shape[2]):
                score = first_score[tree] + w
                for row in range(np.uint64(len(leaves))):
                    scores[score, np.uint64(start) + row] += values[tree, leaves[row], w]


@compiled
def _count(
    inputs: np.ndarray,
    input_of_level: np.ndarray,
    borders: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    for start in range(0, inputs.shape[1], BLOCK_ROWS):
        leaves = np.empty(min(BLOCK_ROWS, inputs.shape[1] - start), dtype=np.uint32)
        for tree in range(len(input_of_level)):
            _find_leaves(inputs, input_of_level[tree], borders[tree], start, leaves)
            for row in range(len(leaves)):
                out[tree, leaves[row]] += weights[start + row]


@compiled
def _add_values(
    inputs: np.ndarray,
    input_of_level: np.ndarray,
    borders: np.ndarray,
    first_score: np.ndarray,
    features: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    for start in range(0, inputs.shape[1], BLOCK_ROWS):
        leaves = np.empty(min(BLOCK_ROWS, inputs.shape[1] - start), dtype=np.uint32)
        for tree in range(len(input_of_level)):
            _find_leaves(inputs, input_of_level[tree], borders[tree], start, leaves)
            for i in range(features.shape[1]):
                for w in range(table.shape[3]):
                    feature = np.uint64(features[tree, i])
                    score = np.uint64(first_score[tree] + w)
                    for row in range(np.uint64(len(leaves))):
                        out[np.uint64(start) + row, feature, score] += table[
                            tree, leaves[row], i, w
                        ]


@compiled
def _tabulate(
    values: np.ndarray,
    shares: np.ndarray,
    level_bits: np.ndarray,
    lengths: np.ndarray,
    first_weight: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
) -> None:
    """Fill the table by weighing v(T) for every subset T of each tree's features.

    ``level_bits`` marks the levels at which a tree splits on each of its features.
    """
    n_trees, n_leaves, width = values.shape
    hidden_shares = np.empty(n_leaves)
    coalition_value = np.empty(n_leaves)
    for tree in range(n_trees):
        length = lengths[tree]
        for subset in range(1 << length):
            known = 0
            for i in range(length):
                known |= level_bits[tree, i] * (subset >> i & 1)
            for leaf in range(n_leaves):
                hidden_shares[leaf] = 0.0
                hidden_shares[leaf & ~known] += shares[tree, leaf]
            at = first_weight[tree] + subset * length
            for w in range(width):
                for leaf in range(n_leaves):
                    coalition_value[leaf] = 0.0
                    coalition_value[leaf & known] += (
                        hidden_shares[leaf & ~known] * values[tree, leaf, w]
                    )
                for leaf in range(n_leaves):
                    for i in range(length):
                        table[tree, leaf, i, w] += weights[at + i] * coalition_value[leaf & known]
