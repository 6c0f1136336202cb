"""What users get back, and how it prints. Other parts import from here, except the plots."""

from ._bounds import Bounds
from ._comparison import OrderingComparison
from ._diagnosis import Diagnosis
from ._display import count, format_number, format_value
from ._explanation import Explanation, GlobalExplanation
from ._fairness_report import FairnessReport
from ._importance import mean_absolute
from ._interactions import InteractionExplanation
from ._path_explanation import PathExplanation
from ._report import report
from ._uncertain import noise_of, shown_errors
from ._versions import versions_of

__all__ = [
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
    "mean_absolute",
    "noise_of",
    "report",
    "shown_errors",
    "versions_of",
]
