"""The features on the path to each leaf, and how rows fare along it.

A row's *pattern* in a leaf has one bit for each feature on the path, set if the row fails a split
on it. Exact values and interactions depend on a row only through its patterns. One depth-first walk
finds them for all leaves in turn, since a child's patterns follow from its parent's.
"""

from typing import NamedTuple, Self

import numpy as np

from .._utils._compiled import compiled
from ._kernels import bare_inlined, run_test
from ._read import Ensemble

MAX_PATH_FEATURES = 20  # the work doubles with each; with more, sampling is the better choice

# A node, as the walk meets it. ``level`` is the line of ``Patterns.by_level`` that holds its
# patterns, and ``bit`` the place of its feature on the path, or -1 in a leaf.
VISIT = np.dtype([(name, "i4") for name in ("tree", "node", "level", "bit")])


class Leaves(NamedTuple):
    """The leaves of all trees, in the order of the walk."""

    nodes: np.ndarray
    members: np.ndarray
    visits: np.ndarray
    first_visit: np.ndarray  # of those that lead from the previous leaf to each
    values: np.ndarray  # (n_leaves, width)
    first_score: np.ndarray
    features: np.ndarray  # on each path, padded with -1
    lengths: np.ndarray

    @classmethod
    def of(cls, trees: Ensemble, feature_of_input: np.ndarray) -> Self:
        """List the leaves. There are none if some path has too many features."""
        longest = min(MAX_PATH_FEATURES, len(np.unique(feature_of_input)))
        visits, features = _list_paths(trees["nodes"], trees["roots"], feature_of_input, longest)
        ends = np.flatnonzero(visits["bit"] < 0)
        return cls(
            trees["nodes"],
            trees["members"],
            visits,
            np.r_[0, ends + 1],
            trees["values"][visits["node"][ends]].astype(float),
            trees["first_score"][visits["tree"][ends]],
            features,
            (features >= 0).sum(axis=1),
        )

    @property
    def n_scores(self) -> int:
        return self.first_score[-1] + self.values.shape[1]


class Patterns(NamedTuple):
    """Some rows on their walk through the leaves. All but their ``inputs`` is working memory."""

    inputs: np.ndarray  # (n_inputs, n_rows)
    by_level: np.ndarray
    distinct: np.ndarray  # the patterns that occur in the current leaf
    place_of_row: np.ndarray  # among the distinct ones
    place_of_pattern: np.ndarray  # likewise, and -1 between leaves

    @classmethod
    def of(cls, leaves: Leaves, inputs: np.ndarray) -> Self:
        return cls(
            np.ascontiguousarray(inputs.T, dtype=float),
            np.empty((leaves.visits["level"].max() + 2, len(inputs)), dtype=np.uint32),
            np.empty(len(inputs), dtype=np.int64),
            np.empty(len(inputs), dtype=np.uint32),
            np.full(2 ** leaves.lengths.max(), -1, dtype=np.int32),
        )


@compiled
def _list_paths(
    nodes: np.ndarray, roots: np.ndarray, feature_of_input: np.ndarray, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the walk's visits and each leaf's features, or nothing if one has over ``longest``."""
    visits = np.empty(len(nodes), dtype=VISIT)
    paths = np.full((len(nodes) // 2 + len(roots), longest), -1, dtype=np.int32)
    path = np.empty(longest + 1, dtype=np.int32)
    n_visits = 0
    n_leaves = 0
    for tree in range(len(roots) - 1):
        pending = [(np.int64(roots[tree]), 0, 0)]
        while pending:
            k, level, length = pending.pop()
            node = nodes[k]
            bit = -1
            if node.left == k:
                for place in range(length):
                    paths[n_leaves, place] = path[place]
                n_leaves += 1
            else:
                path[length] = feature_of_input[node.input]
                bit = 0
                while path[bit] != path[length]:
                    bit += 1
                length = max(length, bit + 1)
                if length > longest:
                    return visits[:0], paths[:0]
                pending.append((np.int64(node.right), level, length))
                pending.append((np.int64(node.left), level + 1, length))
            visits[n_visits].tree = tree
            visits[n_visits].node = k
            visits[n_visits].level = level
            visits[n_visits].bit = bit
            n_visits += 1
    return visits[:n_visits], paths[:n_leaves]


@bare_inlined
def walk_to(leaves: Leaves, leaf: int, rows: Patterns) -> int:
    """Go on from the previous leaf, and return the level that holds the rows' patterns.

    A split leaves its right child's patterns on its own level, and its left child's on the next.
    """
    for k in range(leaves.first_visit[leaf], leaves.first_visit[leaf + 1]):
        visit = leaves.visits[k]
        right = rows.by_level[visit.level]
        left = rows.by_level[visit.level + 1]
        if k == 0 or visit.tree != leaves.visits[k - 1].tree:
            right[:] = 0
        if visit.bit >= 0:
            run_test(leaves.nodes[visit.node], leaves.members, rows.inputs, left)
            bit = np.uint32(1 << visit.bit)
            for row in range(len(left)):
                fails_left = bit if left[row] else np.uint32(0)
                left[row] = right[row] | fails_left
                right[row] |= fails_left ^ bit
    return visit.level


@bare_inlined
def find_distinct(leaves: Leaves, leaf: int, rows: Patterns) -> int:
    """Walk to the next leaf, set ``distinct`` and ``place_of_row``, and count the patterns."""
    pattern_of_row = rows.by_level[walk_to(leaves, leaf, rows)]
    n_distinct = 0
    for row in range(len(pattern_of_row)):
        pattern = pattern_of_row[row]
        if rows.place_of_pattern[pattern] < 0:
            rows.place_of_pattern[pattern] = n_distinct
            rows.distinct[n_distinct] = pattern
            n_distinct += 1
        rows.place_of_row[row] = rows.place_of_pattern[pattern]
    for k in range(n_distinct):
        rows.place_of_pattern[rows.distinct[k]] = -1
    return n_distinct
