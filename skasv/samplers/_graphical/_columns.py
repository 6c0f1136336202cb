"""A column as the graph sampler sees it: the values that can be drawn, and its shapes as a parent.

A column has *labels*, which are levels or special numbers such as NaN, and *amounts*, which are its
other numbers. Its effect on a child is a table over its *cells*: one for each label, and one for
each *knot*, a quantile of the amounts. Between knots, effects are interpolated.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ..._statistics._special import special_values
from .._encoding._buckets import level_mass

MAX_AMOUNTS = 4096  # evenly spaced quantiles stand for a column with more distinct values
KNOT_SCORES = np.linspace(-2.5, 2.5, 11)  # curves bend at these normal quantiles, and nowhere else
MAX_CLASSES = 64  # ranges of amounts that a table tells apart
MAX_LEVELS = 128  # with an effect of their own in a regression; tables see them all
N_CURVES = 8  # smooth shapes per column; a ninth would have almost no prior variance


@dataclass
class GraphColumn:
    """``values`` lists the ``n_labels`` levels or special values, and then the sorted amounts.

    A value's *position* is its number if it is a label. An amount's position lies after those,
    between the numbers of the two knots around it, so effects interpolate linearly.
    """

    values: np.ndarray
    n_labels: int
    mass: np.ndarray
    knots: np.ndarray
    index: np.ndarray  # of each training row's value

    @classmethod
    def learn(cls, x: np.ndarray, weights: np.ndarray, categorical: bool) -> Self:
        labels, has_amounts = (np.unique(x), False) if categorical else special_values(x, 2)
        index = np.searchsorted(labels, x)
        amounts = knots = np.zeros(0)
        if has_amounts:
            plain = np.isfinite(x) & ~np.isin(x, labels)
            amounts = np.unique(x[plain])
            if len(amounts) > MAX_AMOUNTS:
                levels = np.linspace(0, 1, MAX_AMOUNTS)
                amounts = np.unique(np.quantile(x[plain], levels, method="nearest"))
            index[plain] = len(labels) + np.searchsorted(amounts, x[plain])
            knots = np.quantile(x[plain], np.r_[0, ndtr(KNOT_SCORES), 1], method="nearest")
            knots = amounts if len(amounts) <= len(knots) else np.unique(knots)
        values = np.r_[labels, amounts]
        mass = (level_mass if categorical else np.bincount)(index, weights, len(values)) + 1e-300
        return cls(values, len(labels), mass / mass.sum(), knots, index)

    @property
    def amounts(self) -> np.ndarray:
        return self.values[self.n_labels :]

    @property
    def n_cells(self) -> int:
        return self.n_labels + len(self.knots)

    @cached_property
    def positions(self) -> np.ndarray:
        cells = np.arange(self.n_cells, dtype=float)
        if not len(self.knots):
            return cells
        between = np.interp(self.amounts, self.knots, cells[self.n_labels :])
        return np.r_[cells[: self.n_labels], between]

    @cached_property
    def cells(self) -> np.ndarray:
        """The label or the nearest knot of each training row."""
        return (self.positions + 0.5).astype(np.intp)[self.index]

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each amount's middle quantile among the amounts."""
        mass = self.mass[self.n_labels :]
        return (np.cumsum(mass) - mass / 2) / mass.sum()

    @cached_property
    def classes(self) -> np.ndarray:
        """The class of each value: its label, or one of some ranges of about equal mass."""
        n_ranges = min(MAX_CLASSES, np.sqrt(len(self.index)))
        ranges = self.amounts if len(self.amounts) <= n_ranges else self.ranks * n_ranges // 1
        return np.r_[: self.n_labels, self.n_labels + np.unique(ranges, return_inverse=True)[1]]

    @cached_property
    def knot_scores(self) -> np.ndarray:
        ranks = np.interp(self.knots, self.amounts, self.ranks)
        return ndtri(ranks.clip(0.5 / len(self.index), 1 - 0.5 / len(self.index)))

    def label_shapes(self, most: int = MAX_LEVELS) -> np.ndarray:
        """Return indicators of the commonest labels, of shape (n_cells, n_shapes)."""
        common = np.argsort(-self.mass[: self.n_labels], kind="stable")[:most]
        return (np.arange(self.n_cells)[:, None] == common).astype(float)

    @cached_property
    def line_shape(self) -> np.ndarray:
        """The standardised amounts, of shape (n_cells, 1)."""
        mass = self.mass[self.n_labels :]
        mean = np.average(self.amounts, weights=mass)
        spread = np.sqrt(np.average((self.amounts - mean) ** 2, weights=mass)) or 1.0
        return np.r_[np.zeros(self.n_labels), (self.knots - mean) / spread][:, None]

    @cached_property
    def curve_shapes(self) -> np.ndarray:
        """Smooth functions of the normal score: a Gaussian process's leading eigenfunctions."""
        kernel = np.exp(-(np.subtract.outer(self.knot_scores, self.knot_scores) ** 2) / 2)
        kernel -= kernel.mean(axis=0)
        shapes, sizes, _ = np.linalg.svd(kernel - kernel.mean(axis=1, keepdims=True))
        curves = (shapes * np.sqrt(sizes))[:, : min(N_CURVES, len(self.knots) - 1)]
        return np.vstack([np.zeros((self.n_labels, curves.shape[1])), curves])

    def on_rows(self, shapes: np.ndarray) -> np.ndarray:
        """Evaluate functions of the cells at each training row."""
        if not len(self.knots):
            return shapes[self.index]
        cell = self.positions.astype(np.intp)
        share = (self.positions - cell)[:, None]
        above = shapes[(cell + 1).clip(max=self.n_cells - 1)]
        return (shapes[cell] * (1 - share) + above * share)[self.index]


def learn_columns(X: np.ndarray, weights: np.ndarray, categorical: np.ndarray) -> list[GraphColumn]:
    return [GraphColumn.learn(x, weights, flag) for x, flag in zip(X.T, categorical, strict=True)]
