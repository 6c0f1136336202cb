"""One small network per column, which draws that column given any of the others."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._layers import dense, dense_weights, silu
from . import _warps
from ._base import Training, draw_from_logits
from ._encoding import NEVER, Encoding, Latent
from ._neural import (
    SCORE_WIDTH,
    Arrays,
    NeuralSampler,
    draw_score,
    input_columns,
    network_inputs,
    score_loss,
    spread_bumps,
)

MAX_VARIABLES = 200
BATCH_SIZE = 256
DRAWS_AT_ONCE = 1024  # keeps the hidden layers in cache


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

    def _learn(
        self, encoding: Encoding, latent: Latent, weights: np.ndarray, training: Training
    ) -> dict[str, Any]:
        n_scores, n_categories = len(encoding["warps"]), len(encoding["sizes"])
        if n_scores + n_categories > MAX_VARIABLES:
            raise ValueError(
                f"AutoregressiveSampler handles at most {MAX_VARIABLES} columns, and would need "
                f"{n_scores + n_categories} networks here. Use sampler='mixture' or 'sequence'."
            )
        before = training.before
        turns = np.argsort(np.argsort(before.sum(axis=0), kind="stable"))
        orderings = [np.zeros_like(before), before][: 1 + before.any()]
        return {
            "networks_": [
                self._learn_networks(encoding, latent, weights, b, turns, training.rng)
                for b in orderings
            ],
            "before_": before,
            "turns_": turns,
            "n_noise_": 2 * n_scores + n_categories,
        }

    def _learn_networks(
        self,
        encoding: Encoding,
        latent: Latent,
        weights: np.ndarray,
        before: np.ndarray,
        turns: np.ndarray,
        rng: np.random.Generator,
    ) -> Arrays:
        sizes, targets, source = (
            encoding["sizes"],
            _target_columns(encoding),
            input_columns(encoding),
        )
        n_scores, present = latent.scores.shape[1], latent.score_steps != NEVER
        inputs = network_inputs(
            sizes, latent.scores, present, latent.categories, latent.category_steps != NEVER
        ).astype(np.float32)
        earlier = turns < turns[targets, None]
        draw_times = _time_sampler(before, turns, rng)

        def make_batch(rows: np.ndarray) -> Arrays:
            # As when drawing: a coalition without the target, and every column drawn before it.
            times = draw_times(len(rows))
            cuts = times[:, targets] * np.sqrt(rng.random((len(rows), 1))) * 1.2
            visible = (times < np.minimum(cuts, times[:, targets]).T[:, :, None]) | earlier[:, None]
            return {
                "inputs": inputs[rows],
                "visible": visible,
                "scores": _warps.spread_ties(encoding["warps"], latent.scores[rows], rng).T,
                "present": present[rows].T,
                "categories": latent.categories[rows].T,
                "input_of": source == np.arange(len(before))[:, None],
                "no_such_level": -1e4 * (np.arange(width) >= np.array(sizes)[:, None, None]),
            }

        width = max([SCORE_WIDTH, *sizes])
        initial = dense_weights(
            "net", [len(source), self.hidden_size, self.hidden_size, width], rng, (len(targets),)
        )
        spread_bumps(initial["net_b2"][:n_scores])
        penalty = self.sparsity * 0.3 / np.sqrt(len(weights))
        return self._train(
            initial,
            partial(_loss, penalty=penalty),
            make_batch,
            weights,
            rng,
            BATCH_SIZE,
            weight_decay=WD,
        )

    def _draw(
        self, latent: Latent, n_steps: int, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        n_rows, n_draws, _ = noise.shape
        encoding, steps = self.encoding_, np.arange(n_steps)[:, None]
        n_scores, targets = len(encoding["warps"]), _target_columns(encoding)
        has_score, has_category = (
            (part[:, None] <= steps).reshape(n_rows * n_steps, -1)
            for part in (latent.score_steps, latent.category_steps)
        )
        scores, categories = (
            np.repeat(part, n_steps, axis=0) for part in (latent.scores, latent.categories)
        )
        known = np.zeros((n_rows * n_steps, len(self.before_)), dtype=bool)
        known[:, targets[:n_scores]] = has_score
        known[:, targets[n_scores:]] = has_category  # decides, where a column has both
        # The second set of networks has never seen a column's descendants.
        in_order = (
            known.astype(np.float32) @ self.before_.T.astype(np.float32) == 0
        ) & self.before_.any()

        inputs = np.repeat(
            network_inputs(encoding["sizes"], scores, has_score, categories, has_category),
            n_draws,
            axis=0,
        )
        scores, categories = (np.repeat(part.T, n_draws, axis=1) for part in (scores, categories))
        noise = np.broadcast_to(
            np.moveaxis(noise, 2, 0)[:, :, None], (noise.shape[2], n_rows, n_steps, n_draws)
        ).reshape(noise.shape[2], -1)
        level_starts = 2 * n_scores + np.cumsum([0, *encoding["sizes"]])

        for column in sorted(encoding["columns"], key=lambda c: self.turns_[c["position"]]):
            position = column["position"]
            for which, networks in enumerate(self.networks_):
                hidden = np.flatnonzero(
                    np.repeat(~known[:, position] & (in_order[:, position] == which), n_draws)
                )
                for start in range(0, len(hidden), DRAWS_AT_ONCE):
                    rows = hidden[start : start + DRAWS_AT_ONCE]
                    seen, plain = inputs.take(rows, axis=0), slice(None)
                    if (k := column.get("category")) is not None:
                        logits = _outputs(networks, n_scores + k, seen, encoding["sizes"][k])
                        drawn = categories[k, rows] = draw_from_logits(
                            logits, noise[n_scores + k, rows]
                        )
                        inputs[rows, level_starts[k] + drawn] = 1
                        plain = drawn == encoding["sizes"][k] - 1
                    if (k := column.get("score")) is not None:
                        rows, outputs = rows[plain], _outputs(networks, k, seen[plain], SCORE_WIDTH)
                        scores[k, rows] = z = draw_score(
                            outputs, noise[len(targets) + k, rows], noise[k, rows]
                        )
                        inputs[rows, k], inputs[rows, n_scores + k] = (
                            _warps.settle(encoding["warps"][k], z),
                            1,
                        )
        shape = (n_rows, n_steps, n_draws)
        return scores.reshape(n_scores, *shape), categories.reshape(len(categories), *shape)


WD = 0.01


def _target_columns(encoding: Encoding) -> np.ndarray:
    return np.array(encoding["score_columns"] + encoding["category_columns"], dtype=np.intp)


def _time_sampler(
    before: np.ndarray, turns: np.ndarray, rng: np.random.Generator
) -> Callable[[int], np.ndarray]:
    """Return a source of times at which columns become known, each after its ancestors'."""
    times = rng.random((8192, len(before)))
    if before.any():
        from ..ordering._draw import UniformOrders

        positions = UniformOrders(before)(
            times, rng.integers(2**63, size=len(times)).astype(np.uint64)
        )
        times = (positions + 0.5) / len(before)
    return lambda n_rows: times[rng.integers(len(times), size=n_rows)]


def _outputs(networks: Arrays, target: int, inputs: np.ndarray, width: int) -> np.ndarray:
    hidden = silu(
        dense(
            {name: networks[name][target] for name in ("net_w0", "net_b0", "net_w1", "net_b1")},
            "net",
            inputs,
        )
    )
    return (
        networks["net_w2"][target, :, :width].T @ hidden.T + networks["net_b2"][target, :, :width].T
    )


def _loss(weights: Any, batch: Any, penalty: float) -> Any:
    n_scores = len(batch["scores"])
    outputs = dense(weights, "net", batch["inputs"] * (batch["visible"] @ batch["input_of"]))
    loss = (
        score_loss(outputs[:n_scores, :, :SCORE_WIDTH], batch["scores"]) * batch["present"]
    ).sum()
    logits = (outputs[n_scores:] + batch["no_such_level"]).log_softmax(2)
    loss = (loss - logits.gather(2, batch["categories"][:, :, None]).sum()) / len(batch["inputs"])
    if not weights["net_w0"].requires_grad:
        return loss  # held-out rows judge the fit alone
    strength = ((weights["net_w0"] ** 2).sum(2) @ batch["input_of"].T + 1e-6).sqrt()
    upper = sum((weights[name] ** 2).sum() for name in ("net_w1", "net_w2"))
    return loss + penalty * (PEN(strength) + L2 * upper)


L2 = 0.01
PEN = lambda s: (s / 0.5).log1p().sum() * 0.5
