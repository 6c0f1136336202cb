"""Find the model inside an estimator, and the steps that lead to them."""

from typing import Any, NamedTuple

SEARCHES = {"GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"}
_KINDS = ("Classifier", "Regressor")
_LINEAR = """LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LassoLars
    BayesianRidge HuberRegressor QuantileRegressor SGDRegressor LinearSVR LinearSVC
    LogisticRegression LogisticRegressionCV RidgeClassifier RidgeClassifierCV"""
FAMILIES = {
    **{
        f"sklearn.{name}{kind}": "tree" for name in ("DecisionTree", "ExtraTree") for kind in _KINDS
    },
    **{
        f"sklearn.{name}{kind}": "forest"
        for name in ("RandomForest", "ExtraTrees", "GradientBoosting")
        for kind in _KINDS
    },
    **{f"sklearn.HistGradientBoosting{kind}": "histogram" for kind in _KINDS},
    **{f"lightgbm.LGBM{kind}": "lightgbm" for kind in (*_KINDS, "Ranker", "Model")},
    **{f"xgboost.XGB{kind}": "xgboost" for kind in (*_KINDS, "Ranker")},
    **{f"xgboost.XGBRF{kind}": "xgboost" for kind in _KINDS},
    "lightgbm.Booster": "lightgbm",
    "xgboost.Booster": "xgboost",
    **{f"sklearn.{name}": "linear" for name in _LINEAR.split()},
}
CALLED = "called"  # the family, and the link, of any other model that follows some steps


class Unreadable(Exception):
    """The model must be called as a black box; the message says why."""


class Parts(NamedTuple):
    """The fitted transformers that a table goes through, and the model at their end."""

    steps: list[Any]
    final: Any
    family: str


def library_name(thing: Any) -> str:
    """Return a name such as "sklearn.Pipeline", if the object is just what its library made.

    A subclass has a name of its own, and so is never taken for its parent.
    """
    kind = type(thing)
    for name in ("predict", "predict_proba", "decision_function", "transform"):
        if name in getattr(thing, "__dict__", ()):
            return f"{kind.__name__} with its {name} replaced"
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def unwrap(estimator: Any) -> Parts:
    """Look through frozen estimators, searches and Pipelines."""
    steps: list[Any] = []
    while (name := library_name(estimator)) not in FAMILIES:
        if name == "sklearn.FrozenEstimator":
            estimator = estimator.estimator
        elif name == "sklearn.Pipeline":
            *earlier, estimator = (step for _, step in estimator.steps)
            steps += [step for step in earlier if step is not None and not isinstance(step, str)]
        elif name.removeprefix("sklearn.") in SEARCHES:
            estimator = estimator.best_estimator_
        elif steps and name.startswith("sklearn."):
            return Parts(steps, estimator, CALLED)
        else:
            raise Unreadable(f"{name} is not a tree ensemble or linear model that skasv can read.")
    return Parts(steps, estimator, FAMILIES[name])
