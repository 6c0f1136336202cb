"""Run pieces of work here while that is quickest, and through joblib once it pays."""

import copyreg
import io
import math
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from types import MethodType
from typing import Any

import cloudpickle
import joblib
import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from ._threads import (
    SharedPools,
    allowed_threads,
    booster_types,
    limit_booster,
    share_of_cores,
    with_limited_boosters,
)

WORTH_STARTING_SECONDS = 4.0  # starting two workers takes about half of this
WORTH_SENDING_SECONDS = 0.2  # once they have started
TASK_SHARE = 1 / 3  # of what is left for each job
LONGEST_TASK_SECONDS = 30.0  # so that progress shows, and Ctrl-C is soon obeyed
QUICKEST_PIECE_SECONDS = 0.05  # assumed of untimed pieces; it bounds the rows in one task
TASKS_IN_A_ROUND = 4  # for each job, where a backend returns results only all at once

Work = Callable[[Any, Any], Any]


def _restore(net: Any, state: dict[str, Any]) -> None:
    vars(net).update(state)


def _call_method(owner: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


class _Pickler(cloudpickle.Pickler):
    """Notes each booster that it meets, even inside a function."""

    def __init__(self, file: io.BytesIO):
        super().__init__(file)
        self.booster_types = booster_types()
        self.boosters: list[Any] = []

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, self.booster_types):
            self.boosters.append(item)
        elif isinstance(item, MethodType) and isinstance(item.__self__, self.booster_types):
            return partial, (_call_method, item.__self__, item.__name__)  # as it is once limited
        # skorch pickles its module with plain pickle, which cannot carry a class defined in a
        # script or notebook to another process.
        skorch = sys.modules.get("skorch")
        if skorch and isinstance(item, skorch.NeuralNet):
            new = copyreg.__newobj__  # type: ignore[attr-defined]
            return new, (type(item),), vars(item), None, None, _restore
        return super().reducer_override(item)


def _pack(shared: Any) -> np.ndarray:
    """Pickle once, into an array: loky maps a large one from disk, and Dask scatters it once."""
    buffer = io.BytesIO()
    try:
        pickler = _Pickler(buffer)
        pickler.dump(shared)
        pickler.dump(pickler.boosters)  # only references to what is already written
    except Exception as error:
        error.add_note(
            "The model or sampler could not be pickled for other processes. Use n_jobs=1, or "
            "threads: `with joblib.parallel_config(backend='threading'):`."
        )
        raise
    return np.frombuffer(buffer.getvalue(), dtype=np.uint8)


def _run(work: Work, shared: Any, pieces: list[Any]) -> list[Any]:
    # The cores are taken. Under Dask, a ColumnTransformer would send out every batch again.
    with joblib.parallel_config(backend="sequential"):
        return [work(shared, piece) for piece in pieces]


def _run_in_thread(work: Work, sent: tuple[Any, SharedPools], pieces: list[Any]) -> list[Any]:
    shared, pools = sent
    with pools.in_worker():
        return _run(work, shared, pieces)


def _run_in_process(work: Work, sent: np.ndarray, pieces: list[Any]) -> list[Any]:
    unpickler = pickle.Unpickler(io.BytesIO(sent.data))
    shared, n_jobs = unpickler.load()
    for booster in unpickler.load():
        limit_booster(booster, allowed_threads(share_of_cores(n_jobs)))
    return _run(work, shared, pieces)


def _is_named(backend: Any, name: str) -> bool:
    """Tell whether a backend is the one that joblib offers under a name."""
    with joblib.parallel_config(backend=name):
        return type(backend) is type(get_active_backend()[0])


def _shrinking_tasks(n_pieces: int, n_jobs: int, most: int) -> Iterator[slice]:
    """Start with large tasks, to send few, and end with small ones, so that jobs end together."""
    done = 0
    while done < n_pieces:
        size = min(most, math.ceil(TASK_SHARE * (n_pieces - done) / n_jobs))
        yield slice(done, done + size)
        done += size


class Workers:
    """Map a function over pieces of work, in order. Results never depend on where it ran.

    One instance can serve many short calls, which together may repay starting the workers.
    """

    def __init__(self, n_jobs: int | None):
        backend, configured = get_active_backend()
        self.n_jobs = joblib.effective_n_jobs(configured if n_jobs is None else n_jobs)
        self.requested, self.backend = n_jobs, backend
        # Someone who has set up a cluster or another backend wants the work done there.
        self.eager = not _is_named(backend, "loky") and not backend.nesting_level
        self.seconds_spent = 0.0  # in this process, by earlier calls

    def map(
        self,
        work: Work,
        shared: Any,
        keys: Sequence[Any],
        load: Callable[[Any], Any] = lambda key: key,
    ) -> Iterator[Any]:
        """Yield ``work(shared, load(key))`` for each key, loading pieces only as they are due."""
        seconds = 0.0
        for done, key in enumerate(keys):
            seconds_each = seconds / max(done, 1)
            if self._pays(len(keys) - done, seconds_each):
                yield from self._share_out(work, shared, keys[done:], load, seconds_each)
                break
            started = time.perf_counter()
            result = work(shared, load(key))
            seconds += time.perf_counter() - started
            yield result
        self.seconds_spent += seconds

    def _pays(self, n_left: int, seconds_each: float) -> bool:
        """Tell whether to hand over the rest. Earlier calls suggest that more will follow."""
        if self.n_jobs == 1:
            return False
        ahead = n_left * seconds_each
        worth_starting = self.seconds_spent + ahead > WORTH_STARTING_SECONDS
        return self.eager or (n_left > 1 and worth_starting and ahead > WORTH_SENDING_SECONDS)

    def _share_out(
        self,
        work: Work,
        shared: Any,
        keys: Sequence[Any],
        load: Callable[[Any], Any],
        seconds_each: float,
    ) -> Iterator[Any]:
        most = math.ceil(LONGEST_TASK_SECONDS / max(seconds_each, QUICKEST_PIECE_SECONDS))
        parts = _shrinking_tasks(len(keys), self.n_jobs, most)
        tasks = ([load(key) for key in keys[part]] for part in parts)
        if not getattr(self.backend, "uses_threads", False):
            packed = _pack((shared, self.n_jobs))
            yield from self._dispatch(delayed(_run_in_process)(work, packed, t) for t in tasks)
            return
        # This process may itself be a worker, with only a share of the cores.
        n_threads = max(1, allowed_threads(joblib.cpu_count()) // self.n_jobs)
        pools = SharedPools(n_threads)
        sent = with_limited_boosters(shared, n_threads), pools
        with pools.in_caller():
            yield from self._dispatch(delayed(_run_in_thread)(work, sent, t) for t in tasks)

    def _dispatch(self, calls: Iterator[Any]) -> Iterator[Any]:
        """Yield the results of all the pieces of each call, in order."""
        # That backend forks, and a forked process hangs in polars or OpenMP if its parent has
        # used them. loky's are local processes too.
        forks = _is_named(self.backend, "multiprocessing")
        if forks or getattr(self.backend, "supports_return_generator", False):
            settings = (
                {"backend": "loky", "n_jobs": self.n_jobs} if forks else {"n_jobs": self.requested}
            )
            for results in Parallel(return_as="generator", batch_size=1, **settings)(calls):
                yield from results
            return
        with Parallel(self.requested, batch_size=1) as parallel:
            while some := list(islice(calls, TASKS_IN_A_ROUND * self.n_jobs)):
                for results in parallel(some):
                    yield from results
