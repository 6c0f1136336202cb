"""Eq. 10 as an average over orders that are drawn from w, each row having its own."""

import numpy as np

from .._games._evaluation import credits, empty_draws
from .._games._protocol import Play
from .._utils._noise import derive
from ..ordering._orders import Orders
from ._designs import Design


class PermutationSolver:
    """Reveal the features along sampled orders, and credit each with the change it makes.

    An order keeps one draw of noise from start to end, so most of that noise cancels in the
    differences. Orders come in mirrored pairs, which cancels pairwise interactions. A replicate has
    ``n_orders`` of them. With ``draw_empty``, v(none) comes from their noise too.
    """

    name = "permutation"

    def __init__(self, orders: Orders, design: Design, n_orders: int, draw_empty: bool):
        self.orders = orders
        self.design = design
        self.n_orders = n_orders
        # Orders that start from one background row also have one draw of v(none).
        self.n_empty_draws = draw_empty * (1 if design.shares_draw else n_orders)
        self.unit_cost = max(1, n_orders * (orders.n_features - 1) + self.n_empty_draws)

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each replicate's estimate of the values, and its note for the design."""
        n_features = self.orders.n_features
        n_noise = play.n_noise
        row_keys = play.keys[index]
        noise = self.design.noise(row_keys, replicates, self.n_orders, n_noise + n_features)
        order_numbers = (replicates[:, None] * self.n_orders + np.arange(self.n_orders)).ravel()
        order_keys = derive(~row_keys[:, None], order_numbers).ravel()
        positions = self.orders.draw(noise[..., n_noise:].reshape(-1, n_features), order_keys)

        # From here on, each pair of a row and a replicate is one case.
        case = index.repeat(len(replicates))
        positions = positions.reshape(len(case), self.n_orders, n_features)
        noise = noise[..., :n_noise].reshape(len(case), self.n_orders, n_noise)
        empty = play.empty[case, None]
        if self.n_empty_draws:
            empty = empty_draws(play, case, noise[:, : self.n_empty_draws], n_features)
        by_order = credits(play, positions, noise, index=case, empty=empty)

        by_order = by_order.reshape(len(index), len(replicates), *by_order.shape[1:])
        if self.design.shares_draw:
            return by_order.mean(axis=2), by_order.var(axis=2)
        misses = (empty - play.empty[case, None]).mean(axis=1)
        return by_order.mean(axis=2), misses.reshape(len(index), len(replicates), -1)
