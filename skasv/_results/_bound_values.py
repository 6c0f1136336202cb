"""The numbers of ``Bounds``, for which its plot is written."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._storage._versioned import Versioned
from ._of_rows import OfRows
from ._uncertain import normal_interval
from ._values import LocalValues

_ENDS = [f"{end}{kind}" for end in ("low", "high") for kind in ("", "_std_errors", "_uncertainty")]


@dataclass(frozen=True, eq=False, repr=False)
class BoundValues(OfRows, Versioned):
    """The fields of ``Bounds``."""

    low: np.ndarray
    high: np.ndarray
    low_std_errors: np.ndarray
    high_std_errors: np.ndarray
    low_uncertainty: np.ndarray
    high_uncertainty: np.ndarray
    explanation: LocalValues
    is_exhaustive: bool
    free_pairs: np.ndarray
    narrowing: np.ndarray
    caveats: list[str]

    @property
    def _labels(self) -> LocalValues:
        return self.explanation

    @property
    def settings(self) -> dict[str, str]:
        """How the values were computed."""
        return self.explanation.settings

    def _map(self, key: Any, explanation: Any) -> Self:
        arrays = {name: getattr(self, name)[key] for name in [*_ENDS, "narrowing"]}
        return replace(self, explanation=explanation(self.explanation), **arrays)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds, widened by their ``uncertainty``.

        Parameters
        ----------
        level : float, default=0.95
            The share of intervals that should hold both true bounds.

        Returns
        -------
        low, high : ndarray of the same shape as ``low``
        """
        return (
            normal_interval(self.low, self.low_uncertainty, level)[0],
            normal_interval(self.high, self.high_uncertainty, level)[1],
        )

    def _keeps_sign(self) -> np.ndarray:
        low, high = self.interval()
        rounding = 1e-9 * np.maximum(-low, high).max(axis=1, keepdims=True)
        return (low > rounding) | (high < -rounding)

    def _summary(self) -> np.ndarray:
        """Return the low end, the ASV and the high end: of the only row, or of the mean size."""
        ends = np.array([self.low, self.explanation.values, self.high])
        if len(self) == 1:
            return ends[:, 0]
        least = np.abs(np.clip(0, self.low, self.high))
        return np.mean([least, np.abs(ends[1]), np.abs(ends).max(axis=0)], axis=1)
