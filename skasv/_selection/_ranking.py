"""Order features greedily by what each adds to those before it (Sec. 4.4).

Each step has two rounds, since most comparisons are clear after a few evaluations of the model.
The candidates are screened on a small sample of the held-out rows. The best few, the finalists,
are then compared on a larger one: by the scorer if there is one, and otherwise by their gains.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ._gain import Gain, auc_gain, measure_gain, squared_distance
from ._held_out import MAX_DRAWS, HeldOut, Sample, draws_for
from ._scorer import Scorer, scored_gain

SCREENING_ROWS = 2**8
SCREENING_EVALS = 2**10  # of the model, for each candidate
# On nine real tables, more finalists or a third round chose no better features.
N_FINALISTS = 4
FINAL_ROWS = 2**10
FINAL_EVALS = 2**13
# The screening does not know what a scorer values, so a scorer sees more finalists. It has only
# the outcomes to go by, so it also sees more rows.
N_SCORED_FINALISTS = 6
SCORED_ROWS = 2**11
NEGLIGIBLE = 0.003  # of the whole gain: a third of the least that the default cut gives up
# Gains seldom grow as the chain does, so on a wide table a step screens only the most promising
# candidates (lazy greedy; Minoux, 1978). They do grow where features interact, so all are screened
# whenever the chain has become REFRESH_GROWTH times as long.
N_PROMISING = 16
REFRESH_GROWTH = 1.5


def build_chain(
    held: HeldOut, before: np.ndarray, scoring: Callable[..., Any] | None, verbose: int
) -> list[int]:
    """Return the features in order. ``before[i, j]`` says that i must precede j."""
    search = _Search(held, len(before), scoring)
    chain: list[int] = []
    for _ in tqdm(range(len(before)), desc="Selecting", unit="feature", disable=not verbose):
        hidden = ~search.known
        awaits_ancestor = before[hidden].any(axis=0)
        chain.append(search.choose(np.flatnonzero(hidden & ~awaits_ancestor)))
        search.known[chain[-1]] = True
    return chain


class _Search:
    """The features chosen so far, and the gain of every other one when it was last screened."""

    def __init__(self, held: HeldOut, n_features: int, scoring: Callable[..., Any] | None):
        self.held = held
        self.scorer = scoring and Scorer(scoring, held, held.sample(SCORED_ROWS))
        self.known = np.zeros(n_features, dtype=bool)
        self.gains = np.full(n_features, np.inf)
        self.next_refresh = 0.0
        self.left_to_gain = held.slope * held.output_variance  # by the model's own account
        self.negligible = NEGLIGIBLE * self.left_to_gain

    def choose(self, candidates: np.ndarray) -> int:
        """Return the best candidate. Once nothing is left to gain, the last screening decides."""
        if len(candidates) == 1 or self.left_to_gain <= self.negligible:
            return int(self._ranked(candidates)[0])
        self._screen(candidates)
        ranked = self._ranked(candidates)
        if self.scorer:
            return int(ranked[self._best_by_score(self.scorer, ranked[:N_SCORED_FINALISTS])])
        return int(ranked[self._best_by_gain(ranked[:N_FINALISTS])])

    def _ranked(self, features: np.ndarray) -> np.ndarray:
        return features[np.argsort(-self.gains[features], kind="stable")]

    def _values(self, candidates: np.ndarray, sample: Sample, n_evals: int) -> Iterator[np.ndarray]:
        """Yield v(S) for the features chosen so far, and then with each candidate added."""
        extended = self.known | (candidates[:, None] == np.arange(len(self.known)))
        n_draws = draws_for(n_evals, len(sample.rows))
        return self.held.values(sample, np.vstack([self.known, extended]), n_draws, salt=0)

    def _screen(self, candidates: np.ndarray) -> None:
        """Update the candidates' gains, until the leader is one that is up to date."""
        n_chosen = self.known.sum()
        n_at_once = N_PROMISING
        if n_chosen >= self.next_refresh:
            self.next_refresh = REFRESH_GROWTH * n_chosen
            n_at_once = len(candidates)

        held = self.held
        sample = held.sample(SCREENING_ROWS)
        stale = candidates
        while self._ranked(candidates)[0] in stale:
            promising, stale = np.split(self._ranked(stale), [n_at_once])
            values = self._values(promising, sample, SCREENING_EVALS)
            current = next(values)
            for feature, extended in zip(promising, values, strict=True):
                self.gains[feature] = measure_gain(held, sample, current, extended).believed
            if self.gains[candidates].max() <= self.negligible:
                break
        distances = squared_distance(held.full[sample.rows], current)
        self.left_to_gain = held.slope * sample.weights @ distances

    def _best_by_gain(self, finalists: np.ndarray) -> int:
        """Return the place of the finalist that gains most.

        For a classifier, accuracy and AUC count equally, each as a share of its whole gain.
        Accuracy alone favours a few rows of near certainty over a risk that many rows share. AUC
        alone overlooks what sharpens the predictions of rows that are in the right order already.
        """
        held = self.held
        sample = held.sample(FINAL_ROWS)
        current, *extended = self._values(finalists, sample, FINAL_EVALS)
        gains = [measure_gain(held, sample, current, values) for values in extended]
        if not held.is_classifier:
            return int(np.argmax([gain.believed for gain in gains]))

        none, full = held.exact(sample)
        accuracy = np.array([_less_harm(held, gain) for gain in gains])
        auc = np.array([auc_gain(held, sample, current, values).believed for values in extended])
        accuracy /= _size(measure_gain(held, sample, none, full))
        auc /= _size(auc_gain(held, sample, none, full))
        return int(np.argmax(accuracy + auc))

    def _best_by_score(self, scorer: Scorer, finalists: np.ndarray) -> int:
        """Return the place of the highest scorer, unless its lead over the first looks like luck.

        A tie, as in accuracy with a rare class, also goes to the first.
        """
        current, *extended = self._values(finalists, scorer.sample, MAX_DRAWS * SCORED_ROWS)
        best = int(np.argmax([scorer(values) for values in extended]))
        if best == 0:
            return 0
        start = scorer.with_replicates(current)
        of_first = scored_gain(start, scorer.with_replicates(extended[0]))
        of_best = scored_gain(start, scorer.with_replicates(extended[best]))
        return best if of_best.believed > of_first.believed else 0


def _less_harm(held: HeldOut, gain: Gain) -> float:
    """Return a gain, less the harm of moving the outputs where the outcomes do not follow.

    A squared error counts that harm too. With it, noise that the model has fitted comes after a
    copy of a chosen feature, which does nothing.
    """
    if not held.claimed_slope:
        return gain.believed
    moved = gain.claimed * held.slope / held.claimed_slope
    return gain.believed - max(moved - gain.believed, 0)


def _size(whole: Gain) -> float:
    """Return the gain of all the features, as a positive unit for that of one."""
    return max(whole.observed, whole.noise) or 1.0
