"""The result of asking how a model combines its inputs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from . import _tables
from ._display import count, format_rounded, shorten_all
from ._explanation import Explanation
from ._frames import line_labels, require
from ._interaction_values import InteractionValues
from ._page import Chart, Page, Paged, PageTable

if TYPE_CHECKING:
    import pandas as pd

_PRINTED_PAIRS = 10
_PAGE_PAIRS = 50


@dataclass(frozen=True, eq=False, repr=False)
class InteractionExplanation(InteractionValues, Paged):
    """For each row, a table of what each pair of inputs does together.

    If a list of classes was explained, every array has a last axis for them. ``result[rows]``
    picks rows by position, slice or mask.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features, n_features)
        Shapley interaction values, laid out as in shap. The table is symmetric, with half of a
        pair's index on each side, and the rest of a feature's value on the diagonal.
    std_errors : ndarray of the same shape as ``values``
        How far the values would move with unlimited draws, as standard errors.
    marginal : Explanation
        The marginal Shapley values, which are the sums of the tables' lines.
    uncertainty : ndarray of the same shape as ``values``
        The standard error of the distance from the true value.
    settings : dict of str to str
        How the values were computed.
    caveats : list of str
        What a reader of the values should know.
    """

    marginal: Explanation

    def to_frame(self) -> "pd.DataFrame":
        """Return the tables as a pandas frame, with one line per row and cell.

        Returns
        -------
        pandas.DataFrame
            With the columns ``row`` (the label, or else the position), ``target`` (for a
            classifier), ``feature``, ``other``, ``value``, ``std_error`` and ``uncertainty``.
            A pair has two lines, so a row's values add up to its prediction less the base value.
        """
        pandas = require("pandas", "to_frame")
        n_targets = self.values.shape[3] if self.values.ndim == 4 else 1
        row, target, i, j = np.indices((len(self), n_targets, *self.values.shape[1:3])).reshape(
            4, -1
        )
        names, at = np.array(self.feature_names, dtype=object), (row, i, j, target)
        arrays = {
            "value": self.values,
            "std_error": self.std_errors,
            "uncertainty": self.uncertainty,
        }
        return pandas.DataFrame(
            line_labels(self.marginal, row, target)
            | {"feature": names[i], "other": names[j]}
            | {name: array[at[: array.ndim]] for name, array in arrays.items()}
        )

    def top(self, k: int = 10) -> "pd.DataFrame":
        """Return the pairs that interact most over all the rows.

        Parameters
        ----------
        k : int, default=10
            The most pairs for one class. A pair that is zero in every row is never listed.

        Returns
        -------
        pandas.DataFrame
            One line per pair, the strongest first, with the columns ``target`` (if there are
            several), ``feature``, ``other``, ``strength`` and ``uncertainty``. The strength is the
            mean size of ``values[:, i, j]``, as :meth:`mean_absolute` gives it.
        """
        pandas = require("pandas", "top")
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
            raise ValueError(f"k must be a positive integer; got {k!r}.")
        names, frames = np.array(self.feature_names, dtype=object), []
        for number, part in enumerate(self._per_class()):
            i, j = (side[:k] for side in part._ranked_pairs())
            sizes, errors = part.mean_absolute() if len(self) > 1 else part._summary()
            columns = {"strength": np.abs(sizes[i, j]), "uncertainty": errors[i, j]}
            frames.append(pandas.DataFrame({"feature": names[i], "other": names[j]} | columns))
            if self.values.ndim == 4:
                label = number if self.targets is None else self.targets[number]
                frames[-1].insert(0, "target", label)
        return pandas.concat(frames, ignore_index=True)

    def __repr__(self) -> str:
        return _tables.as_text(self, self._strongest(_PRINTED_PAIRS))

    def _repr_html_(self) -> str:
        return _tables.as_html(self, self._strongest(_PRINTED_PAIRS))

    def _strongest(self, n_pairs: int) -> PageTable:
        """List the strongest pairs: of one row with their signs, and of several by mean size."""
        title, signed = f"InteractionExplanation of {_tables.extent(self.marginal)}", len(self) == 1
        several = self.values.ndim == 4
        header = ["pair", *["class"] * several, "value" if signed else "mean |value|"]
        if not len(self):
            return PageTable(title, header, [])
        parts, rows, n_others = self._per_class(), [], 0
        names, n_each = (
            shorten_all(self.feature_names, 18),
            -(-n_pairs // len(parts)),
        )
        for number, part in enumerate(parts):
            (values, errors), pairs = part._summary(), np.transpose(part._ranked_pairs())
            label = [self.marginal._classes()[number]] if several else []
            for i, j in pairs[:n_each]:
                estimate = format_rounded(values[i, j], errors[i, j], signed=signed)
                rows.append([f"{names[i]} & {names[j]}", *label, estimate])
            n_others += len(pairs[n_each:])
        note = f"Use top() to see {count(n_others, 'weaker pair')}." if n_others else ""
        return PageTable(title, header, rows, note if rows else "No pair interacts in these rows.")

    def _page(self) -> Page:
        summary = (
            "Two inputs interact if the effect of one on the model depends on the other. Each "
            "input's marginal Shapley value is split here into what it does alone, and half of "
            "what it does with each other input. Dependence in the data is no interaction."
        )
        table = self._strongest(_PAGE_PAIRS)._replace(heading="Strongest pairs")
        title = f"Interactions of {_tables.extent(self.marginal)}"
        return _tables.as_page(self, title, summary, [table])

    def _charts(self) -> list[Chart]:
        from ..plot._interactions import interactions

        return self._charts_of(interactions, "The mean size of each pair's value over all rows.")
