"""A model gets the sparse form that it was trained on."""

import pickle

import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression

from skasv import AsymmetricShapleyExplainer

COUNTS = np.random.default_rng(0).poisson(0.6, (200, 2)).astype(float)
Y = 5 * (COUNTS[:, 0] > 0) + COUNTS[:, 0] * COUNTS[:, 1]


def marginal(model, X, y=None):
    return AsymmetricShapleyExplainer(model, sampler="marginal").fit(X, y)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("sampler", ["marginal", "gaussian"])
def test_the_model_sees_only_the_training_form(form, sampler):
    seen = set()

    def model(X):
        seen.add(type(X))
        return X @ np.array([1.0, 2.0])

    given = {"sampler": sampler, "max_evals": 64, "random_state": 0}
    explainer = AsymmetricShapleyExplainer(model, **given).fit(form(COUNTS))
    values = explainer.transform(form(COUNTS[:3]))
    assert_array_equal(explainer.transform(COUNTS[:3]), values)
    assert seen == {form}
    assert_allclose(
        AsymmetricShapleyExplainer(model, **given).fit(COUNTS).transform(COUNTS[:3]), values
    )


def test_xgboost_reads_the_absent_cells_as_missing():
    X = sparse.csr_matrix(COUNTS)
    explainer = marginal(xgb.XGBRegressor(n_estimators=10, n_jobs=1), X, Y)  # trains it too
    model, row = explainer.estimator_, COUNTS[np.argmax(Y)]
    assert np.abs(model.predict(X) - model.predict(COUNTS)).max() > 1

    def worth(known):
        return model.predict(sparse.csr_matrix(np.where(known, row, COUNTS))).mean(dtype=float)

    first = (worth([1, 0]) - worth([0, 0]) + worth([1, 1]) - worth([0, 1])) / 2
    assert explainer.model_path_ == "trees"
    loaded = pickle.loads(pickle.dumps(explainer))
    assert_allclose(loaded.explain(X[np.argmax(Y)]).values[0, 0], first, atol=1e-5)


def test_stored_zeros_get_a_warning_and_too_many_columns_an_error():
    X = sparse.csr_array(COUNTS)
    X.data[0] = 0
    with pytest.warns(UserWarning, match="stores 1 zeros"):
        marginal(LinearRegression().fit(X, Y), X)
    with pytest.raises(ValueError, match="the limit is 5,000"):
        marginal(lambda X: X.sum(axis=1), sparse.csr_array((10**6, 10**6)))
