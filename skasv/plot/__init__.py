"""Plots of explanations. Each draws on ``ax``, or on a new figure, and returns the Axes."""

try:
    from ._bars import bar, cumulative
    from ._beeswarm import beeswarm
    from ._dependence import dependence
    from ._diagnosis import diagnosis
    from ._fairness import fairness
    from ._heat_maps import interactions, paths
    from ._orderings import bounds, comparison
    from ._waterfall import waterfall
except ImportError as error:
    raise ImportError(
        "skasv.plot needs matplotlib. Install the plot extra: `pip install 'skasv[plot]'`."
    ) from error

__all__ = [
    "bar",
    "beeswarm",
    "bounds",
    "comparison",
    "cumulative",
    "dependence",
    "diagnosis",
    "fairness",
    "interactions",
    "paths",
    "waterfall",
]
