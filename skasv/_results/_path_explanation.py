"""The result of splitting ASVs by the inputs through which they reach the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from . import _tables
from ._display import count, format_estimate, shorten_all, split_largest
from ._explanation import Explanation
from ._frames import line_labels, require
from ._indexing import row_positions
from ._page import Chart, Page, Paged, PageTable
from ._values import PathValues

if TYPE_CHECKING:
    import pandas as pd

_PRINTED_PATHS = 12
_PAGE_PATHS = 50
_PAGE_ROWS = 3


@dataclass(frozen=True, eq=False, repr=False)
class PathExplanation(PathValues, Paged):
    """For each row, a table of how much of each feature's ASV comes through each input.

    Sums over the inputs are the ASVs, and sums over the features are the marginal Shapley values.
    If a list of classes was explained, every array has a last axis for them. ``paths[rows]`` picks
    rows by position, slice or mask.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features, n_features)
        ``values[row, i, j]`` is the part of feature i's ASV that reaches the model through its
        input j. An input that the model never reads has a column of zeros.
    std_errors : ndarray of the same shape as ``values``
        How far the values would move with unlimited draws, as standard errors. NaN where unknown.
    explanation : Explanation
        The ASVs, base values and predictions, as ``explain`` gives them.
    marginal_values, marginal_std_errors : ndarray of shape (n_rows, n_features)
        The marginal Shapley values and their standard errors.
    uncertainty : ndarray of the same shape as ``values``
        The standard error of the distance from the true value. It adds each path's share of its
        ASV's ``uncertainty`` to ``std_errors``, and is NaN where that is.
    settings : dict of str to str
        How the values were computed.
    caveats : list of str
        What a reader of the values should know.
    """

    explanation: Explanation

    def __getitem__(self, key: Any) -> Self:
        if isinstance(key, tuple):
            raise IndexError("Only rows can be picked from paths. Use `values` or to_frame().")
        rows = row_positions(self.explanation, key)
        return self._part(rows, self.explanation[rows])

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def to_frame(self) -> "pd.DataFrame":
        """Return the paths as a pandas frame, with one line per row, feature and input.

        Returns
        -------
        pandas.DataFrame
            With the columns ``row`` (the label, or else the position), ``target`` (for a
            classifier), ``feature``, ``input``, ``value``, ``std_error`` and ``uncertainty``.
        """
        pandas = require("pandas", "to_frame")
        n_targets = self.values.shape[3] if self.values.ndim == 4 else 1
        shape = len(self), n_targets, *self.values.shape[1:3]
        row, target, i, j = np.indices(shape).reshape(4, -1)
        names, at = np.array(self.feature_names, dtype=object), (row, i, j, target)
        columns = line_labels(self.explanation, row, target) | {
            "feature": names[i],
            "input": names[j],
            "value": self.values[at[: self.values.ndim]],
            "std_error": self.std_errors[at[: self.values.ndim]],
            "uncertainty": self.uncertainty[at[: self.values.ndim]],
        }
        return pandas.DataFrame(columns)

    def __repr__(self) -> str:
        return _tables.as_text(self, self._largest(_PRINTED_PATHS))

    def _repr_html_(self) -> str:
        return _tables.as_html(self, self._largest(_PRINTED_PATHS))

    def _largest(self, n_paths: int) -> PageTable:
        """List the largest paths: of one row with their signs, and of several by mean size."""
        title, signed = f"PathExplanation of {_tables.extent(self.explanation)}", len(self) == 1
        header = ["path", "value" if signed else "mean |value|"]
        if not len(self):
            return PageTable(title, header, [])
        values, errors = self._summary(signed)[0]
        kept, others = split_largest(np.abs(values).ravel(), n_paths)
        names, rows = shorten_all(self.feature_names, 18), []
        for at in zip(*np.unravel_index(kept, values.shape), strict=True):
            source, through, *target = at
            path = f"{names[source]} -> {'itself' if source == through else names[through]}"
            classes = [self.explanation._classes()[k] for k in target]
            rows.append([path, *classes, format_estimate(values[at], errors[at], signed=signed)])
        if values.ndim == 3:
            header.insert(1, "class")
        note = f"Use to_frame() to see {count(len(others), 'smaller path')}." if len(others) else ""
        return PageTable(title, header, rows, note)

    def _page(self) -> Page:
        summary = (
            "A feature can move a prediction because the model reads it, or because it tells "
            "something about another input that the model reads. Each feature's Asymmetric "
            "Shapley value (ASV) is split here by the input through which it arrives."
        )
        table = self._largest(_PAGE_PATHS)._replace(heading="Largest paths")
        return _tables.as_page(
            self, f"Paths of {_tables.extent(self.explanation)}", summary, [table]
        )

    def _charts(self) -> list[Chart]:
        from ..plot._paths import paths

        charts = []
        if len(self) > 1:
            caption = "The mean size of each path over all rows."
            charts = [Chart(caption, partial(paths, part)) for part in self._per_class()]
        rows = np.arange(len(self))[:_PAGE_ROWS]
        for row, label in enumerate(_tables.row_labels(self.explanation, rows)):
            charts.append(Chart(f"The paths of row {label}.", partial(paths, self, row)))
        return charts
