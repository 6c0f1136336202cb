"""Exact marginal values of raw scores, which are sums of leaves or of one term for each input.

The work has two stages. ``learn_background`` sums up the background rows once, whatever the
ordering. ``plan_values`` then weighs coalitions for one ordering, and returns a function of rows.
Either gives None where sampling is the better choice, and ``name_obstacle`` says why.
"""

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
Background = Any  # each kind of model sums it up in its own way


def learn_background(
    shortcut: Shortcut, rows: Rows, weights: np.ndarray, feature_of_column: np.ndarray
) -> Background | None:
    """Return all that exact values need of the background, or None if there can be none."""
    reading = shortcut.reading
    if _obstacle_in_the_model(shortcut):
        return None
    if "combined" in shortcut.state:
        return _group_combined(shortcut, rows, weights, feature_of_column)
    blocks = _blocks(shortcut, rows, weights)
    if reading["coefficients"] is not None:
        return np.sum([shares @ inputs for inputs, shares in blocks], axis=0)
    if reading["symmetric"] is not None:
        from ._symmetric import count_leaf_shares  # imports numba

        return count_leaf_shares(reading["symmetric"], blocks)
    return count_leaves(shortcut, rows, weights, feature_of_column)


def count_leaves(
    shortcut: Shortcut, rows: Rows, weights: np.ndarray, feature_of_column: np.ndarray
) -> Background | None:
    """Return the background's patterns in every leaf of ``shortcut.trees``."""
    columns = shortcut.state["columns"]
    if columns is None or shortcut.trees is None:
        return None
    from ._leaf_games import count_background  # imports numba

    blocks = _blocks(shortcut, rows, weights)
    return count_background(shortcut.trees, feature_of_column[columns], blocks, len(rows))


def plan_values(
    shortcut: Shortcut, feature_of_column: np.ndarray, orders: Orders, background: Background | None
) -> ExactValues | None:
    """Return the function that gives exact values under these orders, if there is one."""
    if background is None:
        return None
    if isinstance(orders, MixedOrders):  # values are linear in w, and each part is easier to count
        plans = [plan_values(shortcut, feature_of_column, one, background) for one in orders.parts]
        return None if None in plans else partial(_weighted, plans, orders.weights)
    reading = shortcut.reading
    columns = shortcut.state["columns"]
    games: Any
    if "combined" in shortcut.state:
        from ._combined import CombinedGames  # imports numba

        games = CombinedGames.plan(**background, orders=orders)
    elif (coefficients := reading["coefficients"]) is not None:
        features = feature_of_column[columns]
        return partial(_linear_values, coefficients, background, features, orders.n_features)
    elif (symmetric := reading["symmetric"]) is not None:
        from ._symmetric import SymmetricGames  # imports numba

        games = SymmetricGames.plan(symmetric, feature_of_column[columns], background, orders)
    else:
        from ._leaf_games import LeafGames  # imports numba

        games = LeafGames.plan(background, orders)
    return None if games is None else games.solve


def name_obstacle(
    shortcut: Shortcut, codes: np.ndarray, feature_of_column: np.ndarray, orders: Orders
) -> str:
    """Say why raw scores have no exact values against this background, given that they have none.

    The answer is a clause that can follow "since". Both stages are tried on a single background
    row, which tells the trees and the ordering from the background's size.
    """
    if obstacle := _obstacle_in_the_model(shortcut):
        return obstacle
    one_row = Rows.from_codes(shortcut.table, codes[:1])
    background = learn_background(shortcut, one_row, np.ones(1), feature_of_column)
    if background is None:
        return "the trees are too deep: the work doubles with each feature on the way to a leaf"
    if plan_values(shortcut, feature_of_column, orders, background) is None:
        return "the ordering has too many coalitions to count for trees as deep as these"
    if "combined" in shortcut.state:
        return (
            "the background has too many distinct combinations of the columns that CatBoost "
            "combines. Fit on a sample of it"
        )
    return "the background has too many rows for trees with so many leaves. Fit on a sample of it"


def _obstacle_in_the_model(shortcut: Shortcut) -> str | None:
    reading = shortcut.reading
    if reading["link"] == CALLED:
        return "the model is called, as model_path_reason_ explains"
    if "combined" not in shortcut.state:
        is_traced = shortcut.state["columns"] is not None
        return None if is_traced else "a step may mix columns, as model_path_reason_ explains"
    if reading["symmetric"] is None:
        return "CatBoost combines columns, and its grow_policy is not 'SymmetricTree'"
    if len(reading["members"]) > 1:
        return "CatBoost combines columns in an ensemble of calibrated copies"
    return None


def _blocks(
    shortcut: Shortcut, rows: Rows, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the background's inputs with their weights, which sum to one in all."""
    shares = weights / weights.sum()
    for batch in batches(len(rows), min(BLOCK_ROWS, shortcut.batch_rows)):
        yield shortcut.inputs_of(rows[batch]), shares[batch]


def _group_combined(
    shortcut: Shortcut, rows: Rows, weights: np.ndarray, feature_of_column: np.ndarray
) -> Background | None:
    from ._combined import group_background, list_splits  # imports numba

    trees = shortcut.reading["symmetric"]
    lookups = shortcut.reading["members"][0]["lookups"]
    assert trees is not None and lookups is not None
    splits = list_splits(trees, lookups, feature_of_column[shortcut.state["combined"]])
    if splits is None:
        return None
    numbers, shares = map(np.concatenate, zip(*_blocks(shortcut, rows, weights), strict=True))
    groups = group_background(splits, numbers, shares)
    return None if groups is None else {"trees": trees, "splits": splits, "groups": groups}


def _weighted(plans: list[Any], weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return reduce(np.add, (w * plan(inputs) for plan, w in zip(plans, weights, strict=True)))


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
