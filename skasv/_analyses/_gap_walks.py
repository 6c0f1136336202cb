"""Draws of v(S) along given orders, from which the estimates of a gap are put together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._games._protocol import Cases, Game
from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from .._utils._noise import balanced_uniforms, derive
from .._utils._parallel import Workers
from ..ordering._orders import Orders


@dataclass(frozen=True)
class Walker:
    """Draws orders, and reveals the features of rows along them."""

    orders: Orders
    seed: int
    n_jobs: int | None
    verbose: int

    def draw_orders(self, n_sets: int, n_paths: int, salt: int) -> np.ndarray:
        """Return positions of shape (n_sets, n_paths, n_features), in mirrored pairs."""
        n_features = self.orders.n_features
        keys = derive(derive(np.array([self.seed], dtype=np.uint64), salt), np.arange(n_sets))
        drawn = []
        for part in batches(n_sets, BATCH_CELLS // (n_paths * n_features)):
            noise = balanced_uniforms(keys[part], n_paths, n_features).reshape(-1, n_features)
            own_keys = derive(~keys[part, None], np.arange(n_paths)).ravel()
            drawn.append(self.orders.draw(noise, own_keys).astype(np.int16))
        return np.concatenate(drawn).reshape(n_sets, n_paths, n_features)

    def worths(
        self, game: Game, cases: Cases, positions: np.ndarray, partners: np.ndarray | None = None
    ) -> np.ndarray:
        """Return v(S) for every prefix of each order, of shape (n, n_paths, n_features + 1).

        ``partners`` holds, for each row, the uniform number that picks its background row in a
        marginal game. v(none) is then that row's output.
        """
        n_rows, n_paths, n_features = positions.shape
        size = min(PIECE_EVALS // n_features, BATCH_CELLS // game.n_noise) // n_paths
        parts = list(batches(n_rows, size))

        def load(part: slice) -> tuple[Cases, np.ndarray, Any]:
            return cases[part], positions[part], None if partners is None else partners[part]

        pieces = Workers(self.n_jobs).map(_walk, game, parts, load)
        return np.concatenate(
            list(tqdm(pieces, total=len(parts), desc="Explaining", disable=not self.verbose))
        )


def _walk(game: Game, piece: tuple[Cases, np.ndarray, np.ndarray | None]) -> np.ndarray:
    cases, positions, partners = piece
    play, (n_rows, n_paths, n_features) = game.on(cases), positions.shape
    noise, index = balanced_uniforms(play.keys, n_paths, game.n_noise), np.arange(n_rows)
    worths = np.empty((n_rows, n_paths, n_features + 1))
    worths[..., 0], worths[..., -1] = play.empty, play.full
    if partners is not None:
        noise[..., 0] = partners[:, None]
        nothing = np.zeros((n_rows, n_features), dtype=bool)
        worths[..., 0] = play.at(index, nothing, noise[:, :1])[..., 0]
    along = play.along(
        index.repeat(n_paths), positions.reshape(-1, n_features), noise.reshape(-1, 1, game.n_noise)
    )
    worths[..., 1:-1] = along.reshape(n_rows, n_paths, n_features - 1)
    return worths


def credits(worths: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Credit each feature with the change that it makes, and average over each row's orders."""
    return np.take_along_axis(np.diff(worths), positions.astype(np.intp), axis=-1).mean(axis=1)
