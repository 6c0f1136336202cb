"""What a plot of one row, or of the mean of all rows, draws of a result."""

from typing import TypeVar

import numpy as np

from .._results._of_rows import OfRows
from ._input import check_row

Result = TypeVar("Result", bound=OfRows)


def one_class(result: Result, kind: type, call: str, row: int | None) -> Result:
    """Return the chosen row or all of them, for the class with the highest prediction."""
    if not isinstance(result, kind):
        raise TypeError(f"This plot needs the result of {call}; got {type(result).__name__}.")
    if not len(result):
        raise ValueError("There is nothing to draw. Explain at least one row.")
    if row is not None:
        check_row(row, len(result))
        result = result[row]
    return result._per_class()[np.argmax(result.predictions.mean(axis=0))]
