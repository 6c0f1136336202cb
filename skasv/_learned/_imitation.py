"""Boosted trees that imitate a model whose own structure the mean-field pass cannot use.

That is a black box, or trees in which one split reads several columns. The imitation gives v(S)
only for the coalitions in between. v(all) is still the model's own prediction, and a row on which
the two clearly differ is sampled.
"""

from typing import TypedDict

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from .._table import Rows
from .._trees._readers._sklearn import HistogramReader
from ._bins import Bins, locate

N_ROWS = 100_000
# The pass costs the same for each split. For as many, small trees miss a fifth less than deep ones.
BOOSTING = {"max_iter": 300, "learning_rate": 0.5, "max_leaf_nodes": 8, "early_stopping": False}


class ImitationState(TypedDict):
    """One score for each imitated output. Split s tests ``inputs[s]`` against ``thresholds[s]``.

    Input ``score * n_columns + column`` is that column's number, or for a level the mean output of
    its rows, which ``level_means`` holds by entry and score.
    """

    level_means: np.ndarray
    roots: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray
    first_score: np.ndarray
    inputs: np.ndarray
    thresholds: np.ndarray
    missing_right: np.ndarray
    intercept: np.ndarray
    by_log_odds: bool


class Imitation:
    """The imitating trees, in the form that the mean-field pass takes."""

    def __init__(self, state: ImitationState, bins: Bins):
        self.state = state
        self.bins = bins
        self.roots = state["roots"]
        self.left = state["left"]
        self.right = state["right"]
        self.values = state["values"]
        self.first_score = state["first_score"]
        self.n_scores = len(state["intercept"])
        self.test = np.where(self.left >= 0, np.cumsum(self.left >= 0) - 1, -1)
        n_columns = len(bins["knots"])
        self.test_columns = state["inputs"][:, None] % n_columns == np.arange(n_columns)

    def goes_right(self, rows: Rows | np.ndarray, tests: np.ndarray | None = None) -> np.ndarray:
        state = self.state
        chosen = slice(None) if tests is None else tests
        codes = rows.codes if isinstance(rows, Rows) else rows
        inputs = _inputs(self.bins, state["level_means"], codes).reshape(-1, len(codes))
        # A missing cell is infinite in the direction that it takes.
        inputs = np.vstack([np.nan_to_num(inputs, nan=end) for end in (-np.inf, np.inf)])
        read = (state["inputs"] + len(inputs) // 2 * state["missing_right"])[chosen]
        return inputs[read] > state["thresholds"][chosen, None]

    def outputs_of(self, sums: np.ndarray) -> np.ndarray:
        scores = sums + self.state["intercept"]
        return expit(scores) if self.state["by_log_odds"] else scores


def imitate(
    bins: Bins, codes: np.ndarray, outputs: np.ndarray, are_probabilities: bool
) -> ImitationState:
    """Fit trees to the model's outputs on some rows. Probabilities are fitted by their log odds."""
    entries = locate(bins, codes).entries.ravel()
    n_entries = bins["first_entry"][-1]
    counts = np.bincount(entries, minlength=n_entries).clip(1)
    repeated = outputs.repeat(codes.shape[1], axis=0)
    level_means = np.array([np.bincount(entries, y, n_entries) / counts for y in repeated.T])

    nodes: list[np.ndarray] = []
    values = []
    sizes = []
    intercept = []
    for score, inputs in enumerate(_inputs(bins, level_means, codes)):
        read = HistogramReader().read(_boost(inputs.T, outputs[:, score], are_probabilities))
        assert read.trees is not None
        of_score = read.trees["nodes"].copy()
        is_leaf = of_score["left"] == of_score["right"]
        for side in ("left", "right"):
            of_score[side] = np.where(is_leaf, -1, of_score[side] + sum(map(len, nodes)))
        of_score["input"] = score * codes.shape[1] + read.used[of_score["input"]]
        nodes.append(of_score)
        values.append(read.trees["values"] * is_leaf[:, None])
        sizes.append(np.diff(read.trees["roots"]))
        intercept.append(read.intercept[0])
    every_node = np.concatenate(nodes)
    splits = every_node[every_node["left"] >= 0]
    return ImitationState(
        level_means=level_means,
        roots=np.r_[0, np.cumsum(np.concatenate(sizes))],
        left=every_node["left"].copy(),
        right=every_node["right"].copy(),
        values=np.concatenate(values),
        first_score=np.repeat(np.arange(len(sizes)), [len(of_score) for of_score in sizes]),
        inputs=splits["input"].copy(),
        thresholds=splits["threshold"].copy(),
        missing_right=splits["missing_right"].copy(),
        intercept=np.array(intercept),
        by_log_odds=are_probabilities,
    )


def _boost(inputs: np.ndarray, output: np.ndarray, is_probability: bool) -> object:
    if not is_probability:
        return HistGradientBoostingRegressor(**BOOSTING, random_state=0).fit(inputs, output)
    # A row of probability p counts as p of a positive row and 1 - p of a negative one.
    model = HistGradientBoostingClassifier(**BOOSTING, l2_regularization=1, random_state=0)
    labels = np.repeat([1, 0], len(output))
    return model.fit(np.vstack([inputs, inputs]), labels, np.r_[output, 1 - output])


def _inputs(bins: Bins, level_means: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return what the trees compare, of shape (n_scores, n_columns, n_rows)."""
    numbers = np.where(np.isfinite(codes), codes, np.nan).T
    of_levels = level_means[:, locate(bins, codes).entries.T]
    return np.where(bins["is_categorical"][:, None], of_levels, numbers)
