"""The only place that knows frames and dtypes: columns to numeric codes, and back."""

from ._gate import as_frame, check_container, check_labels, check_same_names, check_weights
from ._index import call_unlabelled, check_index_unread, check_training_index
from ._libraries import as_given, is_missing, is_record_batch
from ._rows import Rows
from ._schema import Table, upgrade_table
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
    "is_missing",
    "is_record_batch",
    "upgrade_table",
    "utc_offsets",
]
