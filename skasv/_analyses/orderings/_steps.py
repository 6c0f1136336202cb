"""Draws of single steps v(S + i) - v(S), and a race among them for each feature's extremes.

A *contest* is one row, feature, target and side: its least step, or its greatest. Its candidates
are masks of shape (n_rows, n_features, n_targets, 2, n_candidates, n_features), and a candidate's
*score* is its step, negated on the low side, so that the highest score always wins.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from ..._games._protocol import Game, Play, background_weights
from ..._solvers._designs import MIN_UNITS_FOR_ERROR, Replicates
from ..._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from ..._utils._noise import background_noise, balanced_uniforms, derive

SIDES = np.array([-1.0, 1.0])
ROUNDING = 64 * np.finfo(float).eps  # of v(S); a mean of many equal draws gathers this much
MAX_DRAWS = 2048  # of one coalition in one round; more buy nothing that a user can see
N_ROUGH_REPLICATES = 8  # in the rounds that only choose
FEWEST_DRAWS = 2 * N_ROUGH_REPLICATES
ROUNDS = ((4, 0.3), (2, 0.25))  # the candidates that play on, and their share of the budget


class Shortlist(NamedTuple):
    """Candidates, their ``scores`` from ``n_draws``, and what would narrow the bounds.

    ``narrowing`` (n_rows, n_pairs, n_targets) is the share of the bounds' total width that would
    go if a pair were ordered, on average over its two directions.
    """

    candidates: np.ndarray
    scores: np.ndarray
    n_draws: int
    narrowing: np.ndarray


class Extremes(NamedTuple):
    """The least and greatest steps, and their errors, as (n_rows, n_features, n_targets, 2)."""

    values: np.ndarray
    std_errors: np.ndarray


@dataclass
class Steps:
    """Plays coalitions in rounds. Within a round, all of a row's coalitions get the same noise."""

    game: Game
    play: Play
    n_rounds: int = 0

    def draws_within(
        self, budget: float, n_coalitions: int, n_replicates: int = N_ROUGH_REPLICATES
    ) -> int:
        """Return each coalition's draws: all of a small background, or else whole replicates."""
        unit = 2 * n_replicates  # mirrored draws cancel much of each other's noise
        n_draws, weights = max(int(budget // n_coalitions), unit), background_weights(self.game)
        if weights is not None and len(weights) <= n_draws:
            return len(weights)
        return min(n_draws, MAX_DRAWS) // unit * unit

    def is_exact(self, n_draws: int) -> bool:
        weights = background_weights(self.game)
        return weights is not None and len(weights) == n_draws

    def new_noise(self, n_draws: int, n_replicates: int = N_ROUGH_REPLICATES) -> np.ndarray:
        """Return a new round's noise, of shape (n_rows, n_replicates, n_points, n_noise)."""
        keys, weights = self.play.keys, background_weights(self.game)
        if weights is not None and self.is_exact(n_draws):
            shape = len(keys), 1, n_draws, self.play.n_noise
            return np.broadcast_to(background_noise(weights)[:, None], shape)
        self.n_rounds += 1
        # Inverted keys, so that no round shares its noise with the row's ordinary explanation.
        keys = derive(derive(~keys, self.n_rounds)[:, None], np.arange(n_replicates))
        return balanced_uniforms(keys, n_draws // n_replicates, self.play.n_noise)

    def worth(self, row: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return v(S) of each row and mask, as (n, n_replicates, n_targets)."""
        play, (_, n_replicates, n_points, n_noise) = self.play, noise.shape
        is_full = np.asarray(known.all(axis=1))
        found = np.empty((len(row), n_replicates, play.full.shape[1]))
        found[:] = np.where(is_full[:, None], play.full[row], play.empty[row])[:, None]
        # Where draws leave an unread feature's step at exactly zero, v(none) must be drawn too.
        played = np.flatnonzero(~is_full & (known.any(axis=1) | (self.game.marginal is not None)))
        weights = background_weights(self.game) if n_replicates == 1 else None
        size = min(PIECE_EVALS, BATCH_CELLS // n_noise) // (n_replicates * n_points)
        for part in (played[part] for part in batches(len(played), size)):
            drawn = play.at(
                row[part], known[part], noise[row[part]].reshape(len(part), -1, n_noise)
            )
            drawn = drawn.reshape(len(part), n_replicates, n_points, -1)
            found[part] = np.average(drawn, axis=2, weights=weights)
        return found

    def scores(self, candidates: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the candidates' scores, with a last axis for the replicates."""
        row, feature, target, side, _ = np.indices(candidates.shape[:-1]).reshape(5, -1)
        before = candidates.reshape(len(row), -1)
        known = np.vstack([before, before | (feature[:, None] == np.arange(before.shape[1]))])
        row, target = np.tile(row, 2), np.tile(target, 2)
        # Many contests want the same coalition. Sorted by mask, a batch also holds few masks.
        wanted = np.c_[np.packbits(known, axis=1), row.astype(">u4")[:, None].view(np.uint8)]
        as_bytes = np.ascontiguousarray(wanted).view(f"V{wanted.shape[1]}").ravel()
        _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
        start, end = np.split(self.worth(row[first], known[first], noise)[copy_of, :, target], 2)
        sizes = np.where(np.abs(end - start) > ROUNDING * np.abs(end), end - start, 0)
        return (sizes * SIDES[side, None]).reshape(*candidates.shape[:-1], -1)


def race(steps: Steps, shortlist: Shortlist, budget: float, n_coalitions: int) -> Extremes:
    """Halve the candidates round by round, and then estimate the winners with new draws.

    The highest of many noisy scores is too high. A fresh estimate is right for the winner, but that
    may not be the true best. By how much it could fall short is added to its error.
    """
    candidates, first, n_first, _ = shortlist
    if steps.is_exact(n_first):
        return Extremes(first.max(axis=(4, 5)) * SIDES, np.zeros(first.shape[:4]))

    def play(places: np.ndarray, share: float, n_replicates: int) -> tuple[np.ndarray, int]:
        n_draws = steps.draws_within(
            share * budget, min(2 * places[0].size, n_coalitions), n_replicates
        )
        chosen = np.take_along_axis(candidates, places[..., None], axis=4)
        return steps.scores(chosen, steps.new_noise(n_draws, n_replicates)), n_draws

    # Those who play on have played the same rounds, so their sums can be compared.
    sums, history = first * n_first, []
    places, n_draws = np.argsort(-sums.sum(axis=5), axis=4, kind="stable"), n_first
    for n_kept, share in ROUNDS:
        history.append((places[..., n_kept:], sums / n_draws))
        places = places[..., :n_kept]
        scores, n_more = play(places, share, N_ROUGH_REPLICATES)
        own = np.take_along_axis(sums, places[..., None], axis=4) + scores * n_more
        np.put_along_axis(sums, places[..., None], own, axis=4)
        ranks = np.argsort(-own.sum(axis=5), axis=4, kind="stable")
        places, n_draws = np.take_along_axis(places, ranks, axis=4), n_draws + n_more
    winner = places[..., :1]
    history.append((places, sums / n_draws))
    shortfall = np.max([_shortfall(winner, *dropped) for dropped in history], axis=0)

    fresh = play(winner, 1 - sum(share for _, share in ROUNDS), MIN_UNITS_FOR_ERROR)[0][..., 0, :]
    values, noise = fresh[..., 0], np.zeros(shortfall.shape)
    if (n_replicates := fresh.shape[-1]) > 1:
        design = Replicates(n_replicates, None)
        values, noise = design.summarise(np.moveaxis(fresh, -1, 1), noise, steps.play.keys)
    return Extremes(values * SIDES, np.hypot(noise, shortfall))


def _shortfall(winner: np.ndarray, rivals: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the root mean square of what the likeliest rival truly has over the winner, if any.

    Its true lead is taken as normal, around the one that ``scores`` show.
    """
    theirs, own = (np.take_along_axis(scores, k[..., None], axis=4) for k in (rivals, winner))
    lead, error = (theirs - own).mean(axis=5), (theirs - own).std(axis=5, ddof=1)
    error = error / np.sqrt(scores.shape[5])
    z = np.divide(lead, error, out=np.full_like(lead, -40.0), where=error > 0)
    squares = (lead**2 + error**2) * norm.cdf(z) + lead * error * norm.pdf(z)
    return np.sqrt(squares.max(axis=4, initial=0))
