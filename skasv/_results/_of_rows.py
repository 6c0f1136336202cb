"""What the results that are built on explanations of the same rows share."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from ._indexing import row_positions
from ._page import Chart
from ._tables import row_labels
from ._values import LocalValues

_PAGE_ROWS = 3  # drawn one by one on a page, which is read rather than searched


class OfRows:
    """Picks rows and classes. A subclass gives ``_labels``, and says in ``_map`` how to be cut."""

    @property
    def _labels(self) -> LocalValues:
        """An explanation with this result's rows, features and classes."""
        raise NotImplementedError

    def _map(self, key: Any, explanation: Any) -> Self:
        """Return a copy with each array indexed by ``key``, and each explanation passed on."""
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
        rows = row_positions(self._labels, key)
        return self._map(rows, lambda explanation: explanation[rows])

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
        if self._labels.values.ndim == 2:
            return [self]
        return [
            self._map((..., k), lambda explanation, k=k: explanation._per_class()[k])
            for k in range(self._labels.values.shape[2])
        ]

    def _charts_of(self, plot: Callable[..., Any], caption: str) -> list[Chart]:
        """Return a plot of all the rows for each class, and then one of each of the first rows."""
        parts = self._per_class() if len(self) > 1 else []
        labels = row_labels(self._labels, np.arange(len(self))[:_PAGE_ROWS])
        return [Chart(caption, partial(plot, part)) for part in parts] + [
            Chart(f"Row {label}.", partial(plot, self, row)) for row, label in enumerate(labels)
        ]
