"""Picking rows and features, joining batches and the long frame."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from spies import explainer, people, person_score

from skasv import Explanation

ARRAYS = ("values", "std_errors", "uncertainty", "base_values", "predictions", "feature_values")


def make(n_rows=6, classes=None, **changes):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, 3) + (() if classes is None else (len(classes),)))
    data = pd.DataFrame(rng.normal(size=(n_rows, 3)), np.arange(n_rows)[::-1], list("abc"))
    base = rng.normal(size=values.sum(axis=1).shape)
    fields = {
        "values": values,
        "std_errors": rng.random(values.shape),
        "uncertainty": 1 + rng.random(values.shape),
        "base_values": base,
        "predictions": base + values.sum(axis=1),
        "feature_names": list("abc"),
        "data": data,
        "feature_values": data.to_numpy(),
        "targets": np.arange(n_rows) % 2 if classes is None else np.array(classes),
        "index": data.index,
    }
    return Explanation(**fields | changes)


@pytest.mark.parametrize("classes", [None, list("uvwxyz")])  # as many classes as rows
@pytest.mark.parametrize(
    ("key", "rows"),
    [
        (-1, [5]),
        (slice(1, None, 2), [1, 3, 5]),
        ([4, 0, 4], [4, 0, 4]),
        (np.arange(6) > 3, [4, 5]),
        (make().data.a > -9, range(6)),
        ([], []),
    ],
)
def test_rows_are_picked_from_every_field(key, rows, classes):
    whole, rows = make(classes=classes), list(rows)
    part = whole[key]
    assert type(part) is Explanation
    for name in ARRAYS:
        assert_array_equal(getattr(part, name), getattr(whole, name)[rows])
    assert_array_equal(part.targets, classes or whole.targets[rows])
    assert part.index.equals(whole.index[rows])
    assert part.data.equals(whole.data.iloc[rows])
    assert f"{len(rows)} row" in repr(part)


@pytest.mark.parametrize("key", [["c", "a"], [2, "a"], slice(None, None, -2), pd.Index(["c", "a"])])
def test_features_are_picked_and_the_rest_is_accounted_for(key):
    whole = make()
    part = whole[[1, 2], key]
    assert part.feature_names == ["c", "a"]
    assert_array_equal(part.uncertainty, whole.uncertainty[1:3, ::-2])
    assert_array_equal(part.predictions, whole.predictions[1:3])
    assert part[:, "a"].n_omitted == 2
    (line,) = [line for line in repr(part).splitlines() if line.startswith("1 other feature")]
    assert_allclose(np.array(line.split()[3:], float), whole.values[1:3, 1], atol=0.05)


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (6, IndexError, "position 6, among 6 rows"),
        ([True], IndexError, "length 1"),
        ("a", TypeError, "second place"),
        (slice("a", "b"), TypeError, "by position"),
        (0.5, TypeError, "by position"),
        ((0, 0, 0), IndexError, "for_target"),
        ((0, "bb"), ValueError, "nearest name is 'b'"),
        ((0, ["a", 0]), ValueError, "none twice"),
        (make().data.sort_index().a > 0, IndexError, "another order"),
    ],
)
def test_wrong_keys_are_refused(key, error, message):
    with pytest.raises(error, match=message):
        make()[key]


def test_an_integer_is_a_name_where_the_columns_are_named_by_integers():
    years = make(data=make().data.set_axis([2, 0, 2020], axis=1), feature_names=["2", "0", "2020"])
    assert years[:, 2].feature_names == ["2"]
    assert years[:, np.array([2020, 0])][:, 0].feature_names == ["0"]
    assert years[:, 1:].feature_names == ["0", "2020"]
    with pytest.raises(ValueError, match="a name here, and no position"):
        years[:, [1]]
    in_order = make(data=make().data.set_axis(range(3), axis=1), feature_names=list("012"))
    assert in_order[:, -1].feature_names == ["2"]


def test_layers_are_kept_only_while_they_add_up():
    layered = make(layer_of_feature=np.array([0, 1, 1]))
    assert_array_equal(layered[2, ::-1].layer_of_feature, [1, 1, 0])
    assert_array_equal(Explanation.concat(layered).layer_of_feature, [0, 1, 1])
    assert layered[:, :2].layer_of_feature is None
    assert Explanation.concat([layered, make()]).layer_of_feature is None


def test_iteration_gives_rows_and_numpy_gets_the_values():
    assert [len(row) for row in make()] == [1] * 6
    assert_array_equal(np.asarray(make()), make().values)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 6), max_size=3), st.sampled_from([None, ["x", "y"]]))
def test_concat_undoes_any_split(cuts, classes):
    whole, ends = make(classes=classes), [0, *sorted(cuts), 6]
    joined = Explanation.concat(whole[ends[k] : ends[k + 1]] for k in range(len(ends) - 1))
    for name in (*ARRAYS, "targets", "index", "data"):
        assert_array_equal(getattr(joined, name), getattr(whole, name))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_batches_join_to_the_explanation_of_all_rows(library):
    X, _ = people()
    if library != "pandas":
        X = pytest.importorskip("pyarrow").table(X.reset_index(drop=True))
        X = pytest.importorskip("polars").from_arrow(X) if library == "polars" else X
    fitted = explainer(person_score, sampler="marginal").fit(X[:30])
    joined = Explanation.concat([fitted.explain(X[:2]), fitted.explain(X[2:5])])
    assert_allclose(joined.values, fitted.transform(X[:5]), atol=1e-12)
    assert joined[1:4].data.equals(X[1:4])


def test_concat_refuses_values_on_different_scales():
    parts = [make(settings={"output": name}) for name in ("predict_proba", "log_odds")]
    with pytest.raises(ValueError, match="different outputs"):
        Explanation.concat(parts)


def test_a_mask_with_missing_entries_is_refused_with_the_remedy():
    with pytest.raises(TypeError, match="fill_null"):
        make()[pl.Series([True, None, False, True, True, False])]


def test_concat_keeps_every_caveat_and_setting():
    one = make(settings={"sampler": "a", "tol": "1"}, caveats=["First."])
    two = make(settings={"sampler": "b", "tol": "1"}, caveats=["Second.", "First."], index=None)
    joined = Explanation.concat([one, two])
    assert joined.settings == {"sampler": "a / b", "tol": "1"}
    assert joined.caveats == ["First.", "Second."]
    assert joined.index is None


@pytest.mark.parametrize(
    ("parts", "error", "message"),
    [
        ([], TypeError, "one or more"),
        ([make(), np.ones(3)], TypeError, "explain"),
        ([make(), make()[:, ::-1]], ValueError, "Part 1 has other features"),
        ([make(classes=[0, 1]), make(classes=[1, 0])], ValueError, "other classes"),
        ([make(), make(targets=None)], ValueError, "other classes"),
    ],
)
def test_concat_refuses_parts_that_do_not_match(parts, error, message):
    with pytest.raises(error, match=message):
        Explanation.concat(parts)


@pytest.mark.parametrize("classes", [None, ["x", "y"]])
def test_each_line_of_the_long_frame_describes_one_value(classes):
    whole = make(classes=classes)
    frame = whole.to_frame(long=True)
    assert len(frame.drop_duplicates(["row", "target", "feature"])) == whole.values.size
    for line in frame.itertuples():
        one = whole[whole.index.get_loc(line.row), line.feature].for_target(line.target)
        found = line.value, line.std_error, line.uncertainty, line.base_value, line.prediction
        assert [*found, line.feature_value] == [getattr(one, name).item() for name in ARRAYS]


def test_long_frame_takes_any_index():
    index = pd.MultiIndex.from_product([["p", "q"], [1, 2, 3]])
    assert make(index=index).to_frame(long=True).row[3] == ("p", 2)
    assert list(make(index=None, targets=None).to_frame(long=True).iloc[3][:2]) == [1, "a"]
