"""``fit`` and ``explain`` warn once when values are not to be trusted, and otherwise never."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from skasv import AsymmetricShapleyExplainer, ReliabilityWarning
from skasv.samplers import GaussianSampler

pytestmark = pytest.mark.filterwarnings("error::skasv.ReliabilityWarning")
NORMAL = np.random.default_rng(0).normal(size=(400, 10))


def explainer(**settings):
    settings = {"sampler": "gaussian", "max_evals": 200, "random_state": 0} | settings
    return AsymmetricShapleyExplainer(lambda X: np.tanh(np.asarray(X)).sum(axis=1), **settings)


def only_warning(call, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*args, **kwargs)
    (warning,) = caught
    assert warning.category is ReliabilityWarning
    assert warning.filename == __file__
    return str(warning.message)


def test_few_rows_are_counted_without_their_repeats_and_by_their_weights():
    assert "too few rows (8)" in only_warning(explainer().fit, NORMAL[:8])
    assert "(400, worth about 8 " in only_warning(explainer().fit, NORMAL[:8].repeat(50, axis=0))
    weights = np.append(1e6, np.ones(399))
    assert "worth about 1 " in only_warning(explainer().fit, NORMAL, sample_weight=weights)


def test_a_sampler_that_learns_nothing_here_needs_no_rows():
    explainer(sampler="marginal").fit(NORMAL[:8]).explain(NORMAL[:2] + 100)
    fitted = explainer(sampler=GaussianSampler()).fit(NORMAL).sampler_
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model's mean output")
        explainer(sampler=fitted).fit(NORMAL[:20])


@pytest.mark.parametrize(
    "load",
    [
        datasets.load_iris,
        datasets.load_wine,
        datasets.load_breast_cancer,
        lambda return_X_y: datasets.make_classification(random_state=0),
        lambda return_X_y: datasets.make_regression(random_state=0),
    ],
)
def test_small_ordinary_tables_are_silent(load):
    X = np.random.default_rng(0).permutation(load(return_X_y=True)[0])
    explainer(max_evals=110).fit(X[25:]).explain(X[:25])


@pytest.mark.parametrize("method", ["explain", "transform"])
def test_rows_far_outside_are_counted_and_their_feature_named(method):
    rows = NORMAL[:5].copy()
    rows[:2, 3] = 12, -12
    message = only_warning(getattr(explainer().fit(NORMAL), method), rows)
    assert "in 2 of 5 rows (in 'x3')" in message


def test_next_year_and_a_long_tail_are_silent():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(1825.0), rng.lognormal(0, 1.5, 1825), np.zeros(1825)])
    rows = X[-3:] + np.array([0, 2 * X[:1460, 1].max(), 0])
    explainer().fit(X[:1460]).explain(rows)


def test_an_unmet_tol_is_reported_and_a_met_one_is_not():
    fitted = explainer(tol=1e-6).fit(NORMAL)
    assert "tol=1e-06 was not met for 3 of 3 rows" in only_warning(fitted.explain, NORMAL[:3])
    fitted.set_params(tol=1).explain(NORMAL[:3])
    assert "too few draws" in only_warning(fitted.set_params(max_evals=10).explain, NORMAL[:1])


def test_a_refuted_graph_warns_only_if_it_is_taken_as_complete():
    X = pd.DataFrame(NORMAL[:, :3], columns=["a", "b", "c"]).eval("b = a + b").eval("c = c + b")
    partial, whole = {"a": ["b"]}, {"a": ["b"], "b": ["c"]}
    message = only_warning(explainer(causal_ordering=partial, confounding=False).fit, X)
    assert "between 'b' and 'c'." in message
    explainer(causal_ordering=partial).fit(X)
    explainer(causal_ordering=whole, confounding=False).fit(X)


def test_a_result_names_the_columns_with_unseen_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"habit": rng.choice(["smoker", "nonsmoker"], 100), "age": rng.random(100)})
    explainer = AsymmetricShapleyExplainer(
        lambda X: X.age, causal_ordering=["habit", ...], sampler="gaussian", random_state=0
    ).fit(X)
    usual = explainer.explain(X[:2])
    assert usual.settings["causal_ordering"] == "['habit', ...]"
    assert len(usual.caveats) == 1
    assert "level of 'habit'" in explainer.explain(X[:2].assign(habit="quit")).caveats[1]
