"""Adjust a noisy table so that its rows add up to given totals, keeping its column sums.

It minimises the sum of move² / variance under those constraints. Each entry thus moves in
proportion to its variance, so that entries which are known exactly stay where they are.
"""

import numpy as np

from ..._utils._batches import BATCH_CELLS, batches

# A variance this far below a table's largest is rounding, and does not connect two rows.
NEGLIGIBLE = 1e-12


def balance(
    table: np.ndarray,
    noise: np.ndarray,
    shares: np.ndarray,
    totals: np.ndarray,
    total_noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the adjusted tables and their standard errors.

    ``table``, ``noise`` and ``shares`` have shape (n, n_features, n_features, n_targets), and the
    totals (n, n_features, n_targets). ``shares`` says which entries an error in a total is likely
    to concern. Each table and its totals must already have the same sum.
    """
    remainder = totals - table.sum(axis=2)
    doubt = np.hypot(np.nan_to_num(total_noise), remainder)[:, :, None]
    # All targets get the same weights, so that the values of classes still cancel.
    variances = (np.nan_to_num(noise) ** 2 + (shares * doubt) ** 2).sum(axis=3)
    by_batch = batches(len(table), BATCH_CELLS // table[0].size)
    moved = table + np.concatenate([_moves(variances[b], remainder[b]) for b in by_batch])

    # Where exact entries leave no way to balance, the columns share the rest by their size.
    sizes = np.abs(moved).sum(axis=(1, 3), keepdims=True)
    by_size = _ratio(sizes, sizes.sum(axis=2, keepdims=True))
    rest = (totals - moved.sum(axis=2))[:, :, None] * by_size
    return moved + rest, np.sqrt(noise**2 + (shares * total_noise[:, :, None]) ** 2 + rest**2)


def _moves(variances: np.ndarray, remainder: np.ndarray) -> np.ndarray:
    """Return variance_ij * (a_i - b_j), with the b that keep the columns and the a that fit.

    a and b are the constraints' Lagrange multipliers. Eliminating b leaves a linear system in a,
    whose matrix is the Laplacian of a graph: two rows are linked by their noise in shared columns.
    """
    variances = _ratio(variances, variances.max(axis=(1, 2), keepdims=True))
    in_column = _ratio(variances, variances.sum(axis=1, keepdims=True)).swapaxes(1, 2)
    links = variances @ in_column
    laplacian = np.eye(links.shape[1]) * links.sum(axis=2, keepdims=True) - links
    scales, axes = np.linalg.eigh(laplacian)
    inverse = _ratio(np.ones_like(scales), np.where(scales > NEGLIGIBLE, scales, 0))
    by_row = axes @ (inverse[:, :, None] * (axes.swapaxes(1, 2) @ remainder))
    moves = variances[..., None] * (by_row[:, :, None] - (in_column @ by_row)[:, None])
    # Weak links magnify rounding, which must not reach the column sums.
    return moves - in_column.swapaxes(1, 2)[..., None] * moves.sum(axis=1, keepdims=True)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
