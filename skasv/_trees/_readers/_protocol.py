"""All that skasv asks of a library of models. A new one subclasses ``Reader``.

A reader does two things: it gives the model's arrays, and it says how the library turns a table
into numbers. It need not be trusted, since ``fit`` checks the result against the model.
"""

from collections.abc import Collection
from typing import Any, Protocol

import narwhals as nw
import numpy as np
from scipy import sparse

from .._read import Arrays, Member
from .._sources import Source


class Reader(Protocol):
    """Only ``names`` and ``read`` have no default. ``X`` is the table as the model gets it."""

    names: Collection[str]  # of the classes that it reads, such as "lightgbm.Booster"

    def read(self, model: Any) -> Arrays:
        """Return the model's arrays, or raise ``Unreadable``."""

    def numbers(self, model: Any, member: Member, X: Any) -> np.ndarray:
        """Return the used columns as floats, with categories coded as the library codes them."""
        return floats_of(X, member["used"])

    def sources(self, model: Any, member: Member, X: Any, sources: list[Source]) -> list[Source]:
        """Return the source of each number, given those of all the columns of ``X``."""
        return [sources[k] for k in member["used"]]

    def rounds(self, model: Any, X: Any) -> bool | np.ndarray:
        """Tell whether the library rounds such a table to float32: all its numbers, or each."""
        return False

    def blank(self, model: Any, X: Any) -> float:
        """Return the number that the library takes for a missing value."""
        return np.nan


def floats_of(X: Any, columns: np.ndarray) -> np.ndarray:
    """Return some columns of any container as a new array of float64."""
    if sparse.issparse(X):
        return sparse.csc_array(X)[:, columns].toarray().astype(float, copy=False)
    if nw.dependencies.is_pandas_dataframe(X):
        return X.iloc[:, columns].to_numpy(dtype=float, na_value=np.nan, copy=True)
    frame = nw.from_native(X, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return np.asarray(X).take(columns, axis=1).astype(float, copy=False)
    floats = np.empty((len(frame), len(columns)))
    for j, k in enumerate(columns.tolist()):
        floats[:, j] = frame[:, k].cast(nw.Float64).to_numpy()
    return floats


def category_columns(X: Any) -> list[int]:
    """Return the positions of a frame's columns that have a categorical dtype."""
    if nw.dependencies.is_pandas_dataframe(X):
        return [k for k, dtype in enumerate(X.dtypes) if dtype.name == "category"]
    frame = nw.from_native(X, pass_through=True)
    dtypes = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else []
    return [k for k, dtype in enumerate(dtypes) if dtype in (nw.Categorical, nw.Enum)]


class CategoryReader(Reader, Protocol):
    """For libraries that read a categorical column by the codes of its levels in training."""

    def recode(self, levels: list[Any], trained: list[Any]) -> list[float]:
        """Return the code of each of a column's levels, given those in training."""
        code_of = {level: code for code, level in enumerate(trained)}
        return [code_of.get(level, np.nan) for level in levels]

    def numbers(self, model: Any, member: Member, X: Any) -> np.ndarray:
        used = member["used"]
        coded = category_columns(X)
        is_coded = np.isin(used, coded)
        numbers = np.empty((X.shape[0], len(used)))
        numbers[:, ~is_coded] = floats_of(X, used[~is_coded])
        for j in np.flatnonzero(is_coded):
            levels, codes = _levels_and_codes(X, int(used[j]))
            trained = member["coding"] and member["coding"][coded.index(used[j])]
            recoded = self.recode(levels, trained) if trained else range(len(levels))
            numbers[:, j] = np.r_[recoded, np.nan][codes]
        return numbers

    def sources(self, model: Any, member: Member, X: Any, sources: list[Source]) -> list[Source]:
        coded = category_columns(X)
        return [
            Source(sources[k].column, None) if k in coded else sources[k] for k in member["used"]
        ]


def _levels_and_codes(X: Any, k: int) -> tuple[list[Any], np.ndarray]:
    """Return a categorical column's levels, and each cell's place among them; -1 if missing."""
    if nw.dependencies.is_pandas_dataframe(X):
        column = X.iloc[:, k].array
        return column.categories.tolist(), column.codes
    column = nw.from_native(X)[:, k]
    is_enum = isinstance(column.dtype, nw.Enum)
    levels = list(column.dtype.categories) if is_enum else column.cat.get_categories().to_list()
    place = {level: code for code, level in enumerate(levels)}
    return levels, np.array([place.get(cell, -1) for cell in column.to_list()], dtype=np.intp)
