"""Judge guesses of a conditional mean on held-out rows, without knowing the true one.

A conditional mean has the least squared error of any guess, so a truer sampler has less on average.
Each guess is made twice, from independent draws. The product of the two errors then leaves out the
variance of the draws.
"""

import numpy as np

from .._utils._noise import balanced_uniforms, derive
from ..ordering._orders import Orders

N_ORDERS = 32  # shared among the rows, so that a batch has few different masks


def draw_orders(orders: Orders, n_orders: int, rng: np.random.Generator) -> np.ndarray:
    """Return each feature's position in some random valid orders."""
    keys = rng.integers(2**63, size=n_orders).astype(np.uint64)
    return orders.draw(rng.random((n_orders, orders.n_features)), keys)


def coalitions_to_judge(orders: Orders, n_sizes: int) -> np.ndarray:
    """Return coalitions from small to large, of shape (N_ORDERS, n_sizes, n_features).

    Row k is judged on those of order ``k % N_ORDERS``, whichever sampler is being judged.
    """
    rng = np.random.default_rng(0)
    positions = draw_orders(orders, N_ORDERS, rng)
    # The sizes are evenly spaced, from an offset that differs between the orders.
    offsets = rng.permutation(N_ORDERS) / N_ORDERS
    n_inner = orders.n_features - 1  # v(none) and v(all) need no sampler
    sizes = 1 + ((np.arange(n_sizes) + offsets[:, None]) * n_inner / n_sizes).astype(int)
    return positions[:, None] < sizes[:, :, None]


def paired_noise(keys: np.ndarray, n_draws: int, n_noise: int) -> np.ndarray:
    """Return noise of shape (n, n_draws, n_noise), whose two halves are independent."""
    halves = balanced_uniforms(derive(keys[:, None], np.arange(2)), n_draws // 2, n_noise)
    return halves.reshape(len(keys), n_draws, n_noise)


def error_products(draws: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Return the product of each two samplers' errors, of shape (n, n_samplers, n_samplers).

    ``draws`` come from ``paired_noise``, with shape (n_samplers, n, n_draws, n_targets), and
    ``real`` has shape (n, n_targets). The diagonal holds the squared errors.
    """
    halves = draws.reshape(*draws.shape[:2], 2, draws.shape[2] // 2, -1).mean(axis=3)
    errors = halves - real[:, None]
    products = np.einsum("ant,bnt->nab", errors[:, :, 0], errors[:, :, 1])
    return (products + products.swapaxes(1, 2)) / 2
