"""The number or the date that one cell of text holds.

A cell can be read by two conventions: "1.234" has a decimal point or a mark for thousands, and
"01/02/2024" starts with its month or with its day. So each function here gives both readings, the
American one first, with NaN for one that the cell rules out. ``_text`` chooses for a whole column.
"""

import re
from contextlib import suppress
from datetime import datetime
from math import nan

from dateutil import parser

from ._times import as_number

# Past this size the samplers take a number for a code, so "12e345" is better left as text.
LARGEST = 1e150

_NUMBER = re.compile(
    r"(?:\d+(?:(?:[.,]|['\u2019\s](?=\d{3}(?!\d)))\d+)*|(?<![\w.])[.,]\d+)(?:[eE][-+]?\d+)?"
)
_GROUP_MARKS = re.compile(r"['\u2019\s]")
# With a comma between groups of three digits (or two, as in India), and a decimal point.
_AMERICAN = re.compile(r"([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d+)?([eE][-+]?\d+)?")
_SWAP_MARKS = str.maketrans(",.", ".,")
_MINUS = re.compile(r"^\s*[-\u2212]|[-\u2212]\W*$")  # in what stands before the digits
_SIGNS = re.compile(r"[-+\u2212()\s]")

# dateutil takes nearly any number for a date, so only text with the look of one goes to it.
_DATE = re.compile(
    r"\d:\d\d|\d[-/.]\d\d?[-/.]\d|\b\d{4}[-/]\d\d\b|\b\d\d/\d{4}\b"
    r"|(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d",
    re.IGNORECASE,
)
_DAY_AND_MONTH = re.compile(r"(?<![\d:])(\d\d?)([-/.])(\d\d?)\2\d\d")


def split_number(text: str) -> tuple[str, str, str]:
    """Return what stands before the first number, its digits, and what stands after it."""
    number = _NUMBER.search(text)
    return (text[: number.start()], number[0], text[number.end() :]) if number else (text, "", "")


def unit_of(text: str) -> str:
    """Return what stands around the number, such as "usd" or "kg", without signs and spaces."""
    before, _, after = split_number(text)
    return _SIGNS.sub("", before + after).casefold()


def read_number(text: str) -> tuple[float, float]:
    """Read the first number with a decimal point, and with a decimal comma."""
    before, digits, after = split_number(text)
    in_brackets = before.count("(") > before.count(")") and before.lstrip().startswith("(")
    # Accounts write a debt as (5.00) or 5.00-.
    is_negative = bool(_MINUS.search(before)) or in_brackets or after.strip() == "-"

    def read(digits: str) -> float:
        digits = _GROUP_MARKS.sub(",", digits)
        if not digits or not _AMERICAN.fullmatch(digits):
            return nan
        size = float(digits.replace(",", ""))
        return nan if size > LARGEST else -size if is_negative else size

    return read(digits), read(digits.translate(_SWAP_MARKS))


def read_moment(text: str) -> datetime | None:
    """Read a date, with the month first if it can be. A time of day falls on 1 January 1970."""
    if not _DATE.search(text):
        return None
    with suppress(ValueError):  # the commonest form, a hundred times as fast
        return datetime.fromisoformat(text)
    with suppress(ValueError, ArithmeticError):
        # A zone counts only by its offset, since a name would be read by this machine's settings.
        moment = parser.parse(
            text, default=datetime(1970, 1, 1), fuzzy=True, tzinfos=lambda _, offset: offset
        )
        moment.utcoffset()  # which refuses an offset of more than a day
        return moment
    return None


def read_date(text: str) -> tuple[float, float]:
    """Read a date as seconds since 1970, with the month first and with the day first."""
    if (moment := read_moment(text)) is None:
        return nan, nan
    seconds = as_number(moment)
    if not (fields := _DAY_AND_MONTH.search(text)):
        return seconds, seconds
    if int(fields[1]) > 12:
        return nan, seconds
    if moment.day > 12:
        return seconds, nan
    return seconds, as_number(moment.replace(month=moment.day, day=moment.month))
