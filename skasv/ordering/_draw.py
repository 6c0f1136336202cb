"""Uniform draws of the orders that respect a partial order.

Layers and trees fall apart into parts that follow one another (in *series*) or are unrelated (in
*parallel*), and these are drawn by sorting random numbers. A tangled part, which splits in neither
way, is drawn from its exact counts if it is small enough, and by a Markov chain otherwise.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._utils._noise import derive, uniforms
from ._gibbs import GibbsOrders, direct_links
from ._lattice import Lattice, count_lattice, walk

MAX_COUNTED = 50_000  # coalitions; counting more costs more time and memory than a Markov chain
TIE_BREAK = 2.0**-42  # times 1,024 members, still only the 2**-32 between two values of the noise


class UniformOrders:
    """Split the order into series and parallel parts, and count or sample what is left.

    Every feature gets a uniform time. From the smallest part outward, a part's times are dealt
    again among its own members so that they respect the part. Parallel parts need nothing: their
    times already interleave uniformly.
    """

    def __init__(self, before: np.ndarray):
        # Each part's members, and how they are ordered: by their layers, a lattice or a chain.
        self.parts: list[tuple[np.ndarray, np.ndarray | Lattice | GibbsOrders]] = []
        covers = sparse.csr_array(direct_links(before))
        pending = [np.argsort(before.sum(axis=0), kind="stable")]  # parts stay in a valid order
        while pending:
            members = pending.pop()
            n_pieces, piece = connected_components(covers[members][:, members], directed=False)
            if n_pieces == 1 and len(members) > 1:
                inner = before[members][:, members]
                piece = _series_pieces(inner)
                if not piece.any():
                    lattice = count_lattice(inner, MAX_COUNTED)
                    self.parts.append((members, lattice or GibbsOrders(inner)))
                    continue
                self.parts.append((members, piece))
            pending.extend(members[piece == k] for k in np.flatnonzero(np.bincount(piece) > 1))
        self.parts.reverse()

    def __call__(self, noise: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return each feature's position in one order per row of uniform ``noise``."""
        times = noise.copy()
        for salt, (members, rule) in enumerate(self.parts):
            their_times = times[:, members]
            if isinstance(rule, Lattice):
                sequence = walk(rule, uniforms(derive(keys, salt), len(members)))
            elif isinstance(rule, GibbsOrders):
                sequence = rule(derive(keys, salt))
            else:
                sequence = np.lexsort((their_times, np.broadcast_to(rule, their_times.shape)))
            # Equal times would let a later sort swap a cause with its effect.
            dealt = np.sort(their_times, axis=1) + np.arange(len(members)) * TIE_BREAK
            np.put_along_axis(times, members[sequence], dealt, axis=1)
        return np.argsort(np.argsort(times, axis=1), axis=1)


def layers_of(before: np.ndarray) -> np.ndarray:
    """Number the finest layers whose features all precede those of every later one."""
    valid = np.argsort(before.sum(axis=0), kind="stable")
    return _series_pieces(before[valid][:, valid])[np.argsort(valid)]


def _series_pieces(before: np.ndarray) -> np.ndarray:
    """Number the runs, of features in a valid order, that wholly precede all later features."""
    last_unrelated = len(before) - 1 - before[:, ::-1].argmin(axis=1)
    ends = np.maximum.accumulate(last_unrelated) == np.arange(len(before))
    return np.cumsum(ends) - ends
