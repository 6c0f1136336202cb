"""Cells are judged on the scale of their own column, on both sides."""

import numpy as np
import pytest

from skasv._statistics._range import FAR, distance_outside, learn_range, outside_range


@pytest.mark.parametrize("kind", ["normal", "lognormal", "exponential", "uniform", "poisson"])
def test_ordinary_rows_are_seldom_unusual(kind):
    codes = getattr(np.random.default_rng(0), kind)(size=(3000, 40)).astype(float)
    seen = learn_range(codes[:1000], np.zeros(40))
    assert not distance_outside(seen, codes[:1000]).any()
    assert outside_range(seen, codes[1000:]).mean() < 3e-4


def test_a_skewed_column_is_judged_by_its_logarithm_on_both_sides():
    seen = learn_range(10 ** np.random.default_rng(0).normal(-3, 0.3, (1500, 1)), np.zeros(1))
    cells = np.array([[1e-3 / 300], [1e-3 / 5], [1e-3 * 5], [1e-3 * 300], [0], [-1]])
    assert outside_range(seen, cells).ravel().tolist() == [True, False, False, True, True, True]


def test_any_move_of_a_constant_column_is_far():
    seen = learn_range(np.full((100, 1), 100.0), np.zeros(1))
    distances = distance_outside(seen, np.array([[100], [99.9], [101]])).ravel()
    assert (distances > FAR).tolist() == [False, True, True]


def test_new_levels_and_newly_missing_cells_are_outside():
    training = np.array([[0, 1.0, np.nan], [1, 2.0, 3.0], [0, 3.0, np.inf]])
    seen = learn_range(training, np.array([2, 0, 0]))
    assert not outside_range(seen, training).any()
    assert outside_range(seen, np.array([[-1, np.nan, np.nan]])).tolist() == [[True, True, False]]


@pytest.mark.parametrize("code", [0, -999, 1e200])
def test_a_code_neither_widens_the_range_nor_lies_outside_it(code):
    cells = 10 ** np.random.default_rng(0).normal(3, 0.3, (1500, 1))
    cells[:100] = code
    rows = np.array([[code], [1000], [2], [1e6]])
    outside = outside_range(learn_range(cells, np.zeros(1)), rows)
    assert outside.ravel().tolist() == [False, False, True, True]
