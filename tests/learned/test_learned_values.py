"""Learned values against known answers, and what results say of them."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    as_graph,
    brute_force,
    chain_covariance,
    gaussian_rows,
    linear_gaussian_worth,
    valid_orders,
)
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skasv import AsymmetricShapleyExplainer
from skasv.datasets import make_known_problem

WEIGHTS = np.array([1.0, -2.0, 0.5, 1.5])
COVARIANCE = chain_covariance(4, 0.6)
EDGES = [(0, 1), (0, 2), (0, 3)]


def distance(found, right):
    return np.linalg.norm(found - right) / np.linalg.norm(right)


def true_values(rows, edges, centre):
    worth = linear_gaussian_worth(WEIGHTS, rows - centre, COVARIANCE)
    return brute_force(worth, valid_orders(4, edges))


@pytest.fixture(scope="module")
def linear():
    """A linear model of Gaussian rows, whose true values are known for any ordering."""
    X = gaussian_rows(COVARIANCE, 3000)
    explainer = AsymmetricShapleyExplainer(
        LinearRegression().fit(X, X @ WEIGHTS),
        causal_ordering=[0, ...],
        sampler="gaussian",
        surrogate=3000,
        random_state=0,
    )
    return explainer.fit(X, X @ WEIGHTS), X


def test_values_are_near_the_truth_and_inside_their_intervals(linear):
    explainer, X = linear
    result = explainer.explain(X[:300])
    truth = true_values(X[:300], EDGES, X.mean(axis=0))
    assert result.settings["values"].startswith("learned")
    assert distance(result.values, truth) < 0.08
    assert (np.abs(result.values - truth) <= 1.96 * result.uncertainty).mean() > 0.9
    assert_allclose(result.values.sum(axis=1) + result.base_values, result.predictions, atol=1e-12)


def test_other_orderings_are_compared_in_the_learned_game(linear):
    explainer, X = linear
    edges = {"last first": [(3, 0), (3, 1), (3, 2)], "none": []}
    found = explainer.compare_orderings(X[:100], {k: as_graph(v) for k, v in edges.items()})
    for name, result in found.explanations.items():
        truth = true_values(X[:100], edges[name], X.mean(axis=0))
        assert result.settings["values"].startswith("learned")
        assert distance(result.values, truth) < 0.1
        assert (np.abs(result.values - truth) <= 1.96 * result.uncertainty).mean() > 0.9


def test_bounds_are_those_of_the_true_game(linear):
    explainer, X = linear
    found = explainer.explain_bounds(X[:50])
    worth = linear_gaussian_worth(WEIGHTS, X[:50] - X.mean(axis=0), COVARIANCE)
    by_order = [brute_force(worth, [order]) for order in valid_orders(4, EDGES)]
    assert found.explanation.settings["values"].startswith("learned")
    assert distance(found.low, np.min(by_order, axis=0)) < 0.1
    assert distance(found.high, np.max(by_order, axis=0)) < 0.1


def test_global_values_share_out_the_explained_variance(linear):
    explainer, X = linear
    centred = X - X.mean(axis=0)
    worth = linear_gaussian_worth(WEIGHTS, centred, COVARIANCE)
    truth = brute_force(
        lambda known: -((centred @ WEIGHTS - worth(known)) ** 2), valid_orders(4, EDGES)
    )
    found = explainer.explain_global(X, X @ WEIGHTS)
    assert found.settings["values"].startswith("learned")
    assert distance(found.values, truth.mean(axis=0)) < 0.03
    assert distance(explainer.feature_importances_, truth.mean(axis=0)) < 0.03


def test_a_saved_explainer_serves_the_same_values_without_torch(linear, tmp_path):
    explainer, X = linear
    (tmp_path / "saved").write_bytes(pickle.dumps((explainer, X[:3], explainer.transform(X)[:3])))
    program = (
        "import pickle, sys; explainer, rows, values = pickle.load(open(sys.argv[1], 'rb'));"
        "print(abs(explainer.transform(rows) - values).max() < 1e-12, 'torch' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", program, tmp_path / "saved"], text=True)
    assert said.split() == ["True", "False"]


def test_the_diagnosis_and_the_printed_result_name_the_path(linear):
    explainer, X = linear
    result = explainer.explain(X[:5])
    assert "learned" in str(result) and "learned" in result._repr_html_()
    diagnosis = explainer.diagnose(X[:5])
    assert "learning" in diagnosis.error_shares and "max_evals" not in str(diagnosis)


def test_a_black_box_is_imitated_and_its_errors_are_those_against_sampling():
    problem = make_known_problem("gaussian", n_features=4, n_draws=512, random_state=0)
    explainer = AsymmetricShapleyExplainer(
        problem.model,
        causal_ordering=problem.causal_ordering,
        sampler="gaussian",
        surrogate=5000,
        random_state=0,
    ).fit(problem.X_train)
    assert distance(explainer.transform(problem.X_explain), problem.values) < 0.1

    rows = problem.X_train[:300]
    found = explainer.explain(rows)
    sampled = copy.copy(explainer).set_params(surrogate=False, max_evals=3000).transform(rows)
    assert 0.6 < explainer.surrogate_error_ / distance(found.values, sampled) < 1.6
    assert 0.6 < np.linalg.norm(found.std_errors) / np.linalg.norm(found.values - sampled) < 1.6


def test_the_values_of_a_functions_classes_cancel():
    X = np.random.default_rng(0).normal(size=(300, 3))
    explainer = AsymmetricShapleyExplainer(
        lambda X: softmax(X, axis=1), sampler="gaussian", target="all", random_state=0
    )
    sampled = explainer.set_params(max_evals=1000).fit(X).explain(X[:30]).values
    learned = explainer.set_params(max_evals="auto", surrogate=1000).fit(X).explain(X[:30]).values
    assert distance(learned, sampled) < 0.1
    assert_allclose(learned.sum(axis=2), 0, atol=1e-12)


def test_outputs_of_unlike_sizes_are_each_learned_and_unread_features_get_zero():
    X = np.random.default_rng(0).normal(size=(500, 4))
    explainer = AsymmetricShapleyExplainer(
        lambda X: np.c_[X[:, 0], 1000 * (X[:, 1] + X[:, 2])],
        sampler="marginal",
        target=0,
        surrogate=np.int64(1000),
        random_state=0,
    )
    values = explainer.fit(X).transform(X)
    assert distance(values, (X - X.mean(axis=0)) * [1, 0, 0, 0]) < 0.1
    assert not values[:, 3].any()


@pytest.fixture(scope="module")
def mixed_table():
    """A category causes a skewed number with missing cells, and both cause another."""
    rng = np.random.default_rng(0)
    region = rng.integers(4, size=1200)
    income = np.exp(0.3 * region + 0.5 * rng.normal(size=1200))
    X = pd.DataFrame(
        {
            "region": pd.Categorical.from_codes(region, list("nesw")),
            "age": rng.integers(20, 60, size=1200),
            "income": np.where(rng.random(1200) < 0.1, np.nan, income),
            "debt": income + (region == 1) + rng.normal(size=1200),
        }
    )
    risk = X["debt"] - X["age"] / 20 + (region == 2) + rng.logistic(size=1200)
    return X, np.digitize(risk, [-0.5, 1.0]), rng.uniform(0.5, 2, size=1200)


def after_encoding(model):
    encode = make_column_transformer((OneHotEncoder(), ["region"]), remainder=SimpleImputer())
    return make_pipeline(encode, model)


MODELS = {
    "booster": LGBMClassifier(n_estimators=30, num_leaves=8, verbose=-1, n_jobs=1),
    "forest": after_encoding(RandomForestClassifier(20, min_samples_leaf=15, random_state=0)),
    "linear": after_encoding(LogisticRegression(max_iter=500)),
    "calibrated": CalibratedClassifierCV(HistGradientBoostingClassifier(max_iter=15), cv=2),
}


@pytest.mark.parametrize("kind", MODELS)
def test_each_kind_of_model_agrees_with_sampling(mixed_table, kind):
    X, y, weights = mixed_table
    explainer = AsymmetricShapleyExplainer(
        copy.deepcopy(MODELS[kind]).fit(X, y),
        groups={"person": ["region", "age"]},
        causal_ordering=["person", ...],
        sampler="mixture",
        target="all",
        surrogate=2000,
        random_state=0,
    ).fit(X, sample_weight=weights)
    assert explainer.model_path_ != "black box"
    learned = explainer.explain(X[:40])
    assert learned.settings["values"].startswith("learned")

    # No row depends on its batch, and rows that share the first feature share its value.
    assert_allclose(explainer.explain(X[7:8]).values[0], learned.values[7], atol=1e-12)
    twins = X[:20].assign(region=X["region"][[0] * 20].array, age=X["age"][0])
    of_twins = explainer.explain(twins).values[:, 0]
    assert_allclose(of_twins, np.broadcast_to(np.median(of_twins, axis=0), (20, 3)), atol=1e-9)

    sampled = explainer.set_params(surrogate=False, max_evals=2000).explain(X[:40])
    assert distance(learned.values, sampled.values) < 0.2
    assert_array_equal(learned.predictions, sampled.predictions)


def test_cross_fitting_learns_the_network_once(mixed_table, monkeypatch):
    from skasv._learned import _learn

    X, y, _ = mixed_table
    trained = []
    train = _learn.train_networks
    monkeypatch.setattr(_learn, "train_networks", lambda *a: trained.append(1) or train(*a))
    explainer = AsymmetricShapleyExplainer(
        MODELS["linear"], sampler="gaussian", surrogate=500, cv=3, random_state=0
    )
    cross_fitted = explainer.fit_transform(X, y > 0)
    assert len(trained) == 1
    assert 0.01 < distance(cross_fitted, explainer.transform(X)) < 0.3


def test_a_fixed_column_gets_zero_although_some_keys_never_met():
    rng = np.random.default_rng(0)
    day = rng.integers(7, size=1000)
    holiday = (rng.random(1000) < 0.05) & (day < 5)  # never at a weekend
    X = np.column_stack([day, holiday, (day < 5) & ~holiday, rng.normal(size=1000)])
    explainer = AsymmetricShapleyExplainer(
        LinearRegression().fit(X, X[:, 2] + X[:, 3]),
        causal_ordering=[[0, 1], 2, 3],
        sampler="gaussian",
        surrogate=300,
        random_state=0,
    ).fit(X)
    result = explainer.explain(X)
    assert result.settings["values"].startswith("learned")
    assert not result.values[:, 2].any()


def test_a_fixed_column_keeps_its_zero_in_spite_of_a_stray_row():
    rng = np.random.default_rng(0)
    route = rng.integers(12, size=1000)
    X = np.column_stack([route, rng.permutation(12)[route] * 100.0, rng.normal(size=1000)])
    X[:2, 1] += 1  # two slips of the pen
    explainer = AsymmetricShapleyExplainer(
        LinearRegression().fit(X, X[:, 1] / 100 + X[:, 2]),
        causal_ordering="sequential",
        categorical_features=[0],
        surrogate=300,
        random_state=0,
    ).fit(X)
    result = explainer.explain(X[:100])
    assert not result.values[2:, 1].any()
    assert_allclose(result.values[:2, 1], 0.01, atol=1e-3)  # a slip is news, and the model reads it
