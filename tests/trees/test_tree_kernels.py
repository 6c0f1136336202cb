"""A model that was read gives the values of the black box, or else stays one."""

import pickle
import sys
from copy import deepcopy

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from tree_models import (
    MAKERS,
    TASKS,
    as_numbers,
    fitted,
    hidden,
    lightgbm,
    make_table,
    misread,
    xgboost,
)

from skasv import AsymmetricShapleyExplainer
from skasv._models._changes import N_STORED_ROWS
from skasv._trees import _learn


def explainer(model, X, **settings):
    usual = {"sampler": "marginal", "algorithm": "permutation", "max_evals": 200}
    return AsymmetricShapleyExplainer(model, random_state=0, **usual | settings).fit(X)


def assert_like_black_box(model, X, rows, path="trees", atol=1e-10, **settings):
    read = explainer(model, X, **settings)
    assert read.model_path_ == path, read.model_path_reason_
    if path != "black box":  # falling back would pass for agreement
        assert not misread(read, rows).any()
    method = settings.pop("response_method", None)
    if method == "log_odds":
        method, settings["response_method"] = None, method
    ours, theirs = read.explain(rows), explainer(hidden(model, method), X, **settings).explain(rows)
    for name in ("values", "base_values", "predictions"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=atol, rtol=0)
    return read


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", MAKERS)
def test_every_family_is_read_from_codes_and_matches_the_black_box(name, task):
    model, X, _ = fitted(name, task)
    path, atol = "linear" if name == "linear" else "trees", 1e-5 if "xgb" in name else 1e-10
    read = assert_like_black_box(model, X[:60], X[-8:], path, atol)
    assert "table is built" not in read.model_path_reason_


@pytest.mark.parametrize("name", ["lightgbm", "catboost", "deep forest array", "linear"])
@pytest.mark.parametrize("confounding", [None, False])
def test_conditional_and_causal_draws_match_the_black_box(name, confounding):
    model, X, _ = fitted(name, "regression")
    settings = {"sampler": "gaussian", "causal_ordering": [[0, 1], ...], "confounding": confounding}
    path, atol = "linear" if name == "linear" else "trees", 1e-5 if "xgb" in name else 1e-10
    assert_like_black_box(model, X[:100], X[:4], path, atol, **settings)


@pytest.mark.parametrize("task", TASKS[1:])
@pytest.mark.parametrize("name", ["lightgbm", "boosting", "extra trees", "linear"])
def test_log_odds_match_the_black_box(name, task):
    model, X, _ = fitted(name, task)
    path = "linear" if name == "linear" else "trees"
    assert_like_black_box(model, X[:60], X[-4:], path, 1e-8, response_method="log_odds")


@pytest.mark.parametrize("loss", [None, "log_loss"])
def test_global_values_match_the_black_box(loss):
    model, X, y = fitted("lightgbm", "binary")
    ours, theirs = (
        explainer(each, X, sampler="gaussian").explain_global(X[:6], y[:6], loss=loss).values
        for each in (model, hidden(model))
    )
    assert_allclose(ours, theirs, atol=1e-10)


def test_the_model_is_not_called_on_drawn_rows(monkeypatch):
    model, X, _ = fitted("lightgbm", "regression")
    read, seen, predict = explainer(model, X, max_evals=5000), [], lgb.Booster.predict
    monkeypatch.setattr(
        lgb.Booster, "predict", lambda self, X, **k: seen.append(len(X)) or predict(self, X, **k)
    )
    read.transform(X[:5])
    assert 5 <= sum(seen) < 100  # of 25,000 evaluations


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "histogram", "boosting", "linear"])
def test_cells_that_fit_never_saw_reach_the_model_as_they_are(name):
    model, X, _ = fitted(name, "regression")
    background = X[X["town"].isin(["a", "b"])].dropna()
    rows = X[:12].assign(count=X["count"][:12] + 0.5)  # halves, in a column of integers
    assert rows["gappy"].isna().any() and rows["colour"].isna().any()
    path, atol = "linear" if name == "linear" else "trees", 1e-5 if "xgb" in name else 1e-10
    assert_like_black_box(model, background, rows, path, atol)


def test_rounding_far_outside_the_training_range_is_no_disagreement():
    model, X, _ = fitted("linear", "regression")
    rows = X[:20].assign(size=X["size"][:20] * 1e12)
    found = explainer(model, X, algorithm="auto").explain(rows)
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(rows))


def test_float32_cells_are_rounded_as_the_model_does():
    X = (1 + np.random.default_rng(0).integers(9, size=(300, 3)) * 2.0**-25) * [1, 1e3, 1e-3]
    X[::2] *= 1 + 2.0**-22
    y = (X / X.min(axis=0) - 1).sum(axis=1) * 2**22
    for model in (xgboost("Regressor"), RandomForestRegressor(3), lightgbm("Regressor")):
        for table in (X, X.astype(np.float32)):
            assert_like_black_box(model.fit(table, y), table, table[:5], atol=1e-5)


def test_native_boosters_polars_and_other_links():
    X, score = make_table()
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "sigmoid": 0.7}
    assert_like_black_box(lgb.train(settings, lgb.Dataset(X, score > 0), 5), X, X[:4])
    assert_like_black_box(lightgbm("Regressor", objective="poisson").fit(X, score**2), X, X[:4])
    assert_like_black_box(fitted("xgboost", "binary")[0].get_booster(), X, X[:4])
    frame = pl.DataFrame(as_numbers(X), schema=list(X), orient="row")
    assert_like_black_box(RandomForestRegressor(2).fit(frame, score), frame, frame[:4])


def test_numbers_that_the_model_takes_for_categories():
    X, score = make_table()
    X = as_numbers(X)
    model = lightgbm("Regressor").fit(X, score, categorical_feature=[2, 3])
    assert_like_black_box(model, X, X[:4], sampler="gaussian")
    model = HistGradientBoostingRegressor(max_iter=5, categorical_features=[2, 3]).fit(X, score)
    assert_like_black_box(model, X, X[:4])


@pytest.mark.parametrize("depth", [3, 9])
def test_xgboost_is_rounded_to_its_own_digits(depth):
    X, score = make_table()
    model = xgboost("Classifier", n_estimators=40, max_depth=depth, min_child_weight=0)
    assert_like_black_box(model.fit(X, np.sin(99 * score) > 0), X, X[:20], atol=1e-13)


def test_early_stopping_leaves_out_the_later_trees():
    X, score = make_table()
    model = xgboost("Regressor", n_estimators=50, learning_rate=1, early_stopping_rounds=3)
    model.fit(X[:300], score[:300], eval_set=[(X[300:], score[300:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert_like_black_box(model, X, X[:4], atol=1e-5)


def test_steps_that_mix_columns_are_run_before_the_trees():
    X = np.random.default_rng(0).normal(size=(200, 4))
    model = make_pipeline(StandardScaler(), PCA(3), GradientBoostingRegressor(n_estimators=5))
    read = assert_like_black_box(model.fit(X, X[:, 0] * X[:, 1]), X, X[:4], algorithm="auto")
    assert "PCA may mix columns" in read.model_path_reason_


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("method", ["predict_proba", "predict", "log_odds"])
@pytest.mark.parametrize("final", [MLPClassifier(5, max_iter=50), KNeighborsClassifier(7)])
def test_other_models_are_called_without_their_steps(final, method, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": rng.choice(list("abc"), 200), "rooms": rng.integers(5, size=200)})
    X["rent"] = np.where(rng.random(200) < 0.1, np.nan, rng.normal(size=200))
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]), (numbers, ["rooms", "rent"])
    )
    model = make_pipeline(steps, final).fit(X, (X.town == "a") ^ (X.rent > 0))
    rows = X.sort_values("rent", na_position="first").iloc[[0, 100, 150]]

    def explained(some_model, some_rows):
        return explainer(some_model, X, response_method=method).explain(some_rows)

    whole = make_pipeline(
        FunctionTransformer(lambda X: X), model
    )  # an unknown step is never folded
    for some_rows in (rows, rows.assign(town="new")):
        assert_allclose(
            explained(model, some_rows).values, explained(whole, some_rows).values, atol=1e-9
        )
    folded = explainer(model, X, response_method=method, max_evals=4000)
    sizes, transform = [], OneHotEncoder.transform
    monkeypatch.setattr(
        OneHotEncoder, "transform", lambda self, X: sizes.append(len(X)) or transform(self, X)
    )
    folded.explain(rows)
    assert folded.model_path_ == "black box"
    assert max(sizes) <= N_STORED_ROWS + len(rows)  # only the checks still run the steps


class Doubled(RandomForestRegressor):
    def predict(self, X):
        return super().predict(X) * np.where(X[:, 0] > 50, 2, 1)  # no check would meet such a row


def test_a_model_with_its_own_predict_stays_a_black_box():
    _, X, y = fitted("tree array", "regression")
    patched = RandomForestRegressor(2).fit(X, y)
    patched.predict = lambda X: RandomForestRegressor.predict(patched, X)
    for model, reason in ((Doubled(2).fit(X, y), "Doubled"), (patched, "predict replaced")):
        assert reason in assert_like_black_box(model, X, X[:2], "black box").model_path_reason_


def test_a_misreading_is_caught_in_fit(monkeypatch):
    model, X, _ = fitted("lightgbm", "regression")
    read_members = _learn.read_members

    def wrong(*arguments):
        reading, in_float32 = read_members(*arguments)
        reading["trees"]["nodes"]["missing_right"] ^= True
        return reading, in_float32

    monkeypatch.setattr(_learn, "read_members", wrong)
    assert "do not give" in assert_like_black_box(model, X, X[:2], "black box").model_path_reason_


def test_without_treelite_the_model_is_a_black_box(monkeypatch):
    model, X, _ = fitted("lightgbm", "regression")
    monkeypatch.setitem(sys.modules, "treelite.frontend", None)
    assert "treelite" in assert_like_black_box(model, X, X[:2], "black box").model_path_reason_


def test_a_model_changed_after_fit_is_not_taken_for_the_stored_trees():
    model, X, y = deepcopy(fitted("tree array", "regression"))
    engine, rows = explainer(model, X)._read(X[:1])
    model.fit(X, -y)
    with pytest.raises(ValueError, match="changed since fit"):
        engine.game.current_shortcut.on(rows)


def test_the_model_still_objects_to_rows_that_it_cannot_take():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2)), columns=["a", "b"])
    read = explainer(GradientBoostingRegressor(n_estimators=2).fit(X, X["a"]), X, max_evals=4)
    X.loc[333, "b"] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        read.transform(X)


@pytest.mark.parametrize("name", ["lightgbm", "catboost", "deep forest array", "linear"])
@pytest.mark.parametrize("algorithm", ["auto", "permutation"])
def test_a_row_gets_the_same_bits_alone_and_after_pickling(name, algorithm):
    model, X, _ = fitted(name, "regression")
    read = explainer(model, X[:7], algorithm=algorithm)
    together = read.transform(X[20:40])
    assert_array_equal(pickle.loads(pickle.dumps(read)).transform(X[23:24]), together[3:4])
