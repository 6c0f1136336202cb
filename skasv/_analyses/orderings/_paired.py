"""Solve several orderings with common random numbers.

Every ordering turns the same noise into its orders and its hidden cells. The spread of the
replicates' differences then gives the standard error of a difference.

To run in the solvers' own loop, the orderings pose as one game with one solver. Its "features" are
a block for each ordering's values, followed by a block for each pair's differences.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..._fit._cautions import warn_of_unmet_tol
from ..._fit._engine import Engine
from ..._fit._settings import Settings
from ..._games._protocol import Cases, Game, Play
from ..._solvers import Solution, Solver, plan_local, solve
from ..._solvers._designs import Design, Replicates
from .. import _local
from .._source import StandIn


class Paired(NamedTuple):
    """The solutions of all orderings. Their ends and outputs are the same.

    ``values`` and ``std_errors`` have shape (n_rows, n_orderings, n_features, n_targets).
    ``of_differences`` holds standard errors too, with an entry for each pair of orderings.
    """

    values: np.ndarray
    std_errors: np.ndarray
    of_differences: np.ndarray
    empty: np.ndarray
    full: np.ndarray
    outputs: np.ndarray


def solve_paired(
    engines: Sequence[Engine], settings: Settings, stand_in: StandIn, cases: Cases
) -> Paired:
    """Solve each ordering exactly if that can be done, and the others together."""
    # Only with interventions does the ordering change the game.
    shared = stand_in(engines[0].game)
    games = [stand_in(engine.game) if engine.stages else shared for engine in engines]
    solutions: dict[int, Solution] = {}
    for k, (engine, game) in enumerate(zip(engines, games, strict=True)):
        if _local.plan(engine, settings, game).design.is_exact:
            solutions[k] = _local.sample_values(engine, settings, game, cases)

    paired_errors: dict[tuple[int, int], np.ndarray] = {}
    if sampled := [k for k in range(len(engines)) if k not in solutions]:
        together, errors = _solve_together(
            [engines[k] for k in sampled], [games[k] for k in sampled], settings, cases
        )
        solutions.update(zip(sampled, together, strict=True))
        paired_errors.update(zip(combinations(sampled, 2), errors, strict=True))

    in_order = [solutions[k] for k in range(len(engines))]
    of_differences = [
        paired_errors.get((a, b), np.hypot(solutions[a].std_errors, solutions[b].std_errors))
        for a, b in combinations(range(len(engines)), 2)
    ]
    return Paired(
        np.stack([solution.values for solution in in_order], axis=1),
        np.stack([solution.std_errors for solution in in_order], axis=1),
        np.stack(of_differences, axis=1),
        *in_order[0][2:],
    )


def _solve_together(
    engines: Sequence[Engine], games: Sequence[Game], settings: Settings, cases: Cases
) -> tuple[list[Solution], list[np.ndarray]]:
    """Return each ordering's solution, and the standard errors of each pair's difference."""
    rules = [_local.stopping_rule(engine, settings) for engine in engines]
    stop_early, has_rule = rules[0]
    solvers = [
        plan_local(game, engine.orders, "permutation", settings.max_evals, stop_early)
        for engine, game in zip(engines, games, strict=True)
    ]
    joint = solve(
        _JointGame(games, is_noisy=games[0].is_noisy),
        _JointSolver(solvers),
        cases,
        tol=settings.tol,
        enough=partial(_enough_for_any, [enough for _, enough in rules]) if has_rule else None,
        n_jobs=settings.n_jobs,
        verbose=settings.verbose,
    )
    warn_of_unmet_tol(joint.std_errors, settings.tol)
    values = _blocks(joint.values, len(engines))
    errors = _blocks(joint.std_errors, len(engines))
    solutions = [joint._replace(values=values[k], std_errors=errors[k]) for k in range(len(games))]
    return solutions, errors[len(engines) :]


def _blocks(array: np.ndarray, n_orderings: int) -> list[np.ndarray]:
    """Split the axis of the features into one block for each ordering, and then for each pair."""
    return np.split(array, n_orderings * (n_orderings + 1) // 2, axis=1)


def _enough_for_any(
    rules: Sequence[Any], values: np.ndarray, errors: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    """Stop a row when the first explanation would, so that none takes more draws than that one."""
    blocks = zip(rules, _blocks(values, len(rules)), _blocks(errors, len(rules)), strict=False)
    return np.logical_or.reduce([enough(*block, outputs) for enough, *block in blocks])


@dataclass(frozen=True)
class _JointGame(Game):
    """One game for each ordering. Often they are all the same, and then share a play."""

    games: Sequence[Game]
    is_noisy: bool = True

    def on(self, cases: Cases) -> Any:
        distinct = {id(game): game for game in self.games}
        plays = {key: game.on(cases) for key, game in distinct.items()}
        return _JointPlay([plays[id(game)] for game in self.games])


class _JointPlay:
    """The orderings' plays, and what the loop reads of a play, which is the same in all."""

    def __init__(self, plays: list[Play]):
        self.plays = plays
        self.full = plays[0].full
        self.empty = plays[0].empty
        self.outputs = plays[0].outputs
        self.keys = plays[0].keys


class _JointSolver:
    """Runs solvers of one design, and puts their estimates and their notes side by side."""

    name = "permutation"

    def __init__(self, solvers: list[Solver]):
        self.solvers = solvers
        self.unit_cost = sum(solver.unit_cost for solver in solvers)
        self.design: Any = _JointDesign(solvers[0].design)

    def estimate(
        self, play: Any, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        results = [
            solver.estimate(its_play, index, replicates)
            for solver, its_play in zip(self.solvers, play.plays, strict=True)
        ]
        estimates, notes = zip(*results, strict=True)
        return np.concatenate(estimates, axis=2), np.stack(notes, axis=-1)


class _JointDesign:
    """Summarises each ordering as its own design would, and then each pair's differences."""

    is_exact = False

    def __init__(self, design: Design):
        self.design = design
        self.n_units = design.n_units
        self.first_stop = design.first_stop
        self.of_pairs = design
        if isinstance(design, Replicates) and design.gap_shares is not None:
            # A difference adds up to zero, so none of the miss in v(none) is handed out to it.
            self.of_pairs = replace(design, gap_shares=0 * design.gap_shares)

    def summarise(
        self, estimates: np.ndarray, notes: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        n_orderings = notes.shape[-1]
        by_ordering = list(
            zip(np.split(estimates, n_orderings, axis=2), np.moveaxis(notes, -1, 0), strict=True)
        )
        summaries = [self.design.summarise(*results, keys) for results in by_ordering]
        summaries += [
            self.of_pairs.summarise(a - b, (notes_a + notes_b) / 2, keys)
            for (a, notes_a), (b, notes_b) in combinations(by_ordering, 2)
        ]
        values, errors = zip(*summaries, strict=True)
        return np.concatenate(values, axis=1), np.concatenate(errors, axis=1)
