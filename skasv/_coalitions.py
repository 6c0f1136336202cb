"""v(S) for given coalitions, and the held-out score of a sampler."""

from typing import Any

import numpy as np

from ._game import BATCH_CELLS, PIECE_EVALS, Game, Players, batches
from ._loss import LossGame, SquaredError
from ._noise import background_noise, balanced_uniforms, derive
from ._solvers import Workers
from .ordering._orders import Orders

SCORE_CELLS = 2**23  # table cells sent to the model for one score
CONTEST_CELLS = 2**22
MAX_SCORED_SIZES = 12
N_SCORED_ORDERS = 32


def coalition_values(
    game: Any, players: Players, coalitions: np.ndarray, n_draws: int, n_jobs: int | None = None
) -> np.ndarray:
    """Return v(S) of shape (n_coalitions, n_rows, n_targets), with the same noise for every S."""
    weights = game.background_weights
    weights = weights if weights is not None and len(weights) <= n_draws else None
    n_draws = n_draws if weights is None else len(weights)
    size = min(
        PIECE_EVALS // (n_draws * game.evals_per_draw), BATCH_CELLS // (n_draws * game.n_noise)
    )
    parts = list(batches(len(players), size))
    shared = game, coalitions, n_draws, weights
    return np.concatenate(
        list(Workers(n_jobs).map(_coalition_values, shared, parts, players.__getitem__)), axis=1
    )


def _coalition_values(
    shared: tuple[Any, np.ndarray, int, np.ndarray | None], players: Players
) -> np.ndarray:
    game, coalitions, n_draws, weights = shared
    play, index = game.on(players), np.arange(len(players))
    noise = balanced_uniforms(play.keys, n_draws, game.n_noise)
    if weights is not None:
        noise[..., 0] = background_noise(weights)

    def value(known: np.ndarray) -> np.ndarray:
        if known.all() or not known.any():
            return play.full if known.all() else play.empty
        return np.average(
            play.at(index, np.tile(known, (len(index), 1)), noise), axis=1, weights=weights
        )

    return np.array([value(known) for known in coalitions])


def score_rows(game: Game, orders: Orders, players: Players, cells: int = SCORE_CELLS) -> np.ndarray:
    """Return, for each row, minus the mean of (f(x) - v(S))^2 over the ordering's coalitions.

    The true v(S) is the mean of f(x) given x_S, so no other function scores higher on average.
    The variance of the draws is subtracted. Coalitions depend on the row's position alone, so
    that different samplers are compared on the same ones.
    """
    n_rows, n_features = len(players), orders.n_features
    if n_features == 1:
        return np.zeros(n_rows)  # no coalition hides only some of the features
    evals_per_row = cells // (max(16, len(players.rows.columns)) * n_rows)
    n_sizes = min(max(1, evals_per_row // 16), n_features - 1, MAX_SCORED_SIZES)
    loss = SquaredError(n_draws=2 * min(max(4, evals_per_row // (2 * n_sizes)), 32))
    rng = np.random.default_rng(0)
    positions = orders.draw(
        rng.random((N_SCORED_ORDERS, n_features)),
        rng.integers(2**63, size=N_SCORED_ORDERS).astype(np.uint64),
    )
    offsets = rng.permutation(N_SCORED_ORDERS) / N_SCORED_ORDERS
    sizes = 1 + ((np.arange(n_sizes) + offsets[:, None]) * (n_features - 1) / n_sizes).astype(int)
    coalitions = (positions[:, None] < sizes[:, :, None]).reshape(-1, n_features)

    scores = np.empty(n_rows)
    for part in batches(n_rows, BATCH_CELLS // (n_sizes * len(players.rows.columns))):
        play = LossGame(game, loss).on(players[part])
        row, turn = np.divmod(np.arange(len(play.keys) * n_sizes), n_sizes)
        which = (row + part.start) % N_SCORED_ORDERS * n_sizes + turn
        by_coalition = np.argsort(which, kind="stable")  # so that a batch holds few masks
        row, turn, which = row[by_coalition], turn[by_coalition], which[by_coalition]
        noise = balanced_uniforms(derive(play.keys[row], turn), 1, 1)
        scores[part] = np.bincount(row, play.at(row, coalitions[which], noise).ravel()) / n_sizes
    return scores
