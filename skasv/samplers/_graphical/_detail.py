"""What a smooth curve misses of a parent's effect: quick wiggles, and an effect for each value.

Both are fitted to the residuals, and kept as far as they predict groups of rows that are left out.
A residual is given as the *slope* of its row's log-likelihood, with that row's *curvature*, so
means and logits are fitted alike.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter1d
from scipy.special import softmax

from ._additive import Additive, Detail
from ._columns import GraphColumn

CLEAR_GAIN = 2.0  # standard errors of the gain on left-out groups
LEAST_REPEATS = 10  # fewer do not show how much the rows of one value differ
PRIOR_ROWS = 4  # the pseudo-count that shrinks a wiggle to zero, and a spread to the common one
Derivatives = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def summing(group: np.ndarray, n_groups: int) -> sparse.csc_array:
    """Return the matrix that adds up the rows of each group."""
    n_rows = len(group)
    return sparse.csc_array((np.ones(n_rows), group, np.arange(n_rows + 1)), (n_groups, n_rows))


def with_detail(
    smooth: Additive,
    parents: dict[int, GraphColumn],
    rows: np.ndarray,
    row_groups: np.ndarray,
    derivatives: Derivatives,
) -> Additive:
    """Add each parent's detail in turn. ``derivatives`` gives slopes and curvatures at a fit."""
    for k, parent in parents.items():
        index = parent.index[rows]
        n_values = len(parent.values)
        # Rows that share both a value of the parent and a group form a cluster.
        keys, cluster = np.unique(row_groups[rows] * n_values + index, return_inverse=True)
        value = keys % n_values
        slopes, curvatures = (summing(cluster, len(keys)) @ d for d in derivatives(smooth.fitted))
        curvatures += 1e-12
        by_value = summing(value, n_values)
        near, n_near = _wiggles(parent, value, by_value, slopes, curvatures)
        own, n_own = _own_effects(value, by_value, slopes - curvatures * near[value], curvatures)
        if n_near or n_own:
            smooth = replace(
                smooth,
                details=smooth.details | {k: Detail(near, own)},
                fitted=smooth.fitted + (near + own)[index],
                freedom=smooth.freedom + n_near + n_own,
            )
    return smooth


def _clear_gain(effects: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray) -> float:
    """Return by how much left-out effects raise the likelihood, less what luck may account for."""
    gains = (effects * (slopes - curvatures * effects / 2)).sum(axis=1)
    return float(gains.sum() - CLEAR_GAIN * np.sqrt(gains @ gains))


def _wiggles(
    parent: GraphColumn,
    value: np.ndarray,
    by_value: Any,
    slopes: np.ndarray,
    curvatures: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Smooth over neighbouring amounts, with the best width of a triangular kernel.

    Also return the degrees of freedom. More rows support a narrower kernel.
    """
    first = parent.n_labels
    sums = np.stack([by_value @ slopes, by_value @ curvatures])
    prior = PRIOR_ROWS * curvatures.mean(axis=0)
    best = np.zeros_like(sums[0]), 0.0
    best_gain = 0.0
    width = len(parent.amounts) // (len(parent.knots) + 1)
    if width < 2:
        return best
    # Wiggles show as residuals that resemble those of the next amounts. Effects of codes do not.
    blocks = np.add.reduceat(sums[0], np.arange(first, len(sums[0]), max(1, width // 6)))
    products = (blocks[1:] * blocks[:-1]).sum(axis=1)
    while width >= 2 and products.sum() > CLEAR_GAIN * np.sqrt(products @ products):
        smoothed = np.zeros_like(sums)
        smoothed[:, first:] = _triangular(sums[:, first:], width | 1)
        top = smoothed[0]
        bottom = smoothed[1] + prior
        left_out = (top[value] - slopes) / np.maximum(bottom[value] - curvatures, prior)
        gain = _clear_gain(left_out * (value >= first)[:, None], slopes, curvatures)
        if gain > best_gain:
            best = top / bottom, float((sums[1] / bottom)[first:].sum())
            best_gain = gain
        elif best_gain:
            break
        width //= 2
    return best


def _triangular(sums: np.ndarray, width: int) -> np.ndarray:
    """Add up neighbours along the second axis, with a weight of one in the middle."""
    sums = np.pad(sums, [(0, 0), (width, width), (0, 0)])
    for _ in range(2):
        sums = uniform_filter1d(sums, width, axis=1, mode="constant")
    return width * sums[:, width:-width]


def _own_effects(
    value: np.ndarray, by_value: Any, slopes: np.ndarray, curvatures: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return each value's shrunken random effect, and their degrees of freedom."""
    repeats = (np.bincount(value, minlength=by_value.shape[0])[:, None] - 1).clip(0)
    nothing = np.zeros((len(repeats), slopes.shape[1]))
    if repeats.sum() < LEAST_REPEATS:
        return nothing, 0.0
    top = by_value @ slopes
    bottom = by_value @ curvatures + 1e-12
    means = top / bottom
    squares = by_value @ ((slopes - curvatures * means[value]) ** 2 / curvatures)
    common = squares.sum(axis=0) / repeats.sum() + 1e-12
    # One wild row raises its value's spread, and so does not pass for an effect of the value.
    noise = np.maximum(common, (squares + PRIOR_ROWS * common) / (repeats + PRIOR_ROWS)) / bottom
    repeated = repeats[:, 0] > 0
    scores = means[repeated] ** 2 / noise[repeated]
    if scores.mean() < 1 + CLEAR_GAIN * np.sqrt(2 / scores.size):
        return nothing, 0.0
    kept = nothing.copy()
    kept[repeated] = _shares_kept(means[repeated], noise[repeated])
    others = (top[value] - slopes) / (bottom[value] - curvatures).clip(1e-12)
    if _clear_gain(kept[value] * others, slopes, curvatures) <= 0:
        return nothing, 0.0
    return kept * means, float(kept.sum())


def _shares_kept(means: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Shrink under a learned mixture of normal priors (Stephens, 2017), which spares a giant."""
    priors = np.r_[0, np.geomspace(np.median(noise) / 4, 4 * (means**2).max(), 10)][:, None, None]
    logs = -(np.log(priors + noise) + means**2 / (priors + noise)) / 2
    likelihoods = posterior = softmax(logs, axis=0)
    for _ in range(20):  # expectation-maximisation
        posterior = likelihoods * posterior.mean(axis=(1, 2), keepdims=True) + 1e-300
        posterior /= posterior.sum(axis=0)
    return (posterior * priors / (priors + noise)).sum(axis=0)
