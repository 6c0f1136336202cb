"""Gaps against closed forms, with right and wrong samplers."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LinearRegression

from skasv._analyses._gap import explain_gap
from skasv._analyses._gap_balance import Balance, Terms
from skasv._analyses._gap_support import describe_missing_support
from skasv._table import Rows, Table
from skasv.samplers import GaussianSampler, MarginalSampler

pytestmark = pytest.mark.filterwarnings("error:.*lie where")

CHAIN = np.array([[0, 0.8, 0], [0, 0, -0.5], [0, 0, 0]])
FORK = np.array([[0, 0.8, -0.5], [0, 0, 0], [0, 0, 0]])
SLOPES = np.array([1.0, 2.0, 3.0])


def draw(edges, shifts, n_rows, seed):
    noise = np.random.default_rng(seed).normal(size=(n_rows, 3)) + shifts
    return noise @ np.linalg.inv(np.eye(3) - edges)


def linear(X):
    return X @ SLOPES


def gap(model, reference, other, **given):
    return explain_gap(
        model, reference, other, **{"sampler": "gaussian", "random_state": 0} | given
    )


def assert_covers(found, truth, widest):
    assert (np.abs(found.values - truth) < 3 * found.uncertainty).all()
    assert found.uncertainty.max() < widest
    assert found.values.sum() == pytest.approx(found.total - found.baseline, abs=1e-10)


class Independent:
    """A wrong sampler: it draws cells of mean 0 and variance 1, whatever is known."""

    n_noise_ = 3

    def fit(self, X, n_levels, sample_weight):
        return self

    def sample(self, X, known, noise):
        return np.sqrt(12) * (noise - 0.5)


@pytest.mark.parametrize("sampler", ["gaussian", Independent()], ids=["right", "wrong"])
@pytest.mark.parametrize("shifts", [[0.5, 0, 0], [0, 0.5, 0], [0.3, -0.4, 0.5]], ids=str)
@pytest.mark.parametrize(
    ("edges", "graph"), [(CHAIN, {0: [1], 1: [2]}), (FORK, {0: [1, 2]})], ids=["chain", "fork"]
)
def test_each_shifted_mechanism_gets_its_total_effect(edges, graph, shifts, sampler):
    reference, other = draw(edges, 0, 3000, 0), draw(edges, shifts, 2500, 1)
    found = gap(linear, reference, other, causal_ordering=graph, sampler=sampler)
    assert_covers(found, shifts * (np.linalg.inv(np.eye(3) - edges) @ SLOPES), widest=0.13)
    assert (found.baseline, found.total) == pytest.approx(
        (linear(reference).mean(), linear(other).mean())
    )


def test_with_no_ordering_the_values_are_the_conditional_shapley_values():
    rng, mixing = np.random.default_rng(0), np.array([[1, 0.6], [0, 0.8]])
    reference, other = rng.normal(size=(2, 4000, 2)) @ mixing
    found = gap(lambda X: X[:, 0], reference, other + np.array([0, 0.5]))
    # Known alone, the second column suggests 0.6 * 0.5, which the first then takes back.
    assert_covers(found, [-0.15, 0.15], widest=0.02)


@pytest.mark.parametrize("sampler", ["gaussian", "marginal", pytest.param(Independent(), id="own")])
def test_errors_match_the_spread_over_new_tables(sampler):
    def model(X):
        return X[:, 2] + X[:, 0] * X[:, 1]

    runs = [
        gap(
            model,
            draw(CHAIN, 0, 240, 2 * seed),
            draw(CHAIN, [0.3, 0, 0], 100, 2 * seed + 1),
            causal_ordering=[0, 1, 2],
            sampler=sampler,
            random_state=seed,
        )
        for seed in range(40)
    ]
    spread = np.std([run.values for run in runs], axis=0)
    ratio = np.mean([run.uncertainty for run in runs], axis=0) / spread
    assert ((ratio > 0.75) & (ratio < 1.5)).all(), ratio


@settings(max_examples=10, deadline=None)
@given(st.integers(10, 90), st.integers(10, 90))
def test_the_marginal_gap_of_a_linear_model_is_oaxaca_blinder(n_reference, n_other):
    reference, other = draw(CHAIN, 0, n_reference, 0).round(), draw(FORK, 0.3, n_other, 1)
    slopes = np.array([1.0, 0.0, -2.0])
    with warnings.catch_warnings(action="ignore"):  # a few rounded rows cover little
        found = gap(lambda X: X @ slopes + 5, reference, other, sampler="marginal")
    assert_allclose(found.values, slopes * (other.mean(axis=0) - reference.mean(axis=0)), atol=1e-9)
    assert found.values[1] == found.uncertainty[1] == 0


def test_the_marginal_errors_are_those_of_two_means():
    reference, other = draw(CHAIN, 0, 900, 0), draw(CHAIN, 0.3, 400, 1)
    found = gap(linear, reference, other, sampler=MarginalSampler().fit(other[:5]))
    expected = SLOPES * np.sqrt(reference.var(axis=0) / 900 + other.var(axis=0) / 400)
    assert_allclose(found.uncertainty, expected, rtol=0.05)


@settings(max_examples=20, deadline=None)
@given(st.permutations(range(3)))
def test_the_weights_give_the_known_terms_the_other_means(positions):
    reference, other = draw(CHAIN, 0, 5000, 0), draw(FORK, 0.4, 50, 1)
    values = np.vstack([reference, other]) - reference.mean(axis=0)
    balance = Balance(Terms(values, np.arange(3).repeat(2).reshape(3, 2)), 5000)
    weights = balance.along(np.array(positions), np.arange(5000), np.ones((5000, 4)))[0]
    known = np.array(positions)[:, None] < np.arange(4)
    missed = reference.T @ weights / 5000 - other.mean(axis=0)[:, None]
    assert np.abs(missed[known]).max() < 1e-3 < np.abs(missed[~known]).min()


def towns(share_north, n_rows, seed):
    rng = np.random.default_rng(seed)
    north = rng.random(n_rows) < share_north
    rent = np.where(rng.random(n_rows) < 0.1, np.nan, 2 * north + rng.normal(size=n_rows))
    return pd.DataFrame({"town": np.where(north, "north", "south"), "rent": rent})


def rent_of(X):
    return np.nan_to_num(np.asarray(X["rent"], dtype=float))


def test_labels_missing_values_and_other_containers():
    reference, other = towns(0.3, 1500, 0), towns(0.6, 1500, 1)
    found = gap(rent_of, reference, other, causal_ordering=["town", "rent"])
    assert found.feature_names == ["town", "rent"]
    assert_covers(found, [0.9 * 2 * 0.3, 0], widest=0.06)
    frames = map(pl.from_pandas, (reference, other))
    assert_allclose(gap(rent_of, *frames, causal_ordering=["town", "rent"]).values, found.values)


def test_one_group_takes_the_whole_gap_and_a_fitted_sampler_is_reused():
    reference, other = draw(CHAIN, 0, 200, 0), draw(CHAIN, 0.3, 200, 1)
    sampler = GaussianSampler().fit(reference)
    sampler.fit = None
    found = gap(linear, reference, other, groups={"all": [0, 1, 2]}, sampler=sampler)
    assert_allclose(found.values, [found.total - found.baseline])
    spread = np.hypot(linear(reference).std(), linear(other).std()) / np.sqrt(200)
    assert_allclose(found.uncertainty, spread, rtol=0.15)


def test_classes_cancel_and_jobs_change_nothing():
    reference, other = draw(CHAIN, 0, 100, 0), draw(CHAIN, 0.3, 100, 1)

    def model(X):
        return softmax(X, axis=1)

    found = [gap(model, reference, other, target=k) for k in range(3)]
    assert_allclose(sum(own.values for own in found), 0, atol=1e-12)
    assert found[2].measure == "mean output for class 2"
    assert_array_equal(gap(model, reference, other, target=2, n_jobs=2).values, found[2].values)
    with pytest.raises(ValueError, match="Choose with `target`"):
        gap(model, reference, other)


def test_a_warning_names_where_the_reference_has_no_rows():
    reference = draw(CHAIN, 0, 400, 0)
    with pytest.warns(UserWarning, match=r"lie where X_reference has none, in the columns \[2\]"):
        gap(linear, reference, draw(CHAIN, [0, 0, 4], 400, 1), sampler="marginal")
    with pytest.warns(UserWarning, match=r"in the columns \['town'\]"):
        other = towns(0.5, 400, 1).replace("north", "east")
        gap(rent_of, towns(0.5, 400, 0), other)
    reference[:, 1] = reference[:, 0] + reference[:, 1] / 10
    with pytest.warns(UserWarning, match="in the combination"):
        found = gap(linear, reference, reference * [1, -1, 1], sampler="marginal")
    assert "extrapolation" in found.caveats[0]


@pytest.mark.parametrize(("n_rows", "n_columns"), [(12, 2), (40, 10), (300, 100), (3000, 3)])
def test_like_tables_get_no_warning(n_rows, n_columns):
    for seed in range(5):
        reference, other = np.random.default_rng(seed).standard_t(4, (2, n_rows, n_columns))
        table = Table.learn(reference)
        assert not describe_missing_support(Rows.read(table, reference), Rows.read(table, other), 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimator": LinearRegression()}, "Fit it first"),
        ({"X_other": np.ones((3, 3))}, "X_other has 3 rows"),
        ({"X_other": np.ones((30, 2))}, "must have the columns of X_reference"),
        ({"target": [0, 1]}, "one class"),
        ({"sampler": "gausian"}, "sampler must be one of"),
    ],
)
def test_bad_input_is_refused(changes, message):
    X = draw(CHAIN, 0, 30, 0)
    with pytest.raises(ValueError, match=message):
        explain_gap(**{"estimator": linear, "X_reference": X, "X_other": X} | changes)
