"""The learned v(S) as a ``Game``, which every solver and analysis can take."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, TypedDict

import numpy as np

from .._fit._engine import Engine
from .._games._output import OutputGame, OutputPlay
from .._games._protocol import Cases
from .._statistics._range import Range, outside_range
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import balanced_uniforms
from ..ordering._orders import Orders
from ._bins import Bins
from ._coalitions import Closure
from ._evaluator import BLOCKS_AT_ONCE, LANES, Evaluator, ReadRows, ScorerState
from ._head import Head, Scales
from ._network import Network
from ._trust import is_unusual

# The coalitions that a head has learned: the prefixes of valid orders, or of all orders.
Reach = Literal["valid", "any"]
FALLBACK_DRAWS = 256  # for each coalition of an unusual row, which leaves about the learned error
# The network reads a number past the last knot as that knot. Half of a tail (see ``_range``) is
# about the gap between the last few training rows, so an ordinary new row seldom passes it.
PAST_THE_RANGE = 0.5


class LearnedState(TypedDict):
    """All that is stored of a learned game. It holds nothing of any single training row.

    ``order`` gives each column's position in the order along which rows are checked. A row is also
    sampled if the pass misses its prediction by more than ``tolerance``. ``errors`` are the mean
    squared errors that learning adds to values of the mean square ``size``, by feature and output.
    """

    bins: Bins
    network: Network
    rules: list[tuple[int, list[int]]]
    ignored: np.ndarray
    order: np.ndarray
    scorer: ScorerState
    tolerance: np.ndarray
    scales: Scales
    heads: dict[Reach, Head]
    errors: dict[Reach, np.ndarray]
    size: np.ndarray


@dataclass(frozen=True, kw_only=True)
class LearnedGame(OutputGame):
    """The model's mean output, worked out without draws.

    On an unusual row, v(S) is the mean of a fixed set of draws. With ``samples_unusual`` off it is
    NaN, so that the caller can give that row a full sampled explanation.
    """

    state: LearnedState
    reach: Reach
    evaluator: Evaluator
    training_range: Range
    samples_unusual: bool = True
    is_noisy = False

    def on(self, cases: Cases) -> "LearnedPlay":
        return LearnedPlay(self, cases)

    @property
    def marginal(self) -> None:
        """v(none) is exact, and the closure keeps the zeros, so solvers need do nothing special."""

    @property
    def n_noise(self) -> int:
        return 1

    def closed_form(self, orders: Orders) -> None:
        return None

    @property
    def closure(self) -> Closure:
        return Closure(self.state["rules"], self.state["ignored"])

    def added_variance(self, values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return the squared error that learning adds to values (n_rows, n_features, n_targets).

        Half of it is the same in every row, and half grows with the row's own values. A feature
        that gets exactly zero gets it by a rule, and not from the network.
        """
        outputs = outputs.clip(max=self.state["size"].shape[1] - 1)  # one probability, two classes
        error = self.state["errors"][self.reach].T[outputs].swapaxes(1, 2)
        usual_size = self.state["size"].sum(axis=0)[outputs][:, None]
        relative_size = (values**2).sum(axis=1, keepdims=True) / usual_size.clip(1e-300)
        return error * (1 + relative_size) / 2 * (values != 0)


def learned_game(state: LearnedState, engine: Engine, reach: Reach, **options: bool) -> LearnedGame:
    """Return the game that stands in for the engine's own, for coalitions within ``reach``."""
    sampled = {field.name: getattr(engine.game, field.name) for field in fields(OutputGame)}
    shortcut = engine.conditional_game.current_shortcut
    return LearnedGame(
        **sampled,
        state=state,
        reach=reach,
        evaluator=Evaluator(state["bins"], state["network"], state["scorer"], shortcut),
        training_range=engine.summary["range"],
        **options,
    )


class LearnedPlay(OutputPlay):
    game: LearnedGame

    @cached_property
    def read(self) -> ReadRows:
        # Rows whose codes do not tell what the model reads are unusual, so the codes will do.
        return self.game.evaluator.read(self.rows.codes)

    @cached_property
    def unusual(self) -> np.ndarray:
        """Marks the rows on which the learned game cannot be trusted."""
        game, state, codes = self.game, self.game.state, self.rows.codes
        unusual = game.closure.broken_by(game.sampler, codes)
        unusual |= is_unusual(
            state["bins"], state["network"], game.closure, state["order"], self.read.places
        )
        unusual |= outside_range(game.training_range, codes, PAST_THE_RANGE).any(axis=1)
        # With every column known, the pass must give the model's own prediction.
        scores = game.evaluator.scores(self.read)
        listed = state["scorer"]["outputs"] - len(state["size"].T)  # counted from the last output
        miss = np.abs(game.evaluator.link(scores) - self.all_outputs[:, listed])
        return unusual | ~(miss <= state["tolerance"]).all(axis=1)

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        first, run = _runs(known)
        values = self._evaluate(index, run, known[first])
        return np.broadcast_to(values[:, None], (len(index), noise.shape[1], values.shape[1]))

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        first, run = _runs(positions)
        n_features = positions.shape[1]
        sizes = np.arange(1, n_features)
        prefixes = (positions[first, None] < sizes[:, None]).reshape(-1, n_features)
        prefix = run[:, None] * len(sizes) + sizes - 1
        values = self._evaluate(index.repeat(len(sizes)), prefix.ravel(), prefixes)
        values = values.reshape(len(index), len(sizes), 1, -1)
        return np.broadcast_to(values, (*prefix.shape, noise.shape[1], values.shape[3]))

    def _evaluate(self, rows: np.ndarray, coalition: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return v(``masks[coalition[k]]``) for each ``rows[k]``, working out each pair once."""
        game = self.game
        values = np.full((len(rows), self.full.shape[1]), np.nan)
        unusual = self.unusual[rows]
        if game.samples_unusual and unusual.any():
            values[unusual] = self._sample(rows[unusual], masks[coalition[unusual]])

        known, number = _distinct(game.closure(masks[:, game.feature_of_column]))
        # Sorting brings the lanes of one coalition together, on which the pass is quickest.
        pairs = number[coalition[~unusual]] * len(self.rows) + rows[~unusual]
        pairs, pair = np.unique(pairs, return_inverse=True)
        lane_mask, lane_rows = np.divmod(pairs, len(self.rows))
        is_full = (known | game.closure.ignored).all(axis=1)[lane_mask]
        of_lanes = np.where(is_full[:, None], self.full[lane_rows], self.empty[lane_rows])
        between = np.flatnonzero(~is_full & known.any(axis=1)[lane_mask])
        for batch in batches(len(between), BLOCKS_AT_ONCE * LANES):
            lanes = between[batch]
            of_lanes[lanes] = self._learned(lane_rows[lanes], known[lane_mask[lanes]])
        values[~unusual] = of_lanes[pair]
        return values

    def _learned(self, rows: np.ndarray, known: np.ndarray) -> np.ndarray:
        game, state = self.game, self.game.state
        head = state["heads"][game.reach]
        values = game.evaluator.coalition_values(head, state["scales"], self.read, rows, known)
        if values.shape[1] < self.all_outputs.shape[1]:  # one probability, read as two classes
            values = np.hstack([game.base.sum() - values, values])
        return np.take_along_axis(values, self.outputs[rows], axis=1)

    def _sample(self, rows: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Average draws of v(S). A row has the same noise for every coalition."""
        n_noise = self.game.sampler.n_noise_
        values = np.where(known.all(axis=1, keepdims=True), self.full[rows], self.empty[rows])
        between = np.flatnonzero(known.any(axis=1) & ~known.all(axis=1))
        for batch in batches(len(between), BATCH_CELLS // (FALLBACK_DRAWS * n_noise)):
            lanes = between[batch]
            noise = balanced_uniforms(self.keys[rows[lanes]], FALLBACK_DRAWS, n_noise)
            values[lanes] = super().at(rows[lanes], known[lanes], noise).mean(axis=1)
        return values


def _runs(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the first of each run of equal rows, and number every row's run."""
    is_first = np.ones(len(array), dtype=bool)
    is_first[1:] = (array[1:] != array[:-1]).any(axis=1)
    return is_first, np.cumsum(is_first) - 1


def _distinct(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Do what ``np.unique`` does along the first axis, but far more quickly."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    _, first, number = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    return masks[first], number
