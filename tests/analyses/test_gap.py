"""Gaps against closed forms, with right and wrong samplers."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LinearRegression
from spies import Spy

from skasv import ReliabilityWarning, explain_gap
from skasv._analyses.gap._overlap import describe_missing_support
from skasv._analyses.gap._weights import BalancingWeights, Terms
from skasv._table import Rows, Table
from skasv.samplers import BlendedSampler, GaussianSampler, MarginalSampler

pytestmark = pytest.mark.filterwarnings("error:.*lie where")

CHAIN = np.array([[0, 0.8, 0], [0, 0, -0.5], [0, 0, 0]])
FORK = np.array([[0, 0.8, -0.5], [0, 0, 0], [0, 0, 0]])
SLOPES = np.array([1.0, 2.0, 3.0])


def draw(edges, shifts, n_rows, seed):
    noise = np.random.default_rng(seed).normal(size=(n_rows, 3)) + shifts
    return noise @ np.linalg.inv(np.eye(3) - edges)


def linear(X):
    return X @ SLOPES


def gap(model, reference, other, **given):
    quick = {"sampler": "gaussian", "max_evals": 40, "random_state": 0}
    return explain_gap(model, reference, other, **quick | given)


def assert_covers(result, truth, widest):
    assert (np.abs(result.values - truth) < 3 * result.uncertainty).all()
    assert result.uncertainty.max() < widest
    assert result.values.sum() == pytest.approx(result.total - result.baseline, abs=1e-10)


class Independent:
    """A wrong sampler: it draws cells of mean 0 and variance 1, whatever is known."""

    n_noise_ = 3

    def fit(self, X, n_levels, sample_weight):
        return self

    def sample(self, X, known, noise):
        return np.sqrt(12) * (noise - 0.5)


@pytest.mark.parametrize("sampler", ["gaussian", Independent()], ids=["right", "wrong"])
@pytest.mark.parametrize("shifts", [[0.5, 0, 0], [0.3, -0.4, 0.5]], ids=str)
@pytest.mark.parametrize(
    ("edges", "graph"), [(CHAIN, {0: [1], 1: [2]}), (FORK, {0: [1, 2]})], ids=["chain", "fork"]
)
def test_each_shifted_mechanism_gets_its_total_effect(edges, graph, shifts, sampler):
    reference, other = draw(edges, 0, 3000, 0), draw(edges, shifts, 2500, 1)
    result = gap(linear, reference, other, causal_ordering=graph, sampler=sampler)
    assert_covers(result, shifts * (np.linalg.inv(np.eye(3) - edges) @ SLOPES), widest=0.13)
    assert (result.baseline, result.total) == pytest.approx(
        (linear(reference).mean(), linear(other).mean())
    )


def test_with_no_ordering_the_values_are_the_conditional_shapley_values():
    rng, mixing = np.random.default_rng(0), np.array([[1, 0.6], [0, 0.8]])
    reference, other = rng.normal(size=(2, 4000, 2)) @ mixing
    result = gap(lambda X: X[:, 0], reference, other + np.array([0, 0.5]))
    # Known alone, the second column suggests 0.6 * 0.5, which the first then takes back.
    assert_covers(result, [-0.15, 0.15], widest=0.03)  # two means of 4,000 rows differ by 0.022


@pytest.mark.study
@pytest.mark.parametrize("sampler", ["gaussian", "marginal", pytest.param(Independent(), id="own")])
def test_errors_match_the_spread_over_new_tables(sampler):
    def model(X):
        return X[:, 2] + X[:, 0] * X[:, 1]

    runs = [
        gap(
            model,
            draw(CHAIN, 0, 240, 2 * seed),
            draw(CHAIN, [0.3, 0, 0], 100, 2 * seed + 1),
            causal_ordering=[0, 1, 2],
            sampler=sampler,
            max_evals=28,
            random_state=seed,
        )
        for seed in range(40)
    ]
    spread = np.std([run.values for run in runs], axis=0)
    ratio = np.mean([run.uncertainty for run in runs], axis=0) / spread
    assert ((ratio > 0.75) & (ratio < 1.5)).all(), ratio


@settings(max_examples=10, deadline=None)
@given(st.integers(10, 90), st.integers(10, 90))
def test_the_marginal_gap_of_a_linear_model_is_oaxaca_blinder(n_reference, n_other):
    reference, other = draw(CHAIN, 0, n_reference, 0).round(), draw(FORK, 0.3, n_other, 1)
    slopes = np.array([1.0, 0.0, -2.0])
    with warnings.catch_warnings(action="ignore"):  # a few rounded rows cover little
        result = gap(lambda X: X @ slopes + 5, reference, other, sampler="marginal")
    assert_allclose(
        result.values, slopes * (other.mean(axis=0) - reference.mean(axis=0)), atol=1e-9
    )
    assert result.values[1] == result.uncertainty[1] == 0


def test_the_marginal_errors_are_those_of_two_means():
    reference, other = draw(CHAIN, 0, 900, 0), draw(CHAIN, 0.3, 400, 1)
    result = gap(
        linear, reference, other, sampler=MarginalSampler().fit(other[:5]), max_evals="auto"
    )
    expected = SLOPES * np.sqrt(reference.var(axis=0) / 900 + other.var(axis=0) / 400)
    assert_allclose(result.uncertainty, expected, rtol=0.05)
    assert "take the model as given" in " ".join(repr(result).split())
    assert "take the model as given" in result.to_html()


@settings(max_examples=20, deadline=None)
@given(st.permutations(range(3)))
def test_the_weights_give_the_known_terms_the_other_means(positions):
    reference, other = draw(CHAIN, 0, 5000, 0), draw(FORK, 0.4, 50, 1)
    values = np.vstack([reference, other]) - reference.mean(axis=0)
    terms = Terms(values, features=np.arange(3).repeat(2).reshape(3, 2))
    balance = BalancingWeights(terms, is_novel=np.zeros((50, 3), bool))
    weights = balance.along(np.array(positions), np.arange(5000), np.ones((5000, 4)))[0]
    known = np.array(positions)[:, None] < np.arange(4)
    missed = reference.T @ weights / 5000 - other.mean(axis=0)[:, None]
    assert np.abs(missed[known]).max() < 1e-3 < np.abs(missed[~known]).min()


def bent(X):
    return np.tanh(X[:, 0] * X[:, 1]) + np.abs(X[:, 2])


@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
@pytest.mark.parametrize("ordering", [None, [[0], ...]], ids=["free", "ordered"])
def test_a_table_beside_itself_has_no_gap(sampler, ordering):
    X = draw(CHAIN, 0, 301, 0).round(1)
    result = gap(bent, X, X[::-1], sampler=sampler, causal_ordering=ordering)
    assert_allclose(result.values, 0, atol=1e-12)


@pytest.mark.study
@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
def test_between_like_tables_the_seed_matters_little(sampler):
    tables = draw(CHAIN, 0, 400, 0), draw(CHAIN, 0, 300, 1)
    runs = [gap(bent, *tables, sampler=sampler, max_evals="auto", random_state=k) for k in range(6)]
    assert (np.std([run.values for run in runs], axis=0) < runs[0].uncertainty / 3).all()


def test_max_evals_and_tol_bound_the_draws():
    tables, model = (draw(CHAIN, 0, 200, 0), draw(CHAIN, 0.2, 200, 1)), Spy(bent)

    def evals(**given):
        model.calls.clear()
        gap(model, *tables, **given)
        return len(model.seen()) / 400

    least = evals(max_evals=9)
    assert 50 < evals(max_evals=109) - least <= 105
    assert evals(max_evals=2000, tol=0.1) < evals(max_evals=2000, tol=0.004) < 1000
    with pytest.warns(ReliabilityWarning, match="tol=1e-06 was not met"):
        evals(tol=1e-6)


def test_the_reference_adds_error_as_the_background_of_a_marginal_gap():
    reference, other = np.random.default_rng(0).normal(size=(2, 1500, 2))
    moved = other + np.array([5, 0])
    with pytest.warns(UserWarning, match="lie where"):
        result = gap(
            lambda X: X[:, 0] * X[:, 1], reference, moved, sampler="marginal",
            causal_ordering=[0, 1], max_evals=200,
        )  # fmt: skip
    # The first value is the shift times the reference's mean of the second column.
    assert result.uncertainty[0] == pytest.approx(5 / np.sqrt(1500), rel=0.2)


def customers(seed, shift=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 3)).repeat(10, axis=0) + np.array([shift, 0, 0])
    return X + rng.normal(size=(600, 3)) * np.array([0, 0, 0.1])


@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
def test_errors_count_customers_and_not_their_rows(sampler):
    reference, other, ids = customers(0), customers(1), np.arange(600) // 10
    given = {"sampler": sampler, "causal_ordering": [0, 1, 2]}
    with warnings.catch_warnings(action="ignore"):  # sixty people cover little
        result = gap(linear, reference, other, **given)
        named = gap(linear, reference, other, row_groups=(ids, ids + 60), **given)
        paired = gap(linear, reference, customers(0, 0.1), row_groups=(ids, ids), **given)
        each = gap(
            linear, reference, other, row_groups=np.arange(1200).reshape(2, -1).tolist(), **given
        )
    assert_allclose(named.uncertainty / each.uncertainty, np.sqrt(10), rtol=0.3)
    assert_allclose(result.uncertainty, named.uncertainty, rtol=0.05)
    assert named.settings["other rows"] == "600, in 60 groups"
    assert (paired.uncertainty < named.uncertainty / 2).all()


def orders(share_new, seed):
    rng = np.random.default_rng(seed)
    shop = np.where(rng.random(1500) < share_new, "app", rng.choice(["store", "web"], 1500))
    X = pd.DataFrame({"shop": pd.Categorical(shop, ["app", "store", "web"])})
    return X.assign(basket=rng.normal(np.array([90, 50, 60])[X.shop.cat.codes], 5))


@pytest.mark.parametrize("dtype", ["category", str])
def test_a_new_level_credits_the_feature_that_holds_it(dtype):
    reference, other = orders(0, 0), orders(0.08, 1)
    other["basket"] += 2.0 * (other.shop != "app")
    tables = (X.astype({"shop": dtype}) for X in (reference, other))
    result = gap(lambda X: X.basket, *tables, causal_ordering=["shop", "basket"])
    assert_covers(result, [0.08 * 35, 0.92 * 2], widest=0.4)
    assert "['shop'] has a level that the reference lacks" in result.caveats[0]


@pytest.mark.parametrize(
    ("sampler", "labels"), [("gaussian", ("men", "women")), ("marginal", (0, 1))], ids=str
)
def test_a_column_that_tells_the_tables_apart_gets_the_effect_of_changing_it(sampler, labels):
    reference, other = (
        pd.DataFrame(draw(CHAIN, shift, 500, seed), columns=list("abc"))
        for seed, shift in enumerate([0, 0.3])
    )

    def model(X):
        return X.a * X.b + X.c + (X.group == labels[1]) * (2 + X.b)

    marked = reference.assign(group=labels[0]), other.assign(group=labels[1])
    result = gap(model, *marked, sampler=sampler, causal_ordering={"group": ["a"]}, max_evals=200)
    alone = gap(lambda X: X.a * X.b + X.c, reference, other, sampler=sampler, max_evals=200)
    assert result.values[3] == pytest.approx(2 + other.b.mean(), abs=0.01)
    assert_allclose(result.values[:3], alone.values, atol=alone.uncertainty.min() / 2)
    assert result.total == pytest.approx(model(marked[1]).mean())
    assert result.caveats[0].startswith("'group' tells the two tables apart.")


def test_two_markers_share_what_they_do_together():
    reference, other = np.zeros((50, 3)), np.tile([1.0, 1, 0], (50, 1))

    def model(X):
        return X[:, 0] + 4 * X[:, 0] * X[:, 1]

    assert_allclose(gap(model, reference, other, sampler="marginal").values, [3, 2, 0])
    ordered = gap(model, reference, other, sampler="marginal", causal_ordering=[0, 1, 2])
    assert_allclose(ordered.values, [1, 4, 0])


def towns(share_north, n_rows, seed):
    rng = np.random.default_rng(seed)
    north = rng.random(n_rows) < share_north
    rent = np.where(rng.random(n_rows) < 0.1, np.nan, 2 * north + rng.normal(size=n_rows))
    return pd.DataFrame({"town": np.where(north, "north", "south"), "rent": rent})


def rent_of(X):
    return np.nan_to_num(np.asarray(X["rent"], dtype=float))


def test_labels_missing_values_and_other_containers():
    reference, other = towns(0.3, 1500, 0), towns(0.6, 1500, 1)
    result = gap(rent_of, reference, other, causal_ordering=["town", "rent"])
    assert result.feature_names == ["town", "rent"]
    assert_covers(result, [0.9 * 2 * 0.3, 0], widest=0.06)
    frames = map(pl.from_pandas, (reference, other))
    assert_allclose(gap(rent_of, *frames, causal_ordering=["town", "rent"]).values, result.values)


def test_one_group_takes_the_whole_gap_and_a_fitted_sampler_is_reused():
    reference, other = draw(CHAIN, 0, 200, 0), draw(CHAIN, 0.3, 200, 1)
    sampler = GaussianSampler().fit(reference)
    sampler.fit = None
    result = gap(linear, reference, other, groups={"all": [0, 1, 2]}, sampler=sampler)
    assert_allclose(result.values, [result.total - result.baseline])
    spread = np.hypot(linear(reference).std(), linear(other).std()) / np.sqrt(200)
    assert_allclose(result.uncertainty, spread, rtol=0.15)


def test_classes_cancel_and_jobs_change_nothing():
    reference, other = draw(CHAIN, 0, 100, 0), draw(CHAIN, 0.3, 100, 1)

    def model(X):
        return softmax(X, axis=1)

    result = [gap(model, reference, other, target=k) for k in range(3)]
    assert_allclose(sum(of_class.values for of_class in result), 0, atol=1e-12)
    assert result[2].measure == "mean output for class 2"
    assert_array_equal(gap(model, reference, other, target=2, n_jobs=2).values, result[2].values)
    with pytest.raises(ValueError, match="Choose with `target`"):
        gap(model, reference, other)


def test_a_warning_names_where_the_reference_has_no_rows():
    reference = draw(CHAIN, 0, 400, 0)
    with pytest.warns(UserWarning, match=r"lie where X_reference has none, in the columns \[2\]"):
        gap(linear, reference, draw(CHAIN, [0, 0, 4], 400, 1), sampler="marginal")
    with pytest.warns(UserWarning, match=r"in the columns \['town'\]"):
        other = towns(0.5, 400, 1).replace("north", "east")
        gap(rent_of, towns(0.5, 400, 0), other)
    reference[:, 1] = reference[:, 0] + reference[:, 1] / 10
    with pytest.warns(UserWarning, match="in the combination"):
        result = gap(linear, reference, reference * [1, -1, 1], sampler="marginal")
    assert "extrapolation" in result.caveats[0]


@pytest.mark.parametrize(("n_rows", "n_columns"), [(12, 2), (40, 10), (300, 100), (3000, 3)])
def test_like_tables_get_no_warning(n_rows, n_columns):
    for seed in range(5):
        reference, other = np.random.default_rng(seed).standard_t(4, (2, n_rows, n_columns))
        table = Table.learn(reference)
        assert not describe_missing_support(Rows.read(table, reference), Rows.read(table, other), 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimator": LinearRegression()}, "Fit it first"),
        ({"X_other": np.ones((3, 3))}, "X_other has 3 rows"),
        ({"X_other": np.ones((30, 2))}, "must have the columns of X_reference"),
        ({"row_groups": np.arange(30)}, "must be a pair"),
        ({"row_groups": (None, np.arange(29))}, "one label for each of the 30 rows"),
        ({"row_groups": (np.arange(30) % 3, None)}, "has 3 groups"),
        ({"max_evals": 1.5}, "max_evals must"),
        ({"target": [0, 1]}, "one class"),
        ({"sampler": "gausian"}, "sampler must be one of"),
    ],
)
def test_bad_input_is_refused(changes, message):
    X = draw(CHAIN, 0, 30, 0)
    with pytest.raises(ValueError, match=message):
        explain_gap(**{"estimator": linear, "X_reference": X, "X_other": X} | changes)


def test_the_settings_name_a_blend_by_its_members():
    members = {"one": GaussianSampler(), "two": GaussianSampler()}
    blend = BlendedSampler(members=members, weights={"one": 1, "two": 3})
    result = gap(linear, draw(CHAIN, 0, 200, 0), draw(CHAIN, 0.1, 200, 1), sampler=blend)
    assert result.settings["sampler"] == "one 25%, two 75%"
