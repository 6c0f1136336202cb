"""Find the blend of some samplers that predicts held-out rows best.

Each sampler guesses the hidden cells, and the model's output, from the known ones. The squared
error of a blend is a quadratic form in its weights (Breiman's stacked regressions, 1996).
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from .._statistics._held_out import N_ORDERS, coalitions_to_judge, error_products, paired_noise
from .._utils._batches import BATCH_CELLS, batches
from ..ordering._orders import ValidOrders
from ._base import BaseSampler, Training

MIN_ROWS, MAX_ROWS = 200, 1500  # held-out rows, of each half
CELLS = 2**20  # drawn for one sampler on one half, which bounds the time
N_DRAWS = 16  # for each row and coalition, in two independent halves
MAX_COALITIONS = 6  # for each row
N_LEVELS = 8  # the commonest levels of a column, whose frequencies are guessed
N_RESAMPLES = 32
LEAST_WEIGHT = 0.05  # a smaller share changes the values less than it adds to their noise


def n_held_out(n_columns: int) -> int:
    """Return how many rows to judge on. A wide row has many cells to guess, so fewer will do."""
    return int(np.clip(2 * CELLS // (N_DRAWS * n_columns), MIN_ROWS, MAX_ROWS))


def judge(samplers: Sequence[BaseSampler], held: Training) -> np.ndarray:
    """Return products of errors, of shape (n_criteria, n_rows, n_samplers, n_samplers).

    The first criterion is the hidden columns, and the second the model's output, if there is one.
    """
    X, (n_rows, n_columns) = held.X, held.X.shape
    row, known = _tasks(held)
    ranked = np.sort(X, axis=0)

    def describe(k: int, codes: np.ndarray) -> np.ndarray:
        if held.n_levels[k]:
            return codes[..., None] == np.arange(min(held.n_levels[k], N_LEVELS))
        return np.searchsorted(ranked[:, k], codes)[..., None]

    variances = np.array([describe(k, x).var(axis=0).sum() for k, x in enumerate(X.T)])
    products = np.zeros((1 + bool(held.predict), len(row), len(samplers), len(samplers)))
    outputs = held.predict(X) if held.predict else None
    for part in batches(len(row), BATCH_CELLS // (4 * N_DRAWS * n_columns)):
        real, mask = X[row[part]], known[part]
        keys = np.arange(part.start, part.stop, dtype=np.uint64)
        drawn = np.array(
            [own.sample(real, mask, paired_noise(keys, N_DRAWS, own.n_noise_)) for own in samplers]
        )
        for k in np.flatnonzero(variances * ~mask.all(axis=0)).tolist():
            own = ~mask[:, k]
            found = error_products(describe(k, drawn[..., k][:, own]), describe(k, real[own, k]))
            products[0, part][own] += found / variances[k]
        if held.predict and outputs is not None:
            guesses = held.predict(drawn.reshape(-1, n_columns)).reshape(*drawn.shape[:3], -1)
            products[1, part] = error_products(guesses, outputs[row[part]])
    return products.reshape(len(products), n_rows, -1, len(samplers), len(samplers)).mean(axis=2)


def _tasks(held: Training) -> tuple[np.ndarray, np.ndarray]:
    """Give each row a few coalitions that valid orders pass through, as masks over the columns."""
    n_rows, n_columns = held.X.shape
    leader = np.arange(n_columns)
    for group in held.groups:
        leader[group] = group[0]
    leaders, feature = np.unique(leader, return_inverse=True)
    n_sizes = np.clip(
        CELLS // (n_rows * n_columns * N_DRAWS), 1, min(MAX_COALITIONS, max(1, len(leaders) - 1))
    )
    coalitions = coalitions_to_judge(ValidOrders(held.before[np.ix_(leaders, leaders)]), n_sizes)
    row, turn = np.divmod(np.arange(n_rows * n_sizes), n_sizes)
    return row, coalitions[row % N_ORDERS, turn][:, feature]


def stack(products: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the samplers' weights, averaged over resamples of the rows so that ties are shared."""
    errors = np.diagonal(products, axis1=2, axis2=3)
    # Each criterion counts by how surely it tells the samplers apart.
    noise = (errors - errors.mean(axis=2, keepdims=True)).std(axis=(1, 2))
    pooled = np.tensordot(1 / np.where(noise > 0, noise, 1), products, axes=1)
    resamples = rng.exponential(size=(N_RESAMPLES, len(weights))) * weights
    shares = np.mean(
        [_best_blend(form) for form in np.tensordot(resamples, pooled, axes=1)], axis=0
    )
    shares[shares < LEAST_WEIGHT] = 0
    return shares / shares.sum()


def _best_blend(form: np.ndarray) -> np.ndarray:
    """Minimise a quadratic form over weights that are not negative and sum to one."""
    sizes, axes = np.linalg.eigh(form / (np.abs(form).max() or 1.0))
    root = (axes * np.sqrt(sizes.clip(1e-6))).T
    # Appending the constraint as one more equation changes the solution only by a factor.
    shares = nnls(np.vstack([root, np.ones(len(form))]), np.r_[np.zeros(len(form)), 1])[0]
    return shares / shares.sum()
