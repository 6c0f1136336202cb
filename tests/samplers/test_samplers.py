"""Each sampler against true conditionals, and the choice among them."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skasv import AsymmetricShapleyExplainer
from skasv._nn._dense import dense, dense_weights
from skasv.datasets import make_known_problem
from skasv.samplers import AutoregressiveSampler, GaussianSampler, MixtureSampler, VAESampler
from skasv.samplers._mixtures import _search

FLEXIBLE = [
    MixtureSampler(random_state=0),
    AutoregressiveSampler(max_steps=600, random_state=0),
    VAESampler(max_steps=900, hidden_size=48, random_state=0),
]


MANY = np.random.default_rng(2).random((1, 4000, 32))


def draws(sampler, row, known, n_draws=4000):
    noise = np.random.default_rng(1).random((1, n_draws, sampler.n_noise_))
    return sampler.sample(np.array([row], dtype=float), np.array([known], dtype=bool), noise)[0]


def relative_error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def explainer_for(problem, sampler):
    return AsymmetricShapleyExplainer(
        problem.model,
        causal_ordering=problem.causal_ordering,
        sampler=sampler,
        max_evals=4000,
        random_state=0,
    ).fit(problem.X_train)


@pytest.fixture(scope="module")
def mixed():
    """A category shifts x, whose square drives y and whose sign drives a mostly zero column."""
    rng = np.random.default_rng(0)
    level = rng.integers(2, size=4000)
    x = level - 0.5 + rng.normal(size=4000)
    spike = (rng.random(4000) < np.where(x > 0, 0.5, 0.1)) * rng.integers(50, 500, 4000)
    return np.c_[level, x, x**2 + 0.3 * rng.normal(size=4000), spike]


@pytest.fixture(scope="module", params=FLEXIBLE, ids=lambda sampler: type(sampler).__name__)
def flexible(request, mixed):
    return clone(request.param).fit(mixed, n_levels=np.array([2, 0, 0, 0]))


def test_effects_given_a_cause(flexible):
    for x in (-1.0, 1.2):
        drawn = draws(flexible, [0, x, 0, 0], [0, 1, 0, 0])
        assert drawn[:, 2].mean() == pytest.approx(x**2, abs=0.2)
        assert (drawn[:, 3] > 0).mean() == pytest.approx(0.5 if x > 0 else 0.1, abs=0.08)
        assert drawn[:, 0].mean() == pytest.approx(1 / (1 + np.exp(-x)), abs=0.08)


def assert_has_two_modes(sampler):
    x = draws(sampler, [0, 0, 2.25, 0], [0, 0, 1, 0])[:, 1]
    assert np.abs(x).mean() == pytest.approx(1.5, abs=0.15)
    assert (x > 0).mean() == pytest.approx(0.5, abs=0.12)


def test_a_cause_given_its_effect_has_two_modes(flexible):
    if isinstance(flexible, VAESampler):
        pytest.skip("It takes the VAE twice these steps to find both, so a study checks that.")
    assert_has_two_modes(flexible)


@pytest.mark.study
@pytest.mark.parametrize("seed", range(4))
def test_a_longer_trained_vae_finds_both_modes(mixed, seed):
    sampler = VAESampler(max_steps=1800, hidden_size=48, random_state=seed)
    assert_has_two_modes(sampler.fit(mixed, n_levels=[2, 0, 0, 0]))


def test_hidden_cells_are_never_read(flexible):
    known = [1, 0, 0, 0]
    first, second = (draws(flexible, row, known, 50) for row in ([1, 0, 0, 0], [1, 9, np.nan, 70]))
    assert_array_equal(first, second)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 3), min_size=4, max_size=4))
def test_a_path_is_its_coalitions_one_by_one(flexible, mixed, steps):
    steps, noise = np.array([steps]), np.random.default_rng(0).random((1, 5, flexible.n_noise_))
    path = flexible.sample_path(mixed[:1], steps, 3, noise)
    for step in range(3):
        hidden = steps[0] > step
        alone = flexible.sample(mixed[:1], ~hidden[None], noise)
        if isinstance(flexible, MixtureSampler) and step < 2:
            # Its noise goes to columns in an order that depends on the rest of the path.
            along = flexible.sample_path(mixed[:1], steps, 3, MANY[..., : flexible.n_noise_])
            path_means = along[0, step][:, hidden].mean(axis=0)
            many = draws(flexible, mixed[0], ~hidden)[:, hidden]
            assert (np.abs(path_means - many.mean(axis=0)) <= 0.1 * many.std(axis=0)).all()
        else:
            assert_allclose(path[0, step][:, hidden], alone[0][:, hidden], atol=1e-9)


@pytest.mark.study
def test_networks_for_an_ordering_still_serve_other_coalitions(mixed):
    before = np.triu(np.ones((4, 4), dtype=bool), 1)
    sampler = AutoregressiveSampler(max_steps=1200, random_state=0)
    sampler.fit(mixed, n_levels=np.array([2, 0, 0, 0]), before=before)
    assert draws(sampler, [1, 1, 0, 0], [1, 1, 0, 0])[:, 2].mean() == pytest.approx(1, abs=0.1)
    x = draws(sampler, [0, 0, 2.25, 0], [0, 0, 1, 0])[:, 1]
    assert np.abs(x).mean() == pytest.approx(1.5, abs=0.15)


@pytest.mark.parametrize("sampler", [GaussianSampler, MixtureSampler])
def test_gaussian_conditionals_hold_behind_a_logarithm(sampler):
    normal = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 5000)
    fitted = sampler(random_state=0).fit(np.c_[normal[:, 0], np.exp(normal[:, 1])])
    logs = np.log(draws(fitted, [1.5, 1], [1, 0], 20_000)[:, 1])
    assert (logs.mean(), logs.std()) == pytest.approx((0.9, 0.8), abs=0.04)


@pytest.mark.parametrize("sampler", [GaussianSampler, MixtureSampler])
def test_two_categories_keep_their_link(sampler):
    rng = np.random.default_rng(0)
    first = rng.integers(2, size=3000)
    X = np.c_[first, first ^ (rng.random(3000) < 0.2)]
    fitted = sampler(random_state=0).fit(X, n_levels=np.array([2, 2]))
    assert draws(fitted, [1, 0], [1, 0])[:, 1].mean() == pytest.approx(0.8, abs=0.07)


def test_the_mixture_keeps_the_link_of_two_flags_on_any_seed():
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [400, 100, 200, 300], axis=0)
    for seed in range(8):
        fitted = MixtureSampler(random_state=seed).fit(X)
        assert draws(fitted, [1, 0], [1, 0])[:, 1].mean() == pytest.approx(0.6, abs=0.05)


def test_weights_count_as_copies():
    x = np.random.default_rng(0).normal(size=(3000, 1))
    fitted = MixtureSampler(random_state=0).fit(x, sample_weight=np.exp(0.5 * x[:, 0]))
    assert draws(fitted, [0], [0]).mean() == pytest.approx(0.5, abs=0.06)


def test_a_mixture_sized_on_some_rows_is_finished_on_all(monkeypatch):
    monkeypatch.setattr(_search, "MAX_SEARCH_ROWS", 200)
    normal = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 20_000)
    covariance = GaussianSampler(random_state=0).fit(normal).mixture_["covariances"][0]
    correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    assert correlation == pytest.approx(np.corrcoef(normal.T)[0, 1], abs=0.005)


def test_a_wide_table_is_shrunk_toward_independence():
    X = np.random.default_rng(0).normal(size=(61, 80))
    fitted = MixtureSampler(random_state=0).fit(X[1:])
    drawn = draws(fitted, X[0], np.arange(80) < 60)[:, 60:]
    assert np.abs(drawn.mean(axis=0)).mean() < 0.25
    assert drawn.std(axis=0).mean() == pytest.approx(1, abs=0.15)


def test_numpy_and_torch_run_the_same_network():
    rng = np.random.default_rng(0)
    weights, x = dense_weights("net", [3, 8, 8, 2], rng), 4 * rng.normal(size=(20, 3))
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    assert_allclose(dense(weights, "net", x), dense(tensors, "net", torch.tensor(x)), atol=1e-12)


def test_training_leaves_torch_as_it_was(mixed):
    state, n_threads = torch.get_rng_state(), torch.get_num_threads()
    VAESampler(max_steps=30).fit(mixed[:200])
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == n_threads


@pytest.mark.parametrize(
    ("kind", "suitable", "bound"),
    [
        pytest.param("gaussian", ["gaussian", "mixture"], 0.08, marks=pytest.mark.study),
        ("clusters", ["mixture"], 0.12),
        pytest.param("graph", ["graph"], 0.15, marks=pytest.mark.study),
    ],
)
def test_auto_finds_the_sampler_that_suits_the_data(kind, suitable, bound):
    problem = make_known_problem(kind, n_features=6, n_explain=30, n_draws=512, random_state=1)
    auto = explainer_for(problem, "auto")
    assert sum(auto.sampler_.weights_.get(name, 0) for name in suitable) > 0.5
    assert {"gaussian", "mixture"} <= set(auto.sampler_scores_)
    assert relative_error(auto.transform(problem.X_explain), problem.values) < bound
    rows = problem.X_train[:1000]
    assert explainer_for(problem, "marginal").score(rows) < auto.score(rows)


@pytest.mark.parametrize(("sampler", "expected"), [("gaussian", -0.36), ("marginal", -1.0)])
def test_score_is_minus_the_squared_error_of_the_conditional_mean(sampler, expected):
    normal = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 8000)
    X = pd.DataFrame(normal, columns=["a", "b"])
    explainer = AsymmetricShapleyExplainer(
        lambda X: X["b"], causal_ordering=["a", "b"], sampler=sampler, random_state=0
    )
    assert explainer.fit(X[:4000]).score(X[4000:]) == pytest.approx(expected, rel=0.05)
