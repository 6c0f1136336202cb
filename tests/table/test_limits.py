"""Past a stated limit, the refusal names it and comes before the model runs."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from spies import Spy, explainer

from skasv import AsymmetricShapleySelector, unresolved_discrimination
from skasv._table import _columns
from skasv.samplers import GaussianSampler
from skasv.samplers._encoding import _latent


def noise(n_rows, n_columns):
    return np.random.default_rng(0).normal(size=(n_rows, n_columns))


def check_refused(X, message, **settings):
    spy = Spy()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            explainer(spy, **settings).fit(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert not spy.calls
    assert peak < 50e6


@pytest.mark.parametrize("shape", [(10**6, 5001), (10**6, 2000, 3)])
def test_too_many_columns_are_refused_without_reading_them(shape):
    X = np.broadcast_to(0.0, shape)  # 40 GB, if it were ever copied
    check_refused(X, "columns, and the limit is 5,000")
    y = np.broadcast_to(0, len(X))
    for call in (
        lambda: AsymmetricShapleySelector(Spy()).fit(X, y),
        lambda: unresolved_discrimination(Spy(), X, y, sensitive=0, resolving=1),
        lambda: GaussianSampler().fit(X),
    ):
        with pytest.raises(ValueError, match="the limit is 5,000"):
            call()


def test_too_many_features_are_refused_without_reading_them():
    X = np.broadcast_to(0.0, (10**6, 2001))
    check_refused(X, "2,001 features, and the limit is 2,000.*`groups`")


def test_groups_bring_the_widest_table_within_the_limit():
    X = noise(3, 5000)
    groups = {"left": range(2500), "right": range(2500, 5000)}
    values = explainer(lambda X: X[:, -1], "marginal", groups=groups).fit(X).transform(X)
    assert_allclose(values, np.c_[np.zeros(3), X[:, -1] - X[:, -1].mean()], atol=1e-12)


def test_too_many_levels_are_refused_by_the_name_of_the_column(monkeypatch):
    monkeypatch.setattr(_columns, "MAX_LEVELS", 20)
    X = pd.DataFrame({"x": 0.0, "id": [f"n{k:02}" for k in range(21)]})
    check_refused(X, "'id' has 21 levels, and the limit is 20")
    assert explainer(Spy()).fit(X[:20]).n_features_in_ == 2


@pytest.mark.parametrize("n_features", [21, 100, 1000])
def test_an_infeasible_exact_run_is_refused(n_features):
    message = "infeasible.*valid coalitions.*algorithm='permutation'"
    check_refused(noise(5, n_features), message, algorithm="exact", max_evals="auto")


@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
@pytest.mark.parametrize(("algorithm", "n_needed"), [("permutation", 6), ("exact", 63)])
def test_the_least_budget_that_a_refusal_states_is_enough(sampler, algorithm, n_needed):
    X, least = noise(20, 6), n_needed + (sampler == "marginal")  # which also plays v(none)
    settings = {"sampler": sampler, "algorithm": algorithm}
    check_refused(X, rf"(minimum is|at least) {least}\b", max_evals=least - 1, **settings)
    spy = Spy(lambda X: X.sum(axis=1))
    fitted = explainer(spy, max_evals=least, **settings).fit(X)
    spy.calls.clear()
    assert_allclose(fitted.transform(X[:1]).sum(), X[0].sum() - X.sum(axis=1).mean())
    assert len(spy.seen()) <= 16 + least  # the stored rows show that the model is unchanged


def test_the_autoregressive_sampler_refuses_a_wide_table_and_names_another():
    with pytest.raises(ValueError, match=r"at most 200 columns.*'mixture'"):
        explainer(Spy(), "autoregressive", max_evals=400).fit(noise(30, 201))


def test_a_sampler_learns_from_a_sample_but_the_base_value_uses_every_row(monkeypatch):
    monkeypatch.setattr(_latent, "MAX_ROWS", 200)
    x = np.sort(noise(2000, 1)[:, 0])
    X = pd.DataFrame(
        {"x": x, "y": x + noise(2000, 2)[:, 1] / 10, "id": np.arange(2000).astype(str)}
    )
    fitted = explainer(lambda X: X["y"]).fit(X)
    assert_allclose(fitted.expected_value_, X["y"].mean())
    assert_allclose(fitted.coalition_value(X[100::200], ["x", "id"]), x[100::200], atol=0.1)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_numbers_too_extreme_to_learn_from_are_refused(scale):
    with pytest.raises(ValueError, match=r"as extreme as .* Rescale"):
        explainer(Spy()).fit(noise(100, 2) * scale)
