"""Errors by cluster against the textbook's errors of a mean."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from skasv._statistics._clustered import Partition, cluster_squares, satterthwaite, student_factor


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(1, 5))
def test_equal_clusters_give_the_error_of_the_mean_of_their_means(seed, n_clusters, size):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n_clusters).repeat(size))
    values = rng.normal(size=n_clusters)[labels] + rng.normal(size=len(labels))
    squares = cluster_squares((values - values.mean()) / len(values), Partition(labels))
    means = [values[labels == label].mean() for label in range(n_clusters)]
    assert np.sqrt(squares.sum()) == pytest.approx(stats.sem(means))


def test_one_cluster_that_makes_up_the_variance_leaves_few_degrees_of_freedom():
    even = np.ones(100)
    assert satterthwaite(even) > 100
    assert satterthwaite(np.r_[1e6, even]) < 3


def test_students_factor_turns_a_normal_interval_into_a_t_interval():
    assert 1.959964 * student_factor(4) == pytest.approx(2.776445)
    assert student_factor(1e9) == pytest.approx(1)
