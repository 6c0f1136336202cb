"""A weighted average of orderings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._storage._versioned import Versioned


@dataclass(frozen=True)
class WeightedOrderings(Versioned):
    """A weighted average of orderings, and so any distribution w over orders (Eq. 10 and 36).

    The values are the same weighted average of the values under each ordering.

    Parameters
    ----------
    weights : list of (ordering, float), or dict of ordering to float
        An ordering is anything that ``causal_ordering`` takes. A dict's keys cannot be lists, so
        write their layers as tuples. A tuple of bare names is a whole order, and must list every
        feature. The weights are not negative and sum to one.

    Examples
    --------
    The model multiplies two features, and both are 0 in the background. So whichever is revealed
    second gets all of the credit, and ``x1`` is second in 70% of the orders:

    >>> import numpy as np
    >>> from skasv import AsymmetricShapleyExplainer, WeightedOrderings
    >>> ordering = WeightedOrderings({("x0", "x1"): 0.7, ("x1", "x0"): 0.3})
    >>> explainer = AsymmetricShapleyExplainer(
    ...     lambda X: X[:, 0] * X[:, 1], causal_ordering=ordering, sampler="marginal"
    ... )
    >>> explainer.fit(np.zeros((2, 2))).transform([[2.0, 5.0]])
    array([[3., 7.]])

    Two experts' views, one as layers and one as a graph:

    >>> views = WeightedOrderings([([["age", "sex"], ...], 0.5), ({"age": ["income"]}, 0.5)])
    """

    weights: Mapping[Any, float] | Sequence[tuple[Any, float]]
