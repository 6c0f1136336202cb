"""Whether a column of text holds numbers or dates, and by which convention.

Amounts such as "USD 5120.50" seldom repeat, so as unordered levels they would teach a sampler
nothing. A *reading* gives each cell a number to be ordered by. It serves learning alone: the model
gets the cells themselves, so a wrong guess here can cost precision but never makes up a cell.

Where a column looks like the result of a slip in typing or in reading a file, a warning names it.
"""

import warnings
from collections import Counter
from typing import Any, Literal, TypedDict
from unicodedata import normalize

import numpy as np

from ._libraries import is_missing
from ._parsing import read_date, read_moment, read_number, split_number, unit_of
from ._times import zone_name

NEARLY_ALL = 0.9  # of the rows or of the distinct cells; the rest are stray cells, such as "?"
FEW_VALUES = 12  # as levels, so few cost no more to learn than a curve does
ROWS_PER_LABEL = 10  # with so many rows for each, a label loses little by having no order
MAX_UNITS = 3  # with more, as in "A12" to "Z99", the letters say more than the number
N_SCREENED = 64  # distinct cells, which show at little cost that most columns are plain text


class TextReading(TypedDict):
    """How the cells of a text column are turned into numbers.

    Attributes
    ----------
    of : "numbers" or "dates"
    convention : int
        0 for a decimal point or the month first, and 1 for a decimal comma or the day first.
    is_settled : bool
        Whether training ruled the other convention out, or showed that it makes no difference.
    units : list of str
        What may stand around a number. A cell with other text is not read.
    zone : str or None
        The offset from UTC that the dates state.
    """

    of: Literal["numbers", "dates"]
    convention: int
    is_settled: bool
    units: list[str]
    zone: str | None


def learn_reading(
    texts: list[str], counts: np.ndarray, name: Any
) -> tuple[TextReading, np.ndarray] | None:
    """Return the reading of distinct texts and their numbers, or None if they are levels.

    ``counts`` has the number of rows of each text. A text that holds no number gets NaN.
    """
    if len(texts) <= FEW_VALUES or (reading := _propose(texts, counts)) is None:
        return None
    both = _read_both_ways(reading, texts)
    n_read = np.isfinite(both).sum(axis=0)
    reading["convention"] = int(n_read.argmax())
    reading["is_settled"] = bool(n_read[0] != n_read[1])
    numbers = both[:, reading["convention"]]
    is_read = np.isfinite(numbers)
    if is_read.sum() <= FEW_VALUES:
        return None
    if max(is_read.mean(), np.average(is_read, weights=counts)) < NEARLY_ALL:
        if is_read.mean() > 0.5:
            _warn(
                f"Column {name!r} mixes numbers or dates such as {texts[is_read.argmax()]!r} with "
                f"much other text, such as {texts[is_read.argmin()]!r}, so each spelling counts "
                "as a level of its own. Parse it, or name it in categorical_features if they are "
                "labels."
            )
        return None
    if len(reading["units"]) > 1:
        _warn(
            f"Column {name!r} holds numbers beside {' and '.join(map(repr, reading['units']))}, "
            "and is ordered by the numbers alone. If those are different units, convert them to "
            "one; if the cells are labels, name the column in categorical_features."
        )
    # With three digits after every point, the two conventions differ only in their scale.
    if any(np.allclose(1000 * both[is_read, k], both[is_read, 1 - k]) for k in (0, 1)):
        reading["is_settled"] = True
    if not reading["is_settled"] and (doubt := _ambiguity(reading, texts, both)):
        _warn(f"Column {name!r} is ambiguous, since no cell settles {doubt}")
    return reading, numbers


def read_texts(reading: TextReading, texts: list[str]) -> np.ndarray:
    """Return the number that each text holds, or NaN."""
    return _read_both_ways(reading, texts)[:, reading["convention"]]


def check_convention(reading: TextReading, texts: list[str], name: Any) -> None:
    """Refuse new texts that follow the other convention, by which some of them would be misread."""
    both = _read_both_ways(reading, texts)
    if not (doubt := _ambiguity(reading, texts, both)):
        return
    is_read = np.isfinite(both)
    by_ours = is_read[:, reading["convention"]]
    by_other = is_read[:, 1 - reading["convention"]]
    if by_other.sum() > by_ours.sum():
        raise ValueError(
            f"Column {name!r} holds {texts[(by_other & ~by_ours).argmax()]!r}, so it is not spelt "
            f"as in fit. That confuses {doubt}"
        )
    if not reading["is_settled"] and by_other.sum() == by_ours.sum():
        _warn(f"Column {name!r} is ambiguous, since no cell settles {doubt}")


def _propose(texts: list[str], counts: np.ndarray) -> TextReading | None:
    """Tell dates from numbers from labels. The convention is still to be chosen."""
    screened = texts[:: 1 + len(texts) // N_SCREENED]
    moments = [moment for text in screened if (moment := read_moment(text))]
    if len(moments) > len(screened) / 2:
        zone = zone_name(moments[0])
        return TextReading(of="dates", convention=0, is_settled=False, units=[], zone=zone)
    if not any(split_number(text)[1] for text in screened):
        return None
    cells_of_unit = Counter(unit_of(text) for text in texts if split_number(text)[1])
    del cells_of_unit[""]  # a bare number is always read
    units = [unit for unit, n in cells_of_unit.most_common(MAX_UNITS) if n > FEW_VALUES]
    if _are_labels(texts, counts, units):
        return None
    return TextReading(of="numbers", convention=0, is_settled=False, units=sorted(units), zone=None)


def _are_labels(texts: list[str], counts: np.ndarray, units: list[str]) -> bool:
    """Recognise codes such as "007", and recurring ones such as "17", "Store 17" or "E11.9"."""
    parts = [(before, digits) for before, digits, _ in map(split_number, texts) if digits]
    are_whole = all(digits.isdigit() for _, digits in parts)
    same_width = len({len(digits) for _, digits in parts}) == 1
    if are_whole and same_width and any(digits[0] == "0" for _, digits in parts):
        return True
    if counts.mean() < ROWS_PER_LABEL:
        return False
    are_named = np.mean([before[:1].isalpha() for before, _ in parts]) > 0.5
    # A reader would have made numbers of bare digits, so whoever kept them as text meant labels.
    are_bare = all(text.isdigit() for text in texts)
    return bool(are_bare or (are_named and (are_whole or len(units) != 1)))


def _read_both_ways(reading: TextReading, texts: list[str]) -> np.ndarray:
    """Return an array of shape (n_texts, 2), with a column for each convention."""
    if reading["of"] == "dates":
        return np.reshape([read_date(text) for text in texts], (-1, 2))
    units = {"", *reading["units"]}
    numbers = [read_number(text) if unit_of(text) in units else (np.nan, np.nan) for text in texts]
    return np.reshape(numbers, (-1, 2))


def _ambiguity(reading: TextReading, texts: list[str], both: np.ndarray) -> str | None:
    """Describe a text that the two conventions read differently, if there is one."""
    differs = np.isfinite(both).all(axis=1) & (both[:, 0] != both[:, 1])
    if not differs.any():
        return None
    first = differs.argmax()
    is_date = reading["of"] == "dates"
    values = both[first].astype("M8[s]").astype("M8[D]") if is_date else both[first]
    doubt = "day and month" if is_date else "the marks for thousands and decimals"
    return (
        f"{doubt}: {texts[first]!r} is read as {values[reading['convention']]}, but may mean "
        f"{values[1 - reading['convention']]}. Parse the column yourself to settle it."
    )


def warn_of_lost_thousands(numbers: np.ndarray, name: Any) -> None:
    """A reader takes 1.234 for a fraction, which puts the largest cells below the whole ones."""
    values = np.unique(numbers)
    values = values[np.isfinite(values) & (values != 0)]
    whole = np.abs(values[values % 1 == 0])
    fractions = np.abs(values[values % 1 != 0])
    if min(len(whole), len(fractions)) <= FEW_VALUES or whole.max() >= 1000 or fractions.min() < 1:
        return
    would_join_up = 1000 * fractions.min() <= 10 * whole.max()
    if (
        would_join_up
        and np.median(whole) > fractions.max()
        and (fractions.round(3) == fractions).all()
    ):
        _warn(
            f"Column {name!r} holds whole numbers up to {whole.max():g} beside small ones such as "
            f"{fractions[0]:.3f}. If that point marks thousands, read the file again and say so."
        )


def warn_of_respelling(cells: list[Any], levels: list[Any], name: Any) -> None:
    """A cell that differs from a commoner level only in case, spaces or type is likely a slip."""
    usual_spelling = {_folded(level): level for level in reversed(levels) if not is_missing(level)}
    for cell in cells:
        usual = usual_spelling.get(_folded(cell), cell)
        if not is_missing(cell) and cell != usual:
            show = ascii if normalize("NFC", repr(usual)) == normalize("NFC", repr(cell)) else repr
            _warn(
                f"Column {name!r} holds {show(cell)}, and fit saw {show(usual)}. Each reaches the "
                "model as it is, and they count as two levels. If they mean the same, spell them "
                "alike."
            )
            return


def _folded(cell: Any) -> str:
    return "".join(normalize("NFKC", str(cell)).casefold().split())


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
