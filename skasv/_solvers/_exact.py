"""The solver that visits every coalition that the ordering allows, with exact weights.

An ASV is a weighted sum of the marginal contributions v(S + i) - v(S) (Frye, Rowat and Feige, 2020,
Eq. 10). No order is sampled here, so the only noise is that of the Monte Carlo estimates of v(S).
A coalition that many orders pass through counts for more in the values, so it can get more draws.
"""

import numpy as np
from scipy import sparse

from .._games._protocol import Play
from .._utils._batches import BATCH_CELLS, batches
from ..ordering._lattice import Lattice
from ._designs import Design


def weigh_steps(lattice: Lattice, by_coalition: np.ndarray) -> np.ndarray:
    """Return each feature's weighted sum of v(S + i) - v(S), over the lattice's steps that add it.

    ``by_coalition`` holds v(S), with shape (n_coalitions, n_games). The result has shape
    (n_features, n_games).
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


def _allocate_slots(probability: np.ndarray, n_slots: int) -> np.ndarray:
    """Return each coalition's number of slots: in proportion to ``probability``, at least one."""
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

    A *replicate* is one independent estimate of all of a row's values. Its draws of v(S) are cut
    into equal *slots*, and each slot is spent on one coalition.

    Parameters
    ----------
    lattice : Lattice
        The valid coalitions, and the weights of the steps between them.
    design : Design
        Supplies each replicate's random numbers, and later combines the replicates.
    n_slots, slot_size : int
        The budget of slots in a replicate, and the draws in a slot.
    same_draws : bool
        If True, every coalition, the empty one too, gets the same random numbers (common random
        numbers). If False, the coalitions of each size divide one sequence of random numbers among
        them, so noise that does not depend on the coalition cancels between sizes.
    """

    name = "exact"

    def __init__(
        self, lattice: Lattice, design: Design, n_slots: int, slot_size: int, same_draws: bool
    ):
        self.lattice = lattice
        self.design = design
        self.slot_size = slot_size
        # The coalitions to estimate. v(all) and v(none) are known, but with common random numbers
        # v(none) is drawn too, so that a feature without influence gets exactly zero.
        self.played = slice(0 if same_draws else 1, -1)
        coalitions = lattice.coalitions[self.played]
        if same_draws:
            self.counts = np.full(len(coalitions), n_slots // len(coalitions))
        else:
            self.counts = _allocate_slots(lattice.visit_probability()[self.played], n_slots)
        self.coalition_of_slot = np.repeat(np.arange(len(coalitions)), self.counts)

        # A slot's turn is its position among those of its coalition, or of its coalition's size.
        # Slots with the same turn get the same random numbers.
        group_of_slot = self.coalition_of_slot
        if not same_draws:
            group_of_slot = coalitions.sum(axis=1)[self.coalition_of_slot]
        first_of_group = np.searchsorted(group_of_slot, group_of_slot)
        self.turn_of_slot = np.arange(len(group_of_slot)) - first_of_group
        self.unit_cost = len(group_of_slot) * slot_size

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimate the values of the rows ``index`` of ``play``, once for each replicate.

        Returns
        -------
        estimates : ndarray of shape (n_rows, n_replicates, n_features, n_targets)
        misses : ndarray of shape (n_rows, n_replicates, n_targets)
            The drawn v(none) less the exact one, which is zero without ``same_draws``.
        """
        by_slot = self._slot_means(play, index, replicates)
        by_coalition = np.empty((len(self.lattice.coalitions), *by_slot.shape[1:]))
        by_coalition[0] = play.empty[index, None]
        by_coalition[-1] = play.full[index, None]
        first_slots = np.cumsum(self.counts) - self.counts
        sums = np.add.reduceat(by_slot, first_slots)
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
        noise = noise.reshape(n_rows, n_turns, -1, n_noise)  # -1: replicates times slot_size
        coalitions = self.lattice.coalitions[self.played]

        # Slot by slot, so that a batch holds few different coalitions.
        slot, row = np.divmod(np.arange(len(self.turn_of_slot) * n_rows), n_rows)
        drawn = []
        for batch in batches(len(slot), BATCH_CELLS // noise[0, 0].size):
            known = coalitions[self.coalition_of_slot[slot[batch]]]
            slot_noise = noise[row[batch], self.turn_of_slot[slot[batch]]]
            drawn.append(play.at(index[row[batch]], known, slot_noise))
        shape = len(self.turn_of_slot), n_rows, len(replicates), self.slot_size, -1
        return np.concatenate(drawn).reshape(shape).mean(axis=3)
