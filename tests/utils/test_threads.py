"""Every backend gives the serial results, and its workers keep to their share of the cores."""

import json
import pickle
import sys
from types import SimpleNamespace

import catboost
import cloudpickle
import joblib
import lightgbm
import numpy as np
import polars as pl
import pytest
import torch
import xgboost
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from skasv import AsymmetricShapleyExplainer
from skasv._utils import _parallel
from skasv._utils._parallel import Workers

X = np.random.default_rng(0).normal(size=(80, 3))
Y = X[:, 0] > 0


@pytest.fixture(autouse=True)
def four_cores_and_eager_workers(monkeypatch):
    monkeypatch.setattr(_parallel, "WORTH_STARTING_SECONDS", -1)
    monkeypatch.setattr(_parallel, "WORTH_SENDING_SECONDS", -1)
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def threads_asked_for(model):
    """Predict, and return the number of threads that reached the library's own predictor."""
    inner = model[-1] if hasattr(model, "steps") else model
    if isinstance(inner, xgboost.XGBModel):
        settings = json.loads(inner.get_booster().save_config())
        return max(inner.n_jobs, int(settings["learner"]["generic_param"]["nthread"]))
    asked = []

    def watch(frame, event, argument):
        if event == "call" and frame.f_code.co_name in ("predict", "_predict"):
            given = frame.f_locals | frame.f_locals.get("kwargs", {})
            asked.extend(given[name] for name in ("num_threads", "thread_count") if name in given)

    sys.setprofile(watch)
    try:
        getattr(model, "predict", model)(X)
    finally:
        sys.setprofile(None)
    return asked[-1] if asked else None


@pytest.fixture(scope="module")
def boosters():
    small = {"n_estimators": 2, "n_jobs": 1}
    light = lightgbm.LGBMClassifier(verbose=-1, **small).fit(X, Y).set_params(n_jobs=7)
    scaled = make_pipeline(StandardScaler(), lightgbm.LGBMRegressor(verbose=-1, **small)).fit(X, Y)
    cat = catboost.CatBoostClassifier(2, verbose=0, allow_writing_files=False, thread_count=1)
    return [
        light,
        scaled.set_params(lgbmregressor__n_jobs=None),
        lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, Y), 2),
        xgboost.XGBClassifier(**small).fit(X, Y).set_params(n_jobs=7),
        cat.fit(X, Y),
        cat.predict_proba,
    ]


@pytest.mark.parametrize(
    "backend", [{"backend": "threading"}, {"backend": "loky", "inner_max_num_threads": 2}]
)
def test_boosters_keep_to_their_share_and_the_users_own_are_unchanged(boosters, backend):
    def report(shared, k):
        model = shared.models[k] if backend["backend"] == "threading" else shared.hidden()[k]
        return threads_asked_for(model), getattr(model, "predict", model)(X)

    before = [threads_asked_for(model) for model in boosters]
    shared = SimpleNamespace(models=boosters, hidden=lambda: boosters)
    with joblib.parallel_config(**backend):
        reports = list(Workers(2).map(report, shared, range(len(boosters))))
    assert [threads for threads, _ in reports] == [2] * len(boosters)
    for model, (_, predicted) in zip(boosters, reports, strict=True):
        assert_array_equal(predicted, getattr(model, "predict", model)(X))
    assert [threads_asked_for(model) for model in boosters] == before
    assert before[0] == before[3] == 7


def test_threads_share_blas_openmp_and_torch_and_give_them_back():
    def report(shared, piece):
        return max(torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info()))

    own = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        with threadpool_limits(4), joblib.parallel_config(backend="threading"):
            before = threadpool_info()
            assert set(Workers(2).map(report, None, range(4))) == {2}
            assert (threadpool_info(), torch.get_num_threads()) == (before, 4)
    finally:
        torch.set_num_threads(own)


class AllAtOnce(joblib.ParallelBackendBase):
    """A backend from elsewhere, which cannot yield results as they come."""

    def effective_n_jobs(self, n_jobs):
        return n_jobs

    def submit(self, func, callback=None):
        self.n_calls = getattr(self, "n_calls", 0) + 1
        results = pickle.loads(cloudpickle.dumps(func))()
        callback(results)
        return SimpleNamespace(get=lambda timeout=None: results)

    apply_async = submit  # its name before joblib 1.5


@pytest.mark.parametrize("backend", ["multiprocessing", "sequential", AllAtOnce()])
def test_every_backend_gives_the_serial_values(backend):
    frame = pl.DataFrame(X, schema=list("abc"))
    explainer = AsymmetricShapleyExplainer(
        lambda X: X["a"] * X["b"], sampler="marginal", max_evals=100, random_state=0
    ).fit(frame)
    expected = explainer.transform(frame[:40])
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert_array_equal(explainer.transform(frame[:40]), expected)
    assert isinstance(backend, str) or backend.n_calls > 8
