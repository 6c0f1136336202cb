"""The decorators of all compiled code, and small pieces that the samplers share.

Compiling takes up to a minute, so numba keeps the results on disk. Its ``cache=True`` has two
faults for a library. It raises where nothing can be written, and it notices changes only in a
function's own file, although callees and constants from other files are compiled in too. These
decorators mend both. Importing this module imports numba, so do that on first use.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numba import njit
from numba.extending import is_jitted


def _fingerprint(module_name: str) -> str:
    """Hash all that is compiled into a module's kernels: its source, constants and callees."""
    digest = hashlib.sha256()
    names = [__name__, module_name]
    for module in map(sys.modules.__getitem__, names):  # the list grows as it is walked
        digest.update(inspect.getsource(module).encode())
        for value in vars(module).values():
            if is_jitted(value) and value.__module__ not in names:
                names.append(value.__module__)
            elif isinstance(value, int | float | np.generic | np.ndarray):
                digest.update(np.asarray(value).astype(str).tobytes())
    return digest.hexdigest()[:16]  # short, since Windows limits the length of a path


def _compile_even_if_unsaved(compile_: Callable[[Any], Any], signature: Any) -> Any:
    """If a disk is full, numba raises after it has compiled, and a second call finds the result."""
    with suppress(OSError):
        return compile_(signature)
    return compile_(signature)


def compiler(signature: tuple[Any, ...] | None = None, **options: Any) -> Callable[[Any], Any]:
    """Return a decorator like ``njit(nogil=True, **options)``, cached on disk if that can be."""

    def decorate(function: Any) -> Any:
        dispatcher: Any
        try:
            # numba names the cached files after the function, so old ones are never found.
            function.__qualname__ += f"_{_fingerprint(function.__module__)}"
            dispatcher = njit(nogil=True, cache=True, **options)(function)
        except (OSError, RuntimeError):  # no source or no writable folder: each process compiles
            dispatcher = njit(nogil=True, **options)(function)
        if is_jitted(dispatcher):  # it is not under NUMBA_DISABLE_JIT
            forgiving = partial(_compile_even_if_unsaved, dispatcher.compile)
            dispatcher.compile = forgiving  # type: ignore[method-assign]
            if signature is not None:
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
