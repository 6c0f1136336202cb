"""The model sees the table that it was trained on, with every sampler and entry point."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from spies import ENTRY_POINTS, SAMPLERS, Spy, explainer, people, person_score

from skasv import AsymmetricShapleySelector

# The networks are slow to train. One test of every sort of column has them in the default run.
NETWORKS = ("autoregressive", "vae", "sequence")
every_sampler = pytest.mark.parametrize(
    "sampler",
    [
        pytest.param(name, marks=pytest.mark.study) if name in NETWORKS else name
        for name in SAMPLERS
    ],
)


def pipeline():
    encode = make_column_transformer(
        (OneHotEncoder(), ["city", "member"]), (StandardScaler(), ["income", "visits"])
    )
    return make_pipeline(encode, LogisticRegression())


def nullable(with_missing):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "boolean": pd.array(np.arange(60) % 2 == 0, "boolean"),
            "Int64": pd.array(rng.integers(0, 500, 60), "Int64"),
            "Float64": pd.array(rng.normal(size=60), "Float64"),
            "string": pd.array(rng.choice(["p", "q"], 60), "string"),
            "ordered": pd.Categorical(rng.choice(["lo", "hi"], 60), ["lo", "mid", "hi"], True),
        }
    )
    return X.mask(rng.random(X.shape) < 0.15) if with_missing else X


@every_sampler
def test_a_pipeline_gets_raw_columns_and_each_gets_one_value(sampler):
    X, y = people()
    model = pipeline().fit(X, y)
    spy = Spy(model.predict_proba)
    result = explainer(spy, sampler).fit(X).explain(X[:4])
    for call in spy.calls:
        assert_series_equal(call.dtypes, X.dtypes)
    assert result.feature_names == list(X.columns)
    assert_allclose(result.base_values, model.predict_proba(X)[:, 1].mean())
    assert_allclose(result.base_values + result.values.sum(1), model.predict_proba(X[:4])[:, 1])


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_every_entry_point_keeps_nullable_dtypes(entry):
    X = nullable(with_missing=True)
    spy = Spy(lambda X: 0.2 + 0.5 * X["string"].isin(["p"]).to_numpy(float))
    assert np.isfinite(ENTRY_POINTS[entry](spy, X, np.arange(60) % 2)).all()
    for call in spy.calls:
        assert_series_equal(call.dtypes, X.dtypes)


@every_sampler
def test_cells_are_missing_only_in_columns_where_training_had_them(sampler):
    whole = nullable(False).sample(frac=1, random_state=0, ignore_index=True).add_suffix("!")
    X = whole.join(nullable(True))
    spy = Spy()
    fitted = explainer(spy, sampler).fit(X)
    spy.calls.clear()
    fitted.transform(X.dropna()[:4])
    assert_series_equal(spy.seen().dtypes, X.dtypes)
    assert_series_equal(spy.seen().isna().any(), X.isna().any())
    assert "mid" not in set(spy.seen()["ordered"])


@pytest.mark.parametrize(
    ("sampler", "declared"), [("auto", ["code"]), ("graph", [1]), ("marginal", [False, True])]
)
def test_integer_coded_categories_use_only_codes_that_were_seen(sampler, declared):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=40), "code": rng.choice(np.arange(20) * 50, 40)})
    spy = Spy()
    explainer(spy, sampler, categorical_features=declared).fit(X).transform(X[:3])
    assert spy.seen()["code"].dtype == np.int64
    assert set(spy.seen()["code"]) == set(X["code"])


def test_a_declared_category_is_a_label_and_not_a_quantity():
    code = np.arange(300) % 30
    X = pd.DataFrame({"code": code, "odd": code % 2 + np.random.default_rng(0).normal(0, 0.1, 300)})

    def gap(**settings):
        fitted = explainer(lambda X: X["odd"], **settings).fit(X)
        means = fitted.coalition_value(X[:30], ["code"])
        return means[1::2].mean() - means[::2].mean()

    assert gap(categorical_features=["code"]) > 0.5 > 0.1 > abs(gap())


@every_sampler
def test_being_missing_is_a_value_that_earns_credit(sampler):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=80), "b": rng.normal(size=80)})
    X.loc[::4, "a"] = np.nan
    fitted = explainer(lambda X: X["a"].isna(), sampler, causal_ordering="sequential").fit(X)
    assert_allclose(fitted.transform(X[:2]), [[0.75, 0], [-0.25, 0]], atol=1e-12)


@pytest.mark.parametrize("names", [list("abc"), [2, 0, 1]])
def test_reordered_or_missing_columns_are_refused(names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=names)
    y = X[names[0]] > 0
    selector = AsymmetricShapleySelector(LogisticRegression(), sampler="gaussian").fit(X, y)
    fitted = explainer(LogisticRegression()).fit(X, y)
    calls = [
        selector.transform,
        fitted.transform,
        fitted.explain,
        fitted.score,
        lambda X: fitted.explain_global(X, y),
        lambda X: fitted.coalition_value(X, names[:1]),
        lambda X: fitted.subset_accuracy(X, y, names[:1]),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="same order"):
            call(X[names[::-1]])
        with pytest.raises(ValueError, match=r"missing|expecting 3"):
            call(X[names[:2]])


def test_duplicate_index_labels_survive():
    X, _ = people()
    expected = explainer(person_score).fit(X).transform(X[:5])
    X.index = pd.Index(["b", "a"] * 30, name="who")
    fitted = explainer(person_score).set_output(transform="pandas").fit(X)
    expected = pd.DataFrame(expected, X.index[:5], X.columns)
    assert_frame_equal(fitted.transform(X[:5]), expected, check_column_type=False)
    assert_frame_equal(fitted.explain(X[:5]).to_frame(), expected)


@pytest.mark.parametrize(
    "columns",
    [
        pd.Index([2, 0, 1]),
        pd.Index(["größe", "年齢", "a b"]),
        pd.MultiIndex.from_tuples([("x", "lo"), ("x", "hi"), ("y", "lo")]),
    ],
)
def test_columns_are_found_by_names_of_any_type(columns):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=columns)
    first, second, third = columns
    spy = Spy(lambda X: X[second] * X[third])
    fitted = explainer(spy, "marginal", causal_ordering={third: [second]}).fit(X)
    base, with_third = (X[second] * X[third]).mean(), X[second].mean() * X[third]
    expected = np.c_[0 * X[first], X[second] * X[third] - with_third, with_third - base]
    assert_allclose(fitted.transform(X), expected, atol=1e-12)
    assert_allclose(fitted.coalition_value(X, [third]), with_third)
    assert all(call.columns.equals(columns) for call in spy.calls)


@pytest.mark.parametrize("sampler", ["auto", "marginal"])
def test_polars_in_gives_polars_to_the_model_and_the_values_of_pandas(sampler):
    X, y = people()
    frame = pl.from_pandas(X)
    spy = Spy(pipeline().fit(frame, y).predict_proba)
    values = explainer(spy, sampler).fit(frame).transform(frame[:3])
    assert all(call.schema == frame.schema for call in spy.calls)
    on_pandas = Spy(pipeline().fit(X, y).predict_proba)
    expected = explainer(on_pandas, sampler).fit(X).transform(X[:3])
    assert_allclose(values, expected, atol=1e-12)


@pytest.mark.parametrize("entry", [name for name in ENTRY_POINTS if name != "surrogate"])
def test_every_entry_point_gives_the_same_for_polars(entry):
    X, y = people()
    run = ENTRY_POINTS[entry]
    assert_allclose(run(person_score, pl.from_pandas(X), pl.Series(y)), run(person_score, X, y))


@pytest.mark.parametrize(
    ("sampler", "dtype"),
    [("auto", bool), ("gaussian", float), ("graph", np.uint8), ("marginal", bool)],
)
def test_a_one_hot_group_is_one_feature_with_one_active_column(sampler, dtype):
    X = pd.get_dummies(people()[0], dtype=dtype)
    cities, spy = ["city_Lima", "city_Oslo", "city_Pune"], Spy()
    members = [*cities, "visits"] if dtype is float else cities
    result = explainer(spy, sampler, groups={"city": members}).fit(X).explain(X[:4])
    assert result.feature_names == [name for name in X if name not in members] + ["city"]
    assert (spy.seen()[cities].sum(axis=1) == 1).all()
    assert_series_equal(spy.seen().dtypes, X.dtypes)


def test_a_group_gets_the_values_of_the_column_that_it_encodes():
    X, _ = people()
    dummies, cities = pd.get_dummies(X), ["city_Lima", "city_Oslo", "city_Pune"]

    def model(X):
        return person_score(X.assign(city=np.where(X["city_Lima"], "Lima", "other")))

    exact = {"sampler": "marginal", "max_evals": 2000}
    grouped = explainer(model, groups={"city": cities}, **exact).fit(dummies).explain(dummies[:4])
    plain = explainer(person_score, **exact).fit(X).explain(X[:4])
    assert_frame_equal(grouped.to_frame()[X.columns], plain.to_frame(), atol=1e-12)
    assert_array_equal(grouped.feature_values[:, -1], "city_" + X["city"][:4])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": [["city", "income"]]}, "must be a dict"),
        ({"groups": {"g": []}}, "'g' has no columns"),
        ({"groups": {"g": ["City"]}}, "Did you mean 'city'"),
        ({"groups": {"g": ["city"], "h": [1]}}, "repeats 1, in 'g' and 'h'"),
        ({"groups": {"income": ["city"]}}, "name of another column"),
        ({"groups": {"g": ["city"]}, "causal_ordering": ["city", ...]}, "part of the group 'g'"),
        ({"categorical_features": ["visit"]}, "Did you mean 'visits'"),
        ({"categorical_features": [4]}, "names 4, which is not in X"),
        ({"categorical_features": [True, False]}, "mask of length 2, but X has 4"),
    ],
)
def test_wrong_groups_and_categories_are_refused_before_the_model_runs(settings, message):
    spy = Spy()
    with pytest.raises(ValueError, match=message):
        explainer(spy, **settings).fit(people()[0])
    assert not spy.calls


@every_sampler
@pytest.mark.parametrize("n_rows", [1, 5, 20, 200])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_few_rows_with_constant_and_huge_columns_give_sound_values(sampler, n_rows):
    rng = np.random.default_rng(0)
    X = np.c_[np.full(n_rows, 7.0), 1e12 + rng.normal(size=n_rows), rng.normal(size=n_rows)]
    spy = Spy(lambda X: X[:, 0] + (X[:, 1] - 1e12) + X[:, 2])
    values = explainer(spy, sampler).fit(X).transform(X[:3])
    assert np.isfinite(values).all()
    assert (spy.seen() >= X.min(axis=0)).all()
    assert (spy.seen() <= X.max(axis=0)).all()


@every_sampler
def test_steps_and_channels_keep_their_shape_and_each_step_gets_one_value(sampler):
    X = np.random.default_rng(0).normal(size=(40, 4, 2)).astype(np.float32)
    spy = Spy(lambda X: X[:, 0, 0] * X[:, 0, 1])
    values = explainer(spy, sampler, causal_ordering="sequential").fit(X).transform(X[:3])
    assert {(call.shape[1:], call.dtype.name) for call in spy.calls} == {((4, 2), "float32")}
    product = spy(X).astype(float)
    assert_allclose(values, np.c_[product[:3] - product.mean(), np.zeros((3, 3))], atol=1e-12)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8", "int8[pyarrow]"])
def test_a_drawn_integer_does_not_wrap_around_its_dtype(dtype):
    X = pd.DataFrame({"a": np.arange(100.0), "copy": pd.array(np.arange(100), dtype)})
    fitted = explainer(lambda X: X["copy"].astype(float)).fit(X)
    largest = 255 if dtype == "uint8" else 127
    assert_allclose(fitted.coalition_value(X[:1].assign(a=300.0), ["a"]), largest)


def test_rows_as_lists_keep_numbers_beside_text():
    X, _ = people()
    rows = X.to_numpy().tolist()
    spy = Spy(lambda cells: person_score(dict(zip(X.columns, cells.T, strict=True))))
    values = explainer(spy, "marginal", max_evals=2000).fit(rows).transform(rows[:3])
    expected = explainer(person_score, "marginal", max_evals=2000).fit(X).transform(X[:3])
    assert_allclose(values, expected, atol=1e-12)
    assert {tuple(map(type, row)) for row in spy.seen()} == {(bool, str, float, int)}


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda X: X.iloc[0], ValueError, r"Series.*X\.iloc\[\[i\]\]"),
        (lambda X: pl.from_pandas(X)["income"], ValueError, "Series"),
        (lambda X: X.to_numpy()[0], ValueError, "Reshape your data"),
        (lambda X: X[:0], ValueError, "empty"),
        (lambda X: X.to_dict("list"), TypeError, "is a dict"),
        (lambda X: "people.csv", TypeError, "is a str"),
        (lambda X: pl.from_pandas(X).lazy(), TypeError, "collect"),
        (lambda X: np.ma.masked_equal(np.eye(4), 0), TypeError, "filled"),
        (lambda X: np.zeros((2, 4, 2, 2)), ValueError, "reshape inside the model"),
        (lambda X: X.set_axis(list("aabc"), axis=1), ValueError, r"repeats.*\['a'\]"),
        (lambda X: X.assign(income=1j), ValueError, "Complex.*'income'"),
        (lambda X: X.assign(city=[[1]] * len(X)), TypeError, "'city'.*not a single value"),
    ],
)
def test_what_is_not_a_table_is_refused_with_the_remedy(spoil, error, message):
    X, _ = people()
    with pytest.raises(error, match=message):
        explainer(person_score).fit(spoil(X))
    with pytest.raises(error, match=message):
        explainer(person_score).fit(X).transform(spoil(X))


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        pd.DataFrame,
        pl.DataFrame,
        lambda y: pd.Series(y, index=np.arange(len(y))[::-1]),
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: y.astype(bool),
    ],
)
def test_labels_in_any_container_are_matched_to_rows_by_position(wrap):
    X, y = people(20)
    expected = explainer(person_score).fit(X, y).feature_importances_
    assert_array_equal(explainer(person_score).fit(X, wrap(y)).feature_importances_, expected)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y: y[1:], "60 rows but y has 59"),
        (lambda y: pd.Series(y, dtype="Int64").shift(), "missing values"),
        (lambda y: np.c_[y, y], "1d array"),
        (lambda y: y.astype(str), r"holds '\d', which is not one of the model's classes"),
    ],
)
def test_wrong_labels_are_refused(spoil, message):
    X, y = people()
    with pytest.raises(ValueError, match=message):
        explainer(pipeline().fit(X, y)).fit(X).explain_global(X, spoil(y))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_global_output_settings_change_only_the_container(library):
    X, y = people()
    expected = explainer(person_score, "mixture").fit(X).transform(X[:3])
    with sklearn.config_context(transform_output=library):
        values = explainer(person_score, "mixture").fit(X, y).transform(X[:3])
    assert type(values).__module__.startswith(library)
    assert list(values.columns) == list(X.columns)
    assert_array_equal(values, expected)


def test_repeated_draws_reach_the_model_once_and_still_count():
    X = pd.DataFrame({"a": ["x"] * 30 + ["y"] * 10, "b": [0] * 35 + [1] * 5, "c": [2, 3] * 20})
    model = Spy(lambda X: np.asarray((X["a"] == "y") * X["c"] + X["b"], dtype=float))
    fitted = explainer(model, "marginal", max_evals=1000).fit(X)
    model.calls.clear()
    values = fitted.coalition_value(X[:2], ["c"])
    assert not model.calls[-1].duplicated().any()
    assert len(model.calls[-1]) == 6
    assert_allclose(values, [2 / 4 + 1 / 8, 3 / 4 + 1 / 8])


def test_known_cells_with_the_same_code_are_not_taken_for_repeats():
    X = pd.DataFrame({"name": ["a", "b"] * 10, "n": [0, 0, 1, 1] * 5})
    fitted = explainer(lambda X: X["name"].str.len() + X["n"], "marginal").fit(X)
    unseen = pd.DataFrame({"name": ["long", "longer"], "n": [0, 0]})
    assert_allclose(fitted.coalition_value(unseen, ["name"]), [4.5, 6.5])
