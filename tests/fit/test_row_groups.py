"""Repeated people do not pass for evidence, and a level that names the groups keeps its effect."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.pipeline import make_pipeline

from skasv import AsymmetricShapleyExplainer
from skasv.samplers import GraphSampler


def fit(model, X, groups=None, **settings):
    explainer = AsymmetricShapleyExplainer(
        model, causal_ordering="sequential", random_state=0, **settings
    )
    return explainer.fit(X, groups=groups)


def last(X):
    return np.asarray(X)[:, -1].astype(float)


def rms(array):
    return np.sqrt(np.mean(np.square(array)))


@pytest.mark.parametrize("layout", ["sorted", "shuffled", "three files", "named"])
@pytest.mark.parametrize("is_text", [False, True])
def test_a_clinic_keeps_its_own_effect(layout, is_text):
    rng = np.random.default_rng(0)
    clinic = np.arange(40).repeat(rng.integers(15, 25, size=40))
    effect, beds = rng.normal(size=(2, 40))
    X = pd.DataFrame({"clinic": 500 + 3 * clinic, "beds": beds[clinic]})
    X["stay"] = effect[clinic] + 0.3 * rng.normal(size=len(X))
    if is_text:
        X["clinic"] = "ward " + X.clinic.astype(str)
    if layout == "three files":
        X = pd.concat([X[start::3] for start in range(3)])
    elif layout != "sorted":
        X = X.sample(frac=1, random_state=0)
    explainer = fit(lambda X: X.stay, X, X.clinic if layout == "named" else None)
    rows = X.drop_duplicates("clinic")
    truth = effect[clinic[rows.index]] - X.stay.mean()
    assert rms(explainer.transform(rows)[:, 0] - truth) < 0.2 * rms(truth)


def customers(n_customers, n_months, seed):
    """Trade and town are fixed for each customer, and tell nothing about their plan."""
    rng = np.random.default_rng(seed)
    sizes = {"trade": 15, "town": 12, "plan": 2}
    X = pd.DataFrame(
        {k: pd.Categorical(rng.integers(n, size=n_customers)) for k, n in sizes.items()}
    )
    return X.loc[X.index.repeat(n_months)].reset_index(drop=True)


@pytest.mark.parametrize("layout", ["sorted", "shuffled", "named"])
def test_months_of_one_customer_are_one_piece_of_evidence(layout):
    X, customer = customers(150, 10, 0), np.arange(150).repeat(10)
    order = np.arange(1500) if layout == "sorted" else np.random.default_rng(0).permutation(1500)
    explainer = fit(last, X.iloc[order], groups=customer[order] if layout == "named" else None)
    unrelated = explainer.transform(customers(40, 1, 1))[:, :2]
    assert rms(unrelated) < 0.08  # ten rows each would give 0.3


def test_groups_go_through_metadata_routing():
    X = customers(20, 10, 0).sample(frac=1, random_state=0)
    with config_context(enable_metadata_routing=True):
        step = AsymmetricShapleyExplainer(last, sampler="gaussian").set_fit_request(groups=True)
        with pytest.warns(UserWarning, match="worth about 20 "):
            make_pipeline(step).fit(X, groups=X.index // 10)


def test_a_pupils_own_columns_have_all_the_rows_behind_them():
    rng = np.random.default_rng(0)
    school, subject, effect = (
        rng.integers(30, size=2000),
        rng.integers(25, size=2000),
        rng.normal(size=25),
    )
    X = pd.DataFrame({"subject": pd.Categorical(subject), "funding": rng.normal(size=30)[school]})
    X["grade"] = effect[subject] + rng.normal(size=2000)
    found = fit(last, X, groups=school, sampler=GraphSampler()).coalition_value(
        X[:200], ["subject"]
    )
    assert rms(found - effect[subject[:200]]) < 0.2  # 80 rows a subject leave 0.11
