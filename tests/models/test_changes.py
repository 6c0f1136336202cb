"""A model or a parameter that changes after fit is noticed, and nothing else is."""

import copy
import io
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from spies import explainer, people, person_score

from skasv._models._compare import departure

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X[:, 1]
METHODS = {
    "transform": lambda fitted: fitted.transform(X[:2]),
    "explain": lambda fitted: fitted.explain(X[:2]),
    "explain_global": lambda fitted: fitted.explain_global(X[:5], Y[:5]),
    "coalition_value": lambda fitted: fitted.coalition_value(X[:2], [0]),
    "subset_accuracy": lambda fitted: fitted.subset_accuracy(X[:5], Y[:5], [0]),
    "score": lambda fitted: fitted.score(X[:5]),
}


@pytest.mark.parametrize("sampler", ["gaussian", "marginal"])
@pytest.mark.parametrize("call", METHODS.values(), ids=METHODS)
def test_every_method_refuses_a_retrained_model_until_fit_is_called(call, sampler):
    model = LinearRegression().fit(X, Y)
    fitted = explainer(model, sampler).fit(X)
    call(fitted)
    model.fit(X, Y + 100)
    with pytest.raises(ValueError, match=r"changed since fit.*moved by 100.*Fit the explainer"):
        call(fitted)
    call(fitted.fit(X))


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-12, 0), (1, 1e8)])
def test_a_small_change_in_what_a_function_closes_over_is_noticed(scale, offset):
    weights = np.ones(3)
    fitted = explainer(lambda X: offset + scale * X @ weights, "marginal").fit(X)
    weights[2] = 1.05
    with pytest.raises(ValueError, match="changed since fit"):
        fitted.transform(X[:1])


def test_a_change_to_a_rare_outcome_is_noticed():
    cut = [np.sort(Y)[-2]]
    fitted = explainer(lambda X: X[:, 1] > cut[0], "marginal").fit(X)
    cut[0] = np.inf
    with pytest.raises(ValueError, match="changed since fit"):
        fitted.transform(X[:1])


def test_renamed_classes_are_noticed_after_pickling():
    fitted = explainer(LogisticRegression().fit(X, Y > 0), "marginal").fit(X)
    loaded = pickle.loads(pickle.dumps(fitted))
    loaded.estimator_.fit(X, np.where(Y > 0, "yes", "no"))
    with pytest.raises(ValueError, match="its classes were"):
        loaded.transform(X[:1])


@pytest.mark.filterwarnings("ignore:The model's output for the same row changed")
@pytest.mark.parametrize(
    "noisy",
    [
        lambda X, rng: X[:, 0] + rng.normal(size=len(X)),
        lambda X, rng: X[:, 0] + 0.001 * rng.standard_t(3, size=len(X)),
        lambda X, rng: (X[:, 0] > 0) ^ (rng.random(len(X)) < 0.005),
        lambda X, rng: X[:, 0] - X[:, 0].mean(),
    ],
    ids=["noise", "faint noise", "rare flips", "batch"],
)
def test_a_random_or_batch_dependent_model_is_not_taken_for_a_changed_one(noisy):
    rng = np.random.default_rng(0)
    for _ in range(10):
        fitted = explainer(lambda X: noisy(X, rng), "marginal", max_evals=8).fit(X)
        for _ in range(10):
            assert np.isfinite(fitted.transform(X[:1])).all()


@pytest.mark.parametrize(
    "fill",
    [
        lambda X: X.fillna({"size": X["size"].mean()}),
        lambda X: X.assign(size=X["size"].ffill().bfill()),
        lambda X: X.fillna({"kind": X["kind"].mode()[0]}),
    ],
    ids=["mean", "neighbour", "commonest level"],
)
def test_a_step_that_fills_rare_gaps_from_its_batch_gets_a_warning(fill):
    table = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0.5, "big", "small")})
    table.loc[[120, 171], "size"] = np.nan
    table.loc[77, "kind"] = None

    def score(X):
        return X["size"].fillna(0) + 3 * (X["kind"] == "big")

    with pytest.warns(UserWarning, match="depends on the other rows in a batch"):
        explainer(lambda X: score(fill(X)), "marginal").fit(table)
    with warnings.catch_warnings(action="error"):
        explainer(score, "marginal").fit(table)


def test_a_model_that_has_become_random_gets_a_warning():
    rng, dropout = np.random.default_rng(0), [0.0]
    fitted = explainer(lambda X: X[:, 0] * (rng.random(len(X)) >= dropout[0])).fit(X)
    dropout[0] = 0.5
    with pytest.warns(UserWarning, match="has become random"):
        fitted.transform(X[:1])


@given(
    st.sampled_from([np.float16, np.float32, np.float64]),
    st.floats(-1000, 1000),
    st.floats(0, 10),
)
def test_another_machines_rounding_is_no_change(dtype, offset, spread):
    here = (offset + 0.3 + spread * X[:16, :1]).astype(dtype)
    here[0] = 0.3  # a table of whole numbers is taken for counts
    there = np.nextafter(here, dtype(np.inf)).astype(float)
    assert not departure(here.astype(float), lambda: there)


def test_rounding_near_certainty_is_no_change_in_log_odds():
    top = [np.float32(1 - 2e-6)]
    fitted = explainer(
        lambda X: np.where(X[:, 0] > 0, top[0], np.float32(0.5)), response_method="log_odds"
    ).fit(X)
    top[0] = np.nextafter(top[0], np.float32(0))
    assert np.isfinite(fitted.transform(X[:1])).all()


CHANGES = {
    "direction": "proximate",
    "causal_ordering": [1, 0],
    "sampler": "mixture",
    "random_state": 1,
    "estimator": Ridge(),
}


@pytest.mark.parametrize("assign", [setattr, lambda owner, k, v: owner.set_params(**{k: v})])
@pytest.mark.parametrize("name", CHANGES)
def test_a_parameter_changed_after_fit_is_refused_until_it_is_set_back(name, assign):
    fitted = explainer(Ridge().fit(X, Y), causal_ordering=[0, 1]).fit(X)
    expected, old = fitted.transform(X[:2]), getattr(fitted, name)
    assign(fitted, name, CHANGES[name])
    with pytest.raises(NotFittedError, match=f"{name} was set after fit"):
        fitted.transform(X[:2])
    assign(fitted, name, copy.copy(old) if name == "causal_ordering" else old)
    assert_array_equal(fitted.transform(X[:2]), expected)


def test_a_parameter_inside_a_model_that_was_trained_here_counts_too():
    fitted = explainer(Ridge(alpha=1.0)).fit(X, Y)
    with pytest.raises(NotFittedError, match="estimator__alpha was set after fit"):
        fitted.set_params(estimator__alpha=5.0).set_params(estimator__alpha=9.0).transform(X[:1])
    fitted.set_params(estimator__alpha=1.0).transform(X[:1])


def test_saving_and_copying_change_no_parameter():
    settings = {"categorical_features": np.zeros(3, bool), "causal_ordering": [0, ...]}
    fitted, file = explainer(Ridge(), **settings).fit(X, Y), io.BytesIO()
    joblib.dump(fitted, file)
    for twin in (joblib.load(io.BytesIO(file.getvalue())), copy.deepcopy(fitted)):
        assert_allclose(twin.transform(X[:2]), fitted.transform(X[:2]))


def test_the_stored_rows_hold_no_object_of_a_frame_library():
    saved = pickle.dumps(
        explainer(person_score).fit(people()[0]).__getstate__()["_state_"]["model"]
    )
    assert b"pandas." not in saved
    assert b"pyarrow." not in saved
