"""A small decision tree on some columns, whose cuts may also run along sums and ratios of them."""

from itertools import combinations
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ._chance import threshold

# Isolating one dirty row takes two leaves and so never pays, but one leaf for a rare case does.
LEAF_COST = 0.75
MAX_LEAVES = 128
CLEAR = 4.0  # standard errors of a column's weight in a direction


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
    keys, weights, logged = direction
    if logged:  # a product, so that a round ratio is a round cut
        found = np.prod([columns[k] ** w for k, w in zip(keys, weights, strict=True)], axis=0)
    else:
        found = np.sum([columns[k] * w for k, w in zip(keys, weights, strict=True)], axis=0)
    return np.where(np.isnan(found), np.inf, found)


def comparisons(columns: np.ndarray, amounts: list[int]) -> list[Direction]:
    """Return the difference of each two amounts, and their ratio if neither is negative."""
    pairs = [list(pair) for pair in combinations(amounts, 2)]
    ratios = [Direction(pair, [1.0, -1.0], True) for pair in pairs if not (columns[pair] < 0).any()]
    return [Direction(pair, [1.0, -1.0]) for pair in pairs] + ratios


@np.errstate(all="ignore")
def discriminants(
    columns: np.ndarray, amounts: list[int], label: np.ndarray, most: int, sharpen: bool
) -> list[Direction]:
    """Return the sum and the product of a few amounts along which the labels differ most."""
    found, indicators = [], label[:, None] == np.unique(label)
    targets = (indicators - indicators.mean(axis=0)) / np.sqrt(indicators.sum(axis=0))
    for logged in (False, True):
        keys = np.array([k for k in amounts if not (logged and (columns[k] <= 0).any())], dtype=int)
        cells = np.log(columns[keys]) if logged else columns[keys]
        cells = np.where(np.abs(cells) < 1e100, cells, np.nan)
        present = (~np.isnan(cells)).sum(axis=1, keepdims=True)
        cells = np.nan_to_num(cells - np.nansum(cells, axis=1, keepdims=True) / present)
        norms = np.linalg.norm(cells, axis=1) + 1e-300
        cells, chosen = cells / norms[:, None], np.arange(len(keys))
        for _ in range(
            2 * (len(keys) > 1)
        ):  # Fisher's discriminant, and again on its clear columns
            own = cells[chosen]
            inverse = np.linalg.inv(own @ own.T + 1e-12 * np.eye(len(own)))
            slopes = inverse @ (products := own @ targets)
            sizes, axes = np.linalg.eigh(products.T @ slopes)
            weights = slopes @ axes[:, -1]
            scores = np.abs(weights) / np.sqrt(np.diag(inverse) * (1 - sizes[-1]) / len(label))
            best = np.argsort(-scores)[: min(most, (scores > CLEAR).sum())]
            chosen, weights = chosen[best], weights[best]
            if len(chosen) < 2:
                break
        if len(chosen) > 1:
            weights = _sharpened(cells[chosen], weights, label) if sharpen else weights
            weights = weights / norms[chosen]
            weights /= np.abs(weights).max()
            found.append(Direction(keys[chosen].tolist(), weights.tolist(), logged))
    return found


def _sharpened(cells: np.ndarray, weights: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Fit a logistic regression that allows for dirt, to the most even split of the labels."""
    label = np.unique(label, return_inverse=True)[1]
    counts = np.bincount(label)
    order = np.argsort(np.bincount(label, weights @ cells) / counts)
    n_low = np.abs(np.cumsum(counts[order])[:-1] - len(label) / 2).argmin() + 1
    side = np.where(np.isin(label, order[:n_low]), -1.0, 1.0)
    basis, back = np.linalg.qr(cells.T)
    signed = side[:, None] * np.c_[basis * np.sqrt(len(label)), np.ones(len(label))]

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        right = expit(signed @ slopes)
        chance, ridge = right + 0.01, 1e-5 * slopes
        value = ridge @ slopes / 2 - np.log(chance).sum()
        return value, ridge - (right * (1 - right) / chance) @ signed

    start = back @ weights
    slopes = minimize(loss, np.r_[start / np.linalg.norm(start), 0], jac=True, method="L-BFGS-B").x
    return np.linalg.lstsq(back, slopes[:-1])[0]


def grow(directions: list[Direction], places: np.ndarray, label: np.ndarray, most: int) -> Tree:
    """Grow and prune a tree; ``places`` has each row's place on each direction."""
    from sklearn.tree import DecisionTreeClassifier

    ranks = [
        np.unique(own, return_inverse=True)[1] for own in places
    ]  # which float32 holds exactly
    learner = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=most, random_state=0)
    features = np.array(ranks, dtype=np.float32).T
    grown = learner.fit(features, label).tree_
    lefts, rights, used = grown.children_left, grown.children_right, grown.feature
    shares = grown.value[:, 0]
    costs = (grown.n_node_samples * (1 - shares.max(axis=1)) + LEAF_COST).tolist()
    splits = np.zeros(len(costs), dtype=bool)
    for node in np.flatnonzero(lefts > 0)[::-1].tolist():
        splits[node] = (below := costs[lefts[node]] + costs[rights[node]]) < costs[node]
        costs[node] = min(costs[node], below)
    queue = [(0, np.arange(len(label)))]
    kept: list[tuple[int, float, int]] = []
    for node, rows in queue:
        if not splits[node]:
            kept.append((-1, np.inf, len(kept)))
            continue
        goes_left, own = (
            features[rows, used[node]] <= grown.threshold[node],
            places[used[node], rows],
        )
        kept.append(
            (used[node], threshold(own[goes_left].max(), own[~goes_left].min()), len(queue))
        )
        queue += [(lefts[node], rows[goes_left]), (rights[node], rows[~goes_left])]
    direction, cut, left = map(np.array, zip(*kept, strict=True))
    needed = np.unique(direction[direction >= 0])
    return Tree(
        directions=[(*directions[at],) for at in needed],
        direction=np.searchsorted(needed, direction),
        cut=cut,
        left=left,
        label=learner.classes_[shares.argmax(axis=1)][[node for node, _ in queue]],
    )


def classify(tree: Tree, columns: np.ndarray) -> np.ndarray:
    """Return each row's label; the first axis of ``columns`` goes through the table's columns."""
    places = np.array([along(direction, columns).ravel() for direction in tree["directions"]])
    node = np.zeros(columns[0].size, dtype=np.intp)
    moving = np.flatnonzero(tree["left"][node] != node)
    while len(moving):
        at = node[moving]
        node[moving] = at = tree["left"][at] + (
            places[tree["direction"][at], moving] > tree["cut"][at]
        )
        moving = moving[tree["left"][at] != at]
    return tree["label"][node].reshape(columns.shape[1:])
