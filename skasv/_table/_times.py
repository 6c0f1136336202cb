"""Dates and durations as seconds, and drawn seconds as dates and durations.

Samplers treat a time as a number. A drawn number is rounded to the resolution that training showed,
so a column of whole days, or of 09:30 on the local clock, stays one.
"""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Python's dates span the years 1 to 9999. The margin leaves room for rounding and time zones.
_FIRST = (datetime.min.replace(tzinfo=UTC) - _EPOCH).total_seconds() + 2 * WEEK
_LAST = (datetime.max.replace(tzinfo=UTC) - _EPOCH).total_seconds() - 2 * WEEK


def at_midnight(value: Any) -> Any:
    """Turn a date into a datetime, since Python never calls the two equal."""
    return datetime.combine(value, time()) if type(value) is date else value


def as_seconds(times: Any) -> Any:
    """Return numpy's durations in seconds, and its dates in seconds since 1970."""
    since = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return since / np.timedelta64(1, "s")


def as_number(value: Any) -> Any:
    """Read one cell of an object column; times count seconds, as in a column of their own."""
    value = at_midnight(value)
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return as_seconds(value) if isinstance(value, np.datetime64 | np.timedelta64) else value


def as_cells(times: np.ndarray, zone: str | None) -> list[Any]:
    """Return numpy's times as Python's, which end at microseconds; dates are given in UTC."""
    if times.dtype == "M8[D]":
        return times.tolist()
    cells = times.astype(f"{times.dtype.kind}8[us]").tolist()
    if zone is None:
        return cells
    local = zone_named(zone)
    return [cell and cell.replace(tzinfo=UTC).astimezone(local) for cell in cells]


def cell_like(microseconds: int, example: Any) -> Any:
    """Make a cell of an object column, with the type and time zone of another."""
    since = timedelta(microseconds=microseconds)
    if isinstance(example, np.datetime64 | np.timedelta64):
        return type(example)(microseconds, "us").astype(example.dtype)
    of_pandas: Any = type(example) if hasattr(example, "to_numpy") else lambda cell: cell
    if isinstance(example, timedelta):
        return of_pandas(since)
    moment = _EPOCH + since
    if not isinstance(example, datetime):
        return moment.date()
    moment = moment.astimezone(example.tzinfo) if example.tzinfo else moment.replace(tzinfo=None)
    return of_pandas(moment)


def zone_name(cell: Any) -> str | None:
    """Name a cell's time zone as in "Europe/Oslo", or else by its offset, as in "+02:00"."""
    zone = getattr(cell, "tzinfo", None)
    if zone is None:
        return None
    file = getattr(zone, "_filename", "")  # dateutil keeps no other name
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or file.split("zoneinfo/")[-1]
    if name and not name.startswith("/"):
        return name
    minutes = round(cell.utcoffset().total_seconds() / 60)
    sign = "-" if minutes < 0 else "+"
    return f"{sign}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else "UTC"


def zone_named(name: str) -> tzinfo:
    """Return the time zone that ``zone_name`` gave this name."""
    if offset := re.fullmatch(r"([+-])(\d\d):(\d\d)", name):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-ahead if offset[1] == "-" else ahead)
    return UTC if name == "UTC" else ZoneInfo(name)


def utc_offsets(seconds: np.ndarray, zone: str | None) -> np.ndarray:
    """Return the whole seconds to add to each moment to get the time on a local clock."""
    if zone is None:
        return np.zeros(np.shape(seconds), dtype=np.int64)
    local = zone_named(zone)

    def look_up(moments: np.ndarray) -> np.ndarray:
        clocks = [(_EPOCH + timedelta(seconds=s)).astimezone(local) for s in moments.tolist()]
        return np.array([clock.utcoffset() for clock in clocks], "m8[s]").astype(np.int64)

    moments = np.nan_to_num(np.ravel(seconds)).clip(_FIRST, _LAST)
    # Looking up is slow, so ask about each moment only on the days when the clocks change.
    days, day = np.unique(moments // DAY * DAY, return_inverse=True)
    offsets = look_up(days)[day]
    changes = look_up(days + DAY)[day] != offsets
    offsets[changes] = look_up(moments[changes])
    return offsets.reshape(np.shape(seconds))


def _spacing(ticks: np.ndarray, week: int) -> tuple[int, int]:
    """Return the longest step that divides a week and joins all the ticks, and its phase."""
    in_week = ticks % week
    step = int(np.gcd.reduce(in_week - in_week[0], initial=week))
    return step, int(in_week[0] % step)


@dataclass(frozen=True)
class TimeGrid:
    """The times that a column could hold: ``phase + k * step`` ticks of the unit of ``dtype``.

    The ticks are those of the clocks in ``zone``, so that midnight stays midnight in summer.
    """

    dtype: np.dtype
    step: int
    phase: int
    zone: str | None

    @classmethod
    def learn(cls, times: np.ndarray, zone: str | None) -> Self:
        """Find the coarsest grid through some times, given in UTC and without missing ones."""
        times = times.astype(np.promote_types(times.dtype, f"{times.dtype.kind}8[s]"))
        ticks = times.astype(np.int64)
        second = _ticks_per_second(times.dtype)
        step, phase = _spacing(ticks, WEEK * second)
        on_clock = ticks + utc_offsets(as_seconds(times), zone) * second
        local_step, local_phase = _spacing(on_clock, WEEK * second)
        # Rows from one season fit both grids: then midnight tells which clock they follow.
        local = (local_step, local_phase % (DAY * second) == 0)
        if local_step > HOUR * second and local >= (step, phase % (DAY * second) == 0):
            return cls(times.dtype, local_step, local_phase, zone)
        return cls(times.dtype, step, phase, None)

    def nearest(self, seconds: np.ndarray) -> np.ndarray:
        """Return the closest times on the grid, in UTC, within what the dtype can hold."""
        second = _ticks_per_second(self.dtype)
        reach = 2.0**63 / second - 2 * WEEK
        seconds = seconds.clip(max(_FIRST, -reach), min(_LAST, reach))
        offsets = utc_offsets(seconds, self.zone)
        steps = np.rint(((seconds + offsets) * second - self.phase) / self.step)
        on_clock = steps.astype(np.int64) * self.step + self.phase
        if self.zone is not None:  # the clocks may change between a moment and its rounding
            offsets = utc_offsets(on_clock / second - offsets, self.zone)
        return (on_clock - offsets * second).view(self.dtype)


def _ticks_per_second(dtype: np.dtype) -> int:
    unit, count = np.datetime_data(dtype)
    return int(np.timedelta64(1, "s") // np.timedelta64(count, unit))  # type: ignore[call-overload]
