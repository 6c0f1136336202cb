"""What is left of a marginal probability once a multiple of the raw scores is taken away.

Values are linear in the game. So for any slopes b, those of link(f) are b times those of the raw
scores f, which are exact, plus those of the rest, link(f) - b f. The rest is small where b is the
link's mean slope between the row and the background. The raw scores are a control variate.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from .._table import Rows
from .._trees._exact import ExactValues
from .._trees._shortcut import Shortcut
from ._output import OutputPlay
from ._paths import fold

N_ANCHORS = 32  # background rows that the slopes are measured to; they need not be precise


@dataclass(frozen=True)
class ScoredBackground:
    """Background rows in order of their first raw score, so that even draws spread over it."""

    codes: np.ndarray
    scores: np.ndarray
    cumulative_weights: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, shortcut: Shortcut, codes: np.ndarray, weights: np.ndarray) -> Self:
        scores = shortcut.scores(Rows.from_codes(shortcut.table, codes))
        order = np.argsort(scores[:, 0], kind="stable")
        return cls(codes[order], scores[order], np.cumsum(weights[order]), weights @ scores)

    def pick(self, noise: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cumulative_weights[:-1], noise)


class RestPlay(OutputPlay):
    """``exact`` (n_cases, n_features, n_targets) holds the values of the part that is taken away.

    With ``mirrored``, the two orders of a mirrored pair start from one background row, which
    cancels much of the link's bend.
    """

    def __init__(
        self, play: OutputPlay, values: ExactValues, background: ScoredBackground, mirrored: bool
    ):
        vars(self).update(vars(play))
        self.derived = {}
        assert play.fast is not None
        self.background, self.mirrored, scores = background, mirrored, play.fast.scores
        self.slopes = _slopes(play, scores, background)
        self.full = play.full - _times(scores, self.slopes)
        self.empty = play.empty - _times(background.mean[None], self.slopes)
        raw = values(play.fast.inputs(np.arange(len(scores))))
        # A library that sums in float32 rounds its scores, and the values must add up to those.
        sizes = np.abs(raw) / np.abs(raw).sum(axis=1, keepdims=True).clip(1e-300)
        raw = raw + sizes * (scores - background.mean - raw.sum(axis=1))[:, None]
        self.exact = _times(raw, self.slopes)

    def respond(self, index: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return super().respond(index, scores) - _times(scores, self.slopes[index])

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        if not self.mirrored or known.any():
            return super().at(index, known, noise)
        return self.respond(
            index, self.background.scores[self.background.pick(fold(noise[..., 0]))]
        )

    def _draw(
        self, codes: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        if not self.mirrored:
            return super()._draw(codes, steps, n_steps, noise)
        rows = self.background.codes[self.background.pick(fold(noise[..., 0]))]
        return np.broadcast_to(rows[:, None], (len(rows), n_steps, *rows.shape[1:]))


def _slopes(play: OutputPlay, scores: np.ndarray, background: ScoredBackground) -> np.ndarray:
    """Fit the link's secants, one score at a time. The shape is (n, n_scores, n_targets)."""
    anchors = background.scores[background.pick((np.arange(N_ANCHORS) + 0.5) / N_ANCHORS)]
    index, own = np.arange(len(scores)), scores[:, None].astype(float)
    middles, halves, slopes = (own + anchors) / 2, (own - anchors) / 2, []
    for k, alone in enumerate(np.eye(scores.shape[1])):
        high, low = (play.respond(index, middles + sign * halves * alone) for sign in (1, -1))
        run = halves[..., k, None]
        slopes.append(((high - low) * run).sum(axis=1) / (2 * run**2).sum(axis=1).clip(1e-300))
    return np.stack(slopes, axis=1)


def _times(scores: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Multiply (n, ..., n_scores) by (n, n_scores, n_targets), to the same bits in any batch."""
    slopes = np.expand_dims(slopes, tuple(range(1, scores.ndim - 1)))
    terms = (scores[..., k, None] * slopes[..., k, :] for k in range(scores.shape[-1]))
    return reduce(np.add, terms)
