import pickle
import sys
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import norm

from skasv.datasets import make_college_admissions, make_known_problem
from skasv.datasets._graph import GraphProcess
from skasv.datasets._logistic import LogisticModel, random_model
from skasv.datasets._mixture import MixtureProcess
from skasv.datasets._truth import coalition_weights, true_values

KINDS = ["gaussian", "clusters", "graph"]


def mean_sigmoid(mean, scale=1.0):
    """E[sigmoid(N(mean, scale^2))], by quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    return weights @ expit(mean + scale * nodes) / weights.sum()


def enumerate_asvs(names, children, value):
    """Eq. 10, literally."""
    edges = [(parent, child) for parent in children for child in children[parent]]
    orders = [o for o in permutations(names) if all(o.index(a) < o.index(b) for a, b in edges)]
    gains = [
        [value(o[: o.index(name) + 1]) - value(o[: o.index(name)]) for name in names]
        for o in orders
    ]
    return np.mean(gains, axis=0)


def small_problem(kind, **options):
    defaults = dict(n_samples=50, n_features=4, n_explain=5, n_draws=64, random_state=0)
    return make_known_problem(kind, **defaults | options)


@pytest.mark.parametrize(("fair", "men_admitted"), [(True, 0.618), (False, 0.661)])
def test_admission_rates_match_quadrature(fair, men_admitted):
    X, y = make_college_admissions(400_000, fair=fair, random_state=0)
    assert X.gender.mean() == pytest.approx(0.5, abs=0.004)
    assert_allclose(X.groupby("gender").department.mean(), [0.2, 0.8], atol=0.004)
    for (gender, department), cell in X.groupby(["gender", "department"]):
        referred = (1 + gender) / 3
        low, middle, high = (mean_sigmoid(2 * department + shift) for shift in (-2, -1, 0))
        expected = middle if fair else referred * high + (1 - referred) * low
        assert y[cell.index].mean() == pytest.approx(expected, abs=0.008)
    assert y[X.gender == 1].mean() == pytest.approx(men_admitted, abs=0.004)
    assert y[X.gender == 0].mean() == pytest.approx(1 - men_admitted, abs=0.004)


def test_admissions_have_the_same_applicants_fair_or_not():
    X, y = make_college_admissions(100, random_state=0)
    assert X.dtypes.to_dict() == {"gender": "int64", "test_score": "float64", "department": "int64"}
    assert set(y) == {0, 1}
    assert X.equals(make_college_admissions(100, fair=False, random_state=0)[0])


@pytest.mark.parametrize(
    "children",
    [
        {},
        {"a": ["b"]},
        {"a": ["c", "d", "e"], "b": ["c", "d", "e"]},
        {"a": ["c"], "b": ["c", "d"], "d": ["e"]},
        {"e": ["d"], "d": ["c"], "c": ["b"], "b": ["a"]},
    ],
)
def test_weights_match_enumerated_permutations(children):
    names, rng = list("abcde"), np.random.default_rng(0)
    weights = coalition_weights(names, children)
    game = {coalition: rng.normal() for coalition in weights}
    expected = enumerate_asvs(names, children, lambda known: game[frozenset(known)])
    assert_allclose(sum(weights[s] * game[s] for s in weights), expected, atol=1e-12)


@pytest.mark.parametrize("children", [{}, {"x0": ["x1", "x2", "x3"]}])
def test_gaussian_values_match_quadrature(children):
    rng = np.random.default_rng(0)
    process = MixtureProcess(4, 1, rng)
    names, covariance = process.names, process.covariances[0]
    slopes = np.array([1.0, -0.5, 0.0, 1.5])
    model = LogisticModel(0.3, dict(zip(names, slopes, strict=True)), [], {})
    rows = process.sample(1, rng)
    x = np.concatenate(list(rows.values()))

    def value(known):
        # A linear logit is normal given any columns.
        given = [names.index(name) for name in known]
        cross = covariance[given] @ slopes
        gain = np.linalg.solve(covariance[np.ix_(given, given)], cross)
        variance = slopes @ covariance @ slopes - gain @ cross
        return mean_sigmoid(0.3 + gain @ x[given], np.sqrt(max(variance, 0)))

    values, _ = true_values(process, model, rows, coalition_weights(names, children), 2**13, rng)
    assert_allclose(values[0], enumerate_asvs(names, children, value), atol=3e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_conditionals_agree_with_the_joint_distribution(kind):
    """Hiding columns and drawing them again must leave the rows' distribution unchanged."""
    rng, n_rows = np.random.default_rng(1), 100_000
    if kind == "graph":
        process = GraphProcess(7, rng)
    else:
        process = MixtureProcess(5, 4 if kind == "clusters" else 1, rng)
    rows = process.sample(n_rows, rng)

    def moments(columns, share):
        scores = [(columns[name].ravel() - x.mean()) / x.std() for name, x in rows.items()]
        terms = np.vstack([np.ones(n_rows), np.tanh(scores), np.tanh(scores) ** 2])
        return terms * np.ravel(share) @ terms.T / n_rows

    subsets = [[], [0], [0, 1, 2]] if kind == "graph" else [[], [1], [0, 3, 4]]
    for subset in subsets:
        known = {process.names[i]: rows[process.names[i]][:, None] for i in subset}
        parts = process.complete(known, rng.standard_normal((process.n_noise, n_rows, 1)))
        redrawn = sum(moments(columns, share) for share, columns in parts)
        assert_allclose(redrawn, moments(rows, 1.0), atol=0.01)


def test_cluster_values_match_a_grid_over_the_density():
    rng = np.random.default_rng(2)
    process = MixtureProcess(2, 4, rng)
    model = random_model(process.sample(1000, rng), {}, rng)
    rows, grid = process.sample(1, rng), np.linspace(-9, 9, 301)

    def value(known):
        a = rows["x0"] if "x0" in known else grid[:, None]
        b = np.log(rows["x1"]) / 0.4 if "x1" in known else grid
        density = 0
        for share, mean, cov in zip(
            process.shares, process.means, process.covariances, strict=True
        ):
            slope = cov[0, 1] / cov[0, 0]
            spread = np.sqrt(cov[1, 1] - slope * cov[0, 1])
            first = norm.pdf(a, mean[0], np.sqrt(cov[0, 0]))
            density += share * first * norm.pdf(b, mean[1] + slope * (a - mean[0]), spread)
        return np.average(expit(model.logit({"x0": a, "x1": np.exp(0.4 * b)})), weights=density)

    values, _ = true_values(process, model, rows, coalition_weights(process.names, {}), 2**13, rng)
    assert_allclose(values[0], enumerate_asvs(process.names, {}, value), atol=3e-4)


def test_a_first_category_gets_its_group_mean():
    problem = small_problem("graph", n_features=2, n_samples=200_000, n_draws=4096)
    assert problem.causal_ordering == {"category0": ["real1"]}
    predictions = pd.Series(problem.model(problem.X_train))
    gain = predictions.groupby(problem.X_train.category0).mean() - predictions.mean()
    assert_allclose(problem.values[:, 0], gain[problem.X_explain.category0], atol=0.005)


@pytest.mark.parametrize("kind", KINDS)
def test_values_add_up_from_the_population_mean(kind):
    problem = small_problem(kind, n_samples=100_000, n_features=7)
    base = problem.model(problem.X_explain) - problem.values.sum(axis=1)
    assert np.ptp(base) < 1e-12
    assert base[0] == pytest.approx(problem.model(problem.X_train).mean(), abs=0.004)


@pytest.mark.parametrize("kind", KINDS)
def test_noise_is_the_actual_error(kind):
    rough, fine = (small_problem(kind, n_explain=60, n_draws=n) for n in (64, 1024))
    error = np.linalg.norm(rough.values - fine.values) / np.linalg.norm(fine.values)
    assert 0.6 < rough.noise / error < 1.6
    assert fine.noise < rough.noise / 3


def test_graph_columns_look_like_their_kind():
    X = small_problem("graph", n_samples=2000, n_features=7).X_train
    assert set(X.category0) <= set("abcde")
    assert all(dtype == "int64" for dtype in X.filter(regex="count|spike").dtypes)
    assert (X.filter(like="skewed").to_numpy() > 0).all()
    assert 0.5 < (X.filter(like="spike").to_numpy() == 0).mean() < 0.95


def test_without_an_ordering_only_the_values_change():
    ordered, unordered = (small_problem("clusters", ordered=flag) for flag in (True, False))
    assert ordered.causal_ordering == [["x0", "x1"], ["x2", "x3"]]
    assert unordered.causal_ordering is None
    assert ordered.X_explain.equals(unordered.X_explain)
    assert not np.allclose(ordered.values, unordered.values, atol=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_problems_survive_pickling_and_ignore_the_training_size(kind):
    first = pickle.loads(pickle.dumps(small_problem(kind)))
    second = small_problem(kind, n_samples=7)
    assert second.X_train.shape == (7, 4)
    assert_array_equal(first.values, second["values"])
    assert_array_equal(first.model(first.X_explain), second.model(second.X_explain))


def test_model_follows_its_formula():
    model = LogisticModel(0.5, {"a": 2.0}, [("a", "b", -1.0)], {"c": {"u": 0.0, "v": 3.0}})
    X = pd.DataFrame({"c": ["v", "u"], "a": [1, 2], "b": [4.0, 0.5]})
    assert_allclose(model(X), expit([1.5, 3.5]))
    assert_allclose(model(X.astype({"c": "category"})), expit([1.5, 3.5]))
    with pytest.raises(ValueError, match="'c' holds 'w'"):
        model(X.assign(c="w"))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("normal", {}, "kind must be one of"),
        ("graph", {"ordered": False}, "only under its own ordering"),
        ("gaussian", {"n_features": 1}, "n_features must be"),
        ("gaussian", {"n_samples": 2.5}, "n_samples must be"),
        ("gaussian", {"n_explain": 0}, "n_explain must be"),
        ("gaussian", {"n_draws": 100}, "power of two"),
        ("gaussian", {"n_features": 25}, "Lower n_features"),
        ("graph", {"n_features": 1000}, "Lower n_features"),
        ("gaussian", {"n_explain": 10**7}, "too long"),
    ],
)
def test_bad_arguments_are_refused(kind, options, message):
    with pytest.raises(ValueError, match=message):
        make_known_problem(kind, **options)


def test_a_legacy_random_state_is_accepted():
    first, second = (
        make_college_admissions(9, random_state=np.random.RandomState(0))[0] for _ in range(2)
    )
    assert first.equals(second)


def test_missing_pandas_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        make_college_admissions()
