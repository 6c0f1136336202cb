"""A column as a regression on its parents: logits for labels, a mean and a spread for amounts."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import betaln, chdtri, log_softmax, ndtri, softmax

from ._additive import Additive, Corner, Design, candidate_terms
from ._columns import Column
from ._detail import Clusters, own_effects, with_detail

MAX_LABELS = 32  # each costs a logit in every draw; a table serves columns with more
N_QUANTILES = 256  # of the residuals
N_SIMULATED = 2**16  # draws that match the regression's overall distribution to the column's
LEAST_SPREAD = 0.15  # of the mean spread, since a sum of effects can fall below zero
LONGEST_STEP = 4.0  # of a logit, which takes even odds to 98%
LEVEL = 0.01  # of the tests that prefer the data's own shape to a smooth one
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
    columns: list[Column],
    k: int,
    parents: list[int],
    corners: list[Corner],
    weights: np.ndarray,
    entities: np.ndarray | None,
) -> Regression | None:
    """``entities`` is None if each row is its own."""
    column = columns[k]
    if column.n_labels > MAX_LABELS:
        return None
    terms, plain = candidate_terms(columns, parents, corners), column.index >= column.n_labels
    given = {parent: columns[parent] for parent in parents}
    gate, amounts, scores, freedom = None, None, np.zeros(len(weights)), 0.0
    if (n_outcomes := column.n_labels + bool(len(column.knots))) > 1:
        outcome = column.index.clip(max=column.n_labels)
        gate = Design(columns, terms, every := np.ones_like(plain), weights).classify(
            outcome, n_outcomes
        )
        gate = with_detail(gate, given, every, entities, partial(_of_logits, outcome, weights))
        scores += log_softmax(gate.fitted, axis=1)[np.arange(len(outcome)), outcome]
        freedom += gate.freedom + n_outcomes - 1
    if len(column.knots):
        design, own = Design(columns, terms, plain, weights), entities
        if entities is not None:
            own = entities[plain]
        amounts, chances = _fit_amounts(column, design, given, plain, own)
        scores[plain] += np.log(chances)
        n_classes = column.classes[-1] + 1 - column.n_labels
        freedom += amounts.mean.freedom + amounts.spread.freedom + n_classes - 1
    # Akaike's correction estimates what leaving rows out would cost.
    return Regression(gate, amounts, scores - freedom / weights.sum())


def _of_logits(
    outcome: np.ndarray, weights: np.ndarray, logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-likelihood's slopes and curvatures, for logits that all move at once."""
    chances, n_outcomes = softmax(logits, axis=1), logits.shape[1]
    slopes = (outcome[:, None] == np.arange(n_outcomes)) - chances
    # Newton's step would overshoot where an outcome seemed all but impossible.
    curvatures = np.maximum(chances * (1 - chances), np.abs(slopes) / LONGEST_STEP)
    return slopes * weights[:, None], curvatures * weights[:, None] * n_outcomes / (n_outcomes - 1)


def _fit_amounts(
    column: Column,
    design: Design,
    parents: dict[int, Column],
    plain: np.ndarray,
    entities: np.ndarray | None,
) -> tuple[Amounts, np.ndarray]:
    """Also return the chance that the fit gives to each row's own class."""
    index, weights = column.index[plain] - column.n_labels, design.weights
    coded = [own for own in parents.values() if len(own.values) > own.n_cells]
    clusters = [Clusters.of(own.index[plain], len(own.values), entities) for own in coded]
    scale = _choose_scale(column, design, index, clusters)
    y, by_row = scale[index, None], weights[:, None]
    mean = with_detail(
        design.regress(y),
        parents,
        plain,
        entities,
        derivatives=lambda fitted: ((y - fitted) * by_row, by_row),
        refit=lambda offset: design.regress(y - offset),
    )
    misses = scale[index] - mean.fitted[:, 0]
    misses *= np.sqrt(weights.sum() / max(weights.sum() - mean.freedom, weights.sum() / 2))
    usual = max(np.average(np.abs(misses), weights=weights), 1e-9)
    # A few huge misses would otherwise decide the spread.
    spread = design.regress(np.abs(misses / usual).clip(max=6), pairs=False)
    spreads = spread.fitted[:, 0].clip(LEAST_SPREAD)
    standard = misses / spreads

    levels = (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES
    residuals = np.quantile(standard, levels, weights=weights, method="inverted_cdf")
    if _is_normal(standard, weights):  # the exact shape has less noise, and mirrored draws cancel
        residuals = ndtri(levels) * np.sqrt(np.average(standard**2, weights=weights))
    # The golden ratio spreads each row's residuals evenly.
    picks = np.arange(min(N_SIMULATED, 32 * len(index) + 1024)) + 0.5
    rows = np.searchsorted(np.cumsum(weights), picks / len(picks) * weights.sum()).clip(
        max=len(index) - 1
    )
    noise = np.interp(picks * (np.sqrt(5) - 1) / 2 % 1, levels, residuals)
    simulated = np.sort(mean.fitted[rows, 0] + spreads[rows] * noise)
    mass = column.mass[column.n_labels :]
    edges = np.interp(np.cumsum(mass)[:-1] / mass.sum(), picks / len(picks), simulated)

    classes = column.classes[column.n_labels :] - column.n_labels
    halfway = scale[:-1] / 2 + scale[1:] / 2
    expected = np.bincount(classes[np.searchsorted(halfway, simulated)], minlength=classes[-1] + 1)
    edges = halfway + _share_to_match(np.bincount(classes, mass), expected, len(scale), weights) * (
        edges - halfway
    )
    bounds = np.r_[-np.inf, edges[np.diff(classes) > 0], np.inf]
    ends = (bounds[classes[index] + np.array([[0], [1]])] - mean.fitted[:, 0]) / spreads
    chances = np.diff(np.interp(ends, residuals, levels, 0, 1), axis=0)[0]
    shares = np.bincount(classes, mass)[classes[index]] / mass.sum()
    # Residuals past the last quantile have no chance here, though they do occur.
    chances += (shares - chances) / N_QUANTILES
    return Amounts(scale, mean, spread, residuals, edges, *_density(residuals)), chances


def _is_normal(residuals: np.ndarray, weights: np.ndarray) -> bool:
    """Apply Jarque and Bera's test of skewness and kurtosis."""
    second, third, fourth = (np.average(residuals**k, weights=weights) for k in (2, 3, 4))
    if not second > 1e-30:
        return False
    statistic = weights.sum() / 6 * (third**2 / second**3 + (fourth / second**2 - 3) ** 2 / 4)
    return bool(statistic < chdtri(2, LEVEL))


def _share_to_match(
    seen: np.ndarray, drawn: np.ndarray, n_amounts: int, weights: np.ndarray
) -> float:
    """Return how far to match the draws to the column's distribution, which copies its noise too.

    That pays if amounts repeat, or if the classes' frequencies differ by Pearson's test.
    """
    seen, drawn = seen / seen.sum(), (drawn + 1) / (drawn + 1).sum()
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
    column: Column, design: Design, index: np.ndarray, coded: list[Clusters]
) -> np.ndarray:
    """Return the amounts, their logarithms or their normal scores, by likelihood (Box-Cox)."""
    x, weights = column.amounts, design.weights
    scores = np.interp(x, column.knots, column.knot_scores)
    # Each scale with the parameters that it costs.
    options = [(x - x[len(x) // 2], 0.0), (np.log(x), 2.0), (np.log(x - x[0] + x[1] - x[0]), 3.0)]
    options = [
        (s, cost) for s, cost in [*options, (scores, len(column.knots))] if np.isfinite(s).all()
    ]
    scales = np.array([s for s, _ in options])
    scales /= scales[:, index].std(axis=1, keepdims=True).clip(1e-300)
    mean, products, squares = design.moments(Y := scales[:, index].T)
    ridge = np.eye(len(design.gram)) * (0.1 + 10 * len(design.gram) / weights.sum())
    misses = Y - mean - design.cells @ np.linalg.solve(design.gram + ridge, products)
    for own in coded:
        by_row = np.broadcast_to(weights[:, None], Y.shape)
        effects = own_effects(own, own.totals(misses * by_row), own.totals(by_row) + 1e-12)[0]
        misses -= own.on_rows(effects)
    left = weights @ misses**2
    slopes = np.gradient(scales, axis=1) / np.gradient(x)
    fits = np.log(slopes)[:, index] @ weights - weights.sum() / 2 * np.log(left + 1e-9 * squares)
    return scales[np.nan_to_num(fits - [cost for _, cost in options], nan=-np.inf).argmax()]
