"""Ordinary marginal Shapley values (Eq. 2), for the analyses that build on them.

Paths, interactions and the audit all need each input's marginal value, whatever the explainer's
sampler. The marginal sampler has its background rows at hand. Any other keeps no training rows, so
its background is drawn from it. Drawn rows only stand for the training rows, which adds to the
errors, and their mean output misses the base value by a little, which the inputs share.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._fit._engine import N_BACKGROUND, Engine
from .._games._marginal import MarginalGame
from .._games._output import OutputGame
from .._games._protocol import Cases, Game
from .._solvers import Solution
from .._solvers._global import rough_values
from .._utils._rounding import without_rounding
from ..ordering._orders import Orders, any_order

# From a game, its orders and some cases to their solution, within the caller's own budget.
Solve = Callable[[Game, Orders, Cases], Solution]


class MarginalValues(NamedTuple):
    """A solution, its ``uncertainty``, and roughly how much each value varies between rows.

    That ``spread`` is known only for a drawn background, and is zero otherwise.
    """

    solution: Solution
    uncertainty: np.ndarray
    spread: np.ndarray


class Background:
    """The rows that hidden cells are copied from, and the marginal game on them.

    Attributes
    ----------
    codes, weights : ndarray
        The rows, and their weights, which sum to one.
    is_drawn : bool
        Whether they come from the sampler, and not from the training table.
    n_effective : float
        The number of independent rows of the population that they are worth.
    """

    def __init__(self, engine: Engine):
        self.engine = engine
        self.is_drawn = not engine.is_marginal
        self.codes, self.weights = engine.background()
        self.n_effective = min(len(self.codes), engine.summary["effective_rows"])

    @cached_property
    def game(self) -> Game:
        """The marginal game on these rows."""
        if not self.is_drawn:
            return self.engine.conditional_game
        return self.drawn_game

    @cached_property
    def drawn_game(self) -> MarginalGame:
        """The marginal game on drawn rows, which the engine does not have."""
        engine = self.engine
        return MarginalGame.learn(engine.conditional_game, engine.table, self.codes, self.weights)

    def values(self, cases: Cases, solve: Solve) -> MarginalValues:
        """Return marginal values that add up to the prediction less the explainer's base value."""
        solution = solve(self.game, any_order(len(self.engine.features)), cases)
        if not self.is_drawn:
            return MarginalValues(solution, solution.std_errors.copy(), 0 * solution.values)

        # All outputs get the same shares of the miss, so that the values of classes still cancel.
        by_output = self.drawn_game.spread
        sizes = by_output.sum(axis=1, keepdims=True) + (not by_output.any())
        base = self.engine.conditional_game.base[solution.outputs]
        moved = (solution.empty - base)[:, None] * sizes / sizes.sum()

        spread = np.moveaxis(by_output[:, solution.outputs], 0, 1)
        variance = solution.std_errors**2 + spread**2 / self.n_effective + moved**2
        values = solution.values + moved
        scale = (np.abs(solution.full) + (np.abs(values) + spread).sum(axis=1))[:, None]
        solution = solution._replace(
            values=without_rounding(values, scale),
            std_errors=without_rounding(solution.std_errors, scale),
            empty=base,
        )
        return MarginalValues(solution, without_rounding(np.sqrt(variance), scale), spread)


def rough_marginal_values(
    game: OutputGame, cases: Cases, total_evals: int, n_jobs: int | None = None
) -> np.ndarray:
    """Return noisy but unbiased marginal values of the game's model, to be averaged over rows.

    The cases' own rows are the background, or evenly spaced ones of a large table. The result has
    shape (n_rows, n_features, n_targets).
    """
    rows = cases.rows
    chosen = np.linspace(0, len(rows) - 1, min(len(rows), N_BACKGROUND)).astype(int)
    codes = rows[chosen].drawable_codes()
    marginal = MarginalGame.learn(game, rows.table, codes, np.ones(len(codes)))
    solution = rough_values(marginal, any_order(game.n_features), cases, n_jobs, 0, total_evals)
    return without_rounding(solution.values, np.abs(solution.full).max() + marginal.spread.sum())
