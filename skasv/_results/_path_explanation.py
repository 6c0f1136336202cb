"""The result of splitting ASVs by the inputs through which they reach the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ._base import (
    AroundExplanation,
    Estimates,
    error_meaning,
    frame_of_pairs,
    noise_of,
    shown_errors,
)
from ._explanation import Explanation
from .display._names import shorten_all, split_largest
from .display._numbers import format_estimates
from .display._page import LONGEST_NAME_IN_A_PAIR, Page, PageTable, left_out, most_pairs
from .rows._means import mean_absolute, mean_signed

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class PathExplanation(AroundExplanation, Estimates):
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

    values: np.ndarray
    std_errors: np.ndarray
    explanation: Explanation
    marginal_values: np.ndarray
    marginal_std_errors: np.ndarray
    uncertainty: np.ndarray = None  # type: ignore[assignment]
    settings: dict[str, str] = None  # type: ignore[assignment]
    caveats: list[str] = None  # type: ignore[assignment]

    def to_frame(self) -> "pd.DataFrame":
        """Return the paths as a pandas frame, with one line per row, feature and input.

        Returns
        -------
        pandas.DataFrame
            With the columns ``row`` (the label, or else the position), ``target`` (for a
            classifier), ``feature``, ``input``, ``value``, ``std_error`` and ``uncertainty``.
        """
        return frame_of_pairs(self, self.explanation, "input")

    @property
    def _labels(self) -> Explanation:
        return self.explanation

    def _cut(self, key: Any, cut_explanation: Callable[[Any], Any]) -> Self:
        names = ("values", "std_errors", "uncertainty", "marginal_values", "marginal_std_errors")
        arrays = {name: getattr(self, name)[key] for name in names}
        return replace(self, explanation=cut_explanation(self.explanation), **arrays)

    def _summary(self, signed: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the means over rows, with errors, of the table, the ASVs and the marginal ones."""
        asvs = self.explanation
        mean = mean_signed if signed else mean_absolute
        return [
            mean(self.values, self.std_errors, shown_errors(self)),
            mean(asvs.values, noise_of(asvs), shown_errors(asvs)),
            mean(self.marginal_values, self.marginal_std_errors, self.marginal_std_errors),
        ]

    def _lines(self, n_paths: int) -> list[list[str]]:
        """List the largest paths: of one row with their signs, and of several by mean size."""
        signed = len(self) == 1
        names = shorten_all(self.feature_names, LONGEST_NAME_IN_A_PAIR)
        values, errors = self._summary(signed)[0]
        kept = np.unravel_index(split_largest(np.abs(values).ravel(), n_paths)[0], values.shape)
        texts = format_estimates(values[kept], errors[kept], signed=signed)
        return [
            [f"{names[source]} -> {'itself' if source == through else names[through]}", text]
            for source, through, text in zip(*kept, texts, strict=True)
        ]

    def _page(self, brief: bool) -> Page:
        n_each = -(-most_pairs(brief) // len(self._per_class()))
        header = ["path", "value" if len(self) == 1 else "mean |value|"]
        header, lines = self._lines_by_class(header, lambda part: part._lines(n_each))
        note = left_out(self.values[:1].size - len(lines), "smaller path")
        caption = "The mean size of each path over all rows."
        return Page(
            f"Paths of {self.explanation._extent()}",
            [PageTable("Largest paths", header, lines, note)],
            introduction=(
                "A feature can move a prediction because the model reads it, or because it tells "
                "something about another input that the model reads. Each feature's Asymmetric "
                "Shapley value (ASV) is split here by the input through which it arrives."
            ),
            notes=[error_meaning(self, averaged=len(self) > 1)],
            caveats=self.caveats,
            settings=self.settings,
            charts=[] if brief else self._charts("paths", caption),
        )
