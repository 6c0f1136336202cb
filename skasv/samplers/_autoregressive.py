"""One small network per column, which draws that column given any of the others."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._nn._dense import dense, dense_weights
from ..ordering._draw import UniformOrders
from ._base import Training
from ._encoding import _warps
from ._encoding._latent import NEVER, Encoding, Latent
from ._neural import _network
from ._neural._network import SCORE_WIDTH, Arrays, NeuralSampler, draw_from_logits, draw_score
from ._tags import SamplerTags

MAX_VARIABLES = 200  # each has a network that reads all the others, so cost grows as the square
BATCH_SIZE = 256  # in a smaller batch, torch's overhead costs more than the arithmetic
N_TRAINING_ORDERS = 8192  # drawn once and reused, since drawing them for each batch is slow
ORDERED_SHARE = 0.6  # of the steps go to the networks for the ordering, which make most draws
WEIGHT_DECAY = 0.01  # torch's default for AdamW; the penalty on inputs does most of this work
CUT_STRETCH = 1.2  # shows all its predecessors to a target in 1 - 1 / 1.2**2 = 31% of the rows
INPUT_PENALTY = 0.75  # over the root of the number of rows, as is a useless input's gradient
LATER_PENALTY = 0.01  # relative to that on the inputs: enough to fix the scale, too weak to bias
NO_SUCH_LEVEL = -1e4  # a logit of probability zero that, unlike -inf, can be multiplied by zero
DRAWS_AT_ONCE = 512  # keeps the hidden layers in cache


class AutoregressiveSampler(NeuralSampler):
    """Draw the hidden columns one after another, each from its own small network.

    It follows non-linear dependence among mixed columns. A penalty switches off the inputs that a
    column does not depend on. Given an ordering, it draws causes before effects and trains a
    second set of networks for the coalitions that respect the ordering, where each column
    usually has few relevant inputs. It stays valid for every other coalition.

    Parameters
    ----------
    hidden_size : int, default=32
        The width of each network's two hidden layers.
    sparsity : float, default=1.0
        The strength of the penalty on inputs.
    max_steps : int, default=2400
        The most gradient steps; training stops early once held-out rows stop improving.
    learning_rate : float, default=0.02
    device : str, default="cpu"
        Where torch trains, such as "cuda". Draws are always made on the CPU.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    networks_ : list of dicts of arrays
        The weights for any coalition, followed by those for the ordering if there is one.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=1000)
    >>> X = np.c_[x, 2 * x + rng.normal(0, 0.5, size=1000)]
    >>> sampler = AutoregressiveSampler(max_steps=90, random_state=0).fit(X)
    >>> noise = rng.random((1, 500, sampler.n_noise_))
    >>> drawn = sampler.sample([[1.0, np.nan]], [[True, False]], noise)
    >>> print(drawn[0, :, 1].mean().round())
    2.0
    """

    networks_: list[Arrays]
    before_: np.ndarray
    turns_: np.ndarray

    def __init__(
        self,
        *,
        hidden_size: int = 32,
        sparsity: float = 1.0,
        max_steps: int = 2400,
        learning_rate: float = 0.02,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ):
        self.hidden_size = hidden_size
        self.sparsity = sparsity
        self.max_steps = max_steps
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __sampler_tags__(self) -> SamplerTags:
        # Each column keeps its own noise, whatever else is known.
        return replace(super().__sampler_tags__(), smooth_along_paths=True)

    def _learn(self, encoding: Encoding, latent: Latent, training: Training) -> dict[str, Any]:
        n_scores = len(encoding["warps"])
        n_categories = len(encoding["sizes"])
        if n_scores + n_categories > MAX_VARIABLES:
            raise ValueError(
                f"AutoregressiveSampler handles at most {MAX_VARIABLES} columns, and would need "
                f"{n_scores + n_categories} networks here. Use sampler='mixture' or 'sequence'."
            )
        before = training.before
        turns = np.argsort(np.argsort(before.sum(axis=0), kind="stable"))
        learn = partial(self._learn_networks, encoding, latent, training, turns)
        networks = [learn(np.zeros_like(before), None, 1 - ORDERED_SHARE if before.any() else 1.0)]
        if before.any():
            networks.append(learn(before, networks[0], ORDERED_SHARE))
        return {
            "networks_": networks,
            "before_": before,
            "turns_": turns,
            "n_noise_": 2 * n_scores + n_categories,
        }

    def _learn_networks(
        self,
        encoding: Encoding,
        latent: Latent,
        training: Training,
        turns: np.ndarray,
        before: np.ndarray,
        initial: Arrays | None,
        share_of_steps: float,
    ) -> Arrays:
        rng = training.rng
        sizes = encoding["sizes"]
        targets = _target_columns(encoding)
        present = latent.score_steps != NEVER
        inputs = _network.network_inputs(sizes, latent, 0).astype(np.float32)
        width = max([SCORE_WIDTH, *sizes])
        constants = {
            "input_of": _network.input_columns(encoding) == np.arange(len(before))[:, None],
            "no_such_level": NO_SUCH_LEVEL * (np.arange(width) >= np.array(sizes)[:, None, None]),
        }
        drawn_earlier = (turns < turns[targets, None])[:, None]
        all_times = _times_of_arrival(before, rng)

        def make_batch(rows: np.ndarray) -> Arrays:
            # As when drawing: a coalition without the target, and every column drawn before it.
            times = all_times[rng.integers(len(all_times), size=len(rows))]
            shares = (CUT_STRETCH * np.sqrt(rng.random((len(rows), 1)))).clip(max=1)
            cuts = times[:, targets] * shares
            return constants | {
                "inputs": inputs[rows],
                "visible": (times < cuts.T[:, :, None]) | drawn_earlier,
                "scores": _warps.spread_ties(encoding["warps"], latent.scores[rows], rng).T,
                "present": present[rows].T,
                "categories": latent.categories[rows].T,
            }

        if initial is None:
            widths = [inputs.shape[1], self.hidden_size, self.hidden_size, width]
            initial = dense_weights("net", widths, rng, stack=(len(targets),))
            _network.spread_bumps(initial["net_b2"][: present.shape[1]])
        loss = partial(_loss, penalty=self.sparsity * INPUT_PENALTY / np.sqrt(len(inputs)))
        return self._train(
            initial, loss, make_batch, training, BATCH_SIZE, WEIGHT_DECAY, share_of_steps
        )

    def _draw(
        self, latent: Latent, n_steps: int, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        n_rows, n_draws, n_noise = noise.shape
        encoding = self.encoding_
        n_scores = len(encoding["warps"])
        targets = _target_columns(encoding)
        # From here on, each step of a row is a row of its own.
        latent = latent.take(np.arange(n_rows).repeat(n_steps))
        step = np.tile(np.arange(n_steps), n_rows)[:, None]
        hidden = np.zeros((n_rows * n_steps, len(self.before_)), dtype=bool)
        hidden[:, targets[:n_scores]] = latent.score_steps > step
        hidden[:, targets[n_scores:]] = latent.category_steps > step  # overrules its score
        known = ~hidden & np.isin(np.arange(hidden.shape[1]), targets)
        after_hidden = hidden.astype(np.float32) @ self.before_.astype(np.float32) > 0
        in_order = ~(known & after_hidden).any(axis=1) & self.before_.any()

        inputs = _network.network_inputs(encoding["sizes"], latent, step)
        shape = (n_rows, n_steps, n_draws)
        draws = _Draws(
            encoding,
            np.repeat(inputs, n_draws, axis=0),
            np.repeat(latent.scores.T, n_draws, axis=1),
            np.repeat(latent.categories.T, n_draws, axis=1),
            np.repeat(np.moveaxis(noise, 2, 0), n_steps, axis=1).reshape(n_noise, -1),
        )
        for column in sorted(encoding["columns"], key=lambda c: self.turns_[c["position"]]):
            for which, networks in enumerate(self.networks_):
                wanted = hidden[:, column["position"]] & (in_order == which)
                rows = np.flatnonzero(np.repeat(wanted, n_draws))
                for start in range(0, len(rows), DRAWS_AT_ONCE):
                    draws.fill(column, networks, rows[start : start + DRAWS_AT_ONCE])
        return draws.scores.reshape(-1, *shape), draws.categories.reshape(-1, *shape)


@dataclass(frozen=True)
class _Draws:
    """Draws in the making. ``inputs`` has a row for each, and the other arrays a column."""

    encoding: Encoding
    inputs: np.ndarray
    scores: np.ndarray
    categories: np.ndarray
    noise: np.ndarray

    def fill(self, column: dict[str, Any], networks: Arrays, rows: np.ndarray) -> None:
        """Draw one column in ``rows``, and show it to the networks that come later."""
        sizes = self.encoding["sizes"]
        n_scores = len(self.scores)
        seen = self.inputs.take(rows, axis=0)
        if (k := column.get("category")) is not None:
            logits = _outputs(networks, n_scores + k, seen, sizes[k])
            drawn = draw_from_logits(logits, self.noise[n_scores + k, rows])
            self.categories[k, rows] = drawn
            self.inputs[rows, 2 * n_scores + sum(sizes[:k]) + drawn] = 1
            if "score" in column:
                seen = seen[drawn == sizes[k] - 1]  # the last category is that of an amount
                rows = rows[drawn == sizes[k] - 1]
        if (k := column.get("score")) is not None:
            outputs = _outputs(networks, k, seen, SCORE_WIDTH)
            bump_noise = self.noise[n_scores + len(sizes) + k, rows]
            self.scores[k, rows] = z = draw_score(outputs, bump_noise, self.noise[k, rows])
            self.inputs[rows, k] = _warps.settle(self.encoding["warps"][k], z)
            self.inputs[rows, n_scores + k] = 1


def _target_columns(encoding: Encoding) -> np.ndarray:
    return np.array(encoding["score_columns"] + encoding["category_columns"], dtype=np.intp)


def _times_of_arrival(before: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return sets of times in (0, 1) at which columns become known, each after its ancestors."""
    times = rng.random((N_TRAINING_ORDERS, len(before)))
    if not before.any():
        return times
    keys = rng.integers(2**63, size=len(times)).astype(np.uint64)
    return (UniformOrders(before)(times, keys) + 0.5) / len(before)


def _outputs(networks: Arrays, target: int, inputs: np.ndarray, width: int) -> np.ndarray:
    """Return the first ``width`` outputs of one network, of shape (width, n_rows)."""
    network = {name: stack[target] for name, stack in networks.items()}
    network |= {name: network[name][:, :width] for name in ("net_w2", "net_b2")}
    return dense(network, "net", inputs).T.copy()


def _loss(weights: Any, batch: Any, penalty: float) -> Any:
    n_scores = len(batch["scores"])
    outputs = dense(weights, "net", batch["inputs"] * (batch["visible"] @ batch["input_of"]))
    of_scores = _network.score_loss(outputs[:n_scores, :, :SCORE_WIDTH], batch["scores"])
    logits = (outputs[n_scores:] + batch["no_such_level"]).log_softmax(2)
    of_categories = -logits.gather(2, batch["categories"][:, :, None])
    loss = ((of_scores * batch["present"]).sum() + of_categories.sum()) / len(batch["inputs"])
    if not weights["net_w0"].requires_grad:
        return loss  # held-out rows judge the fit alone
    # A log penalty (Candes, Wakin and Boyd, 2008) on the norm of each column's weights removes weak
    # inputs and spares strong ones. The later layers are held back too, or they would grow to make
    # up for it. The 1e-6 keeps the gradient of the root finite at zero.
    strength = ((weights["net_w0"] ** 2).sum(2) @ batch["input_of"].T + 1e-6).sqrt()
    later = sum((weights[name] ** 2).sum() for name in ("net_w1", "net_w2"))
    return loss + penalty * ((2 * strength).log1p().sum() / 2 + LATER_PENALTY * later)
