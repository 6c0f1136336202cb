"""Dense networks as dicts of arrays: the same code runs on torch tensors and on numpy arrays.

Training uses torch. Drawing uses numpy in float64, so that workers need not import torch and a
row's draws do not depend on its batch.
"""

from itertools import pairwise
from typing import Any

import numpy as np

LAST_LAYER_SCALE = 0.1  # small first outputs keep the first losses and gradients moderate


def dense_weights(
    name: str, widths: list[int], rng: np.random.Generator, stack: tuple[int, ...] = ()
) -> dict[str, np.ndarray]:
    """Initialise one network, or a ``stack`` of them. Its outputs start near zero.

    A variance of one over the number of inputs keeps each layer's scale (LeCun et al., 1998).
    """
    weights = {}
    for layer, (n_in, n_out) in enumerate(pairwise(widths)):
        scale = (LAST_LAYER_SCALE if layer == len(widths) - 2 else 1.0) / np.sqrt(max(1, n_in))
        weights[f"{name}_w{layer}"] = rng.normal(0, scale, (*stack, n_in, n_out))
        weights[f"{name}_b{layer}"] = np.zeros((*stack, 1, n_out))
    return weights


def activate(x: Any) -> Any:
    """Apply hard swish (Howard et al., 2019): nearly as smooth as SiLU, with no exponential."""
    if not isinstance(x, np.ndarray):
        from torch.nn import functional

        return functional.hardswish(x)
    gate = x * (1 / 6)
    gate += 0.5
    np.clip(gate, 0, 1, out=gate)
    gate *= x
    return gate


def dense(weights: dict[str, Any], name: str, x: Any) -> Any:
    layer = 0
    while f"{name}_w{layer}" in weights:
        x = (activate(x) if layer else x) @ weights[f"{name}_w{layer}"]
        x += weights[f"{name}_b{layer}"]
        layer += 1
    return x
