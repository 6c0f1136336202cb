"""Draws of v(S) along orders, in which similar rows of two tables get the same noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._games._protocol import Cases, Game
from ..._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from ..._utils._noise import balanced_uniforms, derive
from ..._utils._parallel import Workers
from ...ordering._orders import Orders


class Strata(NamedTuple):
    """A table's rows in strata of equal weight. A row on a border has a share in each side."""

    row: np.ndarray
    stratum: np.ndarray
    share: np.ndarray


def stratify(ranked_rows: np.ndarray, n_strata: int) -> Strata:
    """Cut rows into strata. Noise that two tables share by stratum then cancels in their gap."""
    n_rows = len(ranked_rows)
    starts = np.union1d(np.arange(n_rows) * n_strata, np.arange(n_strata) * n_rows)
    shares = np.diff(starts, append=n_rows * n_strata) / n_strata
    return Strata(ranked_rows[starts // n_strata], starts // n_rows, shares)


class Walk(NamedTuple):
    """Rows, and for each its orders (n, n_paths, n_features) and the key of its noise.

    ``partners`` holds, in a marginal game, the uniform number that picks each background row.
    """

    cases: Cases
    positions: np.ndarray
    keys: np.ndarray
    partners: np.ndarray | None


@dataclass(frozen=True)
class Walker:
    """Draws orders, and reveals the features of rows along them."""

    orders: Orders
    seed: int
    workers: Workers

    def keys(self, n_keys: int, salt: int) -> np.ndarray:
        return derive(derive(np.array([self.seed], dtype=np.uint64), salt), np.arange(n_keys))

    def draw_orders(self, n_sets: int, n_paths: int, salt: int) -> np.ndarray:
        """Return positions of shape (n_sets, n_paths, n_features): alone, or in mirrored pairs."""
        n_features, key = self.orders.n_features, ~self.keys(1, salt)
        noise = balanced_uniforms(key, 2 * n_sets, n_features).reshape(n_sets, 2, -1)[:, :n_paths]
        drawn = self.orders.draw(
            noise.reshape(-1, n_features), derive(key, np.arange(n_sets * n_paths))
        )
        return drawn.astype(np.int16).reshape(n_sets, n_paths, n_features)

    def worths(self, game: Game, walk: Walk) -> np.ndarray:
        """Return v(S) for every prefix of each order, of shape (n, n_paths, n_features + 1)."""
        n_rows, n_paths, n_features = walk.positions.shape
        size = min(PIECE_EVALS // n_features, BATCH_CELLS // game.n_noise) // n_paths

        def load(part: slice) -> Walk:
            partners = None if walk.partners is None else walk.partners[part]
            return Walk(walk.cases[part], walk.positions[part], walk.keys[part], partners)

        return np.concatenate(
            list(self.workers.map(_walk, game, list(batches(n_rows, size)), load))
        )


def _walk(game: Game, walk: Walk) -> np.ndarray:
    play, (n_rows, n_paths, n_features) = game.on(walk.cases), walk.positions.shape
    noise, index = balanced_uniforms(walk.keys, n_paths, game.n_noise), np.arange(n_rows)
    worths = np.zeros((n_rows, n_paths, n_features + 1))
    worths[..., 0], worths[..., -1] = play.empty, play.full
    if walk.partners is not None:  # v(none) from the same draw leaves an unread feature at zero
        noise[..., 0] = walk.partners[:, None]
        nothing = np.zeros((n_rows, n_features), dtype=bool)
        worths[..., 0] = play.at(index, nothing, noise[:, :1])[..., 0]
    positions, noise = walk.positions.reshape(-1, n_features), noise.reshape(-1, 1, game.n_noise)
    along = play.along(index.repeat(n_paths), positions, noise)
    worths[..., 1:-1] = along.reshape(n_rows, n_paths, n_features - 1)
    return worths


def credits(worths: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Credit each feature with the change that it makes, and average over each row's orders."""
    return np.take_along_axis(np.diff(worths), positions.astype(np.intp), axis=-1).mean(axis=1)
