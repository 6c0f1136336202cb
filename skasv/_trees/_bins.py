"""Evaluate trees straight from a table's codes, with no table built.

A *slot* is one categorical column, or one way in which a numeric column is read. Its codes fall
into *bins* that no split tells apart: one for each level, or one up to each threshold, one for a
missing cell and one for a number that the library takes for missing. For each input, ``examples``
holds one value from every bin of its slot.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._table import Table
from .._utils._batches import BATCH_CELLS, batches
from . import _kernels
from ._cells import Cells
from ._inputs import ranks_of
from ._read import Ensemble
from ._walk import Walker, find_distinct

SLOT = np.dtype(
    [(name, "i8") for name in ("column", "n_levels", "first_cut", "n_cuts")]
    + [(name, "f8") for name in ("least", "greatest", "shift", "divisor", "factor", "offset")]
    + [("blank", "f8"), ("stored_as_float32", "?"), ("read_as_float32", "?")],
    align=True,
)
MAX_MASK_BYTES = 2**26  # masks far larger than the cache are slower than walking the trees


@dataclass(frozen=True)
class BinnedTrees:
    """Trees, and the bins through which they read codes."""

    trees: Ensemble
    walk: Walker
    slots: np.ndarray
    cuts: np.ndarray
    slot_of_input: np.ndarray
    examples: list[np.ndarray]
    levels: dict[int, np.ndarray]

    @classmethod
    def learn(
        cls,
        trees: Ensemble,
        walk: Walker,
        levels: dict[int, np.ndarray],
        cells: Cells,
        table: Table,
    ) -> Self:
        nodes = trees["nodes"]
        nodes = nodes[(nodes["left"] != nodes["right"]) & (nodes["set_size"] == 0)]
        least, greatest = table.clip(np.tile([[-np.inf], [np.inf]], len(table.columns)))
        ways: dict[bytes, list[int]] = {}  # inputs that read a column alike share a slot
        for j, k in enumerate(cells["columns"].tolist()):
            way = np.r_[k, cells["scalings"][j], cells["rounded"][j], cells["blanks"][j]]
            ways.setdefault(way[: 1 if table.n_levels[k] else None].tobytes(), []).append(j)
        slot_of_input = np.empty(len(cells["columns"]), dtype=np.int64)
        for slot, fed in enumerate(ways.values()):
            slot_of_input[fed] = slot
        by_slot = np.argsort(slot_of_input[nodes["input"]], kind="stable")
        ends = np.cumsum(np.bincount(slot_of_input[nodes["input"]], minlength=len(ways)))
        thresholds = np.split(nodes["threshold"][by_slot], ends[:-1])

        slots, cuts, n_cuts, examples = [], [np.zeros(0)], 0, list(cells["examples"])
        for fed, own in zip(ways.values(), thresholds, strict=True):
            j, k = fed[0], cells["columns"][fed[0]]
            if not table.n_levels[k]:  # a cut is the greatest value of a bin, and so its example
                own = np.unique(np.concatenate([own, [np.inf], *(levels.get(i, []) for i in fed)]))
                cuts.append(own)
                for i in fed:
                    examples[i] = np.r_[own, examples[i], np.nan]
            size = 0 if table.n_levels[k] else len(own)
            place = k, table.n_levels[k], n_cuts, size, least[k], greatest[k]
            habits = cells["blanks"][j], cells["is_float32"][k], cells["rounded"][j]
            slots.append((*place, *cells["scalings"][j], *habits))
            n_cuts += size
        for j, bounds in levels.items():
            examples[j] = ranks_of(bounds, examples[j])
        layout = np.array(slots, dtype=SLOT), np.concatenate(cuts), slot_of_input
        return cls(trees, walk, *layout, examples, levels)

    def read_own(
        self, codes: np.ndarray, strange: np.ndarray, numbers: np.ndarray | None
    ) -> tuple[Self, np.ndarray]:
        """Return the bins of real rows, and trees with more bins for their ``strange`` cells."""
        nothing = np.zeros((len(codes), 1, codes.shape[1]), dtype=bool)
        unused = np.empty((len(codes), len(self.slots)), dtype=np.int32)
        own = self._find(unused, nothing, codes[:, None, None])[:, 0, 0]
        if numbers is None:
            return self, own
        examples = list(self.examples)
        for slot, column in enumerate(self.slots["column"]):
            rows, fed = np.flatnonzero(strange[:, column]), self.slot_of_input == slot
            if not len(rows):
                continue
            values = np.ascontiguousarray(numbers[rows][:, fed])
            bits, which = np.unique(values.view(np.uint64), axis=0, return_inverse=True)
            own[rows, slot] = len(examples[fed.argmax()]) + which.ravel()
            for j, more in zip(np.flatnonzero(fed).tolist(), bits.view(float).T, strict=True):
                ranked = ranks_of(self.levels[j], more) if j in self.levels else more
                examples[j] = np.r_[examples[j], ranked]
        return replace(self, examples=examples), own

    def complete(self, own: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the scores of completed rows, of shape (n, n_masks, n_draws, n_scores)."""
        bins = self._find(own, known, drawn)
        scores = self.score(bins.reshape(-1, len(self.slots)))
        return scores.reshape(*bins.shape[:3], -1).swapaxes(1, 2)

    @property
    def follows_paths(self) -> bool:
        return self._masks is not None

    def along(
        self, own: np.ndarray, steps: np.ndarray, n_steps: int, drawn: np.ndarray
    ) -> np.ndarray:
        """Like ``complete``, where one draw (n, n_draws, n_columns) serves every step."""
        hidden = np.zeros((len(own), 1, drawn.shape[2]), dtype=bool)
        other = self._find(own, hidden, drawn[:, None])[:, :, 0]
        by_slot = steps.take(self.slots["column"], axis=1).clip(0, n_steps)
        assert self._masks is not None
        masks, leaf_values, first_tree = self._masks
        n_slots, n_scores = len(self.slots), (len(first_tree) - 1) * len(leaf_values)
        scores = np.empty((len(own), n_steps, drawn.shape[1], n_scores), leaf_values.dtype)
        lines = np.empty((n_slots + 3, masks.shape[1]), masks.dtype)
        scratch = lines, np.empty(n_slots, np.int64), np.empty(n_steps + 2, np.int64)
        _kernels.score_paths(own, other, by_slot, self._first_bin, *self._masks, scratch, scores)
        return scores

    def score(self, bins: np.ndarray) -> np.ndarray:
        """Return the scores of rows of bins."""
        if self._masks is not None:
            return _kernels.score_by_masks(bins, self._first_bin, *self._masks)
        distinct, place = find_distinct(bins)  # walking is slow enough to repay this
        bins, (first, examples) = bins[distinct], self._flat_examples
        scores = [
            self.walk(examples.take(bins[part].take(self.slot_of_input, axis=1) + first))
            for part in batches(len(bins), BATCH_CELLS // len(first))
        ]
        return np.concatenate(scores)[place]

    def _find(self, own: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        return _kernels.find_bins(own, known, drawn, self.slots, self.cuts)

    @cached_property
    def _flat_examples(self) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.array([len(values) for values in self.examples])
        return np.cumsum(sizes) - sizes, np.concatenate(self.examples)

    @cached_property
    def _first_bin(self) -> np.ndarray:
        sizes = np.zeros(len(self.slots) + 1, dtype=np.int64)
        sizes[self.slot_of_input + 1] = [len(values) for values in self.examples]
        return np.cumsum(sizes)

    @cached_property
    def _masks(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The arguments of ``score_by_masks``, or None if the trees are too large for it."""
        trees, n_trees = self.trees, len(self.trees["first_score"])
        n_leaves = (np.diff(trees["roots"]).max() + 1) // 2
        word = np.dtype(np.uint32 if n_leaves <= 32 else np.uint64)
        n_bins = self._first_bin[-1] + 1
        if n_leaves > 64 or n_bins * n_trees * word.itemsize > MAX_MASK_BYTES:
            return None
        masks = np.full((n_trees, n_bins), 2 ** (8 * word.itemsize) - 1, dtype=word)
        leaf_values = np.zeros((trees["values"].shape[1], n_trees, n_leaves), trees["values"].dtype)
        arrays = trees["nodes"], trees["members"], trees["values"], trees["roots"]
        layout = self.slot_of_input, self._first_bin, *self._flat_examples
        _kernels.build_masks(*arrays, *layout, masks, leaf_values)
        first_tree = np.r_[np.unique(trees["first_score"], return_index=True)[1], n_trees]
        return np.ascontiguousarray(masks.T), leaf_values, first_tree
