"""Cells of the other table that the reference cannot speak of.

A sampler and weights that are learned from the reference can only describe rows like its own. Three
kinds of cell lie beyond that:

- A *marker* is a column that is constant in each table and differs between them, such as the sex
  in a table of men and one of women. It gets the effect of changing it alone, and is then reset.
- A *novel* level is one that the reference lacks. Its feature gets all that is left at its turn.
- Numbers may lie where the reference has no rows. Nothing can mend that, so the user is warned.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from ..._fit._engine import Engine
from ..._games._evaluation import credits_of
from ..._games._output import predict
from ..._statistics._basis import filled, standardised
from ..._statistics._range import learn_range, outside_range
from ..._table import Rows
from ...ordering._orders import Orders, load_orders
from ._draws import N_PAIRS, draw_pairs

# A shift of one standard deviation, which weights can still handle, leaves about 3% outside.
MAX_SHARE_OUTSIDE = 0.1
MAX_ROWS_COMPARED = 1000  # enough to measure a share to within 1%
NEAR_QUANTILE = 0.99  # of the reference's own distances; the largest could be one outlier's
MAX_COLUMNS_NAMED = 5  # which keeps the warning to a line or two


def marker_columns(reference: Rows, other: Rows) -> np.ndarray:
    """Mark the columns that are constant in each table and differ between them."""
    differs = ~_equal(reference.codes[0], other.codes[0])
    return _is_constant(reference) & _is_constant(other) & differs


def reset_markers(rows: Rows, reference: Rows, columns: np.ndarray) -> Rows:
    """Give some rows the reference's constant cells in the marked columns."""
    first_row = np.zeros(len(rows), dtype=np.intp)
    cells = [
        reference.table.ops.take(reference.columns[k], first_row) if is_reset else rows.columns[k]
        for k, is_reset in enumerate(columns)
    ]
    return replace(rows, columns=cells)


def credit_markers(
    engine: Engine, target: int, reference: Rows, other: Rows, is_marker: np.ndarray
) -> np.ndarray:
    """Share out the change in the other table's outputs as its markers become its own.

    The result has shape (n_other, n_features). Several markers are revealed in valid orders, whose
    mirrored pairs are dealt among the rows.
    """
    of_column = engine.features.of_column
    markers = np.unique(of_column[is_marker])
    direct = np.zeros((len(other), len(engine.features)))
    if not len(markers):
        return direct
    n_pairs = min(N_PAIRS, len(other)) if len(markers) > 1 else 1
    pairs = draw_pairs(engine.orders, n_pairs, np.array([engine.game.seed], dtype=np.uint64))
    for number, positions in enumerate(pairs[..., markers].argsort().argsort()):
        rows = other[number::n_pairs]
        values = np.empty((len(rows), 2, len(markers) + 1, 1))
        for order, size in np.ndindex(2, len(markers) + 1):
            hidden = is_marker & np.isin(of_column, markers[positions[order] >= size])
            outputs = predict(engine.model, reset_markers(rows, reference, hidden))
            values[:, order, size, 0] = outputs[:, target]
        direct[number::n_pairs, markers] = credits_of(values, positions).mean(axis=(1, 3))
    return direct


def orders_without_markers(engine: Engine, is_marker: np.ndarray) -> Orders:
    """Free the features that only mark the tables, so that the rest are ordered as if alone."""
    ordering = engine.ordering
    key = "before" if "before" in ordering else "parts"
    if key not in ordering:
        return engine.orders
    # A chain has one order either way, and a sampler of series could follow no other.
    if ordering[key].sum() == (ordering[key].size - ordering[key].shape[-1]) / 2:
        return engine.orders
    is_freed = np.bincount(engine.features.of_column, ~is_marker) == 0
    return load_orders(ordering | {key: ordering[key] & ~(is_freed | is_freed[:, None])})


def novel_features(reference: Rows, other: Rows, of_column: np.ndarray) -> np.ndarray:
    """Mark, for each row of the other table, the features with a level that the reference lacks.

    A number that never moved in the reference is a level too.
    """
    is_novel = _is_constant(reference) & ~_equal(other.codes, reference.codes[0])
    for k in np.flatnonzero(reference.table.n_levels):
        is_novel[:, k] = ~np.isin(other.codes[:, k], reference.codes[:, k])
    return is_novel @ (of_column[:, None] == np.arange(of_column.max() + 1))


def _is_constant(rows: Rows) -> np.ndarray:
    return np.asarray(_equal(rows.codes, rows.codes[0]).all(axis=0))


def _equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first == second) | (np.isnan(first) & np.isnan(second))


def describe_missing_support(reference: Rows, other: Rows, seed: int) -> str | None:
    """Return a warning if many rows of the other table lie where the reference has none."""
    is_number = reference.table.n_levels == 0
    beyond = outside_range(learn_range(reference.codes, reference.table.n_levels), other.codes, 0)
    # A like table also passes the ends of a range, or shows a level for the first time, now and
    # then. The share of rows that hold a level of their own tells how often (Good, 1953).
    by_chance = [
        2 if number else (np.unique(column, return_counts=True)[1] == 1).sum()
        for column, number in zip(reference.codes.T, is_number, strict=True)
    ]
    excess = beyond.mean(axis=0) - np.array(by_chance) / len(reference)
    # Few rows measure a share roughly, so allow it three standard errors.
    n_rows = min(len(reference), len(other))
    most = MAX_SHARE_OUTSIDE + 3 * np.sqrt(MAX_SHARE_OUTSIDE / n_rows)
    columns = [k for k in np.argsort(-excess, kind="stable") if excess[k] > most]
    if columns:
        names = [reference.table.columns[k]["name"] for k in columns[:MAX_COLUMNS_NAMED]]
        share = beyond[:, columns].any(axis=1).mean()
        where = f"in the columns {names}"
    else:
        share = _share_far(reference.codes[:, is_number], other.codes[:, is_number], seed)
        where = "in the combination of their numbers"
        most += 4 / len(reference)  # what passes the furthest of the held-out half, twice over
    if not columns and share <= most:
        return None
    return (
        f"{share:.0%} of the rows of X_other lie where X_reference has none, {where}. How the gap "
        "is split rests on extrapolation there, which its uncertainty may not cover. Use the "
        "wider table as the reference, or keep only the rows in the range of both."
    )


def _share_far(reference: np.ndarray, other: np.ndarray, seed: int) -> float:
    """Return the share of rows that are further from the reference than its own held-out rows."""
    if not reference.shape[1]:
        return 0.0
    rng = np.random.default_rng(seed)
    reference = reference[rng.permutation(len(reference))[: 2 * MAX_ROWS_COMPARED]]
    other = other[rng.permutation(len(other))[:MAX_ROWS_COMPARED]]
    both = standardised(np.column_stack([filled(c) for c in np.vstack([reference, other]).T]))
    n_kept = len(reference) // 2
    both -= both[:n_kept].mean(axis=0)
    # Mahalanobis distances, so that a broken correlation counts. The ridge is what so few rows
    # leave unknown of a covariance.
    variances, axes = np.linalg.eigh(both[:n_kept].T @ both[:n_kept] / n_kept)
    both = both @ (axes / np.sqrt(variances.clip(0) + len(axes) / n_kept))
    nearest = cdist(both[n_kept:], both[:n_kept]).min(axis=1)
    of_held_out, of_other = np.split(nearest, [len(reference) - n_kept])
    return float((of_other > np.quantile(of_held_out, NEAR_QUANTILE) + 1e-9).mean())
