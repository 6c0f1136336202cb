"""Raw scores and exact marginal values of symmetric (oblivious) trees, CatBoost's default.

Such a tree makes the same split across each level, so the bits of a leaf's index are the outcomes
of all its splits. The background data then reduce to their share in each leaf, and a row's values
are looked up by its leaf, in a small table for each tree. Written out as ordinary trees, their
exact values take about 20 times as long.

*Inputs* are the numbers that splits compare with their thresholds, or *borders*. A model has one or
more raw *scores*, such as one for each class, and a leaf adds to ``width`` of them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._utils._compiled import compiled, inlined
from ..ordering._orders import Orders
from ._path_weights import weigh_paths
from ._read import Symmetric

BLOCK_ROWS = 256  # rows at a time, so that their inputs stay in the CPU's cache
MAX_TABLE_CELLS = 2**25  # 256 MB
MAX_TABLE_STEPS = 2**34  # operations to fill the tables: several seconds, once


def score_symmetric(trees: Symmetric, inputs: np.ndarray) -> np.ndarray:
    """Return the sum of the leaves that each row reaches, of shape (n_rows, n_scores)."""
    scores = _scores_of_trees(trees)
    return _sum_entries(trees, trees["values"], scores, inputs, scores.max() + 1)


def count_leaf_shares(
    trees: Symmetric, blocks: Iterable[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray | None:
    """Return the background's share in each leaf, of shape (n_trees, n_leaves).

    ``blocks`` yields the background's inputs and row weights. Return None if the table of
    ``SymmetricGames`` would be too large or too slow to fill.
    """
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
    """The exact marginal values of symmetric trees under one ordering, as a lookup table.

    ``table[t, leaf, k]`` is what tree t adds to value ``targets[t, k]`` of a row in that leaf. A
    row's values are numbered ``feature * n_scores + score``.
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
        """Build the table, or return None if the ordering's weights would take too long to count.

        ``shares`` comes from ``count_leaf_shares``.
        """
        n_trees, n_leaves, width = trees["values"].shape
        depth = trees["inputs"].shape[1]
        feature_of_level = feature_of_input[trees["inputs"]]
        same_feature = feature_of_level[:, :, None] == feature_of_level[:, None]
        # A feature counts once in a tree. Levels with an infinite border are only padding.
        is_first = ~np.tril(same_feature, -1).any(axis=2) & np.isfinite(trees["borders"])
        paths = weigh_paths(np.where(is_first, feature_of_level, -1), orders)
        if paths is None:
            return None
        features = np.take_along_axis(feature_of_level, paths.order, axis=1)
        level_bits = (features[:, :, None] == feature_of_level[:, None]) @ 2 ** np.arange(depth)
        n_used = is_first.sum(axis=1)
        table = np.zeros((n_trees, n_leaves, depth, width))
        _tabulate(trees["values"], shares, level_bits, n_used, paths.starts, paths.weights, table)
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
    """Transpose to (n_inputs, n_rows), in float32, the precision in which CatBoost compares."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(inputs.T, dtype=np.float32)


def _sum_entries(
    trees: Symmetric, table: np.ndarray, targets: np.ndarray, inputs: np.ndarray, n_sums: int
) -> np.ndarray:
    """Return sums over the trees, of shape (n_rows, n_sums).

    Tree t adds ``table[t, leaf, k]``, for the row's leaf, to the sum numbered ``targets[t, k]``.
    """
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
    """Fill ``leaves`` with the leaf of one tree for each row from ``start`` on.

    ``inputs`` has shape (n_inputs, n_rows). Unsigned indices spare numba's check for negative ones.
    """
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
    """Do the work of ``_sum_entries`` in place. Rows are the last axis of inputs and sums."""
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
    n_used: np.ndarray,
    first_weight: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
) -> None:
    """Fill ``table[tree, leaf, i, score]`` with the value of the tree's i-th feature.

    That is a weighted sum of v(T) over the subsets T of the tree's ``n_used`` features. In v(T),
    the row decides the levels that split on T, and the background decides the others.
    ``level_bits[tree, i]`` is a bit mask of the levels that split on feature i. A tree's weights
    start at ``first_weight[tree]``, and are laid out as in ``PathWeights``.
    """
    n_trees, n_leaves, width = values.shape
    hidden_shares = np.empty(n_leaves)
    coalition_value = np.empty(n_leaves)
    for tree in range(n_trees):
        n_features = n_used[tree]
        for subset in range(1 << n_features):
            known = 0  # a bit mask of levels
            for i in range(n_features):
                known |= level_bits[tree, i] * (subset >> i & 1)
            # Masking never raises an index, so one pass can both clear and accumulate.
            for leaf in range(n_leaves):
                hidden_shares[leaf] = 0.0
                hidden_shares[leaf & ~known] += shares[tree, leaf]
            offset = first_weight[tree] + subset * n_features
            for score in range(width):
                for leaf in range(n_leaves):
                    coalition_value[leaf] = 0.0
                    coalition_value[leaf & known] += (
                        hidden_shares[leaf & ~known] * values[tree, leaf, score]
                    )
                for leaf in range(n_leaves):
                    for i in range(n_features):
                        table[tree, leaf, i, score] += (
                            weights[offset + i] * coalition_value[leaf & known]
                        )
