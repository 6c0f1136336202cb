"""Find the rows that are too unlike its examples for the network to be trusted on them.

A row can be odd although each of its cells is ordinary: a low income with a high spend, or a plan
in a store that never sold it. The network itself can tell. The row's cells are revealed along one
order, and each is tested against the distribution that the network expected for it.
"""

import numpy as np

from .._utils._batches import batches
from ._bins import Bins, Places, has_unlisted_level
from ._coalitions import Closure
from ._evaluator import LANES
from ._network import Network, distributions, hidden_layer

# At most this share of ordinary rows fails one of its tests, by Bonferroni's bound. Sampling a row
# takes a few hundred times as long, so a larger share would take most of the time.
FALSE_ALARMS = 0.004


def is_unusual(
    bins: Bins, network: Network, closure: Closure, order: np.ndarray, places: Places
) -> np.ndarray:
    """Mark the rows with a cell that the cells before it in ``order`` make very unlikely."""
    from ._kernels import lower_to_p_values

    sizes = np.arange(order.max() + 1)[:, None]
    known = closure(order < sizes)
    tested = (order == sizes) & ~known & ~closure.ignored
    n_rows, n_columns = places.entries.shape
    p_values = np.ones(n_rows * len(sizes), dtype=np.float32)
    for block in batches(len(p_values), LANES):
        rows, size = np.divmod(np.arange(block.start, block.stop), len(sizes))
        of_lanes = places.take(rows)
        chances = distributions(network, bins, hidden_layer(network, of_lanes, known[size]))
        true_bins = bins["bin_of_entry"][of_lanes.entries]
        lower_to_p_values(chances, bins["first_bin"], true_bins, tested[size], p_values[block])
    is_surprising = p_values.reshape(n_rows, -1).min(axis=1) < FALSE_ALARMS / n_columns
    return is_surprising | has_unlisted_level(bins, places)
