"""Comparisons of orderings, against closed forms and brute force."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import (
    Spy,
    TrueGaussian,
    as_graph,
    brute_force,
    chain_covariance,
    empirical_worth,
    gaussian_mean,
    gaussian_rows,
    linear_gaussian_worth,
    marginal_worth,
    valid_orders,
)
from sklearn.linear_model import LinearRegression
from small_network import MatchingRows, network_model, network_rows

from skasv import AsymmetricShapleyExplainer, WeightedOrderings

EDGES = {"chain": [(0, 1), (1, 2), (2, 3)], "reverse": [(3, 2), (2, 1), (1, 0)], "one": [(1, 0)]}
ORDERINGS = {name: as_graph(edges) for name, edges in EDGES.items()}
COVARIANCE = chain_covariance(4, 0.7)


def curved_model(X):
    return X[:, 0] * X[:, 3] + X[:, 1] + X[:, 2] ** 2


def curved_worth(X):
    """E[curved_model | x_S] under the Gaussian, from its conditional means and covariances."""

    def worth(known):
        left = COVARIANCE - gaussian_mean(COVARIANCE, known, COVARIANCE)
        return curved_model(gaussian_mean(X, known, COVARIANCE)) + left[0, 3] + left[2, 2]

    return worth


def truths(worth):
    return {name: brute_force(worth, valid_orders(4, edges)) for name, edges in EDGES.items()}


def covered(explanation, truth):
    return np.abs(explanation.values - truth) <= 1.96 * explanation.uncertainty + 1e-9


def test_differences_match_a_closed_form_within_their_paired_errors():
    X = gaussian_rows(COVARIANCE, 500)
    explainer = AsymmetricShapleyExplainer(
        curved_model, causal_ordering="sequential", sampler=TrueGaussian(), max_evals=3000
    )
    explainer.set_params(random_state=0).fit(X)
    found, truth = explainer.compare_orderings(X[:100], ORDERINGS), truths(curved_worth(X[:100]))
    for name, explanation in found.explanations.items():
        assert np.linalg.norm(explanation.values - truth[name]) < 0.06 * np.linalg.norm(truth[name])
    for a, b in [("chain", "reverse"), ("one", "chain")]:
        difference = found.difference(a, b)
        misses = np.abs(difference.values - (truth[a] - truth[b]))
        assert 0.91 < (misses <= 1.96 * difference.std_errors + 1e-9).mean() < 0.99
        assert_allclose(difference.values.sum(axis=1), difference.predictions, atol=1e-12)


def test_noise_that_two_orderings_share_cancels():
    X = gaussian_rows(COVARIANCE, 500)
    explainer = AsymmetricShapleyExplainer(curved_model, sampler=TrueGaussian(), random_state=0)
    found = explainer.fit(X).compare_orderings(X[:5], {"a": [0, 1, 2, 3], "b": [0, 1, 3, 2]})
    assert (found.explanations["a"].std_errors[:, :2] > 1e-4).all()
    difference = found.difference("a", "b")
    assert_allclose(difference.values[:, :2], 0, atol=1e-12)
    assert_allclose(difference.uncertainty[:, :2], 0, atol=1e-12)


def test_a_small_network_matches_brute_force():
    population = network_rows(400)
    X = np.unique(population, axis=0)
    explainer = AsymmetricShapleyExplainer(network_model, sampler=MatchingRows())
    found = explainer.set_params(random_state=0).fit(population).compare_orderings(X, ORDERINGS)
    for name, truth in truths(empirical_worth(network_model, X, population)).items():
        assert_allclose(found.explanations[name].values, truth, atol=0.06)
        assert covered(found.explanations[name], truth).mean() > 0.85


@pytest.mark.study
def test_the_reverse_of_the_fitted_ordering_is_true_and_as_certain_as_it_says():
    X, hits = gaussian_rows(COVARIANCE, 30, seed=9), []
    truth = truths(curved_worth(X))
    for seed in range(3):
        training = np.random.default_rng(seed).multivariate_normal(np.zeros(4), COVARIANCE, 1500)
        explainer = AsymmetricShapleyExplainer(
            curved_model,
            causal_ordering="sequential",
            surrogate=False,
            max_evals=1500,
            random_state=seed,
        )
        found = explainer.fit(training).compare_orderings(X, ORDERINGS)
        reverse, size = found.explanations["reverse"], np.linalg.norm(truth["reverse"])
        assert np.linalg.norm(reverse.values - truth["reverse"]) < 0.15 * size
        fitted = found.explanations["chain"]
        assert np.linalg.norm(reverse.uncertainty) < 2 * np.linalg.norm(fitted.uncertainty)
        difference = covered(
            found.difference("chain", "reverse"), truth["chain"] - truth["reverse"]
        )
        hits.append([covered(reverse, truth["reverse"]).mean(), difference.mean()])
    assert (np.mean(hits, axis=0) > 0.88).all()


# How a column is derived from two others, and a model of those two.
DERIVED = {
    "rare flag": (lambda X: (X.a > 1.5) | (X.b < -2), lambda X: 1.0 * ((X.a > 1.5) | (X.b < -2))),
    "two conditions": (lambda X: (X.a > 1) & (X.b < 0), lambda X: X.a - X.b),
    "bands of a sum": (lambda X: np.digitize(X.a + X.b, [-1, 1.5]), lambda X: X.a + X.b),
}


@pytest.mark.parametrize("kind", DERIVED)
def test_a_derived_column_that_moves_first_gets_the_mean_of_its_rows(kind):
    derive, model = DERIVED[kind]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 2)), columns=["a", "b"])
    X["derived"] = derive(X)
    rows = X.groupby("derived").head(2)
    explainer = AsymmetricShapleyExplainer(model, causal_ordering=list(X), random_state=0).fit(X)
    comparison = explainer.compare_orderings(rows, {"last": list(X), "first": ["derived", ...]})

    truth = rows["derived"].map(model(X).groupby(X["derived"]).mean()) - model(X).mean()
    first = comparison.explanations["first"]
    assert_allclose(first.values[:, 2], truth, atol=0.1 * truth.abs().max())
    assert (np.abs(first.values[:, 2] - truth) <= 3 * first.uncertainty[:, 2]).all()
    assert_allclose(comparison.explanations["last"].values[:, 2], 0, atol=1e-12)


def test_draws_that_all_agree_do_not_make_conditional_values_exact():
    X = gaussian_rows(COVARIANCE, 200)
    explainer = AsymmetricShapleyExplainer(
        lambda X: np.zeros(len(X)), sampler="gaussian", max_evals=200, random_state=0
    ).fit(X)
    for result in (
        explainer.compare_orderings(X[:2], ORDERINGS).explanations["chain"],
        explainer.explain_bounds(X[:2]).explanation,
        explainer.explain_interactions(X[:2]),
    ):
        assert not result.std_errors.any()
        assert result.settings["values"] == "sampled"


def test_with_outcomes_global_values_are_compared():
    weights = np.array([0, 1.0, 0, 1])
    X = gaussian_rows(COVARIANCE, 900)
    y = X @ weights
    explainer = AsymmetricShapleyExplainer(
        lambda X: X @ weights, sampler=TrueGaussian(), random_state=0
    ).fit(X)
    comparison = explainer.compare_orderings(X, ORDERINGS, y)

    mean_output = linear_gaussian_worth(weights, X, COVARIANCE)
    truth = truths(lambda known: -np.mean((y - mean_output(known)) ** 2))
    for name, explanation in comparison.explanations.items():
        assert_allclose(explanation.values, truth[name], atol=0.025)  # the draws leave about 0.008
    difference = comparison.difference("chain", "reverse")
    assert_allclose(difference.values, truth["chain"] - truth["reverse"], atol=0.025)

    # The draws leave next to no noise here, so the errors are those of a mean over rows.
    by_row = truths(lambda known: -((y - mean_output(known)) ** 2))
    spread = (by_row["chain"] - by_row["reverse"]).std(axis=0)
    assert_allclose(difference.std_errors, spread / np.sqrt(len(X)), rtol=0.05)


def clinic():
    """Age causes the marker, which the model reads. Sex is independent of both."""
    covariance = np.array([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]])
    X = pd.DataFrame(gaussian_rows(covariance, 2000), columns=["age", "marker", "sex"])
    explainer = AsymmetricShapleyExplainer(
        lambda X: X["marker"] + X["sex"],
        causal_ordering=["marker", "age"],
        sampler="gaussian",
        random_state=0,
    )
    return explainer.fit(X), X


def test_the_frame_says_what_holds():
    explainer, X = clinic()
    found = explainer.compare_orderings(X[:60], {"a": ["age", "marker"], "m": ["marker", "age"]})
    frame, rows = found.to_frame(), X[:60]
    assert frame["holds"].to_dict() == {"age": False, "marker": False, "sex": True}
    assert frame["rank_m"]["age"] == 3
    assert frame["mean_abs_a"]["age"] == pytest.approx(0.8 * rows["age"].abs().mean(), rel=0.05)
    flips = ((rows["marker"] - 0.8 * rows["age"]) * rows["marker"] < 0).mean()
    assert flips / 2 < frame["sign_flips"]["marker"] <= flips
    assert not frame["sign_flips"][["age", "sex"]].any()
    assert found.to_frame(tolerance=1)["holds"]["age"]
    # Age had no credit in the fitted ordering, which says nothing of its error in another.
    assert found.explanations["a"].uncertainty[:, 0].mean() < 0.08

    one = pickle.loads(pickle.dumps(found[7]))
    alone = explainer.compare_orderings(X[7:8], {"a": ["age", "marker"], "m": ["marker", "age"]})
    for name in ("values", "std_errors", "uncertainty"):
        expected = getattr(alone.difference("a", "m"), name)
        assert_allclose(getattr(one.difference("a", "m"), name), expected, atol=1e-12)
    with pytest.raises(ValueError, match=r"two of the names \['a', 'm'\]"):
        found.difference("a", "z")


@pytest.mark.parametrize("n_background", [20, 1500], ids=["exact", "sampled"])
def test_marginal_values_of_several_outputs(n_background):
    def model(X):
        return np.c_[X[:, 0] * X[:, 1], X[:, 1] * X[:, 2] ** 2]

    X = np.random.default_rng(0).normal(size=(n_background, 4))
    explainer = AsymmetricShapleyExplainer(
        model, sampler="marginal", target=[0, 1], max_evals=3000, random_state=0
    )
    both = WeightedOrderings([(ORDERINGS["chain"], 0.5), (ORDERINGS["one"], 0.5)])
    found = explainer.fit(X).compare_orderings(X[:20], ORDERINGS | {"both": both})
    truth = {k: v.swapaxes(1, 2) for k, v in truths(marginal_worth(model, X[:20], X)).items()}
    difference = found.difference("both", "reverse")
    expected = (truth["chain"] + truth["one"]) / 2 - truth["reverse"]
    assert covered(difference, expected).mean() > 0.9
    assert difference.std_errors.any() == (n_background > 20)
    assert not difference.values[:, 3].any()
    assert found.to_frame()["holds"][0].tolist() == [False, False, True, True]


def test_with_confounding_each_ordering_is_its_own_causal_model():
    X = gaussian_rows(chain_covariance(2, 0.8), 1000)
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 1],
        causal_ordering=[0, 1],
        confounding=False,
        direction="symmetric",
        sampler=TrueGaussian(),
        random_state=0,
    )
    found = explainer.fit(X).compare_orderings([[1.0, 1.0]], {"cause": [0, 1], "effect": [1, 0]})
    assert_allclose(found.explanations["cause"].values, [[0.4, 0.6]], atol=0.01)
    assert_allclose(found.explanations["effect"].values, [[0, 1]], atol=0.01)


def test_a_game_learned_for_one_causal_model_serves_no_other():
    X = gaussian_rows(chain_covariance(2, 0.8), 600)
    explainer = AsymmetricShapleyExplainer(
        LinearRegression().fit(X, X[:, 1]),
        causal_ordering=[0, 1],
        confounding=False,
        direction="symmetric",
        sampler=TrueGaussian(),
        surrogate=600,
        random_state=0,
    ).fit(X)
    assert explainer.value_path_ == "learned"
    found = explainer.compare_orderings([[1.0, 1.0]], {"cause": [0, 1], "effect": [1, 0]})
    assert_allclose(found.explanations["effect"].values, [[0, 1]], atol=0.01)


def test_three_orderings_take_no_more_evaluations_than_three_explanations():
    model, X = Spy(curved_model), gaussian_rows(COVARIANCE, 500)
    explainer = AsymmetricShapleyExplainer(
        model, causal_ordering=ORDERINGS["chain"], sampler="gaussian", random_state=0
    ).fit(X)
    counts = [model.n_evals]
    explainer.explain(X[:10])
    counts.append(model.n_evals)
    explainer.compare_orderings(X[:10], ORDERINGS)
    assert model.n_evals - counts[1] <= 3 * (counts[1] - counts[0])


@pytest.mark.parametrize(
    ("orderings", "direction", "message"),
    [
        ([[0, 1], [1, 0]], "distal", "must be a dict.*got a list"),
        ({"only": None}, "distal", "2 to 16 orderings.*got 1"),
        (dict.fromkeys(range(17)), "distal", "got 17.*explain_bounds"),
        ({1: None, "1": None}, "distal", "must differ as text"),
        ({"fine": None, "bad": {0: 1, 1: 0}}, "distal", "ordering 'bad'.*cycle: x0 -> x1 -> x0"),
        ({"fine": None, "bad": ["x11", ...]}, "distal", "ordering 'bad'.*Did you mean 'x1'"),
        (ORDERINGS, "symmetric", "ignores every ordering"),
    ],
)
def test_a_faulty_request_is_refused_before_any_work(orderings, direction, message):
    model, X = Spy(curved_model), gaussian_rows(COVARIANCE, 50)
    explainer = AsymmetricShapleyExplainer(model, sampler="marginal", direction=direction).fit(X)
    model.n_evals = 0
    with pytest.raises(ValueError, match=message):
        explainer.compare_orderings(X, orderings)
    assert model.n_evals < 100
