"""Models get only text, times of day and large integers that training had, each as itself."""

import io
from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from spies import Spy, explainer

SPELLINGS = {
    "unit": lambda z: f"{70 + 9 * z:.2f}kg",
    "narrow space": lambda z: f"{9000 + 2000 * z:,.0f}".replace(",", "\u202f"),
    "milliseconds": lambda z: f"2024-05-01 10:{30 + int(6 * z // 1):02}:{60 * (6 * z % 1):06.3f}",
    "time of day": lambda z: time(12 + int(2 * z // 1), int(60 * (2 * z % 1))),
    "large integer": lambda z: 2**62 + int(300 * z),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_cells_are_ordered_for_learning_and_drawn_only_as_seen(spell):
    rng = np.random.default_rng(0)
    z = rng.normal(size=500)
    X = pa.table({"cell": list(map(spell, z)), "effect": z + 0.3 * rng.normal(size=500)})
    spy = Spy(lambda X: X["effect"].to_numpy())
    fitted = explainer(spy, max_evals=1000).fit(X[20:])
    fitted.coalition_value(X[20:25].set_column(1, "effect", [[-9.0, -1, 0, 1, 9]]), ["effect"])
    drawn = {cell for call in spy.calls for cell in call["cell"].to_pylist()}
    assert drawn <= set(X[20:]["cell"].to_pylist())
    # Most of these cells are new. As levels they would tell nothing, and miss by about 1.
    misses = fitted.coalition_value(X[:20], ["cell"]) - z[:20]
    assert np.sqrt(np.mean(misses**2)) < 0.15


@pytest.mark.parametrize("sampler", ["auto", "marginal"])
@pytest.mark.parametrize(
    "labels",
    [[f"1.{minor}" for minor in range(8, 22)] + ["1.2"], [2**60 + k for k in range(15)]],
    ids=["versions", "identifiers"],
)
def test_a_read_model_tells_labels_with_the_same_float_apart(labels, sampler):
    """Each label has a fifteenth of the rows, and the model reads only that of "1.20"."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"unread": rng.normal(size=600), "label": rng.permutation(labels * 40)})
    encoder = make_column_transformer((OneHotEncoder(), ["label"]))
    model = make_pipeline(encoder, Ridge(1e-9)).fit(X, 15.0 * (X["label"] == labels[12]))
    fitted = explainer(model, sampler, max_evals=4000, surrogate=False).fit(X)
    assert fitted.model_path_ == "linear"
    # Never drawing the label would give 0, and drawing it for its neighbour too 2.
    assert_allclose(fitted.coalition_value(X[:30], ["unread"]).mean(), 1, atol=0.25)
    assert_allclose(fitted.explain(X[:30]).predictions, model.predict(X[:30]), atol=1e-6)


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_clean_file_is_explained_after_training_on_one_with_a_stray_cell(read_csv):
    rng = np.random.default_rng(0)
    rooms = rng.integers(1, 40, 300)
    rents = 10 * rooms + rng.normal(size=300)
    lines = [f"{count},{rent}" for count, rent in zip(rooms, rents, strict=True)]

    def read(lines):
        return read_csv(io.StringIO("\n".join(["rooms,rent", *lines])))

    spy = Spy(lambda X: X["rent"].to_numpy())
    fitted = explainer(spy).fit(read(["unknown,200", *lines]))
    assert_allclose(fitted.coalition_value(read(lines[:10]), ["rooms"]), 10 * rooms[:10], atol=10)
    assert {type(cell) for call in spy.calls for cell in call["rooms"]} == {str}
