"""Rows that belong together are found, and rows that agree by chance or by sorting are not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skasv._statistics._groups import (
    check_row_groups,
    effective_rows,
    find_groups,
    split_groups,
)


def n_groups(columns, n_levels):
    return len(set(find_groups(np.column_stack(columns).astype(float), np.array(n_levels))))


@pytest.mark.parametrize("months", [2, 3, 12])
@pytest.mark.parametrize("declared", [True, False])
def test_a_sorted_panel_is_found_from_categories_alone(months, declared):
    rng = np.random.default_rng(months)
    fixed = [rng.integers(n, size=250).repeat(months) for n in (20, 10, 2)]
    month, spend = np.tile(np.arange(months), 250), rng.normal(size=250 * months)
    n_levels = [20 * declared, 10 * declared, 2 * declared, 0, 0]
    assert 245 <= n_groups([*fixed, month, spend], n_levels) <= 250


def test_a_panel_is_found_when_it_is_sorted_by_region_first():
    rng = np.random.default_rng(0)
    region, income = np.sort(rng.integers(5, size=200)), rng.normal(size=200)
    columns = [region.repeat(6), income.repeat(6), rng.normal(size=1200)]
    assert n_groups(columns, [5, 0, 0]) == 200


@settings(max_examples=30)
@given(st.permutations(range(5)), st.integers(0, 5), st.integers(0, 99))
def test_sorting_independent_rows_makes_no_groups(order, n_keys, seed):
    rng = np.random.default_rng(seed)
    city, age = rng.integers(90, size=2000), rng.integers(18, 90, size=2000)
    X = np.column_stack([city, city // 10, age, age // 10, rng.integers(2, size=2000)])
    X = np.column_stack([X, rng.normal(size=2000)])
    if n_keys:
        X = X[np.lexsort(X[:, list(order[:n_keys])].T)]
    assert n_groups(X.T, [90, 9, 0, 8, 2, 0]) == 2000


def test_sorting_by_a_label_that_is_not_in_the_table_makes_no_groups():
    rng = np.random.default_rng(0)
    label = np.sort(rng.integers(3, size=1500))
    nearly = np.where(rng.random(1500) < 0.97, label, rng.integers(3, size=1500))
    assert n_groups([nearly, label + rng.normal(size=1500)], [3, 0]) == 1500


def test_two_fixed_measurements_give_shuffled_rows_away():
    rng = np.random.default_rng(0)
    person = rng.permutation(np.arange(300).repeat(5))
    X = np.column_stack([rng.normal(size=(300, 2))[person], rng.normal(size=1500)])
    groups = find_groups(X, np.zeros(3, dtype=int))
    assert np.array_equal(groups[:, None] == groups, person[:, None] == person)


def test_a_stacked_table_counts_once_but_coin_flips_count_each():
    rng = np.random.default_rng(0)
    assert n_groups(np.tile(rng.normal(size=(6, 10)), 40), [0] * 6) == 10
    assert n_groups(rng.integers(2, size=(3, 500)), [2] * 3) == 500


def test_heaps_of_zeros_and_rounded_functions_are_no_groups():
    rng = np.random.default_rng(0)
    debt, credit = rng.lognormal(size=(2, 2000)) * (rng.random(2000) < 0.6)
    height = rng.normal(170, 10, 2000).round(1)
    assert n_groups([debt, credit, height, height / 2.54], [0] * 4) == 2000


def test_a_heap_beside_real_repeats_stays_apart():
    people = np.random.default_rng(0).lognormal(size=(300, 2)).repeat(5, axis=0)
    X = np.random.default_rng(1).permutation(np.vstack([people, np.zeros((498, 2))]))
    assert n_groups(X.T, [0, 0]) == 300 + 498


def test_evidence_is_counted_for_each_pair_of_columns():
    rng = np.random.default_rng(0)
    school = np.arange(60).repeat(50)
    shared = rng.normal(size=60)[school], rng.integers(4, size=60)[school]
    X = np.column_stack([*shared, rng.normal(size=3000), rng.integers(12, size=3000)])
    found = effective_rows(X, np.array([0, 4, 0, 12]), np.ones(3000), school)
    assert found[:2, :2] == pytest.approx(60)
    assert found[2:, 2:] == pytest.approx(3000, rel=0.02)


@given(st.sampled_from([1e-300, 1, 1e307]))
def test_uneven_weights_of_any_scale_give_kishs_size(scale):
    rng = np.random.default_rng(0)
    weights = rng.random(200)
    found = effective_rows(rng.normal(size=(200, 2)), np.zeros(2), scale * weights, np.arange(200))
    assert found == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


@given(st.lists(st.integers(0, 8), min_size=1, max_size=40), st.floats(0.05, 0.95))
def test_a_split_keeps_each_group_on_one_side(numbers, share):
    groups = np.array(numbers)
    train, held = split_groups(groups, share, 99, np.random.default_rng(0))
    assert len(train) and len(held) and {*train, *held} == set(range(len(groups)))
    assert len(set(numbers)) == 1 or not set(groups[train]) & set(groups[held])


def test_labels_of_any_type_become_groups_and_bad_ones_are_refused():
    assert check_row_groups(["b", "a", "b"], 3, "groups").tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="row_groups must hold one label for each of the 3 rows"):
        check_row_groups([1, 2], 3, "row_groups")
    with pytest.raises(ValueError, match="missing values in groups"):
        check_row_groups([1, None, 2], 3, "groups")


def test_a_few_long_blocks_are_no_people():
    rng = np.random.default_rng(0)
    faculty = (np.arange(8) % 2).repeat(50)
    assert n_groups([faculty, rng.normal(size=400), rng.integers(3, size=400)], [2, 0, 3]) == 400


def test_a_change_of_job_makes_no_new_person():
    rng = np.random.default_rng(0)
    fixed = [rng.integers(n, size=300).repeat(8) for n in (30, 12)]
    job = rng.integers(9, size=2400)[
        np.cumsum((rng.random(2400) < 0.3) | (np.arange(2400) % 8 == 0)) - 1
    ]
    assert 295 <= n_groups([*fixed, job], [30, 12, 9]) <= 300


def test_a_log_with_a_few_late_entries_is_no_panel():
    rng = np.random.default_rng(0)
    day = np.sort(rng.integers(1500, size=900))
    day[[9, 400, 700]] = 1499, 3, 650
    assert n_groups([day, day // 30 % 12, rng.normal(size=900)], [0, 0, 0]) == 900
