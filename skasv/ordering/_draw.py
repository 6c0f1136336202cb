"""Uniform draws of the orders that respect a partial order."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._noise import derive, uniforms
from ._gibbs import GibbsOrders
from ._lattice import Lattice, count_lattice, walk

MAX_COUNTED = 50_000


class UniformOrders:
    """Split the order into series and parallel parts, and count or sample what is left.

    Every feature gets a uniform time. From the smallest part outward, a part's times are dealt
    again among its own members so that they respect the part. Parallel parts need nothing: their
    times already interleave uniformly.
    """

    def __init__(self, before: np.ndarray):
        self.parts: list[tuple[np.ndarray, np.ndarray | Lattice | GibbsOrders]] = []
        pending = [np.arange(len(before))]
        while pending:
            members = pending.pop()
            inner = before[np.ix_(members, members)]
            if not inner.any():
                continue
            related = inner | inner.T
            n_pieces, piece = connected_components(related, directed=False)
            if n_pieces == 1:
                n_pieces, piece = connected_components(~related, directed=False)
                if n_pieces == 1:
                    lattice = count_lattice(inner, MAX_COUNTED)
                    self.parts.append((members, lattice or GibbsOrders(inner)))
                    continue
                n_earlier = (inner & (piece[:, None] != piece)).sum(axis=0)
                self.parts.append((members, n_earlier))
            pending.extend(members[piece == k] for k in range(n_pieces))
        self.parts.reverse()

    def __call__(self, noise: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return each feature's position in one order per row of uniform ``noise``."""
        times = noise.copy()
        for salt, (members, rule) in enumerate(self.parts):
            own = times[:, members]
            if isinstance(rule, Lattice):
                sequence = walk(rule, uniforms(derive(keys, salt), len(members)))
            elif isinstance(rule, GibbsOrders):
                sequence = rule(derive(keys, salt))
            else:
                sequence = np.argsort(rule + own, axis=1)
            # Equal times would let a later sort swap a cause with its effect.
            dealt = np.sort(own, axis=1) + np.arange(len(members)) * 2.0**-42
            np.put_along_axis(times, members[sequence], dealt, axis=1)
        return np.argsort(np.argsort(times, axis=1), axis=1)
