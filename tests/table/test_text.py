"""Text that spells numbers or dates is learned as those, and the model still gets text."""

import io
import pickle
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skasv._table import Rows, Table

NUMBERS = np.r_[np.arange(-20, 80) * 123.25, 1234567.5]
SPELLINGS = {
    "plain": "{:.2f}".format,
    "thousands": "{:,.2f}".format,
    "german": lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")),
    "french": lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", " ,")),
    "swiss": lambda x: f"{x:,.2f}".replace(",", "'"),
    "accounts": lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
    "percent": "{:.2f}%".format,
    "unit": "{:.2f} kg".format,
}
FORMATS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%d.%m.%Y %H:%M",
    "%b %d, %Y",
    "%m/%d/%Y %I:%M %p",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M:%S+00:00",
]


def codes_of(X):
    return Rows.read(Table.learn(X), X).codes[:, 0]


def drawn(X, codes):
    table = pickle.loads(pickle.dumps(Table.learn(X)))
    rows = Rows.from_codes(table, np.array(codes, dtype=float)[:, None])
    return table.ops.values(rows.columns[0])


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_numbers_are_read_and_written_as_the_column_spells_them(spell):
    X = pd.DataFrame({"x": [*map(spell, NUMBERS), "?"]})
    assert_array_equal(codes_of(X), np.r_[NUMBERS, np.nan])
    new = [-9876.5, 0.75, 7654321.25]
    assert [cell.replace(" ", " ") for cell in drawn(X, new)] == [
        spell(x).replace(" ", " ") for x in new
    ]


@pytest.mark.parametrize("form", FORMATS)
def test_dates_are_read_and_written_as_the_column_spells_them(form):
    moments = pd.date_range("2021-01-01", periods=80, freq="25h" if ":" in form else "D")
    X, seconds = pd.DataFrame({"x": moments[:60].strftime(form)}), moments.as_unit("s").asi8
    assert_array_equal(codes_of(X), seconds[:60])
    assert drawn(X, seconds[55:] + 100) == list(moments[55:].strftime(form))
    assert list(Table.learn(X).dates) == [0]


def test_offsets_from_utc_are_taken_off():
    moments = pd.date_range("2021-03-10", periods=40, tz="Europe/Oslo")
    X = pd.DataFrame({"x": moments.astype(str)})
    assert_array_equal(codes_of(X), moments.as_unit("s").asi8)
    assert pd.Timestamp(drawn(X, [codes_of(X)[0] - 86_400])[0]) == moments[0] - pd.Timedelta("1D")


@pytest.mark.parametrize(
    "container",
    [
        pd.DataFrame,
        lambda cells: pd.DataFrame(cells, dtype=object),
        pl.DataFrame,
        pa.table,
        lambda cells: np.array(cells["x"], dtype=object)[:, None],
    ],
)
def test_each_mark_is_a_code_of_its_own(container):
    X = container({"x": [*map(str, NUMBERS), "?", "?", "n/a", None]})
    codes = codes_of(X)[-3:]
    assert len(np.unique(codes)) == 3
    assert drawn(X, [*codes, 1.5]) == ["?", "n/a", None, "1.50"]


def test_text_of_a_fixed_width_is_not_cut_short():
    assert drawn(np.arange(20, 60).astype("U2")[:, None], [1234]) == ["1234"]


def test_a_spreadsheets_mixed_cells_keep_their_types():
    assert drawn(pd.DataFrame({"x": [*NUMBERS.tolist(), "-"]}), [1.5, np.nan]) == [1.5, "-"]
    days = [datetime(2021, 1, day) for day in range(1, 29)]
    X = pd.DataFrame({"x": [*days, "tbc"]})
    assert drawn(X, [codes_of(X)[-2] + 86_400]) == [datetime(2021, 1, 29)]


def test_known_cells_reach_the_model_as_they_were_typed():
    X = pd.DataFrame({"x": [*map(str, NUMBERS), "?"], "y": 1.0})
    rows = Rows.read(Table.learn(X), pd.DataFrame({"x": [" 0.0", "+7", "tbc"], "y": 1.0}))
    assert_allclose(rows.codes[:, 0], [0, 7, np.nan])
    known = np.broadcast_to([True, False], (3, 1, 1, 2))
    completed = rows.complete(np.arange(3), known, np.ones((3, 1, 1, 2)))
    assert completed.x.tolist() == [" 0.0", "+7", "tbc"]


@pytest.mark.parametrize(
    "cells",
    [
        [f"A{k}" for k in range(50)],
        [f"{k:05}" for k in range(0, 5000, 100)],
        [str(k % 20) for k in range(400)],
        ["1.5", "2.5", "many"],
        pd.Categorical(NUMBERS.astype(str)),
    ],
    ids=["names", "postcodes", "repeated codes", "few", "category"],
)
def test_labels_stay_levels(cells):
    assert Table.learn(pd.DataFrame({"x": cells})).n_levels.all()


def test_declared_labels_stay_levels():
    assert Table.learn(pd.DataFrame({"x": NUMBERS.astype(str)}), np.array([True])).n_levels.all()


def test_digits_that_repeat_are_never_drawn_as_a_new_one():
    X = pd.DataFrame({"x": [*(str(k % 40 * 10) for k in range(200)), "?"]})
    assert drawn(X, [12, 9999]) == ["10", "390"]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([f"{d:02}/{m:02}/2024" for d in range(1, 6) for m in range(1, 6)], "day and month"),
        ([f"{x:,}" for x in range(900, 1900, 50)], "thousands"),
        ([f"{k}.5" if k % 3 else f"box {k}" for k in range(60)], "mixes numbers"),
        ([x if x < 1000 else x / 1000 for x in range(701, 1400, 20)], "marks thousands"),
    ],
)
def test_a_doubtful_reading_names_the_column(cells, words):
    with pytest.warns(UserWarning, match=f"Column 'paid' .*{words}"):
        Table.learn(pd.DataFrame({"paid": cells}))


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_file_with_stray_cells_has_the_codes_of_the_parsed_one(read_csv):
    clean = pd.DataFrame({"pay": NUMBERS, "day": pd.date_range("2020-01-01", periods=101)})
    clean.loc[5, ["pay", "day"]] = np.nan, pd.NaT
    X = read_csv(io.StringIO(clean.to_csv(index=False, na_rep="?", date_format="%d.%m.%Y")))
    assert_array_equal(
        Rows.read(Table.learn(X), X).codes, Rows.read(Table.learn(clean), clean).codes
    )
