"""Neither fitted state nor values follow the order of the training rows."""

import gzip
import pickle
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fixtures.frames import PATIENTS_IN_FORMAT_3, WEIGHTED_PATIENTS_IN_FORMAT_3, make_patients
from hypothesis import given, settings
from hypothesis import strategies as st
from spies import Spy, explainer

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector
from skasv.samplers import GaussianSampler

PATIENTS = make_patients()
MOST_BY_CHANCE = 8  # of the pairs that two random orders share, whose number is Poisson(1)


def rows_rebuilt(stored):
    """Count the patients whose name and address have the same place in a pickle."""
    text = stored.replace(b"\0", b"").decode("latin-1")
    names, addresses = (re.findall(start + "[a-h]{9}", text) for start in ("Mx ", "Via "))
    assert set(names) == set(PATIENTS["name"])
    pairs = zip(dict.fromkeys(names), dict.fromkeys(addresses), strict=True)
    return len(set(pairs) & set(zip(PATIENTS["name"], PATIENTS["address"], strict=True)))


def reads_age(X):
    return X["age"]


@pytest.mark.parametrize(
    "estimator",
    [
        AsymmetricShapleyExplainer(reads_age, max_evals=100, random_state=0),
        AsymmetricShapleySelector(reads_age, sampler="gaussian", random_state=0),
        GaussianSampler(),
    ],
    ids=["explainer", "selector", "sampler"],
)
def test_no_row_can_be_rebuilt_by_position(estimator):
    assert rows_rebuilt(pickle.dumps(estimator.fit(PATIENTS, PATIENTS["age"]))) <= MOST_BY_CHANCE


def test_an_explainer_of_format_3_loses_the_order_and_keeps_its_values():
    pytest.importorskip("catboost")
    stored = gzip.decompress(PATIENTS_IN_FORMAT_3.read_bytes())
    assert rows_rebuilt(stored) == len(PATIENTS)
    opened, values, std_errors = pickle.loads(stored)
    for saved in (opened, opened.sampler_):
        assert rows_rebuilt(pickle.dumps(saved)) <= MOST_BY_CHANCE

    # These rows' doctors have one patient each, and still fix the clinic. The last name is read.
    today = pickle.loads(pickle.dumps(opened)).explain(PATIENTS[-8:])
    limits = 4.5 * np.hypot(today.std_errors, std_errors) + 1e-9
    assert (np.abs(today.values - values) <= limits).all()
    assert opened.model_path_ == "trees"


def test_a_weighted_sampler_of_format_3_loses_the_order_and_keeps_its_weights():
    stored = gzip.decompress(WEIGHTED_PATIENTS_IN_FORMAT_3.read_bytes())
    assert rows_rebuilt(stored) == len(PATIENTS)
    sampler, weights = pickle.loads(stored)
    # Levels move only among those of like weight, and each such set leaves about one pair.
    assert rows_rebuilt(pickle.dumps(sampler)) < len(PATIENTS) / 10

    X = pa.table(PATIENTS)
    heavy = PATIENTS["name"][weights > np.median(weights)]
    fitted = AsymmetricShapleyExplainer(
        lambda X: X["name"].to_pandas().isin(heavy), sampler=sampler, max_evals=4000, random_state=0
    ).fit(X, sample_weight=weights)
    # Without their weights, half of the drawn names would be heavy ones, and not two in three.
    drawn_share = fitted.coalition_value(X[:10], ["age"]).mean()
    assert drawn_share == pytest.approx(weights[heavy.index].sum() / weights.sum(), abs=0.05)


SPELLINGS = ["EUR {:.2f}", "{:.1f}kg", "v{:.0f}", "{:,.3f}"]


@settings(max_examples=2, deadline=None)
@given(st.sampled_from(SPELLINGS), st.sampled_from(["size", "text", "shop"]), st.integers(0, 999))
def test_sorted_rows_give_the_same_values_and_only_seen_text_is_drawn(spelling, sort_by, seed):
    rng = np.random.default_rng(seed)
    shop = rng.integers(4, size=400)
    amount = rng.normal(60 + 5 * shop, 8)
    X = pd.DataFrame({"shop": np.array(list("ABCD"))[shop], "text": map(spelling.format, amount)})
    X["size"] = amount / 8 + rng.normal(size=400)

    results = []
    for training in (X, X.sort_values(sort_by)):
        spy = Spy(lambda X: X["size"] + X["text"].str.len())
        fitted = explainer(spy, "auto", causal_ordering="sequential").fit(training)
        results.append(fitted.explain(X[:20]))
        assert set(spy.seen()["text"]) <= set(X["text"])

    # Both fits saw the same rows, so their difference has at most the sum of their variances.
    first, second = results
    variances = first.uncertainty**2 + second.uncertainty**2
    assert ((first.values - second.values) ** 2).sum() <= 4 * variances.sum()
