"""Argument handling that the generators share."""

from numbers import Integral
from types import ModuleType
from typing import TypeAlias

import numpy as np

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def import_pandas(caller: str) -> ModuleType:
    """Import pandas, which is optional, or say how to get it."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError(
            f"{caller} returns pandas frames. Install pandas with `pip install pandas`."
        ) from error
    return pandas


def check_count(name: str, value: int, minimum: int = 1) -> int:
    """Return `value` as an int, refusing fractions and anything below `minimum`."""
    if not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def make_generator(random_state: Seed) -> np.random.Generator:
    """Make a generator. Unlike in scikit-learn, None leaves numpy's global state alone."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    return np.random.default_rng(random_state)
