"""Moved to ``_statistics._basis``."""

from .._statistics._basis import (
    MAX_FACTOR,
    ROWS_PER_TERM,
    curve_terms,
    filled,
    level_terms,
    standardised,
)

__all__ = ["MAX_FACTOR", "ROWS_PER_TERM", "curve_terms", "filled", "level_terms", "standardised"]
