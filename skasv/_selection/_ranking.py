"""Order features greedily by what each adds to those before it (Sec. 4.4).

Most comparisons are clear after a few evaluations of the model. So all candidates start on a
small sample, and only those near the lead go on to larger ones (successive halving).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ._gain import measure_gain, ranking_gain, squared_distance
from ._held_out import HeldOut
from ._scorer import Scorer, scored_gain

# The model evaluations for each candidate in each round, and the most candidates in that round.
# Each round halves the noise of the one before.
ROUNDS = ((2**10, None), (2**12, 6), (2**14, 3))
CLEAR_LEAD = 2.0  # standard errors by which a candidate must trail to leave the race
NEGLIGIBLE = 0.003  # of the whole gain: a third of the least that the default cut gives up
# Gains seldom grow as the chain does, so on a wide table a step measures again only the most
# promising candidates (lazy greedy; Minoux, 1978). They do grow where features interact, so all
# are measured whenever the chain has become this many times as long.
N_PROMISING, REFRESH_GROWTH = 16, 1.5
# A scorer sees the mean of the draws, whose noise lowers any score, so it needs more of them.
SCORER_ROWS, SCORER_DRAWS, SCORER_FINALISTS = 2**11, 16, 6
RANKING_ROWS, RANKING_EVALS = 2**10, 2**13  # for each finalist of a classifier
MIN_DRAWS = 4  # two halves, each a mirrored pair
MAX_DRAWS = 16  # beyond this, the noise of the draws is far below that of the rows


def draws_for(evals: int, n_rows: int, least: int = MIN_DRAWS) -> int:
    """Share a budget among the rows, as a power of two, which Sobol points need for balance."""
    return 2 ** int(np.log2(np.clip(evals / n_rows, least, max(least, MAX_DRAWS))))


def build_chain(
    held: HeldOut, before: np.ndarray, scoring: Callable[..., Any] | None, verbose: int
) -> list[int]:
    """Return the features in order. ``before[i, j]`` says that i must precede j."""
    search = _Search(held, len(before), scoring)
    chain: list[int] = []
    for _ in tqdm(range(len(before)), desc="Selecting", unit="feature", disable=not verbose):
        hidden = ~search.known
        chain.append(search.choose(np.flatnonzero(hidden & ~before[hidden].any(axis=0))))
        search.known[chain[-1]] = True
    return chain


class _Search:
    """The features chosen so far, and the gain of every other one when it was last measured."""

    def __init__(self, held: HeldOut, n_features: int, scoring: Callable[..., Any] | None):
        self.held = held
        self.scorer = scoring and Scorer(scoring, held, held.sample(SCORER_ROWS))
        self.known = np.zeros(n_features, dtype=bool)
        self.gains = np.full(n_features, np.inf)
        self.errors = np.zeros(n_features)
        self.next_refresh = 0.0
        self.left = held.slope * held.output_variance  # what the model claims is still to gain
        self.negligible = NEGLIGIBLE * self.left

    def choose(self, free: np.ndarray) -> int:
        """Return the best of the free features."""
        if len(free) > 1 and self.left > self.negligible:
            self._screen(free)
            if self.scorer:
                return self._best_scored(self.scorer, self._ranked(free)[:SCORER_FINALISTS])
            if self.held.is_classifier:
                return self._best_for_classes(self._ranked(free)[:SCORER_FINALISTS])
            for evals, most in ROUNDS[1:]:
                close = self._contenders(self._ranked(free)[:most])
                if len(close) < 2:
                    break
                self._measure(free := close, evals)
                if evals >= MAX_DRAWS * len(self.held):  # a later round would measure the same
                    break
        return int(self._ranked(free)[0])

    def _ranked(self, features: np.ndarray) -> np.ndarray:
        return features[np.argsort(-self.gains[features], kind="stable")]

    def _screen(self, free: np.ndarray) -> None:
        """Measure candidates on a small sample, until the leader is one that was just measured."""
        evals, step = ROUNDS[0][0], self.known.sum()
        if step >= self.next_refresh:
            self.next_refresh = REFRESH_GROWTH * step
            return self._measure(free, evals)
        stale = free
        while self._ranked(free)[0] in stale:
            promising, stale = np.split(self._ranked(stale), [N_PROMISING])
            self._measure(promising, evals)
            if self.gains[free].max() <= self.negligible:
                break

    def _contenders(self, ranked: np.ndarray) -> np.ndarray:
        """Keep the leader, and those that might yet beat it by enough to matter."""
        gains, errors = self.gains[ranked], self.errors[ranked]
        at_best = gains - gains[0] + CLEAR_LEAD * np.hypot(errors, errors[0])
        return ranked[(at_best > self.negligible) | (ranked == ranked[0])]

    def _grown(self, candidates: np.ndarray) -> np.ndarray:
        return self.known | (candidates[:, None] == np.arange(len(self.known)))

    def _measure(self, candidates: np.ndarray, evals: int) -> None:
        held, sample = self.held, self.held.sample(evals // MIN_DRAWS)
        coalitions = np.vstack([self.known, self._grown(candidates)])
        values = held.values(sample, coalitions, draws_for(evals, len(sample.rows)), salt=0)
        now, full, weights = next(values), held.full[sample.rows], sample.weights
        distance = squared_distance(full, now)
        # The outcomes' noise can change a comparison only as far as there are more rows to see.
        unseen = np.sqrt(1 - len(sample.rows) / len(held))
        for feature, grown in zip(candidates, values, strict=True):
            gain = measure_gain(held, sample, now, grown)
            claims = held.claimed_slope * (distance - squared_distance(full, grown))
            claim_error = np.linalg.norm(weights * (claims - gain.claimed))
            self.gains[feature] = gain.believed
            self.errors[feature] = np.hypot(claim_error, unseen * min(gain.noise, gain.claimed))
        self.left = held.slope * weights @ distance

    def _best_for_classes(self, finalists: np.ndarray) -> int:
        """Return the feature that adds most to accuracy and to AUC, each as a share of its whole.

        Accuracy alone favours a few rows of near certainty over a risk that many rows share. AUC
        alone overlooks what sharpens the predictions of rows that are in the right order already.
        """
        held, sample = self.held, self.held.sample(RANKING_ROWS)
        coalitions = np.vstack([self.known, self._grown(finalists)])
        n_draws = draws_for(RANKING_EVALS, len(sample.rows))
        now, *grown = held.values(sample, coalitions, n_draws, salt=0)
        none, full = held.exact(sample)
        shares = np.zeros(len(finalists))
        for measure in (measure_gain, ranking_gain):
            gains = [measure(held, sample, now, values) for values in grown]
            believed = np.array([gain.believed for gain in gains])
            if measure is measure_gain and held.claimed_slope:
                # As in a squared error, what moves the outputs and not the outcomes does harm. So
                # noise that the model has fitted comes after a copy, which does nothing.
                moved = np.array([gain.claimed for gain in gains]) * held.slope / held.claimed_slope
                believed -= (moved - believed).clip(0)
            whole = measure(held, sample, none, full)
            shares += believed / (max(whole.observed, whole.noise) or 1.0)
        return int(finalists[np.argmax(shares)])

    def _best_scored(self, scorer: Scorer, finalists: np.ndarray) -> int:
        """Return the highest scorer, unless its lead over the first finalist looks like luck.

        A tie, as in accuracy with a rare class, also goes to the first.
        """
        coalitions = np.vstack([self.known, self._grown(finalists)])
        now, *grown = self.held.values(scorer.sample, coalitions, SCORER_DRAWS, salt=0)
        best = int(np.argmax([scorer(values) for values in grown]))
        if best:
            start, *ends = (scorer.with_replicates(v) for v in (now, grown[0], grown[best]))
            first, highest = (scored_gain(start, end).believed for end in ends)
            best = best if highest > first else 0
        return int(finalists[best])
