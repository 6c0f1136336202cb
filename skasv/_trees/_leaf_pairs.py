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

from .._utils._compiled import compiled, inlined
from ._leaf_games import list_paths
from ._leaf_kernels import split_patterns
from ._read import Ensemble


class LeafPairs:
    """Gives rows' indices against one background, from ``count_background``."""

    def __init__(
        self,
        trees: Ensemble,
        feature_of_input: np.ndarray,
        background: dict[str, np.ndarray],
        n_features: int,
    ):
        visits, paths = list_paths(trees, feature_of_input)
        sizes = np.arange(paths.shape[1] + 2)
        # A zero argument belongs to a pair that the game does not have.
        betas = np.nan_to_num(beta(sizes[:, None], sizes), posinf=0.0)
        self.arrays = (
            *(trees["nodes"], trees["members"], trees["values"], trees["first_score"]),
            *(visits, (paths >= 0).sum(axis=1), paths, betas),
            *(background["first_pattern"], background["patterns"], background["shares"]),
        )
        self.n_features = n_features
        self.n_scores = trees["first_score"][-1] + trees["values"].shape[1]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return each index in both of its cells, as (n_rows, n_features, n_features, n_scores)."""
        n = self.n_features
        sums = np.zeros((self.n_scores, n, n, len(inputs)))
        _sum_leaf_pairs(*self.arrays, np.ascontiguousarray(inputs.T, dtype=float), sums)
        return (sums + sums.swapaxes(1, 2)).transpose(3, 1, 2, 0)


@inlined
def _solve_pattern(
    failed: int,
    length: int,
    background: np.ndarray,
    shares: np.ndarray,
    betas: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the lower triangle of ``out`` for rows of one pattern. Its last line is scratch."""
    barred = places[0]
    needed = places[1]
    across = out[length]
    out[: length + 1, :length] = 0.0
    q = 0
    among_barred = 0.0
    for i in range(length):
        barred[q] = i
        q += failed >> i & 1
    for k in range(len(background)):
        pattern = np.int64(background[k])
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


@compiled
def _sum_leaf_pairs(
    nodes: np.ndarray,
    members: np.ndarray,
    leaf_values: np.ndarray,
    first_score: np.ndarray,
    visits: np.ndarray,
    lengths: np.ndarray,
    features: np.ndarray,
    betas: np.ndarray,
    first_pattern: np.ndarray,
    background: np.ndarray,
    shares: np.ndarray,
    inputs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each leaf to one of a pair's cells in ``out`` (n_scores, n, n, n_rows)."""
    n_rows = inputs.shape[1]
    longest = lengths.max()
    patterns = np.zeros((visits[:, 2].max() + 2, n_rows), dtype=np.uint32)
    solved_at = np.full(1 << longest, -1, dtype=np.int32)
    of_row = np.empty(n_rows, dtype=np.uint32)
    solved = np.empty((longest, longest, n_rows))
    triangle = np.empty((longest + 1, longest))
    places = np.empty((2, longest + 1), dtype=np.int64)
    leaf = -1
    for visit in visits:
        if visit[3] >= 0:
            split_patterns(nodes, members, inputs, visit, patterns)
            continue
        leaf += 1
        length = lengths[leaf]
        pattern_of_row = patterns[visit[2]]
        n_solved = 0
        first = first_pattern[leaf]
        last = first_pattern[leaf + 1]
        leaf_patterns = background[first:last]
        leaf_shares = shares[first:last]
        for row in range(n_rows):
            if solved_at[pattern_of_row[row]] < 0:
                solved_at[pattern_of_row[row]] = n_solved
                _solve_pattern(
                    np.int64(pattern_of_row[row]),
                    length,
                    leaf_patterns,
                    leaf_shares,
                    betas,
                    places,
                    triangle,
                )
                for i in range(length):
                    for j in range(i):
                        solved[i, j, n_solved] = triangle[i, j]
                n_solved += 1
            of_row[row] = solved_at[pattern_of_row[row]]

        for w in range(leaf_values.shape[1]):
            value = leaf_values[visit[1], w]
            score = first_score[visit[0]] + w
            for i in range(length * (value != 0)):
                for j in range(i):
                    total = out[score, features[leaf, i], features[leaf, j]]
                    by_pattern = solved[i, j]
                    for row in range(n_rows):
                        total[row] += value * by_pattern[of_row[row]]
        for row in range(n_rows):  # the next tree starts afresh
            solved_at[pattern_of_row[row]] = -1
            pattern_of_row[row] = 0
