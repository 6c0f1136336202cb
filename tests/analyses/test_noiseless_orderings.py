"""Comparisons and bounds on a game that gives v(S) itself, against brute force."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import (
    TrueGaussian,
    as_graph,
    brute_force,
    chain_covariance,
    gaussian_rows,
    linear_gaussian_worth,
    valid_orders,
)

from skasv import AsymmetricShapleyExplainer
from skasv._analyses._source import Source
from skasv._analyses.orderings import compare_orderings, explain_bounds
from skasv._games._protocol import Cases, Game, Play
from skasv._table import Rows


@dataclass
class KnownGame(Game):
    """The exact v(S) of a linear model on Gaussian rows. It records each coalition asked for."""

    weights: np.ndarray
    covariance: np.ndarray
    asked: list = field(default_factory=list)
    is_noisy = False

    def on(self, cases):
        return KnownPlay(self, cases.rows.codes)


class KnownPlay(Play):
    n_noise, keys = 1, None

    def __init__(self, game, X):
        self.game, self.X = game, X
        self.full = (X @ game.weights)[:, None]
        self.empty = np.zeros_like(self.full)
        self.outputs = np.zeros(self.full.shape, dtype=int)
        self.keys = np.zeros(len(X), dtype=np.uint64)

    def at(self, index, known, noise):
        assert noise.shape[1] == 1
        self.game.asked.extend(np.c_[index, known].tolist())
        worth = linear_gaussian_worth(self.game.weights, self.X, self.game.covariance)
        masks, mask_of = np.unique(known, axis=0, return_inverse=True)
        return np.array([worth(mask) for mask in masks])[mask_of.ravel(), index, None, None]


def problem(n_features, n_rows=5, **settings):
    """Return the game, the rows, and the first four arguments of the analyses."""
    covariance = chain_covariance(n_features, 0.6)
    game = KnownGame(np.cos(np.arange(n_features)), covariance)
    X = gaussian_rows(covariance, 200)
    explainer = AsymmetricShapleyExplainer(
        lambda X: X @ game.weights, sampler=TrueGaussian(), random_state=0, **settings
    ).fit(X)
    engine, X = explainer._engine(), X[:n_rows]
    cases = Cases(Rows.read(engine.table, X), np.zeros((n_rows, 1), dtype=int))
    return game, X, (engine, explainer._settings(), cases, X)


@pytest.fixture
def serving(monkeypatch):
    """Have a game serve some rows, as a learned game would whose trial found no error."""

    def serve(game, rows):
        nothing = np.zeros((len(game.weights), 1))
        trial = {"size": nothing + 1, "distance": nothing, "share_lost": 1, "error": 0}
        learned = SimpleNamespace(in_place_of=lambda sampled: game, trial=trial)
        source = Source(np.array(rows, bool), learned)
        monkeypatch.setattr(Source, "choose", lambda *_, **__: source)

    return serve


def truth(game, X, edges):
    worth = linear_gaussian_worth(game.weights, X, game.covariance)
    return brute_force(worth, valid_orders(X.shape[1], edges))


def test_small_orderings_are_compared_exactly(serving):
    game, X, arguments = problem(4)
    edges = {"one": [(0, 1)], "two": [(3, 0), (3, 2)]}
    orderings = {name: as_graph(own) for name, own in edges.items()}
    found = compare_orderings(*arguments, orderings, serving(game, [True] * 5))
    for name, explanation in found.explanations.items():
        assert_allclose(explanation.values, truth(game, X, edges[name]), atol=1e-10)
        assert explanation.settings["values"].startswith("learned")
    assert not found.paired_std_errors.any()
    assert len(game.asked) == 5 * (10 + 8)  # their valid coalitions, without the two ends


def test_wide_orderings_share_their_orders_among_rows_and_with_each_other(serving):
    game, X, arguments = problem(20)
    orderings = {"a": [0, 1, ...], "b": [1, 0, ...], "none": None}
    found = compare_orderings(*arguments, orderings, serving(game, [True] * 5))
    assert len(game.asked) == 3 * 5 * 16 * 19
    masks = np.reshape(game.asked, (-1, 5, 21))[:, :, 1:]
    assert (masks == masks[:, :1]).all()

    difference = found.difference("a", "b")
    assert found.explanations["a"].std_errors[:, 2:].mean() > 0.01
    assert_allclose(difference.values[:, 2:], 0, atol=1e-10)
    assert_allclose(difference.std_errors, 0, atol=1e-10)
    worth = linear_gaussian_worth(game.weights, X, game.covariance)
    first, second, both = (worth(np.isin(np.arange(20), known)) for known in (0, 1, [0, 1]))
    assert_allclose(difference.values[:, 0], first - (both - second), atol=1e-10)


def test_rows_that_the_game_cannot_serve_are_sampled(serving):
    game, X, arguments = problem(4, max_evals=200)
    orderings = {"chain": [0, 1, 2, 3], "none": None}
    sampled = compare_orderings(*arguments, orderings, None).explanations
    found = compare_orderings(*arguments, orderings, serving(game, np.arange(5) != 2)).explanations
    for name in orderings:
        assert_allclose(found[name].values[2], sampled[name].values[2], atol=1e-12)
    assert_allclose(found["chain"].values, truth(game, X, [(0, 1), (1, 2), (2, 3)]), atol=1e-8)
    assert "sampled for 1 of 5 rows" in found["none"].settings["values"]


@pytest.mark.parametrize("served", [[1, 1, 1, 1, 1], [1, 0, 1, 1, 0]])
def test_bounds_take_one_evaluation_of_each_coalition(serving, served):
    game, X, arguments = problem(5, causal_ordering={0: [1]})
    found = explain_bounds(*arguments, serving(game, served))
    worth = linear_gaussian_worth(game.weights, X, game.covariance)
    by_order = [brute_force(worth, [order]) for order in valid_orders(5, [(0, 1)])]
    assert_allclose(found.low, np.min(by_order, axis=0), atol=1e-6)
    assert_allclose(found.high, np.max(by_order, axis=0), atol=1e-6)
    assert not found.high_std_errors[np.flatnonzero(served)].any()
    assert len(game.asked) == sum(served) * 22 * 2  # once for the bounds, and once for the ASVs


def test_a_search_without_noise_comes_close_to_the_extremes_and_never_passes_them(serving):
    game, X, arguments = problem(13, n_rows=2)
    found = explain_bounds(*arguments, serving(game, [True] * 2))
    assert not found.is_exhaustive and not found.low_std_errors.any()
    assert len(game.asked) < 2 * 5500

    masks = (np.arange(2**13)[:, None] >> np.arange(13) & 1).astype(bool)
    values = np.array(list(map(linear_gaussian_worth(game.weights, X, game.covariance), masks)))
    steps = np.array([values[masks[:, i]] - values[~masks[:, i]] for i in range(13)])
    low, high = steps.min(axis=1).T, steps.max(axis=1).T
    assert (found.low >= low - 1e-9).all() and (found.high <= high + 1e-9).all()
    assert (found.high - found.low).sum() > 0.9 * (high - low).sum()
