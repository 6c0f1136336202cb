"""How far the values depend on the causal ordering.

``compare_orderings`` explains the same rows under a few rival orderings. ``explain_bounds`` keeps
one ordering, and finds each value's extremes over all the total orders that it allows.
"""

from ._bounds import explain_bounds
from ._comparison import compare_global_orderings, compare_orderings

__all__ = ["compare_global_orderings", "compare_orderings", "explain_bounds"]
