"""Less noise in a marginal game, by a wrapper that knows which background row is drawn.

Most of the noise in a marginal value comes from the choice of the background row. The wrapper has
two remedies, and neither changes the mean:

- The two orders of a mirrored pair start from the same row. Such a pair cancels the interactions
  of two features, and much of the bend of a link.
- If each background row's output has been split among its features, the parts of the hidden ones
  are subtracted from every draw. They average to zero, so they are a control variate. For an
  additive model, no noise is left.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from ._protocol import Play


def fold(noise: np.ndarray) -> np.ndarray:
    """Return uniforms that are the same for u and for its mirror image, 1 - u."""
    return np.abs(2 * noise - 1)


def pick_rows(cumulative_weights: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the weighted row that each uniform number draws."""
    return np.searchsorted(cumulative_weights[:-1], noise)


def times_slopes(scores: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Multiply (n, ..., n_scores) by (n, n_scores, n_targets), to the same bits in any batch."""
    slopes = np.expand_dims(slopes, tuple(range(1, scores.ndim - 1)))
    terms = (scores[..., k, None] * slopes[..., k, :] for k in range(scores.shape[-1]))
    return reduce(np.add, terms)


class ControlledPlay(Play):
    """Wrap the play of a marginal game.

    Parameters
    ----------
    play : Play
    cumulative_weights : ndarray of shape (n_background,)
        Of the background rows, in the order in which evenly spread draws should cover them.
    row_noise : ndarray of shape (n_background,)
        For each of those rows, a number that makes ``play`` draw it.
    parts : ndarray of shape (n_background, n_features, n_outputs), optional
        The control variate: each row's output, split among its features and centred.
    at_background : callable, optional
        From cases and picked rows to the draws of v(none), if those are known already.
    """

    def __init__(
        self,
        play: Play,
        cumulative_weights: np.ndarray,
        row_noise: np.ndarray,
        *,
        parts: np.ndarray | None = None,
        at_background: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    ):
        self.play = play
        self.cumulative_weights = cumulative_weights
        self.row_noise = row_noise
        self.parts = parts
        self.at_background = at_background
        self.full = play.full
        self.empty = play.empty
        self.outputs = play.outputs
        self.n_noise = play.n_noise

    @property
    def keys(self) -> np.ndarray:
        return self.play.keys

    def at(self, index: np.ndarray, known: np.ndarray, noise: np.ndarray) -> np.ndarray:
        picked, noise = self._pick(noise)
        if self.at_background is None or known.any():
            drawn = self.play.at(index, known, noise)
        else:
            drawn = self.at_background(index, picked)
        if self.parts is None:
            return drawn
        return drawn - (self._parts_of(index, picked) * ~known[:, :, None, None]).sum(axis=1)

    def along(self, index: np.ndarray, positions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        picked, noise = self._pick(noise)
        drawn = self.play.along(index, positions, noise)
        if self.parts is None:
            return drawn
        # What a prefix hides is a suffix, so its parts are a running sum from the order's end.
        backwards = np.argsort(-positions, axis=1)[:, :-1, None, None]
        parts = np.take_along_axis(self._parts_of(index, picked), backwards, axis=1)
        return drawn - parts.cumsum(axis=1)[:, ::-1]

    def _pick(self, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the background row of each draw, and the noise that makes the play draw it."""
        picked = pick_rows(self.cumulative_weights, fold(noise[..., 0]))
        return picked, np.broadcast_to(self.row_noise[picked, None], noise.shape)

    def _parts_of(self, index: np.ndarray, picked: np.ndarray) -> np.ndarray:
        """Return the picked rows' parts, of shape (n, n_features, n_draws, n_targets)."""
        assert self.parts is not None
        return np.moveaxis(self.parts[picked[..., None], :, self.outputs[index, None]], 3, 1)
