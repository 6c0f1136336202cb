"""Gaussian mixtures, some of whose columns are skewed by a monotone map.

The numbers here define the problem, and changing one changes every seeded table. They give clusters
of similar sizes that overlap, so that a few known columns leave the cluster in doubt.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import softmax

from ._process import Columns

# A skewed column is exp(_SKEW * latent normal): clearly lopsided, with no extreme outliers.
_SKEW = 0.4


class MixtureProcess:
    """A random mixture. With one cluster, it is correlated standard normals and none is skewed."""

    def __init__(self, n_features: int, n_clusters: int, rng: np.random.Generator) -> None:
        self.names = [f"x{i}" for i in range(n_features)]
        self.levels: dict[str, list[str]] = {}
        self.n_noise = n_features
        self.shares = rng.dirichlet(np.full(n_clusters, 8.0))
        self.covariances = np.stack([_random_correlation(n_features, rng) for _ in self.shares])
        self.means = np.zeros((n_clusters, n_features))
        self.skewed: set[str] = set()
        if n_clusters > 1:
            scales = rng.uniform(0.6, 1.0, self.means.shape)
            self.covariances *= scales[:, :, None] * scales[:, None, :]
            self.means = rng.normal(0, 1.1, self.means.shape)
            self.skewed = set(self.names[1::2])

    def sample(self, n_samples: int, rng: np.random.Generator) -> Columns:
        cluster = rng.choice(len(self.shares), n_samples, p=self.shares)
        latent = rng.standard_normal((n_samples, self.n_noise))
        for k, root in enumerate(np.linalg.cholesky(self.covariances)):
            latent[cluster == k] = self.means[k] + latent[cluster == k] @ root.T
        return {name: self._observe(name, z) for name, z in zip(self.names, latent.T, strict=True)}

    def complete(
        self, known: Mapping[str, np.ndarray], noise: np.ndarray
    ) -> Iterator[tuple[np.ndarray | float, Columns]]:
        given = [i for i, name in enumerate(self.names) if name in known]
        hidden = [i for i, name in enumerate(self.names) if name not in known]
        order = given + hidden
        split = len(given)
        latent = np.empty((split, noise.shape[1], 1))
        for position, name in enumerate(self.names[i] for i in given):
            latent[position] = np.log(known[name]) / _SKEW if name in self.skewed else known[name]

        # With the known columns first, a Cholesky factor holds all that conditioning needs.
        roots = np.linalg.cholesky(self.covariances[:, order][:, :, order])
        whitened = np.linalg.solve(
            roots[:, :split, :split], latent[..., 0] - self.means[:, given, None]
        )
        log_scales = np.log(np.diagonal(roots, axis1=1, axis2=2)[:, :split]).sum(axis=1)
        # The skew's Jacobian is the same for every cluster, so it cancels.
        posterior = softmax(
            (np.log(self.shares) - log_scales)[:, None] - (whitened**2).sum(axis=1) / 2, axis=0
        )

        # Summing over the clusters, not drawing one, keeps the integrand smooth for Sobol points.
        hidden_noise = noise[hidden]
        for k, root in enumerate(roots):
            centre = self.means[k, hidden, None] + root[split:, :split] @ whitened[k]
            draws = np.tensordot(root[split:, split:], hidden_noise, axes=1)
            draws += centre[..., None]
            columns = dict(known)
            for i, z in zip(hidden, draws, strict=True):
                columns[self.names[i]] = self._observe(self.names[i], z)
            yield posterior[k, :, None], columns

    def _observe(self, name: str, latent: np.ndarray) -> np.ndarray:
        return np.exp(_SKEW * latent) if name in self.skewed else latent


def _random_correlation(n_features: int, rng: np.random.Generator) -> np.ndarray:
    """Three common factors, over a weaker dependence of full rank."""
    loadings = np.hstack(
        [
            rng.standard_normal((n_features, 3)),
            rng.standard_normal((n_features, n_features)) / np.sqrt(n_features),
        ]
    )
    covariance = loadings @ loadings.T + 0.4 * np.eye(n_features)
    scale = np.sqrt(np.diag(covariance))
    return covariance / np.outer(scale, scale)
