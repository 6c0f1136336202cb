"""What nearly every training row obeys, and so drawn rows must.

A city lies in its state, a total is the sum of its parts, an end follows its start, and a flag
follows from a date. A rule is kept only if the rows could hardly have obeyed it by chance.
"""

from ._apply import draw_within_rules
from ._doubts import contradictions
from ._learn import Rules, learn_rules, ruled_columns, with_helper_columns

__all__ = [
    "Rules",
    "contradictions",
    "draw_within_rules",
    "learn_rules",
    "ruled_columns",
    "with_helper_columns",
]
