"""The audit's figures against group-bys and closed forms, and what its report offers."""

from importlib.metadata import version

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin

from skasv import FairnessReport, unresolved_discrimination
from skasv._analyses.audit._global_asv import coalition_weights
from skasv._analyses.audit._group_asv import judge_groups
from skasv._statistics._basis import read_covariates
from skasv._statistics._clustered import Partition
from skasv._statistics._regression import Adjustment
from skasv.ordering._orders import ValidOrders
from skasv.plot._fairness import fairness
from skasv.samplers import BlendedSampler, GaussianSampler

ADDED_FIELDS = "uncertainty group_uncertainty raw_gap overlap by_input input_uncertainty proxies"


def audit(model, X, y=None, **given):
    defaults = {"sensitive": "group", "resolving": "grade", "sampler": "marginal"}
    y = model(X) if y is None else y
    return unresolved_discrimination(model, X, y, random_state=0, **defaults | given)


def adjusting_for(resolving, n_levels, clusters=None):
    clusters = np.arange(len(resolving)) if clusters is None else clusters
    columns = read_covariates(resolving.astype(float), np.array(n_levels), clusters)
    return Adjustment(columns, Partition(clusters), seed=0)


def disparity(resolving, n_levels, inside, output, clusters=None):
    """Return one group's figures by the audit's own step, which needs no sampler and is quick."""
    adjustment = adjusting_for(resolving, n_levels, clusters)
    members = {"inside": np.flatnonzero(inside)}
    return judge_groups(adjustment, members, output[:, None], 0, 0.05).disparities["inside"]


@pytest.fixture(scope="module")
def staff():
    rng, n = np.random.default_rng(0), 1500
    group = rng.integers(2, size=n)
    grade = (rng.random(n) < np.where(group, 0.75, 0.25)).astype(int)
    noise = rng.normal(0, 0.5, (3, n))
    return pd.DataFrame(
        {
            "group": group,
            "grade": grade,
            "zip": group + noise[0],
            "hours": grade + noise[1],
            "unread": group + noise[2],
        }
    )


def pay(X):
    return 0.5 * X.group + X.grade + X.zip + X.hours


@pytest.fixture(scope="module")
def report(staff):
    return audit(pay, staff)


def test_the_gap_and_its_parts_are_those_of_a_group_by(staff, report):
    output = pay(staff)
    raw = (output - output.mean()).groupby(staff.group).mean()
    left = (output - output.groupby(staff.grade).transform("mean")).groupby(staff.group).mean()
    assert report.raw_gap == pytest.approx(raw.to_dict())
    assert report.by_group == pytest.approx(left.to_dict(), rel=1e-3)
    assert report.resolved == pytest.approx((raw - left).to_dict(), rel=1e-3)
    assert report.overlap == pytest.approx({0: 0.75, 1: 0.75}, abs=0.03)
    assert audit(pay, staff[:200], resolving=[]).resolved == pytest.approx({0: 0, 1: 0}, abs=1e-12)


def test_the_sampler_changes_no_group_and_hardly_the_global_asv(staff):
    X = staff[["group", "grade", "zip"]]
    reports = [audit(lambda X: X.zip, X, sampler=name) for name in ("marginal", "mixture")]
    assert [each.sampler for each in reports] == ["MarginalSampler", "MixtureSampler"]
    assert reports[0].to_frame().equals(reports[1].to_frame())
    # In one order of three, the group comes before the zip and explains its variance given the
    # grade, 0.75 * 0.25. The marginal sampler alone would give zero.
    for each in reports:
        assert each.asv == pytest.approx(0.1875 / 3, abs=0.01)
        assert each.interval()[0] < 0.1875 / 3 < each.interval()[1]
    assert reports[1].uncertainty < reports[0].uncertainty > reports[0].std_error


def test_each_input_gets_its_part_and_only_a_read_proxy_is_named(report):
    parts = report.by_input[1]
    # Given the grade, group 1 is 2 * 0.75 * 0.25 above the mean of the group's own column.
    expected = {"group": 0.1875, "grade": 0, "zip": 0.375, "hours": 0, "unread": 0}
    assert parts == pytest.approx(expected, abs=0.03)
    assert parts["unread"] == 0
    assert sum(parts.values()) == pytest.approx(report.by_group[1])
    assert report.proxies == ["zip"]
    assert "proxies, largest first: zip." in repr(report)


@pytest.mark.parametrize(("slope", "proxies"), [(0.002, ["zip"]), (0.1, ["zip", "unread"])])
def test_an_input_with_a_sure_but_negligible_part_is_no_proxy(staff, slope, proxies):
    result = audit(lambda X: pay(X) + slope * X.unread, staff)
    assert result.by_input[1]["unread"] > 5 * result.input_uncertainty[1]["unread"]
    assert result.proxies == proxies


def test_a_model_that_refuses_mixed_rows_still_gets_a_verdict(staff):
    X = staff[:300].assign(twice=2 * staff.zip)[["group", "grade", "zip", "twice"]]

    def model(X):
        assert np.allclose(X.twice, 2 * X.zip, atol=0.5)
        return X.zip

    with pytest.warns(UserWarning, match="names no proxies"):
        result = audit(model, X, sampler="gaussian")
    assert (result.discriminates, result.proxies, result.by_input) == (True, [], {})


@pytest.mark.parametrize(
    ("n_levels", "months"),
    [(200, 1), (200, 4), pytest.param(0, 1, marks=pytest.mark.study)],  # only numbers need trees
)
def test_many_levels_leave_no_bias_and_honest_errors(n_levels, months):
    """The group adds 0.5 to the output, and the jobs are declared as levels or left as numbers."""
    scores, person = [], np.arange(1000).repeat(months)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        job = rng.integers(200, size=1000)
        level = rng.normal(size=200)[job]
        chance = expit(2 * level)
        inside = rng.random(1000) < chance
        output = (level + 0.5 * inside + rng.normal(0, 0.5, 1000))[person]
        output += rng.normal(0, 0.1, len(person))
        result = disparity(job[person, None], [n_levels], inside[person], output, person)
        truth = 0.5 * np.mean(chance * (1 - chance)) / chance.mean()
        scores.append((result.values[0] - truth) / result.uncertainty[0])
    # Chance moves the mean of 100 z-scores by 0.1, and their spread by 0.07.
    assert abs(np.mean(scores)) < 0.4
    assert 0.72 < np.std(scores) < 1.28


def test_errors_hold_where_the_group_varies_within_a_few_large_clusters():
    """Each of 12 branches treats the group in its own way, which is fair on average."""
    covered, branch = [], np.arange(12).repeat(80)
    for seed in range(800):
        rng = np.random.default_rng(seed)
        inside = rng.random(len(branch)) < 0.4
        level, bias = rng.normal(size=(2, 12))[:, branch]
        output = level + bias * inside + rng.normal(size=len(branch))
        result = disparity(branch[:, None], [12], inside, output, branch)
        covered.append(abs(result.values[0]) < 1.96 * result.uncertainty[0])
    assert 0.91 < np.mean(covered) < 0.995  # chance moves it by 0.008


def test_a_small_group_that_misses_the_rare_decisions_is_not_certain():
    decisions = 1.0 * (np.arange(1000) >= 950)  # a group of 25 has none of them one time in four
    result = disparity(np.empty((1000, 0)), [], np.arange(1000) < 25, decisions)
    assert abs(result.values[0]) < 1.96 * result.uncertainty[0]


def test_trees_remove_an_interaction_that_the_regression_misses():
    rng = np.random.default_rng(0)
    resolving = rng.uniform(-1, 1, (3000, 3))
    shared = np.sign(resolving[:, 0]) * np.abs(resolving[:, 1]) * (resolving[:, 2] > 0)
    inside = 6 * shared > rng.logistic(size=3000)
    output = shared + rng.normal(0, 0.1, 3000)
    plain = adjusting_for(resolving, [0, 0, 0]).residuals(output[:, None])
    result = disparity(resolving, [0, 0, 0], inside, output)
    assert abs(result.values[0]) < min(plain[inside].mean() / 4, 2 * result.uncertainty[0])


@pytest.mark.parametrize("n_features", [3, 12], ids=["every order", "sampled orders"])
def test_the_weights_of_the_coalitions_give_the_chosen_features_values(n_features):
    before = np.zeros((n_features, n_features), dtype=bool)
    before[0, 1] = True
    coalitions, weights = coalition_weights(ValidOrders(before), [1, 2], seed=0)
    values = coalitions @ np.arange(1.0, n_features + 1) + coalitions[:, 0] * coalitions[:, 1]
    assert_allclose(weights @ values, 2 + 3 + 1)


def test_groups_that_the_resolving_features_give_away_are_pointed_out(staff, report):
    assert "barely overlap" not in repr(report)
    X = staff[:400].assign(grade=staff.group + staff.hours / 10)
    result = audit(pay, X)
    assert max(result.overlap.values()) < 0.05
    assert "barely overlap" in repr(result)
    assert "barely overlap" in result.to_html()


def test_rows_with_no_match_are_not_tested(staff):
    X = staff[:60].assign(grade=[f"id {k}" for k in range(60)])
    result = audit(lambda X: X.zip, X, categorical_features=["grade"])
    assert np.isnan(list(result.by_group.values())).all()
    assert (result.untested_groups, result.flagged_groups) == ([0, 1], [])
    assert result.overlap == {0: 0, 1: 0}


def test_labels_that_hold_a_number_are_matched_like_any_others():
    rng = np.random.default_rng(0)
    job = rng.integers(150, size=300)
    level = rng.normal(size=150)[job]
    X = pd.DataFrame({"group": level > rng.normal(size=300), "grade": job, "score": level})
    result = audit(lambda X: X.score, X.assign(grade=[f"job {k}" for k in job]))
    assert result.by_group == pytest.approx({False: 0, True: 0}, abs=1e-9)
    assert result.raw_gap[True] > 0.3


class NeedsColumn(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.slope_ = np.linalg.lstsq(X[["zip"]], y)[0][0, 0]
        return self

    def predict(self, X):
        return self.slope_ * X[["zip"]].to_numpy()


def test_a_model_is_trained_on_y_in_the_shape_it_was_given(staff):
    X = staff[:200]
    result = audit(NeedsColumn(), X, 3 * X[["zip"]].to_numpy())
    assert result.raw_gap[1] == pytest.approx(3 * (X.zip[X.group == 1].mean() - X.zip.mean()))


def test_the_frame_and_the_intervals_agree_with_the_report(report):
    frame = report.to_frame()
    assert (frame.index.name, frame.index.tolist()) == ("group", [0, 1])
    assert_allclose(frame.resolved + frame.value, frame.raw_gap)
    assert_allclose(frame.high - frame.value, 1.96 * frame.uncertainty, rtol=1e-4)
    assert (frame.uncertainty >= frame.std_error).all()
    assert frame.flagged.all()
    low, high = report.interval(0.6827)
    assert (low, high) == pytest.approx(report.asv + report.uncertainty * np.array([-1, 1]), 1e-3)
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        report.group_intervals(95)


def test_a_report_saved_without_the_newer_fields_still_shows(report):
    dropped = [*ADDED_FIELDS.split(), "sampler", "n_row_groups", "versions"]
    state = {name: value for name, value in report.__getstate__().items() if name not in dropped}
    old = FairnessReport.__new__(FairnessReport)
    old.__setstate__(state | {"_skasv_format": 1})
    assert np.isnan([old.uncertainty, *old.interval(), *old.resolved.values()]).all()
    assert old.to_frame().value.to_dict() == report.by_group
    assert repr(old).count("FLAGGED") == old.to_html().count("FLAGGED") == 3


def test_the_plot_draws_the_three_parts_of_each_group(report):
    plt.switch_backend("Agg")
    ax = fairness(report)
    widths = [bar.get_width() for bars in ax.containers[:3] for bar in bars]
    parts = report.raw_gap, report.resolved, report.by_group
    assert_allclose(widths, [value for part in parts for value in part.values()])
    assert "1 of 2 groups" in fairness(report, max_groups=1).get_ylabel().replace("\n", " ")
    with pytest.raises(TypeError, match="unresolved_discrimination"):
        fairness(report.to_frame())
    plt.close("all")


def test_the_page_keeps_names_as_text(staff):
    X = staff[:300].rename(columns={"zip": "<b>$zip$"})
    X["group"] = np.where(X.group, "<i>", "$a$")
    page = audit(lambda X: expit(3 * X["<b>$zip$"]), X, X.grade).to_html()
    assert "&lt;b&gt;$zip$" in page
    assert "<b>" not in page
    assert "<i>" not in page
    assert f"skasv {version('skasv')}" in page


@pytest.mark.parametrize("seed", range(2))
def test_rounding_does_not_show_the_trees_which_rows_are_in_the_group(seed):
    """Few distinct values, with some that occur once, bring in both the curves and the trees."""
    rng = np.random.default_rng(seed)
    weeks = np.r_[rng.integers(36, 42, size=495), 20, 23, 25, 28, 30]
    inside = (rng.random(500) < 0.17).astype(float)[:, None]
    adjustment = adjusting_for(weeks[:, None], [0])
    assert adjustment.refined_residuals(inside).var() > 0.9 * inside.var()


def test_the_report_names_a_blend_by_its_members(staff):
    members = {"one": GaussianSampler(), "two": GaussianSampler()}
    blend = BlendedSampler(members=members, weights={"one": 1, "two": 3})
    assert "global ASV: one 25%, two 75%." in repr(audit(pay, staff[:200], sampler=blend))
