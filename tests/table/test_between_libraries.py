"""Rows from any frame library reach the model as its own would, and are stored in none."""

import io
import pickle
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from spies import Spy, explainer, people, person_score

from skasv._table import Rows, Table

OSLO = ZoneInfo("Europe/Oslo")
LEVELS = pa.dictionary(pa.int32(), pa.string())
# For each Arrow type: some cells, and the dtype in which pandas can hold them beside missing ones.
SORTS = {
    pa.float64(): ([0.5, -1.25, 1e300, np.inf], "float64"),
    pa.float32(): ([0.5, 2.0], "Float32"),
    pa.int8(): ([-128, 0, 7], "Int8"),
    pa.int32(): ([1, 5, 2**31 - 1], "float64"),
    pa.int64(): ([2**53 + 5, 2**53 + 1, -(2**63), 3], "Int64"),
    pa.uint64(): ([2**64 - 1, 2**63 + 1, 0], "UInt64"),
    pa.bool_(): ([True, False], "boolean"),
    pa.string(): (["a", "", "nan", "None"], object),
    pa.large_string(): (["é", "b"], "string"),
    LEVELS: (["Lima", "Oslo", "Pune"], "category"),
    pa.date32(): ([date(2020, 1, 1), date(1900, 5, 5)], object),
    pa.timestamp("us"): ([datetime(2020, 1, 1), datetime(2021, 1, 1, 0, 0, 0, 1)], "M8[us]"),
    pa.timestamp("ms", "Europe/Oslo"): (
        [datetime(2020, 1, 1, tzinfo=OSLO), datetime(2020, 7, 1, tzinfo=OSLO)],
        "datetime64[ms, Europe/Oslo]",
    ),
    pa.duration("us"): ([timedelta(1), timedelta(microseconds=-5)], "m8[us]"),
    pa.decimal128(6, 2): ([Decimal("1.10"), Decimal("-20.25")], object),
    pa.time64("us"): ([time(9), time(17, 30)], object),
}


def as_pandas(table):
    pairs = zip(table.schema, table.columns, strict=True)
    return pd.DataFrame(
        {f.name: pd.Series(c.to_pylist(), dtype=SORTS[f.type][1]) for f, c in pairs}
    )


LIBRARIES = {
    "pandas": as_pandas,
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "pyarrow": lambda table: table,
    "record batch": lambda table: table.to_batches()[0],
}


def cells(column):
    """Return cells as their own library shows them, so that a null is not a NaN."""
    listed = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    return [repr(cell) for cell in listed]


def layout(X):
    return type(X), X.dtypes.to_dict() if isinstance(X, pd.DataFrame) else X.schema


def reader(X):
    """A model that tells any two cells apart."""
    marks = [[sum(cell.encode()) % 97 for cell in cells(X[name])] for name in "abc"]
    return np.prod(marks[:2], axis=0) + marks[2]


@st.composite
def tables(draw):
    columns = {}
    for name in "abc":
        dtype = draw(st.sampled_from(list(SORTS)))
        pool = [*SORTS[dtype][0], None]
        some = draw(st.lists(st.sampled_from(pool), min_size=5, max_size=5))
        columns[name] = pa.array([*some, pool[0]], dtype)
    return pa.table(columns)


@pytest.mark.parametrize("trained", LIBRARIES)
def test_rows_from_any_library_get_the_same_predictions_and_values(trained):
    @settings(max_examples=5, deadline=None)
    @given(tables())
    def check(table):
        X, spy = LIBRARIES[trained](table), Spy(reader)
        fitted = explainer(spy, "marginal").fit(X)
        expected = fitted.explain(X[:3])
        assert_array_equal(expected.predictions, reader(X[:3]))
        assert_allclose(expected.base_values, reader(X).mean())
        for convert in LIBRARIES.values():
            found = fitted.explain(convert(table[:3]))
            assert_array_equal(found.predictions, expected.predictions)
            assert_array_equal(found.values, expected.values)
        assert all(layout(call) == layout(X) for call in spy.calls)

    check()


@pytest.mark.parametrize("trained", LIBRARIES)
@pytest.mark.parametrize("n_rows", [1, 5], ids=["only missing", "all"])
def test_every_sort_of_cell_arrives_exactly(trained, n_rows):
    for dtype, (pool, _) in SORTS.items():
        table = pa.table({"a": pa.array([None, *pool], dtype)})
        X = LIBRARIES[trained](table)
        learned = Table.learn(X)
        for name, convert in LIBRARIES.items():
            found = Rows.read(learned, convert(table[:n_rows])).native()
            assert layout(found) == layout(X), (dtype, name)
            assert cells(found["a"]) == cells(X[:n_rows]["a"]), (dtype, name)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("dtype", ["int8", "int64"])
def test_a_null_that_training_lacked_does_not_round_its_neighbours(make, dtype):
    table = Table.learn(make({"a": np.array([1, 2], dtype)}))
    given = {"a": [2**53 + 1, None]}
    for X in (pd.DataFrame(given, dtype="Int64"), pl.DataFrame(given), pa.table(given)):
        assert table.ops.values(Rows.read(table, X).columns[0]) == given["a"]


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("mark", [None, np.nan])
def test_a_missing_float_from_pandas_is_marked_as_in_training(make, mark):
    table = Table.learn(make({"a": [1.5, mark]}))
    assert cells(Rows.read(table, pd.DataFrame({"a": [np.nan]})).native()["a"]) == [repr(mark)]
    for other in (pl.DataFrame, pa.table):
        found = Rows.read(table, other({"a": [np.nan, None]})).native()
        assert cells(found["a"]) == ["nan", "None"]


@pytest.mark.parametrize(
    "X",
    [
        pl.DataFrame({"a": [1.5, None, np.nan, 4.0]}),
        pa.table({"a": pa.array([1.5, None, np.nan, 4.0], pa.float32())}),
        pd.DataFrame({"a": ["x", None, np.nan, "y"]}, dtype=object),
    ],
    ids=["polars", "pyarrow", "objects"],
)
def test_null_and_nan_keep_their_own_codes(X):
    table = Table.learn(X)
    assert cells(Rows.from_codes(table, Rows.read(table, X).codes).native()["a"]) == cells(X["a"])


@pytest.mark.parametrize("sampler", ["auto", "marginal"])
def test_null_and_nan_are_each_drawn_at_their_own_rate(sampler):
    rng = np.random.default_rng(0)
    sort = rng.permutation(np.repeat([0, 1, 2], [60, 180, 360]))
    x = pa.array(np.where(sort == 1, np.nan, rng.normal(size=600)), mask=sort == 0)
    X = pa.table({"unread": rng.normal(size=600), "x": x})

    def model(X):
        return np.column_stack([X["x"].is_null(), X["x"].is_nan().fill_null(False)]) @ [4.0, 1.0]

    fitted = explainer(model, sampler, max_evals=4000).fit(X)
    # Drawing only nulls would give 1.6, and only NaN 0.4.
    assert fitted.coalition_value(X[:20], ["unread"]).mean() == pytest.approx(0.7, abs=0.15)


def test_arrow_categories_keep_their_training_codes_across_chunks():
    chunks = [pa.array(part).dictionary_encode("encode") for part in (["z", None], ["a", "z"])]
    table = Table.learn(pa.table({"a": pa.chunked_array(chunks)}))
    found = Rows.read(table, pa.table({"a": pa.array(["new", "a", None], LEVELS)})).native()["a"]
    assert found.to_pylist() == ["new", "a", None]
    assert found.chunk(0).dictionary.drop_null().to_pylist() == ["z", "a", "new"]


DAYS = pd.date_range("2024-03-30", periods=3, unit="ns")
UNUSUAL = {
    "Int128": pl.Series([2**100 + 1, 5, None], dtype=pl.Int128),
    "small Int128": pl.Series([1, 5, None], dtype=pl.Int128),
    "Enum": pl.Series(["b", "a", None], dtype=pl.Enum(["c", "b", "a"])),
    "Binary": pl.Series([b"a", b"\xff", None]),
    "Null": pl.Series([None] * 3),
    "nanoseconds": pl.Series([1, 2 * 10**18 + 1, None]).cast(pl.Datetime("ns")),
    "string_view": pa.array(["a", "long enough to need a buffer", None], pa.string_view()),
    "binary_view": pa.array([b"a", b"b", None], pa.binary_view()),
    "halffloat": pa.array(np.float16([1, 2.5, np.nan])),
    "date64": pa.array([date(2020, 1, 1), date(2020, 1, 5), None], pa.date64()),
    "fixed binary": pa.array([b"ab", b"cd", None], pa.binary(2)),
    "null": pa.nulls(3),
    "ordered": pd.Series(pd.Categorical(["S", "L", None], ["S", "M", "L"], ordered=True)),
    "bins": pd.Series(pd.cut([1, 5, np.nan], [0.0, 3.0, 6.0])),
    "intervals": pd.Series(pd.interval_range(0, 3)),
    "periods": pd.Series(DAYS.to_period("D")).shift(),
    "dated levels": pd.Series(DAYS.tz_localize(OSLO), dtype="category"),
    "dateutil": pd.Series(DAYS.tz_localize("dateutil/Asia/Tokyo")),
    "sparse": pd.Series(pd.arrays.SparseArray([0, 0, 3])),
    "text": pd.Series(["a", "b", None]),
    "scalars": pd.Series([DAYS[0], pd.Timedelta(1), pd.NA], dtype=object),
    "stamps": pd.Series([DAYS[0], DAYS[1], pd.NaT], dtype=object),
}


def frame_of(column):
    make = {pl.Series: pl.DataFrame, pd.Series: pd.DataFrame}.get(type(column), pa.table)
    return make({"a": column, "b": [1.0, 2.0, 4.0], "c": [0, 0, 1]})


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_dtypes_are_explained(name):
    X, spy = frame_of(UNUSUAL[name]), Spy(reader)
    result = explainer(spy, "marginal").fit(X).explain(X)
    assert_array_equal(result.predictions, reader(X))
    assert_allclose(result.base_values, reader(X).mean())
    explainer(spy).fit(X).transform(X)
    assert all(layout(call) == layout(X) for call in spy.calls)


class WithoutFrames(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.split(".")[0] not in ("pandas", "polars", "pyarrow", "narwhals", "skasv")
        return super().find_class(module, name)


def test_a_stored_table_names_no_frame_library_and_comes_back_the_same():
    columns = [
        pa.table({"a": pa.array([None, *pool], dtype)}) for dtype, (pool, _) in SORTS.items()
    ]
    frames = [convert(column) for column in columns for convert in LIBRARIES.values()]
    for X in frames + [frame_of(column) for column in UNUSUAL.values()]:
        table = Table.learn(X)
        restored = Table(**WithoutFrames(io.BytesIO(pickle.dumps(table.state))).load())
        codes = Rows.read(table, X).codes
        assert_array_equal(Rows.read(restored, X).codes, codes)
        found = Rows.from_codes(restored, codes).native()
        assert layout(found) == layout(X)
        assert cells(found["a"]) == cells(X["a"])


@pytest.mark.filterwarnings("error:X (has|does not have valid) feature names")
def test_a_record_batch_goes_wherever_a_table_does():
    X, y = people()
    table = pa.table(X.reset_index(drop=True))
    (batch,), spy = table.to_batches(), Spy(person_score)
    expected = explainer(Spy(person_score)).fit(table, y).explain(table[:3])
    found = explainer(spy).fit(batch, y).explain(batch[:3])
    assert_array_equal(found.values, expected.values)
    assert repr(found[1:]) == repr(expected[1:])
    assert {type(call) for call in spy.calls} == {pa.RecordBatch}
