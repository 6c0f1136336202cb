"""The selector's ``scoring``, ``cv`` and groups of rows, and the containers that it is given."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
)
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from skasv import AsymmetricShapleySelector
from skasv._fit._splits import hold_out

X = np.random.default_rng(0).normal(size=(400, 3))
NUMBERS = X @ [1, 0, 2] + np.random.default_rng(1).normal(size=400)
CLASSES = np.where(NUMBERS > 0, "yes", "no")


def select(model, **settings):
    return AsymmetricShapleySelector(model, **{"sampler": "gaussian", "random_state": 0} | settings)


class Recorder(LinearRegression):
    """Notes the X and y of each training, across clones."""

    trainings = None

    def fit(self, X, y):
        Recorder.trainings.append((X, y))
        return super().fit(X, y)


@pytest.fixture
def recorder(monkeypatch):
    monkeypatch.setattr(Recorder, "trainings", [])
    return Recorder()


@pytest.mark.parametrize(
    ("model", "y", "scoring"),
    [
        (LogisticRegression(), CLASSES, "roc_auc"),
        (LogisticRegression(), np.digitize(NUMBERS, [-1, 1]), "neg_log_loss"),
        (LinearSVC(), CLASSES, "average_precision"),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.8), CLASSES, "accuracy"),
        (LinearRegression(), NUMBERS, "neg_mean_absolute_error"),
    ],
)
def test_the_curve_is_the_score_of_retrained_models(model, y, scoring):
    y = y == "yes" if scoring == "average_precision" else y
    selector = select(model.fit(X, y), scoring=scoring).fit(X, y)
    scorer = get_scorer(scoring)
    assert selector.ranking_.tolist() == [2, 3, 1]
    assert selector.n_features_to_select_ == 2
    assert selector.accuracy_curve_[-1] == pytest.approx(scorer(model, X, y))
    retrained = scorer(model.fit(X[:, [2]], y), X[:, [2]], y)
    assert selector.accuracy_curve_[1] == pytest.approx(retrained, abs=0.03)


def test_the_scorer_decides_the_order_and_the_cut():
    """The first column matters only in the rows that the scorer cares for."""

    def model(X):
        return np.where(X[:, 1] > 1, X[:, 0], 3 * X[:, 2])

    def scorer(estimator, X, y):
        return -np.mean((estimator.predict(X) - y)[X[:, 1] > 1] ** 2)

    assert select(model).fit(X, model(X)).ranking_[2] == 1
    assert select(model, scoring=scorer).fit(X, model(X)).get_support(True).tolist() == [0, 1]


def test_tol_is_in_the_units_of_the_score():
    curve = select(LinearRegression(), scoring="r2").fit(X, NUMBERS).accuracy_curve_
    for slack, n_kept in ((1.01, 1), (0.99, 2)):
        selector = select(LinearRegression(), scoring="r2", tol=slack * (curve[-1] - curve[1]))
        assert selector.fit(X, NUMBERS).n_features_to_select_ == n_kept


@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(2)])
def test_the_curve_ends_at_the_cross_validated_score(cv, recorder):
    selector = select(recorder, scoring="r2", cv=cv.split(X)).fit(X, NUMBERS)
    splits = list(cv.split(X))
    assert [len(y) for _, y in recorder.trainings] == [len(train) for train, _ in splits]
    scores = [LinearRegression().fit(X[a], NUMBERS[a]).score(X[b], NUMBERS[b]) for a, b in splits]
    assert selector.accuracy_curve_[-1] == pytest.approx(np.mean(scores))
    assert selector.get_support(True).tolist() == [0, 2]


def test_a_class_may_be_missing_from_some_folds():
    y = np.r_[["a"], CLASSES[1:]]
    selector = select(LogisticRegression(), cv=KFold(2)).fit(X, y)
    assert selector.ranking_.tolist() == [2, 3, 1]
    two_classes = select(LogisticRegression(), cv=KFold(2)).fit(X, CLASSES)
    assert_allclose(selector.accuracy_curve_, two_classes.accuracy_curve_, atol=0.02)


def test_a_fitted_model_is_judged_on_the_test_rows_of_cv():
    model = LinearRegression().fit(X[:300], NUMBERS[:300])
    selector = select(model, cv=[(np.arange(300), np.arange(300, 400))]).fit(X, NUMBERS)
    assert selector.estimator_ is model
    assert selector.accuracy_curve_[-1] == pytest.approx(
        -np.mean((model.predict(X[300:]) - NUMBERS[300:]) ** 2)
    )


@pytest.mark.parametrize("named", [True, False], ids=["named", "found"])
@pytest.mark.parametrize("seed", [1, pytest.param(0, marks=pytest.mark.study)])
def test_noise_that_is_fixed_per_customer_is_dropped(seed, named):
    rng, customer = np.random.default_rng(seed), np.repeat(np.arange(200), 6)
    X = np.c_[rng.normal(size=1200), rng.normal(size=200)[customer]]
    y = X[:, 0] + rng.normal(size=200)[customer]
    selector = select(ExtraTreesRegressor(5, random_state=0))
    assert selector.fit(X, y, groups=customer if named else None).support_.tolist() == [True, False]
    assert selector.fit(X, y, groups=np.arange(1200)).support_.all()


def test_a_risk_that_many_rows_share_comes_before_a_few_certain_rows():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(20_000) % 1000 == 0, rng.normal(size=20_000)]

    def risk(X):
        return np.where(X[:, 0] > 0.5, 1.0, 0.03 + 0.025 * np.tanh(3 * X[:, 1]))

    selector = select(risk, categorical_features=[0]).fit(X, rng.random(20_000) < risk(X))
    assert selector.ranking_.tolist() == [2, 1]


@pytest.mark.parametrize("cv", [None, 2, GroupKFold(2)])
def test_a_group_of_rows_is_held_out_whole(cv, recorder):
    customer = np.arange(400) % 40
    table = pd.DataFrame(X).set_axis(customer)
    select(recorder, cv=cv).fit(table, NUMBERS, groups=[f"c{k}" for k in customer])
    for rows, _ in recorder.trainings:
        assert len(rows) < 400
        assert (rows.index.value_counts() == 10).all()


def test_groups_are_routed_through_a_search(recorder):
    customer = np.arange(400) % 40
    with config_context(enable_metadata_routing=True):
        selector = select(recorder).set_fit_request(groups=True)
        pipeline = Pipeline([("select", selector), ("model", LinearRegression())])
        search = GridSearchCV(pipeline, {}, cv=GroupKFold(2), error_score="raise")
        search.fit(pd.DataFrame(X).set_axis(customer), NUMBERS, groups=customer)
    assert [rows.index.nunique() for rows, _ in recorder.trainings] == [15, 15, 30]


def test_memory_notices_the_groups_the_splits_and_the_scorer(recorder, tmp_path):
    groups = np.arange(400) % 40
    for settings, by in 2 * [
        ({}, None),
        ({}, groups),
        ({"cv": 2}, None),
        ({"scoring": "r2"}, None),
    ]:
        select(recorder, memory=str(tmp_path), **settings).fit(X[:, :2], NUMBERS, by)
    assert len(recorder.trainings) == 1 + 1 + 2 + 1


@given(
    sizes=st.lists(st.integers(1, 30), min_size=1, max_size=4),
    repeats=st.integers(1, 3),
    share=st.floats(0.1, 0.5),
)
def test_a_share_of_each_class_is_held_out_in_whole_groups(sizes, repeats, share):
    sizes = np.array([20, *sizes])
    y = np.repeat(np.arange(len(sizes)), sizes * repeats)
    group_of = np.arange(len(y)) // repeats
    train, held = hold_out(y, group_of, True, share, seed=0)
    assert sorted([*train, *held]) == list(range(len(y)))
    assert not set(group_of[train]) & set(group_of[held])
    assert set(y[train]) == set(y)
    assert_allclose(np.bincount(y[held], minlength=len(sizes)) / repeats, share * sizes, atol=2)


@pytest.mark.parametrize("column", [lambda y: y[:, None], pd.DataFrame])
def test_the_model_is_trained_on_y_in_its_own_shape(column, recorder):
    selector = select(recorder).fit(X, column(NUMBERS.astype("float32")))
    ((_, y),) = recorder.trainings
    assert (y.shape, y.dtype) == ((300, 1), "float32")
    assert selector.get_support(True).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("output", "frame"), [("default", pa.Table), ("pandas", pd.DataFrame), ("polars", pl.DataFrame)]
)
def test_an_arrow_table_comes_back_in_the_output_container(output, frame):
    table = pa.table(dict(zip("abc", X.T, strict=True)))
    selector = select(lambda X: X["a"].to_numpy() + 2 * X["c"].to_numpy()).fit(table, NUMBERS)
    with config_context(transform_output=output):
        by_config = selector.transform(table)
    for kept in (by_config, selector.set_output(transform=output).transform(table)):
        assert isinstance(kept, frame)
        assert kept.shape == (400, 2)
        assert_array_equal(kept["c"], X[:, 2])


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({"scoring": "auc"}, None, "not a valid scoring"),
        ({"scoring": ["r2"]}, None, "the name of one scorer"),
        ({"scoring": roc_auc_score}, None, "make_scorer"),
        ({"cv": []}, None, "one or more splits"),
        ({"cv": GroupKFold(2)}, None, "'groups' parameter"),
        ({}, np.arange(3), "one label for each of the 400 rows"),
        ({}, {"pair": [0, 1]}, "Columns that belong together"),
        ({}, [None] + [1] * 399, "missing values"),
        ({}, np.arange(400) % 3, "too few groups"),
    ],
)
def test_bad_settings_are_refused_before_training(settings, groups, message, recorder):
    with pytest.raises(ValueError, match=message):
        select(recorder, **settings).fit(X, NUMBERS, groups)
    assert not recorder.trainings


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        (lambda model, X, y: np.nan, "one finite number"),
        (lambda model, X, y: model.predict(X[:5]).mean(), "Predict on all of X"),
    ],
)
def test_a_scorer_that_cannot_be_served_is_refused(scorer, message):
    with pytest.raises(ValueError, match=message):
        select(LinearRegression(), scoring=scorer).fit(X, NUMBERS)


def test_a_model_that_does_no_better_than_a_constant_gives_a_warning():
    noise = np.random.default_rng(2).normal(size=400)
    with pytest.warns(UserWarning, match="no better than none"):
        select(ExtraTreesRegressor(1, random_state=0)).fit(X, noise)


def test_a_scoring_that_no_feature_improves_gives_a_warning():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = rng.random(2000) < 0.02 + 0.02 * (X[:, 0] > 0)
    selector = AsymmetricShapleySelector(LogisticRegression(), scoring="accuracy", random_state=0)
    with pytest.warns(UserWarning, match="no better than none"):
        selector.fit(X, y)
