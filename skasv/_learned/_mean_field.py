"""The mean and the variance of a model's raw scores, given a distribution for each hidden column.

In a linear model these are sums over the terms. In trees, probability flows from the root to the
leaves: a split on a known column sends all of it one way, and a split on a hidden column divides
it. This is a *mean-field* pass, since it takes the hidden columns one at a time. The head corrects
what that leaves out.

A split divides the *region* of its column that the splits above it on the same column have left.
The odds of going left are those of the two parts, by the network, times a fixed factor. The factor
is the odds among the rows that reach the split over the odds among all rows in the region, which
allows for the usual dependence on the other columns along the way.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, TypedDict

import numpy as np

from .._table import Rows
from .._trees._flat import FlatTerms
from .._utils._batches import aligned, batches
from ._bins import PROBES_PER_BIN, Bins

# ``left`` and ``right`` are the splits below, or -1 for a leaf. ``region_slot`` is where the kernel
# holds the probability of the split's region. That of the left part is a weighted sum of the bins'
# cumulative probabilities, whose few terms come in pairs.
SPLIT = np.dtype(
    [(name, "i4") for name in ("left", "right", "test", "column", "region_slot", "first_score")]
    + [("first_term", "i4"), ("n_terms", "i4"), ("factor", "f4")]
)
N_COUNTED_ROWS = 16_384  # show how many rows reach each split
PSEUDO_COUNT = 10.0  # pulls the factor towards 1 where few rows reach a split
SPLITS_AT_ONCE = 2**14  # bounds the memory of planning a large forest


class Trees(Protocol):
    """The part of ``FlatTrees`` that the pass needs."""

    roots: np.ndarray
    left: np.ndarray
    right: np.ndarray
    test: np.ndarray
    values: np.ndarray
    first_score: np.ndarray
    n_scores: int
    test_columns: np.ndarray

    def goes_right(
        self, rows: Rows | np.ndarray, tests: np.ndarray | None = None
    ) -> np.ndarray: ...


class TreePlan(TypedDict):
    """The arguments of ``flow_down``. ``gains`` are how each turn moves the mean of the scores."""

    splits: np.ndarray
    roots: np.ndarray
    gains: np.ndarray
    term_bins: np.ndarray
    term_weights: np.ndarray
    depth: int
    start: np.ndarray  # the scores' mean over all rows


class TermPlan(TypedDict):
    """Each term's mean and mean square within each bin, as (n_bins, n_scores).

    Both are taken about the term's centre, since a year or a timestamp is far from zero, and the
    probabilities that weigh them have only single precision.
    """

    centres: np.ndarray
    means: np.ndarray
    squares: np.ndarray


class TreePass(NamedTuple):
    trees: Trees
    plan: TreePlan

    def read(self, rows: Rows | np.ndarray) -> np.ndarray:
        """Return each row's turns at all tests, as bits in an array of (n_rows, n_words)."""
        return _pack_columns(self.trees.goes_right(rows))

    def moments(
        self, turns: np.ndarray, hidden: np.ndarray, cumulative: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores' means and variances, both of shape (n_lanes, n_scores)."""
        from ._kernels import flow_down

        plan = self.plan
        mean, variance = aligned(0, (2, len(plan["start"]), len(turns)))
        flow_down(
            plan["splits"],
            plan["roots"],
            plan["gains"],
            plan["term_bins"],
            plan["term_weights"],
            cumulative,
            hidden,
            hidden.sum(axis=1),
            np.ascontiguousarray(turns.T),
            mean,
            variance,
            *aligned(1, (2, 2 * plan["depth"] + 3, len(turns))),
            np.empty((plan["depth"] + 2, 2), dtype=np.int64),
        )
        return mean.T + plan["start"], variance.T


class TermPass(NamedTuple):
    terms: FlatTerms
    plan: TermPlan
    first_bin: np.ndarray

    def read(self, rows: Rows | np.ndarray) -> np.ndarray:
        return self.terms.terms(rows)

    def moments(
        self, terms: np.ndarray, hidden: np.ndarray, cumulative: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores' means and variances, both of shape (n_lanes, n_scores)."""
        mean = np.einsum("lcs,cl->ls", terms, 1.0 - hidden)
        variance = np.zeros_like(mean)
        for column in np.flatnonzero(hidden.any(axis=1)):
            bins = slice(*self.first_bin[column : column + 2])
            chances = np.diff(cumulative[bins].astype(float), axis=0, prepend=0).T
            of_term = chances @ self.plan["means"][bins]
            is_hidden = hidden[column, :, None]
            mean += is_hidden * (of_term + self.plan["centres"][column])
            variance += is_hidden * (chances @ self.plan["squares"][bins] - of_term**2).clip(0)
        return mean, variance


def plan_terms(model: FlatTerms, bins: Bins, probes: np.ndarray) -> TermPlan:
    terms = model.terms(probes).reshape(-1, PROBES_PER_BIN, probes.shape[1], model.n_scores)
    centres = np.median(terms, axis=(0, 1))
    terms = terms - centres
    by_bin = np.concatenate(
        [terms[:size, :, column] for column, size in enumerate(np.diff(bins["first_bin"]))]
    )
    return TermPlan(centres=centres, means=by_bin.mean(axis=1), squares=(by_bin**2).mean(axis=1))


def plan_trees(trees: Trees, bins: Bins, probes: np.ndarray, codes: np.ndarray) -> TreePlan:
    """Work out all that the pass needs of the trees. ``codes`` are typical rows."""
    is_split = trees.left >= 0
    number = np.where(is_split, np.cumsum(is_split) - 1, -1)
    tree_of_node = np.repeat(np.arange(len(trees.first_score)), np.diff(trees.roots))
    splits = np.zeros(is_split.sum(), dtype=SPLIT)
    splits["left"] = number[trees.left[is_split]]
    splits["right"] = number[trees.right[is_split]]
    splits["test"] = trees.test[is_split]
    splits["column"] = trees.test_columns.argmax(axis=1)[splits["test"]]
    splits["first_score"] = trees.first_score[tree_of_node[is_split]]
    roots = number[trees.roots[:-1]]
    roots = roots[roots >= 0]

    share_left = np.empty(len(splits))
    terms, levels, n_terms, depth = [], [], 0, 0
    for some in batches(len(roots), SPLITS_AT_ONCE * len(roots) // len(splits)):
        walk = _walk_down(trees, splits, roots[some], probes, codes[:N_COUNTED_ROWS])
        for step, (level, region_slot, shares, factor, left) in enumerate(walk):
            term_bins, term_weights, counts = _as_terms(shares, splits["column"][level], bins)
            splits["region_slot"][level] = region_slot
            splits["factor"][level] = factor
            splits["first_term"][level] = n_terms + np.cumsum(counts) - counts
            splits["n_terms"][level] = counts
            share_left[level] = left
            n_terms += counts.sum()
            depth = max(depth, step)
            terms.append((term_bins, term_weights))
            levels.append(level)

    # From the leaves up, each node gets the mean of the leaves below it.
    means, node = trees.values.copy(), np.flatnonzero(is_split)
    for level in reversed(levels):
        left, right = means[trees.left[node[level]]], means[trees.right[node[level]]]
        means[node[level]] = right + share_left[level, None] * (left - right)
    gains = np.dstack([means[trees.left[node]], means[trees.right[node]]]) - means[node, :, None]
    start = np.zeros(trees.n_scores)
    scores = trees.first_score[:, None] + np.arange(means.shape[1])
    np.add.at(start, scores, means[trees.roots[:-1]])
    return TreePlan(
        splits=splits,
        roots=roots,
        gains=gains.astype(np.float32),
        term_bins=np.concatenate([of_level[0] for of_level in terms]),
        term_weights=np.concatenate([of_level[1] for of_level in terms]),
        depth=depth,
        start=start,
    )


def _walk_down(
    trees: Trees, splits: np.ndarray, level: np.ndarray, probes: np.ndarray, codes: np.ndarray
) -> Iterator[tuple[np.ndarray, ...]]:
    """Go through some trees from their roots, one depth at a time. Sets of rows are held as bits.

    Yield the splits at that depth, their region's slot, the share of each bin that lies in the
    left part of the region, the factor, and the share of the arriving rows that go left.
    """
    n_probe_words = len(probes) // PROBES_PER_BIN
    rows = np.vstack([probes, codes[: len(codes) // 64 * 64]])
    everyone = np.full((1, len(rows) // 64), ~np.uint64(0))
    regions = everyone  # of every child so far, in the order of ``slots``
    slots = np.zeros(1, dtype=int)
    region_of_column = np.zeros((len(level), rows.shape[1]), dtype=np.int32)
    arriving = everyone.repeat(len(level), axis=0)
    depth = 0
    while len(level):
        tests, test_of_split = np.unique(splits["test"][level], return_inverse=True)
        goes_left = ~_pack(trees.goes_right(rows, tests), np.uint64)[test_of_split]
        each, column = np.arange(len(level)), splits["column"][level]
        region = regions[region_of_column[each, column]]
        n_region, n_region_left, n_arriving, n_arriving_left = (
            np.bitwise_count(bits[:, n_probe_words:]).sum(axis=1)
            for bits in (region, region & goes_left, arriving, arriving & goes_left)
        )
        usual = (n_region_left + 0.5) / (n_region + 1)
        left = (n_arriving_left + PSEUDO_COUNT * usual) / (n_arriving + PSEUDO_COUNT)
        factor = left / (1 - left) / (usual / (1 - usual))
        shares = np.bitwise_count((region & goes_left)[:, :n_probe_words]) / PROBES_PER_BIN
        yield level, slots[region_of_column[each, column]], shares, factor, left

        children = np.r_[splits["left"][level], splits["right"][level]]
        parent, side = np.tile(each, 2)[children >= 0], np.repeat([0, 1], len(level))[children >= 0]
        turning = np.vstack([goes_left, ~goes_left])[children >= 0]
        region_of_column = region_of_column[parent]
        new = np.arange(len(parent))
        region_of_column[new, column[parent]] = len(regions) + new
        regions = np.vstack([regions, region[parent] & turning])
        slots = np.r_[slots, 2 * depth + 1 + side]
        arriving = arriving[parent] & turning
        level = children[children >= 0]
        depth += 1


def _as_terms(shares: np.ndarray, columns: np.ndarray, bins: Bins) -> tuple[np.ndarray, ...]:
    """Write sums over bins as sums over cumulative probabilities, most of whose weights are zero.

    Return the terms' bins and weights in pairs, and each split's number of pairs.
    """
    n_bins = np.diff(bins["first_bin"])[columns]
    shares = shares * (np.arange(shares.shape[1]) < n_bins[:, None])
    weights = -np.diff(shares, axis=1, append=0)
    n_pairs = np.maximum(1, (np.count_nonzero(weights, axis=1) + 1) // 2)
    split, place = np.nonzero(weights)
    rank = np.arange(len(split)) - np.searchsorted(split, split)
    at = 2 * (np.cumsum(n_pairs) - n_pairs)[split] + rank
    term_bins = np.zeros(2 * n_pairs.sum(), dtype=np.int32)
    term_weights = np.zeros(2 * n_pairs.sum(), dtype=np.float32)
    term_bins[at] = bins["first_bin"][columns[split]] + place
    term_weights[at] = weights[split, place]
    return term_bins.reshape(-1, 2), term_weights.reshape(-1, 2), n_pairs


def _pack_columns(flags: np.ndarray) -> np.ndarray:
    """Do what ``_pack`` does to the transpose, in words of 32 bits, without making it."""
    packed = np.zeros((-(-len(flags) // 32), flags.shape[1]), dtype=np.uint32)
    for bit in range(32):
        of_bit = flags[bit::32]
        packed[: len(of_bit)] |= of_bit.astype(np.uint32) << bit
    return np.ascontiguousarray(packed.T)


def _pack(flags: np.ndarray, word: Any) -> np.ndarray:
    """Pack each row of flags into words, from the lowest bit up."""
    size = np.dtype(word).itemsize
    packed = np.zeros((len(flags), -(-flags.shape[1] // (8 * size)) * size), dtype=np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1, bitorder="little")
    return packed.view(word)
