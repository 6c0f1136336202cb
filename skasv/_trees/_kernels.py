"""Compiled loops that put cells in bins and evaluate trees.

Small trees are evaluated with bit masks, as in QuickScorer (Lucchese et al., 2015): each bin of
each slot has, for every tree, a mask of the leaves that a row in that bin can reach. The AND over
a row's bins leaves one bit in each tree. Larger trees are left to ``_walk``.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from .._utils._compiled import compiled, compiler, inlined

trailing_zeros: Any = numbers.trailing_zeros  # its declared signature is the compiler's
# For loops that allocate nothing, and would spend their time counting references to slices.
bare = compiler(error_model="numpy", _nrt=False)
SLOTS_PER_BLOCK = 4  # the loop in ``score_by_masks`` is written out for this many


@inlined
def goes_right(node: Any, members: np.ndarray, value: float) -> bool:
    """Make one split; ``_read`` describes the fields of a node."""
    if node.set_size == 0:
        return (value > node.threshold) | ((value != value) & node.missing_right)
    if value != value:
        return node.missing_right
    if not 0 <= value < node.set_size:
        return True
    bit = node.set_start + int(value)
    return not members[bit >> 3] >> (bit & 7) & 1


@compiled
def run_tests(splits: np.ndarray, members: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Tell which rows of ``inputs`` (n_inputs, n_rows) go right, as (n_splits, n_rows)."""
    right = np.empty((len(splits), inputs.shape[1]), dtype=np.bool_)
    for k in range(len(splits)):
        split = splits[k]
        values = inputs[split.input]
        if split.set_size:
            for row in range(len(values)):
                right[k, row] = goes_right(split, members, values[row])
            continue
        threshold = split.threshold
        missing_right = split.missing_right
        for row in range(len(values)):  # written out, so that it is vectorised
            value = values[row]
            right[k, row] = (value > threshold) | ((value != value) & missing_right)
    return right


@compiled
def find_bins(
    real: np.ndarray, known: np.ndarray, drawn: np.ndarray, slots: np.ndarray, cuts: np.ndarray
) -> np.ndarray:
    """Return the bins of completed rows, of shape (n, n_draws, n_masks, n_slots).

    ``real`` (n, n_slots) holds the bins of the known cells, ``known`` is (n, n_masks, n_columns)
    and ``drawn`` (n, n_masks, n_draws, n_columns).
    """
    n, n_masks, n_draws, _ = drawn.shape
    bins = np.empty((n, n_draws, n_masks, len(slots)), dtype=np.int32)
    for i in range(n):
        for s in range(len(slots)):
            slot = slots[s]
            k = slot.column
            for draw in range(n_draws):
                last_code = np.nan
                last_bin = 0
                for mask in range(n_masks):
                    if known[i, mask, k]:
                        bins[i, draw, mask, s] = real[i, s]
                        continue
                    code = drawn[i, mask, draw, k]
                    if code != last_code:
                        last_code = code
                        last_bin = _bin_of(slot, cuts, code)
                    bins[i, draw, mask, s] = last_bin
    return bins


@inlined
def _bin_of(slot: Any, cuts: np.ndarray, code: float) -> int:
    """Repeat the arithmetic of ``FoldedSteps`` for one code, and find the result's bin."""
    if slot.n_levels:
        return min(max(int(code), 0), slot.n_levels - 1)
    if code != code:
        return slot.n_cuts
    value = min(max(code, slot.least), slot.greatest)
    if slot.stored_as_float32:
        value = np.float64(np.float32(value))
    value = (value - slot.shift) / slot.divisor * slot.factor + slot.offset
    if value == slot.blank:
        return slot.n_cuts + 1
    if slot.read_as_float32:
        value = np.float64(np.float32(value))
    low = slot.first_cut
    size = slot.n_cuts
    while size > 1:  # a binary search with no branch to mispredict
        half = size >> 1
        low += half * (cuts[np.uint64(low + half - 1)] < value)
        size -= half
    return low - slot.first_cut + (cuts[low] < value)


@compiled
def build_masks(
    nodes: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    slot_of_input: np.ndarray,
    first_bin: np.ndarray,
    first_example: np.ndarray,
    examples: np.ndarray,
    masks: np.ndarray,
    leaf_values: np.ndarray,
) -> None:
    """Clear the bits of ``masks`` (n_trees, n_bins) that each split rules out; list the leaves."""
    for tree in range(len(roots) - 1):
        root = roots[tree]
        order = [root]
        for k in order:  # grows as it goes, so parents come before their children
            if nodes[k].left != k:
                order.append(np.int64(nodes[k].left))
                order.append(np.int64(nodes[k].right))
        below = np.zeros(roots[tree + 1] - root, dtype=np.uint64)
        n_leaves = 0
        for k in order[::-1]:
            node = nodes[k]
            if node.left == k:
                below[k - root] = np.uint64(1) << np.uint64(n_leaves)
                for w in range(values.shape[1]):
                    leaf_values[w, tree, n_leaves] = values[k, w]
                n_leaves += 1
                continue
            left = below[node.left - root]
            right = below[node.right - root]
            below[k - root] = left | right
            slot = slot_of_input[node.input]
            start = first_example[node.input]
            for b in range(first_bin[slot + 1] - first_bin[slot]):
                barred = left if goes_right(node, members, examples[start + b]) else right
                masks[tree, first_bin[slot] + b] &= ~barred


@compiled
def score_by_masks(
    bins: np.ndarray,
    first_bin: np.ndarray,
    masks: np.ndarray,
    leaf_values: np.ndarray,
    first_tree: np.ndarray,
) -> np.ndarray:
    """Sum the leaves for rows of bins. The trees of one group of scores start at ``first_tree``.

    Neighbouring rows share most of their cells, so the AND of each block of slots is kept until
    one of its bins changes. The last row of ``masks`` is all ones, and pads the last block.
    """
    n_rows, n_slots = bins.shape
    width, n_trees, n_leaves = leaf_values.shape
    n_blocks = -(-n_slots // SLOTS_PER_BLOCK)
    padding = len(masks) - 1
    scores = np.empty((n_rows, (len(first_tree) - 1) * width), dtype=leaf_values.dtype)
    current = np.full(n_blocks * SLOTS_PER_BLOCK, padding)
    blocks = np.empty((n_blocks + 2, n_trees), dtype=masks.dtype)
    for spare in range(n_blocks, n_blocks + 2):
        for t in range(n_trees):
            blocks[spare, t] = masks[padding, t]
    reached = np.empty(n_trees, dtype=masks.dtype)
    flat = leaf_values.ravel()
    stride = np.uint64(n_leaves)
    for row in range(n_rows):
        any_changed = False
        for block in range(n_blocks):
            start = block * SLOTS_PER_BLOCK
            changed = False
            for s in range(start, min(start + SLOTS_PER_BLOCK, n_slots)):
                changed |= current[s] != first_bin[s] + bins[row, s]
                current[s] = first_bin[s] + bins[row, s]
            if changed:
                a = current[start]
                b = current[start + 1]
                c = current[start + 2]
                d = current[start + 3]
                for t in range(n_trees):
                    blocks[block, t] = masks[a, t] & masks[b, t] & masks[c, t] & masks[d, t]
                any_changed = True
        if not any_changed:
            for score in range(scores.shape[1]):
                scores[row, score] = scores[row - 1, score]
            continue
        for t in range(n_trees):
            reached[t] = blocks[0, t] & blocks[1, t] & blocks[2, t]
        for block in range(3, n_blocks, 3):
            for t in range(n_trees):
                reached[t] &= blocks[block, t] & blocks[block + 1, t] & blocks[block + 2, t]
        for group in range(len(first_tree) - 1):
            for w in range(width):
                at = np.uint64(w * n_trees + first_tree[group]) * stride
                scores[row, group * width + w] = _sum_leaves(
                    reached, first_tree[group], first_tree[group + 1], flat, at, stride
                )
    return scores


@bare
def score_paths(
    real: np.ndarray,
    drawn: np.ndarray,
    steps: np.ndarray,
    first_bin: np.ndarray,
    masks: np.ndarray,
    leaf_values: np.ndarray,
    first_tree: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    scores: np.ndarray,
) -> None:
    """Sum the leaves while each slot turns from its ``drawn`` bin to its ``real``, at its step.

    ``real`` and ``steps`` have shape (n, n_slots), ``drawn`` (n, n_draws, n_slots) and ``scores``
    (n, n_steps, n_draws, n_scores). A mixed row is the AND of the real masks so far and of the
    drawn masks still to turn, and both are kept as they grow.
    """
    n, n_draws, n_slots = drawn.shape
    width, n_trees, n_leaves = leaf_values.shape
    n_steps = scores.shape[1]
    lines, turning, ends = scratch
    ones = masks[len(masks) - 1]
    flat = leaf_values.reshape(leaf_values.size)
    stride = np.uint64(n_leaves)
    real_so_far = lines[0]
    reached = lines[1]
    drawn_from = lines[2:]
    for i in range(n):
        for draw in range(n_draws):
            _both(ones, ones, real_so_far)
            for step in range(n_steps + 2):  # a counting sort of the slots that differ
                ends[step] = 0
            for s in range(n_slots):
                if real[i, s] != drawn[i, draw, s]:
                    ends[steps[i, s] + 1] += 1
                else:
                    _restrict(real_so_far, masks[first_bin[s] + real[i, s]])
            for step in range(n_steps + 1):
                ends[step + 1] += ends[step]
            for s in range(n_slots):
                if real[i, s] != drawn[i, draw, s]:
                    turning[ends[steps[i, s]]] = s
                    ends[steps[i, s]] += 1
            _both(ones, ones, drawn_from[ends[n_steps]])
            for k in range(ends[n_steps] - 1, -1, -1):
                s = turning[k]
                _both(drawn_from[k + 1], masks[first_bin[s] + drawn[i, draw, s]], drawn_from[k])
            done = 0
            for step in range(n_steps):
                if step and done == ends[step]:
                    for score in range(scores.shape[3]):
                        scores[i, step, draw, score] = scores[i, step - 1, draw, score]
                    continue
                for k in range(done, ends[step]):
                    _restrict(real_so_far, masks[first_bin[turning[k]] + real[i, turning[k]]])
                done = ends[step]
                _both(real_so_far, drawn_from[done], reached)
                for group in range(len(first_tree) - 1):
                    for w in range(width):
                        at = np.uint64(w * n_trees + first_tree[group]) * stride
                        scores[i, step, draw, group * width + w] = _sum_leaves(
                            reached, first_tree[group], first_tree[group + 1], flat, at, stride
                        )


@bare
def _both(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(out)):
        out[t] = first[t] & second[t]


@bare
def _restrict(out: np.ndarray, mask: np.ndarray) -> None:
    for t in range(len(out)):
        out[t] &= mask[t]


@inlined
def _sum_leaves(
    reached: np.ndarray, start: int, stop: int, flat: np.ndarray, at: Any, stride: Any
) -> Any:
    """Four sums run side by side. Unsigned positions spare the check for a negative one."""
    a = b = c = d = 0.0
    t = np.uint64(start)
    one = np.uint64(1)
    if flat.itemsize == 4:  # in float32 the order shows, so keep to the model's
        total = np.float32(0)
        for _ in range(stop - start):
            total += np.float32(flat[at + np.uint64(trailing_zeros(reached[t]))])
            t = t + one
            at = at + stride
        return total
    for _ in range((stop - start) // 4):
        a += flat[at + np.uint64(trailing_zeros(reached[t]))]
        t = t + one
        at = at + stride
        b += flat[at + np.uint64(trailing_zeros(reached[t]))]
        t = t + one
        at = at + stride
        c += flat[at + np.uint64(trailing_zeros(reached[t]))]
        t = t + one
        at = at + stride
        d += flat[at + np.uint64(trailing_zeros(reached[t]))]
        t = t + one
        at = at + stride
    for _ in range((stop - start) % 4):
        a += flat[at + np.uint64(trailing_zeros(reached[t]))]
        t = t + one
        at = at + stride
    return (a + b) + (c + d)
