"""A network of four bits, and a sampler with the exact conditionals of a table of its rows."""

import numpy as np

from skasv.samplers import SamplerTags


def network_rows(n_rows):
    """Two causes, their noisy exclusive or, and an effect of that and of the first."""
    u = np.random.default_rng(0).random((4, n_rows))
    a, b = u[0] < 0.4, u[1] < 0.5
    c = u[2] < 0.15 + 0.7 * (a != b)
    return np.column_stack([a, b, c, u[3] < 0.15 + 0.5 * c + 0.2 * a]).astype(float)


def network_model(X):
    return X[:, 0] + 2 * X[:, 1] * X[:, 3] - X[:, 2]


class MatchingRows:
    """Draws one of the distinct training rows that have the known cells."""

    def __sampler_tags__(self):
        return SamplerTags(refittable=False)

    def fit(self, X, *, n_levels, sample_weight):
        self.rows_, self.counts_ = np.unique(X, axis=0, return_counts=True)
        self.n_noise_ = 1

    def sample(self, X, known, noise):
        matches = ((self.rows_ == X[:, None]) | ~known[:, None]).all(axis=2)
        cumulative = (matches * self.counts_).cumsum(axis=1)
        return self.rows_[((cumulative / cumulative[:, -1:])[:, None] < noise).sum(axis=2)]
