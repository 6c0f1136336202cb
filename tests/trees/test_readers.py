"""Whatever the model, its options and its table, the arrays give the model's own predictions."""

import pickle
from importlib.metadata import version

import catboost as cb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from packaging.version import Version
from scipy import sparse
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from tree_models import calibrated, catboost, fitted, lightgbm, make_table, misread, xgboost

from skasv import AsymmetricShapleyExplainer
from skasv._trees._bounds import check_bounds
from skasv._trees._read import Unreadable
from skasv._trees._readers._lightgbm import LightGBMReader

N_ROWS = 150
# Each has options, whose values are drawn.
FAMILIES = {
    "lightgbm": (
        lightgbm,
        {"num_leaves": [3, 40], "use_missing": [True, False], "boosting_type": ["gbdt", "dart"]},
    ),
    "xgboost": (
        xgboost,
        {"tree_method": ["hist", "approx"], "num_parallel_tree": [1, 2], "max_depth": [2, 7]},
    ),
    "linear xgboost": (lambda kind, **_: getattr(xgb, f"XGB{kind}")(booster="gblinear"), {}),
    "catboost": (
        catboost,
        {"nan_mode": ["Min", "Max"], "grow_policy": ["SymmetricTree", "Depthwise"]},
    ),
    "histogram": (
        lambda kind, **given: getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=4, **given),
        {"early_stopping": [True, False], "min_samples_leaf": [2, 20]},
    ),
    "forest": (
        lambda kind, **given: getattr(ensemble, f"RandomForest{kind}")(3, random_state=0, **given),
        {"max_depth": [3, None], "max_leaf_nodes": [9, None]},
    ),
    "boosting": (
        lambda kind, **given: getattr(ensemble, f"GradientBoosting{kind}")(n_estimators=9, **given),
        {"n_iter_no_change": [None, 1], "tol": [1e-4, 1e9], "init": [None, "zero"]},
    ),
}
CONTAINERS = {"array": np.asarray, "pandas": pd.DataFrame, "sparse": sparse.csr_matrix}
CONTAINERS["polars"] = lambda X: pl.DataFrame(X, orient="row")
REFUSED = {("sparse", "histogram")}
if Version(version("catboost")) < Version("1.2.10"):
    REFUSED.add(("polars", "catboost"))


def marginal(model, X, **given):
    return AsymmetricShapleyExplainer(model, sampler="marginal", max_evals=40, **given).fit(X)


def assert_read(model, X, rows, **given):
    explainer = marginal(model, X, **given)
    assert explainer.model_path_ != "black box", explainer.model_path_reason_
    assert not misread(explainer, rows).any()
    return explainer


def awkward_cells(rng, dtype):
    """Return training rows, and rows with their cells shuffled, nudged and zeroed."""
    X = np.c_[
        rng.normal(size=N_ROWS).round(1),
        1_700_000_000 + rng.integers(3000, size=N_ROWS),  # too many digits for float32
        rng.poisson(0.7, size=N_ROWS),
        rng.normal(size=N_ROWS) * 1e3,
    ].astype(dtype)
    rows = rng.permuted(X, axis=0)
    nudged = rows + 1 if X.dtype.kind == "i" else np.nextafter(rows, -np.inf)
    return X, np.vstack([rows, nudged, np.where(rng.random(X.shape) < 0.3, 0, rows)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_arrays_agree_with_predict(family, seed):
    rng, (make, options) = np.random.default_rng(seed), FAMILIES[family]

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    X, rows = awkward_cells(rng, pick(np.float64, np.float32, np.int64))
    score = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=4) + (X[:, 2] == 0)
    n_classes = pick(0, 2, 3)
    y = score.argsort().argsort() * n_classes // N_ROWS if n_classes else score
    container = pick(*[name for name in CONTAINERS if (name, family) not in REFUSED])
    if family == "linear xgboost":  # sums of such large terms are all rounding in float32
        X[:, 1], rows[:, 1] = X[:, 1] % 7, rows[:, 1] % 7
    if X.dtype.kind == "f" and family != "boosting" and container != "sparse":
        X[rng.random(X.shape) < pick(0, 0.2) * np.array([1, 0, 0, 1])] = np.nan
        rows[rng.random(X.shape[:1]).repeat(3) < 0.2, pick(0, 2, 3)] = np.nan
    model = make(
        "Classifier" if n_classes else "Regressor", **{k: pick(*options[k]) for k in options}
    )
    if container != "sparse" and (scaler := pick(None, None, StandardScaler(), MinMaxScaler())):
        model = make_pipeline(SimpleImputer(add_indicator=True), scaler, model)
    if n_classes and (method := pick(None, None, "sigmoid", "isotonic")):
        model = calibrated(model, method=method, ensemble=pick(True, False))
    X, rows = CONTAINERS[container](X), CONTAINERS[container](rows)
    assert_read(model.fit(X, y), X[:60], rows)


def labelled(rng, levels, n_rows=300):
    X = pd.DataFrame(
        {name: pd.Categorical(rng.choice(own, n_rows)) for name, own in levels.items()}
    )
    X["amount"] = rng.normal(size=n_rows)
    codes = sum(X[name].cat.codes for name in levels)
    return X, (codes % 3 + (X["amount"] > 0)).to_numpy()


@pytest.mark.parametrize(
    ("kind", "n_classes", "options"),
    [
        ("Classifier", 2, {"max_ctr_complexity": 3}),
        ("Classifier", 4, {"max_ctr_complexity": 2, "one_hot_max_size": 4}),
        ("Classifier", 3, {"loss_function": "MultiClassOneVsAll", "grow_policy": "Lossguide"}),
        ("Regressor", 4, {"simple_ctr": ["BinarizedTargetMeanValue", "Buckets", "Counter"]}),
        ("Regressor", 4, {"loss_function": "Poisson"}),
    ],
)
def test_catboost_with_categories_of_any_spelling(kind, n_classes, options):
    texts = ["é" * (n // 2) + "x" * (n % 2) for n in (0, 1, 3, 4, 9, 16, 17, 33, 64, 65, 129, 200)]
    levels = {"text": texts, "number": [-3, 0, 7, 10**12], "flag": [False, True]}
    X, y = labelled(np.random.default_rng(0), levels)
    model = catboost(kind, iterations=25, cat_features=list(levels), **options)
    rows = X.assign(text=X["text"].cat.rename_categories({"x": "never seen"}))
    explainer = assert_read(model.fit(X, y % n_classes), X[:15], rows)  # which lack some levels
    assert "table is built" not in explainer.model_path_reason_


@pytest.mark.parametrize(
    ("kind", "loss", "n_targets"),
    [
        ("Classifier", "Focal:focal_alpha=0.3;focal_gamma=2", 1),
        ("Classifier", "MultiCrossEntropy", 2),
        ("Regressor", "RMSEWithUncertainty", 1),
        ("Regressor", "MultiRMSE", 2),
        ("", "Poisson", 1),  # the native class predicts the logarithm
        ("", "MultiClass", 1),
    ],
)
def test_catboost_with_other_losses(kind, loss, n_targets):
    X, y = labelled(np.random.default_rng(0), {"flag": ["no", "yes"]})
    y = np.c_[y > 1, y % 2].astype(int) if n_targets == 2 else y > 1 if "Focal" in loss else y
    usual = {"iterations": 8, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
    settings = usual | {"loss_function": loss, "cat_features": ["flag"]}
    model = getattr(cb, f"CatBoost{kind}")(**settings) if kind else cb.CatBoost(settings)
    assert_read(model.fit(X, y), X, X, target=None if loss == "Poisson" else 1)


def test_a_sum_of_catboost_models():
    X, y = labelled(np.random.default_rng(0), {"town": list("abcdefg")})
    models = [catboost("Regressor", cat_features=["town"]).fit(X, z) for z in (y, X["amount"])]
    assert assert_read(cb.sum_models(models, [0.3, 0.7]), X, X).algorithm_ == "exact"


def test_catboost_with_statistics_of_several_targets_says_why_it_is_called():
    X, y = labelled(np.random.default_rng(0), {"town": list("abcdefghijklmnopqrst")})
    model = catboost("Regressor", loss_function="MultiRMSE", cat_features=["town"])
    explainer = marginal(model.fit(X, np.c_[y, y % 2]), X, target=0)
    assert explainer.model_path_ == "black box"
    assert "one of several targets" in explainer.model_path_reason_


@pytest.mark.parametrize("wrapper", [FixedThresholdClassifier, TunedThresholdClassifierCV])
def test_a_threshold_changes_only_the_labels(wrapper):
    model, X, y = fitted("linear", "binary")
    wrapped = wrapper(model).fit(X, y)
    assert assert_read(wrapped, X, X, response_method="log_odds").algorithm_ == "exact"
    labels = marginal(wrapped, X, response_method="predict")
    assert_allclose(labels.explain(X[:50], wrapped.predict(X[:50])).predictions, 1)


def test_catboost_with_integer_categories_in_a_frozen_pipeline():
    X, score = make_table()
    X = X.assign(town=X["town"].cat.codes, colour=X["colour"].cat.codes)
    model = make_pipeline("passthrough", catboost("Regressor", cat_features=["town", "colour"]))
    assert assert_read(FrozenEstimator(model.fit(X, score)), X[:50], X).algorithm_ == "exact"


@pytest.mark.parametrize(
    "container", [pd.DataFrame, lambda X: as_enums(X)], ids=["pandas", "polars"]
)
def test_xgboost_with_levels_outside_ascii(container):
    X, y = labelled(np.random.default_rng(0), {"city": ["Bern", "Zürich", "Ås", "Oslo", "東京"]})
    if container is not pd.DataFrame and xgb.__version__ < "3.1":
        pytest.skip("XGBoost takes no polars categories yet")
    assert_read(xgboost("Regressor").fit(container(X), y), container(X), container(X))


def as_enums(X):
    city = pl.Series(X["city"].tolist(), dtype=pl.Enum(X["city"].cat.categories.tolist()))
    return pl.DataFrame({"city": city, "amount": X["amount"].to_numpy()})


def test_a_zero_that_xgboost_takes_for_missing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"change": rng.normal(size=300), "shop": rng.choice(list("abcdefghij"), 300)})
    steps = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    model = make_pipeline(steps, xgboost("Regressor")).fit(X, X["change"])
    assert "table is built" not in assert_read(model, X, X.assign(change=0.0)).model_path_reason_
    X = rng.choice([-999.0, 1, 2], size=(300, 2))
    assert_read(xgboost("Regressor", missing=-999).fit(X, X[:, 0] == 1), X, X)


def test_large_and_fractional_category_codes_in_a_small_file():
    rng = np.random.default_rng(0)
    level = rng.integers(30, size=2000)
    X = np.c_[np.r_[0, rng.integers(10_000, 99_999, 29)][level], rng.normal(size=2000)]
    model = lightgbm("Regressor", n_estimators=30)
    model.fit(X, rng.normal(size=30)[level] * X[:, 1] + 3 * (level == 0), categorical_feature=[0])
    rows = np.c_[[-1.0, -0.5, 0.5, X[:, 0].max() + 0.5, 5.0, 1e12, np.nan], np.ones(7)]
    explainer = assert_read(model, X[:100], rows)
    assert len(pickle.dumps(explainer)) < 3 * len(pickle.dumps(model))


@pytest.mark.parametrize("method", ["predict_proba", "decision_function", "log_odds"])
def test_boosting_with_the_exponential_loss_that_stopped_early(method):
    _, X, y = fitted("tree array", "binary")
    X = np.nan_to_num(X)
    model = ensemble.GradientBoostingClassifier(
        loss="exponential", n_estimators=500, n_iter_no_change=1, tol=0.05, random_state=0
    )
    assert model.fit(X, y).n_estimators_ < 500
    assert_read(model, X, X, response_method=method)


def test_a_native_linear_booster_has_exact_values():
    X = np.random.default_rng(0).normal(size=(100, 3))
    booster = xgb.train({"booster": "gblinear", "nthread": 1}, xgb.DMatrix(X, X @ [1, 2, 3]), 30)
    weights = booster.predict(xgb.DMatrix(np.eye(3))) - booster.predict(xgb.DMatrix(0 * np.eye(3)))
    assert_allclose(marginal(booster, X).transform(X), (X - X.mean(axis=0)) * weights, atol=1e-5)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("name", ["lightgbm", "catboost", "boosting", "linear"])
def test_calibration_of_a_frozen_model(name, method):
    model, X, y = fitted(name, "binary")
    frozen = calibrated(FrozenEstimator(model), method=method).fit(X, y)
    explainer = assert_read(frozen, X, X, response_method="log_odds")
    is_sum = method == "sigmoid" and hasattr(model, "decision_function")
    assert explainer.algorithm_ == ("exact" if is_sum else "permutation")


def test_calibrated_members_with_steps_of_their_own_inside_a_pipeline():
    _, X, y = fitted("tree array", "multiclass")
    member = make_pipeline(StandardScaler(), linear_model.LogisticRegression())
    assert_read(make_pipeline(SimpleImputer(), calibrated(member)).fit(X, y), X, X)


@pytest.mark.parametrize(
    ("field", "value"), [("left", 10**6), ("right", 0), ("input", 99), ("set_start", 10**6)]
)
def test_arrays_that_point_astray_never_reach_compiled_code(field, value):
    arrays = LightGBMReader().read(fitted("lightgbm", "regression")[0])
    check_bounds(arrays)
    arrays.trees["nodes"][field][0] = value
    with pytest.raises(Unreadable, match="do not fit"):
        check_bounds(arrays)
