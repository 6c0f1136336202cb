"""Lay the fitted columns out as the flat arrays that the compiled draws read.

All floats go in one array, ``numbers``, and all integers in another. ``layout`` has a row for each
column, which gives its sizes and where each of its arrays starts, or -1 if it has no such array.
Saved explainers hold these arrays, so the layout cannot change without a migration.
"""

from typing import Any

import numpy as np

from ._additive import Additive
from ._columns import GraphColumn
from ._regression import Regression
from ._table import ProbabilityTable

# A column's row of ``layout``. Line by line: its values, its neighbours, a table, a regression.
(
    N_VALUES, N_LABELS, VALUES, POSITIONS, N_KNOTS, N_CELLS,
    N_PARENTS, PARENTS, N_CHILDREN, CHILDREN,
    N_CLASSES, CLASSES, CLASS_STARTS, MASS, CHANCES, LINKS,
    GATE, MEAN, SPREAD, SCALE, RESIDUALS, EDGES, DENSITY,
) = range(23)  # fmt: skip
# What stands in a term's record in place of a second parent, if it is not a surface.
CURVE, NEAR, OWN, CORNER = -1, -2, -3, -4


class _Pool:
    def __init__(self, dtype: type):
        self.size = 0
        self.parts: list[np.ndarray] = [np.zeros(0, dtype)]

    def add(self, array: Any) -> int:
        """Append an array, and return where it starts."""
        self.parts.append(np.ravel(array).astype(self.parts[0].dtype))
        self.size += self.parts[-1].size
        return self.size - self.parts[-1].size


def pack(
    columns: list[GraphColumn], models: dict[int, ProbabilityTable | Regression], order: list[int]
) -> dict[str, np.ndarray]:
    """Return ``layout``, ``numbers``, ``integers`` and ``order``. Columns keep their positions."""
    numbers = _Pool(np.float64)
    integers = _Pool(np.int32)
    layout = np.full((len(columns), DENSITY + 1), -1, dtype=np.int64)
    children: dict[int, list[int]] = {k: [] for k in order}
    for k in order:
        for parent in models[k].parents:
            children[parent].append(k)

    def add_function(function: Additive) -> int:
        """Store its intercept, its number of terms, and each term's parents, table and width."""
        record = []
        for parents, table in function.tables.items():
            # One spare cell on each axis lets the last cell be interpolated like any other.
            padded = np.pad(table, [(0, 1)] * len(parents) + [(0, 0)])
            record += [*(*parents, CURVE)[:2], numbers.add(padded), padded.shape[1]]
        for ((first, second), cuts), table in function.corners.items():
            record += [first, CORNER, numbers.add(np.r_[cuts, table.ravel()]), second]
        for parent, detail in function.details.items():
            for kind, table in zip((NEAR, OWN), detail, strict=True):
                record += [parent, kind, numbers.add(table), 0] if table.any() else []
        return integers.add([numbers.add(function.intercept), len(record) // 4, *record])

    for k, model in models.items():
        column = columns[k]
        row = layout[k]
        row[[N_VALUES, N_LABELS, N_CELLS]] = len(column.values), column.n_labels, column.n_cells
        row[[VALUES, POSITIONS]] = numbers.add(column.values), numbers.add(column.positions)
        row[N_KNOTS] = len(column.knots)
        row[[N_PARENTS, PARENTS]] = len(model.parents), integers.add(model.parents)
        row[[N_CHILDREN, CHILDREN]] = len(children[k]), integers.add(children[k])
        if isinstance(model, ProbabilityTable):
            n_classes = model.chances.shape[1]
            row[[N_CLASSES, CLASSES]] = n_classes, integers.add(column.classes)
            row[CLASS_STARTS] = integers.add(np.searchsorted(column.classes, range(n_classes + 1)))
            row[MASS] = numbers.add(np.r_[0, np.cumsum(column.mass)])
            row[CHANCES] = numbers.add(np.pad(model.chances.cumsum(axis=1), [(0, 0), (1, 0)]))
            # For each parent: where its links start, and the first row of the next depth.
            firsts = np.cumsum([1, *(links.max() + 1 for links in model.children)])
            starts = [integers.add(links) for links in model.children]
            row[LINKS] = integers.add(np.c_[starts, firsts[:-1]])
            continue
        if model.gate:
            row[GATE] = add_function(model.gate)
        if amounts := model.amounts:
            row[[MEAN, SPREAD]] = add_function(amounts.mean), add_function(amounts.spread)
            row[[SCALE, RESIDUALS]] = numbers.add(amounts.scale), numbers.add(amounts.residuals)
            row[EDGES] = numbers.add(amounts.edges)
            row[DENSITY] = numbers.add([amounts.tail, amounts.width])
    arrays = {"numbers": np.concatenate(numbers.parts), "integers": np.concatenate(integers.parts)}
    return arrays | {"layout": layout, "order": np.array(order, dtype=np.int64)}
