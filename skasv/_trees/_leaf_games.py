"""Exact marginal ASVs of a sum of trees, for any ordering whose weights can be counted.

Each leaf is a game among the few features F on its path. With the features T of F known,

    v(T) = value * [the row passes the splits on T] * q(T),

where q(T) is the share of background rows that pass the splits on the rest of F. The background's
patterns are counted once, as in the woodelf-explainer package, so a row's cost does not depend on
its size. Eq. 10 for this game needs only the chance that, of F, just T comes before feature i.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..ordering._lattice import count_lattice
from ..ordering._orders import Orders, ValidOrders
from . import _leaf_kernels as kernels
from ._read import Ensemble

# The work doubles with each feature on a path. Past these limits, sampling is the better choice.
MAX_PATH_FEATURES = 20
MAX_SUBSETS = 2**25  # of all leaves together: 256 MB
MAX_COUNTING_STEPS = 2**34  # background rows times leaves: about half a minute, once
MAX_WEIGHTS = 2**25  # 256 MB
MAX_WEIGHING_STEPS = 2**32  # a few seconds at worst, once
MAX_LATTICE_CELLS = 2**24  # coalitions times features


def count_background(
    trees: Ensemble,
    feature_of_input: np.ndarray,
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
    n_rows: int,
) -> dict[str, np.ndarray] | None:
    """Return the share of each pattern that occurs in each leaf, or None for trees too large.

    ``blocks`` yields the background's inputs with their weights, which sum to one in all.
    """
    visits, paths = _paths(trees, feature_of_input)
    lengths = (paths >= 0).sum(axis=1)
    starts = np.r_[0, np.cumsum(2**lengths)]
    if not len(paths) or starts[-1] > MAX_SUBSETS or len(paths) * n_rows > MAX_COUNTING_STEPS:
        return None
    totals, arrays = np.zeros(starts[-1]), (trees["nodes"], trees["members"], visits, lengths)
    for inputs, weights in blocks:
        kernels.count_patterns(*arrays, np.ascontiguousarray(inputs.T, float), weights, totals)
    found = np.flatnonzero(totals)
    first_pattern = np.searchsorted(found, starts)
    patterns = found - np.repeat(starts[:-1], np.diff(first_pattern))
    return {
        "first_pattern": first_pattern,
        "patterns": patterns.astype(np.uint32),
        "shares": totals[found],
    }


def _paths(trees: Ensemble, feature_of_input: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    longest = min(MAX_PATH_FEATURES, len(np.unique(feature_of_input)))
    return kernels.list_paths(trees["nodes"], trees["roots"], feature_of_input, longest)


class TwinLattice(NamedTuple):
    """An ordering's coalitions, told apart only by how many of each class of twins they hold.

    Twins have the same causes and effects, so orders treat them alike. This is what makes a layer
    of 100 features countable. ``flows[s, c]`` is the weight of the orders that pass through state
    s and then add a member of class c.
    """

    class_of: np.ndarray
    sizes: np.ndarray
    counts: np.ndarray
    flows: np.ndarray

    @classmethod
    def of(cls, orders: Orders) -> Self | None:
        most, class_of = MAX_LATTICE_CELLS // orders.n_features, np.arange(orders.n_features)
        if isinstance(orders, ValidOrders):
            relatives = np.packbits(np.hstack([orders.before, orders.before.T]), axis=1)
            class_of = np.unique(relatives, axis=0, return_inverse=True)[1].ravel()
            in_line = np.triu(class_of[:, None] == class_of, 1)  # one order of twins stands for all
            lattice = count_lattice(orders.before | in_line, most)
        else:
            lattice = orders.lattice(most)
        if lattice is None:
            return None
        sizes = np.bincount(class_of)
        by_class = lattice.coalitions[:, np.argsort(class_of, kind="stable")]
        counts = np.add.reduceat(by_class, np.cumsum(sizes) - sizes, axis=1, dtype=np.int32)
        flows = np.zeros(counts.shape)
        np.add.at(flows, (lattice.source, class_of[lattice.feature]), lattice.weight)
        return cls(class_of, sizes, np.ascontiguousarray(counts), flows)

    def precedes(self) -> np.ndarray:
        """Mark [a, b] if every order has all of class a before any of class b."""
        lacks, holds = self.counts < self.sizes, self.counts > 0
        return np.asarray(lacks.T.astype(np.float32) @ holds.astype(np.float32) == 0)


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
        if (lattice := TwinLattice.of(orders)) is None:
            return None
        visits, paths = _paths(trees, feature_of_input)
        classes = np.where(paths >= 0, lattice.class_of[paths], len(lattice.sizes))
        old_bits = np.argsort(classes, axis=1, kind="stable")
        weighed = weigh_paths(np.take_along_axis(classes, old_bits, axis=1), lattice)
        if weighed is None:
            return None
        lengths, old_bits = (paths >= 0).sum(axis=1), old_bits.astype(np.int8)
        counted = background["first_pattern"], background["patterns"], background["shares"]
        reach = kernels.spread_background(lengths, old_bits, *counted)
        features = np.take_along_axis(paths, old_bits, axis=1)
        effects = _effects(features, lattice)
        arrays = (
            *(trees["nodes"], trees["members"], trees["values"], trees["first_score"]),
            *(visits, lengths, features),
            *(old_bits, effects, *weighed, reach),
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
    classes, precedes = lattice.class_of[paths], lattice.precedes()
    effects = np.tile(1 << np.arange(paths.shape[1], dtype=np.int32), (len(paths), 1))
    for j in range(paths.shape[1]):
        effects |= precedes[classes, classes[:, j, None]].astype(np.int32) << j
    return effects


def weigh_paths(classes: np.ndarray, lattice: TwinLattice) -> tuple[np.ndarray, np.ndarray] | None:
    """Return where each leaf's table of weights starts, and the tables; like paths share one."""
    as_bytes = np.ascontiguousarray(classes).view(f"V{classes.itemsize * classes.shape[1]}")
    _, first, kind = np.unique(as_bytes.ravel(), return_index=True, return_inverse=True)
    classes = classes[first]
    lengths = (classes < len(lattice.sizes)).sum(axis=1)
    starts = np.r_[0, np.cumsum(lengths * 2**lengths)]
    n_in_doubt = (np.r_[lattice.sizes, 0][classes] > 1).sum(axis=1)
    n_steps = len(lattice.counts) * (lengths * 2.0**n_in_doubt).sum()
    if starts[-1] > MAX_WEIGHTS or n_steps > MAX_WEIGHING_STEPS:
        return None
    weights = np.zeros(starts[-1])
    for path, length, start, stop in zip(classes, lengths, starts, starts[1:], strict=False):
        table = weights[start:stop].reshape(2**length, length)
        kernels.weigh_subsets(path[:length], *lattice[1:], table)
    return starts[kind], weights
