"""What the neural samplers share: their parameters, training call, inputs and outputs."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.utils import check_scalar

from ..._statistics._groups import split_groups
from .._base import Training
from .._encoding._latent import Encoding, Latent, LatentSampler

# A score is drawn from a mixture density network (Bishop, 1994).
N_BUMPS = 4  # normals in the mixture: enough for two modes that are each skewed
SCORE_WIDTH = 3 * N_BUMPS  # a weight, a mean and a spread for each
MEANS = slice(N_BUMPS, 2 * N_BUMPS)
LOG_SPREAD_RANGE = (-6.0, 2.0)  # scores have a spread of one; with no floor, a tie has no optimum
HELD_OUT_SHARE = 0.1  # these rows only say when to stop, so most are left to learn from
MAX_HELD_OUT = 2000  # they are scored in every round, which must stay cheap beside the training
LEAST_HELD_BATCHES = 4  # fewer rows are repeated under other masks, or the masks' luck decides
MAX_PASSES = 300  # over the rows, by when a small table has nothing more to teach
LEAST_STEPS = 300  # added to those, since the weights need them to leave their start
Arrays = dict[str, np.ndarray]


class NeuralSampler(LatentSampler):
    """Base of the samplers that train a network."""

    hidden_size: int
    max_steps: int
    learning_rate: float
    device: str
    verbose: int

    def _train(
        self,
        initial: Arrays,
        loss: Callable[[Any, Any], Any],
        make_batch: Callable[[np.ndarray], Arrays],
        training: Training,
        batch_size: int,
        weight_decay: float = 0.0,
        share_of_steps: float = 1.0,
    ) -> Arrays:
        """Train on batches that ``make_batch`` builds from row numbers, with early stopping."""
        from ..._nn._training import train_network

        check_scalar(self.max_steps, "max_steps", Integral, min_val=1)
        check_scalar(
            self.learning_rate, "learning_rate", Real, min_val=0, include_boundaries="neither"
        )
        weights = training.weights
        train, held = split_groups(training.entities, HELD_OUT_SHARE, MAX_HELD_OUT, training.rng)
        cumulative = np.cumsum(weights[train])

        def next_batch() -> Arrays:
            picks = training.rng.random(batch_size) * cumulative[-1]
            return make_batch(train[np.searchsorted(cumulative, picks)])

        # Evenly spaced picks weigh the held-out rows, and repeat few ones under several masks.
        n_picks = max(len(held), LEAST_HELD_BATCHES * batch_size)
        picks = (np.arange(n_picks) + 0.5) / n_picks * weights[held].sum()
        worth_taking = LEAST_STEPS + MAX_PASSES * len(train) // batch_size
        return train_network(
            initial,
            loss,
            next_batch,
            make_batch(held[np.searchsorted(np.cumsum(weights[held]), picks)]),
            n_steps=math.ceil(share_of_steps * min(self.max_steps, worth_taking)),
            learning_rate=self.learning_rate,
            weight_decay=weight_decay,
            device=self.device,
            description=f"Training {type(self).__name__}",
            verbose=self.verbose,
        )


def input_columns(encoding: Encoding) -> np.ndarray:
    """Return the table column behind each of a network's inputs."""
    levels = np.repeat(np.array(encoding["category_columns"], dtype=np.intp), encoding["sizes"])
    return np.r_[encoding["score_columns"], encoding["score_columns"], levels].astype(np.intp)


def network_inputs(sizes: list[int], latent: Latent, step: np.ndarray | int) -> np.ndarray:
    """Lay out scores, a flag for each, and one-hot categories; zero if hidden at this ``step``."""
    has_score = latent.score_steps <= step
    one_hot = np.zeros((len(has_score), sum(sizes)))
    starts = np.cumsum([0, *sizes], dtype=np.intp)[:-1]
    np.put_along_axis(one_hot, latent.categories + starts, latent.category_steps <= step, axis=1)
    return np.hstack([latent.scores * has_score, has_score, one_hot])


def score_loss(outputs: Any, scores: Any) -> Any:
    """Return minus the log-density of scores, given torch outputs of width ``SCORE_WIDTH``."""
    logits, means, log_spreads = outputs.movedim(-1, 0).contiguous().split(N_BUMPS)
    log_spreads = log_spreads.clamp(*LOG_SPREAD_RANGE)
    standard = (scores - means) * (-log_spreads).exp()
    return logits.logsumexp(0) - (logits - log_spreads - standard**2 / 2).logsumexp(0)


def spread_bumps(biases: np.ndarray) -> None:
    """Start the means apart, over the middle half of the scores; equal ones would stay equal."""
    biases[..., MEANS] = np.linspace(-0.6, 0.6, N_BUMPS)


def draw_from_logits(logits: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Draw one level for each uniform; the levels lie along the first axis of ``logits``."""
    cumulative = np.exp(logits - logits.max(axis=0))
    for level in range(1, len(cumulative)):  # much faster than cumsum along a short axis
        cumulative[level] += cumulative[level - 1]
    return (cumulative[:-1] < uniform * cumulative[-1]).sum(axis=0)


def draw_score(outputs: np.ndarray, bump_noise: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Draw from numpy outputs of shape (``SCORE_WIDTH``, n)."""
    bump = draw_from_logits(outputs[:N_BUMPS], bump_noise)
    draws = np.arange(len(bump))
    spread = np.exp(outputs[2 * N_BUMPS + bump, draws].clip(*LOG_SPREAD_RANGE))
    return outputs[N_BUMPS + bump, draws] + spread * ndtri(noise)
