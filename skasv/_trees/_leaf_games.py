"""Exact marginal ASVs of a sum of trees, for any ordering whose weights can be counted.

Each leaf is a game among the few features F on its path. With the features T of F known,

    v(T) = value * [the row passes the splits on T] * q(T),

where q(T) is the share of background rows that pass the splits on the rest of F. The background's
patterns are counted once, as in the woodelf-explainer package, so a row's cost does not depend on
its size. Eq. 10 for this game needs only the chance that, of F, just T comes before feature i.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..ordering._orders import Orders
from . import _leaf_kernels as kernels
from ._path_weights import TwinLattice, weigh_paths
from ._read import Ensemble

# The work doubles with each feature on a path. Past these limits, sampling is the better choice.
MAX_PATH_FEATURES = 20
MAX_SUBSETS = 2**25  # of all leaves together: 256 MB
MAX_COUNTING_STEPS = 2**34  # background rows times leaves: about half a minute, once


def count_background(
    trees: Ensemble,
    feature_of_input: np.ndarray,
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
    n_rows: int,
) -> dict[str, np.ndarray] | None:
    """Return the share of each pattern that occurs in each leaf, or None for trees too large.

    ``blocks`` yields the background's inputs with their weights, which sum to one in all.
    """
    visits, paths = list_paths(trees, feature_of_input)
    lengths = (paths >= 0).sum(axis=1)
    starts = np.r_[0, np.cumsum(2**lengths)]
    if not len(paths) or starts[-1] > MAX_SUBSETS or len(paths) * n_rows > MAX_COUNTING_STEPS:
        return None
    totals = np.zeros(starts[-1])
    arrays = (trees["nodes"], trees["members"], visits, lengths)
    for inputs, weights in blocks:
        kernels.count_patterns(*arrays, np.ascontiguousarray(inputs.T, float), weights, totals)
    occurring = np.flatnonzero(totals)
    first_pattern = np.searchsorted(occurring, starts)
    patterns = occurring - np.repeat(starts[:-1], np.diff(first_pattern))
    return {
        "first_pattern": first_pattern,
        "patterns": patterns.astype(np.uint32),
        "shares": totals[occurring],
    }


def list_paths(trees: Ensemble, feature_of_input: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the visits of a walk through all trees, and the features on each leaf's path."""
    longest = min(MAX_PATH_FEATURES, len(np.unique(feature_of_input)))
    return kernels.list_paths(trees["nodes"], trees["roots"], feature_of_input, longest)


@dataclass(frozen=True)
class LeafGames:
    """All the leaves' games under one ordering. ``arrays`` start ``sum_leaf_values``' arguments."""

    arrays: Any
    n_features: int
    n_scores: int
    n_levels: int
    longest: int

    @classmethod
    def plan(
        cls,
        trees: Ensemble,
        feature_of_input: np.ndarray,
        background: dict[str, np.ndarray],
        orders: Orders,
    ) -> Self | None:
        """Return None if the ordering's weights cannot be counted in reasonable time."""
        visits, paths = list_paths(trees, feature_of_input)
        if (weighed := weigh_paths(paths, orders)) is None:
            return None
        lengths = (paths >= 0).sum(axis=1)
        old_bits = weighed.order.astype(np.int8)
        features = np.take_along_axis(paths, old_bits, axis=1)
        counted = background["first_pattern"], background["patterns"], background["shares"]
        arrays = (
            trees["nodes"],
            trees["members"],
            trees["values"],
            trees["first_score"],
            visits,
            lengths,
            features,
            old_bits,
            _effects(features, weighed.lattice),
            weighed.starts,
            weighed.weights,
            kernels.spread_background(lengths, old_bits, *counted),
        )
        n_scores = trees["first_score"][-1] + trees["values"].shape[1]
        return cls(arrays, orders.n_features, n_scores, visits[:, 2].max() + 2, lengths.max())

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return the values of rows of inputs, of shape (n_rows, n_features, n_scores)."""
        values = np.zeros((self.n_scores, len(inputs), self.n_features))
        patterns = np.zeros((self.n_levels, len(inputs)), dtype=np.uint32)
        solved_at = np.full(2**self.longest, -1, dtype=np.int32)
        scratch = patterns, solved_at, np.empty((len(inputs), self.longest))
        by_input = np.ascontiguousarray(inputs.T, dtype=float)
        kernels.sum_leaf_values(*self.arrays, by_input, *scratch, values)
        return np.moveaxis(values, 0, 2)


def _effects(paths: np.ndarray, lattice: TwinLattice) -> np.ndarray:
    """For each feature on each path, return its bit and those of the features that must follow."""
    classes = lattice.class_of[paths]
    precedes = lattice.precedes()
    effects = np.tile(1 << np.arange(paths.shape[1], dtype=np.int32), (len(paths), 1))
    for j in range(paths.shape[1]):
        effects |= precedes[classes, classes[:, j, None]].astype(np.int32) << j
    return effects
