"""From the mean and the spread of the raw scores to the mean output, v(S).

The link of the mean score is not the mean of the link, and the pass itself is only approximate.
The head corrects both. It moves each score by its spread either way, and reads three *directions*
off the link: the slope, the curvature, and the slope towards the usual score. A ridge regression on
the network's hidden layer says how far to go in each.

All three vanish with the spread. So once every column that the model reads is known, v(S) is the
prediction itself, and the features that follow get exactly zero.
"""

from collections.abc import Callable, Iterator
from itertools import chain, cycle
from typing import Any, NamedTuple, TypedDict

import numpy as np

RIDGES = np.logspace(1, 6, 11)  # in examples; cross-validation picks one for each output
MOST_CORRECTION = 0.9  # of a probability's distance from 0 or 1, which it thus never reaches
N_DIRECTIONS = 3
FREEDOM = 10.0  # scales up the features that every table needs, so that the ridge spares them

Link = Callable[[np.ndarray], np.ndarray]


class Moments(NamedTuple):
    """For each lane, the network's last hidden layer and the scores' means and variances."""

    hidden: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class Scales(TypedDict):
    """The usual sizes of the head's inputs.

    The pass adds up variances as if the trees were independent. ``widening`` brings the spread with
    nothing known up to ``score_spread``, the real one.
    """

    usual_score: np.ndarray
    score_spread: np.ndarray
    widening: np.ndarray
    are_probabilities: bool


class Head(TypedDict):
    """The weights of the hidden layer, and of the scores, for each output and direction."""

    of_hidden: np.ndarray  # (n_outputs * N_DIRECTIONS, width)
    of_scores: np.ndarray


def learn_scales(unknown: Moments, scores: np.ndarray, are_probabilities: bool) -> Scales:
    """``unknown`` are the moments with nothing known, and ``scores`` those of typical rows."""
    spread = np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), 1.0)
    return Scales(
        usual_score=unknown.mean[0],
        score_spread=spread,
        widening=spread / np.sqrt(np.where(unknown.variance[0] > 0, unknown.variance[0], 1.0)),
        are_probabilities=are_probabilities,
    )


def mean_outputs(head: Head, scales: Scales, link: Link, moments: Moments) -> np.ndarray:
    """Return v(S) of each output. The moments' hidden layer has been through ``of_hidden``."""
    outputs, directions, features = _describe(scales, link, moments)
    steps = moments.hidden + np.einsum("lf,fd->ld", features, head["of_scores"])
    correction = np.einsum("lod,lod->lo", directions, steps.reshape(directions.shape))
    if scales["are_probabilities"]:
        correction = correction.clip(-MOST_CORRECTION * outputs, MOST_CORRECTION * (1 - outputs))
    return outputs + correction


def learn_head(scales: Scales, link: Link, batches: Iterator[tuple[Moments, np.ndarray]]) -> Head:
    """Regress the model's outputs on whole rows on what the pass made of a part of each.

    The batches are taken one at a time, so that only the normal equations are kept. They come from
    two halves of the rows in turn. The first sets the units, in which one ridge suits all weights.
    """
    first = next(batches)
    centre, whitening = _whiten(first[0].hidden)
    slopes = _describe(scales, link, first[0])[1][..., 0]
    unit = np.sqrt((slopes**2).mean(axis=0)).clip(1e-150)

    grams: list[Any] = [0.0, 0.0]
    products: list[Any] = [0.0, 0.0]
    for half, (moments, truth) in zip(cycle((0, 1)), chain([first], batches)):
        outputs, directions, features = _describe(scales, link, moments)
        inputs = np.hstack([(moments.hidden - centre) @ whitening, features], dtype=np.float32)
        by_output = (directions / unit[:, None]).swapaxes(0, 1).astype(np.float32)
        designs = [(d[:, :, None] * inputs[:, None]).reshape(len(d), -1) for d in by_output]
        misses = ((truth - outputs) / unit).T.astype(np.float32)
        grams[half] += np.array([design.T @ design for design in designs], dtype=float)
        products[half] += np.array(list(map(np.matmul, misses, designs)), dtype=float)

    weights = np.array(list(map(_best_ridge, np.stack(grams, 1), np.stack(products, 1))))
    weights = weights.reshape(len(unit) * N_DIRECTIONS, -1).T
    of_hidden = whitening @ weights[: len(centre)]
    of_scores = weights[len(centre) :].copy()
    of_scores[0] -= centre @ of_hidden / FREEDOM  # the first feature is that constant
    return Head(of_hidden=of_hidden.T.astype(np.float32, order="C"), of_scores=of_scores)


def _best_ridge(grams: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Solve the normal equations of two halves with the ridge at which each best fits the other."""
    identity = np.eye(grams.shape[1])

    def held_out_loss(ridge: float) -> float:
        weights = np.linalg.solve(grams + ridge * identity, products[..., None])[::-1, :, 0]
        return np.einsum("hi,hij,hj", weights, grams, weights) - 2 * np.vdot(weights, products)

    ridge = min(RIDGES, key=held_out_loss)
    return np.linalg.solve(grams.sum(axis=0) + ridge * identity, products.sum(axis=0))


def _whiten(hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre of the hidden layer, and the matrix that gives it unit variances."""
    variances, axes = np.linalg.eigh(np.cov(hidden.T))
    floor = 0.01 * variances.mean() or 1.0  # so that directions with no variance stay small
    return hidden.mean(axis=0), (axes / np.sqrt(variances + floor)).astype(np.float32)


def _describe(scales: Scales, link: Link, moments: Moments) -> tuple[np.ndarray, ...]:
    """Return the link of the mean scores, the three directions, and the scores as features."""
    mean = moments.mean
    spread = np.sqrt(moments.variance, dtype=float) * scales["widening"]
    standard = (mean - scales["usual_score"]) / scales["score_spread"]
    outputs = link(mean)
    directions = np.zeros((N_DIRECTIONS, *outputs.shape))
    for score, moves in enumerate(np.eye(mean.shape[1])):
        up = link(mean + moves * spread)
        down = link(mean - moves * spread)
        slope = (up - down) / 2
        directions[0] += slope**2
        directions[1] += (up + down) / 2 - outputs
        directions[2] += slope * standard[:, [score]]
    directions[0] **= 0.5
    unknown = (spread / scales["score_spread"]).mean(axis=1, keepdims=True)
    features = np.hstack([FREEDOM * unknown ** np.arange(3), standard])
    return outputs, np.moveaxis(directions, 0, 2), features
