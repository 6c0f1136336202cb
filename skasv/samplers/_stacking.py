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

HELD_OUT_ROWS = 200, 1500  # the fewest and the most, of each half
CELLS = 2**20  # drawn for one sampler on one half, which bounds the time
N_DRAWS = 16  # for each row and coalition, in two independent halves
MAX_COALITIONS = 6  # for each row
N_LEVELS = 8  # the commonest levels of a column, whose frequencies are guessed
N_RESAMPLES = 32  # of the Bayesian bootstrap
# The samplers are judged by their fits to half of the rows, whose extra noise any blend reduces. So
# the lesser ones get too much, and this is taken off every share.
DISCOUNT = 0.1


def n_held_out(n_columns: int) -> int:
    """Return how many rows to judge on. A wide row has many cells to guess, so fewer will do."""
    return int(np.clip(2 * CELLS // (N_DRAWS * n_columns), *HELD_OUT_ROWS))


def judge(samplers: Sequence[BaseSampler], held: Training) -> np.ndarray:
    """Return products of errors, of shape (n_criteria, n_rows, n_samplers, n_samplers).

    The first criterion is the hidden columns, and the second the model's output, if there is one.
    """
    X = held.X
    n_rows, n_columns = X.shape
    row, known = _tasks(held)
    ranked = np.sort(X, axis=0)

    def describe(k: int, codes: np.ndarray) -> np.ndarray:
        if held.n_levels[k]:
            return codes[..., None] == np.arange(min(held.n_levels[k], N_LEVELS))
        return np.searchsorted(ranked[:, k], codes)[..., None]

    variances = np.array([describe(k, x).var(axis=0).sum() for k, x in enumerate(X.T)])
    products = np.zeros((1 + bool(held.predict), len(row), len(samplers), len(samplers)))
    outputs = held.predict(X) if held.predict else None
    for batch in batches(len(row), BATCH_CELLS // (4 * N_DRAWS * n_columns)):
        real = X[row[batch]]
        mask = known[batch]
        keys = np.arange(batch.start, batch.stop, dtype=np.uint64)
        noises = (paired_noise(keys, N_DRAWS, sampler.n_noise_) for sampler in samplers)
        drawn = np.array([s.sample(real, mask, u) for s, u in zip(samplers, noises, strict=True)])
        for k in np.flatnonzero(variances * ~mask.all(axis=0)).tolist():
            hidden = ~mask[:, k]
            guesses = describe(k, drawn[..., k][:, hidden])
            errors = error_products(guesses, describe(k, real[hidden, k]))
            products[0, batch][hidden] += errors / variances[k]
        if held.predict and outputs is not None:
            guesses = held.predict(drawn.reshape(-1, n_columns)).reshape(*drawn.shape[:3], -1)
            products[1, batch] = error_products(guesses, outputs[row[batch]])
    return products.reshape(len(products), n_rows, -1, len(samplers), len(samplers)).mean(axis=2)


def _tasks(held: Training) -> tuple[np.ndarray, np.ndarray]:
    """Give each row a few coalitions that valid orders pass through, as masks over the columns."""
    n_rows, n_columns = held.X.shape
    leader = np.arange(n_columns)
    for group in held.groups:
        leader[group] = group[0]
    leaders, feature = np.unique(leader, return_inverse=True)
    affordable = CELLS // (n_rows * n_columns * N_DRAWS)
    n_sizes = max(1, min(affordable, MAX_COALITIONS, len(leaders) - 1))
    coalitions = coalitions_to_judge(ValidOrders(held.before[np.ix_(leaders, leaders)]), n_sizes)
    row, turn = np.divmod(np.arange(n_rows * n_sizes), n_sizes)
    return row, coalitions[row % N_ORDERS, turn][:, feature]


def stack(products: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> list[float]:
    """Return the samplers' weights, averaged over resamples of the rows so that ties are shared."""
    errors = np.diagonal(products, axis1=2, axis2=3)
    # Each criterion counts by how surely it tells the samplers apart.
    noise = (errors - errors.mean(axis=2, keepdims=True)).std(axis=(1, 2))
    pooled = np.tensordot(1 / np.where(noise > 0, noise, 1), products, axes=1)
    resamples = rng.exponential(size=(N_RESAMPLES, len(weights))) * weights
    forms = np.tensordot(resamples, pooled, axes=1)
    shares = np.mean([_best_blend(form) for form in forms], axis=0)
    shares = (shares - min(DISCOUNT, shares.max() / 2)).clip(0)
    return (shares / shares.sum()).tolist()


def _best_blend(form: np.ndarray) -> np.ndarray:
    """Minimise a quadratic form over weights that are not negative and sum to one."""
    sizes, axes = np.linalg.eigh(form / (np.abs(form).max() or 1.0))
    root = (axes * np.sqrt(sizes.clip(1e-6))).T
    # Appending the constraint as one more equation changes the solution only by a factor.
    shares = nnls(np.vstack([root, np.ones(len(form))]), np.r_[np.zeros(len(form)), 1])[0]
    return shares / shares.sum()
