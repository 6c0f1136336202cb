"""Slow, plain answers for the tests to compare with. Nothing here imports skasv."""

from itertools import permutations

import numpy as np
from scipy.special import ndtri


def valid_orders(n_features, edges=()):
    """List the orders in which each edge's first feature precedes its second."""
    return [
        order
        for order in permutations(range(n_features))
        if all(order.index(cause) < order.index(effect) for cause, effect in edges)
    ]


def layer_edges(layers):
    return [
        (cause, effect)
        for k, layer in enumerate(layers)
        for later in layers[k + 1 :]
        for cause in layer
        for effect in later
    ]


def as_graph(edges):
    return {cause: [e for c, e in edges if c == cause] for cause, _ in edges}


def brute_force(worth, orders, weights=None):
    """Eq. 10, term by term. ``worth`` maps a boolean mask to v(S); features go on the last axis."""
    n_features, seen, credits = len(orders[0]), {}, []
    for order in orders:
        known, path = np.zeros(n_features, dtype=bool), []
        for size in range(n_features + 1):
            known[list(order[:size])] = True
            if known.tobytes() not in seen:
                seen[known.tobytes()] = worth(known.copy())
            path.append(seen[known.tobytes()])
        credits.append(np.diff(path, axis=0)[np.argsort(order)])
    return np.moveaxis(np.average(credits, axis=0, weights=weights), 0, -1)


def table_model(table):
    """Turn a table of all 2^n values of a game into a model of n bits."""
    return lambda X: table[np.asarray(X, dtype=int) @ 2 ** np.arange(np.shape(X)[-1])]


def marginal_worth(model, X, background):
    """Eq. 2, over every background row."""

    def worth(known):
        spliced = np.where(known, X[:, None], background)
        outputs = model(spliced.reshape(-1, X.shape[1]))
        return outputs.reshape(len(X), len(background), *outputs.shape[1:]).mean(axis=1)

    return worth


def empirical_worth(model, X, population):
    """Eq. 4 for discrete rows: the mean output of the rows that agree on the known cells."""
    outputs = model(population)

    def worth(known):
        agree = (X[:, None, known] == population[:, known]).all(axis=2)
        return agree @ outputs / agree.sum(axis=1)

    return worth


def gaussian_mean(X, known, covariance):
    """Return E[x | x_S] under a Gaussian with mean zero."""
    return X[..., known] @ np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])


def linear_gaussian_worth(coefficients, X, covariance):
    return lambda known: gaussian_mean(X, known, covariance) @ coefficients


def gaussian_rows(covariance, n_rows, seed=0):
    """Draw rows whose mean and covariance are exactly those asked for, so a fit has no excuse."""
    noise = np.random.default_rng(seed).normal(size=(n_rows, len(covariance)))
    noise -= noise.mean(axis=0)
    white = np.linalg.solve(np.linalg.cholesky(noise.T @ noise / n_rows), noise.T)
    return (np.linalg.cholesky(covariance) @ white).T


def chain_covariance(n_features, correlation):
    return correlation ** np.abs(np.subtract.outer(np.arange(n_features), np.arange(n_features)))


class TrueGaussian:
    """A sampler with the exact conditionals of ``gaussian_rows``, without shrinkage or clipping."""

    def fit(self, X, *, n_levels, sample_weight):
        self.covariance_, self.n_noise_ = X.T @ X / len(X), X.shape[1]
        return self

    def sample(self, X, known, noise):
        drawn = ndtri(noise) @ np.linalg.cholesky(self.covariance_).T
        tags = known @ 2 ** np.arange(X.shape[1])
        for tag in np.unique(tags):
            rows = np.flatnonzero(tags == tag)
            missed = X[rows, None] - drawn[rows]
            drawn[rows] += gaussian_mean(missed, known[rows[0]], self.covariance_)
        return drawn


class Spy:
    """A model that counts the rows that it is asked about."""

    def __init__(self, function):
        self.function, self.n_evals = function, 0

    def __call__(self, X):
        self.n_evals += len(X)
        return self.function(X)
