"""Exact marginal values of symmetric trees that split on combinations of columns, as CatBoost's do.

A tree is a game among the few features that it reads. With a subset of them known, a split is
decided by the row, or by the background row, or it is *mixed*. The hash of a combination is a sum
of one term for each column, so a mixed split looks up the sum of two *parts*: the terms of the
row's known columns, and those of the background row's other columns.

Rows with the same parts and the same outcomes of their own splits form a *group*. The background is
grouped once for every tree and subset, and each group of explained rows meets each of its groups.
"""

from typing import NamedTuple, Self

import numpy as np

from .._utils._batches import batches
from ..ordering._orders import Orders
from . import _combined_kernels as kernels
from ._lookups import MULTIPLIER, HashTables
from ._path_weights import weigh_paths
from ._read import EXCEEDS, TERM, Lookups, Symmetric

# A row alone takes a step for each group, and one more for each of its mixed splits.
MAX_STEPS_A_TREE = 2**15  # on average; with more, sampling a single row is clearly quicker
MAX_STEPS = 2**25  # of all trees: at most 400 MB
MAX_ROWS_TIMES_TREES = 2**29  # about half a minute, once
MAX_OUTCOMES = 2**25  # of mixed splits, held at one time: 32 MB

SPLIT = np.dtype(
    [
        ("players", "i8"),  # a bit for each of the tree's features that it reads
        ("first_term", "i8"),
        ("end_term", "i8"),
        ("key", "i8"),  # -1 if nothing is looked up, and the one term is the outcome
        ("column", "i8"),  # among the key's inputs
        ("border", "f8"),
    ]
)


class Splits(NamedTuple):
    """``splits`` has shape (n_trees, depth), and ``features`` lists each tree's, padded with -1.

    A split's hash is the sum of its ``terms`` times their ``factors``. ``players`` has the bit of
    each term's feature.
    """

    splits: np.ndarray
    features: np.ndarray
    lengths: np.ndarray
    terms: np.ndarray
    factors: np.ndarray
    players: np.ndarray
    tables: HashTables


class Groups(NamedTuple):
    """The background's groups, for one tree and subset after another.

    A line of ``starts`` says where those of a subset begin in ``shares`` and ``leaves``, in
    ``part_of``, in ``parts``, and in ``n_parts``. The last three run through its mixed splits.
    """

    starts: np.ndarray
    shares: np.ndarray
    leaves: np.ndarray
    part_of: np.ndarray
    parts: np.ndarray
    n_parts: np.ndarray


class Scratch(NamedTuple):
    """Working memory for the kernels, which allocate nothing."""

    # For numbering distinct keys
    keys: np.ndarray
    slots: np.ndarray
    first: np.ndarray
    # The rows' patterns in one tree
    pattern_of_row: np.ndarray
    leaves: np.ndarray
    terms: np.ndarray
    # Their groups under one subset, and the levels of its mixed splits
    group_of_pattern: np.ndarray
    group_leaves: np.ndarray
    sums: np.ndarray
    part_of: np.ndarray
    parts: np.ndarray
    n_parts: np.ndarray
    mixed: np.ndarray
    # For deciding splits, and the leaves in which one group meets those of the background
    value_starts: np.ndarray
    outcomes: np.ndarray
    met_leaves: np.ndarray

    @classmethod
    def of(cls, splits: np.ndarray, n: int, n_groups: int = 1, n_parts: int = 1) -> Self:
        """Make room for n rows, and for the most groups and parts that a background subset has."""
        depth = splits.shape[1]
        n_terms = splits["end_term"][:, -1] - splits["first_term"][:, 0]
        return cls(
            keys=np.empty(n, np.uint64),
            slots=np.empty(4 * n, np.int32),
            first=np.empty(n, np.uint32),
            pattern_of_row=np.empty(n, np.uint32),
            leaves=np.empty(n, np.uint32),
            terms=np.empty((n_terms.max(), n), np.uint64),
            group_of_pattern=np.empty(n, np.uint32),
            group_leaves=np.empty(n, np.uint32),
            sums=np.empty((depth, n), np.uint64),
            part_of=np.empty((depth, n), np.uint32),
            parts=np.empty((depth, n), np.uint64),
            n_parts=np.empty(depth, np.int64),
            mixed=np.empty(depth, np.int64),
            value_starts=np.empty(max(n, n_parts), np.uint64),
            outcomes=np.empty(n * n_parts, np.uint8),
            met_leaves=np.empty(n_groups, np.uint32),
        )


def list_splits(trees: Symmetric, lookups: Lookups, feature_of_number: np.ndarray) -> Splits | None:
    """Spell out each split as terms. Return None if the trees have too many subsets of features."""
    n_passed = len(lookups["passed"])
    terms_of_key = [part.tolist() for part in np.split(lookups["terms"], lookups["first_term"][1:])]
    looked_up = [(key, j) for key, width in enumerate(lookups["widths"]) for j in range(width)]
    terms: list[tuple[float, int, int]] = []
    splits = []
    factors = []
    players = []
    features = []
    for inputs, borders in zip(trees["inputs"].tolist(), trees["borders"].tolist(), strict=True):
        bit_of: dict[int, int] = {}
        for k, border in zip(inputs, borders, strict=True):
            key, column = looked_up[k - n_passed] if k >= n_passed and border < np.inf else (-1, 0)
            if key >= 0:
                spelt = terms_of_key[key]
                factors += [pow(int(MULTIPLIER), p, 2**64) for p in range(len(spelt) + 1, 1, -1)]
            else:  # an infinite border only pads a shallow tree
                spelt = [(border, lookups["passed"][k], EXCEEDS)] if border < np.inf else []
                factors += [1] * len(spelt)
            bits = [bit_of.setdefault(feature_of_number[t[1]], 1 << len(bit_of)) for t in spelt]
            if 2 ** len(bit_of) > MAX_STEPS_A_TREE:
                return None
            start = len(terms)
            splits.append((sum(set(bits)), start, start + len(spelt), key, column, border))
            terms += spelt
            players += bits
        features.append(list(bit_of))
    lengths = np.array(list(map(len, features)))
    return Splits(
        np.array(splits, dtype=SPLIT).reshape(trees["inputs"].shape),
        np.array([path + [-1] * (lengths.max() - len(path)) for path in features], dtype=np.int64),
        lengths,
        np.array(terms, dtype=TERM),
        np.array(factors, dtype=np.uint64),
        np.array(players, dtype=np.int64),
        HashTables.of(lookups),
    )


def group_background(splits: Splits, numbers: np.ndarray, shares: np.ndarray) -> Groups | None:
    """Return the groups of the background, or None if they are so many that sampling is better."""
    n_trees, depth = splits.splits.shape
    n_subsets = (2**splits.lengths).sum()
    most = min(MAX_STEPS, MAX_STEPS_A_TREE * n_trees)
    if n_subsets * depth > most or n_trees * len(numbers) > MAX_ROWS_TIMES_TREES:
        return None
    room = Groups(  # only the pages that are written take memory
        starts=np.zeros((n_subsets + 1, 4), np.int64),
        shares=np.empty(most),
        leaves=np.empty(most, np.uint32),
        part_of=np.empty(most, np.uint32),
        parts=np.empty(most, np.uint64),
        n_parts=np.empty(n_subsets * depth, np.int64),
    )
    by_number = np.ascontiguousarray(numbers.T)
    scratch = Scratch.of(splits.splits, len(numbers))
    if not kernels.fill_groups(splits, by_number, shares, np.empty(len(shares)), scratch, room):
        return None
    ends = len(room.starts), *room.starts[-1, [0, 0, 1, 2, 3]]
    return Groups._make(array[:end].copy() for array, end in zip(room, ends, strict=True))


class CombinedGames(NamedTuple):
    """``ranks`` says where each of a tree's features stands in its table of ``weights``."""

    splits: Splits
    groups: Groups
    leaf_values: np.ndarray
    ranks: np.ndarray
    first_weight: np.ndarray
    weights: np.ndarray
    n_features: int

    @classmethod
    def plan(cls, trees: Symmetric, splits: Splits, groups: Groups, orders: Orders) -> Self | None:
        """Return None if the ordering's weights cannot be counted in reasonable time."""
        if (weighed := weigh_paths(splits.features, orders)) is None:
            return None
        ranks = weighed.order.argsort(axis=1)
        tables = (weighed.starts, weighed.weights)
        return cls(splits, groups, trees["values"], ranks, *tables, orders.n_features)

    def solve(self, numbers: np.ndarray) -> np.ndarray:
        """Return the values of rows of numbers, of shape (n_rows, n_features, n_scores)."""
        width = self.leaf_values.shape[2]
        longest = self.ranks.shape[1]
        n_groups, _, n_parts, _ = np.diff(self.groups.starts, axis=0).max(axis=0).clip(1)
        values = np.zeros((len(numbers), self.n_features, width))
        for batch in batches(len(numbers), MAX_OUTCOMES // n_parts):
            n = batch.stop - batch.start
            scratch = Scratch.of(self.splits.splits, n, n_groups, n_parts)
            by_number = np.ascontiguousarray(numbers[batch].T)
            solved = np.empty((width, longest, n))
            kernels.add_values(
                self, by_number, scratch, np.empty((width, n)), solved, values[batch]
            )
        return values
