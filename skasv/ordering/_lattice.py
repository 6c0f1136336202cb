"""The coalitions that valid orders pass through, and the exact weight of each step (Eq. 10).

Each prefix of a valid order is a *valid coalition*, which holds all the ancestors of its members.
These coalitions form a lattice, and an order is a path through it, from the empty one to the full
one. There are far fewer coalitions than orders, so Eq. 10 is summed over the lattice's steps.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Lattice:
    """Coalitions by increasing size, joined by steps that add one feature.

    Step ``k`` adds ``feature[k]`` to coalition ``source[k]`` and gives ``target[k]``.
    ``weight[k]`` is the total w of the orders that take it. Steps are sorted by source.
    """

    coalitions: np.ndarray
    source: np.ndarray
    target: np.ndarray
    feature: np.ndarray
    weight: np.ndarray

    def visit_probability(self) -> np.ndarray:
        """Return the chance that an order passes through each coalition."""
        probability = np.bincount(self.source, self.weight, minlength=len(self.coalitions))
        probability[-1] = 1.0
        return probability


def count_lattice(before: np.ndarray, max_coalitions: int) -> Lattice | None:
    """Weigh all orders that respect ``before`` equally; give None past ``max_coalitions``.

    ``before[i, j]`` says that i precedes j, and is transitively closed. Orders are the paths
    through the lattice of down-sets, counted as in De Loof, De Meyer and De Baets (2006).
    """
    n_features = len(before)
    ancestors = before.astype(np.float32)
    n_ancestors = before.sum(axis=0)
    # A coalition is identified by the XOR of its members' random tags (Zobrist hashing).
    tags = np.random.default_rng(0).integers(2**63, size=n_features)
    levels = [np.zeros((1, n_features), dtype=bool)]  # the coalitions of each size
    ids = np.zeros(1, dtype=np.int64)
    steps = []
    total = 1
    for size in range(n_features):
        members = levels[-1]
        free = ~members & (members.astype(np.float32) @ ancestors == n_ancestors)
        n_free = free.sum(axis=1)
        # Two lower bounds on what is still to come refuse before anything large is built.
        if max(2 ** int(n_free.max()) - 1, n_free.sum() // (size + 1)) > max_coalitions - total:
            return None
        source, feature = np.nonzero(free)
        ids, first, target = np.unique(
            ids[source] ^ tags[feature], return_index=True, return_inverse=True
        )
        total += len(ids)
        if total > max_coalitions:
            return None
        grown = members[source[first]]
        grown[np.arange(len(ids)), feature[first]] = True
        levels.append(grown)
        steps.append((source, target, feature))

    # The chance of a step is the share of its source's completions that go through its target.
    chances = []
    completions: np.ndarray = np.ones(1)
    for source, target, _ in reversed(steps):
        through = completions[target]
        completions = np.bincount(source, through)
        chances.append(through / completions[source])
        completions = completions / completions.max()  # the counts themselves overflow

    # Its weight is that chance, times the chance of reaching its source.
    weights = []
    reached: np.ndarray = np.ones(1)
    for (source, target, _), chance in zip(steps, reversed(chances), strict=True):
        weights.append(reached[source] * chance)
        reached = np.bincount(target, weights[-1])

    starts = np.cumsum([0] + [len(level) for level in levels])
    return Lattice(
        coalitions=np.concatenate(levels),
        source=np.concatenate([step[0] + starts[k] for k, step in enumerate(steps)]),
        target=np.concatenate([step[1] + starts[k + 1] for k, step in enumerate(steps)]),
        feature=np.concatenate([step[2] for step in steps]),
        weight=np.concatenate(weights),
    )


def list_lattice(positions: np.ndarray, weights: np.ndarray) -> Lattice:
    """Build the lattice of listed orders, given as each feature's position in each order."""
    n_orders, n_features = positions.shape
    levels = []
    path = []  # for each size, the number of the coalition that each order has reached
    start = 0
    for size in range(n_features + 1):
        level, index = np.unique(positions < size, axis=0, return_inverse=True)
        levels.append(level)
        path.append(index.reshape(n_orders) + start)
        start += len(level)
    source = np.concatenate(path[:-1])
    by_source = np.argsort(source, kind="stable")
    return Lattice(
        coalitions=np.concatenate(levels),
        source=source[by_source],
        target=np.concatenate(path[1:])[by_source],
        feature=np.argsort(positions, axis=1).T.ravel()[by_source],
        weight=np.tile(weights, n_features)[by_source],
    )


def merge_lattices(lattices: list[Lattice], weights: np.ndarray) -> Lattice:
    """Build the lattice of a weighted average of orderings. Shared coalitions are listed once."""
    every = np.concatenate([lattice.coalitions for lattice in lattices])
    _, first, copy_of = np.unique(
        np.packbits(every, axis=1), axis=0, return_index=True, return_inverse=True
    )
    by_size = np.argsort(every[first].sum(axis=1), kind="stable")
    number = np.argsort(by_size)[copy_of.ravel()]
    starts = np.cumsum([0] + [len(lattice.coalitions) for lattice in lattices])
    steps = [
        (number[part.source + start], number[part.target + start], part.feature, part.weight * w)
        for part, start, w in zip(lattices, starts, weights, strict=False)
    ]
    source, target, feature, weight = map(np.concatenate, zip(*steps, strict=True))
    # A step that several orderings take is listed once, with the sum of its weights.
    _, kept, same = np.unique(
        source * every.shape[1] + feature, return_index=True, return_inverse=True
    )
    return Lattice(
        every[first[by_size]], source[kept], target[kept], feature[kept], np.bincount(same, weight)
    )


def walk(lattice: Lattice, noise: np.ndarray) -> np.ndarray:
    """Draw one order, as a sequence of features, from each row of uniform ``noise``."""
    chance = lattice.weight / lattice.visit_probability()[lattice.source]
    # Each coalition's chances sum to one, so those of coalition c fill (c, c + 1].
    cumulative = np.cumsum(chance)
    first = np.searchsorted(lattice.source, np.arange(len(lattice.coalitions)))
    at = np.zeros(len(noise), dtype=np.intp)
    sequence = np.empty(noise.shape, dtype=np.intp)
    for size in range(noise.shape[1]):
        step = np.searchsorted(cumulative, at + noise[:, size]).clip(first[at], first[at + 1] - 1)
        sequence[:, size] = lattice.feature[step]
        at = lattice.target[step]
    return sequence
