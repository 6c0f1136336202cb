"""Keep each worker to its share of the cores, without changing the user's own model.

BLAS, OpenMP and torch obey a limit for the process. LightGBM and CatBoost count the cores
themselves, and XGBoost remembers a number, so each copy of their models is limited by hand.
"""

import copy
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

DEEPEST_BOOSTER = 64  # nested containers: far past any Pipeline, and short of Python's own limit
_LEAVES = (str, float, int, type, FunctionType, ModuleType)
_BOOSTERS = {
    "lightgbm": ("Booster", "LGBMModel"),
    "xgboost": ("Booster", "XGBModel"),
    "catboost": ("CatBoost",),
}


def share_of_cores(n_jobs: int) -> int:
    """Return the number of threads for each of some jobs that run side by side."""
    return max(1, joblib.cpu_count() // n_jobs)


def allowed_threads(default: int) -> int:
    """Return the threads that joblib, Dask or the user has allowed this process."""
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(allowed)) if allowed.isdigit() else default


def booster_types() -> tuple[type, ...]:
    """Return the classes that ``limit_booster`` knows, of the libraries that are in use."""
    libraries = {name: sys.modules.get(name) for name in _BOOSTERS}
    return tuple(
        getattr(library, kind)
        for name, library in libraries.items()
        for kind in _BOOSTERS[name]
        if hasattr(library, kind)
    )


def limit_booster(model: Any, n_threads: int) -> None:
    """Change a private copy of a model, so that it predicts with at most ``n_threads``."""
    if hasattr(model, "n_jobs"):  # the scikit-learn wrappers of LightGBM and XGBoost
        model.n_jobs = _at_most(model.n_jobs, n_threads)
    elif hasattr(model, "set_param"):  # XGBoost
        model.set_param("nthread", n_threads)
    else:
        keyword = "num_threads" if hasattr(model, "model_to_string") else "thread_count"
        for name in ("predict", "predict_proba", "predict_log_proba"):
            if hasattr(model, name):
                setattr(model, name, partial(_call, getattr(model, name), keyword, n_threads))


def _at_most(requested: int | None, n_threads: int) -> int:
    return min(requested, n_threads) if requested and requested > 0 else n_threads


def _call(
    method: Callable[..., Any], keyword: str, n_threads: int, *args: Any, **kwargs: Any
) -> Any:
    return method(*args, **kwargs | {keyword: _at_most(kwargs.get(keyword), n_threads)})


def with_limited_boosters(shared: Any, n_threads: int) -> Any:
    """Replace the boosters among an object's attributes by limited copies, for threads to share.

    Only what leads to a booster is copied, so the rest need not be picklable.
    """
    boosters = booster_types()
    replaced: dict[int, Any] = {}

    def visit(item: Any, depth: int) -> Any:
        if depth > DEEPEST_BOOSTER or isinstance(item, _LEAVES):
            return item
        if id(item) not in replaced:
            replaced[id(item)] = item  # which ends a cycle
            replaced[id(item)] = rebuild(item, depth + 1)
        return replaced[id(item)]

    def rebuild(item: Any, depth: int) -> Any:
        if type(item) in (list, tuple, dict):
            old = list(item.values() if type(item) is dict else item)
            new = [visit(part, depth) for part in old]
            if all(first is second for first, second in zip(old, new, strict=True)):
                return item
            return dict(zip(item, new, strict=True)) if type(item) is dict else type(item)(new)
        if isinstance(item, MethodType):
            owner = visit(item.__self__, depth)
            return item if owner is item.__self__ else getattr(owner, item.__name__, item)
        if isinstance(item, boosters) and not hasattr(item, "n_jobs"):
            twin = copy.deepcopy(item)
        elif hasattr(item, "__dict__") and visit(vars(item), depth) is not vars(item):
            twin = copy.copy(item)
            vars(twin).update(visit(vars(item), depth))
        else:
            return item
        if isinstance(twin, boosters):
            limit_booster(twin, n_threads)
        return twin

    return visit(shared, 0) if boosters else shared


class SharedPools:
    """Limit the thread pools of this process, while its own threads are the workers."""

    # Calls can overlap: the first sets the limits for the process, and the last lifts them.
    _lock, _n_users, _limits = threading.Lock(), 0, ExitStack()

    def __init__(self, n_threads: int):
        self.n_threads, self.pools = n_threads, ThreadpoolController()

    def _limit(self, user_api: str) -> Any:
        pools = self.pools.select(user_api=user_api)
        least = min([self.n_threads, *(pool["num_threads"] for pool in pools.info())])
        return pools.limit(limits=least)

    def in_worker(self) -> Any:
        """Return a context for each worker, since OpenMP keeps one limit for each thread."""
        return self._limit("openmp")

    @contextmanager
    def in_caller(self) -> Iterator[None]:
        with SharedPools._lock:
            SharedPools._n_users += 1
            if SharedPools._n_users == 1:
                self._limits.enter_context(self._limit("blas"))
                torch = sys.modules.get("torch")
                if torch and (before := torch.get_num_threads()) > self.n_threads:
                    torch.set_num_threads(self.n_threads)
                    self._limits.callback(torch.set_num_threads, before)
        try:
            yield
        finally:
            with SharedPools._lock:
                SharedPools._n_users -= 1
                if not SharedPools._n_users:
                    self._limits.close()
