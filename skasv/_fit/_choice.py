"""From the ``sampler`` parameter to a fitted sampler; "auto" holds a contest on held-out rows."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .._table import Rows, Table
from .._table._features import Features
from ..samplers import (
    AutoregressiveSampler,
    GaussianSampler,
    MarginalSampler,
    MixtureSampler,
    SamplerTags,
    SequenceSampler,
    VAESampler,
    get_sampler_tags,
)
from ..samplers._base import hold_out
from ._estimator import is_fitted

SAMPLERS = {
    "autoregressive": AutoregressiveSampler,
    "gaussian": GaussianSampler,
    "marginal": MarginalSampler,
    "mixture": MixtureSampler,
    "sequence": SequenceSampler,
    "vae": VAESampler,
}
MAX_HELD_OUT = 3000
MIN_ROWS_FOR_CONTEST = 10
MIN_ROWS_FOR_NETWORK = 1500
MAX_WIDTH_FOR_NETWORK = 60  # one-hot columns; past this its draws cost far more than most models
TRIAL_STEPS = 400  # the network competes after a short training, and gets a full one if it wins
MIN_ROWS_FOR_SEQUENCE = 500
MIN_STEPS_FOR_SEQUENCE = 16
CLEAR_WIN = 1.0  # standard errors by which a challenger must beat the likelihood's favourite


def check_sampler(sampler: Any) -> None:
    named = isinstance(sampler, str) and sampler in ("auto", *SAMPLERS)
    if not named and (
        isinstance(sampler, type) or not (hasattr(sampler, "fit") and hasattr(sampler, "sample"))
    ):
        raise ValueError(
            f"sampler must be one of {['auto', *SAMPLERS]}, or an instance with the methods fit "
            f"and sample; got {sampler!r}."
        )


def tags_of(sampler: Any) -> SamplerTags:
    """Return the abilities of a ``sampler`` parameter, which may be a name."""
    if not isinstance(sampler, str):
        return get_sampler_tags(sampler)
    return get_sampler_tags(SAMPLERS[sampler]()) if sampler in SAMPLERS else SamplerTags()


def check_prefixes(sampler: Any, before: np.ndarray, of_column: np.ndarray) -> None:
    """Refuse a sampler that only continues series, unless the ordering asks for nothing else."""
    if tags_of(sampler).prefixes_only and not _in_column_order(before, of_column):
        raise ValueError(
            "The 'sequence' sampler can only continue a series from its beginning. Use "
            "causal_ordering='sequential' with each group's columns side by side, or "
            "sampler='auto'."
        )


def _in_column_order(before: np.ndarray, of_column: np.ndarray) -> bool:
    is_chain = np.array_equal(before, np.triu(np.ones_like(before), 1))
    return is_chain and bool((np.diff(of_column) >= 0).all())


def table_for(sampler: Any, table: Table, declared: np.ndarray) -> Table:
    """Return the table whose codes a sampler understands: its own, if it is already fitted."""
    state = getattr(sampler, "table_", None) if is_fitted(sampler) else None
    if state is None:
        return table
    own = Table(**state)
    if own.same_layout(table) and own.n_levels[declared].all():
        return own
    same_columns = own.shape == table.shape and (
        own.names == table.names or not (own.names and table.names)
    )
    if same_columns and not own.n_levels.any() and not table.n_levels.any():
        return table  # numbers are their own codes
    raise ValueError(
        f"The sampler was fitted on another kind of table ({own.library}, columns "
        f"{own.names or own.shape}) than X ({table.library}, columns {table.names or table.shape})"
        ". Pass X with the same columns, dtypes and categorical_features, or an unfitted sampler."
    )


@dataclass(frozen=True)
class SamplerTrainer:
    """Fits samplers to the training rows. ``before`` is over features."""

    rows: Rows
    weights: np.ndarray
    features: Features
    before: np.ndarray
    seed: int
    verbose: int

    def fit(self, sampler: Any, subset: np.ndarray | slice = slice(None)) -> Any:
        """Return a fitted sampler from a name or an object; a fitted one is returned as it is."""
        if not isinstance(sampler, str) and is_fitted(sampler):
            return sampler
        sampler = SAMPLERS[sampler]() if isinstance(sampler, str) else clone(sampler, safe=False)
        if getattr(sampler, "random_state", 0) is None:
            sampler.random_state = self.seed
        if getattr(sampler, "verbose", 1) == 0:
            sampler.verbose = self.verbose
        of_column = self.features.of_column
        hints = {
            "groups": [np.flatnonzero(of_column == k) for k in self.features.group_names.values()],
            "before": self.before[np.ix_(of_column, of_column)],
        }
        accepted = inspect.signature(sampler.fit).parameters
        codes = self.rows.codes[subset].view()
        codes.flags.writeable = False
        sampler.fit(
            codes,
            n_levels=self.rows.table.n_levels,
            sample_weight=self.weights[subset],
            **{name: hint for name, hint in hints.items() if name in accepted},
        )
        if not getattr(sampler, "n_noise_", 0) >= 1:
            raise ValueError(f"{type(sampler).__name__}.fit must set n_noise_ to at least 1.")
        sampler.table_ = self.rows.table.state
        return sampler

    def choose(
        self, score: Callable[[Any, np.ndarray], np.ndarray], may_try_sequence: bool
    ) -> tuple[Any, dict[str, float]]:
        """Return the best sampler, and each candidate's held-out score.

        ``score(sampler, rows)`` has shape (n_criteria, n_rows). All criteria count as evidence,
        and the first is reported.
        """
        n_rows = len(self.rows)
        if n_rows < MIN_ROWS_FOR_CONTEST or len(self.features) == 1:
            return self.fit("gaussian"), {}
        train, held = hold_out(n_rows, 0.2, MAX_HELD_OUT, np.random.default_rng(self.seed))
        fitted = {name: self.fit(name, train) for name in ("gaussian", "mixture")}
        best = "mixture" if getattr(fitted["mixture"], "n_components_", 1) > 1 else "gaussian"
        if may_try_sequence and self._is_long_series():
            fitted["sequence"] = self.fit("sequence", train)
        elif best == "mixture" and self._suits_a_network():
            fitted["autoregressive"] = self.fit(AutoregressiveSampler(max_steps=TRIAL_STEPS), train)

        weights = self.weights[held] / self.weights[held].sum()
        scores = {name: score(sampler, held) for name, sampler in fitted.items()}
        for name in fitted:
            if _evidence(scores[name] - scores[best], weights) > CLEAR_WIN:
                best = name
        refit = best == "autoregressive" or len(held) > 0.1 * n_rows
        winner = self.fit(best) if refit else fitted[best]
        return winner, {name: float(rows[0] @ weights) for name, rows in scores.items()}

    def _suits_a_network(self) -> bool:
        width = self.rows.table.n_levels.clip(1).sum()
        return len(self.rows) >= MIN_ROWS_FOR_NETWORK and width <= MAX_WIDTH_FOR_NETWORK

    def _is_long_series(self) -> bool:
        return (
            _in_column_order(self.before, self.features.of_column)
            and len(self.features) >= MIN_STEPS_FOR_SEQUENCE
            and len(self.rows) >= MIN_ROWS_FOR_SEQUENCE
        )


def _evidence(gains: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean gain in standard errors, with every criterion on the same scale."""
    spreads = gains.std(axis=1, keepdims=True)
    pooled = (gains / np.where(spreads > 0, spreads, 1)).sum(axis=0)
    gain = pooled @ weights
    return float(gain / (np.linalg.norm((pooled - gain) * weights) or 1.0))
