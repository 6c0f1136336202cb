"""Share pieces of work among the workers of whichever joblib backend the user has chosen.

joblib does the scheduling. This module adds three things. Local processes are started only once
the work has lasted long enough to repay that. The model and sampler, which every piece needs, are
pickled once and not for each piece. And workers start no further jobs or threads of their own.
"""

import copyreg
import io
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import cloudpickle
import joblib
import numpy as np
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

# About what it takes to start worker processes. Working that long before they are started loses
# at most as much as it could save.
START_SECONDS = 2.0

Work = Callable[[Any, Any], Any]


class Workers:
    """Map a function over pieces of work, in order. Results never depend on where it ran.

    One instance can serve many short calls, which together may repay starting the workers.
    """

    def __init__(self, n_jobs: int | None):
        self.n_jobs = joblib.effective_n_jobs(n_jobs)
        self._backend = get_active_backend()[0]
        # Threads start at once, and a cluster is running already.
        self._seconds_to_wait = START_SECONDS if isinstance(self._backend, LokyBackend) else 0.0

    def map(
        self,
        work: Work,
        shared: Any,
        keys: Sequence[Any],
        load: Callable[[Any], Any] = lambda key: key,
    ) -> Iterator[Any]:
        """Yield ``work(shared, load(key))`` for each key, loading pieces only as they are due."""
        for n_done, key in enumerate(keys):
            if self.n_jobs > 1 and self._seconds_to_wait <= 0:
                yield from self._share_out(work, shared, map(load, keys[n_done:]))
                return
            started = time.perf_counter()
            result = work(shared, load(key))
            self._seconds_to_wait -= time.perf_counter() - started
            yield result

    def _share_out(self, work: Work, shared: Any, pieces: Iterator[Any]) -> Iterator[Any]:
        # joblib's "multiprocessing" forks, and a forked process hangs in polars or OpenMP if its
        # parent has used them. A subclass, such as Ray's, has workers of its own.
        forks = type(self._backend) is MultiprocessingBackend
        streams = forks or self._backend.supports_return_generator
        parallel = Parallel(
            self.n_jobs,
            backend="loky" if forks else None,
            return_as="generator" if streams else "list",
        )
        if getattr(self._backend, "uses_threads", False):
            with _share_of_blas(self.n_jobs):
                yield from parallel(delayed(_run)(work, shared, piece) for piece in pieces)
        else:
            packed = _pack(shared)
            yield from parallel(delayed(_unpack_and_run)(work, packed, piece) for piece in pieces)


def _share_of_blas(n_jobs: int) -> AbstractContextManager[Any]:
    """Divide BLAS's threads among threaded jobs, as joblib does only among processes."""
    # The limit is the whole process's. Two threads that overlapped would restore each other's.
    if threading.current_thread() is not threading.main_thread():
        return nullcontext()
    blas = ThreadpoolController().select(user_api="blas")
    n_threads = min((pool["num_threads"] for pool in blas.info()), default=1)
    return blas.limit(limits=max(1, n_threads // n_jobs))


def _run(work: Work, shared: Any, piece: Any) -> Any:
    # The cores are taken. Under Dask, a ColumnTransformer would send out every batch again.
    with joblib.parallel_config(backend="sequential"):
        return work(shared, piece)


def _unpack_and_run(work: Work, packed: np.ndarray, piece: Any) -> Any:
    return _run(work, pickle.loads(packed.data), piece)


def _pack(shared: Any) -> np.ndarray:
    """Pickle once, into an array: loky maps a large one from disk, and Dask scatters it once."""
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump(shared)
    except Exception as error:
        error.add_note(
            "The model or sampler could not be pickled for other processes. Use n_jobs=1, or "
            "threads: `with joblib.parallel_config(backend='threading'):`."
        )
        raise
    return np.frombuffer(buffer.getvalue(), dtype=np.uint8)


class _Pickler(cloudpickle.Pickler):
    """Bypasses skorch's own plain pickle, which cannot carry a module defined in a notebook."""

    def reducer_override(self, item: Any) -> Any:
        skorch = sys.modules.get("skorch")
        if skorch and isinstance(item, skorch.NeuralNet):
            new = copyreg.__newobj__  # type: ignore[attr-defined]
            return new, (type(item),), vars(item), None, None, _restore
        return super().reducer_override(item)


def _restore(net: Any, state: dict[str, Any]) -> None:
    vars(net).update(state)
