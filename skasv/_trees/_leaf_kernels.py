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
            visits[n_visits, 0] = tree
            visits[n_visits, 1] = k
            visits[n_visits, 2] = level
            visits[n_visits, 3] = bit
            n_visits += 1
    return visits[:n_visits], paths[:n_leaves]


@bare
def split_patterns(
    nodes: np.ndarray, members: np.ndarray, inputs: np.ndarray, visit: np.ndarray, out: np.ndarray
) -> None:
    """Leave the right child's patterns on the node's level, and the left child's on the next."""
    node = nodes[visit[1]]
    level = visit[2]
    bit = np.uint32(1 << visit[3])
    values = inputs[node.input]
    right = out[level]
    left = out[level + 1]
    threshold = node.threshold
    missing_right = node.missing_right
    none = np.uint32(0)
    if node.set_size:
        for row in range(len(values)):
            left[row] = bit * goes_right(node, members, values[row])
    else:  # spelled out so that it is vectorised
        for row in range(len(values)):
            value = values[row]
            left[row] = bit if (value > threshold) | ((value != value) & missing_right) else none
    for row in range(len(values)):
        went = left[row]
        before = right[row]
        left[row] = before | went
        right[row] = before | (went ^ bit)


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
    leaf = 0
    start = 0
    for visit in visits:
        if visit[3] >= 0:
            split_patterns(nodes, members, inputs, visit, patterns)
            continue
        leaf_totals = totals[start:]
        pattern_of_row = patterns[visit[2]]
        for row in range(len(weights)):
            leaf_totals[pattern_of_row[row]] += weights[row]
            pattern_of_row[row] = 0  # the next tree starts afresh
        leaf, start = leaf + 1, start + (1 << lengths[leaf])


@inlined
def _reordered(pattern: int, old_bit: np.ndarray, length: int) -> int:
    """Return the pattern whose bit i is this one's ``old_bit[i]``."""
    moved = 0
    for i in range(length):
        moved |= (np.int64(pattern) >> old_bit[i] & 1) << i
    return moved


@compiled
def _sum_over_subsets(table: np.ndarray, length: int) -> None:
    """Replace each subset's entry by the sum over its own subsets (the zeta transform)."""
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
    reach = np.zeros((1 << lengths).sum())
    start = 0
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
    n_rows = inputs.shape[1]
    leaf = 0
    start = 0
    for visit in range(len(visits)):
        if visits[visit, 3] >= 0:
            split_patterns(nodes, members, inputs, visits[visit], patterns)
            continue
        length = lengths[leaf]
        pattern_of_row = patterns[visits[visit, 2]]
        n_solved = 0
        for row in range(n_rows):  # rows with the same pattern have the same values
            if solved_at[pattern_of_row[row]] >= 0:
                continue
            solved_at[pattern_of_row[row]] = n_solved
            line = solved[n_solved]
            n_solved += 1
            for i in range(length):
                line[i] = 0.0
            # Sum over the subsets of the features on which the row passes; v is zero on others.
            # Leave out the effects of those that it fails: no order knows them without it.
            passed = (1 << length) - 1
            for i in range(length):
                passed &= ~(
                    effects[leaf, i] * (np.int64(pattern_of_row[row]) >> old_bits[leaf, i] & 1)
                )
            subset = passed if reach[start + passed] > 0 else -1
            while subset >= 0:
                share = reach[np.uint64(start + subset)]
                at = np.uint64(first_weight[leaf] + subset * length)
                for i in range(np.uint64(length if share > 0 else 0)):
                    line[i] += share * weights[at + i]
                subset = (subset - 1) & passed if subset else -1

        for w in range(leaf_values.shape[1]):
            value = leaf_values[visits[visit, 1], w]
            total = out[first_score[visits[visit, 0]] + w]
            if value != 0:
                for row in range(n_rows):
                    place = np.uint32(solved_at[pattern_of_row[row]])
                    for i in range(length):
                        total[row, np.uint32(features[leaf, i])] += value * solved[place, i]
        for row in range(n_rows):  # the next leaf and tree start afresh
            solved_at[pattern_of_row[row]] = -1
            pattern_of_row[row] = 0
        leaf = leaf + 1
        start = start + (1 << length)
