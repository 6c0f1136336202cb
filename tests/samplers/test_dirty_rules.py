"""Rules that nearly always hold, and columns that earlier ones fix, whatever the formula."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skasv import AsymmetricShapleyExplainer
from skasv._fit._rule_variance import rule_variance
from skasv.samplers import GaussianSampler, GraphSampler
from skasv.samplers._rules import list_rules
from skasv.samplers._rules._evidence import threshold
from skasv.samplers._rules._lookups import longest_rise

N_ROWS, N_NEW = 1500, 200
TABLE = np.random.default_rng(1).integers(5, size=(12, 8))
FORMULAS = {
    "sum": lambda a, b, c, g, h: a - 2 * b,
    "rounded product": lambda a, b, c, g, h: (1.07 * a * b).round(1),
    "logarithm": lambda a, b, c, g, h: np.log(a),
    "lookup": lambda a, b, c, g, h: TABLE[g, 0] * 1.5,
    "band": lambda a, b, c, g, h: TABLE[np.digitize(a, [10, 15, 20, 30]), 1],
    "two keys": lambda a, b, c, g, h: TABLE[g, h],
    "comparison": lambda a, b, c, g, h: a > b,
    "score": lambda a, b, c, g, h: 2 * a + 3 * b > 2.2 * c,
    "both": lambda a, b, c, g, h: (a > 25) & (c < 50),
    "band of a ratio": lambda a, b, c, g, h: np.digitize(a / c, [0.3, 0.5]),
    "maximum": lambda a, b, c, g, h: np.maximum(a, b),
    "rate": lambda a, b, c, g, h: a * (1 + h / 10),
}


def table(formula):
    """The last column is the formula of the others. The first ``N_NEW`` rows are never fitted."""
    rng = np.random.default_rng(0)
    amounts = *rng.lognormal(3, 0.5, (2, N_ROWS)), rng.normal(50, 10, N_ROWS)
    levels = rng.integers(12, size=N_ROWS), rng.integers(8, size=N_ROWS)
    return np.column_stack([*amounts, *levels, formula(*amounts, *levels)])


def draws(X, known=(1, 1, 1, 1, 1, 0), n_levels=(0, 0, 0, 12, 8, 0), rows=None):
    """The Gaussian sampler follows none of these formulas unless a rule makes it."""
    before = np.triu(np.ones((X.shape[1],) * 2, dtype=bool), 1)
    sampler = GaussianSampler(random_state=0).fit(X[N_NEW:], n_levels=n_levels, before=before)
    rows = X[:N_NEW] if rows is None else rows
    noise = np.random.default_rng(1).random((len(rows), 100, sampler.n_noise_))
    return sampler.sample(rows, np.broadcast_to(np.array(known, dtype=bool), rows.shape), noise)


def share_off(drawn, X):
    return 1 - np.isclose(drawn[..., -1], X[:N_NEW, -1:], rtol=1e-3).mean()


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_a_rule_is_kept_with_its_rate_of_exceptions(formula):
    X = table(formula)
    dirty = X.copy()
    dirty[-40:, -1] = np.roll(X[-40:, -1], 1)
    rate = (dirty != X).sum() / (N_ROWS - N_NEW)
    assert share_off(draws(dirty), X) == pytest.approx(rate, rel=0.5, abs=0.011)


@pytest.mark.parametrize("name", ["sum", "logarithm", "band", "comparison"])
@pytest.mark.parametrize("mark", [np.nan, -999])
def test_an_empty_key_is_no_exception(name, mark):
    X = table(FORMULAS[name])
    X[N_NEW::5, 0] = mark
    assert share_off(draws(X), X) < 0.011


@pytest.mark.parametrize("name", ["sum", "lookup", "band", "two keys"])
def test_an_empty_result_is_no_exception_and_is_still_drawn(name):
    X = table(FORMULAS[name])
    X[N_NEW::5, -1] = np.nan
    drawn = draws(X)[..., -1]
    assert np.isnan(drawn).mean() == pytest.approx(0.2, abs=0.04)
    assert (np.isclose(drawn, X[:N_NEW, -1:]) | np.isnan(drawn)).mean() > 0.989


def test_a_level_that_stands_for_an_empty_key_is_no_exception():
    X = table(FORMULAS["lookup"])
    X[N_NEW::5, 3] = 12
    assert share_off(draws(X, n_levels=(0, 0, 0, 13, 8, 0)), X) == 0


def test_wild_cells_among_the_parts_do_not_hide_a_sum():
    X = table(FORMULAS["sum"])
    X[-20:, 0] *= 1000
    assert share_off(draws(X), X) < 0.05


def test_a_cents_difference_is_drawn_as_a_cents():
    X = table(lambda a, b, c, g, h: 10 * (a + b))
    X[:, :2] *= 10
    X = X.round(2)
    misses = draws(X)[..., -1] - X[:N_NEW, :2].sum(axis=1, keepdims=True)
    assert np.abs(misses).max() < 0.011
    assert (np.abs(misses) > 0.005).mean() == pytest.approx(0.25, abs=0.05)


def test_exceptions_with_a_cause_are_not_spread_over_all_rows():
    X = table(lambda a, b, c, g, h: a + b - (c > 68) * np.sqrt(a))
    usual = X[:N_NEW, 2] < 60
    assert_allclose(draws(X)[usual, :, -1], X[:N_NEW][usual, -1:].repeat(100, axis=1))


def test_the_effects_of_an_exception_follow_it_from_the_step_that_reveals_it():
    """Whether a printer fails nearly always follows its power. A lamp mostly shows a failure."""
    rng = np.random.default_rng(0)
    no_power = rng.random(3000) < 0.3
    fails = no_power ^ (rng.random(3000) < 0.02)
    X = 1.0 * np.c_[no_power, fails, fails ^ (rng.random(3000) < 0.1)]
    before = np.triu(np.ones((3, 3), dtype=bool), 1)
    sampler = GraphSampler(random_state=0).fit(X, n_levels=[2] * 3, before=before)
    assert [rule.column for rule in list_rules(sampler) if rule.sources == [0]] == [1]
    noise = rng.random((1, 2000, sampler.n_noise_))
    path = sampler.sample_path(np.array([[0.0, 1, 0]]), np.array([[0, 1, 2]]), 2, noise)
    assert path[0, :, :, 2].mean(axis=1) == pytest.approx([0.11, 0.9], abs=0.15)


@pytest.mark.parametrize("name", ["comparison", "both", "band of a ratio", "two keys", "maximum"])
def test_sources_obey_a_column_that_is_known_before_them(name):
    X = table(FORMULAS[name])
    drawn = np.moveaxis(draws(X, known=(0, 0, 0, 0, 0, 1), rows=X[:10]), -1, 0)
    given = FORMULAS[name](*drawn[:3], *drawn[3:5].astype(int))
    assert np.isclose(given, X[:10, -1:]).mean() > 0.95


def test_sources_given_their_flag_have_their_true_mean():
    """For two standard normals, E[a | a > b] is one over the root of pi."""
    a, b = np.random.default_rng(0).normal(size=(2, 4000))
    drawn = draws(np.c_[a, b, a > b], (0, 0, 1), (0, 0, 0), rows=np.ones((40, 3)))
    assert drawn[..., 0].mean() == pytest.approx(np.pi**-0.5, abs=0.07)


@pytest.mark.parametrize("formula", [np.hypot, lambda a, b: 1 / (1 + np.exp(a - b))])
def test_a_smooth_formula_is_followed_even_a_little_past_the_range(formula):
    a, b = np.random.default_rng(0).normal(size=(2, 800))
    a[0] = a[N_NEW:].max() + 0.2
    X = np.c_[a, b, formula(a, b)]
    misses = (draws(X, (1, 1, 0), (0, 0, 0))[..., 2].mean(axis=1) - X[:N_NEW, 2]) / X[:, 2].std()
    assert np.median(np.abs(misses)) < 0.005
    assert abs(misses[0]) < 0.15


def test_a_matter_of_chance_is_given_no_rule():
    noise = np.random.default_rng(2).logistic(size=N_ROWS)
    X = table(lambda a, b, c, g, h: a - b > noise)
    sampler = GaussianSampler(random_state=0).fit(X)
    assert not list_rules(sampler)


@pytest.mark.parametrize("known", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (0, 0, 0)])
def test_a_chain_of_strict_inequalities_stays_strict(known):
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(10, 30, N_ROWS), rng.gamma(2, 5, (N_ROWS, 2))].cumsum(axis=1)
    assert (np.diff(draws(X, known, (0, 0, 0))) > 0).all()


def test_an_order_outlives_a_few_swapped_rows():
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(10, 30, N_ROWS), rng.exponential(10, N_ROWS)].cumsum(axis=1)
    X[-6:] = X[-6:, ::-1]
    assert 0 < (np.diff(draws(X, (1, 0), (0, 0))) < 0).mean() < 0.012


@pytest.mark.parametrize("effect", [np.log10, lambda x: 3 * x, np.square])
def test_a_skewed_cause_is_followed_on_the_scale_of_its_effect(effect):
    rng = np.random.default_rng(0)
    x = 10 ** rng.normal(0, 0.3, N_ROWS)
    noise = rng.normal(0, 0.03, N_ROWS)
    y = effect(x) * np.exp(noise) if effect is np.square else effect(x) + noise
    rows = np.array([[1 / 50, 0], [50, 0]])
    found = draws(np.c_[x, y], (1, 0), (0, 0), rows)[..., 1].mean(axis=1)
    assert_allclose(found, effect(rows[:, 0]), rtol=0.15, atol=0.25)


def test_a_weekly_cycle_is_found_in_a_days_number_that_never_repeats():
    day = np.random.default_rng(0).permutation(800)
    X = np.c_[day, np.random.default_rng(1).normal(2 * (day % 7 == 6), 0.3)]
    found = draws(X, (1, 0), (0, 0))[..., 1].mean(axis=1)
    assert np.corrcoef(found, day[:N_NEW] % 7 == 6)[0, 1] > 0.6  # a copula blurs the levels
    given_sales = draws(X, (0, 1), (0, 0))[X[:N_NEW, 1] > 1.5, :, 0]
    assert (given_sales % 7 == 6).mean() > 2 / 7


def test_a_row_in_the_gap_between_two_bands_is_not_certain():
    income = np.r_[np.linspace(0, 4.1, 100), np.linspace(5.9, 10, 100)]
    X = pd.DataFrame({"income": np.random.default_rng(0).permutation(income)})
    X["band"] = 1.0 * (X.income > 4.5)
    explainer = AsymmetricShapleyExplainer(
        lambda X: 2.0 * X.band, causal_ordering=list(X), sampler="gaussian", random_state=0
    ).fit(X)
    rows = pd.DataFrame({"income": [4.7, 8.0], "band": 1.0})
    values = explainer.transform(rows)[..., None]
    variance = rule_variance(explainer.sampler_, 200, rows.to_numpy(float), np.arange(2), values)
    assert_allclose(values[:, 1, 0], [2, 0], atol=1e-9)
    assert_allclose(variance[..., 0], [[4, 4], [0, 0]], atol=1e-9)


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True).map(sorted))
def test_a_threshold_parts_its_two_sides(sides):
    assert sides[0] <= threshold(*sides) < sides[1]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=9))
def test_no_longer_subsequence_rises(series):
    kept = np.array(series)[longest_rise(np.array(series))]
    subsets = (
        [x for k, x in enumerate(series) if mask >> k & 1] for mask in range(2 ** len(series))
    )
    assert (np.diff(kept) >= 0).all()
    assert len(kept) == max(len(own) for own in subsets if own == sorted(own))


def test_a_skewed_effect_of_a_plain_cause_does_not_explode_past_the_range():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, N_ROWS)
    y = (1 + x) * np.exp(rng.normal(0, 0.5, N_ROWS))
    found = draws(np.c_[x, y], (1, 0), (0, 0), np.array([[40.0, 0]]))[..., 1].mean()
    assert 1 / 3 < found / (41 * np.exp(0.5**2 / 2)) < 3  # an exponential would give millions


@pytest.mark.parametrize("slope_in_tail", [0.0, 1.0])
def test_an_effect_goes_on_past_the_range_at_the_slope_of_the_tail(slope_in_tail):
    rng = np.random.default_rng(0)
    x = rng.standard_t(2, N_ROWS)

    def effect(x):
        return x.clip(-2, 2) + slope_in_tail * (x - x.clip(-2, 2))

    far = 1.5 * x.max()
    X = np.c_[x, effect(x) + rng.normal(0, 0.5, N_ROWS)]
    found = draws(X, (1, 0), (0, 0), np.array([[far, 0]]))[..., 1].mean()
    assert found == pytest.approx(effect(far), abs=0.1 * far)
