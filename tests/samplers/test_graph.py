"""The graph sampler and the blend, against true conditionals and group-bys."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import brute_force, chain_covariance, linear_gaussian_worth, valid_orders

from skasv import AsymmetricShapleyExplainer
from skasv.datasets import make_known_problem
from skasv.samplers import BlendedSampler, GaussianSampler, GraphSampler


def draws(sampler, row, known):
    noise = np.random.default_rng(1).random((1, 8000, sampler.n_noise_))
    return sampler.sample(np.array([row], dtype=float), np.array([known], dtype=bool), noise)[0]


def relative_error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def test_the_data_add_an_edge_and_drop_one():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 1000))
    X = pd.DataFrame({"a": a, "b": a**2 + b, "c": c, "d": a**2 + b + d})
    graph = {"a": ["b", "c"], "c": ["d"], "b": []}
    explainer = AsymmetricShapleyExplainer(lambda X: X.d, causal_ordering=graph, sampler="graph")
    parents = explainer.set_params(random_state=0).fit(X).sampler_.parents_
    assert parents == [[], [0], [], [1]]


def test_parents_that_tell_only_together_are_kept_if_the_graph_names_them():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(1000, 3))
    X[:, 2] = X[:, 0] ^ X[:, 1] ^ (rng.random(1000) < 0.1)
    edges = np.array([[0, 0, 1], [0, 0, 1], [0, 0, 0]], dtype=bool)
    sampler = GraphSampler(random_state=0).fit(X, n_levels=[2, 2, 2], before=edges, edges=edges)
    in_cell = X[(X[:, 0] == 1) & (X[:, 1] == 0), 2].mean()
    assert draws(sampler, [1, 0, 0], [1, 1, 0])[:, 2].mean() == pytest.approx(in_cell, abs=0.02)


def test_every_conditional_of_a_chain_of_levels_is_right_in_both_directions():
    rng = np.random.default_rng(0)
    X = (rng.random((6000, 4)) < [0.3, 0.15, 0.2, 0.1]).cumsum(axis=1) % 2
    sampler = GraphSampler(random_state=0).fit(X, n_levels=[2] * 4)
    row = np.array([1, 0, 0, 1])
    for known in map(np.array, product([False, True], repeat=4)):
        matching = X[(row == X)[:, known].all(axis=1)]
        error = np.abs(draws(sampler, row, known).mean(axis=0) - matching.mean(axis=0)).max()
        assert error < 0.02 + 1.5 / np.sqrt(len(matching))


def test_a_path_is_its_coalitions_one_by_one():
    X = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=1)
    sampler = GraphSampler(random_state=0).fit(X, before=np.triu(np.ones((4, 4), dtype=bool), 1))
    noise, steps = np.random.default_rng(0).random((1, 5, sampler.n_noise_)), np.arange(4)[None]
    path = sampler.sample_path(X[:1], steps, 3, noise)
    for step in range(3):
        alone = sampler.sample(X[:1], steps <= step, noise)
        assert_allclose(path[0, step, :, step + 1 :], alone[0, :, step + 1 :])


def test_a_wide_sparse_table_needs_few_rows():
    covariance, rng = chain_covariance(100, 0.7), np.random.default_rng(0)
    X = rng.multivariate_normal(np.zeros(100), covariance, 501, method="cholesky")
    known = np.arange(100) % 2 == 0
    found = draws(GaussianSampler(random_state=0).fit(X[1:]), X[0], known).mean(axis=0)
    truth = X[0, known] @ np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])
    assert relative_error(found[~known], truth[~known]) < 0.15


def test_each_member_makes_its_share_of_the_draws():
    X = np.random.default_rng(0).normal(size=(200, 1))
    blend = BlendedSampler(random_state=0).fit(X)
    members = {"low": GaussianSampler().fit(X), "high": GaussianSampler().fit(X + 100)}
    drawn = draws(blend.with_members(members, {"low": 0.3, "high": 0.7}), [0], [0])
    assert (drawn > 50).mean() == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize("is_dense", [False, True])
def test_a_graph_that_predicts_worse_has_a_share_only_if_it_draws_quickly(is_dense, monkeypatch):
    if is_dense:  # the same draws, which now count as not refined in full
        monkeypatch.setattr("skasv.samplers._blend.MAX_SWEEPS", 100)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 8)) + rng.normal(size=(1000, 8))
    X += rng.normal(size=(3, 8))[rng.integers(3, size=1000)]
    blend = BlendedSampler(random_state=0).fit(X)
    assert blend.scores_["graph"] < 1.01 * blend.scores_["mixture"]
    assert ("graph" in blend.weights_) != is_dense


def test_the_values_of_a_level_agree_with_its_group_by_when_the_sampler_cannot():
    """The model reads the last digit of a code, which no sampler of the code follows."""
    rng = np.random.default_rng(0)
    level = rng.integers(12, size=3000)
    odd = rng.random(3000) < rng.uniform(0.1, 0.9, 12)[level]
    X = pd.DataFrame({"level": level.astype(str), "code": 2 * rng.integers(500, size=3000) + odd})
    explainer = AsymmetricShapleyExplainer(lambda X: X.code % 2, random_state=0).fit(X)
    groups = (X.code % 2).groupby(X.level)
    firsts = X.drop_duplicates("level").sort_values("level")
    misses = explainer.coalition_value(firsts, ["level"]) - groups.mean()
    assert (misses.abs() < 2 * groups.sem()).all()
    values = explainer.transform(firsts)[:, 0]  # half of the orders reveal the level first
    assert_allclose(2 * values, groups.mean() - odd.mean(), atol=0.2)


def boxes(n_rows, seed):
    """The last column is high where three others all are, which no sum of pairs can follow."""
    X = np.random.default_rng(seed).random((n_rows, 4))
    inside = (X[:, :3] > 0.4).all(axis=1)
    X[:, 3] = inside + 0.3 * X[:, 3]
    return X, inside + 0.15


def test_a_direct_regression_brings_a_chain_closer_to_the_truth(monkeypatch):
    (X, _), (new, truth) = boxes(3000, 0), boxes(200, 1)
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 3], causal_ordering=[0, 1, 2, 3], random_state=0
    )

    def error():
        return np.linalg.norm(explainer.fit(X).coalition_value(new, [0, 1, 2]) - truth)

    def unreadable(model):
        raise AttributeError("a private attribute has moved")

    with_trees = error()
    monkeypatch.setattr("skasv._fit._direct.read_histogram_boosting", unreadable)
    assert with_trees < 0.8 * error()


def test_the_log_loss_is_shared_out_where_a_correction_would_leave_the_probabilities():
    rng = np.random.default_rng(0)
    level = rng.integers(12, size=3000)
    odd = rng.random(3000) < np.where(level % 2, 0.98, 0.02)
    X = pd.DataFrame({"level": level.astype(str), "code": 2 * rng.integers(500, size=3000) + odd})
    explainer = AsymmetricShapleyExplainer(lambda X: 0.01 + 0.98 * (X.code % 2), random_state=0)
    found = explainer.fit(X).explain_global(X[:300], odd[:300].astype(int), loss="log_loss")
    assert_allclose(found.total, np.log(0.99))
    assert found.values[1] > 0.25


@pytest.mark.parametrize("sampler", ["auto", "gaussian", "mixture"])
def test_intervals_hold_the_truth_even_when_the_sampler_is_wrong(sampler):
    problem = make_known_problem(
        "graph", n_samples=1200, n_features=6, n_explain=40, n_draws=512, random_state=3
    )
    explainer = AsymmetricShapleyExplainer(
        problem.model, causal_ordering=problem.causal_ordering, sampler=sampler, random_state=0
    )
    result = explainer.fit(problem.X_train).explain(problem.X_explain)
    low, high = result.interval()
    assert ((low <= problem.values) & (problem.values <= high)).mean() > 0.85
    assert np.linalg.norm(result.uncertainty) < 2 * np.linalg.norm(result.values - problem.values)


def test_the_default_stops_once_more_draws_would_not_help():
    covariance, coefficients, sizes = chain_covariance(4, 0.6), np.array([1, -1, 2, 0.5]), []
    X = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 400)
    explainer = AsymmetricShapleyExplainer(
        lambda X: sizes.append(len(X)) or X @ coefficients, random_state=0
    ).fit(X)
    sizes.clear()
    result = explainer.explain(X[:20])
    assert sum(sizes) < 20 * 5000
    assert np.linalg.norm(result.std_errors) < 0.6 * np.linalg.norm(result.uncertainty)
    truth = brute_force(linear_gaussian_worth(coefficients, X[:20], covariance), valid_orders(4))
    assert relative_error(result.values, truth) < 0.15


def test_a_sampler_of_ones_own_is_said_to_be_left_out():
    class Zeros:
        def fit(self, X, *, n_levels, sample_weight):
            self.n_noise_ = 1

        def sample(self, X, known, noise):
            return np.zeros((*noise.shape[:2], X.shape[1]))

    X = np.random.default_rng(0).normal(size=(200, 2))
    result = AsymmetricShapleyExplainer(lambda X: X[:, 1], sampler=Zeros()).fit(X).explain(X[:2])
    assert_allclose(result.uncertainty, result.std_errors)
    assert "leaves out the error of your own sampler" in " ".join(repr(result).split())
