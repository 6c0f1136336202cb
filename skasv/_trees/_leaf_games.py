"""Exact marginal ASVs of a sum of trees, for any ordering whose weights can be counted.

Each leaf is a game among the few features F on its path. With the features T of F known,

    v(T) = value * [the row passes the splits on T] * q(T),

where q(T) is the share of background rows that pass the splits on the rest of F. The background's
patterns are counted once, as in the woodelf-explainer package, so a row's cost does not depend on
its size. Eq. 10 for this game needs only the chance that, of F, just T comes before feature i.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from .._utils._compiled import compiled
from ..ordering._orders import Orders
from ._kernels import bare
from ._leaf_paths import Leaves, Patterns, find_distinct, walk_to
from ._path_weights import TwinLattice, weigh_paths
from ._read import Ensemble

# Past these limits, sampling is the better choice.
MAX_SUBSETS = 2**25  # of all leaves together: 256 MB
MAX_COUNTING_STEPS = 2**34  # background rows times leaves: about half a minute, once


class LeafCounts(NamedTuple):
    """The ``patterns`` that the background has in one leaf after another, and their ``shares``."""

    leaves: Leaves
    first_pattern: np.ndarray
    patterns: np.ndarray
    shares: np.ndarray


def count_background(
    trees: Ensemble,
    feature_of_input: np.ndarray,
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
    n_rows: int,
) -> LeafCounts | None:
    """Count the background's patterns, or return None for trees that are too large.

    ``blocks`` yields the background's inputs with their weights, which sum to one in all.
    """
    leaves = Leaves.of(trees, feature_of_input)
    starts: np.ndarray = np.r_[0, np.cumsum(2**leaves.lengths)]
    if not 0 < starts[-1] <= MAX_SUBSETS or len(leaves.lengths) * n_rows > MAX_COUNTING_STEPS:
        return None
    totals = np.zeros(starts[-1])
    for inputs, weights in blocks:
        _count_patterns(leaves, Patterns.of(leaves, inputs), weights, starts, totals)
    occurring = np.flatnonzero(totals)
    first_pattern = occurring.searchsorted(starts)
    patterns = occurring - np.repeat(starts[:-1], np.diff(first_pattern))
    return LeafCounts(leaves, first_pattern, patterns.astype(np.uint32), totals[occurring])


class LeafGames(NamedTuple):
    """All the leaves' games under one ordering.

    The tables of ``weights`` take a path's features in an order of their own, and so do all the
    arrays here. ``pattern_bits`` says where each of those features is in a pattern.
    """

    leaves: Leaves
    features: np.ndarray
    pattern_bits: np.ndarray
    effects: np.ndarray  # each feature's bit, and those of the features that always follow it
    first_weight: np.ndarray
    weights: np.ndarray
    reach: np.ndarray  # q(T), for one leaf after another
    n_features: int

    @classmethod
    def plan(cls, counts: LeafCounts, orders: Orders) -> Self | None:
        """Return None if the ordering's weights cannot be counted in reasonable time."""
        leaves = counts.leaves
        if (weighed := weigh_paths(leaves.features, orders)) is None:
            return None
        bits = weighed.order.astype(np.int8)
        features = np.take_along_axis(leaves.features, bits, axis=1)
        effects = _effects(features, weighed.lattice)
        reach = _spread_background(counts, bits)
        return cls(
            leaves,
            features,
            bits,
            effects,
            weighed.starts,
            weighed.weights,
            reach,
            orders.n_features,
        )

    def solve(self, inputs: np.ndarray) -> np.ndarray:
        """Return the values of rows of inputs, of shape (n_rows, n_features, n_scores)."""
        values = np.zeros((self.leaves.n_scores, len(inputs), self.n_features))
        solved = np.empty((len(inputs), self.leaves.lengths.max()))
        _add_leaf_values(self, Patterns.of(self.leaves, inputs), solved, values)
        return np.moveaxis(values, 0, 2)


def _effects(paths: np.ndarray, lattice: TwinLattice) -> np.ndarray:
    classes = lattice.class_of[paths]
    precedes = lattice.precedes()
    effects = np.tile(1 << np.arange(paths.shape[1], dtype=np.int32), (len(paths), 1))
    for j in range(paths.shape[1]):
        effects |= precedes[classes, classes[:, j, None]].astype(np.int32) << j
    return effects


@bare
def _count_patterns(
    leaves: Leaves, rows: Patterns, weights: np.ndarray, starts: np.ndarray, totals: np.ndarray
) -> None:
    """Add each row's weight to its pattern in ``totals``, where each leaf has its ``starts``."""
    for leaf in range(len(leaves.lengths)):
        leaf_totals = totals[starts[leaf] :]
        pattern_of_row = rows.by_level[walk_to(leaves, leaf, rows)]
        for row in range(len(weights)):
            leaf_totals[pattern_of_row[row]] += weights[row]


@compiled
def _spread_background(counts: LeafCounts, pattern_bits: np.ndarray) -> np.ndarray:
    """Return q(T): the share of the patterns that are subsets of T (the zeta transform)."""
    leaves, first_pattern, patterns, shares = counts
    reach = np.zeros((1 << leaves.lengths).sum())
    start = 0
    for leaf, length in enumerate(leaves.lengths):
        for k in range(first_pattern[leaf], first_pattern[leaf + 1]):
            subset = 0
            for i in range(length):
                subset |= (np.int64(patterns[k]) >> pattern_bits[leaf, i] & 1) << i
            reach[start + subset] = shares[k]
        for i in range(length):
            for first in range(start, start + (1 << length), 2 << i):
                for without_i in range(first, first + (1 << i)):
                    reach[np.uint64(without_i + (1 << i))] += reach[np.uint64(without_i)]
        start += 1 << length
    return reach


@bare
def _add_leaf_values(games: LeafGames, rows: Patterns, solved: np.ndarray, out: np.ndarray) -> None:
    """Add every leaf's values to ``out`` (n_scores, n_rows, n_features).

    Each distinct pattern is worked out once, in a line of ``solved``.
    """
    leaves, features, pattern_bits, effects, first_weight, weights, reach, _ = games
    start = 0
    for leaf, length in enumerate(leaves.lengths):
        for k in range(find_distinct(leaves, leaf, rows)):
            # Sum over the subsets of the features on which the row passes; v is zero on others.
            # Leave out the effects of those that it fails: no order knows them without it.
            line = solved[k]
            passed = (1 << length) - 1
            for i in range(length):
                line[i] = 0.0
                passed &= ~(effects[leaf, i] * (rows.distinct[k] >> pattern_bits[leaf, i] & 1))
            subset = passed if reach[start + passed] > 0 else -1
            while subset >= 0:
                share = reach[np.uint64(start + subset)]
                at = np.uint64(first_weight[leaf] + subset * length)
                for i in range(np.uint64(length if share > 0 else 0)):
                    line[i] += share * weights[at + i]
                subset = (subset - 1) & passed if subset else -1
        start += 1 << length

        for w, value in enumerate(leaves.values[leaf]):
            total = out[leaves.first_score[leaf] + w]
            for row in range(len(total) if value != 0 else 0):
                place = rows.place_of_row[row]
                for i in range(length):
                    total[row, np.uint32(features[leaf, i])] += value * solved[place, i]
