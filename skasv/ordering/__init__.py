"""Which orders of the features count, and with what weight (w in Eq. 10)."""

from ._weighted import WeightedOrderings

__all__ = ["WeightedOrderings"]
