"""Eq. 10 with exact weights, over every valid coalition.

No order is drawn, so the only noise is that of the estimates of v(S). A coalition that many orders
pass through counts for more in the values, and so it gets more of the draws.
"""

import numpy as np
from scipy import sparse

from .._games._protocol import Play
from .._utils._batches import BATCH_CELLS, batches
from ..ordering._lattice import Lattice
from ._designs import Design


def weigh_steps(lattice: Lattice, by_coalition: np.ndarray) -> np.ndarray:
    """Eq. 10: each value is the weighted sum of v(S + i) - v(S) over the steps that add i.

    ``by_coalition`` has one row of v(S) per coalition, and the result one row per feature.
    """
    n_steps = len(lattice.weight)
    n_features = lattice.coalitions.shape[1]
    weights = sparse.csc_array(
        (lattice.weight, (lattice.feature, np.arange(n_steps))), shape=(n_features, n_steps)
    )
    values = np.zeros((n_features, by_coalition.shape[1]))
    for batch in batches(n_steps, BATCH_CELLS // by_coalition.shape[1]):
        changes = by_coalition[lattice.target[batch]] - by_coalition[lattice.source[batch]]
        values += weights[:, batch] @ changes
    return values


def _allot(probability: np.ndarray, n_slots: int) -> np.ndarray:
    """Share out slots in proportion to how often orders visit a coalition, at least one each."""
    low = 0.0
    high = float(n_slots)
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
        self.lattice = lattice
        self.design = design
        self.slot_size = slot_size
        self.played = slice(0 if same_draws else 1, -1)  # v(all) is known, and so may v(none) be
        coalitions = lattice.coalitions[self.played]
        if same_draws:
            self.counts = np.full(len(coalitions), n_slots // len(coalitions))
        else:
            self.counts = _allot(lattice.visit_probability()[self.played], n_slots)
        self.coalition_of_slot = np.repeat(np.arange(len(coalitions)), self.counts)

        # A slot's turn says which draws it gets. The turns start again with each run of slots.
        run = self.coalition_of_slot
        if not same_draws:
            run = coalitions.sum(axis=1)[run]
        self.turn_of_slot = np.arange(len(run)) - np.searchsorted(run, run)
        self.unit_cost = len(run) * slot_size

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each replicate's estimate of the values, and its miss in v(none)."""
        by_slot = self._slot_means(play, index, replicates)
        by_coalition = np.empty((len(self.lattice.coalitions), *by_slot.shape[1:]))
        by_coalition[0] = play.empty[index, None]
        by_coalition[-1] = play.full[index, None]
        sums = np.add.reduceat(by_slot, np.cumsum(self.counts) - self.counts)
        by_coalition[self.played] = sums / self.counts[:, None, None, None]

        values = weigh_steps(self.lattice, by_coalition.reshape(len(by_coalition), -1))
        estimates = np.moveaxis(values.reshape(-1, *by_slot.shape[1:]), 0, 2)
        return estimates, by_coalition[0] - play.empty[index, None]

    def _slot_means(self, play: Play, index: np.ndarray, replicates: np.ndarray) -> np.ndarray:
        """Return the mean of each slot's draws, as (n_slots, n_rows, n_replicates, n_targets)."""
        n_rows = len(index)
        n_turns = int(self.turn_of_slot.max()) + 1
        n_noise = play.n_noise
        noise = self.design.noise(play.keys[index], replicates, n_turns * self.slot_size, n_noise)
        noise = noise.reshape(n_rows, len(replicates), n_turns, -1).swapaxes(1, 2)
        noise = noise.reshape(n_rows, n_turns, -1, n_noise)
        coalitions = self.lattice.coalitions[self.played]

        # Slot by slot, so that a batch holds few different masks.
        slot, row = np.divmod(np.arange(len(self.turn_of_slot) * n_rows), n_rows)
        drawn = []
        for batch in batches(len(slot), BATCH_CELLS // noise[0, 0].size):
            known = coalitions[self.coalition_of_slot[slot[batch]]]
            its_noise = noise[row[batch], self.turn_of_slot[slot[batch]]]
            drawn.append(play.at(index[row[batch]], known, its_noise))
        shape = len(self.turn_of_slot), n_rows, len(replicates), self.slot_size, -1
        return np.concatenate(drawn).reshape(shape).mean(axis=3)
