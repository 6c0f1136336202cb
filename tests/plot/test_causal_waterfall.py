"""The waterfall goes layer by layer, and its marks are what the model would expect."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from skasv import AsymmetricShapleyExplainer, Explanation, plot

PEOPLE = pd.DataFrame(product([0, 1, 3], repeat=4), columns=["debt", "age", "$pay$", "sex"])


def score(X):
    return X["age"] * X["debt"] + 2 * X["sex"] * X["$pay$"] ** 2


def explain(ordering):
    explainer = AsymmetricShapleyExplainer(score, causal_ordering=ordering, sampler="marginal")
    return explainer.fit(PEOPLE).explain(PEOPLE[-1:])


def draw(explanation, **options):
    ax = plot.waterfall(explanation, ax=Figure((7, 6)).subplots(), **options)
    marks = {text.get_text(): text.xy[0] for text in ax.texts if text.get_bbox_patch()}
    return ax, [label.get_text().split(" = ")[0] for label in ax.get_yticklabels()], marks


@pytest.mark.parametrize(
    "ordering",
    [[["age", "sex"], "$pay$", ...], {"age": ["$pay$"], "sex": ["$pay$"], "$pay$": ["debt"]}],
    ids=["layers", "graph"],
)
def test_each_mark_is_the_mean_output_of_the_people_who_match_so_far(ordering):
    _, names, marks = draw(explain(ordering))
    assert names == ["sex", "age", r"\$pay\$", "debt"]
    known = [[], ["age", "sex"], ["age", "sex", "$pay$"], list(PEOPLE)]
    expected = [score(PEOPLE[(PEOPLE[columns] == 3).all(axis=1)]).mean() for columns in known]
    assert_allclose(list(marks.values()), expected)
    assert list(marks) == [
        "base value, knowing nothing: 10.67",
        "knowing only age and sex: 24.00",
        r"knowing also \$pay\$: 58.00",
        "prediction, knowing everything: 63.00",
    ]


def test_without_layers_or_on_request_the_largest_come_first():
    by_size = draw(explain([["age", "sex"], "$pay$", ...]), order="size")
    for _, names, marks in [by_size, draw(explain(None)), draw(explain({"age": ["debt"]}))]:
        assert set(names[:2]) == {r"\$pay\$", "sex"}
        assert [text.split(":")[0] for text in marks] == ["base value", "prediction"]


def test_a_mark_between_rough_bars_is_rounded_like_them():
    values = np.array([[0.12345, -0.01111, 0.5]])
    explanation = Explanation(
        values, np.array([[0.1, 0.1, 0.001]]), np.zeros(1), values.sum(axis=1), list("abc"), None,
        values, layer_of_feature=np.arange(3),
    )  # fmt: skip
    numbers = [text.split(": ")[1] for text in draw(explanation)[2]]
    assert numbers == ["0.0000", "0.12", "0.1123", "0.6123"]


@settings(max_examples=15, deadline=None)
@given(st.lists(st.integers(0, 30), min_size=2, max_size=40), st.integers(1, 12))
def test_any_layers_fit_a_few_lines_and_are_marked_only_where_one_ends(labels, max_features):
    layers = np.unique(labels, return_inverse=True)[1]
    values = np.random.default_rng(len(layers)).normal(size=(1, len(layers)))
    names = [f"x{k}" for k in range(len(layers))]
    explanation = Explanation(
        values, 0 * values, np.zeros(1), values.sum(axis=1), names, None, values,
        layer_of_feature=layers,
    )  # fmt: skip
    ax, _, marks = draw(explanation, max_features=max_features)
    after_layers = np.append(0, np.bincount(layers, values[0]).cumsum())
    places = np.array(list(marks.values()))
    assert np.isclose(places[:, None], after_layers).any(axis=1).all()
    assert_allclose(places[[0, 1, -1]], after_layers[[0, 1, -1]], atol=1e-12)
    assert len(ax.patches) <= 1.5 * max_features + 2
