"""A row on which the learned game cannot be trusted gets the values that sampling gives it."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skasv import AsymmetricShapleyExplainer


class Model:
    """A black box that can be changed, for one city, after it has been explained."""

    bonus = 0.0

    def __call__(self, X):
        is_changed = (X["city"] == 5) & (X["income"] > 1.2)
        return np.asarray(X["state"] + X["spend"] + (X["plan"] == "b") + self.bonus * is_changed)


@pytest.fixture(scope="module")
def table():
    """A city fixes its state, and plan "b" is sold only in even cities. Spend follows income."""
    rng = np.random.default_rng(0)
    city = rng.integers(6, size=1500)
    income = rng.normal(size=1500)
    plan = np.where(rng.random(1500) < 0.5, "a", np.where(city % 2, "c", "b"))
    spend = income + 0.3 * rng.normal(size=1500)
    cells = {"city": city, "state": city // 2, "plan": plan, "income": income, "spend": spend}
    return pd.DataFrame(cells)


@pytest.fixture(scope="module")
def explainer(table):
    return AsymmetricShapleyExplainer(
        Model(),
        causal_ordering="sequential",
        categorical_features=["city", "state", "plan"],
        surrogate=2000,
        random_state=0,
    ).fit(table)


def row(**cells):
    return pd.DataFrame([{"city": 1, "state": 0, "plan": "a", "income": 0.2, "spend": 0.3} | cells])


def sampled(explainer, rows):
    return copy.copy(explainer).set_params(surrogate=False).transform(rows)


@pytest.mark.parametrize(
    "cells",
    [
        {"income": 40.0, "spend": 40.0},  # outside the range
        {"income": -1.5, "spend": 1.5},  # each ordinary, but never together
        {"state": 2},  # against the rule
    ],
)
@pytest.mark.filterwarnings("ignore:.*outside the training range")
def test_an_unusual_row_is_sampled_and_its_neighbour_is_not(explainer, cells):
    rows = pd.concat([row(), row(**cells)], ignore_index=True)
    found = explainer.explain(rows)
    assert "sampled for 1 of 2 rows" in found.settings["values"]
    assert_allclose(found.values[1], sampled(explainer, rows)[1], atol=1e-12)
    assert_allclose(found.values[0], explainer.transform(row())[0], atol=1e-12)


def test_a_plan_that_a_city_never_sold_gets_its_true_value(explainer):
    assert explainer.transform(row(plan="b"))[0, 2] == pytest.approx(1, abs=0.1)


def test_few_ordinary_rows_are_sampled_and_a_fixed_column_keeps_its_zero(explainer, table):
    values = explainer.transform(table[:300])
    assert not values[:, 1].any()
    assert np.isclose(values, sampled(explainer, table[:300])).all(axis=1).mean() < 0.03


def test_a_row_whose_prediction_has_changed_is_never_served(explainer, monkeypatch):
    changed = row(city=5, state=2, income=1.5, spend=1.5)
    assert explainer.explain(changed).settings["values"].startswith("learned")
    monkeypatch.setattr(explainer.estimator_, "bonus", 3.0)
    monkeypatch.setattr("skasv._explainer.check_unchanged", lambda model: None)
    assert explainer.explain(changed).settings["values"] == "sampled"
