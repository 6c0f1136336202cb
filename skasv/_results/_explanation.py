"""The results of explaining rows one by one, and of explaining a model as a whole."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from ._display import (
    count,
    format_number,
    format_value,
    html_table,
    read_column,
    shorten,
    split_largest,
    text_table,
)
from ._uncertain import Uncertain

if TYPE_CHECKING:
    import pandas as pd
    import shap

_SHOWN_FEATURES = 20
_SHOWN_COLUMNS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Uncertain):
    """Asymmetric Shapley values (ASVs) of individual rows.

    A row's base value plus its ASVs equals its prediction. The ``n_targets`` axis below is
    present only when a list of classes was explained.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_targets)
        The ASVs, in the order of ``feature_names``.
    std_errors : ndarray of the same shape as ``values``
        Standard errors, NaN where unknown. They cover sampling noise, not the sampler's bias.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The model's expected output when no feature is known.
    predictions : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The model's output.
    feature_names : list of str
        One name per feature. A group of columns is one feature.
    data : array-like or dataframe
        The explained rows, as they were given.
    feature_values : ndarray of shape (n_rows, n_features)
        The value of each feature, for display.
    targets : ndarray of shape (n_rows,) or (n_targets,), or None
        The class explained in each row or, with 3-D values, along the last axis. None for a
        regressor or a plain function.
    index : pandas.Index or None
        The labels of the rows, if they had any.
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

    def __len__(self) -> int:
        return len(self.values)

    def for_target(self, label: Any) -> "Explanation":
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
        k = matches[0]
        return replace(
            self,
            values=self.values[..., k],
            std_errors=self.std_errors[..., k],
            uncertainty=self.uncertainty[..., k],
            base_values=self.base_values[:, k],
            predictions=self.predictions[:, k],
            targets=self.targets[[k]].repeat(len(self)),
        )

    def to_frame(self) -> "pd.DataFrame":
        """Return the ASVs as a pandas frame with the index of the explained rows.

        Returns
        -------
        pandas.DataFrame
            One column per feature. With several classes, one block of columns per class,
            named ``"{feature}_{class}"``.
        """
        pandas = _require("pandas", "to_frame")
        values, columns = self.values, self.feature_names
        if values.ndim == 3:
            columns = [f"{name}_{label}" for label in self._classes() for name in columns]
            values = values.transpose(0, 2, 1).reshape(len(self), len(columns))
        return pandas.DataFrame(values, index=self.index, columns=columns, copy=True)

    def to_shap(self) -> "shap.Explanation":
        """Convert to the result type of the shap package, for use in its plots.

        Returns
        -------
        shap.Explanation
            Its ``data`` is numeric, as shap's plots require, with categories as codes and
            dates as days; in those columns, missing is one more than the largest number. Where
            there are such columns, ``display_data`` holds the values to show.
        """
        package = _require("shap", "to_shap")
        columns = [read_column(column) for column in self.feature_values.T]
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
            error_std=self.std_errors.copy(),
        )

    def __repr__(self) -> str:
        return text_table(**self._table())

    def _repr_html_(self) -> str:
        return html_table(**self._table())

    def _classes(self) -> list[str]:
        labels = range(self.values.shape[2]) if self.targets is None else self.targets
        return [str(label) for label in labels]

    def _table(self) -> dict[str, Any]:
        """Show the first rows as columns, each a sum from base value down to prediction."""
        n_rows, n_features = self.values.shape[:2]
        title = f"Explanation of {count(n_rows, 'row')} and {count(n_features, 'feature')}"
        if self.values.ndim == 3:
            title += f", for {count(self.values.shape[2], 'target')}"
        # Each cell of `predictions` is one column: a row, or a row and a class.
        n_shown = min(self.predictions.size, _SHOWN_COLUMNS)
        cells = np.unravel_index(np.arange(n_shown), self.predictions.shape)
        values = np.moveaxis(self.values, 1, -1)[cells]
        kept, others = split_largest(np.abs(values).sum(axis=0), _SHOWN_FEATURES)

        def line(label: str, numbers: np.ndarray, signed: bool = True) -> list[str]:
            return [label, *(format_number(number, signed=signed) for number in numbers)]

        rows = [line("base value", self.base_values[cells], signed=False)]
        rows += [line(self.feature_names[j], values[:, j]) for j in np.sort(kept)]
        if len(others):
            rows.append(line(count(len(others), "other feature"), values[:, others].sum(axis=1)))
        rows.append(line("prediction", self.predictions[cells], signed=False))
        if self.targets is not None:
            rows.insert(0, ["class", *map(str, self.targets[cells[-1]])])
        labels = cells[0] if self.index is None else self.index[cells[0]]
        hidden = self.predictions.size > n_shown
        return {
            "header": ["row", *map(format_value, labels)],
            "rows": rows,
            "title": title,
            "note": "Use to_frame() to see all values." if hidden or len(others) else "",
        }


@dataclass(frozen=True, eq=False, repr=False)
class GlobalExplanation(Uncertain):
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
    """

    values: np.ndarray
    std_errors: np.ndarray
    feature_names: list[str]
    baseline: float
    total: float
    measure: str = "accuracy"
    order: np.ndarray | None = None
    uncertainty: np.ndarray = None  # type: ignore[assignment]

    def to_frame(self) -> "pd.DataFrame":
        """Return the global ASVs as a pandas frame.

        Returns
        -------
        pandas.DataFrame
            One row per feature, with the columns ``"value"`` and ``"std_error"``.
        """
        pandas = _require("pandas", "to_frame")
        return pandas.DataFrame(
            {"value": self.values, "std_error": self.std_errors},
            index=pandas.Index(self.feature_names, name="feature"),
        )

    def __repr__(self) -> str:
        return text_table(**self._table())

    def _repr_html_(self) -> str:
        return html_table(**self._table())

    def _table(self) -> dict[str, Any]:
        kept, others = split_largest(np.abs(self.values), _SHOWN_FEATURES)
        rows = [
            [
                self.feature_names[j],
                format_number(self.values[j], signed=True),
                format_number(self.std_errors[j]),
            ]
            for j in np.sort(kept)
        ]
        if len(others):
            # No error for the sum: the errors of different features are correlated.
            rest = format_number(self.values[others].sum(), signed=True)
            rows.append([count(len(others), "other feature"), rest, ""])
        return {
            "header": ["feature", "value", "std error"],
            "rows": rows,
            "title": (
                f"GlobalExplanation of {self.measure}: {format_number(self.baseline)} with no "
                f"features, {format_number(self.total)} with all"
            ),
            "note": "Use to_frame() to see all values." if len(others) else "",
        }


def _require(package: str, method: str) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        raise ImportError(
            f"{method}() needs {package}. Install it with `pip install {package}`."
        ) from error
