"""Order features greedily by the accuracy that each adds (Sec. 4.4)."""

from itertools import product

import numpy as np
from tqdm.auto import tqdm

from .._games._protocol import Cases, Game
from .._solvers._coalitions import coalition_values
from .._utils._batches import batches
from .._utils._parallel import Workers

# Model evaluations for each coalition, and for the whole curve.
SCREENING_EVALS = 2**12
FINAL_EVALS = 2**15
CURVE_EVALS = 2**20
MIN_ROWS = 1000
MAX_EVALS_PER_ROW = 64  # beyond this, the noise of the draws is far below that of the rows
N_FINALISTS = 4
EXHAUSTED = 0.995  # past this share of the whole gain, what is left to compare is noise
EVALS_PER_PIECE, COALITIONS_PER_PIECE = 2**13, 16


def build_chain(
    game: Game, cases: Cases, before: np.ndarray, n_jobs: int | None, verbose: int
) -> tuple[list[int], np.ndarray]:
    """Return the features in order, and A_f after 0, 1, ... of them. ``cases`` are shuffled.

    All candidates are screened on a few rows, and the best are compared on many. Candidates
    share their noise, so that their differences are far more precise than their values.
    """
    n_features, workers = len(before), Workers(n_jobs)

    def measure(coalitions: np.ndarray, evals: int) -> np.ndarray:
        n_rows = max(evals // game.evals_per_draw, MIN_ROWS)
        return _accuracies(game, cases[:n_rows], coalitions, evals, workers)

    known, screened_gain = np.zeros(n_features, dtype=bool), np.zeros(n_features)
    none, full = measure(np.array([known, ~known]), FINAL_EVALS)
    enough, reached = none + EXHAUSTED * (full - none), -np.inf
    chain: list[int] = []
    for step in tqdm(range(n_features), desc="Selecting", unit="feature", disable=not verbose):
        free = np.flatnonzero(~known & ~before[~known].any(axis=0))
        grown = known | np.eye(n_features, dtype=bool)
        searching = reached < enough or n_features - step <= 2 * N_FINALISTS
        if searching and len(free) > N_FINALISTS:
            screened = measure(grown[free], SCREENING_EVALS)
            screened_gain[free] = screened - screened.min()
        finalists = free[np.argsort(-screened_gain[free], kind="stable")[:N_FINALISTS]]
        best = finalists[0]
        if searching and len(finalists) > 1:
            compared = measure(grown[finalists], FINAL_EVALS)
            best, reached = finalists[compared.argmax()], compared.max()
        chain.append(int(best))
        known[best] = True

    # Reversed rows get other noise than the search used, which would flatter its winners.
    prefixes = np.argsort(chain) < np.arange(n_features + 1)[:, None]
    evals = int(np.clip(CURVE_EVALS // n_features, 2 * SCREENING_EVALS, 2 * FINAL_EVALS))
    return chain, _accuracies(game, cases[:evals][::-1], prefixes, evals, workers)


def _accuracies(
    game: Game, cases: Cases, coalitions: np.ndarray, evals: int, workers: Workers
) -> np.ndarray:
    """Return A_f of each coalition, in pieces that the jobs can share however few the rows."""
    cases = cases.salted()
    n_draws = max(1, min(evals // len(cases), MAX_EVALS_PER_ROW) // game.evals_per_draw)
    row_parts = batches(len(cases), EVALS_PER_PIECE // (n_draws * game.evals_per_draw))
    parts = list(product(row_parts, batches(len(coalitions), COALITIONS_PER_PIECE)))

    def load(part: tuple[slice, slice]) -> tuple[Cases, np.ndarray]:
        return cases[part[0]], coalitions[part[1]]

    totals = np.zeros(len(coalitions))
    found = workers.map(_sum_over_rows, (game, n_draws), parts, load)
    for (_, chosen), sums in zip(parts, found, strict=True):
        totals[chosen] += sums
    return totals / len(cases)


def _sum_over_rows(shared: tuple[Game, int], piece: tuple[Cases, np.ndarray]) -> np.ndarray:
    game, n_draws = shared
    return coalition_values(game, *piece, n_draws, n_jobs=1).sum(axis=(1, 2))
