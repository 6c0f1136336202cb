"""v(S) for given coalitions."""

import numpy as np

from .._games._protocol import Cases, Game
from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from .._utils._noise import background_noise, balanced_uniforms
from .._utils._parallel import Workers


def coalition_values(
    game: Game, cases: Cases, coalitions: np.ndarray, n_draws: int, n_jobs: int | None = None
) -> np.ndarray:
    """Return v(S) of shape (n_coalitions, n_rows, n_targets), with the same noise for every S."""
    weights = game.background_weights
    weights = weights if weights is not None and len(weights) <= n_draws else None
    n_draws = n_draws if weights is None else len(weights)
    size = min(
        PIECE_EVALS // (n_draws * game.evals_per_draw), BATCH_CELLS // (n_draws * game.n_noise)
    )
    parts = list(batches(len(cases), size))
    shared = game, coalitions, n_draws, weights
    return np.concatenate(
        list(Workers(n_jobs).map(_coalition_values, shared, parts, cases.__getitem__)), axis=1
    )


def _coalition_values(
    shared: tuple[Game, np.ndarray, int, np.ndarray | None], cases: Cases
) -> np.ndarray:
    game, coalitions, n_draws, weights = shared
    play, index = game.on(cases), np.arange(len(cases))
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
