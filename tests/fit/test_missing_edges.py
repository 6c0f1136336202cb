"""A graph's false claims of independence are found, and its true ones are left alone."""

import numpy as np
import pandas as pd
import pytest

from skasv._fit._missing_edges import find_missing_edges
from skasv._table import Rows, Table
from skasv.ordering._parse import parse_ordering

GRAPH = {"a": ["wave", "kind", "count", "flag", "near flag"], "wave": ["y"], "kind": ["y"]}
GRAPH |= {"cause": ["y"], "y": ["later"]}
EFFECTS = {
    "linear": lambda cause, wave, noise: 0.4 * cause + noise,
    "square": lambda cause, wave, noise: 0.4 * cause**2 + noise,
    "product": lambda cause, wave, noise: np.sign(cause) * wave + noise,
    "variance": lambda cause, wave, noise: np.exp(cause / 2) * noise,
}


def missing_edges(X, graph, weights=None, groups=None):
    names, table = list(X), Table.learn(X)
    pairs = find_missing_edges(
        Rows.read(table, X).codes,
        np.ones(len(X)) if weights is None else weights,
        table,
        np.arange(len(names)),
        parse_ordering(graph, names, names.index).parents,
        most=10,
        row_groups=groups,
    )
    return [(names[a], names[b]) for a, b in pairs]


def table(seed, effect="linear"):
    rng = np.random.default_rng(seed)
    a, cause, *noise = rng.normal(size=(8, 1000))
    wave = np.sin(2 * a) + 0.3 * noise[0]
    kind = np.where(a + noise[1] > 0, "u", np.where(noise[2] > 0, "v", "w"))
    y = wave**2 + (kind == "u") * wave + EFFECTS[effect](cause, wave, noise[3])
    return pd.DataFrame({"a": a, "wave": wave, "kind": kind, "cause": cause, "y": y}).assign(
        later=np.exp(y / 2 + 0.3 * noise[4]),
        count=rng.poisson(np.exp(a / 2)),
        flag=a > 0.37,
        **{"near flag": (a > 0.37) + 0.05 * noise[5]},
    )


@pytest.mark.parametrize("effect", EFFECTS)
def test_a_dropped_edge_comes_first_whatever_its_form(effect):
    assert missing_edges(table(0, effect), GRAPH | {"cause": []})[0] == ("cause", "y")


def test_pairs_that_the_dropped_edge_explains_are_left_out():
    X = table(1).eval("y = y + cause")
    X["later"] = X.y + np.random.default_rng(2).normal(size=len(X))
    assert missing_edges(X, GRAPH | {"cause": []}) == [("cause", "y")]


def test_a_dropped_edge_into_a_category_is_found():
    assert missing_edges(table(2), GRAPH | {"a": ["wave", "count", "flag", "near flag"]})[0] == (
        "a",
        "kind",
    )


def test_a_true_nonlinear_graph_passes():
    assert sum(bool(missing_edges(table(seed), GRAPH)) for seed in range(6)) <= 1


@pytest.mark.parametrize("seed", range(4))
def test_several_rows_for_each_customer_are_not_evidence(seed):
    rng = np.random.default_rng(seed)
    fixed = np.column_stack([rng.normal(size=(100, 3)), rng.integers(2, size=(100, 3))])
    X = pd.DataFrame(fixed.repeat(15, axis=0), columns=list("abcdef"))
    X["spend"] = X.a + rng.normal(size=len(X))
    assert missing_edges(X, {"a": ["spend"]}) == []
    assert missing_edges(X, {}) == [("a", "spend")]


def test_named_groups_serve_in_a_shuffled_table_of_levels():
    rng = np.random.default_rng(0)
    customer = rng.permutation(np.arange(100).repeat(rng.integers(10, 20, 100)))
    X = pd.DataFrame(rng.integers(2, size=(100, 6))[customer], columns=list("abcdef"))
    assert missing_edges(X, {}) != []
    assert missing_edges(X, {}, groups=customer) == []


def test_exact_functions_of_a_skewed_cause_are_independent_given_it():
    a, noise = np.random.default_rng(0).lognormal(0, [[1.5], [0.1]], (2, 500))
    X = pd.DataFrame({"a": a, "b": np.log(a * noise), "c": np.sqrt(a), "d": 1 / a})
    assert missing_edges(X, {"a": ["b", "c", "d"]}) == []


def test_copies_of_a_table_of_levels_are_not_evidence():
    X = pd.DataFrame(np.random.default_rng(0).integers(3, size=(100, 4)), columns=list("abcd"))
    assert missing_edges(pd.concat([X] * 20), {}) == []


def test_rows_of_levels_that_agree_by_chance_are_evidence():
    a, flips = np.random.default_rng(0).random((2, 1000)) < [[0.5], [0.3]]
    assert missing_edges(pd.DataFrame({"a": a, "b": a ^ flips}), {}) == [("a", "b")]


def test_two_facts_about_a_city_are_independent_given_the_city():
    rng = np.random.default_rng(0)
    city = rng.zipf(1.2, 1000) % 600
    X = pd.DataFrame({"city": city, "state": city % 20, "region": city % 4}).astype("category")
    assert missing_edges(X, {"city": ["state", "region"]}) == []


def test_parts_of_a_date_are_independent_given_the_date():
    X = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=900, tz="Asia/Tokyo")})
    X = X.assign(day=X.date.dt.day_of_week, month=X.date.dt.month, quarter=X.date.dt.quarter)
    X["weekend"] = X.day >= 5
    assert missing_edges(X, {"date": list(X)[1:]}) == []
    assert missing_edges(X, {"date": ["day", "month", "quarter"]})[0] == ("day", "weekend")


def test_weights_set_the_population_that_is_tested():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "b"])
    agree = (X.a * X.b > 0).to_numpy()
    kept = agree | (rng.random(3000) < 0.25)
    assert missing_edges(X[kept], {}) == [("a", "b")]
    assert missing_edges(X[kept], {}, np.where(agree, 1.0, 4.0)[kept]) == []


def test_missing_constant_and_huge_columns_are_no_obstacle():
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    X = pd.DataFrame({"a": a * 1e300, "one": 1.0, "none": np.nan, "c": np.where(c > 2, np.inf, c)})
    X["b"] = np.where(a > 0.5, np.nan, b)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        assert missing_edges(X, {"one": ["b"], "none": ["b"], "c": ["b"]}) == [("a", "b")]
        assert missing_edges(X, {"a": ["b"], "b": ["c"]}) == []


def test_an_edge_is_found_among_many_columns():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 60))).add_prefix("x")
    X["x50"] += 0.4 * X.x7**2
    assert missing_edges(X, {}) == [("x7", "x50")]
