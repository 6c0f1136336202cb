"""Constraints that nearly every training row obeys, and that drawn rows must obey too.

A city lies in its state, a total is the sum of its parts, and an end follows its start. A
statistical model of the table blurs such relations, so it would show the explained model rows that
cannot exist, and give credit to a column that others have already fixed. This package finds the
relations, and wraps a sampler's draws so that they hold.

- ``_rule`` defines a *rule*: one column is a function of some others, but for a few exceptions.
- ``_lookups``, ``_formulas``, ``_piecewise`` and ``_smooth`` are the four kinds of function, and
  ``_kinds`` is the one way to use any of them.
- ``_pairs`` has the relations that are no functions, such as ``start <= end``.
- ``_learn`` finds them all, ``_apply`` and ``_rejection`` make draws obey them, and ``_listing``
  describes them to the rest of the library.
"""

from ._learn import Rules, learn_rules, with_helper_columns
from ._listing import FixedColumn, list_rules, ruled_columns
from ._rejection import draw_within_rules

__all__ = [
    "FixedColumn",
    "Rules",
    "draw_within_rules",
    "learn_rules",
    "list_rules",
    "ruled_columns",
    "with_helper_columns",
]
