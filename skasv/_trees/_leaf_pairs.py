"""The exact Shapley interaction index of each pair of features, for a sum of trees.

Take one leaf, one row and one background row. A mix of the two reaches the leaf if it takes from
the row all p features on which the background row fails the path's splits, and none of the q on
which the row itself fails them. Such a game has a closed form, by the Beta integral. With
B(a, b) = (a - 1)! (b - 1)! / (a + b - 1)!, and for a leaf of value one, a pair's index is
B(p - 1, q + 1) among the p, B(p + 1, q - 1) among the q, and -B(p, q) between the two.

``_leaf_games`` counts the background's patterns, so each distinct pattern is solved only once.
"""

import numpy as np
from scipy.special import beta

from ._kernels import bare, bare_inlined
from ._leaf_games import LeafCounts
from ._leaf_paths import Patterns, find_distinct


def leaf_pairs(counts: LeafCounts, n_features: int, inputs: np.ndarray) -> np.ndarray:
    """Return each index in both of its cells, as (n_rows, n_features, n_features, n_scores)."""
    leaves = counts.leaves
    longest = leaves.lengths.max()
    sizes = np.arange(longest + 2)
    # A zero argument belongs to a pair that the game does not have.
    betas = np.nan_to_num(beta(sizes[:, None], sizes), posinf=0.0)
    solved = np.empty((len(inputs), longest + 1, longest))
    places = np.empty((2, longest + 1), dtype=np.int64)
    sums = np.zeros((leaves.n_scores, n_features, n_features, len(inputs)))
    _add_leaf_pairs(counts, Patterns.of(leaves, inputs), betas, places, solved, sums)
    return (sums + sums.swapaxes(1, 2)).transpose(3, 1, 2, 0)


@bare_inlined
def _solve_pattern(
    counts: LeafCounts,
    leaf: int,
    failed: int,
    betas: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the lower triangle of ``out`` for rows of one pattern. Its last line is scratch."""
    leaves, first_pattern, patterns, shares = counts
    length = leaves.lengths[leaf]
    barred = places[0]
    needed = places[1]
    across = out[length]
    out[: length + 1, :length] = 0.0
    q = 0
    among_barred = 0.0
    for i in range(length):
        barred[q] = i
        q += failed >> i & 1
    for k in range(first_pattern[leaf], first_pattern[leaf + 1]):
        pattern = np.int64(patterns[k])
        p = 0
        if pattern & failed:  # neither row passes some split
            continue
        for i in range(length):
            needed[p] = i
            p += int(pattern >> i & 1)
        among_barred += shares[k] * betas[p + 1, max(q - 1, 0)]
        among_needed = shares[k] * betas[max(p - 1, 0), q + 1]
        between = shares[k] * betas[p, q]
        for a in range(p):
            across[needed[a]] -= between
            for b in range(a):
                out[needed[a], needed[b]] += among_needed
    for j in barred[:q]:
        for i in range(length):
            out[max(i, j), min(i, j)] = among_barred if failed >> i & 1 else across[i]


@bare
def _add_leaf_pairs(
    counts: LeafCounts,
    rows: Patterns,
    betas: np.ndarray,
    places: np.ndarray,
    solved: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each leaf to one of a pair's cells in ``out`` (n_scores, n, n, n_rows)."""
    leaves = counts.leaves
    for leaf, features in enumerate(leaves.features):
        for k in range(find_distinct(leaves, leaf, rows)):
            _solve_pattern(counts, leaf, rows.distinct[k], betas, places, solved[k])
        for w, value in enumerate(leaves.values[leaf]):
            for i in range(leaves.lengths[leaf] if value != 0 else 0):
                for j in range(i):
                    total = out[leaves.first_score[leaf] + w, features[i], features[j]]
                    by_pattern = solved[:, i, j]
                    for row in range(len(total)):
                        total[row] += value * by_pattern[rows.place_of_row[row]]
