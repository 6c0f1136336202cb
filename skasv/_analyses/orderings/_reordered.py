"""A fitted engine under an ordering that it was not fitted with.

Nothing is fitted again: the sampler can condition on any set of cells. But its error was measured
along the fitted ordering, and that measurement carries over only as far as the orderings agree.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._fit._engine import Engine
from ..._fit._settings import Settings
from ..._games._intervention import plan_interventions
from ..._utils._noise import balanced_uniforms, derive
from ...ordering._orders import Orders
from ...ordering._parse import parse_ordering
from ...samplers._tags import get_sampler_tags

N_ORDERS = 64  # that show roughly how far two orderings differ
# A sampler is chosen and judged on the fitted ordering. Its squared error on the reverse was from
# half to three times as large (benchmarks/orderings.py), and fit does not measure which.
REVERSE_VARIANCE = 2.0


def reordered(engine: Engine, settings: Settings, ordering: Any) -> Engine:
    """Return the engine that ``causal_ordering=ordering`` asks for, with the same sampler."""
    features = engine.features
    locate = partial(features.locate, parameter="causal_ordering")
    causes = parse_ordering(ordering, features.names, locate)
    other = replace(engine, ordering=causes.orders(settings.direction))
    swapped = disagreement(engine.orders, other.orders)
    if engine.stages:  # the ordering then says what causes what, so the game changes with it
        other = replace(other, stages=plan_interventions(causes, settings.confounding, features))
        if not same_causes(engine, other):
            other = replace(other, mechanisms=[])
            swapped = 1 - np.eye(len(swapped))
    if swapped.any() and get_sampler_tags(engine.sampler).prefixes_only:
        raise ValueError(
            "This explainer's sampler can only continue a series from its beginning, so it serves "
            "no other ordering. Fit it with causal_ordering=None, or with sampler='mixture'."
        )
    reversed_share = swapped.sum() / max(swapped.size - len(swapped), 1)
    return with_levelled_variance(other, swapped.max(axis=1), REVERSE_VARIANCE**reversed_share)


def same_causes(one: Engine, other: Engine) -> bool:
    """Tell whether two engines intervene alike, as they do if neither intervenes."""

    def as_set(engine: Engine) -> set[tuple[bytes, ...]]:
        stages = engine.stages or []
        return {tuple(np.asarray(v).tobytes() for v in stage.values()) for stage in stages}

    return as_set(one) == as_set(other)


def disagreement(one: Orders, other: Orders) -> np.ndarray:
    """Return how often each pair of features stands the other way round in the two orderings.

    Both orderings get the same noise, so a feature that they treat alike has only zeros.
    """
    n_features = one.n_features
    keys = derive(np.arange(N_ORDERS, dtype=np.uint64), 0)
    noise = balanced_uniforms(keys[:1], N_ORDERS, n_features)[0]
    swaps = np.zeros((n_features, n_features))
    for first, second in zip(one.draw(noise, keys), other.draw(noise, keys), strict=True):
        swaps += (first[:, None] < first) != (second[:, None] < second)
    return swaps / N_ORDERS


def with_levelled_variance(engine: Engine, moved: np.ndarray, factor: float = 1.0) -> Engine:
    """Forget, as far as each feature has ``moved`` from 0 to 1, what ``fit`` measured of it alone.

    A feature that got nothing in the fitted ordering, with hardly any error, may get most of the
    credit in another place. All that carries over is the error of the features as a whole, which
    is multiplied by ``factor``.
    """
    if (variance := engine.variance) is None:
        return engine

    def levelled(by_feature: np.ndarray) -> np.ndarray:
        return by_feature + moved[:, None] * (by_feature.mean(axis=0) - by_feature)

    changed = variance.copy()
    changed["rows"] = levelled(variance["rows"]) * factor
    changed["bias"] = levelled(variance["bias"]) * factor
    changed["size"] = levelled(variance["size"])
    return replace(engine, variance=changed)
