"""A result holds its own rows and features, and nothing else."""

import pickle
from dataclasses import replace

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skasv import Explanation

NAMES = [f"a patient whose name is secret{k:03}" for k in range(100)]
INCOMES = np.random.default_rng(0).normal(size=100)
TEXT = pd.DataFrame({"name": NAMES, "income": INCOMES})
LEVELS = TEXT.astype({"name": pd.CategoricalDtype(NAMES[::-1], ordered=True)})
TABLES = {
    "pandas text": TEXT,
    "pandas objects": TEXT.astype(object),
    "pandas categories": LEVELS,
    "pandas on arrow": pa.table(LEVELS).to_pandas(types_mapper=pd.ArrowDtype),
    "text index": TEXT.set_index("name", drop=False),
    "category index": LEVELS.set_index("name", drop=False),
    "two-level index": TEXT.set_index(["name", "income"], drop=False),
    "polars text": pl.DataFrame(TEXT),
    "polars categories": pl.DataFrame(TEXT).cast({"name": pl.Categorical}),
    "polars enum": pl.DataFrame(TEXT).cast({"name": pl.Enum(NAMES)}),
    "arrow text": pa.table(TEXT),
    "arrow dictionary": pa.table(LEVELS),
    "arrow batch": pa.record_batch(LEVELS),
    "numpy": TEXT.to_numpy(),
    "lists": TEXT.to_numpy().tolist(),
}


def explained(data, n_features=2, **fields):
    zeros = np.zeros(
        (np.shape(data)[0] if not hasattr(data, "shape") else data.shape[0], n_features)
    )
    names, index = (
        ["name", "income", "c"][:n_features],
        data.index if hasattr(data, "iloc") else None,
    )
    return Explanation(
        zeros, zeros, zeros[:, 0], zeros[:, 0], names, data, zeros, index=index, **fields
    )


def people_in(result):
    saved = pickle.dumps(result)
    incomes = [(x.tobytes() in saved or x.byteswap().tobytes() in saved) for x in INCOMES]
    return [k for k, name in enumerate(NAMES) if name[-9:].encode() in saved], [
        *np.flatnonzero(incomes)
    ]


def cells(table):
    if hasattr(table, "column_names"):
        table = pa.table(table)
    frame = nw.from_native(table, pass_through=True)
    return frame.rows() if isinstance(frame, nw.DataFrame) else list(map(tuple, table))


@pytest.mark.parametrize("kind", TABLES)
def test_a_saved_result_tells_nothing_of_other_rows(kind):
    table = TABLES[kind]
    for result in (explained(table[3:5]), explained(table)[3:5]):
        assert people_in(result) == ([3, 4], [3, 4])
        assert type(result.data) is type(table)
        assert cells(pickle.loads(pickle.dumps(result)).data) == cells(table[3:5])


@pytest.mark.parametrize("kind", [kind for kind in TABLES if "index" not in kind])
def test_picking_features_drops_the_other_columns(kind):
    whole = explained(TABLES[kind])
    assert people_in(whole[3, "income"]) == ([], [3])
    assert people_in(whole[3, ["income", "name"]][:, "name"]) == ([3], [])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_group_keeps_all_its_columns(container):
    whole = explained(container(np.arange(6).reshape(2, 3)), feature_of_column=np.array([0, 1, 0]))
    assert_array_equal(sparse.csr_array(whole[1, "name"].data).toarray(), [[3, 5]])
    assert Explanation.concat(whole).data.shape == (2, 3)
    assert replace(whole, feature_of_column=None)[1, "name"].data is None


def test_later_changes_to_the_table_do_not_reach_the_result():
    table = TEXT.copy()
    result = explained(table)
    table.loc[0, "income"] = 99.0
    assert result.data.equals(TEXT)


@pytest.mark.parametrize("kind", ["pandas categories", "polars enum", "arrow dictionary"])
def test_results_with_different_levels_can_be_joined(kind):
    parts = [explained(TABLES[kind][k : k + 1]) for k in (2, 0, 1)]
    expected = [cells(TABLES[kind])[k] for k in (2, 0, 1)]
    assert cells(Explanation.concat(parts).data) == expected
    assert cells(Explanation.concat(pickle.loads(pickle.dumps(parts))).data) == expected
    if kind == "pandas categories":
        assert list(Explanation.concat(parts).data.name.cat.categories) == NAMES[2::-1]
