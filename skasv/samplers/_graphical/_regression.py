"""A column as a regression on its parents.

Multinomial logits, the *gate*, choose one of the column's labels or else an amount. An amount comes
from a location-scale model: a mean, plus a spread times a residual of whatever shape training
showed. The logits, the mean and the spread are each an additive function of the parents.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import betaln, chdtri, log_softmax, softmax

from ._additive import Additive, Corner, Design, candidate_terms
from ._columns import GraphColumn
from ._detail import with_detail

MAX_LABELS = 32  # each costs a logit in every draw; a table serves columns with more
N_QUANTILES = 256  # of the residuals
N_SIMULATED = 2**16  # draws that match the regression's overall distribution to the column's
LEAST_SPREAD = 0.15  # of the mean spread, since a sum of effects can fall below zero
LONGEST_STEP = 4.0  # of a logit, which takes even odds to 98%
LEVEL = 0.01  # of the test that prefers the data's own shape to a smooth one
TAILS = (3.0, 6.0, 15.0, 100.0)  # degrees of freedom of the density that weighs known amounts


@dataclass(frozen=True)
class Amounts:
    """An amount on its ``scale`` is the mean, plus the spread times a random residual.

    A draw is the training amount between whose ``edges`` it falls. Where amounts repeat, they
    give each its own share of all draws, so heaps at round numbers stay heaps.
    """

    scale: np.ndarray
    mean: Additive
    spread: Additive
    residuals: np.ndarray
    edges: np.ndarray
    tail: float
    width: float


@dataclass(frozen=True)
class Regression:
    """``gate`` chooses among the labels and, last, an amount. ``scores`` are as for a table."""

    gate: Additive | None
    amounts: Amounts | None
    scores: np.ndarray

    @property
    def functions(self) -> list[Additive]:
        amounts = [self.amounts.mean, self.amounts.spread] if self.amounts else []
        return [self.gate, *amounts] if self.gate else amounts

    @property
    def parents(self) -> list[int]:
        return sorted({k for part in self.functions for term in part.terms for k in term})

    @property
    def work(self) -> int:
        """About how many entries one draw reads."""
        return sum(
            len(part.intercept) * (4 + sum(2 ** len(term) for term in part.terms))
            for part in self.functions
        )


def fit_regression(
    columns: list[GraphColumn],
    k: int,
    parents: list[int],
    corners: list[Corner],
    weights: np.ndarray,
    row_groups: np.ndarray,
) -> Regression | None:
    """Regress column ``k`` on its ``parents``, unless it has too many labels for that."""
    column = columns[k]
    if column.n_labels > MAX_LABELS:
        return None
    terms = candidate_terms(columns, parents, corners)
    given = {parent: columns[parent] for parent in parents}
    gate = amounts = None
    scores = np.zeros(len(weights))
    freedom = 0.0
    if (n_outcomes := column.n_labels + bool(len(column.knots))) > 1:
        outcome = column.index.clip(max=column.n_labels)
        rows = np.arange(len(outcome))
        gate = Design(columns, terms, rows, weights).classify(outcome, n_outcomes)
        gate = with_detail(gate, given, rows, row_groups, partial(_of_logits, outcome, weights))
        scores += log_softmax(gate.fitted, axis=1)[rows, outcome]
        freedom += gate.freedom + n_outcomes - 1
    if len(column.knots):
        rows = np.flatnonzero(column.index >= column.n_labels)
        index = column.index[rows] - column.n_labels
        design = Design(columns, terms, rows, weights)

        def detailed(smooth: Additive, Y: np.ndarray) -> Additive:
            by_row = np.broadcast_to(weights[rows, None], Y.shape)
            return with_detail(
                smooth, given, rows, row_groups, lambda mean: ((Y - mean) * by_row, by_row)
            )

        scale = _choose_scale(column, design, index, detailed)
        mean = detailed(design.regress(scale[index]), scale[index, None])
        amounts, chances = _fit_amounts(column, design, index, scale, mean)
        scores[rows] += np.log(chances)
        freedom += mean.freedom + amounts.spread.freedom + column.classes[-1] - column.n_labels
    # Akaike's correction estimates what leaving rows out would cost.
    return Regression(gate, amounts, scores - freedom / weights.sum())


def _of_logits(
    outcome: np.ndarray, weights: np.ndarray, logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-likelihood's slopes and curvatures, for logits that all move at once."""
    chances = softmax(logits, axis=1)
    n_outcomes = logits.shape[1]
    slopes = (outcome[:, None] == np.arange(n_outcomes)) - chances
    # Newton's step would overshoot where an outcome seemed all but impossible.
    curvatures = np.maximum(chances * (1 - chances), np.abs(slopes) / LONGEST_STEP)
    return slopes * weights[:, None], curvatures * weights[:, None] * n_outcomes / (n_outcomes - 1)


def _fit_amounts(
    column: GraphColumn, design: Design, index: np.ndarray, scale: np.ndarray, mean: Additive
) -> tuple[Amounts, np.ndarray]:
    """Fit the rest, given the mean. Also return the chance of each row's own class of amounts."""
    weights = design.weights
    misses = scale[index] - mean.fitted[:, 0]
    misses *= np.sqrt(weights.sum() / max(weights.sum() - mean.freedom, weights.sum() / 2))
    usual = max(np.average(np.abs(misses), weights=weights), 1e-9)
    # A few huge misses would otherwise decide the spread.
    spread = design.regress(np.abs(misses / usual).clip(max=6), pairs=False)
    spreads = spread.fitted[:, 0].clip(LEAST_SPREAD)
    levels = (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES
    residuals = np.quantile(misses / spreads, levels, weights=weights, method="inverted_cdf")

    # Simulate the column from its own regression. The golden ratio spreads the residuals evenly.
    picks = np.arange(min(N_SIMULATED, 32 * len(index) + 1024)) + 0.5
    rows = np.searchsorted(np.cumsum(weights)[:-1], picks / len(picks) * weights.sum())
    noise = np.interp(picks * (np.sqrt(5) - 1) / 2 % 1, levels, residuals)
    simulated = np.sort(mean.fitted[rows, 0] + spreads[rows] * noise)

    # Edges halfway between the amounts just round a draw. Matched ones give each amount its share.
    mass = column.mass[column.n_labels :]
    halfway = scale[:-1] / 2 + scale[1:] / 2
    matched = np.interp(np.cumsum(mass)[:-1] / mass.sum(), picks / len(picks), simulated)
    classes = column.classes[column.n_labels :] - column.n_labels
    seen = np.bincount(classes, mass) / mass.sum()
    drawn = np.bincount(classes[np.searchsorted(halfway, simulated)], minlength=len(seen))
    edges = halfway + _share_to_match(seen, drawn, len(scale), weights) * (matched - halfway)

    bounds = np.r_[-np.inf, edges[np.diff(classes) > 0], np.inf]
    ends = (bounds[classes[index] + np.array([[0], [1]])] - mean.fitted[:, 0]) / spreads
    chances = np.diff(np.interp(ends, residuals, levels, 0, 1), axis=0)[0]
    # Residuals past the last quantile have no chance here, though they do occur.
    chances += (seen[classes[index]] - chances) / N_QUANTILES
    return Amounts(scale, mean, spread, residuals, edges, *_density(residuals)), chances


def _share_to_match(
    seen: np.ndarray, drawn: np.ndarray, n_amounts: int, weights: np.ndarray
) -> float:
    """Return how far to match the draws to the column's distribution, which copies its noise too.

    That pays if amounts repeat, or if the classes' frequencies differ by Pearson's test.
    """
    drawn = (drawn + 1) / (drawn + 1).sum()
    statistic = weights.sum() * ((seen - drawn) ** 2 / drawn).sum()
    misfit = 1 - chdtri(max(1, len(seen) - 1), LEVEL) / max(statistic, 1e-9)
    return float(max(misfit, (1 - n_amounts / len(weights)) ** 2))


def _density(residuals: np.ndarray) -> tuple[float, float]:
    """Return the degrees of freedom and the width of the Student's t that fits best."""
    tails = np.array(TAILS)[:, None]
    widths = np.full_like(tails, residuals.std() + 1e-9)
    for _ in range(10):  # expectation-maximisation
        weights = (tails + 1) / (tails + (residuals / widths) ** 2)
        widths = np.sqrt((weights * residuals**2).mean(axis=1, keepdims=True)) + 1e-9
    logs = (tails + 1) / 2 * np.log1p((residuals / widths) ** 2 / tails)
    best = (logs + np.log(widths * np.sqrt(tails)) + betaln(0.5, tails / 2)).sum(axis=1).argmin()
    return TAILS[best], float(widths[best, 0])


@np.errstate(all="ignore")
def _choose_scale(
    column: GraphColumn, design: Design, index: np.ndarray, detailed: Callable[..., Additive]
) -> np.ndarray:
    """Return the amounts, their logarithms or their normal scores, by likelihood (Box-Cox)."""
    x = column.amounts
    weights = design.weights
    normal_scores = np.interp(x, column.knots, column.knot_scores)
    shifted = (x - x[0]) + (x[1] - x[0])  # which is positive
    scales = np.array([x - x[len(x) // 2], np.log(x), np.log(shifted), normal_scores])
    usable = np.isfinite(scales).all(axis=1)
    n_parameters = np.array([0, 2, 3, len(column.knots)])[usable]
    scales = scales[usable] / scales[usable][:, index].std(axis=1, keepdims=True).clip(1e-300)

    Y = scales[:, index].T
    mean, products, squares = design.moments(Y)
    ridge = np.eye(len(design.gram)) * (0.1 + 10 * len(design.gram) / weights.sum())
    fitted = mean + design.cells @ np.linalg.solve(design.gram + ridge, products)
    # Without its detail, one value's large effect would pass for a long tail, and bend the scale.
    misses = Y - detailed(Additive(mean, {}, fitted, 0.0, {}), Y).fitted
    log_jacobian = np.log(np.gradient(scales, axis=1) / np.gradient(x))[:, index] @ weights
    likelihoods = log_jacobian - weights.sum() / 2 * np.log(weights @ misses**2 + 1e-9 * squares)
    return scales[np.nan_to_num(likelihoods - n_parameters, nan=-np.inf).argmax()]
