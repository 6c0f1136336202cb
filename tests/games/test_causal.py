"""Causal Shapley values (Heskes et al., 2020) against linear-Gaussian closed forms."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import TrueGaussian, as_graph, brute_force, gaussian_rows, layer_edges, valid_orders

from skasv import AsymmetricShapleyExplainer, WeightedOrderings
from skasv._games import _intervention
from skasv.samplers import (
    AutoregressiveSampler,
    GaussianSampler,
    MixtureSampler,
    SequenceSampler,
    VAESampler,
)

ROWS = np.array([[1.0, -0.5, 0.8, -1.0], [-0.7, 1.2, 0.3, 0.9]])
SLOPES = np.array([0.5, -1.0, 1.5, 1.0])


class LinearWorld:
    """Each of four features is a weighted sum of its parents, plus noise that may be shared."""

    def __init__(self, effects, confounded=(), n_rows=1000):
        self.edges, self.effects, noise = list(effects), np.zeros((4, 4)), np.eye(4)
        for edge, effect in effects.items():
            self.effects[edge] = effect
        for pair in confounded:
            noise[pair] = noise[pair[::-1]] = 0.7
        spread = np.linalg.inv(np.eye(4) - self.effects)
        self.X = gaussian_rows(spread.T @ noise @ spread, n_rows)

    def mean_under_do(self, known):
        """Cut the edges into the known features, set those, and let the rest follow."""
        return (ROWS * known) @ np.linalg.inv(np.eye(4) - self.effects * ~known)

    def values(self, edges):
        return brute_force(lambda known: self.mean_under_do(known) @ SLOPES, valid_orders(4, edges))

    def fit(self, ordering, confounding, model=lambda X: X @ SLOPES, **settings):
        settings = {"sampler": TrueGaussian(), "max_evals": 4000, "random_state": 0} | settings
        return AsymmetricShapleyExplainer(
            model, causal_ordering=ordering, confounding=confounding, **settings
        ).fit(self.X)


LINKS = {(0, 1): 0.8, (1, 2): -0.6, (2, 3): 0.7}
CHAIN = LinearWorld(LINKS)
FORK = LinearWorld({(2, 0): 0.8, (2, 1): -0.7, (2, 3): 0.5})
DIAMOND = LinearWorld({(3, 1): 0.8, (3, 2): 0.6, (1, 0): -0.5, (2, 0): 0.7})
PAIRS = LinearWorld({(0, 2): 0.8, (1, 3): -0.6}, confounded=[(0, 1), (2, 3)])


def assert_close(result, expected):
    assert result.std_errors.max() < 0.06
    assert (np.abs(result.values - expected) < 4 * result.std_errors + 1e-9).all()


@pytest.mark.parametrize("algorithm", ["exact", "permutation"])
@pytest.mark.parametrize("direction", ["symmetric", "distal"])
@pytest.mark.parametrize(
    ("world", "layers", "confounding"),
    [
        (CHAIN, [[0], [1], [2], [3]], False),
        (FORK, [[2], [0, 1, 3]], False),
        (PAIRS, [[0, 1], [2, 3]], True),
        (CHAIN, None, False),
        (FORK, None, False),
        (DIAMOND, None, False),
    ],
    ids=["chain", "fork", "confounded pairs", "chain graph", "fork graph", "diamond graph"],
)
def test_values_match_the_closed_form(world, layers, confounding, direction, algorithm):
    ordering, edges = layers or as_graph(world.edges), layer_edges(layers or []) or world.edges
    explainer = world.fit(ordering, confounding, direction=direction, algorithm=algorithm)
    assert_close(explainer.explain(ROWS), world.values(edges if direction == "distal" else []))


@pytest.mark.parametrize("confounding", [[True, False], [False, True]])
def test_each_layer_has_its_own_flag(confounding):
    world = LinearWorld({}, confounded=[(0, 1), (2, 3)])
    explainer = world.fit([[0, 1], [2, 3]], confounding, direction="symmetric")
    partner, passed_on = [1, 0, 3, 2], 0.7 * ~np.repeat(confounding, 2)
    indirect = passed_on * (SLOPES[partner] * ROWS - SLOPES * ROWS[:, partner]) / 2
    assert_close(explainer.explain(ROWS), SLOPES * ROWS + indirect)


def test_one_confounded_layer_gives_marginal_values():
    assert_close(CHAIN.fit(None, True).explain(ROWS), SLOPES * ROWS)


def test_a_group_is_set_as_a_whole():
    explainer = PAIRS.fit(["early", "late"], False, groups={"early": [0, 1], "late": [2, 3]})
    result = explainer.set_params(direction="symmetric").fit(PAIRS.X).explain(ROWS)
    expected = brute_force(lambda S: PAIRS.mean_under_do(S.repeat(2)) @ SLOPES, valid_orders(2))
    assert_close(result, expected)


def test_coalition_value_intervenes():
    # With an even number of draws each has its mirror image, and a linear mean is exact.
    explainer, known = CHAIN.fit("sequential", False, max_evals=101), np.arange(4) == 2
    expected = CHAIN.mean_under_do(known) @ SLOPES
    assert_allclose(explainer.coalition_value(ROWS, [2]), expected, atol=1e-9)


def test_global_values_intervene():
    def model(X):
        return X[:, 1]

    explainer = CHAIN.fit("sequential", False, model, direction="symmetric")
    result = explainer.explain_global(CHAIN.X[:100], model(CHAIN.X[:100]))
    first, second = CHAIN.X[:100, :2].T
    through_first = np.mean(second**2 - (second - 0.8 * first) ** 2) / 2
    assert_allclose(
        result.values[:2], [through_first, np.mean(second**2) - through_first], atol=0.03
    )
    assert_allclose(result.values[2:], 0, atol=1e-12)


@pytest.mark.parametrize("max_noise", [1, 10, 512])
def test_stages_draw_independent_noise(max_noise, monkeypatch):
    # The mean of a square holds the variance, which noise shared between stages would change.
    monkeypatch.setattr(_intervention, "MAX_NOISE", max_noise)
    explainer = CHAIN.fit("sequential", False, lambda X: X[:, 3] ** 2, max_evals=20_000)
    expected = CHAIN.mean_under_do(np.arange(4) == 0)[:, 3] ** 2 + 1 + 0.7**2 + 0.42**2
    assert_allclose(explainer.coalition_value(ROWS, [0]), expected, rtol=0.03)


SAMPLERS = {
    "gaussian": GaussianSampler(random_state=0),
    "mixture": MixtureSampler(2, random_state=0),
    "autoregressive": AutoregressiveSampler(max_steps=600, random_state=0),
    "vae": VAESampler(hidden_size=32, latent_size=4, max_steps=2000, random_state=0),
    "sequence": SequenceSampler(hidden_size=16, max_steps=800, random_state=0),
}
# Training a network until it is near the truth takes seconds.
NAMES = [
    name if name in ("gaussian", "mixture") else pytest.param(name, marks=pytest.mark.study)
    for name in SAMPLERS
]


@cache
def fitted(name):
    world = LinearWorld(LINKS, n_rows=5000)  # on fewer, a network's error is a matter of luck
    return world.fit("sequential", False, sampler=SAMPLERS[name], direction="symmetric").sampler_


@pytest.mark.parametrize("name", NAMES)
def test_every_learned_sampler_finds_the_causal_values(name):
    result = CHAIN.fit("sequential", False, sampler=fitted(name), direction="symmetric")
    expected = CHAIN.values([])
    error = np.linalg.norm(result.transform(ROWS) - expected)
    assert error < 0.2 * np.linalg.norm(SLOPES * ROWS - expected)  # far nearer than marginal values


@pytest.mark.parametrize("algorithm", ["exact", "permutation"])
@pytest.mark.parametrize("name", NAMES)
def test_unread_causes_get_credit_and_unread_effects_get_none(name, algorithm):
    settings = {"sampler": fitted(name), "direction": "symmetric", "algorithm": algorithm}
    explainer = CHAIN.fit("sequential", False, lambda X: X[:, 1], **settings)
    result = explainer.explain(ROWS)
    slack = 3 * result.std_errors[:, 0] + 0.05  # for the noise, and for a briefly trained network
    assert (np.abs(result.values[:, 0] - 0.8 * ROWS[:, 0] / 2) < slack).all()
    assert (slack < np.abs(result.values[:, 0])).all()
    assert_allclose(result.values[:, 2:], 0, atol=1e-9)


def test_conditioning_credits_an_unread_effect():
    explainer = CHAIN.fit("sequential", None, lambda X: X[:, 1], direction="symmetric")
    assert explainer.transform(ROWS)[0, 2] < -0.2


def test_a_graph_warns_that_it_has_no_room_for_hidden_causes():
    with pytest.warns(UserWarning, match="confounding=True acts as False"):
        explainer = CHAIN.fit(as_graph(CHAIN.edges), True)
    assert_close(explainer.explain(ROWS), CHAIN.values(CHAIN.edges))


@pytest.mark.parametrize(
    ("ordering", "confounding", "settings", "message"),
    [
        ([0, ...], "yes", {}, "must be None, True, False or a list"),
        ([0, ...], [1, 0], {}, "must be None, True, False or a list"),
        ([0, ...], {True, False}, {}, "must be None, True, False or a list"),
        ([0, ...], [True], {}, "1 flags, but causal_ordering has 2 layers"),
        ([0, 1], True, {}, r"leaves out \['x2', 'x3'\].*add `\.\.\.`"),
        ({0: 1}, [True, False], {}, "graph has no layers.*confounding=False"),
        (WeightedOrderings({(0, 1, 2, 3): 1}), False, {}, "names no causes"),
        ([0, ...], False, {"sampler": "marginal"}, "marginal one does not"),
    ],
)
def test_confounding_that_cannot_be_honoured_is_refused(ordering, confounding, settings, message):
    with pytest.raises(ValueError, match=message):
        CHAIN.fit(ordering, confounding, **settings)


def test_the_sequence_sampler_refuses_a_graph_that_skips_steps():
    with pytest.raises(ValueError, match="'sequence' sampler"):
        CHAIN.fit(as_graph(CHAIN.edges), False, sampler=fitted("sequence")).transform(ROWS)


def test_an_unread_feature_that_causes_nothing_has_no_error():
    world = LinearWorld({(0, 1): 0.8, (1, 2): 0.8, (2, 3): 0.8})
    settings = {"sampler": "gaussian", "direction": "symmetric", "max_evals": 400}
    explainer = world.fit([0, 1, [2, 3]], True, lambda X: X[:, 2], **settings)
    result = explainer.explain(ROWS)
    assert_allclose([result.values[:, 3], result.uncertainty[:, 3]], 0, atol=1e-12)
    assert (result.uncertainty[:, :3] > result.std_errors[:, :3]).all()
