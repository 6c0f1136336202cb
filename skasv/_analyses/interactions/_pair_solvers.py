"""Solvers whose "features" are the cells of a table of Shapley interaction values.

The index of a pair (Grabisch and Roubens, 1999) is a weighted mean of the second differences
v(S + i + j) - v(S + i) - v(S + j) + v(S), in which every size of S has the same weight. A table
has half of it in each of the pair's cells. Its diagonal is minus the rest of its line, so that
adding the Shapley values there gives shap's layout.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import beta

from ..._games._protocol import Play
from ..._solvers import Solver
from ..._solvers._designs import NOTHING_DRAWN, Design, Replicates
from ..._solvers._regression import play_shuffled
from ..._trees._exact import BLOCK_ROWS
from ..._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from ..._utils._rounding import without_rounding

# From inputs to each pair's index, of shape (n_rows, n_features, n_features, n_scores).
PairIndices = Callable[[np.ndarray], np.ndarray]


def coalitions_in_a_draw(n_features: int) -> int:
    """Return the fewest model evaluations that give one draw of all the pairs."""
    return min(2**n_features, n_features * (n_features + 1) + 2)


@lru_cache(maxsize=4)
def _second_differences(n_features: int, size: int) -> tuple[np.ndarray, sparse.csr_array]:
    """Return ``size`` coalitions, and the weights that turn their v(S) into two guesses a pair.

    These are all the coalitions, or else the prefixes of an order, each with any one later feature.
    That gives each pair a second difference at the predecessors of its earlier member. The second
    guess comes from the complements. For a random order the two average to the index, and for any
    order they do so in a game whose terms have up to three features.
    """
    first, second = np.triu_indices(n_features, 1)
    if size == 2**n_features:
        coalitions = (np.arange(size)[:, None] >> np.arange(n_features) & 1).astype(bool)
        n_others = coalitions.sum(axis=1) - coalitions.T[first] - coalitions.T[second]
        signs = np.where(coalitions.T[first] == coalitions.T[second], 1, -1)
        weights = sparse.csr_array(signs * beta(n_others + 1, n_features - 1 - n_others))
        return coalitions, sparse.vstack([weights, weights], format="csr")
    # The set (k, j) holds feature j and all before k. With k = j it is a prefix.
    sets = [(k, j - 1) for k, j in combinations(range(n_features + 1), 2)]
    number = {pair: place for place, pair in enumerate([(-1, -1), *sets])}
    stop, extra = np.array(list(number)).T[:, :, None]
    half = (np.arange(n_features) < stop) | (np.arange(n_features) == extra)
    corners = [
        [number[i + 1, j], number[i, j], number[i, i], number[i - 1, i - 1]]
        for i, j in zip(first.tolist(), second.tolist(), strict=True)
    ]
    at = np.arange(len(first)).repeat(4), np.ravel(corners)
    weights = sparse.csr_array((np.tile([1.0, -1, -1, 1], len(first)), at), (len(first), len(half)))
    return np.vstack([half, ~half]), sparse.block_diag([weights, weights], format="csr")


def _as_tables(indices: np.ndarray) -> np.ndarray:
    """Lay out the pairs' indices, which are on the second and third axes, as tables."""
    tables = indices / 2
    diagonal = np.arange(indices.shape[1])
    tables[:, diagonal, diagonal] = -tables.sum(axis=2)
    return tables


class SampledPairs:
    """Each replicate sets a row against one background row, with the features shuffled anew.

    Only real second differences enter, so features that the model keeps apart get exactly zero.
    A replicate evaluates ``n_coalitions`` coalitions.
    """

    name = "sampled"

    def __init__(self, n_features: int, n_coalitions: int, design: Design):
        self.n_features = n_features
        self.unit_cost = n_coalitions
        self.design = design

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each replicate's table, flattened, and a guess at its variance."""
        n = self.n_features
        coalitions, weights = _second_differences(n, self.unit_cost)
        role, drawn = play_shuffled(play, self.design, index, replicates, coalitions)
        n_draws, _, n_targets = drawn.shape
        guesses = weights @ drawn.swapaxes(0, 1).reshape(len(coalitions), -1)
        guesses = guesses.reshape(2, -1, n_draws, n_targets)
        guesses = without_rounding(guesses, np.abs(drawn).max(axis=1))

        # Fill the table in the order of the roles, and then give each feature the line of its role.
        by_role = np.zeros((2, n, n, n_draws, n_targets))
        by_role[:, *np.triu_indices(n, 1)] = guesses
        by_role = _as_tables(by_role + by_role.swapaxes(1, 2))
        tables = by_role[:, role[:, :, None], role[:, None], np.arange(n_draws)[:, None, None]]
        tables = tables.reshape(2, len(index), len(replicates), n * n, n_targets)
        return tables.mean(axis=0), tables.var(axis=0)


class ExactPairs:
    """Each replicate gives the exact table against its own part of the background.

    It serves the plays of an ``OutputGame`` whose output is the raw score of trees or of a linear
    model.
    """

    name = "exact"

    def __init__(
        self, parts: Sequence[PairIndices], n_features: int, fallback: Callable[[], Solver]
    ):
        self.parts = parts
        self.fallback = fallback
        self.design: Design = NOTHING_DRAWN if len(parts) == 1 else Replicates(len(parts), None)
        # Nothing is drawn; this sets the rows in a piece.
        n_rows = max(1, min(BLOCK_ROWS * len(parts), 4 * BATCH_CELLS // n_features**2))
        self.unit_cost = PIECE_EVALS // n_rows

    def estimate(
        self, play: Any, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each replicate's table, flattened, which has no variance."""
        by_batch = []
        for batch in batches(len(index), play.fast.shortcut.batch_rows):
            inputs = play.fast.inputs(index[batch])
            by_score = np.stack([_as_tables(self.parts[k](inputs)) for k in replicates], axis=1)
            by_batch.append(play.of_targets(index[batch], by_score))
        tables = np.concatenate(by_batch).reshape(
            len(index), len(replicates), -1, play.full.shape[1]
        )
        return tables, np.zeros_like(tables)
