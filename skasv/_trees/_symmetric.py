"""Scores and exact marginal values of symmetric trees, which CatBoost grows by default.

Such a tree makes the same split across each level, so a row's leaf tells how it fares at every
split. The background is then only a share for each leaf, and a row's values are one line of a small
table for each tree. Written out as ordinary trees, their exact values take about 20 times as long.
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


def score_symmetric(trees: Symmetric, inputs: np.ndarray) -> np.ndarray:
    """Return the sum of the leaves that each row of inputs reaches."""
    scores = _scores_of_trees(trees)
    return _sum_entries(trees, trees["values"], scores, inputs, scores.max() + 1)


def count_leaf_shares(
    trees: Symmetric, blocks: Iterable[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray | None:
    """Return the background's share in each leaf, or None if the tables would be too large."""
    n_trees, n_leaves, _ = trees["values"].shape
    n_cells = trees["values"].size * trees["inputs"].shape[1]
    if n_cells > MAX_TABLE_CELLS or n_cells * n_leaves > MAX_TABLE_STEPS:
        return None
    shares = np.zeros((n_trees, n_leaves))
    for inputs, weights in blocks:
        by_input = _by_input(inputs)
        leaves = np.empty(len(inputs), dtype=np.uint32)
        for tree in range(n_trees):
            _find_leaves(by_input, trees["inputs"][tree], trees["borders"][tree], 0, leaves)
            shares[tree] += np.bincount(leaves, weights, n_leaves)
    return shares


@dataclass(frozen=True)
class SymmetricGames:
    """``table[t, leaf, k]`` is what tree t adds to value ``targets[t, k]`` of a row in that leaf.

    A row's values are numbered by feature, and then by score.
    """

    trees: Symmetric
    table: np.ndarray
    targets: np.ndarray
    n_features: int
    n_scores: int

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
        scores = _scores_of_trees(trees)
        n_scores = scores.max() + 1
        targets = (n_scores * features[:, :, None] + scores[:, None]).reshape(n_trees, -1)
        return cls(
            trees, table.reshape(n_trees, n_leaves, -1), targets, orders.n_features, n_scores
        )

    def solve(self, inputs: np.ndarray) -> np.ndarray:
        """Return the values of rows of inputs, of shape (n_rows, n_features, n_scores)."""
        n_values = self.n_features * self.n_scores
        values = _sum_entries(self.trees, self.table, self.targets, inputs, n_values)
        return values.reshape(len(inputs), self.n_features, self.n_scores)


def _scores_of_trees(trees: Symmetric) -> np.ndarray:
    """List the scores to which each tree adds, in an array of shape (n_trees, width)."""
    return trees["first_score"][:, None] + np.arange(trees["values"].shape[2])


def _by_input(inputs: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(inputs.T, dtype=np.float32)


def _sum_entries(
    trees: Symmetric, table: np.ndarray, targets: np.ndarray, inputs: np.ndarray, n_sums: int
) -> np.ndarray:
    """Add ``table[t, leaf, k]`` to a row's sum ``targets[t, k]``, for its leaf in each tree t."""
    sums = np.zeros((n_sums, len(inputs)))
    _add_entries(_by_input(inputs), trees["inputs"], trees["borders"], table, targets, sums)
    return sums.T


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
def _add_entries(
    inputs: np.ndarray,
    input_of_level: np.ndarray,
    borders: np.ndarray,
    table: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
) -> None:
    for start in range(0, inputs.shape[1], BLOCK_ROWS):
        leaves = np.empty(min(BLOCK_ROWS, inputs.shape[1] - start), dtype=np.uint32)
        for tree in range(len(input_of_level)):
            _find_leaves(inputs, input_of_level[tree], borders[tree], start, leaves)
            for k in range(table.shape[2]):
                target = np.uint64(targets[tree, k])
                for row in range(np.uint64(len(leaves))):
                    sums[target, np.uint64(start) + row] += table[tree, leaves[row], k]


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
