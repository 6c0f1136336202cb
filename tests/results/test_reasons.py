"""Reason codes and groups' means, on values whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from spies import explainer

from skasv import Explanation


def make(values, uncertainty, **changes):
    values = np.array(values, dtype=float)
    total, names = values.sum(axis=1), list("abcdefghijklmnopqrst"[: values.shape[1]])
    errors, cells = np.broadcast_to(uncertainty, values.shape), np.zeros(values.shape[:2])
    fields = {"uncertainty": errors, "std_errors": errors} | changes
    return Explanation(
        values, base_values=1 + 0 * total, predictions=1 + total, feature_names=names, data=None,
        feature_values=cells, **fields,
    )  # fmt: skip


def test_top_ranks_reasons_and_flags_those_too_close_to_call():
    whole = make([[1.0, -3.0, 0.9], [-0.1, -2.0, -1.0]], 0.1, index=pd.Index([7, 5]))
    top = whole.top(2)
    assert list(top.row) == [7, 7, 5, 5]
    assert list(top["rank"]) == [1, 2, 1, 2]
    assert list(top.feature) == list("babc")
    assert list(top.value) == [-3, 1, -2, -1]
    assert list(top.tied_with_next) == [False, True, False, False]
    assert not whole.top(9, level=0.1).tied_with_next.any()
    assert list(whole.top(by="positive").feature) == list("ac")
    assert list(whole.top(by="negative").feature) == list("bbc")
    assert list(replace(whole, uncertainty=None).top(2).feature) == list("babc")
    assert whole[[]].top().empty and len(whole[:, "b"].top()) == 2


def test_a_large_value_that_may_be_zero_gives_way_to_a_small_sure_one():
    assert list(make([[1.0, 0.1]], [0.8, 0.01]).top(1).feature) == ["b"]


def test_rounding_is_no_reason_and_equal_exact_values_tie():
    top = make([[0.2, 1e-21, 0.2, 0]], [0, 1e-23, 0, 0]).top(4)
    assert list(zip(top.feature, top.tied_with_next, strict=True)) == [("a", True), ("c", False)]


def test_reasons_with_unknown_errors_are_listed_with_a_warning():
    with pytest.warns(UserWarning, match="unknown errors"):
        top = make([[1.0, 2.0, 0.0]], np.nan).top()
    assert list(top.feature) == ["b", "a"] and top.tied_with_next[0]


def test_one_row_in_twenty_lists_a_feature_without_effect():
    truth = np.r_[9.0, 6, np.zeros(18)]
    top = make(truth + np.random.default_rng(0).normal(size=(4000, 20)), 1.0).top(4)
    assert 0.04 < top[top.feature > "b"].row.nunique() / 4000 < 0.06
    assert (top.feature <= "b").sum() > 0.995 * 8000


@pytest.mark.parametrize("n_features", [2, 3, 12])
def test_equal_values_whose_errors_sum_to_zero_are_told_apart_at_the_stated_rate(n_features):
    errors = np.random.default_rng(0).normal(size=(4000, n_features))
    errors -= errors.mean(axis=1, keepdims=True)
    top = make(np.r_[50, 50, np.zeros(n_features - 2)] + errors, errors.std()).top(1)
    assert 0.94 < top.tied_with_next.mean() < 0.96


@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
def test_columns_that_the_model_never_reads_are_hardly_ever_reasons(sampler):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 8)), columns=list("abcdefgh"))
    top = (
        explainer(lambda X: np.tanh(X.a + X.b), sampler, max_evals=2000)
        .fit(X)
        .explain(X[:20])
        .top(4)
    )
    assert (top.feature > "b").sum() <= (2 if sampler == "gaussian" else 0)
    assert (top.feature <= "b").sum() > 30


def test_wording_follows_the_feature_and_its_sign():
    whole = make([[3.0, -2, 1], [-3, 2, 1]], 0.1)
    wording = {"a": ("Short history", "Long history"), "b": "Debt {value}"}
    expected = ["Short history", "Debt {value}", "c", "Long history", "Debt {value}", "c"]
    assert list(whole.top(wording=wording).reason) == expected
    assert list(whole[0, "a"].top(wording=wording).reason) == ["Short history"]
    with pytest.raises(ValueError, match="nearest name is 'a'"):
        whole.top(wording={"aa": "Typo"})
    with pytest.raises(TypeError, match="pair of texts"):
        whole.top(wording={"a": 3})


def test_top_ranks_each_class_alone():
    values = np.random.default_rng(0).normal(size=(6, 3, 2))
    whole = make(values, 0.1, targets=np.array(["x", "y"]))
    top = whole.top(1).query("target == 'y'").reset_index(drop=True)
    pd.testing.assert_frame_equal(top, whole.for_target("y").top(1))


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 1.5}, {"by": "size"}, {"level": 95}])
def test_top_refuses_wrong_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        make([[1.0]], 0.1).top(**options)


def test_by_group_gives_means_and_welchs_interval():
    from scipy.stats import ttest_ind

    values = np.random.default_rng(0).normal(size=(12, 2)) * np.arange(1, 13)[:, None]
    frame = make(values, 0.0).by_group(["y"] * 4 + ["x"] * 7 + [None], reference="y", level=0.9)
    assert list(frame.rows) == [7, 7, 4, 4, 1, 1] and frame.group[4:].isna().all()
    assert_allclose(frame["mean"][:2], values[4:11].mean(axis=0))
    expected = ttest_ind(values[4:11], values[:4], equal_var=False).confidence_interval(0.9)
    assert_allclose(frame[["low", "high"]][:2].T, expected)
    assert (frame[["difference", "low", "high"]][2:4] == 0).all(axis=None)
    assert frame.low[4:].isna().all()


def test_by_group_keeps_the_error_that_rows_share():
    whole = make(np.arange(2000)[:, None] % 2, 0.05, std_errors=np.full((2000, 1), 0.03))
    whole = replace(whole, feature_values=whole.values)
    assert_allclose(whole.by_group("a").uncertainty, 0.04)
    assert_allclose(whole.by_group("a").high[1], 1 + 1.96 * 0.04 * 2**0.5, atol=1e-4)
    learned = replace(whole, settings={"values": "learned from 60,000 rows"})
    assert_allclose(learned.by_group("a").uncertainty, 0.05)


def test_by_group_keeps_classes_apart_and_refuses_what_it_cannot_average():
    values = np.arange(8.0).reshape(4, 1, 2)
    frame = make(values, 0.0, targets=np.array(["u", "v"])).by_group([0, 0, 1, 1])
    assert list(zip(frame.target, frame["mean"], strict=True)) == [
        *zip("uvuv", [1, 2, 5, 6], strict=True)
    ]
    whole = make(values[..., 0], 0.0, index=pd.Index([3, 2, 1, 0]))
    for labels, options, message in [
        ([0, 1], {}, "one label for each"),
        ([0, 0, 1, 1], {"reference": 2}, "reference must"),
        (pd.Series([0, 0, 1, 1]), {}, "another order"),
    ]:
        with pytest.raises(ValueError, match=message):
            whole.by_group(labels, **options)
    with pytest.raises(ValueError, match="different classes"):
        replace(whole, targets=np.array([0, 1, 0, 1])).by_group([0, 0, 1, 1])


def test_the_error_of_learned_values_is_not_taken_for_noise():
    values = np.random.default_rng(0).normal(0, 0.008, (500, 1))
    sampled = make(values, 0.008, settings={"values": "sampled"})
    learned = replace(sampled, settings={"values": "learned, with an error of 0.23"})
    assert sampled.mean_absolute()[0] < 0.003
    assert_allclose(learned.mean_absolute()[0], np.abs(values).mean())
    for text in (repr(learned), learned._repr_html_(), learned[[]].to_html()):
        assert "learned, with an error of 0.23" in text


def test_top_calls_an_empty_cell_missing_and_leaves_the_explanation_as_it_is():
    X = pd.DataFrame({"job": ["a", "b", "a"], "income": pd.array([1, 2, None], dtype="Int64")})
    result = explainer(lambda X: 1.0 * X["income"].isna(), "marginal").fit(X).explain(X[1:])
    assert list(result.top(1).feature_value) == [2, "missing"]
    assert pd.isna(result.feature_values[1, 1])
