"""Columns that several earlier ones fix, whatever the formula.

Such a column is made of a few *pieces*, each a constant or a multiple of another column plus a
constant. A tree on the keys says which piece a row takes: that covers comparisons, bands of a
ratio, caps, maxima and a rate for each level. If the keys are labels, a table can say it instead.
"""

from itertools import combinations
from typing import TypedDict

import numpy as np

from ..._utils._noise import content_keys
from ._chance import N_SCREENED, needed_surprise, roundest, same
from ._exceptions import (
    MOST_BROKEN,
    N_BINS,
    Exceptions,
    Region,
    Witnesses,
    find_exceptions,
    gathers,
    in_bins,
    is_covered,
)
from ._lookups import MOST_CHANGES, judge_repeats
from ._tree import MAX_LEAVES, Direction, Tree, along, classify, comparisons, discriminants, grow

MAX_PIECES, MAX_KEYS = 32, 5
# These bound the time: the columns that one may be derived from, and the rows that are searched.
MAX_CANDIDATES, MAX_PAIRED, N_SEARCHED, N_GROWN = 24, 48, 1024, 4096
TRIED_CELLS = 2**15
MIN_ROWS = 100  # fewer cannot show that a tree errs on only a row or two in a hundred
MOST_MISPLACED = (
    0.02  # of new rows, by a tree's cuts; a sampler's blurred guess is better than more
)
N_FOLDS = 4
MAX_RATIO_ERROR = 1e-6  # which leaves room for float32


class Derived(TypedDict):
    """Each of ``pieces`` has a source column, a factor and a constant.

    A row's piece is its label in the ``tree``, or else the place of its keys' hash in ``cells``.
    """

    column: int
    keys: list[int]
    pieces: np.ndarray
    tree: Tree | None
    cells: np.ndarray
    is_level: np.ndarray
    exceptions: Exceptions


def learn_derived(rows: Witnesses, targets: list[int]) -> list[Derived]:
    """Return the rules of some of the ``targets``, each after those of its keys."""
    if len(rows.X) < MIN_ROWS or not targets:
        return []
    # Where the ordering is silent, the column with more values is taken for the key.
    depth, found = rows.before.sum(axis=0), []
    earlier = (depth[:, None] < depth) | (
        (depth[:, None] == depth) & (rows.sizes[:, None] > rows.sizes)
    )
    earlier &= (rows.sizes > 1)[:, None]
    sample = np.random.default_rng(0).permutation(len(rows.X))
    pairs = _Pairs(rows, sample[: 2 * N_SEARCHED])
    n_tried = int(np.clip(TRIED_CELLS // len(targets), N_SCREENED, N_SEARCHED))
    for k in sorted(targets, key=lambda k: (depth[k], -rows.sizes[k])):
        candidates = _likeliest(rows, k, np.flatnonzero(earlier[:, k]), sample[:N_SEARCHED])
        if not candidates or rows.sizes[k] < 2:
            continue
        pieces, label = _pieces(rows, k, candidates, sample[:N_SCREENED])
        label = np.where(rows.empty[k], -1, rows.ranks[k] if pieces is None else label)
        key_sets = [pairs.best(label, earlier[:, k])]
        if pieces is not None:
            tried = sample[label[sample] >= 0][:n_tried]
            key_sets.append(_keys_of_a_tree(rows, candidates, label, tried))
        for keys in dict.fromkeys(tuple(sorted(own)) for own in key_sets if own):
            table = _table(rows, k, list(keys))
            # A tree also speaks for new combinations, which matters if many are to be expected.
            is_sparse = np.prod(rows.sizes[list(keys)], dtype=float) > len(rows.X) / 10
            if pieces is not None and (is_sparse or len(keys) == 1):
                table = _tree(rows, k, list(keys), pieces, label, sample[:N_GROWN]) or table
            if table:
                found.append(table)
                break
    return found


def _likeliest(rows: Witnesses, k: int, earlier: np.ndarray, sample: np.ndarray) -> list[int]:
    if len(earlier) > MAX_CANDIDATES:
        ranks = rows.ranks[np.r_[k, earlier][:, None], sample].astype(float)
        ranks -= ranks.mean(axis=1, keepdims=True)
        ties = np.abs(ranks[1:] @ ranks[0]) / (np.linalg.norm(ranks[1:], axis=1) + 1e-9)
        earlier = earlier[np.argsort(-ties, kind="stable")[:MAX_CANDIDATES]]
    return earlier.tolist()


@np.errstate(all="ignore")
def _pieces(
    rows: Witnesses, k: int, candidates: list[int], sample: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the few pieces that make up nearly all of a column, and each row's piece or -1."""
    y, filled = rows.X[:, k], ~rows.empty[k]
    counts = np.bincount(rows.ranks[k, filled])
    common = np.argsort(-counts, kind="stable")[: min(MAX_PIECES, np.count_nonzero(counts))]
    pieces = [(k, 0.0, value) for value in rows.values[k][common]]
    if counts[common].sum() < (1 - MOST_BROKEN) * filled.sum():
        sources = [j for j in candidates if not rows.n_levels[j] and not rows.n_levels[k]]
        sample, pieces = sample[np.unique(rows.entities[sample], return_index=True)[1]], []
        own, x = np.where(filled, y, np.nan)[sample], rows.X[sample][:, sources].T
        # A piece shows as a heap among the cells, or their differences from a source, or ratios.
        options = np.vstack([own, own - x, np.where(own == 0, np.nan, own / x)])
        while len(pieces) < MAX_PIECES and options.size:
            ranked = np.sort(options, axis=1)
            heaped = np.abs(ranked[:, 2:] - ranked[:, :-2]) <= MAX_RATIO_ERROR * np.abs(
                ranked[:, 2:]
            )
            if not heaped.any():
                break
            at = heaped.sum(axis=1).argmax()
            heap = ranked[at, 2:][heaped[at]]
            middle = heap[len(heap) // 2]
            number = roundest(*np.sort(middle * (1 + np.array([-1, 1]) * MAX_RATIO_ERROR / 4)))
            source = sources[(at - 1) % len(sources)] if at else k
            piece = (
                (source, number, 0.0)
                if at > len(sources)
                else (source, float(at > 0), number if at else middle)
            )
            options[:, _matches(piece, rows.X[sample].T, own) | (options[at] == middle)] = np.nan
            pieces.append(piece)
    label = np.full(len(y), -1)
    for number, piece in reversed(list(enumerate(pieces))):
        label[_matches(piece, rows.X.T, y)] = number
    is_enough = len(pieces) > 1 and (label[filled] < 0).mean() <= MOST_BROKEN
    return np.array(pieces) if is_enough else None, label


def _matches(piece: tuple[int, float, float], columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    source, factor, constant = piece
    if not factor:
        return same(y, constant)
    return np.abs(factor * columns[source] + constant - y) <= MAX_RATIO_ERROR * np.abs(y)


class _Pairs:
    """For each pair of columns, some pairs of rows that are alike in both."""

    def __init__(self, rows: Witnesses, sample: np.ndarray):
        columns = np.flatnonzero(rows.sizes > 1)[:MAX_PAIRED].tolist()
        has_room = rows.sizes <= len(sample) / 8
        bins = {k: (rows.ranks[k] if has_room[k] else rows.bins(k, 8))[sample] for k in columns}
        self.columns = np.array(list(combinations(columns, 2)), dtype=np.intp).reshape(-1, 2)
        self.rows = np.zeros((2, len(self.columns), N_SCREENED), dtype=np.int32)
        self.sizes, self.sample = np.zeros(len(self.columns)), sample
        for at, (a, b) in enumerate(self.columns.tolist()):
            cell = (bins[a] * (bins[b].max() + 1) + bins[b]).astype(np.uint16)
            order = np.argsort(cell, kind="stable")
            ordered = sample[order]
            alike = np.flatnonzero(
                (np.diff(cell[order]) == 0) & (np.diff(rows.entities[ordered]) != 0)
            )
            alike = alike[:: 1 + len(alike) // N_SCREENED]
            self.rows[:, at, : len(alike)], self.sizes[at] = ordered[[alike, alike + 1]], len(alike)

    def best(self, label: np.ndarray, allowed: np.ndarray) -> list[int]:
        """Return the pair in whose cells the labels agree most, if that is far above chance."""
        usable = np.flatnonzero(allowed[self.columns].all(axis=1) & (self.sizes >= N_BINS))
        first, second = label[self.rows[:, usable]]
        counted = (first >= 0) & (second >= 0) & (np.arange(N_SCREENED) < self.sizes[usable, None])
        shares = (((first != second) & counted).sum(axis=1) + 1) / (counted.sum(axis=1) + 1)
        shuffled = label[self.sample][label[self.sample] >= 0]
        if shares.min(initial=1) * len(shuffled) >= MOST_CHANGES * np.count_nonzero(
            np.diff(shuffled)
        ):
            return []
        return self.columns[usable[shares.argmin()]].tolist()


def _amounts(rows: Witnesses, keys: list[int]) -> list[int]:
    return [k for k in keys if not rows.n_levels[k] and rows.sizes[k] > 2]


def _fold_of(rows: Witnesses, sample: np.ndarray) -> np.ndarray:
    return (
        np.random.default_rng(0).permutation(rows.entities.max() + 1)[rows.entities[sample]]
        % N_FOLDS
    )


def _keys_of_a_tree(
    rows: Witnesses, candidates: list[int], label: np.ndarray, sample: np.ndarray
) -> list[int]:
    """Return the columns that a small tree leans on, if it mends two in three held-out errors."""
    columns = np.where(rows.empty[:, sample], np.nan, rows.X[sample].T)
    label, held = label[sample], _fold_of(rows, sample) == 0
    if (~held).sum() <= 2 * MAX_PIECES or len(np.unique(label[~held])) < 2:
        return []
    directions = [Direction([k], [1.0]) for k in candidates]
    directions += discriminants(columns, _amounts(rows, candidates), label, MAX_KEYS, sharpen=False)
    places = np.array([along(direction, columns[:, ~held]) for direction in directions])
    tree = grow(directions, places, label[~held], most=2 * len(np.unique(label)) + 4)
    errors = classify(tree, columns[:, held]) != label[held]
    if 3 * errors.sum() >= (label[held] != np.bincount(label).argmax()).sum():
        return []
    inner = tree["direction"][tree["left"] != np.arange(len(tree["left"]))]  # the top ones first
    return list(dict.fromkeys(k for at in inner for k in tree["directions"][at][0]))[:MAX_KEYS]


def _table(rows: Witnesses, k: int, keys: list[int]) -> Derived | None:
    if len(keys) < 2 or (rows.sizes[keys] > len(rows.X) / 8).any():
        return None
    cells, cell = np.unique(content_keys(rows.X[:, keys], 0), return_inverse=True)
    if not (found := judge_repeats(rows, [k, *keys], cell)):
        return None
    pieces = np.c_[np.full(len(cells), k), np.zeros(len(cells)), rows.X[found[0], k]]
    is_level = rows.n_levels[keys] > 0
    return Derived(
        column=k,
        keys=keys,
        pieces=pieces,
        tree=None,
        cells=cells,
        is_level=is_level,
        exceptions=found[1],
    )


def _tree(
    rows: Witnesses,
    k: int,
    keys: list[int],
    pieces: np.ndarray,
    label: np.ndarray,
    sample: np.ndarray,
) -> Derived | None:
    """Try the keys with their comparisons, and then with fitted directions too."""
    best, sample = None, sample[label[sample] >= 0]
    # An empty key may fix the column, as it does its own indicator, or else leave it open.
    unless: list[Region] = []
    for key in keys:
        for blank in (np.nan, *rows.marks.get(key, ())):
            found = label[sample][same(rows.X[sample, key], blank)]
            if len(found) and np.bincount(found).max() < (1 - MOST_BROKEN) * len(found):
                unless.append((key, float(blank), float(blank)))
    sample = sample[is_covered(unless, rows.X[sample].T)]
    columns, own, fold = rows.X[sample].T, label[sample], _fold_of(rows, sample)
    n_seen = len(fold) - np.bincount(fold, minlength=N_FOLDS)  # by each fold's tree
    if n_seen.min() <= 2 * MAX_PIECES or n_seen.max() == len(fold) or own.min() == own.max():
        return None
    directions = [Direction([key], [1.0]) for key in keys] + comparisons(
        columns, _amounts(rows, keys)
    )
    for more in range(2):
        if more and not (
            fitted := discriminants(columns, _amounts(rows, keys), own, MAX_KEYS, True)
        ):
            break
        directions += fitted if more else []
        places = np.array([along(direction, columns) for direction in directions])
        tree = grow(directions, places, own, MAX_LEAVES)
        broken = classify(tree, columns) != own
        cost = broken.sum() + len(tree["left"])
        if best is None and cost > 3 * MOST_BROKEN * len(own):  # no direction would mend that
            return None
        if best is None or cost < best[0]:
            best = cost, tree, broken, list(directions), places
    assert best
    _, tree, broken, directions, places = best
    guessing = len(own) - np.bincount(own).max()
    allowed = broken.sum() + min(MOST_MISPLACED * len(own), guessing / 8)
    if broken.mean() > MOST_BROKEN or guessing < needed_surprise(len(rows.sizes)):
        return None
    for number in range(N_FOLDS):
        trial = grow(directions, places[:, fold != number], own[fold != number], MAX_LEAVES)
        allowed -= (classify(trial, columns[:, fold == number]) != own[fold == number]).sum()
        if allowed < 0:
            return None
    # Breaks that gather along a cut are no dirt: there the column is a matter of chance.
    for direction in tree["directions"]:
        bins = in_bins(np.unique(along(direction, columns), return_inverse=True)[1], N_BINS)
        if len(direction[0]) > 1 and gathers(bins, broken, rows.weights[sample], len(directions)):
            return None
    sources = pieces[pieces[:, 1] != 0, 0].astype(int).tolist()
    keys = sorted({*sources, *(key for direction in tree["directions"] for key in direction[0])})
    unless = [region for region in unless if region[0] in keys]
    rule = Derived(
        column=k,
        keys=keys,
        pieces=pieces,
        tree=tree,
        cells=np.zeros(0),
        is_level=rows.n_levels[keys] > 0,
        exceptions=Exceptions(unless=unless, rate=0.0, cells=np.zeros(1), are_misses=False),
    )
    given, actual = derive(rule, rows.X.T)[0], rows.X[:, k]
    given = np.where(classify(tree, rows.X.T) == label, actual, given)
    if not (rest := find_exceptions(rows, [k, *keys], given, is_covered(unless, rows.X.T))):
        return None
    return rule | {"exceptions": rest | {"unless": unless + rest["unless"]}}


@np.errstate(invalid="ignore", over="ignore")
def derive(rule: Derived, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that the keys give, and where they give one."""
    keys, (source, factor, constant) = columns[rule["keys"]], rule["pieces"].T
    if rule["tree"] is None:
        hashes = content_keys(keys.reshape(len(keys), -1).T, 0).reshape(keys.shape[1:])
        place = np.searchsorted(rule["cells"], hashes).clip(max=len(constant) - 1)
        return constant[place], rule["cells"][place] == hashes
    piece = classify(rule["tree"], columns)
    value, defined = constant[piece], (keys[rule["is_level"]] >= 0).all(axis=0)
    for k in np.unique(source[factor != 0]).astype(int):
        own = (source == k)[piece] & (factor != 0)[piece]
        value = np.where(own, value + factor[piece] * columns[k], value)
        defined &= ~own | np.isfinite(value)
    return value, defined
