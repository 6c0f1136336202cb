"""Order features greedily by the accuracy that each adds (Sec. 4.4)."""

from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ._game import Players
from ._global import accuracies

SCREENING_EVALS = 2**12
FINAL_EVALS = 2**15
N_FINALISTS = 4
EXHAUSTED = 0.995  # past this share of the whole gain, what is left to compare is noise


def _accuracies(
    game: Any, players: Players, coalitions: np.ndarray, evals: int, n_jobs: int | None
) -> np.ndarray:
    n_rows = max(evals // game.evals_per_draw, 1000)
    return accuracies(game, players[:n_rows], coalitions, n_jobs, evals)


def build_chain(
    game: Any, players: Players, before: np.ndarray, n_jobs: int | None, verbose: int
) -> tuple[list[int], np.ndarray]:
    """Return the features in order, and A_f after 0, 1, ... of them. ``players`` are shuffled.

    All candidates are screened on a few rows, and the best are compared on many. Candidates
    share their noise, so that their differences are far more precise than their values.
    """
    n_features = len(before)
    known, promise = np.zeros(n_features, dtype=bool), np.zeros(n_features)
    none, full = _accuracies(game, players, np.array([known, ~known]), FINAL_EVALS, n_jobs)
    chain: list[int] = []
    reached = -np.inf
    for _ in tqdm(range(n_features), desc="Selecting", unit="feature", disable=not verbose):
        free = np.flatnonzero(~known & ~before[~known].any(axis=0))
        grown = known | np.eye(n_features, dtype=bool)
        searching = (
            reached < none + EXHAUSTED * (full - none) or n_features - len(chain) <= 2 * N_FINALISTS
        )
        if searching and len(free) > N_FINALISTS:
            screened = _accuracies(game, players, grown[free], SCREENING_EVALS, n_jobs)
            promise[free] = screened - screened.min()
        free = free[np.argsort(-promise[free], kind="stable")[:N_FINALISTS]]
        if searching:
            compared = _accuracies(game, players, grown[free], FINAL_EVALS, n_jobs)
            free, reached = free[[compared.argmax()]], compared.max()
        chain.append(int(free[0]))
        known[free[0]] = True

    # Other noise than the search used, which would flatter its winners.
    prefixes = np.argsort(chain) < np.arange(n_features + 1)[:, None]
    curve_players = players[: 4 * FINAL_EVALS][::-1]
    return chain, accuracies(game, curve_players, prefixes, n_jobs, 2**20 // max(16, n_features))
