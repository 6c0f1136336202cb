"""The scorer of small trees, such as a booster's: from codes to bins, and from bins to bit masks.

A *slot* is one categorical column, or one way in which a numeric column is read. Its codes fall
into *bins* that no split tells apart: one for each level, or else one up to each threshold, one
for a missing cell and one for a number that the library takes for missing. ``_kernels`` explains
how a row's bins give its leaves. This is several times as quick as walking the trees.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._table import Table
from . import _kernels
from ._cells import Cells
from ._inputs import ranks_of
from ._kernels import Masks
from ._read import Ensemble

# A numeric slot's code is clipped to its dtype's range, scaled and rounded as in ``FoldedSteps``,
# and then sought among its ``n_cuts`` cuts.
SLOT = np.dtype(
    [(name, "i8") for name in ("column", "n_levels", "first_cut", "n_cuts")]
    + [(name, "f8") for name in ("least", "greatest", "shift", "divisor", "factor", "offset")]
    + [("blank", "f8"), ("stored_as_float32", "?"), ("read_as_float32", "?")],
    align=True,
)
MAX_LEAVES = 64  # the bits of a machine word
MAX_MASK_BYTES = 2**26  # masks far larger than the cache are slower than walking the trees


@dataclass(frozen=True)
class BinnedTrees:
    """Trees, and the bins through which they read codes.

    For each input, ``examples`` holds one value from every bin of its slot.
    """

    trees: Ensemble
    levels: dict[int, np.ndarray]
    slots: np.ndarray
    cuts: np.ndarray
    slot_of_input: np.ndarray
    examples: list[np.ndarray]

    @classmethod
    def learn(
        cls, trees: Ensemble, levels: dict[int, np.ndarray], cells: Cells, table: Table
    ) -> Self | None:
        """Return None if a tree has too many leaves for a mask."""
        if _count_leaves(trees) > MAX_LEAVES:
            return None
        inputs_of_slots = _group_inputs(cells, table)
        slot_of_input = np.empty(len(cells["columns"]), dtype=np.int64)
        for slot, inputs in enumerate(inputs_of_slots):
            slot_of_input[inputs] = slot

        nodes = trees["nodes"]
        splits = nodes[(nodes["left"] != nodes["right"]) & (nodes["set_size"] == 0)]
        slot_of_split = slot_of_input[splits["input"]]
        ends = np.cumsum(np.bincount(slot_of_split, minlength=len(inputs_of_slots)))
        by_slot = np.split(splits["threshold"][np.argsort(slot_of_split)], ends[:-1])

        least, greatest = table.clip(np.tile([[-np.inf], [np.inf]], len(table.columns)))
        examples = list(cells["examples"])
        slots = []
        cuts: list[float] = []
        for inputs, thresholds in zip(inputs_of_slots, by_slot, strict=True):
            j = inputs[0]
            k = cells["columns"][j]
            first_cut = len(cuts)
            if not table.n_levels[k]:
                bounds_of_sets = [levels[i] for i in inputs if i in levels]
                new_cuts = np.unique(np.concatenate([thresholds, [np.inf], *bounds_of_sets]))
                cuts += new_cuts.tolist()
                for i in inputs:  # a cut is the greatest value of its bin, and so its example
                    examples[i] = np.r_[new_cuts, examples[i], np.nan]
            place = (k, table.n_levels[k], first_cut, len(cuts) - first_cut)
            rounding = (cells["blanks"][j], cells["is_float32"][k], cells["rounded"][j])
            slots.append((*place, least[k], greatest[k], *cells["scalings"][j], *rounding))
        for j, bounds in levels.items():
            examples[j] = ranks_of(bounds, examples[j])
        return cls(trees, levels, np.array(slots, SLOT), np.array(cuts), slot_of_input, examples)

    def for_rows(
        self, codes: np.ndarray, strange: np.ndarray, numbers: np.ndarray | None
    ) -> tuple[Self, np.ndarray]:
        """Return trees with a further bin for each ``strange`` cell, and the bins of real rows."""
        nothing_known = np.zeros((len(codes), 1, codes.shape[1]), dtype=bool)
        unused = np.empty((len(codes), len(self.slots)), dtype=np.int32)
        bins = self._find_bins(unused, nothing_known, codes[:, None, None])[:, 0, 0]
        if numbers is None:
            return self, bins
        examples = list(self.examples)
        for slot, column in enumerate(self.slots["column"]):
            rows = np.flatnonzero(strange[:, column])
            if not len(rows):
                continue
            inputs = np.flatnonzero(self.slot_of_input == slot)
            bits = np.ascontiguousarray(numbers[rows][:, inputs]).view(np.uint64)  # NaN equals NaN
            distinct, which = np.unique(bits, axis=0, return_inverse=True)
            bins[rows, slot] = len(examples[inputs[0]]) + which.ravel()
            for j, values in zip(inputs.tolist(), distinct.view(float).T, strict=True):
                ranked = ranks_of(self.levels[j], values) if j in self.levels else values
                examples[j] = np.r_[examples[j], ranked]
        return replace(self, examples=examples), bins

    @property
    def is_worthwhile(self) -> bool:
        """Whether the masks are small enough to be quicker than walking the trees."""
        n_masks = self._first_bin[-1] * len(self.trees["first_score"])
        return bool(n_masks * self._word.itemsize <= MAX_MASK_BYTES)

    def score(self, bins: np.ndarray) -> np.ndarray:
        """Return the scores of rows of bins."""
        scores = self._empty_scores(len(bins))
        _kernels.score_by_masks(bins, self._masks, scores)
        return scores

    def complete(self, real: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the scores of completed rows, of shape (n, n_masks, n_draws, n_scores)."""
        bins = self._find_bins(real, known, drawn)
        scores = self.score(bins.reshape(-1, len(self.slots)))
        return scores.reshape(*bins.shape[:3], -1).swapaxes(1, 2)

    def along(
        self, real: np.ndarray, steps: np.ndarray, n_steps: int, drawn: np.ndarray
    ) -> np.ndarray:
        """Like ``complete``, where one draw (n, n_draws, n_columns) serves every step.

        A step then changes few cells, and costs the same however wide the table is.
        """
        nothing_known = np.zeros((len(real), 1, drawn.shape[2]), dtype=bool)
        drawn_bins = self._find_bins(real, nothing_known, drawn[:, None])[:, :, 0]
        steps = steps.take(self.slots["column"], axis=1)
        allowed = self._masks.allowed
        scratch = np.empty((len(self.slots) + 3, allowed.shape[1]), allowed.dtype)
        scores = self._empty_scores(len(real), n_steps, drawn.shape[1])
        _kernels.score_paths(real, drawn_bins, steps, steps.argsort(), self._masks, scratch, scores)
        return scores

    def _empty_scores(self, *shape: int) -> np.ndarray:
        values = self.trees["values"]
        return np.empty((*shape, self.trees["first_score"][-1] + values.shape[1]), values.dtype)

    def _find_bins(self, real: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        return _kernels.find_bins(real, known, drawn, self.slots, self.cuts)

    @cached_property
    def _word(self) -> np.dtype:
        return np.dtype(np.uint32 if _count_leaves(self.trees) <= 32 else np.uint64)

    @cached_property
    def _first_bin(self) -> np.ndarray:
        sizes = np.zeros(len(self.slots) + 1, dtype=np.int64)
        sizes[self.slot_of_input + 1] = [len(values) for values in self.examples]
        return np.cumsum(sizes)

    @cached_property
    def _masks(self) -> Masks:
        trees = self.trees
        n_trees = len(trees["first_score"])
        values = trees["values"]
        masks = Masks(
            self._first_bin,
            np.full((n_trees, self._first_bin[-1] + 1), np.iinfo(self._word).max, self._word),
            np.zeros((values.shape[1], n_trees, _count_leaves(trees)), values.dtype),
            np.r_[np.unique(trees["first_score"], return_index=True)[1], n_trees],
        )
        sizes = np.array([len(examples) for examples in self.examples])
        bins = np.column_stack([self._first_bin[self.slot_of_input], sizes, sizes.cumsum() - sizes])
        examples = np.concatenate(self.examples)
        _kernels.build_masks(
            trees["nodes"], trees["members"], values, trees["roots"], bins, examples, masks
        )
        return masks._replace(allowed=np.ascontiguousarray(masks.allowed.T))


def _count_leaves(trees: Ensemble) -> int:
    """Count those of the largest tree."""
    return int(np.diff(trees["roots"]).max() + 1) // 2


def _group_inputs(cells: Cells, table: Table) -> list[list[int]]:
    """Return the inputs of each slot: those that read one column in the same way."""
    groups = defaultdict(list)
    for j, column in enumerate(cells["columns"].tolist()):
        way = np.r_[cells["scalings"][j], cells["rounded"][j], cells["blanks"][j]].tobytes()
        groups[column, None if table.n_levels[column] else way].append(j)
    return list(groups.values())
