import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector


def select(model, **settings):
    return AsymmetricShapleySelector(model, **{"sampler": "gaussian", "random_state": 0} | settings)


def normal(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


def labels(logits):
    return (np.random.default_rng(1).random(len(logits)) < expit(logits)).astype(int)


class Spy(LogisticRegression):
    """Notes the rows of each training, across clones."""

    trainings = None

    def fit(self, X, y):
        Spy.trainings.append(np.array(X))
        return super().fit(X, y)


@pytest.fixture
def trainings(monkeypatch):
    monkeypatch.setattr(Spy, "trainings", [])
    return Spy.trainings


def test_a_redundant_copy_is_skipped_where_shapley_values_keep_it():
    X = normal(1000, 4)
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    y = labels(3 * X[:, 0] + 1.5 * X[:, 2])
    explainer = AsymmetricShapleyExplainer(LogisticRegression(), random_state=0).fit(X, y)
    assert set(np.argsort(explainer.feature_importances_)[-2:]) == {0, 1}
    support = select(LogisticRegression(), sampler="auto").fit(X, y).support_
    assert (support[:2].sum(), *support[2:]) == (1, True, False)


def test_the_curve_of_a_linear_regressor_is_its_closed_form():
    X, slopes = normal(4000, 4), np.array([1.0, 3.0, 0.0, 2.0])
    selector = select(lambda X: X @ slopes).fit(X, X @ slopes)
    assert_array_equal(selector.ranking_, [3, 1, 4, 2])
    left = [np.var(X[:, hidden] @ slopes[hidden]) for hidden in ([0, 1, 3], [0, 3], [0], [], [])]
    assert_allclose(selector.accuracy_curve_, np.negative(left), rtol=0.03, atol=1e-9)
    assert_allclose(selector.feature_importances_, slopes**2, rtol=0.08, atol=1e-9)
    assert_array_equal(selector.support_, slopes > 0)


def test_the_curve_is_the_accuracy_of_retrained_models():
    X = normal(8000, 4) @ np.linalg.cholesky(0.4 + 0.6 * np.eye(4)).T
    y = labels(X @ [2, -1.5, 1, 0])
    model = LogisticRegression().fit(X[:4000], y[:4000])
    selector = select(model).fit(X[4000:], y[4000:])
    for size in range(1, 5):
        kept = X[:, selector.ranking_ <= size]
        chances = LogisticRegression().fit(kept[:4000], y[:4000]).predict_proba(kept[4000:])
        accuracy = chances[np.arange(4000), y[4000:]].mean()
        assert selector.accuracy_curve_[size] == pytest.approx(accuracy, abs=0.01)


def test_a_few_useful_features_are_found_among_many():
    X = normal(400, 16)
    y = X[:, [5, 14, 11]] @ [3, 2, 1]
    selector = select(LinearRegression()).fit(X, y)
    assert_array_equal(selector.ranking_[[5, 14, 11]], [1, 2, 3])
    assert selector.n_features_to_select_ == 3
    assert sorted(selector.ranking_) == list(range(1, 17))


@pytest.mark.parametrize(
    ("ordering", "ranking"),
    [
        (None, [4, 3, 2, 1]),
        ({0: [3]}, [3, 2, 1, 4]),
        ({1: [2], 2: [3]}, [4, 1, 2, 3]),
        ([[0, 1], ...], [2, 1, 4, 3]),
        ("sequential", [1, 2, 3, 4]),
    ],
)
def test_no_feature_comes_ahead_of_its_ancestors(ordering, ranking):
    X = normal(1000, 4)
    y = X @ [1, 2, 3, 4]
    selector = select(LinearRegression().fit(X, y), causal_ordering=ordering).fit(X, y)
    assert_array_equal(selector.ranking_, ranking)


@pytest.mark.parametrize(
    ("settings", "unit", "n_kept"),
    [
        ({}, 1e-4, 3),
        ({}, 1e4, 3),
        ({"tol": 0.15}, 1e4, 2),
        ({"tol": 5}, 1, 1),
        ({"n_features_to_select": 4}, 1, 4),
        ({"n_features_to_select": 0.5}, 1, 2),
        ({"n_features_to_select": 0.01}, 1, 1),
    ],
)
def test_the_cut_follows_the_settings_in_any_unit(settings, n_kept, unit):
    X = normal(400, 4)
    selector = select(LinearRegression(), **settings).fit(X, unit * X @ [3, 2, 1, 0])
    assert selector.get_support(indices=True).tolist() == list(range(n_kept))


def test_auto_keeps_the_fewest_within_tol_of_the_full_accuracy():
    X = normal(600, 4)
    y = labels(X @ [4, 2, 1, 0])
    curve = select(LogisticRegression()).fit(X, y).accuracy_curve_
    for slack, n_kept in ((1.01, 2), (0.99, 3)):
        selector = select(LogisticRegression(), tol=slack * (curve[-1] - curve[2])).fit(X, y)
        assert selector.n_features_to_select_ == n_kept


def test_an_unfitted_model_is_trained_once_and_a_fitted_one_never(trainings):
    X = normal(200, 3)
    y = np.arange(200) % 2
    selector = select(Spy(), validation_fraction=0.4).fit(X, y)
    assert [len(rows) for rows in trainings] == [120]
    assert select(selector.estimator_).fit(X, y).estimator_ is selector.estimator_
    assert len(trainings) == 1


def test_a_model_that_memorises_is_judged_on_held_out_rows():
    X, y = normal(800, 3), labels(np.zeros(800))
    curve = select(DecisionTreeClassifier(random_state=0)).fit(X, y).accuracy_curve_
    assert_allclose(curve, 0.5, atol=0.1)  # on its training rows, the tree would score 1


def test_a_class_with_one_row_is_left_to_the_model():
    X, y = normal(41, 2), np.array(["a", "b"] * 20 + ["rare"])
    assert select(LogisticRegression()).fit(X, y).estimator_.classes_.tolist() == ["a", "b", "rare"]


def test_a_classifier_without_probabilities_is_judged_on_its_decisions():
    X = normal(600, 3)
    selector = select(LinearSVC(), tol=0.02).fit(X, X[:, 1] > 0)
    assert selector.get_support(indices=True).tolist() == [1]
    assert_allclose(selector.accuracy_curve_[[0, -1]], [0.5, 1], atol=0.03)


def mixed_frame():
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=n),
            "colour": pd.Categorical(rng.choice(["red", "blue"], n)),
            "count": pd.array(rng.integers(4, size=n), dtype="Int64"),
            "size": rng.normal(size=n).astype("float32"),
        },
        index=np.arange(n)[::-1] // 2,
    )
    return X, (2 * (X.colour == "red") + X["count"] + X["size"]).to_numpy(dtype=float)


def test_columns_keep_their_dtypes_and_index():
    X, y = mixed_frame()
    labels_in = make_column_selector(dtype_include="category")
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), labels_in), remainder="passthrough"
    )
    selector = select(make_pipeline(encode, LinearRegression())).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["colour", "count", "size"]
    pd.testing.assert_frame_equal(selector.transform(X), X.iloc[:, 1:])
    selector.set_output(transform="pandas")
    pd.testing.assert_frame_equal(selector.transform(X), X.iloc[:, 1:])
    with pytest.raises(ValueError, match="same order"):
        selector.transform(X.iloc[:, ::-1])


def test_polars_columns_keep_their_dtypes_in_either_output():
    X, y = mixed_frame()
    X = pl.from_pandas(X)
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["colour"]), remainder="passthrough"
    )
    selector = select(make_pipeline(encode, LinearRegression())).fit(X, y)
    assert selector.transform(X).equals(X.drop("noise"))
    assert selector.transform(X).schema == X.drop("noise").schema
    as_pandas = selector.set_output(transform="pandas").transform(X)
    assert as_pandas.to_dict("list") == X.drop("noise").to_dict(as_series=False)


def test_a_search_over_sizes_and_orderings_has_a_column_transformer_on_each_side():
    X, y = mixed_frame()

    def regressor(text, numbers):
        steps = (OneHotEncoder(), text), (StandardScaler(), numbers)
        return make_pipeline(make_column_transformer(*steps), LinearRegression())

    selector = select(regressor(["colour"], ["noise", "count", "size"]))
    present = [make_column_selector(names) for names in ("^colour$", "^(noise|count|size)$")]
    pipeline = Pipeline([("select", selector), ("model", regressor(*present))])
    grid = {
        "select__n_features_to_select": [1, 3],
        "select__causal_ordering": [["colour", ...], ["noise", ...]],
    }
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_estimator_["select"].get_support(True).tolist() == [1, 2, 3]
    assert pickle.loads(pickle.dumps(search)).score(X, y) == pytest.approx(1)

    # Plain names serve where their columns are kept.
    by_name = make_pipeline(selector, regressor(["colour"], ["count", "size"]))
    assert by_name.fit(X, y).score(X, y) == pytest.approx(1)


def test_reordered_integer_column_names_are_refused():
    X = pd.DataFrame(normal(100, 3))
    selector = select(LinearRegression()).fit(X, X[0])
    with pytest.raises(ValueError, match="same order"):
        selector.transform(X[[2, 1, 0]])


def test_a_group_is_kept_or_dropped_whole():
    X = pd.DataFrame(normal(4000, 4), columns=list("abcd"))
    selector = select(LinearRegression(), groups={"pair": ["a", "d"]}, n_features_to_select=1)
    selector.fit(X, 3 * X.a + X.c)
    assert_array_equal(selector.ranking_, [1, 3, 2, 1])
    assert list(selector.transform(X)) == ["a", "d"]
    assert_allclose(selector.feature_importances_, [9, 0, 1], rtol=0.2, atol=1e-6)


def test_time_steps_are_selected_with_all_their_channels():
    X = normal(300, 6).reshape(300, 3, 2)
    selector = select(lambda X: X[:, 1].sum(axis=1)).fit(X, X[:, 1].sum(axis=1))
    assert_array_equal(selector.transform(X), X[:, [1]])


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_with_memory_a_grid_search_works_once_per_fold(trainings, tmp_path, container):
    X = normal(300, 4)
    y = labels(4 * X[:, 1] + 4 * X[:, 3])
    steps = [("select", select(Spy(), memory=str(tmp_path))), ("model", LogisticRegression())]
    grid = {"select__n_features_to_select": [1, 2, "auto"], "select__tol": [0.01, 0.02]}
    search = GridSearchCV(Pipeline(steps), grid, cv=3, error_score="raise").fit(container(X), y)
    assert len(trainings) == 3 + 1
    assert search.best_estimator_["select"].get_support(indices=True).tolist() == [1, 3]


def test_memory_notices_every_change_that_matters(tmp_path):
    X = normal(200, 3)

    def first_choice(model, y, **settings):
        return select(model, memory=str(tmp_path), **settings).fit(X, y).ranking_.argmin()

    assert [first_choice(LinearRegression(), X[:, k]) for k in range(2)] == [0, 1]
    assert first_choice(LinearRegression(), X[:, 1], causal_ordering=[2, ...]) == 2
    y = X.sum(axis=1)
    assert [first_choice(LinearRegression().fit(X, X[:, k]), y) for k in range(2)] == [0, 1]
    assert [first_choice(lambda X, k=k: X[:, k], y) for k in range(2)] == [0, 1]


def test_random_labels_score_at_chance_in_cross_validation(trainings):
    X, y = normal(80, 20), np.arange(80) % 2
    pipeline = make_pipeline(select(Spy(), n_features_to_select=5), LogisticRegression())
    folds = [(np.arange(40), np.arange(40, 80)), (np.arange(40, 80), np.arange(40))]
    scores = cross_val_score(pipeline, X, y, cv=folds, error_score="raise")
    assert scores.mean() == pytest.approx(0.5, abs=0.12)
    for rows, (train, _) in zip(trainings, folds, strict=True):
        assert np.isin(rows, X[train]).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_features_to_select": 0}, "integer from 1 to n_features=3"),
        ({"n_features_to_select": 4}, "integer from 1 to n_features=3"),
        ({"n_features_to_select": 1.5}, r"a share in \(0, 1\]"),
        ({"n_features_to_select": "all"}, "must be 'auto'"),
        ({"tol": -1}, "tol must be"),
        ({"validation_fraction": 1}, "validation_fraction must"),
        ({"validation_fraction": 0.01}, "too few rows of each class"),
        ({"causal_ordering": {0: [1], 1: [0]}}, "cycle"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_settings_are_refused_before_training(trainings, settings, message):
    with pytest.raises(ValueError, match=message):
        select(Spy(), **settings).fit(normal(40, 3), np.arange(40) % 2)
    assert not trainings


def test_memory_notices_another_function_inside_a_pipeline(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 2))
    for column in (0, 1):
        pick = FunctionTransformer(lambda X, column=column: X[:, [column]])
        selector = select(make_pipeline(pick, LinearRegression()), memory=str(tmp_path))
        assert selector.fit(X, X.sum(axis=1)).ranking_.argmin() == column
