"""Numbers and dates as a file spells them: from text to codes, and back."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TypedDict

import numpy as np

from ._times import as_number, zone_name, zone_named

# The marks for thousands and for decimals. The first wins a tie, as it does in a CSV reader.
MARKS = ((",", "."), (".", ","), (" ", ","), (" ", "."), ("'", "."))
DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *(f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%Y", "%y")),
    *(form for name in ("%b", "%B") for form in (f"%d {name} %Y", f"{name} %d, %Y", f"{name} %Y")),
    *("%d-%b-%Y", "%d-%b-%y", "%Y-%m", ""),
)
_NUMBER = re.compile(
    r"(?P<head>[-+\u2212(\s$€£¥₹]*)(?P<digits>[\d.,][\d.,'\u2019\s]*?(?:[eE][-+]?\d+)?)"
    r"(?P<tail>[-)\s%$€£¥₹]*|\s[^\W\d]+\s*)"
)
_CLOCK = re.compile(
    r"(?P<day>.*?)(?P<join>,? |T|^)\d\d?:\d\d(?P<seconds>:\d\d)?(?P<fraction>\.\d+)?"
    r"(?P<half> ?[AaPp][Mm])?(?P<zone>Z| UTC| ?[-+]\d\d(?::?\d\d)?)?"
)
_SEPARATORS = str.maketrans("\u00a0\u202f\u2019", "  '")


class Numbers(TypedDict):
    """``affixes`` stand before and after a positive number, and then a negative one."""

    thousands: str
    point: str
    unit: str
    decimals: int | None
    groups_thousands: bool
    affixes: list[tuple[str, str]]


class Dates(TypedDict):
    """``day`` and ``clock`` are formats of ``strftime``, and ``zone`` an offset from UTC."""

    day: str
    clock: str
    zone: str | None


def number_spellings(texts: list[str]) -> Iterator[Numbers]:
    """Give the ways in which the texts might spell numbers."""
    found = [parts for text in texts if (parts := _NUMBER.fullmatch(text))]
    if not found:
        return
    unit = Counter(map(_unit, found)).most_common(1)[0][0]
    found = [parts for parts in found if _unit(parts) == unit]
    affixes = [("", ""), ("-", "")]
    for (head, tail), _ in Counter((p["head"], p["tail"]) for p in found).most_common()[::-1]:
        affixes[_is_negative(head + tail)] = head, tail
    digits = [parts["digits"].translate(_SEPARATORS) for parts in found]
    for thousands, point in MARKS:
        decimals = max(len(own.partition(point)[2]) for own in digits)
        yield Numbers(
            thousands=thousands,
            point=point,
            unit=unit,
            decimals=None if any("e" in own.lower() for own in digits) else decimals,
            groups_thousands=any(thousands in own for own in digits),
            affixes=affixes,
        )


def _unit(parts: re.Match[str]) -> str:
    return re.sub(r"[-+\u2212()\s]", "", parts["head"] + parts["tail"])


def _is_negative(affixes: str) -> bool:
    return "-" in affixes or "\u2212" in affixes or "(" in affixes


def read_numbers(spelling: Numbers, texts: list[str]) -> np.ndarray:
    """Return NaN for a text that is spelt otherwise."""
    thousands, point = spelling["thousands"], spelling["point"]
    group = re.escape(thousands)
    whole = rf"[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d+|(?=\D\d)"
    digits_are = re.compile(rf"({whole})({re.escape(point)}\d*)?([eE][-+]?\d+)?").fullmatch

    def read(text: str) -> float:
        parts = _NUMBER.fullmatch(text)
        if not parts or _unit(parts) not in ("", spelling["unit"]):
            return np.nan
        if not digits_are(digits := parts["digits"].translate(_SEPARATORS)):
            return np.nan
        size = float(digits.replace(thousands, "").replace(point, "."))
        return -size if _is_negative(parts["head"] + parts["tail"]) else size

    return np.array([read(text) for text in texts], dtype=float)


def write_numbers(spelling: Numbers, numbers: np.ndarray) -> list[str]:
    marks = str.maketrans(",.", spelling["thousands"] + spelling["point"])
    form = "," * spelling["groups_thousands"]
    form += "" if spelling["decimals"] is None else f".{spelling['decimals']}f"
    return [
        format(abs(number), form).translate(marks).join(spelling["affixes"][number < 0])
        for number in numbers.tolist()
    ]


def date_spellings(texts: list[str]) -> Iterator[Dates]:
    """Give the ways in which the texts might spell dates, or times of day."""
    dated = [text.strip() for text in texts if re.search(r"\d\W+\w+\W+\d|\w\W\d\d", text)]
    if not dated:
        return
    clock, suffix, example = max(((*_clock_of(text)[1:], text) for text in dated), key=_detail)
    zone = zone_name(_moment("", "0:00" + suffix)) if suffix else None
    for day in DAYS:
        if any(_moment(day, text) for text in (example, *dated[:: 1 + len(dated) // 8])):
            yield Dates(day=day, clock=clock + suffix, zone=zone)


def _detail(found: tuple[str, str, str]) -> int:
    return len(found[0])


def _clock_of(text: str) -> tuple[str, str, str]:
    """Return a date without its zone, the format of its time of day, and its zone as it stands."""
    if not (parts := _CLOCK.fullmatch(text)):
        return text, "", ""
    clock = parts["join"] + ("%I:%M" if parts["half"] else "%H:%M")
    clock += ":%S" * bool(parts["seconds"]) + ".%f" * bool(parts["fraction"])
    clock += parts["half"][:-2] + "%p" if parts["half"] else ""
    local = re.sub(r"(:\d\d\.\d{6})\d+", r"\1", text.removesuffix(parts["zone"] or ""))
    return local, clock, parts["zone"] or ""


def _moment(day: str, text: str) -> datetime | None:
    local, clock, zone = _clock_of(text.strip())
    if zone:
        offset = zone.strip().replace("UTC", "Z")
        local, clock = local + offset + "00" * (len(offset) == 3), clock + "%z"
    try:
        return datetime.strptime(local, day + clock) if local else None
    except ValueError:
        return None


def read_dates(spelling: Dates, texts: list[str]) -> np.ndarray:
    """Return seconds since 1970, and NaN for a text that is spelt otherwise."""
    return np.array([as_number(_moment(spelling["day"], text)) for text in texts], dtype=float)


def write_dates(spelling: Dates, microseconds: np.ndarray) -> list[str]:
    epoch = datetime(1970, 1, 1, tzinfo=UTC).astimezone(zone_named(spelling["zone"] or "UTC"))
    distinct, which = np.unique(microseconds, return_inverse=True)
    form = spelling["day"] + spelling["clock"]
    texts = [(epoch + timedelta(microseconds=since)).strftime(form) for since in distinct.tolist()]
    return [texts[k] for k in which.tolist()]
