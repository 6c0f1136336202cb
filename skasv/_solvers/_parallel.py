"""Run pieces of work here while that is quickest, and through joblib once it pays."""

import copyreg
import io
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle
import joblib
import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from .._game import batches

WORTH_STARTING_SECONDS = 4.0  # starting two workers takes about half of this
TASKS_PER_JOB = 8
LONGEST_TASK_SECONDS = 30.0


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
    _Pickler(buffer).dump(shared)
    return np.frombuffer(buffer.getvalue(), dtype=np.uint8)


def _run_task(work: Callable[[Any, Any], Any], packed: np.ndarray, pieces: list[Any]) -> list[Any]:
    shared = pickle.loads(packed.data)
    return [work(shared, piece) for piece in pieces]


class Workers:
    """Map a function over pieces of work, in order. Results never depend on where it ran."""

    def __init__(self, n_jobs: int | None):
        backend, configured = get_active_backend()
        # Someone who has set up a cluster or another backend wants the work done there.
        self.eager = (
            type(backend).__name__ not in ("LokyBackend", "SequentialBackend")
            and not backend.nesting_level
        )
        self.n_jobs = joblib.effective_n_jobs(
            configured if n_jobs is None and configured else n_jobs
        )
        self.requested = n_jobs

    def map(
        self,
        work: Callable[[Any, Any], Any],
        shared: Any,
        keys: Sequence[Any],
        load: Callable[[Any], Any] = lambda key: key,
    ) -> Iterator[Any]:
        """Yield ``work(shared, load(key))`` for each key, loading pieces only as they are due."""
        done, seconds_each, started = 0, 0.0, time.perf_counter()
        while done < len(keys):
            remaining = seconds_each * (len(keys) - done)
            if self.n_jobs > 1 and (self.eager or remaining > WORTH_STARTING_SECONDS):
                break
            yield work(shared, load(keys[done]))
            done += 1
            seconds_each = (time.perf_counter() - started) / done
        else:
            return
        keys, packed = keys[done:], _pack(shared)
        size = -(-len(keys) // (TASKS_PER_JOB * self.n_jobs))
        size = min(size, int(LONGEST_TASK_SECONDS / max(seconds_each, 0.05)))
        results = Parallel(
            self.n_jobs if self.requested is None else self.requested,
            return_as="generator",
            batch_size=1,
        )(
            delayed(_run_task)(work, packed, [load(key) for key in keys[part]])
            for part in batches(len(keys), size)
        )
        for task in results:
            yield from task
