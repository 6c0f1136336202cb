"""A categorical feature that comes first gets its levels' true means, which a sampler may miss."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from skasv import AsymmetricShapleyExplainer
from skasv.samplers import BlendedSampler, GaussianSampler

# Sales are normal in every shop, with mean 0. Only their spread differs, which one Gaussian misses.
SPREAD = np.array([0.2, 0.2, 1.0, 1.0, 4.0, 4.0])
ROWS_PER_SHOP = 400
# The mean of Φ(s Z - 2) is Φ(-2 / √(1 + s²)).
TRUE_MEANS = ndtr(-2 / np.sqrt(1 + SPREAD**2))


def model(X):
    return ndtr(X.sales.to_numpy() - 2)


def shops(seed):
    shop = np.tile(np.arange(len(SPREAD)), ROWS_PER_SHOP)
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "sales": rng.normal(0, SPREAD[shop])})
    return X.iloc[np.r_[: len(SPREAD), rng.permutation(np.arange(len(SPREAD), len(X)))]]


def fit(X, sampler):
    settings = {"causal_ordering": "sequential", "surrogate": False, "random_state": 0}
    return AsymmetricShapleyExplainer(model, sampler=sampler, **settings).fit(X)


def gaussian_blend():
    """A blend is corrected by the group means, where a sampler that the user names is not."""
    return BlendedSampler(members={"gaussian": GaussianSampler()})


@pytest.fixture(scope="module")
def explainer():
    return fit(shops(0), gaussian_blend())


def test_every_way_to_a_first_level_gives_its_true_mean(explainer):
    one_of_each = shops(1)[: len(SPREAD)]
    allowed = 4 * np.sqrt(TRUE_MEANS * (1 - TRUE_MEANS) / ROWS_PER_SHOP)  # bounds 4 standard errors
    assert (np.abs(explainer.coalition_value(one_of_each, ["shop"]) - TRUE_MEANS) < allowed).all()
    first_step = explainer.transform(one_of_each)[:, 0] + explainer.expected_value_
    assert (np.abs(first_step - TRUE_MEANS) < allowed).all()

    uncorrected = fit(shops(0), "gaussian").coalition_value(one_of_each, ["shop"])
    assert (np.abs(uncorrected - TRUE_MEANS) > allowed).any()


def test_the_score_on_new_rows_is_that_of_the_true_means(explainer):
    X = shops(1)
    squared_errors = (TRUE_MEANS[X.shop.to_numpy(int)] - model(X)) ** 2
    assert explainer.score(X) == pytest.approx(-squared_errors.mean(), rel=0.05)


def test_a_corrected_level_leaves_no_credit_to_a_column_that_it_fixes():
    X = shops(0)
    X.insert(1, "town", pd.Categorical(X.shop.to_numpy(int) % 2))
    assert_allclose(fit(X, gaussian_blend()).transform(X[:30])[:, 1], 0, atol=1e-9)
