import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from skasv import unresolved_discrimination
from skasv.datasets import make_college_admissions


def fair_model(X):
    return expit(X.test_score + 2 * X.department - 1)


def unfair_model(X):
    referral, logit = (1 + X.gender) / 3, X.test_score + 2 * X.department
    return referral * expit(logit) + (1 - referral) * expit(logit - 2)


def one_logit_model(X):
    return expit(X.test_score + 2 * X.department - 1 + X.gender)


def audit(model, X, y, **settings):
    defaults = {"sensitive": "gender", "resolving": "department", "sampler": "gaussian"}
    return unresolved_discrimination(model, X, y, random_state=0, **defaults | settings)


def true_gender_asv(model, X):
    """Eq. 10 with the true conditionals. The score comes last in one of the three orders."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    men = np.where(X.department, 0.8, 0.2)

    def gain(rows):
        mean = men * model(rows.assign(gender=1)) + (1 - men) * model(rows.assign(gender=0))
        return (model(rows) - mean).to_numpy()

    without_score = np.average([gain(X.assign(test_score=z)) for z in nodes], 0, weights)
    return (2 * gain(X) + without_score) / 3


@pytest.mark.parametrize(
    ("model", "fair_labels", "by_accuracy", "flagged_groups"),
    [
        (fair_model, True, False, []),
        (unfair_model, False, True, [0, 1]),
        (one_logit_model, True, False, [0, 1]),
    ],
)
def test_values_match_the_true_conditionals(model, fair_labels, by_accuracy, flagged_groups):
    X, y = make_college_admissions(10_000, fair=fair_labels, random_state=0)
    report = audit(model, X, y, sampler="mixture")
    truth = true_gender_asv(model, X)
    assert report.asv == pytest.approx(np.mean(truth * (2 * y - 1)), abs=5e-4)
    expected = {gender: truth[X.gender == gender].mean() for gender in (0, 1)}
    assert report.by_group == pytest.approx(expected, abs=0.003)
    assert report.group_sizes == X.gender.value_counts().to_dict()
    assert (report.asv_flagged, report.flagged_groups) == (by_accuracy, flagged_groups)
    assert report.discriminates == bool(flagged_groups)


@pytest.mark.parametrize("sampler", ["gaussian", pytest.param("auto", marks=pytest.mark.study)])
def test_a_fair_model_is_not_flagged_on_small_samples(sampler):
    samples = [make_college_admissions(100, random_state=seed) for seed in range(2)]
    assert not any(audit(fair_model, X, y, sampler=sampler).discriminates for X, y in samples)


@pytest.fixture(scope="module")
def applicants():
    return make_college_admissions(1000, random_state=1)


def test_without_a_resolving_feature_the_fair_path_is_flagged(applicants):
    report = audit(fair_model, *applicants, resolving=None)
    assert report.discriminates
    assert "given nothing" in repr(report)


@pytest.fixture(scope="module")
def report(applicants):
    return audit(one_logit_model, *applicants)


def test_thresholds_and_level_decide_the_verdict(applicants, report):
    largest = max(map(abs, report.by_group.values()))
    assert report.discriminates
    assert not audit(one_logit_model, *applicants, min_effect=largest).discriminates
    assert not audit(one_logit_model, *applicants, alpha=1e-100).discriminates


def test_a_proxy_is_found_though_the_model_never_reads_gender(applicants):
    X, y = applicants
    X = X.assign(height=2.0 * X.gender + np.random.default_rng(0).normal(size=len(X)))

    def model(X):
        return expit(X.test_score + X.height - 1)

    assert audit(model, X, y).discriminates
    assert not audit(model, X, y, resolving=["department", "height"]).discriminates


@pytest.fixture(scope="module")
def staff():
    rng, n = np.random.default_rng(0), 1200
    X = pd.DataFrame({"sex": rng.choice(["f", "m"], n), "origin": rng.choice(["a", "b"], n)})
    X["hours"] = rng.normal(size=n) + (X.sex == "m")
    X["grade"] = rng.normal(size=n) + (X.origin == "b")
    return X, (X.hours + X.grade + rng.normal(size=n)).to_numpy()


def test_several_sensitive_features_are_tested_together(staff):
    X, y = staff
    names = {"sensitive": ["sex", "origin"], "resolving": ["hours", "grade"]}

    def fair(X):
        return X.hours + X.grade

    def unfair(X):  # averages to zero for each sex, and for each origin
        return fair(X) + np.where((X.sex == "m") == (X.origin == "b"), 0.5, -0.5)

    clean = audit(fair, X, y, **names)
    assert not clean.discriminates
    assert clean.by_group == pytest.approx(dict.fromkeys(clean.by_group, 0), abs=1e-12)
    report = audit(unfair, X, y, **names)
    assert report.flagged_groups == [("f", "a"), ("f", "b"), ("m", "a"), ("m", "b")]
    assert np.sign(list(report.by_group.values())).tolist() == [1, -1, -1, 1]


def test_a_regressor_gets_its_closed_form_in_any_unit():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(1000) % 2, rng.normal(size=1000)])
    y = X.sum(axis=1) + rng.normal(size=1000)
    names = {"sensitive": 0, "resolving": 1}
    model = LinearRegression().fit(X, y)
    report, effect = audit(model, X, y, **names), model.coef_[0] / 2
    assert report.by_group == pytest.approx({0: -effect, 1: effect}, abs=0.02)
    assert report.asv == pytest.approx(effect**2, abs=0.03)
    assert (report.asv_flagged, report.flagged_groups, report.target) == (True, [0, 1], None)
    tiny = audit(LinearRegression(), X, y / 1e6, **names)
    assert (tiny.asv_flagged, tiny.flagged_groups) == (True, [0, 1])
    assert tiny.min_effect == pytest.approx(report.min_effect / 1e6)


def test_every_class_is_tested_unless_one_is_named(applicants):
    X, y = applicants

    def model(X):  # gender moves probability between classes 1 and 2 alone
        first = fair_model(X).to_numpy()[:, None]
        rest = softmax(np.column_stack([X.gender, 1 - X.gender]), axis=1)
        return np.hstack([first, (1 - first) * rest])

    labels = np.where(y, 0, 1 + np.arange(len(y)) % 2)
    report = audit(model, X, labels)
    assert report.flagged_groups == [0, 1]
    assert report.target in (1, 2)
    assert "any of 3 classes" in " ".join(repr(report).split())
    assert not audit(model, X, labels, target=0).discriminates


def test_text_labels_and_polars_give_the_same_report(staff):
    X, y = staff
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["sex"]), remainder="passthrough"
    )
    model, X = make_pipeline(encode, LogisticRegression()), X.drop(columns="origin")
    high = y + 2 * (X.sex == "m") > 2
    names = {"sensitive": "sex", "resolving": "hours"}
    report = audit(model, X, np.where(high, "rise", "none"), **names)
    assert (report.target, report.flagged_groups) == ("rise", ["f", "m"])
    other = audit(model, pl.from_pandas(X), high, **names)
    assert other.by_group == pytest.approx(report.by_group, abs=0.003)


def test_a_classifier_without_probabilities_is_judged_on_its_decisions():
    X, y = make_college_admissions(1000, random_state=0)
    report = audit(LinearSVC().fit(X, X.gender), X, y)
    assert report.measure == "accuracy"
    # The decision is the gender, which the department gets wrong by 2 * 0.8 * 0.2 on average.
    assert report.by_group == pytest.approx({0: -0.32, 1: 0.32}, abs=0.04)


@pytest.mark.parametrize(
    ("age", "sizes"),
    [
        (
            np.r_[np.arange(2.0, 202), [np.nan] * 5],
            {"Q1: 2 to 51": 50, "Q2: 52 to 101": 50, "Q3: 102 to 151": 50, "Q4: 152 to 201": 50}
            | {None: 5},
        ),
        (np.r_[np.arange(40), [90] * 160], {"Q1: 0 to 39": 40, "Q3: 90": 160}),
        (np.repeat([10, 2, 30], [50, 50, 3]), {2: 50, 10: 50, 30: 3}),
    ],
)
def test_numbers_are_grouped_in_order_and_small_groups_are_not_tested(age, sizes):
    X = pd.DataFrame({"age": age, "score": np.random.default_rng(0).normal(size=len(age))})
    settings = {"sensitive": "age", "resolving": "score"}
    report = audit(lambda X: X.score, X, X.score, **settings)
    assert list(report.group_sizes.items()) == list(sizes.items())
    assert report.untested_groups == [group for group, size in sizes.items() if size < 20]
    assert repr(report).count("too few rows") == len(report.untested_groups)


def test_a_one_hot_group_is_one_sensitive_feature(applicants):
    X, y = applicants
    X = X.assign(woman=1 - X.gender)
    groups = {"sex": ["gender", "woman"]}
    report = audit(one_logit_model, X, y, sensitive="sex", groups=groups, sampler="mixture")
    truth = true_gender_asv(one_logit_model, X)
    expected = {(0, 1): truth[X.gender == 0].mean(), (1, 0): truth[X.gender == 1].mean()}
    assert report.by_group == pytest.approx(expected, abs=0.01)


def test_the_report_says_what_was_and_was_not_tested(applicants, report):
    lines = repr(report).splitlines()
    assert lines[0] == "Unresolved discrimination by gender, given department"
    assert [line.endswith("FLAGGED") for line in lines[2:5]] == [False, True, True]
    assert float(lines[4].split()[3]) == pytest.approx(report.by_group[1], abs=1e-3)
    assert max(map(len, lines)) <= 88
    for text in (" ".join(lines), report._repr_html_()):
        assert all(part in text for part in ("level 0.05", "0.001", "0.015", "Not tested:"))
    assert repr(pickle.loads(pickle.dumps(report))) == repr(report)
    assert repr(audit(fair_model, *applicants)).startswith("No evidence of unresolved")


def test_flagged_groups_are_shown_first_among_many():
    X = pd.DataFrame({"town": np.repeat([f"<{k:02}>" for k in range(25)], 20)})
    X["score"] = np.random.default_rng(0).normal(size=500)
    settings = {"sensitive": "town", "resolving": "score", "sampler": "marginal", "min_effect": 0.1}
    report = audit(lambda X: X.score + (X.town == "<24>"), X, X.score, **settings)
    assert report.flagged_groups == ["<24>"]
    assert repr(report).splitlines()[3].startswith("group <24>")
    assert "5 more groups" in repr(report)
    assert "&lt;24&gt;" in report._repr_html_()


def never_called(X):
    raise AssertionError("A refusal must come before any work.")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sensitive": "gendre"}, "sensitive names 'gendre'.*Did you mean 'gender'"),
        ({"resolving": "dept"}, "resolving names 'dept'"),
        ({"sensitive": []}, "at least one sensitive"),
        ({"resolving": ["department", "gender"]}, "both sensitive and resolving"),
        ({"sensitive": ["gender", 0]}, "none twice"),
        ({"alpha": 5}, "alpha must lie between 0 and 1"),
        ({"min_effect": -0.1}, "min_effect must be a number"),
        ({"min_asv": float("nan")}, "min_asv must be a number"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_settings_are_refused(applicants, settings, message):
    with pytest.raises(ValueError, match=message):
        audit(never_called, *applicants, **settings)


def test_data_that_cannot_be_tested_is_refused(applicants):
    X, y = applicants
    for rows in (np.flatnonzero(X.gender), np.arange(20)):
        with pytest.raises(ValueError, match="two or more groups"):
            audit(never_called, X.iloc[rows], y[rows])
    with pytest.raises(ValueError, match="lengths are inconsistent"):
        audit(never_called, X, y[1:])


@pytest.mark.parametrize("reads", ["sex", "proxy 0"])
def test_proxies_do_not_dilute_the_groups(reads):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sex": np.arange(200) % 2, "unit": np.arange(200) // 2 % 2})
    X = X.assign(**{f"proxy {k}": X.sex + 0.1 * rng.normal(size=200) for k in range(3)})

    def model(X):
        return 0.4 + 0.1 * X.unit + 0.15 * X[reads]

    report = audit(model, X, rng.random(200) < model(X), sensitive="sex", resolving="unit")
    assert report.by_group == pytest.approx({0: -0.075, 1: 0.075}, abs=0.005)
    assert report.flagged_groups == [0, 1]
