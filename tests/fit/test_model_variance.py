"""Intervals hold the truth, for any sampler and for rows that belong together."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import config_context
from sklearn.pipeline import make_pipeline

from skasv import AsymmetricShapleyExplainer
from skasv.samplers import BlendedSampler, GaussianSampler, GraphSampler, get_sampler_tags


def fit(model, X, ordering="sequential", groups=None, **settings):
    settings = {"causal_ordering": ordering, "random_state": 0} | settings
    return AsymmetricShapleyExplainer(model, **settings).fit(X, groups=groups)


def last(X):
    return np.asarray(X)[:, -1].astype(float)


def rms(array):
    return np.sqrt(np.mean(np.square(array)))


def test_no_fit_of_two_flags_is_sure_of_a_wrong_value():
    """One split into halves that agreed by luck would give intervals that hold nothing."""
    covered = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        cause = rng.integers(2, size=800)
        X = np.column_stack([cause, rng.random(800) < 0.2 + 0.5 * cause])
        rows = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        low, high = fit(last, X, sampler="graph").explain(rows).interval(0.95)
        truth = rows[:, 1] - 0.2 - 0.5 * rows[:, 0]
        covered.append((low[:, 1] <= truth) & (truth <= high[:, 1]))
    assert np.mean(covered) >= 0.85


def test_the_stated_error_of_a_right_form_is_about_the_real_one():
    stated, real = [], []
    for seed in range(8):
        X = np.random.default_rng(seed).normal(size=(640, 6)).cumsum(axis=1)
        found = fit(last, X[40:], sampler="gaussian").explain(X[:40])
        truth = np.diff(X[:40], prepend=X[40:, -1].mean())
        stated.append(found.uncertainty), real.append(found.values - truth)
    assert 0.8 < rms(stated) / rms(real) < 1.65


def test_a_bias_that_all_halves_share_shows_on_held_out_rows():
    """No Gaussian can follow a parabola, however many rows it has."""
    cause, noise = np.random.default_rng(0).normal(size=(2, 2100))
    X = np.column_stack([cause, cause**2 + 0.5 * noise])
    explainer = fit(last, X[100:], sampler="gaussian")
    found = explainer.explain(X[:100])
    error = rms(found.values[:, 1] - 0.5 * noise[:100])
    assert error > 1 and 0.7 < rms(found.uncertainty[:, 1]) / error < 1.4
    assert explainer.diagnose(X[:100]).error_shares["form"] > 0.9


class Forwarding:
    """Passes on a sampler's methods and tags, but is of no class of ours."""

    def __init__(self, inner, **tags):
        self.inner, self.tags = inner, tags

    def __sampler_tags__(self):
        return replace(get_sampler_tags(self.inner), **self.tags)

    def fit(self, X, **hints):
        self.n_noise_ = self.inner.fit(X, **hints).n_noise_

    def sample(self, X, known, noise):
        return self.inner.sample(X, known, noise)


@pytest.fixture(scope="module")
def shops():
    """One shop in twelve is rare, and sells far more than the others."""
    rng = np.random.default_rng(0)
    shop = np.where(np.arange(600) < 12, 11, rng.integers(11, size=600))
    X = pd.DataFrame({"shop": pd.Categorical(shop), "staff": rng.normal(size=600)})
    return X.assign(sales=X.staff + 3 * (shop == 11) + rng.normal(size=600))


def test_a_wrapper_keeps_the_uncertainty_and_the_group_means(shops):
    blend = BlendedSampler(members={"gaussian": GaussianSampler()}, random_state=0)
    own, wrapped = (fit(last, shops, sampler=s, max_evals=400) for s in (blend, Forwarding(blend)))
    assert_allclose(*(e.coalition_value(shops[:20], ["shop"]) for e in (own, wrapped)))
    first, second = (rms(e.explain(shops[:20]).uncertainty) for e in (own, wrapped))
    assert 0.7 < first / second < 1.4


def test_a_sampler_that_cannot_be_fitted_again_says_what_is_left_out(shops):
    found = fit(last, shops, sampler=Forwarding(GaussianSampler(), refittable=False)).explain(
        shops[:3]
    )
    assert_allclose(found.uncertainty, found.std_errors)
    assert "leaves out the error of the sampler" in found.caveats[0]


def test_every_way_to_a_first_level_agrees_with_a_group_by(shops):
    def model(X):
        return expit(3 * (X.sales - 2))

    # One Gaussian cannot tell the rare shop from its neighbours.
    blend = BlendedSampler(members={"gaussian": GaussianSampler()})
    explainer, by_shop = (
        fit(model, shops, sampler=blend),
        model(shops).groupby(shops.shop, observed=True),
    )
    worths = explainer.coalition_value(shops, ["shop"])
    misses = (worths - by_shop.transform("mean")) / by_shop.transform("sem")
    assert np.abs(misses).max() < 2
    assert_allclose(
        explainer.transform(shops[:20])[:, 0] + explainer.expected_value_, worths[:20], atol=0.01
    )
    assert worths.min() >= 0 and worths.max() <= 1

    two = shops[["shop", "sales"]]
    explainer = fit(model, two, sampler=blend)
    squares = (explainer.coalition_value(two, ["shop"]) - model(two)) ** 2
    assert explainer.score(two) == pytest.approx(-squares.mean(), rel=0.03)


def test_a_corrected_level_leaves_no_credit_to_a_column_that_it_fixes(shops):
    X = shops.assign(staff=pd.Categorical(shops.shop.to_numpy(int) // 3))
    explainer = fit(last, X, sampler=BlendedSampler(members={"gaussian": GaussianSampler()}))
    assert_allclose(explainer.transform(X[:30])[:, 1], 0, atol=1e-9)


def test_a_mean_of_probabilities_is_one():
    X = np.random.default_rng(0).normal(size=(900, 3)).cumsum(axis=1)
    explainer = fit(lambda X: expit(4 * (X[:, 2] - 3)), X, max_evals=200)
    worths = np.array([explainer.coalition_value(X[:200], known) for known in ([0], [0, 1])])
    assert worths.min() >= 0 and worths.max() <= 1


def customers(n_customers, n_months, seed):
    """Trade and town are fixed for each customer, and tell nothing about their plan."""
    rng = np.random.default_rng(seed)
    sizes = {"trade": 15, "town": 12, "plan": 2}
    X = pd.DataFrame(
        {k: pd.Categorical(rng.integers(n, size=n_customers)) for k, n in sizes.items()}
    )
    return X.loc[X.index.repeat(n_months)].reset_index(drop=True)


@pytest.mark.parametrize("named", [False, True])
def test_months_of_one_customer_are_one_piece_of_evidence(named):
    X, customer = customers(150, 10, 0), np.arange(150).repeat(10)
    order = np.random.default_rng(0).permutation(1500) if named else np.arange(1500)
    explainer = fit(last, X.iloc[order], groups=customer[order] if named else None)
    assert (
        rms(explainer.transform(customers(40, 1, 1))[:, :2]) < 0.08
    )  # ten rows each would give 0.3


def test_groups_go_through_metadata_routing():
    X = customers(20, 10, 0).sample(frac=1, random_state=0)
    with config_context(enable_metadata_routing=True):
        step = AsymmetricShapleyExplainer(last, sampler="gaussian").set_fit_request(groups=True)
        with pytest.warns(UserWarning, match="worth about 20 "):
            make_pipeline(step).fit(X, groups=X.index // 10)


def test_a_pupils_own_columns_have_all_the_rows_behind_them():
    rng = np.random.default_rng(0)
    school, subject, effect = (
        rng.integers(30, size=2000),
        rng.integers(25, size=2000),
        rng.normal(size=25),
    )
    X = pd.DataFrame({"subject": pd.Categorical(subject), "funding": rng.normal(size=30)[school]})
    X["grade"] = effect[subject] + rng.normal(size=2000)
    found = fit(last, X, groups=school, sampler=GraphSampler()).coalition_value(
        X[:200], ["subject"]
    )
    assert rms(found - effect[subject[:200]]) < 0.2  # 80 rows a subject leave 0.11


@pytest.mark.parametrize("sampler", ["auto", "gaussian", "mixture", "graph"])
def test_a_saved_explainer_holds_no_training_row(sampler):
    X = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=1)
    saved = pickle.dumps(fit(last, X, sampler=sampler))
    assert not any(row.tobytes() in saved for row in X)
    assert not any(column[:4].tobytes() in saved for column in X.T.copy())
