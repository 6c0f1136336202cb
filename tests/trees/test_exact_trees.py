"""Exact marginal values, against a sum over every valid order and every background row."""

import pickle
from functools import cache, partial
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from tree_models import MAKERS, TASKS, calibrated, catboost, fitted, lightgbm, xgboost
from xgboost import DMatrix

from skasv import AsymmetricShapleyExplainer, WeightedOrderings
from skasv._table import Rows
from skasv._trees import _combined, _leaf_games
from skasv._trees._readers._catboost import CatBoostReader


def valid_orders(graph, n_features):
    edges = [(cause, effect) for cause, effects in graph.items() for effect in effects]
    every = permutations(range(n_features))
    valid = [order for order in every if all(order.index(a) < order.index(b) for a, b in edges)]
    return dict.fromkeys(valid, 1 / len(valid))


def random_graph(rng, n_features):
    names = rng.permutation(n_features).tolist()
    return {a: [b for b in names[k + 1 :] if rng.random() < 0.3] for k, a in enumerate(names)}


def brute_force(score, background, rows, orders, feature_of_column=None, weights=None):
    """Return values of shape (n_rows, n_features, n_outputs)."""
    features = np.arange(rows.shape[1]) if feature_of_column is None else feature_of_column
    n_features, n_rows, n_background = max(features) + 1, len(rows), len(background)
    subset, row, other = np.indices((2**n_features, n_rows, n_background)).reshape(3, -1)
    known = (subset[:, None] >> np.asarray(features) & 1).astype(bool)
    if isinstance(rows, np.ndarray):
        mixed = np.where(known, rows[row], background[other])
    else:
        own, others = rows.iloc[row], background.iloc[other]
        mixed = own.reset_index(drop=True).where(known, others.reset_index(drop=True))
    scores = score(mixed).reshape(2**n_features, n_rows, n_background, -1)
    worth = np.average(scores, axis=2, weights=weights)
    values = np.zeros((n_rows, n_features, worth.shape[2]))
    for order, weight in orders.items():
        before = 0
        for i in order:
            values[:, i] += weight * (worth[before | 1 << i] - worth[before])
            before |= 1 << i
    return values


def exact(model, background, rows, sample_weight=None, **given):
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal", **{"max_evals": 99} | given)
    result = explainer.fit(background, sample_weight=sample_weight).explain(rows)
    assert explainer.algorithm_ == "exact" and not result.std_errors.any()
    assert_allclose(result.base_values + result.values.sum(axis=1), result.predictions, atol=1e-10)
    return result.values.reshape(*result.values.shape[:2], -1)


def raw_score(model, name, task):
    """Return the response that is a sum, and the function that gives it; or None."""
    if task == "regression":
        return "predict", model.predict
    if name in ("deep forest array", "extra trees", "tree array"):
        return "predict_proba", lambda X: model.predict_proba(X)[:, task == "binary" :]
    if task == "binary":
        return "log_odds", lambda X: logit(model.predict_proba(X)[:, 1].astype(float))
    if hasattr(model, "decision_function") and "forest" not in name:  # LightGBM does not average
        return "decision_function", model.decision_function
    return None


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", MAKERS)
def test_every_family_matches_brute_force(name, task):
    model, X, _ = fitted(name, task)
    if (response := raw_score(model, name, task)) is None:
        pytest.skip("the model offers no response that is a sum")
    graph = random_graph(np.random.default_rng(len(name + task)), 5)
    given = {"causal_ordering": graph, "response_method": response[0]}
    values = exact(model, X[:30], X[-5:], target=[0, 1, 2] if task == TASKS[2] else None, **given)
    truth = brute_force(response[1], X[:30], X[-5:], valid_orders(graph, 5))
    assert_allclose(values, truth, atol=1e-5 if "xgb" in name else 1e-10, rtol=0)


def test_xgboost_matches_the_sum_of_its_leaves_in_double_precision():
    model, X, _ = fitted("xgboost", "regression")
    leaves = np.zeros((model.n_estimators, 16), dtype=np.float32)
    for tree, text in enumerate(model.get_booster().get_dump()):
        for node, _, value in (line.partition(":leaf=") for line in text.split()):
            if value:
                leaves[tree, int(node)] = float(value)

    def score(X):
        reached = model.get_booster().predict(DMatrix(X, enable_categorical=True), pred_leaf=True)
        return leaves[np.arange(len(leaves)), reached.astype(int)].sum(axis=1, dtype=float)

    graph = {0: [2], 3: [2, 4]}
    truth = brute_force(score, X[:30], X[-5:], valid_orders(graph, 5))
    assert_allclose(exact(model, X[:30], X[-5:], causal_ordering=graph), truth, atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    ("scaler", "n_background"),
    [(StandardScaler, 1), (MinMaxScaler, 30), (RobustScaler, 30), (MaxAbsScaler, 1)],
)
def test_float32_cells_that_a_scaler_puts_right_on_thresholds(scaler, n_background):
    """XGBoost's thresholds are training values, so the last digit of a scaled cell decides."""
    rng = np.random.default_rng(0)
    X = (rng.integers(12, size=(400, 3)) * 1.37 + 20.1).astype(np.float32)
    model = make_pipeline(scaler(), xgboost("Regressor", n_estimators=10))
    model.fit(X, np.sin(X[:, 0] * X[:, 1]) + np.cos(X[:, 2]))
    background = X[:n_background]
    truth = brute_force(model.predict, background, X[-100:], valid_orders({}, 3))
    assert_allclose(exact(model, background, X[-100:]), truth, atol=1e-5)


def test_small_integers_that_a_scaler_turns_into_float32():
    """Beside a float32 column, numpy makes float32 of them too."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(12, size=(400, 2), dtype=np.int16), columns=["a", "b"])
    X["flag"] = rng.integers(2, size=400).astype(np.float32)
    model = make_pipeline(StandardScaler(), xgboost("Regressor", n_estimators=10))
    model.fit(X, np.sin(X["a"] * X["b"]) + X["flag"])
    truth = brute_force(model.predict, X[:30], X[-50:], valid_orders({}, 3))
    assert_allclose(exact(model, X[:30], X[-50:]), truth, atol=1e-5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_any_ordering_groups_and_weights_match_brute_force(seed, listed, grouped):
    rng = np.random.default_rng(seed)
    X, weights = rng.integers(4, size=(60, 6)).astype(float), rng.random(40)
    model = DecisionTreeRegressor(random_state=0).fit(X, rng.normal(size=60))
    features = [0, 1, 2, 1, 3, 4] if grouped else list(range(6))
    names = ["x0", "pair", "x2", "x4", "x5"] if grouped else list(range(6))
    graph = random_graph(rng, len(names))
    ordering = {names[a]: [names[b] for b in effects] for a, effects in graph.items()}
    orders = valid_orders(graph, len(names))
    if listed:
        orders = dict(zip(list(orders)[:3], rng.dirichlet(np.ones(3)[: len(orders)]), strict=True))
        ordering = WeightedOrderings({tuple(names[i] for i in k): w for k, w in orders.items()})
    groups = {"pair": [1, 3]} if grouped else None
    values = exact(model, X[:40], X[-4:], weights, causal_ordering=ordering, groups=groups)
    truth = brute_force(model.predict, X[:40], X[-4:], orders, features, weights)
    assert_allclose(values, truth, atol=1e-10, rtol=0)


@cache
def combining_catboost(task):
    """Return a CatBoost that combines categories with each other, a number and a one-hot level."""
    rng = np.random.default_rng(0)
    a, b, c, flag = (rng.integers(n, size=1500) for n in (7, 5, 4, 2))
    x, z = rng.normal(size=(2, 1500))
    score = sum(
        rng.normal(size=(7, 7, 7))[own, other, third]
        for own, other, third in [(a, b, 0), (b, c, (x > 0) * 1), (a, flag, 0), (c, a, b)]
    )
    # CatBoost combines a category only with splits that come earlier in the same tree.
    score += (2 * flag - 1) * (2 + 2 * (-1) ** a) + np.sign(x) * (2 + 2 * (-1) ** b)
    X = pd.DataFrame({"a": a, "x": np.where(z > 1, np.nan, x), "b": b, "flag": flag, "c": c})
    X = X.astype(dict.fromkeys("abc", str)).assign(z=z)
    y = {"regression": score + z, "binary": score > z, "multiclass": np.digitize(score, [-3, 3])}
    settings = {"iterations": 60, "depth": 5, "max_ctr_complexity": 4, "learning_rate": 0.3}
    kind = "Regressor" if task == "regression" else "Classifier"
    model = catboost(kind, cat_features=["a", "b", "c", "flag"], **settings).fit(X, y[task])
    return model, X


@pytest.mark.parametrize(("seed", "task"), list(enumerate(["regression", "binary"] * 2)))
def test_catboost_with_combined_columns_matches_brute_force(task, seed):
    (model, X), rng = combining_catboost(task), np.random.default_rng(seed)
    lookups = CatBoostReader().read(model).lookups
    assert np.diff(lookups["first_term"]).max() >= 3 and len(set(lookups["terms"]["kind"])) == 3
    background = X[X["a"] != "3"][:60]  # the model knows a level that the background lacks
    rows = pd.concat([X[-4:], X[X["a"] == "3"][:2], X[:1].assign(b="never seen")])
    groups, features, names = None, None, list(X)
    if seed % 2:
        groups, features = {"pair": ["x", "c"]}, [0, 1, 2, 3, 1, 4]
        names = ["a", "pair", "b", "flag", "z"]
    graph, weights = random_graph(rng, len(names)), rng.random(60)
    ordering = {names[a]: [names[b] for b in effects] for a, effects in graph.items()}
    orders = valid_orders(graph, len(names))
    if seed >= 2:
        orders = {tuple(rng.permutation(len(names)).tolist()): w for w in (0.2, 0.3, 0.5)}
        ordering = WeightedOrderings({tuple(names[i] for i in k): w for k, w in orders.items()})
    method = "predict" if task == "regression" else "log_odds"
    if seed in (1, 2):  # then the numbers come from codes, and no table is built
        background, rows = (table.astype({"flag": "category"}) for table in (background, rows))
    given = {"causal_ordering": ordering, "groups": groups, "response_method": method}
    values = exact(model, background, rows, weights, **given)
    score = partial(model.predict, prediction_type="RawFormulaVal")
    truth = brute_force(score, background, rows, orders, features, weights)
    assert_allclose(values, truth, atol=1e-10, rtol=0)


def test_combined_columns_give_a_row_the_same_values_in_any_batch(monkeypatch):
    model, X = combining_catboost("regression")
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)
    whole = explainer.transform(X[:300])
    assert np.array_equal(explainer.transform(X[7:8]), whole[7:8])
    monkeypatch.setattr(_combined, "MAX_OUTCOMES", 1000)
    assert np.array_equal(pickle.loads(pickle.dumps(explainer)).transform(X[:300]), whole)


@pytest.mark.parametrize(("limit", "cause"), [(8, "too deep"), (160, "distinct combinations")])
def test_combined_columns_with_too_many_groups_are_sampled(monkeypatch, limit, cause):
    monkeypatch.setattr(_combined, "MAX_STEPS_A_TREE", limit)
    assert cause in obstacle(*combining_catboost("regression"))


def test_probabilities_of_combined_columns_use_the_raw_scores():
    model, X = combining_catboost("multiclass")
    truth = brute_force(model.predict_proba, X[:100], X[-8:], valid_orders({}, 6))
    given = {"sampler": "marginal", "max_evals": 600, "target": "all", "random_state": 0}
    found, plain = (
        AsymmetricShapleyExplainer(model, algorithm=name, **given).fit(X[:100]).explain(X[-8:])
        for name in ("auto", "permutation")
    )
    error = np.linalg.norm(found.values - truth)
    assert error < 0.8 * np.linalg.norm(plain.values - truth)
    assert 0.5 < np.linalg.norm(found.std_errors) / error < 2
    # The softmax has no exact values, so those of its scores are checked here.
    engine = AsymmetricShapleyExplainer(model, **given).fit(X[:100])._engine_
    assert "combined" in engine.game.shortcut.state
    inputs = engine.game.shortcut.inputs_of(Rows.read(engine.table, X[-8:]))
    score = partial(model.predict, prediction_type="RawFormulaVal")
    truth = brute_force(score, X[:100], X[-8:], valid_orders({}, 6))
    assert_allclose(engine.game.raw_values(engine.orders)(inputs), truth, atol=1e-10, rtol=0)


def test_embeddings_as_tuples_are_one_feature_of_a_black_box():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(60, 3))
    X = pd.DataFrame({"size": rng.normal(size=60), "vector": list(vectors)})
    model = catboost("Regressor", embedding_features=["vector"]).fit(X, vectors[:, 0] * X["size"])
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal")
    with pytest.raises(TypeError, match="'vector' holds a cell that is not a single value"):
        explainer.fit(X)

    X["vector"] = X["vector"].map(tuple)
    truth = brute_force(model.predict, X[:20], X[-4:], valid_orders({}, 2))
    assert truth[:, 1].any()
    assert_allclose(explainer.fit(X[:20]).transform(X[-4:]), truth[..., 0], atol=1e-10)
    assert "embedding features" in explainer.model_path_reason_


def test_wide_layers_are_counted_and_unread_features_get_zero():
    X = np.random.default_rng(0).normal(size=(200, 70))
    X[:, 4:] = 0
    model = GradientBoostingRegressor(n_estimators=5).fit(X, X[:, :4].prod(axis=1))
    X[:, 4:] = np.random.default_rng(1).normal(size=(200, 66))
    layers = [[0, 1, *range(4, 30)], [2, *range(30, 60)]]  # 3 and the last ten are free
    values = exact(model, X[:30], X[-3:], causal_ordering=layers, algorithm="exact")
    assert not values[:, 4:].any()
    # Among the four, orders are not uniform: 3 lands evenly among the 59 features of the layers.
    rng, orders = np.random.default_rng(2), {}
    times = np.sort(rng.random((200_000, 59)), axis=1)
    first = rng.integers(28, size=200_000)
    places = np.c_[
        first, (first + rng.integers(1, 28, 200_000)) % 28, rng.integers(28, 59, 200_000)
    ]
    drawn = np.c_[np.take_along_axis(times, places, axis=1), rng.random(200_000)].argsort(axis=1)
    for order, count in zip(*np.unique(drawn, axis=0, return_counts=True), strict=True):
        orders[tuple(order.tolist())] = count / len(drawn)
    truth = brute_force(model.predict, X[:30], X[-3:], orders, [0, 1, 2] + [3] * 67)
    assert np.abs(values[:, :4] - truth).max() < 0.01 * np.abs(truth).max()


def test_an_average_of_orderings_too_wide_to_list_stays_exact():
    X = np.random.default_rng(0).normal(size=(100, 60))
    model = GradientBoostingRegressor(n_estimators=3).fit(X, X[:, 0] * X[:, 40])
    views = [[list(range(30)), ...], [list(range(30, 60)), ...]]
    first, second = (exact(model, X, X[:3], causal_ordering=view) for view in views)
    both = WeightedOrderings([(views[0], 0.3), (views[1], 0.7)])
    assert_allclose(exact(model, X, X[:3], causal_ordering=both), 0.3 * first + 0.7 * second)


@pytest.mark.parametrize(
    ("kind", "n_background"),
    [("binary", 20), ("multiclass", 400), ("calibrated", 400), ("xgboost", 20)],
)
def test_a_probability_has_less_noise_and_honest_errors(kind, n_background):
    model, X, y = fitted("xgboost", "binary") if kind == "xgboost" else fitted("lightgbm", "binary")
    if kind == "multiclass":
        model = fitted("lightgbm", kind)[0]
    if kind == "calibrated":
        model = calibrated(lightgbm("Classifier"), method="isotonic").fit(X, y)
    background, rows, target = X[:n_background], X[-12:], model.classes_.tolist()
    truth = brute_force(model.predict_proba, background, rows, valid_orders({}, 5))
    given = {"sampler": "marginal", "max_evals": 600, "target": target, "random_state": 0}
    found, plain = (
        AsymmetricShapleyExplainer(model, algorithm=name, **given).fit(background).explain(rows)
        for name in ("auto", "permutation")
    )
    error = np.linalg.norm(found.values - truth)
    assert error < 0.8 * np.linalg.norm(plain.values - truth)
    assert 0.5 < np.linalg.norm(found.std_errors) / error < 2
    assert_allclose(found.values.sum(axis=1) + found.base_values, found.predictions, atol=1e-7)
    assert_allclose(found.values.sum(axis=2), 0, atol=1e-7)


def test_the_control_variate_leaves_an_unread_feature_at_zero():
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = xgboost("Classifier").fit(X * [1, 1, 0, 1], X[:, 0] * X[:, 1] > X[:, 3])
    found = (
        AsymmetricShapleyExplainer(model, sampler="marginal", max_evals=300).fit(X).explain(X[:9])
    )
    assert found.std_errors.any() and not found.values[:, 2].any()


def test_log_odds_from_a_raw_score_have_no_floor():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = lightgbm("Classifier", n_estimators=30, learning_rate=1, min_child_weight=0)
    model.fit(X, X.sum(axis=1) > 0)
    truth = brute_force(lambda X: model.predict(X, raw_score=True), X, X[:5], valid_orders({}, 2))
    assert np.abs(model.predict(X, raw_score=True)).max() > 20
    assert_allclose(exact(model, X, X[:5], response_method="log_odds"), truth, atol=1e-10)


def obstacle(model, X, **given):
    """Return why the values of a model that was read are sampled."""
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal", max_evals=400, **given).fit(X)
    assert (explainer.model_path_, explainer.algorithm_) == ("trees", "permutation")
    return explainer.value_path_reason_


def test_each_obstacle_to_exact_values_is_named(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 40))
    chain = DecisionTreeRegressor().fit(np.eye(40), 2.0 ** np.arange(40))  # one long path
    reason = obstacle(chain, X)
    assert "trees are too deep" in reason and "CatBoost" not in reason

    tree = DecisionTreeRegressor(max_depth=3)
    assert "may mix columns" in obstacle(make_pipeline(PCA(2), tree).fit(X, X[:, 0]), X)

    pairs = {k: [20 + k] for k in range(20)}  # 3**20 coalitions
    assert "the ordering" in obstacle(tree.fit(X, X[:, 0]), X, causal_ordering=pairs)

    monkeypatch.setattr(_leaf_games, "MAX_COUNTING_STEPS", 100)
    assert "too many rows" in obstacle(tree, X)
