"""The model variance: how far the sampler's values are from the true ones, apart from the draws.

``fit`` measures it on typical rows (``_resampling.py``). This module turns that into the variance
of one row's values, which is larger where training had little evidence for the row's cells.
"""

from typing import NotRequired, TypedDict

import numpy as np
from scipy.special import erfcx

from .._statistics._range import FAR, Range, distance_outside, unseen_cells

NOISE_BESIDE_VARIANCE = 0.5  # which adds at most an eighth to the whole error
NOISE_BESIDE_VALUES = 0.075  # more would show between two runs, however large the rest
FLOOR_OF_SIZES = 0.25  # of the mean feature's; from 0.1 to 1, known errors are fitted about as well
MAX_NUMBERS_AS_LEVELS = 16  # flags, ratings and months, which a reader leaves as integers


class ModelVariance(TypedDict):
    """Mean squares over typical rows, each of shape (n_features, n_outputs).

    ``rows`` is the error from having a finite table, ``bias`` that of the sampler's form, and
    ``size`` the values themselves. The first two are NaN if they were never measured.
    ``rare_levels`` comes from ``count_rare_levels``; explainers of earlier formats lack it.
    """

    rows: np.ndarray
    bias: np.ndarray
    size: np.ndarray
    rare_levels: NotRequired[dict[int, tuple[np.ndarray, np.ndarray]]]


def steadied(estimates: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return each feature's variance, from noisy estimates of shape (n, n_features, n_outputs)."""
    totals = estimates.sum(axis=1)
    total = positive_mean(totals.mean(axis=0), totals.std(axis=0) / np.sqrt(len(totals)))
    return shared_out(total, estimates.mean(axis=0), size)


def positive_mean(estimate: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Return the mean of a quantity that cannot be negative, given a noisy estimate of it.

    That is the mean of a truncated normal. An error too small to be seen is thus not taken as zero.
    """
    z = estimate / error.clip(1e-150)
    return (estimate + error * np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))).clip(0)


def shared_out(total: np.ndarray, estimates: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Share a total variance among the features.

    Each feature's own estimate is far noisier than the total. So only a third goes by those
    ``estimates``, a third by the features' size, and a third equally to all that have any size.
    """
    guesses = estimates.clip(0), np.sqrt(size), size > 1e-12 * size.max(axis=0)
    return total * _shares(np.sum([_shares(guess) for guess in guesses], axis=0))


def count_rare_levels(
    codes: np.ndarray, n_levels: np.ndarray, weights: np.ndarray, row_groups: np.ndarray
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return, by column, the levels that are rarer than a typical row's, and the doubt about each.

    What follows from a level of m independent rows is known up to 1 / (1 + m) of its variance. The
    model variance was measured on typical rows, so it already holds their share of that doubt.
    """
    rare_levels = {}
    for column, cells in enumerate(codes.T):
        is_amount = not n_levels[column] and len(np.unique(cells)) > MAX_NUMBERS_AS_LEVELS
        if is_amount:  # whose only level is "missing"
            cells = np.where(np.isnan(cells), np.nan, 0)
        levels, level = np.unique(cells, return_inverse=True)
        pairs, pair = np.unique(row_groups * len(levels) + level, return_inverse=True)
        totals = np.bincount(level, weights)
        shares = np.bincount(pair, weights / totals[level])
        n_effective = 1 / np.bincount(pairs % len(levels), shares**2)
        doubt = 1 / (1 + n_effective)
        doubt -= np.average(doubt, weights=totals)
        is_rare = (doubt > 0) & (np.isnan(levels) | (not is_amount))
        if is_rare.any():
            rare_levels[column] = levels[is_rare], doubt[is_rare]
    return rare_levels


def allowed_noise(of_model: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the variance of the draws at which sampling stops by default."""
    return np.minimum(NOISE_BESIDE_VARIANCE**2 * of_model, NOISE_BESIDE_VALUES**2 * size)


def is_settled(
    variance: ModelVariance, values: np.ndarray, errors: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    """Mark the rows whose noise is small beside their model variance, and beside their values."""
    noise = (errors**2).sum(axis=1)
    of_model = variance_of(variance, values, outputs).sum(axis=1)
    size = (values**2 + for_targets(variance["size"], outputs)).sum(axis=1) / 2
    return (noise - allowed_noise(of_model, size)).max(axis=1) <= 0


def variance_of(variance: ModelVariance, values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return the model variance of values of shape (n_rows, n_features, n_targets)."""
    level = for_targets(variance["rows"] + variance["bias"], outputs)
    return level * growth(values, for_targets(variance["size"], outputs))


def growth(values: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return each value's variance over that of a typical row, whose squared values are ``size``.

    Half of it is the same in all rows, and half grows with the square of the value itself. A
    feature that is nearly always zero would grow without bound, so both squares get a floor.
    """
    floor = FLOOR_OF_SIZES * size.mean(axis=1, keepdims=True) + 1e-300
    return (1 + (values**2 + floor) / (size + floor)) / 2


def scant_evidence_variance(
    variance: ModelVariance,
    seen: Range,
    codes: np.ndarray,
    of_column: np.ndarray,
    before: np.ndarray,
    values: np.ndarray,
    outputs: np.ndarray,
) -> np.ndarray:
    """Return the variance that comes from cells which training showed seldom or never.

    The model's own use of such a cell is known. In doubt is only what the cell tells of the
    features that may follow it, so the doubt stays between its feature and those.

    - For a rare or new level, see ``_at_stake_in_a_level``.
    - If the sampler goes wrong past a number's range, the later features take up its error. So
      their credit is at stake, the more so the further out the number lies.
    """
    of_levels = _doubt_about_levels(variance, seen, codes)
    of_numbers = (1 - FAR / (FAR + distance_outside(seen, codes))) ** 2
    size = for_targets(variance["size"], outputs)
    largest = np.zeros_like(values)
    for column in np.flatnonzero((of_levels + of_numbers).any(axis=0)).tolist():
        feature = of_column[column]
        may_follow = ~before[:, feature] & (np.arange(len(before)) != feature)
        rows = np.flatnonzero(of_levels[:, column] + of_numbers[:, column])
        later = values[rows] * may_follow[:, None]
        rare_levels = variance.get("rare_levels", {}).get(column)
        at_stake = _at_stake_in_a_level(
            of_levels[rows, column, None, None],
            1 + len(rare_levels[0]) if rare_levels else np.inf,
            values[rows][:, [feature]],
            size[rows][:, [feature]],
            later,
            size[rows] * may_follow[:, None],
        )
        # A peer comes after the level in about half of the orders, so its error is half as large.
        at_stake[:, ~before[feature]] /= 4
        at_stake += of_numbers[rows, column, None, None] * later**2
        at_stake[:, feature] = at_stake.sum(axis=1)
        largest[rows] = np.maximum(largest[rows], at_stake)
    return largest


def _at_stake_in_a_level(
    doubt: np.ndarray,
    n_levels: float,
    value: np.ndarray,
    size: np.ndarray,
    later_values: np.ndarray,
    later_sizes: np.ndarray,
) -> np.ndarray:
    """Return the squared credit of each later feature that might be a rare level's.

    The level's rows measure its effect with a noise of ``doubt`` times the spread of the later
    features. Beforehand, the effect is expected to be as large as those of the other levels. Few
    levels show that badly, so one of the ``n_levels`` is taken to have an effect as large as the
    spread. The harmonic sum of the two variances is the posterior variance of a normal mean.

    Samplers also shrink a rare level towards the others, which leaves later credit in the direction
    of the level's own.
    """
    spread = later_sizes.sum(axis=1, keepdims=True) + 1e-300
    effect = value**2 + size + spread / n_levels
    shrunk = 2 * (value * later_values.sum(axis=1, keepdims=True)).clip(0)
    share = effect / (effect + doubt * spread + 1e-300) + shrunk / (size + spread)
    return doubt * later_sizes * share


def _doubt_about_levels(variance: ModelVariance, seen: Range, codes: np.ndarray) -> np.ndarray:
    """Return 1 for each cell that training never had, and 0 for a common level or an amount."""
    doubt = unseen_cells(seen, codes).astype(float)
    for column, (levels, of_level) in variance.get("rare_levels", {}).items():
        cells = codes[:, column]
        place = np.searchsorted(levels, cells).clip(max=len(levels) - 1)
        is_rare = (levels[place] == cells) | (np.isnan(levels[place]) & np.isnan(cells))
        doubt[is_rare, column] = of_level[place[is_rare]]
    return doubt


def for_targets(by_output: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Go from (n_features, n_outputs) to (n_rows, n_features, n_targets).

    One probability may be read as two classes, which then share its errors.
    """
    return by_output.T[outputs.clip(max=by_output.shape[1] - 1)].swapaxes(1, 2)


def _shares(amounts: np.ndarray, axis: int = 0) -> np.ndarray:
    return amounts / amounts.sum(axis=axis, dtype=float, keepdims=True).clip(1e-300)
