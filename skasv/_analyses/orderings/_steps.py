"""Choose each feature's least and greatest step v(S + i) - v(S), and estimate those two.

A *contest* is one row, feature, target and side: the low end, or the high end. Arrays over contests
have the leading shape (n_rows, n_features, n_targets, 2). A *candidate* is a coalition S that the
feature can join. Its *score* is its step, negated on the low side, so the highest score wins.

The highest of many noisy scores is too high. So the winners are chosen with one set of draws, and
estimated with another. That estimate is right for the winner, which may fall short of the true
best. How far is judged by choosing again with halves of the draws.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import hadamard

from ..._games._evaluation import coalition_values
from ..._games._protocol import Game, Play, background_weights, draws_empty
from ..._solvers import mean_of_replicates
from ..._solvers._budget import DEFAULT_ORDERS
from ..._solvers._designs import MIN_UNITS_FOR_ERROR
from ..._utils._noise import background_noise, balanced_uniforms, derive
from ..._utils._rounding import without_rounding
from ...ordering._lattice import Lattice

SIDES = np.array([-1.0, 1.0])
N_ROUGH_REPLICATES = 8  # of the draws that only choose
FEWEST_DRAWS = 2 * N_ROUGH_REPLICATES  # a mirrored pair in each


class Draws(NamedTuple):
    """Noise of shape (n_rows, n_replicates, n_draws, n_noise), for all of a row's coalitions.

    If there are ``weights``, the only replicate holds every possible draw, and its mean is exact.
    """

    noise: np.ndarray
    weights: np.ndarray | None


class Winners(NamedTuple):
    """Each contest's best candidate as a mask, its score, and its likely ``shortfall``.

    ``narrowing`` (n_rows, n_pairs, n_targets) is the share of the bounds' total width that would
    go if a pair were ordered, on average over its two directions.
    """

    masks: np.ndarray
    scores: np.ndarray
    shortfall: np.ndarray
    narrowing: np.ndarray
    is_exact: bool


@dataclass
class Steps:
    """Evaluates steps for the rows of one play. ``n_rounds`` counts the sets of draws so far."""

    game: Game
    play: Play
    n_rounds: int = 0

    def new_draws(self, budget: float, n_replicates: int = N_ROUGH_REPLICATES) -> Draws:
        """Return about ``budget`` draws for each coalition, or fewer if those are exact."""
        keys = self.play.keys
        n_noise = self.play.n_noise
        n_draws = max(int(budget), 2 * n_replicates)
        if (weights := background_weights(self.game, n_draws)) is not None:
            shape = len(keys), 1, len(weights), n_noise
            return Draws(np.broadcast_to(background_noise(weights)[:, None], shape), weights)
        self.n_rounds += 1
        # Inverted keys, so that no round shares its noise with the row's ordinary explanation.
        keys = derive(derive(~keys, self.n_rounds)[:, None], np.arange(n_replicates))
        n_pairs = min(n_draws, DEFAULT_ORDERS) // (2 * n_replicates)
        return Draws(balanced_uniforms(keys, 2 * n_pairs, n_noise), None)

    def values(self, masks: np.ndarray, draws: Draws, row: np.ndarray | None = None) -> np.ndarray:
        """Return each replicate's estimate of v(S), for every row or for the given ones."""
        return coalition_values(
            self.play,
            masks,
            draws.noise,
            index=row,
            weights=draws.weights,
            draw_empty=draws_empty(self.game),
        )

    def scores(self, candidates: np.ndarray, draws: Draws) -> np.ndarray:
        """Score masks of shape (*contests, n_candidates, n_features), once for each replicate."""
        row, feature, target, side, _ = np.indices(candidates.shape[:-1]).reshape(5, -1)
        without = candidates.reshape(len(row), -1)
        masks = np.vstack([without, without | (feature[:, None] == np.arange(without.shape[1]))])
        row = np.tile(row, 2)
        # Many contests want the same coalition. Sorted by mask, a batch also holds few masks.
        wanted = np.c_[np.packbits(masks, axis=1), row.astype(">u4")[:, None].view(np.uint8)]
        as_bytes = np.ascontiguousarray(wanted).view(f"V{wanted.shape[1]}").ravel()
        _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
        values = self.values(masks[first], draws, row[first])[copy_of, :, np.tile(target, 2)]
        start, end = np.split(values, 2)
        sizes = without_rounding(end - start, np.abs(end))
        return (sizes * SIDES[side, None]).reshape(*candidates.shape[:-1], -1)


def choose(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the place of the best candidate, its mean score, and its root mean square shortfall.

    ``scores`` has shape (..., n_candidates, n_replicates). The mean of half of the replicates is as
    far from the mean of all as that is from the truth. So the winner falls short of the true best
    by about as much as a half's winner does here (balanced half-samples; McCarthy, 1969).
    """
    means = scores.mean(axis=-1)
    best = means.max(axis=-1)
    if scores.shape[-1] == 1:
        return means.argmax(axis=-1), best, np.zeros_like(best)
    signs = hadamard(scores.shape[-1])[:, 1:]
    halves_winners = (scores @ np.hstack([signs > 0, signs < 0])).argmax(axis=-2)
    shortfalls = best[..., None] - np.take_along_axis(means, halves_winners, axis=-1)
    return means.argmax(axis=-1), best, np.sqrt((shortfalls**2).mean(axis=-1))


def try_every_step(lattice: Lattice, pairs: np.ndarray, budget: float, steps: Steps) -> Winners:
    """Estimate every valid coalition with the same draws, and choose among all the steps."""
    draws = steps.new_draws(budget / len(lattice.coalitions))
    values = steps.values(lattice.coalitions[:, None], draws)
    values = values.transpose(1, 3, 0, 2)  # row, target, coalition, replicate

    by_feature = []
    total_width = 0.0
    narrowing = 0.0
    for feature in range(lattice.coalitions.shape[1]):
        adds_it = lattice.feature == feature
        candidates = lattice.coalitions[lattice.source[adds_it]]
        end = values[:, :, lattice.target[adds_it]]
        sizes = without_rounding(end - values[:, :, lattice.source[adds_it]], np.abs(end))
        winner, score, shortfall = choose(sizes[:, :, None] * SIDES[:, None, None])
        by_feature.append((candidates[winner], score, shortfall))
        total_width = total_width + score.sum(axis=-1)
        narrowing = narrowing + _narrowing(feature, candidates, sizes.mean(axis=3), pairs)
    masks, scores, shortfall = (
        np.stack(arrays, axis=1) for arrays in zip(*by_feature, strict=True)
    )
    shares = (narrowing / np.maximum(total_width, 1e-300)).swapaxes(0, 1)
    return Winners(masks, scores, shortfall, shares, is_exact=draws.weights is not None)


def _narrowing(
    feature: int, candidates: np.ndarray, sizes: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Return how much of the range of a feature's steps goes with those that a pair rules out."""
    turn = 2 * ~candidates.T  # 0 for those before the feature, 1 for itself and 2 for those after
    turn[feature] = 1
    width = np.ptp(sizes, axis=2)
    lost = np.zeros((len(pairs), *width.shape))
    for k, (i, j) in enumerate(pairs):
        for allowed in (turn[i] <= turn[j], turn[j] <= turn[i]):
            if allowed.any() and not allowed.all():
                lost[k] += (width - np.ptp(sizes[:, :, allowed], axis=2)) / 2
    return lost


def estimate_winners(
    steps: Steps, winners: Winners, budget: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each contest's end and its standard error, from new draws unless it is exact already.

    ``budget`` is for each coalition.
    """
    if winners.is_exact:
        return winners.scores * SIDES, winners.shortfall
    draws = steps.new_draws(budget, MIN_UNITS_FOR_ERROR)
    scores, noise = mean_of_replicates(
        steps.scores(winners.masks[..., None, :], draws)[..., 0, :], -1
    )
    if draws.weights is not None:
        noise = np.zeros_like(scores)
    # A shortfall is never negative, and is often zero. Its mean is about half its typical size.
    return (scores + winners.shortfall / 2) * SIDES, np.hypot(noise, winners.shortfall)
