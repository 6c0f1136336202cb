"""Frames as the readers of pandas and polars produce them, from files saved apart."""

import datetime as dt
import io
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from spies import SAMPLERS, Spy, explainer, people, person_score

BACKENDS = {name: {"dtype_backend": name} for name in ("numpy_nullable", "pyarrow")} | {"numpy": {}}
N_ROWS = 24


def everything():
    """Return a column of each sort that files hold."""
    rng = np.random.default_rng(0)

    def pick(*cells):
        return [cells[k] for k in rng.permutation(N_ROWS) % len(cells)]

    days = pd.Timestamp("2024-03-20") + pd.to_timedelta(rng.permutation(N_ROWS), "D")
    return pd.DataFrame(
        {
            "x": rng.normal(size=N_ROWS).round(3),
            "count": rng.integers(0, 99, N_ROWS),
            "holed": pd.array(pick(1, 2, 30, None), "Int64"),
            "huge": 2**60 + rng.permutation(N_ROWS) * 1025,
            "ratio": pick(0.5, 2.5, np.inf, -np.inf, np.nan),
            "price": pick(*(Decimal(k) / 4 for k in range(1, 9)), None),
            "flag": pick(True, False),
            "maybe": pick(True, False, None),
            "größe": pd.Categorical(pick("S", "L", None), ["S", "M", "L"], ordered=True),
            "id": [f"n°{k}" for k in range(N_ROWS)],
            "constant": "same",
            "empty": None,
            "stamp": days.where(rng.random(N_ROWS) > 0.2),
            "zoned": days[::-1].tz_localize("Europe/Paris"),
            "day": rng.permutation(days.date),
            "wait": pd.to_timedelta(rng.integers(0, 9999, N_ROWS), "s"),
            "clock": pick(dt.time(9), dt.time(17, 30)),
        }
    )


def saved(X, kind):
    file = io.BytesIO()
    if kind == "excel":  # which has no time zones
        X.drop(columns="zoned").to_excel(file, index=False)
    else:
        getattr(X, f"to_{kind}")(file, index=False)
    file.seek(0)
    return file


def pandas_reader(kind, **options):
    def read(X):
        X = getattr(pd, f"read_{kind}")(saved(X, kind), **options)
        return X.assign(stamp=pd.to_datetime(X["stamp"])) if kind == "csv" else X

    return read


READERS = {
    f"{kind}-{backend}": pandas_reader(kind, **options)
    for kind in ("csv", "excel", "parquet")
    for backend, options in BACKENDS.items()
} | {
    "polars-csv": lambda X: pl.read_csv(saved(X, "csv"), try_parse_dates=True),
    "polars-parquet": lambda X: pl.read_parquet(saved(X, "parquet")),
    "pyarrow-parquet": lambda X: pq.read_table(saved(X, "parquet")),
}


def cells(X, name):
    """Return a column of any frame as plain values, with None for missing ones."""
    listed = X[name].tolist() if isinstance(X, pd.DataFrame) else nw.from_native(X)[name].to_list()
    return [None if pd.isna(cell) else cell for cell in listed]


def dtypes(X):
    return X.dtypes.to_dict() if isinstance(X, pd.DataFrame) else X.schema


def check_cells_arrive_unchanged(train, test, sampler="gaussian"):
    """Complete ``test`` from its first column, and from all but its last; return all calls."""
    spy, names = Spy(), nw.from_native(train).columns
    fitted = explainer(spy, sampler, max_evals=40).fit(train)
    calls = []
    for n_known in (1, len(names) - 1):
        spy.calls.clear()
        fitted.coalition_value(test, names[:n_known])
        del spy.calls[:-1]  # those that check the model, on stored rows or in another time zone
        for call in spy.calls:
            got, given = (
                {*zip(*(cells(X, name) for name in names[:n_known]), strict=True)}
                for X in (call, test)
            )
            assert got == given
        for name in names[n_known:]:
            assert None in cells(train, name) or None not in cells(spy.calls[-1], name), name
        calls += spy.calls
    return calls


@pytest.mark.parametrize("reader", READERS)
def test_every_sort_of_column_reaches_the_model_as_it_was_read(reader):
    X = READERS[reader](everything())
    for call in check_cells_arrive_unchanged(X, X[:4]):
        assert type(call) is type(X)
        assert dtypes(call) == dtypes(X)


@pytest.mark.parametrize("sampler", [name for name in SAMPLERS if name != "gaussian"])
def test_every_sampler_takes_every_sort_of_column(sampler):
    X = READERS["parquet-numpy"](everything())
    for call in check_cells_arrive_unchanged(X, X[:2], sampler):
        assert dtypes(call) == dtypes(X)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("small", ["train", "test"])
def test_a_small_file_whose_dtypes_are_guessed_otherwise_is_not_changed(reader, small):
    X = everything().astype({"größe": object})
    plain = {"x": 2, "holed": 1, "ratio": 3, "maybe": True, "größe": "XL", "empty": "note"}
    blank = dict.fromkeys(["count", "flag", "id", "price", "day", "wait"])
    files = [READERS[reader](X), READERS[reader](X[:3].assign(**plain, **blank))]
    check_cells_arrive_unchanged(*(files if small == "test" else files[::-1]))


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_gives_the_values_of_the_frame_that_was_saved(reader):
    X = people(N_ROWS)[0].assign(stamp=everything()["stamp"].to_numpy(), zoned=0)
    read = READERS[reader](X)
    X = X.iloc[:, : read.shape[1]]
    expected = explainer(person_score).fit(X).transform(X[:3])
    assert_allclose(explainer(person_score).fit(read).transform(read[:3]), expected, atol=1e-12)


@pytest.mark.parametrize("reader", ["parquet-numpy", "parquet-pyarrow", "polars-parquet"])
@pytest.mark.parametrize("name", ["day", "price", "wait", "zoned"])
def test_dates_and_decimals_are_quantities_even_when_they_are_new(reader, name):
    steps = np.arange(200)
    columns = {
        "day": pd.date_range("2024", periods=200).date,
        "price": [Decimal(int(k)) / 4 for k in steps],
        "wait": pd.to_timedelta(steps, "h"),
        "zoned": pd.date_range("2024", periods=200, tz="Asia/Tokyo"),
    }
    X = pd.DataFrame({name: columns[name], "step": steps})
    fitted = explainer(lambda X: np.asarray(X["step"], float)).fit(READERS[reader](X[::2]))
    assert_allclose(fitted.coalition_value(READERS[reader](X[51::100]), [name]), [51, 151])


def pair(train, test, frame=pd.DataFrame):
    """Return two frames with the given middle column."""
    return [
        frame({"a": np.arange(len(c)) % 2, "c": c, "z": np.ones(len(c))}) for c in (train, test)
    ]


DAYS = pd.date_range("2024-01-01", periods=4, unit="s")
FINE = DAYS.as_unit("ns") + pd.Timedelta(1, "ns")
ROWS = {
    "whole floats": ([1, 2, 3], [2.0, 7.0], "int64"),
    "fractions": ([1, 2, 3], [2.5, np.nan], "float64"),
    "integers": ([1.5, 2.5], [2, 700], "float64"),
    "out of range": ([1.5, 2.5, 3.5], [-1e300, np.inf], "float64"),
    "past int8": (np.int8([1, -2, 3]), [300, 1], "int64"),
    "past float32": (np.float32([1, 2, 3]), [1e300, 0.5], "float64"),
    "past int64": ([1, 2, 3], np.uint64([2**63 + 1, 2**63 + 3]), "object"),
    "past exact floats": ([1, 2, 3], [2**53 + 1], "int64"),
    "bits for bools": ([True, False], [0, 1], "bool"),
    "new level": (pd.Categorical(["b", "a"]), pd.Categorical(["c", "a"]), "category"),
    "mixed objects": ([1, "a", 2.5, None], ["a", 7, DAYS[0]], "object"),
    "coarser unit": (FINE, DAYS, "datetime64[ns]"),
    "finer unit": (DAYS, FINE, "datetime64[ns]"),
    "other zone": (DAYS.tz_localize("UTC"), DAYS.tz_localize("Asia/Tokyo"), "datetime64[s, UTC]"),
    "periods": (DAYS.to_period("D"), DAYS.to_period("D") + 2, "period[D]"),
    "bins": (pd.cut([1, 5, 9], [0, 3, 6, 9]), pd.cut([4], [0, 3, 6, 9]), "category"),
    "sparse": (pd.arrays.SparseArray([0, 0, 3]), [0, 9], "Sparse[int64, 0]"),
}


@pytest.mark.parametrize("name", ROWS)
def test_new_cells_get_the_training_dtype_unless_that_would_change_them(name):
    train, test, dtype = ROWS[name]
    for call in check_cells_arrive_unchanged(*pair(train, test)):
        assert str(call["c"].dtype) == dtype


@pytest.mark.parametrize(
    ("train", "test", "dtype"),
    [
        (pl.Series([1, 2, 3]), pl.Series([2.5, None]), pl.Float64),
        (pl.Series([1, -2], dtype=pl.Int8), pl.Series([300], dtype=pl.UInt16), pl.Int64),
        (pl.Series(["a", "b"], dtype=pl.Categorical), pl.Series(["c"]), pl.Categorical),
        (pl.Series(["a"], dtype=pl.Enum(["a"])), pl.Series(["c"], dtype=pl.Enum(["c"])), pl.String),
        (pl.Series(DAYS.date.tolist()), pl.Series([dt.datetime(2024, 1, 1, 9)]), pl.Datetime),
    ],
)
def test_polars_columns_widen_too_and_keep_null_apart_from_nan(train, test, dtype):
    calls = check_cells_arrive_unchanged(*pair(train, test, pl.DataFrame))
    assert all(call["c"].dtype == dtype for call in calls)
    assert calls[-1]["c"].has_nulls() == test.has_nulls()


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_arrays_of_times_may_change_their_unit(unit):
    X = np.datetime64("2024-01-01", "us") + np.arange(20).reshape(10, 2).astype("m8[D]")
    fitted = explainer(lambda X: X[:, 0].view(np.int64) / 86_400e6, "marginal").fit(X)
    assert_allclose(fitted.transform(X[:1].astype(f"M8[{unit}]")), [[-9, 0]], atol=1e-9)


def test_category_codes_keep_their_training_meaning():
    train, test = pair(pd.Categorical(["z", "a"], ["z", "a"]), pd.Categorical(["a", "new", "z"]))
    for call in check_cells_arrive_unchanged(train, test):
        assert call["c"].cat.categories.tolist() == ["z", "a", "new"]


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        ("1.5\n2", "1\n?", "held numbers in fit, but now holds text, such as '\\?'"),
        ("1.5\n2", '3\n"1,5"', "such as '1,5'"),
        ("A1\n007", "007", "held text in fit, but now holds numbers, such as 7"),
        ("True\nFalse", "yes\nno", "now holds text, such as 'yes'"),
    ],
)
@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_column_that_was_read_as_another_sort_is_refused(read_csv, train, test, message):
    train, test = (read_csv(io.StringIO(f"c\n{text}\n")) for text in (train, test))
    with pytest.raises(ValueError, match=f"Column 'c' .*{message}"):
        explainer(Spy()).fit(train).transform(test)


@pytest.mark.parametrize(
    ("test", "sort"),
    [
        (DAYS.astype(str), "text"),
        (DAYS.tz_localize("UTC"), "dates with a time zone"),
        (DAYS - DAYS[0], "durations"),
        ([45292, 45293], "numbers"),
    ],
)
def test_dates_are_not_guessed_from_anything_else(test, sort):
    train, test = pair(DAYS, test)
    with pytest.raises(ValueError, match=f"'c' held dates in fit, but now holds {sort},"):
        explainer(Spy()).fit(train).transform(test)


@pytest.mark.parametrize("spelling", [" São Paulo", "são paulo", "São\xa0Paulo", "Sa\u0303o Paulo"])
def test_a_level_that_is_spelled_otherwise_gets_a_warning(spelling):
    message = r"and fit saw 'S(ã|\\xe3)o Paulo'"
    with pytest.warns(UserWarning, match=message):
        check_cells_arrive_unchanged(*pair(["São Paulo", "Lima"], [spelling]))
    with pytest.warns(UserWarning, match=message):
        explainer(Spy()).fit(pd.DataFrame({"city": [spelling, "São Paulo", "São Paulo", None]}))


@pytest.mark.parametrize("sampler", ["gaussian", "mixture"])
@pytest.mark.filterwarnings("error")
def test_a_new_level_tells_nothing_about_the_other_columns(sampler):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"c": ["low", "high"] * 200, "x": np.tile([0, 10], 200) + rng.normal(size=400)}
    )
    fitted = explainer(lambda X: X["x"], sampler, max_evals=2000).fit(X)
    low, high, new = fitted.coalition_value(X[:3].assign(c=["low", "high", "new"]), ["c"])
    assert low < 2 < 8 < high
    assert abs(new - X["x"].mean()) < 0.5


@pytest.mark.parametrize("sampler", ["gaussian", "mixture"])
def test_thousands_of_levels_keep_what_they_tell_and_identifiers_tell_nothing(sampler):
    rng = np.random.default_rng(0)
    shop = np.arange(8000) % 1000
    X = pd.DataFrame({"id": rng.permutation(8000).astype(str), "shop": shop.astype(str)})
    X["x"] = 10 * (shop % 2) + rng.normal(size=8000)
    fitted = explainer(lambda X: X["x"], sampler).fit(X)
    by_shop, by_id = (fitted.coalition_value(X[:40], [name]) for name in ("shop", "id"))
    assert by_shop[1::2].mean() - by_shop[::2].mean() > 5
    assert by_id.std() < 0.5  # an id that gave its row away would make it 5


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_rows_from_another_library_reach_the_model_in_its_own(convert):
    X = people()[0].reset_index(drop=True)
    spy = Spy(person_score)
    fitted = explainer(spy).fit(X)
    assert_array_equal(fitted.transform(convert(X[:3])), fitted.transform(X[:3]))
    assert all(dtypes(call) == dtypes(X) for call in spy.calls)
