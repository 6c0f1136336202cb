"""Give each row its v(S) from the learned game where that can be trusted, and else by sampling.

Local values, global values, comparisons and bounds all work the same way. They choose a ``Source``
for their rows, hand it a function that does their work with any game, and let it add the error of
learning to the result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._fit._engine import Engine
from .._fit._settings import Settings
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._learned import (
    LearnedGame,
    LearnedState,
    Reach,
    check_rows,
    learned_game,
    learning_variance,
    saved_values,
)
from .._solvers import Solution
from .._utils._batches import join_rows
from . import _local

# From a sampled game to the one that some rows are to play in its place, which may be itself.
StandIn = Callable[[Any], Any]


@dataclass(frozen=True)
class Source:
    """Says which rows the learned ``game`` serves. Without one, all are sampled.

    ``misses`` holds how far the game's own pass is from each served row's ``predictions``.
    """

    serves: np.ndarray
    game: LearnedGame | None = None
    misses: np.ndarray | None = None
    predictions: np.ndarray | None = None

    @classmethod
    def choose(
        cls,
        state: LearnedState | None,
        engine: Engine,
        settings: Settings,
        cases: Cases,
        reach: Reach = "valid",
    ) -> Self:
        """Find the rows that can be served, if a head was learned for coalitions of this reach."""
        if state is None or reach not in state["heads"]:
            return cls(np.zeros(len(cases), dtype=bool))
        game = learned_game(state, engine, reach)
        unusual, misses, predictions = check_rows(game, cases.rows, settings.n_jobs)
        return cls(~unusual, game, np.where(unusual[:, None], 0, misses), predictions)

    def by_game(
        self, cases: Cases, compute: Callable[[StandIn, Cases], Sequence[np.ndarray]]
    ) -> list[np.ndarray]:
        """Compute arrays, whose first axis is the rows, with the game that each row is to play."""
        if self.game is None or not self.serves.any():
            return list(compute(lambda game: game, cases))
        predicted = replace(cases, predictions=self.predictions)  # so the model is called only once
        if self.serves.all():
            return list(compute(self.game.in_place_of, predicted))
        served = np.flatnonzero(self.serves)
        others = np.flatnonzero(~self.serves)
        results = [
            compute(self.game.in_place_of, predicted[served]),
            compute(lambda game: game, cases[others]),
        ]
        return join_rows([served, others], results)

    def local_values(
        self, engine: Engine, settings: Settings, game: OutputGame, cases: Cases
    ) -> Solution:
        """Return every row's values in ``game``, or in the learned game that stands in for it."""

        def solve(stand_in: StandIn, cases: Cases) -> Solution:
            return _local.sample_values(engine, settings, stand_in(game), cases)

        return Solution(*self.by_game(cases, solve))

    def with_errors(
        self, engine: Engine, cases: Cases, solution: Solution
    ) -> tuple[Solution, np.ndarray]:
        """Add the error of learning to the ``std_errors``, and also return the uncertainty.

        As for sampled values, the first is the distance from converged sampling, and the second
        from the truth. Only a part of the network's distance from the sampler is a loss, since it
        has also seen the real rows. Where sampling is the further off, the first is cut to the
        second.
        """
        uncertainty = _local.uncertainty_of(engine, cases, solution)
        if self.game is None or self.misses is None:
            return solution, uncertainty
        trial = self.game.trial
        distance = learning_variance(trial, solution.values, solution.outputs, self.misses)
        distance *= self.serves[:, None, None]
        std_errors = np.sqrt(solution.std_errors**2 + distance)
        uncertainty = np.sqrt(uncertainty**2 + trial["share_lost"] * distance)
        return solution._replace(std_errors=np.minimum(std_errors, uncertainty)), uncertainty

    def as_model_variance(self, engine: Engine) -> Engine:
        """Count the error of learning as the sampler's. Means over rows keep both alike."""
        if self.game is None or engine.variance is None:
            return engine
        trial = self.game.trial
        variance = engine.variance.copy()
        variance["bias"] = variance["bias"] + trial["share_lost"] * trial["distance"]
        return replace(engine, variance=variance)

    @property
    def shown(self) -> dict[str, str]:
        """What a result's settings say of the values, if any are learned."""
        if self.game is None:
            return {}
        return describe_learned(self.game.trial["error"], self.serves)


def describe_learned(error: float, serves: np.ndarray) -> dict[str, str]:
    if not serves.any():
        return {}
    text = f"learned, {error:.0%} off the sampled ones"
    if n_sampled := np.count_nonzero(~serves):
        text += f"; sampled for {n_sampled:,} of {len(serves):,} rows, which are unusual"
    return {"values": text}


def values_of_saved_network(
    saved: Any, engine: Engine, settings: Settings, game: OutputGame, cases: Cases
) -> tuple[Solution, np.ndarray]:
    """Return the values of an explainer from an earlier format, and the rows that were served."""
    solution, strange = saved_values(saved, engine, game, cases)
    if strange.any():
        sampled = _local.sample_values(engine, settings, game, cases[np.flatnonzero(strange)])
        for array, of_strange in zip(solution, sampled, strict=True):
            array[strange] = of_strange
    return solution, ~strange
