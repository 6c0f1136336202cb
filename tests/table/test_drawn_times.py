"""Drawn seconds become the dates and durations that they stand for, and integers never wrap."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from skasv._table import Rows, Table, utc_offsets

OSLO, DAY = ZoneInfo("Europe/Oslo"), 86_400
CONTAINERS = {
    "pandas": lambda cells: pd.DataFrame({"t": cells}),
    "objects": lambda cells: pd.DataFrame({"t": pd.Series(cells, dtype=object)}),
    "pandas on arrow": lambda cells: pa.table({"t": cells}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda cells: pl.DataFrame({"t": cells}),
    "pyarrow": lambda cells: pa.table({"t": cells}),
    "numpy": lambda cells: np.array(cells, dtype=object)[:, None],
}
# The first cell, and the step between neighbours. Python adds on the local clock.
SERIES = {
    "dates": (date(2020, 1, 1), timedelta(1)),
    "mondays": (date(2020, 1, 6), timedelta(7)),
    "mornings": (datetime(2020, 1, 1, 9, 30), timedelta(1)),
    "quarter hours": (datetime(2020, 1, 1), timedelta(minutes=15)),
    "milliseconds": (datetime(2020, 1, 1), timedelta(milliseconds=1)),
    "local midnights": (datetime(2020, 1, 1, tzinfo=OSLO), timedelta(1)),
    "durations": (timedelta(0), timedelta(hours=1)),
}


def completed(table, X, codes):
    """The cells that the model gets for drawn codes, as the table of one column."""
    known = np.zeros((1, 1, 1, 1), dtype=bool)
    return Rows.read(table, X).complete(np.array([0]), known, np.reshape(codes, (1, 1, -1, 1)))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("series", SERIES)
def test_drawn_times_are_rounded_to_the_resolution_of_the_column(container, series):
    make, (first, step) = CONTAINERS[container], SERIES[series]
    X = make([first + k * step for k in (0, 3, 10, 11)] + [None])
    table = Table.learn(X)
    # Between, before and after the training cells, and on the days when Oslo changes its clocks.
    wanted = make([first + k * step for k in (3, 5, -400, 88, 89, 180, 298, 299, 900)] + [None])
    codes = Rows.read(table, wanted).codes
    blur = np.resize([0.4, -0.4], codes.shape) * step.total_seconds()
    for drawn in (codes, codes + blur, codes - blur):
        for found in (completed(table, X, drawn), Rows.from_codes(table, drawn).native()):
            (column,), (right,) = table.ops.split(found), table.ops.split(wanted)
            assert table.ops.same_dtype(column, right)
            assert table.ops.values(column) == table.ops.values(right)
            assert type(table.ops.values(column)[1]) is type(table.ops.values(right)[1])


def test_a_training_cell_comes_back_to_the_nanosecond():
    X = pd.DataFrame({"t": pd.to_datetime(1_700_000_000 * 10**9 + np.array([1, 10**9 + 7]))})
    table = Table.learn(X)
    pd.testing.assert_frame_equal(completed(table, X, Rows.read(table, X).codes), X)


def test_times_beyond_the_dtype_stop_at_its_ends():
    X = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=3, unit="ns")})
    assert completed(Table.learn(X), X, [-1e30, 1e30]).t.dt.year.tolist() == [1677, 2262]


def test_the_table_names_its_dates_and_their_zones():
    days = pd.date_range("2020-01-01", periods=3)
    X = pd.DataFrame({"x": [1.0, 2, 3], "naive": days, "gap": days - days[0]})
    for zone in ("Europe/Oslo", "dateutil/Asia/Tokyo", "-03:30", "UTC"):
        X[zone] = days.tz_localize(zone)
    X["label"] = pd.Categorical(days)
    assert Table.learn(X).dates == {
        1: None,
        3: "Europe/Oslo",
        4: "Asia/Tokyo",
        5: "-03:30",
        6: "UTC",
    }


def test_offsets_are_those_of_pandas():
    seconds = np.arange(1_577_836_800, 1_577_836_800 + 366 * DAY, 1800)
    moments = pd.to_datetime(seconds, unit="s", utc=True)
    right = moments.tz_convert(OSLO).tz_localize(None) - moments.tz_localize(None)
    np.testing.assert_array_equal(utc_offsets(seconds, "Europe/Oslo"), right.total_seconds())


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "uint64"])
@pytest.mark.parametrize("container", ["pandas", "pandas on arrow", "polars", "pyarrow"])
def test_drawn_integers_stop_at_the_ends_of_their_dtype(container, dtype):
    X = CONTAINERS[container](np.array([1, 2, 3], dtype=dtype))
    table, codes = Table.learn(X), np.array([[-1e30], [100.0], [1e30]])
    for found in (completed(table, X, codes), Rows.from_codes(table, codes).native()):
        right = [np.iinfo(dtype).min, 100, np.iinfo(dtype).max]
        assert table.ops.values(table.ops.split(found)[0]) == pytest.approx(right, rel=1e-15)
