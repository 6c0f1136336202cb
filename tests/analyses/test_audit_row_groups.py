"""Audits of tables in which each person has several rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from skasv import unresolved_discrimination
from skasv._analyses.audit._group_asv import judge_groups
from skasv._statistics._clustered import Partition
from skasv._statistics._groups import find_groups
from skasv._statistics._regression import Adjustment


def panel(seed, n_people=100, months=8):
    """Sex is independent of all else. Only the spending changes from month to month."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"sex": np.arange(n_people) % 2, "income": rng.normal(size=n_people)})
    people = people.assign(debt=rng.normal(size=n_people)).sample(frac=1, random_state=seed)
    X = people.loc[people.index.repeat(months)]
    X = X.assign(spend=rng.normal(size=len(X)))
    return X.reset_index(drop=True), X.index.to_numpy()


def fair(X):
    return expit(2 * X.income + X.debt)


def unfair(X):
    return expit(2 * X.income + X.debt + 2 * X.sex - 1)


def audit(model, X, **given):
    settings = {"sensitive": "sex", "resolving": [], "sampler": "gaussian", "random_state": 0}
    return unresolved_discrimination(model, X, 1 * (model(X) > 0.5), **settings | given)


@pytest.mark.parametrize("resolving", [[], ["debt"]])
def test_copies_of_a_row_add_no_certainty(resolving):
    X, _ = panel(0)
    X = X.drop(columns="spend")
    once, repeated = (audit(unfair, rows, resolving=resolving) for rows in (X[::8], X))
    assert repeated.n_row_groups == once.n_row_groups == 100
    assert repeated.by_group == pytest.approx(once.by_group, abs=0.01)
    assert repeated.group_uncertainty == pytest.approx(once.group_uncertainty, rel=0.1)
    assert repeated.std_error == pytest.approx(once.std_error, rel=0.25)
    errors = repeated.input_uncertainty[1]["income"], once.input_uncertainty[1]["income"]
    assert errors[0] == pytest.approx(errors[1], rel=0.15)
    assert "800 rows count as 100" in repr(repeated)
    assert "count as" not in repr(once)


def test_a_fair_model_is_often_accused_only_if_the_months_are_taken_for_people():
    def is_accused(X, clusters):
        members = {sex: np.flatnonzero(X.sex == sex) for sex in (0, 1)}
        adjustment, outputs = Adjustment([], Partition(clusters), 0), fair(X).to_numpy()[:, None]
        return bool(judge_groups(adjustment, members, outputs, min_effect=0, alpha=0.1).flagged)

    tables = [panel(seed)[0] for seed in range(100)]
    found = [is_accused(X, find_groups(X.to_numpy(), np.zeros(4, dtype=int))) for X in tables]
    assert np.mean(found) <= 0.1
    assert np.mean([is_accused(X, np.arange(len(X))) for X in tables]) > 0.3


def test_named_groups_serve_where_none_can_be_found():
    X, person = panel(1)
    blur = np.random.default_rng(0).normal(0, 0.01, (len(X), 2))
    X[["income", "debt"]] += blur
    order = np.random.default_rng(0).permutation(len(X))
    report = audit(fair, X.iloc[order], row_groups=[f"person {k}" for k in person[order]])
    means = fair(X).groupby([X.sex, person]).mean()
    # With equal groups, each is half of their difference away from the mean.
    assert report.group_std_errors[1] == pytest.approx(
        np.hypot(means[0].sem(), means[1].sem()) / 2, rel=0.03
    )
    assert not report.discriminates


def test_an_unfair_model_is_caught_though_each_person_has_an_income_of_their_own():
    X, person = panel(2)
    report = audit(unfair, X, resolving=["income", "spend"], row_groups=person)
    assert report.flagged_groups == [0, 1]
    effect = (unfair(X.assign(sex=1)) - unfair(X.assign(sex=0))).mean() / 2
    low, high = report.group_intervals()[1]
    assert low < effect < high


def test_a_group_of_a_few_people_is_not_tested_however_many_rows_they_have():
    X, person = panel(3)
    assert audit(unfair, X.assign(sex=1 * (person < 10))).untested_groups == [1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [([1, 2], "one label for each"), ([0] * 800, "two or more"), ([None] * 800, "missing")],
)
def test_bad_row_groups_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        audit(fair, panel(0)[0], row_groups=labels)
