"""Orderings: how they are read, their exact weights, and uniform draws from them."""

from collections import Counter
from itertools import combinations, permutations

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import Spy, as_graph, brute_force, layer_edges, table_model, valid_orders
from scipy.stats import chisquare
from sklearn.exceptions import ConvergenceWarning

from skasv import AsymmetricShapleyExplainer, WeightedOrderings
from skasv._solvers._exact import weigh_steps
from skasv.ordering import _draw, _gibbs
from skasv.ordering._lattice import Lattice, count_lattice
from skasv.ordering._orders import ValidOrders, load_orders
from skasv.ordering._parse import Causes

NAMES = ["age", "sex", "job", "pay"]
ZIGZAG = [(0, 2), (1, 2), (1, 3)]  # the smallest order that is not series-parallel
SHAPES = {
    "free": (4, []),
    "one edge": (3, [(0, 1)]),
    "layers": (5, layer_edges([[3, 4], [0, 1, 2]])),
    "nested": (6, [(5, 1), (5, 2), (2, 3), (1, 0), (3, 0)]),
    "zigzag": (4, ZIGZAG),
    "crown": (6, [(0, 3), (0, 4), (1, 4), (1, 5), (2, 5), (2, 3)]),
    "zigzag in series and parallel": (6, [*ZIGZAG, (4, 0), (4, 1)]),
}


def random_game(n_features, seed=0):
    return table_model(np.random.default_rng(seed).normal(size=2**n_features))


def explain_game(game, n_features, columns=None, **settings):
    """Explain a row of ones against a row of zeros, so that v(S) is ``game`` at S's mask."""
    rows = [np.zeros((1, n_features)), np.ones((1, n_features))]
    background, row = rows if columns is None else (pd.DataFrame(r, columns=columns) for r in rows)
    explainer = AsymmetricShapleyExplainer(game, sampler="marginal", random_state=0, **settings)
    return explainer.fit(background).explain(row)


def closure(n_features, edges):
    parents = np.zeros((n_features, n_features), dtype=bool)
    for edge in edges:
        parents[edge] = True
    return Causes(parents).ancestors()


def draw_positions(orders, n_draws):
    rng = np.random.default_rng(0)
    keys = rng.integers(2**63, size=n_draws).astype(np.uint64)
    return orders.draw(rng.random((n_draws, orders.n_features)), keys)


def assert_uniform(sequences, expected):
    counts = Counter(map(tuple, sequences.tolist()))
    assert set(counts) == set(expected)
    assert chisquare(list(counts.values())).pvalue > 1e-3


@st.composite
def dags(draw, fewest=1, most=7):
    n_features = draw(st.integers(fewest, most))
    pairs = list(combinations(draw(st.permutations(range(n_features))), 2))
    return n_features, [pair for pair in pairs if draw(st.integers(0, 2)) == 0]


@settings(max_examples=60)
@given(dags(), st.integers(0, 1000))
def test_exact_values_match_enumeration_on_random_dags(dag, seed):
    n_features, edges = dag
    game = random_game(n_features, seed)
    expected = brute_force(game, valid_orders(n_features, edges))

    lattice = count_lattice(closure(n_features, edges), 2**n_features)
    weighed = weigh_steps(lattice, game(lattice.coalitions)[:, None])
    assert_allclose(weighed[:, 0], expected, rtol=0, atol=1e-12)

    explanation = explain_game(game, n_features, causal_ordering=as_graph(edges))
    assert_allclose(explanation.values[0], expected, rtol=0, atol=1e-12)
    assert not explanation.std_errors.any()


@pytest.mark.parametrize("direction", ["distal", "proximate", "symmetric"])
@pytest.mark.parametrize(
    ("ordering", "edges"),
    [
        (None, []),
        ("sequential", [(0, 1), (1, 2), (2, 3)]),
        ([["pay"], ["age", "sex", "job"]], layer_edges([[3], [0, 1, 2]])),
        ([["age", "job"], "pay", ...], layer_edges([[0, 2], [3], [1]])),
        ([..., "sex"], layer_edges([[0, 2, 3], [1]])),
        (["pay", ["job", ...], "age"], layer_edges([[3], [2, 1], [0]])),
        (["pay", "job", ..., "sex", "age"], [(3, 2), (2, 1), (1, 0)]),
        ([["job"], ["sex"]], [(2, 1)]),
        ([[2], [1]], [(2, 1)]),
        (np.array([2, 1]), [(2, 1)]),
        (({"age", "sex"}, pd.Index(["pay"])), [(0, 3), (1, 3)]),
        ({"age": "job", "sex": ["job", "pay"]}, ZIGZAG),
        (nx.DiGraph([("age", "job"), ("sex", "job"), ("sex", "pay")]), ZIGZAG),
    ],
)
def test_every_form_and_direction_matches_enumeration(ordering, edges, direction):
    game = random_game(4)
    edges = {"distal": edges, "proximate": [edge[::-1] for edge in edges], "symmetric": []}
    explanation = explain_game(game, 4, NAMES, causal_ordering=ordering, direction=direction)
    expected = brute_force(game, valid_orders(4, edges[direction]))
    assert_allclose(explanation.values[0], expected, rtol=0, atol=1e-12)


def test_a_graph_is_left_unchanged():
    graph = nx.DiGraph([("age", "job")])
    fingerprint = joblib.hash(graph)
    explain_game(random_game(4), 4, NAMES, causal_ordering=graph)
    assert joblib.hash(graph) == fingerprint


@pytest.mark.parametrize("direction", ["distal", "proximate"])
@pytest.mark.parametrize("algorithm", ["exact", "permutation"])
def test_weighted_orderings_match_enumeration(algorithm, direction):
    weights = {(0, 1, 2, 3): 0.5, (3, 1, 2, 0): 0.0, (1, 0, 3, 2): 0.3, (2, 3, 0, 1): 0.2}
    named = WeightedOrderings({tuple(NAMES[k] for k in order): w for order, w in weights.items()})
    game = random_game(4)
    found = explain_game(
        game, 4, NAMES, causal_ordering=named, direction=direction, algorithm=algorithm
    )
    orders = [order if direction == "distal" else order[::-1] for order in weights]
    expected = brute_force(game, orders, list(weights.values()))
    assert found.std_errors.max() < 0.05
    assert (np.abs(found.values - expected) <= 4 * found.std_errors + 1e-12).all()


@settings(max_examples=25)
@given(st.data(), st.integers(2, 5), st.sampled_from(["distal", "proximate"]))
def test_weighted_graphs_give_the_weighted_average_of_their_values(data, n_features, direction):
    graphs = [data.draw(dags(n_features, n_features))[1] for _ in range(3)]
    weights, game = [0.5, 0.2, 0.3], random_game(n_features)
    views = WeightedOrderings(list(zip(map(as_graph, graphs), weights, strict=True)))
    found = explain_game(game, n_features, causal_ordering=views, direction=direction)
    step = 1 if direction == "distal" else -1
    each = [brute_force(game, valid_orders(n_features, [e[::step] for e in g])) for g in graphs]
    assert_allclose(found.values[0], np.average(each, axis=0, weights=weights), atol=1e-12)


def test_keys_of_weighted_orderings_take_every_hashable_form():
    forms = {
        (("age", "sex"), ("job", "pay")): layer_edges([[0, 1], [2, 3]]),
        ("pay", ...): layer_edges([[3], [0, 1, 2]]),
        (("job",), ("sex",)): [(2, 1)],
        ("sex", "age", "pay", "job"): [(1, 0), (0, 3), (3, 2)],
        nx.DiGraph([("age", "job"), ("sex", "job"), ("sex", "pay")]): ZIGZAG,
        None: [],
    }
    game, weights = random_game(4), np.arange(1, 7) / 21
    views = WeightedOrderings(dict(zip(forms, weights, strict=True)))
    expected = weights @ [brute_force(game, valid_orders(4, edges)) for edges in forms.values()]
    assert_allclose(explain_game(game, 4, NAMES, causal_ordering=views).values[0], expected)


def test_weighted_orderings_draw_each_order_with_its_weight():
    parts, weights = [ZIGZAG, [(3, 0)], layer_edges([[1], [0, 2, 3]])], np.array([0.2, 0.5, 0.3])
    orders = load_orders({"parts": np.array([closure(4, e) for e in parts]), "weights": weights})
    expected = Counter()
    for edges, weight in zip(parts, weights, strict=True):
        valid = valid_orders(4, edges)
        expected.update(dict.fromkeys(valid, 30_000 * weight / len(valid)))
    counts = Counter(map(tuple, draw_positions(orders, 30_000).argsort().tolist()))
    assert set(counts) == set(expected)
    assert chisquare([counts[order] for order in expected], list(expected.values())).pvalue > 1e-3


@pytest.mark.parametrize(
    ("ordering", "message"),
    [
        ({"age": ["job"], "job": ["pay"], "pay": ["age"]}, "cycle: age -> job -> pay -> age. Rem"),
        ({"age": ["age"]}, "cycle: age -> age"),
        (nx.DiGraph([("age", "job"), ("job", "age")]), "cycle"),
        (nx.Graph([("age", "job")]), "undirected.*DiGraph"),
        (["agee", ...], "'agee'.*Did you mean 'age'"),
        ({"age": ["Job"]}, "'Job'.*Did you mean 'job'"),
        ({"agee": []}, "'agee'"),
        ([0, 4], "names 4, which is not in X"),
        (["age", ["job", "age"]], "repeats 'age'"),
        (["age", 0], "repeats 'age'"),
        ({"age": ["job", "job"]}, "repeats 'job'"),
        ([..., "age", ...], r"repeats `\.\.\.`"),
        ({"age": ...}, r"`\.\.\.` only in a list of layers"),
        ([["age", "sex"]], r"only one layer.*Add `\.\.\.`"),
        ([NAMES, ...], "only one layer"),
        ([], "empty.*None"),
        ([["age"], [], ["job"]], "empty layer"),
        ([("age", "job"), ("sex", "pay")], r"2-tuples.*\{'age': \['job'\]\}"),
        ({("age", "job")}, "must be a list of layers"),
        ("age", "must be a list of layers.*got 'age'"),
        (WeightedOrderings({tuple(NAMES): 0.9}), "sum to 1"),
        (WeightedOrderings({tuple(NAMES): 2, tuple(NAMES[::-1]): -1}), "not be negative"),
        (WeightedOrderings({tuple(NAMES): np.nan}), "sum to 1"),
        (WeightedOrderings({tuple(NAMES): "all"}), "must be a dict from"),
        (WeightedOrderings([tuple(NAMES)]), "must be a dict from"),
        (WeightedOrderings({("age", "sex", "job"): 1}), r"leaves out \['pay'\]"),
        (WeightedOrderings({(*NAMES, "age"): 1}), "repeats 'age'"),
        (WeightedOrderings([(None, 0.5), ({"age": "job", "job": "age"}, 0.5)]), "cycle: age"),
        (WeightedOrderings([(None, 1), (["agee", ...], 0)]), "Did you mean 'age'"),
        (WeightedOrderings([([("age", "job"), ("sex", "pay")], 1)]), "2-tuples"),
        (WeightedOrderings([(WeightedOrderings({None: 1}), 1)]), "cannot hold another"),
        (WeightedOrderings([]), "sum to 1"),
        ({tuple(NAMES): 1.0}, "Wrap it in WeightedOrderings"),
        (pd.DataFrame(np.eye(4, k=1), NAMES, NAMES), "adjacency matrix"),
        (np.eye(4, k=1, dtype=int), "adjacency matrix"),
        (iter(NAMES), "must be a list of layers"),
    ],
)
def test_a_faulty_ordering_is_refused_with_the_culprit(ordering, message):
    with pytest.raises(ValueError, match=message):
        explain_game(random_game(4), 4, NAMES, causal_ordering=ordering)


def test_an_unknown_direction_is_refused():
    with pytest.raises(ValueError, match=r"direction must be one of.*'distal'.*got 'forward'"):
        explain_game(random_game(2), 2, direction="forward")


def test_groups_are_ordered_by_their_name():
    game, groups = random_game(4), {"person": ["age", "job"]}
    found = explain_game(game, 4, NAMES, groups=groups, causal_ordering=["pay", "person"])
    expected = brute_force(lambda known: game(known[[0, 1, 0, 2]]), valid_orders(3, [(2, 0)]))
    assert_allclose(found.values[0], expected, rtol=0, atol=1e-12)
    with pytest.raises(ValueError, match="part of the group 'person'"):
        explain_game(game, 4, NAMES, groups=groups, causal_ordering=["pay", "age"])


@pytest.mark.parametrize("sampler", ["auto", "gaussian", "mixture", "marginal"])
@pytest.mark.parametrize(("ordering", "share"), [(["a", "b"], 1), (["b", "a"], 0), (None, 0.5)])
def test_a_copy_shares_credit_as_the_ordering_says(ordering, share, sampler):
    a = np.random.default_rng(0).normal(size=200)
    X = pd.DataFrame({"a": a, "b": a})
    explainer = AsymmetricShapleyExplainer(
        lambda X: X["b"], causal_ordering=ordering, sampler=sampler, random_state=0
    )
    share = 0 if sampler == "marginal" else share
    expected = np.outer(a[:5] - a.mean(), [share, 1 - share])
    assert_allclose(explainer.fit(X).transform(X[:5]), expected, atol=1e-9)


def test_ordering_two_of_ten_columns_by_name_or_position():
    def model(X):
        return X["h"] * X["c"] + X["a"] * X["j"]

    by_name = explain_game(model, 10, list("abcdefghij"), causal_ordering=["h", "c"])
    by_position = explain_game(model, 10, list("abcdefghij"), causal_ordering=[7, 2])
    assert_array_equal(by_name.values, by_position.values)
    assert_allclose(by_name.values[0], [0.5, 0, 1, 0, 0, 0, 0, 0, 0, 0.5], atol=1e-12)


def test_a_later_layer_that_adds_nothing_gets_nothing():
    # Least squares on the valid coalitions would give 0.35, 0.35 and 0.05.
    bits = np.indices((2, 2, 2)).reshape(3, -1).T
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 0] * X[:, 1], causal_ordering=[[0, 1], [2]], sampler="marginal"
    )
    assert_allclose(explainer.fit(bits).transform([[1, 1, 1]]), [[0.375, 0.375, 0]], atol=1e-12)


def test_only_valid_coalitions_are_visited():
    before = closure(12, layer_edges([range(4), range(4, 12)]))
    assert len(count_lattice(before, 271).coalitions) == 2**4 + 2**8 - 1
    assert count_lattice(before, 270) is None


def test_weights_survive_more_orders_than_a_float_can_count():
    depth = np.arange(750) // 5  # 120 ** 150 orders
    lattice = count_lattice(depth[:, None] < depth, 10_000)
    worth = lattice.coalitions.sum(axis=1, keepdims=True) ** 2.0
    assert_allclose(weigh_steps(lattice, worth)[:, 0], 10 * depth + 5)


def test_a_hundred_features_are_sampled_and_never_enumerated():
    spy = Spy(lambda X: X @ np.arange(100.0))

    def model(X):  # a plain function cannot be read into arrays, so it is refused at once
        return spy(X)

    with pytest.raises(ValueError, match=r"infeasible.*algorithm='permutation'"):
        explain_game(model, 100, algorithm="exact")
    assert spy.n_evals == 0
    assert_allclose(explain_game(model, 100).values[0], np.arange(100), atol=1e-9)
    assert spy.n_evals < 17_000


@pytest.mark.parametrize("shape", SHAPES)
def test_draws_are_uniform(shape):
    n_features, edges = SHAPES[shape]
    orders = ValidOrders(closure(n_features, edges))
    counted = any(isinstance(rule, Lattice) for _, rule in orders.uniform.parts)
    assert counted == shape.startswith(("zigzag", "crown"))
    assert_uniform(draw_positions(orders, 30_000).argsort(), valid_orders(n_features, edges))


@pytest.mark.parametrize("proved", [True, False])
@pytest.mark.parametrize("shape", ["zigzag", "crown", "zigzag in series and parallel"])
def test_markov_chain_draws_are_uniform(shape, proved, monkeypatch):
    monkeypatch.setattr(_draw, "MAX_COUNTED", 0)
    n_features, edges = SHAPES[shape]
    orders = ValidOrders(closure(n_features, edges))
    (chain,) = (rule for _, rule in orders.uniform.parts if isinstance(rule, _gibbs.GibbsOrders))
    chain.proved = proved
    assert_uniform(draw_positions(orders, 30_000).argsort(), valid_orders(n_features, edges))


def test_a_markov_chain_that_may_not_have_mixed_warns(monkeypatch):
    monkeypatch.setattr(_gibbs, "MAX_SWEEPS", 2)
    with pytest.warns(ConvergenceWarning, match="do not prove"):
        _gibbs.GibbsOrders(closure(4, ZIGZAG))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_permutation_solver_draws_uniform_orders(shape, monkeypatch):
    n_features, edges = SHAPES[shape]
    drawn, draw = [], _draw.UniformOrders.__call__

    def record(self, noise, keys):
        drawn.append(draw(self, noise, keys))
        return drawn[-1]

    rng = np.random.default_rng(0)
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 0],
        causal_ordering=as_graph(edges),
        sampler="marginal",
        algorithm="permutation",
        max_evals=64 * n_features + 1,
        random_state=0,
    ).fit(rng.normal(size=(100, n_features)))
    monkeypatch.setattr(_draw.UniformOrders, "__call__", record)
    explainer.transform(rng.normal(size=(200, n_features)))
    # The four orders of a unit are not independent, so each of them is tested apart.
    units = np.concatenate(drawn).argsort().reshape(200 * 16, 4, n_features)
    for turn in range(4):
        assert_uniform(units[:, turn], valid_orders(n_features, edges))


def test_a_free_feature_comes_first_a_third_of_the_time():
    def paid_for_coming_first(X):
        return X.any(axis=1).astype(float)

    found = explain_game(paid_for_coming_first, 3, causal_ordering={0: 1}, algorithm="permutation")
    assert_allclose(found.values[0], [2 / 3, 0, 1 / 3], atol=0.025)


def test_mirrored_orders_make_pairwise_interactions_exact():
    pairs = np.triu(np.random.default_rng(0).normal(size=(5, 5)), 1)

    def game(X):
        return ((X @ pairs) * X).sum(axis=-1)

    found = explain_game(game, 5, algorithm="permutation", max_evals=100)
    assert_allclose(found.values[0], brute_force(game, list(permutations(range(5)))), atol=1e-12)


@pytest.mark.parametrize("kind", ["sparse", "tree", "layers"])
def test_draws_respect_a_thousand_features(kind):
    rng, node = np.random.default_rng(0), np.arange(1000)
    parents = {
        "sparse": np.triu(rng.random((1000, 1000)) < 0.002, 1),
        "tree": node[:, None] == (node - 1) // 2,
        "layers": node[:, None] // 100 + 1 == node // 100,
    }[kind]
    shuffle = rng.permutation(1000)
    parents = parents[np.ix_(shuffle, shuffle)]
    positions = draw_positions(ValidOrders(Causes(parents).ancestors()), 8)
    causes, effects = np.nonzero(parents)
    assert (np.sort(positions) == node).all()
    assert (positions[:, causes] < positions[:, effects]).all()
    assert len(np.unique(positions, axis=0)) == 8
