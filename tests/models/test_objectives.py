"""A model is judged by its own objective, and not at all if its output does not predict y."""

import pickle

import catboost
import lightgbm
import numpy as np
import pytest
import statsmodels.api as sm
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import brute_force, marginal_worth, valid_orders
from scipy.stats import kendalltau
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor
from sklearn.ensemble import HistGradientBoostingRegressor as Histogram
from sklearn.linear_model import (
    GammaRegressor,
    HuberRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    TweedieRegressor,
)
from sklearn.metrics import (
    mean_absolute_error,
    mean_pinball_loss,
    mean_squared_error,
    mean_tweedie_deviance,
)
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector
from skasv._games._loss import Deviance

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
AMOUNT = np.exp(X[:, 0] / 2) * RNG.gamma(4, size=400)
DAYS = 30 * RNG.exponential(np.exp(-X[:, 0] + X[:, 2]))
GRADE = np.digitize(X[:, 0] + X[:, 1] / 2, [-1, 0, 1])
LIGHTGBM = {"n_estimators": 8, "verbose": -1, "n_jobs": 1}
XGBOOST = {"n_estimators": 8, "max_depth": 2, "n_jobs": 1}
CATBOOST = {"iterations": 8, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def explainer(model, **settings):
    return AsymmetricShapleyExplainer(model, sampler="marginal", random_state=0, **settings)


def selector(model, **settings):
    return AsymmetricShapleySelector(model, sampler="marginal", random_state=0, **settings)


def pinball(level):
    return "pinball loss", lambda y, p: mean_pinball_loss(y, p, alpha=level)


def deviance(name, power):
    return f"{name} deviance", lambda y, p: mean_tweedie_deviance(y, p, power=power)


def expectile(y, p):
    return np.mean(np.where(y > p, 0.7, 0.3) * (y - p) ** 2)


SQUARED = "squared error", mean_squared_error
ABSOLUTE = "absolute error", mean_absolute_error
DECLARED = [
    (HuberRegressor(), SQUARED),
    (QuantileRegressor(quantile=0.8, alpha=0), pinball(0.8)),
    (PoissonRegressor(), deviance("Poisson", 1)),
    (GammaRegressor(), deviance("gamma", 2)),
    (TweedieRegressor(power=1.2), deviance("Tweedie", 1.2)),
    (TweedieRegressor(power=0), SQUARED),
    (DecisionTreeRegressor(criterion="absolute_error", max_depth=2), ABSOLUTE),
    (GradientBoostingRegressor(loss="quantile", alpha=0.2, n_estimators=5), pinball(0.2)),
    (make_pipeline(Histogram(loss="quantile", quantile=0.7, max_iter=5)), pinball(0.7)),
    (GridSearchCV(PoissonRegressor(), {}, cv=2), deviance("Poisson", 1)),
    (BaggingRegressor(QuantileRegressor(quantile=0.8, alpha=0), 2), pinball(0.8)),
    (TransformedTargetRegressor(QuantileRegressor(quantile=0.3, alpha=0)), pinball(0.3)),
    (lightgbm.LGBMRegressor(objective="mae", **LIGHTGBM), ABSOLUTE),
    (lightgbm.LGBMRegressor(objective="tweedie", **LIGHTGBM), deviance("Tweedie", 1.5)),
    (lightgbm.LGBMRegressor(objective="quantile", alpha=0.1, **LIGHTGBM), pinball(0.1)),
    (xgboost.XGBRegressor(objective="count:poisson", **XGBOOST), deviance("Poisson", 1)),
    (xgboost.XGBRegressor(objective="reg:tweedie", **XGBOOST), deviance("Tweedie", 1.5)),
    (
        xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.75, **XGBOOST),
        pinball(0.75),
    ),
    (catboost.CatBoostRegressor(loss_function="Quantile:alpha=0.6", **CATBOOST), pinball(0.6)),
    (catboost.CatBoostRegressor(loss_function="Poisson", **CATBOOST), deviance("Poisson", 1)),
    (
        catboost.CatBoostRegressor(loss_function="Expectile:alpha=0.7", **CATBOOST),
        ("expectile loss", expectile),
    ),
]


@pytest.mark.parametrize(("model", "measure"), DECLARED)
def test_the_measure_is_the_loss_that_the_model_was_trained_on(model, measure):
    name, loss = measure
    model.fit(X, AMOUNT)
    result = explainer(model).fit(X[:5]).explain_global(X[:30], AMOUNT[:30])
    assert result.measure == f"{name} reduction"
    assert result.total == pytest.approx(-loss(AMOUNT[:30], model.predict(X[:30])), rel=1e-5)


def test_statsmodels_declares_its_objective_too():
    table = np.c_[X, np.ones(400)]
    for results, (name, loss) in [
        (sm.QuantReg(AMOUNT, table).fit(q=0.9), pinball(0.9)),
        (sm.GLM(AMOUNT, table, sm.families.Poisson()).fit(), deviance("Poisson", 1)),
    ]:
        result = explainer(results).fit(table[:5]).explain_global(table[:30], AMOUNT[:30])
        assert result.measure == f"{name} reduction"
        assert result.total == pytest.approx(-loss(AMOUNT[:30], results.predict(table[:30])))


def test_a_native_booster_of_rare_counts_is_not_taken_for_a_classifier():
    claims = np.random.default_rng(3).poisson(np.exp(X[:, 0] / 2 - 2)).clip(max=1)
    settings = {"objective": "poisson", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, claims), 3)
    assert booster.predict(X).max() < 1
    result = explainer(booster).fit(X[:5]).explain_global(X[:60], claims[:60])
    deviance = mean_tweedie_deviance(claims[:60], booster.predict(X[:60]), power=1)
    assert result.total == pytest.approx(-deviance)


def test_each_of_several_quantiles_has_its_own_level():
    model = catboost.CatBoostRegressor(loss_function="MultiQuantile:alpha=0.1,0.8", **CATBOOST)
    result = explainer(model, target=1).fit(X, AMOUNT)
    upper = result.estimator_.predict(X)[:, 1]
    expected = -mean_pinball_loss(AMOUNT, upper, alpha=0.8)
    assert result.subset_accuracy(X, AMOUNT, [0, 1, 2]) == pytest.approx(expected)


@given(power=st.sampled_from([1, 1.1, 1.9, 2, 3]), y=st.floats(0.1, 50), p=st.floats(0.1, 50))
def test_the_deviance_is_that_of_scikit_learn(power, y, p):
    ours = Deviance(power, "deviance")(np.array([[y]]), np.array([[p]]))
    assert_allclose(ours, mean_tweedie_deviance([y], [p], power=power), atol=1e-9)


def test_a_column_that_only_sets_the_spread_counts_for_a_quantile():
    rng = np.random.default_rng(1)
    table = rng.uniform(size=(3000, 3))
    y = 3 * table[:, 2] + 4 * table[:, 0] * rng.normal(size=3000)
    model = QuantileRegressor(quantile=0.05, alpha=0).fit(table[:500], y[:500])
    fitted = explainer(model).fit(table[:40])
    worth = marginal_worth(model.predict, table, table[:40])
    expected = brute_force(lambda S: -mean_pinball_loss(y, worth(S), alpha=0.05), valid_orders(3))
    assert expected[0] > 0.03
    assert_allclose(fitted.explain_global(table, y).values, expected, atol=0.003)

    chosen = selector(model).fit(table, y)
    assert chosen.support_.tolist() == [True, False, True]
    loss = mean_pinball_loss(y, model.predict(table), alpha=0.05)
    assert chosen.accuracy_curve_[-1] == pytest.approx(-loss)


def hazard(X):
    return np.exp(X[:, 0] - X[:, 2])


class Survival(BaseEstimator):
    """Takes a structured y and predicts a risk, as the models of scikit-survival do."""

    def fit(self, X, y):
        self.line_ = LinearRegression().fit(X[y["event"]], -np.log(y["days"][y["event"]]))
        return self

    def predict(self, X):
        return self.line_.predict(X)


EVENTS = np.rec.fromarrays([RNG.random(400) < 0.8, DAYS], names="event,days")
NO_MEASURE = {
    "cox": lambda: (catboost.CatBoostRegressor(loss_function="Cox", **CATBOOST), DAYS),
    "lambdarank": lambda: (lightgbm.LGBMRanker(**LIGHTGBM).fit(X, GRADE, group=[40] * 10), GRADE),
    "pairwise": lambda: (xgboost.XGBRanker(**XGBOOST).fit(X, GRADE, group=[40] * 10), GRADE),
    "a function of a hazard": lambda: (hazard, DAYS),
    "a function of a logarithm": lambda: (lambda X: X[:, 0] / 2, AMOUNT),
    "a regression on minus y": lambda: (LinearRegression().fit(X, -AMOUNT), AMOUNT),
    "counts below zero": lambda: (PoissonRegressor().fit(X, AMOUNT), AMOUNT - 3),
    "structured": lambda: (Survival(), EVENTS),
    "two columns": lambda: (hazard, np.c_[DAYS, EVENTS["event"]]),
    "horizons": lambda: (lambda X: np.outer(hazard(X), [1, 2, 3]), DAYS),
}


@pytest.mark.parametrize("make", NO_MEASURE.values(), ids=NO_MEASURE)
def test_an_output_that_does_not_predict_y_has_local_values_only(make):
    model, y = make()
    fitted = explainer(model).fit(X, y)
    assert fitted.transform(X[:2]).any()
    assert not hasattr(fitted, "feature_importances_")
    for ask in (
        lambda: fitted.feature_importances_,
        lambda: fitted.explain_global(X, y),
        lambda: fitted.subset_accuracy(X, y, [0]),
        lambda: selector(model).fit(X, y),
    ):
        with pytest.raises(ValueError, match=r"`loss`.*`scoring`"):
            ask()


def test_the_reason_for_having_no_importances_is_saved():
    loaded = pickle.loads(pickle.dumps(explainer(hazard).fit(X, DAYS)))
    with pytest.raises(ValueError, match="above that of the mean"):
        _ = loaded.feature_importances_


def test_a_model_that_has_overfitted_is_not_refused():
    noise = np.random.default_rng(2).normal(size=400)
    tree = DecisionTreeRegressor(random_state=0).fit(X[:200], noise[:200])
    result = explainer(tree).fit(X[:20]).explain_global(X[200:], noise[200:])
    assert result.total < result.baseline  # worse than a constant, and still explained


def test_a_structured_y_reaches_a_loss():
    def exponential_likelihood(y, rate):
        return rate / 30 * y["days"] - y["event"] * np.log(rate / 30)

    def smooth_hazard(X):
        return hazard(X.clip(-1, 1))

    result = explainer(smooth_hazard).fit(X[:32]).explain_global(X, EVENTS, exponential_likelihood)
    worth = marginal_worth(smooth_hazard, X, X[:32])
    expected = brute_force(
        lambda S: -exponential_likelihood(EVENTS, worth(S)).mean(), valid_orders(3)
    )
    assert_allclose(result.values, expected, atol=0.02)


@pytest.mark.parametrize(
    ("model", "y"),
    [(Survival(), EVENTS), (xgboost.XGBRegressor(objective="survival:cox", **XGBOOST), DAYS)],
)
def test_a_scorer_selects_the_features_of_a_survival_model(model, y):
    def concordance(estimator, X, y):
        return -kendalltau(estimator.predict(X), y["days"] if y.dtype.names else y).statistic

    def scorer(estimator, X, y):  # a constant has no rank correlation
        return np.nan_to_num(concordance(estimator, X, y))

    chosen = selector(model, scoring=scorer, cv=2).fit(X, y)
    assert chosen.support_.tolist() == [True, False, True]


def test_a_scorer_selects_the_features_of_a_regressor_with_several_outputs():
    y = X[:, [0, 2]]
    chosen = selector(LinearRegression(), scoring="r2").fit(X, y)
    assert chosen.support_.tolist() == [True, False, True]
    with pytest.raises(ValueError, match=r"2 outputs.*`scoring`"):
        selector(LinearRegression()).fit(X, y)
    with pytest.raises(ValueError, match="one label at a time"):
        selector(MultiOutputClassifier(LogisticRegression())).fit(X, y > 0)


def test_a_survival_model_is_cross_fitted():
    values = explainer(Survival(), cv=2).fit_transform(X, EVENTS)
    assert np.corrcoef(values[:, 2], X[:, 2])[0, 1] < -0.9


def test_a_loss_that_compares_rows_is_refused():
    X = np.random.default_rng(0).normal(size=(60, 2))
    explainer = AsymmetricShapleyExplainer(lambda X: X[:, 0], sampler="marginal").fit(X)
    with pytest.raises(ValueError, match="other rows"):
        explainer.explain_global(X, X[:, 0], loss=lambda y, score: np.exp(score).cumsum() - score)


def test_a_native_catboost_of_counts_is_trained_and_its_logarithm_is_not_taken_for_a_count():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = 3 + rng.poisson(np.exp(X[:, 0] / 2))
    settings = {"iterations": 20, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoost(settings | {"loss_function": "Poisson"})
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X, y)
    with pytest.raises(ValueError, match="pass `loss`"):
        explainer.explain_global(X, y)
