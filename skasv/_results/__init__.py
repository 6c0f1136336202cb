"""What users get back, and how it is shown.

Each kind of result has one class and one file here, with base classes in ``_base``. ``pool``
combines the results of refitted models, and ``report`` writes several results as one HTML file.

- ``_errors`` chooses the error that is printed after a ±, and says what it covers.
- ``_frames`` lays arrays out for pandas.
- ``display`` renders a ``Page``, a result's tables, notes and charts, as text or HTML.
- ``rows`` picks, joins, ranks and averages the explained rows.

The rest of skasv imports only the names below, except ``plot``, which also uses private modules.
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
from .display._versions import name_sampler, versions_of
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
    "name_sampler",
    "noise_of",
    "pool",
    "report",
    "shown_errors",
    "versions_of",
]
