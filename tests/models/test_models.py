"""Models of other libraries, and models that misbehave."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import torch
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import SVC, LinearSVC
from skorch import NeuralNetBinaryClassifier, NeuralNetClassifier, NeuralNetRegressor
from spies import ENTRY_POINTS, SAMPLERS, explainer, people, person_score
from xgboost import XGBClassifier

NUMBERS = np.random.default_rng(0).normal(size=(40, 3))
LABELS = (NUMBERS[:, 0] > 0).astype(int)
BOOSTERS = {
    "lightgbm": LGBMClassifier(
        n_estimators=5, min_child_samples=3, min_data_per_group=3, n_jobs=1, verbose=-1
    ),
    "xgboost": XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1),
}


@pytest.fixture
def boosted(request):
    """A model of `city` alone, whose codes follow neither the alphabet nor the frequencies."""
    X, _ = people()
    X["city"] = pd.Categorical(X["city"], ["Pune", "Lima", "unused", "Oslo"])
    y = (X["city"] == "Lima").to_numpy(int)
    return BOOSTERS[request.param].fit(X.assign(member=True, income=0.0, visits=0), y), X, y


@pytest.mark.parametrize(
    ("boosted", "entry"),
    [
        *(("lightgbm", entry) for entry in ENTRY_POINTS),
        ("xgboost", "explain"),
        ("xgboost", "score"),
    ],
    indirect=["boosted"],
)
def test_boosters_read_category_columns_in_every_entry_point(boosted, entry):
    model, X, y = boosted
    by_city = dict(zip(X["city"], model.predict_proba(X), strict=True))
    assert by_city["Lima"][1] > by_city["Oslo"][1] + 0.2

    def look_up(X):
        return np.array([by_city[city] for city in X["city"]])

    run = ENTRY_POINTS[entry]
    # A network also reads the exact values of trees, so it learns them otherwise than a function.
    tolerance = 0.03 if entry == "surrogate" else 1e-12
    assert_allclose(run(model, X, y), run(look_up, X, y), atol=tolerance)


@pytest.mark.parametrize("boosted", BOOSTERS, indirect=True)
@pytest.mark.parametrize("dtype", ["category", object])
def test_boosters_get_the_training_categories_from_a_file_that_has_fewer(boosted, dtype):
    model, X, _ = boosted
    lima = X[X["city"] == "Lima"][:3]
    values = (
        explainer(model, "marginal")
        .fit(X)
        .transform(lima.astype({"city": str}).astype({"city": dtype}))
    )
    gain = model.predict_proba(lima)[0, 1] - model.predict_proba(X)[:, 1].astype(float).mean()
    assert_allclose(values, [[0, gain, 0, 0]] * 3, atol=1e-12)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_float32_network_gets_float32_even_from_float64_rows(sampler):
    X, layer = NUMBERS.astype(np.float32), torch.nn.Linear(3, 1, bias=False)
    layer.weight.data = torch.tensor([[2.0, 0.0, 0.0]])
    net = NeuralNetRegressor(layer).initialize()
    values = explainer(net, sampler, causal_ordering="sequential").fit(X).transform(NUMBERS[:3])
    expected = np.c_[2 * (NUMBERS[:3, 0] - NUMBERS[:, 0].mean()), np.zeros((3, 2))]
    assert_allclose(values, expected, atol=1e-6)


@pytest.mark.parametrize("binary", [False, True])
def test_an_untrained_network_is_trained_as_a_copy(binary):
    X, options = NUMBERS.astype(np.float32), {"max_epochs": 2, "train_split": None, "verbose": 0}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        if binary:
            net = NeuralNetBinaryClassifier(torch.nn.Linear(3, 1), **options)
        else:
            loss = torch.nn.CrossEntropyLoss
            net = NeuralNetClassifier(torch.nn.Linear(3, 2), criterion=loss, **options)
        fitted = explainer(net).fit(X, LABELS.astype(np.float32 if binary else np.int64))
    assert not net.initialized_
    expected = fitted.estimator_.predict_proba(X[:3])[:, 1]
    assert_allclose(fitted.explain(X[:3]).predictions, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        pd.DataFrame,
        lambda output: output[:, None],
        lambda output: pd.Series(output, dtype="Float64"),
        lambda output: output.astype(object),
        lambda output: torch.tensor(output, requires_grad=True),
        np.squeeze,
    ],
)
def test_predictions_may_come_in_any_container(wrap):
    values = explainer(lambda X: wrap(X[:, 0] * 2), "marginal").fit(NUMBERS).transform(NUMBERS[:1])
    assert_allclose(values, [[2 * (NUMBERS[0, 0] - NUMBERS[:, 0].mean()), 0, 0]], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda X: np.where(X[:, 0] > 0, np.nan, 0), "NaN or infinity for"),
        (lambda X: np.where(X[:, 0] > 0, np.inf, 0), "NaN or infinity for"),
        (lambda X: np.ma.masked_less(X[:, 0], 0), "NaN or infinity for"),
        (lambda X: [0.5 if x > 0 else pd.NA for x in X[:, 0]], "NaN or infinity for"),
        (lambda X: X[1:, 0], r"shape \(39,\) for 40 rows"),
        (lambda X: X.sum(), r"shape \(\) for 40 rows"),
        (lambda X: X[:, :2].T, r"shape \(2, 40\) for 40 rows"),
        (lambda X: X[:, :, None], r"shape \(40, 3, 1\) for 40 rows"),
        (lambda X: None, "returned None"),
        (lambda X: np.full(len(X), "1"), "'1', which is not a number"),
        (lambda X: X[:, 0] * 1j, "not a number"),
    ],
)
def test_unusable_predictions_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        explainer(model).fit(NUMBERS)


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_nan_on_drawn_rows_alone_stops_every_entry_point(entry):
    X, y = people()
    real = set(zip(X["member"], X["income"], strict=True))

    def model(X):
        return [
            0.5 if pair in real else np.nan for pair in zip(X["member"], X["income"], strict=True)
        ]

    with pytest.raises(ValueError, match="NaN or infinity"):
        ENTRY_POINTS[entry](model, X, y)


def test_a_model_that_rejects_missing_values_is_told_of_the_imputer():
    model, holed = LinearRegression().fit(NUMBERS, LABELS), np.where(NUMBERS > 1, np.nan, NUMBERS)
    for call in (explainer(model).fit, explainer(model).fit(NUMBERS).transform):
        with pytest.raises(ValueError, match=r"(?s)contains NaN.*put an imputer in its Pipeline"):
            call(holed)


def test_a_classifier_without_probabilities_is_explained_by_its_scores():
    model = LinearSVC().fit(NUMBERS, LABELS)
    fitted = explainer(model, "marginal", max_evals=1000).fit(NUMBERS)
    assert fitted.response_method_ == "decision_function"
    expected = model.coef_ * (NUMBERS[:3] - NUMBERS.mean(axis=0))
    assert_allclose(fitted.transform(NUMBERS[:3]), expected)
    for method in ("predict_proba", "log_odds"):
        with pytest.raises(ValueError, match=r"needs predict_proba.*CalibratedClassifierCV"):
            explainer(model, response_method=method).fit(NUMBERS)


class Labeller:
    classes_ = np.array(["no", "yes"])

    def __init__(self, answer="yes"):
        self.answer = answer

    def predict(self, X):
        return np.where(X[:, 0] > 0, self.answer, "no")


def test_a_classifier_with_only_labels_is_explained_by_how_often_it_says_the_class():
    values = explainer(Labeller(), "marginal").fit(NUMBERS).transform(NUMBERS)
    assert_allclose(values, np.c_[LABELS - LABELS.mean(), np.zeros((40, 2))], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "settings", "error", "message"),
    [
        ("model.pkl", {}, TypeError, "must be a model with predict_proba"),
        (Labeller("maybe"), {}, ValueError, "'maybe', which is not in its classes_"),
        (lambda X: X[:, 0], {"response_method": "log_odds"}, ValueError, r"outside \[0, 1\]"),
        (lambda X: X[:, 0], {"target": 1}, ValueError, "single numeric output"),
        (LinearRegression().fit(NUMBERS, NUMBERS), {}, ValueError, "3 outputs.*`target`"),
        (
            MultiOutputClassifier(LogisticRegression()).fit(NUMBERS, NUMBERS > 0),
            {},
            ValueError,
            "several labels per row.*`target`",
        ),
        (
            SVC(decision_function_shape="ovo").fit(NUMBERS, np.arange(40) % 3),
            {},
            ValueError,
            "pairs of classes",
        ),
    ],
)
def test_outputs_that_would_be_misread_are_refused(model, settings, error, message):
    with pytest.raises(error, match=message):
        explainer(model, **settings).fit(NUMBERS)


@pytest.mark.parametrize(
    "model",
    [lambda X: np.random.default_rng(len(X)).random(len(X)), lambda X: X[:, 0] - X[:, 0].mean()],
)
def test_a_model_that_is_random_or_reads_other_rows_gets_a_warning(model):
    with pytest.warns(UserWarning, match="random .* or depends on the other rows"):
        explainer(model).fit(NUMBERS)


def test_a_model_may_reuse_its_output_array():
    X, buffer = np.random.default_rng(0).normal(size=(9000, 2)), np.empty(20_000)
    fitted = explainer(lambda X: np.multiply(X[:, 0], 2, out=buffer[: len(X)]), "marginal").fit(X)
    assert_allclose(fitted.transform(X[:2]), 2 * (X[:2] - X.mean(axis=0)) * [1, 0], atol=1e-12)


def vandal(X):
    """Score people, and then overwrite the frame through every door that pandas leaves open."""
    output = person_score(X)
    for name in X.columns:
        with suppress(ValueError):  # read-only
            X[name].array[:] = X[name].iloc[0]
    X.loc[:, "income"] = -1.0
    del X["city"]
    return output


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_a_model_that_changes_its_frame_harms_neither_the_data_nor_the_values(entry):
    X, y = people()
    values = ENTRY_POINTS[entry](vandal, X, y)
    assert_frame_equal(X, people()[0])
    assert_array_equal(y, people()[1])
    assert_array_equal(values, ENTRY_POINTS[entry](person_score, X, y))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_model_that_changes_its_array_works_on_read_only_data(sampler):
    X = NUMBERS.copy()
    X.flags.writeable = False

    def doubling(X):
        X *= 2
        return X[:, 0]

    expected = explainer(lambda X: 2 * X[:, 0], sampler).fit(NUMBERS).transform(NUMBERS[:3])
    assert_array_equal(explainer(doubling, sampler).fit(X).transform(X[:3]), expected)


def test_training_in_place_leaves_the_data_alone():
    X, y = NUMBERS + 5, NUMBERS[:, 0] + 5
    explainer(LinearRegression(copy_X=False)).fit(X, y)
    assert_array_equal(np.c_[X, y], np.c_[NUMBERS, NUMBERS[:, 0]] + 5)


@pytest.mark.parametrize("sampler", ["marginal", "gaussian"])
def test_later_changes_to_the_data_reach_neither_the_explainer_nor_its_results(sampler):
    X = NUMBERS.copy()
    fitted = explainer(lambda X: X[:, 0] * X[:, 1], sampler).fit(X)
    before = fitted.explain(X[:3])
    X[:] = 0
    assert_array_equal(fitted.transform(NUMBERS[:3]), before.values)
    assert_array_equal(before.data, NUMBERS[:3])
    assert_array_equal(before.feature_values, NUMBERS[:3])
