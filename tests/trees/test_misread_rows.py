"""Every explained row is compared with the model, and one that was misread is called."""

import lightgbm as lgb
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor
from tree_models import hidden, lightgbm, misread

from skasv import AsymmetricShapleyExplainer
from skasv._trees import _learn

X = np.random.default_rng(0).normal(size=(300, 3))
SCORE = X[:, 0] * X[:, 1] + 2 * X[:, 0] + X[:, 2]


@pytest.fixture
def missing_cells_are_misread(monkeypatch):
    """No training row has one, so ``fit`` cannot notice."""
    read_members = _learn.read_members

    def wrong(*arguments):
        reading, in_float32 = read_members(*arguments)
        reading["trees"]["nodes"]["missing_right"] ^= True
        return reading, in_float32

    monkeypatch.setattr(_learn, "read_members", wrong)


@pytest.mark.usefixtures("missing_cells_are_misread")
@pytest.mark.parametrize(
    ("kind", "given"),
    [("Regressor", {}), ("Classifier", {}), ("Regressor", {"algorithm": "permutation"})],
    ids=["exact", "control variate", "plain draws"],
)
def test_just_the_misread_rows_are_explained_by_the_model(kind, given):
    model = lightgbm(kind).fit(X, SCORE if kind == "Regressor" else SCORE > 0)
    given |= {"sampler": "marginal", "max_evals": 300, "random_state": 0}
    read, called = (AsymmetricShapleyExplainer(m, **given).fit(X) for m in (model, hidden(model)))
    rows, odd = X.copy(), np.array([7, 150, 151])
    rows[odd, 0] = np.nan
    assert read.model_path_ == "trees"
    assert_array_equal(np.flatnonzero(misread(read, rows)), odd)
    found = read.explain(rows)
    assert_allclose(found.values[odd], called.transform(rows[odd]), atol=1e-10)
    assert_allclose(found.predictions, called.explain(rows).predictions, atol=1e-10)
    assert_array_equal(np.delete(found.values, odd, 0), np.delete(read.transform(X), odd, 0))
    assert_array_equal(read.transform(rows[[150]]), found.values[[150]])


@pytest.mark.usefixtures("missing_cells_are_misread")
def test_a_misreading_that_only_mixed_rows_show():
    """The row's own way through the tree does not pass the column of its missing cell."""
    model = DecisionTreeRegressor(max_depth=2).fit(X, (X[:, 0] > 0) * (5 + (X[:, 1] > 0)))
    read, called = (
        AsymmetricShapleyExplainer(m, sampler="marginal", algorithm="exact").fit(X[:40])
        for m in (model, hidden(model))
    )
    rows = np.array([[-1, np.nan, 0], [-1, 1, np.nan]])
    assert_array_equal(misread(read, rows), [True, False])
    assert_allclose(read.transform(rows), called.transform(rows), atol=1e-10)


def test_one_call_of_the_model_checks_the_rows_and_the_model(monkeypatch):
    explainer = AsymmetricShapleyExplainer(lightgbm("Regressor").fit(X, SCORE), sampler="marginal")
    engine, rows = explainer.fit(X)._read(X[:1])
    calls, predict = [], lgb.Booster.predict
    monkeypatch.setattr(
        lgb.Booster, "predict", lambda self, X, **k: calls.append(X) or predict(self, X, **k)
    )
    engine.game.current_shortcut.on(rows)
    assert len(calls) == 1
    assert engine.game.raw_values(engine.orders) is engine.game.raw_values(engine.orders)
