"""Drawn rows obey what every training row obeyed, and repeats are not evidence."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from spies import Spy

from skasv import AsymmetricShapleyExplainer
from skasv.samplers import GaussianSampler
from skasv.samplers._rules import list_rules

pytestmark = pytest.mark.filterwarnings("ignore::skasv.ReliabilityWarning")
every_sampler = pytest.mark.parametrize("sampler", ["auto", "gaussian"])


def fit(model, X, ordering=None, sampler="auto", sample_weight=None):
    settings = {"causal_ordering": ordering, "sampler": sampler, "max_evals": 600}
    explainer = AsymmetricShapleyExplainer(model, random_state=0, **settings)
    return explainer.fit(X, sample_weight=sample_weight)


def rows_shown(X, rows, sampler):
    """Return every row that the model is shown, with the features revealed in any order."""
    spy = Spy(lambda X: np.zeros(len(X)))
    explainer = fit(spy, X, sampler=sampler)
    spy.calls.clear()
    explainer.transform(rows)
    return spy.seen()


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@every_sampler
def test_a_level_stays_inside_the_one_that_holds_it(sampler):
    rng = np.random.default_rng(0)
    product = rng.integers(150, size=900)
    X = pd.DataFrame({"product": product, "aisle": product % 30, "floor": product % 3})
    X = X.astype(str).assign(price=rng.normal(size=900))
    seen = rows_shown(X, X[:5], sampler)[["product", "aisle", "floor"]].astype(int)
    assert seen["product"].nunique() > 100
    assert (seen["product"] % 30 == seen.aisle).all()
    assert (seen["product"] % 3 == seen.floor).all()


@pytest.mark.parametrize("sampler", ["graph", "gaussian"])
@pytest.mark.parametrize("n_coded", [2, 12, 200])
def test_nothing_is_drawn_between_a_code_and_the_amounts(sampler, n_coded):
    X = pd.DataFrame(np.random.default_rng(0).normal(50, 5, (400, 2)), columns=["a", "b"])
    X.loc[: n_coded - 1, "b"] = 9999
    drawn = rows_shown(X, X[-10:], sampler).b
    assert (drawn == 9999).any()
    assert ((drawn == 9999) | (drawn < 80)).all()


def test_heaps_keep_their_share():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=1500)
    minutes = 200 + 40 * (cause + rng.normal(size=1500))
    X = np.c_[cause, np.where(rng.random(1500) < 0.5, 30 * np.rint(minutes / 30), np.rint(minutes))]
    explainer = fit(lambda X: X[:, 1] % 30 == 0, X, [0, 1], "graph")
    share = explainer.coalition_value(X[:100], [0]).mean()
    assert share == pytest.approx((X[:, 1] % 30 == 0).mean(), abs=0.03)


@pytest.mark.parametrize(
    "derive",
    [lambda X: X.a - 2 * X.b, lambda X: X.a * X.b, lambda X: X.a / X.b**2, lambda X: X.a > 1.5],
    ids=["sum", "product", "ratio", "flag"],
)
def test_a_derived_column_follows_its_parts_and_gets_no_credit(derive):
    X = pd.DataFrame(np.random.default_rng(0).lognormal(0, 0.5, (300, 2)), columns=["a", "b"])
    X["derived"] = derive(X)
    values = fit(lambda X: 1.0 * X.derived, X, [["a", "b"], "derived"], "gaussian").transform(X[:9])
    assert_allclose(values[:, 2], 0, atol=1e-9)
    seen = rows_shown(X, X[:5], "gaussian")
    assert np.isclose(1.0 * derive(seen), 1.0 * seen.derived).mean() > 0.97


@every_sampler
@pytest.mark.parametrize("years_on", [0, 3])
def test_an_end_follows_its_start_in_any_year(sampler, years_on):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(730 * 1440, size=400), "min")
    X = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(rng.poisson(90, 400), "min")})
    seen = rows_shown(X, X[:10] + pd.Timedelta(days=365 * years_on), sampler)
    minutes = (seen.end - seen.start).dt.total_seconds() / 60
    assert minutes.between(0, 150).all()


@every_sampler
def test_a_calendar_part_follows_its_date_past_the_training_period(sampler):
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=900, tz="Asia/Tokyo")})
    X["monday"] = X.day.dt.day_of_week == 0
    explainer = fit(lambda X: 7.0 * X.monday, X[:700], ["day", "monday"], sampler)
    assert_allclose(explainer.transform(X[-14:])[:, 1], 0, atol=1e-9)


def test_a_sampler_that_is_exact_leaves_no_uncertainty():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1400)})
    X["monday"] = X.day.dt.day_of_week == 0
    found = fit(lambda X: 7.0 * X.monday, X, ["day", "monday"]).explain(X[X.monday][:3])
    assert_allclose(found.values, [[6, 0]] * 3, atol=1e-6)
    assert_allclose(found.uncertainty, 0, atol=1e-6)


@every_sampler
def test_effects_follow_a_cause_out_of_range_but_not_past_zero(sampler):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.uniform(10, 20, 500)})
    X["revenue"] = 3 * X.price + rng.normal(size=500)
    X["demand"] = 50 - 2 * X.price + rng.normal(size=500)
    row = pd.DataFrame({"price": [40.0], "revenue": [120.0], "demand": [0.0]})
    for name, expected in [("revenue", 120), ("demand", 0)]:
        explainer = fit(lambda X, name=name: X[name], X, ["price", ...], sampler)
        assert explainer.coalition_value(row, ["price"])[0] == pytest.approx(expected, abs=2)


@every_sampler
@pytest.mark.parametrize("decimals", [0, 6])
def test_a_customers_rows_count_once(sampler, decimals):
    rng = np.random.default_rng(0)
    customers = rng.normal(0, 1000, (230, 3)).round(decimals)
    X = np.c_[customers[:200].repeat(8, axis=0), rng.normal(size=1600)][rng.permutation(1600)]
    new = np.c_[customers[200:], np.zeros(30)]
    values = fit(lambda X: X[:, 2], X, [0, 1, 2, 3], sampler).transform(new)
    assert rms(values[:, :2]) < 0.15 * rms(values[:, 2])


@every_sampler
@pytest.mark.parametrize("heavy", [1e6, 1e307])
def test_one_heavy_row_is_one_row_of_evidence(sampler, heavy):
    X, weights = np.random.default_rng(0).normal(size=(500, 2)), np.r_[heavy, np.ones(499)]
    values = fit(lambda X: X[:, 1], X, [0, 1], sampler, weights).transform(X[1:30])
    assert rms(values[:, 0]) < 0.1


def test_the_scale_of_the_weights_changes_nothing():
    X = np.random.default_rng(0).normal(size=(200, 2)).cumsum(axis=1)
    huge, plain = (
        fit(lambda X: X[:, 1], X, [0, 1], "gaussian", np.full(200, w)) for w in (1e307, 1)
    )
    assert_allclose(huge.transform(X[:3]), plain.transform(X[:3]))


@settings(max_examples=20)
@given(st.integers(5, 300), st.integers(2, 40), st.integers(0, 999))
def test_unrelated_columns_are_given_no_rule(n_rows, n_values, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(n_values, size=(n_rows, 3)), rng.lognormal(size=(n_rows, 3))]
    rules = GaussianSampler(random_state=0).fit(X).rules_
    assert not [*rules["functions"], *rules["orders"]]


@pytest.mark.parametrize(("parents", "n_rules"), [(["a", "b"], 1), (["c"], 0)])
def test_in_a_graph_a_column_is_derived_only_from_its_ancestors(parents, n_rules):
    X = pd.DataFrame(np.random.default_rng(0).integers(4, size=(600, 3)), columns=["a", "b", "c"])
    X["d"] = X.a * X.b % 3
    graph = {parent: ["d"] for parent in parents}
    explainer = fit(lambda X: X.c, X.astype("category").assign(c=X.c), graph)
    assert sum(len(rule.sources) > 1 for rule in list_rules(explainer.sampler_)) == n_rules
