"""Run pieces of work here while that is quickest, and through joblib once it pays."""

import copyreg
import io
import math
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle
import joblib
import numpy as np
from joblib.parallel import LokyBackend, get_active_backend
from sklearn.utils.parallel import Parallel, delayed

WORTH_STARTING_SECONDS = 4.0  # starting two workers takes about half of this
WORTH_SENDING_SECONDS = 0.2  # once they have started
TASK_SHARE = 1 / 3  # of what is left for each job
LONGEST_TASK_SECONDS = 30.0

Work = Callable[[Any, Any], Any]


def _restore(net: Any, state: dict[str, Any]) -> None:
    vars(net).update(state)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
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
        _Pickler(buffer).dump(shared)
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


def _unpack_and_run(work: Work, packed: np.ndarray, pieces: list[Any]) -> list[Any]:
    return _run(work, pickle.loads(packed.data), pieces)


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
        self.requested = n_jobs
        self.uses_threads = getattr(backend, "uses_threads", False)
        # Someone who has set up a cluster or another backend wants the work done there.
        self.eager = not isinstance(backend, LokyBackend) and not backend.nesting_level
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
        run, sent = (_run, shared) if self.uses_threads else (_unpack_and_run, _pack(shared))
        most = math.ceil(LONGEST_TASK_SECONDS / max(seconds_each, 0.05))
        tasks = (
            delayed(run)(work, sent, [load(key) for key in keys[part]])
            for part in _shrinking_tasks(len(keys), self.n_jobs, most)
        )
        for results in Parallel(self.requested, return_as="generator", batch_size=1)(tasks):
            yield from results
