"""Fitted estimators and results survive pickle and joblib, and carry a format version."""

import io
import pickle
import subprocess
import sys
from pathlib import Path
from types import EllipsisType, NoneType

import joblib
import numpy as np
import pandas as pd
import pytest
from fixtures.make_fixture import make_objects, make_table
from fixtures.stored import ToyClassifier, answers
from public import public_objects
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skasv import AsymmetricShapleyExplainer
from skasv._storage import _versioned

PLAIN = (NoneType, EllipsisType, bool, int, float, str, bytes, tuple, list, dict, set)

FRESH_PROCESS = """
import pickle, sys
from pathlib import Path

import joblib
from fixtures.stored import answers

folder = Path(sys.argv[1])
loaded = {
    "pickle": pickle.loads((folder / "cases.pickle").read_bytes()),
    "joblib": joblib.load(folder / "cases.joblib"),
    "read-only": joblib.load(folder / "cases.joblib", mmap_mode="r"),
}
found = {way: {name: answers(*case) for name, case in loaded[way].items()} for way in loaded}
(folder / "found.pickle").write_bytes(pickle.dumps((found, set(sys.modules))))
"""


@pytest.fixture(scope="module")
def objects():
    return make_objects(*make_table())


def frame_cases():
    X, y = make_table()
    X = pd.DataFrame(X, columns=["number", "count", "colour"], index=np.arange(len(X))[::-1])
    X = X.astype({"number": "float32", "count": "Int64", "colour": "category"})
    X["day"] = pd.date_range("2024-01-01", periods=len(X), tz="Europe/Oslo")
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), ("passthrough", ["number"]))
    model = make_pipeline(encoder, LogisticRegression())
    explainer = AsymmetricShapleyExplainer(model, sampler="gaussian", max_evals=100).fit(X, y)
    return {"pipeline on a frame": (explainer, X, y)}


def test_fresh_process_gives_the_same_answers_without_torch(objects, tmp_path):
    cases = {name: (saved, *make_table()) for name, saved in objects.items()} | frame_cases()
    (tmp_path / "cases.pickle").write_bytes(pickle.dumps(cases))
    joblib.dump(cases, tmp_path / "cases.joblib")

    command = [sys.executable, "-c", FRESH_PROCESS, tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)

    found, imported = pickle.loads((tmp_path / "found.pickle").read_bytes())
    expected = {name: answers(*case) for name, case in cases.items()}
    np.testing.assert_equal(found, dict.fromkeys(["pickle", "joblib", "read-only"], expected))
    assert not imported & {"torch", "skorch"}


def stored_parts(saved):
    """Return every object that a pickle of ``saved`` holds, without looking inside numpy's."""
    parts = []

    class Recorder(pickle.Pickler):
        def persistent_id(self, part):
            if isinstance(part, np.ndarray | np.generic | np.dtype | type):
                return "skipped"
            parts.append(part)

    Recorder(io.BytesIO()).dump(saved)
    return parts


def test_state_is_arrays_and_plain_containers_inside_public_classes(objects):
    allowed = {*PLAIN, *public_objects().values(), ToyClassifier}
    assert {type(part) for part in stored_parts(objects)} <= allowed


def test_every_public_class_is_among_the_saved_objects(objects):
    classes = {name for name, thing in public_objects().items() if isinstance(thing, type)}
    saved = {type(part).__name__ for part in stored_parts(objects)}
    assert classes - saved == {"Sampler", "BaseSampler", "SamplerTags", "ReliabilityWarning"}


def test_newer_format_is_refused_by_every_class(objects, monkeypatch):
    ours = {type(p): p for p in stored_parts(objects) if type(p) in public_objects().values()}
    newer = _versioned.FORMAT_VERSION + 1
    with monkeypatch.context() as patch:
        patch.setattr(_versioned, "FORMAT_VERSION", newer)
        files = [pickle.dumps(part) for part in ours.values()]
    assert files
    for file in files:
        with pytest.raises(ValueError, match=rf"format version {newer} .* Upgrade skasv"):
            pickle.loads(file)
