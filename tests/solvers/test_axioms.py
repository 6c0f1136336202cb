"""Local values: the axioms, the paper's formulas, closed forms, and the budget."""

from copy import copy
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    Spy,
    TrueGaussian,
    brute_force,
    chain_covariance,
    empirical_worth,
    gaussian_rows,
    layer_edges,
    linear_gaussian_worth,
    marginal_worth,
    valid_orders,
)
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from small_network import MatchingRows

from skasv import AsymmetricShapleyExplainer, WeightedOrderings
from skasv._models._changes import N_STORED_ROWS
from skasv.samplers import GaussianSampler, MarginalSampler

COVARIANCE = chain_covariance(4, 0.6)
X = gaussian_rows(COVARIANCE, 1000)
SLOPES = np.array([1.0, -2.0, 0.0, 1.5])
ALGORITHMS = ["exact", "permutation"]


def curved(X):
    """Reads every column but the third."""
    return np.tanh(X[:, 0] * X[:, 1] + X[:, 3]) + X[:, 0] ** 2


def linear(X):
    return X @ SLOPES


def fit(model, sampler="marginal", rows=X, **settings):
    settings = {"sampler": sampler, "surrogate": False, "random_state": 0} | settings
    return AsymmetricShapleyExplainer(model, **settings).fit(rows)


@pytest.fixture(scope="module")
def samplers():
    return {"gaussian": GaussianSampler(random_state=0).fit(X), "marginal": "marginal"}


@pytest.fixture(scope="module")
def of_curved(samplers):
    return {name: fit(curved, sampler) for name, sampler in samplers.items()}


@pytest.mark.parametrize("max_evals", [16, 17, 50, 700, "auto"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
def test_values_add_up_at_any_budget(of_curved, sampler, algorithm, max_evals):
    explainer = copy(of_curved[sampler]).set_params(algorithm=algorithm, max_evals=max_evals)
    found = explainer.explain(X[:3])
    assert_allclose(found.base_values, curved(X).mean())
    assert_allclose(found.predictions, curved(X[:3]))
    assert_allclose(found.values.sum(axis=1), curved(X[:3]) - curved(X).mean(), atol=1e-12)


@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
def test_values_are_linear_in_the_model(samplers, sampler):
    def values(model):
        explainer = fit(model, samplers[sampler], causal_ordering={0: [1, 2]})
        return np.array([explainer.set_params(algorithm=a).transform(X[:3]) for a in ALGORITHMS])

    blend = values(lambda X: 2 * curved(X) - 3 * linear(X))
    assert_allclose(blend, 2 * values(curved) - 3 * values(linear), atol=1e-10)


@pytest.mark.parametrize("max_evals", [16, 40, 700, "auto"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("ordering", [None, [2, ...], [..., 2]])
def test_an_unread_feature_gets_exactly_zero_when_marginal(ordering, algorithm, max_evals):
    explainer = fit(curved, causal_ordering=ordering, algorithm=algorithm, max_evals=max_evals)
    values = explainer.transform(X[:3])
    assert_array_equal(values[:, 2], 0)
    assert values[:, [0, 1, 3]].all()


@pytest.mark.parametrize(
    ("ordering", "forward"),
    [(None, 0.5), ([0, 1], 1.0), (WeightedOrderings({(0, 1): 0.7, (1, 0): 0.3}), 0.7)],
)
def test_two_features_follow_appendix_a(ordering, forward):
    def model(X):
        return X[:, 0] + 2 * X[:, 0] * X[:, 1] - X[:, 1]

    population = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [400, 100, 200, 300], axis=0)
    rows = np.unique(population, axis=0)
    worth = empirical_worth(model, rows, population)
    none, first, second, both = (worth(known.astype(bool)) for known in rows[[0, 2, 1, 3]])
    expected = [
        forward * (first - none) + (1 - forward) * (both - second),
        forward * (both - first) + (1 - forward) * (second - none),
    ]
    found = fit(model, MatchingRows(), population, causal_ordering=ordering).transform(rows)
    assert_allclose(found, np.transpose(expected), atol=0.02)


def test_the_burrito():
    def stars(X):
        return 2.5 + 0.1 * X["cost"] + 0.5 * X["salsa"] + 0.2 * X["uniformity"]

    grid = np.linspace(0, 1, 11)
    menu = pd.DataFrame({"cost": 10 * grid, "salsa": grid[::-1], "uniformity": grid})
    burrito = pd.DataFrame({"cost": [7.0], "salsa": [1.0], "uniformity": [0.0]})
    found = fit(stars, rows=menu).explain(burrito)
    assert_allclose(found.values, [[0.2, 0.25, -0.1]])
    assert_allclose(found.predictions, 3.7)


def test_marginal_values_equal_those_of_shap():
    shap = pytest.importorskip("shap")
    theirs = shap.KernelExplainer(curved, X[:50])  # with four features, it tries every coalition
    ours = fit(curved, rows=X[:50]).explain(X[50:55])
    assert_allclose(ours.values, theirs.shap_values(X[50:55], l1_reg=0, silent=True), atol=1e-12)
    assert_allclose(ours.base_values, theirs.expected_value)


@pytest.mark.parametrize("layers", [None, [[0], [1], [2], [3]], [[2, 3], [0, 1]], [[3], [1]]])
def test_conditional_values_match_the_linear_gaussian_form(samplers, layers):
    worth = linear_gaussian_worth(SLOPES, X[:4], COVARIANCE)
    expected = brute_force(worth, valid_orders(4, layer_edges(layers or [])))
    true = fit(linear, TrueGaussian(), causal_ordering=layers, max_evals=16_000)
    learned = fit(linear, samplers["gaussian"], causal_ordering=layers, max_evals=64_000)
    for algorithm in ALGORITHMS:
        found = true.set_params(algorithm=algorithm).explain(X[:4])
        assert (np.abs(found.values - expected) <= 4 * found.std_errors + 1e-9).all()
        assert found.std_errors.max() < 0.04
        values = learned.set_params(algorithm=algorithm).transform(X[:4])
        assert np.linalg.norm(values - expected) < 0.04 * np.linalg.norm(expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_background_row_gives_baseline_shapley_values(algorithm):
    baseline = X[-1:]
    expected = brute_force(marginal_worth(curved, X[:3], baseline), valid_orders(4))
    found = fit(curved, MarginalSampler().fit(baseline), algorithm=algorithm).explain(X[:3])
    assert_allclose(found.base_values, curved(baseline)[0])
    assert (np.abs(found.values - expected) <= 4 * found.std_errors + 1e-12).all()
    assert found.std_errors.max() < 0.02


@pytest.mark.filterwarnings("ignore:tol=1e-09 was not met")
@pytest.mark.parametrize(
    ("sampler", "n_rows", "extra"),
    [
        ("gaussian", 1000, {}),
        ("gaussian", 1000, {"tol": 1e-9}),
        ("gaussian", 1000, {"causal_ordering": "sequential"}),
        ("gaussian", 1000, {"causal_ordering": [0, ...], "confounding": True}),
        ("marginal", 1000, {}),
        ("marginal", 7, {}),
        ("marginal", 7, {"tol": 1e-9}),
    ],
)
def test_max_evals_is_never_exceeded(samplers, sampler, n_rows, extra):
    model = Spy(curved)
    explainer = fit(model, samplers[sampler], X[:n_rows], **extra)
    budgets = [16, 17, 31, 49, 105, 106, 449, 2000]
    for algorithm, max_evals in product(["auto", *ALGORITHMS], budgets):
        explainer.set_params(algorithm=algorithm, max_evals=max_evals)
        model.n_evals = 0
        explainer.transform(X[:2])
        assert 2 < model.n_evals - N_STORED_ROWS <= 2 * max_evals  # those show a changed model
        model.n_evals = 0
        explainer.coalition_value(X[:2], [0])
        assert 2 < model.n_evals - N_STORED_ROWS <= 2 * max_evals  # those show a changed model


@pytest.mark.parametrize(
    ("sampler", "algorithm", "least", "message"),
    [
        ("gaussian", "auto", 4, "too small for one permutation.*minimum is 4"),
        ("marginal", "permutation", 5, "too small for one permutation.*minimum is 5"),
        ("gaussian", "exact", 15, "at least 15"),
        ("marginal", "exact", 16, "at least 16"),
    ],
)
def test_too_small_a_budget_names_the_least_that_works(
    samplers, sampler, algorithm, least, message
):
    with pytest.raises(ValueError, match=message):
        fit(curved, samplers[sampler], algorithm=algorithm, max_evals=least - 1)
    model = Spy(curved)
    explainer = fit(model, samplers[sampler], algorithm=algorithm, max_evals=least)
    model.n_evals = 0
    assert np.isfinite(explainer.transform(X[:1])).all()
    assert model.n_evals - N_STORED_ROWS <= least


@pytest.mark.parametrize("features", [[], [1], [3, 0], [0, 1, 2, 3]])
def test_coalition_value_is_the_expected_output(features):
    known = np.isin(range(4), features)
    conditional = fit(linear, TrueGaussian()).coalition_value(X[:5], features)
    assert_allclose(conditional, linear_gaussian_worth(SLOPES, X[:5], COVARIANCE)(known), atol=1e-9)
    marginal = fit(curved).coalition_value(X[:5], features)
    assert_allclose(marginal, marginal_worth(curved, X[:5], X)(known))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_tol_stops_early_and_meets_its_bound(samplers, algorithm):
    model, spent = Spy(curved), []
    explainer = fit(model, samplers["gaussian"], algorithm=algorithm, max_evals=50_000)
    for tol in [0.1, 0.03]:
        model.n_evals = 0
        found = explainer.set_params(tol=tol).explain(X[:5])
        spent.append(model.n_evals / 5)
        assert found.std_errors.max() < tol
        assert_allclose(explainer.transform(X[2:3]), found.values[2:3], atol=1e-12)
    assert spent[0] < spent[1] < 25_000


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_weight_counts_as_that_many_copies(algorithm):
    weights, rows = np.array([3, 0, 1, 2, 1]), X[:5]
    copies = np.repeat(rows, weights, axis=0)
    explainer = AsymmetricShapleyExplainer(
        curved, sampler="marginal", algorithm=algorithm, random_state=0
    )
    found = explainer.fit(rows, sample_weight=weights).explain(X[5:8])
    expected = brute_force(marginal_worth(curved, X[5:8], copies), valid_orders(4))
    assert_allclose(found.base_values, curved(copies).mean())
    assert (np.abs(found.values - expected) <= 4 * found.std_errors + 1e-12).all()

    explainer.set_params(sampler="gaussian").fit(rows, sample_weight=weights)
    assert_allclose(explainer.expected_value_, curved(copies).mean())


def classes_of(labels):
    noisy = linear(X) + np.random.default_rng(0).normal(size=len(X))
    return np.array(labels)[np.digitize(noisy, [0, 1.5][: len(labels) - 1])]


def marginal_values(function, rows):
    return brute_force(marginal_worth(function, rows, X[:20]), valid_orders(4))


@pytest.mark.parametrize("family", [LogisticRegression, GaussianNB, LinearSVC])
@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2, 3]])
def test_the_shape_depends_on_the_parameters_alone(labels, family):
    model = family().fit(X, classes_of(labels))
    for target, shape in [(None, (4,)), (labels[0], (4,)), (labels, (4, len(labels)))]:
        explainer = fit(model, rows=X[:20], target=target)
        assert explainer.explain(X[:3]).values.shape == (3, *shape)
        assert explainer.transform(X[:3]).shape == (3, np.prod(shape))


@pytest.mark.parametrize("labels", [["low", "mid", "high"], [3, 1, 2]])
def test_classes_are_chosen_by_label(labels):
    y, rows = classes_of(labels), X[20:30]
    model = LogisticRegression().fit(X, y)
    every = marginal_values(model.predict_proba, rows)
    of_label = dict(zip(model.classes_, every.swapaxes(0, 1), strict=True))

    def of_each_row(chosen):
        return [of_label[label][k] for k, label in enumerate(chosen)]

    explainer = fit(model, rows=X[:20])
    assert_allclose(explainer.transform(rows), of_each_row(model.predict(rows)), atol=1e-12)
    assert_allclose(explainer.explain(rows, y[20:30]).values, of_each_row(y[20:30]), atol=1e-12)
    for target in [labels[0], labels[::-1]]:
        expected = np.hstack([of_label[label] for label in np.atleast_1d(target)])
        assert_allclose(
            fit(model, rows=X[:20], target=target).transform(rows), expected, atol=1e-12
        )
    with pytest.raises(ValueError, match="target holds 0, which is not one of the model's classes"):
        fit(model, target=0)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
def test_probability_values_cancel_across_classes(samplers, sampler, algorithm):
    model = LogisticRegression().fit(X, classes_of([1, 2, 3]))
    explainer = fit(model, samplers[sampler], target=[1, 2, 3], algorithm=algorithm, max_evals=600)
    values = explainer.explain(X[:5]).values
    assert np.abs(values).max() > 0.1
    assert_allclose(values.sum(axis=2), 0, atol=1e-12)


@pytest.mark.parametrize("method", ["auto", "decision_function", "log_odds", "predict"])
def test_each_response_is_taken_before_averaging(method):
    model = LogisticRegression(C=0.01).fit(X, classes_of(["no", "yes"]))
    response = {
        "auto": lambda X: expit(model.decision_function(X)),
        "decision_function": model.decision_function,
        "log_odds": lambda X: logit(model.predict_proba(X)[:, 1]),
        "predict": lambda X: 1.0 * (model.predict(X) == "yes"),
    }[method]
    expected = marginal_values(response, X[20:25])
    for target, sign in [(None, 1), ("no", -1)]:
        explainer = fit(model, rows=X[:20], response_method=method, target=target)
        assert_allclose(explainer.transform(X[20:25]), sign * expected, atol=1e-9)


def test_a_fully_grown_tree_has_finite_log_odds(samplers):
    tree = DecisionTreeClassifier(random_state=0).fit(X, classes_of([0, 1]))
    found = fit(tree, samplers["gaussian"], response_method="log_odds").explain(X[:5])
    assert np.isfinite(found.values).all()
    assert_array_equal(found.predictions > 0, tree.predict(X[:5]))
    assert_allclose(found.base_values + found.values.sum(axis=1), found.predictions)


def test_a_regressor_with_several_outputs_needs_a_target():
    model = LinearRegression().fit(X, np.c_[X[:, 0], linear(X)])
    with pytest.raises(ValueError, match=r"2 outputs\. Choose with `target`"):
        fit(model)
    assert_allclose(fit(model, target=1).transform(X[:3]), X[:3] * SLOPES, atol=1e-9)
