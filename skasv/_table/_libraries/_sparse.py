"""SciPy's sparse tables, which are dense inside skasv and sparse again for the model."""

from typing import Any

import numpy as np
from scipy import sparse

from ._numpy import ArrayColumns

PREFIX = "scipy.sparse."


class Densified(np.ndarray):
    """The cells of a sparse table, with the name of its class in ``form``."""

    form = "csr_matrix"

    def __array_finalize__(self, original: Any) -> None:
        self.form = getattr(original, "form", self.form)

    def __reduce__(self) -> tuple[Any, ...]:
        return densify, (np.asarray(self), self.form)


def densify(cells: np.ndarray, form: str) -> Densified:
    dense = cells.view(Densified)
    dense.form = form
    return dense


def as_given(X: Any) -> Any:
    """Return a checked table in the container in which the user gave it."""
    return getattr(sparse, X.form)(np.asarray(X)) if isinstance(X, Densified) else X


class SparseColumns(ArrayColumns):
    def __init__(self, library: str):
        self.container = getattr(sparse, library.removeprefix(PREFIX))

    def split(self, X: Any) -> list[Any]:
        return list((X.toarray() if sparse.issparse(X) else np.asarray(X)).T)

    def join(self, columns: list[Any], names: Any) -> Any:
        return self.container(np.column_stack(columns))
