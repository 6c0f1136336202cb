"""The compiled search that turns drawn scores into values."""

import numpy as np

from ..._utils._compiled import compiled, count_below


@compiled
def places_in(bounds: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return ``np.searchsorted(bounds, x)``, several times as fast on numbers in no order."""
    places = np.empty(len(x), dtype=np.intp)
    for k in range(len(x)):
        places[k] = count_below(bounds, 0, len(bounds), x[k])
    return places
