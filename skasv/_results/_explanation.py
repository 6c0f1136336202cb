"""The result of explaining rows one by one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from ._base import Estimates
from ._errors import POOLED, error_meaning, noise_of, shown_errors
from ._explanation_tables import page_tables, printed_table
from ._frames import estimate_arrays, long_frame, require
from .display._names import count, format_value, shorten
from .display._page import DRAWN_ROWS, Chart, Page
from .rows import _indexing, _joining
from .rows._axis_values import AxisValues, declared_levels, read_cells
from .rows._groups import groups_frame
from .rows._means import mean_absolute
from .rows._own_rows import OwnRows, untrimmed_data
from .rows._reasons import Wording, reasons_frame

if TYPE_CHECKING:
    import pandas as pd
    import shap

_BY_ROW_AND_FEATURE = ("values", "std_errors", "uncertainty", "feature_values")
_BY_ROW = ("base_values", "predictions")
_BY_FEATURE = ("layer_of_feature", "is_categorical")  # which may be None


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Estimates):
    """Asymmetric Shapley values (ASVs) of individual rows.

    A row's base value plus its ASVs equals its prediction. The ``n_targets`` axis below is
    present only when a list of classes was explained.

    ``e[rows]`` and ``e[rows, features]`` pick out a part, which is again an Explanation. Rows go
    by position, slice or mask, and features by name too. If the columns of the table have integers
    for names, an integer is a name, as it is in ``causal_ordering``.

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
    layer_of_feature : int ndarray of shape (n_features,) or None
        Each feature's layer, counted from 0. All of a layer comes before all of the next in every
        order, so the base value plus the ASVs of the first layers is what the model would expect
        from those features alone. None if that is unknown, or if features were left out.
    is_categorical : bool ndarray of shape (n_features,) or None
        Which features were read as categories, even if their cells are numbers.

    Examples
    --------
    >>> import pandas as pd
    >>> from skasv import AsymmetricShapleyExplainer
    >>> X = pd.DataFrame({"price": [1, 3, 1, 3], "amount": [10, 10, 30, 30]})
    >>> model = lambda X: X["price"] * X["amount"]
    >>> explainer = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)
    >>> explanation = explainer.explain(X)
    >>> explanation.to_frame()
       price  amount
    0  -15.0   -15.0
    1   15.0   -25.0
    2  -25.0    15.0
    3   25.0    25.0

    The last row's values lead from the mean output to its own.

    >>> explanation[3].base_values, explanation[3].predictions
    (array([40.]), array([90.]))
    >>> explanation[1:3].top(1)[["row", "feature", "value"]]
       row feature  value
    0    1  amount  -25.0
    1    2   price  -25.0
    """

    values: np.ndarray
    std_errors: np.ndarray
    base_values: np.ndarray
    predictions: np.ndarray
    feature_names: list[str]
    data: Any
    feature_values: np.ndarray
    targets: np.ndarray | None = None
    index: Any = None
    uncertainty: np.ndarray = None  # type: ignore[assignment]
    settings: dict[str, str] = None  # type: ignore[assignment]
    caveats: list[str] = None  # type: ignore[assignment]
    n_omitted: int = 0
    feature_of_column: np.ndarray | None = None
    layer_of_feature: np.ndarray | None = None
    is_categorical: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"data": self.data, "index": self.index}

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: Any) -> Self:
        if isinstance(key, tuple) and len(key) != 2:
            raise IndexError("Index with [rows] or [rows, features]. Pick a class with for_target.")
        row_key, feature_key = key if isinstance(key, tuple) else (key, slice(None))
        table = untrimmed_data(self)
        n_features = len(self.feature_names)
        rows = _indexing.row_positions(row_key, len(self), self.index)
        features = _indexing.feature_positions(feature_key, list(self.feature_names), table)

        picked = {name: getattr(self, name)[np.ix_(rows, features)] for name in _BY_ROW_AND_FEATURE}
        picked |= {name: getattr(self, name)[rows] for name in _BY_ROW}
        for name in _BY_FEATURE:
            if (by_feature := getattr(self, name)) is not None:
                picked[name] = by_feature[features]
        if len(features) < n_features:
            picked["layer_of_feature"] = None  # what is left of a layer does not add up to its step
        if self.targets is not None and self.values.ndim == 2:
            picked["targets"] = self.targets[rows]
        picked["data"], picked["feature_of_column"] = _indexing.take_table(
            table if len(self) else None, self.feature_of_column, n_features, rows, features
        )
        return replace(
            self,
            **picked,
            feature_names=[self.feature_names[j] for j in features],
            index=None if self.index is None else self.index[rows],
            n_omitted=self.n_omitted + n_features - len(features),
        )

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
        parts = list(parts) if isinstance(parts, Iterable) else []
        if not parts or not all(isinstance(part, Explanation) for part in parts):
            raise TypeError("concat takes a list of one or more results of explain(X).")
        _joining.check_comparable(parts, "part")
        layouts = [p._classes() if p.values.ndim == 3 else p.targets is None for p in parts]
        if any(layout != layouts[0] for layout in layouts):
            raise ValueError(
                "Some parts explain other classes than part 0. Explain all with the same `target`."
            )
        if len({POOLED in part.settings for part in parts}) > 1:
            raise ValueError("Only some parts are pooled, so their errors mean different things.")

        first = parts[0]
        stacked = [*_BY_ROW_AND_FEATURE, *_BY_ROW]
        if first.targets is not None and first.values.ndim == 2:
            stacked.append("targets")
        joined: dict[str, Any] = {}
        for name in stacked:
            joined[name] = _joining.join_arrays([getattr(part, name) for part in parts])
        for name in _BY_FEATURE:
            joined[name] = _joining.shared_array(getattr(part, name) for part in parts)
        indexes = [part.index for part in parts]
        has_index = all(index is not None for index in indexes)
        return replace(
            first,
            **joined,
            data=_joining.join_tables([untrimmed_data(part) for part in parts]),
            index=indexes[0].append(indexes[1:]) if has_index else None,
            settings=_joining.join_settings([part.settings for part in parts]),
            caveats=list(dict.fromkeys(caveat for part in parts for caveat in part.caveats)),
            n_omitted=max(part.n_omitted for part in parts),
        )

    def for_target(self, label: Any) -> Self:
        """Pick one class out of an explanation of several.

        Parameters
        ----------
        label : object
            A class label from ``targets``, not a position.

        Returns
        -------
        Explanation
            With values of shape (n_rows, n_features).
        """
        if self.targets is None:
            raise ValueError("This explanation has no classes to pick from; use it as it is.")
        matches = [k for k, target in enumerate(self.targets.tolist()) if target == label]
        if self.values.ndim == 2:
            if len(matches) == len(self):
                return self
            raise ValueError(
                f"This explanation holds one class per row, and that is not always {label!r}. "
                f"Explain the rows with target={label!r}, or with a list of classes."
            )
        if not matches:
            raise ValueError(
                f"Class {label!r} was not explained. "
                f"Choose from {shorten(repr(self.targets.tolist()), 200)}."
            )
        return self._class_at(matches[0])

    def mean_absolute(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's mean absolute ASV, without the part that is noise of the draws.

        ``abs(values).mean(axis=0)`` overstates a weak feature, since noise of either sign adds
        to it. Learned values have no such noise, and count as they are.

        Returns
        -------
        means, errors : ndarray of shape (n_features,) or (n_features, n_targets)
            The standard errors count the choice of rows, the doubt about how much was noise,
            and the part of ``uncertainty`` that does not average out over rows.
        """
        return mean_absolute(self.values, noise_of(self), shown_errors(self))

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
        if long:
            return long_frame(self, self._long_arrays())
        names = self.feature_names
        if self.values.ndim == 3:
            names = [f"{name}_{label}" for label in self._classes() for name in names]
        values = _indexing.by_target(self.values).reshape(len(self), len(names))
        return require("pandas", "to_frame").DataFrame(values, self.index, names, copy=True)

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
            within ``k`` or not, cannot be told from zero at ``level``. An empty cell's
            ``feature_value`` is "missing", or NaN if that column holds only floats.
        """
        return reasons_frame(self, k, by, level, wording)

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
        return groups_frame(self, labels, reference, level)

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
        columns = [self._axis_values(j) for j in range(len(self.feature_names))]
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

    def _page(self, brief: bool) -> Page:
        charts = []
        if len(self) > 1:
            charts = [
                Chart("The mean size of each feature's ASVs.", "bar", (self,)),
                Chart("The ASVs of all rows. Each point is one row.", "beeswarm", (self,)),
            ]
        for row, label in enumerate(self._row_labels(np.arange(min(len(self), DRAWN_ROWS)))):
            caption = f"Row {label}, from the base value to the prediction."
            charts.append(Chart(caption, "waterfall", (self, row)))
        return Page(
            f"Explanation of {self._extent()}",
            [printed_table(self)] if brief else page_tables(self),
            introduction=(
                "A feature's Asymmetric Shapley value (ASV) is its share of the difference between "
                "a row's prediction and the base value, which is the model's average output."
            ),
            notes=[error_meaning(self, averaged=not brief and len(self) > 1)],
            caveats=self.caveats,
            settings=self.settings,
            charts=charts,
        )

    def _extent(self) -> str:
        """Return "2 rows and 5 features"."""
        text = f"{count(len(self), 'row')} and {count(len(self.feature_names), 'feature')}"
        if self.values.ndim == 3:
            text += f", for {count(self.values.shape[2], 'target')}"
        return text

    def _row_labels(self, rows: np.ndarray) -> list[str]:
        return [format_value(label) for label in (rows if self.index is None else self.index[rows])]

    @property
    def _target_noun(self) -> str:
        """What to call a target. Those of a regressor or a function are no classes."""
        return "output" if self.settings.get("targets") == "outputs" else "class"

    def _classes(self) -> list[str]:
        labels = range(self.values.shape[2]) if self.targets is None else self.targets
        return [str(label) for label in labels]

    def _per_class(self) -> list[Self]:
        """Return one explanation with 2-D values for each class, or this one if it has them."""
        if self.values.ndim == 2:
            return [self]
        return [self._class_at(k) for k in range(self.values.shape[2])]

    def _class_at(self, k: int) -> Self:
        """Return the explanation of the class at this position of the last axis."""
        names = ("values", "std_errors", "uncertainty", *_BY_ROW)
        arrays = {name: getattr(self, name)[..., k] for name in names}
        label = np.array([k]) if self.targets is None else self.targets[[k]]
        return replace(self, **arrays, data=untrimmed_data(self), targets=label.repeat(len(self)))

    def _find(self, feature: Any) -> int:
        """Return the position of a feature that a user has named."""
        return _indexing.find_feature(feature, list(self.feature_names), untrimmed_data(self))

    def _axis_values(self, feature: int) -> AxisValues:
        order = declared_levels(untrimmed_data(self), self.feature_names[feature])
        is_categorical = self.is_categorical is not None and bool(self.is_categorical[feature])
        return read_cells(self.feature_values[:, feature], order, is_categorical)

    def _rest(self, kept: np.ndarray) -> tuple[int, np.ndarray]:
        """Return how many features are not among ``kept``, and the sum of their ASVs."""
        others = np.delete(self.values, kept, axis=1)
        total = others.sum(axis=1)
        if self.n_omitted:
            total = total + self.predictions - self.base_values - self.values.sum(axis=1)
        return others.shape[1] + self.n_omitted, total

    def _long_arrays(self) -> dict[str, np.ndarray]:
        """Return the columns of the long frame, each with an axis for rows and one for features."""
        ends = {"base_value": self.base_values, "prediction": self.predictions}
        ends = {name: np.broadcast_to(ends[name][:, None], self.values.shape) for name in ends}
        return {"feature_value": self.feature_values} | estimate_arrays(self) | ends


# Set here, since in the class the dataclass would take them for the fields' defaults.
Explanation.data = OwnRows("data")
Explanation.index = OwnRows("index")
