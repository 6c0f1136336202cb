"""The result of explaining a model as a whole, or the gap between two tables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ._base import Estimates, error_meaning, require, shown_errors
from .display._names import count, split_largest
from .display._numbers import format_estimates, format_number, resolution_of
from .display._page import Chart, Page, PageTable, left_out, most_lines

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class GlobalExplanation(Estimates):
    """The share of a model's performance that is owed to each feature (Eq. 5).

    The values sum to ``total - baseline``.

    Attributes
    ----------
    values : ndarray of shape (n_features,)
        The global ASVs, in the order of ``feature_names``.
    std_errors : ndarray of shape (n_features,)
        Standard errors, NaN where unknown. They do not cover the sampler's bias.
    feature_names : list of str
        One name per feature. A group of columns is one feature.
    baseline : float
        The measure when no feature is known.
    total : float
        The measure when all features are known.
    measure : str
        What is shared out, such as ``"accuracy"`` or ``"log loss reduction"``.
    order : ndarray of shape (n_features,) or None
        The features' positions in an order that respects the causal ordering; None means as listed.
    uncertainty : ndarray of the same shape as ``values``
        The standard error of the distance from the true value, which counts the sampler's error
        too. NaN where unknown; plots and printed tables then show ``std_errors``, and say so.
    settings : dict of str to str
        How the values were computed.
    caveats : list of str
        What a reader of the values should know, such as what ``uncertainty`` leaves out.
    end_labels : tuple of two str
        The words that follow ``baseline`` and ``total`` when they are printed.
    """

    values: np.ndarray
    std_errors: np.ndarray
    feature_names: list[str]
    baseline: float
    total: float
    measure: str = "accuracy"
    order: np.ndarray | None = None
    uncertainty: np.ndarray = None  # type: ignore[assignment]
    settings: dict[str, str] = None  # type: ignore[assignment]
    caveats: list[str] = None  # type: ignore[assignment]
    end_labels: tuple[str, str] = ("with no features", "with all")

    def to_frame(self) -> "pd.DataFrame":
        """Return the global ASVs as a pandas frame.

        Returns
        -------
        pandas.DataFrame
            One row per feature, with the columns ``"value"``, ``"std_error"`` and, if it is
            known for any feature, ``"uncertainty"``.
        """
        pandas = require("pandas", "to_frame")
        columns = {"value": self.values, "std_error": self.std_errors}
        if not np.isnan(self.uncertainty).all():
            columns["uncertainty"] = self.uncertainty
        return pandas.DataFrame(columns, index=pandas.Index(self.feature_names, name="feature"))

    def _page(self, brief: bool) -> Page:
        errors = shown_errors(self)
        resolution = resolution_of(self.values, errors)
        kept, others = split_largest(np.abs(self.values), most_lines(brief))
        estimates = format_estimates(self.values, errors)
        lines = [[self.feature_names[j], estimates[j]] for j in np.sort(kept)]
        if len(others):
            # No error for the sum: the errors of different features are correlated.
            rest = format_number(self.values[others].sum(), resolution, signed=True)
            lines.append([count(len(others), "other feature"), rest])

        baseline = f"{format_number(self.baseline, resolution)} {self.end_labels[0]}"
        total = f"{format_number(self.total, resolution)} {self.end_labels[1]}"
        difference = format_number(self.total - self.baseline, resolution, signed=True)
        return Page(
            f"Global explanation of {self.measure}: {baseline}, {total}",
            [PageTable("Values", ["feature", "value"], lines, left_out(len(others)))],
            introduction=(
                "A feature's global Asymmetric Shapley value (ASV) is its share of the difference "
                f"between those two, {difference}."
            ),
            notes=[error_meaning(self)],
            caveats=self.caveats,
            settings=self.settings,
            charts=[
                Chart("Each feature's share.", "bar", (self,)),
                Chart("The running sum, with causes before effects.", "cumulative", (self,)),
            ],
        )
