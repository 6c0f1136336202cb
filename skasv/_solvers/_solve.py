"""The one loop that every solver runs in.

The rows are cut into pieces of bounded size, which parallel jobs may share. For each piece, the
solver makes independent estimates of the values, its *replicates*. Their mean is the result, and
their spread gives its standard errors. If the caller says what is accurate enough, replicates are
added in rounds, and each row stops as soon as it is.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from .._games._protocol import Cases, Game, Play
from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches, join_rows
from .._utils._parallel import Workers
from ._protocol import ArraySolver, Solver

PIECES_PER_JOB = 8  # so that jobs which draw slow rows do not keep the others waiting


class Solution(NamedTuple):
    """Values and errors (n_rows, n_features, n_targets); the rest (n_rows, n_targets)."""

    values: np.ndarray
    std_errors: np.ndarray
    empty: np.ndarray
    full: np.ndarray
    outputs: np.ndarray


# From some rows' values, standard errors and outputs, to whether each row may stop drawing.
Enough = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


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
    enough = enough if tol is None else partial(_is_within, tol)
    arrays = map_pieces(
        _solve_piece,
        (game, solver, enough),
        cases,
        _rows_in_a_piece(game, solver, len(cases.rows.columns), may_stop=enough is not None),
        n_jobs=n_jobs,
        verbose=verbose,
        description=description,
    )
    return Solution(*arrays)


def map_pieces(
    function: Callable[..., tuple[np.ndarray, ...]],
    shared: Any,
    cases: Cases,
    piece_size: int,
    *,
    n_jobs: int | None,
    verbose: int,
    description: str,
) -> list[np.ndarray]:
    """Call ``function(shared, piece)`` on pieces of the rows, and join the arrays that it returns.

    If the rows are too few to share among the jobs, the function gets the workers as a third
    argument, so that it can share out its own work.
    """
    workers = Workers(n_jobs)
    if workers.n_jobs > 1:
        piece_size = min(piece_size, len(cases) // (PIECES_PER_JOB * workers.n_jobs))
    pieces = list(batches(len(cases), piece_size))
    load = cases.__getitem__ if len(pieces) > 1 else lambda _: cases
    if len(cases) < 2 * workers.n_jobs:
        results: Any = (function(shared, load(piece), workers) for piece in pieces)
    else:
        results = workers.map(function, shared, pieces, load)

    joined: list[np.ndarray] = []
    with tqdm(total=len(cases), desc=description, unit="row", disable=not verbose) as progress:
        for arrays, piece in zip(results, pieces, strict=True):
            joined = joined or [np.empty((len(cases), *a.shape[1:]), a.dtype) for a in arrays]
            for whole, array in zip(joined, arrays, strict=True):
                whole[piece] = array
            progress.update(piece.stop - piece.start)
    return joined


def rounds(n_first: int, n_most: int) -> Iterator[np.ndarray]:
    """Yield the numbers of the replicates in each round, after which a caller may stop.

    Each round adds a third to those before it, so little is drawn in vain, and the checks are few.
    """
    start = 0
    stop = min(n_first, n_most)
    while start < n_most:
        yield np.arange(start, stop)
        start = stop
        stop = min(stop + max(1, stop // 3), n_most)


def _is_within(
    tol: float, values: np.ndarray, errors: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    return errors.max(axis=(1, 2)) < tol


def _rows_in_a_piece(game: Game, solver: Solver, n_columns: int, may_stop: bool) -> int:
    """Return how many rows fit in a piece, with those replicates that are drawn at once."""
    n_units = solver.design.n_units
    at_once = min(solver.design.first_stop, n_units) if may_stop else n_units
    # Each piece calls the model once. That takes as long as many evaluations of the model's arrays,
    # so those take more rows, with fewer replicates at a time.
    if isinstance(solver, ArraySolver):
        at_once = -(-at_once // 4)
    by_evaluations = PIECE_EVALS // (solver.unit_cost * at_once * game.evals_per_draw)
    by_estimates = BATCH_CELLS // (n_columns * (n_units // at_once))
    return min(by_evaluations, by_estimates)


def _solve_piece(
    shared: tuple[Game, Solver, Enough | None], cases: Cases, workers: Workers | None = None
) -> Solution:
    game, solver, enough = shared
    play = game.on(cases)
    every_row = np.arange(len(cases))
    if not isinstance(solver, ArraySolver) or play.misread is None or not play.misread.any():
        values, errors = _add_replicates(play, every_row, solver, enough, workers)
        return Solution(values, errors, play.empty, play.full, play.outputs)

    fallback = solver.fallback()
    misread = every_row[play.misread]
    batch_size = PIECE_EVALS // (fallback.unit_cost * fallback.design.n_units)
    tasks = [(misread[batch], fallback) for batch in batches(len(misread), batch_size)]
    if len(misread) < len(cases):
        tasks.append((every_row[~play.misread], solver))
    results = [_add_replicates(play, index, chosen, enough, workers) for index, chosen in tasks]
    values, errors = join_rows([index for index, _ in tasks], results)
    return Solution(values, errors, play.empty, play.full, play.outputs)


def _add_replicates(
    play: Play, index: np.ndarray, solver: Solver, enough: Enough | None, workers: Workers | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and errors of some rows, adding replicates until each has enough."""
    design = solver.design
    active = np.arange(len(index))
    drawn: list[tuple[np.ndarray, np.ndarray]] = []
    for replicates in rounds(design.first_stop if enough else design.n_units, design.n_units):
        rows = index[active]
        drawn += _estimate_round(solver, play, rows, replicates, workers)
        estimates, notes = (np.concatenate(arrays, axis=1) for arrays in zip(*drawn, strict=True))
        keys = np.zeros(len(rows), np.uint64) if design.is_exact else play.keys[rows]
        summary = design.summarise(estimates, notes, keys)
        if replicates[0] == 0:
            values, errors = summary
        else:
            values[active], errors[active] = summary
        if enough is None or estimates.shape[1] == design.n_units:
            break
        unsettled = ~enough(*summary, play.outputs[rows])
        # Replicates that all agree may just have missed a rare event.
        unsettled |= np.ptp(estimates, axis=1).max(axis=(1, 2)) == 0
        if not unsettled.any():
            break
        active = active[unsettled]
        drawn = [(estimates[unsettled], notes[unsettled])]
    return values, errors


def _estimate_round(
    solver: Solver, play: Play, index: np.ndarray, replicates: np.ndarray, workers: Workers | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the estimates and notes of some replicates, batch by batch."""
    shared = solver, play, index
    batch_size = PIECE_EVALS // (solver.unit_cost * len(index))
    if workers is None or workers.n_jobs == 1 or len(replicates) == 1:
        return [_estimate(shared, replicates[b]) for b in batches(len(replicates), batch_size)]
    batch_size = min(batch_size, len(replicates) // (PIECES_PER_JOB * workers.n_jobs))
    tasks = [replicates[batch] for batch in batches(len(replicates), batch_size)]
    return list(workers.map(_estimate, shared, tasks))


def _estimate(
    shared: tuple[Solver, Play, np.ndarray], replicates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    solver, play, index = shared
    return solver.estimate(play, index, replicates)
