"""Hold a learned game against sampling, on real rows that its network has not seen.

The distance between the two is not the learned game's error, since the sampler is wrong too, and
the network has also learned from real rows. What settles it is the model's real output on those
rows: v(S) is its conditional mean, so the truer v(S) predicts it with the smaller squared error.
"""

import numpy as np
from scipy.stats import truncnorm

from .._fit._engine import Engine
from .._fit._variance import for_targets, growth, steadied
from .._games._evaluation import credits_of, prefix_values
from .._games._goals import for_outputs
from .._games._protocol import Play
from .._solvers._noiseless import unused_noise
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import balanced_uniforms, derive
from ._examples import Examples
from ._game import LearnedGame, Trial
from ._trust import check_rows

TRIAL_EVALS = 2**17  # as many as sampling spends on a dozen rows
N_ORDERS = 8  # for each row
N_DRAWS = 8  # along an order, in each of two sets; with fewer, their noise hides a small distance
FEWEST_ROWS = 48


def run_trial(engine: Engine, game: LearnedGame, examples: Examples) -> Trial:
    """Take both games along the same few orders of each held-out row that the game serves.

    A square of a noisy estimate is too large on average. So each square here is a product of two
    estimates whose noise is independent.
    """
    n_features = len(engine.features)
    evals_per_draw = 2 * N_ORDERS * n_features
    unusual = check_rows(game, examples.held_out).unusual
    served = np.flatnonzero(unusual if unusual.all() else ~unusual)
    served = served[: max(FEWEST_ROWS, TRIAL_EVALS // (N_DRAWS * evals_per_draw))]
    cases = for_outputs(examples.held_out[served], np.arange(engine.model.n_outputs)).salted()
    weights = examples.held_out_weights[served] / examples.held_out_weights[served].mean()

    positions = _draw_orders(engine, game, len(cases))
    play = game.on(cases)
    learned = prefix_values(play, positions, unused_noise(play, len(cases), N_ORDERS))
    n_draws = int(np.clip(TRIAL_EVALS // (evals_per_draw * len(cases)), 2, N_DRAWS))
    sampled_play = engine.game.on(cases)
    first, second = (_sample(sampled_play, positions, n_draws, salt) for salt in range(2))

    size = _squared_mean(credits_of(learned, positions))
    size = np.average(size, axis=0, weights=weights).clip(0)
    distance = _squared_mean(credits_of(learned - (first + second) / 2, positions))
    distance = steadied(distance * weights[:, None, None], size)
    share = 1.0  # real rows do not follow a game in which cells are set, so they cannot judge it
    if engine.game.marginal is None:
        share = _share_that_is_error(play.full[:, None, None], learned, first, second, weights)
    return Trial(
        size=size,
        distance=distance,
        share_lost=share,
        error=float(np.sqrt(distance.sum(axis=0) / size.sum(axis=0).clip(1e-300)).max()),
        share_unusual=float(unusual.mean()),
    )


def learning_variance(
    trial: Trial, values: np.ndarray, outputs: np.ndarray, misses: np.ndarray
) -> np.ndarray:
    """Return the squared distance from sampling of values (n_rows, n_features, n_targets).

    It grows with the value, as the sampler's error does. A feature that gets exactly zero gets it
    by a rule, and not from the network. What the pass misses of a row's prediction is credit that
    went to the wrong feature, so the row's distance is at least that.
    """
    # Two classes may be read from one probability.
    misses = np.take_along_axis(misses, outputs.clip(max=misses.shape[1] - 1), axis=1)
    distance = for_targets(trial["distance"], outputs)
    by_size = growth(values, for_targets(trial["size"], outputs))
    by_miss = misses[:, None] ** 2 / distance.sum(axis=1, keepdims=True).clip(1e-300)
    return distance * np.maximum(by_size, by_miss) * (values != 0)


def _draw_orders(engine: Engine, game: LearnedGame, n_rows: int) -> np.ndarray:
    """Return independent orders within the game's reach, as (n_rows, N_ORDERS, n_features)."""
    rng = np.random.default_rng(game.seed)
    noise = rng.random((n_rows * N_ORDERS, len(engine.features)))
    if game.reach == "valid":
        positions = engine.orders.draw(noise, rng.integers(2**63, size=len(noise), dtype=np.uint64))
    else:
        positions = noise.argsort(axis=1)
    return positions.reshape(n_rows, N_ORDERS, -1)


def _squared_mean(by_order: np.ndarray) -> np.ndarray:
    """Estimate the square of the mean over all orders, from the products of different ones."""
    products = by_order.sum(axis=1) ** 2 - (by_order**2).sum(axis=1)
    return products / (N_ORDERS * (N_ORDERS - 1))


def _sample(play: Play, positions: np.ndarray, n_draws: int, salt: int) -> np.ndarray:
    """Return the mean of some draws of v(S), for every prefix of each row's orders."""
    n_rows, n_orders, n_features = positions.shape
    n_paths = n_orders * n_draws
    means = []
    for batch in batches(n_rows, BATCH_CELLS // (n_paths * max(play.n_noise, n_features))):
        keys = derive(derive(play.keys[batch], salt)[:, None], np.arange(n_orders))
        noise = balanced_uniforms(keys.ravel(), n_draws, play.n_noise)
        noise = noise.reshape(len(keys), n_paths, -1)
        paths = positions[batch].repeat(n_draws, axis=1)
        drawn = prefix_values(play, paths, noise, index=np.arange(n_rows)[batch])
        means.append(drawn.reshape(len(drawn), n_orders, n_draws, n_features + 1, -1).mean(axis=2))
    return np.concatenate(means)


def _share_that_is_error(
    real: np.ndarray,
    learned: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Return how much of the squared distance from sampling is a loss in predicting the real rows.

    It is 1 if sampling is right and all of the distance is the network's error, and 0 if the two
    are equally true. A few hundred rows give only a rough figure, so this is its posterior mean
    under a flat prior between those ends.
    """
    per_row = (1, 2, 3)
    loss = weights * ((real - learned) ** 2 - (real - first) * (real - second)).mean(axis=per_row)
    distance = np.mean(weights * ((learned - first) * (learned - second)).mean(axis=per_row))
    if distance <= 0 or not loss.std():
        return 0.5
    estimate = loss.mean() / distance
    error = loss.std() / np.sqrt(len(loss)) / distance
    return float(truncnorm.mean(-estimate / error, (1 - estimate) / error, estimate, error))
