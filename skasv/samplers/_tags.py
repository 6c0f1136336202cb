"""What a sampler declares that it can do."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class SamplerTags:
    """The abilities of a sampler, which its ``__sampler_tags__`` method returns.

    A sampler that wraps another returns ``get_sampler_tags(inner)``, and so keeps its abilities.

    Parameters
    ----------
    draws_paths : bool, default=False
        Its ``sample_path`` draws for a growing set of known columns in one call. Without that
        method, ``sample`` is called for each set.
    prefixes_only : bool, default=False
        It can only continue a row from its leading columns.
    smooth_along_paths : bool, default=False
        The same noise gives nearly the same draws when one more column is known.
    marginal : bool, default=False
        It ignores the known cells, and copies the hidden ones from a background row.
    may_be_refined : bool, default=False
        The explainer may improve on it from the training rows. It then corrects a level that
        clearly misses a group-by, and learns the stages of a deep causal graph one by one.
    refittable : bool, default=True
        Copies of it can be fitted to halves of the rows, which gives its ``uncertainty``. If it
        has a method ``same_form``, that returns the unfitted copy.
    background, background_weights : ndarray or None, default=None
        The codes of a fitted marginal sampler's rows, and their weights, which sum to one. The
        first number of a draw's noise picks a row, by the running sum of the weights.
    """

    draws_paths: bool = False
    prefixes_only: bool = False
    smooth_along_paths: bool = False
    marginal: bool = False
    may_be_refined: bool = False
    refittable: bool = True
    background: np.ndarray | None = None
    background_weights: np.ndarray | None = None


def get_sampler_tags(sampler: Any) -> SamplerTags:
    """Return the abilities of a sampler.

    Parameters
    ----------
    sampler : sampler
        One without a ``__sampler_tags__`` method may declare them as attributes instead:
        ``prefixes_only``, ``smooth_along_paths``, ``background_`` and ``background_weights_``.

    Returns
    -------
    SamplerTags
    """
    if hasattr(sampler, "__sampler_tags__"):
        return sampler.__sampler_tags__()
    weights = getattr(sampler, "background_weights_", None)
    return SamplerTags(
        draws_paths=hasattr(sampler, "sample_path"),
        prefixes_only=getattr(sampler, "prefixes_only", False),
        smooth_along_paths=getattr(sampler, "smooth_along_paths", False),
        marginal=weights is not None,
        background=getattr(sampler, "background_", None),
        background_weights=weights,
    )
