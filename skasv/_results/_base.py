"""The base classes of the results.

``Result`` prints and writes HTML from the one page that a subclass fills in. ``Estimates`` is a
result with ``values`` and their errors. ``AroundExplanation`` is one that holds an ``Explanation``
of the same rows, from which it takes its labels, as bounds and comparisons do. ``TablesOfPairs`` is
both, with a value for each pair of features, as paths and interactions have.
"""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from .._storage._versioned import Versioned
from ._errors import normal_interval, shown_errors
from .display._html import as_document, as_fragment, as_section, check_path, write
from .display._names import shorten_all
from .display._numbers import format_estimates
from .display._page import DRAWN_ROWS, Chart, Page, PageTable, as_text, left_out
from .rows._indexing import row_positions
from .rows._means import mean_absolute, mean_signed

LONGEST_NAME_IN_A_PAIR = 18  # so that two fit a cell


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

    # The fields that hold something for each row: arrays, explanations, or dicts of those.
    _ROW_FIELDS: ClassVar[tuple[str, ...]]

    @property
    def _labels(self) -> Any:
        """The ``Explanation`` with this result's rows, features and classes."""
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

    def _cut(self, key: Any, cut_explanation: Callable[[Any], Any]) -> Self:
        """Return a copy with each array indexed by ``key``, and each explanation cut alike."""

        def cut(held: Any) -> Any:
            if isinstance(held, Mapping):
                return {name: cut(each) for name, each in held.items()}
            return held[key] if isinstance(held, np.ndarray) else cut_explanation(held)

        return replace(self, **{name: cut(getattr(self, name)) for name in self._ROW_FIELDS})  # type: ignore[type-var]

    def _per_class(self) -> list[Self]:
        """Return one result for each class, or this one if it has no axis for the classes."""
        if self._labels.values.ndim < 3:
            return [self]
        return [
            self._cut((..., k), lambda explanation, k=k: explanation._class_at(k))  # type: ignore[misc]
            for k in range(self._labels.values.shape[2])
        ]

    def _lines_by_class(
        self, header: list[str], lines_of: Callable[[Self], list[list[str]]]
    ) -> tuple[list[str], list[list[str]]]:
        """Return a table's header and lines. Several classes get a column, after the labels."""
        by_class = self._per_class() if len(self) else []
        if self._labels.values.ndim == 2:
            return header, [line for one_class in by_class for line in lines_of(one_class)]
        classes = zip(self._labels._classes(), by_class, strict=False)
        lines = [
            [line[0], name, *line[1:]]
            for name, one_class in classes
            for line in lines_of(one_class)
        ]
        return [header[0], self._labels._target_noun, *header[1:]], lines

    def _charts(self, plot: str, caption: str) -> list[Chart]:
        """Return a plot of all the rows for each class, and then one of each of the first rows."""
        by_class = self._per_class() if len(self) > 1 else []
        labels = self._labels._row_labels(np.arange(min(len(self), DRAWN_ROWS)))
        return [Chart(caption, plot, (one_class,)) for one_class in by_class] + [
            Chart(f"Row {label}.", plot, (self, row)) for row, label in enumerate(labels)
        ]


class TablesOfPairs(AroundExplanation, Estimates):
    """Base of the results whose ``values`` hold, for each row, a table of features by features."""

    def _ranked_pairs(self) -> np.ndarray:
        """Return the positions of the pairs to list for one class, the strongest first."""
        raise NotImplementedError

    def _summary(self, signed: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the only row's table, or the mean or the mean size of several, with errors."""
        mean = mean_signed if signed or len(self) == 1 else mean_absolute
        return mean(self.values, self.std_errors, shown_errors(self))

    def _table_of_pairs(self, noun: str, link: str, method: str, brief: bool) -> PageTable:
        """List the strongest pairs as "a {link} b". The note points to ``method`` for the rest."""
        by_class = self._per_class()
        # Most pairs are weak, so this table has fewer lines than one of features.
        n_each = math.ceil((12 if brief else 50) / len(by_class))
        names = shorten_all(self.feature_names, LONGEST_NAME_IN_A_PAIR)

        def lines_of(one_class: Self) -> list[list[str]]:
            pairs = tuple(one_class._ranked_pairs()[:n_each].T)
            values, errors = one_class._summary()
            texts = format_estimates(values[pairs], errors[pairs], signed=len(self) == 1)
            return [
                [f"{names[i]} {link} {'itself' if i == j else names[j]}", text]
                for i, j, text in zip(*pairs, texts, strict=True)
            ]

        header = [noun, "value" if len(self) == 1 else "mean |value|"]
        header, lines = self._lines_by_class(header, lines_of)
        n_left_out = sum(
            len(one_class._ranked_pairs()) for one_class in by_class if one_class
        ) - len(lines)
        note = left_out(n_left_out, f"weaker {noun}", method)
        return PageTable(f"Strongest {noun}s", header, lines, note)
