"""Plots of explanations. Each draws on ``ax``, or on a new figure, and returns the Axes."""

try:
    from ._plots import bar, beeswarm, cumulative, dependence, waterfall
except ImportError as error:
    raise ImportError(
        "skasv.plot needs matplotlib. Install the plot extra: `pip install 'skasv[plot]'`."
    ) from error

__all__ = ["bar", "beeswarm", "cumulative", "dependence", "waterfall"]
