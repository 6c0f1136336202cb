"""The base of the samplers that learn from the table, and keep to its rules."""

from typing import Any, Self

import numpy as np

from .._storage._samplers import upgrade_learned_sampler
from ._base import BaseSampler, Training
from ._rules import Rules, draw_within_rules, learn_rules, with_helper_columns


class LearnedSampler(BaseSampler):
    """Subclasses model the columns, in ``_fit_columns`` and ``_draw_columns``.

    They see the table with its helper columns and with known cells inside the training range.
    ``_rules`` then makes their draws obey what every training row obeyed.
    """

    rules_: Rules | None

    def _fit_columns(self, training: Training) -> dict[str, Any]:
        """Return the fitted attributes, with the ``n_noise_`` that ``_draw_columns`` needs."""
        raise NotImplementedError

    def _draw_columns(
        self, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """Return what ``sample_path`` does, as a new array."""
        raise NotImplementedError

    def _keep_rules_of(self, fitted: Any) -> None:
        """Have the next ``fit``, to a part of a table, take over the rules of the whole table."""
        self._given_rules = getattr(fitted, "rules_", None)

    def _learn_rules(self, training: Training, add_helpers: bool) -> Rules:
        return self.__dict__.pop("_given_rules", None) or learn_rules(training, add_helpers)

    def _fit(self, training: Training) -> dict[str, Any]:
        # A sampler that reads columns in their order has no place for helper columns.
        rules = self._learn_rules(training, add_helpers=not self.__sampler_tags__().prefixes_only)
        fitted = self._fit_columns(with_helper_columns(rules, training))
        return fitted | {"rules_": rules, "n_noise_": fitted["n_noise_"] + rules["n_noise"]}

    def _fit_as_part(self, training: Training, **options: Any) -> Self:
        """Fit as a part of another sampler, which sees to the rules."""
        self.__dict__.update(self._fit_columns(training, **options), rules_=None)
        return self

    def sample_path(
        self, X: np.ndarray, steps: np.ndarray, n_steps: int, noise: np.ndarray
    ) -> np.ndarray:
        """See :meth:`BaseSampler.sample_path`."""
        if self.rules_ is None:
            return self._draw_columns(X, steps, n_steps, noise)
        return draw_within_rules(self.rules_, self._draw_columns, X, steps, n_steps, noise)

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return upgrade_learned_sampler(super()._migrate(state, version), version)
