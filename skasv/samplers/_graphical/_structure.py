"""Learn the graph's structure: the order in which columns are drawn, and candidate parents.

Each column is described by a few *shapes*: its normal score, two curves of that, and indicators of
its levels. Parents are then chosen by forward selection, with tests of the partial correlations
among those shapes. All tests share one correlation matrix, so they cost no pass over the rows.
"""

from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from ._additive import Corner
from ._columns import GraphColumn
from ._hidden import HiddenParents

MAX_PARENTS = 10  # a column that needs more is better served by the dense samplers
N_LEVELS_TESTED = 24  # the commonest levels carry nearly all of the evidence
# The chance that a column's shortlist gets a useless parent. Its model can still ignore one.
FALSE_PARENT = 0.05
# A parent that may be hidden while its child is known makes draws slower and rougher.
FALSE_LATE_PARENT = 1e-3


class Associations:
    """The correlations among a few functions of each column, orthonormal within the column."""

    def __init__(self, columns: list[GraphColumn], weights: np.ndarray, evidence: np.ndarray):
        """``evidence`` is the effective number of rows behind each pair of columns."""
        self.columns = columns
        self.n_rows = evidence
        self.root = root = np.sqrt(weights / weights.sum())[:, None]
        blocks = []
        for column in columns:
            shapes = [column.label_shapes(N_LEVELS_TESTED)]
            if len(column.knots):
                scores = np.r_[np.zeros(column.n_labels), column.knot_scores][:, None]
                shapes = [scores, np.abs(scores), np.tanh(2 * scores), *shapes]
            cells = np.hstack([root, column.on_rows(np.hstack(shapes)) * root])
            blocks.append(_orthonormal(cells)[:, 1:].astype(np.float32))
        self.sizes = np.array([block.shape[1] for block in blocks])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.owner = np.repeat(np.arange(len(blocks)), self.sizes)
        self.cells = np.hstack(blocks)
        self.correlations = (self.cells.T @ self.cells).astype(float)

    @cached_property
    def hidden(self) -> HiddenParents:
        lines = self.cells[:, self.starts.clip(max=self.cells.shape[1] - 1)]
        return HiddenParents(self.columns, lines, self.root)

    def order(self, before: np.ndarray) -> list[int]:
        """Among the columns that may come next, take the one most tied to one already placed.

        This is Prim's algorithm, so a tree of dependences needs only one parent for each column.
        """
        member = self.owner == np.arange(len(before))[:, None]
        by_chance = np.outer(self.sizes, self.sizes) / self.n_rows
        ties = member @ self.correlations**2 @ member.T - by_chance
        n_waited_for = before.sum(axis=0)
        strongest = np.zeros(len(before))
        order = []
        for _ in range(len(before)):
            order.append(best := int(np.where(n_waited_for == 0, strongest, -np.inf).argmax()))
            n_waited_for -= before[best]
            n_waited_for[best] = -1
            strongest = np.maximum(strongest, ties[best])
        return order

    def shortlist(
        self, column: int, given: list[int], earlier: list[int], ancestors: np.ndarray
    ) -> list[int]:
        """Add to ``given`` the earlier columns that still tell about this one, strongest first."""
        chosen = list(given)
        factors = np.zeros((len(self.owner), 0))  # of the correlations that the chosen explain
        for parent in given:
            factors = self._condition(factors, parent)
        free = np.isin(np.arange(len(self.sizes)), earlier) & (self.sizes > 0)
        free[given] = False
        while self.sizes[column] and free.any() and len(chosen) < max(MAX_PARENTS, len(given) + 2):
            level = np.where(ancestors, FALSE_PARENT, FALSE_LATE_PARENT) / free.sum()
            chance, strength = self._test(factors, column)
            passes = free & (chance < level)
            if not passes.any():
                break
            # An ancestor goes first, since it may account for what the others seem to tell.
            passes &= ancestors if (passes & ancestors).any() else True
            chosen.append(best := int(np.where(passes, strength, -np.inf).argmax()))
            free[best] = False
            factors = self._condition(factors, best)
        return chosen

    def overlooked(
        self, column: int, parents: list[int], earlier: list[int]
    ) -> tuple[list[int], list[Corner]]:
        """Return more parents, and corners, that tell about what the parents' shapes miss."""
        if not (self.sizes[column] and earlier):
            return [], []
        # An amount's first shape is its normal score, and a few levels speak for a category.
        n_shapes = min(self.sizes[column], 1 if len(self.columns[column].knots) else 3)
        shapes = self.starts[column] + np.arange(n_shapes)
        given = np.isin(self.owner, parents)
        root = _inverse_root(self.correlations[np.ix_(given, given)])
        slopes = root @ root.T @ self.correlations[np.ix_(given, shapes)]
        residuals = self.cells[:, shapes] - self.cells[:, given] @ slopes.astype(np.float32)
        if not (residuals := residuals @ _inverse_root(residuals.T @ residuals)).size:
            return [], []
        n_rows = self.n_rows[column]
        corners = self.hidden.corners(residuals, earlier, n_rows * (self.root**4).sum())
        more = [k for corner in corners for k in corner.parents if k not in parents]
        more += self.hidden.by_value(residuals, [k for k in earlier if k not in parents], n_rows)
        return list(dict.fromkeys(more)), corners

    def _condition(self, factors: np.ndarray, parent: int) -> np.ndarray:
        shapes = self.owner == parent
        partial = self.correlations[:, shapes] - factors @ factors[shapes].T
        return np.hstack([factors, partial @ _inverse_root(partial[shapes])])

    def _test(self, factors: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's p-value and strength, by Pillai's trace of partial correlations."""
        shapes = self.owner == column
        partial = self.correlations[:, shapes] - factors @ factors[shapes].T
        left = (1 - (factors**2).sum(axis=1)).clip(1e-4)
        n_rows = (self.n_rows[column] - factors.shape[1]).clip(0)
        whitened = partial @ _inverse_root(partial[shapes])
        total = np.bincount(self.owner, (whitened**2).sum(axis=1) / left, len(self.sizes)) * n_rows
        freedom = (self.sizes * whitened.shape[1]).clip(1)
        # A straight line is the commonest link, and has a sharper test of its own.
        first = self.starts.clip(max=len(left) - 1)
        line = n_rows * partial[first, 0] ** 2 / left[first] / left[shapes][0]
        chance = 2 * np.minimum(chdtrc(freedom, total), chdtrc(1, line))
        return chance, np.maximum(total - 2 * freedom, line - 2)


def _orthonormal(cells: np.ndarray) -> np.ndarray:
    """Orthonormalise columns in turn, and drop those that add nothing."""
    gram = cells.T @ cells
    weights = np.zeros((cells.shape[1], 0))
    for k, unit in enumerate(np.eye(len(gram))):
        left = unit - weights @ (weights.T @ gram[k])
        if (size := left @ gram @ left) > 1e-8 * gram[k, k] + 1e-30:
            weights = np.c_[weights, left / np.sqrt(size)]
    return cells @ weights


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    sizes, axes = np.linalg.eigh(covariance)
    kept = sizes > 1e-4  # the correlations are only as precise as float32
    return axes[:, kept] / np.sqrt(sizes[kept])
