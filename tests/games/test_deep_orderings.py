"""Causal values on orderings deep enough for mechanisms, against the process that made the rows."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import as_graph, brute_force, valid_orders

from skasv import AsymmetricShapleyExplainer

EDGES = [(0, 1), (1, 2), (1, 3), (2, 4), (3, 4), (4, 5), (5, 6)]
MECHANISMS = [
    lambda X, e: e,
    lambda X, e: 0.9 * X[:, 0] + 0.5 * e,
    lambda X, e: np.abs(X[:, 1]) + 0.4 * e,
    lambda X, e: 1.0 * (X[:, 1] + e > 0),
    lambda X, e: X[:, 2] - 2 * X[:, 3] + 0.5 * e,
    lambda X, e: np.tanh(X[:, 4]) + 0.4 * e,
    lambda X, e: X[:, 5] + e,
]


def simulate(n_rows, seed, row=None, known=(), mechanisms=MECHANISMS):
    X = np.random.default_rng(seed).normal(size=(n_rows, len(mechanisms)))
    for k, mechanism in enumerate(mechanisms):
        X[:, k] = row[k] if k in known else mechanism(X, X[:, k])
    return X


def model(X):
    return X[:, 2] + X[:, 3] * X[:, 4] + 2 * X[:, 5]


ROWS = simulate(6, 1)


@cache
def worth(known):
    return np.array([model(simulate(20_000, 2, row, known)).mean() for row in ROWS])


@cache
def fitted(form, direction):
    ordering = as_graph(EDGES) if form == "graph" else "sequential"
    return AsymmetricShapleyExplainer(
        model, causal_ordering=ordering, confounding=False, direction=direction, random_state=0
    ).fit(simulate(2000, 0))


@pytest.mark.parametrize(
    ("form", "direction"), [("graph", "symmetric"), ("graph", "distal"), ("layers", "symmetric")]
)
def test_values_and_intervals_match_the_process(form, direction):
    orders = valid_orders(7, EDGES if direction == "distal" else [])
    truth = brute_force(lambda known: worth(tuple(np.flatnonzero(known))), orders)
    found = fitted(form, direction).explain(ROWS)
    error = np.linalg.norm(found.values - truth)
    assert error < 0.12 * np.linalg.norm(truth)
    assert 0.5 < np.linalg.norm(found.uncertainty) / error < 2.5
    assert_allclose(found.values[:, 6], 0, atol=1e-12)  # an unread effect


def test_the_blend_is_not_called_for_each_stage(monkeypatch):
    explainer = fitted("graph", "symmetric")
    expected = explainer.transform(ROWS[:1])
    monkeypatch.setattr(type(explainer.sampler_), "sample_path", None)
    assert_array_equal(explainer.transform(ROWS[:1]), expected)


def test_a_row_keeps_its_values_alone_and_after_saving():
    explainer, rows = fitted("graph", "symmetric"), np.vstack([ROWS[:2], 5 * ROWS[0]])
    with pytest.warns(UserWarning, match="far outside"):
        together = explainer.transform(rows)
    assert_allclose(pickle.loads(pickle.dumps(explainer)).transform(rows[1:2]), together[1:2])


def chain_with(changes):
    mechanisms = [lambda X, e: e] + [lambda X, e, k=k: X[:, k] + 0.5 * e for k in range(9)]
    return [changes.get(k, mechanism) for k, mechanism in enumerate(mechanisms)]


def fit_chain(X, reads, **settings):
    settings = {"causal_ordering": "sequential", "confounding": False} | settings
    return AsymmetricShapleyExplainer(reads, direction="symmetric", random_state=0, **settings).fit(
        X
    )


@pytest.mark.filterwarnings("ignore::skasv.ReliabilityWarning")
def test_a_cause_past_the_range_moves_its_effects_and_not_its_causes():
    X = simulate(1500, 0, mechanisms=chain_with({}))
    explainer, row = fit_chain(X, lambda X: X[:, 8] + 10 * X[:, 1]), np.full((1, 10), 15.0)
    assert_allclose(explainer.coalition_value(row, [4]), 15 + 10 * X[:, 1].mean(), atol=1.0)


def test_an_exact_total_among_the_stages_stays_exact():
    X = simulate(1500, 0, mechanisms=chain_with({4: lambda X, e: X[:, 2] + X[:, 3]}))
    explainer = fit_chain(
        X, lambda X: np.abs(X[:, 4] - X[:, 2] - X[:, 3]) + X[:, 9], max_evals=2000
    )
    assert_allclose(explainer.coalition_value(X[:3], [9]), X[:3, 9], atol=1e-9)
    assert_allclose(explainer.coalition_value(X[:3], [0]), 2 * X[:3, 0], atol=0.3)


def test_a_confounded_layer_among_the_stages_is_not_moved_by_its_own():
    X = simulate(1500, 0, mechanisms=chain_with({}))
    layers = [0, 1, 2, [3, 4], 5, 6, 7, 8, 9]
    explainer = fit_chain(X, lambda X: X[:, 9], causal_ordering=layers, confounding=True)
    rows = X[np.abs(X[:, 3] - X[:, 2]).argsort()[-3:]]
    assert_allclose(explainer.coalition_value(rows, [2, 3]), rows[:, 2], atol=0.3)


@pytest.mark.filterwarnings("ignore:X lies far outside")
def test_a_skewed_effect_among_the_stages_does_not_explode_past_the_range():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 1500)
    y = (1 + x) * np.exp(rng.normal(0, 0.5, 1500))
    X = np.c_[x, y, rng.normal(size=(1500, 8)).cumsum(axis=1)]
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 1],
        causal_ordering="sequential",
        direction="symmetric",
        confounding=False,
        random_state=0,
    ).fit(X)
    found = explainer.coalition_value(np.c_[40.0, X[:1, 1:]], [0])[0]
    assert 1 / 3 < found / (41 * np.exp(0.5**2 / 2)) < 3  # an exponential would give millions
