"""Take a solver through all the rows and replicates, in pieces of bounded size."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from .._games._output import OutputPlay
from .._games._protocol import Cases, Game, Play
from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from .._utils._parallel import Workers
from ._protocol import ArraySolver, Solver


class Solution(NamedTuple):
    """Values and errors (n_rows, n_features, n_targets); the rest (n_rows, n_targets)."""

    values: np.ndarray
    std_errors: np.ndarray
    empty: np.ndarray
    full: np.ndarray
    outputs: np.ndarray


# From some rows' values, standard errors and outputs, to whether each row may stop drawing.
Enough = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _within(tol: float, values: np.ndarray, errors: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return errors.max(axis=(1, 2)) < tol


def solve(
    game: Game,
    solver: Solver,
    cases: Cases,
    *,
    tol: float | None = None,
    enough: Enough | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    description: str = "Explaining",
) -> Solution:
    """Return every row's values and their standard errors. ``tol`` comes before ``enough``."""
    enough = enough if tol is None else partial(_within, tol)
    workers = Workers(n_jobs)
    n_units, n_columns = solver.design.n_units, len(cases.rows.columns)
    n_certain = n_units if enough is None else min(solver.design.first_stop, n_units)
    # Each piece calls the model once, which takes as long as many draws from its arrays.
    at_once = -(-n_certain // 4) if isinstance(solver, ArraySolver) else n_certain
    row_cost = solver.unit_cost * at_once * game.evals_per_draw
    size = min(PIECE_EVALS // row_cost, BATCH_CELLS // (n_columns * (n_units // n_certain)))
    if workers.n_jobs > 1:
        size = min(size, len(cases) // (8 * workers.n_jobs))
    parts = list(batches(len(cases), size))
    shared, load = (game, solver, enough), cases.__getitem__ if parts[1:] else lambda _: cases
    if len(cases) < 2 * workers.n_jobs:  # too few rows to share out, so share out their replicates
        pieces: Any = (_solve_rows(shared, load(part), workers) for part in parts)
    else:
        pieces = workers.map(_solve_rows, shared, parts, load)

    whole: list[np.ndarray] = []
    with tqdm(total=len(cases), desc=description, unit="row", disable=not verbose) as progress:
        for piece, part in zip(pieces, parts, strict=True):
            whole = whole or [np.empty((len(cases), *a.shape[1:]), a.dtype) for a in piece]
            for array, filled in zip(whole, piece, strict=True):
                array[part] = filled
            progress.update(part.stop - part.start)
    return Solution(*whole)


def _estimate(
    shared: tuple[Solver, Play, np.ndarray], replicates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    solver, play, index = shared
    return solver.estimate(play, index, replicates)


def _solve_rows(
    shared: tuple[Game, Solver, Enough | None], cases: Cases, workers: Workers | None = None
) -> Solution:
    game, solver, enough = shared
    play, every = game.on(cases), np.arange(len(cases))
    if not (
        isinstance(solver, ArraySolver) and isinstance(play, OutputPlay) and play.misread.any()
    ):
        values, errors = _run(play, every, solver, enough, workers)
        return Solution(values, errors, play.empty, play.full, play.outputs)
    fallback, called = solver.fallback(), every[play.misread]
    size = PIECE_EVALS // (fallback.unit_cost * fallback.design.n_units)
    shares = [(called[part], fallback) for part in batches(len(called), size)]
    shares += [(every[~play.misread], solver)] * (len(called) < len(every))
    found = zip(*(_run(play, index, own, enough, workers) for index, own in shares), strict=True)
    order = np.argsort(np.concatenate([index for index, _ in shares]))
    values, errors = (np.concatenate(arrays)[order] for arrays in found)
    return Solution(values, errors, play.empty, play.full, play.outputs)


def _run(
    play: Play, index: np.ndarray, solver: Solver, enough: Enough | None, workers: Workers | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and errors of some rows, adding replicates until each has enough."""
    design, active = solver.design, np.arange(len(index))
    done, stop = 0, design.n_units if enough is None else min(design.first_stop, design.n_units)
    found: list[tuple[np.ndarray, np.ndarray]] = []
    while True:
        size, own = PIECE_EVALS // (solver.unit_cost * len(active)), index[active]
        shared_out = workers is not None and workers.n_jobs > 1
        if workers and shared_out:
            size = min(size, (stop - done) // (8 * workers.n_jobs))
        replicates = [np.arange(done, stop)[part] for part in batches(stop - done, size)]
        if workers and shared_out and stop - done > 1:
            found += workers.map(_estimate, (solver, play, own), replicates)
        else:
            found += [solver.estimate(play, own, part) for part in replicates]
        estimates, notes = (np.concatenate(arrays, axis=1) for arrays in zip(*found, strict=True))
        keys = np.zeros(len(own), np.uint64) if design.is_exact else play.keys[own]
        summary = design.summarise(estimates, notes, keys)
        if done == 0:
            values, errors = summary
        else:
            values[active], errors[active] = summary
        if enough is None or stop == design.n_units:
            return values, errors
        unsettled = ~enough(*summary, play.outputs[own])
        # Replicates that all agree may just have missed a rare event.
        unsettled |= np.ptp(estimates, axis=1).max(axis=(1, 2)) == 0
        if not unsettled.any():
            return values, errors
        active, found = active[unsettled], [(estimates[unsettled], notes[unsettled])]
        done, stop = stop, min(stop + stop // 3, design.n_units)
