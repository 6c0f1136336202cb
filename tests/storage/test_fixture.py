"""Files saved in every format still open: results as they were, explainers within their errors."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from fixtures.frames import LIBRARIES, make_frame
from fixtures.stored import plain
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import BaseEstimator, clone

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector
from skasv._storage._versioned import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "fixtures"
FILES = sorted(path.stem for path in FOLDER.glob("version_*.pickle"))
# A new solver may draw other noise. Of the 400 or so values here, chance takes none this far.
MOST_STD_ERRORS = 4.5


@cache
def load(file):
    """Return the saved objects by name, their table and labels, and their recorded answers."""
    objects, *table, recorded = pickle.loads((FOLDER / f"{file}.pickle").read_bytes())
    return objects, *(table or make_frame(file.rpartition("_")[2])), recorded


def saved(file, kind):
    objects, X, y, recorded = load(file)
    found = [(name, o, X, y, recorded[name]) for name, o in objects.items() if isinstance(o, kind)]
    assert found
    return found


def recorded_part(found, recorded):
    """Leave out the fields that a result within another has gained since it was saved."""
    if not (isinstance(found, dict) and isinstance(recorded, dict)):
        return found
    keys = recorded if "feature_names" in recorded else found
    return {key: recorded_part(found[key], recorded.get(key)) for key in keys}


def assert_within_errors(found, recorded, errors, name):
    assert np.isfinite(errors).all(), name
    assert (np.abs(found - recorded) <= MOST_STD_ERRORS * errors + 1e-9).all(), name


def test_every_format_has_its_files():
    wanted = [*range(1, FORMAT_VERSION + 1), *(f"1_{library}" for library in LIBRARIES)]
    assert {f"version_{name}" for name in wanted} <= set(FILES)


@pytest.mark.parametrize("file", FILES)
def test_saved_objects_print_and_can_be_saved_again(file):
    for name, thing, *_ in saved(file, object):
        assert repr(thing).strip(), name
        assert repr(pickle.loads(pickle.dumps(thing))).split()[0] == repr(thing).split()[0], name
        if hasattr(thing, "_repr_html_"):
            assert "<table" in thing._repr_html_() or "<div" in thing._repr_html_(), name


@pytest.mark.parametrize("file", FILES)
def test_saved_results_are_exactly_as_they_were(file):
    results = [case for case in saved(file, object) if not isinstance(case[1], BaseEstimator)]
    assert len(results) >= 2
    for name, result, _, _, recorded in results:
        for attribute, value in recorded.items():
            found = recorded_part(plain(getattr(result, attribute)), value)
            assert_equal(found, value, err_msg=f"{attribute} of {name}")


@pytest.mark.parametrize("file", FILES)
def test_saved_explainers_give_their_values_within_the_standard_errors(file):
    for name, explainer, X, y, recorded in saved(file, AsymmetricShapleyExplainer):
        local = explainer.explain(X[:3])
        errors = np.hypot(local.std_errors, recorded["std_errors"])
        assert_within_errors(local.values, recorded["values"], errors, name)
        # Or a solver that had lost its precision would pass on the strength of its wide errors.
        assert np.linalg.norm(local.std_errors) <= 2 * np.linalg.norm(recorded["std_errors"]) + 1e-9
        assert_allclose(local.base_values, recorded["base_values"], rtol=1e-12, err_msg=name)
        assert_equal(explainer.get_feature_names_out(), recorded["names"], err_msg=name)
        overall = explainer.explain_global(X[:5], y[:5])
        assert_within_errors(overall.values, recorded["global"], overall.std_errors, name)


@pytest.mark.parametrize("file", FILES)
def test_saved_selectors_keep_their_columns(file):
    for _, selector, X, _, recorded in saved(file, AsymmetricShapleySelector):
        kept = np.asarray(selector.transform(X[:3]))
        assert_equal(kept.astype(str), recorded["kept"].astype(str))  # missing cells are unequal
        assert_equal(selector.accuracy_curve_, recorded["curve"])


@pytest.mark.parametrize("file", FILES)
def test_saved_estimators_clone_with_all_of_todays_parameters(file):
    for name, estimator, *_ in saved(file, BaseEstimator):
        twin = clone(estimator)
        assert twin.get_params(deep=False).keys() == type(twin)(None).get_params(deep=False).keys()
        assert twin.estimator is estimator.estimator, name
        clone(estimator.sampler_)


@pytest.mark.parametrize("file", FILES)
def test_a_saved_sampler_serves_a_new_explainer(file):
    objects, X, _, recorded = load(file)
    old = objects["auto"]
    found = clone(old).set_params(sampler=old.sampler_).fit(X).explain(X[:3])
    errors = np.hypot(found.std_errors, recorded["auto"]["std_errors"])
    assert_within_errors(found.values, recorded["auto"]["values"], errors, file)


def test_a_corrected_explainer_of_format_2_keeps_its_correction_and_drops_its_rows():
    """Its additive terms and its boosted trees move the values by many standard errors."""
    stored = (FOLDER / "corrected_in_version_2.pickle").read_bytes()
    explainer, X, recorded = pickle.loads(stored)
    again = pickle.dumps(explainer)
    for opened in (explainer, pickle.loads(again)):
        found = opened.explain(X)
        errors = np.hypot(found.std_errors, recorded["std_errors"])
        assert_within_errors(found.values, recorded["values"], errors, "corrected")
    sizes = [np.linalg.norm(own) for own in (found.uncertainty, recorded["uncertainty"])]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.15)
    first_row = np.array(X[0, :2], dtype=float).tobytes()
    assert first_row in stored and first_row not in again
