"""Ctrl-C is a real SIGINT here, sent at a chosen call. Promptness is counted in calls."""

import signal
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from skorch import NeuralNet

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector
from skasv.samplers import VAESampler

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

X = np.random.default_rng(0).normal(size=(120, 3)).astype("float32")
Y = (X[:, 0] > 0).astype(np.int64)


@pytest.fixture(autouse=True)
def usual_handler():
    """A test run in the background starts with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@contextmanager
def stopped_in(owner, name, at_call=3):
    """Send SIGINT during a call of a function, and expect no further call."""
    function, calls = getattr(owner, name), []

    def counted(*args, **kwargs):
        calls.append(None)
        if len(calls) == at_call:
            signal.raise_signal(signal.SIGINT)
        return function(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, counted)
        yield
    assert len(calls) == at_call


def assert_unfitted(estimator):
    assert not [name for name in vars(estimator) if name.endswith("_")]
    with pytest.raises(NotFittedError):
        estimator.transform(X)


IN_SKORCH = NeuralNet, "train_step"  # skorch swallows the interrupt


def test_training_a_neural_sampler_stops():
    settings = {"sampler": "autoregressive", "causal_ordering": "sequential"}
    explainer = AsymmetricShapleyExplainer(lambda X: X.sum(axis=1), **settings)
    n_threads = torch.get_num_threads()
    with stopped_in(*IN_SKORCH):
        explainer.fit(X)
    assert_unfitted(explainer)
    assert torch.get_num_threads() == n_threads


def test_a_sampler_trained_on_its_own_stops():
    sampler = VAESampler()
    with stopped_in(*IN_SKORCH):
        sampler.fit(X)
    assert vars(sampler) == vars(VAESampler())


@pytest.mark.parametrize("kind", [AsymmetricShapleyExplainer, AsymmetricShapleySelector])
def test_an_interrupt_at_any_prediction_of_a_fit_leaves_nothing(kind, monkeypatch):
    estimator, calls = kind(LogisticRegression().fit(X, Y), sampler="gaussian"), []
    predict = LogisticRegression.predict_proba
    with monkeypatch.context() as patch:
        patch.setattr(
            LogisticRegression, "predict_proba", lambda *a: calls.append(0) or predict(*a)
        )
        estimator.fit(X, Y)
    for at_call in (len(calls), len(calls) // 2, 1):
        with stopped_in(LogisticRegression, "predict_proba", at_call):
            estimator.fit(X, Y)
        assert_unfitted(estimator)


def test_transform_stops_and_the_explainer_still_works():
    explainer = AsymmetricShapleyExplainer(LogisticRegression(), sampler="gaussian").fit(X, Y)
    expected = explainer.transform(X[:3])
    with stopped_in(LogisticRegression, "predict_proba"):
        explainer.transform(X)
    np.testing.assert_array_equal(explainer.transform(X[:3]), expected)
