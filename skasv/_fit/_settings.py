"""The checked parameters from which an engine is fitted.

The explainer, the selector, gaps and the audit each take some of these parameters. They all build a
``Settings``, so each parameter is checked in one place and has one default.
"""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._models._responses import RESPONSE_METHODS
from .._solvers import ALGORITHMS
from ..ordering._parse import DIRECTIONS
from ._choice import check_sampler


@dataclass(frozen=True, eq=False)
class Settings:
    """Each has the meaning and the default that it has in ``AsymmetricShapleyExplainer``."""

    estimator: Any
    causal_ordering: Any = None
    direction: str = "distal"
    sampler: Any = "auto"
    groups: Any = None
    categorical_features: Any = "from_dtype"
    target: Any = None
    response_method: str = "auto"
    algorithm: str = "auto"
    max_evals: int | str = "auto"
    tol: float | None = None
    surrogate: bool | int | str = "auto"
    confounding: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    @property
    def against_learning(self) -> str | None:
        """The setting that rules out learned values. Under "auto", any setting of sampling does."""
        if self.surrogate != "auto":
            return None if self.surrogate else "surrogate=False"
        defaults = {"max_evals": "auto", "tol": None, "algorithm": "auto"}
        given = (name for name, default in defaults.items() if getattr(self, name) != default)
        return next((f"{name}={getattr(self, name)!r}" for name in given), None)

    @property
    def wants_learned_values(self) -> bool:
        return self.against_learning is None

    def __post_init__(self) -> None:
        choices = {
            "direction": DIRECTIONS,
            "response_method": RESPONSE_METHODS,
            "algorithm": ALGORITHMS,
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(
                    f"{name} must be one of {list(allowed)}; got {getattr(self, name)!r}."
                )
        check_sampler(self.sampler)
        if self.max_evals != "auto" and not isinstance(self.max_evals, Integral):
            raise ValueError(f"max_evals must be 'auto' or an integer; got {self.max_evals!r}.")
        if self.tol is not None and not (isinstance(self.tol, Real) and self.tol > 0):
            raise ValueError(f"tol must be None or a positive number; got {self.tol!r}.")
        is_choice = isinstance(self.surrogate, bool | np.bool_) or self.surrogate == "auto"
        if not is_choice and not (isinstance(self.surrogate, Integral) and self.surrogate >= 100):
            raise ValueError(
                "surrogate must be 'auto', True, False or a number of rows of at least 100; got "
                f"{self.surrogate!r}."
            )
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(
                f"n_jobs must be None or an integer other than 0; got {self.n_jobs!r}."
            )
