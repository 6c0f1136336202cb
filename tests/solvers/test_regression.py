"""The solver that "auto" takes for ordinary Shapley values on a small marginal background."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from skasv import AsymmetricShapleyExplainer, WeightedOrderings
from skasv._solvers._regression import regression_weights

RNG = np.random.default_rng(0)
BACKGROUND, ROWS, SLOPES = RNG.normal(size=(40, 10)), RNG.normal(size=(40, 10)), RNG.normal(size=10)


def curved(X):
    X = np.asarray(X)
    return expit((X * SLOPES).sum(axis=1) + X[:, 0] * X[:, 1] * X[:, 2])


def fitted(model=curved, background=BACKGROUND, **params):
    params = {"max_evals": 5000, "random_state": 0} | params
    return AsymmetricShapleyExplainer(model, sampler="marginal", **params).fit(background)


@pytest.fixture(scope="module")
def truth():
    return fitted(algorithm="exact", max_evals="auto").transform(ROWS)


@settings(max_examples=10)
@given(st.integers(5, 6), st.integers(0, 4), st.integers(0, 2**32 - 1))
def test_the_mean_over_all_shuffles_is_the_shapley_value_of_any_game(n_features, extra, seed):
    worth = np.random.default_rng(seed).normal(size=2**n_features)
    coalitions, weights = regression_weights(n_features, 2 * n_features + extra)
    shuffles = np.array(list(permutations(range(n_features))))
    expected, found = np.zeros(n_features), np.zeros(n_features)
    for order in shuffles:
        expected[order] += np.diff(worth[np.r_[0, np.cumsum(1 << order)]])
        played = coalitions[:, order] @ (1 << np.arange(n_features))
        found += (worth[played] - worth[-1 - played]) @ weights[:, order]
    assert_allclose(found / len(shuffles), expected / len(shuffles), atol=1e-11)


def test_pairwise_interactions_are_exact():
    def model(X):
        return X @ SLOPES + X[:, 0] * X[:, 1]

    explainer = fitted(model)
    assert explainer.algorithm_ == "regression"
    exact = fitted(model, algorithm="exact", max_evals="auto").transform(ROWS[:3])
    assert_allclose(explainer.transform(ROWS[:3]), exact, atol=1e-11)


def test_it_beats_permutations_at_the_same_budget(truth):
    errors = {
        name: np.linalg.norm(fitted(algorithm=name).transform(ROWS) - truth)
        for name in ("auto", "permutation")
    }
    assert errors["auto"] < 0.6 * errors["permutation"]


@pytest.mark.parametrize("params", [{}, {"max_evals": 2600}, {"max_evals": 30_000, "tol": 0.004}])
def test_intervals_cover_the_exact_values(truth, params):
    explainer = fitted(**params)
    result = explainer.explain(ROWS)
    assert explainer.algorithm_ == "regression"
    assert 0.90 <= (np.abs(result.values - truth) <= 1.96 * result.std_errors).mean() <= 0.98


def test_it_keeps_to_the_budget():
    calls = []
    explainer = fitted(lambda X: calls.append(len(X)) or curved(X))
    calls.clear()
    explainer.transform(ROWS[:1])
    assert 4500 < sum(calls) <= 5000


def test_a_model_that_skips_a_feature_gets_permutations_and_an_exact_zero():
    explainer = fitted(lambda X: curved(X * (np.arange(10) != 4)))
    assert explainer.algorithm_ == "permutation"
    assert_array_equal(explainer.transform(ROWS[:3])[:, 4], 0)


def test_weighted_orders_are_not_taken_for_all_orders():
    forward = tuple(range(10))
    ordering = WeightedOrderings({forward: 0.5, forward[::-1]: 0.5})
    assert fitted(causal_ordering=ordering).algorithm_ != "regression"


def test_frames_groups_and_batches_change_nothing():
    def doubled(X):
        return pd.DataFrame(X).add_prefix("x").assign(text=np.where(X[:, 3] > 0, "up", "down"))

    grouped = fitted(
        lambda X: curved(X.drop(columns="text")),
        doubled(BACKGROUND),
        groups={"pair": ["x3", "text"]},
    )
    result = grouped.explain(doubled(ROWS[:5]))
    exact = fitted(algorithm="exact", max_evals="auto").transform(ROWS[:5])
    assert grouped.algorithm_ == "regression"
    assert_allclose(result.values, exact, atol=0.01)
    assert_allclose(grouped.transform(doubled(ROWS[3:4])), result.values[3:4], atol=1e-12)


def test_a_flat_background_does_not_pass_for_a_model_that_reads_everything():
    rows = np.random.default_rng(0).normal(size=(3, 16))
    explainer = fitted(lambda X: np.tanh(X[:, 1:].sum(axis=1)), np.zeros((1, 16)))
    assert_array_equal(explainer.transform(rows)[:, 0], 0)


def test_numpy_integers_are_a_budget_too():
    assert_array_equal(
        fitted(max_evals=np.int64(900)).transform(ROWS[:1]),
        fitted(max_evals=900).transform(ROWS[:1]),
    )
