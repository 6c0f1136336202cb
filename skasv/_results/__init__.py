"""What users get back, and how it is shown.

Each kind of result has one class and one file here, on the bases in ``_base``. ``_errors`` says
what a ± means, and ``_frames`` lays arrays out for pandas. ``display`` turns numbers and pages into
text and HTML, and ``rows`` picks, joins, ranks and averages the explained rows.
Other parts import from this module only, except the plots, which share ``display`` and ``rows``.
"""

from ._bounds import Bounds
from ._comparison import OrderingComparison
from ._diagnosis import Diagnosis
from ._errors import noise_of, shown_errors
from ._explanation import Explanation
from ._fairness_report import FairnessReport
from ._global_explanation import GlobalExplanation
from ._interactions import InteractionExplanation
from ._path_explanation import PathExplanation
from ._pool import pool
from ._report import report
from .display._names import count, format_value, join_names
from .display._numbers import format_number
from .display._page import FIXED_BY
from .display._versions import versions_of
from .rows._means import mean_absolute

__all__ = [
    "FIXED_BY",
    "Bounds",
    "Diagnosis",
    "Explanation",
    "FairnessReport",
    "GlobalExplanation",
    "InteractionExplanation",
    "OrderingComparison",
    "PathExplanation",
    "count",
    "format_number",
    "format_value",
    "join_names",
    "mean_absolute",
    "noise_of",
    "pool",
    "report",
    "shown_errors",
    "versions_of",
]
