"""A feature that gets no credit, because earlier ones fix it, has its cause named."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from skasv import AsymmetricShapleyExplainer, plot


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"net": rng.integers(100, size=400), "tax": rng.integers(30, size=400)})
    city = rng.integers(12, size=400)
    return X.assign(
        total=X.net + X.tax, city=[f"c{k}" for k in city], zone=np.array(list("NSW"))[city % 3]
    )


def charge(X):
    return X["total"] + 20.0 * (X["zone"] == "N")


def fitted(X, ordering, **settings):
    return AsymmetricShapleyExplainer(
        charge,
        causal_ordering=ordering,
        sampler="gaussian",
        max_evals=200,
        random_state=0,
        **settings,
    ).fit(X)


@pytest.fixture(scope="module")
def explainer(orders):
    return fitted(orders, [["net", "tax", "city"], ...])


def causes(result):
    return [caveat.split(", so ")[0] for caveat in result.caveats if "fixed by" in caveat]


def test_the_results_and_the_diagnosis_name_the_cause_of_each_zero(explainer, orders):
    result = explainer.explain(orders[:4])
    assert_allclose(result[:, ["total", "zone"]].values, 0, atol=1e-9)
    expected = ["'total' is fixed by 'net' and 'tax'", "'zone' is fixed by 'city'"]
    assert causes(result) == expected
    assert causes(explainer.explain_global(orders[:20], charge(orders[:20]))) == expected
    printed = " ".join(repr(explainer.diagnose(orders[:4])).split())
    assert all(cause in printed for cause in expected) and "explain_paths" in printed


@pytest.mark.parametrize("draw", [plot.waterfall, plot.bar, plot.beeswarm])
def test_a_plot_says_that_some_zeros_have_a_cause(explainer, orders, draw):
    ax = draw(explainer.explain(orders[:4]), ax=Figure().subplots())
    assert "earlier ones fix" in ax.texts[-1].get_text()


def test_a_cause_that_is_fixed_itself_passes_the_credit_on(orders):
    X = orders[["net", "city", "zone", "total"]].assign(total=orders.net + 7 * (orders.zone == "N"))
    result = fitted(X, [["net", "city"], "zone", "total"]).explain(X[:2])
    assert causes(result) == ["'zone' is fixed by 'city'", "'total' is fixed by 'net' and 'city'"]


def test_no_cause_is_claimed_for_rows_that_break_the_rule(explainer, orders):
    rows = orders[:2].assign(total=orders.total[:2] + np.array([0, 9]))
    assert "In some rows, 'total' is fixed by 'net' and 'tax'" in causes(explainer.explain(rows))
    assert causes(explainer.explain(rows[1:])) == ["'zone' is fixed by 'city'"]


def test_no_cause_is_claimed_where_the_ordering_leaves_the_feature_some_credit(explainer, orders):
    orderings = {"none": None, "tax last": [["net", "city"], ...]}
    explanations = explainer.compare_orderings(orders[:2], orderings).explanations
    assert causes(explanations["none"]) == []
    assert causes(explanations["tax last"]) == ["'zone' is fixed by 'city'"]


def test_a_group_is_fixed_only_if_all_its_columns_are(orders):
    groups = {"parts": ["net", "tax"], "derived": ["total", "zone"]}
    explainer = fitted(orders, [["parts", "city"], "derived"], groups=groups)
    assert causes(explainer.explain(orders[:2])) == ["'derived' is fixed by 'parts' and 'city'"]
    orderings = {"none": None, "city last": ["parts", "derived", "city"]}
    assert (
        causes(explainer.compare_orderings(orders[:2], orderings).explanations["city last"]) == []
    )
