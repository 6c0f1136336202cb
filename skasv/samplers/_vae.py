"""The paper's masked variational autoencoder (Sec. 2.1, App. B.1)."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._nn._dense import LAST_LAYER_SCALE, dense, dense_weights
from ._base import Training, draw_from_logits
from ._encoding import _warps
from ._encoding._latent import NEVER, Encoding, Latent
from ._neural._network import LOG_SPREAD_RANGE, Arrays, NeuralSampler, input_columns, network_inputs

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

    def _learn(
        self, encoding: Encoding, latent: Latent, weights: np.ndarray, training: Training
    ) -> dict[str, Any]:
        rng, sizes, source = training.rng, encoding["sizes"], input_columns(encoding)
        n_scores, present = latent.scores.shape[1], latent.score_steps != NEVER
        n_latent = min(self.latent_size, n_scores + len(sizes))

        def make_batch(rows: np.ndarray) -> Arrays:
            # Every size of coalition is equally likely, as in Eq. 1.
            known = rng.random((len(rows), encoding["n_columns"])) < rng.random((len(rows), 1))
            rest = present[rows], latent.categories[rows], latent.category_steps[rows] != NEVER
            spread = _warps.spread_ties(encoding["warps"], latent.scores[rows], rng)
            return {
                "whole": network_inputs(sizes, spread, *rest),
                "masked": network_inputs(sizes, latent.scores[rows], *rest) * known[:, source],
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
        trained = self._train(
            initial, loss, make_batch, weights, rng, BATCH_SIZE, weight_decay=WEIGHT_DECAY
        )
        return {
            "network_": {name: a for name, a in trained.items() if not name.startswith("encoder")},
            "n_noise_": 1 + n_latent + n_scores + len(sizes),
        }

    def _draw(
        self, latent: Latent, n_steps: int, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sizes, n_scores = self.encoding_["sizes"], latent.scores.shape[1]
        n_latent = noise.shape[2] - 1 - n_scores - len(sizes)
        code_noise, score_noise, category_noise = np.split(
            noise[..., 1:], [n_latent, n_latent + n_scores], axis=2
        )
        code_noise, score_noise = ndtri(code_noise), ndtri(score_noise)
        shape = (len(noise), n_steps, noise.shape[1])
        scores, categories = (
            np.empty((n_scores, *shape)),
            np.empty((len(sizes), *shape), dtype=np.intp),
        )
        for step in range(n_steps):
            masked = network_inputs(
                sizes,
                latent.scores,
                latent.score_steps <= step,
                latent.categories,
                latent.category_steps <= step,
            )
            peaks = dense(self.network_, "masked", masked).reshape(len(masked), N_PEAKS, -1)
            peak = draw_from_logits(peaks[..., 0].T[..., None], noise[..., 0])
            mean, log_spread = np.split(peaks[np.arange(len(masked))[:, None], peak, 1:], 2, axis=2)
            code = mean + np.exp(log_spread.clip(*LOG_SPREAD_RANGE)) * code_noise
            given = np.hstack([code.reshape(-1, n_latent), np.repeat(masked, shape[2], axis=0)])
            outputs = dense(self.network_, "decoder", given).T.reshape(-1, shape[0], shape[2])
            mean, log_spread, *logits = np.split(outputs, np.cumsum([n_scores, n_scores, *sizes]))[
                :-1
            ]
            scores[:, :, step] = mean + np.exp(log_spread.clip(*LOG_SPREAD_RANGE)) * np.moveaxis(
                score_noise, 2, 0
            )
            for k, own in enumerate(logits):
                categories[k, :, step] = draw_from_logits(own, category_noise[..., k])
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

    whole, masked = batch["whole"], batch["masked"]
    mean, log_spread = dense(weights, "encoder", torch.cat([whole, masked], 1)).chunk(2, 1)
    log_spread = log_spread.clamp(*LOG_SPREAD_RANGE)
    code = mean + log_spread.exp() * batch["noise"]
    peaks = dense(weights, "masked", masked).reshape(len(code), N_PEAKS, -1)
    log_prior = peaks[..., 0].log_softmax(1) + _log_normal(
        code[:, None], *peaks[..., 1:].chunk(2, 2)
    ).sum(2)
    divergence = _log_normal(code, mean, log_spread).sum() - log_prior.logsumexp(1).sum()

    widths = [n_scores, n_scores, *sizes]
    mean, log_spread, *logits = dense(weights, "decoder", torch.cat([code, masked], 1)).split(
        widths, 1
    )
    scores, scored, *levels = (whole * batch["hidden"]).split(widths, 1)
    likelihood = (_log_normal(scores, mean, log_spread) * scored).sum()
    for own, one_hot in zip(logits, levels, strict=True):
        likelihood = likelihood + (own.log_softmax(1) * one_hot).sum()
    return (divergence - likelihood) / len(code)
