"""The decorators of all compiled code, and small pieces that the samplers share.

Importing this imports numba, so do it on first use.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache
from numba.extending import is_jitted


def _fingerprint(name: str) -> str:
    """Hash all that is compiled into a module's kernels: its source, constants and callees."""
    digest, modules = hashlib.sha256(), [__name__, name]
    for module in map(sys.modules.__getitem__, modules):  # grows as it goes
        digest.update(inspect.getsource(module).encode())
        for value in vars(module).values():
            if is_jitted(value) and value.__module__ not in modules:
                modules.append(value.__module__)
            elif isinstance(value, int | float | np.generic | np.ndarray):
                digest.update(np.asarray(value).astype(str).tobytes())
    return digest.hexdigest()


class _Cache(FunctionCache):
    """numba's cache sees changes only in a function's own file, and raises if a disk fails."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(sig, codegen), _fingerprint(self._py_func.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def compiler(signature: tuple[Any, ...] | None = None, **options: Any) -> Callable[[Any], Any]:
    """Return a decorator like ``njit(nogil=True, **options)``, cached on disk if that can be."""

    def decorate(function: Any) -> Any:
        dispatcher: Any = njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # no folder can be written, so each process compiles
            dispatcher._cache = _Cache(function)
        if signature is not None and is_jitted(dispatcher):
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return dispatcher

    return decorate


compiled = compiler(error_model="numpy")
inlined = compiler(error_model="numpy", inline="always")
# For functions that allocate nothing. Without reference counts, passing arrays around is free.
kernel = compiler(
    error_model="numpy", fastmath={"reassoc", "contract"}, _nrt=False, forceinline=True
)


@inlined
def count_below(array: np.ndarray, start: int, size: int, x: float) -> int:
    """Count the entries below ``x`` in a sorted stretch of an array, without unsure branches."""
    if size <= 0:
        return 0
    at, left = np.uint64(start), np.uint64(size)
    while left > 1:
        half = left >> np.uint64(1)
        at += half * np.uint64(array[at + half - np.uint64(1)] < x)
        left -= half
    return np.int64(at) - start + (array[at] < x)


@inlined
def fresh_uniform(u: float, salt: int) -> float:
    """Return a uniform number that is a function of ``u`` and ``salt``, by SplitMix64."""
    z = np.uint64(u * 2.0**53) + np.uint64(salt + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64(z >> np.uint64(32)) + 0.5) / 2.0**32
