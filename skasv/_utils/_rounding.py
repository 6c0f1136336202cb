"""Tell a true zero from the rounding error of a difference."""

import numpy as np

# The mean of many equal draws gathers this much error, relative to their size.
ROUNDING = 64 * np.finfo(float).eps


def without_rounding(values: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Set to zero what is only rounding error, in differences of numbers as large as ``scale``.

    A feature that the model never reads then gets exactly zero.
    """
    return np.where(np.abs(values) <= ROUNDING * scale, 0.0, values)
