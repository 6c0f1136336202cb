"""A table that is spoiled as real files are gives the clean table's values."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skasv import AsymmetricShapleyExplainer

N_ROWS, N_EXPLAINED = 800, 20
SPOILS = ["stray text", "currency", "dates as text", "integer codes", "empty cells", "wrong cells"]


def clean_table():
    rng = np.random.default_rng(0)
    store, day = rng.integers(20, size=N_ROWS), rng.integers(700, size=N_ROWS)
    X = pd.DataFrame({"store": pd.Categorical(store)})
    X["day"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(day, "D")
    X["income"] = rng.normal(50 + 8 * rng.normal(size=20)[store] + day / 40, 5).round(2)
    return X.assign(band=1.0 * np.digitize(X.income, [50, 60, 70]))


def model(X):
    income = pd.to_numeric(X.income.astype(str).str.strip("$"), errors="coerce")
    return income.fillna(60) / 10 + X.band.fillna(1) ** 2 / 3


def spoil(X, kinds, rng):
    """The explained rows keep their values, if not their spelling."""

    def some_rows():
        return rng.integers(N_EXPLAINED, N_ROWS, rng.integers(1, 8))

    if "empty cells" in kinds:
        for name in ("day", "income", "band"):
            X.loc[some_rows(), name] = None
    if "wrong cells" in kinds:
        X.loc[some_rows(), "band"] = 0.0
    if "integer codes" in kinds:
        X["store"] = 100 + 7 * X.store.astype(int)
    if "dates as text" in kinds:
        X["day"] = X.day.dt.strftime(str(rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y"])))
    if kinds & {"stray text", "currency"}:
        form = "${:.2f}" if "currency" in kinds else "{}"
        X["income"] = X.income.map(form.format, na_action="ignore")
    if "stray text" in kinds:
        X.loc[some_rows(), "income"] = str(rng.choice(["?", "-", "unknown"]))
    return X


def explained(X):
    explainer = AsymmetricShapleyExplainer(model, causal_ordering=list(X), random_state=0)
    return explainer.fit(X[N_EXPLAINED:]).explain(X[:N_EXPLAINED])


@cache
def clean_result():
    return explained(clean_table())


def check_same_values(kinds, seed):
    clean = clean_result()
    spoiled = explained(spoil(clean_table(), kinds, np.random.default_rng(seed)))
    distance = np.abs(spoiled.values - clean.values)
    limits = 1.96 * np.hypot(spoiled.uncertainty, clean.uncertainty) + 1e-9
    assert (distance <= limits).mean() >= 0.9
    assert np.linalg.norm(distance) < 0.2 * np.linalg.norm(clean.values)


def test_a_table_that_is_spoiled_in_every_way_gives_the_same_values():
    check_same_values(set(SPOILS), seed=0)


@pytest.mark.study
@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.sets(st.sampled_from(SPOILS), min_size=1), st.integers(0, 999))
def test_a_table_that_is_spoiled_in_some_ways_gives_the_same_values(kinds, seed):
    check_same_values(kinds, seed)
