"""The paper's masked variational autoencoder (Sec. 2.1, App. B.1)."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._nn._dense import LAST_LAYER_SCALE, dense, dense_weights
from ._base import Training
from ._encoding import _warps
from ._encoding._latent import Encoding, Latent
from ._neural import _network
from ._neural._network import LOG_SPREAD_RANGE, Arrays, NeuralSampler, network_inputs

BATCH_SIZE = 256  # in a smaller batch, torch's overhead costs more than the arithmetic
START_LOG_SPREAD = -2.0  # a spread of 0.14, so that at first the code is more signal than noise
N_PEAKS = 8  # normals in the masked encoder's mixture; one could not keep clusters apart
WEIGHT_DECAY = 0.05  # these networks are wide enough to memorise a small table


class VAESampler(NeuralSampler):
    """The paper's sampler: an encoder, a masked encoder and a decoder.

    The encoder maps a whole row to a latent code, and the decoder maps the code back. The masked
    encoder learns the distribution of the code given only some of the columns. Each is a dense
    network with two hidden layers.

    Parameters
    ----------
    hidden_size : int, default=100
    latent_size : int, default=16
        The size of the code; never more than the number of columns.
    max_steps : int, default=6000
        The most gradient steps; training stops early once held-out rows stop improving.
    learning_rate : float, default=0.004
    device : str, default="cpu"
        Where torch trains, such as "cuda". Draws are always made on the CPU.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    network_ : dict of arrays
        The weights of the masked encoder and the decoder.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=1000)
    >>> X = np.c_[x, 2 * x + rng.normal(0, 0.5, size=1000)]
    >>> sampler = VAESampler(max_steps=150, random_state=0).fit(X)
    >>> noise = rng.random((1, 500, sampler.n_noise_))
    >>> drawn = sampler.sample([[1.0, np.nan]], [[True, False]], noise)
    >>> print(drawn[0, :, 1].mean().round())
    2.0
    """

    network_: Arrays

    def __init__(
        self,
        *,
        hidden_size: int = 100,
        latent_size: int = 16,
        max_steps: int = 6000,
        learning_rate: float = 0.004,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ):
        self.hidden_size = hidden_size
        self.latent_size = latent_size
        self.max_steps = max_steps
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _learn(self, encoding: Encoding, latent: Latent, training: Training) -> dict[str, Any]:
        rng = training.rng
        sizes = encoding["sizes"]
        source = _network.input_columns(encoding)
        n_scores = latent.scores.shape[1]
        n_latent = min(self.latent_size, n_scores + len(sizes))

        def make_batch(rows: np.ndarray) -> Arrays:
            # Every size of coalition is equally likely, as in Eq. 1.
            known = rng.random((len(rows), encoding["n_columns"])) < rng.random((len(rows), 1))
            batch = latent.take(rows)
            untied = batch._replace(scores=_warps.spread_ties(encoding["warps"], batch.scores, rng))
            return {
                "whole": network_inputs(sizes, untied, 0),
                "masked": network_inputs(sizes, batch, 0) * known[:, source],
                "hidden": ~known[:, source],
                "noise": rng.normal(size=(len(rows), n_latent)),
            }

        hidden = [self.hidden_size] * 2
        initial = (
            dense_weights("encoder", [2 * len(source), *hidden, 2 * n_latent], rng)
            | dense_weights("masked", [len(source), *hidden, N_PEAKS * (1 + 2 * n_latent)], rng)
            | dense_weights("decoder", [n_latent + len(source), *hidden, len(source)], rng)
        )
        # Start with a code that copies the scores, or the decoder learns to do without one.
        initial["encoder_w2"][:, :n_latent] /= LAST_LAYER_SCALE
        initial["encoder_b2"][:, n_latent:] = START_LOG_SPREAD
        initial["decoder_b2"][:, n_scores : 2 * n_scores] = START_LOG_SPREAD
        loss = partial(_loss, n_scores=n_scores, sizes=sizes)
        trained = self._train(initial, loss, make_batch, training, BATCH_SIZE, WEIGHT_DECAY)
        return {
            "network_": {name: a for name, a in trained.items() if not name.startswith("encoder")},
            "n_noise_": 1 + n_latent + n_scores + len(sizes),
        }

    def _draw(
        self, latent: Latent, n_steps: int, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sizes = self.encoding_["sizes"]
        n_rows, n_scores = latent.scores.shape
        n_draws = noise.shape[1]
        n_latent = noise.shape[2] - 1 - n_scores - len(sizes)
        normals = ndtri(noise[..., 1 : 1 + n_latent + n_scores])
        score_noise = np.moveaxis(normals[..., n_latent:], 2, 0)
        scores = np.empty((n_scores, n_rows, n_steps, n_draws))
        categories = np.empty((len(sizes), n_rows, n_steps, n_draws), dtype=np.intp)
        for step in range(n_steps):
            masked = network_inputs(sizes, latent, step)
            peaks = dense(self.network_, "masked", masked).reshape(n_rows, N_PEAKS, -1)
            peak = _network.draw_from_logits(peaks[..., 0].T[..., None], noise[..., 0])
            mean, log_spread = np.split(peaks[np.arange(n_rows)[:, None], peak, 1:], 2, axis=2)
            code = mean + np.exp(log_spread.clip(*LOG_SPREAD_RANGE)) * normals[..., :n_latent]
            given = np.hstack([code.reshape(-1, n_latent), np.repeat(masked, n_draws, axis=0)])
            outputs = dense(self.network_, "decoder", given).T.reshape(-1, n_rows, n_draws)
            mean, log_spread, *logits, _ = np.split(outputs, np.cumsum([n_scores] * 2 + sizes))
            scores[:, :, step] = mean + np.exp(log_spread.clip(*LOG_SPREAD_RANGE)) * score_noise
            for k, of_levels in enumerate(logits):
                uniform = noise[..., k - len(sizes)]
                categories[k, :, step] = _network.draw_from_logits(of_levels, uniform)
        return scores, categories


def _log_normal(x: Any, mean: Any, log_spread: Any) -> Any:
    log_spread = log_spread.clamp(*LOG_SPREAD_RANGE)
    return -(((x - mean) * (-log_spread).exp()) ** 2) / 2 - log_spread


def _loss(weights: Any, batch: Any, n_scores: int, sizes: list[int]) -> Any:
    """Return minus a lower bound on the log-likelihood of the hidden cells.

    It is the evidence lower bound of Ivanov, Figurnov and Vetrov (2019), in which the masked
    encoder is the prior. The divergence from a mixture has no closed form, so one draw stands in.
    """
    import torch

    whole = batch["whole"]
    masked = batch["masked"]
    mean, log_spread = dense(weights, "encoder", torch.cat([whole, masked], 1)).chunk(2, 1)
    log_spread = log_spread.clamp(*LOG_SPREAD_RANGE)
    code = mean + log_spread.exp() * batch["noise"]
    peaks = dense(weights, "masked", masked).reshape(len(code), N_PEAKS, -1)
    by_peak = _log_normal(code[:, None], *peaks[..., 1:].chunk(2, 2)).sum(2)
    log_prior = peaks[..., 0].log_softmax(1) + by_peak
    divergence = _log_normal(code, mean, log_spread).sum() - log_prior.logsumexp(1).sum()

    widths = [n_scores, n_scores, *sizes]
    decoded = dense(weights, "decoder", torch.cat([code, masked], 1))
    mean, log_spread, *logits = decoded.split(widths, 1)
    scores, scored, *levels = (whole * batch["hidden"]).split(widths, 1)
    likelihood = (_log_normal(scores, mean, log_spread) * scored).sum()
    for of_levels, one_hot in zip(logits, levels, strict=True):
        likelihood = likelihood + (of_levels.log_softmax(1) * one_hot).sum()
    return (divergence - likelihood) / len(code)
