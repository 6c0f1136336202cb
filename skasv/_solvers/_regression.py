"""Ordinary Shapley values against each background row, as weighted sums over few coalitions.

Along an order, an evaluation informs two features. Here it informs all of them. Each coalition is
played with its complement (Covert and Lee, 2021), which cancels the interactions of even order.
The weights are those of universal kriging: the best linear predictor of the values under a random
game, among those that are exact for every additive game.
"""

from functools import lru_cache
from math import comb
from typing import Any

import numpy as np

from .._games._protocol import Play
from ._designs import Design

MAX_PAIRS = 768  # the weights take the inverse of a matrix of about this size, at a cubic cost
N_CANDIDATES = 12_000  # tried in all for one set of coalitions, which bounds the time to plan
MAX_CANDIDATES_EACH = 200  # a small set of coalitions is well spread after this many tries each
# The assumed variance of an interaction falls with each further member, by this number over the
# number of features. A wider game then has as many strong interactions for each feature.
INTERACTION_STRENGTH = 2.5
MAX_DECAY = 0.25  # in a narrow game too, each further member weakens an interaction fourfold


def _spread_coalitions(n_features: int, n_pairs: int) -> np.ndarray:
    """Return the full coalition and unlike ones of up to half its size, as rows of +1 and -1."""
    sizes = np.arange(1, n_features // 2 + 1)
    halved = np.where(2 * sizes == n_features, 2, 1)  # such a coalition's complement is one too
    available = np.array([min(comb(n_features, s), 2 * n_pairs) for s in sizes.tolist()]) // halved
    counts = np.ones(len(sizes), dtype=int)
    for _ in range(n_pairs - len(sizes)):  # as many of each size
        counts[np.argmax((counts < available) / (counts + 0.5) / halved)] += 1

    # Greedily, each coalition is the one of some random candidates that is least like the others.
    rng = np.random.default_rng(0)
    signs = np.ones((n_pairs + 1, n_features))
    n_candidates = min(N_CANDIDATES // n_pairs, MAX_CANDIDATES_EACH)
    for k, size in enumerate(np.repeat(sizes, counts), start=1):
        ranks = rng.random((n_candidates, n_features)).argsort(axis=1)
        candidates = np.where(ranks < size, 1.0, -1.0) if size > 1 else 2 * np.eye(n_features) - 1
        # Fourth powers of the overlaps punish one near copy more than many faint likenesses.
        likeness = np.square(np.square(candidates @ signs[:k].T)).sum(axis=1)
        signs[k] = candidates[likeness.argmin()]
    _, first = np.unique(signs * signs[:, :1], axis=0, return_index=True)
    return signs[np.sort(first)]


def _covariances(signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariances of v(S) - v(not S), among coalitions and with the Shapley values.

    They are those of a random game whose interactions of order k have variance ``decay**k``.
    """
    n_features = signs.shape[1]
    decay = min(INTERACTION_STRENGTH / n_features, MAX_DECAY)
    n_opposed = np.arange(n_features + 1)  # the features on which two coalitions differ

    def product(strength: Any, n_factors: int) -> np.ndarray:
        return (1 + strength) ** (n_factors - n_opposed) * (1 - strength) ** n_opposed

    distance = ((n_features - signs @ signs.T) / 2).astype(int)
    odd_orders = (product(decay, n_features) - product(-decay, n_features)) / 2
    # An interaction of order k gives each member 1/k, which is an integral over the strength.
    # The integrand is a polynomial, for which this many Gauss-Legendre nodes are exact.
    nodes, weights = np.polynomial.legendre.leggauss(n_features // 2 + 1)
    strengths = decay * (nodes[:, None] + 1) / 2
    others = product(strengths, n_features - 1) + product(-strengths, n_features - 1)
    hidden = signs < 0
    with_values = signs * (weights @ others * decay / 4)[hidden.sum(axis=1)[:, None] - hidden]
    return odd_orders[distance], with_values


@lru_cache(maxsize=8)
def regression_weights(n_features: int, n_pairs: int) -> tuple[np.ndarray, np.ndarray]:
    """Return coalitions, the full one first, and the weights of v(S) - v(not S) in each value.

    The weights have the least expected error among those that are exact for additive games and,
    once the features are shuffled, unbiased for every game.
    """
    signs = _spread_coalitions(n_features, n_pairs)
    among, with_values = _covariances(signs)
    system = np.block([[among, signs], [signs.T, np.zeros((n_features, n_features))]])
    inverse = np.linalg.inv(system)[: len(signs)]
    weights = inverse @ np.vstack([with_values, np.eye(n_features)])

    # Without bias, each size of coalition has the total weight that Eq. 1 gives it.
    size = (signs > 0).sum(axis=1)
    sizes = np.arange(1, n_features // 2 + 1)
    centred = signs - signs.mean(axis=1, keepdims=True)
    of_size = (size == sizes[:, None]).astype(float)
    shortfall = np.where(2 * sizes == n_features, 1, 2) - of_size @ (centred * weights).sum(axis=1)
    free = inverse[:, : len(signs)]
    effect = of_size @ (free * (centred @ centred.T)) @ of_size.T
    weights += free @ (centred * (np.linalg.lstsq(effect, shortfall, 1e-10)[0] @ of_size)[:, None])
    weights += ((size == n_features) - weights.sum(axis=1))[:, None] / n_features  # rounding only
    return signs > 0, weights


def play_shuffled(
    play: Play, design: Design, index: np.ndarray, replicates: np.ndarray, coalitions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Deal the features to the places of some coalitions anew in each replicate, and draw v(S).

    Returns each feature's place, and the draws of ``Play.shuffled``. The first axis of both runs
    over the rows and, within a row, over its replicates.
    """
    n_noise = play.n_noise
    noise = design.noise(play.keys[index], replicates, 1, n_noise + coalitions.shape[1])
    noise = noise.reshape(len(index) * len(replicates), 1, -1)
    role = noise[:, 0, n_noise:].argsort(axis=1)
    case = index.repeat(len(replicates))
    return role, play.shuffled(case, coalitions, role, noise[..., :n_noise])


class RegressionSolver:
    """Play one well-spread set of coalitions and their complements, shuffled for each replicate.

    A feature without influence gets noise here, so this serves only models that read them all.
    """

    name = "regression"

    def __init__(self, n_features: int, n_pairs: int, design: Design):
        self.design = design
        coalitions, self.weights = regression_weights(n_features, n_pairs)
        self.signs = np.where(coalitions, 1.0, -1.0)
        self.played = np.vstack([coalitions[1:], ~coalitions])
        self.unit_cost = len(self.played)

    def estimate(
        self, play: Play, index: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each replicate's estimate of the values, and a guess at their variance."""
        n_pairs, n_features = self.weights.shape
        role, played = play_shuffled(play, self.design, index, replicates, self.played)
        full = play.full[index.repeat(len(replicates)), None]
        by_coalition = np.concatenate([full, played], axis=1)
        contrasts = by_coalition[:, :n_pairs] - by_coalition[:, n_pairs:]
        by_role = self.weights.T @ contrasts
        estimates = np.take_along_axis(by_role, role[..., None], axis=1)
        # Only what is not additive in a game causes error.
        guesses = ((contrasts - self.signs @ by_role) ** 2).sum(axis=1) * (self.weights**2).mean()
        shape = (len(index), len(replicates))
        return estimates.reshape(*shape, n_features, -1), guesses.reshape(*shape, 1, -1)
