"""scikit-learn's trees, forests and gradient boosting, through treelite, and its linear models.

Where treelite needs a model in another shape, it gets a shallow copy. The user's is never changed.
"""

from copy import copy
from typing import Any

import numpy as np

from .._read import Arrays, Member
from .._sources import Source
from ._protocol import Reader, floats_of
from ._treelite import read_treelite

_KINDS = ("Classifier", "Regressor")
_TREES = "DecisionTree ExtraTree RandomForest ExtraTrees GradientBoosting"
_LINEAR = """LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LassoLars
    BayesianRidge HuberRegressor QuantileRegressor SGDRegressor LinearSVR LinearSVC
    LogisticRegression LogisticRegressionCV RidgeClassifier RidgeClassifierCV"""


def _read(model: Any) -> Arrays:
    import treelite.sklearn

    return read_treelite(treelite.sklearn.import_model(model))


class ForestReader(Reader):
    names = frozenset(f"sklearn.{name}{kind}" for name in _TREES.split() for kind in _KINDS)

    def read(self, model: Any) -> Arrays:
        forest = copy(model) if hasattr(model, "estimators_") else _forest_of_one(model)
        # treelite reads this many trees, past the end of a model that stopped early.
        forest.n_estimators = len(forest.estimators_)
        arrays = _read(forest)
        is_exponential = getattr(model, "loss", None) == "exponential"
        return arrays._replace(link="sigmoid", slope=2.0) if is_exponential else arrays

    def rounds(self, model: Any, X: Any) -> bool:
        return True


def _forest_of_one(tree: Any) -> Any:
    """treelite takes no single tree."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = RandomForestClassifier() if hasattr(tree, "classes_") else RandomForestRegressor()
    for name in ("n_features_in_", "n_outputs_", "n_classes_"):
        setattr(forest, name, getattr(tree, name, None))
    forest.estimators_ = [tree]
    return forest


class HistogramReader(Reader):
    """The model's own encoder, which treelite refuses for text, puts the categories first."""

    names = frozenset(f"sklearn.HistGradientBoosting{kind}" for kind in _KINDS)

    def read(self, model: Any) -> Arrays:
        bare = copy(model)
        bare._preprocessor = None
        return _read(bare)

    def numbers(self, model: Any, member: Member, X: Any) -> np.ndarray:
        encoder = model._preprocessor
        return floats_of(X if encoder is None else encoder.transform(X), member["used"])

    def sources(self, model: Any, member: Member, X: Any, sources: list[Source]) -> list[Source]:
        if model._preprocessor is not None:
            flagged = list(zip(sources, model.is_categorical_, strict=True))
            sources = [Source(source.column, None) for source, flag in flagged if flag]
            sources += [source for source, flag in flagged if not flag]
        return [sources[k] for k in member["used"]]


class LinearReader(Reader):
    names = frozenset(f"sklearn.{name}" for name in _LINEAR.split())

    def read(self, model: Any) -> Arrays:
        coefficients = np.atleast_2d(np.asarray(model.coef_, dtype=float)).T
        n_scores = coefficients.shape[1]
        link = "identity"
        if hasattr(model, "predict_proba"):
            link = "sigmoid" if n_scores == 1 else "softmax"
        return Arrays(
            np.arange(len(coefficients)),
            np.zeros(n_scores) + model.intercept_,
            link,
            coefficients=coefficients,
            in_float32=model.coef_.dtype == np.float32,
        )
