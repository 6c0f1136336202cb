"""The only place that knows frames and dtypes: columns to numeric codes, and back."""

from ._containers import is_missing
from ._gate import check_container, check_labels, check_same_names, check_weights
from ._rows import Rows
from ._schema import Table
from ._times import utc_offsets

__all__ = [
    "Rows",
    "Table",
    "check_container",
    "check_labels",
    "check_same_names",
    "check_weights",
    "is_missing",
    "utc_offsets",
]
