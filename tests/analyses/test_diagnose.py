"""``diagnose`` from end to end, and what it returns as text, a frame, a plot and a page."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from skasv import AsymmetricShapleyExplainer, WeightedOrderings, plot

pytestmark = pytest.mark.filterwarnings("error::skasv.ReliabilityWarning")
ODD = "<b>$1 or $2</b>"


def table(n_rows, seed):
    cause, noise, other = np.random.default_rng(seed).normal(size=(3, n_rows))
    return pd.DataFrame({"cause": cause, "effect": 0.8 * cause + 0.6 * noise, ODD: other})


def effect(X):
    return np.asarray(X["effect"])


def fitted(X=None, model=effect, **settings):
    settings = {"sampler": "gaussian", "max_evals": 600, "random_state": 0} | settings
    return AsymmetricShapleyExplainer(model, **settings).fit(table(2000, 0) if X is None else X)


@pytest.fixture(scope="module")
def troubled():
    X = table(1000, 1)
    X.iloc[[3, 7]] = [[0, 0, 30], [2.5, -2.5, 0]]
    return fitted(causal_ordering={"cause": [ODD]}).diagnose(X)


@pytest.mark.parametrize(
    "ordering",
    [["cause", "effect"], {"cause": ["effect"]}, WeightedOrderings({("cause", "effect", ODD): 1})],
)
def test_ordering_effect_matches_the_closed_form(ordering):
    X = table(40, 1)
    first = np.column_stack([0.8 * X.cause, X.effect - 0.8 * X.cause, 0 * X.cause])
    last = np.column_stack([0 * X.cause, X.effect, 0 * X.cause])
    expected = np.abs([first, (first + last) / 2, last]).mean(axis=1).T
    diagnosis = fitted(table(20_000, 0), causal_ordering=ordering).diagnose(X)
    assert_allclose(diagnosis.ordering_effect, expected, atol=0.05)
    assert diagnosis.missing_edges == []
    assert "'cause' gains most, and 'effect' loses most" in " ".join(str(diagnosis).split())


def test_error_is_the_relative_uncertainty():
    explainer, X = (
        fitted(sampler="marginal", max_evals=60, model=lambda X: X.prod(axis=1)),
        table(20, 1),
    )
    result, diagnosis = explainer.explain(X), explainer.diagnose(X)
    errors, sizes = np.linalg.norm([result.uncertainty, result.values], axis=1)
    assert_allclose(diagnosis.error_by_feature, errors / sizes)
    assert diagnosis.error == pytest.approx(np.linalg.norm(errors) / np.linalg.norm(sizes))
    assert diagnosis.advice[0].startswith("Raise max_evals")


def test_the_error_is_put_down_to_the_rows_or_to_the_form_as_the_case_is():
    X = table(2000, 0)
    bent = X.assign(effect=X.cause**2 + 0.1 * X.effect)
    wrong_form = fitted(bent, causal_ordering=["cause", ...]).diagnose(bent[:20])
    assert wrong_form.error > 0.5 and wrong_form.error_shares["form"] > 0.8
    small = fitted(X[:40], max_evals=6000).diagnose(X[-20:])
    assert small.error_shares["rows"] > 5 * small.error_shares["draws"]
    assert sum(small.error_shares.values()) == pytest.approx(1)


def test_the_missing_edge_and_the_strange_rows_are_reported(troubled):
    assert troubled.missing_edges == [("cause", "effect")]
    assert {3, 7} <= set(troubled.strange_rows) and len(troubled.strange_rows) < 12
    assert troubled.n_explained == 50
    assert "Add an edge between 'cause' and 'effect'" in str(troubled)
    assert max(map(len, str(troubled).splitlines())) <= 88


def test_a_graph_is_tested_on_the_training_rows_if_x_is_small():
    assert fitted(causal_ordering={}).diagnose(table(1, 1)).missing_edges == [("cause", "effect")]


def test_new_levels_and_newly_missing_cells_are_strange():
    X = table(300, 0).assign(kind=["a", "b"] * 150)
    rows = X[:4].assign(kind=["a", "new", "a", "b"], cause=[*X.cause[:3], np.nan])
    diagnosis = fitted(X).diagnose(rows)
    assert diagnosis.strange_rows.tolist() == [1, 3]
    assert diagnosis.strange_features == {"cause": 1, "kind": 1}


def test_few_rows_are_the_first_thing_to_mend():
    with pytest.warns(UserWarning, match="too few rows"):
        explainer = fitted(table(8, 0), causal_ordering=["cause", ...])
    diagnosis = explainer.diagnose(table(3, 1))
    assert diagnosis.few_rows == 8
    assert diagnosis.advice[0].startswith("Fit on more rows")


def test_groups_several_classes_and_polars():
    X = pl.from_pandas(table(400, 0))
    model = LogisticRegression().fit(X, np.digitize(X["effect"], [-0.5, 0.5]))
    settings = {"groups": {"both": ["cause", ODD]}, "causal_ordering": {}, "target": [0, 2]}
    diagnosis = fitted(X, model, **settings).diagnose(X[:5])
    assert diagnosis.missing_edges == [("both", "effect")]
    assert diagnosis.to_frame().shape == (2, 4)


def test_a_sampler_of_series_is_not_asked_for_other_orders():
    X = np.random.default_rng(0).normal(size=(100, 4)).cumsum(axis=1)

    class Walk:
        prefixes_only = True

        def fit(self, X, *, n_levels, sample_weight):
            self.n_noise_ = 1

        def sample(self, X, known, noise):
            assert (np.diff(known.astype(int)) <= 0).all()
            return np.where(known, X, 0)[:, None] + 0 * noise

    explainer = fitted(X, lambda X: X[:, -1], sampler=Walk(), causal_ordering="sequential")
    diagnosis = explainer.diagnose(X[:3])
    assert np.isnan(diagnosis.ordering_effect[:, 1:]).all()
    assert "cannot draw for any other ordering" in str(diagnosis)
    plot.diagnosis(diagnosis, ax=Figure().subplots())


def test_advice_follows_the_largest_source_and_stops_when_errors_are_small(troubled):
    shares = {"draws": 0.1, "rows": 0.6, "form": 0.3}
    plain = replace(troubled, missing_edges=[], strange_rows=np.array([]), error_shares=shares)
    assert [text.split()[0] for text in replace(plain, error=0.3).advice] == ["Fit", "Use"]
    assert replace(plain, error=0.3, sampler_was_chosen=False).advice[1].startswith("Merge")
    assert replace(plain, error=0.01).advice == []
    assert "cannot be told" in str(replace(plain, error=np.nan))


@pytest.mark.parametrize("graph", ["order", "complete"])
def test_a_missing_edge_is_to_be_mended_before_more_rows_are_sought(troubled, graph):
    advice = replace(troubled, graph=graph, error=0.4, error_shares={"rows": 1.0}).advice
    assert [text.split()[0] for text in advice] == ["Add", "Fit", "Check"]


def test_plot_shows_the_sizes_and_their_errors(troubled):
    shown = replace(troubled, error_by_feature=np.array([0.5, 0.1, np.inf]))
    ax = plot.diagnosis(shown, max_features=2, ax=Figure().subplots())
    cause, effect = troubled.ordering_effect[:2, 0]
    assert_allclose(
        [bar.get_width() for bar in ax.patches], [effect, cause, effect / 10, cause / 2]
    )
    with pytest.raises(TypeError, match="diagnose"):
        plot.diagnosis(np.ones(3))


def test_names_stay_text_and_a_pickle_says_the_same(troubled):
    for page in (troubled.to_html(), troubled._repr_html_()):
        assert "&lt;b&gt;$1" in page and "<b>" not in page
    assert str(pickle.loads(pickle.dumps(troubled))) == str(troubled)


def test_the_report_judges_the_users_own_sampler():
    class Uniform:
        def fit(self, X, *, n_levels, sample_weight):
            self.n_noise_ = 1

        def sample(self, X, known, noise):
            return np.repeat(noise - 0.5, X.shape[1], axis=2)

    X = np.random.default_rng(0).normal(size=(200, 3))
    explainer = AsymmetricShapleyExplainer(
        lambda X: X[:, 0] ** 2, sampler=Uniform(), random_state=0
    ).fit(X)
    diagnosis = explainer.diagnose(X[:50])
    # It takes the mean output for 1/12 where that is 1, which puts the values off by a half.
    assert 0.25 < diagnosis.error < 1 and diagnosis.error_shares["form"] > 0.5
