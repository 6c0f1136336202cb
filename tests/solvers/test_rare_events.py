"""Standard errors are neither too narrow nor too wide when few rows or draws hold the noise."""

import numpy as np
import pytest
from oracles import brute_force, marginal_worth, valid_orders

from skasv import AsymmetricShapleyExplainer


def fit(model, background, **settings):
    settings = {"sampler": "marginal", "surrogate": False, "random_state": 0} | settings
    return AsymmetricShapleyExplainer(model, **settings).fit(background)


def test_an_interaction_in_few_background_rows():
    rng = np.random.default_rng(0)
    background = rng.normal(size=(1000, 8))
    background[:, 3] = np.arange(1000) < 10
    rows = rng.normal(size=(60, 8))
    rows[:, 3] = 0

    def product(X):
        return 20 * X[:, :4].prod(axis=1)

    explainer = fit(lambda X: product(X) + X[:, 4:].sum(axis=1), background)
    result = explainer.explain(rows)
    exact = brute_force(marginal_worth(product, rows[:, :4], background[:, :4]), valid_orders(4))
    errors = np.abs(result.values[:, :4] - exact)
    claimed = result.std_errors[:, :4]
    assert (claimed[errors > 1e-9] > 1e-9).all()
    # Few of the ten rows are played twice, so Student's factor makes some errors very wide. It is
    # their coverage that tells whether they are too wide, and not their mean size.
    assert 0.83 < (errors <= 1.96 * claimed).mean() < 0.99
    assert result.std_errors[:, 4:].max() < 1e-9


@pytest.mark.filterwarnings("ignore:tol=0.02 was not met")
@pytest.mark.parametrize("tol", [None, 0.02])
@pytest.mark.parametrize("threshold", [2.0, 2.7])
def test_an_output_that_is_rarely_above_zero(threshold, tol):
    def model(X):
        return 100.0 * (X[:, 0] > threshold) * (X[:, 1] > 0)

    # A table has from one to ten events at the higher threshold, so one table tells little.
    errors = []
    claimed = []
    for X in np.random.default_rng(0).normal(size=(8, 3000, 3)):
        result = fit(model, X, tol=tol).explain(X[:25])
        exact = brute_force(marginal_worth(model, X[:25], X), valid_orders(3))
        errors.append(np.abs(result.values - exact)[:, :2])
        claimed.append(result.std_errors[:, :2])
    assert 0.85 < (np.array(errors) <= 1.96 * np.array(claimed) + 1e-9).mean() < 0.995
    # A row whose draws met no event is meant to have wide errors, so the typical one is judged.
    assert np.median(claimed) < 1.8 * np.sqrt(np.mean(np.square(errors)))


def test_a_noisy_row_of_a_wide_table_draws_more_unless_the_budget_is_fixed():
    X = (np.random.default_rng(0).random((1000, 100)) < 0.03).astype(float)
    explainer = AsymmetricShapleyExplainer(
        lambda X: X.sum(axis=1) ** 2, sampler="gaussian", random_state=0
    ).fit(X)
    by_default = explainer.explain(X[:4]).std_errors
    fixed = explainer.set_params(max_evals=16_000).explain(X[:4]).std_errors
    assert np.linalg.norm(by_default) < 0.85 * np.linalg.norm(fixed)  # twice the draws give 0.71
