"""Why a model's mean output differs between two tables."""

from ._explain import explain_gap

__all__ = ["explain_gap"]
