"""The numbers of ``InteractionExplanation``, for which its plot is written."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ._importance import mean_absolute
from ._of_rows import OfRows
from ._uncertain import Uncertain, shown_errors
from ._values import LocalValues


@dataclass(frozen=True, eq=False, repr=False)
class InteractionValues(OfRows, Uncertain):
    """The fields of ``InteractionExplanation``."""

    values: np.ndarray
    std_errors: np.ndarray
    marginal: LocalValues
    uncertainty: np.ndarray = None  # type: ignore[assignment]
    settings: dict[str, str] = None  # type: ignore[assignment]
    caveats: list[str] = None  # type: ignore[assignment]

    @property
    def _labels(self) -> LocalValues:
        return self.marginal

    def _map(self, key: Any, explanation: Any) -> Self:
        arrays = {
            name: getattr(self, name)[key] for name in ("values", "std_errors", "uncertainty")
        }
        return replace(self, marginal=explanation(self.marginal), **arrays)

    def mean_absolute(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean size of each cell over the rows, without the part that is noise.

        Returns
        -------
        means, errors : ndarray of shape (n_features, n_features)
            With a last axis for the classes, if there are several. The errors count the choice of
            rows too.
        """
        return mean_absolute(self.values, self.std_errors, shown_errors(self))

    def _summary(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the table of the only row, or the mean sizes of several, with the errors."""
        return (self.values[0], shown_errors(self)[0]) if len(self) == 1 else self.mean_absolute()

    def _ranked_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of one class that interact in any row, the strongest first."""
        first, second = np.nonzero(np.triu(self.values.any(axis=0), 1))
        sizes = np.abs(self.values).mean(axis=0), np.abs(self._summary()[0])
        order = np.lexsort([-size[first, second] for size in sizes])
        return first[order], second[order]
