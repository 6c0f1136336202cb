"""A recurrent network that continues a series from its known beginning (Sec. 4.3)."""

from typing import Any

import numpy as np

from .._layers import dense, dense_weights
from . import _warps
from ._base import Training
from ._encoding import NEVER, Encoding, Latent
from ._neural import SCORE_WIDTH, Arrays, NeuralSampler, draw_score, score_loss, spread_bumps

BATCH_SIZE = 64
DRAWS_AT_ONCE = 512  # keeps the gates in cache


class SequenceSampler(NeuralSampler):
    """An LSTM that draws each column given all the earlier ones.

    Channels are drawn one after another within each step. The network only looks forward, so
    it serves ``causal_ordering="sequential"`` and refuses a coalition that is not a prefix.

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
    """

    _all_scores = True
    prefixes_only = True
    network_: Arrays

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

    def _learn(
        self, encoding: Encoding, latent: Latent, weights: np.ndarray, training: Training
    ) -> dict[str, Any]:
        rng, size, length = training.rng, self.hidden_size, latent.scores.shape[1]
        present = latent.score_steps != NEVER
        # Series of several channels repeat with that period, so those positions start alike.
        period = _period(training.before) if length == encoding["n_columns"] else 1
        initial = dense_weights("head", [size + 4, size, SCORE_WIDTH], rng) | {
            "place": np.tile(rng.normal(0, 1.0 if period > 1 else 0.0, (period, 4)), (length, 1))[
                :length
            ],
            "weight_ih_l0": rng.normal(0, 0.4, (4 * size, 6)),
            "weight_hh_l0": rng.normal(0, 0.5 / np.sqrt(size), (4 * size, size)),
            "bias_ih_l0": np.repeat([0.0, 1.0, 0.0, 0.0], size),
            "bias_hh_l0": np.zeros(4 * size),
        }
        spread_bumps(initial["head_b1"])

        def make_batch(rows: np.ndarray) -> Arrays:
            seen = np.stack([latent.scores[rows], present[rows]], axis=2)
            return {
                "previous": np.pad(seen, ((0, 0), (1, 0), (0, 0)))[:, :-1],
                "scores": _warps.spread_ties(encoding["warps"], latent.scores[rows], rng),
                "present": present[rows],
            }

        return {
            "network_": self._train(initial, _loss, make_batch, weights, rng, BATCH_SIZE),
            "n_noise_": 2 * length,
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
        (n_rows, length), n_draws = latent.scores.shape, noise.shape[1]
        present = latent.score_steps != NEVER
        known = latent.score_steps[:, None] <= np.arange(n_steps)[:, None]
        n_known = (known * np.arange(1, length + 1)).max(axis=2)
        scores = np.empty((length, n_rows, n_steps, n_draws))
        scores[:] = latent.scores.T[:, :, None, None]

        # One pass over the real rows gives the state after every prefix.
        row, start = np.repeat(np.arange(n_rows), n_steps * n_draws), np.repeat(n_known, n_draws)
        states = np.empty((2, len(row), self.hidden_size))
        state, previous = np.zeros((2, n_rows, self.hidden_size)), np.zeros((n_rows, 2))
        for t in range(min(n_known.max() + 1, length)):
            self._advance(state, previous, t)
            states[:, start == t] = state[:, row[start == t]]
            previous = np.c_[latent.scores[:, t], present[:, t]]

        flat, by_start = scores.reshape(length, -1), np.argsort(start, kind="stable")
        for first in range(0, len(row), DRAWS_AT_ONCE):
            own = by_start[first : first + DRAWS_AT_ONCE]
            self._continue(flat, own, start[own], states[:, own], noise[row[own], own % n_draws].T)
        return scores, np.empty((0, *scores.shape[1:]), dtype=np.intp)

    def _continue(
        self,
        scores: np.ndarray,
        own: np.ndarray,
        start: np.ndarray,
        state: np.ndarray,
        noise: np.ndarray,
    ) -> None:
        """Draw the series numbered ``own``, each from its ``start``; the starts are sorted."""
        length, warps = len(scores), self.encoding_["warps"]
        # The score after a column's category counts only if that category is the plain one.
        gated = {
            c["score"]: c
            for c in self.encoding_["columns"]
            if "score" in c and "category_score" in c
        }
        for t in range(start[0], length):
            n = np.searchsorted(start, t, side="right")
            place = np.broadcast_to(self.network_["place"][t], (n, 4))
            outputs = dense(self.network_, "head", np.hstack([state[0, :n], place]))
            scores[t, own[:n]] = z = draw_score(
                outputs.T.copy(), noise[length + t, :n], noise[t, :n]
            )
            present = np.ones(n)
            if t in gated:
                category = gated[t]["ranked"][
                    _warps.from_scores(warps[t - 1], scores[t - 1, own[:n]])
                ]
                present = category == len(gated[t]["special"])
            if t + 1 < length:
                self._advance(
                    state[:, :n], np.c_[_warps.settle(warps[t], z) * present, present], t + 1
                )

    def _advance(self, state: np.ndarray, previous: np.ndarray, t: int) -> None:
        """Take one LSTM step in place, as torch does."""
        net, size = self.network_, self.hidden_size
        bias = net["bias_ih_l0"] + net["bias_hh_l0"] + net["weight_ih_l0"][:, 2:] @ net["place"][t]
        weights = np.vstack([net["weight_hh_l0"].T, net["weight_ih_l0"][:, :2].T, bias])
        weights *= np.repeat([0.5, 0.5, 1.0, 0.5], size)  # sigmoid(x) = (1 + tanh(x / 2)) / 2
        given = np.hstack([state[0], previous, np.ones((len(previous), 1))])
        gates = given @ weights.reshape(-1, 4, size).swapaxes(0, 1)
        enter, forget, update, leave = np.tanh(gates, out=gates)
        state[1] = ((forget + 1) * state[1] + (enter + 1) * update) / 2
        state[0] = (leave + 1) * np.tanh(state[1]) / 2


def _period(before: np.ndarray) -> int:
    """Return the number of channels, which is the number of columns that nothing precedes."""
    return int((~before.any(axis=0)).sum()) if before.any() else 1


def _loss(weights: Any, batch: Any) -> Any:
    import torch

    place = weights["place"].expand(len(batch["scores"]), -1, -1)
    lstm = torch.nn.LSTM(6, weights["weight_hh_l0"].shape[1], batch_first=True, device="meta")
    own = {name: weights[name] for name, _ in lstm.named_parameters()}
    states = torch.func.functional_call(lstm, own, torch.cat([batch["previous"], place], 2))[0]
    outputs = dense(weights, "head", torch.cat([states, place], 2))
    return (score_loss(outputs, batch["scores"]) * batch["present"]).mean()
