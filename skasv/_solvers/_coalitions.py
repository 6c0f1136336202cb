"""v(S) itself, for given coalitions and any number of rows."""

import numpy as np

from .._games._evaluation import coalition_values
from .._games._protocol import Cases, Game, background_weights
from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from .._utils._noise import background_noise, balanced_uniforms
from .._utils._parallel import Workers


def solve_coalitions(
    game: Game, cases: Cases, coalitions: np.ndarray, n_draws: int, n_jobs: int | None = None
) -> np.ndarray:
    """Return v(S) of shape (n_coalitions, n_rows, n_targets), with the same noise for every S.

    Each is the mean of ``n_draws``, unless fewer are exact: one evaluation of a noiseless game, or
    all the rows of a small background.
    """
    if (weights := background_weights(game, n_draws)) is not None:
        n_draws = len(weights)
    most_draws = min(PIECE_EVALS // game.evals_per_draw, BATCH_CELLS // game.n_noise)
    pieces = list(batches(len(cases), most_draws // n_draws))
    shared = game, coalitions, n_draws, weights
    values = Workers(n_jobs).map(_solve_piece, shared, pieces, cases.__getitem__)
    return np.concatenate(list(values), axis=1)


def _solve_piece(
    shared: tuple[Game, np.ndarray, int, np.ndarray | None], cases: Cases
) -> np.ndarray:
    game, coalitions, n_draws, weights = shared
    play = game.on(cases)
    noise = balanced_uniforms(play.keys, n_draws, game.n_noise)
    if weights is not None:
        noise[..., 0] = background_noise(weights)
    return coalition_values(play, coalitions[:, None], noise[:, None], weights=weights)[:, :, 0]
