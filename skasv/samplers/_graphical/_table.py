"""A column as a conditional probability table of its parents, with hierarchical smoothing.

Parents are added one at a time. Each cell's probabilities have a Dirichlet prior, centred on the
cell with one parent fewer (MacKay and Peto, 1995). Its pseudo-count is the one that best predicts
groups of rows that are left out. So a parent that fixes the column is followed even in a cell of
one row, and a useless one is ignored.
"""

from dataclasses import dataclass

import numpy as np

from ._columns import GraphColumn

PSEUDO_COUNTS = 4.0 ** np.arange(-4, 7)[:, None]
MAX_ENTRIES = 2**21  # of one column's table, which bounds its memory


@dataclass(frozen=True)
class ProbabilityTable:
    """``chances`` has a row for each cell at every depth, starting with that of no parents.

    ``children`` has, for each parent, the row that each (row, value of the parent) leads to, or -1.
    ``scores`` is each training row's log-probability when its group is left out.
    """

    parents: list[int]
    children: list[np.ndarray]
    chances: np.ndarray
    scores: np.ndarray

    @property
    def work(self) -> int:
        """About how many entries one draw reads."""
        return 4 * (1 + len(self.parents))


def fit_table(
    columns: list[GraphColumn],
    k: int,
    parents: list[int],
    weights: np.ndarray,
    row_groups: np.ndarray,
) -> ProbabilityTable:
    """Add the parents greedily, and keep the depth that predicts best."""
    outcome = columns[k].classes[columns[k].index]
    n_classes = columns[k].classes[-1] + 1
    n_groups = row_groups.max() + 1
    are_single = np.bincount(row_groups).max() == 1

    def others(key: np.ndarray) -> np.ndarray:
        """Return the weight of the rows in other groups that share each row's key."""
        of_group = weights if are_single else _totals(key * n_groups + row_groups, weights)
        return (_totals(key, weights) - of_group).clip(0)

    cell = np.zeros(len(outcome), dtype=np.intp)
    left_out = (others(outcome) + 0.5 / n_classes) / (others(cell) + 0.5)
    levels = [np.bincount(columns[k].classes, columns[k].mass)[None]]
    best = ProbabilityTable([], [], levels[0], np.log(left_out))
    used: list[int] = []
    children: list[np.ndarray] = []
    while len(used) < len(parents):
        trials = []
        for parent in (p for p in parents if p not in used):
            n_values = columns[parent].n_cells
            if len(levels[-1]) * n_values > MAX_ENTRIES:
                continue
            key = cell * n_values + columns[parent].cells
            seen = np.bincount(key, minlength=len(levels[-1]) * n_values) > 0
            if seen.sum() * n_classes > MAX_ENTRIES:
                continue
            finer = (np.cumsum(seen) - 1)[key]
            agreeing = others(finer * n_classes + outcome)
            chances = (agreeing + PSEUDO_COUNTS * left_out) / (others(finer) + PSEUDO_COUNTS)
            fits = np.log(chances) @ weights
            at = fits.argmax()
            trials.append((fits[at], parent, seen, finer, PSEUDO_COUNTS[at, 0], chances[at]))
        if not trials:
            break
        fit, parent, seen, cell, prior, left_out = max(trials, key=lambda trial: trial[0])
        counts = np.bincount(cell * n_classes + outcome, weights, seen.sum() * n_classes)
        counts = counts.reshape(-1, n_classes)
        coarser = levels[-1][np.flatnonzero(seen) // columns[parent].n_cells]
        children.append(np.where(seen, np.cumsum(seen) - 1, -1))
        levels.append((counts + prior * coarser) / (counts.sum(axis=1)[:, None] + prior))
        used.append(parent)
        if fit > best.scores @ weights + 1:  # choosing the pseudo-count costs one parameter
            best = ProbabilityTable(list(used), list(children), np.vstack(levels), np.log(left_out))
        elif len(used) > len(best.parents) + 1:  # two parents may tell only together
            break
    return best


def _totals(key: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the total weight of each row's key."""
    if key.max() > MAX_ENTRIES:
        key = np.unique(key, return_inverse=True)[1]
    return np.bincount(key, weights)[key]
