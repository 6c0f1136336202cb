"""The plots and pages of comparisons, bounds and interactions."""

import base64
import re
from functools import cache
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skasv import AsymmetricShapleyExplainer, plot

ODD = "<b>$x^$ & _y</b>"
NAMES = ["age", ODD, *(f"a rather long name of feature {k}" for k in range(4))]
PLOTS = ["comparison", "bounds", "interactions"]


@cache
def results(target=0):
    def model(X):
        a, b, *rest = X.to_numpy().T
        return np.c_[3 * a * b + sum(rest), 10 + a * rest[0]]

    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 6)), columns=NAMES)
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal", target=target).fit(X)
    orderings = {"_first": ["age", ...], ODD: [..., "age"]}
    return {
        "comparison": explainer.compare_orderings(X[:5], orderings),
        "bounds": explainer.explain_bounds(X[:5]),
        "interactions": explainer.explain_interactions(X[:5]),
    }


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    plt.close("all")


def drawn_order(ax):
    ax.figure.canvas.draw()
    return [NAMES.index(name) for name in ax.yaxis.get_major_formatter().names]


def test_a_comparison_draws_each_orderings_values_and_shades_what_changes():
    result = results()["comparison"]
    ax = plot.comparison(result, 2)
    order = drawn_order(ax)
    markers = [line for line in ax.lines if line.get_marker() in ("o", "s")]
    for line, own in zip(markers, result.explanations.values(), strict=True):
        assert_allclose(line.get_xdata(), own.values[2, order])
    shaded = {order[round(band.get_y() + band.get_height() / 2)] for band in ax.patches}
    assert shaded == {0, 1}
    assert ax.get_legend().get_texts()[0].get_text() == "_first"


def test_bounds_are_drawn_from_end_to_end():
    result = results()["bounds"]
    ax = plot.bounds(result, 1, max_features=3)
    order = drawn_order(ax)
    ends = [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in ax.patches]
    assert_allclose(ends, np.c_[result.low[1, order], result.high[1, order]], atol=1e-12)


def test_interactions_colour_the_pairs_alone_with_the_strongest_first():
    result = results()["interactions"]
    ax = plot.interactions(result, 3)
    assert set(drawn_order(ax)[:2]) == {0, 1}
    expected = np.zeros((6, 6))
    expected[1, 0] = result.values[3, 0, 1]
    assert_allclose(ax.images[0].get_array(), expected)


def test_of_several_outputs_the_highest_is_drawn():
    assert set(drawn_order(plot.interactions(results((0, 1))["interactions"]))[:2]) == {0, 2}


@pytest.mark.parametrize("row", [None, 0])
@pytest.mark.parametrize("name", PLOTS)
def test_all_text_stays_apart_and_inside_a_narrow_panel(name, row):
    figure, ax = plt.subplots(figsize=(3.5, 3.5), layout="constrained")
    assert getattr(plot, name)(results()[name], row, ax=ax) is ax
    figure.canvas.draw()
    texts = [*ax.texts, *ax.get_yticklabels(), ax.title, ax.xaxis.label, ax.get_legend()]
    boxes = [text.get_window_extent() for text in texts if text and text.get_window_extent().width]
    assert all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.padded(-1).overlaps(b.padded(-1)) for a, b in combinations(boxes, 2))
    assert ax.bbox.width > figure.bbox.width / 3


@pytest.mark.parametrize("name", PLOTS)
def test_a_page_has_its_plots_and_keeps_names_as_text(name):
    result = results((0, 1))[name][:2]
    page = result.to_html()
    pictures = re.findall(r'base64,([^"]+)"', page)
    assert len(pictures) == 4
    assert "&lt;b&gt;$x^$ &amp; _y" in base64.b64decode(pictures[0]).decode()
    for text in (page, result._repr_html_()):
        assert "&lt;b&gt;$x^$" in text and "<b>" not in text
    assert "0 rows" in repr(result[:0])


@pytest.mark.parametrize("name", PLOTS)
def test_a_wrong_result_or_row_is_refused(name):
    with pytest.raises(TypeError, match=r"needs the result of .*; got Explanation"):
        getattr(plot, name)(results()["bounds"].explanation)
    with pytest.raises(ValueError, match="from 0 to 4; got 5"):
        getattr(plot, name)(results()[name], 5)
