"""Each feature's share of the fall in a loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    brute_force,
    chain_covariance,
    gaussian_rows,
    layer_edges,
    linear_gaussian_worth,
    marginal_worth,
    valid_orders,
)
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, mean_squared_error

from skasv import AsymmetricShapleyExplainer
from skasv.samplers import GaussianSampler

COVARIANCE = chain_covariance(4, 0.5)
SLOPES = np.array([1.5, 1.0, 0.0, -0.5])
X = gaussian_rows(COVARIANCE, 600)
BACKGROUND = gaussian_rows(COVARIANCE, 200, seed=1)
NOISE, UNIFORM = np.random.default_rng(2).normal(size=600), np.random.default_rng(3).random(600)
OUTCOME = X @ SLOPES + NOISE
LABELS = np.array(["low", "mid", "high"])[np.digitize(OUTCOME, [-1, 1])]


def fit(model, sampler="marginal", rows=BACKGROUND, seed=0, **settings):
    explainer = AsymmetricShapleyExplainer(model, sampler=sampler, random_state=seed, **settings)
    return explainer.fit(rows)


def enumerate_loss(model, loss, rows=X):
    """Return SAGE values over the whole background; ``loss`` takes the mean predictions."""
    worth = marginal_worth(model, rows, BACKGROUND)
    return brute_force(lambda known: -np.mean(loss(worth(known))), valid_orders(4))


@pytest.mark.parametrize("layers", [None, [[2], [0, 1, 3]], [[0], [1], [2], [3]]])
def test_a_regressor_shares_out_squared_error(layers):
    model = LinearRegression().fit(X, OUTCOME)
    worth = linear_gaussian_worth(model.coef_, X, COVARIANCE)
    expected = brute_force(
        lambda known: -mean_squared_error(OUTCOME, worth(known) + model.intercept_),
        valid_orders(4, layer_edges(layers or [])),
    )
    explainer = fit(model, GaussianSampler(), X, causal_ordering=layers)
    found = explainer.explain_global(X, OUTCOME)
    assert found.measure == "squared error reduction"
    assert_allclose(found.values, expected, atol=0.03)
    assert_allclose(found.total, -mean_squared_error(OUTCOME, model.predict(X)))
    assert_allclose(found.baseline, -OUTCOME.var())
    assert_allclose(found.values.sum(), found.total - found.baseline)
    assert_allclose(explainer.subset_accuracy(X, OUTCOME, []), found.baseline)


def test_independent_features_are_worth_their_variance():
    rows = gaussian_rows(np.eye(4), 600)
    explainer = AsymmetricShapleyExplainer(lambda X: X @ SLOPES, sampler="marginal", random_state=0)
    explainer.fit(rows, rows @ SLOPES)
    assert_allclose(explainer.feature_importances_, SLOPES**2, atol=0.03)
    assert explainer.feature_importances_[2] == 0
    assert_allclose(explainer.subset_accuracy(rows, rows @ SLOPES, [1]), -2.5, atol=0.04)


def test_few_draws_do_not_inflate_the_squared_error():
    # Even spacing cannot tame this model, so the mean of 8 draws would add 1/8 of its variance.
    def rough(X):
        return np.sqrt(2) * np.sin(50 * X[:, 1] ** 3)

    y = rough(X)
    exact = -np.mean((y - rough(BACKGROUND).mean()) ** 2)
    assert_allclose(fit(rough).subset_accuracy(X, y, [0]), exact, atol=0.015)


@pytest.mark.parametrize(
    "chance",
    [
        expit,
        lambda z: expit(6 * z),
        lambda z: expit(4 * (z - 3.5)),
        lambda z: expit(4 * (z - 3.5)).round(2),
        lambda z: 1.0 * (z > 0),
    ],
    ids=["gentle", "sharp", "rare class", "rare class, with zeros", "only zeros and ones"],
)
def test_few_draws_bias_the_log_loss_by_less_than_its_error(chance):
    def model(X):
        return chance(X @ SLOPES)

    y = (model(X) > UNIFORM).astype(int)
    expected = enumerate_loss(model, lambda p: -np.log(np.where(y, p, 1 - p).clip(1e-12)))
    runs = [fit(model, seed=seed).explain_global(X, y, "log_loss") for seed in range(4)]
    bias = np.mean([run.values for run in runs], axis=0) - expected
    assert (np.abs(bias) <= runs[0].std_errors.clip(1e-12, 0.01)).all()
    assert runs[0].values[2] == 0


def test_classifier_losses_match_enumeration():
    model = LogisticRegression().fit(X, LABELS)
    rows, y = X[:200], LABELS[:200]
    is_true = y[:, None] == model.classes_
    losses = {
        "log_loss": lambda p: log_loss(y, p),
        "squared_error": lambda p: ((p - is_true) ** 2).sum(axis=1).mean(),
    }
    for name, loss in losses.items():
        found = fit(model).explain_global(rows, y, name)
        assert_allclose(found.values, enumerate_loss(model.predict_proba, loss, rows), atol=0.01)
        assert_allclose(found.total, -loss(model.predict_proba(rows)))
        assert_allclose(found.values.sum(), found.total - found.baseline)


def test_squared_error_of_two_classes_is_the_brier_score():
    y = OUTCOME[:50] > 0
    model = LogisticRegression().fit(X[:50], y)
    found = fit(model).explain_global(X[:50], y, "squared_error")
    assert_allclose(found.total, -brier_score_loss(y, model.predict_proba(X[:50])[:, 1]))


def test_a_function_is_a_loss_for_a_regressor():
    def log_cosh(y_true, y_pred):
        assert y_true.ndim == y_pred.ndim == 1
        return np.log(np.cosh(y_true - y_pred))

    model = LinearRegression().fit(X, OUTCOME)
    found = fit(model).explain_global(X[:200], OUTCOME[:200], log_cosh)
    expected = enumerate_loss(model.predict, lambda p: log_cosh(OUTCOME[:200], p), X[:200])
    assert_allclose(found.values, expected, atol=0.02)


def test_a_function_gets_labels_and_every_class_from_a_classifier():
    model = LogisticRegression().fit(X, LABELS)

    def spherical(y_true, y_pred):
        return -y_pred[y_true[:, None] == model.classes_] / np.linalg.norm(y_pred, axis=1)

    found = fit(model).explain_global(X[:100], LABELS[:100], spherical)
    expected = enumerate_loss(model.predict_proba, lambda p: spherical(LABELS[:100], p), X[:100])
    assert_allclose(found.values, expected, atol=0.005)


def test_target_picks_the_outcome_of_a_regressor():
    both = np.c_[X[:, 2], OUTCOME][:50]
    found, alone = (
        fit(LinearRegression().fit(X[:50], y), "gaussian", target=target).explain_global(X[:50], y)
        for y, target in [(both, 1), (both[:, 1], None)]
    )
    assert_allclose(found.values, alone.values)


@pytest.mark.parametrize("n_features", [1, 2])
def test_the_narrowest_tables_match_the_closed_form(n_features):
    rows, slopes = gaussian_rows(np.eye(n_features), 300), SLOPES[:n_features]
    found = fit(lambda X: X @ slopes, rows=rows).explain_global(rows, rows @ slopes)
    assert_allclose(found.values, slopes**2, atol=0.04)


@pytest.mark.parametrize(("ours", "theirs"), [("log_loss", "cross entropy"), (None, "mse")])
def test_values_agree_with_sage(ours, theirs):
    sage = pytest.importorskip("sage")
    y = (OUTCOME > 0).astype(int) if ours else OUTCOME
    model = (LogisticRegression() if ours else LinearRegression()).fit(X, y)
    imputer = sage.MarginalImputer(model, BACKGROUND[:50])
    estimator = sage.PermutationEstimator(imputer, theirs, random_state=0)
    expected = estimator(X, y, n_permutations=8192, detect_convergence=False, bar=False)
    found = fit(model, rows=BACKGROUND[:50]).explain_global(X, y, ours)
    assert_array_equal(np.abs(found.values - expected.values) < 3 * expected.std, True)


CLASSIFIER = LogisticRegression().fit(X, LABELS)
REGRESSOR = LinearRegression().fit(X, OUTCOME)


@pytest.mark.parametrize(
    ("model", "response", "y", "loss", "message"),
    [
        (REGRESSOR, "auto", OUTCOME, "mse", "loss must be None, 'log_loss'"),
        (REGRESSOR, "auto", OUTCOME, OUTCOME, "loss must be None, 'log_loss'"),
        (REGRESSOR, "auto", OUTCOME, "log_loss", "needs a classifier"),
        (REGRESSOR, "auto", OUTCOME, mean_squared_error, "one finite loss per row"),
        (REGRESSOR, "auto", OUTCOME, lambda y, p: p * np.nan, "not finite"),
        (REGRESSOR, "auto", LABELS, None, "Pass numbers"),
        (REGRESSOR, "auto", OUTCOME + np.inf, None, "finite"),
        (CLASSIFIER, "log_odds", LABELS, "log_loss", "needs probabilities"),
        (CLASSIFIER, "predict", LABELS, "log_loss", "needs probabilities"),
        (CLASSIFIER, "decision_function", LABELS, "squared_error", "needs probabilities"),
        (lambda X: X[:, :2], "auto", np.arange(600) % 2, "log_loss", r"outside \[0, 1\]"),
    ],
)
def test_a_loss_that_does_not_apply_is_refused(model, response, y, loss, message):
    with pytest.raises(ValueError, match=message):
        fit(model, response_method=response).explain_global(X, y, loss)
