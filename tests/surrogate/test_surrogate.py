import copy
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from skasv import AsymmetricShapleyExplainer
from skasv.datasets import make_known_problem


@pytest.fixture(scope="module")
def problem():
    return make_known_problem("gaussian", n_features=4, n_draws=512, random_state=0)


@pytest.fixture(scope="module")
def sampling(problem):
    return AsymmetricShapleyExplainer(
        problem.model, causal_ordering=problem.causal_ordering, sampler="gaussian", random_state=0
    ).fit(problem.X_train)


@pytest.fixture(scope="module")
def distilled(problem, sampling):
    return clone(sampling).set_params(surrogate=8000).fit(problem.X_train)


def test_values_are_near_the_truth_and_add_up(problem, distilled):
    result = distilled.explain(problem.X_explain)
    assert np.linalg.norm(result.values - problem.values) < 0.1 * np.linalg.norm(problem.values)
    assert_allclose(result.values.sum(axis=1) + result.base_values, result.predictions, atol=1e-12)


def test_the_reported_error_is_that_against_sampling(problem, sampling, distilled):
    rows = problem.X_train[:600]
    reference = sampling.set_params(max_evals=6000).transform(rows)
    sampling.set_params(max_evals="auto")
    found = distilled.explain(rows)
    distance = np.linalg.norm(found.values - reference)
    assert 0.6 < distilled.surrogate_error_ / (distance / np.linalg.norm(reference)) < 1.6
    assert 0.6 < np.linalg.norm(found.std_errors) / distance < 1.6


def test_the_standard_errors_cover_the_sampled_values(problem, sampling, distilled):
    result = distilled.explain(problem.X_explain)
    converged = copy.copy(sampling).set_params(max_evals=30_000, algorithm="exact")
    errors = result.values - converged.transform(problem.X_explain)
    assert (np.abs(errors) <= 1.96 * result.std_errors).mean() >= 0.9


def test_a_row_far_from_the_training_data_is_sampled(problem, sampling, distilled):
    rows = problem.X_explain[:2].assign(x1=[0.0, 40.0])
    found, sampled = distilled.transform(rows), sampling.transform(rows)
    assert_allclose(found[1], sampled[1], atol=1e-12)
    assert np.abs(found[0] - sampled[0]).max() > 1e-6


@pytest.mark.parametrize("reads_trees", [False, True])
def test_later_layers_move_a_value_only_by_its_share_of_what_is_left_over(reads_trees):
    X = np.random.default_rng(0).normal(size=(400, 4)).cumsum(axis=1)
    trees = HistGradientBoostingRegressor(max_iter=20).fit(X, X[:, 0] * X[:, 3] + X[:, 1])
    explainer = AsymmetricShapleyExplainer(
        trees if reads_trees else lambda X: trees.predict(X),
        causal_ordering=[[2], [3, 0], [1]],
        sampler="gaussian",
        surrogate=500,
        random_state=0,
    ).fit(X)
    for changed, n_ways in ((1, 1), (2, 3)):
        other = X[:50].copy()
        other[:, changed] = X[50:100, changed]
        moved = explainer.transform(other) - explainer.transform(X[:50])
        assert np.linalg.matrix_rank(moved[:, [0, 2, 3]], tol=1e-9) == n_ways


def test_a_row_is_the_same_alone(problem, distilled):
    rows = problem.X_explain
    assert_allclose(distilled.transform(rows[7:8]), distilled.transform(rows)[7:8], atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_class_gets_its_own_values_from_one_model_call(n_classes):
    X, calls = np.random.default_rng(0).normal(size=(300, 3)), []

    def model(X):
        calls.append(len(X))
        return softmax(X[:, :n_classes], axis=1)

    explainer = AsymmetricShapleyExplainer(
        model, sampler="gaussian", target=list(range(n_classes)), max_evals=1000, random_state=0
    )
    reference = explainer.fit(X).explain(X[:30]).values
    explainer.set_params(surrogate=4000).fit(X)
    calls.clear()
    values = explainer.explain(X[:30]).values
    assert calls == [16, 30]  # the first shows that the model is unchanged
    assert np.linalg.norm(values - reference) < 0.1 * np.linalg.norm(reference)
    assert_allclose(values.sum(axis=2), 0, atol=1e-12)


def test_switching_it_on_after_fit_is_refused(problem, sampling):
    explainer = clone(sampling).fit(problem.X_train).set_params(surrogate=True)
    with pytest.raises(NotFittedError, match="after fit"):
        explainer.transform(problem.X_explain)


def test_two_outputs_of_unlike_sizes_are_each_learned():
    X = np.random.default_rng(0).normal(size=(500, 3))
    explainer = AsymmetricShapleyExplainer(
        lambda X: np.c_[X[:, 0], 1000 * (X[:, 1] + X[:, 2])],
        sampler="marginal",
        target=0,
        surrogate=np.int64(2000),
        random_state=0,
    )
    expected = (X - X.mean(axis=0)) * [1, 0, 0]
    assert np.linalg.norm(explainer.fit(X).transform(X) - expected) < 0.1 * np.linalg.norm(expected)


def test_a_row_with_a_rare_level_is_sampled():
    X = np.c_[np.arange(400) % 2, np.random.default_rng(0).normal(size=400)]
    X[:2, 0] = 2
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 0] ** 3 + X[:, 1], sampler="marginal", categorical_features=[0]
    )
    exact = explainer.fit(X).transform(X[:4])
    errors = np.abs(explainer.set_params(surrogate=1000).fit(X).transform(X[:4]) - exact)
    assert errors[:2].max() < 1e-12 < errors[2:].max()


def test_results_say_which_path_gave_their_values(problem, sampling, distilled):
    rows = problem.X_explain[:5]
    assert (sampling.value_path_, distilled.value_path_) == ("sampled", "learned")
    assert "10,000 training rows" in sampling.value_path_reason_
    assert sampling.explain(rows).settings["values"] == "sampled"
    learned = distilled.explain(rows)
    assert "learned" in str(learned) and "learned" in learned._repr_html_()
    diagnosis = distilled.diagnose(rows)
    assert "learning" in diagnosis.error_shares and "max_evals" not in str(diagnosis)
    exact = AsymmetricShapleyExplainer(problem.model, sampler="marginal").fit(rows)
    assert exact.value_path_ == exact.explain(rows).settings["values"] == "exact"


def curved_table(n_rows):
    """No Gaussian follows the parabola, so the sampler's own error is large."""
    cause, *noise = np.random.default_rng(0).normal(size=(3, n_rows))
    return np.column_stack([cause, cause**2 + noise[0], cause + noise[1]])


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr("skasv._surrogate._learn.MIN_ROWS_TO_REPAY", 2000)
    monkeypatch.setattr("skasv._surrogate._learn.ROWS_PER_FEATURE", 1400)


def test_auto_learns_a_large_table_and_a_budget_asks_for_sampling(small_budget):
    X = curved_table(2000)
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 1] + X[:, 2], sampler="gaussian", random_state=0
    )
    learned = explainer.fit(X).explain(X[:40])
    assert explainer.value_path_ == "learned"
    assert explainer.set_params(max_evals=4000).value_path_ == "sampled"
    sampled = explainer.explain(X[:40])
    assert np.linalg.norm(learned.uncertainty) < 1.2 * np.linalg.norm(sampled.uncertainty)
    assert np.linalg.norm(learned.values - sampled.values) < 0.15 * np.linalg.norm(sampled.values)


def test_auto_gives_up_after_a_trial_where_sampling_is_far_truer(small_budget, monkeypatch):
    X = np.random.default_rng(0).normal(size=(2000, 3)).cumsum(axis=1)
    monkeypatch.setattr("skasv._surrogate._learn.LEAST_ERROR", 0)
    explainer = AsymmetricShapleyExplainer(
        lambda X: np.sin(9 * X[:, 0] * X[:, 1]) + X[:, 2], sampler="gaussian", random_state=0
    ).fit(X)
    assert explainer.value_path_ == "sampled" and "in a trial" in explainer.value_path_reason_


def test_auto_does_not_try_where_the_sampler_is_all_but_exact():
    X = np.random.default_rng(0).normal(size=(20_000, 3)).cumsum(axis=1)
    explainer = AsymmetricShapleyExplainer(lambda X: X[:, 2], sampler="gaussian", random_state=0)
    assert explainer.fit(X).value_path_ == "sampled" and not hasattr(explainer, "surrogate_error_")


def test_a_column_that_a_rule_fixes_keeps_its_zero_unless_the_row_breaks_the_rule():
    rng = np.random.default_rng(0)
    city = rng.integers(6, size=500)
    X = np.column_stack([city, city // 2, rng.normal(size=500)])
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 1] + X[:, 2],
        causal_ordering="sequential",
        categorical_features=[0, 1],
        surrogate=1000,
        random_state=0,
    ).fit(X)
    assert not explainer.transform(X[:50])[:, 1].any()
    assert explainer.transform([[0, 2, 0.0]])[0, 1] == pytest.approx(2)


def test_exact_marginal_values_let_the_network_follow_rough_trees():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 6))
    trees = HistGradientBoostingRegressor(max_iter=25, min_samples_leaf=3).fit(
        X, rng.normal(size=800)
    )
    errors = [
        AsymmetricShapleyExplainer(model, sampler="gaussian", surrogate=2500, random_state=0)
        .fit(X)
        .surrogate_error_
        for model in (trees, lambda X: trees.predict(X))
    ]
    assert errors[0] < 0.6 * errors[1]


def test_errors_grow_with_the_real_ones_on_unusual_combinations():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1)) + 0.4 * rng.normal(size=(2000, 4))
    explainer = AsymmetricShapleyExplainer(
        lambda X: np.tanh(X[:, 0] * X[:, 1] + X[:, 2] - X[:, 3]),
        sampler="gaussian",
        surrogate=8000,
        random_state=0,
    ).fit(X)
    converged = copy.copy(explainer).set_params(surrogate=False, max_evals=6000)
    real, stated = [], []
    for rows in (X[:300], rng.permuted(X[:300], axis=0)):
        found = explainer.explain(rows)
        real.append(np.linalg.norm(found.values - converged.transform(rows)))
        stated.append(np.linalg.norm(found.std_errors))
    assert real[1] > 2 * real[0]
    assert 0.6 < stated[1] / real[1] < 1.6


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
