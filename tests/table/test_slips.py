"""Easy mistakes that would give plausible wrong values get an error or a warning."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from spies import explainer

from skasv import AsymmetricShapleyExplainer, plot

X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 2)), columns=["a", "b"])


def reads_b(X):
    return X["b"]


@pytest.mark.filterwarnings("error")
def test_a_sampler_reused_on_another_population():
    reuse = explainer(reads_b).set_params(sampler=explainer(reads_b).fit(X).sampler_)
    reuse.fit(X[:300])
    with pytest.warns(UserWarning, match="another population"):
        reuse.fit(X[X["b"] > 0])


@pytest.mark.filterwarnings("error")
def test_a_causal_graph_that_misses_a_dependence():
    linked = X.assign(b=X["a"] + X["b"], c=X["b"].to_numpy()[::-1])
    causal = explainer(lambda X: X["a"] * X["b"], confounding=False)
    causal.set_params(causal_ordering={"a": ["b"]}).fit(linked)
    with pytest.warns(UserWarning, match="miss a dependence"):
        causal.set_params(causal_ordering={"a": ["c"]}).fit(linked)


def test_an_ordering_set_after_fit():
    fitted = explainer(reads_b, causal_ordering=["a", "b"]).fit(X)
    fitted.set_params(causal_ordering=["a", "b"], sampler=fitted.sampler_, max_evals=50)
    fitted.transform(X[:1])
    with pytest.raises(NotFittedError, match="causal_ordering was set after fit"):
        fitted.set_params(causal_ordering=["b", "a"]).transform(X[:1])
    assert fitted.fit(X).transform(X[:1])[0, 0] == pytest.approx(0)


@pytest.mark.parametrize("ranks", [{"a": 1, "b": 0}, {0: ["b"], 1: ["a"]}])
def test_ranks_in_place_of_a_graph(ranks):
    with pytest.raises(ValueError, match="ranks or positions"):
        explainer(reads_b, causal_ordering=ranks).fit(X)


def test_the_sequence_sampler_without_a_sequence():
    with pytest.raises(ValueError, match="from its beginning"):
        explainer(reads_b, "sequence", causal_ordering=None).fit(X)


def test_a_sampler_cannot_read_hidden_cells():
    class FillWithZero:
        def fit(self, X, *, n_levels, sample_weight):
            self.n_noise_ = 1

        def sample(self, X, known, noise):
            return np.repeat(np.nan_to_num(X)[:, None], noise.shape[1], axis=1)

    fitted = AsymmetricShapleyExplainer(reads_b, sampler=FillWithZero()).fit(X)
    assert not fitted.coalition_value(X[:5], ["a"]).any()


def test_a_time_zone_survives_another_frame_library():
    zoned = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=9, tz="Europe/Oslo")})
    hours = explainer(lambda X: X["t"].dt.hour, "marginal")
    assert hours.fit(zoned).explain(pl.from_pandas(zoned[:1])).predictions == [0]
    hours.fit(zoned.assign(t=zoned["t"].dt.tz_localize(None)))
    with pytest.raises(ValueError, match="dates with a time zone"):
        hours.explain(pl.from_pandas(zoned[:1]))


def test_intervals_that_came_back_as_text():
    binned = X.assign(a=pd.cut(X["a"], [-9, 0, 9]))
    with pytest.warns(UserWarning, match="and fit saw Interval"):
        explainer(reads_b).fit(binned).transform(binned[:2].astype({"a": str}))


def test_a_running_sum_follows_the_ordering_and_not_the_columns():
    fitted = explainer(reads_b, causal_ordering=["b", "a"]).fit(X)
    result = fitted.explain_global(X, X["b"])
    ax = plot.cumulative(result)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["none", "b", "a"]
    assert ax.lines[0].get_ydata()[1] == pytest.approx(X["b"].var(ddof=0))
