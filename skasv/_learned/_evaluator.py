"""The network, the pass and a head, put together to give v(S) for many rows and coalitions."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, TypedDict

import numpy as np

from .._table import Rows
from .._trees._flat import FlatTerms, FlatTrees
from .._trees._shortcut import Shortcut
from .._utils._batches import batches
from ._bins import Bins, Places, locate
from ._head import Head, Moments, Scales, mean_outputs
from ._imitation import Imitation, ImitationState
from ._mean_field import TermPass, TermPlan, TreePass, TreePlan
from ._network import Network, distributions, hidden_layer, hidden_mask

# Every block has this many lanes, and so stays in the cache. All lanes then go through the same
# vector instructions, so that a row's bits do not depend on its batch.
LANES = 384
BLOCKS_AT_ONCE = 32  # go through the head together, which spreads the cost of its calls to numpy


class ScorerState(TypedDict):
    """How the pass sees one model: as its own trees or terms, or through an imitation.

    Only the ``outputs`` listed are worked out. If all outputs add up to a ``total``, as the
    probabilities of classes do, the first of two is left out, and more are rescaled to it.
    """

    trees: TreePlan | None
    terms: TermPlan | None
    input_columns: np.ndarray | None
    imitation: ImitationState | None
    outputs: np.ndarray
    total: float | None


class ReadRows(NamedTuple):
    """Rows as the network reads them, and as the pass does: their turns or their terms."""

    places: Places
    for_pass: np.ndarray


class Evaluator:
    """Works on *lanes*: lane k is row ``rows[k]`` with the known columns ``known[k]``."""

    def __init__(self, bins: Bins, network: Network, state: ScorerState, shortcut: Shortcut | None):
        self.bins = bins
        self.network = network
        self.state = state
        self.shortcut = shortcut
        self.imitation = state["imitation"] and Imitation(state["imitation"], bins)

    @property
    def mean_field(self) -> TreePass | TermPass:
        state, shortcut = self.state, self.shortcut
        if self.imitation and state["trees"]:
            return TreePass(self.imitation, state["trees"])
        assert shortcut is not None
        if state["terms"]:
            return TermPass(FlatTerms(shortcut), state["terms"], self.bins["first_bin"])
        assert state["trees"] and state["input_columns"] is not None
        flatten = partial(FlatTrees, shortcut, state["input_columns"])
        trees = shortcut.remember("flat trees", (state["input_columns"],), flatten)
        return TreePass(trees, state["trees"])

    def link(self, scores: np.ndarray) -> np.ndarray:
        """Return the listed outputs, given sums of leaves or terms."""
        if self.imitation:
            return self.imitation.outputs_of(scores)
        assert self.shortcut is not None
        return self.shortcut.outputs_of(scores)[:, self.state["outputs"]]

    def read(self, rows: Rows | np.ndarray) -> ReadRows:
        """Take real rows, or the codes of drawn ones."""
        codes = rows.codes if isinstance(rows, Rows) else rows
        return ReadRows(locate(self.bins, codes), self.mean_field.read(rows))

    def scores(self, read: ReadRows) -> np.ndarray:
        """Return the rows' own raw scores, from the pass with every column known."""
        mean_field = self.mean_field
        scores = []
        for block in batches(len(read.for_pass), LANES):
            n_lanes = block.stop - block.start
            nothing_hidden = np.zeros((len(self.bins["knots"]), n_lanes), dtype=np.float32)
            unread = np.zeros((self.bins["first_bin"][-1], n_lanes), dtype=np.float32)
            scores.append(mean_field.moments(read.for_pass[block], nothing_hidden, unread)[0])
        return np.concatenate(scores)

    def moments(self, read: ReadRows, rows: np.ndarray, known: np.ndarray) -> Moments:
        """Run the network and the pass."""
        return Moments(*map(np.concatenate, zip(*self._blocks(read, rows, known), strict=True)))

    def coalition_values(
        self, head: Head, scales: Scales, read: ReadRows, rows: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        """Return v(S) for all of the model's outputs, of shape (n_lanes, n_outputs)."""
        blocks = self._blocks(read, rows, known, head["of_hidden"])
        moments = Moments(*map(np.concatenate, zip(*blocks, strict=True)))
        values = mean_outputs(head, scales, self.link, moments)
        if (total := self.state["total"]) is None:
            return values
        if values.shape[1] == 1:
            return np.hstack([total - values, values])
        if scales["are_probabilities"]:
            return values * (total / values.sum(axis=1, keepdims=True))
        return values + (total - values.sum(axis=1, keepdims=True)) / values.shape[1]

    def _blocks(
        self, read: ReadRows, rows: np.ndarray, known: np.ndarray, weights: np.ndarray | None = None
    ) -> Iterator[Moments]:
        """Yield each block's moments, with its hidden layer times ``weights`` if they are given."""
        from ._kernels import add_product

        mean_field = self.mean_field
        for block in batches(len(rows), LANES):
            lanes = np.minimum(np.arange(block.start, block.start + LANES), len(rows) - 1)
            block_rows = rows[lanes]
            block_known = known.take(lanes, axis=0)
            hidden = hidden_layer(self.network, read.places.take(block_rows), block_known)
            cumulative = distributions(self.network, self.bins, hidden, cumulative=True)
            mean, variance = mean_field.moments(
                read.for_pass.take(block_rows, axis=0), hidden_mask(block_known), cumulative
            )
            if weights is not None:
                steps = np.zeros((len(weights), LANES), dtype=np.float32)
                add_product(weights, hidden, steps)
                hidden = steps
            size = block.stop - block.start
            yield Moments(hidden.T[:size], mean[:size], variance[:size])
