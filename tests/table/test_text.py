"""Text that holds numbers or dates is ordered by them, and is drawn only as training's cells."""

import io
import pickle
from datetime import datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skasv._table import Rows, Table

NUMBERS = np.r_[np.arange(-20, 80) * 123.25, 1234567.5]
SPELLINGS = {
    "plain": "{:.2f}".format,
    "thousands": "{:,.2f}".format,
    "german": lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")),
    "french": lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", "\u202f,")),
    "swiss": lambda x: f"CHF {x:,.2f}".replace(",", "'"),
    "accounts": lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
    "three decimals": "{:.3f}".format,
    "percent": "{:.2f}%".format,
    "unit": "{:.2f}m2".format,
    "abbreviation": "Rs.{:.2f}".format,
    "sentence": "pre-tax (est.): {:.8e} a year".format,
}
FORMATS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%d.%m.%Y %H:%M",
    "%b %d, %Y",
    "%d%b%Y",
    "week of %A, %d %B %Y",
    "%m/%d/%Y %I:%M %p",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y/%m/%d %H:%M:%S UTC",
]
CONTAINERS = {
    "pandas": lambda cells: pd.DataFrame({"x": cells}),
    "objects": lambda cells: pd.DataFrame({"x": cells}, dtype=object),
    "polars": lambda cells: pl.DataFrame({"x": cells}),
    "pyarrow": lambda cells: pa.table({"x": cells}),
    "numpy": lambda cells: np.array(cells, dtype=object)[:, None],
}
frame = CONTAINERS["pandas"]
silent = pytest.mark.filterwarnings("error::UserWarning")


def codes_of(X, trained_on=None):
    return Rows.read(Table.learn(X if trained_on is None else trained_on), X).codes[:, 0]


def drawn(X, codes):
    table = pickle.loads(pickle.dumps(Table.learn(X)))
    rows = Rows.from_codes(table, np.array(codes, dtype=float)[:, None])
    return table.ops.values(rows.columns[0])


@silent
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_number_is_read_whatever_stands_around_it(spell):
    X = frame([*map(spell, NUMBERS), "?"])
    assert_array_equal(codes_of(X), np.r_[NUMBERS, np.nan])
    assert_array_equal(codes_of(frame([spell(-9876.5)]), trained_on=X), [-9876.5])
    assert drawn(X, [-1e9, 130, 1e9]) == [spell(-2465), spell(123.25), spell(1234567.5)]


@silent
@pytest.mark.parametrize("form", FORMATS)
def test_dates_are_read_in_any_format(form):
    moments = pd.date_range("2021-01-01", periods=80, freq="25h" if ":" in form else "D")
    X = frame(moments[:60].strftime(form))
    assert_array_equal(codes_of(frame(moments.strftime(form)), X), moments.as_unit("s").asi8)
    assert list(Table.learn(X).dates) == [0]


@pytest.mark.parametrize("form", ["%Y-%m", "%b %Y", "%m/%Y"])
def test_months_are_read_as_their_first_days(form):
    months = pd.date_range("2019-01-01", periods=40, freq="MS")
    assert_array_equal(codes_of(frame(months.strftime(form))), months.as_unit("s").asi8)


def test_offsets_from_utc_are_taken_off():
    moments = pd.date_range("2021-03-10", periods=40, tz="Europe/Oslo")
    assert_array_equal(codes_of(frame(moments.astype(str))), moments.as_unit("s").asi8)


@pytest.mark.parametrize("container", CONTAINERS)
def test_times_of_day_count_seconds_from_midnight(container):
    clock = [time(hour, 30, 1, 250_000) for hour in range(24)]
    X = CONTAINERS[container](clock)
    assert_array_equal(codes_of(X), 3600 * np.arange(24) + 1801.25)
    assert drawn(X, [-5, 5000, 1e6]) == [clock[0], clock[1], clock[-1]]


DAYS = pd.date_range("2021-01-01", periods=60)


@silent
@pytest.mark.parametrize("form", ["%d %B %Y", "%m/%d/%Y", "%Y-%m-%d 00:00"])
def test_a_date_in_another_spelling_is_the_same_date(form):
    X = frame(DAYS.strftime("%Y-%m-%d"))
    assert_array_equal(codes_of(frame(DAYS.strftime(form)), trained_on=X), codes_of(X))


@pytest.mark.parametrize(
    ("training", "later"),
    [
        (DAYS.strftime("%m/%d/%Y"), ["02/03/2022", "25/03/2022"]),
        (DAYS.strftime("%Y-%m-%d"), ["02/03/2022", "25/03/2022"]),
        ([f"{x:,.2f}" for x in NUMBERS], ["1.250", "17,5"]),
    ],
)
def test_later_rows_that_follow_the_other_convention_are_refused(training, later):
    with pytest.raises(ValueError, match=f"'x' holds '{later[1]}', so it is not spelt as in fit"):
        codes_of(frame(later), trained_on=frame(training))


def test_a_later_date_that_nothing_settles_gets_a_warning():
    with pytest.warns(UserWarning, match="'x' is ambiguous.*2022-02-03, but may mean 2022-03-02"):
        codes_of(frame(["02/03/2022"]), trained_on=frame(DAYS.strftime("%Y-%m-%d")))


AMOUNTS = st.builds(
    str.format,
    st.sampled_from(["{}", "{:.1f}", "{:.2f}", "{:,.2f} kg", " {:.0f}"]),
    st.integers(-40, 40).map(lambda k: k / 2) | st.floats(-1e18, 1e18),
)
COLUMNS = st.one_of(
    st.lists(AMOUNTS, min_size=20, max_size=60),
    st.lists(st.dates().map(str) | st.datetimes().map(str), min_size=20, max_size=40),
    st.lists(st.integers(0, 40).map(lambda k: str(10**18 + k)), min_size=20, max_size=40),
)


@pytest.mark.filterwarnings("ignore:Column")
@settings(max_examples=25, deadline=None)
@given(
    COLUMNS,
    st.lists(st.none() | st.text(max_size=8), max_size=3),
    st.sampled_from(list(CONTAINERS)),
    st.lists(st.floats(), min_size=1),
    st.randoms(use_true_random=False),
)
def test_cells_and_codes_match_one_to_one_in_any_order_of_rows(cells, strays, name, codes, random):
    cells = cells + strays
    X = CONTAINERS[name](cells)
    assert drawn(X, codes_of(X)) == cells
    if not Table.learn(X).n_levels.any():
        assert set(drawn(X, codes)) <= set(cells)
    shuffled = CONTAINERS[name](random.sample(cells, len(cells)))
    assert_array_equal(codes_of(X, trained_on=shuffled), codes_of(X))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "cells",
    [
        [2**62 + k for k in (0, 1, 2, 700)] + [5, 6],
        [Decimal(10**25 + k) for k in range(4)],
        [Decimal("0.1") + k * Decimal("1e-20") for k in range(4)],
    ],
    ids=["integers", "decimal ids", "long fractions"],
)
def test_numbers_that_float64_confuses_keep_their_order_and_their_own_codes(container, cells):
    X = CONTAINERS[container](cells)
    assert_array_equal(np.argsort(codes_of(X)), np.argsort(np.array(cells, dtype=object)))
    assert drawn(X, codes_of(X)) == cells


def test_a_new_cell_never_gets_the_code_of_a_training_cell():
    versions = frame([f"2.{minor}" for minor in range(1, 20) if minor != 10])
    assert codes_of(frame(["2.10"]), trained_on=versions)[0] not in codes_of(versions)
    shops = frame([2**62, 2**61])
    assert codes_of(frame([2**62 + 1]), trained_on=shops)[0] not in codes_of(shops)


def test_any_number_of_stray_cells_keep_their_own_codes():
    cells = [*map(str, NUMBERS.tolist() * 5), *(f"ask {chr(97 + k)}" for k in range(26)), None]
    codes = codes_of(frame(cells))
    assert_array_equal(codes[: len(NUMBERS)], NUMBERS)
    assert drawn(frame(cells), codes) == cells


def test_a_spreadsheets_mixed_cells_keep_their_types():
    assert drawn(frame([*NUMBERS.tolist(), "-"]), [120, np.nan]) == [123.25, "-"]
    X = frame([*(datetime(2021, 1, day) for day in range(1, 29)), "tbc"])
    assert drawn(X, [codes_of(X)[-2] + 86_400]) == [datetime(2021, 1, 28)]


def test_known_cells_reach_the_model_as_they_were_typed():
    X = pd.DataFrame({"x": [*map(str, NUMBERS), "?"], "y": 1.0})
    rows = Rows.read(Table.learn(X), pd.DataFrame({"x": [" 0.0", "+7", "tbc"], "y": 1.0}))
    assert_allclose(rows.codes[:, 0], [0, 7, np.nan], atol=1e-12)
    known = np.broadcast_to([True, False], (3, 1, 1, 2))
    completed = rows.complete(np.arange(3), known, np.ones((3, 1, 1, 2)))
    assert completed.x.tolist() == [" 0.0", "+7", "tbc"]


@silent
@pytest.mark.parametrize(
    "cells",
    [
        [f"{k * 7919**3:x}@example.org" for k in range(50)],
        [f"A{k:05}" for k in range(0, 5000, 100)],
        [str(k % 20) for k in range(400)],
        [f"Store {k % 20}" for k in range(400)],
        [f"{letter}{k / 10}" for letter in "EIJK" for k in range(30)] * 10,
        ["1.5", "2.5", "many"],
        pd.Categorical(NUMBERS.astype(str)),
    ],
    ids=["addresses", "padded", "recurring", "stores", "diagnoses", "few", "category"],
)
def test_labels_stay_levels(cells):
    assert Table.learn(frame(cells)).n_levels.all()


def test_declared_labels_stay_levels():
    assert Table.learn(frame(NUMBERS.astype(str)), np.array([True])).n_levels.all()


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([f"{d:02}/{m:02}/2024" for d in range(1, 6) for m in range(1, 6)], "day and month"),
        ([f"{x:,}" for x in range(900, 1900, 50)], "thousands"),
        ([f"{k}.5" if k % 3 else "box " + "x" * k for k in range(60)], "mixes numbers"),
        ([f"{k}.5 {'kg' if k % 2 else 'lb'}" for k in range(60)], "different units"),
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


@pytest.mark.parametrize("trained", CONTAINERS)
@pytest.mark.parametrize("later", ["pandas", "polars"])
@pytest.mark.parametrize(
    ("training", "numbers", "texts"),
    [
        ([f"{x:.2f}" for x in NUMBERS], [246.5, 7.5, None], ["246.50", "7.5", None]),
        (["1", "2", "3"], [3, 1, 4], ["3", "1", "4"]),
    ],
    ids=["amounts", "ratings"],
)
def test_a_clean_file_gets_the_text_of_a_training_file_with_a_stray_cell(
    trained, later, training, numbers, texts
):
    table = Table.learn(CONTAINERS[trained]([*training, "?"]))
    (column,) = Rows.read(table, CONTAINERS[later](numbers)).columns
    assert table.ops.same_dtype(column, table.columns[0]["support"])
    assert table.ops.values(column) == texts


@pytest.mark.parametrize("spell", [SPELLINGS["swiss"], SPELLINGS["german"]])
def test_numbers_are_refused_where_the_model_may_parse_more_than_digits(spell):
    with pytest.raises(ValueError, match="'x' held text in fit, but now holds numbers"):
        codes_of(frame([1.5]), trained_on=frame([*map(spell, NUMBERS), "?"]))


def test_a_number_that_had_two_spellings_gets_a_warning():
    with pytest.warns(UserWarning, match=r"3\.1 is taken for '3\.1', but may be '3\.10'"):
        codes_of(frame([3.1]), trained_on=frame(["3.1", "3.1", "3.10", "3.2", "?"]))
