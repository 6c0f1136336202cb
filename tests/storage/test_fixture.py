"""Files saved in every format version still open, and give the values that they gave then."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from fixtures.stored import answers

from skasv._storage._versioned import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_saved_objects_give_their_recorded_values(version):
    path = Path(__file__).parents[1] / "fixtures" / f"version_{version}.pickle"
    objects, X, y, expected = pickle.loads(path.read_bytes())
    for name, saved in objects.items():
        found = answers(saved, X, y)
        for key, value in expected[name].items():
            message = f"{key} of {name}"
            if np.asarray(value).dtype.kind == "f":
                np.testing.assert_allclose(found[key], value, rtol=0, atol=1e-9, err_msg=message)
            else:
                np.testing.assert_equal(found[key], value, err_msg=message)
