"""Eq. 10 as an average over orders drawn from w."""

import numpy as np

from .._games._protocol import Play
from .._utils._noise import derive
from ..ordering._orders import Orders
from ._designs import Design


class PermutationSolver:
    """Reveal the features along sampled orders, and credit each with the change it makes.

    An order keeps one draw of noise from start to end, so most of that noise cancels in the
    differences. Orders come in mirrored pairs, which cancels pairwise interactions. With
    ``same_draws`` v(none) comes from that noise too.
    """

    name = "permutation"

    def __init__(self, orders: Orders, design: Design, n_paths: int, same_draws: bool):
        self.orders, self.design, self.n_paths = orders, design, n_paths
        self.n_starts = same_draws * (1 if design.shares_draw else n_paths)
        self.unit_cost = max(1, n_paths * (orders.n_features - 1) + self.n_starts)

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each replicate's estimate of the values, and its note for the design."""
        n_features, n_noise = self.orders.n_features, play.n_noise
        shape = (len(index), len(replicates), self.n_paths)
        noise = self.design.noise(play.keys[index], replicates, self.n_paths, n_noise + n_features)
        path_numbers = (replicates[:, None] * self.n_paths + np.arange(self.n_paths)).ravel()
        keys = derive(~play.keys[index, None], path_numbers).ravel()
        positions = self.orders.draw(noise[..., n_noise:].reshape(-1, n_features), keys)

        empty = play.empty[index, None, None]
        worth = np.empty((*shape, n_features + 1, empty.shape[-1]))
        worth[..., 0, :], worth[..., -1, :] = empty, play.full[index, None, None]
        if self.n_starts:
            start_noise = noise[:, :, : self.n_starts, :n_noise].reshape(len(index), -1, n_noise)
            starts = play.at(index, np.zeros((len(index), n_features), dtype=bool), start_noise)
            worth[..., 0, :] = starts.reshape(*shape[:2], self.n_starts, -1)
        row_of_path = np.repeat(index, len(replicates) * self.n_paths)
        inner = play.along(row_of_path, positions, noise[..., :n_noise].reshape(-1, 1, n_noise))
        worth[..., 1:-1, :] = inner.reshape(*shape, n_features - 1, empty.shape[-1])

        changes = np.diff(worth, axis=3).reshape(-1, empty.shape[-1])
        first_step = np.arange(len(positions))[:, None] * n_features
        credits = changes[(positions + first_step).ravel()].reshape(*shape, n_features, -1)
        if self.design.shares_draw:
            return credits.mean(axis=2), credits.var(axis=2)
        return credits.mean(axis=2), (worth[..., 0, :] - empty).mean(axis=2)
