"""CatBoost, statsmodels, native boosters and torch, each against its own predictions."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import torch
import xgboost
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from skorch import NeuralNetRegressor
from spies import explainer

from skasv import unresolved_discrimination

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 3)), columns=["a", "b b", "c"])
Y = 3 * X["a"]
LABELS = (RNG.logistic(size=120) < Y).astype(int)
THREE = np.digitize(X["a"], [-0.5, 0.5])
REVERSED = X.iloc[:, ::-1]
CAT = {"iterations": 10, "depth": 2, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
LIGHT = {"n_estimators": 5, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}


def assert_explains(fitted, function, table=X):
    """The explanation runs from the function's mean to its outputs."""
    found, expected = fitted.explain(table[:4]), np.asarray(function(table), dtype=float)
    assert_allclose(found.base_values, expected.mean(), atol=1e-6)
    assert_allclose(found.base_values + found.values.sum(axis=1), expected[:4], atol=1e-6)


def light_booster():
    return lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, Y), 5)


def xg_booster(y=Y, **settings):
    return xgboost.train({"nthread": 1, **settings}, xgboost.DMatrix(X, y), 5)


@pytest.mark.parametrize("wrap", [lambda model: model, FrozenEstimator, make_pipeline])
def test_catboost_regressors_and_rankers_have_no_classes(wrap):
    ranker = catboost.CatBoostRanker(**CAT).fit(X, LABELS, group_id=np.arange(120) // 10)
    for model in (catboost.CatBoostRegressor(**CAT).fit(X, Y), ranker):
        assert_explains(explainer(wrap(model), "marginal").fit(X, Y), model.predict)


def test_catboost_is_trained_as_a_copy_with_its_text_columns():
    table = X.assign(c=np.where(X["c"] > 0, "up", "down"))
    model = catboost.CatBoostClassifier(cat_features=["c"], **CAT)
    fitted = explainer(model, "marginal", target=2).fit(table, THREE)
    assert not model.is_fitted()
    assert_explains(fitted, lambda X: fitted.estimator_.predict_proba(X)[:, 2], table)


def test_statsmodels_results_give_their_linear_terms():
    result = sm.OLS(Y + X["c"], X).fit()
    values = explainer(result, "marginal", max_evals=2000).fit(X).transform(X[:3])
    assert_allclose(values, (X - X.mean())[:3] * [3, 0, 1], atol=1e-9)


def test_a_statsmodels_logit_is_scored_as_a_classifier():
    result = sm.Logit(LABELS, X).fit(disp=0)
    found = explainer(result, "marginal").fit(X).explain_global(X, LABELS)
    chances = result.predict(X)
    assert found.total == pytest.approx(np.where(LABELS, chances, 1 - chances).mean())


def test_a_statsmodels_model_must_be_fitted():
    with pytest.raises(TypeError, match="result of its fit"):
        explainer(sm.OLS(Y, X)).fit(X, Y)


def test_a_native_xgboost_booster_takes_the_table():
    booster = xg_booster()
    assert_explains(
        explainer(booster, "marginal").fit(X), lambda X: booster.predict(xgboost.DMatrix(X))
    )
    with pytest.raises(ValueError, match="multi:softprob"):
        explainer(xg_booster(THREE, objective="multi:softmax", num_class=3)).fit(X)
    with pytest.raises(ValueError, match="has 2 outputs"):
        explainer(xg_booster(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9])).fit(X)


BY_POSITION = {
    "lightgbm booster": light_booster,
    "its bound method": lambda: light_booster().predict,
    "xgboost booster": xg_booster,
    "statsmodels": lambda: sm.OLS(Y, X).fit(),
    "lightgbm": lambda: lightgbm.LGBMRegressor(**LIGHT).fit(X, Y),
    "pipeline": lambda: make_pipeline("passthrough", lightgbm.LGBMRegressor(**LIGHT)).fit(X, Y),
    "scikit-learn": lambda: LinearRegression().fit(X, Y),
}
BY_NAME = {
    "catboost": lambda: catboost.CatBoostRegressor(**CAT).fit(X, Y),
    "formula": lambda: smf.ols("y ~ a + Q('b b') + c", X.assign(y=Y)).fit(),
    "search": lambda: GridSearchCV(
        make_pipeline(make_column_transformer(("passthrough", ["a", "c"])), LinearRegression()),
        {},
        cv=2,
    ).fit(X, Y),
}


@pytest.mark.parametrize("make", BY_POSITION.values(), ids=BY_POSITION)
def test_reordered_columns_are_refused_by_a_model_that_reads_positions(make):
    with pytest.raises(ValueError, match=r"trained on the columns \['a', 'b b', 'c'\]"):
        explainer(make(), "marginal").fit(REVERSED)


def test_reordered_polars_columns_are_refused_too():
    with pytest.raises(ValueError, match="same order"):
        explainer(light_booster(), "marginal").fit(pl.from_pandas(REVERSED))


@pytest.mark.parametrize("make", BY_NAME.values(), ids=BY_NAME)
def test_reordered_columns_are_accepted_by_a_model_that_reads_names(make):
    model = make()
    straight, turned = (
        explainer(model, "marginal", max_evals=2000).fit(table).transform(table[:3])
        for table in (X, REVERSED)
    )
    assert_allclose(turned[:, ::-1], straight, atol=1e-9)


@pytest.mark.filterwarnings("ignore:Cannot compute class")
@pytest.mark.parametrize("method", ["auto", "log_odds"])
def test_raw_scores_of_a_custom_objective_are_not_taken_for_probabilities(method):
    def squared_error(y, scores):  # its scores even lie within [0, 1]
        return scores - y, np.ones(len(y))

    model = lightgbm.LGBMClassifier(objective=squared_error, **LIGHT).fit(X, LABELS)
    with pytest.raises(ValueError, match="raw scores, not probabilities"):
        explainer(FrozenEstimator(model), response_method=method).fit(X)

    def remedy(X):
        return expit(model.predict(X, raw_score=True))

    assert_explains(explainer(remedy, "marginal").fit(X), remedy)


def test_one_sigmoid_per_class_need_not_sum_to_one():
    for model in (
        lightgbm.LGBMClassifier(objective="multiclassova", **LIGHT),
        catboost.CatBoostClassifier(loss_function="MultiClassOneVsAll", **CAT),
    ):
        fitted = explainer(model.fit(X, THREE), "marginal", target=1).fit(X)
        assert_explains(fitted, lambda X, model=model: model.predict_proba(X)[:, 1])


def test_quantiles_share_their_one_outcome():
    model = xgboost.XGBRegressor(
        objective="reg:quantileerror", quantile_alpha=[0.1, 0.5, 0.9], n_estimators=5, n_jobs=1
    )
    fitted = explainer(model, "marginal", target=2).fit(X, Y)
    assert fitted.feature_importances_.argmax() == 0
    loss = mean_pinball_loss(Y, fitted.estimator_.predict(X)[:, 2], alpha=0.9)
    assert fitted.explain_global(X, Y).total == pytest.approx(-loss)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_outputs_are_read(dtype):
    def model(X):
        return torch.tensor(X["a"].to_numpy()).to(dtype)

    assert_explains(explainer(model, "marginal").fit(X), lambda X: model(X).double())


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_a_network_trains_where_the_caller_has_turned_gradients_off(mode):
    table, y = X.to_numpy("float32"), Y.to_numpy("float32")[:, None]
    net = NeuralNetRegressor(torch.nn.Linear(3, 1), lr=0.2, train_split=None, verbose=0)
    with mode():
        fitted = explainer(net, "marginal").fit(table, y)
        assert not torch.is_grad_enabled()
    assert_allclose(fitted.estimator_.module_.weight.detach(), [[3, 0, 0]], atol=0.2)


@pytest.mark.parametrize(
    "run",
    [
        lambda model, y: explainer(model).fit(X, y),
        lambda model, y: unresolved_discrimination(
            model, X, y, sensitive="a", resolving="c", sampler="gaussian"
        ),
    ],
    ids=["explainer", "fairness"],
)
def test_a_column_y_reaches_training_as_a_column(run):
    """Given a flat y, a skorch regressor would train on a broadcast loss."""
    shapes = []

    class Recorder(LinearRegression):
        def fit(self, X, y):
            shapes.append(y.shape[1:])
            return super().fit(X, y)

    run(Recorder(), Y.to_numpy()[:, None])
    assert set(shapes) == {(1,)}


def test_a_sampler_trains_in_inference_mode():
    expected = explainer(lambda X: X["a"], "vae").fit(X).transform(X[:2])
    with torch.inference_mode():
        assert_allclose(explainer(lambda X: X["a"], "vae").fit(X).transform(X[:2]), expected)


def test_an_exposure_gets_a_warning_whose_function_gives_the_fitted_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=200), "years": rng.uniform(0.1, 10, 200)})
    data = X.assign(claims=rng.poisson(X["years"] * np.exp(X["age"] / 2)))
    family = sm.families.Poisson()
    model = smf.glm("claims ~ age", data, family=family, exposure=X["years"]).fit()
    with pytest.warns(UserWarning, match=r"lambda X: model.predict\(X, exposure=X\["):
        explainer(model, "marginal").fit(X)
    advised = explainer(lambda X: model.predict(X, exposure=X["years"]), "marginal")
    assert_allclose(advised.fit(X).explain(X[:3]).predictions, model.fittedvalues[:3])


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(("cell", "words"), [(np.nan, "missing"), (-2.0, "-2.0")])
def test_an_output_of_nan_names_the_cell_behind_it(cell, words):
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (50, 3)), columns=["a", "b", "c"])
    X.loc[7, ["a", "b"]] = np.nan, cell
    with pytest.raises(ValueError, match=f"in which column 'b' is {words}\\."):
        explainer(lambda X: X["a"].fillna(0) + np.log(X["b"])).fit(X)
