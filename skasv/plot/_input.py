"""What the plots accept, and how they name the class that was explained."""

from typing import Any

import numpy as np

from .._results._values import LocalValues


def check_local(explanation: Any) -> None:
    if not isinstance(explanation, LocalValues):
        got = f"{type(explanation).__module__.partition('.')[0]}.{type(explanation).__name__}"
        raise TypeError(f"This plot needs the result of the explainer's explain(X); got {got}.")
    if not len(explanation):
        raise ValueError("There is nothing to draw. Explain at least one row.")


def check_row(row: Any, n_rows: int) -> None:
    if not isinstance(row, int | np.integer) or not -n_rows <= row < n_rows:
        raise ValueError(f"row must be a position from 0 to {n_rows - 1}; got {row!r}.")


def for_class(explanation: LocalValues, rows: Any = slice(None)) -> str:
    if explanation.targets is None or explanation.values.ndim == 3:
        return ""
    first, *more = set(map(str, explanation.targets[rows]))
    return " (class varies by row)" if more else f" (class {first})"
