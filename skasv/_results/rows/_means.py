"""Means of values over rows, with their standard errors.

The noise of the draws averages out over rows, but the sampler's error does not. In a mean of
absolute values the noise would even count as importance, so it is taken out.
"""

import numpy as np

# Noise alone almost never reaches this many standard errors, and adds under 1e-5 of one to the
# expected size of a value that does.
CLEAR_OF_NOISE = 4.0
# The correction assumes a normal signal. For one of constant size it takes about twice too much,
# so two standard errors should span half of what was taken.
DOUBT_OF_SHAPE = 0.25


def mean_absolute(
    values: np.ndarray, std_errors: np.ndarray, uncertainty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean size of the true values along the first axis, and its standard error.

    Values that stand clear of their noise count as they are. For the others, z = value / error
    has the mean square 1 + s², where s is the size of the signal, so their sizes are multiplied
    by s / sqrt(1 + s²). This is right for pure noise, and for a normally distributed signal.
    """
    n_rows = len(values)
    sizes = np.abs(values)
    if not n_rows:
        raise ValueError("There is no mean of no rows. Explain at least one row.")
    noisy = sizes < CLEAR_OF_NOISE * std_errors  # false for an error that is zero or unknown
    n_noisy = noisy.sum(axis=0).clip(1)
    squares = np.divide(sizes, std_errors, out=np.zeros(sizes.shape), where=noisy) ** 2
    mean_square = squares.sum(axis=0) / n_noisy
    noisy_part = (sizes * noisy).mean(axis=0)
    signal = _signal_share(mean_square)
    means = sizes.mean(axis=0) - (1 - signal) * noisy_part
    if n_rows == 1:
        return means, uncertainty[0]

    # The mean of n squared normals is itself off by sqrt(2 / n). Near pure noise, that matters.
    by_chance = _signal_share(np.maximum(mean_square, 1) * (1 + np.sqrt(2 / n_noisy))) - signal
    by_noise = np.hypot(by_chance, DOUBT_OF_SHAPE * (1 - signal)) * noisy_part
    return means, np.hypot(mean_signed(sizes, std_errors, uncertainty)[1], by_noise)


def mean_signed(
    values: np.ndarray, std_errors: np.ndarray, uncertainty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean along the first axis, and its standard error."""
    if len(values) == 1:
        return values[0], uncertainty[0]
    return values.mean(axis=0), np.sqrt(sum(variances_of_mean(values, std_errors, uncertainty)))


def variances_of_mean(
    values: np.ndarray, std_errors: np.ndarray, uncertainty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mean's variance from the choice of rows, NaN for one, and from the sampler."""
    # Each row has its own noise, so the spread between rows already includes it.
    spread = values.var(axis=0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan)
    # The sampler errs in the same way on similar rows, so its error need not average out.
    by_sampler = np.sqrt(np.nan_to_num(uncertainty**2 - np.nan_to_num(std_errors) ** 2).clip(0))
    return spread / len(values), by_sampler.mean(axis=0) ** 2


def _signal_share(mean_square: np.ndarray) -> np.ndarray:
    return np.sqrt(1 - 1 / np.maximum(mean_square, 1))
