"""The regression against refits by numpy, and the strata and terms that a table gets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skasv._statistics._basis import design, read_covariates, screened_terms
from skasv._statistics._clustered import Partition
from skasv._statistics._regression import Regression


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(0, 3), st.integers(1, 4))
def test_left_out_fits_equal_a_refit_without_the_group(seed, n_strata, n_terms, most_rows):
    rng = np.random.default_rng(seed)
    groups = np.arange(24).repeat(rng.integers(1, most_rows + 1, 24))
    strata, terms = groups % n_strata, rng.normal(size=(24, n_terms))[groups]
    target, dense = rng.normal(size=(len(groups), 1)), np.hstack([np.eye(n_strata)[strata], terms])
    own = groups == 0
    refit = dense[own] @ np.linalg.lstsq(dense[~own], target[~own])[0]
    found = Regression(strata, terms, Partition(groups)).left_out_fits(target)
    assert_allclose(found[own], refit, atol=1e-9)


def test_freedoms_are_those_of_the_hat_matrix():
    rng = np.random.default_rng(0)
    groups, strata = rng.permutation(np.arange(60) % 15), np.arange(60) % 4
    terms = rng.normal(size=(60, 5))
    dense = np.hstack([np.eye(4)[strata], terms])
    kept = np.eye(60) - dense @ np.linalg.pinv(dense)
    regression = Regression(strata, terms, Partition(groups))
    assert_allclose(regression.freedom, kept.diagonal())
    blocks = [kept[np.ix_(groups == k, groups == k)].sum() / 4 for k in groups]
    assert_allclose(regression.group_freedom, blocks)


def test_left_out_fits_know_nothing_of_a_groups_own_noise():
    rng = np.random.default_rng(0)
    groups = np.arange(100).repeat(6)
    terms = np.hstack([rng.normal(size=(100, 30))[groups], rng.normal(size=(600, 30))])
    noise = rng.normal(size=(100, 200))[groups] + rng.normal(size=(600, 200))
    strata = np.zeros(600, dtype=int)
    by_row = Regression(strata, terms, Partition(np.arange(600))).left_out_fits(noise)
    by_group = Regression(strata, terms, Partition(groups)).left_out_fits(noise)
    assert np.mean(by_row * noise) > 0.2
    assert abs(np.mean(by_group * noise)) < 0.02


@pytest.mark.parametrize(("months", "n_strata"), [(1, 100), (12, 1)])
def test_a_number_is_matched_exactly_only_if_it_recurs_in_other_groups(months, n_strata):
    income = np.random.default_rng(0).normal(size=100).repeat(12)
    columns = read_covariates(income[:, None], np.array([0]), np.arange(1200) // months)
    strata, terms = design(columns, 1200)
    assert strata.max() + 1 == n_strata
    assert terms.shape[1] <= 10


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(0, 8))
def test_screening_keeps_the_strongest_terms_and_names_their_columns(seed, most):
    rng = np.random.default_rng(seed)
    codes = rng.normal(size=(30, 6))
    target = rng.normal(size=30)

    def strength(terms):
        return np.abs(np.corrcoef(target, terms.T)[0, 1:])

    terms, columns = screened_terms(codes, np.zeros(6, dtype=int), strength, most)
    assert set(columns) == set(np.argsort(-strength(codes))[:most])
    assert_allclose(terms * np.abs(codes[:, columns]).max(axis=0), codes[:, columns])
