"""Evaluate trees of any size by walking from the root, many rows side by side.

The rows of a block take each step together, so that their reads from memory overlap, and a child is
looked up by the result of its test, so that there is no branch to mispredict.
"""

import numpy as np

from .._utils._compiled import compiled
from ._read import Ensemble

BLOCK_ROWS = 256  # their inputs fit in the nearest cache
STEPS_AT_ONCE = 4  # between looks at who has arrived; a row in a leaf stays there


class Walker:
    """An ensemble, with the fields that every step reads packed apart from the others."""

    def __init__(self, trees: Ensemble):
        nodes = trees["nodes"]
        self.trees = trees
        self.has_sets = bool(nodes["set_size"].any())
        self.n_inputs = nodes["input"].max() + 1
        children = np.column_stack([nodes["left"], nodes["right"]]).astype(np.uint32).ravel()
        self.packed = nodes["threshold"].copy(), nodes["input"].astype(np.uint32), children

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return the sum of the leaves that each row of inputs reaches."""
        inputs = np.ascontiguousarray(inputs, dtype=float)
        if inputs.shape[1] < self.n_inputs:
            raise ValueError(f"The trees read {self.n_inputs} inputs; got {inputs.shape[1]}.")
        trees = self.trees
        return _walk(
            inputs,
            not self.has_sets and not np.isnan(inputs).any(),
            *self.packed,
            trees["nodes"],
            trees["members"].view(np.uint8),
            trees["values"],
            trees["roots"],
            trees["first_score"],
        )


@compiled
def _walk(
    inputs: np.ndarray,
    only_thresholds: bool,
    thresholds: np.ndarray,
    input_of_node: np.ndarray,
    children: np.ndarray,
    nodes: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    first_score: np.ndarray,
) -> np.ndarray:
    """Go one tree at a time, so that it stays in the cache.

    With ``only_thresholds`` there is no set and no missing value, and a step reads less memory.
    """
    n_rows, n_inputs = inputs.shape
    width = values.shape[1]
    two = np.uint64(2)
    scores = np.zeros((n_rows, first_score[-1] + width), dtype=values.dtype)
    node_of_row = np.empty(BLOCK_ROWS, dtype=np.uint32)
    leaf = np.empty(BLOCK_ROWS, dtype=np.uint32)
    rows = np.empty(BLOCK_ROWS, dtype=np.uint32)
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
                for _ in range(STEPS_AT_ONCE if only_thresholds else 0):
                    for k in range(n_walking):
                        here = node_of_row[k]
                        right = np.uint64(
                            cells[offsets[k] + input_of_node[here]] > thresholds[here]
                        )
                        node_of_row[k] = children[two * here + right]
                for _ in range(0 if only_thresholds else STEPS_AT_ONCE):
                    for k in range(n_walking):  # ``goes_right``, without the cost of a call
                        here = node_of_row[k]
                        node = nodes[here]
                        value = cells[offsets[k] + np.uint32(node.input)]
                        right = np.uint64(value > node.threshold)
                        if value != value:
                            right = np.uint64(node.missing_right)
                        elif node.set_size:
                            inside = 0 <= value < node.set_size
                            bit = node.set_start + int(value) if inside else 0
                            right = np.uint64(not (inside and members[bit >> 3] >> (bit & 7) & 1))
                        node_of_row[k] = children[two * here + right]
                n_left = np.uint64(0)  # rows that have reached a leaf drop out
                for k in range(n_walking):
                    here = leaf[rows[k]] = node_of_row[k]
                    node_of_row[n_left] = here
                    rows[n_left] = rows[k]
                    offsets[n_left] = offsets[k]
                    n_left += np.uint64(children[two * here] != here)
                n_walking = np.int64(n_left)
            for k in range(size):
                for w in range(width):
                    scores[start + k, first_score[tree] + w] += values[leaf[k], w]
    return scores
