"""A model that reads the index or another time zone is refused; others never notice either."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from spies import explainer

X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["price", "noise"])
READS_INDEX = "reset_index|such as its index"


def rent_of(shop):
    return lambda X: X["price"] + 10.0 * (X.index == shop)


@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
@pytest.mark.parametrize(
    ("index", "model"),
    [
        (np.r_[np.full(123, 1001), 1002, np.full(176, 1003)], rent_of(1002)),
        (pd.RangeIndex(300), rent_of(123)),
        (pd.date_range("2020", periods=300), lambda X: X["price"] + X.index.month),
    ],
    ids=["one rare label", "row numbers", "dates"],
)
def test_a_model_that_reads_the_training_index_is_refused(index, model, sampler):
    with pytest.raises(ValueError, match=READS_INDEX):
        explainer(model, sampler).fit(X.set_axis(index))


def test_a_label_that_only_a_new_row_has_is_refused_then():
    fitted = explainer(rent_of("new shop")).fit(X.set_axis(["old shop"] * 300))
    fitted.transform(X[:2].set_axis(["old shop", "other shop"]))
    with pytest.raises(ValueError, match="reset_index"):
        fitted.transform(X[:2].set_axis(["old shop", "new shop"]))


def test_a_model_that_needs_the_index_to_count_from_zero_still_works():
    def model(X):
        return X["price"] + pd.Series(2 * X["noise"].to_numpy())

    values = explainer(model, "marginal", max_evals=2000).fit(X).transform(X[100:103])
    assert_allclose(values, (X[100:103] - X.mean()) * [1, 2])


def test_a_random_model_is_not_said_to_read_the_index():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="It is random"):
        explainer(lambda X: rng.normal(size=len(X))).fit(X[::-1])


OSLO = pd.DataFrame({"t": pd.date_range("2024-03-01", periods=50, freq="7h", tz="Europe/Oslo")})


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_another_time_zone_is_refused_only_if_the_model_reads_the_clock(convert):
    rows = convert(OSLO[:3].assign(t=OSLO["t"].dt.tz_convert("Asia/Tokyo")))
    by_instant = explainer(lambda X: (X["t"] - OSLO["t"][0]).dt.total_seconds(), "marginal")
    assert_allclose(by_instant.fit(OSLO).explain(rows).predictions, [0, 25_200, 50_400])
    with pytest.raises(ValueError, match=r"'t' has another time zone than in fit \(Europe/Oslo\)"):
        explainer(lambda X: X["t"].dt.hour, "marginal").fit(OSLO).explain(rows)
