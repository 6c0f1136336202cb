"""Monotone maps between a column's values and roughly normal scores.

A *warp* is piecewise linear from ``values`` to ``scores``. A column with few distinct values also
has ``edges``: each value owns the interval of scores between two of them. Drawn values stay in
the training range, and among the training values (``support``) if those are whole or repeated,
or lie in separate clumps.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ..._statistics._special import reach

N_KNOTS = 97  # straight pieces then follow a logarithm to about 1% of a standard deviation
MAX_DISCRETE = 128  # with more values, ties are too short to weaken a correlation
MIN_RISE, MIN_GAP = 1e-11, 1e-290  # between knots, in score and value: slopes must be finite
Warp = dict[str, Any]


def discrete_warp(values: np.ndarray, mass: np.ndarray) -> Warp:
    """Give each value its share of a standard normal, and the mean score of that share."""
    mass = np.maximum(mass / mass.sum(), 1e-9)
    mass /= mass.sum()
    edges = ndtri(np.cumsum(mass)[:-1])
    scores = -np.diff(np.exp(-(np.r_[-np.inf, edges, np.inf] ** 2) / 2) / np.sqrt(2 * np.pi)) / mass
    return {"values": values, "scores": scores, "edges": edges}


def learn_warp(x: np.ndarray, weights: np.ndarray) -> Warp:
    """Learn the warp of finite values, of which at least two are distinct."""
    distinct, which = np.unique(x, return_inverse=True)
    mass = np.bincount(which, weights)
    if len(distinct) <= min(MAX_DISCRETE, len(x) / 4):
        return discrete_warp(distinct, mass)
    ranks = ndtri(((np.cumsum(mass) - mass / 2) / mass.sum()).clip(1e-9, 1 - 1e-9))
    wanted = np.linspace(ranks[0], ranks[-1], N_KNOTS)
    knots = np.unique(np.r_[0, np.searchsorted(ranks, wanted[1:-1]), len(distinct) - 1])
    knots = knots[_apart(distinct[knots], MIN_GAP)]
    # Normal scores through a few knots only: more would copy the noise of the quantiles.
    coarse = np.unique(np.linspace(0, len(knots) - 1, 13).round().astype(int))
    values = distinct[knots]
    smooth = np.interp(values, values[coarse], ranks[knots][coarse])
    apart = _apart(smooth, MIN_RISE)
    warp = {"values": values[apart], "scores": smooth[apart], "normal_scores": smooth[apart]}
    has_void = np.diff(distinct).max() > 2 * reach(distinct)  # nothing may be drawn inside it
    if (distinct % 1 == 0).all() or len(distinct) <= len(x) / 2 or has_void:
        warp["support"] = distinct
    zeros = np.zeros(len(x))  # one group and no predictor, until a mixture knows better
    warp["scores"] = best_scores(warp, to_scores(warp, x), weights, zeros, zeros)
    return warp


def _apart(x: np.ndarray, gap: float) -> np.ndarray:
    """Mark the ends of a rising series, and what is clear of both the one before and the last."""
    clear = (np.diff(x) > gap) & (x[-1] - x[1:] > gap)
    return np.r_[True, clear[:-1], True]


@np.errstate(all="ignore")  # a shape that overflows is dropped
def _shapes(warp: Warp) -> tuple[np.ndarray, np.ndarray]:
    """Return candidate scores at the knots, and the log-likelihood that each must gain."""
    values = warp["values"]
    normal = warp["normal_scores"]
    low, middle, high = np.interp([-0.7, 0.0, 0.7], normal, values)
    x = (values - middle) / max(high - low, 1e-12 * (values[-1] - values[0]))
    shapes = [x]
    if values[0] > 0:
        ratio = values / middle
        shapes += [np.log(ratio), *(ratio**p / p for p in (-0.5, 0.25, 0.5))]
    for bend in (0.01, 0.1, 0.3, 1.0, 3.0, 10.0):
        shapes += [np.log(x - x[0] + bend), -np.log(x[-1] - x + bend)]
    shapes += [np.arcsinh(x / width) for width in (0.1, 0.3, 1.0, 2.0)]
    # In nats: a straight line is free, a named curve is cheap, and normal scores can fit noise.
    costs = np.r_[0.0, np.full(len(shapes) - 1, 4.0), 16.0]
    candidates = np.array([*shapes, normal])
    least_rise = 1e-14 * np.ptp(candidates, axis=1, keepdims=True)  # any less is lost in scaling
    rising = (np.diff(candidates) > least_rise).all(axis=1) & (least_rise[:, 0] < 1e100)
    return candidates[rising], costs[rising]


def best_scores(
    warp: Warp, z: np.ndarray, weights: np.ndarray, group: np.ndarray, predictor: np.ndarray
) -> np.ndarray:
    """Pick the shape under which the column is likeliest to be linear in ``predictor``.

    ``z`` holds the present scores. Each group has its own line and its own normal noise.
    """
    candidates, costs = _shapes(warp)
    segment = _segment(warp, z)
    group = np.unique(group, return_inverse=True)[1]
    along = (z - warp["scores"][segment]) / np.diff(warp["scores"])[segment]
    # Every shape is straight within a segment, so sums over segments serve them all.
    shape = group.max() + 1, candidates.shape[1] - 1
    cell = group * shape[1] + segment

    def sums(cells: np.ndarray) -> np.ndarray:
        return np.bincount(cell, cells, shape[0] * shape[1]).reshape(shape)

    mass, first, second = (sums(weights * along**power) for power in range(3))
    overall = mass.sum(axis=0)
    of_group = mass.sum(axis=1)
    rises = np.diff(candidates)
    centre = (candidates[:, :-1] @ overall + rises @ first.sum(axis=0)) / overall.sum()
    starts = candidates[:, :-1] - centre[:, None]
    squares = starts**2 @ mass.T + 2 * (starts * rises) @ first.T + rises**2 @ second.T
    spread = np.sqrt(squares.sum(axis=1) / overall.sum()).clip(1e-12)
    slope = predictor - (np.bincount(group, weights * predictor) / of_group)[group]
    products = starts @ sums(weights * slope).T + rises @ sums(weights * slope * along).T
    squares -= (starts @ mass.T + rises @ first.T) ** 2 / of_group
    squares -= products**2 / (np.bincount(group, weights * slope**2) + 1e-12)
    residuals = squares.clip(0) / spread[:, None] ** 2
    likelihood = np.log(rises / spread[:, None]) @ overall - costs
    likelihood -= np.log(residuals + 1e-3) @ of_group / 2
    best = likelihood.argmax()
    return (candidates[best] - centre[best]) / spread[best]


def _segment(warp: Warp, z: np.ndarray) -> np.ndarray:
    return np.searchsorted(warp["scores"][1:-1], z)


def log_slope(warp: Warp, z: np.ndarray) -> np.ndarray:
    """Return the log-Jacobian, which makes likelihoods under different shapes comparable."""
    return np.log(np.diff(warp["scores"]) / np.diff(warp["values"]))[_segment(warp, z)]


@np.errstate(over="ignore")
def to_scores(warp: Warp, x: np.ndarray) -> np.ndarray:
    """Map finite values; past the training range, continue for at most three units."""
    values = warp["values"]
    scores = warp["scores"]
    inside = x.clip(values[0], values[-1])
    beyond = (x - inside) / (values[-1] - values[0]) * (scores[-1] - scores[0])
    return np.interp(inside, values, scores).clip(scores[0], scores[-1]) + beyond.clip(-3, 3)


def from_scores(warp: Warp, z: np.ndarray) -> np.ndarray:
    from ._kernel import places_in  # imports numba

    if "edges" in warp:
        return warp["values"][places_in(warp["edges"].copy(), z.ravel())].reshape(z.shape)
    x = np.interp(z, warp["scores"], warp["values"])
    if "support" not in warp:
        return x
    support = warp["support"]
    return support[places_in(support[:-1] / 2 + support[1:] / 2, x.ravel())].reshape(z.shape)


def settle(warp: Warp, z: np.ndarray) -> np.ndarray:
    """Return the score that the drawn value would have had in the training data."""
    if "edges" in warp:
        return warp["scores"][np.searchsorted(warp["edges"], z)]
    return z.clip(warp["scores"][0], warp["scores"][-1])


def interval(warp: Warp, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the range of scores that a discrete value stands for."""
    bounds = np.r_[-np.inf, warp["edges"], np.inf]
    position = np.searchsorted(warp["edges"], z)
    return bounds[position], bounds[position + 1]


def truncated_normal(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    uniform = rng.random(low.shape)
    quantile = ndtr(low) * (1 - uniform) + ndtr(high) * uniform
    return ndtri(quantile.clip(1e-15, 1 - 1e-15)).clip(low, high)


def spread_ties(warps: list[Warp], scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each discrete score to a random place in its interval."""
    spread = scores.copy()
    for k, warp in enumerate(warps):
        if "edges" in warp:
            spread[:, k] = truncated_normal(*interval(warp, scores[:, k]), rng)
    return spread
