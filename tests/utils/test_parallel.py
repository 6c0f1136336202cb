import os
import sys
import threading
from types import SimpleNamespace

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, get_config
from sklearn.model_selection import GridSearchCV
from skorch import NeuralNetClassifier
from threadpoolctl import threadpool_info

from skasv import AsymmetricShapleyExplainer, AsymmetricShapleySelector
from skasv._utils import _parallel
from skasv._utils._parallel import Workers

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("abcd"))
X = X.assign(b=X.a + X.b, d=np.where(X.d > 0, "yes", "no"))
Y = (X.a + X.c > 0).to_numpy()
THREADS = {"backend": "threading"}


@pytest.fixture(autouse=True, scope="module")
def pickled_by_value():
    """Workers need not import this file, as with a model that is defined in a notebook."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def start_workers_at_once(set_value=setattr):
    set_value(_parallel, "WORTH_STARTING_SECONDS", 0)
    set_value(_parallel, "WORTH_SENDING_SECONDS", 0)


@pytest.fixture
def eager(monkeypatch):
    start_workers_at_once(monkeypatch.setattr)


class Witness:
    """A model that leaves a file for each process and thread that calls it."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, X):
        (self.folder / f"{os.getpid()}-{threading.get_ident()}").touch()
        return 1 / (1 + np.exp(X.a * X.b - X.c - (X.d == "yes")))

    def helpers(self):
        """Return who has called since the last time, apart from this thread."""
        callers = {file.name for file in self.folder.iterdir()}
        for name in callers:
            (self.folder / name).unlink()
        return callers - {f"{os.getpid()}-{threading.get_ident()}"}


@pytest.fixture
def model(tmp_path):
    return Witness(tmp_path)


def fitted(model, **settings):
    defaults = {"sampler": "gaussian", "max_evals": 500, "random_state": 0}
    return AsymmetricShapleyExplainer(model, **defaults | settings).fit(X)


def assert_same(found, expected):
    assert_allclose(found.values, expected.values, rtol=0, atol=1e-12)
    assert_allclose(found.std_errors, expected.std_errors, rtol=0, atol=1e-12)


SETTINGS = {
    "exact": {"algorithm": "exact"},
    "permutation": {"algorithm": "permutation", "sampler": "mixture"},
    "marginal": {"algorithm": "permutation", "sampler": "marginal"},
    "tol": {"algorithm": "permutation", "tol": 0.015, "max_evals": 1000},
    "causal": {"causal_ordering": ["a", "b", ...], "confounding": False},
}


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_a_row_is_the_same_alone_shuffled_and_repeated(model, settings):
    explainer = fitted(model, **settings)
    expected = explainer.transform(X[:12])
    for rows in ([7], [11, 3, 0, 7, 5], [2, 2, 9, 2]):
        assert_allclose(explainer.transform(X.iloc[rows]), expected[rows], rtol=0, atol=1e-12)


@pytest.mark.parametrize("backend", [{}, THREADS], ids=["processes", "threads"])
@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_two_jobs_give_the_serial_values(model, settings, backend, eager):
    explainer = fitted(model, **settings)
    for rows in (X[:8], X[:1]):
        expected = explainer.set_params(n_jobs=1).explain(rows)
        assert not model.helpers()
        with joblib.parallel_config(**backend):
            assert_same(explainer.set_params(n_jobs=2).explain(rows), expected)
        assert model.helpers()


def test_global_values_and_the_selector_are_the_same_with_two_jobs(model, eager):
    assert_same(fitted(model, n_jobs=2).explain_global(X, Y), fitted(model).explain_global(X, Y))
    assert model.helpers()
    selector = AsymmetricShapleySelector(model, sampler="gaussian", random_state=0)
    many, labels = pd.concat([X] * 5), np.tile(Y, 5)
    expected = selector.fit(many, labels).accuracy_curve_
    assert not model.helpers()
    assert_array_equal(selector.set_params(n_jobs=2).fit(many, labels).accuracy_curve_, expected)
    assert model.helpers()


class Rendezvous(Witness):
    """Holds a worker until a second one has come, so that neither can take all the tasks."""

    def __call__(self, X):
        output = super().__call__(X)
        for _ in range(6000):
            others = [file for file in self.folder.iterdir() if file.name != self.home]
            if len(others) != 1:
                return output
            threading.Event().wait(0.01)
        raise TimeoutError("Only one worker took part.")


def test_a_single_row_uses_all_the_jobs(tmp_path, eager):
    model = Rendezvous(tmp_path)
    model.home = f"{os.getpid()}-{threading.get_ident()}"
    explainer = fitted(model, algorithm="permutation", max_evals=5000, n_jobs=2)
    explainer.transform(X[:1])
    assert len({name.split("-")[0] for name in model.helpers()} - {str(os.getpid())}) == 2


@pytest.mark.parametrize(
    ("seconds_each", "n_calls", "shared_out"), [(0.1, 1, False), (1, 1, True), (0.1, 8, True)]
)
def test_workers_start_only_for_long_work(monkeypatch, seconds_each, n_calls, shared_out):
    ticks = iter(np.arange(1000) * seconds_each)
    monkeypatch.setattr(_parallel, "time", SimpleNamespace(perf_counter=ticks.__next__))
    workers = Workers(2)
    for _ in range(n_calls):
        ran_in = set(workers.map(lambda shared, piece: os.getpid(), None, range(10)))
    assert (ran_in != {os.getpid()}) == shared_out


@given(st.integers(1, 2000), st.integers(2, 64), st.integers(1, 100))
def test_tasks_hold_every_piece_once_and_end_small(n_pieces, n_jobs, most):
    pieces = range(n_pieces)
    tasks = [pieces[part] for part in _parallel._shrinking_tasks(n_pieces, n_jobs, most)]
    assert [piece for task in tasks for piece in task] == list(pieces)
    assert max(map(len, tasks)) <= most
    assert [len(task) for task in tasks[-n_jobs:]] == [1] * min(n_jobs, n_pieces)


def test_n_jobs_can_come_from_the_joblib_configuration(model, eager):
    explainer = fitted(model)
    with joblib.parallel_config(n_jobs=2):
        explainer.set_params(n_jobs=1).transform(X[:8])
        assert not model.helpers()
        explainer.set_params(n_jobs=None).transform(X[:8])
        assert model.helpers()


def test_a_model_that_cannot_be_pickled_needs_threads(model, eager):
    model.lock = threading.Lock()
    explainer = fitted(model, n_jobs=2)
    with pytest.raises(TypeError, match=r"could not be pickled.*threading"):
        explainer.transform(X[:8])
    with joblib.parallel_config(**THREADS):
        assert_same(explainer.explain(X[:8]), fitted(model).explain(X[:8]))


@pytest.mark.parametrize("outer", [{}, THREADS], ids=["processes", "threads"])
def test_a_parallel_grid_search_around_parallel_explainers_matches_the_serial_one(
    model, outer, eager
):
    def score(explainer, X, y=None):
        limits = _parallel.WORTH_STARTING_SECONDS, _parallel.WORTH_SENDING_SECONDS
        start_workers_at_once()  # in the grid search's workers too
        total = np.abs(explainer.transform(X)).sum()
        if limits != (0, 0):
            _parallel.WORTH_STARTING_SECONDS, _parallel.WORTH_SENDING_SECONDS = limits
        return total

    def search(n_jobs):
        grid = {"sampler": ["marginal", "gaussian"]}
        settings = {"scoring": score, "cv": 2, "n_jobs": n_jobs, "error_score": "raise"}
        found = GridSearchCV(fitted(model, n_jobs=n_jobs), grid, **settings).fit(X)
        return found.cv_results_["mean_test_score"]

    expected = search(1)
    with joblib.parallel_config(**outer):
        assert_allclose(search(2), expected, rtol=1e-12)
    assert len(model.helpers()) > 2  # the inner jobs ran as well


def test_workers_share_the_cores_and_get_the_configuration(monkeypatch, eager):
    for name in ("OMP", "OPENBLAS", "MKL"):
        monkeypatch.delenv(f"{name}_NUM_THREADS", raising=False)

    def report(shared, piece):
        threads = max(pool["num_threads"] for pool in threadpool_info())
        return os.getpid(), threads, get_config()["working_memory"]

    before = threadpool_info()
    with config_context(working_memory=123):
        reports = list(Workers(2).map(report, None, range(6)))
    remote = {report[1:] for report in reports if report[0] != os.getpid()}
    assert remote == {(max(1, joblib.cpu_count() // 2), 123)}
    assert threadpool_info() == before


def test_a_skorch_model_defined_in_a_script_reaches_the_workers(model, monkeypatch, eager, recwarn):
    # loky takes the import of torch for a leak if a worker has done lighter work before, and
    # replaces that worker with a warning. A script starts with new ones.
    get_reusable_executor(reuse=True).shutdown()
    folder = model.folder

    class Module(torch.nn.Linear):
        __module__, __qualname__ = "__main__", "Module"

        def forward(self, X):
            (folder / f"{os.getpid()}-{threading.get_ident()}").touch()
            return super().forward(X).softmax(-1)

    monkeypatch.setattr(sys.modules["__main__"], "Module", Module, raising=False)
    cells = np.array(X[["a", "b", "c"]], dtype="float32")
    net = NeuralNetClassifier(Module(3, 2), max_epochs=1, verbose=0).fit(cells, 1 * Y)
    explainer = AsymmetricShapleyExplainer(net, sampler="gaussian", max_evals=200).fit(cells)
    expected = explainer.transform(cells[:8])
    assert_allclose(explainer.set_params(n_jobs=2).transform(cells[:8]), expected, atol=1e-6)
    assert model.helpers()
    assert not [warning for warning in recwarn if "worker stopped" in str(warning.message)]


def test_dask_gives_the_serial_values_and_is_sent_the_model_once(model, monkeypatch):
    model.ballast = np.random.default_rng(0).bytes(2_000_000)
    explainer = fitted(model)
    expected, alone = explainer.explain(X), explainer.explain(X[:1])
    sent = {"scatter": [], "submit": []}

    def count_bytes(client, method):
        send = getattr(client, method)

        def counted(*args, **kwargs):
            sent[method].append(len(cloudpickle.dumps((args, kwargs))))
            return send(*args, **kwargs)

        monkeypatch.setattr(client, method, counted)

    loopback = {"processes": True, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        for method in sent:
            count_bytes(client, method)
        assert_same(explainer.explain(X), expected)
        assert len(sent["submit"]) >= 8
        assert 1 < sum(sent["scatter"] + sent["submit"]) / len(model.ballast) < 1.2
        assert_same(explainer.explain(X[:1]), alone)
        workers = {str(pid) for pid in client.run(os.getpid).values()}
    callers = {name.split("-")[0] for name in model.helpers()}
    assert callers
    assert callers <= workers


def test_a_model_starts_no_jobs_of_its_own_in_a_worker():
    with joblib.parallel_config(**THREADS):
        found = Workers(2).map(lambda *_: joblib.effective_n_jobs(4), None, range(4))
        assert list(found) == [1] * 4
