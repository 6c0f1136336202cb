"""What all results with an ``uncertainty`` share."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._storage._versioned import Versioned
from ._display import shorten


def check_level(level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return level


def normal_interval(values: Any, uncertainty: Any, level: float) -> tuple[Any, Any]:
    reach = ndtri((1 + check_level(level)) / 2) * uncertainty
    return values - reach, values + reach


class Uncertain(Versioned):
    """Base of the frozen results whose ``uncertainty`` is NaN unless it was given."""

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


def shown_errors(result: Uncertain) -> np.ndarray:
    """Return what follows a ± sign: the uncertainty, or where that is unknown the draws' error."""
    return np.where(np.isnan(result.uncertainty), result.std_errors, result.uncertainty)


def noise_of(result: Uncertain) -> np.ndarray:
    """Return the part of the errors that draws have added, independently in each row.

    Learned values have none. Their error makes them no larger, and similar rows share it.
    """
    ways = result.settings.get("values", "").split(" / ")  # as ``concat`` joins them
    is_learned = any(way.startswith("learned") for way in ways)
    return np.zeros_like(result.std_errors) if is_learned else result.std_errors


def error_meaning(*results: Uncertain) -> str:
    """Say what the errors of these results cover, briefly enough to stand under an axis."""
    if all(np.isnan(shown_errors(result)).all() for result in results):
        return "The errors are unknown."
    unknown = np.concatenate([np.isnan(result.uncertainty).ravel() for result in results])
    if not unknown.any():
        return "Errors are the uncertainty: one standard error from the true value."
    subject = "Errors" if unknown.all() else "Some errors"
    return f"{subject} are std_errors: sampling noise only, without the sampler's error."


def printed_notes(result: Uncertain) -> list[str]:
    """Return the lines that follow a result's table."""
    pairs = (f"{name}: {shorten(str(text), 120)}" for name, text in result.settings.items())
    settings = [f"Settings: {'; '.join(pairs)}"] if result.settings else []
    return [error_meaning(result), *result.caveats, *settings]
