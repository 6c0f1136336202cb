"""Completed rows, against a cell-by-cell construction."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from skasv._table import Rows, Table

TRAIN = pd.DataFrame({"city": ["a", "b", None], "n": np.int8([0, 1, 2]), "x": [0.5, np.nan, 1.5]})
NEW = pd.DataFrame({"city": ["new", "newer", "a"], "n": [0, 300, 1], "x": [np.nan, 0.5, 9.0]})


@settings(max_examples=30, deadline=None)
@given(st.integers(0, 999), st.permutations(range(4)), st.booleans())
def test_each_distinct_completion_is_built_once_from_draws_of_any_strides(seed, axes, new):
    rng, table, X = np.random.default_rng(seed), Table.learn(TRAIN), NEW if new else TRAIN
    rows, index = Rows.read(table, X), rng.integers(3, size=4)
    known, donors = rng.random((4, 3, 1, 3)) < 0.5, rng.integers(3, size=(4, 3, 5, 3))
    draws = Rows.read(table, TRAIN).codes[donors, np.arange(3)]
    draws = draws.transpose(axes).copy().transpose(np.argsort(axes))
    source = np.where(known, index[:, None, None, None], 3 + donors).reshape(-1, 3)
    both = pd.concat([rows.native(), TRAIN], ignore_index=True)
    right = pd.DataFrame({name: both[name].array[source[:, k]] for k, name in enumerate(X)})

    assert_frame_equal(rows.complete(index, known, draws), right)
    distinct, place = rows.complete_distinct(index, known, draws)
    assert_frame_equal(distinct.iloc[place].reset_index(drop=True), right)
    if not new:
        assert len(distinct) == len(right.assign(row=index.repeat(15)).drop_duplicates())


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("cells", "codes", "right"),
    [
        ([Decimal("1.25"), Decimal("3.50")], [1.25, 2.004, -7.777], ["1.25", "2.00", "-7.78"]),
        ([2**60 + 1, 3], [2**60, 40.4, 2**62], [2**60 + 1, 3, 2**60 + 1]),
    ],
)
def test_a_drawn_decimal_may_be_new_but_a_huge_integer_may_not(make, cells, codes, right):
    table = Table.learn(make({"a": cells}))
    (found,) = Rows.from_codes(table, np.array(codes, float)[:, None]).columns
    assert list(map(str, table.ops.values(found))) == list(map(str, right))


def test_a_drawn_decimal_stays_within_the_digits_of_its_dtype():
    table = Table.learn(pa.table({"a": pa.array([Decimal("1.25")], pa.decimal128(3, 2))}))
    (found,) = Rows.from_codes(table, np.array([[1e9], [-np.pi]])).columns
    assert found.to_pylist() == [Decimal("9.99"), Decimal("-3.14")]
