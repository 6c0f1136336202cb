"""The result of splitting ASVs by the inputs through which they reach the model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ._base import TablesOfPairs
from ._errors import error_meaning
from ._explanation import Explanation
from ._frames import estimate_arrays, long_frame
from .display._page import Page

if TYPE_CHECKING:
    import pandas as pd

_ARRAYS = ("values", "std_errors", "uncertainty", "marginal_values", "marginal_std_errors")


@dataclass(frozen=True, eq=False, repr=False)
class PathExplanation(TablesOfPairs):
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

    Examples
    --------
    >>> import numpy as np
    >>> from skasv import AsymmetricShapleyExplainer
    >>> X = np.random.default_rng(0).normal(size=(200, 2)).cumsum(axis=1)  # x0 causes x1
    >>> explainer = AsymmetricShapleyExplainer(
    ...     lambda X: X[:, 1], causal_ordering=["x0", "x1"], sampler="gaussian", random_state=0
    ... ).fit(X)
    >>> paths = explainer.explain_paths(np.array([[1.0, 2.0]])).to_frame()

    The model never reads x0, so all of its credit arrives through x1.

    >>> paths[["feature", "input", "value"]].round()
      feature input  value
    0      x0    x0    0.0
    1      x0    x1    1.0
    2      x1    x0    0.0
    3      x1    x1    1.0
    """

    values: np.ndarray
    std_errors: np.ndarray
    explanation: Explanation
    marginal_values: np.ndarray
    marginal_std_errors: np.ndarray
    uncertainty: np.ndarray = None  # type: ignore[assignment]
    settings: dict[str, str] = None  # type: ignore[assignment]
    caveats: list[str] = None  # type: ignore[assignment]

    _ROW_FIELDS = (*_ARRAYS, "explanation")

    def to_frame(self) -> "pd.DataFrame":
        """Return the paths as a pandas frame, with one line per row, feature and input.

        Returns
        -------
        pandas.DataFrame
            With the columns ``row`` (the label, or else the position), ``target`` (for a
            classifier), ``feature``, ``input``, ``value``, ``std_error`` and ``uncertainty``.
        """
        return long_frame(self.explanation, estimate_arrays(self), "input")

    @property
    def _labels(self) -> Explanation:
        return self.explanation

    def _ranked_pairs(self) -> np.ndarray:
        sizes = np.abs(self._summary()[0])
        order = np.argsort(-sizes, axis=None, kind="stable")
        return np.column_stack(np.unravel_index(order, sizes.shape))

    def _page(self, brief: bool) -> Page:
        caption = "The mean size of each path over all rows."
        return Page(
            f"Paths of {self.explanation._extent()}",
            [self._table_of_pairs("path", "->", "to_frame", brief)],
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
