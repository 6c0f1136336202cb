"""A small oblique decision tree: its cuts may run along sums and ratios of columns.

scikit-learn does the fitting. Its linear discriminant proposes directions, its logistic regression
sharpens them, and its decision tree cuts along them. The result is kept as plain arrays, with the
cuts moved to round numbers, since the rule was most likely written by a person.
"""

import warnings
from itertools import combinations
from typing import NamedTuple, TypedDict

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from ._evidence import threshold
from ._range import MAX_AMOUNT

# Isolating one dirty row takes two leaves and so never pays, but one leaf for a rare case does.
LEAF_COST = 0.75
CLEAR = 4.0  # standard errors of a column's weight in a direction, past which it is no accident
DIRT_MARGIN = 2.0  # log-odds on the wrong side of a cut, past which a row is taken for dirt


class Direction(NamedTuple):
    """A weighted sum of columns, or of their logarithms."""

    columns: list[int]
    weights: list[float]
    logged: bool = False


class Tree(TypedDict):
    """A row goes to a node's ``left`` child if its ``direction`` is at most the ``cut``, and
    otherwise to the node after that child. A leaf leads to itself, and has a ``label``.
    """

    directions: list[tuple[list[int], list[float], bool]]
    direction: np.ndarray
    cut: np.ndarray
    left: np.ndarray
    label: np.ndarray


@np.errstate(all="ignore")
def along(direction: tuple[list[int], list[float], bool], columns: np.ndarray) -> np.ndarray:
    """Return each row's place on a direction, which for a missing one is the far end."""
    read, weights, logged = direction
    if logged:  # a product, so that a round ratio is a round cut
        place = np.prod([columns[k] ** w for k, w in zip(read, weights, strict=True)], axis=0)
    else:
        place = np.sum([columns[k] * w for k, w in zip(read, weights, strict=True)], axis=0)
    return np.where(np.isnan(place), np.inf, place)


def comparisons(columns: np.ndarray, amounts: list[int]) -> list[Direction]:
    """Return the difference of each two amounts, and their ratio if neither is negative."""
    pairs = [list(pair) for pair in combinations(amounts, 2)]
    ratios = [Direction(pair, [1.0, -1.0], True) for pair in pairs if not (columns[pair] < 0).any()]
    return [Direction(pair, [1.0, -1.0]) for pair in pairs] + ratios


@np.errstate(all="ignore")
def discriminants(
    columns: np.ndarray, amounts: list[int], labels: np.ndarray, most: int, sharpen: bool = False
) -> list[Direction]:
    """Return the sum and the product of at ``most`` so many amounts that part the labels best."""
    directions = []
    for logged in (False, True):
        read = np.array([k for k in amounts if not (logged and (columns[k] <= 0).any())], dtype=int)
        cells = np.ma.masked_invalid(np.log(columns[read]) if logged else columns[read]).T
        cells = np.ma.masked_outside(cells, -MAX_AMOUNT, MAX_AMOUNT)
        units = cells.std(axis=0).filled(0) + 1e-300
        cells = ((cells - cells.mean(axis=0)) / units).filled(0)
        weights = _fisher(cells, labels)
        # The scores have unit variance within a label, and the rest of their variance is signal.
        signal = np.sqrt(max((cells @ weights).var() - 1, 0) * len(labels))
        n_clear = (np.abs(weights) * signal > CLEAR).sum()
        chosen = np.argsort(-np.abs(weights))[: min(most, n_clear)]
        weights = _fisher(cells[:, chosen], labels)
        if weights.any():
            weights = _sharpened(cells[:, chosen], weights, labels) if sharpen else weights
            weights = weights / units[chosen]
            weights /= np.abs(weights).max()
            directions.append(Direction(read[chosen].tolist(), weights.tolist(), logged))
    return directions


def _fisher(cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the weights of Fisher's first discriminant, or zeros if there is none to speak of."""
    _, first, label = np.unique(labels, return_index=True, return_inverse=True)
    if (cells != cells[first[label]]).any(axis=0).sum() < 2:  # columns that vary within labels
        return np.zeros(cells.shape[1])
    scalings = LinearDiscriminantAnalysis().fit(cells, labels).scalings_
    return scalings[:, 0] if scalings.size else np.zeros(cells.shape[1])


def _sharpened(cells: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Turn a direction so that it parts the most even split of the labels, but for dirty rows."""
    labels = np.unique(labels, return_inverse=True)[1]
    counts = np.bincount(labels)
    order = np.argsort(np.bincount(labels, cells @ weights) / counts)
    n_low = np.abs(np.cumsum(counts[order])[:-1] - len(labels) / 2).argmin() + 1
    side = np.where(np.isin(labels, order[:n_low]), -1, 1)
    regression = LogisticRegression(C=1e4)  # all but unpenalised, as the sides may be separable
    clean = np.ones(len(side), dtype=bool)
    for _ in range(3):  # each fit is sharper than the last, and so shows more of the dirt
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression.fit(cells, side, sample_weight=clean)
        clean = side * regression.decision_function(cells) > -DIRT_MARGIN
    return regression.coef_[0]


def grow(
    directions: list[Direction], columns: np.ndarray, labels: np.ndarray, n_leaves: int
) -> Tree:
    """Grow a tree with at most ``n_leaves``, and prune the leaves that mend too few errors."""
    from sklearn.tree import DecisionTreeClassifier

    places = np.array([along(direction, columns) for direction in directions])
    # scikit-learn works in float32, which holds ranks exactly.
    ranks = np.array([np.unique(x, return_inverse=True)[1] for x in places], dtype=np.float32)
    learner = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=n_leaves, random_state=0)
    grown = learner.fit(ranks.T, labels).tree_
    shares = grown.value[:, 0]

    # Cost-complexity pruning, on the count of errors where scikit-learn's own uses the entropy.
    costs = grown.n_node_samples * (1 - shares.max(axis=1)) + LEAF_COST
    splits = np.zeros(len(costs), dtype=bool)
    for node in np.flatnonzero(grown.children_left > 0)[::-1].tolist():
        below = costs[grown.children_left[node]] + costs[grown.children_right[node]]
        splits[node] = below < costs[node]
        costs[node] = min(costs[node], below)

    queue = [(0, np.arange(len(labels)))]
    nodes: list[tuple[int, float, int]] = []  # each with its direction, cut and left child
    for node, rows in queue:
        if not splits[node]:
            nodes.append((-1, np.inf, len(nodes)))
            continue
        used = grown.feature[node]
        goes_left = ranks[used, rows] <= grown.threshold[node]
        lefts = rows[goes_left]
        rights = rows[~goes_left]
        cut = threshold(places[used, lefts].max(), places[used, rights].min())
        nodes.append((used, cut, len(queue)))
        queue += [(grown.children_left[node], lefts), (grown.children_right[node], rights)]
    direction, cuts, left = map(np.array, zip(*nodes, strict=True))
    needed = np.unique(direction[direction >= 0])
    return Tree(
        directions=[(*directions[at],) for at in needed],
        direction=np.searchsorted(needed, direction),
        cut=cuts,
        left=left,
        label=learner.classes_[shares.argmax(axis=1)][[node for node, _ in queue]],
    )


def classify(tree: Tree, columns: np.ndarray) -> np.ndarray:
    """Return each row's label."""
    places = np.array([along(direction, columns).ravel() for direction in tree["directions"]])
    node = np.zeros(columns[0].size, dtype=np.intp)
    moving = np.flatnonzero(tree["left"][node] != node)
    while len(moving):
        at = node[moving]
        at = tree["left"][at] + (places[tree["direction"][at], moving] > tree["cut"][at])
        node[moving] = at
        moving = moving[tree["left"][at] != at]
    return tree["label"][node].reshape(columns.shape[1:])
