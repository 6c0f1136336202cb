"""The numbers of ``OrderingComparison``, for which its plot is written."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import combinations
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import rankdata

from .._storage._versioned import Versioned
from ._of_rows import OfRows
from ._uncertain import normal_interval, shown_errors
from ._values import LocalValues

TOLERANCE = 0.2  # of a feature's size; few readers would draw another conclusion from less


class Verdict(NamedTuple):
    """``sizes``, ``errors`` and ``ranks`` are (n_orderings, n_features); the rest (n_features,)."""

    sizes: np.ndarray
    errors: np.ndarray
    ranks: np.ndarray
    sign_flips: np.ndarray
    change: np.ndarray
    holds: np.ndarray
    unclear: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonValues(OfRows, Versioned):
    """The fields of ``OrderingComparison``."""

    explanations: dict[Hashable, Any]
    paired_std_errors: np.ndarray
    paired_uncertainty: np.ndarray

    @property
    def _labels(self) -> LocalValues:
        return next(iter(self.explanations.values()))

    def _map(self, key: Any, explanation: Any) -> Self:
        return replace(
            self,
            explanations={name: explanation(own) for name, own in self.explanations.items()},
            paired_std_errors=self.paired_std_errors[key],
            paired_uncertainty=self.paired_uncertainty[key],
        )

    def _verdict(self, level: float = 0.95, tolerance: float = TOLERANCE) -> Verdict:
        """Judge each feature, for one class."""
        if not (isinstance(tolerance, Real) and tolerance >= 0):
            raise ValueError(f"tolerance must be a share, such as 0.2; got {tolerance!r}.")
        each = list(self.explanations.values())
        sizes, errors = map(np.array, zip(*(own.mean_absolute() for own in each), strict=True))
        values = np.array([own.values for own in each])
        low, high = normal_interval(values, np.array(list(map(shown_errors, each))), level)
        rounding = 1e-9 * np.abs(values).max(axis=(0, 2))[:, None]
        sign_flips = ((low > rounding).any(axis=0) & (high < -rounding).any(axis=0)).mean(axis=0)

        gaps = np.stack([np.abs(a - b) for a, b in combinations(values, 2)], axis=1)
        clear = normal_interval(gaps - rounding[:, None], self.paired_uncertainty, level)[0].clip(0)
        largest = np.abs(values).mean(axis=1).max(axis=0)
        change = clear.mean(axis=0).max(axis=0) / np.where(largest > 0, largest, 1)
        ranks = rankdata(-sizes, method="min", axis=1).astype(int)
        fails = (change > tolerance) | (sign_flips > 1 - level)
        # Wide errors refute nothing, but they prove nothing either. A tiny feature cannot matter.
        moves = np.ptp(sizes, axis=0) > tolerance * np.maximum(largest, tolerance * largest.max())
        return Verdict(sizes, errors, ranks, sign_flips, change, ~fails & ~moves, ~fails & moves)
