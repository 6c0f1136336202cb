"""Pooled results carry the uncertainty of the model, as its own standard errors measure it."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from skasv import AsymmetricShapleyExplainer, Explanation, GlobalExplanation, explain_gap, pool

N_REFITS = 40
# The spread of 40 draws is itself off by 1 / sqrt(2 * 39) = 11%, and the bootstrap of 200 rows
# differs from the textbook's formula by about 7%. This is three times both together.
CHANCE = 0.4


@pytest.fixture(scope="module")
def refits():
    """Return a table, models of its bootstrap samples, and the coefficients' standard errors."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    X[:, 1] += 0.8 * X[:, 0]
    y = X @ [2.0, -1.0] + 3 * rng.normal(size=len(X))
    centred = X - X.mean(axis=0)
    residuals = y - LinearRegression().fit(X, y).predict(X)
    covariance = np.linalg.inv(centred.T @ centred) * (residuals**2).sum() / (len(X) - 3)
    samples = rng.integers(len(X), size=(N_REFITS, len(X)))
    return X, [LinearRegression().fit(X[rows], y[rows]) for rows in samples], covariance


def test_a_pooled_value_is_as_uncertain_as_its_coefficient(refits):
    X, models, covariance = refits
    rows = np.array([[2.0, -1.0], [-0.5, 3.0]])
    explainers = (AsymmetricShapleyExplainer(model, sampler="marginal") for model in models)
    pooled = pool(explainer.fit(X).explain(rows) for explainer in explainers)
    # A linear model's marginal value is its coefficient times the cell's distance from the mean.
    expected = np.abs(rows - X.mean(axis=0)) * np.sqrt(covariance.diagonal())
    assert_allclose(pooled.uncertainty, expected, rtol=CHANCE)
    assert_allclose(pooled.base_values + pooled.values.sum(axis=1), pooled.predictions)
    assert pooled.settings["pooled"] == "40 results"
    text = " ".join(repr(pooled).split())
    assert "spread of the pooled results" in text and "model as given" not in text


@pytest.mark.study
def test_with_one_sampler_a_cause_also_carries_the_doubt_about_its_effects_coefficient(refits):
    X, models, covariance = refits
    settings = {"causal_ordering": [0, 1], "max_evals": 512, "random_state": 0}
    first = AsymmetricShapleyExplainer(models[0], sampler="gaussian", **settings).fit(X)
    results = [
        AsymmetricShapleyExplainer(model, sampler=first.sampler_, **settings).fit(X).explain(X[:3])
        for model in models
    ]
    added = pool(results).uncertainty ** 2 - np.mean([r.uncertainty**2 for r in results], axis=0)
    total_effect = np.array([1, np.polyfit(X[:, 0], X[:, 1], 1)[0]])
    expected = np.abs(X[:3, 0] - X[:, 0].mean()) * np.sqrt(total_effect @ covariance @ total_effect)
    assert_allclose(np.sqrt(added[:, 0]), expected, rtol=CHANCE)


@pytest.mark.study
def test_a_pooled_gap_is_as_uncertain_as_the_coefficient_of_what_moved(refits):
    X, models, covariance = refits
    moved = X + np.array([0, 0.5])
    gaps = [explain_gap(model, X, moved, sampler="marginal", random_state=0) for model in models]
    added = pool(gaps).uncertainty ** 2 - np.mean([gap.uncertainty**2 for gap in gaps], axis=0)
    assert np.sqrt(added[1]) == pytest.approx(0.5 * np.sqrt(covariance[1, 1]), rel=CHANCE)


def overall(value=1.0, error=0.0, **changes):
    values, errors = np.array([value]), np.array([error])
    return replace(
        GlobalExplanation(values, errors / 2, ["a"], 1, 1 + value, "gain", None, errors), **changes
    )


def local(**changes):
    values = np.ones((2, 2))
    data = pd.DataFrame({"a": [1, 2], "b": [None, "x"]})
    fields = [values, 0 * values, np.zeros(2), np.full(2, 2.0), ["a", "b"], data, data.to_numpy()]
    return replace(Explanation(*fields, uncertainty=0 * values), **changes)


def test_the_spread_is_added_to_the_mean_variance():
    pooled = pickle.loads(pickle.dumps(pool([overall(1, 1), overall(2, 5), overall(6, 1)])))
    assert (pooled.values, pooled.baseline, pooled.total) == (3, 1, 4)
    assert_allclose(pooled.uncertainty, np.sqrt(27 / 3 + 14 / 2))
    assert_allclose(pooled.std_errors, 1.5)


def test_rows_layers_and_caveats_are_kept():
    layered = local(layer_of_feature=np.arange(2), caveats=["B."])
    pooled = pool([layered, layered])
    assert pooled.data.equals(layered.data) and pooled.caveats == ["B."]
    assert_array_equal(pooled.layer_of_feature, [0, 1])
    assert pool([layered, local()]).layer_of_feature is None
    with pytest.raises(ValueError, match="Only some parts are pooled"):
        Explanation.concat([pooled, layered])


@pytest.mark.parametrize(
    ("results", "error", "message"),
    [
        (local(), TypeError, "a list of results"),
        ([local(), overall()], TypeError, "of one kind"),
        ([local()], ValueError, "two or more"),
        ([local(), local()[::-1]], ValueError, "other rows"),
        ([local(), local()[:, ::-1]], ValueError, "other features"),
        ([local(targets=np.array([0, k])) for k in (0, 1)], ValueError, "other classes"),
        ([local(settings={"output": name}) for name in "ab"], ValueError, "different outputs"),
        ([overall(), overall(end_labels=("here", "there"))], ValueError, "other units"),
        ([overall(), pool([overall(), overall()])], ValueError, "pooled already"),
    ],
)
def test_results_whose_mean_has_no_meaning_are_refused(results, error, message):
    with pytest.raises(error, match=message):
        pool(results)
