"""Why a model's mean output differs between two tables, the *reference* and the *other*.

``_inputs`` reads the tables, and ``_overlap`` deals with cells of the other that the reference
cannot speak of. ``_draws`` samples v(S) on both, ``_weights`` makes the reference resemble the
other, and ``_estimator`` combines the two. ``_explain`` puts them together.

An array with one entry for each row of both tables has the reference's rows first.
"""

from ._explain import explain_gap

__all__ = ["explain_gap"]
