import os
import pickle
import sys
import threading
from itertools import product
from multiprocessing.pool import ThreadPool
from types import SimpleNamespace

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from distributed import Client, LocalCluster
from joblib.parallel import MultiprocessingBackend
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, get_config
from sklearn.model_selection import GridSearchCV
from skorch import NeuralNetRegressor
from threadpoolctl import threadpool_info, threadpool_limits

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


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(_parallel, "START_SECONDS", 0)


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
def test_a_row_is_the_same_in_any_batch_and_with_any_jobs(model, settings, eager):
    explainer = fitted(model, **settings)
    expected = explainer.explain(X[:6])
    assert_same(explainer.explain(X.iloc[[5, 2, 2]]), expected[[5, 2, 2]])
    assert not model.helpers()
    explainer.set_params(n_jobs=2)
    for backend, n_rows in product(["loky", "threading"], [6, 1]):
        with joblib.parallel_config(backend=backend):
            assert_same(explainer.explain(X[:n_rows]), expected[:n_rows])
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


@pytest.mark.parametrize(("n_calls", "n_here"), [(1, 5), (3, 8)])
def test_processes_start_only_once_the_work_has_taken_as_long(monkeypatch, n_calls, n_here):
    ticks = iter(np.arange(100) * _parallel.START_SECONDS / 8)
    monkeypatch.setattr(_parallel, "time", SimpleNamespace(perf_counter=ticks.__next__))
    workers, ran_in = Workers(2), []
    for _ in range(n_calls):
        ran_in += workers.map(lambda shared, piece: os.getpid(), None, range(5))
    assert (len(ran_in), ran_in.count(os.getpid())) == (5 * n_calls, n_here)


def test_pieces_are_loaded_only_as_they_are_due():
    loaded = []
    with joblib.parallel_config(backend="sequential"):
        found = Workers(2).map(lambda shared, piece: piece, None, range(100), loaded.append)
        next(found)
    assert loaded == [0]


def test_n_jobs_can_come_from_the_joblib_configuration(model, eager):
    explainer = fitted(model)
    with joblib.parallel_config(n_jobs=2):
        explainer.set_params(n_jobs=1).transform(X[:8])
        assert not model.helpers()
        explainer.set_params(n_jobs=None).transform(X[:8])
        assert model.helpers()


@pytest.mark.parametrize(
    "threads", [THREADS, {"require": "sharedmem"}, THREADS | {"require": "sharedmem"}], ids=str
)
def test_a_model_that_cannot_be_pickled_needs_threads(model, threads, eager):
    model.lock = threading.Lock()
    explainer = fitted(model)
    expected = explainer.explain(X[:8])
    with pytest.raises(TypeError, match=r"could not be pickled.*threading"):
        explainer.set_params(n_jobs=2).transform(X[:8])
    with joblib.parallel_config(**threads):
        assert_same(explainer.explain(X[:8]), expected)
    assert model.helpers()


def test_parallel_explainers_run_inside_a_parallel_grid_search(model):
    def score(explainer, X, y=None):
        return np.abs(explainer.transform(X[:4])).sum()

    def search(n_jobs):
        grid = {"sampler": ["marginal", "gaussian"]}
        settings = {"scoring": score, "cv": 2, "n_jobs": n_jobs, "error_score": "raise"}
        found = GridSearchCV(fitted(model, n_jobs=n_jobs), grid, refit=False, **settings).fit(X)
        return found.cv_results_["mean_test_score"]

    assert_allclose(search(2), search(1), rtol=1e-12)
    assert len(model.helpers()) > 2  # the inner jobs ran as well


def test_workers_get_the_configuration_of_scikit_learn(eager):
    with config_context(working_memory=123):
        found = Workers(2).map(lambda *_: get_config()["working_memory"], None, range(2))
        assert list(found) == [123, 123]


def test_threads_share_blas_and_give_it_back():
    def blas_threads(*_):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(4, "blas"), joblib.parallel_config(**THREADS):
        assert list(Workers(2).map(blas_threads, None, range(2))) == [{2}, {2}]
        assert blas_threads() == {4}
        with pytest.raises(ZeroDivisionError):
            list(Workers(2).map(divmod, 1, [1, 0]))
        assert blas_threads() == {4}


def test_a_skorch_module_from_a_notebook_opens_where_its_class_is_unknown(monkeypatch):
    class Module(torch.nn.Linear):
        __module__, __qualname__ = "__main__", "Module"

    cells = np.array(X[["a", "b", "c"]], dtype="float32")
    with monkeypatch.context() as notebook:
        notebook.setattr(sys.modules["__main__"], "Module", Module, raising=False)
        net = NeuralNetRegressor(Module(3, 1), verbose=0).initialize()
        packed = _parallel._pack(net)
    found = _parallel._unpack_and_run(NeuralNetRegressor.predict, packed, cells)
    assert_array_equal(found, net.predict(cells))


class AllAtOnce(joblib.ParallelBackendBase):
    """A backend from elsewhere, which cannot yield results as they come."""

    n_calls = 0

    def effective_n_jobs(self, n_jobs):
        return n_jobs

    def submit(self, func, callback=None):
        self.n_calls += 1
        results = pickle.loads(cloudpickle.dumps(func))()
        callback(results)
        return SimpleNamespace(get=lambda timeout=None: results)

    apply_async = submit  # its name before joblib 1.5


class OwnPool(MultiprocessingBackend):
    """Built as Ray's backend is: joblib's multiprocessing one, with another pool."""

    n_calls = 0

    def configure(self, n_jobs=1, parallel=None, **settings):
        self.parallel = parallel
        self._pool = ThreadPool(n_jobs)
        return n_jobs

    def _get_pool(self):
        self.n_calls += 1
        return self._pool


@pytest.mark.parametrize(
    ("backend", "fewest_calls"),  # a pool may get several pieces in one call
    [("multiprocessing", None), ("sequential", None), (AllAtOnce(), 8), (OwnPool(), 1)],
)
def test_every_backend_gives_the_serial_values_of_a_lambda(backend, fewest_calls):
    frame = pl.DataFrame(X[["a", "b", "c"]].to_numpy(), schema=list("abc"))
    explainer = AsymmetricShapleyExplainer(
        lambda X: X["a"] * X["b"], sampler="marginal", max_evals=100, random_state=0
    ).fit(frame)
    expected = explainer.transform(frame[:8])
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert_array_equal(explainer.transform(frame[:8]), expected)
    assert isinstance(backend, str) or fewest_calls <= backend.n_calls <= 8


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
        LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster,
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
