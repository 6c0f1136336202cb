"""The one way in which the library draws from a sampler."""

from typing import Any

import numpy as np

from .._table import Table
from ._tags import get_sampler_tags


def draw_along(
    sampler: Any, table: Table, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
) -> np.ndarray:
    """Draw for a growing set of known cells, as in :meth:`BaseSampler.sample_path`.

    The sampler never sees a cell that stays hidden, since one that read it would seem perfect.
    """
    if get_sampler_tags(sampler).draws_paths and hasattr(sampler, "sample_path"):
        return sampler.sample_path(np.where(steps < n_steps, X, 0.0), steps, n_steps, noise)
    known = steps[:, None, :] <= np.arange(n_steps)[:, None]
    masks = known.reshape(-1, X.shape[1])
    noise = np.repeat(noise, n_steps, axis=0)
    shown = np.where(masks, np.repeat(X, n_steps, axis=0), np.nan)
    drawn = np.asarray(sampler.sample(shown, masks, noise), dtype=float)
    if drawn.shape != (*noise.shape[:2], X.shape[1]):
        raise ValueError(
            f"{type(sampler).__name__}.sample returned shape {drawn.shape}; expected "
            f"{(*noise.shape[:2], X.shape[1])}, that is (rows, draws, columns)."
        )
    drawn = drawn.reshape(len(X), n_steps, -1, X.shape[1])
    return table.check_draws(np.where(known[:, :, None], 0.0, drawn))


def draw(
    sampler: Any, table: Table, X: np.ndarray, known: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return completed rows of shape (n_rows, n_draws, n_columns), with their known cells."""
    drawn = draw_along(sampler, table, X, (~known).astype(np.int16), 1, noise)[:, 0]
    return np.where(known[:, None], X[:, None], drawn)
