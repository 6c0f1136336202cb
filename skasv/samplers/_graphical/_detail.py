"""What a smooth curve misses of a parent's effect: quick wiggles, and an effect for each value.

Both are fitted to the residuals, and kept as far as they predict the entities that are left out.
A residual is given as the *slope* of its row's log-likelihood, with that row's *curvature*, so
means and logits are fitted alike.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter1d
from scipy.special import softmax

from ._additive import Additive, Detail
from ._columns import Column

CLEAR_GAIN = 2.0  # standard errors of the gain on left-out entities
LEAST_REPEATS = 10  # fewer do not show how much the rows of one value differ
LEANING_ROWS = 4  # a value's own spread leans on the common one by so many rows
Derivatives = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Clusters(NamedTuple):
    """The rows that share both a value of the parent and an entity are left out together."""

    value: np.ndarray
    of_rows: sparse.csc_array | None
    by_value: sparse.csc_array

    @classmethod
    def of(cls, index: np.ndarray, n_values: int, entities: np.ndarray | None) -> "Clusters":
        if entities is None:
            return cls(index, None, summing(index, n_values))
        keys, cluster = np.unique(entities * n_values + index, return_inverse=True)
        return cls(keys % n_values, summing(cluster, len(keys)), summing(keys % n_values, n_values))

    def totals(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.of_rows is None else self.of_rows @ rows

    def on_rows(self, effects: np.ndarray) -> np.ndarray:
        return effects[self.value] if self.of_rows is None else self.of_rows.T @ effects[self.value]


def summing(group: np.ndarray, n_groups: int) -> sparse.csc_array:
    """Return the matrix that adds up the rows of each group."""
    n_rows = len(group)
    return sparse.csc_array((np.ones(n_rows), group, np.arange(n_rows + 1)), (n_groups, n_rows))


def with_detail(
    smooth: Additive,
    parents: dict[int, Column],
    rows: np.ndarray,
    entities: np.ndarray | None,
    derivatives: Derivatives,
    refit: Callable[[np.ndarray], Additive] | None = None,
) -> Additive:
    """Add the parents' detail by backfitting. ``refit`` fits the curves again, given an offset."""
    found: dict[int, tuple[Detail, np.ndarray, float]] = {}
    offset, candidates = np.zeros_like(smooth.fitted), parents
    for _ in range(2):
        for k, parent in candidates.items():
            slopes, curvatures = derivatives(smooth.fitted + offset)
            if k in found:
                before = found.pop(k)[1]
                slopes, offset = slopes + curvatures * before, offset - before
            index = parent.index[rows]
            clusters = Clusters.of(index, len(parent.values), entities)
            slopes, curvatures = clusters.totals(slopes), clusters.totals(curvatures) + 1e-12
            near, n_near = _wiggles(parent, clusters, slopes, curvatures)
            own, n_own = own_effects(
                clusters, slopes - curvatures * near[clusters.value], curvatures
            )
            if n_near or n_own:
                found[k] = Detail(near, own), (near + own)[index], n_near + n_own
                offset = offset + found[k][1]
        if not found:
            return smooth
        smooth, candidates = refit(offset) if refit else smooth, {k: parents[k] for k in found}
    return replace(
        smooth,
        details={k: detail for k, (detail, _, _) in found.items()},
        fitted=smooth.fitted + offset,
        freedom=smooth.freedom + sum(freedom for _, _, freedom in found.values()),
    )


def _clear_gain(effects: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray) -> float:
    """Return by how much left-out effects raise the likelihood, less what luck may account for."""
    gains = (effects * (slopes - curvatures * effects / 2)).sum(axis=1)
    return float(gains.sum() - CLEAR_GAIN * np.sqrt(gains @ gains))


def _wiggles(
    parent: Column, clusters: Clusters, slopes: np.ndarray, curvatures: np.ndarray
) -> tuple[np.ndarray, float]:
    """Smooth over neighbouring amounts, with the best width of a triangular kernel.

    Also return the degrees of freedom. More rows support a narrower kernel.
    """
    value, first = clusters.value, parent.n_labels
    best, found = 0.0, (np.zeros((len(parent.values), slopes.shape[1])), 0.0)
    if (width := len(parent.amounts) // (len(parent.knots) + 1)) < 2:
        return found
    sums = np.stack([clusters.by_value @ slopes, clusters.by_value @ curvatures])
    is_amount, imagined = (value >= first)[:, None], LEANING_ROWS * curvatures.mean(axis=0)
    # Wiggles show as residuals that resemble those of the next amounts.
    ordered = sums[0, first:]
    blocks = np.add.reduceat(ordered, np.arange(0, len(ordered), max(1, width // 6)))
    products = (blocks[1:] * blocks[:-1]).sum(axis=1)
    while width >= 2 and products.sum() > CLEAR_GAIN * np.sqrt(products @ products):
        odd, smoothed = width | 1, np.zeros_like(sums)
        smoothed[:, first:] = _triangular(sums[:, first:], odd)
        top, bottom = smoothed[0], smoothed[1] + imagined
        left_out = (top[value] - slopes) / np.maximum(bottom[value] - curvatures, imagined)
        gain = _clear_gain(left_out * is_amount, slopes, curvatures)
        if gain > best:
            best, found = gain, (top / bottom, float((sums[1] / bottom)[first:].sum()))
        elif best:
            break
        width //= 2
    return found


def _triangular(sums: np.ndarray, width: int) -> np.ndarray:
    """Add up neighbours along the second axis, with a weight of one in the middle."""
    sums = np.pad(sums, [(0, 0), (width, width), (0, 0)])
    for _ in range(2):
        sums = uniform_filter1d(sums, width, axis=1, mode="constant")
    return width * sums[:, width:-width]


def own_effects(
    clusters: Clusters, slopes: np.ndarray, curvatures: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return each value's shrunken effect, and their degrees of freedom."""
    value, by_value = clusters.value, clusters.by_value
    counts = np.bincount(value, minlength=by_value.shape[0])[:, None]
    nothing, repeats = np.zeros((len(counts), slopes.shape[1])), (counts - 1).clip(0)
    if repeats.sum() < LEAST_REPEATS:
        return nothing, 0.0
    top, bottom = by_value @ slopes, by_value @ curvatures + 1e-12
    means = top / bottom
    squares = by_value @ ((slopes - curvatures * means[value]) ** 2 / curvatures)
    common = squares.sum(axis=0) / repeats.sum() + 1e-12
    # One wild row raises its value's spread, and so does not pass for an effect of the value.
    noise = (
        np.maximum(common, (squares + LEANING_ROWS * common) / (repeats + LEANING_ROWS)) / bottom
    )
    repeated, kept = repeats[:, 0] > 0, nothing.copy()
    scores = means[repeated] ** 2 / noise[repeated]
    if scores.mean() < 1 + CLEAR_GAIN * np.sqrt(2 / scores.size):
        return nothing, 0.0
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
