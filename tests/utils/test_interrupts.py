"""Ctrl-C is a real SIGINT here, sent at a chosen call. Promptness is counted in calls."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, _multilayer_perceptron
from skorch import NeuralNet, NeuralNetClassifier

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector, unresolved_discrimination
from skasv._utils import _parallel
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


def skorch_net():
    module = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Softmax(-1))
    return NeuralNetClassifier(module, verbose=0)


IN_MLP = _multilayer_perceptron, "gen_batches"  # once an epoch, inside its own try block
IN_SKORCH = NeuralNet, "train_step"
SWALLOWERS = {
    "mlp": (MLPClassifier, IN_MLP),
    "search over mlps": (lambda: GridSearchCV(MLPClassifier(), {"alpha": [1, 2]}), IN_MLP),
    "skorch": (skorch_net, IN_SKORCH),
}


@pytest.mark.parametrize("kind", [AsymmetricShapleyExplainer, AsymmetricShapleySelector])
@pytest.mark.parametrize(("make", "place"), SWALLOWERS.values(), ids=SWALLOWERS)
def test_a_model_that_swallows_the_interrupt_does_not_pass_for_trained(kind, make, place):
    estimator = kind(make())
    with stopped_in(*place):
        estimator.fit(X, Y)
    assert_unfitted(estimator)


def test_a_half_trained_model_gets_no_fairness_verdict():
    with stopped_in(*IN_MLP):
        unresolved_discrimination(MLPClassifier(), X, Y, sensitive=0, resolving=1)


@pytest.mark.parametrize("sampler", ["autoregressive", "sequence", "vae"])
def test_training_a_neural_sampler_stops(sampler):
    settings = {"sampler": sampler, "causal_ordering": "sequential"}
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


def test_training_the_surrogate_stops():
    settings = {"sampler": "gaussian", "surrogate": 100}
    explainer = AsymmetricShapleyExplainer(lambda X: X.sum(axis=1), **settings)
    with stopped_in(*IN_SKORCH):
        explainer.fit(X)
    assert_unfitted(explainer)


@pytest.mark.parametrize("kind", [AsymmetricShapleyExplainer, AsymmetricShapleySelector])
def test_an_interrupt_at_any_prediction_of_a_refit_leaves_nothing(kind, monkeypatch):
    estimator, calls = kind(LogisticRegression().fit(X, Y), sampler="gaussian"), []
    predict = LogisticRegression.predict_proba
    with monkeypatch.context() as patch:
        patch.setattr(
            LogisticRegression, "predict_proba", lambda *a: calls.append(0) or predict(*a)
        )
        estimator.fit(X, Y)
    for at_call in (1, len(calls) // 2, len(calls)):
        estimator.fit(X, Y)
        with stopped_in(LogisticRegression, "predict_proba", at_call):
            estimator.fit(X, Y)
        assert_unfitted(estimator)


def test_transform_stops_and_the_explainer_still_works():
    explainer = AsymmetricShapleyExplainer(LogisticRegression(), sampler="gaussian").fit(X, Y)
    expected = explainer.transform(X[:3])
    with stopped_in(LogisticRegression, "predict_proba"):
        explainer.transform(X)
    np.testing.assert_array_equal(explainer.transform(X[:3]), expected)


def test_busy_workers_are_stopped_too(tmp_path, monkeypatch):
    monkeypatch.setattr(_parallel, "WORTH_STARTING_SECONDS", 0)
    monkeypatch.setattr(_parallel, "WORTH_SENDING_SECONDS", 0)
    parent = os.getpid()

    def model(X):
        if os.getpid() != parent:
            try:  # only the first worker to get here sends the signal
                with open(tmp_path / "worker", "x") as file:
                    file.write(str(os.getpid()))
                os.kill(parent, signal.SIGINT)
            except FileExistsError:
                pass
            time.sleep(120)
            (tmp_path / "finished").touch()
        return X.sum(axis=1)

    explainer = AsymmetricShapleyExplainer(model, sampler="gaussian", max_evals=100, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        explainer.fit(X).transform(X)
    assert not (tmp_path / "finished").exists()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "worker").read_text()), 0)


def test_a_handler_that_does_not_raise_is_respected():
    heard = []

    class Signalling(LogisticRegression):
        def fit(self, X, y):
            signal.raise_signal(signal.SIGINT)
            return super().fit(X, y)

    def handler(number, frame):
        heard.append(number)

    previous = signal.signal(signal.SIGINT, handler)
    try:
        explainer = AsymmetricShapleyExplainer(Signalling(), sampler="gaussian").fit(X, Y)
    finally:
        assert signal.signal(signal.SIGINT, previous) is handler
    assert heard == [signal.SIGINT]
    assert explainer.feature_importances_.argmax() == 0


def test_fit_works_in_a_thread_that_may_not_set_handlers():
    explainer = AsymmetricShapleyExplainer(LogisticRegression(), sampler="gaussian")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(explainer.fit, X, Y).result().feature_importances_.argmax() == 0
