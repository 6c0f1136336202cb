"""The test for unresolved discrimination."""

from ._fairness import unresolved_discrimination

__all__ = ["unresolved_discrimination"]
