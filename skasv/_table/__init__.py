"""The only place that knows frames and dtypes: columns to numeric codes, and back.

``Table`` is what training showed of each column. ``Rows`` are rows to explain in the dtypes of
that table; they give their codes to samplers, and build the model's input from drawn codes.
"""

from ._as_passed import (
    call_unlabelled,
    check_index_unread,
    check_training_index,
    check_zones_unread,
)
from ._gate import as_frame, check_container, check_labels, check_same_names, check_weights
from ._libraries import as_given, is_missing, is_record_batch
from ._rows import Rows
from ._schema import Table
from ._times import utc_offsets

__all__ = [
    "Rows",
    "Table",
    "as_frame",
    "as_given",
    "call_unlabelled",
    "check_container",
    "check_index_unread",
    "check_labels",
    "check_same_names",
    "check_training_index",
    "check_weights",
    "check_zones_unread",
    "is_missing",
    "is_record_batch",
    "utc_offsets",
]
