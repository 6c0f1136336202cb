"""How far the values depend on the causal ordering."""

from ._bounds import explain_bounds
from ._comparison import compare_orderings

__all__ = ["compare_orderings", "explain_bounds"]
