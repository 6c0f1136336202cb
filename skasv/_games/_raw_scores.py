"""The closed form of a marginal game whose model is made of trees or is linear.

Such a model computes raw scores f, and then applies a link, such as the logistic function. The
marginal values of f can be computed exactly from the model's arrays, as TreeSHAP does. If the raw
score is what is explained, that is all.

Otherwise they serve as a control variate. Values are linear in the game, so for any slopes b, those
of link(f) are b times those of f, plus those of the rest, link(f) - b f. Only the rest is sampled.
It is small when b is the link's mean slope between the row and the background.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._table import Rows
from .._trees._exact import ExactValues
from .._trees._shortcut import Shortcut
from .._utils._batches import BATCH_CELLS, batches
from .._utils._noise import background_noise
from ._control import ControlledPlay, pick_rows, times_slopes
from ._protocol import Play

N_ANCHORS = 32  # background rows that the slopes are measured to; they need not be precise


class RankedBackground(NamedTuple):
    """Background rows in order of their first raw score, so that even draws spread over it.

    ``noise`` holds, for each of them, a number that makes the game's own sampler draw it.
    """

    scores: np.ndarray
    cumulative_weights: np.ndarray
    noise: np.ndarray
    mean_scores: np.ndarray


def _rank_background(
    shortcut: Shortcut, codes: np.ndarray, weights: np.ndarray
) -> RankedBackground:
    scores = shortcut.scores(Rows.from_codes(shortcut.table, codes))
    ranked = np.argsort(scores[:, 0], kind="stable")
    return RankedBackground(
        scores=scores[ranked],
        cumulative_weights=np.cumsum(weights[ranked]),
        noise=background_noise(weights)[ranked],
        mean_scores=weights @ scores,
    )


@dataclass(frozen=True, eq=False)
class RawScoreValues:
    """The ``ClosedForm`` of an ``OutputGame``. Its methods take that game's plays.

    ``of_inputs`` gives the exact values of the raw scores, against the background that has these
    ``codes`` and ``weights``.
    """

    of_inputs: ExactValues
    codes: np.ndarray
    weights: np.ndarray
    n_features: int
    is_complete: bool

    def values(self, play: Any, index: np.ndarray) -> np.ndarray:
        # A few batches' worth of cells at once, since a call has a cost for each tree.
        row_cells = self.n_features * play.game.model.n_outputs
        batch_size = min(play.fast.shortcut.batch_rows, 4 * BATCH_CELLS // row_cells)
        values = [
            play.of_targets(index[batch], self.of_inputs(play.fast.inputs(index[batch])))
            for batch in batches(len(index), batch_size)
        ]
        return np.concatenate(values)

    def split(self, play: Any, mirrored: bool) -> tuple[np.ndarray, Play]:
        if (self, mirrored) not in play.cache:  # a solver comes back for each round of draws
            play.cache[self, mirrored] = self._split(play, mirrored)
        return play.cache[self, mirrored]

    def _split(self, play: Any, mirrored: bool) -> tuple[np.ndarray, Play]:
        shortcut = play.fast.shortcut
        rank = partial(_rank_background, shortcut, self.codes, self.weights)
        background = shortcut.remember("scores", (self.codes, self.weights), rank)
        scores = play.fast.scores
        raw_values = self.of_inputs(play.fast.inputs(np.arange(len(scores))))

        # A library that sums in float32 rounds its scores, and the values must add up to those.
        rounding = scores - background.mean_scores - raw_values.sum(axis=1)
        sizes = np.abs(raw_values)
        shares = sizes / sizes.sum(axis=1, keepdims=True).clip(1e-300)
        raw_values = raw_values + shares * rounding[:, None]

        slopes = _mean_slopes(play, scores, background)
        rest = play.less_raw_scores(slopes, background.mean_scores)
        if mirrored:
            rest = ControlledPlay(
                rest,
                background.cumulative_weights,
                background.noise,
                at_background=partial(_at_background, rest, background.scores),
            )
        return times_slopes(raw_values, slopes), rest


def _at_background(
    play: Any, scores: np.ndarray, index: np.ndarray, picked: np.ndarray
) -> np.ndarray:
    return play.respond(index, scores[picked])


def _mean_slopes(play: Any, scores: np.ndarray, background: RankedBackground) -> np.ndarray:
    """Fit the link's secants from each row to some background rows, one raw score at a time.

    The result has shape (n_cases, n_scores, n_targets).
    """
    quantiles = (np.arange(N_ANCHORS) + 0.5) / N_ANCHORS
    anchors = background.scores[pick_rows(background.cumulative_weights, quantiles)]
    index = np.arange(len(scores))
    middles = (scores[:, None].astype(float) + anchors) / 2
    half_runs = (scores[:, None].astype(float) - anchors) / 2
    slopes = []
    for score, only_this in enumerate(np.eye(scores.shape[1])):
        high = play.respond(index, middles + half_runs * only_this)
        low = play.respond(index, middles - half_runs * only_this)
        run = 2 * half_runs[..., score, None]
        slopes.append(((high - low) * run).sum(axis=1) / (run**2).sum(axis=1).clip(1e-300))
    return np.stack(slopes, axis=1)
