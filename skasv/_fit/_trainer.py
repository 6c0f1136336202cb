"""Fit samplers to the training rows, or to halves of them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._table import Rows
from .._table._features import Features
from ..samplers import get_sampler_tags
from ._choice import SAMPLERS
from ._estimator import is_fitted

# Each half adds a degree of freedom to every variance. The halves' samplers are fitted to at most
# this many rows and cells, since the error of a large table's is mostly bias.
N_HALVES, MAX_HALF_ROWS, MAX_HALF_CELLS = 3, 4000, 2**18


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

    def halves(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the rows in some halves, and those outside them. Groups stay whole.

        Any two halves share one quarter of the groups, which makes their chance errors independent
        (McCarthy's balanced repeated replication, 1969). They depend on the groups alone, so a
        sampler that is passed on to another explainer is again judged on rows that it has not seen.
        """
        enough = self.groups.max() >= N_HALVES  # to deal into quarters
        groups = self.groups if enough else np.arange(len(self.groups))
        place = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
        rows, most = np.argsort(place, kind="stable"), MAX_HALF_CELLS // len(self.rows.columns)
        inside = [np.isin(place[rows] % (N_HALVES + 1), (0, 1 + k)) for k in range(N_HALVES)]
        return [(np.sort(rows[own][: min(most, MAX_HALF_ROWS)]), rows[~own]) for own in inside]

    def fit(self, sampler: Any) -> Any:
        """Return a fitted sampler from a name or an object; a fitted one is returned as it is."""
        if isinstance(sampler, str):
            return self._fit(SAMPLERS[sampler]())
        return sampler if is_fitted(sampler) else self._fit(clone(sampler, safe=False))

    def fit_to_halves(self, sampler: Any) -> list[Any]:
        """Return a copy of a fitted sampler for each of ``halves``, or none if it cannot be had."""
        if not get_sampler_tags(sampler).refittable or len(self.rows) <= N_HALVES:
            return []
        quiet, copies = replace(self, verbose=0), []
        for number, (seen, _) in enumerate(self.halves()):
            form = sampler.same_form() if hasattr(sampler, "same_form") else None
            form = clone(sampler, safe=False) if form is None else form
            if hasattr(form, "random_state"):
                form.random_state = self.seed + number + 1
            copies.append(quiet[seen]._fit(form))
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
