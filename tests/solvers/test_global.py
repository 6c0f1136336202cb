"""Global values and subset accuracies (Eq. 5, 6 and 31 to 34)."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import (
    Spy,
    brute_force,
    chain_covariance,
    gaussian_mean,
    gaussian_rows,
    layer_edges,
    marginal_worth,
    valid_orders,
)
from scipy.special import ndtr
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression

from skasv import AsymmetricShapleyExplainer
from skasv.samplers import GaussianSampler

COVARIANCE = chain_covariance(4, 0.6)
SLOPES = np.array([0.5, 1.0, 0.0, -1.0])
X = gaussian_rows(COVARIANCE, 1000)
UNIFORM = np.random.default_rng(1).random(len(X))


def probit(X):
    return ndtr(X @ SLOPES - 0.5)


Y = (probit(X) > UNIFORM).astype(int)
COPIES = np.tile(X, (16, 1)), np.tile(Y, 16)  # each gets its own noise, so the mean has less


def true_accuracy(known):
    """A_f(S) in closed form: a probit stays a probit when Gaussian inputs are averaged out."""
    if not known.any():  # the base value is the mean on the training rows
        return np.where(Y, probit(X).mean(), 1 - probit(X).mean()).mean()
    left = COVARIANCE - gaussian_mean(COVARIANCE, known, COVARIANCE)
    centre = gaussian_mean(X, known, COVARIANCE) @ SLOPES - 0.5
    chance = ndtr(centre / np.sqrt(1 + SLOPES @ left @ SLOPES))
    return np.where(Y, chance, 1 - chance).mean()


@pytest.fixture(scope="module")
def gaussian():
    return GaussianSampler(random_state=0).fit(gaussian_rows(COVARIANCE, 20_000))


def explainer(sampler, ordering=None, model=probit, **settings):
    return AsymmetricShapleyExplainer(
        model,
        causal_ordering=ordering,
        sampler=sampler,
        surrogate=False,
        random_state=0,
        **settings,
    )


@pytest.mark.parametrize("layers", [None, [[3], [0, 1]], [[2], [1], [0], [3]]])
def test_global_values_match_the_closed_form(gaussian, layers):
    expected = brute_force(true_accuracy, valid_orders(4, layer_edges(layers or [])))
    fitted = explainer(gaussian, layers).fit(*COPIES)
    assert_allclose(fitted.explain_global(*COPIES).values, expected, atol=0.002)
    assert_allclose(fitted.feature_importances_, expected, atol=0.002)


@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
def test_global_values_sum_to_the_gain_in_accuracy(sampler):
    labels = np.array(["a", "b", "c"])[Y + (X[:, 0] > 0.5)]
    model = LogisticRegression().fit(X, labels)
    is_true = labels[800:, None] == model.classes_
    accuracy = (model.predict_proba(X[800:]) * is_true).sum(axis=1).mean()
    guessing = model.predict_proba(X[:800]).mean(axis=0) @ is_true.mean(axis=0)

    found = explainer(sampler, [0, ...], model).fit(X[:800]).explain_global(X[800:], labels[800:])
    assert found.measure == "accuracy"
    assert_allclose([found.total, found.baseline], [accuracy, guessing])
    assert_allclose(found.values.sum(), accuracy - guessing)  # Eq. 6


@pytest.mark.parametrize("features", [[], [2], [0, 3], [0, 1, 2, 3]])
def test_subset_accuracy_matches_the_closed_form(gaussian, features):
    found = explainer(gaussian).fit(X).subset_accuracy(X, Y, features)
    assert isinstance(found, float)
    assert_allclose(found, true_accuracy(np.isin(range(4), features)), atol=0.001)


def test_a_layer_is_worth_the_accuracy_that_it_adds(gaussian):
    fitted = explainer(gaussian, [[0, 3], ...]).fit(X)
    values = fitted.explain_global(X, Y).values
    none, first, both = (fitted.subset_accuracy(X, Y, S) for S in [[], [0, 3], range(4)])
    assert_allclose(values[[0, 3]].sum(), first - none, atol=0.002)  # Eq. 31
    assert_allclose(values[[1, 2]].sum(), both - first, atol=0.002)  # Eq. 32


def test_sequential_values_telescope(gaussian):
    fitted = explainer(gaussian, "sequential").fit(X)
    values = fitted.explain_global(X, Y).values
    curve = np.array([fitted.subset_accuracy(X, Y, range(t)) for t in range(5)])
    assert_allclose(values, np.diff(curve), atol=0.002)  # Eq. 33
    assert_allclose(values.cumsum(), curve[1:] - curve[0], atol=0.002)  # Eq. 34


def test_global_values_are_the_mean_of_local_ones_and_cost_far_less(gaussian):
    model = Spy(probit)
    fitted = explainer(gaussian, [1, ...], model).fit(X)
    model.n_evals = 0
    found, cost = fitted.explain_global(X[:100], Y[:100]), model.n_evals
    local = fitted.explain(X[:100], Y[:100]).values
    assert (np.abs(found.values - local.mean(axis=0)) < found.std_errors).all()
    assert_allclose(found.std_errors, local.std(axis=0) / 10, rtol=0.1, atol=0.001)
    assert model.n_evals > 20 * cost


@pytest.mark.parametrize(("n_background", "atol"), [(5, 1e-12), (200, 0.003)])
def test_marginal_global_values_match_enumeration(n_background, atol):
    worth = marginal_worth(probit, X, X[:n_background])
    expected = brute_force(lambda S: np.mean((2 * Y - 1) * worth(S)), valid_orders(4))
    rows = (X, Y) if n_background == 5 else COPIES  # few rows leave room to enumerate
    found = explainer("marginal").fit(X[:n_background]).explain_global(*rows)
    assert_allclose(found.values, expected, atol=atol)
    assert abs(found.values[2]) < 1e-15


def test_repeated_rows_do_not_repeat_their_noise(gaussian):
    fitted = explainer(gaussian).fit(X)
    precise = fitted.set_params(max_evals=100_000).explain(X[:1], [1]).values[0]
    found = fitted.explain_global(np.repeat(X[:1], 2000, axis=0), np.ones(2000, dtype=int))
    assert_allclose(found.values, precise, atol=0.002)


def test_importances_need_labels_and_honour_weights():
    weights = np.array([3, 0, 1, 2, 1, 4])
    rows, labels = np.repeat(X[:6], weights, axis=0), np.repeat(Y[:6], weights)
    fitted = explainer("marginal").fit(X[:6], Y[:6], sample_weight=weights)
    worth = marginal_worth(probit, rows, rows)
    expected = brute_force(lambda S: np.mean((2 * labels - 1) * worth(S)), valid_orders(4))
    assert_allclose(fitted.feature_importances_, expected, atol=1e-12)
    assert not hasattr(fitted.fit(X[:6]), "feature_importances_")


def test_importances_drive_select_from_model():
    unfitted = explainer("marginal", model=LogisticRegression())
    rows = gaussian_rows(np.eye(4), len(X))
    selector = SelectFromModel(unfitted).fit(rows, probit(rows) > UNIFORM)
    assert selector.get_support().tolist() == [False, True, False, True]


def test_the_measure_follows_the_response():
    model = LogisticRegression().fit(X, Y)
    fitted = explainer("marginal", model=model, response_method="decision_function").fit(X[:5])
    found = fitted.explain_global(X, Y)
    expected = (2 * Y - 1) @ (X - X[:5].mean(axis=0)) * model.coef_[0] / len(X)
    assert found.measure == "margin of the true class"
    assert_allclose(found.values, expected)


def test_one_row_gives_no_standard_error(gaussian):
    assert np.isnan(explainer(gaussian).fit(X).explain_global(X[:1], Y[:1]).std_errors).all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [(Y + 1, "y holds 2, which is not one of"), (Y[:-1], "999"), (None, r"\by\b")],
)
def test_labels_that_do_not_fit_are_refused(labels, message):
    fitted = explainer("marginal", model=LogisticRegression().fit(X, Y)).fit(X[:5])
    with pytest.raises(ValueError, match=message):
        fitted.explain_global(X, labels)
