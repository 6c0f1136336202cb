"""Parents that smooth shapes do not show: those whose values each differ, and pure interactions."""

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from ._additive import Corner
from ._columns import Column
from ._detail import summing

MAX_SEARCHED = 64  # columns, since the time grows with their square
FALSE_FIND = 1e-3  # the chance that a column is given such a parent in vain
ROWS_PER_GROUP = 4  # neighbouring values are pooled until they have about so many
MAX_CORNERS, N_CUTS = 2, 32


class HiddenParents:
    """``lines`` has each column's first shape, and ``root`` the root of each row's weight."""

    def __init__(self, columns: list[Column], lines: np.ndarray, root: np.ndarray):
        self.columns, self.root = columns, root
        self.searched = np.array(
            [k for k, own in enumerate(columns) if own.n_cells > 1][:MAX_SEARCHED], int
        )
        self.lines = lines[:, self.searched] / root.clip(1e-15).astype(np.float32)
        parts = [sparse.csc_array((0, len(root)))]
        for k in self.searched:
            column = columns[k]
            n_groups = min(len(column.amounts), 1 + len(root) // ROWS_PER_GROUP)
            ranges = np.arange(len(column.amounts)) * n_groups // max(1, len(column.amounts))
            group = np.r_[: column.n_labels, column.n_labels + ranges][column.index]
            parts.append(summing(group, column.n_labels + n_groups))
        self.by_group = sparse.vstack(parts, format="csc")
        self.sizes = np.array([part.shape[0] for part in parts[1:]], int)
        self.mass = self.by_group @ root**2 + 1e-300

    def by_value(self, misses: np.ndarray, earlier: list[int], n_rows: np.ndarray) -> list[int]:
        """Return the columns among whose values the whitened ``misses`` differ, by their ANOVA."""
        squares = ((self.by_group @ (misses * self.root)) ** 2 / self.mass).sum(axis=1)
        owner = np.repeat(np.arange(len(self.sizes)), self.sizes)
        between = np.bincount(owner, squares, len(self.sizes)) * n_rows[self.searched]
        chance = chdtrc(self.sizes * misses.shape[1], between)
        found = np.isin(self.searched, earlier) & (chance < FALSE_FIND / max(1, len(earlier)))
        return self.searched[found][np.argsort(chance[found], kind="stable")].tolist()

    def corners(self, misses: np.ndarray, earlier: list[int], share: np.ndarray) -> list[Corner]:
        """Return the pairs whose product follows the misses, each with its sharpest corner.

        ``share`` is the evidence that a row gives of each column, which is less in a panel.
        """
        usable = np.isin(self.searched, earlier)
        found: list[Corner] = []
        lines, names = self.lines[:, usable], self.searched[usable]
        while len(names) > 1 and len(found) < MAX_CORNERS:
            weighted, squares = (misses * self.root).T.astype(np.float32)[:, :, None], lines**2
            # White's variance, since a product is largest where the misses may be too.
            scores = (lines.T @ (lines * weighted)) ** 2 / (
                squares.T @ (squares * weighted**2) + 1e-30
            )
            scores = np.triu(scores * np.maximum.outer(share[names], share[names]), 1)
            shape, a, b = np.unravel_index(scores.argmax(), scores.shape)
            if chdtrc(1, scores.max()) > 2 * FALSE_FIND / scores.size:
                break
            corner = self._sharpest(int(names[a]), int(names[b]), weighted[shape, :, 0])
            if corner in found:
                break
            found.append(corner)
            sides = corner.sides(self.columns)
            explained = np.c_[
                np.ones(len(lines)), lines[:, a] * lines[:, b], *sides, np.prod(sides, 0)
            ]
            explained *= self.root
            misses = misses - explained @ np.linalg.lstsq(explained, misses)[0]
        return found

    def _sharpest(self, a: int, b: int, weighted: np.ndarray) -> Corner:
        """Find the cuts whose quadrants interact most, on a coarse grid and then on a fine one."""
        indexes = self.columns[a].index, self.columns[b].index
        spans = [np.sort(index) for index in indexes]
        for _ in range(2):
            cuts = [np.unique(span[:: 1 + len(span) // (2 * N_CUTS)]) for span in spans]
            shape = len(cuts[0]) + 1, len(cuts[1]) + 1
            cell = np.ravel_multi_index(tuple(map(np.searchsorted, cuts, indexes)), shape)
            top, mass = (
                _quadrants(np.bincount(cell, own, np.prod(shape)).reshape(shape))
                for own in (weighted, self.root[:, 0] ** 2)
            )
            mass = mass.clip(1e-12)
            contrast = np.tensordot([1, -1, -1, 1], top / mass, axes=1) ** 2 / (1 / mass).sum(
                axis=0
            )
            best = np.unravel_index(contrast.argmax(), contrast.shape)
            spans = [
                np.arange(own[max(0, at - 1)], own[min(at + 1, len(own) - 1)] + 1)
                for own, at in zip(cuts, best, strict=True)
            ]
        return Corner((a, b), (int(cuts[0][best[0]]), int(cuts[1][best[1]])))


def _quadrants(cells: np.ndarray) -> np.ndarray:
    """Return the four sums around each inner corner of a grid."""
    sums = cells.cumsum(axis=0).cumsum(axis=1)
    low, left, under = sums[:-1, :-1], sums[:-1, -1:], sums[-1:, :-1]
    return np.array([low, left - low, under - low, sums[-1, -1] - left - under + low])
