"""The weights of Eq. 10 for a game among a few of the features, under an ordering of them all.

A leaf, or a symmetric tree, depends only on the features of its *path*. A feature's value in that
small game is a weighted sum of v(T) over the subsets T of the path. The weights follow from the
chance that, of the path, just T comes before the feature. They are counted on the ordering's
lattice of coalitions, and do not depend on the model or the rows.
"""

from typing import NamedTuple, Self

import numpy as np

from .._utils._compiled import compiled
from ..ordering._lattice import count_lattice
from ..ordering._orders import Orders, ValidOrders

# Past these limits, sampling is the better choice.
MAX_WEIGHTS = 2**25  # 256 MB
MAX_WEIGHING_STEPS = 2**32  # a few seconds at worst, once
MAX_LATTICE_CELLS = 2**24  # coalitions times features: 16 MB, and seconds to list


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
        most = MAX_LATTICE_CELLS // orders.n_features
        class_of = np.arange(orders.n_features)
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
        lacks = self.counts < self.sizes
        holds = self.counts > 0
        return np.asarray(lacks.T.astype(np.float32) @ holds.astype(np.float32) == 0)


class PathWeights(NamedTuple):
    """A table of shape (2**length, length) for each path; like paths share one.

    Entry [T, i] is the weight of v(T) in the value of feature i. The tables take a path's features
    in the ``order`` given here, which puts twins side by side and the padding last.
    """

    lattice: TwinLattice
    order: np.ndarray
    starts: np.ndarray  # of each path's table in ``weights``
    weights: np.ndarray


def weigh_paths(paths: np.ndarray, orders: Orders) -> PathWeights | None:
    """Weigh each row of features, where -1 is padding. Return None if that would take too long."""
    if (lattice := TwinLattice.of(orders)) is None:
        return None
    padding = len(lattice.sizes)
    classes = np.where(paths >= 0, lattice.class_of[paths], padding)
    order = np.argsort(classes, axis=1, kind="stable")
    classes = np.ascontiguousarray(np.take_along_axis(classes, order, axis=1))

    as_bytes = classes.view(f"V{classes.itemsize * classes.shape[1]}").ravel()
    _, first, table_of_path = np.unique(as_bytes, return_index=True, return_inverse=True)
    distinct = classes[first]
    lengths = (distinct < padding).sum(axis=1)
    starts = np.r_[0, np.cumsum(lengths * 2**lengths)]
    n_with_twins = (np.r_[lattice.sizes, 0][distinct] > 1).sum(axis=1)
    n_steps = len(lattice.counts) * (lengths * 2.0**n_with_twins).sum()
    if starts[-1] > MAX_WEIGHTS or n_steps > MAX_WEIGHING_STEPS:
        return None

    weights = np.zeros(starts[-1])
    for path, length, start, stop in zip(distinct, lengths, starts, starts[1:], strict=False):
        table = weights[start:stop].reshape(2**length, length)
        _weigh_subsets(path[:length], lattice.sizes, lattice.counts, lattice.flows, table)
    return PathWeights(lattice, order, starts[table_of_path], weights)


@compiled
def _weigh_subsets(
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
        n = 1
        subsets[0] = 0
        chances[0] = 1.0
        n_earlier = 0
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
                    subsets[n] = subsets[k] | 1 << i
                    n_known[n] = n_known[k] + 1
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
