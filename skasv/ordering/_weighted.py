"""An explicit distribution over orders."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from .._storage._versioned import Versioned


@dataclass(frozen=True)
class WeightedOrderings(Versioned):
    """Any distribution w over orders of the features (Eq. 10 and 36).

    Parameters
    ----------
    weights : dict of tuple to float
        Each key lists every feature once, by name or position, causes first. The weights are
        not negative and sum to one.

    Examples
    --------
    >>> from skasv import WeightedOrderings
    >>> WeightedOrderings({("a", "b"): 0.7, ("b", "a"): 0.3})
    WeightedOrderings(weights={('a', 'b'): 0.7, ('b', 'a'): 0.3})
    """

    weights: Mapping[tuple[Hashable, ...], float]
