"""Measure the model variance, with samplers that were fitted to halves of the training rows.

- Their values differ from the whole table's by about as much as those differ from an endless
  table's. This is the delete-half jackknife (Shao and Wu, 1989).
- The rows that they did not see show their bias (``_drift.py``).
"""

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from .._games._goals import for_outputs
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._statistics._drift import drift, first_drift, relevance
from .._statistics._held_out import draw_orders
from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from .._utils._noise import balanced_uniforms, derive
from ..samplers._tags import get_sampler_tags
from ._deep_stages import learn_mechanisms
from ._engine import Engine
from ._trainer import SamplerTrainer
from ._variance import ModelVariance, steadied

N_ROWS = 128  # explained under each sampler; a few rows hold much of the error
MIN_ROWS = 12  # on a wide table, whose many features steady the common level
# More rows leave a smaller error to measure, which takes more orders: one for every so many rows.
# A few features have few others to average with, and need more.
ROWS_PER_PATH, ROWS_PER_STEP, MAX_PATHS = 128, 12, 32
MAX_HELD_ROWS, HELD_PATHS = 2500, 8
CELLS = 2**22  # drawn for each sampler, twice over, which bounds the time


def measure_variance(engine: Engine, trainer: SamplerTrainer, copies: list[Any]) -> ModelVariance:
    """Measure the error of the engine's sampler, given its ``copies`` on the trainer's folds."""
    cases = for_outputs(trainer.rows, np.arange(engine.model.n_outputs)).salted()
    rng = np.random.default_rng(trainer.seed)
    size, of_rows, not_cancelled = _jackknife(engine, trainer, copies, cases, rng)
    bias = _bias(engine, trainer, copies, cases, rng) * not_cancelled
    return ModelVariance(rows=steadied(of_rows, size), bias=steadied(bias[None], size), size=size)


def _jackknife(
    engine: Engine,
    trainer: SamplerTrainer,
    copies: list[Any],
    cases: Cases,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values' mean squares, and some rows' squared errors from the finite table.

    Credits partly cancel between orders, and so do their errors. Last comes the share that is left.
    """
    path_cells, n_training = engine.orders.n_features * len(engine.table.columns), len(cases)
    n_rows = int(np.clip(min(CELLS // (16 * path_cells), n_training), MIN_ROWS, N_ROWS))
    wanted = n_training // min(ROWS_PER_PATH, ROWS_PER_STEP * engine.orders.n_features)
    n_paths = 2 * max(1, min(wanted, CELLS // (2 * n_rows * path_cells), MAX_PATHS) // 2)
    cases = cases[
        rng.choice(n_training, n_rows, p=trainer.weights / trainer.weights.sum())
    ].salted()
    positions = draw_orders(engine.orders, 2 * n_rows * n_paths, rng).reshape(
        2, n_rows, n_paths, -1
    )
    games = [engine.uncorrected_game]
    for copy, fold in zip(copies, trainer.folds, strict=True):
        mechanisms = learn_mechanisms(engine, trainer[fold.train]) if engine.mechanisms else []
        games.append(engine.game_with(copy, False, *mechanisms))
    n_noise = max(game.n_noise for game in games)
    # All games get the same orders and noise. Two independent sets give two estimates, whose
    # product leaves out the noise of the draws.
    whole, *halves = (
        np.stack([walk(game, cases, positions[k], n_noise, k).mean(axis=1) for k in range(2)])
        for game in games
    )
    distance = np.mean([(own - whole).prod(axis=0) for own in halves], axis=0)
    # One odd row can outweigh all the others, so the largest counts only as the second largest.
    totals = distance.sum(axis=1, keepdims=True)
    distance *= np.where(totals > 0, _ratio(np.sort(totals, axis=0)[-2], totals).clip(max=1), 1)
    share = np.mean([len(seen) for seen, _ in trainer.folds]) / n_training
    size, gains = (whole.mean(axis=0) ** 2).mean(axis=0), whole[0].sum(axis=1)
    # The squares of one order's credits add up to the variance of the output.
    not_cancelled = _ratio(size.sum(axis=0), (gains**2).mean(axis=0)).clip(max=1)
    # Student's factor, for a variance from so few halves. All values but one are free.
    widening = stdtrit(len(halves) * max(1, len(size) - 1), 0.975) / ndtri(0.975)
    return size, distance * share / (1 - share) * widening**2, not_cancelled


def _bias(
    engine: Engine,
    trainer: SamplerTrainer,
    copies: list[Any],
    cases: Cases,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the mean squared error of one order's credits, as far as it is clear of chance."""
    codes, n_features = trainer.rows.codes, engine.orders.n_features
    affordable = 2 * CELLS // (HELD_PATHS * n_features * codes.shape[1])
    related, found = relevance(codes, engine.table.n_levels, engine.features.of_column), []
    samplers, splits = copies, trainer.folds
    # Shifted times make the few orders differ, and above all start with different features.
    times = (rng.random(n_features) + np.arange(len(splits))[:, None] / len(splits)) % 1
    orders = engine.orders.draw(times, rng.integers(2**63, size=len(splits)).astype(np.uint64))
    for sampler, (_, unseen), positions in zip(samplers, splits, orders[:, None], strict=True):
        held = unseen[: np.clip(affordable, 4 * MIN_ROWS, MAX_HELD_ROWS)]
        game = engine.observed_with(sampler)
        if get_sampler_tags(sampler).prefixes_only:  # whichever way a causal game reveals them
            positions = np.arange(n_features)[None]
        paths = np.broadcast_to(positions, (len(held), HELD_PATHS, n_features))
        credits = walk(game, cases[held], paths, game.n_noise).mean(axis=1)
        rows = codes[held], trainer.weights[held], trainer.groups[held]
        of_first, first = np.zeros(credits.shape[1:]), positions.argmin()
        of_first[first] = first_drift(credits[:, first], *rows[1:])
        found.append((of_first, *drift(credits, positions[0], *rows, related)))
    of_first, errors, noise = (np.mean(part, axis=0) for part in zip(*found, strict=True))
    # Breiman's garrote, at two standard errors.
    clear = (1 - _ratio(2**2 * noise / len(found), errors.sum(axis=0).clip(0) ** 2)).clip(0)
    # Each scale sees only a part of the drift, so the one that sees more is the truer.
    scale = (errors * clear).sum(axis=0).argmax(axis=0)
    return of_first + (errors * clear)[:, scale, np.arange(len(scale))]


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
    return np.divide(
        top.clip(0), bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0
    )
