"""The plain view of a read model predicts what the model does, and knows what each test reads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from tree_models import MAKERS, calibrated, catboost, encoded, fitted, lightgbm, make_table

from skasv import AsymmetricShapleyExplainer
from skasv._trees._flat import FlatTerms, flatten


def flattened(model, X):
    engine, rows = AsymmetricShapleyExplainer(model, sampler="marginal").fit(X)._read(X)
    return flatten(engine.conditional_game.shortcut, rows.codes), rows


def raw_scores(flat, rows):
    if isinstance(flat, FlatTerms):
        return flat.terms(rows).sum(axis=1)
    right = flat.goes_right(rows)
    reaches = np.zeros((len(flat.test), len(rows)), dtype=bool)
    reaches[flat.roots[:-1]] = True
    for node in np.flatnonzero(flat.test >= 0):  # parents must come first for this to work
        reaches[flat.right[node]] = reaches[node] & right[flat.test[node]]
        reaches[flat.left[node]] = reaches[node] & ~right[flat.test[node]]
    scores = np.zeros((len(rows), flat.n_scores))
    for tree, first in enumerate(flat.first_score):
        nodes = slice(*flat.roots[tree : tree + 2])
        scores[:, first : first + flat.values.shape[1]] += reaches[nodes].T @ flat.values[nodes]
    return scores


def assert_true_to(model, X):
    flat, rows = flattened(model, X)
    for given in (rows, rows.codes):
        outputs = flat.shortcut.outputs_of(raw_scores(flat, given))
        assert_allclose(outputs, model.predict_proba(X), atol=1e-5)
    if isinstance(flat, FlatTerms):
        return flat
    for column in range(X.shape[1]):
        codes = rows.codes.copy()
        codes[:, column] = np.roll(codes[:, column], 1)
        others = np.flatnonzero(~flat.test_columns[:, column])
        assert_array_equal(flat.goes_right(codes, others), flat.goes_right(rows)[others])
    return flat


@pytest.mark.parametrize("name", MAKERS)
def test_every_family(name):
    model, X, _ = fitted(name, "multiclass")
    assert_true_to(model, X)


def test_members_of_a_calibrated_model():
    X, score = make_table()
    flat = assert_true_to(calibrated(lightgbm("Classifier")).fit(X, score > 1), X)
    assert flat.n_scores == 2
    assert (flat.test_columns.sum(axis=1) == 1).all()
    assert len(flat.test_columns) < (flat.test >= 0).sum()  # repeated tests are listed once


def test_tests_of_several_columns():
    X, score = make_table()
    mixed = encoded(make_pipeline(PCA(3), lightgbm("Classifier"))).fit(X, score > 1)
    assert assert_true_to(mixed, X).test_columns.all()

    X = X.assign(colour=X["colour"].cat.codes)
    model = catboost("Classifier", cat_features=["town", "colour"], max_ctr_complexity=3)
    model.fit(X, (X["colour"] + X["town"].cat.codes) % 2)
    assert assert_true_to(model, X).test_columns[:, [1, 3]].all(axis=1).any()
