"""The heat map of paths, and the page that holds it."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from skasv import Explanation, PathExplanation, plot

TABLE = np.array([[1.0, 2, 0], [0, -4, 0], [0, 0.5, 0.25]])
NAMES = ["<b>age", "$pay$", "c"]


def make(values):
    values = np.array(values)
    asvs = values.sum(axis=2)
    total = asvs.sum(axis=1)
    explanation = Explanation(asvs, 0 * asvs, 0 * total, total, NAMES, None, asvs)
    errors = np.full(values.shape, 0.01)
    return PathExplanation(values, errors, explanation, values.sum(axis=1), 0 * asvs, 3 * errors)


def draw(*arguments, **options):
    ax = plot.paths(*arguments, ax=Figure().subplots(), **options)
    cells = {}
    for text in ax.texts[:-1]:
        cells.setdefault(text.xy[::-1], []).append(text.get_text())
    return ax.images[0].get_array(), cells


def test_one_row_has_its_errors_and_totals():
    image, cells = draw(make([-TABLE, TABLE]), 1)
    assert_allclose(image, TABLE)
    assert cells[0, 1] == ["+2.000", "± 0.030"]
    assert (cells[0, 3], cells[3, 1]) == (["+3.000"], ["-1.500"])


def test_several_rows_give_the_mean_size_or_the_signed_mean():
    paths = make([-TABLE, 3 * TABLE])
    assert_allclose(draw(paths)[0], 2 * np.abs(TABLE))
    assert_allclose(draw(paths, signed=True)[0], TABLE)


def test_small_features_share_a_line_and_a_column():
    image, cells = draw(make([TABLE]), max_features=1)
    assert_allclose(image, [[-4, 0], [2.5, 1.25]])
    assert cells[1, 0] == ["+2.500"]


def test_several_classes_show_the_highest_prediction():
    assert_allclose(draw(make([np.stack([TABLE, -TABLE], axis=2)]))[0], -TABLE)


def test_wrong_input_is_refused():
    with pytest.raises(TypeError, match="explain_paths"):
        plot.paths(make([TABLE]).explanation)
    with pytest.raises(ValueError, match="0 to 0"):
        plot.paths(make([TABLE]), 1)


def test_text_and_page_list_the_largest_paths():
    paths = make([TABLE])
    assert " ".join(repr(paths).splitlines()[3].split()) == "<b>age -> $pay$ +2.000 ± 0.030"
    page = paths.to_html()
    assert "&lt;b&gt;age -&gt; $pay$" in page and "<b>" not in page
    assert page.count("<img") == 1
