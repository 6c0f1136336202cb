"""One column: what training showed of it, its codes, and how new data is matched to it."""

from collections import Counter
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, TypedDict

import numpy as np

from ._containers import ArrayColumns

MAX_LEVELS = 2_000_000


class Column(TypedDict):
    """How the codes of a column turn back into cells.

    ``"levels"``: code k is ``support[k]``, whose plain value is ``keys[k]``.
    ``"nearest"``: a code becomes the cell of ``support`` whose number in ``keys`` is closest.
    This keeps dates, decimals and huge integers exact.
    ``"cast"``: a code is the value, and ``support`` holds one cell to show the dtype.
    """

    name: Any
    decoding: Literal["levels", "nearest", "cast"]
    holds: str | None
    support: Any
    keys: Any


def _holds(ops: ArrayColumns, column: Any, name: Any) -> str | None:
    """Say in a word what a column holds, whatever its dtype; None if it is all missing."""
    kind = ops.kind(column)
    if kind == "complex":
        raise ValueError(f"Complex data not supported: split column {name!r} into two real ones.")
    if kind in ("float", "integer", "time"):
        if np.isnan(ops.numbers(column)).all():
            return None
        return "times" if kind == "time" else "numbers"
    values = ops.values(column)
    try:
        types = {type(value) for value in set(values)} - {type(None)}
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds a cell that is not a single value ({error}): each argument "
            "must be a string, a number, a date or missing. Expand it into several columns."
        ) from None
    if not types:
        return None
    for word, accepted in (("text", str), ("numbers", (Real, Decimal, np.bool_))):
        if all(issubclass(found, accepted) for found in types):
            return word
    return "mixed values"


def learn_column(ops: ArrayColumns, column: Any, name: Any, categorical: bool) -> Column:
    """Describe a training column."""
    kind, holds = ops.kind(column), _holds(ops, column, name)
    if categorical or kind == "level" or (kind == "object" and holds != "numbers"):
        values = ops.values(column)
        keys = [value for value, _ in Counter(values).most_common()]
        if len(keys) > MAX_LEVELS:
            raise ValueError(
                f"Column {name!r} has {len(keys):,} levels, and the limit is {MAX_LEVELS:,}. "
                "Drop it if it is an identifier, or fit on a sample of the rows."
            )
        row_of = {value: row for row, value in enumerate(values)}
        support = ops.take(column, np.array([row_of[key] for key in keys]))
        return Column(name=name, decoding="levels", holds=holds, support=support, keys=keys)

    numbers = ops.numbers(column)
    if kind == "object":
        castable = all(type(value) is float for value in column)
    else:
        castable = kind == "float" or (kind == "integer" and not (np.abs(numbers) >= 2**53).any())
    if castable:
        example = ops.take(column, np.array([np.isnan(numbers).argmax()]))
        return Column(name=name, decoding="cast", holds=holds, support=example, keys=None)
    distinct, first = np.unique(numbers, return_index=True)
    support = ops.take(column, first)
    return Column(name=name, decoding="nearest", holds=holds, support=support, keys=distinct)


def align_column(ops: ArrayColumns, column: Any, learned: Column) -> Any:
    """Give a new column its training dtype, or a wider one if that would change a value."""
    like, name = learned["support"], learned["name"]
    if ops.same_dtype(column, like) and ops.kind(column) != "object":
        return column
    holds, held = _holds(ops, column, name), learned["holds"]
    mismatch = ValueError(
        f"Column {name!r} held {held} of dtype {getattr(like, 'dtype', None)} in fit, but now "
        f"holds {holds} of dtype {getattr(column, 'dtype', None)}. Convert it as you did the "
        "training data."
    )
    if holds and held and held != "mixed values" and holds != held:
        raise mismatch
    try:
        with np.errstate(invalid="ignore"):
            cast = ops.cast(column, like)
        rounds_only = ops.kind(like) == "float" and holds == "numbers"
        if rounds_only or ops.values(cast) == ops.values(column):
            return cast
    except Exception:  # each library has its own errors for a cast that cannot be done
        pass
    if held == "times":
        raise mismatch
    if held == "numbers" and not all(isinstance(key, bool) for key in ops.values(like) if key):
        numbers = ops.numbers(column)
        whole = all(isinstance(value, Integral) for value in ops.values(column))
        return ops.adopt(numbers.astype(np.int64) if whole else numbers)
    return column
