"""Compiled loops for the exact marginal values of trees. ``_leaf_games`` gives the formulas.

A *pattern* has one bit for each feature on a leaf's path, set if the row fails a split on it.
"""

import numpy as np

from .._utils._compiled import compiled, inlined
from ._kernels import bare, goes_right


@compiled
def list_paths(
    nodes: np.ndarray, roots: np.ndarray, feature_of_input: np.ndarray, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the visits of a depth-first walk, and the features on the path to each leaf.

    A visit is (tree, node, level, bit). ``level`` is the row of patterns that holds the node's
    own, and ``bit`` the place of its feature on the path, or -1 in a leaf. Paths are padded with
    -1. Nothing is returned if one has more than ``longest`` features.
    """
    visits = np.empty((len(nodes), 4), dtype=np.int32)
    paths = np.full((len(nodes) // 2 + len(roots), longest), -1, dtype=np.int32)
    path, n_visits, n_leaves = np.empty(longest + 1, dtype=np.int32), 0, 0
    for tree in range(len(roots) - 1):
        pending = [(np.int64(roots[tree]), 0, 0)]
        while pending:
            k, level, length = pending.pop()
            node, bit = nodes[k], -1
            if node.left == k:
                for place in range(length):
                    paths[n_leaves, place] = path[place]
                n_leaves += 1
            else:
                path[length], bit = feature_of_input[node.input], 0
                while path[bit] != path[length]:
                    bit += 1
                length = max(length, bit + 1)
                if length > longest:
                    return visits[:0], paths[:0]
                pending.append((np.int64(node.right), level, length))
                pending.append((np.int64(node.left), level + 1, length))
            visits[n_visits, 0], visits[n_visits, 1] = tree, k
            visits[n_visits, 2], visits[n_visits, 3] = level, bit
            n_visits += 1
    return visits[:n_visits], paths[:n_leaves]


@bare
def _split_patterns(
    nodes: np.ndarray, members: np.ndarray, inputs: np.ndarray, visit: np.ndarray, out: np.ndarray
) -> None:
    """Leave the right child's patterns on the node's level, and the left child's on the next."""
    node, level, bit = nodes[visit[1]], visit[2], np.uint32(1 << visit[3])
    values, right, left = inputs[node.input], out[level], out[level + 1]
    threshold, missing_right, none = node.threshold, node.missing_right, np.uint32(0)
    if node.set_size:
        for row in range(len(values)):
            left[row] = bit * goes_right(node, members, values[row])
    else:  # spelled out so that it is vectorised
        for row in range(len(values)):
            value = values[row]
            left[row] = bit if (value > threshold) | ((value != value) & missing_right) else none
    for row in range(len(values)):
        went, before = left[row], right[row]
        left[row], right[row] = before | went, before | (went ^ bit)


@compiled
def count_patterns(
    nodes: np.ndarray,
    members: np.ndarray,
    visits: np.ndarray,
    lengths: np.ndarray,
    inputs: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each row's weight to its pattern in ``totals``, which has 2**length cells for a leaf.

    ``inputs`` has shape (n_inputs, n_rows).
    """
    patterns = np.zeros((visits[:, 2].max() + 2, len(weights)), dtype=np.uint32)
    leaf, start = 0, 0
    for visit in visits:
        if visit[3] >= 0:
            _split_patterns(nodes, members, inputs, visit, patterns)
            continue
        own, found = totals[start:], patterns[visit[2]]
        for row in range(len(weights)):
            own[found[row]] += weights[row]
            found[row] = 0  # the next tree starts afresh
        leaf, start = leaf + 1, start + (1 << lengths[leaf])


@compiled
def weigh_subsets(
    classes: np.ndarray, sizes: np.ndarray, counts: np.ndarray, flows: np.ndarray, out: np.ndarray
) -> None:
    """Fill ``out[T, i]`` with the weight of v(T) in the value of i, for the features of a path.

    ``classes`` gives their classes of twins, sorted. The other arguments are those of
    ``TwinLattice``. Which members of a class are known is a draw without replacement.
    """
    length = len(classes)
    subsets, n_known = np.empty((2, 1 << length), dtype=np.int64)
    chances = np.empty(1 << length)
    for state in range(len(counts)):
        n, subsets[0], chances[0], n_earlier = 1, 0, 1.0, 0
        for i in range(length):
            c = classes[i]
            n_earlier = n_earlier + 1 if i and c == classes[i - 1] else 0
            for k in range(n):
                if not n_earlier:
                    n_known[k] = 0
                chance = (counts[state, c] - n_known[k]) / (sizes[c] - n_earlier)
                if chance == 1:
                    subsets[k] |= 1 << i
                    n_known[k] += 1
                elif chance > 0:
                    subsets[n], n_known[n] = subsets[k] | 1 << i, n_known[k] + 1
                    chances[n] = chances[k] * chance
                    chances[k] *= 1 - chance
                    n += 1
        for i in range(length):
            c = classes[i]
            if flows[state, c] == 0:
                continue
            is_next = flows[state, c] / (sizes[c] - counts[state, c])
            for k in range(n):
                if not subsets[k] >> i & 1:
                    out[subsets[k], i] -= chances[k] * is_next
                    out[subsets[k] | 1 << i, i] += chances[k] * is_next


@inlined
def _reordered(pattern: int, old_bit: np.ndarray, length: int) -> int:
    moved = 0
    for i in range(length):
        moved |= (np.int64(pattern) >> old_bit[i] & 1) << i
    return moved


@compiled
def _sum_over_subsets(table: np.ndarray, length: int) -> None:
    for i in range(length):
        for start in range(0, 1 << length, 2 << i):
            for subset in range(start, start + (1 << i)):
                table[np.uint64(subset + (1 << i))] += table[np.uint64(subset)]


@compiled
def spread_background(
    lengths: np.ndarray,
    old_bits: np.ndarray,
    first_pattern: np.ndarray,
    patterns: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Return q(T) for every subset of each leaf's features, which are now in order of class."""
    reach, start = np.zeros((1 << lengths).sum()), 0
    for leaf in range(len(lengths)):
        length = lengths[leaf]
        for k in range(first_pattern[leaf], first_pattern[leaf + 1]):
            reach[start + _reordered(patterns[k], old_bits[leaf], length)] = shares[k]
        _sum_over_subsets(reach[start:], length)
        start += 1 << length
    return reach


@bare
def sum_leaf_values(
    nodes: np.ndarray,
    members: np.ndarray,
    leaf_values: np.ndarray,
    first_score: np.ndarray,
    visits: np.ndarray,
    lengths: np.ndarray,
    features: np.ndarray,
    old_bits: np.ndarray,
    effects: np.ndarray,
    first_weight: np.ndarray,
    weights: np.ndarray,
    reach: np.ndarray,
    inputs: np.ndarray,
    patterns: np.ndarray,
    solved_at: np.ndarray,
    solved: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add every leaf's values to ``out`` (n_scores, n_rows, n_features).

    ``features`` lists each path by class, and ``old_bits`` says where each one is in a pattern.
    ``effects`` has the bits of each one and of those that come after it in every order.
    ``inputs`` has shape (n_inputs, n_rows). The next three are scratch, of zeros, -1 and anything.
    """
    n_rows, leaf, start = inputs.shape[1], 0, 0
    for visit in range(len(visits)):
        if visits[visit, 3] >= 0:
            _split_patterns(nodes, members, inputs, visits[visit], patterns)
            continue
        length, found, n_solved = lengths[leaf], patterns[visits[visit, 2]], 0
        for row in range(n_rows):  # rows with the same pattern have the same values
            if solved_at[found[row]] >= 0:
                continue
            solved_at[found[row]], line = n_solved, solved[n_solved]
            n_solved += 1
            for i in range(length):
                line[i] = 0.0
            # Sum over the subsets of the features on which the row passes; v is zero on others.
            # Leave out the effects of those that it fails: no order knows them without it.
            passed = (1 << length) - 1
            for i in range(length):
                passed &= ~(effects[leaf, i] * (np.int64(found[row]) >> old_bits[leaf, i] & 1))
            subset = passed if reach[start + passed] > 0 else -1
            while subset >= 0:
                share = reach[np.uint64(start + subset)]
                at = np.uint64(first_weight[leaf] + subset * length)
                for i in range(np.uint64(length if share > 0 else 0)):
                    line[i] += share * weights[at + i]
                subset = (subset - 1) & passed if subset else -1

        for w in range(leaf_values.shape[1]):
            value, total = leaf_values[visits[visit, 1], w], out[first_score[visits[visit, 0]] + w]
            if value != 0:
                for row in range(n_rows):
                    place = np.uint32(solved_at[found[row]])
                    for i in range(length):
                        total[row, np.uint32(features[leaf, i])] += value * solved[place, i]
        for row in range(n_rows):  # the next leaf and tree start afresh
            solved_at[found[row]], found[row] = -1, 0
        leaf, start = leaf + 1, start + (1 << length)
