"""What all results with an ``uncertainty`` share."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._storage._versioned import Versioned


def normal_interval(values: Any, uncertainty: Any, level: float) -> tuple[Any, Any]:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    reach = ndtri((1 + level) / 2) * uncertainty
    return values - reach, values + reach


class Uncertain(Versioned):
    """Base of the frozen results whose ``uncertainty`` is NaN unless it was given."""

    values: np.ndarray
    uncertainty: np.ndarray

    def __post_init__(self) -> None:
        if self.uncertainty is None:
            object.__setattr__(self, "uncertainty", np.full(np.shape(self.values), np.nan))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.__post_init__()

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
