"""Exact marginal values of raw scores, which are sums of leaves or of one term for each input."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from .._table import Rows
from .._utils._batches import batches
from ..ordering._orders import MixedOrders, Orders
from ._read import CALLED
from ._shortcut import Shortcut

BLOCK_ROWS = 4096  # the patterns of this many rows stay in the cache
ExactValues = Callable[[np.ndarray], np.ndarray]  # inputs to (n_rows, n_features, n_scores)
Background = dict[str, Any]


def _blocks(
    shortcut: Shortcut, rows: Rows, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    shares = weights / weights.sum()
    for part in batches(len(rows), min(BLOCK_ROWS, shortcut.batch_rows)):
        yield shortcut.inputs_of(rows[part]), shares[part]


def learn_background(
    shortcut: Shortcut, rows: Rows, weights: np.ndarray, feature_of_column: np.ndarray
) -> Background | None:
    """Return all that exact values need of the background, or None if there can be none."""
    reading, blocks = shortcut.reading, _blocks(shortcut, rows, weights)
    if "combined" in shortcut.state:
        return _group_combined(shortcut, rows, weights, feature_of_column)
    if shortcut.state["columns"] is None or reading["link"] == CALLED:
        return None
    if reading["coefficients"] is not None:
        return {"means": np.sum([shares @ inputs for inputs, shares in blocks], axis=0)}
    if (symmetric := reading["symmetric"]) is None:
        return count_leaves(shortcut, rows, weights, feature_of_column)
    from ._symmetric import add_leaf_shares  # imports numba

    leaf_shares = np.zeros(symmetric["values"].shape[:2])
    for inputs, shares in blocks:
        add_leaf_shares(symmetric, inputs, shares, leaf_shares)
    return {"leaf_shares": leaf_shares}


def _group_combined(
    shortcut: Shortcut, rows: Rows, weights: np.ndarray, feature_of_column: np.ndarray
) -> Background | None:
    trees, (member, *others) = shortcut.reading["symmetric"], shortcut.reading["members"]
    columns, lookups = shortcut.state["combined"], member["lookups"]
    if trees is None or lookups is None or others:
        return None
    from ._combined import group_background, list_splits  # imports numba

    if (splits := list_splits(trees, lookups, feature_of_column[columns])) is None:
        return None
    numbers, shares = map(np.concatenate, zip(*_blocks(shortcut, rows, weights), strict=True))
    groups = group_background(splits, numbers, shares)
    return None if groups is None else {"trees": trees, "splits": splits, "groups": groups}


def count_leaves(
    shortcut: Shortcut, rows: Rows, weights: np.ndarray, feature_of_column: np.ndarray
) -> Background | None:
    """Return the background's patterns in every leaf of ``shortcut.trees``."""
    columns, trees = shortcut.state["columns"], shortcut.trees
    if columns is None or trees is None:
        return None
    from ._leaf_games import count_background  # imports numba

    blocks = _blocks(shortcut, rows, weights)
    return count_background(trees, feature_of_column[columns], blocks, len(rows))


def plan_values(
    shortcut: Shortcut, feature_of_column: np.ndarray, orders: Orders, background: Background | None
) -> ExactValues | None:
    """Return the function that gives exact values under these orders, if there is one."""
    columns, reading = shortcut.state["columns"], shortcut.reading
    if background is None:
        return None
    if isinstance(orders, MixedOrders):  # values are linear in w, and each part is easier to count
        plans = (plan_values(shortcut, feature_of_column, own, background) for own in orders.parts)
        parts = [part for part in plans if part is not None]
        return (
            partial(_weighted, parts, orders.weights) if len(parts) == len(orders.parts) else None
        )
    if "combined" in shortcut.state:
        from ._combined import CombinedGames  # imports numba

        return CombinedGames.plan(**background, orders=orders)
    feature_of_input = feature_of_column[columns]
    if (trees := reading["trees"]) is not None:
        from ._leaf_games import LeafGames  # imports numba

        return LeafGames.plan(trees, feature_of_input, background, orders)
    if (symmetric := reading["symmetric"]) is not None:
        from ._symmetric import SymmetricGames

        return SymmetricGames.plan(symmetric, feature_of_input, background["leaf_shares"], orders)
    assert reading["coefficients"] is not None
    terms = reading["coefficients"], background["means"], feature_of_input
    return partial(_linear_values, *terms, orders.n_features)


def _weighted(parts: list[ExactValues], weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return reduce(np.add, (w * part(inputs) for part, w in zip(parts, weights, strict=True)))


def _linear_values(
    coefficients: np.ndarray,
    means: np.ndarray,
    feature_of_input: np.ndarray,
    n_features: int,
    inputs: np.ndarray,
) -> np.ndarray:
    """In a sum of terms, a feature adds its own term less that term's mean, in every order."""
    values = np.zeros((coefficients.shape[1], len(inputs) * n_features))
    places = (np.arange(len(inputs))[:, None] * n_features + feature_of_input).ravel()
    for total, weights in zip(values, coefficients.T, strict=True):
        total += np.bincount(places, ((inputs - means) * weights).ravel(), len(total))
    return values.T.reshape(len(inputs), n_features, -1)
