"""Evaluate trees of any size by walking from the root, many rows side by side.

The rows of a block take each step together, so that their reads from memory overlap, and a child is
looked up by the result of its test, so that there is no branch to mispredict.
"""

from typing import NamedTuple, Self

import numpy as np

from .._utils._compiled import compiled
from ._kernels import goes_right
from ._read import Ensemble

BLOCK_ROWS = 256  # few enough that their inputs fit in the L1 cache
STEPS_AT_ONCE = 4  # between checks for finished rows; a leaf is its own child, so rows stay


class Walker(NamedTuple):
    """An ``Ensemble`` laid out for traversal, as a tuple that numba can take.

    Attributes
    ----------
    nodes : structured ndarray of shape (n_nodes,)
    members : uint8 ndarray
        The packed bitsets of the categories that go left at categorical splits.
    values : ndarray of shape (n_nodes, width)
        What each leaf adds to ``width`` neighbouring scores.
    roots, first_score : ndarray
        Each tree's first node, and the first of the scores that it adds to.
    thresholds, input_of_node : ndarray of shape (n_nodes,)
        Contiguous copies of the fields of ``nodes`` that every step reads.
    children : ndarray of shape (2 * n_nodes,)
        Each node's left and right child, side by side.
    has_sets : bool
        Whether any split is categorical.
    """

    nodes: np.ndarray
    members: np.ndarray
    values: np.ndarray
    roots: np.ndarray
    first_score: np.ndarray
    thresholds: np.ndarray
    input_of_node: np.ndarray
    children: np.ndarray
    has_sets: bool

    @classmethod
    def of(cls, trees: Ensemble) -> Self:
        """Lay out an ensemble's trees."""
        nodes = trees["nodes"]
        return cls(
            **trees,
            thresholds=nodes["threshold"].copy(),
            input_of_node=nodes["input"].astype(np.uint32),
            children=np.column_stack([nodes["left"], nodes["right"]]).astype(np.uint32).ravel(),
            has_sets=bool(nodes["set_size"].any()),
        )

    def score(self, inputs: np.ndarray) -> np.ndarray:
        """Return the sum of the leaves that each row of inputs reaches, as (n_rows, n_scores)."""
        inputs = np.ascontiguousarray(inputs, dtype=float)
        return _walk(self, inputs, not self.has_sets and not np.isnan(inputs).any())


@compiled
def _walk(walker: Walker, inputs: np.ndarray, only_thresholds: bool) -> np.ndarray:
    """Sum the leaves one tree at a time, so that the tree stays in the cache.

    With ``only_thresholds`` there is no categorical split and no missing value, and a step reads
    less memory.
    """
    nodes, members, values, roots, first_score, thresholds, input_of_node, children, _ = walker
    n_rows, n_inputs = inputs.shape
    width = values.shape[1]
    two = np.uint64(2)  # an unsigned index spares numba its check for negative ones
    scores = np.zeros((n_rows, first_score[-1] + width), dtype=values.dtype)
    # ``leaf`` is indexed by a row's position in the block. The other three list the rows that are
    # still walking: each one's node, its position in the block, and its start in ``cells``.
    node_of_row, leaf, rows = np.empty((3, BLOCK_ROWS), dtype=np.uint32)
    offsets = np.empty(BLOCK_ROWS, dtype=np.uint64)
    cells = inputs.ravel()
    for tree in range(len(first_score)):
        for start in range(0, n_rows, BLOCK_ROWS):
            n_walking = size = min(BLOCK_ROWS, n_rows - start)
            for k in range(size):
                node_of_row[k] = roots[tree]
                rows[k] = k
                offsets[k] = (start + k) * n_inputs
            while n_walking:
                for _ in range(STEPS_AT_ONCE):
                    for k in range(n_walking):
                        here = node_of_row[k]
                        value = cells[offsets[k] + input_of_node[here]]
                        if only_thresholds:
                            right = value > thresholds[here]
                        else:
                            right = goes_right(nodes[here], members, value)
                        node_of_row[k] = children[two * here + np.uint64(right)]
                n_kept = np.uint64(0)  # rows that have reached a leaf drop out
                for k in range(n_walking):
                    here = leaf[rows[k]] = node_of_row[k]
                    node_of_row[n_kept] = here
                    rows[n_kept] = rows[k]
                    offsets[n_kept] = offsets[k]
                    n_kept += np.uint64(children[two * here] != here)
                n_walking = np.int64(n_kept)
            for k in range(size):
                for w in range(width):
                    scores[start + k, first_score[tree] + w] += values[leaf[k], w]
    return scores
