"""The score after each feature of a chain, and the default place to cut it.

The cut comes at the first prefix that leaves little to gain. What is left is measured directly, as
the gain from that prefix to all the features. That is far less noisy than either score.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ._gain import Gain, measure_gain, squared_distance
from ._held_out import MAX_DRAWS, MIN_DRAWS, HeldOut, Sample, draws_for
from ._scorer import Scorer, scored_gain

# The default cut gives up one standard error of gain (Breiman et al., 1984), within these shares
# of the whole. The lower is seldom worth a feature. The upper costs under 0.01 of an AUC, and
# stops a few noisy rows from excusing the loss of a real signal.
LEAST_GIVEN_UP = 0.01
MOST_GIVEN_UP = 0.04
# Model evaluations for the whole curve, and the least and most for one point. At the least, the
# noise of the draws near the cut is about a fifth of LEAST_GIVEN_UP.
CURVE_EVALS = 2**18
POINT_EVALS = (2**13, 2**15)


class Curve(NamedTuple):
    """The scores after 0, 1, ... features, and how many features the default cut keeps."""

    scores: np.ndarray
    n_enough: int


def measure_curve(held: HeldOut, chain: list[int], scoring: Callable[..., Any] | None) -> Curve:
    """Score every prefix of the chain, and find the first after which little is left to gain."""
    n_features = len(chain)
    n_evals = int(np.clip(CURVE_EVALS // n_features, *POINT_EVALS))
    sample = held.sample(n_evals // MIN_DRAWS)
    # A scorer sees the mean of the draws, whose noise lowers any score.
    n_draws = MAX_DRAWS if scoring else draws_for(n_evals, len(sample.rows))
    none, full = held.exact(sample)

    scorer = Scorer(scoring, held, sample) if scoring else None
    score = scorer or partial(_default_score, held, sample)
    is_enough = _cut_rule(held, sample, scorer)

    prefixes = np.argsort(chain) < np.arange(1, n_features)[:, None]
    scores = [score(none)]
    n_enough = n_features
    # Other noise than the search used, which would flatter its winners.
    for size, values in enumerate(held.values(sample, prefixes, n_draws, salt=1), 1):
        scores.append(score(values))
        if size < n_enough and is_enough(values):
            n_enough = size
    return Curve(np.array([*scores, score(full)]), n_enough)


def _cut_rule(held: HeldOut, sample: Sample, scorer: Scorer | None) -> Callable[[np.ndarray], bool]:
    """Return a function that tells whether v(S) leaves little to gain."""
    none, full = held.exact(sample)
    whole = measure_gain(held, sample, none, full)

    def by_default(values: np.ndarray) -> bool:
        return _is_little(measure_gain(held, sample, values, full), whole)

    if scorer is None:
        return by_default
    reached = scorer.with_replicates(full)
    whole_score = scored_gain(scorer.with_replicates(none), reached)
    if whole_score.believed <= whole_score.noise:  # as for accuracy, when a class is rare
        return by_default

    def by_score(values: np.ndarray) -> bool:
        left = scored_gain(scorer.with_replicates(values), reached)
        # A score too noisy to show the loss that is allowed may not drop features on its own,
        # unless it rises by more than that noise without them.
        is_sharp = left.noise + min(left.believed, 0) <= MOST_GIVEN_UP * whole_score.believed
        return _is_little(left, whole_score) and (is_sharp or by_default(values))

    return by_score


def _is_little(left: Gain, whole: Gain) -> bool:
    """Tell whether what is left is within its noise, or the shares that the cut may give up."""
    unit = max(whole.believed, 0)
    return bool(left.believed <= np.clip(left.noise, LEAST_GIVEN_UP * unit, MOST_GIVEN_UP * unit))


def _default_score(held: HeldOut, sample: Sample, halves: np.ndarray) -> float:
    """Return A_f(S) (Eq. 31), or for a regressor minus the squared error.

    The sample measures only the difference from the full model, which is scored on all rows.
    """
    truth = held.truth[sample.rows]
    full = held.full[sample.rows]
    weights = sample.weights
    if not held.is_classifier:
        added = squared_distance(truth, halves) - ((truth - full) ** 2).sum(axis=1)
        return -float(held.weights @ ((held.truth - held.full) ** 2).sum(axis=1) + weights @ added)
    lost = full - halves.mean(axis=0)
    if held.folds[0].game.marginal is None:
        # A conditional mean averages to the mean output. The chance difference between the two
        # would swamp the whole gain of a rare class.
        lost -= weights @ lost
    accuracy = held.weights @ (held.truth * held.full).sum(axis=1)
    return float(accuracy - weights @ (truth * lost).sum(axis=1))
