"""Measure the model variance, with samplers that were fitted to halves of the training rows.

- Their values differ from the whole table's by about as much as those differ from an endless
  table's. This is the delete-half jackknife (Shao and Wu, 1989).
- The rows that they did not see show their bias (``_drift.py``).
"""

from collections.abc import Sequence

import numpy as np

from .._games._goals import for_outputs
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._statistics._drift import drift, relevance
from .._statistics._held_out import draw_orders
from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from .._utils._noise import balanced_uniforms, derive
from ..ordering._orders import Orders
from ._engine import Engine
from ._trainer import SamplerTrainer
from ._variance import ModelVariance

N_ROWS = 64  # explained under each sampler, which puts a mean square within about 20%
MIN_ROWS = 12  # on a wide table, whose many features steady the common level
# More rows leave a smaller error to measure, which takes more orders: this many rows for each.
ROWS_PER_PATH, MAX_PATHS = 64, 64
MAX_HELD_ROWS, HELD_PATHS = 1500, 4
CELLS = 2**22  # drawn for each sampler and purpose, which bounds the time


def measure_variance(engine: Engine, trainer: SamplerTrainer) -> ModelVariance | None:
    """Return None for a sampler that has no copies on halves of the rows."""
    if not (halves := engine.games_of_halves()):
        return None
    rng, every_output = np.random.default_rng(trainer.seed), np.arange(engine.model.n_outputs)
    cases, splits = for_outputs(trainer.rows, every_output).salted(), trainer.halves()
    path_cells = engine.orders.n_features * len(trainer.rows.columns)

    n_rows = int(np.clip(CELLS // (16 * path_cells), MIN_ROWS, N_ROWS))
    typical = rng.choice(len(cases), n_rows, p=trainer.weights / trainer.weights.sum())
    affordable = min(CELLS // (2 * n_rows * path_cells), len(cases) // ROWS_PER_PATH)
    n_paths = 2 * int(np.clip(affordable // 2, 1, MAX_PATHS // 2))
    games = [engine.uncorrected_game, *halves]
    size, single, of_halves = _jackknife(
        games, engine.orders, cases[typical].salted(), n_paths, rng
    )
    share = np.mean([len(seen) / len(cases) for seen, _ in splits])
    of_rows = of_halves * share / (1 - share)

    n_held = int(np.clip(2 * CELLS // (HELD_PATHS * path_cells), 4 * MIN_ROWS, MAX_HELD_ROWS))
    related = relevance(trainer.rows.codes, engine.table.n_levels, engine.features.of_column)
    shown = np.zeros_like(size)
    for sampler, (_, unseen) in zip(engine.samplers_of_halves, splits, strict=True):
        held = unseen[:n_held]
        positions = draw_orders(engine.orders, 1, rng)
        game = engine.observed_with(sampler)
        paths = np.broadcast_to(positions, (len(held), HELD_PATHS, positions.shape[1]))
        credits = walk(game, cases[held], paths, game.n_noise).mean(axis=1)
        rows = trainer.rows.codes[held], trainer.weights[held], trainer.groups[held]
        shown += drift(credits, positions[0], *rows, related) / len(splits)
    # Errors, like values, partly cancel between orders.
    shown *= (size.sum(axis=0) / single.sum(axis=0).clip(1e-300)).clip(max=1)
    return ModelVariance(rows=_steadied(of_rows, size), bias=_steadied(shown, size), size=size)


def _jackknife(
    games: Sequence[OutputGame],
    orders: Orders,
    cases: Cases,
    n_paths: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean squares of the first game's values, of its credits in single orders, and of
    the other games' distance from its values. All games get the same orders and noise."""
    positions = draw_orders(orders, 2 * len(cases) * n_paths, rng).reshape(
        len(cases), 2 * n_paths, -1
    )
    n_noise = max(game.n_noise for game in games)
    first, *others = (
        np.stack(
            [
                walk(game, cases, own, n_noise, salt).mean(axis=1)
                for salt, own in enumerate(np.split(positions, 2, axis=1))
            ]
        )
        for game in games
    )

    def square(estimates: np.ndarray) -> np.ndarray:
        """The product of two independent estimates leaves out the noise of the draws."""
        return (estimates[0] * estimates[1]).mean(axis=0)

    play = games[0].on(cases)
    single = ((play.full - play.empty) ** 2).mean(axis=0)[None]
    size = (first.mean(axis=0) ** 2).mean(axis=0)
    return size, single, np.mean([square(own - first) for own in others], axis=0)


def walk(
    game: OutputGame, cases: Cases, positions: np.ndarray, n_noise: int, salt: int = 0
) -> np.ndarray:
    """Return each feature's credit along orders of shape (n_rows, n_paths, n_features)."""
    play, (n_rows, n_paths, n_features) = game.on(cases), positions.shape
    worths = np.empty((n_rows, n_paths, n_features + 1, play.full.shape[1]))
    worths[:, :, 0], worths[:, :, -1] = play.empty[:, None], play.full[:, None]
    for part in batches(n_rows, min(PIECE_EVALS // n_features, BATCH_CELLS // n_noise) // n_paths):
        noise = balanced_uniforms(derive(play.keys[part], salt), n_paths, n_noise)
        inner = play.along(
            np.arange(n_rows)[part].repeat(n_paths),
            positions[part].reshape(-1, n_features),
            noise[..., : game.n_noise].reshape(-1, 1, game.n_noise),
        )
        worths[part, :, 1:-1] = inner.reshape(worths[part, :, 1:-1].shape)
    return np.take_along_axis(np.diff(worths, axis=2), positions[..., None], axis=2)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top.clip(0) / bottom.clip(1e-300)


def _steadied(variances: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Keep the total, but hand half of it out by the features' size, since each one's is noisy."""
    own, typical = variances.clip(0), np.sqrt(size)
    shares = _ratio(own, own.sum(axis=0)) + _ratio(typical, typical.sum(axis=0))
    return variances.sum(axis=0).clip(0) * shares / 2
