"""Figures at a journal's width, alone and in a grid."""

import pickle
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from skasv import Explanation, GlobalExplanation, PathExplanation, plot

NAMES = [
    *(
        f"Share of customers nearby who paid {n} days late in the year before they applied"
        for n in (30, 60)
    ),
    *(f"feature_number_{k}" for k in range(8)),
]


def make():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 10)) * 0.01 * 0.7 ** np.arange(10)
    cells = rng.lognormal(8, 1, values.shape).astype(object)
    cells[:3, 2], cells[:, 3] = None, rng.choice(["freelance", "part time", "fixed", "other"], 40)
    errors, total = np.full(values.shape, 0.0004), values.sum(axis=1)
    return Explanation(values, errors, 0 * total, total, NAMES, None, cells)


ROWS = make()
LAYERED = replace(ROWS, layer_of_feature=np.array([1, 0, 0, 2, 2, 2, 2, 2, 2, 2]))
OVERALL = GlobalExplanation(ROWS.values[0], ROWS.std_errors[0], NAMES, 0, 1, "log loss reduction")
TABLE = ROWS.values[:1, :, None] * np.eye(10)
PATHS = PathExplanation(TABLE, 0 * TABLE + 4e-4, ROWS[0], ROWS.values[:1], ROWS.std_errors[:1])
PLOTS = {
    "waterfall": lambda **k: plot.waterfall(ROWS, **k),
    "bar": lambda **k: plot.bar({"this year": ROWS[:20], "last year": ROWS[20:]}, **k),
    "beeswarm": lambda **k: plot.beeswarm(ROWS, **k),
    "paths": lambda **k: plot.paths(PATHS, **k),
    "dependence": lambda **k: plot.dependence(ROWS, 2, color=3, **k),
    "cumulative": lambda **k: plot.cumulative([OVERALL, OVERALL], **k),
}


def check_nothing_overlaps(figure):
    FigureCanvasAgg(figure).draw()
    boxes = []
    for ax in figure.axes:
        texts = [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
        for axis in (ax.xaxis, ax.yaxis):
            low, high = sorted(axis.get_view_interval())
            for minor in (False, True):
                ticks = zip(
                    axis.get_ticklocs(minor=minor), axis.get_ticklabels(minor), strict=False
                )
                # The box of slanted text is mostly empty.
                texts += [t for at, t in ticks if low <= at <= high and not t.get_rotation() % 90]
        boxes += [(t.get_text(), t.get_window_extent()) for t in texts if t.get_text()]
        if legend := ax.get_legend():
            boxes.append(("legend", legend.get_window_extent()))
            assert not legend.get_window_extent().overlaps(ax.bbox)
    for text, box in boxes:
        assert figure.bbox.padded(1).contains(*box.min), text
        assert figure.bbox.padded(1).contains(*box.max), text
    for (one, first), (other, second) in combinations(boxes, 2):
        assert not first.padded(-1).overlaps(second.padded(-1)), (one, other)


@pytest.mark.filterwarnings("error::UserWarning")
def test_nothing_overlaps_in_a_small_causal_waterfall():
    ax = plot.waterfall(LAYERED, ax=Figure((3.5, 3.2), layout="constrained").subplots())
    check_nothing_overlaps(ax.figure)


@pytest.mark.filterwarnings("error::UserWarning")
def test_nothing_overlaps_in_a_grid_of_titled_panels_of_three_and_a_half_inches():
    figure = Figure((7, 9.5), layout="constrained")
    for (name, draw), ax in zip(PLOTS.items(), figure.subplots(3, 2).flat, strict=True):
        draw(ax=ax).set_title(name)
    check_nothing_overlaps(figure)
    waterfall = figure.axes[0]
    for label in waterfall.texts:
        box = label.get_window_extent()
        assert not any(box.overlaps(bar.get_window_extent()) for bar in waterfall.patches), label


@pytest.mark.parametrize("width", [2.5, 3.5, 12])
def test_shortened_names_stay_distinct(width):
    ax = plot.bar(ROWS, ax=Figure((width, 2.5)).subplots())
    first, second = (label.get_text() for label in ax.get_yticklabels()[:2])
    assert "30" in first and "60" in second


@pytest.mark.parametrize("name", ["waterfall", "bar", "beeswarm", "paths"])
def test_the_footnote_can_be_left_out(name):
    shown, hidden = (PLOTS[name](ax=Figure().subplots(), footnote=flag) for flag in (True, False))
    assert len(shown.texts) == len(hidden.texts) + 1


def test_a_plot_can_still_be_changed_and_pickled():
    ax = PLOTS["waterfall"](ax=Figure().subplots())
    ax.set_xlim(-1, 1)
    FigureCanvasAgg(pickle.loads(pickle.dumps(ax.figure))).draw()
    FigureCanvasAgg(ax.figure).draw()
    assert ax.get_xlim() == (-1, 1)
    ax = PLOTS["bar"](ax=Figure().subplots())
    ax.get_legend().remove()
    assert ax.get_legend() is None
