"""Eq. 10 with exact weights, over every valid coalition."""

import numpy as np
from scipy import sparse

from .._games._protocol import Play
from .._utils._batches import BATCH_CELLS, batches
from ..ordering._lattice import Lattice
from ._designs import Design


def weigh_steps(lattice: Lattice, worth: np.ndarray) -> np.ndarray:
    """Eq. 10: each value is the weighted sum of v(S + i) - v(S) over the steps that add i.

    ``worth`` has one row of v(S) per coalition, and the result one row per feature.
    """
    n_steps, n_features = len(lattice.weight), lattice.coalitions.shape[1]
    weights = sparse.csc_array(
        (lattice.weight, (lattice.feature, np.arange(n_steps))), shape=(n_features, n_steps)
    )
    return sum(
        weights[:, part] @ (worth[lattice.target[part]] - worth[lattice.source[part]])
        for part in batches(n_steps, BATCH_CELLS // worth.shape[1])
    )  # type: ignore[return-value]


def _allot(probability: np.ndarray, n_slots: int) -> np.ndarray:
    """Share out slots in proportion to how often orders visit a coalition, at least one each."""
    low, high = 0.0, float(n_slots)
    for _ in range(40):  # bisection, to a part in 10**12, for the largest scale that fits
        middle = (low + high) / 2
        if np.rint(probability * middle).clip(1).sum() <= n_slots:
            low = middle
        else:
            high = middle
    return np.rint(probability * low).clip(1).astype(int)


class ExactSolver:
    """Estimate v(S) for every valid coalition, and weigh the differences.

    A replicate has ``n_slots`` slots of ``slot_size`` draws. Coalitions of one size take turns
    through the same draws, so noise that does not depend on them cancels between sizes. With
    ``same_draws`` every coalition, the empty one too, gets all of the same draws.
    """

    name = "exact"

    def __init__(
        self, lattice: Lattice, design: Design, n_slots: int, slot_size: int, same_draws: bool
    ):
        self.lattice, self.design, self.slot_size = lattice, design, slot_size
        self.played = slice(0 if same_draws else 1, -1)
        coalitions = lattice.coalitions[self.played]
        if same_draws:
            self.counts = np.full(len(coalitions), n_slots // len(coalitions))
        else:
            self.counts = _allot(lattice.visit_probability()[self.played], n_slots)
        self.coalition_of_slot = np.repeat(np.arange(len(coalitions)), self.counts)
        run = (
            self.coalition_of_slot if same_draws else coalitions.sum(axis=1)[self.coalition_of_slot]
        )
        self.turn_of_slot = np.arange(len(run)) - np.searchsorted(run, run)
        self.unit_cost = len(run) * slot_size

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each replicate's estimate of the values, and its gap in v(none)."""
        n_rows, n_units, n_slots = len(index), len(replicates), len(self.turn_of_slot)
        n_turns, n_noise = int(self.turn_of_slot.max()) + 1, play.n_noise
        noise = self.design.noise(play.keys[index], replicates, n_turns * self.slot_size, n_noise)
        noise = noise.reshape(n_rows, n_units, n_turns, self.slot_size, n_noise).swapaxes(1, 2)
        noise = noise.reshape(n_rows, n_turns, n_units * self.slot_size, n_noise)
        coalitions = self.lattice.coalitions[self.played]

        # Slot by slot, so that a batch holds few different masks.
        slot, row = np.divmod(np.arange(n_slots * n_rows), n_rows)
        drawn = np.concatenate(
            [
                play.at(
                    index[row[part]],
                    coalitions[self.coalition_of_slot[slot[part]]],
                    noise[row[part], self.turn_of_slot[slot[part]]],
                )
                for part in batches(len(slot), BATCH_CELLS // noise[0, 0].size)
            ]
        )
        slot_means = drawn.reshape(n_slots, n_rows, n_units, self.slot_size, -1).mean(axis=3)

        worth = np.empty((len(self.lattice.coalitions), *slot_means.shape[1:]))
        worth[0], worth[-1] = play.empty[index, None], play.full[index, None]
        sums = np.add.reduceat(slot_means, np.cumsum(self.counts) - self.counts)
        worth[self.played] = sums / self.counts[:, None, None, None]
        values = weigh_steps(self.lattice, worth.reshape(len(worth), -1))
        estimates = np.moveaxis(values.reshape(-1, *worth.shape[1:]), 0, 2)
        return estimates, worth[0] - play.empty[index, None]
