"""The arrays into which a model is read, whatever its library.

A reader returns ``Arrays``, and ``_join`` makes a ``Reading`` of those. A reading is saved with the
explainer, so it holds only arrays and plain containers, and a change here needs a conversion in
``_storage``.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

# A numeric split sends an input right if it exceeds the threshold. A split with ``set_size`` above
# zero sends it left if bit ``set_start + input`` of ``members`` is set. A leaf is its own child.
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("input", "i4"),
        ("left", "i4"),
        ("right", "i4"),
        ("set_start", "i4"),
        ("set_size", "i4"),
        ("missing_right", "?"),
    ],
    align=True,
)
CALLED = "called"  # the link of a model that is not read, but follows steps that are


class Unreadable(Exception):
    """The model must be called as a black box; the message says why."""


class Ensemble(TypedDict):
    """Trees whose leaves add up to raw scores.

    Tree t has the nodes from ``roots[t]`` to ``roots[t + 1]``, and adds its leaf's row of
    ``values`` to the scores from ``first_score[t]`` on. Trees are sorted by ``first_score``.
    """

    nodes: np.ndarray
    members: np.ndarray
    values: np.ndarray
    roots: np.ndarray
    first_score: np.ndarray


class Symmetric(TypedDict):
    """Trees that make the same split across each level, as CatBoost's do.

    In tree t, bit l of a row's leaf is set if input ``inputs[t, l]`` exceeds ``borders[t, l]``.
    ``values`` has shape (n_trees, 2**depth, width). Shallow trees are padded with infinite borders.
    """

    inputs: np.ndarray
    borders: np.ndarray
    values: np.ndarray
    first_score: np.ndarray


class Lookups(TypedDict):
    """Inputs that are looked up by a hash of some numbers, as CatBoost's target statistics are.

    The numbers listed in ``passed`` are the first inputs. Then key k hashes the rows from
    ``first_term[k]`` of ``terms``, is sought among ``hashes`` from ``first_hash[k]``, and gives
    ``widths[k]`` inputs. They are a row of its part of ``values``, whose last row serves for a
    hash that is not found.
    """

    passed: np.ndarray
    terms: np.ndarray
    first_term: np.ndarray
    hashes: np.ndarray
    first_hash: np.ndarray
    widths: np.ndarray
    values: np.ndarray


# A key's term is a number itself, or whether it exceeds ``value``, or whether it equals it.
TERM = np.dtype([("value", "f8"), ("number", "i4"), ("kind", "i4")], align=True)
ITSELF, EXCEEDS, EQUALS = range(3)


class Arrays(NamedTuple):
    """What a reader makes of one model. Just one of the three kinds of terms is set.

    The model reads one *number* from each of the columns ``used``. Those are its *inputs*, unless
    ``lookups`` makes others from them. ``coding`` is the reader's own note on how columns become
    numbers. ``levels`` has, for each input that is split by sets, the bounds (low, high] of each
    level that a set names; the sets hold the ranks of these. The scores times ``slope`` go into
    the ``link``. ``in_float32`` says that the library computes in single precision.
    """

    used: np.ndarray
    intercept: np.ndarray
    link: str
    trees: Ensemble | None = None
    symmetric: Symmetric | None = None
    coefficients: np.ndarray | None = None
    lookups: Lookups | None = None
    levels: dict[int, np.ndarray] | None = None
    coding: Any = None
    slope: float = 1.0
    in_float32: bool = False


class Member(TypedDict):
    """How one of the models behind a prediction gets its inputs; see ``Arrays``."""

    used: np.ndarray
    coding: Any
    lookups: Lookups | None


class Calibration(TypedDict):
    """The map from a member's response to probabilities, with one curve for each of its columns.

    A curve is (a, b) for "sigmoid", the knots' (x, y) for "isotonic", and (beta,) for
    "temperature".
    """

    method: str
    takes_probabilities: bool
    curves: list[tuple[Any, ...]]


class Reading(TypedDict):
    """The ``Arrays`` of all members, with their numbers, inputs and scores laid side by side."""

    members: list[Member]
    trees: Ensemble | None
    symmetric: Symmetric | None
    coefficients: np.ndarray | None
    levels: dict[int, np.ndarray]
    intercept: np.ndarray
    link: str
    calibrations: list[Calibration] | None


def count_inputs(used: np.ndarray, lookups: Lookups | None) -> int:
    """Return how many inputs a member makes from the numbers of its ``used`` columns."""
    return len(used) if lookups is None else len(lookups["passed"]) + int(lookups["widths"].sum())


def pack_sets(nodes: np.ndarray, sets: Sequence[np.ndarray]) -> np.ndarray:
    """Return the ``members`` of the nodes that have a ``set_size``, and note where each starts."""
    by_set = nodes["set_size"] > 0
    sizes = np.array([ranks.max(initial=0) + 1 for ranks in sets], dtype=np.int64)
    if sizes.sum() >= 2**31:
        raise Unreadable("The trees' sets of categories are too large.")
    nodes["set_size"][by_set] = sizes
    nodes["set_start"][by_set] = np.cumsum(sizes) - sizes
    members = np.zeros(sizes.sum() + 1, dtype=bool)
    for start, ranks in zip(nodes["set_start"][by_set], sets, strict=True):
        members[start + ranks] = True
    return np.packbits(members, bitorder="little")


def as_ensemble(symmetric: Symmetric) -> Ensemble:
    """Write symmetric trees out node by node, each in the order of a binary heap."""
    n_trees, n_leaves, width = symmetric["values"].shape
    depth = symmetric["inputs"].shape[1]
    heap = np.arange(2 * n_leaves - 1)
    # The root tests the highest bit, so that the leaves lie in order.
    level = depth - 1 - np.repeat(np.arange(depth), 2 ** np.arange(depth))
    roots = np.arange(n_trees + 1) * len(heap)
    is_leaf = heap >= len(level)
    nodes = np.zeros((n_trees, len(heap)), dtype=NODE)
    nodes["left"] = roots[:-1, None] + np.where(is_leaf, heap, 2 * heap + 1)
    nodes["right"] = roots[:-1, None] + np.where(is_leaf, heap, 2 * heap + 2)
    nodes["input"][:, ~is_leaf] = symmetric["inputs"][:, level]
    nodes["threshold"][:, ~is_leaf] = symmetric["borders"][:, level]
    values = np.zeros((n_trees, len(heap), width))
    values[:, is_leaf] = symmetric["values"]
    return Ensemble(
        nodes=nodes.ravel(),
        members=np.zeros(1, dtype=np.uint8),
        values=values.reshape(-1, width),
        roots=roots,
        first_score=symmetric["first_score"],
    )
