"""The result with one value per feature for a whole table, and none for single rows.

``explain_global`` returns it for a model's performance, and ``explain_gap`` for the difference in
its mean output between two tables.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ._base import Estimates
from ._errors import error_meaning, shown_errors
from ._frames import estimate_arrays, require
from .display._names import fold_others, split_largest
from .display._numbers import format_estimates, format_number, resolution_of
from .display._page import Chart, Page, PageTable, left_out, most_lines

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class GlobalExplanation(Estimates):
    """The share of a model's performance that is owed to each feature (Eq. 5).

    These are the global Asymmetric Shapley values (ASVs) of Frye, Rowat and Feige (2020). They are
    in the units of ``measure``, and sum to ``total - baseline``.

    ``explain_gap`` returns this class too. There ``baseline`` is the model's mean output in the
    reference table, ``total`` is that in the other table, and the values split the difference.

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

    Examples
    --------
    >>> import numpy as np
    >>> from skasv import AsymmetricShapleyExplainer
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> model = lambda X: 3 * X[:, 0]
    >>> explainer = AsymmetricShapleyExplainer(model, sampler="marginal", random_state=0).fit(X)
    >>> result = explainer.explain_global(X, model(X))

    The model reads only the first feature, which therefore gets all that there is to share.

    >>> (result.to_frame()["value"] / (result.total - result.baseline)).round(2).to_dict()
    {'x0': 1.0, 'x1': 0.0}
    """

    values: np.ndarray
    std_errors: np.ndarray
    feature_names: list[str]
    baseline: float
    total: float
    measure: str = "accuracy"
    order: np.ndarray | None = None
    # ``Estimates.__post_init__`` replaces each None by NaNs or by an empty container.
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
        columns = estimate_arrays(self)
        if np.isnan(self.uncertainty).all():
            del columns["uncertainty"]
        return pandas.DataFrame(columns, index=pandas.Index(self.feature_names, name="feature"))

    def _page(self, brief: bool) -> Page:
        """Return the largest values in their own order, with the rest summed in one line."""
        kept, others = split_largest(np.abs(self.values), most_lines(brief))
        names, values, errors = fold_others(
            self.feature_names, self.values, shown_errors(self), np.sort(kept)
        )
        lines = list(zip(names, format_estimates(values, errors), strict=True))
        resolution = resolution_of(values, errors)
        baseline_text = f"{format_number(self.baseline, resolution)} {self.end_labels[0]}"
        total_text = f"{format_number(self.total, resolution)} {self.end_labels[1]}"
        difference = format_number(self.total - self.baseline, resolution, signed=True)
        return Page(
            f"Global explanation of {self.measure}: {baseline_text}, {total_text}",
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
