"""The steps of expectation-maximisation (EM) for a mixture, and the splitting that grows it.

scikit-learn's ``GaussianMixture`` cannot serve, since the rows have weights, categories, and scores
that are missing or known only to lie in an interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from scipy import sparse

from ..._utils._batches import batches
from .._encoding import _warps
from .._encoding._buckets import main_axis
from ._conditioning import Mixture

TABLE_PRIOR_ROWS = 0.5  # as in Jeffreys's prior: no level is impossible in any component
CACHED_CELLS = 2**15  # which a processor keeps at hand
JITTER = 1e-7  # keeps collinear columns factorable
Intervals = dict[int, tuple[np.ndarray, np.ndarray]]  # for some scores, the bounds in each row


@dataclass(frozen=True)
class Sample:
    """Complete scores (n_scores, n_rows), one-hot categories (n_rows, n_levels) and weights."""

    scores: np.ndarray
    one_hot: sparse.csr_array | np.ndarray
    sizes: list[int]
    weights: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            scores=self.scores[:, rows],
            one_hot=self.one_hot[rows],
            weights=self.weights[rows],
        )

    @cached_property
    def by_level(self) -> sparse.csc_array | np.ndarray:
        return self.one_hot.T

    def batches(self, n_components: int) -> Iterator[slice]:
        return batches(n_components, max(1, CACHED_CELLS // max(1, self.scores.size)))


def one_hot(categories: np.ndarray, sizes: list[int]) -> sparse.csr_array | np.ndarray:
    """A small table is quicker dense."""
    n_rows, n_columns = categories.shape
    levels = categories + np.cumsum([0, *sizes], dtype=np.intp)[:-1]
    starts = np.arange(n_rows + 1) * n_columns
    ones = sparse.csr_array((np.ones(levels.size), levels.ravel(), starts), (n_rows, sum(sizes)))
    return ones.toarray() if n_rows * sum(sizes) <= CACHED_CELLS else ones


def choose_shrinkage(sample: Sample) -> float:
    """Return the pseudo-count of rows with independent columns that best suits the correlations.

    It is their sampling variance over their true spread (Schäfer and Strimmer, 2005).
    """
    covariance = maximise(sample, np.ones((1, len(sample.weights))), 0.0)["covariances"][0]
    variances = np.diag(covariance)
    squares = (covariance**2 / np.outer(variances, variances))[np.triu_indices(len(variances), 1)]
    n_rows = sample.weights.sum()
    if n_rows < 10:  # in so few rows, any two columns seem to agree
        return len(variances) + 1.0
    noise = ((1 - squares) ** 2).sum()
    return float(np.clip(noise / max(squares.sum() - noise / n_rows, 1e-12), 0.01, 1e4))


def maximise(sample: Sample, membership: np.ndarray, shrinkage: float) -> Mixture:
    """Fit components to soft memberships of shape (n_components, n_rows).

    Each covariance is shrunk toward the pooled one, and that toward its diagonal with a
    pseudo-count of ``shrinkage`` rows.
    """
    weighted = membership * sample.weights
    mass = weighted.sum(axis=1) + 1e-9
    size = len(sample.scores)
    means = weighted @ sample.scores.T / mass[:, None]
    scatter = -mass[:, None, None] * means[:, :, None] * means[:, None]
    for batch in sample.batches(len(mass)):
        scatter[batch] += (sample.scores * weighted[batch, None]) @ sample.scores.T
    pooled = scatter.sum(axis=0)
    floor = (np.diag(pooled) + 0.01) / mass.sum()
    pooled = (pooled + shrinkage * np.diag(floor)) / (mass.sum() + shrinkage)
    prior_rows = size + 2
    covariances = (scatter + prior_rows * pooled) / (mass + prior_rows)[:, None, None]
    if len(mass) == 1:
        covariances = pooled[None]
    counts = (sample.by_level @ weighted.T).T
    overall = counts.sum(axis=0) + 0.1
    tables = counts + TABLE_PRIOR_ROWS * overall / mass.sum()
    tables = [tables[:, a:b] for a, b in pairwise(accumulate(sample.sizes, initial=0))]
    return {
        "log_weights": np.log(mass / mass.sum()),
        "means": means,
        "covariances": covariances + JITTER * np.eye(size),
        "tables": [table / table.sum(axis=1, keepdims=True) for table in tables],
    }


def expect(sample: Sample, mixture: Mixture) -> tuple[np.ndarray, float]:
    """Return soft memberships, and the weighted log-likelihood."""
    factors = np.linalg.cholesky(mixture["covariances"])
    whiten = np.linalg.inv(factors)
    offsets = mixture["log_weights"] - np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    log_joint = np.empty((len(offsets), len(sample.weights)))
    for batch in sample.batches(len(offsets)):
        terms = whiten[batch] @ (sample.scores - mixture["means"][batch, :, None])
        log_joint[batch] = offsets[batch, None] - np.einsum("kdn,kdn->kn", terms, terms) / 2
    if sample.sizes:
        log_joint += (sample.one_hot @ np.log(np.hstack(mixture["tables"])).T).T
    top = log_joint.max(axis=0)
    log_joint -= top
    membership = log_joint.clip(-60, out=log_joint)
    membership[:] = np.exp(membership, dtype=np.float32)  # several times as fast, and fine enough
    total = membership.sum(axis=0)
    membership /= total
    return membership, float((top + np.log(total)) @ sample.weights)


def draw_components(membership: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw each row's component from its soft membership."""
    return (membership[:-1].cumsum(axis=0) < rng.random(membership.shape[1])).sum(axis=0)


def given_the_rest(
    sample: Sample, mixture: Mixture, precisions: np.ndarray, component: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and spread of score ``k`` given each row's component and other scores."""
    line = precisions[:, k] / precisions[:, k, k, None]
    offset = (line * mixture["means"]).sum(axis=1)
    residual = (line @ sample.scores)[component, np.arange(len(component))] - offset[component]
    return sample.scores[k] - residual, (precisions[:, k, k] ** -0.5)[component]


def redraw_unobserved(
    sample: Sample,
    mixture: Mixture,
    component: np.ndarray,
    intervals: Intervals,
    rng: np.random.Generator,
) -> None:
    """Redraw, in place, the scores known only to lie in an interval (stochastic EM).

    Spreading ties at random once would weaken every correlation that involves them.
    """
    precisions = np.linalg.inv(mixture["covariances"])
    for k, (low, high) in intervals.items():
        mean, spread = given_the_rest(sample, mixture, precisions, component, k)
        standard = _warps.truncated_normal((low - mean) / spread, (high - mean) / spread, rng)
        sample.scores[k] = (mean + spread * standard).clip(low, high)


def split(
    sample: Sample, membership: np.ndarray, n_new: int, shrinkage: float, rng: np.random.Generator
) -> np.ndarray:
    """Add components, by trying to cut each one in two and keeping the cuts that gain most."""
    component = draw_components(membership, rng)
    cuts = []
    # Trying every component of a large mixture would take most of the time, so try the heaviest.
    for k in np.argsort(-membership @ sample.weights)[: n_new + max(4, n_new // 4)]:
        members = np.flatnonzero((component == k) & (sample.weights > 0))
        if len(members) >= 4:
            tried = sample[rng.permutation(members)[:1000]]
            gain, halves = _cut_in_two(tried, shrinkage)
            cuts.append((gain * len(members) / len(tried.weights), k, halves))
    rows = list(membership)
    for _, k, halves in sorted(cuts, key=lambda cut: -cut[0])[:n_new]:
        rows[k], second_half = membership[k] * expect(sample, halves)[0]
        rows.append(second_half)
    return np.array(rows)


def _cut_in_two(sample: Sample, shrinkage: float) -> tuple[float, Mixture]:
    """Return what two components gain over one, and those two. They start across the main axis."""
    whole = expect(sample, maximise(sample, np.ones((1, len(sample.weights))), shrinkage))[1]
    cells = np.hstack([sample.scores.T, 2 * sparse.csr_array(sample.one_hot).toarray()])
    axis = main_axis(cells - cells.mean(axis=0))
    membership = np.array([axis > 0, axis <= 0], dtype=float)
    for _ in range(8):
        halves = maximise(sample, membership, shrinkage)
        membership, likelihood = expect(sample, halves)
    return likelihood - whole, halves
