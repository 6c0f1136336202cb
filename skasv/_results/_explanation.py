"""The results of explaining rows one by one, and of explaining a model as a whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from . import _frames, _indexing, _tables
from ._by_group import group_frame
from ._display import format_value
from ._frames import require
from ._page import Chart, Page, Paged
from ._reasons import Wording
from ._uncertain import shown_errors
from ._values import GlobalValues, LocalValues

if TYPE_CHECKING:
    import pandas as pd
    import shap

_WATERFALLS = 3  # on a page, which is read rather than searched


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(LocalValues, Paged):
    """Asymmetric Shapley values (ASVs) of individual rows.

    A row's base value plus its ASVs equals its prediction. The ``n_targets`` axis below is
    present only when a list of classes was explained.

    ``e[rows]`` and ``e[rows, features]`` pick out a part, which is again an Explanation. Rows go
    by position, slice or mask, and features by name too.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_targets)
        The ASVs, in the order of ``feature_names``.
    std_errors : ndarray of the same shape as ``values``
        How far the values would move with unlimited draws, as standard errors. NaN where unknown.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The model's expected output when no feature is known.
    predictions : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The model's output.
    feature_names : list of str
        One name per feature. A group of columns is one feature.
    data : array-like or dataframe
        The explained rows, in the container in which they were given. Categories keep only the
        levels of these rows, so a saved result tells nothing of the rest of their table.
    feature_values : ndarray of shape (n_rows, n_features)
        The value of each feature, for display.
    targets : ndarray of shape (n_rows,) or (n_targets,), or None
        The class explained in each row or, with 3-D values, along the last axis. None for a
        regressor or a plain function.
    index : pandas.Index or None
        The labels of the rows, if they had any.
    uncertainty : ndarray of the same shape as ``values``
        The standard error of the distance from the true value, which counts the sampler's error
        too. NaN where unknown; plots and printed tables then show ``std_errors``, and say so.
    settings : dict of str to str
        How the values were computed.
    caveats : list of str
        What a reader of the values should know, such as what ``uncertainty`` leaves out.
    n_omitted : int
        How many features were left out by indexing. The base values and predictions stay as
        they were, so the remaining ASVs no longer add up to their difference.
    feature_of_column : ndarray of shape (n_columns,) or None
        The feature to which each column of ``data`` belongs. None means one column each, in order.
    """

    def __getitem__(self, key: Any) -> Self:
        return _indexing.take(self, key)

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    @classmethod
    def concat(cls, parts: Iterable[Self]) -> Self:
        """Join explanations of different rows.

        Parameters
        ----------
        parts : list of Explanation
            With the same features and, if each holds several classes, the same classes.

        Returns
        -------
        Explanation
            With the caveats of all the parts. ``index`` is None unless every part has one, and
            ``data`` unless all are of one type.
        """
        return _indexing.concat(parts)

    def to_frame(self, long: bool = False) -> "pd.DataFrame":
        """Return the ASVs as a pandas frame.

        Parameters
        ----------
        long : bool, default=False
            Give one line per row and feature, and per class if there are several.

        Returns
        -------
        pandas.DataFrame
            By default it has the index of the explained rows and one column per feature. With
            several classes there is one block of columns per class, named
            ``"{feature}_{class}"``.

            The long frame has the columns ``row`` (the label, or else the position),
            ``target`` (for a classifier), ``feature``, ``feature_value``, ``value``,
            ``std_error``, ``uncertainty``, ``base_value`` and ``prediction``.
        """
        return _frames.long_frame(self) if long else _frames.wide_frame(self)

    def top(
        self,
        k: int = 3,
        *,
        by: Literal["absolute", "positive", "negative"] = "absolute",
        level: float = 0.95,
        wording: Wording | None = None,
    ) -> "pd.DataFrame":
        """Return each row's leading reasons, among the values that can be told from zero.

        A row may have fewer than ``k`` reasons, or none. Where ``uncertainty`` is NaN,
        ``std_errors`` take its place. A value with neither is listed, with a warning.

        Parameters
        ----------
        k : int, default=3
            The most reasons for one row.
        by : {"absolute", "positive", "negative"}, default="absolute"
            Rank all the ASVs by size, or only those that raise, or lower, the prediction.
        level : float, default=0.95
            The chance that a row lists no feature whose true value is zero. All of a row's
            features are tested together, so this asks more than ``interval(level)`` does.
        wording : dict, optional
            From a feature's name to the text for it, or to a pair of texts for when it raises and
            when it lowers the prediction. They fill a column ``reason``, which has the plain name
            of any other feature.

        Returns
        -------
        pandas.DataFrame
            The lines of the long frame for these reasons, with two more columns. ``rank``
            starts at 1. ``tied_with_next`` is true if the lead over the reason that ranks next,
            within ``k`` or not, cannot be told from zero at ``level``.
        """
        return _frames.top_frame(self, k, by, level, wording)

    def by_group(
        self, labels: Any, *, reference: Any = None, level: float = 0.95
    ) -> "pd.DataFrame":
        """Return each group's mean values, and their differences from those of one group.

        The errors count the choice of rows, which are taken to be independent, and the part of
        ``uncertainty`` that does not average out over them.

        Parameters
        ----------
        labels : array-like of shape (n_rows,), or str
            Each row's group, or the name of the feature that holds it. Rows with a missing label
            form a group too.
        reference : label, optional
            The group with which the others are compared. By default the first in sorted order.
        level : float, default=0.95
            The share of the intervals that should hold the true difference, each on its own.

        Returns
        -------
        pandas.DataFrame
            One line per group and feature, and per class if there are several. The columns are
            ``group``, ``rows``, ``target`` (for a classifier), ``feature``, ``mean``, its
            ``uncertainty``, the ``difference`` from the reference, and that difference's interval,
            ``low`` to ``high``. A group of one row has NaN for its errors.
        """
        return group_frame(self, labels, reference, level)

    def to_shap(self) -> "shap.Explanation":
        """Convert to the result type of the shap package, for use in its plots.

        Returns
        -------
        shap.Explanation
            Its ``data`` is numeric, as shap's plots require, with categories as codes and
            dates as days; in those columns, missing is one more than the largest number. Where
            there are such columns, ``display_data`` holds the values to show.
        """
        package = require("shap", "to_shap")
        columns = [self._column(j) for j in range(len(self.feature_names))]
        data = np.column_stack([column.numbers for column in columns])
        shown = None
        if any(column.kind != "number" for column in columns):
            shown = data.astype(object)
            for j, column in enumerate(columns):
                if column.kind != "number":
                    # shap places a label by its number, so "missing" needs a number too.
                    data[np.isnan(data[:, j]), j] = np.nanmax(data[:, j]) + 1
                    shown[:, j] = [format_value(cell) for cell in self.feature_values[:, j]]
        # Copies, because some of shap's plots work in place.
        return package.Explanation(
            values=self.values.copy(),
            base_values=self.base_values.copy(),
            data=data,
            display_data=shown,
            feature_names=list(self.feature_names),
            output_names=self._classes() if self.values.ndim == 3 else None,
            error_std=shown_errors(self),
        )

    def __repr__(self) -> str:
        return _tables.as_text(self, _tables.local_table(self))

    def _repr_html_(self) -> str:
        return _tables.as_html(self, _tables.local_table(self))

    def _page(self) -> Page:
        return _tables.local_page(self)

    def _charts(self) -> list[Chart]:
        from ..plot._bars import bar
        from ..plot._points import beeswarm
        from ..plot._waterfall import waterfall

        charts = []
        if len(self) > 1:
            charts = [
                Chart("The mean size of each feature's ASVs.", partial(bar, self)),
                Chart("The ASVs of all rows. Each point is one row.", partial(beeswarm, self)),
            ]
        for row, label in enumerate(_tables.row_labels(self, np.arange(len(self))[:_WATERFALLS])):
            caption = f"Row {label}, from the base value to the prediction."
            charts.append(Chart(caption, partial(waterfall, self, row)))
        return charts


@dataclass(frozen=True, eq=False, repr=False)
class GlobalExplanation(GlobalValues, Paged):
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

    def __repr__(self) -> str:
        return _tables.as_text(self, _tables.global_table(self))

    def _repr_html_(self) -> str:
        return _tables.as_html(self, _tables.global_table(self))

    def _page(self) -> Page:
        return _tables.global_page(self)

    def _charts(self) -> list[Chart]:
        from ..plot._bars import bar, cumulative

        return [
            Chart("Each feature's share.", partial(bar, self)),
            Chart("The running sum, with causes before effects.", partial(cumulative, self)),
        ]
