"""The network of conditionals: from a row's known cells to each hidden column's distribution.

It never sees the model, so one network serves any model of the table. The first layer adds up a
vector for each known cell, two residual layers follow, and each column ends in a softmax over its
bins. It is small enough that its gradient is written out here, which trains several times as fast
as eager torch and needs no import of it.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple, TypedDict

import numpy as np
from tqdm.auto import tqdm

from .._utils._batches import aligned
from ._bins import Bins, Places, smooth_basis

WIDTH = 64  # twice as many units were no nearer the truth, and take twice as long
N_LAYERS = 2
BATCH_SIZE = 512
LEARNING_RATE = 0.006
WEIGHT_DECAY = 0.05
WARM_UP = 0.1  # the share of the steps over which the rate rises; it then falls to zero
OUTPUT_RATE = 0.3  # of the learning rate, since every unit moves each logit

Batch = tuple[Places, np.ndarray]  # rows, and the mask of their known columns


class Network(TypedDict):
    """The weights, in float32. ``offsets`` are the bins' log frequencies among all rows."""

    embedding: np.ndarray  # (n_entries, width)
    layers: np.ndarray  # (n_layers, width, width)
    biases: np.ndarray  # (n_layers, width)
    output: np.ndarray  # (n_bins, width)
    offsets: np.ndarray  # (n_bins,)


def hidden_layer(
    network: Network, places: Places, known: np.ndarray, activations: list | None = None
) -> np.ndarray:
    """Return the last hidden layer, (width, n_lanes), and append what the gradient needs."""
    from ._kernels import add_product, embed

    sums = np.zeros((len(known), network["embedding"].shape[1]), dtype=np.float32)
    embed(network["embedding"], *places, known, sums)
    hidden = aligned(sums.T, sums.T.shape)
    for weights, bias in zip(network["layers"], network["biases"], strict=True):
        active = aligned(hidden, hidden.shape)
        active += bias[:, None]
        np.maximum(active, 0, out=active)
        add_product(weights, active, hidden)
        if activations is not None:
            activations.append(active)
    return hidden


def distributions(
    network: Network, bins: Bins, hidden: np.ndarray, cumulative: bool = False
) -> np.ndarray:
    """Return the probability of every bin, (n_bins, n_lanes), or its running sum in each column."""
    from ._kernels import add_product, lower_logits, normalise

    n_lanes = hidden.shape[1]
    logits = aligned(network["offsets"][:, None], (len(network["offsets"]), n_lanes))
    add_product(network["output"], hidden, logits)
    scratch = np.empty(n_lanes, dtype=np.float32)
    lower_logits(logits, bins["first_bin"], scratch)
    odds = np.exp(logits, out=logits)
    normalise(odds, bins["first_bin"], cumulative, scratch)
    return odds


class Course(NamedTuple):
    """A stretch of training: where its batches come from, and how many it takes."""

    next_batch: Callable[[int], Batch]
    n_steps: int


def train_networks(
    bins: Bins,
    frequencies: np.ndarray,
    courses: list[Course],
    rng: np.random.Generator,
    verbose: int,
) -> list[Network]:
    """Minimise the cross-entropy of the hidden cells. ``frequencies`` are those of the bins.

    Return the network as it stands after each course.
    """
    from ._kernels import adam_step

    to_entries = smooth_basis(bins, bins["first_entry"], constant=True)
    to_bins = smooth_basis(bins, bins["first_bin"], constant=False)  # a softmax ignores it
    from_entries = to_entries.T.tocsr()
    from_bins = to_bins.T.tocsr()
    starts = [
        rng.normal(0, 0.5 / np.sqrt(len(bins["knots"])), (to_entries.shape[1], WIDTH)),
        rng.normal(0, 0.5 / np.sqrt(WIDTH), (N_LAYERS, WIDTH, WIDTH)),
        np.zeros((N_LAYERS, WIDTH)),
        np.zeros((to_bins.shape[1], WIDTH)),  # so that it starts from the frequencies
    ]
    parameters = [start.astype(np.float32) for start in starts]
    moments = [np.zeros((2, start.size), dtype=np.float32) for start in starts]
    offsets = np.log(frequencies, dtype=np.float32)

    def assemble() -> Network:
        embedding, layers, biases, output = parameters
        return Network(
            embedding=to_entries @ embedding,
            layers=layers,
            biases=biases,
            output=to_bins @ output,
            offsets=offsets,
        )

    networks = []
    for next_batch, n_steps in courses:
        for step in tqdm(range(n_steps), "Learning the table", disable=not verbose):
            batch = next_batch(BATCH_SIZE)
            embedding, layers, biases, output = _gradients(assemble(), bins, *batch)
            gradients = from_entries @ embedding, layers, biases, from_bins @ output
            progress = (step + 0.5) / n_steps
            rate = LEARNING_RATE * min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
            rates = np.float32(rate) * np.array([1, 1, 1, OUTPUT_RATE], dtype=np.float32)
            for k, gradient in enumerate(gradients):
                flat = parameters[k].reshape(-1), gradient.reshape(-1)
                adam_step(*flat, *moments[k], rates[k], np.float32(WEIGHT_DECAY))
        networks.append(deepcopy(assemble()))
    return networks


def _gradients(
    network: Network, bins: Bins, places: Places, known: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the loss's gradient by the embedding, the layers, their biases and the output."""
    from ._kernels import cross_entropy_gradient, embed_gradient

    activations: list[np.ndarray] = []
    hidden = hidden_layer(network, places, known, activations)
    by_logit = distributions(network, bins, hidden)
    true_bins = bins["bin_of_entry"].take(places.entries.T)
    cross_entropy_gradient(by_logit, bins["first_bin"], true_bins, hidden_mask(known))
    by_output = by_logit @ hidden.T
    by_hidden = network["output"].T @ by_logit
    by_layer = np.empty_like(network["layers"])
    by_bias = np.empty_like(network["biases"])
    for k, active in reversed(list(enumerate(activations))):
        by_layer[k] = by_hidden @ active.T
        by_active = network["layers"][k].T @ by_hidden
        by_active *= active > 0
        by_bias[k] = by_active.sum(axis=1)
        by_hidden += by_active
    by_embedding = np.zeros_like(network["embedding"])
    embed_gradient(np.ascontiguousarray(by_hidden.T), *places, known, by_embedding)
    return by_embedding, by_layer, by_bias, by_output


def hidden_mask(known: np.ndarray) -> np.ndarray:
    """Return 1 for each hidden cell and 0 for each known one, with the lanes last."""
    return np.ascontiguousarray(~known.T, dtype=np.float32)
