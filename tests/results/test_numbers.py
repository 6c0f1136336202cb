"""Numbers are rounded by their errors, and the line on errors says what they cover."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skasv import Explanation, GlobalExplanation
from skasv._results.display._numbers import format_estimates

SIZES = st.floats(1e-12, 1e12)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.123456, 0.0234, "+0.123 ± 0.023"),
        (-0.123456, 0.0996, "-0.12 ± 0.10"),
        (139.1488, 194.2048, "+140 ± 190"),
        (-0.0001, 0.0234, "0.000 ± 0.023"),
        (123456.7, 2345, "+123,500 ± 2,300"),
        (1.2341e-7, 2.34e-9, "+1.234e-07 ± 2.3e-09"),
        (0.123456, 0, "+0.1235"),
        (0.123456, 1e-17, "+0.1235"),
        (0.123456, np.nan, "+0.1235"),
        (123456.7, 0, "+123,457"),
        (-0.0, 0, "0"),
        (np.nan, np.nan, "unknown"),
    ],
)
def test_digits_follow_the_error(value, error, text):
    assert format_estimates([value], [error]) == [text]


@given(SIZES, st.floats(1e-5, 1e3), st.sampled_from([-1, 1]))
def test_rounding_moves_a_value_by_a_small_part_of_its_error(size, relative_error, sign):
    value, error = sign * size, size * relative_error
    (text,) = format_estimates([value], [error])
    shown, shown_error = (float(part.replace(",", "")) for part in text.split(" ± "))
    assert abs(shown - value) <= 0.051 * error
    assert abs(shown_error - error) <= 0.051 * error


def test_a_tiny_value_is_not_followed_past_the_fourth_digit_of_the_largest():
    assert format_estimates([0.25, 8.2e-6], [0.03, 9e-6]) == ["+0.250 ± 0.030", "0.0000 ± 0.0001"]


def test_a_sum_of_others_with_no_known_error_is_not_written_as_if_exact():
    assert format_estimates([0.12345, 0.54321], [0.2, np.nan]) == ["+0.12 ± 0.20", "+0.54"]


def one_row(values, uncertainty, base):
    values = np.array([values])
    return Explanation(
        values, 0 * values, np.array([base]), base + values.sum(axis=1), ["a", "b"], None, values,
        uncertainty=np.full(values.shape, uncertainty),
    )  # fmt: skip


def last_cells(result):
    return [line.split()[-1] for line in repr(result).splitlines()[2:]]


def test_an_exact_sum_can_be_followed_by_eye_and_has_no_word_on_errors():
    exact = one_row([0.25, 1e-17], 0.0, base=1000.5)
    assert last_cells(exact) == ["1,000.5000", "+0.2500", "0.0000", "1,000.7500"]
    assert "rror" not in exact._repr_html_()


def test_exact_ends_keep_their_whole_digits_beside_rough_values():
    assert last_cells(one_row([1234.0, 50.0], 800.0, base=-4965.2))[::3][:2] == ["-4,965", "-3,681"]


def test_every_error_says_that_it_takes_the_model_as_given():
    values = np.array([3.4626, 1.0])
    gap = GlobalExplanation(values, values / 1e4, ["a", "b"], 0, 4.4626, uncertainty=values / 1e4)
    for result in [gap, replace(gap, uncertainty=None), one_row(values, 0.1, 0.0)]:
        assert "take the model as given" in " ".join(repr(result).split())
        assert "take the model as given" in result._repr_html_()
