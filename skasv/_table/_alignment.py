"""Give a column of later rows the dtype that the model was trained on.

Readers guess dtypes file by file, so the same column can come as integers one day and as floats
the next. A column is converted only if no value changes. Otherwise it gets a wider dtype, or is
refused with a message that names the column and a value.
"""

import warnings
from numbers import Integral
from typing import Any

import numpy as np

from ._columns import ColumnSchema, all_bools, examples_of, word_for_all
from ._libraries import ArrayColumns, Plain
from ._text import warn_of_respelling
from ._times import at_midnight


def align_column(ops: ArrayColumns, column: Any, schema: ColumnSchema) -> Any:
    """Give a new column its training dtype, or a wider one if that would change a value."""
    like = schema["support"]
    held = schema["holds"]
    if ops.same_dtype(column, like) and ops.kind(column) not in ("object", "level"):
        return column
    holds = check_sort(ops, column, schema)
    if (held, holds) == ("text", "numbers"):
        column = _numbers_as_text(ops, column, schema)
    elif held in ("text", "mixed values") and schema["decoding"] == "levels":
        seen = set(schema["keys"])
        if unseen := [cell for cell in ops.distinct(column) if cell not in seen]:
            warn_of_respelling(unseen, schema["keys"], schema["name"])
    if ops.same_dtype(column, like):
        return column
    may_round = ops.kind(like) == "float" and holds == "numbers"
    if (cast := cast_safely(ops, column, like, may_round)) is not None:
        return cast
    if held == "text":
        return ops.widen(column, str, like)
    if held == "numbers" and not all_bools(ops.distinct(like)):
        whole = all(isinstance(value, Integral) for value in ops.distinct(column))
        return ops.widen(column, int if whole else float, like)
    return column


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


def check_sort(
    ops: ArrayColumns, column: Any, schema: ColumnSchema, training_ops: ArrayColumns | None = None
) -> str | None:
    """Return what a column holds, having refused text among numbers and the like.

    ``training_ops`` are those of the training table, if that came from another library.
    """
    examples = examples_of(ops, column, schema["name"])
    held = schema["holds"]
    holds = word_for_all(examples)
    if held in (None, "mixed values") or holds in (None, held):
        return holds
    is_parsed = (held, holds) == ("text", "numbers") and not all_bools([examples["numbers"]])
    if is_parsed and _is_text_by_accident(training_ops or ops, schema):
        return holds
    word, example = next((word, cell) for word, cell in examples.items() if word != held)
    if (held, word) == ("numbers", "text"):  # one stray cell makes a reader keep all as text
        texts = (cell for cell in ops.distinct(column) if isinstance(cell, str))
        example = next((text for text in texts if _as_float(text) is None), example)
    raise ValueError(
        f"Column {schema['name']!r} held {held} in fit, but now holds {word}, such as "
        f"{example!r}. Convert it as you did the training data, or read both files with the same "
        "dtypes, date formats, decimal mark and marks for missing values."
    )


def _as_float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _is_text_by_accident(ops: ArrayColumns, schema: ColumnSchema) -> bool:
    """Tell whether a reader would have made numbers of a column, but for a few cells like "?"."""
    if "reading" in schema and schema["reading"]["convention"]:  # its "1.234" is no fraction
        return False
    texts = ops.distinct(schema["support"])
    n_numbers = sum(_as_float(text) is not None for text in texts)
    return len(texts) / 2 < n_numbers < len(texts)


def _numbers_as_text(ops: ArrayColumns, column: Any, schema: ColumnSchema) -> Any:
    """Give a clean file's numbers back the text that a reader made them from.

    That is the training cell with the same number, or else the number's shortest form.
    """
    spellings: dict[str, list[str]] = {}
    for text in ops.distinct(schema["support"]):
        if (number := _as_float(text)) is not None:
            exact = int(text) if text.strip().isdecimal() else number
            spellings.setdefault(_shortest(exact), []).append(text)
    shortest = [None if cell is None else _shortest(cell) for cell in ops.values(column)]
    if doubtful := [text for text in shortest if text and len(spellings.get(text, ())) > 1]:
        taken, other, *_ = spellings[doubtful[0]]
        warnings.warn(
            f"Column {schema['name']!r} held text in fit, and its number {doubtful[0]} is taken "
            f"for {taken!r}, but may be {other!r}. If the two differ, read the column as text.",
            UserWarning,
            stacklevel=2,
        )
    cells = [text and spellings.get(text, [text])[0] for text in shortest]
    return ops.receive(Plain.of_cells(cells), schema["support"])


def _shortest(number: Any) -> str:
    return str(number).removesuffix(".0")
