"""Measure the model variance: how far a sampler's values are from the true ones.

- Two copies of the sampler are each fitted to one half of the training rows. Their values differ
  from the whole table's by about as much as those differ from an endless table's. This is the
  delete-half jackknife (Shao and Wu, 1989).
- The jackknife cannot see a bias that all three fits share, such as a weak dependence that each
  drops. That shows as a pattern in the credits of real rows (``_statistics/_drift.py``).
"""

from typing import Any

import numpy as np

from .._games._evaluation import credits
from .._games._goals import for_outputs
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._statistics._drift import squared_drift
from .._statistics._held_out import draw_orders
from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from .._utils._noise import balanced_uniforms, derive
from ..samplers._tags import get_sampler_tags
from ._deep_stages import learn_mechanisms
from ._engine import Engine
from ._trainer import SamplerTrainer
from ._variance import ModelVariance, count_rare_levels, positive_mean, shared_out, steadied

# A sampler that is tuned on held-out rows smooths until its squared bias is about its variance. The
# jackknife sees only the variance, and the drift only a part of that bias, since a fit follows the
# noise of its own rows. With this factor, 95% intervals hold about 95% on lookalike tables.
WITH_SMOOTHING = 1.5
CELLS = 2**23  # drawn for one sampler in one measurement, at most, which bounds the time
MIN_ROWS = 12  # however wide the table, since its many features then steady the total
JACKKNIFE_ROWS = 128  # a few rows hold much of the error, so fewer would miss it
# More training rows leave a smaller error to measure, which takes more orders for each row.
TRAINING_ROWS_PER_ORDER = 64
MAX_ORDERS = 32
DRIFT_ROWS = 5000  # which show a drift of about 5% of the values
DRIFT_ORDERS = 4  # for each row, whose own noise then outweighs that of the draws


def measure_variance(engine: Engine, trainer: SamplerTrainer, copies: list[Any]) -> ModelVariance:
    """Measure the error of the engine's sampler, given its ``copies`` on the trainer's folds."""
    cases = for_outputs(trainer.rows, np.arange(engine.model.n_outputs))
    rng = np.random.default_rng(trainer.seed)
    size, squared_errors = _jackknife(engine, trainer, copies, cases, rng)
    drift, error = _drift(engine, trainer, cases, rng)
    return ModelVariance(
        rows=WITH_SMOOTHING * steadied(squared_errors, size),
        bias=shared_out(positive_mean(drift.sum(axis=0), error), drift, size),
        size=size,
        rare_levels=count_rare_levels(
            trainer.rows.codes, engine.table.n_levels, trainer.weights, trainer.groups
        ),
    )


def _jackknife(
    engine: Engine,
    trainer: SamplerTrainer,
    copies: list[Any],
    cases: Cases,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values' mean squares, and some rows' squared errors from the finite table."""
    n_paths = _affordable_orders(engine) // 4  # for each of two runs, which all three games play
    n_rows = int(np.clip(min(2 * n_paths // MAX_ORDERS, len(cases)), MIN_ROWS, JACKKNIFE_ROWS))
    wanted = min(len(cases) // TRAINING_ROWS_PER_ORDER, n_paths // n_rows)
    n_orders = 2 * int(np.clip(wanted, 2, MAX_ORDERS) // 2)  # draws come in mirrored pairs
    chosen = rng.choice(len(cases), n_rows, p=trainer.weights / trainer.weights.sum())
    cases = cases[chosen].salted()

    games = [engine.uncorrected_game]
    for copy, fold in zip(copies, trainer.folds, strict=True):
        mechanisms = learn_mechanisms(engine, trainer[fold.train]) if engine.mechanisms else []
        games.append(engine.game_with(copy, False, *mechanisms))
    n_noise = max(game.n_noise for game in games)

    # All games get the same orders and noise. Two independent runs give two estimates, whose
    # product leaves out the noise of the draws.
    runs = []
    for salt in range(2):
        positions = _orders_for(engine, n_rows, n_orders, rng)
        runs.append(
            [_credits_along(game, cases, positions, n_noise, salt).mean(axis=1) for game in games]
        )
    whole, *halves = np.swapaxes(runs, 0, 1)
    distance = np.mean([(half - whole).prod(axis=0) for half in halves], axis=0)

    share = np.mean([len(fold.train) for fold in trainer.folds]) / len(trainer.rows)
    size = (whole.mean(axis=0) ** 2).mean(axis=0)
    return size, distance * share / (1 - share)


def _drift(
    engine: Engine, trainer: SamplerTrainer, cases: Cases, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's squared drift on the training rows, and the error of their sum."""
    n_rows = np.clip(_affordable_orders(engine) // DRIFT_ORDERS, JACKKNIFE_ROWS, DRIFT_ROWS)
    chosen = rng.permutation(len(cases))[:n_rows]
    positions = _orders_for(engine, len(chosen), DRIFT_ORDERS, rng)
    if get_sampler_tags(engine.sampler).prefixes_only:  # whichever way a causal game reveals them
        positions = np.sort(positions, axis=2)
    game = engine.observed_game
    return squared_drift(
        _credits_along(game, cases[chosen].salted(), positions, game.n_noise),
        positions,
        trainer.rows.codes[chosen],
        engine.table.n_levels,
        engine.features.of_column,
        trainer.weights[chosen],
        trainer.groups[chosen],
    )


def _affordable_orders(engine: Engine) -> int:
    """Return how many orders can be followed in all. Each draws a row for every feature."""
    return CELLS // (engine.orders.n_features * len(engine.table.columns))


def _orders_for(engine: Engine, n_rows: int, n_orders: int, rng: np.random.Generator) -> np.ndarray:
    return draw_orders(engine.orders, n_rows * n_orders, rng).reshape(n_rows, n_orders, -1)


def _credits_along(
    game: OutputGame, cases: Cases, positions: np.ndarray, n_noise: int, salt: int = 0
) -> np.ndarray:
    """Return each feature's credit along orders of shape (n_rows, n_orders, n_features).

    Games that are given the same ``n_noise`` and ``salt`` share their random numbers.
    """
    play = game.on(cases)
    n_rows, n_orders, n_features = positions.shape
    by_batch = []
    for batch in batches(
        n_rows, min(PIECE_EVALS // n_features, BATCH_CELLS // n_noise) // n_orders
    ):
        noise = balanced_uniforms(derive(play.keys[batch], salt), n_orders, n_noise)
        index = np.arange(n_rows)[batch]
        by_batch.append(credits(play, positions[batch], noise[..., : game.n_noise], index=index))
    return np.concatenate(by_batch)
