"""The result of asking how a model combines its inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ._base import (
    AroundExplanation,
    Estimates,
    error_meaning,
    frame_of_pairs,
    require,
    shown_errors,
)
from ._explanation import Explanation
from .display._names import shorten_all
from .display._numbers import format_estimates
from .display._page import LONGEST_NAME_IN_A_PAIR, Page, PageTable, left_out, most_pairs
from .rows._means import mean_absolute

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class InteractionExplanation(AroundExplanation, Estimates):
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

    values: np.ndarray
    std_errors: np.ndarray
    marginal: Explanation
    uncertainty: np.ndarray = None  # type: ignore[assignment]
    settings: dict[str, str] = None  # type: ignore[assignment]
    caveats: list[str] = None  # type: ignore[assignment]

    def mean_absolute(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean size of each cell over the rows, without the part that is noise.

        Returns
        -------
        means, errors : ndarray of shape (n_features, n_features)
            With a last axis for the classes, if there are several. The errors count the choice of
            rows too.
        """
        return mean_absolute(self.values, self.std_errors, shown_errors(self))

    def to_frame(self) -> "pd.DataFrame":
        """Return the tables as a pandas frame, with one line per row and cell.

        Returns
        -------
        pandas.DataFrame
            With the columns ``row`` (the label, or else the position), ``target`` (for a
            classifier), ``feature``, ``other``, ``value``, ``std_error`` and ``uncertainty``.
            A pair has two lines, so a row's values add up to its prediction less the base value.
        """
        return frame_of_pairs(self, self.marginal, "other")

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
        names = np.array(self.feature_names, dtype=object)
        frames = []
        for number, part in enumerate(self._per_class()):
            first, second = part._ranked_pairs()[:k].T
            values, errors = part._summary()
            columns = {
                "feature": names[first],
                "other": names[second],
                "strength": np.abs(values[first, second]),
                "uncertainty": errors[first, second],
            }
            frames.append(pandas.DataFrame(columns))
            if self.values.ndim == 4:
                label = number if self.targets is None else self.targets[number]
                frames[-1].insert(0, "target", label)
        return pandas.concat(frames, ignore_index=True)

    @property
    def _labels(self) -> Explanation:
        return self.marginal

    def _cut(self, key: Any, cut_explanation: Callable[[Any], Any]) -> Self:
        names = ("values", "std_errors", "uncertainty")
        arrays = {name: getattr(self, name)[key] for name in names}
        return replace(self, marginal=cut_explanation(self.marginal), **arrays)

    def _summary(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the table of the only row, or the mean sizes of several, with the errors."""
        return (self.values[0], shown_errors(self)[0]) if len(self) == 1 else self.mean_absolute()

    def _ranked_pairs(self) -> np.ndarray:
        """Return the pairs of one class that interact in any row, the strongest first."""
        first, second = np.nonzero(np.triu(self.values.any(axis=0), 1))
        # The plain mean settles ties among pairs that are all noise.
        sizes = np.abs(self.values).mean(axis=0), np.abs(self._summary()[0])
        order = np.lexsort([-size[first, second] for size in sizes])
        return np.column_stack([first, second])[order]

    def _lines(self, n_pairs: int) -> list[list[str]]:
        """List the strongest pairs: of one row with their signs, and of several by mean size."""
        names = shorten_all(self.feature_names, LONGEST_NAME_IN_A_PAIR)
        values, errors = self._summary()
        first, second = self._ranked_pairs()[:n_pairs].T
        texts = format_estimates(
            values[first, second], errors[first, second], signed=len(self) == 1
        )
        pairs = zip(first, second, texts, strict=True)
        return [[f"{names[i]} & {names[j]}", text] for i, j, text in pairs]

    def _page(self, brief: bool) -> Page:
        parts = self._per_class()
        n_each = -(-most_pairs(brief) // len(parts))
        header = ["pair", "value" if len(self) == 1 else "mean |value|"]
        header, lines = self._lines_by_class(header, lambda part: part._lines(n_each))
        if lines:
            n_pairs = sum(len(part._ranked_pairs()) for part in parts)
            note = left_out(n_pairs - len(lines), "weaker pair", "top")
        else:
            note = "No pair interacts in these rows."
        caption = "The mean size of each pair's value over all rows."
        return Page(
            f"Interactions of {self.marginal._extent()}",
            [PageTable("Strongest pairs", header, lines, note)],
            introduction=(
                "Two inputs interact if the effect of one on the model depends on the other. Each "
                "input's marginal Shapley value is split here into what it does alone, and half of "
                "what it does with each other input. Dependence in the data is no interaction."
            ),
            notes=[error_meaning(self, averaged=len(self) > 1)],
            caveats=self.caveats,
            settings=self.settings,
            charts=[] if brief else self._charts("interactions", caption),
        )
