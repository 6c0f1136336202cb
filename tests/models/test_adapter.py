"""What a model is taken for, through wrappers, and how it is trained."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cluster import Birch, KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    BaggingClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from spies import explainer
from xgboost import XGBClassifier

from skasv._models._adapter import take_rows

X = np.random.default_rng(0).normal(size=(90, 3))
TWO, THREE = (X[:, 0] > 0).astype(int), np.digitize(X[:, 0], [-0.5, 0.5])
WEIGHTS = 1.0 + 9 * (X[:, 0] > 0)
PAIRS = SVC(kernel="linear", decision_function_shape="ovo")


def fit(model, y=None, **settings):
    return explainer(model, "marginal", **settings).fit(X, y)


HIDING_PAIRS = {
    "frozen": lambda y: FrozenEstimator(clone(PAIRS).fit(X, y)),
    "search": lambda y: GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2).fit(X, y),
    "pipeline": lambda y: make_pipeline(StandardScaler(), clone(PAIRS)).fit(X, y),
    "elimination": lambda y: RFE(PAIRS, n_features_to_select=2).fit(X, y),
    "bagging": lambda y: BaggingClassifier(PAIRS, n_estimators=3, random_state=0).fit(X, y),
}


@pytest.mark.parametrize("y", [THREE, np.digitize(X[:, 0], [-0.5, 0, 0.5])], ids=["3", "4"])
@pytest.mark.parametrize("make", HIDING_PAIRS.values(), ids=HIDING_PAIRS)
def test_pairwise_scores_are_refused_inside_any_wrapper(make, y):
    with pytest.raises(ValueError, match="pairs of classes"):
        fit(make(y), response_method="decision_function")


@pytest.mark.parametrize(
    "model",
    [OneVsRestClassifier(PAIRS), StackingClassifier([("svc", PAIRS)], RidgeClassifier(), cv=2)],
)
def test_a_wrapper_that_turns_pairs_into_classes_is_accepted(model):
    found = fit(model.fit(X, THREE)).explain(X[:9])
    assert_array_equal(found.targets, model.predict(X[:9]))
    assert_allclose(found.predictions, model.decision_function(X[:9]).max(axis=1))


def test_a_threshold_around_a_fitted_model_is_not_retrained():
    inner = LogisticRegression().fit(X, TWO)
    model = FixedThresholdClassifier(inner, threshold=0.9)
    fitted = clone(explainer(model, "marginal")).fit(X, 1 - TWO)
    assert fitted.estimator_ is model
    assert_allclose(fitted.explain(X[:9]).predictions, inner.predict_proba(X[:9])[:, 1])
    for unfitted in (clone(model), make_pipeline(StandardScaler(), model)):
        assert_array_equal(fit(unfitted, 1 - TWO).estimator_.predict([[9, 0, 0]]), [0])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier(8, max_iter=30, random_state=0),
        OneVsRestClassifier(LogisticRegression()),
        XGBClassifier(n_estimators=3, n_jobs=1),
    ],
)
def test_a_multilabel_model_needs_a_target_and_explains_that_label(model, n_labels):
    labels = (X[:, :n_labels] > 0).astype(int)
    model = clone(model).fit(X, labels)
    with pytest.raises(ValueError, match=r"several labels per row.*`target`"):
        fit(model)
    fitted, chances = fit(model, labels, target=1), model.predict_proba(X)[:, 1]
    assert_allclose(fitted.explain(X[:5]).predictions, chances[:5], rtol=1e-6)
    brier = np.mean((chances - labels[:, 1]) ** 2)
    assert fitted.explain_global(X, labels).total == pytest.approx(-brier)


@pytest.mark.parametrize(
    "model",
    [
        KMeans(4, random_state=0),
        make_pipeline(StandardScaler(), KMeans(3, random_state=0)),
        Birch(n_clusters=3),
        GaussianMixture(3, random_state=0),
    ],
)
def test_cluster_ids_are_classes(model):
    ids = model.fit(X).predict(X)
    found = fit(model, response_method="predict").explain(X[:9])
    assert_array_equal(found.targets, ids[:9])
    assert_allclose(found.values.sum(axis=1), 1 - np.bincount(ids)[ids[:9]] / len(X))


def test_class_ids_without_classes_are_refused():
    class Nameless(ClassifierMixin, BaseEstimator):
        def predict(self, X):
            return np.digitize(X[:, 0], [-0.5, 0.5])

    with pytest.raises(ValueError, match="ids, which cannot be averaged"):
        fit(Nameless())


class Handmade:
    def __init__(self, chances, labels=None, n_classes=3):
        self.classes_, self.predict_proba = np.arange(n_classes), chances
        if labels:
            self.predict = labels


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Handmade(lambda X: X), "not probabilities: they run from"),
        (Handmade(lambda X: X[:, 0], n_classes=2), "not probabilities: they run from"),
        (Handmade(expit), "not probabilities: those of one row sum to"),
        (Handmade(lambda X: softmax(X, 1), lambda X: 2 - X.argmax(1)), "order of its classes_"),
        (Handmade(lambda X: expit(X[:, 0]), lambda X: 1 * (X[:, 0] < 0), 2), "order of its"),
    ],
)
def test_outputs_that_are_not_the_probabilities_of_the_classes_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        fit(model)


def test_a_model_that_predicts_another_class_than_its_likeliest_gets_a_warning(recwarn):
    model = Handmade(lambda X: softmax(X, 1), lambda X: (X + np.array([1, 0, 0])).argmax(1))
    fit(model, target=0)
    assert not recwarn
    with pytest.warns(UserWarning, match="the model predicts another"):
        fit(model)


def test_a_predict_that_returns_positions_says_nothing_against_the_classes():
    model = Handmade(lambda X: softmax(X, 1), lambda X: X.argmax(1))
    model.classes_ = np.array([1, 2, 3])
    assert_array_equal(fit(model).explain(X[:9]).targets, X[:9].argmax(1) + 1)


def chance(X):
    return expit(3 * X[:, 0])


@pytest.mark.parametrize("loss", [None, "log_loss"])
def test_a_probability_is_read_alike_with_labels_of_minus_one_and_one(loss):
    expected, found = (fit(chance).explain_global(X, y, loss) for y in (TWO, 2 * TWO - 1))
    assert found.measure == expected.measure
    assert_allclose(found.values, expected.values)
    assert_allclose(fit(chance).explain(X[:1], [-1]).predictions, 1 - chance(X[:1]))


def test_other_pairs_of_labels_are_read_with_a_warning_and_counts_are_not_labels():
    with pytest.warns(UserWarning, match="probability of 2"):
        found = fit(chance).explain_global(X, TWO + 1)
    assert_allclose(found.values, fit(chance).explain_global(X, TWO).values)
    assert fit(chance).explain_global(X, 2 * TWO).measure == "squared error reduction"


def test_a_model_that_reads_more_of_the_table_than_its_columns_is_refused():
    class Priced(pd.DataFrame):
        @property
        def _constructor(self):
            return Priced

    def model(X):
        return X[0] * (2 if isinstance(X, Priced) else 1)

    with pytest.raises(ValueError, match="reads something else of X"):
        explainer(model, "marginal").fit(Priced(X))


def test_a_model_may_rely_on_an_index_that_counts_the_rows():
    def model(X):
        return X.assign(twice=pd.Series(2 * X[0].to_numpy()))["twice"].fillna(0)

    found = explainer(model, "marginal").fit(pd.DataFrame(X)).explain(pd.DataFrame(X[:3]))
    assert_allclose(found.predictions, 2 * X[:3, 0])


def test_rows_without_weight_never_reach_the_model():
    table = np.where(TWO[:, None], X, np.nan)
    model = Ridge().fit(X, X[:, 1])
    fitted = explainer(model, "marginal").fit(table, sample_weight=TWO)
    assert fitted.expected_value_ == pytest.approx(model.predict(X[TWO == 1]).mean())


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (make_pipeline(StandardScaler(), Ridge()), "ridge__sample_weight"),
        (GridSearchCV(Ridge(), {"alpha": [1]}, cv=2), "sample_weight"),
        (GridSearchCV(make_pipeline(Ridge()), {}, cv=2), "ridge__sample_weight"),
        (VotingRegressor([("ridge", Ridge())]), "sample_weight"),
        (StackingRegressor([("ridge", Ridge())], Ridge(), cv=2), "sample_weight"),
        (TransformedTargetRegressor(Ridge()), "sample_weight"),
    ],
)
def test_weights_reach_a_model_inside_another(model, name, routing):
    y = X[:, 0] ** 2
    expected = clone(model).fit(X, y, **{name: WEIGHTS}).predict(X)
    assert not np.allclose(expected, clone(model).fit(X, y).predict(X), atol=0.1)
    with config_context(enable_metadata_routing=routing):
        fitted = explainer(model, "marginal").fit(X, y, sample_weight=WEIGHTS)
    assert_allclose(fitted.estimator_.predict(X), expected)


def test_weights_go_where_metadata_routing_sends_them():
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = make_pipeline(scaler, Ridge().set_fit_request(sample_weight=False))
        trained = explainer(model, "marginal").fit(X, X[:, 0] ** 2, WEIGHTS).estimator_
    assert_allclose(trained[0].mean_, np.average(X, axis=0, weights=WEIGHTS))
    assert_allclose(trained[1].coef_, Ridge().fit(trained[0].transform(X), X[:, 0] ** 2).coef_)


def test_weights_are_refused_for_a_model_that_cannot_use_them():
    with pytest.raises(ValueError, match=r"KNeighborsRegressor .* takes no sample_weight"):
        explainer(GridSearchCV(KNeighborsRegressor(), {})).fit(X, X[:, 0], WEIGHTS)


@pytest.mark.parametrize(
    "y",
    [
        X[:, :1],
        pd.Series(X[:, 0], index=np.arange(90)[::-1]),
        pd.DataFrame(X[:, :1]),
        pl.Series(X[:, 0]),
        pa.table({"y": X[:, 0]}),
    ],
)
def test_rows_of_y_keep_their_container_and_shape(y):
    taken = take_rows(y, np.array([5, 2]))
    assert type(taken) is type(y)
    assert_array_equal(np.asarray(taken), np.asarray(y)[[5, 2]], strict=True)


@pytest.mark.parametrize(
    ("given", "message"), [("abc", r"without \['c'\]"), ("a", r"with \['b'\]")]
)
def test_a_failing_model_is_told_which_columns_differ(given, message):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("abc"))
    model = LogisticRegression().fit(X[["a", "b"]], X.a > 0)
    with pytest.raises(ValueError, match=f"The model was trained {message}"):
        explainer(model).fit(X[list(given)])
