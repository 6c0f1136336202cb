"""The two ways to evaluate a play: at given coalitions, and along given orders.

Both take the noise from the caller, who thereby decides which estimates share their draws. Noise
that two estimates share mostly cancels in their difference (common random numbers).
"""

import numpy as np

from .._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from ._protocol import Play


def coalition_values(
    play: Play,
    masks: np.ndarray,
    noise: np.ndarray,
    *,
    index: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    draw_empty: bool = False,
) -> np.ndarray:
    """Estimate v(S) as the mean of each set of draws, in batches of bounded size.

    Parameters
    ----------
    play : Play
    masks : bool array of shape (..., n_features)
        The known features. The leading axes broadcast against ``index``, so ``masks[:, None]``
        evaluates every coalition on every case.
    noise : ndarray of shape (n_cases, n_sets, n_draws, n_noise)
        A case has the same noise for all of its coalitions.
    index : int array, optional
        The cases; by default all, in their order.
    weights : ndarray of shape (n_draws,), optional
        Of the draws in a set.
    draw_empty : bool, default=False
        Draw v(none) like any other coalition, as a marginal game needs for its exact zeros.
        Otherwise it is exact, as v(all) always is.

    Returns
    -------
    ndarray of shape (..., n_sets, n_targets)
    """
    n_cases, n_sets, n_draws, n_noise = noise.shape
    masks_of_all = masks.reshape(-1, masks.shape[-1])
    mask_numbers = np.arange(len(masks_of_all)).reshape(masks.shape[:-1])
    pairs = np.broadcast_arrays(mask_numbers, np.arange(n_cases) if index is None else index)
    mask, case = (array.ravel() for array in pairs)

    sizes = masks_of_all.sum(axis=1)[mask]
    is_full = sizes == masks.shape[-1]
    values = np.where(is_full[:, None], play.full[case], play.empty[case])
    values = np.repeat(values[:, None].astype(float, copy=False), n_sets, axis=1)
    to_draw = np.flatnonzero(~is_full & ((sizes > 0) | draw_empty))
    batch_size = min(PIECE_EVALS, BATCH_CELLS // n_noise) // (n_sets * n_draws)
    for batch in batches(len(to_draw), batch_size):
        pair = to_draw[batch]
        # All sets are drawn in one call, since conditioning on a row costs more than a draw.
        flat_noise = noise[case[pair]].reshape(len(pair), -1, n_noise)
        drawn = play.at(case[pair], masks_of_all[mask[pair]], flat_noise)
        drawn = drawn.reshape(len(pair), n_sets, n_draws, -1)
        values[pair] = np.average(drawn, axis=2, weights=weights)
    return values.reshape(*pairs[0].shape, *values.shape[1:])


def credits(
    play: Play,
    positions: np.ndarray,
    noise: np.ndarray,
    *,
    index: np.ndarray | None = None,
    empty: np.ndarray | None = None,
) -> np.ndarray:
    """Reveal the features along orders, and credit each with the change that it makes in v(S).

    The arguments are those of ``prefix_values``. The result has shape
    (n, n_orders, n_features, n_targets), and its mean over orders from w estimates Eq. 10.
    """
    return credits_of(prefix_values(play, positions, noise, index=index, empty=empty), positions)


def prefix_values(
    play: Play,
    positions: np.ndarray,
    noise: np.ndarray,
    *,
    index: np.ndarray | None = None,
    empty: np.ndarray | None = None,
) -> np.ndarray:
    """Return one draw of v(S) for every prefix of each order, from v(none) to v(all).

    Parameters
    ----------
    play : Play
    positions : int array of shape (n, n_orders, n_features) or (n_orders, n_features)
        Each feature's place in each order. In the second form, all cases share the orders.
    noise : ndarray of shape (n, n_orders, n_noise)
        An order keeps its noise from start to end, so most of it cancels between the prefixes.
    index : int array of shape (n,), optional
        The cases; by default all, in their order.
    empty : ndarray of shape (n, n_orders or 1, n_targets), optional
        Takes the place of the exact v(none). A marginal game passes its ``empty_draws``.

    Returns
    -------
    ndarray of shape (n, n_orders, n_features + 1, n_targets)
    """
    index = np.arange(len(play.full)) if index is None else index
    n_orders, n_features = positions.shape[-2:]
    values = np.empty((len(index), n_orders, n_features + 1, play.full.shape[1]))
    values[:, :, 0] = play.empty[index, None] if empty is None else empty
    values[:, :, -1] = play.full[index, None]
    inner = values[:, :, 1:-1]
    if positions.ndim == 2:  # order by order, so that the cases of an order stand side by side
        inner = inner.swapaxes(0, 1)
        noise = noise.swapaxes(0, 1)
        case = np.tile(index, n_orders)
        positions = positions.repeat(len(index), axis=0)
    else:
        case = index.repeat(n_orders)
        positions = positions.reshape(-1, n_features)
    if n_features > 1:
        drawn = play.along(case, positions, noise.reshape(len(case), 1, -1))
        inner[...] = drawn.reshape(inner.shape)
    return values


def empty_draws(play: Play, index: np.ndarray, noise: np.ndarray, n_features: int) -> np.ndarray:
    """Return draws of v(none), of shape (n, n_draws, n_targets), for noise (n, n_draws, ...)."""
    return play.at(index, np.zeros((len(index), n_features), dtype=bool), noise)


def credits_of(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Turn ``prefix_values`` into each feature's credit: the change at its own position."""
    changes = np.diff(values, axis=2)
    n_rows, n_orders, n_features, n_targets = changes.shape
    first_step = n_features * np.arange(n_rows * n_orders).reshape(n_rows, n_orders, 1)
    return changes.reshape(-1, n_targets)[first_step + positions]
