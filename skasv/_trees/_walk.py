"""Evaluate trees of any size by walking from the root, many rows side by side.

The rows of a block take each step together, so that their reads from memory overlap, and a child is
looked up by the result of its test, so that there is no branch to mispredict.
"""

import numpy as np

from .._utils._compiled import compiled
from ._read import Ensemble

BLOCK_ROWS = 256  # their inputs fit in the nearest cache
STEPS_AT_ONCE = 4  # between looks at who has arrived; a row in a leaf stays there
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, as in Fibonacci hashing


class Walker:
    """An ensemble, with the fields that every step reads packed apart from the others."""

    def __init__(self, trees: Ensemble):
        nodes, self.trees = trees["nodes"], trees
        self.has_sets, self.n_inputs = bool(nodes["set_size"].any()), nodes["input"].max() + 1
        children = np.column_stack([nodes["left"], nodes["right"]]).astype(np.uint32).ravel()
        self.packed = nodes["threshold"].copy(), nodes["input"].astype(np.uint32), children

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return the sum of the leaves that each row of inputs reaches."""
        trees, plain = self.trees, not self.has_sets and not np.isnan(inputs).any()
        rest = trees["nodes"], trees["members"].view(np.uint8), trees["values"], trees["roots"]
        inputs = np.ascontiguousarray(inputs, dtype=float)
        if inputs.shape[1] < self.n_inputs:
            raise ValueError(f"The trees read {self.n_inputs} inputs; got {inputs.shape[1]}.")
        return _walk(inputs, plain, *self.packed, *rest, trees["first_score"])


@compiled
def _walk(
    inputs: np.ndarray,
    plain: bool,
    thresholds: np.ndarray,
    read: np.ndarray,
    children: np.ndarray,
    nodes: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    first_score: np.ndarray,
) -> np.ndarray:
    """Go one tree at a time, so that it stays in the cache. ``plain``: only compare numbers."""
    (n_rows, n_inputs), width, two = inputs.shape, values.shape[1], np.uint64(2)
    scores = np.zeros((n_rows, first_score[-1] + width), dtype=values.dtype)
    at, leaf = np.empty(BLOCK_ROWS, dtype=np.uint32), np.empty(BLOCK_ROWS, dtype=np.uint32)
    rows, offsets = np.empty(BLOCK_ROWS, dtype=np.uint32), np.empty(BLOCK_ROWS, dtype=np.uint64)
    cells = inputs.ravel()
    for tree in range(len(first_score)):
        for start in range(0, n_rows, BLOCK_ROWS):
            n_walking = size = min(BLOCK_ROWS, n_rows - start)
            for k in range(size):
                at[k], rows[k], offsets[k] = roots[tree], k, (start + k) * n_inputs
            while n_walking:
                for _ in range(STEPS_AT_ONCE if plain else 0):
                    for k in range(n_walking):
                        here = at[k]
                        right = np.uint64(cells[offsets[k] + read[here]] > thresholds[here])
                        at[k] = children[two * here + right]
                for _ in range(0 if plain else STEPS_AT_ONCE):
                    for k in range(n_walking):  # ``goes_right``, without the cost of a call
                        here = at[k]
                        node = nodes[here]
                        value = cells[offsets[k] + np.uint32(node.input)]
                        right = np.uint64(value > node.threshold)
                        if value != value:
                            right = np.uint64(node.missing_right)
                        elif node.set_size:
                            inside = 0 <= value < node.set_size
                            bit = node.set_start + int(value) if inside else 0
                            right = np.uint64(not (inside and members[bit >> 3] >> (bit & 7) & 1))
                        at[k] = children[two * here + right]
                kept = np.uint64(0)
                for k in range(n_walking):
                    here = leaf[rows[k]] = at[k]
                    at[kept], rows[kept], offsets[kept] = here, rows[k], offsets[k]
                    kept += np.uint64(children[two * here] != here)
                n_walking = np.int64(kept)
            for k in range(size):
                for w in range(width):
                    scores[start + k, first_score[tree] + w] += values[leaf[k], w]
    return scores


@compiled
def find_distinct(bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the position of each distinct row of bins, and which of those each row equals."""
    (n_rows, n_slots), size = bins.shape, 2 * len(bins) + 1
    first, place = np.empty(n_rows, dtype=np.int64), np.empty(n_rows, dtype=np.int64)
    seen, n_distinct = np.full(size, -1), 0
    for row in range(n_rows):
        key = np.uint64(0)
        for s in range(n_slots):
            key = (key + np.uint64(bins[row, s])) * HASH_FACTOR
        cell = np.int64((key >> np.uint64(32)) % np.uint64(size))
        while seen[cell] >= 0:
            differs = False
            for s in range(n_slots):
                differs |= bins[row, s] != bins[first[seen[cell]], s]
            if not differs:
                break
            cell = (cell + 1) % size
        if seen[cell] < 0:
            seen[cell], first[n_distinct] = n_distinct, row
            n_distinct += 1
        place[row] = seen[cell]
    return first[:n_distinct], place
