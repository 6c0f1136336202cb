"""The table of paths, against closed forms and brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    TrueGaussian,
    as_graph,
    brute_force,
    chain_covariance,
    gaussian_mean,
    gaussian_rows,
    marginal_worth,
    valid_orders,
)
from sklearn.linear_model import LogisticRegression
from small_network import MatchingRows
from spies import Spy, explainer, people, person_score

from skasv import AsymmetricShapleyExplainer
from skasv._analyses._marginal import rough_marginal_values
from skasv._analyses.paths._balance import balance
from skasv._games._protocol import Cases
from skasv._table import Rows

WEIGHTS = np.array([0.0, 2.0, -1.0])
FORK = np.array([[1, 0.8, -0.5], [0.8, 1, -0.4], [-0.5, -0.4, 1]])


def fitted(model, X, **options):
    return AsymmetricShapleyExplainer(model, random_state=0, **options).fit(X)


def linear(X):
    return 2 * X[:, 1] - X[:, 2]


def assert_within_errors(found, errors, truth):
    assert np.all(np.abs(found - truth) <= 5 * errors + 1e-9)
    assert np.mean(np.abs(found - truth) <= 1.96 * errors + 1e-9) > 0.85


@pytest.mark.parametrize(
    ("covariance", "edges"),
    [(chain_covariance(3, 0.7), [(0, 1), (1, 2)]), (FORK, [(0, 1), (0, 2)]), (FORK, [])],
    ids=["chain", "fork", "no ordering"],
)
def test_linear_gaussian_paths_are_weights_times_steps_in_the_mean(covariance, edges):
    X = gaussian_rows(covariance, 400)
    ordering = as_graph(edges) or None
    paths = fitted(linear, X, causal_ordering=ordering, sampler=TrueGaussian()).explain_paths(X[:5])
    steps = brute_force(lambda S: gaussian_mean(X[:5], S, covariance), valid_orders(3, edges))
    truth = steps.swapaxes(1, 2) * WEIGHTS
    assert_allclose(paths.values, truth, atol=0.03)
    assert_within_errors(paths.values, paths.std_errors, truth)
    assert not paths.values[:, :, 0].any() and not paths.std_errors[:, :, 0].any()


def test_an_intervention_on_an_effect_has_no_path_through_its_cause():
    X = gaussian_rows(chain_covariance(2, 0.8), 400)
    options = {"causal_ordering": [0, 1], "direction": "symmetric", "confounding": False}
    own = fitted(lambda X: X.sum(axis=1), X, sampler=TrueGaussian(), **options)
    truth = [[[a, 0.4 * a], [0, b - 0.4 * a]] for a, b in X[:4]]
    assert_allclose(own.explain_paths(X[:4]).values, truth, atol=0.03)


def tangled(X):
    return np.tanh(X[:, 1] - X[:, 3]) * (1 + X[:, 2]) + (X[:, 1] * X[:, 2] * X[:, 3] > 1)


@pytest.mark.parametrize("edges", [[(0, 1), (1, 3)], []], ids=["graph", "no ordering"])
@pytest.mark.parametrize("sampler", [MatchingRows(), "marginal"], ids=["conditional", "marginal"])
def test_paths_of_a_nonlinear_model_match_brute_force(sampler, edges):
    X = np.random.default_rng(0).integers(2, size=(40, 4)).cumsum(axis=1)
    rows = X[:8]

    def marginal(rows):
        return brute_force(marginal_worth(tangled, rows, X), valid_orders(4))

    def worth(known):
        if sampler == "marginal":
            return marginal_worth(marginal, rows, X)(known)
        agree = (rows[:, None, known] == X[:, known]).all(axis=2)
        return agree @ marginal(X) / agree.sum(axis=1, keepdims=True)

    own = fitted(
        tangled, X, causal_ordering=as_graph(edges) or None, sampler=sampler, max_evals=40_000
    )
    paths, truth = (
        own.explain_paths(rows),
        brute_force(worth, valid_orders(4, edges)).swapaxes(1, 2),
    )
    assert np.linalg.norm(paths.values - truth) < 0.05 * np.linalg.norm(truth)
    assert_within_errors(paths.values, paths.std_errors, truth)
    assert_within_errors(paths.values.sum(axis=1), paths.marginal_std_errors, marginal(rows))
    assert_allclose(paths.values.sum(axis=2), own.transform(rows), atol=1e-12)
    assert not paths.values[:, :, 0].any()


@pytest.mark.parametrize("groups", [None, {"who": ["member", "city"]}])
def test_sums_on_mixed_columns(groups):
    X, _ = people(300)
    model, options = Spy(person_score), {"groups": groups, "max_evals": 1000}
    own = explainer(model, causal_ordering=["visits", ...], **options).fit(X)
    paths = own.explain_paths(X[:6])
    assert_allclose(paths.values.sum(axis=2), own.transform(X[:6]), atol=1e-12)
    assert_allclose(paths.values.sum(axis=1), paths.marginal_values, atol=1e-12)
    exact = explainer(person_score, "marginal", groups=groups, max_evals=9000).fit(X)
    assert_within_errors(paths.marginal_values, paths.marginal_std_errors, exact.transform(X[:6]))
    assert not paths.values[:, :, paths.feature_names.index("visits")].any()
    assert model.seen().dtypes.equals(X.dtypes)


def test_a_row_gets_the_same_paths_in_any_batch():
    X, _ = people()
    own = explainer(person_score).fit(X)
    together, alone = own.explain_paths(X[:5]), own.explain_paths(X[3:4])
    assert_allclose(together[3].values, alone.values, atol=1e-10)
    assert together[3].explanation.index.equals(X.index[3:4])


def test_a_drawn_background_gives_the_training_rows_marginal_values_within_their_errors():
    X = np.random.default_rng(0).lognormal(size=(200, 3))
    paths = explainer(linear).fit(X).explain_paths(X[:3])
    truth = (X[:3] - X.mean(axis=0)) * WEIGHTS
    assert np.all(np.abs(paths.marginal_values - truth) <= 3 * paths.marginal_std_errors + 1e-12)
    assert np.linalg.norm(paths.marginal_std_errors) < 0.5 * np.linalg.norm(truth)
    assert any("drawn" in caveat for caveat in paths.caveats)


def test_paths_of_several_classes_cancel_and_can_be_picked():
    X = gaussian_rows(FORK, 200)
    model = LogisticRegression().fit(X, np.array(list("xyz"))[X.argmax(axis=1)])
    paths = explainer(model, target=list("zxy")).fit(X).explain_paths(X[:4])
    assert paths.values.shape == (4, 3, 3, 3)
    assert_allclose(paths.values.sum(axis=3), 0, atol=1e-10)
    one = paths.for_target("x")
    assert_allclose(one.values.sum(axis=2), paths.explanation.values[..., 1], atol=1e-12)
    lines = paths.to_frame().query("target == 'x'").reset_index(drop=True)
    pd.testing.assert_frame_equal(lines, one.to_frame())
    assert (
        lines.query("row == 2 and feature == 'x0' and input == 'x1'").value.item()
        == (one.values[2, 0, 1])
    )
    predicted = explainer(model).fit(X).explain_paths(X[:4])
    assert_array_equal(predicted.explanation.targets, model.predict(X[:4]))
    assert_allclose(predicted.values.sum(axis=2), predicted.explanation.values, atol=1e-12)
    assert "class" in repr(paths) and "0 rows" in repr(paths[:0])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
def test_one_feature_a_constant_model_and_the_smallest_budget(sampler):
    X = gaussian_rows(FORK, 100)
    alone = explainer(lambda X: X[:, 0] ** 2, sampler).fit(X[:, :1]).explain_paths(X[:2, :1])
    assert_allclose(alone.values[:, 0, 0], X[:2, 0] ** 2 - 1)
    flat = explainer(lambda X: np.zeros(len(X)), sampler).fit(X).explain_paths(X[:2])
    assert not flat.values.any()
    rough = explainer(linear, sampler, max_evals=4).fit(X).explain_paths(X[:2])
    assert_allclose(rough.values.sum(axis=2), rough.explanation.values, atol=1e-12)


def test_too_many_features_are_refused():
    X = np.random.default_rng(0).normal(size=(3, 201))
    with pytest.raises(ValueError, match="groups"):
        fitted(linear, X, sampler="marginal").explain_paths(X)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**16), st.floats(0, 1), st.sampled_from([1e-9, 1, 1e9]))
def test_balancing_meets_the_totals_and_keeps_the_columns(seed, share_exact, scale):
    rng, shape = np.random.default_rng(seed), (2, 4, 4, 2)
    table = rng.normal(size=shape) * scale
    noise = rng.lognormal(-6, 5, shape) * (rng.random(shape) > share_exact) * scale
    table[:, :, 0] = noise[:, :, 0] = 0
    shift = rng.normal(size=shape[:2] + shape[3:]) * scale
    totals = table.sum(axis=2) + shift - shift.mean(axis=1, keepdims=True)
    moved, _ = balance(table, noise, np.zeros(shape), totals, np.zeros(totals.shape))
    assert_allclose(moved.sum(axis=2), totals, atol=1e-10 * scale)
    assert_allclose(moved.sum(axis=1), table.sum(axis=1), atol=1e-10 * scale)
    assert not moved[:, :, 0].any()


def test_balancing_moves_only_the_noisy_entries():
    table, noise = np.ones((1, 2, 2, 1)), np.array([[0, 1.0], [0, 1]])[None, ..., None]
    totals = np.array([[[2.5], [1.5]]])
    moved, _ = balance(table, noise, noise, totals, 0 * totals)
    assert_allclose(moved[0, ..., 0], [[1, 1.5], [1, 0.5]])


def test_rough_marginal_values_are_unbiased_and_leave_an_unread_input_at_zero():
    def model(X):
        return 1 / (1 + np.exp(-X[:, 1:].sum(axis=1)))

    X = np.random.default_rng(0).normal(size=(200, 4))
    engine = fitted(model, X, sampler=TrueGaussian())._engine()
    rough = rough_marginal_values(engine.game, Cases(Rows.read(engine.table, X), None), 2**14)
    errors = rough[..., 0] - brute_force(marginal_worth(model, X, X), valid_orders(4))
    assert not rough[:, 0].any()
    assert (np.abs(errors.mean(axis=0)) <= 4 * errors.std(axis=0) / np.sqrt(len(X)) + 1e-12).all()
    # A row gets 27 orders, whose plain mean would be off by about 1 / sqrt(27).
    assert np.linalg.norm(errors) < 0.2 * np.linalg.norm(rough)
