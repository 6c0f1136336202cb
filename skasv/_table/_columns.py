"""One column: what training showed of it, its codes, and how new data is matched to it."""

import warnings
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, NotRequired, TypedDict
from unicodedata import normalize

import numpy as np

from ._libraries import EXACT_INTEGERS, ArrayColumns
from ._text import Reading, learn_reading, read_cells, warn_of_lost_thousands
from ._times import at_midnight

MAX_LEVELS = 2_000_000
TIMES = ("dates", "dates with a time zone", "durations")


class Column(TypedDict):
    """How the codes of a column turn back into cells.

    ``"levels"``: code k is ``support[k]``, whose plain value is ``keys[k]``.
    ``"nearest"``: a code in ``keys`` becomes that cell of ``support``, which keeps dates,
    decimals and huge integers exact. Any other code is rounded to the column's resolution.
    Dates and durations count seconds.
    ``"cast"``: a code is the value, and ``support`` holds one cell to show the dtype.

    ``holds`` says in a word what the cells are, whatever the dtype; None if all are missing.
    Text that means numbers or dates has a ``reading``, and is decoded as ``"nearest"``.
    """

    name: Any
    decoding: Literal["levels", "nearest", "cast"]
    holds: str | None
    support: Any
    keys: Any
    reading: NotRequired[Reading]


def _word_for(value: Any) -> str:
    if isinstance(value, str):
        return "text"
    if isinstance(value, timedelta | np.timedelta64):  # numpy counts these as integers
        return "durations"
    if isinstance(value, date | np.datetime64):
        return "dates with a time zone" if getattr(value, "tzinfo", None) else "dates"
    return "numbers" if isinstance(value, Real | Decimal | np.bool_) else "mixed values"


def _examples(ops: ArrayColumns, column: Any, name: Any) -> dict[str, Any]:
    """Return one cell for each sort of value in a column."""
    kind = ops.kind(column)
    if kind == "complex":
        raise ValueError(f"Complex data not supported: split column {name!r} into two real ones.")
    if kind in ("float", "integer", "time"):  # the first cell that is present speaks for all
        column = ops.take(column, np.array([np.isnan(ops.numbers(column)).argmin()]))
    try:
        values = ops.distinct(column)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds a cell that is not a single value ({error}): each argument "
            "must be a string, a number, a date or missing. Expand it into several columns."
        ) from None
    return {_word_for(value): value for value in reversed(values)}


def _holds(examples: dict[str, Any]) -> str | None:
    return "mixed values" if len(examples) > 1 else next(iter(examples), None)


def _all_bools(values: list[Any]) -> bool:
    return all(isinstance(value, bool | np.bool_) for value in values)


def _is_free_text(ops: ArrayColumns, column: Any, holds: str | None) -> bool:
    """A dtype of categories says that its cells are levels, whatever they spell."""
    is_category = str(ops.dtype(column)).lower().startswith(("categor", "enum", "dictionary"))
    return holds in ("text", "mixed values") and not is_category


def learn_column(
    ops: ArrayColumns, column: Any, name: Any, categorical: bool, read_text: bool
) -> Column:
    """Describe a training column."""
    kind, holds = ops.kind(column), _holds(_examples(ops, column, name))
    if kind == "float":
        _warn_of_two_missing_marks(ops, column, name)
        warn_of_lost_thousands(ops.numbers(column), name)
    may_be_read = read_text and not categorical and _is_free_text(ops, column, holds)
    if may_be_read and (reading := learn_reading(cells := ops.values(column), name)):
        return _of_distinct(ops, column, name, holds, read_cells(reading, cells)) | {
            "reading": reading
        }
    # An empty column's dtype is a reader's guess. As a level, it can meet any value later.
    categorical = categorical or kind == "level" or holds not in ("numbers", *TIMES)
    if categorical or (kind == "object" and _all_bools(ops.distinct(column))):
        values = ops.values(column)
        counts = Counter(values)
        if len(counts) > MAX_LEVELS:
            raise ValueError(
                f"Column {name!r} has {len(counts):,} levels, and the limit is {MAX_LEVELS:,}. "
                "Drop it if it is an identifier, or fit on a sample of the rows."
            )
        keys = [value for value, _ in counts.most_common()]
        row_of = {value: row for row, value in enumerate(values)}
        support = ops.take(column, np.array([row_of[key] for key in keys]))
        return Column(name=name, decoding="levels", holds=holds, support=support, keys=keys)

    numbers = ops.numbers(column)
    if kind == "object":
        castable = all(type(value) is float for value in column)
    else:
        castable = kind == "float" or (
            kind == "integer" and not (np.abs(numbers) >= EXACT_INTEGERS).any()
        )
    if castable:
        # The least or a missing cell, since the first of every column would make up a whole row.
        example = ops.take(column, np.array([numbers.argmin()]))
        return Column(name=name, decoding="cast", holds=holds, support=example, keys=None)
    return _of_distinct(ops, column, name, holds, numbers)


def _of_distinct(
    ops: ArrayColumns, column: Any, name: Any, holds: str | None, codes: np.ndarray
) -> Column:
    distinct, first = np.unique(codes, return_index=True)
    support = ops.take(column, first)
    return Column(name=name, decoding="nearest", holds=holds, support=support, keys=distinct)


def _warn_of_two_missing_marks(ops: ArrayColumns, column: Any, name: Any) -> None:
    values, nulls, _ = ops.export(column)
    if nulls.any() and np.isnan(values[~nulls]).any():
        warnings.warn(
            f"Column {name!r} holds both nulls and NaN, but only one of them is ever drawn. If "
            "the model tells them apart, mark one in a column of its own; if not, turn NaN into "
            "null.",
            UserWarning,
            stacklevel=2,
        )


def store_column(ops: ArrayColumns, learned: Column) -> dict[str, Any]:
    """Return a description that holds no object of a frame library."""
    kept = {field: value for field, value in learned.items() if field != "support"}
    keys = learned["keys"] if learned["decoding"] == "nearest" else None
    return kept | {"keys": keys, "stored": ops.store(learned["support"])}


def restore_column(ops: ArrayColumns, state: Any) -> Column:
    """Undo ``store_column``. Format 1 stored a ``Column`` as it is."""
    keys = state["keys"]
    if "stored" in state:
        support = ops.restore(state["stored"])
        keys = ops.values(support) if state["decoding"] == "levels" else keys
    else:
        support = ops.upgrade(state["support"])
    name, decoding, holds = state["name"], state["decoding"], state["holds"]
    learned = Column(name=name, decoding=decoding, holds=holds, support=support, keys=keys)
    if "reading" in state:
        learned["reading"] = state["reading"]
    return learned


def cast_safely(ops: ArrayColumns, column: Any, like: Any, may_round: bool = False) -> Any:
    """Return a column in the dtype of another, or None if that would change a value."""
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            cast = ops.cast(column, like)
    except Exception:  # each library has its own errors for a cast that cannot be done
        return None
    if may_round:
        intact = np.array_equal(np.isinf(ops.numbers(cast)), np.isinf(ops.numbers(column)))
    elif ops.kind(cast) == ops.kind(column) == "time":  # Python's times have no nanoseconds
        intact = np.array_equal(ops.times(cast), ops.times(column), equal_nan=True)
    else:
        before, after = (list(map(at_midnight, ops.values(each))) for each in (column, cast))
        intact = before == after
    return cast if intact else None


def align_column(ops: ArrayColumns, column: Any, learned: Column) -> Any:
    """Give a new column its training dtype, or a wider one if that would change a value."""
    like, held = learned["support"], learned["holds"]
    same_dtype = ops.same_dtype(column, like)
    if same_dtype and ops.kind(column) not in ("object", "level"):
        return column
    holds = check_sort(ops, column, learned)
    if held in ("text", "mixed values") and "reading" not in learned:
        _warn_of_respelling(ops.distinct(column), learned)
    if same_dtype:
        return column
    may_round = ops.kind(like) == "float" and holds == "numbers"
    if (cast := cast_safely(ops, column, like, may_round)) is not None:
        return cast
    if held == "text":
        return ops.widen(column, str, like)
    if held == "numbers" and not _all_bools(ops.distinct(like)):
        whole = all(isinstance(value, Integral) for value in ops.distinct(column))
        return ops.widen(column, int if whole else float, like)
    return column


def check_sort(ops: ArrayColumns, column: Any, learned: Column) -> str | None:
    """Return what a column holds, having refused text among numbers and the like."""
    examples, held = _examples(ops, column, learned["name"]), learned["holds"]
    if held not in (None, "mixed values") and set(examples) - {held}:
        raise _changed_sort(ops, column, learned, examples)
    return _holds(examples)


def _changed_sort(
    ops: ArrayColumns, column: Any, learned: Column, examples: dict[str, Any]
) -> ValueError:
    held = learned["holds"]
    word, example = next((word, cell) for word, cell in examples.items() if word != held)
    if (held, word) == ("numbers", "text"):  # one stray cell makes a reader keep all as text
        texts = (cell for cell in ops.distinct(column) if isinstance(cell, str))
        example = next((text for text in texts if not _spells_number(text)), example)
    return ValueError(
        f"Column {learned['name']!r} held {held} in fit, but now holds {word}, such as "
        f"{example!r}. Convert it as you did the training data, or read both files with the same "
        "dtypes, date formats, decimal mark and marks for missing values."
    )


def _spells_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _warn_of_respelling(values: list[Any], learned: Column) -> None:
    """A new level that differs from an old one only in case, spaces or type is likely a slip."""
    seen = set(learned["keys"])
    unseen = [value for value in values if value not in seen]
    if not unseen:
        return
    spellings = {_plain(key): key for key in learned["keys"] if key is not None}
    value = next((value for value in unseen if _plain(value) in spellings), None)
    if value is not None:
        old = spellings[_plain(value)]
        look_alike = normalize("NFC", repr(old)) == normalize("NFC", repr(value))
        show = ascii if look_alike else repr
        warnings.warn(
            f"Column {learned['name']!r} holds {show(value)}, but fit saw only {show(old)}. It "
            "reaches the model as it is, and counts as a new level. If the two mean the same, "
            "spell them alike.",
            UserWarning,
            stacklevel=2,
        )


def _plain(value: Any) -> str:
    return "".join(normalize("NFKC", str(value)).casefold().split())
