import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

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
    # A few rows hold most of the error, so one fit's 200 held-out rows give a noisy figure.
    others = [clone(distilled).set_params(random_state=k).fit(problem.X_train) for k in (1, 2)]
    fits, rows = [distilled, *others], problem.X_train[:1000]
    reference = sampling.transform(rows)
    distance = np.mean([np.linalg.norm(fit.transform(rows) - reference) for fit in fits])
    reported = np.mean([fit.surrogate_error_ for fit in fits])
    assert reported == pytest.approx(distance / np.linalg.norm(reference), rel=0.4)


def test_the_standard_errors_cover_the_sampled_values(problem, sampling, distilled):
    result = distilled.explain(problem.X_explain)
    errors = result.values - sampling.transform(problem.X_explain)
    assert (np.abs(errors) <= 1.96 * result.std_errors).mean() >= 0.9


def test_a_row_far_from_the_training_data_is_sampled(problem, sampling, distilled):
    rows = problem.X_explain[:2].assign(x1=[0.0, 40.0])
    found, sampled = distilled.transform(rows), sampling.transform(rows)
    assert_allclose(found[1], sampled[1], atol=1e-12)
    assert np.abs(found[0] - sampled[0]).max() > 1e-6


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
