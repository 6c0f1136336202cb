"""Compiled loops that put cells in bins and evaluate trees.

Small trees are evaluated with bit masks, as in QuickScorer (Lucchese et al., 2015): each bin of
each slot has, for every tree, a mask of the leaves that a row in that bin can reach. The AND over
a row's bins leaves one bit in each tree. Larger trees are left to ``_walk``.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe import numbers

from .._utils._compiled import compiled, compiler, count_below, inlined

trailing_zeros: Any = numbers.trailing_zeros  # its declared signature is the compiler's
# For loops that allocate nothing, and would spend their time counting references to slices.
bare = compiler(error_model="numpy", _nrt=False)
# For their helpers: passing a tuple of many arrays takes longer than the work on a single row.
bare_inlined = compiler(error_model="numpy", _nrt=False, forceinline=True)
SLOTS_PER_BLOCK = 4  # the loop in ``score_by_masks`` is written out for this many


class Masks(NamedTuple):
    """Small trees, as the leaves that each bin allows. The bins of all slots are numbered on."""

    first_bin: np.ndarray  # of each slot
    allowed: np.ndarray  # (n_bins + 1, n_trees); the last row is all ones
    leaf_values: np.ndarray  # (width, n_trees, n_leaves)
    first_tree: np.ndarray  # of each group of ``width`` scores


@bare_inlined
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


@bare
def run_test(split: Any, members: np.ndarray, inputs: np.ndarray, right: np.ndarray) -> None:
    """Mark in ``right`` the rows of ``inputs`` (n_inputs, n_rows) that go right at one split."""
    values = inputs[split.input]
    threshold = split.threshold
    missing_right = split.missing_right
    if split.set_size:
        for row in range(len(values)):
            right[row] = goes_right(split, members, values[row])
    else:  # written out, so that it is vectorised
        for row in range(len(values)):
            right[row] = (values[row] > threshold) | (np.isnan(values[row]) & missing_right)


@compiled
def run_tests(splits: np.ndarray, members: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return the outcomes of ``run_test`` for several splits, as (n_splits, n_rows)."""
    right = np.empty((len(splits), inputs.shape[1]), dtype=np.bool_)
    for k in range(len(splits)):
        run_test(splits[k], members, inputs, right[k])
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
    return count_below(cuts, slot.first_cut, slot.n_cuts, value)


@compiled
def build_masks(
    nodes: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    bins_of_input: np.ndarray,
    examples: np.ndarray,
    masks: Masks,
) -> None:
    """Clear the bits that each split rules out, and list the leaves.

    A row of ``bins_of_input`` has an input's first bin, their count, and its first example.
    """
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
                    masks.leaf_values[w, tree, n_leaves] = values[k, w]
                n_leaves += 1
                continue
            left = below[node.left - root]
            right = below[node.right - root]
            below[k - root] = left | right
            first_bin, n_bins, first_example = bins_of_input[node.input]
            allowed = masks.allowed[tree, first_bin:]  # still by tree, which is quicker to fill
            for b in range(n_bins):
                is_right = goes_right(node, members, examples[first_example + b])
                allowed[b] &= ~(left if is_right else right)


@compiled
def score_by_masks(bins: np.ndarray, masks: Masks, scores: np.ndarray) -> None:
    """Fill ``scores`` (n_rows, n_scores) with the sums of the leaves, for rows of bins.

    Neighbouring rows share most of their cells, so the AND of each block of slots is kept until
    one of its bins changes. The mask of all ones pads the last block.
    """
    first_bin, allowed, _, _ = masks
    n_rows, n_slots = bins.shape
    n_trees = allowed.shape[1]
    n_blocks = -(-n_slots // SLOTS_PER_BLOCK)
    current = np.full(n_blocks * SLOTS_PER_BLOCK, len(allowed) - 1)
    blocks = np.full((n_blocks + 2, n_trees), allowed[-1, 0])  # two spare ones pad the last three
    reached = np.empty(n_trees, dtype=allowed.dtype)
    for row in range(n_rows):
        any_changed = False
        for block in range(n_blocks):
            start = block * SLOTS_PER_BLOCK
            changed = False
            for s in range(start, min(start + SLOTS_PER_BLOCK, n_slots)):
                changed |= current[s] != first_bin[s] + bins[row, s]
                current[s] = first_bin[s] + bins[row, s]
            if changed:
                a, b, c, d = current[start : start + SLOTS_PER_BLOCK]
                for t in range(n_trees):
                    blocks[block, t] = allowed[a, t] & allowed[b, t] & allowed[c, t] & allowed[d, t]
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
        _sum_leaves(masks, reached, scores[row])


@bare
def score_paths(
    real: np.ndarray,
    drawn: np.ndarray,
    steps: np.ndarray,
    turns: np.ndarray,
    masks: Masks,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Sum the leaves while each slot turns from its ``drawn`` bin to its ``real``, at its step.

    ``real`` and ``steps`` have shape (n, n_slots), and ``turns`` lists each row's slots by step.
    ``drawn`` has shape (n, n_draws, n_slots) and ``scores`` (n, n_steps, n_draws, n_scores).
    A mixed row is the AND of the real masks so far and of the drawn masks still to turn, and both
    are kept as they grow. Slots that are drawn in their real bin cost nothing at their step.
    """
    first_bin, allowed, _, _ = masks
    n, n_draws, n_slots = drawn.shape
    ones = allowed[-1]
    real_so_far = scratch[0]
    reached = scratch[1]
    last_drawn = scratch[2:]  # line k is the AND of the last k drawn masks to turn
    _both(ones, ones, last_drawn[0])
    for i in range(n):
        for draw in range(n_draws):
            _both(ones, ones, real_so_far)
            n_to_turn = 0
            for s in turns[i, ::-1]:
                mask = allowed[first_bin[s] + drawn[i, draw, s]]
                if real[i, s] == drawn[i, draw, s]:
                    _restrict(real_so_far, mask)
                else:
                    _both(last_drawn[n_to_turn], mask, last_drawn[n_to_turn + 1])
                    n_to_turn += 1
            k = 0
            for step in range(scores.shape[1]):
                changed = step == 0
                while k < n_slots and steps[i, turns[i, k]] <= step:
                    s = turns[i, k]
                    k += 1
                    if real[i, s] != drawn[i, draw, s]:
                        _restrict(real_so_far, allowed[first_bin[s] + real[i, s]])
                        n_to_turn -= 1
                        changed = True
                if changed:
                    _both(real_so_far, last_drawn[n_to_turn], reached)
                    _sum_leaves(masks, reached, scores[i, step, draw])
                else:
                    for score in range(scores.shape[3]):
                        scores[i, step, draw, score] = scores[i, step - 1, draw, score]


@bare
def _both(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(out)):
        out[t] = first[t] & second[t]


@bare
def _restrict(out: np.ndarray, mask: np.ndarray) -> None:
    for t in range(len(out)):
        out[t] &= mask[t]


@bare_inlined
def _sum_leaves(masks: Masks, reached: np.ndarray, scores: np.ndarray) -> None:
    """Fill one row's ``scores``, given the bit of its leaf in each tree."""
    width = len(masks.leaf_values)
    for score in range(len(scores)):
        values = masks.leaf_values[score % width]
        start = masks.first_tree[score // width]
        stop = masks.first_tree[score // width + 1]
        a = b = c = d = values.dtype.type(0)
        # Four sums run side by side, but not in float32, where XGBoost's own order shows.
        while values.itemsize == 8 and start + 4 <= stop:
            a += _leaf_value(values, reached, start)
            b += _leaf_value(values, reached, start + 1)
            c += _leaf_value(values, reached, start + 2)
            d += _leaf_value(values, reached, start + 3)
            start += 4
        for tree in range(start, stop):
            a += _leaf_value(values, reached, tree)
        scores[score] = (a + b) + (c + d)


@bare_inlined
def _leaf_value(values: np.ndarray, reached: np.ndarray, tree: int) -> Any:
    """Unsigned positions spare the check for a negative one."""
    return values[np.uint64(tree), np.uint64(trailing_zeros(reached[np.uint64(tree)]))]
