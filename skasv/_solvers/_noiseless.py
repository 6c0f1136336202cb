"""Solvers for a game that gives v(S) itself, and not random draws of it.

A second evaluation of a coalition would tell nothing new. So if the ordering allows few enough
coalitions, each is evaluated once, and the values are exact. Otherwise some orders are drawn, and
they are all that the standard errors come from.

Every row follows the same orders. Rows that agree in their first features then get equal values for
them, and the game can take many rows through a coalition at once.
"""

import numpy as np

from .._games._evaluation import coalition_values, credits
from .._games._protocol import Play
from .._utils._noise import balanced_uniforms, derive
from ..ordering._lattice import Lattice
from ..ordering._orders import Orders
from ._designs import NOTHING_DRAWN, Design, Replicates
from ._exact import weigh_steps


def unused_noise(play: Play, *shape: int) -> np.ndarray:
    """Return noise of the given leading shape, for a play that will not look at it."""
    return np.broadcast_to(0.5, (*shape, play.n_noise))


class EveryCoalitionSolver:
    """Evaluate each valid coalition once, and apply the exact weights of Eq. 10."""

    name = "exact"
    design: Design = NOTHING_DRAWN

    def __init__(self, lattice: Lattice):
        self.lattice = lattice
        self.unit_cost = max(1, len(lattice.coalitions) - 2)

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        coalitions = self.lattice.coalitions
        noise = unused_noise(play, len(play.full), 1, 1)
        by_coalition = coalition_values(play, coalitions[:, None], noise, index=index)
        values = weigh_steps(self.lattice, by_coalition.reshape(len(coalitions), -1))
        estimates = np.moveaxis(values.reshape(-1, *by_coalition.shape[1:]), 0, 2)
        return estimates, np.zeros_like(estimates[:, :, 0])


class SharedOrdersSolver:
    """Take every row along the same orders. A replicate is an order and its mirror image.

    The orders depend on the ordering and the seed alone. Two orderings turn the same random numbers
    into their orders, which are thus as alike as the orderings allow.
    """

    name = "permutation"

    def __init__(self, orders: Orders, n_orders: int, seed: int):
        n_features = orders.n_features
        per_replicate = min(n_orders, 2)
        n_replicates = n_orders // per_replicate
        keys = derive(derive(np.zeros(1, dtype=np.uint64), seed), np.arange(n_replicates))
        noise = balanced_uniforms(keys, per_replicate, n_features).reshape(-1, n_features)
        positions = orders.draw(noise, derive(~keys[:, None], np.arange(per_replicate)).ravel())
        self.positions = positions.reshape(n_replicates, per_replicate, n_features)
        # No row stops early, since it would then have other orders than the rest.
        self.design: Design = Replicates(n_replicates, None, first_stop=n_replicates)
        # With no draws to hold, a piece has room for four times the evaluations. It then takes all
        # replicates at once, and the game evaluates the coalitions that they share only once.
        self.unit_cost = max(1, per_replicate * (n_features - 1) // 4)

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        positions = self.positions[replicates].reshape(-1, self.positions.shape[2])
        by_order = credits(
            play, positions, unused_noise(play, len(index), len(positions)), index=index
        )
        by_order = by_order.reshape(len(index), len(replicates), -1, *by_order.shape[2:])
        estimates = by_order.mean(axis=2)
        return estimates, np.zeros_like(estimates[:, :, 0])
