"""Intervals hold the truth, for any sampler, and follow the evidence for each row."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skasv import AsymmetricShapleyExplainer, ReliabilityWarning
from skasv._fit._variance import count_rare_levels, scant_evidence_variance
from skasv._statistics._range import learn_range
from skasv.samplers import BlendedSampler, GaussianSampler, get_sampler_tags


def fit(model, X, ordering="sequential", groups=None, **settings):
    settings = {"causal_ordering": ordering, "random_state": 0} | settings
    return AsymmetricShapleyExplainer(model, **settings).fit(X, groups=groups)


def last(X):
    return np.asarray(X)[:, -1].astype(float)


def rms(array):
    return np.sqrt(np.mean(np.square(array)))


@pytest.mark.study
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


def test_a_bias_that_no_single_column_shows_is_found():
    first, second, noise = np.random.default_rng(0).normal(size=(3, 1300))
    X = np.column_stack([first, second, first * second + 0.5 * noise])
    found = fit(last, X[100:], sampler="gaussian").explain(X[:100])
    error = rms(found.values[:, 2] - 0.5 * noise[:100])
    assert error > 0.7 and 0.5 < rms(found.uncertainty[:, 2]) / error < 1.5


@pytest.mark.parametrize("mark", ["text", "integer", "missing"])
def test_a_level_of_eight_rows_is_less_sure_than_a_common_one(mark):
    """The rare level lowers the last column by 2.5, and is not the first in the ordering."""
    rng = np.random.default_rng(0)
    is_rare = np.arange(802) < 9  # the first and the last row are explained
    cells = {
        "text": np.where(is_rare, "heir", rng.choice(["owner", "tenant"], 802)),
        "integer": is_rare.astype(int),
        "missing": np.where(is_rare, np.nan, rng.random(802)),
    }
    X = pd.DataFrame({"age": rng.normal(size=802), "home": cells[mark]})
    X["debt"] = X.age - 2.5 * is_rare + rng.normal(size=802)
    explainer = fit(lambda X: X.debt, X[1:-1].sample(frac=1, random_state=0))
    found = explainer.explain(X.iloc[[0, -1]])
    rare, common = found.uncertainty[:, 1]
    assert abs(found.values[0, 1] + 2.5 * 0.99) < 3 * rare
    assert 3 * common < rare < 1.2  # eight rows give a mean to 0.35


@pytest.mark.parametrize(("is_cause", "share_of_orders"), [(True, 1.0), (False, 0.5)])
def test_a_rare_level_has_the_error_of_a_mean_where_it_comes_first(is_cause, share_of_orders):
    """Eight rows give the mean of a later column, whose variance is 1, to about a third."""
    codes = np.c_[np.arange(800) < 8, np.linspace(-2, 2, 800)]
    n_levels = np.array([2, 0])
    rare_levels = count_rare_levels(codes, n_levels, np.ones(800), np.arange(800))
    variance = scant_evidence_variance(
        {"size": np.array([[0.1], [1.0]]), "rare_levels": rare_levels},
        learn_range(codes, n_levels),
        codes[:1],
        of_column=np.arange(2),
        before=np.array([[False, is_cause], [False, False]]),
        values=np.array([[[3.0], [0.0]]]),
        outputs=np.zeros((1, 1), dtype=int),
    )
    assert_allclose(np.sqrt(variance), share_of_orders / np.sqrt(8), rtol=0.1)


@pytest.mark.parametrize("ordering", [None, "sequential"])
def test_the_most_extreme_applicant_gets_reasons(ordering):
    X = pd.DataFrame(np.random.default_rng(0).random((500, 3)), columns=["debt", "age", "rent"])
    explainer = fit(lambda X: X.debt + X.age - X.rent, X, ordering, sampler="gaussian")
    with pytest.warns(ReliabilityWarning, match="far outside"):
        found = explainer.explain(X[:5].assign(debt=4.0))
    assert (found.top(1).feature == "debt").sum() == 5


def test_a_zero_that_a_rule_gives_has_no_error_of_the_sampler(shops):
    X = shops.assign(staff=shops.shop.to_numpy(int) * 7 % 5)
    explainer = fit(last, X, sampler="gaussian")
    for uncertainty in (
        explainer.explain(X[-20:]).uncertainty.max(axis=0),
        explainer.explain_global(X, X.sales).uncertainty,
    ):
        assert uncertainty[1] < 1e-3 * uncertainty[0]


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


def test_a_mean_of_probabilities_is_one():
    X = np.random.default_rng(0).normal(size=(900, 3)).cumsum(axis=1)
    explainer = fit(lambda X: expit(4 * (X[:, 2] - 3)), X, max_evals=200)
    worths = np.array([explainer.coalition_value(X[:200], known) for known in ([0], [0, 1])])
    assert worths.min() >= 0 and worths.max() <= 1


@pytest.mark.parametrize("sampler", ["auto", "gaussian", "mixture", "graph"])
def test_a_saved_explainer_holds_no_training_row(sampler):
    X = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=1)
    saved = pickle.dumps(fit(last, X, sampler=sampler))
    assert not any(row.tobytes() in saved for row in X)
    assert not any(column[:4].tobytes() in saved for column in X.T.copy())


def test_a_flag_whose_effect_eight_rows_cannot_show_has_about_the_error_of_their_mean():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(700) < 8, rng.normal(size=700)])
    X[:8, 1] -= X[:8, 1].mean()  # so that the sampler finds no effect
    result = fit(last, X).explain(X[:1])
    assert_allclose(result.uncertainty[0, 0], 1 / np.sqrt(8), rtol=0.3)


def test_a_far_cell_leaves_the_errors_of_earlier_features_alone():
    X = np.random.default_rng(0).normal(size=(500, 2))
    explainer = fit(lambda X: X.sum(axis=1), X, sampler="gaussian")
    errors = explainer.explain(np.array([[1.0, 0.0], [1.0, 6.0]])).uncertainty[:, 0]
    assert_allclose(errors[1], errors[0], rtol=0.1)
