"""The column operations that differ between numpy, pandas, polars and Arrow.

The model must get exactly its training dtypes. ``FrameColumns`` uses narwhals for that, and a
library has code of its own where narwhals would lose a dtype or be slow on a single row.
``ArrayColumns`` lists the operations, and ``operations`` picks those of a library.
"""

import sys
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from ._arrow import ArrowColumns, BatchColumns
from ._frames import FrameColumns, PolarsColumns
from ._numpy import EXACT_INTEGERS, ArrayColumns, Plain, is_missing
from ._pandas import PandasColumns
from ._sparse import PREFIX, Densified, SparseColumns, as_given, densify

__all__ = [
    "EXACT_INTEGERS",
    "ArrayColumns",
    "Densified",
    "Plain",
    "as_given",
    "densify",
    "is_arrow_table",
    "is_missing",
    "is_record_batch",
    "library_of",
    "operations",
]

_OPERATIONS: dict[str, type[ArrayColumns]] = {
    "numpy": ArrayColumns,
    "pandas": PandasColumns,
    "polars": PolarsColumns,
    "pyarrow": ArrowColumns,
    "pyarrow.RecordBatch": BatchColumns,
}


def is_arrow_table(X: Any) -> bool:
    """Recognise a Table or a RecordBatch without importing pyarrow."""
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(X, pyarrow.Table | pyarrow.RecordBatch)


def is_record_batch(X: Any) -> bool:
    """Recognise the kind of Arrow table that scikit-learn and narwhals take for an array."""
    return is_arrow_table(X) and isinstance(X, sys.modules["pyarrow"].RecordBatch)


def library_of(X: Any) -> str:
    """Name the library that a checked table comes from."""
    if isinstance(X, Densified) or sparse.issparse(X):
        return PREFIX + getattr(X, "form", type(X).__name__)
    if isinstance(X, np.ndarray):
        return "numpy"
    if nw.dependencies.is_pandas_dataframe(X):
        return "pandas"
    if is_arrow_table(X):
        return "pyarrow.RecordBatch" if is_record_batch(X) else "pyarrow"
    return nw.get_native_namespace(X).__name__


def operations(library: str) -> ArrayColumns:
    """Return the column operations of a library."""
    if library.startswith(PREFIX):
        return SparseColumns(library)
    return _OPERATIONS[library]() if library in _OPERATIONS else FrameColumns(library)
