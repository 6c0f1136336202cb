"""``fit_transform`` explains each row with a model that was trained without it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

from skasv import AsymmetricShapleyExplainer
from skasv.samplers import GaussianSampler

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 3)), columns=list("abc"), index=np.arange(60)[::-1])
Y = X.a - X.b**2 + RNG.normal(size=60)
WEIGHTS = RNG.integers(0, 4, size=60).astype(float)
FOLDS = list(KFold(3).split(X))


def explainer(model, **settings):
    defaults = {"sampler": "marginal", "random_state": 0}
    return AsymmetricShapleyExplainer(model, **defaults | settings)


class Recorder(LinearRegression):
    """Notes the first column of each training's rows, across clones."""

    trainings = None

    def fit(self, X, y):
        Recorder.trainings.append(X.a.to_numpy())
        return super().fit(X, y)


@pytest.fixture
def trainings(monkeypatch):
    monkeypatch.setattr(Recorder, "trainings", [])
    return Recorder.trainings


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_each_fold_gets_the_linear_terms_of_its_own_model(weights):
    fitted = explainer(LinearRegression(), cv=iter(FOLDS))
    values = fitted.fit_transform(X, Y, sample_weight=weights)
    centred = (X - np.average(X, axis=0, weights=weights)).to_numpy()
    for training, held_out in FOLDS:
        fold_weights = None if weights is None else weights[training]
        model = LinearRegression().fit(X.iloc[training], Y.iloc[training], fold_weights)
        assert_allclose(values[held_out], centred[held_out] * model.coef_, atol=1e-10)
    whole = LinearRegression().fit(X, Y, weights)
    assert_allclose(fitted.transform(X), centred * whole.coef_, atol=1e-10)


@pytest.mark.parametrize("confounding", [None, True])
def test_a_fold_gets_the_values_of_a_new_explainer_with_the_same_sampler(confounding):
    table = X.assign(a=(X.a > 0).astype(int))  # a flag, whose group means follow the model
    settings = {"causal_ordering": ["a", ...], "max_evals": 100, "confounding": confounding}
    model = DecisionTreeRegressor(max_depth=3, random_state=0)
    fitted = explainer(model, sampler="gaussian", cv=FOLDS, **settings)
    values = fitted.fit_transform(table, Y)
    training, held_out = FOLDS[1]
    model = clone(model).fit(table.iloc[training], Y.iloc[training])
    alone = explainer(model, sampler=fitted.sampler_, **settings).fit(table)
    assert_allclose(values[held_out], alone.transform(table.iloc[held_out]), atol=1e-12)


def test_the_sampler_is_fitted_no_more_often_than_in_fit(monkeypatch):
    sizes, fit = [], GaussianSampler.fit

    def counted(self, X, **hints):
        sizes.append(len(X))
        return fit(self, X, **hints)

    monkeypatch.setattr(GaussianSampler, "fit", counted)
    unfitted = explainer(LinearRegression(), sampler="gaussian", max_evals=50)
    unfitted.fit(X, Y)
    n_in_fit = len(sizes)
    unfitted.fit_transform(X, Y)
    assert len(sizes) == 2 * n_in_fit > 0


def test_the_next_step_does_not_learn_what_the_model_memorised():
    rng = np.random.default_rng(1)
    noise, y = rng.normal(size=(600, 2)), rng.normal(size=600)
    scores = {}
    for cv in (5, None):
        step = explainer(DecisionTreeRegressor(random_state=0), cv=cv)
        pipeline = make_pipeline(step, LinearRegression()).fit(noise[:300], y[:300])
        scores[cv] = r2_score(y[300:], pipeline.predict(noise[300:]))
    assert scores[None] < -0.5  # a copy of the tree, whose R2 is -1
    assert scores[5] > -0.15  # the mean of y, whose R2 is 0


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_of_rows_are_held_out_whole(cv, trainings):
    customer = np.arange(60) % 12
    with config_context(enable_metadata_routing=True):
        step = explainer(Recorder(), cv=cv).set_fit_request(groups=True)
        make_pipeline(step, LinearRegression()).fit(X.assign(a=customer), Y, groups=customer)
    assert [len(rows) for rows in trainings] == [60, 40, 40, 40]
    assert all(set(np.bincount(rows)) == {0, 5} for rows in trainings[1:])


def test_nothing_is_cross_fitted_without_training_on_y(trainings):
    fitted = Recorder().fit(X, Y)
    for step in (explainer(fitted), explainer(Recorder(), cv=None)):
        assert_array_equal(step.fit_transform(X, Y), step.transform(X))
    assert len(trainings) == 2
    clusters = explainer(KMeans(2, random_state=0))
    assert_array_equal(clusters.fit_transform(X, Y > 0), clusters.transform(X))


@pytest.mark.parametrize("model", [LogisticRegression(), XGBClassifier(n_estimators=3, n_jobs=1)])
def test_a_class_that_a_fold_lacks_has_no_values_there(model):
    y = np.where(np.arange(60) < 6, 1, 2 * (X.a > 0))  # class 1 is all in the first fold
    fitted = explainer(model, cv=FOLDS, target=[2, 1]).set_output(transform="pandas")
    values = fitted.fit_transform(X, y)
    assert list(values) == ["a_2", "b_2", "c_2", "a_1", "b_1", "c_1"]
    assert_array_equal(values.index, X.index)
    assert not values.iloc[:20, 3:].any(axis=None)
    assert values.iloc[20:, 3:].any(axis=None)

    two_classes = clone(model).fit(X.iloc[20:], y[20:] == 2)
    chances = two_classes.predict_proba(X)
    gains = (chances - chances.mean(axis=0))[:20]
    assert_allclose(values.iloc[:20, :3].sum(axis=1), gains[:, 1], atol=1e-6)
    of_predicted = explainer(model, cv=FOLDS).fit_transform(X, y)[:20].sum(axis=1)
    assert_allclose(of_predicted, gains[np.arange(20), chances[:20].argmax(axis=1)], atol=1e-6)


def test_a_fold_with_one_class_has_no_values():
    values = explainer(LogisticRegression(), cv=FOLDS).fit_transform(X, np.arange(60) < 6)
    assert not values[:20].any()
    assert values[20:].all()


def test_each_output_of_a_regressor_gets_its_block():
    outcomes = np.c_[Y, X.c]
    values = explainer(LinearRegression(), target=[1, 0], cv=FOLDS).fit_transform(X, outcomes)
    blocks = [explainer(LinearRegression(), cv=FOLDS).fit_transform(X, y) for y in (X.c, Y)]
    assert_allclose(values, np.hstack(blocks), atol=1e-10)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (TimeSeriesSplit(2), "each row exactly once"),
        (ShuffleSplit(2, random_state=0), "each row exactly once"),
        ("five", "cv"),
        (1, "n_splits=1"),
    ],
)
def test_splits_that_do_not_give_each_row_one_value_are_refused(cv, message):
    unfitted = explainer(LinearRegression(), cv=cv)
    with pytest.raises(ValueError, match=message):
        unfitted.fit_transform(X, Y)
    with pytest.raises(NotFittedError):
        unfitted.transform(X)
