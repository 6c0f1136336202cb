"""Cells that the reference cannot speak of: columns that mark the tables, and new levels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._games._output import predict
from ..._models._model import Model
from ..._table import Rows
from ._walks import Walker, credits

N_ORDERS = 16  # mirrored pairs, dealt among the rows, where several features mark the tables


class Markers(NamedTuple):
    """The other table with the reference's markers, and each row's credits for its own."""

    unmarked: Rows
    direct: np.ndarray


def _is_constant(rows: Rows) -> np.ndarray:
    return np.asarray(_equal(rows.codes, rows.codes[0]).all(axis=0))


def _equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first == second) | (np.isnan(first) & np.isnan(second))


def marker_columns(reference: Rows, other: Rows) -> np.ndarray:
    """Mark the columns that are constant in each table and differ between them."""
    differs = ~_equal(reference.codes[0], other.codes[0])
    return _is_constant(reference) & _is_constant(other) & differs


def credit_markers(
    walker: Walker, model: Model, column: int, reference: Rows, other: Rows, of_column: np.ndarray
) -> Markers:
    """Share out the change in the other table's outputs as its markers become its own."""
    is_marker, take = marker_columns(reference, other), reference.table.ops.take

    def reset(rows: Rows, columns: np.ndarray) -> Rows:
        first = np.zeros(len(rows), dtype=np.intp)
        pairs = zip(rows.columns, reference.columns, columns, strict=True)
        return replace(rows, columns=[take(ref, first) if r else own for own, ref, r in pairs])

    direct = np.zeros((len(other), walker.orders.n_features))
    if not len(features := np.unique(of_column[is_marker])):
        return Markers(other, direct)
    n_sets = min(N_ORDERS, len(other)) if len(features) > 1 else 1
    orders = walker.draw_orders(n_sets, 2, salt=2**31)[..., features].argsort().argsort()
    for k, pair in enumerate(orders):
        rows = other[k::n_sets]
        worths = np.empty((len(rows), 2, len(features) + 1))
        for path, size in np.ndindex(worths.shape[1:]):
            hidden = is_marker & np.isin(of_column, features[pair[path] >= size])
            worths[:, path, size] = predict(model, reset(rows, hidden))[:, column]
        direct[k::n_sets, features] = credits(worths, pair[None])
    return Markers(reset(other, is_marker), direct)


def without_features(ordering: dict[str, np.ndarray], gone: np.ndarray) -> dict[str, np.ndarray]:
    """Free some features, so that the rest are ordered among themselves as if they were alone."""
    key = "before" if "before" in ordering else "parts"
    # A chain has one order either way, and a sampler of series could follow no other.
    if (
        key not in ordering
        or ordering[key].sum() == (ordering[key].size - ordering[key].shape[-1]) / 2
    ):
        return ordering
    return ordering | {key: ordering[key] & ~(gone | gone[:, None])}


def novel_cells(reference: Rows, other: Rows) -> np.ndarray:
    """Mark the levels that the reference lacks. A number that never moved there is a level too."""
    novel = _is_constant(reference) & ~_equal(other.codes, reference.codes[0])
    for k in np.flatnonzero(reference.table.n_levels):
        novel[:, k] = ~np.isin(other.codes[:, k], reference.codes[:, k])
    return novel
