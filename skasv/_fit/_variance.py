"""The model variance: how far the sampler's values are from the true ones, apart from the draws."""

from typing import TypedDict

import numpy as np
from scipy.special import log_ndtr

from .._statistics._range import FAR, Range, distance_outside, unseen_cells

NOISE_BESIDE_VARIANCE = 0.65  # which adds at most a fifth to the whole error
NOISE_BESIDE_VALUES = 0.075  # more would show between two runs, however large the rest


class ModelVariance(TypedDict):
    """Mean squares over typical rows, each of shape (n_features, n_outputs).

    ``rows`` is the error from having a finite table, ``bias`` that of the sampler's form, and
    ``size`` the values themselves. The first two are NaN if they were never measured.
    """

    rows: np.ndarray
    bias: np.ndarray
    size: np.ndarray


def _for_targets(by_output: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Go from (n_features, n_outputs) to (n_rows, n_features, n_targets).

    One probability may be read as two classes, which then share its errors.
    """
    return by_output.T[outputs.clip(max=by_output.shape[1] - 1)].swapaxes(1, 2)


def steadied(estimates: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return each feature's variance, from noisy estimates of shape (n, n_features, n_outputs).

    Their total may come out below zero by chance, so it is taken as its mean given that it cannot
    be. Each feature's own estimate is noisier still, and misses small effects that a sampler drops.
    So only a third of the total goes by those, a third by the features' size, and a third equally.
    """
    totals = estimates.sum(axis=1)
    mean, error = totals.mean(axis=0), totals.std(axis=0) / np.sqrt(len(totals))
    z = (mean / error.clip(1e-150)).clip(-30, 30)
    total = mean + error * np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
    guesses = estimates.mean(axis=0).clip(0), np.sqrt(size), size > 1e-12 * size.max(axis=0)
    shares = sum(part / part.sum(axis=0, dtype=float).clip(1e-300) for part in guesses)
    return total.clip(0) * shares / np.sum(shares, axis=0).clip(1)


def allowed_noise(of_model: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the variance of the draws at which sampling stops by default."""
    return np.minimum(NOISE_BESIDE_VARIANCE**2 * of_model, NOISE_BESIDE_VALUES**2 * size)


def variance_of(variance: ModelVariance, values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return the model variance of values of shape (n_rows, n_features, n_targets).

    Half of a feature's is the same in all rows, and half grows with the row's squared values.
    """
    level = _for_targets(variance["rows"] + variance["bias"], outputs)
    size = _for_targets(variance["size"], outputs)
    of_row = (values**2).sum(axis=1, keepdims=True) / (size.sum(axis=1, keepdims=True) + 1e-300)
    return level * (1 + of_row) / 2


def is_settled(
    variance: ModelVariance, values: np.ndarray, errors: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    """Mark the rows whose noise is small beside their model variance, and beside their values."""
    noise, of_model = (errors**2).sum(axis=1), variance_of(variance, values, outputs).sum(axis=1)
    size = (values**2 + _for_targets(variance["size"], outputs)).sum(axis=1) / 2
    return (noise - allowed_noise(of_model, size)).max(axis=1) <= 0


def extrapolation_variance(
    variance: ModelVariance,
    seen: Range,
    codes: np.ndarray,
    of_column: np.ndarray,
    before: np.ndarray,
    values: np.ndarray,
    outputs: np.ndarray,
) -> np.ndarray:
    """Return the variance that comes from cells unlike any in training.

    Such a cell leaves open how credit is shared between its feature and those that may follow it.
    A new level might have earned what levels usually do. A number past the range might have earned
    all that they were given, the more so the further out it lies.
    """
    distance, unseen = distance_outside(seen, codes), unseen_cells(seen, codes)
    found = np.zeros_like(values)
    for column in np.flatnonzero((unseen | (distance > 0)).any(axis=0)):
        feature, size = of_column[column], _for_targets(variance["size"], outputs)
        later = (~before[:, feature] & (np.arange(len(before)) != feature))[:, None]
        guessed = (1 - FAR / (FAR + distance[:, column]))[:, None, None]
        shares = later * size / ((later * size).sum(axis=1, keepdims=True) + 1e-300)
        at_stake = guessed**2 * later * (values**2 + values[:, [feature]] ** 2 * shares)
        at_stake += unseen[:, column, None, None] * size[:, [feature]] * shares
        at_stake[:, feature] = at_stake.sum(axis=1)
        found = np.maximum(found, at_stake)
    return found
