"""Draw nearly uniform linear extensions (valid orders) of a partial order, by Gibbs sampling.

This is the last resort of ``_draw``, for a part of an ordering that has no series or parallel
decomposition, and too many valid coalitions to count. Throughout, ``before[i, j]`` says that
feature i precedes feature j, and is transitively closed. A *sweep* updates every feature once.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._utils._noise import derive, uniforms

MAX_SWEEPS = 5000  # every drawn order pays for all the sweeps, so past this we warn and go on
MAX_UPDATES = 10**6  # of single features in one draw, so that the widest orders take seconds
N_TRIAL_CHAINS = 4  # pairs of chains, so that one lucky meeting does not set the number of sweeps
# Two chains have met, and give nearly the same order, once their coordinates differ on average by
# less than this share of 1 / n, the usual distance between neighbours.
MET_WITHIN = 0.1
RESPACE_EVERY = 8  # sweeps; the sort that it takes costs as much as several of them


def direct_links(before: np.ndarray) -> np.ndarray:
    """Return the transitive reduction: a mask of the pairs that have nothing between them."""
    closure = before.astype(np.float32)
    return before & (closure @ closure == 0)


class GibbsOrders:
    """Gibbs sampling of a point in [0, 1]^n whose coordinates respect the order.

    Sorting a uniform point of that order polytope gives a uniform order (Stanley, 1986). The
    update is monotone, so chains started at all zeros and at all ones enclose an exact draw (Propp
    and Wilson, 1996). The number of sweeps is the number that those two chains take to meet.

    Attributes
    ----------
    moves : list of tuple
        Each has nodes that can be updated at once, their parents and their children.
    start : ndarray of shape (size,)
        A valid point, evenly spaced by the number of ancestors, from which every draw starts.
    n_sweeps : int
        The sweeps for each draw.
    proved : bool
        Whether the trial chains met within the limit. If not, draws are valid but may be biased.
    """

    def __init__(self, before: np.ndarray):
        self.size = len(before)
        covers = direct_links(before)
        # Colour the graph greedily: each node takes the first colour that no neighbour has.
        colour = np.full(self.size, -1)
        for node, neighbours in enumerate(covers | covers.T):
            colour[node] = np.setdiff1d(np.arange(self.size + 1), colour[neighbours])[0]
        # Nodes of one colour are not neighbours, so they can move at once. Those with about as many
        # neighbours do, since their lists are padded to one length. Two extra rows of the state
        # hold the bounds 0 and 1.
        magnitude = np.log2(1 + (covers | covers.T).sum(axis=1)) // 2
        move = np.unique(np.c_[colour, magnitude], axis=0, return_inverse=True)[1].ravel()
        self.moves = []
        for nodes in (np.flatnonzero(move == number) for number in range(move.max() + 1)):
            parents = _neighbours(covers.T[nodes], self.size)
            children = _neighbours(covers[nodes], self.size + 1)
            self.moves.append((nodes, parents, children))
        self.start = (np.argsort(np.argsort(before.sum(axis=0))) + 0.5) / self.size
        max_sweeps = min(MAX_SWEEPS, MAX_UPDATES // self.size)
        self.n_sweeps = self._sweeps_to_forget_start(max_sweeps)
        self.proved = self.n_sweeps < max_sweeps
        if not self.proved:
            warnings.warn(
                f"A part of causal_ordering with {self.size} features is so deep or dense that "
                f"{max_sweeps} Markov chain sweeps do not prove its sampled orders uniform. They "
                "are all valid. Layers, or groups that merge features, give exact draws.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def _state(self, points: np.ndarray) -> np.ndarray:
        """Return points of shape (size, n_chains) with two more rows, for the bounds 0 and 1."""
        return np.vstack([points, np.zeros_like(points[:1]), np.ones_like(points[:1])])

    def _sweep(self, state: np.ndarray, noise: np.ndarray) -> None:
        """Draw each node anew, uniformly between its latest parent and its earliest child."""
        for nodes, parents, children in self.moves:
            low = state[parents].max(axis=0)
            high = state[children].min(axis=0)
            state[nodes] = low + noise[nodes] * (high - low)

    def _sweeps_to_forget_start(self, max_sweeps: int) -> int:
        """Return the sweeps after which chains from the two extremes meet, or ``max_sweeps``."""
        n_chains = N_TRIAL_CHAINS
        rng = np.random.default_rng(0)
        # The first half start at 0 and the second at 1. Each pair shares its random numbers.
        state = self._state(np.tile(np.repeat([0.0, 1.0], n_chains), (self.size, 1)))
        for sweep in range(1, max_sweeps):
            self._sweep(state, np.tile(rng.random((self.size, n_chains)), 2))
            if (state[:, n_chains:] - state[:, :n_chains]).sum() < MET_WITHIN * n_chains:
                return sweep
        return max_sweeps

    def __call__(self, keys: np.ndarray) -> np.ndarray:
        """Return one order for each random seed in ``keys``, as nodes of shape (n_keys, size)."""
        state = self._state(np.tile(self.start[:, None], len(keys)))
        points = state[: self.size]  # a view
        for sweep in range(self.n_sweeps):
            self._sweep(state, uniforms(derive(keys, sweep), self.size).T)
            if not self.proved and sweep % RESPACE_EVERY == 0:
                # Redrawing the spacings, given the order, frees crowded layers. It is not
                # monotone, so it is used only where the trial chains failed to meet anyway.
                fresh = np.sort(uniforms(derive(keys, MAX_SWEEPS + sweep), self.size)).T
                np.put_along_axis(points, np.argsort(points, axis=0), fresh, axis=0)
        return np.argsort(points, axis=0).T


def _neighbours(adjacent: np.ndarray, bound: int) -> np.ndarray:
    """Return each row's neighbours, as an array of shape (most neighbours, n_rows).

    Shorter lists are filled with ``bound``, the position of the constant 0 or 1 in the state.
    """
    n_most = max(1, adjacent.sum(axis=1).max())
    first = np.argsort(~adjacent, axis=1)[:, :n_most]
    return np.where(np.take_along_axis(adjacent, first, axis=1), first, bound).T
