"""From the ``sampler`` parameter to the kind of sampler, and what it needs of the table."""

from typing import Any

import numpy as np

from .._table import Table
from ..samplers import (
    AutoregressiveSampler,
    BlendedSampler,
    GaussianSampler,
    GraphSampler,
    MarginalSampler,
    MixtureSampler,
    SamplerTags,
    SequenceSampler,
    VAESampler,
    get_sampler_tags,
)
from ._estimator import is_fitted

SAMPLERS = {
    "auto": BlendedSampler,
    "autoregressive": AutoregressiveSampler,
    "gaussian": GaussianSampler,
    "graph": GraphSampler,
    "marginal": MarginalSampler,
    "mixture": MixtureSampler,
    "sequence": SequenceSampler,
    "vae": VAESampler,
}


def check_sampler(sampler: Any) -> None:
    named = isinstance(sampler, str) and sampler in SAMPLERS
    if not named and (
        isinstance(sampler, type) or not (hasattr(sampler, "fit") and hasattr(sampler, "sample"))
    ):
        raise ValueError(
            f"sampler must be one of {list(SAMPLERS)}, or an instance with the methods fit "
            f"and sample; got {sampler!r}."
        )


def tags_of(sampler: Any) -> SamplerTags:
    """Return the abilities of a ``sampler`` parameter, which may be a name."""
    return get_sampler_tags(SAMPLERS[sampler]() if isinstance(sampler, str) else sampler)


def check_prefixes(sampler: Any, before: np.ndarray, of_column: np.ndarray) -> None:
    """Refuse a sampler that only continues series, unless the ordering asks for nothing else."""
    if tags_of(sampler).prefixes_only and not in_column_order(before, of_column):
        raise ValueError(
            "The 'sequence' sampler can only continue a series from its beginning. Use "
            "causal_ordering='sequential' with each group's columns side by side, or "
            "sampler='auto'."
        )


def in_column_order(before: np.ndarray, of_column: np.ndarray) -> bool:
    is_chain = np.array_equal(before, np.triu(np.ones_like(before), 1))
    return is_chain and bool((np.diff(of_column) >= 0).all())


def table_for(sampler: Any, table: Table, declared: np.ndarray) -> Table:
    """Return the table whose codes a sampler understands: its own, if it is already fitted."""
    state = getattr(sampler, "table_", None) if is_fitted(sampler) else None
    if state is None:
        return table
    fitted = Table(**state)
    if fitted.same_layout(table) and fitted.n_levels[declared].all():
        return fitted
    same_columns = fitted.shape == table.shape and (
        fitted.names == table.names or not (fitted.names and table.names)
    )
    if same_columns and not fitted.n_levels.any() and not table.n_levels.any():
        return table  # numbers are their fitted codes
    raise ValueError(
        f"The sampler was fitted on another kind of table ({fitted.library}, columns "
        f"{fitted.names or fitted.shape}) than X ({table.library}, columns "
        f"{table.names or table.shape}). Pass X with the same columns, dtypes and "
        "categorical_features, or an unfitted sampler."
    )
