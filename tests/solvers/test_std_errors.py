"""Standard errors mean what they say, for every solver, sampler and budget."""

from copy import copy
from functools import cache

import numpy as np
import pytest
from oracles import (
    brute_force,
    chain_covariance,
    gaussian_rows,
    layer_edges,
    marginal_worth,
    valid_orders,
)
from scipy.special import expit

from skasv import AsymmetricShapleyExplainer
from skasv.samplers import GaussianSampler, MarginalSampler, MixtureSampler

CENTRES = np.outer(np.resize([1, -1], 1400), [1, -1, 1, 0, 1])
X = CENTRES + gaussian_rows(chain_covariance(5, 0.6), 1400)
ROWS = X[:20]
LAYERS = [[0, 1], [2, 3, 4]]


def model(X):
    a, b, c, d, e = X.T
    return expit((a * b + c - c * d * e + a * d * e) / 2)


@cache
def fitted(sampler):
    return {
        "gaussian": lambda: GaussianSampler(random_state=0).fit(X),
        "mixture": lambda: MixtureSampler(2, random_state=0).fit(X),
        "marginal": lambda: MarginalSampler().fit(X),
        "small background": lambda: MarginalSampler().fit(X[-20:]),
    }[sampler]()


@cache
def fitted_explainer(sampler, confounding):
    return AsymmetricShapleyExplainer(
        model,
        causal_ordering=LAYERS,
        confounding=confounding,
        sampler=fitted(sampler),
        surrogate=False,
        random_state=0,
    ).fit(X)


def explainer(sampler, confounding=None, **settings):
    return copy(fitted_explainer(sampler, confounding)).set_params(**settings)


def repeated(explainer, runs):
    """Return the values of ``ROWS`` and their errors, as (n_runs, n_rows, n_features).

    Noise is made from a row's contents, so a change in the last digits gives an independent run.
    """
    rows = ROWS * (1 + 1e-15 * np.array(runs))[:, None, None]
    result = explainer.explain(np.vstack(rows))
    return result.values.reshape(rows.shape), result.std_errors.reshape(rows.shape)


@cache
def large_budget_values(sampler):
    """Return the values of ``ROWS`` and their own standard errors."""
    if isinstance(fitted(sampler), MarginalSampler):
        worth = marginal_worth(model, ROWS, fitted(sampler).background_)
        return brute_force(worth, valid_orders(5, layer_edges(LAYERS))), 0.0
    result = explainer(sampler, algorithm="exact", max_evals=50_000).explain(ROWS)
    return result.values, result.std_errors


def coverage(sampler, n_runs, **settings):
    """Return the share of 95% intervals that hold the truth. Exact values must equal it."""
    values, claimed = repeated(explainer(sampler, **settings), range(1, n_runs + 1))
    truth, doubt = large_budget_values(sampler)
    errors = np.abs(values - truth)
    is_sampled = claimed > 1e-12
    assert (errors[~is_sampled] < 1e-12).all()
    return (errors < 1.96 * np.hypot(claimed, doubt))[is_sampled].mean()


@pytest.mark.parametrize("algorithm", ["exact", "permutation"])
@pytest.mark.parametrize("sampler", ["gaussian", "mixture", "marginal"])
@pytest.mark.parametrize(
    ("settings", "n_runs"),
    [({"max_evals": 50}, 8), ({"max_evals": 400}, 6), ({"max_evals": 4000, "tol": 0.02}, 5)],
    ids=["tiny", "small", "tol"],
)
def test_intervals_cover_the_large_budget_value(settings, n_runs, sampler, algorithm):
    assert 0.90 <= coverage(sampler, n_runs, algorithm=algorithm, **settings) <= 0.98


@pytest.mark.study
@pytest.mark.parametrize(
    ("sampler", "algorithm"),
    [
        ("gaussian", "exact"),
        ("gaussian", "permutation"),
        ("mixture", "exact"),
        ("mixture", "permutation"),
        ("marginal", "permutation"),
        ("small background", "permutation"),
    ],
)
def test_intervals_cover_at_the_default_budget(sampler, algorithm):
    assert 0.90 <= coverage(sampler, 4, algorithm=algorithm) <= 0.98


def test_an_enumerated_background_has_no_error():
    found = explainer("marginal", algorithm="exact").explain(ROWS[:5])
    assert not found.std_errors.any()
    np.testing.assert_allclose(found.values, large_budget_values("marginal")[0][:5], atol=1e-12)


@pytest.mark.parametrize("algorithm", ["exact", "permutation"])
@pytest.mark.parametrize(
    ("sampler", "confounding"),
    [("gaussian", None), ("mixture", None), ("marginal", None), ("gaussian", True)],
)
def test_errors_match_the_spread_over_runs(sampler, confounding, algorithm):
    settings = {"algorithm": algorithm, "max_evals": 400, "confounding": confounding}
    values, errors = repeated(explainer(sampler, **settings), range(8))
    spread = values.var(axis=0, ddof=1).mean()
    claimed = np.mean(errors**2)
    assert 0.85 < np.sqrt(claimed / spread) < 1.25  # Student's t widens them by a tenth


def test_a_single_draw_claims_no_precision():
    found = explainer("gaussian", max_evals=5).explain(ROWS[:2])
    assert np.isfinite(found.values).all()
    assert np.isnan(found.std_errors).all()


@pytest.mark.parametrize(
    ("sampler", "loss"),
    [("gaussian", None), ("small background", None), ("marginal", "squared_error")],
)
def test_global_errors_match_the_spread_over_test_sets(sampler, loss):
    # With a small background no draw is random, so all of the error is between rows.
    rng = np.random.default_rng(0)
    y, shared = (rng.random(len(X)) < model(X)).astype(int), explainer(sampler)
    samples = rng.integers(len(X), size=(60, 12))
    runs = [shared.explain_global(X[rows], y[rows], loss) for rows in samples]
    spread = np.var([run.values for run in runs], axis=0, ddof=1).mean()
    claimed = np.mean([run.std_errors**2 for run in runs])
    assert 0.85 < np.sqrt(claimed / spread) < 1.18
