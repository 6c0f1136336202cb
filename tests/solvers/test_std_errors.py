"""Standard errors mean what they say, for every solver, sampler and budget."""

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
DEFAULT_SEEDS = range(100, 104)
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


def explainer(sampler, random_state=0, **settings):
    return AsymmetricShapleyExplainer(
        model,
        causal_ordering=LAYERS,
        sampler=fitted(sampler),
        random_state=random_state,
        **settings,
    ).fit(X)


@cache
def default_run(sampler, algorithm, seed):
    return explainer(sampler, seed, algorithm=algorithm).explain(ROWS)


@cache
def large_budget_values(sampler, avoided_seed=None):
    """Return the values of ``ROWS`` and their own standard errors, independent of one seed."""
    if isinstance(fitted(sampler), MarginalSampler):
        worth = marginal_worth(model, ROWS, fitted(sampler).background_)
        return brute_force(worth, valid_orders(5, layer_edges(LAYERS))), 0.0
    runs = [default_run(sampler, "exact", seed) for seed in DEFAULT_SEEDS if seed != avoided_seed]
    errors = np.linalg.norm([run.std_errors for run in runs], axis=0) / len(runs)
    return np.mean([run.values for run in runs], axis=0), errors


def covered(found, truth, doubt):
    """Say which 95% intervals hold the truth, leaving out values that claim to be exact."""
    sampled, errors = found.std_errors > 1e-12, np.abs(found.values - truth)
    assert (errors[~sampled] < 1e-12).all()
    return (errors < 1.96 * np.hypot(found.std_errors, doubt))[sampled]


@pytest.mark.parametrize("algorithm", ["exact", "permutation"])
@pytest.mark.parametrize("sampler", ["gaussian", "mixture", "marginal"])
@pytest.mark.parametrize(
    ("settings", "n_seeds"),
    [({"max_evals": 50}, 8), ({"max_evals": 400}, 6), ({"max_evals": 4000, "tol": 0.02}, 5)],
    ids=["tiny", "small", "tol"],
)
def test_intervals_cover_the_large_budget_value(settings, n_seeds, sampler, algorithm):
    runs = (explainer(sampler, seed, algorithm=algorithm, **settings) for seed in range(n_seeds))
    hits = [covered(run.explain(ROWS), *large_budget_values(sampler)) for run in runs]
    assert 0.90 <= np.concatenate(hits).mean() <= 0.98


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
    hits = [
        covered(default_run(sampler, algorithm, seed), *large_budget_values(sampler, seed))
        for seed in DEFAULT_SEEDS
    ]
    assert 0.90 <= np.concatenate(hits).mean() <= 0.98


def test_an_enumerated_background_has_no_error():
    found = explainer("marginal", algorithm="exact").explain(ROWS[:5])
    assert not found.std_errors.any()
    np.testing.assert_allclose(found.values, large_budget_values("marginal")[0][:5], atol=1e-12)


@pytest.mark.parametrize("algorithm", ["exact", "permutation"])
@pytest.mark.parametrize(
    ("sampler", "confounding"),
    [("gaussian", None), ("mixture", None), ("marginal", None), ("gaussian", True)],
)
def test_errors_match_the_spread_over_seeds(sampler, confounding, algorithm):
    settings = {"algorithm": algorithm, "max_evals": 400, "confounding": confounding}
    runs = [explainer(sampler, seed, **settings).explain(ROWS) for seed in range(8)]
    spread = np.var([run.values for run in runs], axis=0, ddof=1).mean()
    claimed = np.mean([run.std_errors**2 for run in runs])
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
