"""A column of text that means numbers or dates, as a reader leaves it after one stray cell."""

import warnings
from collections import Counter
from typing import Any, TypedDict

import numpy as np

from ._spelling import Dates, Numbers, date_spellings, number_spellings, read_dates, read_numbers

NEARLY_ALL = 0.9  # of the rows, or of the distinct cells
FEW_VALUES = 12  # as levels, so few cost no more to learn than a curve does
ROWS_PER_LABEL = 10  # with so many rows for each, a code loses little by having no order
N_SCREENED = 64  # distinct cells, which rule out nearly every spelling
# A mark such as "?" has a code that no amount reaches, and that samplers draw only as itself.
# The first mark of a column with no empty cell is NaN.
MARK, MAX_MARKS = 1e200, 16


class Reading(TypedDict):
    """How a column's text is read: as ``numbers`` or as ``dates``, but for its ``marks``.

    If it is ``closed``, its numbers may be labels, so no new text is ever written.
    """

    numbers: Numbers | None
    dates: Dates | None
    marks: dict[Any, float]
    closed: bool


def learn_reading(cells: list[Any], name: Any) -> Reading | None:
    """Return None if the cells are levels. Missing ones are None."""
    counts = Counter(cells)
    has_empty = counts.pop(None, 0)
    texts, rows = [str(cell) for cell in counts], np.array(list(counts.values()))
    if len(texts) <= FEW_VALUES or not (readings := _likely_readings(texts)):
        return None
    parsed = [_parse(reading, texts) for reading in readings]
    n_read = [np.isfinite(codes).sum() for codes in parsed]
    reading, codes = readings[best := int(np.argmax(n_read))], parsed[best]
    is_read = np.isfinite(codes)
    bare = [text for text, own in zip(texts, is_read, strict=True) if own and text.isdigit()]
    reading["closed"] = len(bare) == is_read.sum() and len(bare) <= rows[is_read].sum() / 2
    # A reader would have made numbers of bare digits, so whoever kept them as text meant labels.
    is_code = len(bare) == len(texts) and rows.mean() >= ROWS_PER_LABEL
    is_padded = any(text[0] == "0" for text in bare) and len(set(map(len, bare))) == 1
    if is_read.sum() <= FEW_VALUES or is_code or (is_padded and len(bare) == is_read.sum()):
        return None
    if max(is_read.mean(), np.average(is_read, weights=rows)) < NEARLY_ALL:
        if is_read.mean() > 0.5:
            _warn_of_mixture(name, texts[is_read.argmax()], texts[is_read.argmin()])
        return None
    for other, n in zip(parsed, n_read, strict=True):
        if n == n_read[best] and (differs := is_read & (other != codes)).any():
            at = differs.argmax()
            _warn_of_ambiguity(name, texts[at], np.r_[codes[at], other[at]], reading)
            break
    marks = [cell for cell, own in zip(counts, is_read, strict=True) if not own]
    for place, mark in enumerate(sorted(marks, key=counts.__getitem__, reverse=True)):
        reading["marks"][mark] = MARK * min(place + bool(has_empty), MAX_MARKS) or np.nan
    return reading


def _likely_readings(texts: list[str]) -> list[Reading]:
    screened = texts[:: 1 + len(texts) // N_SCREENED]

    def likely(numbers: list[Numbers], dates: list[Dates]) -> list[Reading]:
        pairs = [(own, None) for own in numbers] + [(None, own) for own in dates]
        found = [Reading(numbers=a, dates=b, marks={}, closed=False) for a, b in pairs]
        return [own for own in found if np.isfinite(_parse(own, screened)).mean() > 0.25]

    if likely(list(number_spellings(screened)), []):  # a rare comma may be missing from the sample
        return likely(list(number_spellings(texts)), [])
    return likely([], list(date_spellings(screened)))


def _parse(reading: Reading, texts: list[str]) -> np.ndarray:
    if reading["dates"]:
        return read_dates(reading["dates"], texts)
    assert reading["numbers"]
    return read_numbers(reading["numbers"], texts)


def read_cells(reading: Reading, cells: list[Any]) -> np.ndarray:
    """Return the cells' codes. A mark that training did not show counts as missing."""
    distinct = list(dict.fromkeys(cells))
    code_of = dict(zip(distinct, _parse(reading, [str(cell) for cell in distinct]), strict=True))
    code_of |= reading["marks"]
    return np.array([code_of[cell] for cell in cells], dtype=float)


def warn_of_lost_thousands(numbers: np.ndarray, name: Any) -> None:
    """A reader takes 1.234 for a fraction, which puts the largest cells below the whole ones."""
    values = np.unique(numbers)
    values = values[np.isfinite(values) & (values != 0)]
    whole, parted = np.abs(values[values % 1 == 0]), np.abs(values[values % 1 != 0])
    if min(len(whole), len(parted)) <= FEW_VALUES or whole.max() >= 1000 or parted.min() < 1:
        return
    if np.median(whole) > parted.max() and (parted.round(3) == parted).all():
        warnings.warn(
            f"Column {name!r} holds whole numbers up to {whole.max():g} beside small ones such as "
            f"{parted[0]:.3f}. If that point marks thousands, read the file again and say so.",
            UserWarning,
            stacklevel=2,
        )


def _warn_of_mixture(name: Any, read: str, unread: str) -> None:
    warnings.warn(
        f"Column {name!r} mixes numbers or dates such as {read!r} with much other text, such as "
        f"{unread!r}, so each spelling counts as a level of its own. Parse it, or name it in "
        "categorical_features if they are labels.",
        UserWarning,
        stacklevel=2,
    )


def _warn_of_ambiguity(name: Any, text: str, codes: np.ndarray, reading: Reading) -> None:
    taken, other = codes.astype("M8[s]").astype("M8[D]") if reading["dates"] else codes
    doubt = "day and month" if reading["dates"] else "the marks for thousands and decimals"
    warnings.warn(
        f"Column {name!r} is ambiguous, since no cell tells {doubt} apart: {text!r} is read as "
        f"{taken}, but may mean {other}. Parse the column yourself to settle it.",
        UserWarning,
        stacklevel=2,
    )
