"""The search for columns that several earlier ones fix, by a table, by pieces or smoothly.

No search can try every set of columns. So each column's sources are looked for among the
candidates that go with it most strongly, alone or as a product of two. The rows choose those, and
a column's place in the table plays no part.
"""

from functools import lru_cache, partial
from itertools import combinations

import numpy as np

from ._evidence import N_SCREENED, RankedRows
from ._lookups import MOST_CHANGES, by_repeats
from ._piecewise import find_pieces, fit_piecewise, sources_of_a_tree
from ._range import Limits
from ._rule import Rule
from ._smooth import fit_smooth

MIN_ROWS = 100  # fewer cannot show that a rule errs on only a row or two in a hundred
# These bound the time: the candidates of one column, and the rows that choose and fit its sources.
MAX_CANDIDATES = 24
N_SEARCHED = 1024
N_FITTED = 4096
ALL_PAIRS_UP_TO = 48  # columns; a wider table tries about as many pairs, among the likeliest
ROWS_PER_VALUE = 8  # a column with fewer is no label, and is paired by its ranges
MIN_ALIKE = 32  # pairs of rows that agree in two columns, for their other cells to tell anything


def learn_derived(
    rows: RankedRows, limits: Limits, columns: list[int], has_graph: bool
) -> list[Rule]:
    """Return the rules by which several earlier columns fix any of these ``columns``.

    A causal graph says what a column can be derived from: its ancestors. Among many rare states,
    other columns often seem to fix it too, and obeying such a rule would take rejection sampling.
    """
    # Where the ordering is silent, the column with more values is taken for the source.
    depth = rows.before.sum(axis=0)
    is_finer = (depth[:, None] == depth) & (rows.sizes[:, None] > rows.sizes)
    varies = rows.sizes > 1
    is_earlier = rows.before if has_graph else (depth[:, None] < depth) | is_finer
    may_fix = is_earlier & varies[:, None] & varies
    columns = [k for k in columns if may_fix[:, k].any()]
    if len(rows.X) < MIN_ROWS or not columns:
        return []
    search = _Search(rows, limits)
    columns.sort(key=lambda k: (depth[k], -rows.sizes[k]))
    rules = (search.rule_for(k, np.flatnonzero(may_fix[:, k])) for k in columns)
    return [rule for rule in rules if rule]


class _Search:
    """What the searches for all columns share. ``sample`` is the rows in a random order."""

    def __init__(self, rows: RankedRows, limits: Limits):
        self.rows = rows
        self.limits = limits
        self.sample = np.random.default_rng(0).permutation(len(rows.X))
        self.lines = _standardised(rows.ranks[:, self.sample[:N_SEARCHED]].astype(np.float32))
        self.bends = _standardised(np.abs(self.lines))
        paired = self.sample[: 2 * N_SEARCHED]
        bins = [
            (rows.ranks[k] if size <= len(paired) / ROWS_PER_VALUE else rows.bins(k, 8))[paired]
            for k, size in enumerate(rows.sizes)
        ]
        self.alike = lru_cache(ALL_PAIRS_UP_TO**2)(partial(_alike, rows, paired, bins))

    def rule_for(self, column: int, earlier: np.ndarray) -> Rule | None:
        rows = self.rows
        ranked = self._likeliest_first(column, earlier)
        candidates = sorted(ranked[:MAX_CANDIDATES])
        pieces = find_pieces(rows, column, candidates, self.sample[:N_SCREENED])
        labels = pieces[1] if pieces else np.where(rows.empty[column], -1, rows.ranks[column])
        guesses = []
        if pieces or rows.sizes[column] <= len(rows.X) / 2:
            n_paired = max(8, ALL_PAIRS_UP_TO**2 // len(rows.sizes))
            guesses.append(self._best_pair(labels, sorted(ranked[:n_paired])))
        if pieces:
            labelled = self.sample[labels[self.sample] >= 0]
            guesses.append(sources_of_a_tree(rows, candidates, labels, labelled[:N_SEARCHED]))

        for sources in map(list, dict.fromkeys(tuple(sorted(some)) for some in guesses if some)):
            rule: Rule | None = None
            # A tree also speaks for new combinations, which matters if many are to be expected.
            is_sparse = np.prod(rows.sizes[sources], dtype=float) > len(rows.X) / 10
            if pieces and (is_sparse or len(sources) == 1):
                rule = fit_piecewise(rows, column, sources, *pieces, self.sample[:N_FITTED])
            are_labels = (rows.sizes[sources] <= len(rows.X) / ROWS_PER_VALUE).all()
            if rule is None and len(sources) > 1 and are_labels:
                rule = by_repeats(rows, column, sources)
            if rule:
                return rule
        if pieces:
            return None
        return fit_smooth(rows, self.limits, column, candidates, self.sample[: 2 * N_SEARCHED])

    def _likeliest_first(self, column: int, earlier: np.ndarray) -> list[int]:
        """Rank columns by how the column goes with their ranks, their extremes, or a product."""
        if len(self.rows.sizes) <= MAX_CANDIDATES:
            return earlier.tolist()
        shapes = np.array([self.lines[earlier], self.bends[earlier]])
        strength = np.abs(shapes @ np.c_[self.lines[column], self.bends[column]]).max(axis=(0, 2))
        lines = self.lines[earlier, :N_SCREENED]
        products = np.abs((lines * self.lines[column, :N_SCREENED]) @ lines.T)
        np.fill_diagonal(products, 0)
        strength[list(np.unravel_index(products.argmax(), products.shape))] = np.inf
        return earlier[np.argsort(-strength, kind="stable")].tolist()

    def _best_pair(self, labels: np.ndarray, candidates: list[int]) -> list[int]:
        """Return the pair in whose cells the labels agree most, if that is far above chance."""
        if not (pairs := list(combinations(candidates, 2))):
            return []
        # The padding of ``_alike`` reads the label that is appended here.
        first, second = np.r_[labels, -1][np.stack([self.alike(*pair) for pair in pairs], axis=1)]
        counted = (first >= 0) & (second >= 0)
        n_counted = counted.sum(axis=1)
        changes = (((first != second) & counted).sum(axis=1) + 1) / (n_counted + 1)
        changes[n_counted < MIN_ALIKE] = 1
        shuffled = labels[self.sample][labels[self.sample] >= 0]
        by_chance = np.count_nonzero(np.diff(shuffled)) / max(1, len(shuffled))
        return list(pairs[changes.argmin()]) if changes.min() < MOST_CHANGES * by_chance else []


def _alike(
    rows: RankedRows, sample: np.ndarray, bins: list[np.ndarray], a: int, b: int
) -> np.ndarray:
    """Return pairs of unrelated rows that share the bins of two columns, padded with -1."""
    cell = (bins[a] * (bins[b].max() + 1) + bins[b]).astype(np.uint16)  # which sorts quickly
    order = np.argsort(cell, kind="stable")
    ordered = sample[order]
    alike = np.flatnonzero((np.diff(cell[order]) == 0) & (np.diff(rows.row_groups[ordered]) != 0))
    alike = alike[:: 1 + len(alike) // N_SCREENED]
    pairs = np.full((2, N_SCREENED), -1, dtype=np.int32)
    pairs[:, : len(alike)] = ordered[[alike, alike + 1]]
    return pairs


def _standardised(cells: np.ndarray) -> np.ndarray:
    centred = cells - cells.mean(axis=1, keepdims=True)
    return centred / (centred.std(axis=1, keepdims=True) + 1e-3)
