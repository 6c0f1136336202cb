"""A recurrent network that continues a series from its known beginning (Sec. 4.3)."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._nn._dense import dense, dense_weights
from .._utils._batches import batches
from ._base import Training
from ._encoding import _warps
from ._encoding._latent import NEVER, Encoding, Latent
from ._neural import _network, _series
from ._neural._network import MEANS, N_BUMPS, SCORE_WIDTH, Arrays, NeuralSampler, draw_score
from ._tags import SamplerTags

BATCH_SIZE = 64  # series; each holds many targets, so fewer serve than for a table
MAX_FORGET_BIAS = 4  # units start with memories of 2 to 1 + e**4 steps (Tallec and Ollivier, 2018)
LEVEL_JITTER = 0.2  # the part of its interval over which a level of a few-valued column is spread
PLACE_SIZE = 4  # learned inputs that tell the network where in the series it is
DRAWS_AT_ONCE = 512  # keeps the gates in cache


class SequenceSampler(NeuralSampler):
    """An LSTM that draws each column given all the earlier ones.

    Channels are drawn one after another within each step. Beside its state, the network sees
    each channel's last few values and its size so far. It only looks forward, so it
    serves ``causal_ordering="sequential"`` and refuses a coalition that is not a prefix.

    Parameters
    ----------
    hidden_size : int, default=32
    max_steps : int, default=1500
        The most gradient steps; training stops early once held-out rows stop improving.
    learning_rate : float, default=0.015
    device : str, default="cpu"
        Where torch trains, such as "cuda". Draws are always made on the CPU.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    network_ : dict of arrays
        The weights of the LSTM and of the layers that read it.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=1000)
    >>> X = np.c_[x, 2 * x + rng.normal(0, 0.5, size=1000)]
    >>> sampler = SequenceSampler(max_steps=90, random_state=0).fit(X)
    >>> noise = rng.random((1, 500, sampler.n_noise_))
    >>> drawn = sampler.sample([[1.0, np.nan]], [[True, False]], noise)
    >>> print(drawn[0, :, 1].mean().round())
    2.0
    """

    _all_scores = True
    network_: Arrays
    channels_: np.ndarray

    def __init__(
        self,
        *,
        hidden_size: int = 32,
        max_steps: int = 1500,
        learning_rate: float = 0.015,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ):
        self.hidden_size = hidden_size
        self.max_steps = max_steps
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __sampler_tags__(self) -> SamplerTags:
        return replace(super().__sampler_tags__(), prefixes_only=True)

    def _learn(self, encoding: Encoding, latent: Latent, training: Training) -> dict[str, Any]:
        rng = training.rng
        size = self.hidden_size
        present = latent.score_steps != NEVER
        channels = _series.find_channels(encoding, training.before)
        _series.share_scales(encoding, latent, channels)
        n_channels = channels.max() + 1
        n_inputs = _series.N_DESCRIBED + PLACE_SIZE
        slowness = np.linspace(0, MAX_FORGET_BIAS, size)
        initial = dense_weights("head", [size + n_inputs, size, SCORE_WIDTH], rng) | {
            "place": rng.normal(0, float(n_channels > 1), (n_channels, PLACE_SIZE))[channels],
            "lags": np.zeros((_series.N_LAGS, n_channels)),
            # Small weights start every gate away from its flat ends, where nothing is learned.
            "weight_ih_l0": rng.normal(0, 0.1, (4 * size, n_inputs)),
            "weight_hh_l0": rng.normal(0, 0.5 / np.sqrt(size), (4 * size, size)),
            "bias_ih_l0": np.r_[-slowness, slowness, np.zeros(2 * size)],
            "bias_hh_l0": np.zeros(4 * size),
        }
        _network.spread_bumps(initial["head_b1"])
        counts = _series.n_earlier(channels)
        # With a bump for each level, narrow targets keep draws from spilling into the next level.
        has_few_levels = [len(warp["values"]) <= N_BUMPS for warp in encoding["warps"]]
        jitter = np.where(has_few_levels, LEVEL_JITTER, 1)

        def make_batch(rows: np.ndarray) -> Arrays:
            scores = latent.scores[rows]
            kept = _series.pasts(scores, channels)
            spread = _warps.spread_ties(encoding["warps"], scores, rng)
            previous = np.pad([scores, present[rows]], ((0, 0), (0, 0), (1, 0)))[..., :-1]
            return {
                "described": _series.describe(previous[0], previous[1], kept, counts),
                "lags": kept[: _series.N_LAGS],
                "channels": channels,
                "scores": scores + jitter * (spread - scores),
                "present": present[rows],
            }

        return {
            "network_": self._train(initial, _loss, make_batch, training, BATCH_SIZE),
            "channels_": channels,
            "n_noise_": 2 * len(channels),
        }

    def sample_path(
        self, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """See :meth:`BaseSampler.sample_path`."""
        if (np.diff(steps.clip(max=n_steps), axis=1) < 0).any():
            raise ValueError(
                "The 'sequence' sampler can only continue a series from its beginning, but a "
                "later step was known while an earlier one was hidden. Use "
                "causal_ordering='sequential' and leading features, or sampler='mixture'."
            )
        return super().sample_path(X, steps, n_steps, noise)

    def _draw(
        self, latent: Latent, n_steps: int, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        n_rows, length = latent.scores.shape
        n_draws = noise.shape[1]
        present = latent.score_steps != NEVER
        known = latent.score_steps[:, None] <= np.arange(n_steps)[:, None]
        n_known = (known * np.arange(1, length + 1)).max(axis=2)
        scores = np.empty((length, n_rows, n_steps, n_draws))
        scores[:] = latent.scores.T[:, :, None, None]

        # One pass over the real rows gives the state after every prefix.
        row = np.repeat(np.arange(n_rows), n_steps * n_draws)
        start = np.repeat(n_known, n_draws)
        real = _Reader(self.network_, self.channels_, n_rows)
        drawn = _Reader(self.network_, self.channels_, len(row))
        for t in range(min(n_known.max() + 1, length)):
            if t:
                real.read(t - 1, latent.scores[:, t - 1], present[:, t - 1])
            drawn.state[:, start == t] = real.state[:, row[start == t]]

        by_start = np.argsort(start, kind="stable")
        for batch in batches(len(row), DRAWS_AT_ONCE):
            series = by_start[batch]
            reader = drawn.on(drawn.state.take(series, axis=1))
            its_noise = noise[row[series], series % n_draws].T
            self._continue(scores.reshape(length, -1), series, start[series], reader, its_noise)
        return scores, np.empty((0, *scores.shape[1:]), dtype=np.intp)

    def _continue(
        self,
        scores: np.ndarray,
        series: np.ndarray,
        start: np.ndarray,
        reader: "_Reader",
        noise: np.ndarray,
    ) -> None:
        """Draw these ``series`` of the scores, each from its ``start``; the starts are sorted."""
        length = len(scores)
        warps = self.encoding_["warps"]
        # The score after a column's category counts only if that category is the plain one.
        columns = self.encoding_["columns"]
        gated = {c["score"]: c for c in columns if "score" in c and "category_score" in c}
        for t in range(start[0], length):
            n = np.searchsorted(start, t, side="right")
            begun = reader.on(reader.state[:, :n])
            z = draw_score(begun.predict(t), noise[length + t, :n], noise[t, :n])
            scores[t, series[:n]] = z
            present = np.ones(n)
            if t in gated:
                rank = _warps.from_scores(warps[t - 1], scores[t - 1, series[:n]])
                present = gated[t]["ranked"][rank] == len(gated[t]["special"])
            if t + 1 < length:
                begun.read(t, _warps.settle(warps[t], z) * present, present)


class _Reader:
    """The trained network in numpy, part of the way through many series.

    Each has a column of ``state``: the LSTM's cell, output and inputs, then the channels' pasts.
    """

    def __init__(self, network: Arrays, channels: np.ndarray, n_series: int):
        self.network = network
        self.channels = channels
        self.counts = _series.n_earlier(channels)
        self.size = size = network["weight_hh_l0"].shape[1]
        self.n_seen = size + _series.N_DESCRIBED + PLACE_SIZE
        halves = np.repeat([0.5, 0.5, 1.0, 0.5], size)[:, None]  # sigmoid(x) = (1 + tanh(x/2)) / 2
        self.weights = halves * np.hstack([network["weight_hh_l0"], network["weight_ih_l0"]])
        self.bias = halves * (network["bias_ih_l0"] + network["bias_hh_l0"])[:, None]
        n_kept = _series.N_KEPT * (channels.max() + 1)
        self.state = np.zeros((size + self.n_seen + n_kept, n_series))
        self._advance(0, *np.zeros((2, n_series)))

    def on(self, state: np.ndarray) -> Self:
        reader = copy.copy(self)
        reader.state = state
        return reader

    def predict(self, t: int) -> np.ndarray:
        """Return the outputs for score ``t``, of shape (SCORE_WIDTH, n_series)."""
        seen = self.state[self.size : self.size + self.n_seen]
        outputs = dense(self.network, "head", seen.T).T.copy()
        lags = self.network["lags"][:, self.channels[t]]
        outputs[MEANS] += lags @ self._kept(t)[: _series.N_LAGS]
        return outputs

    def read(self, t: int, scores: np.ndarray, present: np.ndarray) -> None:
        """Take in score ``t``, and get ready to predict the next."""
        _series.remember(self._kept(t), scores, self.counts[t] == 0)
        self._advance(t + 1, scores, present)

    def _kept(self, t: int) -> np.ndarray:
        first = self.size + self.n_seen + _series.N_KEPT * self.channels[t]
        return self.state[first : first + _series.N_KEPT]

    def _advance(self, t: int, previous: np.ndarray, present: np.ndarray) -> None:
        """Take one step, by the equations and in the gate order of ``torch.nn.LSTM``."""
        size = self.size
        cell = self.state[:size]
        seen = self.state[size : size + self.n_seen]
        described = _series.describe(previous, present, self._kept(t), self.counts[t])
        seen[size:-PLACE_SIZE] = described.T
        seen[-PLACE_SIZE:] = self.network["place"][t, :, None]
        gates = self.weights @ seen
        gates += self.bias
        enter, forget, update, leave = np.tanh(gates, out=gates).reshape(4, size, -1)
        cell[:] = ((forget + 1) * cell + (enter + 1) * update) / 2
        seen[:size] = (leave + 1) * np.tanh(cell) / 2


def _loss(weights: Any, batch: Any) -> Any:
    import torch

    place = weights["place"].expand(len(batch["scores"]), -1, -1)
    inputs = torch.cat([batch["described"], place], 2)
    size = weights["weight_hh_l0"].shape[1]
    lstm = torch.nn.LSTM(inputs.shape[2], size, batch_first=True, device="meta")
    of_lstm = {name: weights[name] for name, _ in lstm.named_parameters()}
    states = torch.func.functional_call(lstm, of_lstm, inputs)[0]
    outputs = dense(weights, "head", torch.cat([states, inputs], 2))
    linear = (batch["lags"] * weights["lags"][:, None, batch["channels"]]).sum(0)
    return (_network.score_loss(outputs, batch["scores"] - linear) * batch["present"]).mean()
