"""scikit-learn's conventions.

scikit-learn's checks fit and transform hundreds of times. So they always run with quick settings,
and with the default ones as a study.
"""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from skorch import NeuralNetClassifier

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector, unresolved_discrimination
from skasv.samplers import GaussianSampler

# The checks fit to random labels.
pytestmark = pytest.mark.filterwarnings("ignore:.*no better than none")

QUICK = [
    AsymmetricShapleyExplainer(Ridge(), sampler="marginal", max_evals=1000, cv=2),
    AsymmetricShapleySelector(LogisticRegression(), sampler="marginal"),
]
DEFAULTS = [
    AsymmetricShapleyExplainer(LogisticRegression()),
    AsymmetricShapleySelector(Ridge()),
]
LEFT_OUT_CHECKS = [
    "check_dataframe_column_names_consistency",
    "check_get_feature_names_out_error",
    "check_global_output_transform_pandas",
    "check_global_set_output_transform_polars",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
]
CROSS_FITTED_CHECKS = ["check_transformer_general", "check_transformer_data_not_an_array"]

RANDOM_ROWS = (
    "A learned sampler holds out random rows, so weights equal repeats only in distribution, as "
    "for KMeans. The marginal sampler passes this check."
)
NOT_REPEATS = (
    "The selector weighs each gain against its noise, and a row of weight three is less evidence "
    "than three rows. Its draws also differ from row to row."
)
CROSS_FITTED = (
    "fit_transform is cross-fitted, so it differs from fit().transform() on purpose, as "
    "TargetEncoder's does. With cv=None the check passes."
)


def expected_failures(estimator):
    on_weights = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    if isinstance(estimator, AsymmetricShapleySelector):
        return dict.fromkeys(on_weights, NOT_REPEATS)
    failures = {} if estimator.sampler == "marginal" else dict.fromkeys(on_weights, RANDOM_ROWS)
    if estimator.cv is not None:
        failures |= dict.fromkeys(CROSS_FITTED_CHECKS, CROSS_FITTED)
    return failures


@estimator_checks.parametrize_with_checks(QUICK, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check, request):
    if expected := request.node.get_closest_marker("xfail"):
        pytest.xfail(expected.kwargs["reason"])  # they are slow to fail, and the study runs them
    check(estimator)


@pytest.mark.parametrize("name", CROSS_FITTED_CHECKS)
def test_only_cross_fitting_fails_the_checks_that_are_blamed_on_it(name):
    check = getattr(estimator_checks, name)
    with pytest.raises(AssertionError, match="fit_transform and transform outcomes not consistent"):
        check("explainer", clone(QUICK[0]))
    check("explainer", clone(QUICK[0]).set_params(cv=None))


@pytest.mark.study
@estimator_checks.parametrize_with_checks(DEFAULTS, expected_failed_checks=expected_failures)
def test_estimator_checks_with_default_settings(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("name", LEFT_OUT_CHECKS)
@pytest.mark.parametrize(
    "estimator",
    [
        AsymmetricShapleyExplainer(LogisticRegression(), sampler="marginal", max_evals=64, cv=2),
        AsymmetricShapleySelector(LogisticRegression(), sampler="marginal"),
    ],
    ids=["explainer", "selector"],
)
def test_checks_that_check_estimator_leaves_out(estimator, name):
    getattr(estimator_checks, name)(type(estimator).__name__, estimator)


def explain(model, **settings):
    defaults = {"sampler": "gaussian", "max_evals": 100, "random_state": 0}
    return AsymmetricShapleyExplainer(model, **defaults | settings)


@pytest.fixture
def X():
    cells = np.random.default_rng(0).normal(size=(90, 3))
    return pd.DataFrame(cells, columns=["a", "b", "c"], index=np.arange(90)[::-1])


@pytest.fixture
def y(X):
    return (X.a + X.c > 0).to_numpy().astype(int)


def linear_terms(model, X):
    """The Shapley values of a linear model under the marginal sampler."""
    return (X - X.mean()) * model.coef_


def test_a_pipeline_passes_named_values_on(X):
    model = LinearRegression().fit(X, X.a - 2 * X.c)
    explainer = explain(model, sampler="marginal", max_evals="auto")
    pipeline = make_pipeline(explainer, StandardScaler(with_std=False))
    values = pipeline.set_output(transform="pandas").fit_transform(X)
    pd.testing.assert_frame_equal(values, linear_terms(model, X), atol=1e-10)


def test_a_column_transformer_explains_some_columns_with_a_fitted_model(X, y):
    part = X[["c", "a"]]
    model = LinearRegression().fit(part, X.a - 2 * X.c)
    explainer = explain(model, sampler="marginal", max_evals="auto")
    columns = ColumnTransformer([("asv", explainer, ["c", "a"])], remainder="passthrough")
    found = columns.set_output(transform="pandas").fit_transform(X, y)
    assert list(found) == ["asv__c", "asv__a", "remainder__b"]
    assert_allclose(found.iloc[:, :2], linear_terms(model, part), atol=1e-10)


@pytest.mark.parametrize(("library", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_output_columns_are_named_for_groups_and_classes(X, library, frame):
    y = np.array(["low", "mid", "top"])[np.digitize(X.a, [-0.5, 0.5])]
    settings = {"groups": {"ac": ["a", "c"]}, "target": ["top", "low"]}
    explainer = explain(LogisticRegression(), **settings).fit(X, y)
    values = explainer.explain(X).values
    found = clone(explainer.set_output(transform=library)).fit(X, y).transform(X)
    assert isinstance(found, frame)
    assert list(found.columns) == ["ac_top", "b_top", "ac_low", "b_low"]
    assert_allclose(found["b_top"], values[:, 1, 0])
    assert_allclose(found["ac_low"], values[:, 0, 1])


def test_input_names_can_be_given_for_an_array(X, y):
    explainer = explain(LogisticRegression(), groups={"ends": [0, 2]}).fit(X.to_numpy(), y)
    assert explainer.get_feature_names_out().tolist() == ["ends", "x1"]
    assert explainer.get_feature_names_out(["p", "q", "r"]).tolist() == ["ends", "q"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_global_output_setting_changes_no_value(X, y, library):
    X, y = X[:30], y[:30]
    explainer = explain(make_pipeline(StandardScaler(), LogisticRegression()), sampler="auto", cv=2)
    expected = explainer.fit_transform(X, y)
    with config_context(transform_output=library):
        assert_allclose(explainer.fit_transform(X, y).to_numpy(), expected, atol=1e-10)
        assert isinstance(explainer.explain(X).values, np.ndarray)


def test_select_from_model_reads_the_global_values(X, y):
    for model in (LogisticRegression(), LogisticRegression().fit(X, y)):
        selector = SelectFromModel(explain(model)).fit(X, y)
        assert selector.get_feature_names_out().tolist() == ["a", "c"]


def test_a_grid_search_finds_the_truer_sampler(X):
    X = X.assign(b=X.a + 0.1 * X.b)
    grid = {"sampler": ["marginal", "gaussian", GaussianSampler()]}
    search = GridSearchCV(explain(lambda X: X.a + X.b), grid, cv=2, error_score="raise").fit(X)
    marginal, *learned = search.cv_results_["mean_test_score"]
    assert marginal < 1.2 * min(learned) < 0
    assert isinstance(search.best_estimator_.sampler_, GaussianSampler)


def skorch_net():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Softmax(-1))
    return NeuralNetClassifier(module, max_epochs=1, batch_size=4096, train_split=None, verbose=0)


FITTED_MODELS = {
    "model": lambda X, y: LogisticRegression().fit(X, y),
    "pipeline": lambda X, y: make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y),
    "frozen": lambda X, y: FrozenEstimator(LogisticRegression().fit(X, y)),
    "skorch": lambda X, y: skorch_net().fit(X, y),
    "skorch in a pipeline": lambda X, y: make_pipeline(StandardScaler(), skorch_net()).fit(X, y),
}


@pytest.mark.parametrize("make", FITTED_MODELS.values(), ids=FITTED_MODELS)
def test_a_fitted_model_stays_fitted_through_clone(X, y, make):
    X = np.array(X, dtype="float32")
    model = make(X, y)
    before = model.predict_proba(X)
    explainer = clone(make_pipeline(explain(model))).fit(X, 1 - y)[0]
    selector = clone(AsymmetricShapleySelector(model, sampler="marginal")).fit(X, 1 - y)
    assert explainer.estimator_ is selector.estimator_ is model
    assert_array_equal(model.predict_proba(X), before)
    assert_allclose(explainer.explain(X).predictions, before[:, 1], atol=1e-6)


@pytest.mark.parametrize("wrap", [lambda sampler: sampler, FrozenEstimator])
def test_a_fitted_sampler_stays_fitted_through_clone(X, y, wrap):
    first = explain(LogisticRegression()).fit(X, y)
    before, sampler = joblib.hash(first.sampler_), wrap(first.sampler_)
    second = clone(explain(first.estimator_, sampler=sampler)).fit(X)
    assert second.sampler_ is sampler
    assert_array_equal(second.transform(X), first.transform(X))
    with pytest.warns(UserWarning, match="another population"):
        clone(second).fit(X[:20] + 5)
    assert joblib.hash(first.sampler_) == before


def test_fitted_models_in_a_grid_stay_fitted_when_frozen(X, y):
    model = LogisticRegression().fit(X, y)
    grid = {"estimator": [FrozenEstimator(model)]}
    search = GridSearchCV(explain(None), grid, cv=2, error_score="raise").fit(X, 1 - y)
    assert_array_equal(search.best_estimator_.estimator_.coef_, model.coef_)


def test_what_is_unfitted_is_cloned_and_left_so(X, y):
    net, sampler = skorch_net(), GaussianSampler()
    explainer = explain(net, sampler=sampler).fit(X.to_numpy("float32"), y)
    assert len(explainer.estimator_.history) == 1
    assert not net.initialized_
    assert vars(sampler) == vars(GaussianSampler())
    with pytest.raises(NotFittedError):
        clone(explainer).transform(X)
    with pytest.raises(ValueError, match="Pass y, or pass a fitted model"):
        explain(LogisticRegression()).fit(X)


def test_an_unfitted_model_is_trained_once_per_fold(X, y):
    sizes = []

    class Counted(LogisticRegression):
        def fit(self, X, y):
            sizes.append(len(X))
            return super().fit(X, y)

    pipeline = make_pipeline(explain(Counted(), cv=None), LogisticRegression())
    cross_validate(pipeline, X, y, cv=3, error_score="raise")
    assert sizes == [60, 60, 60]


def test_weights_reach_the_last_step_of_an_unfitted_pipeline(X):
    weights = np.arange(len(X)) % 3
    explainer = explain(make_pipeline("passthrough", Ridge())).fit(X, X.a**2, sample_weight=weights)
    assert_allclose(explainer.estimator_[-1].coef_, Ridge().fit(X, X.a**2, weights).coef_)


def test_only_an_unfitted_model_can_be_tuned(X, y):
    assert explain(LogisticRegression()).set_params(estimator__max_iter=3).estimator.max_iter == 3
    explainer = explain(LogisticRegression().fit(X, y))
    explainer.set_params(**explainer.get_params())
    with pytest.raises(ValueError, match="estimator__max_iter would have no effect"):
        explainer.set_params(estimator__max_iter=3)
    assert explainer.estimator.max_iter == 100


@pytest.mark.parametrize("n_classes", [2, 3])
def test_fit_transform_never_lets_y_pick_the_class(X, n_classes):
    y = np.digitize(X.a, [-0.5, 0.5][: n_classes - 1])
    model = LogisticRegression().fit(X, y)
    wrong = (y + 1) % n_classes
    assert_array_equal(explain(model).fit_transform(X, wrong), explain(model).fit_transform(X))


@pytest.mark.parametrize(
    ("run", "bar"),
    [
        (lambda X, y, **given: explain(Ridge(), **given).fit_transform(X, y), "Explaining"),
        (lambda X, y, **given: AsymmetricShapleySelector(Ridge(), **given).fit(X, y), "Selecting"),
        (
            lambda X, y, **given: unresolved_discrimination(
                Ridge(), X, y, sensitive="a", resolving="b", **given
            ),
            "Explaining",
        ),
    ],
    ids=["explainer", "selector", "fairness"],
)
def test_progress_is_shown_only_on_request(X, y, run, bar, capfd, recwarn):
    run(X, y)
    assert capfd.readouterr() == ("", "")
    assert not recwarn
    run(X, y, verbose=1)
    assert f"{bar}: 100%" in capfd.readouterr().err
