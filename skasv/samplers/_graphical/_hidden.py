"""Find the parents of a column that correlations overlook.

There are two kinds. A shop's number has an effect for each of its values, and no trend. Two columns
may matter only together, as in an exclusive or. Both show in the *residuals* that the other parents
leave. Every earlier column and every pair of them is tried, wherever it stands in the table.
"""

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from ._additive import Corner
from ._columns import GraphColumn
from ._detail import summing

FALSE_FIND = 1e-3  # the chance that a column is given such a parent in vain
ROWS_PER_GROUP = 4  # neighbouring values are pooled until they have about so many
MAX_CORNERS = 2  # of one column
N_CUTS = 64  # of each parent, in each of the two grids that place a corner
# Among more candidates, fewer rows propose a pair, so that the time stays the same. All rows then
# test it. The fewest rows still show an interaction that explains a third of the variance.
MAX_PAIRED = 64
MIN_SCREENED = 256


class HiddenParents:
    """The searches for both kinds of parent.

    Parameters
    ----------
    columns : list of GraphColumn
    lines : ndarray of shape (n_rows, n_columns)
        Each column's first shape, such as its normal score, times ``root``.
    root : ndarray of shape (n_rows, 1)
        The square root of each row's weight. Residuals come multiplied by it too.
    """

    def __init__(self, columns: list[GraphColumn], lines: np.ndarray, root: np.ndarray):
        self.columns = columns
        self.root = root
        self.lines = lines / root.clip(1e-15).astype(np.float32)
        sums = []
        for column in columns:
            n_amounts = len(column.amounts)
            n_ranges = min(n_amounts, 1 + len(root) // ROWS_PER_GROUP)
            ranges = np.arange(n_amounts) * n_ranges // max(1, n_amounts)
            group = np.r_[: column.n_labels, column.n_labels + ranges][column.index]
            sums.append(summing(group, column.n_labels + n_ranges))
        self.by_group = sparse.vstack(sums, format="csc")
        self.n_groups = np.array([matrix.shape[0] for matrix in sums])
        self.mass = self.by_group @ root**2 + 1e-300

    def by_value(self, residuals: np.ndarray, earlier: list[int], n_rows: np.ndarray) -> list[int]:
        """Return the column among whose values the whitened residuals differ most, by its ANOVA."""
        squares = ((self.by_group @ (residuals * self.root)) ** 2 / self.mass).sum(axis=1)
        between = np.add.reduceat(squares, np.cumsum(self.n_groups) - self.n_groups) * n_rows
        p_values = chdtrc(self.n_groups * residuals.shape[1], between)[earlier]
        is_clear = p_values.min(initial=1) * max(1, len(earlier)) < FALSE_FIND
        return [earlier[p_values.argmin()]] if is_clear else []

    def corners(self, residuals: np.ndarray, earlier: list[int], share: np.ndarray) -> list[Corner]:
        """Return the pairs whose product follows the residuals, each with its sharpest corner.

        ``share`` is the evidence that a row gives of each column, which is less in a panel.
        """
        names = np.array([k for k in earlier if self.columns[k].n_cells > 1])
        stride = min(len(names) ** 2 // MAX_PAIRED**2, len(self.root) // MIN_SCREENED) or 1
        corners: list[Corner] = []
        while len(names) > 1 and len(corners) < MAX_CORNERS:
            weighted = (residuals * self.root).T.astype(np.float32)
            scores = _product_scores(self.lines[::stride, names], weighted[:, ::stride])
            scores *= np.maximum.outer(share[names], share[names])
            shape, *best = np.unravel_index(scores.argmax(), scores.shape)
            pair = names[best].tolist()
            score = _product_scores(self.lines[:, pair], weighted[[shape]]).max()
            if chdtrc(1, score * share[pair].max()) > 2 * FALSE_FIND / scores.size:
                break
            corner = self._sharpest(pair, weighted[shape])
            if corner in corners:
                break
            corners.append(corner)
            sides = corner.sides(self.columns)
            product = self.lines[:, pair].prod(axis=1)
            explained = self.root * np.c_[np.ones(len(product)), product, *sides, sides.all(axis=0)]
            residuals = residuals - explained @ np.linalg.lstsq(explained, residuals)[0]
        return corners

    def _sharpest(self, pair: list[int], weighted: np.ndarray) -> Corner:
        """Find the cuts whose quadrants interact most, on a coarse grid and then on a fine one."""
        indexes = [self.columns[k].index for k in pair]
        spans = [np.sort(index) for index in indexes]
        for _ in range(2):
            cuts = [np.unique(span[:: 1 + len(span) // N_CUTS]) for span in spans]
            shape = len(cuts[0]) + 1, len(cuts[1]) + 1
            cell = np.ravel_multi_index(tuple(map(np.searchsorted, cuts, indexes)), shape)
            totals = _quadrants(cell, weighted, shape)
            mass = _quadrants(cell, self.root[:, 0] ** 2, shape).clip(1e-12)
            contrast = np.tensordot([1, -1, -1, 1], totals / mass, axes=1)
            best = np.unravel_index((contrast**2 / (1 / mass).sum(axis=0)).argmax(), contrast.shape)
            spans = [
                np.arange(grid[max(0, at - 1)], grid[min(at + 1, len(grid) - 1)] + 1)
                for grid, at in zip(cuts, best, strict=True)
            ]
        return Corner((pair[0], pair[1]), (int(cuts[0][best[0]]), int(cuts[1][best[1]])))


def _product_scores(lines: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return a chi-squared score for each row of ``residuals`` and each pair of ``lines``.

    It uses White's variance, since a product is largest where the residuals may be too.
    """
    terms = lines * residuals[:, :, None]
    return np.triu((lines.T @ terms) ** 2 / ((lines**2).T @ terms**2 + 1e-30), 1)


def _quadrants(cell: np.ndarray, weights: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the four sums of the rows' weights around each inner corner of a grid of cells."""
    sums = np.bincount(cell, weights, np.prod(shape)).reshape(shape).cumsum(axis=0).cumsum(axis=1)
    low = sums[:-1, :-1]
    left = sums[:-1, -1:]
    under = sums[-1:, :-1]
    return np.array([low, left - low, under - low, sums[-1, -1] - left - under + low])
