"""The cache behind the selector's ``memory``.

It is joblib's, with one difference. A model often holds functions from a script or a notebook,
which joblib cannot store and knows only by name. Here they are hashed and stored by their contents.
"""

import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any

import cloudpickle
from joblib.hashing import NumpyHasher
from sklearn.utils.validation import check_memory


class _Hasher(NumpyHasher):
    def save(self, item: Any) -> None:
        # joblib would know these by name alone, and so miss an edit.
        by_content = isinstance(item, FunctionType | type)
        super().save(cloudpickle.dumps(item) if by_content else item)


def _pickled(key: str, work: Callable[[], Any]) -> bytes:
    """Do the work. joblib files the result under ``key``, the only argument that it looks at."""
    return cloudpickle.dumps(work())


def cached(memory: Any, inputs: Any, work: Callable[[], Any]) -> Any:
    """Return ``work()``, which ``inputs`` determine, from ``memory`` if it was done before."""
    if memory is None:
        return work()
    stored = check_memory(memory).cache(_pickled, ignore=["work"])
    return pickle.loads(stored(_Hasher().hash(inputs), work))
