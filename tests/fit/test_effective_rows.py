"""Repeated rows count once, and rows that agree by chance count each."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skasv._fit._repeats import effective_rows, find_units


@settings(max_examples=25)
@given(st.lists(st.integers(1, 9), min_size=6, max_size=30), st.sampled_from([1e-300, 1, 1e307]))
def test_repeats_and_the_scale_of_weights_add_nothing(copies, weight):
    rows = np.random.default_rng(0).normal(size=(len(copies), 30)).repeat(copies, axis=0)
    assert effective_rows(rows, np.full(len(rows), weight)) == pytest.approx(len(copies))


def test_uneven_weights_give_kishs_size():
    rng = np.random.default_rng(0)
    weights = rng.lognormal(size=200)
    expected = weights.sum() ** 2 / (weights**2).sum()
    assert effective_rows(rng.normal(size=(200, 3)), weights) == pytest.approx(expected)


def test_coin_flips_count_each_and_so_do_their_counts():
    flips = np.random.default_rng(0).integers(2, size=(500, 3)).astype(float)
    distinct, counts = np.unique(flips, axis=0, return_counts=True)
    assert effective_rows(flips, np.ones(500)) == pytest.approx(500)
    assert effective_rows(distinct, counts.astype(float)) == pytest.approx(500)


def test_one_common_row_does_not_hide_the_others():
    rows = np.random.default_rng(0).normal(size=(500, 20))
    rows[:200] = 0
    assert effective_rows(rows, np.ones(500)) == pytest.approx(301)


def test_units_follow_a_fixed_measurement_but_not_an_age_or_a_heap():
    rng = np.random.default_rng(0)
    age, spend = rng.integers(20, 70, 400), rng.normal(size=400).clip(0)
    assert len(set(find_units(np.column_stack([age / 10, spend]), np.zeros(2)))) > 380
    person = np.arange(400) // 4
    units = find_units(np.column_stack([rng.normal(size=100)[person], spend, age]), np.zeros(3))
    assert np.array_equal(units[:, None] == units, person[:, None] == person)
