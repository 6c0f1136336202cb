"""Known cells past the training range, whose effects follow them out of it.

Such a cell is pulled back inside, where the sampler has seen rows. The drawn cells then move by
their linear regression on what was taken off, as far as hard bounds such as zero allow.
"""

from typing import Any

import numpy as np

from ..._utils._batches import BATCH_CELLS, batches
from .._encoding._special import special_values
from .._mixtures._sparse import sparse_covariance

Limits = dict[str, Any]
TAIL = 0.05  # a far cell is pulled back to this quantile, where rows are no longer scarce
FARTHEST = 1e6  # standard deviations, which keeps the arithmetic finite


def learn_limits(
    X: np.ndarray, n_levels: np.ndarray, weights: np.ndarray, dates: list[int], order: np.ndarray
) -> Limits:
    """Describe the amounts of each numeric column, and their covariance."""
    p = X.shape[1]
    limits: Limits = {name: np.full(p, -np.inf) for name in ("low", "inner_low", "floor")}
    limits |= {name: np.full(p, np.inf) for name in ("high", "inner_high", "ceiling")}
    limits |= {"spread": np.ones(p), "whole": np.zeros(p, dtype=bool), "codes": {}, "grid": {}}
    amounts, standard = [], []
    for k in order[n_levels[order] == 0].tolist():
        codes, has_amounts = special_values(X[:, k], 2)
        if not has_amounts:
            continue
        plain = np.isfinite(X[:, k]) & ~np.isin(X[:, k], codes)
        x = X[plain, k]
        values, counts = np.unique(x, return_counts=True)
        limits["codes"][k], limits["spread"][k] = codes, x.std() or 1.0
        limits["whole"][k] = (values % 1 == 0).all()
        limits["low"][k], limits["high"][k] = values[[0, -1]]
        limits["inner_low"][k], limits["inner_high"][k] = np.quantile(x, [TAIL, 1 - TAIL])
        if len(values) <= len(x) / 2:
            limits["grid"][k] = values
        if k not in dates:
            limits["floor"][k], limits["ceiling"][k] = _hard_bounds(values, counts)
        amounts.append(k)
        centred = X[:, k] - np.average(x, weights=weights[plain])
        standard.append(np.where(plain, centred, 0) / limits["spread"][k])
    cells = np.reshape(standard, (len(amounts), len(X)))
    covariance = (cells * weights) @ cells.T / weights.sum() + 1e-9 * np.eye(len(amounts))
    covariance = sparse_covariance(covariance, weights.sum(), np.arange(len(amounts)))
    return limits | {"amounts": np.array(amounts, dtype=np.intp), "covariance": covariance}


def _hard_bounds(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """A bound is hard if rows pile up against it, or if it is where signs or shares end."""
    floor = 0.0 if values[0] >= 0 else -np.inf
    ceiling = 0.0 if values[-1] <= 0 else 1.0 if floor == 0 and values[-1] <= 1 else np.inf
    # The values of a tail are rarer than the typical one.
    piled = counts[[0, -1]] >= max(np.median(counts), np.sqrt(counts.sum()) / 2, 3)
    return values[0] if piled[0] else floor, values[-1] if piled[1] else ceiling


@np.errstate(over="ignore", invalid="ignore")
def pull_inside(limits: Limits, X: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Mirror the known amounts that are out of range back into it."""
    above, below = limits["high"] < X, limits["low"] > X
    outside = known & (above | below) & np.isfinite(X)
    for k in np.flatnonzero(outside.any(axis=0)).tolist():
        outside[:, k] &= ~np.isin(X[:, k], limits["codes"][k])
    if not outside.any():
        return X
    from_above = np.maximum(2 * limits["high"] - X, limits["inner_high"])
    from_below = np.minimum(2 * limits["low"] - X, limits["inner_low"])
    return np.where(outside, np.where(above, from_above, from_below), X)


def follow(limits: Limits, columns: np.ndarray, taken_off: np.ndarray, steps: np.ndarray) -> None:
    """Move drawn amounts in place; ``columns`` has shape (n_columns, n_rows, n_steps, n_draws)."""
    amounts, n_steps = limits["amounts"], columns.shape[2]
    spread, moved = limits["spread"][amounts], np.flatnonzero(taken_off.any(axis=1))
    for part in batches(len(moved), BATCH_CELLS // len(amounts) ** 2):
        rows = moved[part]
        excess = (taken_off[rows][:, amounts] / spread).clip(-FARTHEST, FARTHEST)
        shifts = _regress(limits["covariance"], excess, steps[rows][:, amounts], n_steps) * spread
        for place in np.flatnonzero(np.abs(shifts).max(axis=(0, 1)) > 1e-6 * spread):
            k, shift = amounts[place], shifts[:, :, place, None]
            drawn = columns[k, rows]
            stays = np.isin(drawn, limits["codes"][k]) | (shift == 0)
            columns[k, rows] = np.where(stays, drawn, settle(limits, k, drawn + shift))


def _regress(
    covariance: np.ndarray, excess: np.ndarray, steps: np.ndarray, n_steps: int
) -> np.ndarray:
    """Return each amount's Gaussian conditional mean at each step, given the known excesses."""
    order = np.argsort(steps, axis=1, kind="stable")
    factors = np.linalg.cholesky(covariance[order[:, :, None], order[:, None]])
    terms = np.take_along_axis(excess, order, axis=1)
    for j in range(terms.shape[1]):
        terms[:, j] = (terms[:, j] - (factors[:, j, :j] * terms[:, :j]).sum(axis=1)) / factors[
            :, j, j
        ]
    known = np.sort(steps, axis=1)[:, None] <= np.arange(n_steps)[:, None]
    means = (known * terms[:, None]) @ factors.swapaxes(1, 2)
    return np.take_along_axis(means, np.argsort(order, axis=1)[:, None], axis=2)


def settle(limits: Limits, k: int, x: np.ndarray) -> np.ndarray:
    """Make amounts whole if they were, and keep them on their grid and within hard bounds."""
    x = (np.rint(x) if limits["whole"][k] else x).clip(limits["floor"][k], limits["ceiling"][k])
    if (grid := limits["grid"].get(k)) is None:
        return x
    nearest = grid[np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, x)]
    return np.where((x > grid[0]) & (x < grid[-1]), nearest, x)
