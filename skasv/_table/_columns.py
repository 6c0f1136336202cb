"""What training showed of one column, and the float64 codes that stand for its cells.

Samplers see only codes, and the model sees only cells. Two rules keep the two in step. Different
cells never share a code. And a drawn cell that is no plain number or timestamp is a cell that
training had: nothing here writes text.

A schema is stored in every fitted object, so nothing in it may depend on the order of the rows.
Otherwise the k-th cells of several columns would make up a person's row.
"""

from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from ._libraries import EXACT_INTEGERS, ArrayColumns, is_missing
from ._text import (
    TextReading,
    learn_reading,
    read_texts,
    warn_of_lost_thousands,
    warn_of_respelling,
)

MAX_LEVELS = 2_000_000  # each costs memory in every sampler
TIMES = ("dates", "dates with a time zone", "durations")
# A sentinel is a cell among numbers that holds none, such as "?". The first has the code NaN, and
# the others have multiples of a code that no amount reaches, which samplers draw only as itself.
SENTINEL = 1e200
MAX_SENTINELS = 16  # each costs the samplers a category; rarer ones are placed at the median


class ColumnSchema(TypedDict):
    """How the codes of a column turn back into cells.

    Attributes
    ----------
    name : hashable
    decoding : {"levels", "seen", "nearest", "cast"}
        ``"levels"``: code k is ``support[k]``, and the codes have no order.

        ``"seen"``: the codes are numbers, and each becomes the cell of ``support`` with the
        closest key. This is for text, times of day and integers that float64 cannot hold.

        ``"nearest"``: a code in ``keys`` becomes that cell of ``support``, which keeps dates and
        decimals exact. Any other is rounded to the column's resolution. Times count seconds.

        ``"cast"``: a code is the value, and ``support`` holds one cell to show the dtype.
    holds : str or None
        What the cells are in a word, whatever the dtype; None if all are missing.
    support : column of the table's library
        Distinct training cells.
    keys : list, ndarray or None
        The plain value of each level, or else the sorted code of each cell of ``support``.
    reading : TextReading, optional
        How text is turned into a number.
    origin : int, optional
        What is taken off a number to give its code.
    """

    name: Any
    decoding: Literal["levels", "seen", "nearest", "cast"]
    holds: str | None
    support: Any
    keys: Any
    reading: NotRequired[TextReading]
    origin: NotRequired[int]


# What a column holds


def _word_for(value: Any) -> str:
    if isinstance(value, str):
        return "text"
    if isinstance(value, timedelta | np.timedelta64):  # numpy counts these as integers
        return "durations"
    if isinstance(value, date | np.datetime64):
        return "dates with a time zone" if getattr(value, "tzinfo", None) else "dates"
    return "numbers" if isinstance(value, Real | Decimal | np.bool_) else "mixed values"


def examples_of(ops: ArrayColumns, column: Any, name: Any) -> dict[str, Any]:
    """Return one cell for each sort of value in a column, by the word for that sort."""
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


def word_for_all(examples: dict[str, Any]) -> str | None:
    return "mixed values" if len(examples) > 1 else next(iter(examples), None)


def all_bools(values: list[Any]) -> bool:
    return all(isinstance(value, bool | np.bool_) for value in values)


# Learning a column


def learn_column(
    ops: ArrayColumns, column: Any, name: Any, categorical: bool, read_text: bool
) -> ColumnSchema:
    """Describe a training column."""
    kind = ops.kind(column)
    holds = word_for_all(examples_of(ops, column, name))
    if kind == "float":
        warn_of_lost_thousands(ops.numbers(column), name)
    # An empty column's dtype is a reader's guess. As a level, it can meet any value later.
    is_quantity = kind != "level" and holds in ("numbers", *TIMES)
    if categorical or not is_quantity or (kind == "object" and all_bools(ops.distinct(column))):
        # A dtype of categories says that its cells are levels, whatever they spell.
        is_category = str(ops.dtype(column)).lower().startswith(("categor", "enum", "dictionary"))
        is_text = holds in ("text", "mixed values") and not (categorical or is_category)
        return _learn_labels(ops, column, name, holds, read_text and is_text)

    numbers = ops.numbers(column)
    if holds == "numbers" and kind != "float" and not _floats_are_exact(ops, column, numbers):
        return _learn_large_numbers(ops, column, name)
    is_plain = kind in ("float", "integer") or all(type(cell) is float for cell in column)
    if kind == "float":
        coded = _with_nan_as_sentinel(ops, column, numbers)
        if 0 < np.isnan(coded).sum() < np.isnan(numbers).sum():  # it has both nulls and NaN
            numbers = coded
            is_plain = False
    if is_plain:
        # The least or a missing cell, since the first of every column would make up a whole row.
        example = ops.take(column, np.array([numbers.argmin()]))
        return ColumnSchema(name=name, decoding="cast", holds=holds, support=example, keys=None)
    keys, first = np.unique(numbers, return_index=True)
    support = ops.take(column, first)
    return ColumnSchema(name=name, decoding="nearest", holds=holds, support=support, keys=keys)


def content_hash(cell: Any) -> bytes:
    """A key that orders cells by nothing that they share with the other cells of their row."""
    return blake2b(str(cell).encode(errors="replace"), digest_size=8).digest()


def _count_cells(ops: ArrayColumns, column: Any) -> tuple[list[Any], np.ndarray, Any]:
    """Return the distinct cells, commonest first: as plain values, counts and a column."""
    cells = ops.level_keys(column)
    counts = Counter(cells)
    distinct = sorted(counts, key=lambda cell: (-counts[cell], content_hash(cell)))
    row_of = {cell: row for row, cell in enumerate(cells)}
    support = ops.take(column, np.array([row_of[cell] for cell in distinct]))
    return distinct, np.array([counts[cell] for cell in distinct]), support


def _learn_labels(
    ops: ArrayColumns, column: Any, name: Any, holds: str | None, may_be_read: bool
) -> ColumnSchema:
    """Describe a column of text or other labels, in the order of their numbers if they hold any."""
    cells, counts, support = _count_cells(ops, column)
    schema = ColumnSchema(name=name, decoding="levels", holds=holds, support=support, keys=cells)
    present = np.flatnonzero([not is_missing(cell) for cell in cells])
    if may_be_read:
        texts = [str(cells[k]) for k in present]
        if read := learn_reading(texts, counts[present], name):
            numbers = np.full(len(cells), np.nan)
            schema["reading"], numbers[present] = read
            return _in_order_of(ops, schema, numbers)
    if len(cells) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(cells):,} levels, and the limit is {MAX_LEVELS:,}. "
            "Drop it if it is an identifier, or fit on a sample of the rows."
        )
    if holds in ("text", "mixed values"):
        warn_of_respelling(cells, cells, name)
    return schema


def _floats_are_exact(ops: ArrayColumns, column: Any, numbers: np.ndarray) -> bool:
    """Tell whether float64 keeps the cells of a column of integers or objects apart."""
    if ops.kind(column) == "integer":
        return not (np.abs(numbers) >= EXACT_INTEGERS).any()
    cells = ops.distinct(column)
    is_large = any(not isinstance(cell, float) and abs(cell) >= EXACT_INTEGERS for cell in cells)
    return not is_large and len(cells) == len(set(map(float, cells)))


def _learn_large_numbers(ops: ArrayColumns, column: Any, name: Any) -> ColumnSchema:
    """Describe numbers with more digits than float64 holds, such as identifiers."""
    row_of = {cell: row for row, cell in enumerate(ops.level_keys(column))}
    present = sorted(cell for cell in row_of if not is_missing(cell))
    cells = present + sorted(filter(is_missing, row_of), key=str)
    support = ops.take(column, np.array([row_of[cell] for cell in cells]))
    schema = ColumnSchema(name=name, decoding="seen", holds="numbers", support=support, keys=cells)
    if len(set(map(float, present))) < len(present):  # neighbours differ in their last digits
        schema["origin"] = int(min(present, key=abs))
    return _in_order_of(ops, schema, _numbers_of(schema, cells))


def _in_order_of(ops: ArrayColumns, schema: ColumnSchema, numbers: np.ndarray) -> ColumnSchema:
    """Give each of a schema's cells a code of its own, at or just above the number it holds."""
    cells = schema["keys"]
    # An empty cell keeps the code NaN if there is one. The sorts keep the order of equal cells.
    unread = sorted(np.flatnonzero(np.isnan(numbers)), key=lambda k: not is_missing(cells[k]))
    sentinels = unread[:MAX_SENTINELS]
    codes = numbers + 0.0  # a copy, without negative zeros
    codes[unread] = np.sort(numbers)[(len(numbers) - len(unread)) // 2]
    codes[sentinels] = np.r_[np.nan, SENTINEL * np.arange(1, MAX_SENTINELS)][: len(sentinels)]
    order = np.lexsort((np.isnan(numbers), codes))
    codes = codes[order]
    is_amount = np.abs(codes) < SENTINEL
    codes[is_amount] = _break_ties(codes[is_amount])
    support = ops.take(schema["support"], order)
    return schema | {"decoding": "seen", "support": support, "keys": codes}


def _break_ties(numbers: np.ndarray) -> np.ndarray:
    """Spread equal sorted numbers, such as those of "3.1" and "3.10", over the column's least step.

    The first of them stays where it is, and none passes the next number.
    """
    distinct, first, which, n_tied = np.unique(numbers, True, True, True)
    if len(distinct) == len(numbers):
        return numbers
    step = np.diff(distinct).min() if len(distinct) > 1 else 1.0
    codes = numbers + step * (np.arange(len(numbers)) - first[which]) / n_tied[which]
    for k in range(1, len(codes)):  # the step may be too small for float64 to divide
        codes[k] = max(codes[k], np.nextafter(codes[k - 1], np.inf))
    return codes


# Cells as codes


def codes_of_cells(ops: ArrayColumns, schema: ColumnSchema) -> dict[Any, float]:
    """Return the code of each training cell of a column of "levels" or "seen" cells."""
    if schema["decoding"] == "levels":
        code_of = {cell: float(code) for code, cell in enumerate(schema["keys"])}
    else:
        code_of = dict(zip(ops.level_keys(schema["support"]), schema["keys"].tolist(), strict=True))
    for seen, other in ((None, np.nan), (np.nan, None)):  # if training had one, it stands for both
        if seen in code_of:
            code_of.setdefault(other, code_of[seen])
    return code_of


def encode_labels(schema: ColumnSchema, code_of: dict[Any, float], cells: list[Any]) -> list[float]:
    """Return the codes of cells. A new level gets -1, and new text that holds no number NaN."""
    if schema["decoding"] == "levels":
        return [code_of.get(cell, -1) for cell in cells]
    unseen = [cell for cell in dict.fromkeys(cells) if cell not in code_of]
    codes = _numbers_of(schema, unseen)
    # A new "3.10" must not get what was learned of "3.1". But a date is the same in any spelling.
    if not holds_dates_as_text(schema):
        while (is_taken := np.isin(codes, schema["keys"]) & np.isfinite(codes)).any():
            codes[is_taken] = np.nextafter(codes[is_taken], np.inf)
    new_code_of = dict(zip(unseen, codes.tolist(), strict=True))
    return [code_of[cell] if cell in code_of else new_code_of[cell] for cell in cells]


def encode_numbers(ops: ArrayColumns, schema: ColumnSchema, column: Any) -> np.ndarray:
    """Return the codes of a column of numbers or times."""
    numbers = ops.numbers(column)
    if schema["decoding"] == "nearest" and ops.kind(schema["support"]) == "float":
        return _with_nan_as_sentinel(ops, column, numbers)
    return numbers


def holds_dates_as_text(schema: ColumnSchema) -> bool:
    return "reading" in schema and schema["reading"]["of"] == "dates"


def _numbers_of(schema: ColumnSchema, cells: list[Any]) -> np.ndarray:
    origin = schema.get("origin", 0)
    if "reading" in schema:
        return read_texts(schema["reading"], [str(cell) for cell in cells]) - origin
    return np.array([np.nan if is_missing(cell) else float(cell - origin) for cell in cells])


def _with_nan_as_sentinel(ops: ArrayColumns, column: Any, numbers: np.ndarray) -> np.ndarray:
    """Leave the code NaN to the nulls, in a column whose library tells them from NaN."""
    return np.where(np.isnan(numbers) & ~ops.export(column).missing, SENTINEL, numbers)


# Storage


def store_column(ops: ArrayColumns, schema: ColumnSchema) -> dict[str, Any]:
    """Return a description that holds no object of a frame library."""
    kept = {field: value for field, value in schema.items() if field != "support"}
    keys = None if schema["decoding"] == "levels" else schema["keys"]
    return kept | {"keys": keys, "stored": ops.store(schema["support"])}


def restore_column(ops: ArrayColumns, state: dict[str, Any]) -> ColumnSchema:
    """Undo ``store_column``."""
    schema: Any = {field: value for field, value in state.items() if field != "stored"}
    schema["support"] = ops.restore(state["stored"])
    if schema["decoding"] == "levels":
        schema["keys"] = ops.level_keys(schema["support"])
    return schema
