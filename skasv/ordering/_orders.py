"""The two things a solver asks of an ordering: its lattice, and random orders.

An order is given as each feature's *position* in it. A partial order is given as a boolean matrix
``before``, which is transitively closed. An explainer stores only such arrays, and ``load_orders``
builds one of the three kinds of ``Orders`` from them.
"""

from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from ._draw import UniformOrders
from ._lattice import Lattice, count_lattice, list_lattice, merge_lattices


class Orders(Protocol):
    """A distribution w over orders of ``n_features`` features."""

    n_features: int
    is_symmetric: bool  # every order has the same weight, as in ordinary Shapley values

    @property
    def before(self) -> np.ndarray:
        """``before[i, j]`` says that i precedes j in every order."""

    def lattice(self, max_coalitions: int) -> Lattice | None:
        """Return the exact weights, or None if there are more coalitions than that."""

    def draw(self, noise: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return each feature's position in one order per row of ``noise`` and key."""


class ValidOrders:
    """Equal weight on every order that respects a partial order (Eq. 14)."""

    def __init__(self, before: np.ndarray):
        self.before = before
        self.n_features = len(before)
        self.is_symmetric = not before.any()
        self._lattices: dict[int, Lattice | None] = {}  # only the last that was asked for

    def lattice(self, max_coalitions: int) -> Lattice | None:
        if max_coalitions not in self._lattices:
            self._lattices = {max_coalitions: count_lattice(self.before, max_coalitions)}
        return self._lattices[max_coalitions]

    @cached_property
    def uniform(self) -> UniformOrders:
        return UniformOrders(self.before)

    def draw(self, noise: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return self.uniform(noise, keys)


class ListedOrders:
    """Given weights on listed orders."""

    def __init__(self, positions: np.ndarray, weights: np.ndarray):
        self.positions = positions
        self.weights = weights
        self.n_features = positions.shape[1]
        self.is_symmetric = False

    @cached_property
    def before(self) -> np.ndarray:
        return np.array([(at[:, None] < self.positions).all(axis=0) for at in self.positions.T])

    def lattice(self, max_coalitions: int) -> Lattice | None:
        lattice = list_lattice(self.positions, self.weights)
        return lattice if len(lattice.coalitions) <= max_coalitions else None

    def draw(self, noise: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return self.positions[np.searchsorted(np.cumsum(self.weights)[:-1], noise[:, 0])]


class MixedOrders:
    """Given weights on partial orders, each of which weighs its own valid orders equally."""

    def __init__(self, parts: list[ValidOrders], weights: np.ndarray):
        self.parts = parts
        self.weights = weights
        self.before: np.ndarray = np.logical_and.reduce([part.before for part in parts])
        self.n_features = len(self.before)
        self.is_symmetric = all(part.is_symmetric for part in parts)

    def lattice(self, max_coalitions: int) -> Lattice | None:
        lattices = []
        for part in self.parts:
            if (of_part := part.lattice(max_coalitions)) is None:
                return None
            lattices.append(of_part)
        lattice = merge_lattices(lattices, self.weights)
        return lattice if len(lattice.coalitions) <= max_coalitions else None

    def draw(self, noise: np.ndarray, keys: np.ndarray) -> np.ndarray:
        # The first number picks the part, so evenly spread noise gives each part its share. Its
        # place within that share is uniform again.
        starts = np.cumsum(self.weights) - self.weights
        chosen = np.searchsorted(starts[1:], noise[:, 0])
        noise = np.c_[(noise[:, 0] - starts[chosen]) / self.weights[chosen], noise[:, 1:]]
        positions = np.empty(noise.shape, dtype=np.intp)
        for k in np.unique(chosen):
            positions[chosen == k] = self.parts[k].draw(noise[chosen == k], keys[chosen == k])
        return positions


@lru_cache(maxsize=4)  # spares each call the counting; few are kept, since a lattice can be large
def _valid_orders(before: bytes, n_features: int) -> ValidOrders:
    return ValidOrders(np.frombuffer(before, dtype=bool).reshape(n_features, n_features))


def any_order(n_features: int) -> ValidOrders:
    """Return the orders of ordinary Shapley values, which all have the same weight."""
    return _valid_orders(bytes(n_features**2), n_features)


def load_orders(state: dict[str, np.ndarray]) -> Orders:
    """Turn the stored arrays of an ordering into the object that solvers use."""
    if "positions" in state:
        return ListedOrders(state["positions"], state["weights"])
    if "parts" in state:
        parts = [_valid_orders(before.tobytes(), len(before)) for before in state["parts"]]
        return MixedOrders(parts, state["weights"])
    return _valid_orders(state["before"].tobytes(), len(state["before"]))


def reverse_orders(state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the stored arrays of the ordering whose orders all run backwards."""
    if "positions" in state:
        return state | {"positions": state["positions"].shape[1] - 1 - state["positions"]}
    if "parts" in state:
        return state | {"parts": state["parts"].swapaxes(1, 2).copy()}
    return {"before": state["before"].T.copy()}
