"""Bound methods, and models whose responses go by other names than scikit-learn's."""

import pickle
from functools import partial

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.duration.hazard_regression import PHReg

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("abc"))
GRADES = np.digitize(X.a + X.b, [-0.7, 0.7]) + 1
CATBOOST = {"iterations": 5, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def fit(model, y=None, **settings):
    return AsymmetricShapleyExplainer(model, sampler="marginal", **settings).fit(X, y)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function", "predict"])
def test_a_bound_method_is_its_model_with_that_response(method):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, GRADES)
    settings = {"target": 1, "random_state": 0}
    bound = fit(getattr(model, method), GRADES, **settings)
    plain = fit(model, GRADES, response_method=method, **settings)
    assert (bound.model_path_, bound.response_method_) == (plain.model_path_, method)
    assert_array_equal(bound.feature_importances_, plain.feature_importances_)
    for explainer in (bound, pickle.loads(pickle.dumps(bound)), clone(bound).fit(X)):
        assert_array_equal(explainer.transform(X[:4]), plain.transform(X[:4]))


def test_the_trees_behind_a_bound_method_are_read():
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, X.a), 3)
    assert fit(booster.predict).model_path_ == "trees"


def test_any_other_method_of_a_classifier_has_its_classes():
    model = LogisticRegression().fit(X, GRADES)
    logs = fit(model.predict_log_proba, target=1).explain(X[:4]).predictions
    assert_allclose(logs, model.predict_log_proba(X[:4])[:, 0])
    chances = fit(partial(model.predict_proba), target=3).explain(X[:4]).predictions
    assert_allclose(chances, model.predict_proba(X[:4])[:, 2])


def test_a_method_of_a_regressor_with_several_outputs_needs_a_target():
    with pytest.raises(ValueError, match=r"2 outputs.*`target`"):
        fit(Ridge().fit(X, X[["a", "b"]]).predict)


def test_the_selector_reads_a_bound_method_as_its_model():
    model = LogisticRegression().fit(X, np.where(X.b > 0, "yes", "no"))
    selector = AsymmetricShapleySelector(model.predict_proba, sampler="marginal", scoring="roc_auc")
    assert selector.fit(X, model.predict(X)).support_.tolist() == [False, True, False]


@pytest.mark.parametrize(("loss", "y"), [("MultiClass", GRADES), ("Logloss", GRADES > 1)])
def test_a_native_catboost_classifier_is_explained_by_its_probabilities(loss, y):
    model = catboost.train(catboost.Pool(X, 1 * y), {"loss_function": loss, **CATBOOST})
    chances = model.predict(X, prediction_type="Probability")
    of_true_class = chances[(1 * y)[:, None] == model.classes_]
    assert fit(model).explain_global(X, 1 * y).total == pytest.approx(of_true_class.mean())
    raw = fit(model.predict, target=model.classes_[-1]).explain(X[:4]).predictions
    assert_allclose(raw, model.predict(X[:4]).reshape(4, -1)[:, -1])


def test_a_sum_of_catboost_models_is_explained():
    part = catboost.CatBoostRegressor(**CATBOOST).fit(X, X.a)
    model = catboost.sum_models([part, part], weights=[0.5, 0.5])
    assert_allclose(fit(model, X.a).explain(X[:4]).predictions, part.predict(X[:4]))


@pytest.mark.parametrize("method", ["predict_proba", "predict"])
@pytest.mark.parametrize(
    "model",
    [MultiOutputClassifier(LogisticRegression()), RandomForestClassifier(3, random_state=0)],
)
def test_a_position_picks_one_label_of_a_multioutput_classifier(model, method):
    labels = (X > 0).to_numpy() + np.array([0, 1, 5])  # each has its own pair of classes
    model = clone(model).fit(X, labels)
    expected = model.predict_proba(X)[1][:, 1]
    if method == "predict":
        expected = 1.0 * (model.predict(X)[:, 1] == 2)
    fitted = fit(getattr(model, method), target=1)
    assert_allclose(fitted.explain(X[:9]).predictions, expected[:9])
    brier = np.mean((expected - (labels[:, 1] == 2)) ** 2)
    assert fitted.explain_global(X, labels).total == pytest.approx(-brier)


def test_a_chain_of_classifiers_is_cross_fitted_label_by_label():
    labels = (X > 0).to_numpy(dtype=int)
    chain = ClassifierChain(LogisticRegression())
    values = AsymmetricShapleyExplainer(chain, sampler="marginal", target=2, cv=2)
    assert np.corrcoef(values.fit_transform(X, labels)[:, 2], X.c)[0, 1] > 0.9


def test_labels_of_more_than_two_classes_are_refused_with_a_remedy():
    model = MultiOutputClassifier(LogisticRegression()).fit(X, np.c_[GRADES, GRADES > 1])
    with pytest.raises(ValueError, match="explain one at a time"):
        fit(model, target=0)


def test_a_cox_model_of_statsmodels_is_explained_by_its_log_hazard_ratio():
    days = np.random.default_rng(1).exponential(np.exp(-X.a))
    model = PHReg(days, X).fit()
    assert_allclose(fit(model, days).transform(X[:4]), (X[:4] - X.mean()) * model.params)


def test_only_a_distribution_is_called_classes():
    def horizons(X):
        return 1 - np.exp(-np.outer(np.exp(X.a), [1, 2, 3]))

    assert fit(horizons, target="all").explain(X[:2]).settings["targets"] == "outputs"
    assert (
        "targets"
        not in fit(lambda X: horizons(X) / horizons(X).sum(axis=1)[:, None]).explain(X[:2]).settings
    )
