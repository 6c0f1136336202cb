"""Small fitted models of every family, on a table with categories and missing values."""

from functools import cache

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn import ensemble, linear_model, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

from skasv._games._protocol import Cases

NUMBERS, LABELS = ["size", "count", "gappy"], ["colour", "town"]


def make_table(n_rows=400, seed=0):
    """Return a frame, and a score that depends on all of its columns."""
    rng = np.random.default_rng(seed)
    colour, town = rng.integers(3, size=n_rows), rng.integers(7, size=n_rows)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows).round(1),  # ties put cells right on thresholds
            "colour": pd.Categorical.from_codes(colour - 1, ["red", "blue"]),
            "count": rng.poisson(3, size=n_rows),
            "town": pd.Categorical.from_codes(town, list("gfedcba")),
            "gappy": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
        }
    )
    score = X["size"] * (colour - 0.5) + (town % 3 == 1) * X["count"] / 2 + X["gappy"].fillna(1.5)
    return X, score.to_numpy() + rng.normal(size=n_rows) / 3


def as_numbers(X):
    return X.assign(**{name: X[name].cat.codes for name in LABELS}).to_numpy(dtype=float)


def encoded(model, labels=None, scaler=None, **settings):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), scaler or StandardScaler())
    labels = labels or OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer((labels, LABELS), (numbers, NUMBERS), **settings)
    return make_pipeline(steps, model)


def lightgbm(kind, **settings):
    usual = {"n_estimators": 9, "num_leaves": 7, "min_data_per_group": 5, "min_child_samples": 3}
    return getattr(lgb, f"LGBM{kind}")(verbose=-1, n_jobs=1, **usual | settings)


def xgboost(kind, **settings):
    usual = {"n_estimators": 6, "max_depth": 3, "enable_categorical": True}
    return getattr(xgb, f"XGB{kind}")(n_jobs=1, **usual | settings)


def catboost(kind, **settings):
    usual = {"iterations": 8, "depth": 4, "verbose": 0, "allow_writing_files": False}
    return getattr(cb, f"CatBoost{kind}")(thread_count=1, **usual | settings)


def calibrated(model, **settings):
    return CalibratedClassifierCV(model, **{"cv": 2} | settings)


def sklearn(name, kind, **settings):
    return getattr(ensemble, name + kind)(random_state=0, **settings)


# Each takes "Classifier" or "Regressor". Those named "... array" take a numpy array.
MAKERS = {
    "lightgbm": lightgbm,
    "lightgbm of 64 leaves": lambda kind: lightgbm(kind, num_leaves=64, n_estimators=3),
    "lightgbm forest array": lambda kind: lightgbm(
        kind, boosting_type="rf", subsample=0.7, subsample_freq=1
    ),
    "xgboost": xgboost,
    "xgboost dart array": lambda kind: xgboost(kind, booster="dart", rate_drop=0.3),
    "xgboost on sparse steps": lambda kind: encoded(xgboost(kind), sparse_threshold=1),
    "catboost": lambda kind: catboost(kind, cat_features=["town"]),
    "histogram": lambda kind: sklearn("HistGradientBoosting", kind, max_iter=5, max_depth=4),
    "boosting": lambda kind: encoded(sklearn("GradientBoosting", kind, n_estimators=5)),
    "deep forest array": lambda kind: sklearn("RandomForest", kind, n_estimators=3),
    "extra trees": lambda kind: encoded(
        sklearn("ExtraTrees", kind, n_estimators=3, max_depth=4), OrdinalEncoder(), MinMaxScaler()
    ),
    "tree array": lambda kind: getattr(tree, f"DecisionTree{kind}")(random_state=0),
    "search": lambda kind: GridSearchCV(lightgbm(kind), {"num_leaves": [4]}, cv=2),
    "linear": lambda kind: encoded(
        linear_model.Ridge() if kind == "Regressor" else linear_model.LogisticRegression()
    ),
}
TASKS = ("regression", "binary", "multiclass")


def labels_for(task, score):
    n_classes = 2 if task == "binary" else 3
    edges = np.quantile(score, np.arange(1, n_classes) / n_classes)
    return score if task == "regression" else np.digitize(score, edges)


@cache
def fitted(name, task):
    """Return a fitted model, its table and its labels."""
    X, score = make_table()
    X, y = as_numbers(X) if name.endswith("array") else X, labels_for(task, score)
    if name == "catboost":  # which takes no missing level
        X = X.assign(colour=X["colour"].cat.codes)
    model = MAKERS[name]("Regressor" if task == "regression" else "Classifier").fit(X, y)
    return FrozenEstimator(model) if name == "search" else model, X, y


def hidden(model, method=None):
    """Return the model as a plain function, which cannot be read."""
    offered = (name for name in ("predict_proba", "inplace_predict") if hasattr(model, name))
    method = method or next(offered, "predict")
    return lambda X: getattr(model, method)(X)


def misread(explainer, rows):
    """Mark the rows for which a fitted explainer would call the model and not its arrays."""
    engine, real = explainer._read(rows)
    return engine.conditional_game.on(Cases(real, None)).misread
