"""The library's guarantees, on generated frames of mixed and awkward columns."""

import io
import itertools
import pickle
import random
from contextlib import redirect_stderr, redirect_stdout
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from spies import Spy, explainer
from threadpoolctl import threadpool_info

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WORDS = st.sampled_from(["a", "b", "", "nan", "é", "$1"])
MOMENTS = st.integers(0, 2**31).map(lambda seconds: pd.Timestamp(seconds, unit="s"))
CELLS = {
    "float64": st.floats(),
    "float32": st.floats(width=32),
    "int64": st.integers(-(2**63), 2**63 - 1),
    "uint8": st.integers(0, 255),
    "bool": st.booleans(),
    "Int64": st.none() | st.integers(-1000, 1000),
    "Float64": st.none() | st.floats(-1e6, 1e6),
    "boolean": st.none() | st.booleans(),
    "double[pyarrow]": st.none() | st.floats(0, 1),
    "string": st.none() | WORDS,
    "category": st.none() | WORDS,
    "datetime64[ns]": st.none() | MOMENTS,
    "datetime64[us, Europe/Paris]": st.none() | MOMENTS.map(lambda at: at.tz_localize("UTC")),
    "object": st.none() | WORDS | st.integers(2, 9) | st.integers(2, 9).map(Decimal),
}


@st.composite
def frames(draw, most_rows=40):
    """Each column picks its cells from a few values, or from as many as it has rows."""
    n_rows, columns = draw(st.integers(1, most_rows)), {}
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    for name in "abcd"[: draw(st.integers(2, 4))]:
        if columns and draw(st.integers(0, 7)) == 7:
            columns[name] = columns["a"]
            continue
        dtype = draw(st.sampled_from(list(CELLS)))
        size = draw(st.sampled_from([n_rows, 3, 1]))
        pool = pd.Series(draw(st.lists(CELLS[dtype], min_size=size, max_size=size)), dtype=dtype)
        columns[name] = pool.iloc[rng.integers(size, size=n_rows)].reset_index(drop=True)
    return pd.DataFrame(columns).set_axis(rng.integers(9, size=n_rows))


@st.composite
def problems(draw, most_rows=40):
    """A frame, the edges of a graph over its columns, and a model that never reads the last."""
    X = draw(frames(most_rows))
    pairs = list(itertools.combinations(draw(st.permutations(list(X.columns))), 2))
    edges = draw(st.lists(st.sampled_from(pairs), unique=True))
    pivots = X.iloc[:1, :-1]

    def model(X):
        marks = np.array([_mark(X[name], pivots[name]) for name in pivots])
        return marks.prod(axis=0) + marks[0]

    return X, edges, model


def _mark(column, pivot):
    """Tell missing cells, cells equal to the pivot, and all others apart."""
    if pivot.dtype.kind in "iu":  # drawn integers past 2**53 are only nearly those of training
        column, pivot = column.astype(float), pivot.astype(float)
    return np.where(column.isna(), -1.0, 1.0 + column.isin(pivot.dropna()).to_numpy(bool))


def graph(edges):
    return {cause: [b for a, b in edges if a == cause] for cause, _ in edges} or None


def enumerate_orders(X, edges, model):
    """Return the first row's marginal ASVs from their definition."""
    orders = [
        order
        for order in itertools.permutations(X.columns)
        if all(order.index(cause) < order.index(effect) for cause, effect in edges)
    ]
    row = X.iloc[[0] * len(X)].set_axis(X.index)
    value = {
        frozenset(known): model(X.assign(**{name: row[name] for name in known})).mean()
        for size in range(X.shape[1] + 1)
        for known in itertools.combinations(X.columns, size)
    }
    values = pd.Series(0.0, X.columns)
    for order in orders:
        for k, name in enumerate(order):
            values[name] += value[frozenset(order[: k + 1])] - value[frozenset(order[:k])]
    return values.to_numpy() / len(orders)


@settings(max_examples=20)
@given(problems(most_rows=12))
def test_values_are_the_mean_over_valid_orders_and_errors_cover_the_noise(problem):
    X, edges, model = problem
    truth, ordering = enumerate_orders(X, edges, model), graph(edges)
    exact = explainer(model, "marginal", causal_ordering=ordering, max_evals=400).fit(X)
    result = exact.explain(X[:1])
    assert_allclose(result.values[0], truth, atol=1e-12)
    assert not result.std_errors.any()

    sampled = exact.set_params(algorithm="permutation", max_evals=4000).fit(X).explain(X[:1])
    assert (np.abs(sampled.values[0] - truth) <= 6 * sampled.std_errors[0] + 1e-12).all()
    assert result.values[0, -1] == sampled.values[0, -1] == 0


class PlainState(pickle.Unpickler):
    """Refuses a pickle that needs torch, pandas, or any class of ours but the estimators."""

    def find_class(self, module, name):
        assert not module.startswith(("torch", "skorch", "pandas", "pyarrow"))
        assert not module.startswith("skasv") or name.endswith(("Explainer", "Sampler"))
        return super().find_class(module, name)


def global_state():
    legacy = np.random.get_state()  # noqa: NPY002
    return legacy[1].tolist(), legacy[2], random.getstate(), np.geterr()


@pytest.mark.parametrize(
    ("sampler", "n_examples"),
    [
        ("auto", 10),
        *[(sampler, 4) for sampler in ("gaussian", "mixture", "graph", "marginal")],
        *[(sampler, 2) for sampler in ("autoregressive", "vae", "sequence")],
        *[
            pytest.param(sampler, 25, marks=pytest.mark.study)
            for sampler in ("auto", "gaussian", "mixture", "graph", "marginal")
        ],
    ],
)
def test_any_frame_is_explained_consistently_from_plausible_rows(sampler, n_examples):
    @settings(max_examples=n_examples)
    @given(problems(), st.sampled_from([200, 5, 40]))
    def check(problem, max_evals):
        X, edges, model = problem
        ordering = "sequential" if sampler == "sequence" else graph(edges)
        spy, original, rows, printed = Spy(model), X.copy(), X[:4], io.StringIO()
        state, pools = global_state(), threadpool_info()
        with redirect_stdout(printed), redirect_stderr(printed):
            fitted = explainer(spy, sampler, causal_ordering=ordering, max_evals=max_evals).fit(X)
            result = fitted.explain(rows)

        # The values add up, at any budget.
        assert_allclose(result.base_values, model(X).mean(), atol=1e-12)
        assert_allclose(result.base_values + result.values.sum(axis=1), model(rows), atol=1e-12)
        assert not (result.std_errors < 0).any()
        assert sampler != "marginal" or not result.values[:, -1].any()

        # The model saw nothing that training rules out.
        for call in spy.calls:
            assert_series_equal(call.dtypes, X.dtypes)
        for name, seen in spy.seen().items():
            trained, drawn = X[name].dropna(), seen.dropna()
            assert X[name].hasnans or not seen.hasnans
            if X[name].dtype.kind in "fiuM" and len(drawn):
                assert trained.min() <= drawn.min() <= drawn.max() <= trained.max()
            else:
                assert set(drawn) <= set(trained)

        # Nothing else was touched.
        assert not printed.getvalue()
        assert global_state() == state
        assert all(pool in threadpool_info() for pool in pools)
        assert_frame_equal(X, original)

        # A row's values depend on neither its batch nor a round trip through plain state.
        fitted.estimator = fitted.estimator_ = None
        loaded = PlainState(io.BytesIO(pickle.dumps(fitted))).load()
        loaded.estimator = loaded.estimator_ = model
        assert_array_equal(loaded.transform(rows), result.values)
        assert_allclose(loaded.transform(rows[::-1][:1]), result.values[-1:], atol=1e-12)

    check()


@pytest.mark.parametrize("sampler", ["auto", "gaussian", "mixture", "graph"])
def test_a_column_that_is_mostly_zero_stays_mostly_zero(sampler):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=500), "gain": rng.lognormal(size=500)})
    X.loc[rng.random(500) < 0.9, "gain"] = 0
    fitted = explainer(lambda X: X["gain"] == 0, sampler).fit(X)
    assert fitted.coalition_value(X[:50], ["x"]).mean() == pytest.approx(0.9, abs=0.03)


def test_the_model_gets_batches_of_bounded_size_however_many_rows_there_are():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    sizes = Spy()
    explainer(sizes, max_evals=20).fit(X).transform(X)
    assert max(map(len, sizes.calls)) <= 10_000


AWKWARD_NUMBERS = {
    "near ties": lambda x: x.round(1) + np.arange(len(x)) % 50 * 2e-16,
    "p-values that underflow": lambda x: np.exp(-500 * x**2),
    "float32 sentinel": lambda x: np.where(x > 2, 3.4e38, x),
    "nan_to_num": lambda x: np.nan_to_num(np.where(np.abs(x) > 2, x * np.inf, x)),
}


@pytest.mark.parametrize("sampler", ["auto", "gaussian", "mixture", "graph"])
@pytest.mark.parametrize("name", AWKWARD_NUMBERS)
def test_numbers_at_the_edges_of_floating_point_are_drawn_as_they_occur(sampler, name):
    x, other = np.random.default_rng(0).normal(size=(2, 300))
    X = np.c_[other, AWKWARD_NUMBERS[name](x)]
    median = np.median(X[:, 1])
    fitted = explainer(lambda X: X[:, 1] > median, sampler).fit(X)
    assert fitted.coalition_value(X[:50], [0]).mean() == pytest.approx(0.5, abs=0.1)
