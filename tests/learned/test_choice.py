"""When values are learned, and the reasons that an explainer gives."""

import re

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from skasv import AsymmetricShapleyExplainer


@pytest.fixture(autouse=True)
def less_effort(monkeypatch):
    monkeypatch.setattr("skasv._learned._choice.FULL_EFFORT", 3000)


def curved_table(n_rows):
    """No Gaussian follows the parabola, so the sampler's own error is large."""
    cause, *noise = np.random.default_rng(0).normal(size=(3, n_rows))
    return np.column_stack([cause, cause**2 + noise[0], cause + noise[1]])


def test_an_ordinary_table_is_learned_and_a_budget_asks_for_sampling():
    X = curved_table(1500)
    model = HistGradientBoostingClassifier(max_iter=20).fit(X, X[:, 1] + X[:, 2] > 1)
    explainer = AsymmetricShapleyExplainer(model, sampler="gaussian", random_state=0).fit(X)
    assert explainer.value_path_ == "learned" and "about as true" in explainer.value_path_reason_
    assert explainer.set_params(max_evals=4000).value_path_ == "sampled"
    assert "max_evals=4000" in explainer.value_path_reason_


def test_the_trial_refuses_a_game_that_is_further_from_the_truth_than_sampling():
    """The pass takes hidden columns one at a time, and here they matter only together."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1)) + 0.1 * rng.normal(size=(4000, 3))
    model = DecisionTreeRegressor(min_samples_leaf=5).fit(X, np.sign(X[:, 0] - X[:, 1]))
    explainer = AsymmetricShapleyExplainer(model, sampler="gaussian", random_state=0).fit(X)
    assert explainer.value_path_ == "sampled" and "widen" in explainer.value_path_reason_
    assert explainer.surrogate_error_ > 0.1


@pytest.mark.parametrize(
    ("n_rows", "given", "cause"),
    [
        (500, {}, "from 1,000 training rows"),
        (2000, {"estimator": lambda X: X[:, 2]}, "black box.*from 10,000 training rows"),
        (2000, {"causal_ordering": {0: [1, 2]}}, "causal graph"),
    ],
)
def test_small_tables_and_known_graphs_stay_sampled(n_rows, given, cause):
    X = curved_table(n_rows)
    explainer = AsymmetricShapleyExplainer(LinearRegression().fit(X, X[:, 2]), sampler="gaussian")
    explainer.set_params(**given).fit(X)
    assert explainer.value_path_ == "sampled" and re.search(cause, explainer.value_path_reason_)
    assert not hasattr(explainer, "surrogate_error_")

    with pytest.raises(NotFittedError, match="after fit"):
        explainer.set_params(surrogate=True).transform(X[:1])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "not a sum of leaves"),
        ({"algorithm": "permutation"}, "algorithm='permutation' rules out"),
        ({"estimator": lambda X: X[:, 0] * X[:, 1], "tol": 0.5}, "model is called.* tol=0.5 rules"),
    ],
)
def test_marginal_values_that_are_sampled_say_why(given, cause):
    X = np.random.default_rng(0).normal(size=(3000, 8))
    model = LogisticRegression().fit(X, X[:, 0] > 0)
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal").set_params(**given).fit(X)
    assert explainer.value_path_ == "sampled" and re.search(cause, explainer.value_path_reason_)
