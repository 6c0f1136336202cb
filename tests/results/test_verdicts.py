"""A comparison's verdicts read the same in print, in its frame and in its plot."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from skasv import Explanation, GlobalExplanation, OrderingComparison, plot

NAMES = ["steady", "doubtful", "moved"]
VALUES = {"one": np.array([3.0, 2.0, 1.0]), "two": np.array([3.0, 1.0, -0.5])}
PAIRED = np.array([[0.01, 2.0, 0.01]])
ERRORS = np.full(3, 0.1)


def of_rows():
    def explanation(values):
        values, errors = np.tile(values, (2, 1)), np.tile(ERRORS, (2, 1))
        total = values.sum(axis=1)
        return Explanation(
            values, 0 * errors, 0 * total, total, NAMES, None, values, None, None, errors
        )

    paired = np.tile(PAIRED, (2, 1, 1))
    return OrderingComparison({k: explanation(v) for k, v in VALUES.items()}, paired / 2, paired)


def of_global_values():
    explanations = {
        name: GlobalExplanation(
            values, ERRORS, NAMES, 0, 6, "gain", None, ERRORS, {}, [name, "Both."]
        )
        for name, values in VALUES.items()
    }
    return OrderingComparison(explanations, PAIRED / 2, PAIRED)


@pytest.mark.parametrize("result", [of_rows(), of_rows()[0], of_global_values()])
def test_a_verdict_reads_the_same_everywhere(result):
    verdicts = ["holds", "unclear", "does not hold"]
    frame = result.to_frame()
    assert list(frame["verdict"]) == verdicts
    assert list(frame["holds"]) == [True, False, False]
    for line, name, verdict in zip(repr(result).splitlines()[2:], NAMES, verdicts, strict=False):
        assert line.startswith(name) and line.endswith(f"  {verdict}")

    ax = plot.comparison(result, ax=Figure().subplots())
    legend = ax.get_legend()
    keys = zip(legend.legend_handles[2:], legend.get_texts()[2:], strict=True)
    verdict_of = {handle.get_facecolor(): text.get_text() for handle, text in keys}
    shaded = {round(band.get_y() + 0.45): verdict_of[band.get_facecolor()] for band in ax.patches}
    assert shaded == {1: "unclear", 2: "does not hold"}


def test_a_comparison_of_global_values_keeps_their_signs_and_has_no_rows():
    result = pickle.loads(pickle.dumps(of_global_values()))
    frame = result.to_frame()
    assert_allclose(frame["value_two"], VALUES["two"])
    assert list(frame["rank_two"]) == [1, 2, 3]
    difference = result.difference("two", "one")
    assert isinstance(difference, GlobalExplanation)
    assert difference.caveats[1:] == ["Both."]
    assert_allclose([difference.values, difference.uncertainty], [[0, -1, -1.5], PAIRED[0]])
    assert "Both.\nUnder 'one': one\nUnder 'two': two" in repr(result)
    assert result.to_html().count("<img") == 1
    with pytest.raises(TypeError, match="has no rows"):
        result[0]


@pytest.mark.parametrize("make", [of_rows, of_global_values])
@pytest.mark.parametrize(("noise", "verdict"), [(0.1, "does not hold"), (1.0, "unclear")])
def test_without_the_samplers_error_a_verdict_rests_on_the_paired_noise(make, noise, verdict):
    result = make()
    ones = np.ones_like(result.paired_std_errors)
    result = replace(result, paired_std_errors=noise * ones, paired_uncertainty=np.nan * ones)
    line = result.to_frame().loc["doubtful"]  # which moves from 2 to 1
    assert line["change"] == pytest.approx(max(1 - 1.96 * noise, 0) / 2, abs=1e-4)
    assert line["verdict"] == verdict


def test_rows_that_change_within_wide_errors_are_unclear_although_their_mean_size_stays():
    result = of_rows()
    one = result.explanations["one"]
    moved = replace(one, values=one.values + np.array([[0, 1, 0], [0, -1, 0]]))
    result = replace(result, explanations={"one": one, "two": moved})
    assert list(result.to_frame()["verdict"]) == ["holds", "unclear", "holds"]
