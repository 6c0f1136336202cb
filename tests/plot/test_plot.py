import html
import importlib
import io
import pickle
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from spies import explainer

from skasv import Explanation, GlobalExplanation, plot, unresolved_discrimination

AWKWARD = ["$5 to $10", "<b>&amp;", "_hidden", r"a\$b\n", '"it\'s"', r"$\oops{$"]
VALUES = [[0.1, -0.4, 0.2, 0.05], [0.3, 0.2, -0.4, -0.01]]


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def local(values=VALUES, names="abcd", cells=None, targets=None):
    values = np.array(values, dtype=float)
    return Explanation(
        values=values,
        std_errors=np.full(values.shape, 0.01),
        base_values=np.full(values.sum(axis=1).shape, 0.5),
        predictions=0.5 + values.sum(axis=1),
        feature_names=list(names),
        data=None,
        feature_values=values if cells is None else np.array(cells, dtype=object),
        targets=None if targets is None else np.array(targets),
    )


def one_feature(cells):
    return local(np.arange(len(cells))[:, None], "a", [[cell] for cell in cells])


def overall(values=(0.1, -0.3, 0.2, 0.05), names="abcd", measure="accuracy"):
    values = np.array(values)
    return GlobalExplanation(values, abs(values) / 10, list(names), 0, values.sum(), measure)


def texts(artists):
    return [artist.get_text() for artist in artists]


def bars(ax):
    return [group for group in ax.containers if isinstance(group, BarContainer)]


def error_bars(ax):
    groups = [group for group in ax.containers if isinstance(group, ErrorbarContainer)]
    return [np.array(group.lines[2][0].get_segments())[:, :, 0] for group in groups]


def points(ax, i=0):
    return np.asarray(ax.collections[i].get_offsets())


def rendered(ax):
    """The strings in the saved picture, once matplotlib has made new ticks."""
    ax.figure.set_layout_engine("none")  # which would take most of the time
    ax.figure.draw_without_rendering()
    ax.xaxis.reset_ticks()
    ax.yaxis.reset_ticks()
    picture = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture, format="svg")
    return {node.text for node in ElementTree.fromstring(picture.getvalue()).findall(".//{*}text")}


def test_bar_sorts_by_size_and_sums_the_rest_without_an_error_bar():
    ax = plot.bar(overall(), max_features=2)
    assert texts(ax.get_yticklabels()) == ["b", "c", "2 other features"]
    assert_allclose(bars(ax)[0].datavalues, [-0.3, 0.2, 0.15])
    assert_allclose(error_bars(ax)[0], [[-0.33, -0.27], [0.18, 0.22]])
    assert ax.yaxis_inverted()
    assert ax.get_legend() is None


def test_bar_aligns_results_by_name():
    ax = plot.bar({"one": overall([0.3, 0.2], "ab"), "two": overall([0.1, 0.25], "ca")})
    assert texts(ax.get_yticklabels()) == ["a", "b", "c"]
    assert texts(ax.get_legend().get_texts()) == ["one", "two"]
    one, two = ([(bar.get_width(), bar.get_center()[1]) for bar in group] for group in bars(ax))
    assert_allclose(one, [(0.3, -0.19), (0.2, 0.81)])
    assert_allclose(two, [(0.25, 0.19), (0.1, 2.19)])


def test_bar_of_rows_shows_the_mean_size_and_its_standard_error():
    ax = plot.bar(local([[1], [-3]], "a"))
    assert_allclose(bars(ax)[0].datavalues, [2])
    assert_allclose(error_bars(ax)[0], [[1, 3]])
    assert_allclose(error_bars(plot.bar(local([[-3]], "a")))[0], [[2.99, 3.01]])


def test_the_error_bar_of_a_size_stops_at_zero():
    rough = replace(local([[-3]], "a"), uncertainty=np.array([[5.0]]))
    assert_allclose(error_bars(plot.bar(rough))[0], [[0, 8]])


def test_unknown_and_zero_errors_are_not_drawn():
    result, explanation = overall(), local()
    result.std_errors[:] = explanation.std_errors[:] = [np.nan, 0, np.nan, 0]
    assert not error_bars(plot.bar(result))
    assert not any("±" in text for text in texts(plot.waterfall(explanation).texts))


def test_waterfall_leads_from_the_base_value_to_the_prediction():
    explanation = local(cells=[[0] * 4, [41.0, "x", pd.NA, 1]], targets=["no", "yes"])
    ax = plot.waterfall(explanation, 1, max_features=2)
    assert texts(ax.get_yticklabels()) == ["c = missing", "a = 41", "2 other features"]
    spans = [(bar.get_x(), bar.get_width()) for bar in ax.patches]
    assert_allclose(spans, [(0.5, -0.4), (0.1, 0.3), (0.4, 0.19)])
    assert {"-0.400 ± 0.010", "+0.190", "prediction: 0.590"} <= set(texts(ax.texts))
    assert ax.get_xlabel() == "Model output (class yes)"


def test_beeswarm_draws_every_row_and_colours_by_rank():
    values = np.random.default_rng(0).normal(size=(4, 4)) * [1000, 100, 1, 1]
    cells = [[5, "x", 0, 0], [np.inf, "y", 0, 0], [None, "x", 0, 0], [1, "z", 0, 0]]
    ax = plot.beeswarm(local(values, cells=cells), max_features=2)
    assert texts(ax.get_yticklabels()) == ["a", "b", "2 other features"]
    for i, expected in enumerate([values[:, 0], values[:, 1], values[:, 2:].sum(axis=1)]):
        assert_allclose(points(ax, i)[:, 0], expected)
        assert np.all(np.abs(points(ax, i)[:, 1] - i) <= 0.4)
    assert_array_equal(ax.collections[0].get_array().filled(np.nan), [0.5, 1, np.nan, 0])


def test_beeswarm_colours_several_levels_by_their_mean_value_and_names_them():
    ax = plot.beeswarm(one_feature(["rent", "own", "rent", None, "family"]))  # values 0 to 4
    assert_array_equal(ax.collections[0].get_array().filled(np.nan), [0.5, 0, 0.5, np.nan, 1])
    assert texts(ax.texts) == ["Blue to red: a = own, rent, family. Grey: missing."]


def test_beeswarm_colours_two_levels_and_says_which_is_red():
    ax = plot.beeswarm(one_feature(["woman", "man", None, "woman"]))
    assert_array_equal(ax.collections[0].get_array().filled(np.nan), [1, 0, np.nan, 1])
    assert texts(ax.texts) == ["Blue to red: a = man, woman. Grey: missing."]


def test_dependence_finds_features_by_name_or_position():
    for feature in ["b", 1]:
        ax = plot.dependence(local(cells=[[0, 7, 1, 0], [0, 9, 2, 0]]), feature, color="c")
        assert_allclose(points(ax), [[7, -0.4], [9, 0.2]])
        assert_array_equal(ax.collections[0].get_array(), [1, 2])
        assert ax.get_xlabel() == "b"


def test_dependence_takes_an_integer_for_a_name_where_the_columns_have_such_names():
    explanation = replace(local(names="3210"), data=pd.DataFrame(VALUES, columns=[3, 2, 1, 0]))
    assert_allclose(points(plot.dependence(explanation, 2))[:, 1], explanation.values[:, 1])


def test_dependence_gives_missing_and_infinite_values_their_own_places():
    ax = plot.dependence(one_feature([-np.inf, 0, 10, np.inf, pd.NA]), "a")
    x = points(ax)[:, 0]
    assert np.all(np.diff([ax.get_xlim()[0], *x, ax.get_xlim()[1]]) > 0)
    assert texts(ax.get_xticklabels(minor=True)) == ["-inf", "inf", "missing"]
    assert_allclose(ax.get_xticks(minor=True), x[[0, 3, 4]])
    assert all(0 <= tick <= 10 for tick in ax.get_xticks())


def test_dependence_on_categories():
    ax = plot.dependence(one_feature(["y", None, "x", 3, "y"]), "a")
    labels = np.array(texts(ax.get_xticklabels()))
    assert list(labels[points(ax)[:, 0].round().astype(int)]) == ["y", "missing", "x", "3", "y"]


@pytest.mark.parametrize("declared", ["by dtype", "by parameter"])
def test_numbers_that_are_codes_are_drawn_as_categories(declared):
    X = pd.DataFrame({"postcode": [90210, 501, 10001, 502] * 5, "rent": np.arange(20.0)})
    settings = {"categorical_features": ["postcode"]}
    if declared == "by dtype":
        X, settings = X.astype({"postcode": "category"}), {}
    fitted = explainer(lambda X: X["rent"] + (X["postcode"] == 501), sampler="marginal", **settings)
    explanation = fitted.fit(X).explain(X[:8])
    ax = plot.dependence(explanation, "postcode")
    assert texts(ax.get_xticklabels()) == ["501", "502", "10001", "90210"]
    ax = plot.dependence(explanation, "rent", color="postcode")
    assert texts(ax.get_legend().get_texts()) == ["501", "502", "10001", "90210"]


def test_dependence_merges_rare_categories():
    ax = plot.dependence(one_feature([f"id{i}" for i in range(100)] + ["z"] * 3), "a", color="a")
    assert texts(ax.get_xticklabels())[-2:] == ["z", "82 other values"]
    assert texts(ax.get_legend().get_texts())[-2:] == ["z", "95 other values"]
    assert len(points(ax)) == 103


def test_dependence_on_dates_keeps_local_time():
    days = pd.to_datetime(["2020-01-01", "2023-01-01"])
    ax = plot.dependence(one_feature([*days.tz_localize("Asia/Tokyo"), pd.NaT]), "a")
    assert_allclose(points(ax)[:2, 0], mpl.dates.date2num(days.to_numpy()), rtol=1e-12)
    assert {"2021", "missing"} <= rendered(ax)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("cell", [None, 3.0, np.inf, True, pd.Timestamp(0), pd.Timedelta(days=1)])
def test_one_row_with_a_zero_value_can_be_drawn(cell):
    explanation = one_feature([cell])
    axes = [plot.waterfall(explanation), plot.beeswarm(explanation)]
    for ax in [*axes, plot.dependence(explanation, 0, color=0)]:
        ax.figure.set_layout_engine("none")
        ax.figure.draw_without_rendering()
        assert ax.get_xlim()[0] < ax.get_xlim()[1]


def test_cumulative_sums_in_feature_order():
    ax = plot.cumulative(overall(), reference={1: 0.11, 4: 0.04})
    assert_allclose(ax.lines[0].get_xydata(), list(enumerate([0, 0.1, -0.2, 0, 0.05])), atol=1e-12)
    assert_allclose(points(ax), [[1, 0.11], [4, 0.04]])
    assert texts(ax.get_xticklabels()) == ["none", *"abcd"]
    assert texts(ax.get_legend().get_texts()) == ["Cumulative ASV", "Retrained models"]


def test_cumulative_names_every_feature_that_it_has_room_for_and_the_largest_first():
    names = [f"t{i}" for i in range(178)]
    assert set(names[:30]) <= rendered(plot.cumulative(overall(np.ones(30), names[:30])))
    result = overall(1 + 9 * np.isin(np.arange(178), [6, 101]), names)
    ax = plot.cumulative([result, result])
    assert [line.get_ydata()[-1] for line in ax.lines] == [196, 196]
    named = dict(zip(texts(ax.get_xticklabels()), ax.get_xticks(), strict=True))
    assert named["t6"] == 7 and named["t101"] == 102 and len(named) < 45


def test_text_appears_as_typed():
    money = AWKWARD[0]
    cells = [[value] * 6 for value in AWKWARD]
    explanation = local(np.eye(6), AWKWARD, cells, targets=[money] * 6)
    result = overall(np.ones(6), AWKWARD, measure=money)
    labelled = dict.fromkeys(AWKWARD, overall())
    for ax in [
        plot.bar(result),
        plot.bar(labelled),
        plot.cumulative(result),
        plot.cumulative(labelled),
        plot.beeswarm(explanation),
        plot.dependence(explanation, money),
    ]:
        assert set(AWKWARD) <= rendered(ax)
    assert f"Global ASV ({money})" in rendered(plot.bar(result))
    assert {f"{name} = {money}" for name in AWKWARD} <= rendered(plot.waterfall(explanation))

    shaded = local(np.eye(6)[:, :2], [money, AWKWARD[-1]], list(enumerate(AWKWARD)), [money] * 6)
    expected = {*AWKWARD, f"ASV of {money} (class {money})"}
    assert expected <= rendered(plot.dependence(shaded, 0, color=1))
    assert money in rendered(plot.dependence(shaded, 1, color=0))
    with mpl.rc_context({"text.parse_math": False}):
        assert set(AWKWARD) <= rendered(plot.bar(result))


def test_text_appears_as_typed_all_the_way_from_a_table():
    money, tag, *_ = AWKWARD
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 6)), columns=AWKWARD)
    X[money] = AWKWARD * 20
    y = X[tag] > 0

    def model(X):
        return 0.2 + 0.3 * (X[tag] > 0) + 0.3 * (X[money] == tag)

    fitted = explainer(model, max_evals=20).fit(X)
    explanation, result = fitted.explain(X[:6]), fitted.explain_global(X[:6], y[:6])
    report = unresolved_discrimination(
        model, X, y, sensitive=money, resolving=tag, sampler="gaussian", random_state=0
    )
    assert set(AWKWARD) <= rendered(plot.bar(result))
    assert set(AWKWARD) <= rendered(plot.dependence(explanation, money))
    assert f"{money} = {tag}" in rendered(plot.waterfall(explanation, 1))
    for shown in (explanation, result, report):
        page = shown._repr_html_()
        assert "<b>" not in page
        assert all(name in repr(shown) and html.escape(name) in page for name in AWKWARD)


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: plot.bar(overall(), ax=ax),
        lambda ax: plot.waterfall(local(), ax=ax),
        lambda ax: plot.beeswarm(local(), ax=ax),
        lambda ax: plot.dependence(local(), "a", color="b", ax=ax),
        lambda ax: plot.cumulative(overall(), ax=ax),
    ],
)
def test_plots_use_the_given_axes_and_leave_global_state_alone(draw):
    def state():
        return dict(mpl.rcParams), pickle.dumps(np.random.get_state()), plt.get_fignums()  # noqa: NPY002

    before, ax = state(), Figure().subplots()
    assert draw(ax) is ax
    assert ax.has_data()
    assert state() == before


def three_classes():
    values = np.arange(1.0, 13).reshape(2, 2, 3) * [1, -1, 1]
    return local(values, "ab", cells=[[0, 5], [1, 6]], targets=["x", "y", "z"])


def test_bar_draws_several_classes_side_by_side():
    ax = plot.bar(three_classes())
    assert texts(ax.get_legend().get_texts()) == ["class x", "class y", "class z"]
    assert_allclose([group.datavalues for group in bars(ax)], [[7, 4], [8, 5], [9, 6]])
    ax = plot.bar({"all": three_classes(), "one": three_classes().for_target("y")})
    assert texts(ax.get_legend().get_texts())[2:] == ["all, class z", "one"]


def test_other_plots_of_several_classes():
    ax = plot.waterfall(three_classes(), 1)
    assert ax.get_xlabel() == "Model output (class z)"
    assert [bar.get_width() for bar in ax.patches] == [12, 9]
    ax = plot.beeswarm(three_classes())
    assert texts(ax.get_yticklabels())[1::3] == ["b, class y", "a, class y"]
    assert_allclose(points(ax, 4)[:, 0], [-2, -8])
    ax = plot.dependence(three_classes(), "b")
    assert_allclose(points(ax), [[5, 4], [5, -5], [5, 6], [6, 10], [6, -11], [6, 12]])
    assert texts(ax.get_legend().get_texts()) == ["x", "y", "z"]


def test_plots_show_the_uncertainty_or_say_that_they_do_not():
    known = replace(local(), uncertainty=np.full((2, 4), 0.07))
    assert "-0.400 ± 0.070" in texts(plot.waterfall(known).texts)
    ax = plot.bar(replace(overall(), uncertainty=np.array([0.5, np.nan, 0.5, 0.5])), max_features=2)
    assert_allclose(error_bars(ax)[0], [[-0.33, -0.27], [-0.3, 0.7]])
    assert any(text.startswith("Some errors are std_errors") for text in rendered(ax))
    for draw in (plot.bar, plot.waterfall):
        assert any("sampling noise only" in text for text in rendered(draw(local())))
        assert not any("sampling noise only" in text for text in rendered(draw(known)))


def test_bar_does_not_count_noise_as_importance():
    noise = np.random.default_rng(0).normal(0, 0.01, (2000, 1))
    ax = plot.bar(local(noise, "a"))
    assert bars(ax)[0].datavalues[0] < 0.25 * np.abs(noise).mean()
    assert error_bars(ax)[0][0, 0] < 0.001


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_ordered_categories_keep_their_order(library):
    order, cells = ["low", "unused", "mid", "high"], ["high", "low", None, "mid"]
    data = pd.DataFrame({"a": pd.Categorical(cells, order, ordered=True)})
    if library != "pandas":
        package = pytest.importorskip(library)
        data = (
            package.table(data)
            if library == "pyarrow"
            else package.DataFrame({"a": package.Series(cells, dtype=package.Enum(order))})
        )
    explanation = replace(one_feature(cells), data=data)[:]
    ax = plot.dependence(explanation, "a", color="a")
    assert texts(ax.get_xticklabels()) == ["low", "mid", "high", "missing"]
    assert texts(ax.get_legend().get_texts()) == ["low", "mid", "high", "missing"]
    ranks = plot.beeswarm(explanation).collections[0].get_array().filled(np.nan)
    assert_array_equal(ranks, [1, 0, np.nan, 0.5])


@pytest.mark.parametrize("shrunk_later", [False, True])
@pytest.mark.parametrize("scale", [1, 1e-7, 1e8])
def test_waterfall_labels_stay_inside_the_axes(scale, shrunk_later):
    explanation = local(np.abs(VALUES) * scale, [f"{'long name ' * 8}{k}" for k in range(4)])
    ax = plot.waterfall(replace(explanation, base_values=np.zeros(2)))
    if shrunk_later:
        ax.figure.set_size_inches(8, 3)
    ax.figure.canvas.draw()
    for label in ax.texts[:-1]:
        box = label.get_window_extent()
        assert ax.bbox.x0 < box.x0 and box.x1 < ax.bbox.x1 - 2
        assert not any(box.overlaps(bar.get_window_extent()) for bar in ax.patches)


def test_waterfall_of_some_features_still_reaches_the_prediction():
    ax = plot.waterfall(local()[:, ["a", "c"]], max_features=1)
    assert texts(ax.get_yticklabels()) == ["c = 0.2", "3 other features"]
    assert_allclose([bar.get_width() for bar in ax.patches], [0.2, -0.25])


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.bar(np.ones(3)), TypeError, "explain_global; got ndarray"),
        (lambda: plot.bar([]), ValueError, "at least one result"),
        (lambda: plot.bar([local(), overall()]), TypeError, "once for each kind"),
        (lambda: plot.bar(overall(), max_features=0), ValueError, "positive integer"),
        (lambda: plot.beeswarm(overall()), TypeError, r"explain\(X\)"),
        (lambda: plot.beeswarm(local(np.ones((0, 4)))), ValueError, "at least one row"),
        (lambda: plot.waterfall(local(), 2), ValueError, "0 to 1"),
        (lambda: plot.waterfall(local(), order="layers"), ValueError, "'causal' or 'size'"),
        (lambda: plot.waterfall(local(), order="causal"), ValueError, "with layers"),
        (lambda: plot.dependence(local(), "bb"), ValueError, "nearest name is 'b'"),
        (lambda: plot.dependence(local(), "a", color=4), ValueError, "0 to 3"),
        (lambda: plot.dependence(three_classes(), 0, color=1), ValueError, "for_target"),
        (lambda: plot.cumulative(local()), TypeError, "explain_global"),
        (lambda: plot.cumulative([overall(), overall(names="dcba")]), ValueError, "order"),
        (lambda: plot.cumulative(overall(), reference={5: 0.1}), ValueError, "0 to 4"),
    ],
)
def test_wrong_input_is_refused_before_a_figure_opens(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert not plt.get_fignums()


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for name in [name for name in sys.modules if name.startswith("skasv.plot")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(ImportError, match=r"skasv\[plot\]"):
        importlib.import_module("skasv.plot")


def test_beeswarm_gives_no_colour_to_a_group_of_numbers_unless_it_is_one_hot():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["depth", "width"])
    X = X.assign(north=[0, 1] * 10, south=[1, 0] * 10, name=["Ng, A", "Oz, B"] * 10)
    groups = {"shape": ["depth", "width"], "zone": ["north", "south"]}
    fitted = explainer(lambda X: 9 * X.depth + X.north, "marginal", groups=groups).fit(X)
    ax = plot.beeswarm(fitted.explain(X))
    assert texts(ax.get_yticklabels()) == ["shape", "zone", "name"]
    assert [swarm.get_array().count() for swarm in ax.collections] == [0, 20, 20]
    key = " ".join(ax.texts[-1].get_text().split())
    assert "shape" not in key and key.endswith("Groups of numbers are grey.")


@pytest.mark.parametrize(
    ("settings", "noun"),
    [
        ({}, "Shapley value"),
        ({"causal_ordering": [0, ...], "direction": "symmetric"}, "Shapley value"),
        ({"causal_ordering": [0, ...]}, "ASV"),
    ],
)
def test_only_values_under_an_ordering_are_labelled_asymmetric(settings, noun):
    X = np.random.default_rng(0).normal(size=(20, 3))
    fitted = explainer(lambda X: X.prod(axis=1), "marginal", **settings).fit(X)
    result = fitted.explain(X)
    overall = fitted.explain_global(X, X.prod(axis=1))
    assert plot.beeswarm(result).get_xlabel() == noun
    assert plot.dependence(result, 0).get_ylabel() == f"{noun} of x0"
    assert plot.bar(result).get_xlabel() == f"Mean |{noun}|"
    assert plot.diagnosis(fitted.diagnose(X)).get_xlabel() == f"Mean |{noun}|"
    assert plot.bar(overall).get_xlabel().startswith(f"Global {noun} (")
    assert plot.cumulative(overall).get_ylabel().startswith(f"Cumulative {noun} (")
    assert noun in texts(plot.bounds(fitted.explain_bounds(X[:2])).get_legend().get_texts())
    ordered = replace(result, settings={"causal_ordering": "[0, 1]"})
    assert plot.bar([result, ordered]).get_xlabel() == "Mean |ASV|"
