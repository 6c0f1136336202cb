"""Bounds over the valid orders, against closed forms and brute force."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import (
    Spy,
    TrueGaussian,
    as_graph,
    brute_force,
    chain_covariance,
    empirical_worth,
    gaussian_rows,
    layer_edges,
    linear_gaussian_worth,
    marginal_worth,
    table_model,
    valid_orders,
)
from small_network import MatchingRows, network_model, network_rows

from skasv import AsymmetricShapleyExplainer, WeightedOrderings


def true_bounds(worth, orders):
    seen = {}

    def once(known):
        if (key := known.tobytes()) not in seen:
            seen[key] = worth(known)
        return seen[key]

    values = np.array([brute_force(once, [order]) for order in orders])
    return values.min(axis=0), values.max(axis=0)


def bound_game(game, n_features, **options):
    """Set a row of ones against a row of zeros, so that v(S) is ``game`` at S's mask."""
    explainer = AsymmetricShapleyExplainer(game, sampler="marginal", random_state=0, **options)
    return explainer.fit(np.zeros((1, n_features))).explain_bounds(np.ones((1, n_features)))


def share_covered(found, low, high):
    misses = np.abs([found.low - low, found.high - high])
    return (
        misses <= 1.96 * np.array([found.low_uncertainty, found.high_uncertainty]) + 1e-9
    ).mean()


@st.composite
def dags(draw):
    n_features = draw(st.integers(1, 5))
    pairs = list(combinations(draw(st.permutations(range(n_features))), 2))
    return n_features, [pair for pair in pairs if draw(st.integers(0, 3)) == 0]


@settings(max_examples=25)
@given(dags(), st.integers(0, 1000))
def test_bounds_and_their_narrowing_match_enumeration_on_random_dags(dag, seed):
    n, edges = dag
    game = table_model(np.random.default_rng(seed).normal(size=2**n))
    found = bound_game(game, n, causal_ordering=as_graph(edges))
    low, high = true_bounds(game, valid_orders(n, edges))
    assert found.is_exhaustive
    assert_allclose([found.low[0], found.high[0]], [low, high], atol=1e-12)
    assert not found.high_uncertainty.any()
    for (i, j), narrowing in zip(found.free_pairs.tolist(), found.narrowing[0], strict=True):
        ordered = [true_bounds(game, valid_orders(n, [*edges, edge])) for edge in [(i, j), (j, i)]]
        left = np.mean([np.sum(most - least) for least, most in ordered])
        assert narrowing == pytest.approx((high - low).sum() - left, abs=1e-9)


@pytest.mark.parametrize("direction", ["distal", "proximate"])
@pytest.mark.parametrize("second", [(3, 2, 1, 0), {2: [0]}], ids=["whole", "graph"])
def test_weighted_orderings_allow_the_orders_of_each(second, direction):
    game = table_model(np.random.default_rng(0).normal(size=16))
    views = WeightedOrderings([((0, 1, 3, 2), 0.9), (second, 0.1), (None, 0)])
    found = bound_game(game, 4, causal_ordering=views, direction=direction)
    orders = [(0, 1, 3, 2), *([second] if isinstance(second, tuple) else valid_orders(4, [(2, 0)]))]
    expected = true_bounds(game, [order[:: 1 if direction == "distal" else -1] for order in orders])
    assert_allclose([found.low[0], found.high[0]], expected, atol=1e-12)


def test_a_gaussian_problem_matches_its_closed_form_and_names_the_dependent_pair():
    covariance = np.eye(4)
    covariance[[1, 3], [3, 1]], covariance[[0, 2], [2, 0]] = 0.8, 0.2
    X, weights = gaussian_rows(covariance, 300), np.array([1.0, 0, 1, 1])
    explainer = AsymmetricShapleyExplainer(lambda X: X @ weights, sampler=TrueGaussian())
    found = explainer.set_params(random_state=0).fit(X).explain_bounds(X[:6])
    expected = true_bounds(linear_gaussian_worth(weights, X[:6], covariance), valid_orders(4))
    assert_allclose([found.low, found.high], expected, atol=1e-6)
    assert found.pair_to_order == ("x1", "x3")
    assert found.pairs().iloc[1].tolist()[:2] == ["x0", "x2"]
    assert "Ordering 'x1' and 'x3'" in repr(found)


def test_a_small_network_matches_brute_force():
    population = network_rows(400)
    X, edges = np.unique(population, axis=0), [(0, 2)]
    explainer = AsymmetricShapleyExplainer(
        network_model, causal_ordering=as_graph(edges), sampler=MatchingRows()
    )
    found = explainer.set_params(random_state=0).fit(population).explain_bounds(X)
    low, high = true_bounds(empirical_worth(network_model, X, population), valid_orders(4, edges))
    assert_allclose([found.low, found.high], [low, high], atol=0.08)
    assert share_covered(found, low, high) > 0.9


def test_noise_does_not_widen_the_bounds_and_their_intervals_hold():
    def model(X):
        return np.tanh(X[:, :3].sum(axis=1)) * X[:, 3] + np.abs(X[:, 4] + X[:, 0])

    X = np.random.default_rng(0).normal(size=(2000, 6))
    explainer = AsymmetricShapleyExplainer(
        model, sampler="marginal", max_evals=6000, random_state=0
    )
    found = explainer.fit(X).explain_bounds(X[:40])
    low, high = true_bounds(marginal_worth(model, X[:40], X), valid_orders(6))
    assert not found.low[:, 5].any() and not found.high[:, 5].any()
    assert 0.92 < share_covered(found, low, high) < 0.995
    assert 0.9 < (found.high - found.low).sum() / (high - low).sum() < 1.02
    assert (found.low <= found.explanation.values).all()
    assert (found.explanation.values <= found.high).all()


def test_intervals_hold_when_each_of_a_thousand_coalitions_gets_few_draws():
    def model(X):
        return np.tanh(X[:, :5].sum(axis=1)) * X[:, 5] + np.abs(X[:, 6:].sum(axis=1) - X[:, 0])

    X = np.random.default_rng(1).normal(size=(300, 10))
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal", random_state=0)
    found = explainer.fit(X).explain_bounds(X[:16])
    masks = (np.arange(2**10)[:, None] >> np.arange(10) & 1).astype(bool)
    values = np.array(list(map(marginal_worth(model, X[:16], X), masks)))
    steps = np.array([values[masks[:, i]] - values[~masks[:, i]] for i in range(10)])
    low, high = steps.min(axis=1).T, steps.max(axis=1).T
    assert found.is_exhaustive
    assert share_covered(found, low, high) > 0.85
    assert 0.92 < (found.high - found.low).sum() / (high - low).sum() < 1.08


def test_a_chain_has_nothing_to_bound():
    X = gaussian_rows(chain_covariance(3, 0.5), 200)
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 2] ** 2, causal_ordering="sequential", sampler="gaussian", random_state=0
    ).fit(X)
    found, explanation = explainer.explain_bounds(X[:3]), explainer.explain(X[:3])
    assert_allclose([found.low, found.high], [explanation.values] * 2)
    assert_allclose(found.high_uncertainty, explanation.uncertainty)
    assert found.pair_to_order is None and found.pairs().empty


@pytest.mark.parametrize("n_first", [0, 3])
def test_a_search_finds_the_extremes_of_thirty_features(n_first):
    rng = np.random.default_rng(0)
    pairs = np.triu(rng.normal(size=(30, 30)) * (rng.random((30, 30)) < 0.3), 1)
    pairs[7, 20] = 9
    both = pairs + pairs.T
    ordering = [range(n_first), ...] if n_first else None
    found = bound_game(lambda X: ((X @ pairs) * X).sum(axis=1), 30, causal_ordering=ordering)
    layer = np.arange(30) >= n_first
    fixed, free = (both * (layer[:, None] > layer)).sum(axis=1), both * (layer[:, None] == layer)
    assert not found.is_exhaustive and "search" in found.caveats[-1]
    assert_allclose(found.low[0], fixed + free.clip(max=0).sum(axis=1), atol=1e-9)
    assert_allclose(found.high[0], fixed + free.clip(min=0).sum(axis=1), atol=1e-9)
    assert found.pair_to_order == ("x7", "x20")


def test_a_search_never_leaves_the_valid_orders():
    edges = [(k, k + 1) for k in range(0, 24, 2)] + layer_edges([[0, 2], [5, 7]])
    causes, effects = np.transpose(edges)
    weights = np.random.default_rng(0).normal(size=24)

    def game(X):
        return np.sin(X @ weights) + 1000 * (X[:, effects] > X[:, causes]).sum(axis=1)

    views = WeightedOrderings([(as_graph(edges), 0.5), ("sequential", 0.5)])
    found = bound_game(game, 24, causal_ordering=views, max_evals=4000)
    widest = 2 * np.abs(np.sin(weights / 2))
    assert not found.is_exhaustive
    assert (np.abs([found.low[0], found.high[0]]) <= widest + 1e-9).all()
    assert (found.high - found.low).sum() > 0.95 * 2 * widest.sum()


def test_rows_and_classes_are_picked_and_a_row_is_the_same_alone():
    def model(X):
        return np.c_[X["a"] * X["b"], X["b"] + np.exp(X["c"])]

    X = pd.DataFrame(gaussian_rows(chain_covariance(3, 0.5), 200), columns=list("abc"))
    explainer = AsymmetricShapleyExplainer(
        model, sampler="gaussian", target=[0, 1], max_evals=1000, random_state=0
    ).fit(X)
    found = explainer.explain_bounds(X[10:14])
    one, alone = pickle.loads(pickle.dumps(found[2])), explainer.explain_bounds(X[12:13])
    for name in ("low", "high", "low_uncertainty", "narrowing"):
        assert_allclose(getattr(one, name), getattr(alone, name), atol=1e-12)
    line = found.to_frame().set_index(["row", "target", "feature"]).loc[(12, 1, "c")]
    assert (line["low"], line["high"]) == (found.low[2, 2, 1], found.high[2, 2, 1])


@pytest.mark.parametrize(
    ("n_features", "options", "message"),
    [(17, {"algorithm": "exact"}, "too many to try every step"), (201, {}, "at most 200 features")],
)
def test_a_request_too_large_is_refused_before_any_work(n_features, options, message):
    model, X = Spy(lambda X: X.sum(axis=1)), np.eye(n_features)[:2]
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal", **options).fit(X)
    model.n_evals = 0
    with pytest.raises(ValueError, match=message):
        explainer.explain_bounds(X)
    assert model.n_evals < 100


def test_a_feature_alone_in_its_layer_has_one_error_and_a_lone_pair_has_no_rival():
    X = gaussian_rows(chain_covariance(3, 0.6), 300)
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 0] + X[:, 1] * X[:, 2],
        causal_ordering=[0, [1, 2]],
        sampler="gaussian",
        max_evals=200,
        random_state=0,
    )
    found = explainer.fit(X).explain_bounds(X[:3])
    asvs = found.explanation
    assert (asvs.uncertainty[:, 0] > asvs.std_errors[:, 0]).all()
    for uncertainty in (found.low_uncertainty, found.high_uncertainty):
        assert_allclose(uncertainty[:, 0], asvs.uncertainty[:, 0])
    assert "Only the order of 'x1' and 'x2' is left" in repr(found)
    assert "narrow" not in repr(found)
