"""The network that outputs ASVs. The same code runs on torch's tensors and on numpy's arrays."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from .._fit._engine import Engine
from .._nn._dense import activate, dense, dense_weights
from .._statistics._range import outside_range
from .._table import Rows
from ._inputs import Encoding, has_rare_level, inputs_of

WIDTH = 96  # twice as many units gain under 2% on noisy labels, and take twice as long


class NetworkState(TypedDict):
    """A trained network. It reads ``(cells - centre) / spread``, and outputs values over ``units``.

    ``learned`` lists the model's outputs that it has values for. ``scales``, ``shares``, ``size``
    and ``error`` have shape (n_features, n_learned). The last three fields are means on held-out
    rows: of the squared values, of their squared distance from sampled ones, and of the leverage.
    """

    encoding: Encoding
    centre: np.ndarray
    spread: np.ndarray
    marginal_spread: float
    weights: dict[str, np.ndarray]
    hidden_centre: np.ndarray
    whitening: np.ndarray  # of the last hidden layer, on the labelled rows
    learned: np.ndarray
    cancels: bool  # whether the outputs' values sum to zero, as those of classes do
    units: np.ndarray
    scales: np.ndarray
    shares: np.ndarray
    size: np.ndarray
    error: np.ndarray
    leverage: float


def connections(of_inputs: np.ndarray, layers: np.ndarray, n_learned: int) -> dict[str, np.ndarray]:
    """Mark the weights that lead to no earlier layer of the ordering, as in MADE (Germain, 2015).

    The arguments give the layers of the inputs and of the features, which share out the units.
    """
    of_units = np.sort(layers)[np.arange(WIDTH) * len(layers) // WIDTH]
    of_values = layers.repeat(n_learned)
    ends = {"first": (of_inputs, of_units), "skip": (of_inputs, of_values)}
    ends |= dict.fromkeys(("second", "third"), (of_units, of_units))
    ends |= dict.fromkeys(("last", "gate"), (of_units, of_values))
    return {f"{name}_w0": start[:, None] <= end for name, (start, end) in ends.items()}


def initial_weights(
    masks: dict[str, np.ndarray], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    weights: dict[str, np.ndarray] = {}
    for name, mask in masks.items():
        weights |= dense_weights(name.removesuffix("_w0"), list(mask.shape), rng)
    shape = masks["first_w0"].shape
    weights["first_w0"] = rng.normal(0, 1 / np.sqrt(3 * shape[0]), shape)
    return weights | {name: weights[name] * mask for name, mask in masks.items()}


def last_hidden(weights: Any, cells: Any) -> Any:
    hidden = dense(weights, "first", cells)
    for name in ("second", "third"):
        hidden = hidden + dense(weights, name, activate(hidden))
    return activate(hidden)


def values_adding_up(
    weights: Any, cells: Any, hidden: Any, marginal: Any, totals: Any, scales: Any, shares: Any
) -> Any:
    """Return (n_rows, n_features, n_outputs) values that add up to ``totals``.

    Each is an additive term, a learned share of its marginal value, and a free term. What is left
    is handed out by ``shares``, as in FastSHAP (Jethani et al., 2022). A scale of zero gives zero.
    """
    free = (dense(weights, "last", hidden) + dense(weights, "skip", cells)).reshape(marginal.shape)
    gated = dense(weights, "gate", hidden).reshape(marginal.shape) * marginal
    values = free * scales + gated * (scales > 0)
    return values + shares * (totals - values.sum(1))[:, None]


@dataclass(frozen=True)
class Network:
    """Gives values for all of the model's outputs, of shape (n_rows, n_features, n_outputs)."""

    state: NetworkState
    engine: Engine

    @property
    def always_zero(self) -> np.ndarray:
        """The features that never had credit."""
        return self.state["scales"].max(axis=1) == 0

    def is_strange(self, codes: np.ndarray) -> np.ndarray:
        """Mark the rows that are too unlike those that it learned from."""
        outside: Any = outside_range(self.engine.summary["range"], codes, tails=0).any(axis=1)
        return np.asarray(outside | has_rare_level(self.state["encoding"], codes))

    def __call__(self, rows: Rows, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of the learned outputs and their errors, given all of the model's."""
        state = self.state
        values, leverage = self.predict(rows, outputs)
        # As in a regression, a row's squared error is in proportion to its leverage.
        return values, np.sqrt(state["error"] * leverage[:, None, None] / state["leverage"])

    def predict(self, rows: Rows, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values, and each row's leverage among the labelled rows."""
        state, learned = self.state, self.state["learned"]
        cells, marginal = inputs_of(
            state["encoding"], self.engine, rows, outputs[:, learned], learned
        )
        cells = (cells - state["centre"]) / state["spread"]
        hidden = last_hidden(state["weights"], cells)
        values = state["units"] * values_adding_up(
            state["weights"],
            cells,
            hidden,
            marginal / state["marginal_spread"],
            (outputs - self.engine.game.base)[:, learned] / state["units"],
            state["scales"],
            state["shares"],
        )
        if state["cancels"]:  # the sum over classes is error, of which each takes its part
            values -= (
                values.sum(axis=2, keepdims=True)
                * state["units"] ** 2
                / (state["units"] ** 2).sum()
            )
        whitened = (hidden - state["hidden_centre"]) @ state["whitening"]
        return values, 1 + (whitened**2).sum(axis=1)
