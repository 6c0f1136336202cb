"""Sample several orderings with common random numbers.

Every ordering turns the same noise into its orders and its hidden cells. The spread of the
replicates' differences then gives the standard error of a difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from ..._fit._cautions import warn_of_unmet_tol
from ..._fit._engine import Engine
from ..._fit._settings import Settings
from ..._fit._variance import ModelVariance, is_settled
from ..._games._protocol import Cases, Game, Play
from ..._solvers import Solution, Solver, plan_local, solve, unit_for_tol
from ..._solvers._designs import Design, Replicates
from .. import _local


def solve_together(
    engines: Sequence[Engine], settings: Settings, cases: Cases
) -> tuple[list[Solution], list[np.ndarray]]:
    """Return each engine's solution, and the standard errors of each pair's difference."""
    variances = [engine.variance for engine in engines if engine.variance]
    stop_early, enough = 0, None
    if settings.tol is not None:
        stop_early = unit_for_tol(settings.max_evals)
    elif variances and _local._stops_by_default(engines[0], settings):
        stop_early, enough = _local.DEFAULT_UNIT_EVALS, partial(_any_is_settled, variances)
    solvers = [
        plan_local(engine.game, engine.orders, "permutation", settings.max_evals, stop_early)
        for engine in engines
    ]
    whole = solve(
        _Games([engine.game for engine in engines]),
        _Solvers(solvers),
        cases,
        tol=settings.tol,
        enough=enough,
        n_jobs=settings.n_jobs,
        verbose=settings.verbose,
    )
    warn_of_unmet_tol(whole.std_errors, settings.tol)
    values, errors = (_blocks(array, len(engines)) for array in (whole.values, whole.std_errors))
    solutions = [
        whole._replace(values=values[k], std_errors=errors[k]) for k in range(len(engines))
    ]
    return solutions, errors[len(engines) :]


def _blocks(array: np.ndarray, n_orderings: int) -> list[np.ndarray]:
    """Split the axis of the features into one block for each ordering, and then for each pair."""
    return [part.copy() for part in np.split(array, n_orderings * (n_orderings + 1) // 2, axis=1)]


def _any_is_settled(
    variances: Sequence[ModelVariance], values: np.ndarray, errors: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    """Stop a row when the first explanation would, so that none takes more draws than that one."""
    n = len(variances)
    blocks = zip(variances, _blocks(values, n), _blocks(errors, n), strict=False)
    return np.logical_or.reduce([is_settled(*block, outputs) for block in blocks])


@dataclass(frozen=True)
class _Games(Game):
    """One game for each ordering. They differ only where the orderings are causal models."""

    games: Sequence[Game]

    def on(self, cases: Cases) -> Any:
        return _Plays([game.on(cases) for game in self.games])


class _Plays:
    def __init__(self, plays: list[Play]):
        self.plays, first = plays, plays[0]
        self.full, self.empty = first.full, first.empty
        self.outputs, self.keys = first.outputs, first.keys


class _Solvers:
    """Runs solvers of one design, and puts their estimates and their notes side by side."""

    name = "permutation"

    def __init__(self, solvers: list[Solver]):
        self.solvers, self.unit_cost = solvers, sum(solver.unit_cost for solver in solvers)
        self.design: Any = _PairedDesign(solvers[0].design)

    def estimate(self, play: Any, index: np.ndarray, units: np.ndarray) -> tuple[Any, Any]:
        pairs = zip(self.solvers, play.plays, strict=True)
        values, notes = zip(*(own.estimate(game, index, units) for own, game in pairs), strict=True)
        return np.concatenate(values, axis=2), np.stack(notes, axis=-1)


class _PairedDesign:
    """Summarises each ordering as its own design would, and then each pair's differences."""

    is_exact = False

    def __init__(self, design: Design):
        self.design, self.n_units, self.first_stop = design, design.n_units, design.first_stop
        self.of_pairs = design
        if isinstance(design, Replicates) and design.gap_shares is not None:
            self.of_pairs = replace(design, gap_shares=0 * design.gap_shares)

    def summarise(
        self, estimates: np.ndarray, notes: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        own_notes = np.moveaxis(notes, -1, 0)
        own = list(zip(np.split(estimates, len(own_notes), axis=2), own_notes, strict=True))
        found = [self.design.summarise(*pair, keys) for pair in own]
        found += [
            self.of_pairs.summarise(a - b, (of_a + of_b) / 2, keys)
            for (a, of_a), (b, of_b) in combinations(own, 2)
        ]
        values, errors = zip(*found, strict=True)
        return np.concatenate(values, axis=1), np.concatenate(errors, axis=1)
