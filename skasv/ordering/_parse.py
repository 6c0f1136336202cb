"""Read ``causal_ordering`` and ``direction`` into arrays over feature positions.

An ordering may be written as layers, as a graph, or as a weighted average of those. Each form is
checked here, and becomes a ``Causes``. What could be read in two ways is refused.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._utils._arguments import as_list
from ._orders import reverse_orders
from ._weighted import WeightedOrderings

DIRECTIONS = ("distal", "proximate", "symmetric")
Locate = Callable[[Any], int]


@dataclass(frozen=True)
class Causes:
    """What the user said about cause and effect.

    ``parents[i, j]`` says that i is a cause of j. ``layers`` is set when it was said in layers,
    and ``listed`` when it was said as ``WeightedOrderings``: each ordering's ancestors, or for
    whole orders each feature's position, and their weights.
    """

    parents: np.ndarray
    layers: list[list[int]] | None = None
    listed: tuple[np.ndarray, np.ndarray] | None = None

    def ancestors(self) -> np.ndarray:
        """Return the transitive closure of ``parents``, by Warshall's algorithm."""
        closure = self.parents.copy()
        for middle in range(len(closure)):
            closure[closure[:, middle]] |= closure[middle]
        return closure

    def orders(self, direction: str) -> dict[str, np.ndarray]:
        """Return the arrays that ``load_orders`` reads, and a graph's own ``edges``."""
        is_graph = self.layers is None and self.listed is None
        return self._distribution(direction) | ({"edges": self.parents} if is_graph else {})

    def _distribution(self, direction: str) -> dict[str, np.ndarray]:
        if direction == "symmetric":
            return {"before": np.zeros_like(self.parents)}
        if self.listed is None:
            distal = {"before": self.ancestors()}
        else:
            parts, weights = self.listed
            distal = {"positions" if parts.ndim == 2 else "parts": parts, "weights": weights}
        return distal if direction == "distal" else reverse_orders(distal)


def parse_ordering(ordering: Any, names: Sequence[str], locate: Locate) -> Causes:
    """Read any form of ``causal_ordering``; ``locate`` maps a name to a feature's position."""
    n_features = len(names)
    if ordering is None:
        return _from_layers([list(range(n_features))], n_features)
    if isinstance(ordering, str) and ordering == "sequential":
        return _from_layers([[k] for k in range(n_features)], n_features)
    if isinstance(ordering, WeightedOrderings):
        return _parse_weighted(ordering.weights, names, locate)
    if hasattr(ordering, "adjacency"):
        if not ordering.is_directed():
            raise ValueError("causal_ordering is an undirected graph. Use a networkx DiGraph.")
        # Unlike .edges, adjacency() caches nothing on the user's graph.
        ordering = {node: list(children) for node, children in ordering.adjacency()}
    if isinstance(ordering, Mapping):
        return _parse_graph(ordering, names, locate)
    shape = getattr(ordering, "shape", ())
    if hasattr(ordering, "columns") or shape == (n_features, n_features):
        raise ValueError(
            "causal_ordering is a table or an adjacency matrix. Write a dict from parent to "
            "children, or convert it to a networkx DiGraph."
        )
    # A set has no order, and an iterator would be empty at the second fit.
    if not isinstance(ordering, Collection) or isinstance(ordering, str | bytes | set | frozenset):
        raise ValueError(
            "causal_ordering must be a list of layers, a dict from parent to children, a DiGraph, "
            f"WeightedOrderings, 'sequential' or None; got {ordering!r}."
        )
    return _parse_layers(list(ordering), names, locate)


def _refuse_repeats(features: Iterable[int], names: Sequence[str]) -> None:
    seen = set()
    for feature in features:
        if feature in seen:
            raise ValueError(f"causal_ordering repeats {names[feature]!r}. Name it only once.")
        seen.add(feature)


def _from_layers(layers: list[list[int]], n_features: int) -> Causes:
    depth = np.full(n_features, np.nan)  # NaN compares false, which leaves a feature free
    for k, layer in enumerate(layers):
        depth[layer] = k
    return Causes(depth[:, None] < depth, layers=layers)


def _parse_layers(items: list[Any], names: Sequence[str], locate: Locate) -> Causes:
    """Read a list of layers, causes first. One layer may hold ``...``, for the unnamed features."""
    if not items:
        raise ValueError("causal_ordering is empty. Pass None for ordinary Shapley values.")
    if all(isinstance(item, tuple) and len(item) == 2 for item in items):
        cause, effect = items[0]
        raise ValueError(
            "causal_ordering is a list of 2-tuples, which could be edges or layers. For edges "
            f"write a dict, {{{cause!r}: [{effect!r}]}}; for layers write lists, "
            f"[[{cause!r}, {effect!r}], ...]."
        )
    written = [as_list(item) for item in items]
    if any(not layer for layer in written):
        raise ValueError("causal_ordering has an empty layer. Remove it, or name its features.")
    open_layers = [k for k, layer in enumerate(written) for name in layer if name is ...]
    if len(open_layers) > 1:
        raise ValueError("causal_ordering repeats `...`. Only one layer can hold the rest.")
    layers = [[locate(name) for name in layer if name is not ...] for layer in written]
    named = [feature for layer in layers for feature in layer]
    _refuse_repeats(named, names)
    for k in open_layers:
        layers[k] += sorted(set(range(len(names))) - set(named))
    if sum(map(bool, layers)) < 2:
        raise ValueError(
            f"causal_ordering={items!r} has only one layer, which constrains nothing. Add `...` "
            "as a second layer to put these features before the rest, list one feature per layer "
            "for a chain, or pass None for ordinary Shapley values."
        )
    return _from_layers(layers, len(names))


def _parse_graph(graph: Mapping[Any, Any], names: Sequence[str], locate: Locate) -> Causes:
    """Read a dict from each parent to its children, which must have no cycle."""

    def are_names(items: list[Any]) -> bool:
        return bool(items) and all(isinstance(item, str) for item in items)

    def are_numbers(items: list[Any]) -> bool:
        return bool(items) and all(isinstance(k, Integral) and str(k) not in names for k in items)

    keys = list(graph)
    entries = [child for children in graph.values() for child in as_list(children)]
    if (are_names(keys) and are_numbers(entries)) or (are_numbers(keys) and are_names(entries)):
        raise ValueError(
            "causal_ordering pairs names with numbers, which could be ranks or positions. For "
            "ranks write a list of layers, causes first; in a graph, use names on both sides."
        )
    parents = np.zeros((len(names), len(names)), dtype=bool)
    for parent, children in graph.items():
        if isinstance(parent, tuple) and isinstance(children, Real):
            raise ValueError(
                f"causal_ordering gives {parent!r} a number, where a graph lists children. Wrap it "
                "in WeightedOrderings if it weighs orders."
            )
        children = as_list(children)
        if any(name is ... for name in [parent, *children]):
            raise ValueError(
                "causal_ordering can hold `...` only in a list of layers. In a graph, name every "
                "parent and child."
            )
        effects = [locate(child) for child in children]
        _refuse_repeats(effects, names)
        parents[locate(parent), effects] = True
    parents_of = {k: np.flatnonzero(causes).tolist() for k, causes in enumerate(parents.T)}
    try:
        TopologicalSorter(parents_of).prepare()
    except CycleError as error:
        cycle = " -> ".join(names[k] for k in error.args[1])
        raise ValueError(
            f"causal_ordering has a cycle: {cycle}. Remove one of these edges, or merge the "
            "features with `groups`."
        ) from None
    return Causes(parents)


def _parse_weighted(given: Any, names: Sequence[str], locate: Locate) -> Causes:
    """Read the weights of ``WeightedOrderings``. Orderings without weight are only checked."""
    pairs = list(given.items()) if isinstance(given, Mapping) else given
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[1], Real)
        for pair in pairs
    ):
        raise ValueError(
            "WeightedOrderings must be a dict from each ordering to its weight, or a list of "
            f"(ordering, weight) pairs; got {given!r}."
        )
    weights = np.array([weight for _, weight in pairs], dtype=float)
    if not (weights >= 0).all() or not np.isclose(weights.sum(), 1.0):
        raise ValueError(
            f"The weights of WeightedOrderings must not be negative and must sum to 1; got "
            f"{weights.tolist()}."
        )
    is_key = isinstance(given, Mapping)
    read = [_parse_part(ordering, is_key, names, locate) for ordering, _ in pairs]
    parts = [part for part, weight in zip(read, weights, strict=True) if weight > 0]
    if any(part.ndim == 2 for part in parts):  # whole orders then become partial ones too
        parts = [part if part.ndim == 2 else part[:, None] < part for part in parts]
    return Causes(
        np.zeros((len(names), len(names)), dtype=bool),
        listed=(np.array(parts), weights[weights > 0] / weights.sum()),
    )


def _parse_part(ordering: Any, is_key: bool, names: Sequence[str], locate: Locate) -> np.ndarray:
    """Return the positions in a whole order, or the ancestors under any other ordering."""
    if isinstance(ordering, WeightedOrderings):
        raise ValueError("WeightedOrderings cannot hold another. List all the orderings in one.")
    if isinstance(ordering, tuple | range) and all(
        str(item) in names or (item is not ... and not isinstance(item, list | tuple | Set))
        for item in ordering
    ):
        sequence = [locate(name) for name in ordering]
        _refuse_repeats(sequence, names)
        if left_out := [names[k] for k in np.setdiff1d(range(len(names)), sequence)]:
            raise ValueError(
                f"The order {ordering!r} in WeightedOrderings leaves out {left_out}. A tuple of "
                "names must list every feature. Add `...` for the rest, or write layers."
            )
        return np.argsort(sequence)
    if is_key and isinstance(ordering, tuple):  # a key's layers can only be written as tuples
        ordering = [as_list(layer) for layer in ordering]
    return parse_ordering(ordering, names, locate).ancestors()
