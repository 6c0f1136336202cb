"""A user's sampler keeps the abilities of one that it wraps, and is never shown a hidden cell."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import brute_force, marginal_worth, valid_orders
from sklearn.base import clone
from spies import SAMPLERS, people, person_score

import skasv
from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector
from skasv.samplers import get_sampler_tags

X = np.random.default_rng(0).normal(size=(40, 4)).cumsum(axis=1)


def model(X):
    """Reads every column but the third."""
    return np.tanh(X[:, 0] * X[:, 1]) + X[:, 3]


class Wrapper:
    def __init__(self, name):
        self.inner = clone(SAMPLERS[name])
        if "random_state" in self.inner.get_params():
            self.inner.set_params(random_state=0)

    def __sampler_tags__(self):
        return get_sampler_tags(self.inner)

    def fit(self, X, *, n_levels, sample_weight):
        self.inner.fit(X, n_levels=n_levels, sample_weight=sample_weight)
        self.n_noise_ = self.inner.n_noise_

    def sample(self, X, known, noise):
        return self.inner.sample(X, known, noise)


class PathWrapper(Wrapper):
    longest_path = 0

    def sample_path(self, X, steps, n_steps, noise):
        self.longest_path = max(self.longest_path, n_steps)
        return self.inner.sample_path(X, steps, n_steps, noise)


def fit(sampler, **settings):
    return AsymmetricShapleyExplainer(model, sampler=sampler, random_state=0, **settings).fit(X)


@pytest.mark.parametrize("wrapper", [Wrapper, PathWrapper])
def test_a_wrapped_marginal_sampler_is_exact_on_its_own_background(wrapper):
    sampler = wrapper("marginal")
    sampler.fit(X[:7], n_levels=np.zeros(4, dtype=int), sample_weight=np.ones(7))
    found = fit(sampler).explain(X[10:13])
    expected = brute_force(marginal_worth(model, X[10:13], X[:7]), valid_orders(4))
    assert_allclose(found.values, expected, atol=1e-12)
    assert not found.std_errors.any()
    assert not found.values[:, 2].any()


def test_a_wrapped_marginal_sampler_is_refused_for_causal_values():
    with pytest.raises(ValueError, match="the marginal one does not"):
        fit(Wrapper("marginal"), causal_ordering=[0, ...], confounding=True)


def test_a_wrapped_sequence_sampler_is_refused_before_it_is_trained():
    sampler = Wrapper("sequence")
    sampler.inner.set_params(max_steps=0)  # training would raise another error
    with pytest.raises(ValueError, match="only continue a series"):
        fit(sampler, causal_ordering=[3, ...])
    with pytest.raises(ValueError, match="only continue a series"):
        AsymmetricShapleySelector(model, sampler=sampler).fit(X, model(X))


@pytest.mark.parametrize("name", ["vae", "autoregressive", "sequence"])
def test_a_wrapper_draws_whole_paths_if_it_can_and_gives_the_same_values_if_not(name):
    # A mixture would deal out its noise differently along a path, so it could not be compared.
    ordering = "sequential" if name == "sequence" else [0, ...]
    settings = {"causal_ordering": ordering, "algorithm": "permutation", "max_evals": 200}
    by_path = fit(PathWrapper(name), **settings)
    inner = by_path.sampler_.inner
    by_step = Wrapper(name)
    by_step.inner, by_step.n_noise_ = inner, inner.n_noise_

    expected = fit(inner, **settings).transform(X[:3])
    assert_allclose(by_path.transform(X[:3]), expected, atol=1e-9)
    assert by_path.sampler_.longest_path == 3
    assert_allclose(fit(by_step, **settings).transform(X[:3]), expected, atol=1e-9)


class Nosy(Wrapper):
    """Keeps what it is shown in hidden cells, in a list that its copies share."""

    def __init__(self, name):
        super().__init__(name)
        shown = []
        self.shown, self.keep = shown, lambda cells: shown.append(cells)

    def sample(self, X, known, noise):
        self.keep(X[~known])
        return super().sample(X, known, noise)


class NosyOnPaths(Nosy):
    def sample_path(self, X, steps, n_steps, noise):
        hidden = X[steps >= n_steps]
        self.keep(np.where(hidden == 0, np.nan, hidden))  # a path has zeros in their place
        return self.inner.sample_path(X, steps, n_steps, noise)


def explainer(sampler, X, y=None, **settings):
    settings = {"max_evals": 200, "random_state": 0} | settings
    return AsymmetricShapleyExplainer(person_score, sampler=sampler, **settings).fit(X, y)


def refit(sampler, X, y):
    """A sampler that arrives fitted is checked against the new rows."""
    return explainer(explainer(sampler, X).sampler_, X)


LAYERS = ["member", ...]
ENTRY_POINTS = {
    "fit with y": explainer,
    "fit a surrogate": lambda s, X, y: explainer(s, X, surrogate=200),
    "fit with a fitted sampler": refit,
    "exact": lambda s, X, y: explainer(s, X, algorithm="exact").transform(X[:3]),
    "permutation": lambda s, X, y: explainer(s, X, algorithm="permutation").transform(X[:3]),
    "explain": lambda s, X, y: explainer(s, X, causal_ordering=LAYERS).explain(X[:3]),
    "explain_global": lambda s, X, y: explainer(s, X).explain_global(X[:9], y[:9]),
    "a loss": lambda s, X, y: explainer(s, X).explain_global(X[:9], y[:9], loss="log_loss"),
    "coalition_value": lambda s, X, y: explainer(s, X).coalition_value(X[:3], ["city"]),
    "explain_paths": lambda s, X, y: explainer(s, X, causal_ordering=LAYERS).explain_paths(X[:2]),
    "explain_gap": lambda s, X, y: skasv.explain_gap(
        person_score, X, X[::2], sampler=s, random_state=0
    ),
    "diagnose": lambda s, X, y: explainer(s, X, causal_ordering=LAYERS).diagnose(X[:5]),
    "subset_accuracy": lambda s, X, y: explainer(s, X).subset_accuracy(X[:9], y[:9], ["city"]),
    "score": lambda s, X, y: explainer(s, X).score(X[:9]),
    "causal values": lambda s, X, y: explainer(
        s, X, causal_ordering=LAYERS, confounding=True
    ).transform(X[:3]),
    "selector": lambda s, X, y: AsymmetricShapleySelector(
        person_score, sampler=s, random_state=0
    ).fit(X, y),
    "fairness": lambda s, X, y: skasv.unresolved_discrimination(
        person_score, X, y, sensitive="member", resolving="city", sampler=s, random_state=0
    ),
}


def assert_saw_nothing(sampler):
    shown = np.concatenate(sampler.shown)
    assert len(shown) > 0
    assert np.isnan(shown).all()


@pytest.mark.parametrize(
    ("entry_point", "spy"),
    [(name, NosyOnPaths) for name in ENTRY_POINTS] + [("explain", Nosy), ("causal values", Nosy)],
)
def test_no_entry_point_shows_a_sampler_a_hidden_cell(entry_point, spy):
    sampler = spy("gaussian")
    ENTRY_POINTS[entry_point](sampler, *people())
    assert_saw_nothing(sampler)


def test_the_regression_shows_a_marginal_sampler_no_hidden_cell():
    wide = np.random.default_rng(0).normal(size=(10, 12))
    sampler = Nosy("marginal")
    fitted = AsymmetricShapleyExplainer(lambda X: np.tanh(X.sum(axis=1)), sampler=sampler).fit(wide)
    fitted.transform(wide[:2])
    assert fitted.algorithm_ == "regression"
    assert_saw_nothing(sampler)
