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
    >>> from skasv import WeightedOrderings
    >>> WeightedOrderings({("a", "b"): 0.7, ("b", "a"): 0.3})
    WeightedOrderings(weights={('a', 'b'): 0.7, ('b', 'a'): 0.3})

    Two experts' views, one as layers and one as a graph:

    >>> views = WeightedOrderings([([["age", "sex"], ...], 0.5), ({"age": ["income"]}, 0.5)])
    """

    weights: Mapping[Any, float] | Sequence[tuple[Any, float]]
