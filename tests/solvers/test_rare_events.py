"""Standard errors are neither too narrow nor too wide when few rows or draws hold the noise."""

import numpy as np
import pytest

from skasv import AsymmetricShapleyExplainer


def compare(model, background, rows, **settings):
    """Return the errors against exact values, and the standard errors."""
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal", random_state=0, **settings)
    found = explainer.fit(background).explain(rows)
    exact = explainer.set_params(algorithm="exact", tol=None).transform(rows)
    return np.abs(found.values - exact), found.std_errors


def test_an_interaction_in_few_background_rows():
    rng = np.random.default_rng(0)
    background, rows = rng.normal(size=(1000, 8)), rng.normal(size=(30, 8))
    background[:, 7], rows[:, 7] = np.arange(1000) < 10, 0
    errors, claimed = compare(
        lambda X: X[:, :6].sum(axis=1) + 20 * X[:, [0, 1, 2, 7]].prod(axis=1), background, rows
    )
    assert (claimed[errors > 1e-9] > 1e-9).all()
    assert (errors <= 1.96 * claimed + 1e-9).mean() > 0.9
    # The budget plays only some background rows twice, and the guess for the rest errs wide.
    assert np.linalg.norm(claimed) < 3.5 * np.linalg.norm(errors)
    assert np.linalg.norm(errors) < 0.6


@pytest.mark.parametrize("tol", [None, 0.02])
@pytest.mark.parametrize("threshold", [2.0, 2.7])
def test_an_output_that_is_rarely_above_zero(threshold, tol):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    errors, claimed = compare(
        lambda X: 100.0 * (X[:, 0] > threshold) * (X[:, 1] > 0), X, X[:60], tol=tol
    )
    assert (errors <= 1.96 * claimed + 1e-9)[:, :2].mean() > 0.85
    assert np.linalg.norm(claimed) < 1.8 * np.linalg.norm(errors)
