"""The default cut, and the weighing of a model's claim against noisy outcomes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeRegressor

from skasv import AsymmetricShapleySelector
from skasv._selection._gain import CLAIM_SPREAD, MOST_SHIFT, Gain


def select(model, **settings):
    return AsymmetricShapleySelector(model, **{"sampler": "gaussian", "random_state": 0} | settings)


def three_signals(offset, seed, n_rows=8000):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    return X, X[:, 3:].sum(axis=1) - offset > rng.logistic(size=n_rows)


@pytest.mark.parametrize("seed", [1, *(pytest.param(k, marks=pytest.mark.study) for k in (0, 2))])
def test_signals_are_kept_with_seven_held_out_positives(seed):
    X, y = three_signals(7.1, seed)
    assert y.mean() < 0.005
    assert select(LogisticRegression()).fit(X, y).support_[3:].all()


@pytest.mark.parametrize(
    ("model", "offset"),
    [
        (LogisticRegression(), 4),
        (LogisticRegression(class_weight="balanced"), 6),
        (LinearSVC(), 6),  # which never predicts the rare class
    ],
)
def test_signals_are_kept_and_noise_is_dropped_when_a_class_is_rare(model, offset):
    assert select(model).fit(*three_signals(offset, 0)).get_support(True).tolist() == [3, 4, 5]


def test_a_noisy_score_does_not_drop_a_signal():
    X, y = three_signals(7.1, 0)
    assert select(LogisticRegression(), scoring="roc_auc").fit(X, y).support_[3:].all()


def test_a_passed_tol_is_accuracy_even_when_that_exceeds_the_whole_gain():
    selector = select(LogisticRegression(), tol=0.005).fit(*three_signals(7.1, 0))
    assert np.ptp(selector.accuracy_curve_) < 0.005
    assert selector.n_features_to_select_ == 1


def test_noise_that_the_model_has_fitted_is_dropped():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = X[:, 2] + rng.normal(size=3000)
    selector = select(DecisionTreeRegressor(random_state=0)).fit(X, y)
    assert (selector.estimator_.feature_importances_ > 0.08).all()
    assert selector.get_support(True).tolist() == [2]


@pytest.mark.parametrize(("share", "n_kept"), [(0.005, 1), (0.02, 2)])
def test_without_noise_the_cut_gives_up_one_percent(share, n_kept):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = X @ np.sqrt([1 - share, share])
    assert select(LinearRegression()).fit(X, y).n_features_to_select_ == n_kept


def test_a_sample_of_a_long_table_gives_the_curve_of_all_its_rows():
    X = np.random.default_rng(0).normal(size=(60_000, 2))
    y = X @ [2, 1] + np.random.default_rng(1).normal(size=len(X)) > 5.5
    selector = select(lambda X: norm.cdf(X @ [2, 1] - 5.5)).fit(X, y)
    exact = [norm.cdf(-5.5 / 6**0.5), norm.cdf((2 * X[:, 0] - 5.5) / 2**0.5)]
    exact.append(norm.cdf(X @ [2, 1] - 5.5))
    gains = np.diff([2 * np.mean((y - y.mean()) * chance) for chance in exact])
    assert_allclose(selector.feature_importances_, gains, rtol=0.08)


def test_a_near_copy_of_a_column_with_many_levels_adds_little():
    rng, n = np.random.default_rng(0), 2000
    city = rng.integers(24, size=n)
    copy = np.where(rng.random(n) < 0.02, rng.integers(24, size=n), city)
    X = np.c_[city, copy, rng.integers(3, size=n)]
    y = rng.normal(size=24)[city] + 0.5 * X[:, 2]
    effect = np.bincount(city, y - 0.5 * X[:, 2]) / np.bincount(city)
    selector = select(
        lambda X: (effect[X[:, 0]] + effect[X[:, 1]]) / 2 + 0.5 * X[:, 2],
        sampler="auto",
        categorical_features=[0, 1],
    )
    assert selector.fit(X, y).ranking_[2] == 2


def test_a_pair_that_helps_only_together_is_found_on_a_wide_table():
    X = np.random.default_rng(0).normal(size=(300, 24))

    def model(X):
        return 3 * X[:, 5] + 2 * X[:, 9] + X[:, 9] * X[:, 20]

    assert select(model).fit(X, model(X)).get_support(True).tolist() == [5, 9, 20]


def test_scores_for_pairs_of_classes_are_not_taken_for_margins():
    X = np.random.default_rng(0).normal(size=(120, 2))
    y = np.digitize(X[:, 1], [-0.7, 0, 0.7])
    selector = select(SVC(kernel="linear", decision_function_shape="ovo")).fit(X, y)
    assert selector.ranking_.tolist() == [2, 1]


def test_held_out_rows_of_one_class_are_warned_of():
    X = np.random.default_rng(0).normal(size=(60, 2))
    with pytest.warns(UserWarning, match="held-out rows have the same y"):
        select(LogisticRegression()).fit(X, np.arange(60) < 3)


@given(claimed=st.floats(0.5, 6), observed=st.floats(-3, 8), unit=st.sampled_from([1e-9, 1, 1e9]))
def test_the_believed_gain_is_the_posterior_mean(claimed, observed, unit):
    grid, step = np.linspace(-30, 30, 6001, retstep=True)
    real = norm.pdf(grid, claimed, CLAIM_SPREAD * claimed) * norm.pdf(observed - grid) * step
    expected = grid @ real / (real.sum() + norm.pdf(observed))
    expected = np.clip(expected, observed - MOST_SHIFT, observed + MOST_SHIFT)
    found = Gain(claimed * unit, observed * unit, unit).believed / unit
    assert found == pytest.approx(expected, abs=1e-6)
