"""Shapley interaction values: main effects, and pairs of inputs."""

from ._explain import explain_interactions

__all__ = ["explain_interactions"]
