"""Evaluate trees straight from a table's codes, with no table built.

A *slot* is one categorical column, or one input that comes from a numeric column. Its codes fall
into *bins* that no split tells apart: one for each level, or one between each two thresholds and
one for a missing value. For each input, ``examples`` holds one value from every bin of its slot.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._table import Table
from .._utils._batches import BATCH_CELLS, batches
from . import _kernels
from ._cells import Cells
from ._read import Ensemble
from ._walk import Walker, find_distinct

SLOT = np.dtype(
    [(name, "i8") for name in ("column", "n_levels", "first_cut", "n_cuts")]
    + [(name, "f8") for name in ("least", "greatest", "shift", "divisor", "factor", "offset")]
    + [("stored_as_float32", "?"), ("read_as_float32", "?")],
    align=True,
)
MAX_MASK_BYTES = 2**26  # masks far larger than the cache are slower than walking the trees


def learn_bins(trees: Ensemble, cells: Cells, table: Table, as_float32: bool) -> dict[str, Any]:
    """Return the fields of ``BinnedTrees`` that are stored."""
    nodes = trees["nodes"][trees["nodes"]["left"] != trees["nodes"]["right"]]
    nodes = nodes[np.argsort(nodes["input"], kind="stable")]
    splits = np.split(nodes, np.flatnonzero(np.diff(nodes["input"])) + 1)
    least, greatest = table.clip(np.tile([[-np.inf], [np.inf]], len(table.columns)))
    slots: dict[tuple[int, int], tuple] = {}
    slot_of_input, examples, cuts = [], [], [np.zeros(0)]
    n_cuts = 0
    for j, k in enumerate(cells["columns"].tolist()):
        key = (k, -1 if table.n_levels[k] else j)
        own_cuts = np.zeros(0) if table.n_levels[k] else _cuts(splits[j])
        if key not in slots:
            reading = *cells["scalings"][j], cells["is_float32"][k], as_float32
            slots[key] = (k, table.n_levels[k], n_cuts, len(own_cuts), least[k], greatest[k])
            slots[key] += reading
        slot_of_input.append(list(slots).index(key))
        above = [] if table.n_levels[k] else [np.inf]
        examples.append(np.r_[own_cuts, above, cells["examples"][j]])
        cuts.append(own_cuts)
        n_cuts += len(own_cuts)
    return {
        "slots": np.array(list(slots.values()), dtype=SLOT),
        "cuts": np.concatenate(cuts),
        "slot_of_input": np.array(slot_of_input),
        "examples": examples,
    }


def _cuts(splits: np.ndarray) -> np.ndarray:
    """Return the greatest value of each bin. A split on a set reads a number's whole part."""
    by_set = splits["set_size"] > 0
    wholes = np.arange(splits["set_size"].max() + 1.0 if by_set.any() else 0.0)
    return np.unique(np.r_[splits["threshold"][~by_set], np.nextafter(wholes, -np.inf)])


@dataclass(frozen=True)
class BinnedTrees:
    """Trees, and the bins through which they read codes."""

    trees: Ensemble
    walk: Walker
    slots: np.ndarray
    cuts: np.ndarray
    slot_of_input: np.ndarray
    examples: list[np.ndarray]

    def read_own(
        self, codes: np.ndarray, strange: np.ndarray, inputs: np.ndarray | None
    ) -> tuple[Self, np.ndarray]:
        """Return the bins of real rows, and trees with more bins for their ``strange`` cells."""
        nothing = np.zeros((len(codes), 1, codes.shape[1]), dtype=bool)
        unused = np.empty((len(codes), len(self.slots)), dtype=np.int32)
        own = self._find(unused, nothing, codes[:, None, None])[:, 0, 0]
        if inputs is None:
            return self, own
        examples = list(self.examples)
        for slot, column in enumerate(self.slots["column"]):
            rows, fed = np.flatnonzero(strange[:, column]), self.slot_of_input == slot
            if not len(rows):
                continue
            values = np.ascontiguousarray(inputs[rows][:, fed])
            bits, which = np.unique(values.view(np.uint64), axis=0, return_inverse=True)
            own[rows, slot] = len(examples[fed.argmax()]) + which.ravel()
            for j, more in zip(np.flatnonzero(fed), bits.view(float).T, strict=True):
                examples[j] = np.r_[examples[j], more]
        return replace(self, examples=examples), own

    def complete(self, own: np.ndarray, known: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Return the scores of completed rows, of shape (n, n_masks, n_draws, n_scores)."""
        bins = self._find(own, known, drawn)
        scores = self.score(bins.reshape(-1, len(self.slots)))
        return scores.reshape(*bins.shape[:3], -1).swapaxes(1, 2)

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
