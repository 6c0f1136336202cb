"""Each kind of fitted state that an earlier release saved still gives the values it gave then."""

import pickle

import numpy as np
import pytest
from fixtures import explainers
from numpy.testing import assert_allclose

SAVED = sorted(
    (case, int(version))
    for path in explainers.FOLDER.glob("*.pickle.gz")
    for case, _, version in [path.name.removesuffix(".pickle.gz").rpartition("_")]
)
# A new solver may draw other noise. Chance takes one value in 150,000 this far, and there are
# about a thousand here.
MOST_STD_ERRORS = 4.5
ROUNDING = 1e-6  # of exact values, which a model may sum in single precision

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(scope="module", params=SAVED, ids=lambda saved: "{}_{}".format(*saved))
def opened(request):
    """Return a saved explainer, its rows, today's explanation of them, and the recorded one."""
    case, version = request.param
    try:
        explainer, recorded = explainers.read(case, version)
    except ModuleNotFoundError as error:
        if error.name not in ("lightgbm", "catboost"):
            raise
        pytest.skip(f"The saved model needs {error.name}.")
    rows = explainers.rows_of(case)
    return explainer, rows, explainer.explain(rows), recorded


def test_every_case_is_saved_and_interventions_in_every_format():
    assert {(case, 3) for case in explainers.CASES} <= set(SAVED)
    assert {("intervention", version) for version in (1, 2, 3)} <= set(SAVED)


def test_values_move_neither_in_one_row_nor_a_little_in_all(opened):
    _, _, today, recorded = opened
    shifts = today.values - recorded["values"]
    variances = today.std_errors**2 + recorded["std_errors"] ** 2
    assert (np.abs(shifts) <= MOST_STD_ERRORS * np.sqrt(variances) + ROUNDING).all()
    # Each row has noise of its own, so the sum shows a shift that hides in any one row's error.
    limits = MOST_STD_ERRORS * np.sqrt(variances.sum(axis=0)) + len(shifts) * ROUNDING
    assert (np.abs(shifts.sum(axis=0)) <= limits).all()
    assert_allclose(today.base_values, recorded["base_values"], rtol=1e-12)


def test_errors_keep_their_size(opened):
    """Or values that had lost their precision would pass on the strength of their wide errors."""
    _, _, today, recorded = opened
    norm = np.linalg.norm
    assert norm(today.std_errors) <= 2 * norm(recorded["std_errors"]) + ROUNDING
    if "uncertainty" in recorded:
        then = norm(recorded["uncertainty"])
        assert then / 2 - ROUNDING <= norm(today.uncertainty) <= 2 * then + ROUNDING


def test_read_models_and_learned_values_are_still_used(opened):
    explainer, _, today, recorded = opened
    assert explainer.model_path_ == recorded.get("model_path_", "black box")
    assert explainer.value_path_ == recorded.get("value_path_", "sampled")
    if explainer.value_path_ == "learned":  # which has no noise, but may sample an unusual row
        assert np.median(np.abs(today.values - recorded["values"])) <= ROUNDING


def test_saving_again_changes_nothing(opened):
    explainer, rows, today, _ = opened
    again = pickle.loads(pickle.dumps(explainer)).explain(rows[:2])
    assert_allclose(again.values, today.values[:2], atol=1e-9)
