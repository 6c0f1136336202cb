"""Tell a real difference between two sets of predictions from rounding and from chance.

The same model gives slightly different outputs on another machine or in another batch, and a model
with dropout does so on every call. A check that refuses a model must allow for both.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ._model import Model

# A shift below this share of the outputs' range is smaller than any value's sampling error, and
# larger than what float32 sums lose when a machine or a batch changes their order.
NEGLIGIBLE_SHARE = 1e-3
MANTISSA_BITS = (8, 11, 24)  # of bfloat16, float16 and float32
DOUBLE_BITS = 36  # of float64's 53, those that survive a long sum with cancellation
LAST_PLACES = 4  # the units in the last place by which two machines may round differently
NOISE_MARGIN = 10  # two calls of a random model hardly ever differ ten times as much as two others


def before_log_odds(model: Model) -> Model:
    """Return the model with the response on which to compare; log-odds magnify rounding."""
    return replace(model, method="predict_proba") if model.method == "log_odds" else model


def _rounding(outputs: np.ndarray) -> float:
    """Return the rounding error of the narrowest float that holds all of these numbers."""
    mantissas = np.frexp(outputs)[0]
    widths = MANTISSA_BITS if (outputs % 1).any() else MANTISSA_BITS[-1:]  # counts are not halves
    bits = next((n for n in widths if not (np.ldexp(mantissas, n) % 1).any()), DOUBLE_BITS)
    return LAST_PLACES * 2.0**-bits * np.abs(outputs).max()


def departure(expected: np.ndarray, call: Callable[[], Any], noise: Any = 0.0) -> float:
    """Return how far ``call()`` is from ``expected``, or 0 if rounding or chance can explain it.

    ``noise`` is how much the calls that gave ``expected`` differed among themselves. A second
    call is made only if the first one is off.
    """
    observed = call()
    gaps = np.abs(observed - expected).max(axis=0)
    allowed = NEGLIGIBLE_SHARE * np.ptp(expected, axis=0) + _rounding(expected)
    if (gaps <= allowed + NOISE_MARGIN * noise).all():
        return 0.0
    noise = np.maximum(noise, np.abs(call() - observed).max(axis=0))
    return float(gaps[gaps > allowed + NOISE_MARGIN * noise].max(initial=0))
