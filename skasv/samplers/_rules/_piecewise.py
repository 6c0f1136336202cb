"""Rules that choose among a few simple pieces: comparisons, bands of a ratio, caps and maxima.

A *piece* is a constant, or a multiple of another column plus a constant. A decision tree on the
sources says which piece a row takes. So ``a > b`` has the pieces 0 and 1, and ``max(a, b)`` the
pieces ``a`` and ``b``, both under a tree with one cut along ``a - b``.
"""

import numpy as np

from ._evidence import RankedRows, in_bins, roundest, same
from ._exceptions import MOST_BROKEN, N_BINS, find_exceptions, gathers
from ._range import Limits, settle
from ._rule import RELATIVE_ROUNDING, Region, Rule, is_covered, new_rule
from ._tree import Direction, Tree, along, classify, comparisons, discriminants, grow

MAX_PIECES = 32  # a column with more is better described by a lookup or by the sampler
MAX_LEAVES = 128  # enough for a few leaves to each piece
MAX_SOURCES = 5  # a few thousand rows cannot pin down cuts among more
MOST_MISPLACED = 0.02  # of new rows, by the cuts; a sampler's blurred guess is better than more
N_FOLDS = 4  # of the cross-validation that counts those rows
Piece = tuple[int, float, float]  # a source, its factor, and a constant


class Piecewise(Rule):
    """A row takes the one of the ``pieces`` that is its label in the ``tree``.

    ``is_level`` marks the categorical sources, of whose unseen levels the tree says nothing.
    """

    pieces: np.ndarray
    tree: Tree
    is_level: np.ndarray


@np.errstate(invalid="ignore", over="ignore")
def choose_piece(rule: Piecewise, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that the sources give, and where they give one."""
    source, factor, constant = rule["pieces"].T
    piece = classify(rule["tree"], columns)
    value = constant[piece]
    defined = (columns[rule["sources"]][rule["is_level"]] >= 0).all(axis=0)
    for k in np.unique(source[factor != 0]).astype(int):
        reads = ((source == k) & (factor != 0))[piece]
        value = np.where(reads, value + factor[piece] * columns[k], value)
        defined &= ~reads | np.isfinite(value)
    return value, defined


@np.errstate(all="ignore")
def meet_piece(rule: Piecewise, columns: np.ndarray, free: np.ndarray, limits: Limits) -> None:
    """Where a row's piece reads a ``free`` source, set that in place to give the known column."""
    source, factor, constant = rule["pieces"].T
    piece = classify(rule["tree"], columns)
    solved = (columns[rule["column"]] - constant[piece]) / factor[piece]
    solves = ~free[rule["column"]] & np.isfinite(solved)
    for k in np.unique(source[factor != 0]).astype(int):
        reads = solves & free[k] & (source == k)[piece]
        np.copyto(columns[k], settle(limits, k, solved), where=reads)


@np.errstate(all="ignore")
def find_pieces(
    rows: RankedRows, column: int, candidates: list[int], sample: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the few pieces that make up nearly all of a column, and each row's piece or -1."""
    filled = ~rows.empty[column]
    counts = np.bincount(rows.ranks[column, filled])
    common = np.argsort(-counts, kind="stable")[: min(MAX_PIECES, np.count_nonzero(counts))]
    if counts[common].sum() >= (1 - MOST_BROKEN) * filled.sum():
        pieces = [(column, 0.0, value) for value in rows.values[column][common]]
    else:
        amounts = [k for k in candidates if not rows.n_levels[k] and not rows.n_levels[column]]
        pieces = _heaps(rows, column, amounts, sample)
    labels = np.full(len(filled), -1)
    for number, piece in reversed(list(enumerate(pieces))):
        labels[filled & _matches(piece, rows.X.T, rows.X[:, column])] = number
    is_enough = len(pieces) > 1 and (labels[filled] < 0).mean() <= MOST_BROKEN
    return (np.array(pieces), labels) if is_enough else None


def _heaps(rows: RankedRows, column: int, amounts: list[int], sample: np.ndarray) -> list[Piece]:
    """A piece shows as a heap among the cells, their differences from a source, or their ratios."""
    sample = sample[np.unique(rows.row_groups[sample], return_index=True)[1]]
    columns = rows.X[sample].T
    y = np.where(rows.empty[column, sample], np.nan, columns[column])
    options = np.vstack([y, y - columns[amounts], np.where(y == 0, np.nan, y / columns[amounts])])
    pieces: list[Piece] = []
    while len(pieces) < MAX_PIECES:
        ranked = np.sort(options, axis=1)
        thirds = ranked[:, 2:]  # three equal numbers make a heap
        heaped = np.abs(thirds - ranked[:, :-2]) <= RELATIVE_ROUNDING * np.abs(thirds)
        if not heaped.any():
            break
        best = heaped.sum(axis=1).argmax()
        heap = thirds[best][heaped[best]]
        middle = heap[len(heap) // 2]
        number = roundest(*np.sort(middle * (1 + np.array([-1, 1]) * RELATIVE_ROUNDING / 4)))
        if best == 0:
            pieces.append((column, 0.0, middle))
        elif best <= len(amounts):
            pieces.append((amounts[best - 1], 1.0, number))
        else:
            pieces.append((amounts[best - 1 - len(amounts)], number, 0.0))
        options[:, _matches(pieces[-1], columns, y) | (options[best] == middle)] = np.nan
    return pieces


def _matches(piece: Piece, columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    source, factor, constant = piece
    if not factor:
        return same(y, constant)
    return np.abs(factor * columns[source] + constant - y) <= RELATIVE_ROUNDING * np.abs(y)


def _amounts(rows: RankedRows, among: list[int]) -> list[int]:
    return [k for k in among if not rows.n_levels[k] and rows.sizes[k] > 2]


def sources_of_a_tree(
    rows: RankedRows, candidates: list[int], labels: np.ndarray, sample: np.ndarray
) -> list[int]:
    """Return the columns that a small tree reads, if it mends two in three held-out errors."""
    columns = np.where(rows.empty[:, sample], np.nan, rows.X[sample].T)
    labels = labels[sample]
    held = rows.folds(N_FOLDS)[sample] == 0
    if (~held).sum() <= 2 * MAX_PIECES or len(np.unique(labels[~held])) < 2:
        return []
    directions = [Direction([k], [1.0]) for k in candidates]
    directions += discriminants(columns, _amounts(rows, candidates), labels, MAX_SOURCES)
    n_leaves = 2 * len(np.unique(labels)) + 4
    tree = grow(directions, columns[:, ~held], labels[~held], n_leaves)
    errors = classify(tree, columns[:, held]) != labels[held]
    if 3 * errors.sum() >= (labels[held] != np.bincount(labels).argmax()).sum():
        return []
    cuts = tree["direction"][tree["left"] != np.arange(len(tree["left"]))]  # the top ones first
    return list(dict.fromkeys(k for at in cuts for k in tree["directions"][at][0]))[:MAX_SOURCES]


def fit_piecewise(
    rows: RankedRows,
    column: int,
    sources: list[int],
    pieces: np.ndarray,
    labels: np.ndarray,
    sample: np.ndarray,
) -> Piecewise | None:
    """Return the rule, if a tree on the sources tells the rows' ``labels``, which are pieces."""
    sample = sample[labels[sample] >= 0]
    # An empty source may fix the column, as it does its own indicator, or else leave it open.
    unless: list[Region] = []
    for k in sources:
        for blank in (np.nan, *rows.sentinels.get(k, ())):
            seen = labels[sample][same(rows.X[sample, k], blank)]
            if len(seen) and np.bincount(seen).max() < (1 - MOST_BROKEN) * len(seen):
                unless.append((k, float(blank), float(blank)))
    sample = sample[is_covered(unless, rows.X[sample].T)]
    if not (tree := _reliable_tree(rows, sources, labels[sample], sample)):
        return None
    read = {k for direction in tree["directions"] for k in direction[0]}
    sources = sorted(read | set(pieces[pieces[:, 1] != 0, 0].astype(int).tolist()))
    rule = Piecewise(
        **new_rule("piecewise", column, sources),
        pieces=pieces,
        tree=tree,
        is_level=rows.n_levels[sources] > 0,
    )
    is_right = classify(tree, rows.X.T) == labels
    given = np.where(is_right, rows.X[:, column], choose_piece(rule, rows.X.T)[0])
    unless = [region for region in unless if region[0] in sources]
    if not (exceptions := find_exceptions(rows, column, sources, given, unless=unless)):
        return None
    rule["exceptions"] = exceptions
    return rule


def _reliable_tree(
    rows: RankedRows, sources: list[int], labels: np.ndarray, sample: np.ndarray
) -> Tree | None:
    """Return a tree that errs on few of the sampled rows, and on hardly more that it never saw."""
    columns = rows.X[sample].T
    folds = rows.folds(N_FOLDS)[sample]
    n_seen = len(folds) - np.bincount(folds, minlength=N_FOLDS)  # by each fold's tree
    if n_seen.min() <= 2 * MAX_PIECES or n_seen.max() == len(folds):
        return None
    n_unusual = len(labels) - np.bincount(labels).max()
    if n_unusual < rows.needed_surprise:
        return None

    def cost(tree: Tree) -> int:
        return int((classify(tree, columns) != labels).sum()) + len(tree["left"])

    # Plain comparisons are exact where they suffice, so fitted directions must do better.
    amounts = _amounts(rows, sources)
    directions = [Direction([k], [1.0]) for k in sources] + comparisons(columns, amounts)
    tree = grow(directions, columns, labels, MAX_LEAVES)
    if cost(tree) > 3 * MOST_BROKEN * len(labels):  # no direction would mend that
        return None
    if fitted := discriminants(columns, amounts, labels, MAX_SOURCES, sharpen=True):
        oblique = grow(directions + fitted, columns, labels, MAX_LEAVES)
        if cost(oblique) < cost(tree):
            tree = oblique
            directions += fitted

    broken = classify(tree, columns) != labels
    if broken.mean() > MOST_BROKEN:
        return None
    allowed = broken.sum() + min(MOST_MISPLACED * len(labels), n_unusual / 8)
    for held in folds == np.arange(N_FOLDS)[:, None]:
        trial = grow(directions, columns[:, ~held], labels[~held], MAX_LEAVES)
        allowed -= (classify(trial, columns[:, held]) != labels[held]).sum()
        if allowed < 0:
            return None
    # Breaks that gather along a cut are no dirt: there the column is a matter of chance.
    for direction in tree["directions"]:
        bins = in_bins(np.unique(along(direction, columns), return_inverse=True)[1], N_BINS)
        if len(direction[0]) > 1 and gathers(bins, broken, rows.weights[sample], len(directions)):
            return None
    return tree
