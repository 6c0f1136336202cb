"""What the plots accept, which row and class of it they draw, and how they name what they draw."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from .._results import Explanation

Drawn = TypeVar("Drawn")


def check_result(result: Any, kind: type = Explanation, call: str = "explain(X)") -> None:
    """Refuse anything but a result of this kind that has rows."""
    if not isinstance(result, kind):
        got = type(result).__name__
        if (package := type(result).__module__.partition(".")[0]) != "skasv":
            got = f"{package}.{got}"  # shap's result is named Explanation too
        raise TypeError(f"This plot needs the result of {call}; got {got}.")
    if not result:
        raise ValueError("There is nothing to draw. Explain at least one row.")


def one_class(result: Any, kind: type[Drawn], call: str, row: int | None) -> Drawn:
    """Return the chosen row or all of them, for the class with the highest prediction."""
    check_result(result, kind, call)
    if row is not None:
        if not isinstance(row, int | np.integer) or not -len(result) <= row < len(result):
            raise ValueError(f"row must be a position from 0 to {len(result) - 1}; got {row!r}.")
        result = result[row]
    parts = result._per_class()
    return parts[np.argmax(result.predictions.mean(axis=0)) if len(parts) > 1 else 0]


def value_noun(*results: Any) -> str:
    """Return "ASV", or "Shapley value" if every result averages over all orders of the features."""

    def is_symmetric(settings: Mapping[str, str]) -> bool:
        # Gaps and explanations have different names for this setting.
        ordering = settings.get("causal_ordering", settings.get("causal ordering"))
        return ordering == "None" or settings.get("direction") == "symmetric"

    return "Shapley value" if all(is_symmetric(result.settings) for result in results) else "ASV"


def for_class(explanation: Explanation) -> str:
    """Return " (class yes)" to end a label, or nothing if there is no single class to name."""
    if explanation.targets is None or explanation.values.ndim == 3:
        return ""
    first, *more = set(map(str, explanation.targets))
    return f" ({explanation._target_noun} {'varies by row' if more else first})"
