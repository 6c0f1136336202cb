"""Exact marginal values of a response that is a sum of leaves, or of one term for each input."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._table import Rows
from .._utils._batches import batches
from ..ordering._orders import Orders
from ._links import is_raw
from ._shortcut import Shortcut

BLOCK_ROWS = 4096  # the patterns of this many rows stay in the cache
ExactValues = Callable[[np.ndarray], np.ndarray]  # inputs to (n_rows, n_features, n_scores)


def learn_background(
    shortcut: Shortcut, rows: Rows, weights: np.ndarray, feature_of_column: np.ndarray
) -> dict[str, np.ndarray] | None:
    """Return all that exact values need of the background, or None if there can be none."""
    columns, trees = shortcut.state["columns"], shortcut.reading["trees"]
    if columns is None or not is_raw(shortcut.model, shortcut.reading["link"]):
        return None
    blocks = (
        (shortcut.inputs_of(rows[part]), weights[part] / weights.sum())
        for part in batches(len(rows), min(BLOCK_ROWS, shortcut.batch_rows))
    )
    if trees is None:
        return {"means": np.sum([shares @ inputs for inputs, shares in blocks], axis=0)}
    from ._leaf_games import count_background  # imports numba

    return count_background(trees, feature_of_column[columns], blocks, len(rows))


def plan_values(
    shortcut: Shortcut, feature_of_column: np.ndarray, orders: Orders
) -> ExactValues | None:
    """Return the function that gives exact values under these orders, if there is one."""
    columns, background = shortcut.state["columns"], shortcut.state["background"]
    if columns is None or background is None:
        return None
    trees, feature_of_input = shortcut.reading["trees"], feature_of_column[columns]
    if trees is None:
        terms = shortcut.reading["coefficients"], background["means"], feature_of_input
        return partial(_linear_values, *terms, orders.n_features)  # type: ignore[arg-type]
    from ._leaf_games import LeafGames  # imports numba

    return LeafGames.plan(trees, feature_of_input, background, orders)


def _linear_values(
    coefficients: np.ndarray,
    means: np.ndarray,
    feature_of_input: np.ndarray,
    n_features: int,
    inputs: np.ndarray,
) -> np.ndarray:
    """In a sum of terms, a feature adds its own term less that term's mean, in every order."""
    values = np.zeros((n_features, len(inputs), coefficients.shape[1]))
    for feature, gap, weights in zip(
        feature_of_input, (inputs - means).T, coefficients, strict=True
    ):
        values[feature] += gap[:, None] * weights
    return values.swapaxes(0, 1)
