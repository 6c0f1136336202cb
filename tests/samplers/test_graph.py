"""The graph sampler and the blend, against true conditionals and group-bys."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import brute_force, chain_covariance, linear_gaussian_worth, valid_orders

from skasv import AsymmetricShapleyExplainer
from skasv._solvers._budget import DEFAULT_EVALS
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
    assert parents[3] == [1]  # the idle edge from a to c is harmless, and stays in some tables
    assert parents[:2] == [[], [0]]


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
    members = {"low": GaussianSampler(), "high": GaussianSampler()}
    blend = BlendedSampler(members=members, weights={"low": 3, "high": 7}, random_state=0).fit(X)
    blend.members_["high"] = GaussianSampler().fit(X + 100)
    drawn = draws(blend, [0], [0])
    assert (drawn > 50).mean() == pytest.approx(0.7, abs=0.02)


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


def test_the_log_loss_is_shared_out_where_a_correction_would_leave_the_probabilities():
    rng = np.random.default_rng(0)
    level = rng.integers(12, size=3000)
    odd = rng.random(3000) < np.where(level % 2, 0.98, 0.02)
    X = pd.DataFrame({"level": level.astype(str), "code": 2 * rng.integers(500, size=3000) + odd})
    explainer = AsymmetricShapleyExplainer(lambda X: 0.01 + 0.98 * (X.code % 2), random_state=0)
    found = explainer.fit(X).explain_global(X[:300], odd[:300].astype(int), loss="log_loss")
    assert_allclose(found.total, np.log(0.99))
    assert found.values[1] > 0.25


@pytest.mark.study
@pytest.mark.parametrize("sampler", ["auto", "gaussian"])
def test_intervals_hold_the_truth_even_when_the_sampler_is_wrong(sampler):
    # All rows of a level share its error, so the coverage on one table is a matter of luck.
    misses, stated = [], []
    for seed in range(6):
        problem = make_known_problem(
            "graph", n_samples=1200, n_features=6, n_explain=40, n_draws=512, random_state=seed
        )
        explainer = AsymmetricShapleyExplainer(
            problem.model, causal_ordering=problem.causal_ordering, sampler=sampler, random_state=0
        )
        result = explainer.fit(problem.X_train).explain(problem.X_explain)
        misses.append(np.abs(result.values - problem.values))
        stated.append(result.uncertainty)
    assert np.mean(np.array(misses) <= 1.96 * np.array(stated)) > 0.85
    assert np.linalg.norm(stated) < 2 * np.linalg.norm(misses)


def test_the_default_stops_once_more_draws_would_not_help():
    covariance, coefficients, sizes = chain_covariance(4, 0.6), np.array([1, -1, 2, 0.5]), []
    X = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 400)
    explainer = AsymmetricShapleyExplainer(
        lambda X: sizes.append(len(X)) or X @ coefficients, random_state=0
    ).fit(X)
    sizes.clear()
    result = explainer.explain(X[:20])
    assert sum(sizes) < 20 * DEFAULT_EVALS / 2
    assert np.linalg.norm(result.std_errors) < 0.6 * np.linalg.norm(result.uncertainty)
    truth = brute_force(linear_gaussian_worth(coefficients, X[:20], covariance), valid_orders(4))
    assert relative_error(result.values, truth) < 0.15


def means(X, rows, n_levels=None, n_draws=2000):
    """Return the graph's mean of the last column, given the others of some rows."""
    n_columns = X.shape[1]
    before = np.triu(np.ones((n_columns,) * 2, dtype=bool), 1)
    known = np.arange(n_columns) < n_columns - 1
    members = {"gaussian": GaussianSampler(), "graph": GraphSampler()}
    sampler = BlendedSampler(members=members, weights={"graph": 1}, random_state=0)
    sampler.fit(X, n_levels=n_levels or [0] * n_columns, before=before)
    noise = np.random.default_rng(1).random((len(rows), n_draws, sampler.n_noise_))
    return sampler.sample(rows, np.broadcast_to(known, rows.shape), noise)[..., -1].mean(axis=1)


@pytest.mark.parametrize("is_flag", [False, True])
def test_each_integer_code_has_an_effect_and_a_new_one_has_none(is_flag):
    rng = np.random.default_rng(0)
    store, effect = rng.integers(150, size=10_000), rng.uniform(0.05, 0.95, 150)
    y = rng.random(10_000) < effect[store] if is_flag else rng.normal(effect[store], 0.3)
    rows = np.c_[np.r_[:300:2, 1:299:2], np.zeros(299)]
    found = means(np.c_[2 * store, y], rows)
    assert relative_error(found[:150] - effect.mean(), effect - effect.mean()) < 0.3
    assert found[150:].std() < 0.4 * effect.std()


@pytest.mark.parametrize("n_levels", [0, 31])
def test_a_rare_value_keeps_a_large_effect(n_levels):
    rng = np.random.default_rng(0)
    level = np.r_[np.full(8, 15), rng.choice(np.r_[:15, 16:31], 2000)]
    X = np.c_[level, rng.normal(10 * (level == 15), 1)]
    assert means(X, X[:1], [n_levels, 0])[0] == pytest.approx(X[:8, 1].mean(), abs=0.7)


def test_detail_grows_with_the_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 60, 4000)
    X = np.c_[x, rng.normal(np.sin(x), 0.5)]
    few, many = (relative_error(means(X[:n], X[:60]), np.sin(x[:60])) for n in (400, 4000))
    assert many < min(0.17, few / 1.5)


@pytest.mark.parametrize("cuts", [(0, 0), (0.5, -0.3)])
def test_a_product_of_two_signs_is_found_among_other_columns(cuts):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 7))
    truth = np.sign(X[:, 1] - cuts[0]) * np.sign(X[:, 4] - cuts[1])
    X[:, 6] = truth + 0.3 * X[:, 6]
    assert np.abs(means(X, X[:100]) - truth[:100]).mean() < 0.08


@pytest.mark.parametrize("pair", [(0, 1), (93, 99)])
def test_a_product_of_two_signs_is_found_wherever_it_stands_in_a_wide_table(pair):
    X = np.random.default_rng(0).normal(size=(800, 101))
    truth = np.sign(X[:, pair].prod(axis=1))
    X[:, -1] = truth + 0.3 * X[:, -1]
    assert np.abs(means(X, X[:20], n_draws=50) - truth[:20]).mean() < 0.25


def test_a_customers_rows_are_no_evidence_for_an_effect_of_their_income():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2)).repeat(10, axis=0) + [0, 0.1] * rng.normal(size=(2000, 2))
    assert means(X, X[::20]).std() < 0.2
