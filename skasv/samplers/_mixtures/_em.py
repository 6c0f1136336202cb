"""Expectation-maximisation for one mixture, and the splitting that grows it."""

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
    found = sparse.csr_array((np.ones(levels.size), levels.ravel(), starts), (n_rows, sum(sizes)))
    return found.toarray() if n_rows * sum(sizes) <= CACHED_CELLS else found


def maximise(sample: Sample, membership: np.ndarray, shrinkage: float) -> Mixture:
    """Fit components to soft memberships of shape (n_components, n_rows).

    Each covariance leans on the pooled one, and that on its diagonal by ``shrinkage`` rows.
    """
    weighted = membership * sample.weights
    mass = weighted.sum(axis=1) + 1e-9
    size = len(sample.scores)
    means = weighted @ sample.scores.T / mass[:, None]
    scatter = -mass[:, None, None] * means[:, :, None] * means[:, None]
    for part in sample.batches(len(mass)):
        scatter[part] += (sample.scores * weighted[part, None]) @ sample.scores.T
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
    for part in sample.batches(len(offsets)):
        terms = whiten[part] @ (sample.scores - mixture["means"][part, :, None])
        log_joint[part] = offsets[part, None] - np.einsum("kdn,kdn->kn", terms, terms) / 2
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
    cumulative = np.zeros(membership.shape[1])
    uniform, component = rng.random(len(cumulative)), np.zeros(len(cumulative), dtype=np.intp)
    for share in membership[:-1]:
        cumulative += share
        component += cumulative < uniform
    return component


def given_the_rest(
    sample: Sample, mixture: Mixture, precisions: np.ndarray, component: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and spread of score ``k`` given each row's component and other scores."""
    line = precisions[:, k] / precisions[:, k, k, None]
    offset = (line * mixture["means"]).sum(axis=1)
    residual = np.einsum("nd,dn->n", line[component], sample.scores) - offset[component]
    return sample.scores[k] - residual, (precisions[:, k, k] ** -0.5)[component]


def redraw_unobserved(
    sample: Sample,
    mixture: Mixture,
    component: np.ndarray,
    intervals: dict[int, tuple[np.ndarray, np.ndarray]],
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
    component, n_tries = draw_components(membership, rng), 1 + 8 // len(membership)
    cuts = []
    # Trying every component of a large mixture would take most of the time, so try the heaviest.
    for k in np.argsort(-membership @ sample.weights)[: n_new + max(4, n_new // 4)]:
        members = np.flatnonzero((component == k) & (sample.weights > 0))
        if len(members) >= 4:
            part = sample[rng.permutation(members)[:1000]]
            gain, halves = _best_cut(part, n_tries, shrinkage, rng)
            cuts.append((gain * len(members) / len(part.weights), k, halves))
    membership, new = membership.copy(), []
    for _, k, halves in sorted(cuts, key=lambda cut: -cut[0])[:n_new]:
        shares = expect(sample, halves)[0]
        new.append(membership[k] * shares[1])
        membership[k] *= shares[0]
    return np.vstack([membership, *new])


def _best_cut(
    part: Sample, n_tries: int, shrinkage: float, rng: np.random.Generator
) -> tuple[float, Mixture]:
    whole = expect(part, maximise(part, np.ones((1, len(part.weights))), shrinkage))[1]
    cells = np.hstack([part.scores.T, 2 * sparse.csr_array(part.one_hot).toarray()])
    cells -= cells.mean(axis=0)
    variance = (cells**2).mean(axis=0) + 1e-12
    found = []
    for attempt in range(n_tries):
        axis = (
            cells[:, rng.choice(len(variance), p=variance / variance.sum())]
            if attempt
            else main_axis(cells)
        )
        membership = np.array([axis > 0, axis <= 0], dtype=float)
        for _ in range(8):
            halves = maximise(part, membership, shrinkage)
            membership, likelihood = expect(part, halves)
        found.append((likelihood - whole, halves))
    return max(found, key=lambda cut: cut[0])
