"""A column as a smoothed table of its parents' values.

Each cell of the table leans on the cell with one parent fewer, by as many imagined rows as
predict left-out entities best (MacKay and Peto, 1995). So a parent that fixes the column is
followed even in a cell of one row, and a useless one is ignored.
"""

from dataclasses import dataclass

import numpy as np

from ._columns import Column

IMAGINED_ROWS = 4.0 ** np.arange(-4, 7)[:, None]
MAX_ENTRIES = 2**21  # of one column's table, which bounds its memory


@dataclass(frozen=True)
class Table:
    """``chances`` has a row for each cell at every depth, starting with that of no parents.

    ``children`` has, for each parent, the row that each (row, value of the parent) leads to, or -1.
    ``scores`` is each training row's log-probability when its entity is left out.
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
    columns: list[Column],
    k: int,
    parents: list[int],
    weights: np.ndarray,
    entities: np.ndarray | None,
) -> Table:
    """Add the parents greedily, and keep the depth that predicts best."""
    outcome = columns[k].classes[columns[k].index]
    n_classes = columns[k].classes[-1] + 1

    def others(key: np.ndarray) -> np.ndarray:
        """Return the weight of the other entities that share each row's key."""
        own = (
            weights if entities is None else _totals(key * (entities.max() + 1) + entities, weights)
        )
        return (_totals(key, weights) - own).clip(0)

    cell = np.zeros(len(outcome), dtype=np.intp)
    left_out = (others(outcome) + 0.5 / n_classes) / (others(cell) + 0.5)
    levels = [np.bincount(outcome, weights, n_classes)[None] / weights.sum()]
    best = Table([], [], levels[0], np.log(left_out))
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
            agree, total = others(finer * n_classes + outcome), others(finer)
            chances = (agree + IMAGINED_ROWS * left_out) / (total + IMAGINED_ROWS)
            fits = np.log(chances) @ weights
            at = fits.argmax()
            trials.append((fits[at], parent, seen, finer, IMAGINED_ROWS[at, 0], chances[at]))
        if not trials:
            break
        fit, parent, seen, cell, imagined, left_out = max(trials, key=lambda trial: trial[0])
        counts = np.bincount(cell * n_classes + outcome, weights, seen.sum() * n_classes)
        counts = counts.reshape(-1, n_classes)
        coarser = levels[-1][np.flatnonzero(seen) // columns[parent].n_cells]
        children.append(np.where(seen, np.cumsum(seen) - 1, -1))
        levels.append((counts + imagined * coarser) / (counts.sum(axis=1)[:, None] + imagined))
        used.append(parent)
        if fit > best.scores @ weights + 1:  # choosing the imagined rows costs one parameter
            best = Table(list(used), list(children), np.vstack(levels), np.log(left_out))
        elif len(used) > len(best.parents) + 1:  # two parents may tell only together
            break
    return best


def _totals(key: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the total weight of each row's key."""
    if key.max() > MAX_ENTRIES:
        key = np.unique(key, return_inverse=True)[1]
    return np.bincount(key, weights)[key]
