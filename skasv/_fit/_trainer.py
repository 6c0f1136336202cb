"""Fit samplers to the training rows, or to halves of them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._statistics._groups import Fold, two_folds
from .._table import Rows
from .._table._features import Features
from ..samplers import get_sampler_tags
from ..samplers._learned import LearnedSampler
from ._choice import SAMPLERS
from ._estimator import is_fitted

MIN_ROWS_FOR_HALVES = 4  # a half needs two rows to show any spread


@dataclass(frozen=True)
class SamplerTrainer:
    """The rows that have weight, and the hints for a sampler. ``before`` is over features."""

    rows: Rows
    weights: np.ndarray
    groups: np.ndarray
    features: Features
    before: np.ndarray
    edges: np.ndarray | None
    seed: int
    verbose: int
    predict: Callable[[np.ndarray], np.ndarray] | None = None

    def __getitem__(self, some: np.ndarray) -> Self:
        groups = np.unique(self.groups[some], return_inverse=True)[1]
        return replace(self, rows=self.rows[some], weights=self.weights[some], groups=groups)

    @cached_property
    def folds(self) -> list[Fold]:
        """The two halves of the rows. They are those that a blend cuts for itself."""
        return two_folds(self.rows.codes, self.groups)

    def fit(self, sampler: Any) -> Any:
        """Return a fitted sampler from a name or an object; a fitted one is returned as it is."""
        if isinstance(sampler, str):
            return self._fit(SAMPLERS[sampler]())
        return sampler if is_fitted(sampler) else self._fit(clone(sampler, safe=False))

    def fit_to_halves(self, sampler: Any) -> list[Any]:
        """Return a copy of a fitted sampler for each of the ``folds``, if they can be had.

        A blend has such copies from its own fit, and so has a sampler that served an explainer.
        """
        if not get_sampler_tags(sampler).refittable or len(self.rows) < MIN_ROWS_FOR_HALVES:
            return []
        if copies := getattr(sampler, "copies_on_halves_", []):
            return copies
        quiet = replace(self, verbose=0)
        for number, fold in enumerate(self.folds):
            form = sampler.same_form() if hasattr(sampler, "same_form") else None
            form = clone(sampler, safe=False) if form is None else form
            if isinstance(form, LearnedSampler):
                form._keep_rules_of(sampler)
            if hasattr(form, "random_state"):
                form.random_state = self.seed + number + 1
            copies.append(quiet[fold.train]._fit(form))
        return copies

    def _fit(self, sampler: Any) -> Any:
        if getattr(sampler, "random_state", 0) is None:
            sampler.random_state = self.seed
        if getattr(sampler, "verbose", 1) == 0:
            sampler.verbose = self.verbose
        of_column = self.features.of_column
        hints = {
            "row_groups": self.groups,
            "groups": [np.flatnonzero(of_column == k) for k in self.features.group_names.values()],
            "before": self.before[np.ix_(of_column, of_column)],
            "edges": None if self.edges is None else self.edges[np.ix_(of_column, of_column)],
            "dates": self.rows.table.dates,
            "predict": self.predict,
        }
        accepted = inspect.signature(sampler.fit).parameters
        takes_all = any(own.kind is own.VAR_KEYWORD for own in accepted.values())
        codes = self.rows.codes.view()
        codes.flags.writeable = False
        sampler.fit(
            codes,
            n_levels=self.rows.table.n_levels,
            sample_weight=self.weights,
            **{name: hint for name, hint in hints.items() if takes_all or name in accepted},
        )
        if not getattr(sampler, "n_noise_", 0) >= 1:
            raise ValueError(f"{type(sampler).__name__}.fit must set n_noise_ to at least 1.")
        sampler.table_ = self.rows.table.state
        return sampler
