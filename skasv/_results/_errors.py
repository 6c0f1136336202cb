"""What follows a ± sign, the intervals that it gives, and the sentence that says what it covers.

A result has two errors. ``std_errors`` are the noise of the random draws alone. ``uncertainty``
adds the sampler's error, and is the one that is shown wherever it is known. Every ``result`` here
has ``values``, both errors and ``settings``.
"""

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from .display._numbers import has_error

POOLED = "pooled"  # the setting in which ``pool`` says how many results it joined
SETTINGS_SEPARATOR = " / "  # between the texts that joined results have for one setting


def check_level(level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return level


def normal_interval(values: Any, uncertainty: Any, level: float) -> tuple[Any, Any]:
    margin = ndtri((1 + check_level(level)) / 2) * uncertainty
    return values - margin, values + margin


def shown_errors(result: Any) -> np.ndarray:
    """Return what follows a ± sign: the uncertainty, or where that is unknown the draws' error."""
    return np.where(np.isnan(result.uncertainty), result.std_errors, result.uncertainty)


def noise_of(result: Any) -> np.ndarray:
    """Return the part of the errors that draws have added, independently in each row.

    Learned values have none. Their error makes them no larger, and similar rows share it.
    """
    ways = result.settings.get("values", "").split(SETTINGS_SEPARATOR)
    is_learned = any(way.startswith("learned") for way in ways)
    return np.zeros_like(result.std_errors) if is_learned else result.std_errors


def error_meaning(*results: Any, averaged: bool = False) -> str:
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
