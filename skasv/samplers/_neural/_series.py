"""What the sequence sampler knows of a series: its channels, their scales and their pasts."""

import numpy as np

from .._encoding import _warps
from .._encoding._latent import NEVER, Encoding, Latent

N_LAGS = 4  # a linear recurrence of this order can follow two oscillations at once
N_KEPT = N_LAGS + 2  # the lags, and the sums of squared scores and of squared changes
N_DESCRIBED = 7  # the inputs that `describe` returns
MAX_SPREAD_RATIO = 4.0  # steps that differ more in spread are not one signal, and keep their scales
MAX_PLAIN_SCORE = 30.0  # standard deviations; a further outlier would swamp the squared error
MAX_POOLED = 200_000  # values; more would slow the sort, and hardly move a quantile


def find_channels(encoding: Encoding, before: np.ndarray) -> np.ndarray:
    """Number each score's channel. The columns that nothing precedes make up one step."""
    n_channels = int((~before.any(axis=0)).sum()) if before.any() else 1
    of_numbers = [column["score"] for column in encoding["columns"] if "score" in column]
    is_number = np.isin(np.arange(len(encoding["warps"])), of_numbers)
    kinds = 2 * (np.array(encoding["score_columns"]) % n_channels) + is_number
    return np.unique(kinds, return_inverse=True)[1]


def share_scales(encoding: Encoding, latent: Latent, channels: np.ndarray) -> None:
    """Give the steps of a channel one warp, in place; separate ones would roughen the signal."""
    warps = encoding["warps"]
    present = latent.score_steps != NEVER
    for channel in range(channels.max() + 1):
        steps = [k for k in np.flatnonzero(channels == channel) if "edges" not in warps[k]]
        values = [
            np.interp(latent.scores[present[:, k], k], warps[k]["scores"], warps[k]["values"])
            for k in steps
        ]
        if len(steps) < 2:
            continue
        pooled = np.concatenate(values)
        spreads = [np.ptp(np.quantile(x, [0.1, 0.9])) for x in (*values, pooled)]
        if max(spreads) >= MAX_SPREAD_RATIO * min(spreads):
            continue
        ends = np.array([pooled.min(), pooled.max()])
        shared = {"values": ends, "scores": (ends - pooled.mean()) / pooled.std()}
        # A signal around zero is best left linear, unless it has far outliers.
        if ends[0] >= 0 or np.abs(shared["scores"]).max() > MAX_PLAIN_SCORE:
            pooled = np.r_[ends, pooled[:: 1 + len(pooled) // MAX_POOLED]]
            shared = _warps.learn_warp(pooled, np.ones(len(pooled)))
        for k, x in zip(steps, values, strict=True):
            warps[k]["scores"] = _warps.to_scores(shared, warps[k]["values"])
            latent.scores[present[:, k], k] = _warps.to_scores(warps[k], x)


def n_earlier(channels: np.ndarray) -> np.ndarray:
    """Count the scores of the same channel that come before each one."""
    order = np.argsort(channels, kind="stable")
    return np.argsort(order) - np.searchsorted(channels[order], channels)


def remember(kept: np.ndarray, scores: np.ndarray, is_first: bool) -> None:
    """Add a channel's next scores to what is kept of its past, of shape (N_KEPT, n), in place."""
    kept[N_LAGS] += scores**2
    kept[N_LAGS + 1] += (scores - kept[0]) ** 2 * (not is_first)
    kept[1:N_LAGS] = kept[: N_LAGS - 1]
    kept[0] = scores


def pasts(scores: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Return what ``remember`` would hold ahead of each score: (N_KEPT, n_rows, n_scores)."""
    kept = np.zeros((N_KEPT, *scores.shape))
    for channel in range(channels.max() + 1):
        steps = np.flatnonzero(channels == channel)
        earlier = scores[:, steps[:-1]]
        for lag in range(min(N_LAGS, len(steps) - 1)):
            kept[lag][:, steps[lag + 1 :]] = earlier[:, : len(steps) - 1 - lag]
        kept[N_LAGS][:, steps[1:]] = (earlier**2).cumsum(axis=1)
        kept[N_LAGS + 1][:, steps[2:]] = (np.diff(earlier) ** 2).cumsum(axis=1)
    return kept


def describe(
    previous: np.ndarray, present: np.ndarray, kept: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """Return the network's inputs, along a new last axis.

    The running sizes never fade as an LSTM's state does, so a calm series stays calm when drawn.
    The factors and offsets bring each input near unit size, and keep the logs of a flat series
    finite. Stored networks were trained on them, so they cannot change.
    """
    n = np.maximum(count, 1)
    parts = (
        previous,
        present,
        kept[0],
        3 * (kept[0] - kept[1]) * (count > 1),
        np.log(kept[N_LAGS] / n + 1e-2) / 2,
        np.log(kept[N_LAGS + 1] / n + 1e-3) / 2 + 1,
        np.broadcast_to(n**-0.5, previous.shape),
    )
    return np.stack(parts, axis=-1)
