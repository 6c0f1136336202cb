import dataclasses
import datetime
import html
import pickle
import subprocess
import sys
from decimal import Decimal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from spies import explainer, people, person_score

from skasv import Explanation, GlobalExplanation
from skasv._results.display._names import format_value, shorten_all
from skasv._results.rows._axis_values import read_cells

AWKWARD = ["$5 to $10", "<b>&amp;", "_hidden", r"a\$b\n", '"it\'s"']


def make_local(n_rows=12, names=("age", "job", "day", "married"), classes=None, **changes):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, len(names)) + (() if classes is None else (len(classes),)))
    base = rng.normal(size=values.sum(axis=1).shape)
    fields = {
        "values": values,
        "std_errors": np.abs(values) / 10,
        "base_values": base,
        "predictions": base + values.sum(axis=1),
        "feature_names": list(names),
        "data": None,
        "feature_values": rng.normal(size=(n_rows, len(names))),
        "targets": None if classes is None else np.array(classes),
    }
    return Explanation(**fields | changes)


def make_global(names=("a", "b")):
    values = np.arange(1.0, len(names) + 1) / 10
    return GlobalExplanation(values, values / 10, list(names), 0.5, 0.5 + values.sum())


def test_frame_keeps_the_index_and_owns_its_values():
    explanation = make_local(3, index=pd.Index(["x", "x", "y"]))
    frame = explanation.to_frame()
    assert len(explanation) == 3
    assert list(frame.index) == ["x", "x", "y"]
    assert list(frame.columns) == explanation.feature_names
    assert_array_equal(frame, explanation.values)
    assert not np.shares_memory(frame.to_numpy(), explanation.values)


def test_frame_has_one_block_per_class():
    explanation = make_local(names=["a", "b"], classes=["no", "yes"])
    frame = explanation.to_frame()
    assert list(frame.columns) == ["a_no", "b_no", "a_yes", "b_yes"]
    assert_array_equal(frame["a_yes"], explanation.values[:, 0, 1])


def test_global_frame():
    frame = make_global().to_frame()
    assert list(frame.index) == ["a", "b"]
    assert list(frame.columns) == ["value", "std_error"]
    assert_allclose(frame, [[0.1, 0.01], [0.2, 0.02]])


def test_for_target_picks_by_label_not_position():
    explanation = make_local(classes=[2, 0, 1])
    picked = explanation.for_target(0)
    assert_array_equal(picked.values, explanation.values[..., 1])
    assert_array_equal(picked.std_errors, explanation.std_errors[..., 1])
    assert_allclose(picked.base_values + picked.values.sum(axis=1), picked.predictions)
    assert_array_equal(picked.targets, np.zeros(12))
    assert picked.for_target(0) is picked


def test_for_target_refuses_what_was_not_explained():
    with pytest.raises(ValueError, match=r"Choose from \['no', 'yes'\]"):
        make_local(classes=["no", "yes"]).for_target(0)
    with pytest.raises(ValueError, match="target=1"):
        make_local(2, targets=np.array([0, 1])).for_target(1)
    with pytest.raises(ValueError, match="no classes"):
        make_local().for_target(1)


@pytest.mark.parametrize("result", [make_local(), make_global()], ids=["local", "global"])
def test_results_are_frozen_and_survive_pickling(result):
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.values = None
    copy = pickle.loads(pickle.dumps(result))
    assert_array_equal(copy.values, result.values)
    assert repr(copy) == repr(result)


@pytest.mark.parametrize(("method", "package"), [("to_frame", "pandas"), ("to_shap", "shap")])
def test_a_missing_package_is_named(monkeypatch, method, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        getattr(make_local(), method)()


def test_results_import_without_optional_packages():
    code = "import sys; sys.modules.update(matplotlib=None, pandas=None, shap=None)\n"
    subprocess.run([sys.executable, "-c", code + "import skasv"], check=True)


def test_repr_reads_as_a_sum():
    explanation = make_local(
        1,
        ["a", "b"],
        values=np.array([[0.25, -0.125]]),
        uncertainty=np.array([[0.02, 0]]),
        base_values=np.array([0.5]),
        predictions=np.array([0.625]),
        targets=np.array(["yes"]),
        index=pd.Index(["Ann"]),
    )
    assert repr(explanation).splitlines() == [
        "Explanation of 1 row and 2 features",
        "row                    Ann",
        "class                  yes",
        "base value           0.500",
        "a           +0.250 ± 0.020",
        "b                   -0.125",
        "prediction           0.625",
        "Errors are one standard error from the true value, and take the model as given.",
    ]


def test_repr_pairs_rows_with_classes():
    explanation = make_local(2, classes=["no", "yes"], index=pd.Index([7, 9]))
    lines = [line.split() for line in repr(explanation).splitlines()]
    assert lines[1:3] == [["row", "7", "7", "9", "9"], ["class", "no", "yes", "no", "yes"]]
    assert_allclose(np.array(lines[4][1::3], float), explanation.values[:, 0].ravel(), rtol=0.01)


def test_outputs_that_are_no_classes_are_not_called_so():
    explanation = make_local(2, classes=[0, 1], settings={"targets": "outputs"})
    assert repr(explanation).splitlines()[2].split() == ["output", "0", "1", "0", "1"]
    assert "class" not in repr(explanation)


def test_displays_are_bounded_and_account_for_every_feature():
    names = [f"{'long' * 100}{j}" for j in range(300)]
    for result in [make_local(200, names), make_local(9, names, range(9)), make_global(names)]:
        lines = repr(result).splitlines()
        assert len(lines) < 30
        assert max(map(len, lines)) <= 88
        assert "280 other features" in repr(result)
        assert len(result._repr_html_()) < 20_000
    assert "+3,934" in repr(make_global(names))  # The sum of 0.1, 0.2, ..., 28.
    assert "0 rows" in repr(make_local(0))


def test_names_are_kept_in_text_and_escaped_in_html():
    local = make_local(5, AWKWARD, targets=np.array(AWKWARD), index=pd.Index(AWKWARD))
    overall = dataclasses.replace(make_global(AWKWARD), measure="<b>")
    for result in [local, overall]:
        page = result._repr_html_()
        assert "<b>" not in page
        assert "mathjax_ignore" in page
        for name in AWKWARD:
            assert name in repr(result)
            assert f">{html.escape(name)}<" in page


def test_cells_are_written_as_a_user_would():
    cells = [1234567.0, 0.1 + 0.2, np.inf, True, pd.NA, pd.Timestamp("2020-01-02")]
    expected = ["1234567", "0.3", "inf", "True", "missing", "2020-01-02"]
    assert [format_value(cell) for cell in cells] == expected


@pytest.mark.parametrize(
    ("cells", "kind", "numbers"),
    [
        ([1, Decimal("2.5"), np.inf], "number", [1, 2.5, np.inf]),
        ([], "number", []),
        ([True, np.False_], "category", [1, 0]),
        (["b", 1, "a"], "category", [2, 0, 1]),
        ([datetime.date(1970, 1, 2), pd.Timestamp("1970-01-03 12:00+05:00")], "date", [1, 2.5]),
        ([pd.Timedelta(hours=6), np.timedelta64(2, "D")], "duration", [0.25, 2]),
    ],
)
def test_columns_are_read_past_every_kind_of_missing_value(cells, kind, numbers):
    column = read_cells(np.array([*cells, None, np.nan, pd.NA, pd.NaT], dtype=object))
    assert column.kind == kind
    assert_array_equal(column.numbers, [*numbers, *[np.nan] * 4])


@pytest.fixture
def shap():
    plt.switch_backend("Agg")
    state = np.random.get_state()  # noqa: NPY002 (shap's plots draw from the global state)
    yield pytest.importorskip("shap")
    np.random.set_state(state)  # noqa: NPY002
    plt.close("all")


def tick_labels(axis):
    return [label.get_text() for ax in plt.gcf().axes for label in getattr(ax, axis)()]


@pytest.mark.parametrize(("mixed", "classes"), [(False, None), (True, ["no", "yes"])])
def test_shap_draws_the_converted_explanation(shap, mixed, classes):
    rows = [
        [30, "clerk", pd.Timestamp("2020-01-02"), True],
        [pd.NA, "nurse", pd.NaT, False],
        [52.5, None, pd.Timestamp("2020-03-01"), True],
    ]
    changes = {"feature_values": np.array(rows * 4, dtype=object)} if mixed else {}
    explanation = make_local(classes=classes, **changes)
    converted = explanation.to_shap()
    if classes:
        assert list(converted.output_names) == classes
        converted, explanation = converted[:, :, 1], explanation.for_target("yes")
    assert_array_equal(converted.values, explanation.values)
    assert_array_equal(converted.base_values, explanation.base_values)

    for draw in [shap.plots.bar, shap.plots.beeswarm]:
        plt.figure()
        draw(converted, show=False)
        assert set(explanation.feature_names) <= set(tick_labels("get_yticklabels"))
    for draw in [shap.plots.bar, shap.plots.waterfall]:
        plt.figure()
        draw(converted[0], show=False)
        assert not mixed or any("clerk" in text for text in tick_labels("get_yticklabels"))
    for name in ["age", "day", "job"]:
        shap.plots.scatter(converted[:, name], color=converted[:, "married"], show=False)
    assert not mixed or {"clerk", "nurse", "missing"} <= set(tick_labels("get_xticklabels"))


def test_shap_draws_a_real_explanation_of_a_mixed_frame(shap):
    X, _ = people()
    converted = explainer(person_score, sampler="marginal").fit(X[:30]).explain(X[:12]).to_shap()
    assert_allclose(converted.base_values + converted.values.sum(axis=1), person_score(X[:12]))
    shap.plots.waterfall(converted[0], show=False)
    assert f"{X['city'].iloc[0]} = city" in tick_labels("get_yticklabels")
    plt.figure()
    shap.plots.beeswarm(converted, show=False)
    assert set(X.columns) <= set(tick_labels("get_yticklabels"))


@given(
    st.lists(st.text("ab \n", max_size=30).map(lambda t: f"{'x' * 9}{t}{'y' * 9}")),
    st.integers(8, 40),
)
def test_shortened_names_stay_distinct(names, width):
    on_one_line = {" ".join(name.splitlines()) for name in names}
    assert len(set(shorten_all(names, width))) >= len(on_one_line)


def test_names_that_differ_in_the_middle_print_their_difference():
    names = [f"number_of_payments_over_{n}_days_late_in_last_year" for n in (30, 60, 120)]
    lines = repr(make_local(1, names)).splitlines()[3:6]
    for line, days in zip(lines, ["_30_", "_60_", "_120_"], strict=True):
        assert days in line.split()[0] and len(line.split()[0]) <= 40
