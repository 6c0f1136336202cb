"""What all rules have in common: "this column is a function of those, but for exceptions".

A rule is a plain dict, so that it can be pickled for good. Each kind of function adds its own
entries to those of ``Rule``. Throughout this package, ``columns`` is an array whose first axis goes
through the table's columns, and whose other axes may be rows, steps and draws.
"""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from ._evidence import same

Region = tuple[int, float, float]  # a column and the ends of a range, which are NaN for NaN
RELATIVE_ROUNDING = 1e-6  # two amounts this close are equal, which leaves room for float32


class Exceptions(TypedDict):
    """A rule holds ``unless`` a row is in one of some regions, and even then fails at a ``rate``.

    A failing cell is one of ``cells``, which are added to the rule's value if they ``are_misses``.
    """

    unless: list[Region]
    rate: float
    cells: np.ndarray
    are_misses: bool


class Rule(TypedDict):
    """The ``sources`` fix the ``column``, by a function of some ``kind``.

    ``tolerance`` is the largest miss that may be the function's own, as it is when it interpolates.
    If the rule ``implies``, the column counts as known as soon as its sources are. When the column
    is known first, its sources are either solved for, or drawn ``by_rejection``.
    """

    kind: str
    column: int
    sources: list[int]
    exceptions: Exceptions
    tolerance: float
    implies: bool
    by_rejection: bool


def new_rule(kind: str, column: int, sources: Sequence[int]) -> Rule:
    """Return an exact rule with no exceptions, for its kind to add its function to."""
    return Rule(
        kind=kind,
        column=column,
        sources=list(sources),
        exceptions=no_exceptions(),
        tolerance=0.0,
        implies=True,
        by_rejection=False,
    )


def no_exceptions(unless: Sequence[Region] = ()) -> Exceptions:
    return Exceptions(unless=list(unless), rate=0.0, cells=np.zeros(1), are_misses=False)


def columns_read(rule: Rule) -> list[int]:
    """Return the columns that must be known to tell whether a rule applies, and what it gives."""
    return [*rule["sources"], *(k for k, _, _ in rule["exceptions"]["unless"])]


def is_covered(unless: Sequence[Region], columns: np.ndarray) -> np.ndarray:
    """Mark the rows that are in none of the regions."""
    covered = np.ones(columns.shape[1:], dtype=bool)
    for k, low, high in unless:
        covered &= ~(same(columns[k], low) | ((columns[k] >= low) & (columns[k] <= high)))
    return covered
