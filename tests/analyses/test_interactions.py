"""Shapley interaction values, against brute force and closed forms."""

import pickle
from itertools import combinations, permutations
from math import factorial

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import Spy, brute_force, chain_covariance, gaussian_rows, marginal_worth, table_model
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from skasv import AsymmetricShapleyExplainer


def true_tables(worth, n):
    """Lundberg et al. (2018), Eq. 3 to 5, term by term. The tables go on the last two axes."""
    v = {
        frozenset(S): worth(np.isin(np.arange(n), S))
        for size in range(n + 1)
        for S in combinations(range(n), size)
    }
    tables = np.zeros((n, n, *np.shape(v[frozenset()])))
    for S in v:
        for i in set(range(n)) - S:
            share = factorial(len(S)) * factorial(n - len(S) - 1) / factorial(n)
            tables[i, i] += share * (v[S | {i}] - v[S])
        for i, j in permutations(set(range(n)) - S, 2):
            share = factorial(len(S)) * factorial(n - len(S) - 2) / (2 * factorial(n - 1))
            half = share * (v[S | {i, j}] - v[S | {i}] - v[S | {j}] + v[S])
            tables[i, j] += half
            tables[i, i] -= half
    return np.moveaxis(tables, (0, 1), (-2, -1))


def interactions(model, background, X, **settings):
    settings = {"sampler": "marginal", "surrogate": False, "random_state": 0} | settings
    return AsymmetricShapleyExplainer(model, **settings).fit(background).explain_interactions(X)


def off_diagonal(tables):
    return tables[:, ~np.eye(tables.shape[1], dtype=bool)]


def training_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 6)).round(1)  # ties put cells right on thresholds
    X[:, 4] = rng.integers(5, size=300)
    score = X[:, 0] * X[:, 1] + (X[:, 4] % 2) * X[:, 2] * np.sign(X[:, 3]) + X[:, 5]
    X[rng.random(300) < 0.2, 2] = np.nan
    return X, score


def tree_cases():
    X, score = training_table()
    three, small = np.digitize(score, [-0.5, 0.5]), {"n_estimators": 8, "n_jobs": 1}
    boosted = lgb.LGBMRegressor(min_child_samples=3, min_data_per_group=5, verbose=-1, **small)
    yield boosted.fit(X, score, categorical_feature=[4]), "predict", {}
    yield DecisionTreeRegressor(random_state=0).fit(X, score), "predict", {}
    yield xgb.XGBRegressor(**small).fit(X, score), "predict", {}
    forest = RandomForestClassifier(random_state=0, **small).fit(X, three)
    yield forest, "predict_proba", {"target": [0, 1, 2]}
    histogram = HistGradientBoostingClassifier(max_iter=4).fit(X, three)
    yield histogram, "decision_function", {"target": [0, 1, 2]}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_trees_match_brute_force_with_no_draws():
    X, _ = training_table()
    for model, method, options in tree_cases():
        found = interactions(model, X[:60], X[-6:], response_method=method, **options)
        truth = true_tables(marginal_worth(getattr(model, method), X[-6:], X[:60]), 6)
        assert found.settings["values"] == "exact"
        assert np.abs(off_diagonal(found.values)).max() > 0.01
        assert_allclose(found.values, np.moveaxis(truth, 1, 3) if options else truth, atol=1e-6)
        assert not found.uncertainty.any()


def test_groups_and_encoded_levels_interact_as_one_feature():
    X, score = training_table()
    X = np.nan_to_num(X)
    encode = make_column_transformer((OneHotEncoder(), [4]), remainder="passthrough")
    model = make_pipeline(encode, DecisionTreeRegressor(max_depth=6)).fit(X, score)
    worth = marginal_worth(model.predict, X[:4], X)
    truth = true_tables(lambda known: worth(known[[0, 1, 0, 2, 3, 4]]), 5)
    for given_model in (model, lambda X: model.predict(X)):
        found = interactions(given_model, X, X[:4], groups={"both": [0, 2]})
        assert_allclose(found.values, truth, atol=1e-9)


def test_two_classes_of_one_score_mirror_each_other():
    X, score = training_table()
    model = HistGradientBoostingClassifier(max_iter=4).fit(X, score > 0)
    found = interactions(model, X[:40], X[:3], response_method="log_odds", target=[False, True])
    truth = true_tables(marginal_worth(model.decision_function, X[:3], X[:40]), 6)
    assert_allclose(found.for_target(True).values, truth, atol=1e-9)
    assert_allclose(found.for_target(False).values, -truth, atol=1e-9)


@settings(max_examples=15)
@given(st.integers(1, 7), st.integers(0, 1000))
def test_any_small_game_is_enumerated(n, seed):
    game = table_model(np.random.default_rng(seed).normal(size=2**n))
    found = interactions(game, np.zeros((1, n)), np.ones((1, n)))
    assert_allclose(found.values[0], true_tables(game, n), atol=1e-12)
    assert not found.uncertainty.any()
    assert found.settings["values"] == "exact"


def test_sampling_is_unbiased_for_any_game():
    game = table_model(np.random.default_rng(0).normal(size=2**6))
    options = {"algorithm": "permutation", "max_evals": 200_000}
    found = interactions(game, np.zeros((1, 6)), np.ones((1, 6)), **options)
    assert 0 < found.std_errors.max() < 0.04
    assert (np.abs(found.values[0] - true_tables(game, 6)) < 4 * found.std_errors[0]).all()


def test_terms_of_up_to_three_features_leave_no_noise_in_the_pairs():
    def model(X):
        return X[:, 0] * X[:, 1] * X[:, 7] + np.sin(X[:, 2] * X[:, 3]) + X[:, 4]

    X = np.random.default_rng(0).normal(size=(23, 8))
    found = interactions(model, X[:20], X[20:], max_evals=2000)
    truth = true_tables(marginal_worth(model, X[20:], X[:20]), 8)
    assert_allclose(off_diagonal(found.values), off_diagonal(truth), atol=1e-12)


def rough_model(X):
    return np.tanh(X @ np.linspace(-1, 1.5, X.shape[1]) + X[:, 0] * X[:, 1])


@pytest.mark.parametrize("n_background", [15, 40, 300], ids=["twice", "once", "some"])
def test_intervals_hold_however_often_the_background_is_gone_through(n_background):
    X = np.random.default_rng(0).normal(size=(n_background + 25, 7))
    rows, background = X[:25], X[25:]
    found = interactions(rough_model, background, rows, max_evals=2800, algorithm="permutation")
    truth = true_tables(marginal_worth(rough_model, rows, background), 7)
    assert 0.9 < (np.abs(found.values - truth) < 1.96 * found.uncertainty).mean() < 0.99


@pytest.mark.parametrize("sampler", ["marginal", "gaussian"])
def test_an_additive_model_of_dependent_features_has_no_interactions(sampler):
    def model(X):
        return np.exp(X[:, 0]) + X[:, 1:7] ** 2 @ np.arange(6.0)

    X = gaussian_rows(chain_covariance(8, 0.9), 500)
    found = interactions(model, X, X[:4], sampler=sampler, causal_ordering="sequential")
    assert not off_diagonal(found.values).any()
    assert not found.values[:, 7].any()
    assert found.top().empty
    assert "No pair interacts" in repr(found)
    assert_allclose(found.values.sum(axis=(1, 2)), model(X[:4]) - model(X).mean())


def test_a_linear_model_is_exact_on_its_raw_score_and_interacts_through_its_link():
    X = gaussian_rows(chain_covariance(3, 0.5), 200)
    model = LogisticRegression().fit(X, X.sum(axis=1) > 0)
    raw = interactions(model, X, X[:5], response_method="log_odds")
    assert raw.settings["values"] == "exact"
    assert_allclose(raw.values, (model.coef_ * X[:5])[:, None] * np.eye(3), atol=1e-12)
    truth = true_tables(marginal_worth(lambda X: model.predict_proba(X)[:, 1], X[:5], X), 3)
    assert_allclose(interactions(model, X, X[:5]).values, truth, atol=1e-9)


def test_lines_sum_to_the_marginal_values_whatever_the_ordering():
    X = np.random.default_rng(0).normal(size=(300, 9))
    plain = AsymmetricShapleyExplainer(rough_model, sampler="marginal", random_state=0).fit(X)
    found = interactions(rough_model, X, X[:3], causal_ordering="sequential")
    assert_allclose(found.values.sum(axis=2), plain.transform(X[:3]), atol=1e-12)
    assert_allclose(found.values.sum(axis=2), found.marginal.values, atol=1e-12)
    assert_array_equal(found.values, found.values.swapaxes(1, 2))


@pytest.mark.parametrize("is_read", [True, False])
def test_a_drawn_background_is_counted_in_the_uncertainty(is_read):
    X = gaussian_rows(chain_covariance(3, 0.6), 20_000)
    tree = DecisionTreeRegressor(max_depth=5).fit(X, X[:, 0] * X[:, 1] + X[:, 2])
    found = interactions(
        tree if is_read else lambda X: tree.predict(X), X, X[:30], sampler="gaussian"
    )
    worth = marginal_worth(tree.predict, X[:30], X)
    misses = np.abs(found.values - true_tables(worth, 3))
    assert found.settings["values"] == "sampled"  # even where it is exact for the drawn rows
    assert (misses <= 2.5 * found.uncertainty + 1e-12).mean() > 0.85
    assert found.uncertainty.mean() < 0.03
    assert_allclose(found.base_values, tree.predict(X).mean())
    assert_allclose(found.base_values + found.values.sum(axis=(1, 2)), tree.predict(X[:30]))
    shapley = brute_force(worth, list(permutations(range(3))))
    assert (np.abs(found.marginal.values - shapley) < 4 * found.marginal.uncertainty).all()


def rare_table():
    """Two faults are each rare, and come together in 3 of 1,500 rows. So do two hot readings."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 10)).clip(-2.5, 2.5)
    X[:, :2] = rng.random((1500, 2)) < 0.004
    X[:3, :2] = 1
    X[3:6, 2:4] = 4
    return X


RARE_EVENTS = {
    "flags": (lambda X: 500 * X[:, 0] * X[:, 1] + X[:, 4], 0, 1),
    "tails": (lambda X: 500.0 * ((X[:, 2] > 3) & (X[:, 3] > 3)) + X[:, 4], 2, 3),
    "hidden by the spread": (lambda X: X[:, 0] * (1 - X[:, 1]) + 9 * X[:, 4], 0, 1),
}


@pytest.mark.parametrize(
    ("event", "sampler"),
    [(event, "marginal") for event in RARE_EVENTS] + [("flags", "gaussian")],
)
def test_an_event_that_the_draws_miss_is_not_taken_to_be_impossible(event, sampler):
    (model, i, j), X = RARE_EVENTS[event], rare_table()
    rows = X[X[:, :2].sum(axis=1) == 0][10:22]
    found = interactions(model, X, rows, sampler=sampler)
    worth = marginal_worth(model, rows, X)
    both, first, second, neither = (
        worth(np.isin(np.arange(10), known)) for known in ([i, j], [i], [j], [])
    )
    truth = (both - first - second + neither) / 2
    assert (truth != 0).all()
    assert (found.values[:, i, j] == 0).any()  # the draws did miss it
    assert (np.abs(found.values[:, i, j] - truth) <= 2 * found.uncertainty[:, i, j]).all()
    assert not off_diagonal(found.uncertainty[:, 4:, 4:]).any()


def test_the_floor_for_rare_events_leaves_common_interactions_their_errors():
    X = np.random.default_rng(0).normal(size=(1000, 8))
    found = interactions(rough_model, X, X[:10])
    assert np.linalg.norm(found.uncertainty) < 1.05 * np.linalg.norm(found.std_errors)


def test_pairs_are_ranked_at_fifty_features_for_the_cost_of_a_few_explanations():
    model = Spy(lambda X: X.sum(axis=1) + 3 * X[:, 4] * X[:, 40] + np.tanh(X[:, 9] * X[:, 2]))
    X = np.random.default_rng(0).normal(size=(500, 50))
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal", random_state=0).fit(X)
    model.n_evals = 0
    top = explainer.explain_interactions(X[:8]).top(5)
    assert top[["feature", "other"]].values.tolist() == [["x4", "x40"], ["x2", "x9"]]
    for_rare_events = 32 * (50**2 + 50 + 2)  # once in a call
    assert model.n_evals < 8 * 4 * 16_000 + for_rare_events


def test_a_row_is_the_same_alone_and_holds_no_other():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 7)), columns=list("abcdefg"))
    explainer = AsymmetricShapleyExplainer(
        lambda X: rough_model(X.to_numpy()), sampler="marginal", max_evals=2000, random_state=0
    ).fit(X)
    found = explainer.explain_interactions(X[10:14])
    one = pickle.loads(pickle.dumps(found[2]))
    assert_allclose(one.values, explainer.explain_interactions(X[12:13]).values, atol=1e-12)
    assert one.marginal.data.index.tolist() == [12]
    frame = found.to_frame().set_index(["row", "feature", "other"])
    assert frame.loc[(12, "b", "e"), "value"] == found.values[2, 1, 4]


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 201), {}, "at most 200 features.*groups"),
        ((2, 17), {"algorithm": "exact"}, "at most 16 features.*'auto'"),
        ((2, 20), {"max_evals": 500}, "minimum is 844"),
        ((4000, 200), {}, "gigabytes.*at most 3,355 rows"),
    ],
)
def test_a_request_too_large_is_refused_before_any_work(shape, options, message):
    model, X = Spy(lambda X: X.sum(axis=1)), np.random.default_rng(0).normal(size=shape)
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal", **options).fit(X[:2])
    model.n_evals = 0
    with pytest.raises(ValueError, match=message):
        explainer.explain_interactions(X)
    assert model.n_evals < 100
