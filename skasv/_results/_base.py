"""What the results share.

``Result`` prints and writes HTML from the one page that a subclass fills in. ``Estimates`` is a
result with ``values`` and their errors. ``AroundExplanation`` is one that holds an ``Explanation``
of the same rows, from which it takes its labels, as bounds, paths and interactions do.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from .._storage._versioned import Versioned
from .display._html import as_document, as_fragment, as_section, check_path, write
from .display._numbers import has_error
from .display._page import DRAWN_ROWS, Chart, Page, as_text
from .rows._indexing import row_positions
from .rows._joining import SETTINGS_SEPARATOR

POOLED = "pooled"  # the setting in which ``pool`` says how many results it joined


class Result(Versioned):
    """Base of everything that can be printed, shown in a notebook or written as a page."""

    def _page(self, brief: bool) -> Page:
        """Return what there is to say: ``brief`` enough for one screen, or in full."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._page(brief=True))

    def _repr_html_(self) -> str:
        return as_fragment(self._page(brief=True))

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write one page with the plots, tables, caveats and settings of this result.

        The page is a single file that loads nothing and runs no script. Its plots need
        matplotlib; without it, the page says that they are left out.

        Parameters
        ----------
        path : str or path, optional
            The file to write, in UTF-8.

        Returns
        -------
        str or None
            The page, if no path was given.
        """
        check_path(path)
        page = self._page(brief=False)
        return write(as_document(page.title, as_section(page, depth=1)), path)


class Estimates(Result):
    """Base of the frozen results with ``values``, whose ``uncertainty`` is NaN unless given."""

    values: np.ndarray
    std_errors: np.ndarray
    uncertainty: np.ndarray
    settings: Mapping[str, str]
    caveats: Sequence[str]

    def __post_init__(self) -> None:
        caveats = [self.caveats] if isinstance(self.caveats, str) else self.caveats
        object.__setattr__(self, "settings", dict(self.settings or {}))
        object.__setattr__(self, "caveats", list(caveats or []))
        if self.uncertainty is None:
            object.__setattr__(self, "uncertainty", np.full(np.shape(self.values), np.nan))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.__post_init__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        # Without this, numpy would index into a result with rows for ever.
        values = np.asarray(self.values, dtype=dtype)
        return values.copy() if copy else values

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Return intervals for the true values, from ``uncertainty``.

        Parameters
        ----------
        level : float, default=0.95
            The share of intervals that should hold the true value.

        Returns
        -------
        low, high : ndarray of the same shape as ``values``
        """
        return normal_interval(self.values, self.uncertainty, level)


class AroundExplanation(Result):
    """Base of the results that hold an explanation of their rows. It picks rows and classes."""

    @property
    def _labels(self) -> Any:
        """The ``Explanation`` with this result's rows, features and classes."""
        raise NotImplementedError

    def _cut(self, key: Any, cut_explanation: Callable[[Any], Any]) -> Self:
        """Return a copy with each array indexed by ``key``, and each explanation cut alike."""
        raise NotImplementedError

    @property
    def feature_names(self) -> list[str]:
        """One name per feature. A group of columns is one feature."""
        return self._labels.feature_names

    @property
    def base_values(self) -> np.ndarray:
        """The model's expected output when no feature is known."""
        return self._labels.base_values

    @property
    def predictions(self) -> np.ndarray:
        """The model's output."""
        return self._labels.predictions

    @property
    def targets(self) -> np.ndarray | None:
        """The class of each row or, if several were explained, those along the last axis."""
        return self._labels.targets

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, key: Any) -> Self:
        if isinstance(key, tuple):
            raise IndexError("Only rows can be picked from this result. Use its arrays or frame.")
        rows = row_positions(key, len(self), self._labels.index)
        return self._cut(rows, lambda explanation: explanation[rows])

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def for_target(self, label: Any) -> Self:
        """Pick one class out of several.

        Parameters
        ----------
        label : object
            A class label from ``targets``, not a position.

        Returns
        -------
        A result of the same kind, whose arrays have no axis for the classes.
        """
        self._labels.for_target(label)  # refuses a class that was not explained
        if self._labels.values.ndim == 2:
            return self
        return self._per_class()[np.asarray(self.targets).tolist().index(label)]

    def _per_class(self) -> list[Self]:
        """Return one result for each class, or this one if it has no axis for the classes."""
        if self._labels.values.ndim < 3:
            return [self]
        return [
            self._cut((..., k), lambda explanation, k=k: explanation._per_class()[k])  # type: ignore[misc]
            for k in range(self._labels.values.shape[2])
        ]

    def _lines_by_class(
        self, header: list[str], lines_of: Callable[[Self], list[list[str]]]
    ) -> tuple[list[str], list[list[str]]]:
        """Return a table's header and lines. Several classes get a column, after the labels."""
        parts = self._per_class() if len(self) else []
        if self._labels.values.ndim == 2:
            return header, [line for part in parts for line in lines_of(part)]
        classes = zip(self._labels._classes(), parts, strict=False)
        lines = [[line[0], name, *line[1:]] for name, part in classes for line in lines_of(part)]
        return [header[0], self._labels._target_noun, *header[1:]], lines

    def _charts(self, plot: str, caption: str) -> list[Chart]:
        """Return a plot of all the rows for each class, and then one of each of the first rows."""
        parts = self._per_class() if len(self) > 1 else []
        labels = self._labels._row_labels(np.arange(min(len(self), DRAWN_ROWS)))
        return [Chart(caption, plot, (part,)) for part in parts] + [
            Chart(f"Row {label}.", plot, (self, row)) for row, label in enumerate(labels)
        ]


def frame_of_pairs(result: Estimates, labels: Any, second: str) -> Any:
    """Return one line per row, class and pair of features, of which ``second`` names the latter.

    ``labels`` is the ``Explanation`` of the result's rows.
    """
    pandas = require("pandas", "to_frame")
    n_rows, n_features, n_targets = np.atleast_3d(labels.values).shape
    row, target, i, j = np.indices((n_rows, n_targets, n_features, n_features)).reshape(4, -1)
    cells = (row, i, j, target)[: result.values.ndim]
    names = np.array(labels.feature_names, dtype=object)
    columns = {
        "feature": names[i],
        second: names[j],
        "value": result.values[cells],
        "std_error": result.std_errors[cells],
        "uncertainty": result.uncertainty[cells],
    }
    return pandas.DataFrame(labels._line_labels(row, target) | columns)


def require(package: str, method: str) -> Any:
    """Import a package that only ``method`` needs."""
    try:
        return import_module(package)
    except ImportError as error:
        raise ImportError(
            f"{method}() needs {package}. Install it with `pip install {package}`."
        ) from error


def check_level(level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return level


def normal_interval(values: Any, uncertainty: Any, level: float) -> tuple[Any, Any]:
    margin = ndtri((1 + check_level(level)) / 2) * uncertainty
    return values - margin, values + margin


def shown_errors(result: Estimates) -> np.ndarray:
    """Return what follows a ± sign: the uncertainty, or where that is unknown the draws' error."""
    return np.where(np.isnan(result.uncertainty), result.std_errors, result.uncertainty)


def noise_of(result: Estimates) -> np.ndarray:
    """Return the part of the errors that draws have added, independently in each row.

    Learned values have none. Their error makes them no larger, and similar rows share it.
    """
    ways = result.settings.get("values", "").split(SETTINGS_SEPARATOR)
    is_learned = any(way.startswith("learned") for way in ways)
    return np.zeros_like(result.std_errors) if is_learned else result.std_errors


def error_meaning(*results: Estimates, averaged: bool = False) -> str:
    """Say what the errors of these results cover, briefly enough to stand under an axis.

    Exact values need no word, unless they are ``averaged`` over rows, whose choice adds an error.
    """
    if all(np.isnan(shown_errors(result)).all() for result in results):
        return "The errors are unknown."
    if not averaged and not any(has_error(r.values, shown_errors(r)).any() for r in results):
        return ""
    is_unknown = np.concatenate([np.isnan(result.uncertainty).ravel() for result in results])
    if is_unknown.any():
        return (
            f"{'Errors' if is_unknown.all() else 'Some errors'} are std_errors: sampling noise "
            "only, without the sampler's error. They take the model as given."
        )
    is_pooled = [POOLED in result.settings for result in results]
    if all(is_pooled):
        scope = "count the spread of the pooled results"
    else:
        scope = "take the model as given" + (" unless pooled" if any(is_pooled) else "")
    return f"Errors are one standard error from the true value, and {scope}."
