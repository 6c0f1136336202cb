"""The model's inputs through which a sensitive group's mean ASV arrives.

The output is a base value plus its marginal Shapley values, one for each input. A mean ASV is
linear in the output, so it splits into one part for each: the mean ASV of that Shapley value. A
*proxy* is an input, neither sensitive nor resolving, whose part is clearly not negligible.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from ..._games._output import OutputGame
from ..._games._protocol import Cases
from .._marginal import rough_marginal_values
from ._group_asv import Contrast, GroupTests

INPUT_EVALS = 2**18  # half of what the global ASV takes; the noise is counted in the errors
# Of the largest part. With enough rows, any input that is read at all has a part clear of zero.
NEGLIGIBLE_SHARE = 0.01


class Split(NamedTuple):
    """Each input's part of a group's mean ASV, with its standard error and degrees of freedom."""

    parts: np.ndarray
    errors: np.ndarray
    degrees: int


def split_by_input(
    game: OutputGame, cases: Cases, tests: GroupTests, n_jobs: int | None
) -> dict[Any, Split]:
    """Split each tested group's mean ASV among the model's inputs."""
    try:
        values = rough_marginal_values(game, cases, INPUT_EVALS, n_jobs)[..., 0]
    except Exception as error:  # a model may refuse, in any way, rows that could not occur
        warnings.warn(
            "The report names no proxies, because the model failed on rows that mix the cells of "
            f"two real rows ({type(error).__name__}: {error}). Put columns that must agree with "
            "each other in one of `groups`. The verdict is not affected.",
            UserWarning,
            stacklevel=3,
        )
        return {}
    residuals = tests.adjustment.residuals(values)
    return {
        group: _split(contrast, residuals, tests.disparities[group].values[tests.output])
        for group, contrast in tests.tested.items()
    }


def _split(contrast: Contrast, residuals: np.ndarray, total: float) -> Split:
    parts, squares = contrast.mean_and_squares(residuals)
    variances = squares.sum(axis=0)
    # The total also had trees to adjust it. The least certain parts take up the difference.
    moved = (total - parts.sum()) * variances / (variances.sum() or 1)
    return Split(parts + moved, np.sqrt(variances + moved**2), contrast.n_clusters - 1)


def find_proxies(flagged: list[Split], inputs: np.ndarray, alpha: float) -> np.ndarray:
    """Return those inputs that clearly move a group the way it was flagged, largest first.

    At most ``alpha`` of them are expected to be chance (Benjamini and Hochberg, 1995).
    """
    if not (flagged and len(inputs)):
        return inputs[:0]
    parts = np.array([split.parts[inputs] * np.sign(split.parts.sum()) for split in flagged])
    errors = np.array([split.errors[inputs] for split in flagged])
    excess = parts - [[NEGLIGIBLE_SHARE * np.abs(split.parts).max()] for split in flagged]
    p_values = stdtr([[split.degrees] for split in flagged], -excess / errors.clip(1e-300))
    is_clear = false_discovery_control(p_values.ravel()).reshape(parts.shape) < alpha
    sizes = (parts * is_clear).max(axis=0)
    return inputs[np.argsort(-sizes, kind="stable")[: (sizes > 0).sum()]]
