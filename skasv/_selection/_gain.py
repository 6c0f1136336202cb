"""What more features gain, by the model's own account and by the held-out outcomes.

A handful of positives cannot tell a real signal from none, and a model credits any noise that it
has fitted. So the model's claim serves as the prior, and the outcomes correct it as far as their
noise allows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from ._held_out import HeldOut, Sample

# A real gain is taken to lie between none and twice the claim, with 95% probability.
CLAIM_SPREAD = 0.5
# The prior can be wrong, so it moves an observed gain by at most this many standard errors
# (limited translation; Efron and Morris, 1971).
MOST_SHIFT = 3.0


@dataclass(frozen=True)
class Gain:
    """``claimed`` is the gain if the model is right, and ``observed`` that on the real outcomes.

    ``noise`` is the standard error of ``observed``.
    """

    claimed: float
    observed: float
    noise: float

    @property
    def believed(self) -> float:
        """The posterior mean, at even prior odds that the gain is zero or near the claim.

        This is the spike-and-slab prior of Mitchell and Beauchamp (1988), with a normal slab.
        """
        if not self.noise:
            return self.observed
        claimed = self.claimed / self.noise
        observed = self.observed / self.noise
        variance = 1 + (CLAIM_SPREAD * claimed) ** 2
        log_odds = norm.logpdf(observed, claimed, np.sqrt(variance)) - norm.logpdf(observed)
        if_real = observed + (claimed - observed) / variance
        mean = expit(log_odds) * if_real
        return float(np.clip(mean, observed - MOST_SHIFT, observed + MOST_SHIFT) * self.noise)


def measure_gain(held: HeldOut, sample: Sample, before: np.ndarray, after: np.ndarray) -> Gain:
    """Return the covariance with the outcomes that v(S) gains from ``before`` to ``after``.

    For a classifier that covariance is A_f(S) - A_f(none). For a calibrated model it also equals
    the fall in squared distance from the full prediction, which needs no outcomes: that is the
    claim. The rest is the covariance with the model's residuals.
    """
    rows = sample.rows
    weights = sample.weights
    closer = squared_distance(held.full[rows], before) - squared_distance(held.full[rows], after)
    change = after.mean(axis=0) - before.mean(axis=0)
    change -= weights @ change
    surprises = ((held.truth - held.expected)[rows] * change).sum(axis=1)
    return Gain(
        claimed=held.claimed_slope * (weights @ closer),
        observed=held.slope * (weights @ closer) + weights @ surprises,
        noise=_noise(held, sample, change, surprises),
    )


def auc_gain(held: HeldOut, sample: Sample, before: np.ndarray, after: np.ndarray) -> Gain:
    """Return the area under the ROC curve that v(S) gains, as a mean over the classes.

    That area is a half plus the covariance of a class with the ranks, over the class's variance.
    """
    rows = sample.rows
    weights = sample.weights
    shares = held.weights @ held.truth
    change = _ranks(after, weights) - _ranks(before, weights)
    spreads = shares * (1 - shares) * len(shares)
    change = np.divide(change, spreads, out=np.zeros(change.shape), where=spreads > 0)
    chances = class_chances(held.expected[rows])
    surprises = ((held.truth[rows] - chances) * change).sum(axis=1)
    claimed = weights @ (chances * change).sum(axis=1)
    return Gain(claimed, claimed + weights @ surprises, _noise(held, sample, change, surprises))


def _ranks(halves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the share of the rows that lie below each, less a half. Ties share their rank."""
    ranks = []
    for outputs in halves.mean(axis=0).T:
        level = np.unique(outputs, return_inverse=True)[1]
        shares = np.bincount(level, weights)
        ranks.append((np.cumsum(shares) - shares / 2)[level] - 0.5)
    return np.column_stack(ranks)


def _noise(held: HeldOut, sample: Sample, change: np.ndarray, surprises: np.ndarray) -> float:
    """Return the standard error of the mean of ``surprises``, the residuals times ``change``."""
    rows = sample.rows
    weights = sample.weights
    # Rows of one group err together. With few positives the residuals seen understate the noise,
    # so it is never taken to be less than what the model expects.
    by_group = np.bincount(held.row_groups[rows], weights * (surprises - weights @ surprises))
    foreseen = 0.0
    if held.is_classifier:
        chances = class_chances(held.expected[rows])
        spread = (chances * change**2).sum(axis=1) - (chances * change).sum(axis=1) ** 2
        foreseen = weights @ spread / held.n_effective
    return float(np.sqrt(np.maximum(by_group @ by_group, foreseen)))


def squared_distance(target: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """Return each row's squared distance to v(S). Two independent estimates leave no bias."""
    return ((target - halves[0]) * (target - halves[1])).sum(axis=1)


def class_chances(expected: np.ndarray) -> np.ndarray:
    """Turn a linear prediction of the classes into probabilities."""
    chances = expected.clip(0)
    return chances / chances.sum(axis=1, keepdims=True)
