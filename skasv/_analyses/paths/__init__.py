"""Each feature's value, split by the input through which it reaches the model."""

from ._explain import trace_paths

__all__ = ["trace_paths"]
