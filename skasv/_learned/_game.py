"""The learned v(S) as a ``Game``, which every solver and analysis can take."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self, TypedDict

import numpy as np

from .._fit._engine import Engine
from .._games._loss import LossGame
from .._games._output import OutputGame, OutputPlay
from .._games._protocol import Cases
from .._statistics._range import Range
from .._utils._batches import batches
from ..ordering._orders import Orders
from ._bins import Bins
from ._coalitions import Closure
from ._evaluator import BLOCKS_AT_ONCE, LANES, Evaluator, ReadRows, ScorerState
from ._examples import Reach
from ._head import Head, Scales
from ._network import Network


class Trial(TypedDict):
    """What held-out rows showed of a head. The arrays are mean squares by feature and output.

    ``size`` is that of the values, and ``distance`` of their difference from converged sampling.
    ``share_lost`` is the part of that by which they are further from the truth. ``error`` is the
    distance relative to the values, for the worst output.
    """

    size: np.ndarray
    distance: np.ndarray
    share_lost: float
    error: float
    share_unusual: float


class LearnedState(TypedDict):
    """All that is stored of a learned game. It holds nothing of any single training row.

    ``rules`` and ``ignored`` make the ``Closure``. ``order`` gives each column's position in the
    order along which rows are checked, and ``tolerance`` how far the pass may miss a prediction.
    """

    bins: Bins
    networks: dict[Reach, Network]
    rules: list[tuple[int, list[int]]]
    ignored: np.ndarray
    order: np.ndarray
    scorer: ScorerState
    tolerance: np.ndarray
    scales: Scales
    heads: dict[Reach, Head]
    trials: dict[Reach, Trial]


@dataclass(frozen=True, kw_only=True)
class LearnedGame(OutputGame):
    """The model's mean output, worked out without draws. Play it only on rows that it can serve."""

    state: LearnedState
    reach: Reach
    evaluator: Evaluator
    training_range: Range
    n_training_rows: int
    is_noisy = False

    def on(self, cases: Cases) -> "LearnedPlay":
        if cases.predictions is not None:
            cases = replace(cases, predictions=self.as_outputs(cases.predictions))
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

    @property
    def trial(self) -> Trial:
        return self.state["trials"][self.reach]

    def as_outputs(self, values: np.ndarray) -> np.ndarray:
        """Add the other class to one probability, if this game reads it as two classes."""
        if values.shape[1] < self.model.n_outputs:
            return np.hstack([self.base.sum() - values, values])
        return values

    def in_place_of(self, sampled: OutputGame | LossGame) -> "LearnedGame | LossGame":
        """Read the outputs as another game of this model does, and score them by its loss."""
        if isinstance(sampled, LossGame):
            return LossGame(self._reading_as(sampled.inner), sampled.loss)
        return self._reading_as(sampled)

    def _reading_as(self, sampled: OutputGame) -> Self:
        return replace(self, model=sampled.model, base=sampled.base)


def learned_game(state: LearnedState, engine: Engine, reach: Reach) -> LearnedGame:
    """Return the game that stands in for the engine's own, for coalitions within ``reach``."""
    sampled = {field.name: getattr(engine.game, field.name) for field in fields(OutputGame)}
    shortcut = engine.conditional_game.current_shortcut
    return LearnedGame(
        **sampled,
        state=state,
        reach=reach,
        evaluator=Evaluator(state["bins"], state["networks"][reach], state["scorer"], shortcut),
        training_range=engine.summary["range"],
        n_training_rows=engine.summary["n_rows"],
    )


class LearnedPlay(OutputPlay):
    """v(S) for some rows. It ignores the noise, and gives the same value for every draw."""

    game: LearnedGame

    @cached_property
    def read(self) -> ReadRows:
        # Rows whose codes do not tell what the model reads are unusual, so the codes will do.
        return self.game.evaluator.read(self.rows.codes)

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
        closure = self.game.closure
        known, number = _distinct(closure(masks[:, self.game.feature_of_column]))
        # Sorting brings the lanes of one coalition together, on which the pass is quickest.
        pairs, pair = np.unique(number[coalition] * len(self.rows) + rows, return_inverse=True)
        lane_mask, lane_rows = np.divmod(pairs, len(self.rows))
        is_full = np.asarray((known | closure.ignored).all(axis=1))[lane_mask]
        values = np.where(is_full[:, None], self.full[lane_rows], self.empty[lane_rows])
        between = np.flatnonzero(~is_full & np.asarray(known.any(axis=1))[lane_mask])
        for batch in batches(len(between), BLOCKS_AT_ONCE * LANES):
            lanes = between[batch]
            values[lanes] = self._learned(lane_rows[lanes], known[lane_mask[lanes]])
        return values[pair]

    def _learned(self, rows: np.ndarray, known: np.ndarray) -> np.ndarray:
        game = self.game
        head = game.state["heads"][game.reach]
        values = game.evaluator.coalition_values(head, game.state["scales"], self.read, rows, known)
        return np.take_along_axis(game.as_outputs(values), self.outputs[rows], axis=1)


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
