"""What ``fit`` learns by running the model on the training rows."""

import warnings

import numpy as np

from ._game import batch_size, batches, predict
from ._model import Model
from ._table import Rows

MAX_OUTPUTS_WALKED = 8
MAX_ROWS_SWAPPED = 64


def check_repeatable(model: Model, rows: Rows, outputs: np.ndarray) -> None:
    """Warn of a model whose prediction for a row is random, or depends on the other rows."""
    some = np.arange(min(max(2, len(rows) // 2), len(rows), 8))[::-1]
    difference = np.abs(predict(model, rows[some]) - outputs[some]).max()
    if difference > 1e-3 * np.ptp(outputs) + 1e-4 * np.abs(outputs).max():
        warnings.warn(
            f"The model's output for the same row changed by {difference:.3g} between two calls. "
            "It is random (is dropout on?) or depends on the other rows in a batch, so its "
            "explanations will not be reliable.",
            UserWarning,
            stacklevel=2,
        )


def influence_shares(
    model: Model, rows: Rows, outputs: np.ndarray, of_column: np.ndarray
) -> np.ndarray:
    """Return shares that sum to one, and are zero for each feature that the model never reads.

    They are the changes met in turning the lowest-scoring row into the highest-scoring one. A
    feature that makes none there is also swapped between other rows.
    """
    n_features = int(of_column.max()) + 1
    known = of_column < np.arange(n_features + 1)[:, None]
    changes = np.zeros(n_features)
    for output in outputs.T[:MAX_OUTPUTS_WALKED]:
        ends = rows[np.array([output.argmax(), output.argmin()])]
        lowest = np.where(rows.table.n_levels > 0, ends.codes[1].clip(0), ends.codes[1])
        walk = []
        for part in batches(len(known), batch_size(rows)):
            masks = known[None, part, None]
            mixed = ends.complete(np.array([0]), masks, np.broadcast_to(lowest, masks.shape))
            walk.append(model(mixed))
        changes += np.abs(np.diff(np.concatenate(walk), axis=0)).sum(axis=1)
    quiet = np.flatnonzero(changes <= 1e-4 * changes.sum())
    if len(quiet):
        changes[quiet] += _changes_from_swaps(model, rows, outputs, of_column == quiet[:, None])
    return changes / changes.sum() if changes.any() else np.full(n_features, 1 / n_features)


def _changes_from_swaps(
    model: Model, rows: Rows, outputs: np.ndarray, swapped: np.ndarray
) -> np.ndarray:
    """Return the mean change of the outputs when each set of columns comes from the next row."""
    some = np.arange(min(len(rows), MAX_ROWS_SWAPPED, batch_size(rows)))
    rows = rows[some]
    donors = np.roll(np.where(rows.table.n_levels > 0, rows.codes.clip(0), rows.codes), 1, axis=0)
    changes = []
    for part in batches(len(swapped), batch_size(rows) // len(some)):
        shape = (len(some), len(swapped[part]), 1, swapped.shape[1])
        known = np.broadcast_to(~swapped[part, None], shape)
        mixed = model(rows.complete(some, known, np.broadcast_to(donors[:, None, None], shape)))
        changes.append(
            np.abs(mixed.reshape(*shape[:2], -1) - outputs[some, None]).mean(axis=(0, 2))
        )
    return np.concatenate(changes)
