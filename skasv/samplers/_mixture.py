"""Samplers with exact conditionals: a mixture, and a single Gaussian."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_scalar

from ._base import Training
from ._encoding._latent import Encoding, Latent, LatentSampler
from ._mixtures._conditioning import Mixture
from ._mixtures._search import fit_mixture


class _ExactConditionals(LatentSampler):
    mixture_: Mixture

    def _fitted(self, mixture: Mixture) -> dict[str, Any]:
        return {
            "mixture_": mixture,
            "n_components_": len(mixture["means"]),
            "n_noise_": 1 + mixture["means"].shape[1] + len(mixture["tables"]),
        }

    def _draw(
        self, latent: Latent, n_steps: int, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        from ._mixtures._kernel import draw_mixture  # imports numba

        return draw_mixture(self.mixture_, latent, n_steps, noise)


class MixtureSampler(_ExactConditionals):
    """A mixture of full-covariance Gaussians, each with its own tables of categories.

    Each numeric column passes through a monotone map (none, a logarithm, normal scores, ...) that
    is learned together with the components. Conditionals are exact and cheap to draw from.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        "auto" adds components for as long as held-out rows become likelier.
    max_components : int, default=64
        The most that "auto" tries.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    n_components_ : int
    mixture_ : dict of arrays
        Weights, means, covariances and tables, on the scale of the learned maps.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(600, centers=[[0, 0], [8, 8], [0, 16]], random_state=0)
    >>> MixtureSampler(random_state=0).fit(X).n_components_
    3
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_components: int = 64,
        random_state: Any = None,
        verbose: int = 0,
    ):
        self.n_components = n_components
        self.max_components = max_components
        self.random_state = random_state
        self.verbose = verbose

    def same_form(self) -> "MixtureSampler":
        """Return an unfitted copy that tries no more components than ``fit`` chose.

        Returns
        -------
        MixtureSampler
        """
        return clone(self).set_params(max_components=getattr(self, "n_components_", 1))

    def _learn(self, encoding: Encoding, latent: Latent, training: Training) -> dict[str, Any]:
        size = check_scalar(self.max_components, "max_components", Integral, min_val=1)
        if is_fixed := self.n_components != "auto":
            size = check_scalar(self.n_components, "n_components", Integral, min_val=1)
        return self._fitted(fit_mixture(encoding, latent, training, size, is_fixed, self.verbose))


class GaussianSampler(_ExactConditionals):
    """One Gaussian behind all columns (a Gaussian copula).

    Numeric columns pass through a learned monotone map, and each level of a categorical column
    stands for an interval. It is the fastest sampler, and the best on small or wide tables.

    Parameters
    ----------
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    mixture_ : dict of arrays
        The mean and covariance, as a mixture of one, on the scale of the learned maps.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], size=2000)
    >>> sampler = GaussianSampler(random_state=0).fit(X)
    >>> noise = rng.random((1, 2000, sampler.n_noise_))
    >>> drawn = sampler.sample([[1.0, np.nan]], [[True, False]], noise)
    >>> print(drawn[0, :, 1].mean().round(1))
    0.8
    """

    _all_scores = True

    def __init__(self, *, random_state: Any = None):
        self.random_state = random_state

    def _learn(self, encoding: Encoding, latent: Latent, training: Training) -> dict[str, Any]:
        return self._fitted(fit_mixture(encoding, latent, training, 1, is_fixed=True, verbose=0))
