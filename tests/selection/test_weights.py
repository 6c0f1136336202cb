"""Weights describe the population, in global values and in the selector."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import brute_force, marginal_worth, valid_orders
from scipy.special import expit
from sklearn import config_context
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import mean_absolute_error, roc_auc_score
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector


def survey(n_rows):
    """A survey with many rural rows, where only column 0 varies. In town, only column 1 does."""
    rng = np.random.default_rng(0)
    is_rural = np.arange(n_rows) % 4 > 0
    X = rng.normal(size=(n_rows, 2)) * np.c_[is_rural, ~is_rural]
    return X, np.where(is_rural, 1.0, 12.0)  # towns hold 80% of the people


def total(X):
    return X.sum(axis=1)


def select(model, **settings):
    defaults = {"sampler": "gaussian", "n_features_to_select": 1, "random_state": 0}
    return AsymmetricShapleySelector(model, **defaults | settings)


def test_global_values_are_those_of_the_repeated_rows():
    def chance(X):
        return expit(3 * total(X))

    X, _ = survey(6)
    y, counts = total(X) > 0, np.array([4, 1, 0, 2, 1, 3])
    repeated = X.repeat(counts, axis=0)
    worth = marginal_worth(chance, repeated, repeated)

    def accuracy(known):
        return np.where(y.repeat(counts), worth(known), 1 - worth(known)).mean()

    fitted = AsymmetricShapleyExplainer(chance, sampler="marginal").fit(X, y, counts)
    result = fitted.explain_global(X, y, sample_weight=1e300 * counts)
    assert_allclose(result.values, brute_force(accuracy, valid_orders(2)))
    assert_allclose(fitted.feature_importances_, result.values)
    assert_allclose(
        [result.baseline, result.total], [accuracy(np.array([k, k]) > 0) for k in (0, 1)]
    )
    assert_allclose(fitted.subset_accuracy(X, y, [1], counts), accuracy(np.array([False, True])))


def test_a_few_heavy_rows_have_the_error_of_those_rows_alone():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = LogisticRegression().fit(X, total(X) > 0)
    fitted = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X[:4])
    weighted = fitted.explain_global(X, total(X) > 0, sample_weight=1e-9 + (np.arange(200) < 40))
    alone = fitted.explain_global(X[:40], total(X[:40]) > 0)
    assert_allclose(weighted.std_errors, alone.std_errors, rtol=0.02)  # Bessel's factors differ


@pytest.mark.parametrize("n_rows", [400, 12_000], ids=["all rows", "a sample"])
def test_the_selector_serves_the_weighted_population(n_rows):
    X, weights = survey(n_rows)
    assert select(total).fit(X, total(X)).support_.tolist() == [True, False]
    selector = select(total, sampler="marginal").fit(X, total(X), sample_weight=weights)
    assert selector.support_.tolist() == [False, True]
    variances = np.cov(X.T, aweights=weights, ddof=0).diagonal()
    assert_allclose(selector.feature_importances_, variances, atol=0.04)


@pytest.mark.parametrize("scoring", ["neg_mean_absolute_error", "roc_auc"])
def test_a_scorer_gets_the_weights(scoring):
    X, weights = survey(400)
    y = total(X) + np.random.default_rng(1).normal(size=400) / 3
    if scoring == "roc_auc":
        y = y > 0
        model = LogisticRegression().fit(X, y)
        expected = roc_auc_score(y, model.decision_function(X), sample_weight=weights)
    else:
        model = LinearRegression().fit(X, y)
        expected = -mean_absolute_error(y, model.predict(X), sample_weight=weights)
    selector = select(model, scoring=scoring).fit(X, y, sample_weight=weights)
    assert selector.accuracy_curve_[-1] == pytest.approx(expected)
    assert selector.support_.tolist() == [False, True]


def test_a_scorer_that_cannot_take_weights_is_refused():
    X, weights = survey(40)
    with pytest.raises(ValueError, match="With sample_weight, scoring must"):
        select(total, scoring=lambda model, X, y: 0.0).fit(X, total(X), sample_weight=weights)


def test_rows_without_weight_neither_train_the_model_nor_judge_it():
    X = np.random.default_rng(0).normal(size=(200, 2))
    counts = np.arange(200) % 2
    y = np.where(counts, X[:, 0], 9 * X[:, 1])
    selector = select(LinearRegression(), sampler="auto").fit(X, y, sample_weight=counts)
    assert_allclose(selector.estimator_.coef_, [1, 0], atol=1e-10)
    assert selector.accuracy_curve_[-1] == pytest.approx(0)


def test_weights_are_routed_to_the_selector():
    X, weights = survey(400)
    with config_context(enable_metadata_routing=True):
        last = LinearRegression().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(
            select(total).set_fit_request(sample_weight=True),
            last.set_score_request(sample_weight=True),
        )
        params = {"sample_weight": weights}
        runs = cross_validate(pipeline, X, total(X), cv=2, params=params, return_estimator=True)
    assert [run[0].support_.tolist() for run in runs["estimator"]] == [[False, True]] * 2
