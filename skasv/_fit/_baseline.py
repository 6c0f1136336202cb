"""What ``fit`` learns by running the model on the training rows.

Two checks warn of what would make values wrong: a model whose output is not a function of the row,
and a sampler whose draws are unlike the rows. ``influence_shares`` finds out roughly how much the
model depends on each feature, which marginal games need.
"""

import warnings

import numpy as np

from .._games._output import OutputGame, batch_size, predict
from .._games._protocol import Cases
from .._models._compare import NEGLIGIBLE_SHARE
from .._models._model import Model
from .._table import Rows, is_missing
from .._utils._batches import batches
from .._utils._noise import balanced_uniforms

N_BATCH_MATES = 8  # few enough that their mean or median is far from that of all rows
N_GAPS_A_COLUMN = 3  # trees may not react to one row's filled cell
MAX_OUTPUTS_WALKED = 8  # bounds the time for a model of many classes
MAX_ROWS_SWAPPED = 64  # a feature that matters in one row of twenty shows in 96% of such samples
QUIET = 1e-4  # a feature with a smaller share of the changes is tried on other rows too
CLEARLY_READ = 1e-5  # a smaller share of influence could be the model's rounding
N_CHECK_DRAWS = 1024  # their mean is within 3% of a standard deviation
OTHER_POPULATION = (
    "The sampler seems to have been fitted on another population. Fit on the rows and weights that "
    "it learned from, or pass an unfitted sampler."
)
INCOMPLETE_GRAPH = (
    "The graph seems to miss a dependence. Add the edge, or put features with a hidden common "
    "cause in one layer."
)


def check_repeatable(model: Model, rows: Rows, outputs: np.ndarray) -> None:
    """Warn of a model whose prediction for a row is random, or depends on the other rows.

    Some rows are predicted again in two small batches, among rows of the lowest outputs and among
    those of the highest. A statistic of the batch differs between the two. Rows with missing cells
    are in both, since a step that fills them from its batch leaves every other row as it was.
    """
    missing = _missing_cells(rows)
    gaps = [np.flatnonzero(column)[:N_GAPS_A_COLUMN] for column in missing.T]
    n_mates = min(max(1, len(rows) // 2), N_BATCH_MATES)
    difference = 0.0
    for sign in (1, -1):
        # Complete rows come first, so that such a step has something to fill with.
        mates = np.lexsort([sign * outputs[:, -1], missing.any(axis=1)])[:n_mates]
        batch = np.unique(np.concatenate([mates, *gaps]))[::-1]
        difference = max(difference, np.abs(predict(model, rows[batch]) - outputs[batch]).max())
    # The second term allows for float32 sums, whose order depends on the batch.
    if difference > NEGLIGIBLE_SHARE * np.ptp(outputs) + 1e-4 * np.abs(outputs).max():
        warnings.warn(
            f"The model's output for the same row changed by {difference:.3g} between two calls. "
            "It is random (is dropout on?) or depends on the other rows in a batch, so its "
            "explanations will not be reliable.",
            UserWarning,
            stacklevel=2,
        )


def _missing_cells(rows: Rows) -> np.ndarray:
    """Mark the missing cells. In a categorical column they have the code of a level."""
    ops = rows.table.ops
    missing = np.isnan(rows.codes)
    for k in np.flatnonzero(rows.table.n_levels):
        _, first, level = np.unique(rows.codes[:, k], return_index=True, return_inverse=True)
        cells = ops.values(ops.take(rows.columns[k], first))
        missing[:, k] = np.array([is_missing(cell) for cell in cells])[level]
    return missing


def check_mean_output(
    game: OutputGame, rows: Rows, outputs: np.ndarray, weights: np.ndarray, remedy: str
) -> None:
    """Warn if the game's draws are not like the rows that set its base value."""
    play = game.on(Cases(rows[:1], None))
    nothing = np.zeros((1, len(rows.columns)), dtype=bool)
    noise = balanced_uniforms(play.keys, N_CHECK_DRAWS, game.n_noise)
    drawn = play.at(np.array([0]), nothing, noise).ravel()
    output = play.outputs.item()
    base = game.base[output]
    spread = max(drawn.std(), outputs[:, output].std())
    chance = np.sqrt(1 / N_CHECK_DRAWS + (weights**2).sum() / weights.sum() ** 2)
    # Four standard errors, but never more than half a standard deviation.
    if abs(drawn.mean() - base) > 4 * min(chance, 0.125) * spread + 1e-6 * abs(base):
        warnings.warn(
            f"The model's mean output is {base:.4g} on X but {drawn.mean():.4g} on drawn rows, and "
            f"some features will be credited with the difference. {remedy}",
            UserWarning,
            stacklevel=2,
        )


def influence_shares(
    model: Model, rows: Rows, outputs: np.ndarray, of_column: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return each feature's share of influence, and whether the model reads all of them.

    The shares are the changes met in turning the lowest-scoring row into the highest-scoring one.
    A feature that makes none there is also swapped between other rows. If nothing changes the
    output, the shares are equal.
    """
    n_features = int(of_column.max()) + 1
    known = of_column < np.arange(n_features + 1)[:, None]
    changes = np.zeros(n_features)
    for output in outputs.T[:MAX_OUTPUTS_WALKED]:
        ends = rows[np.array([output.argmax(), output.argmin()])]
        lowest = ends.drawable_codes()[1]
        walk = []
        for batch in batches(len(known), batch_size(rows)):
            masks = known[None, batch, None]
            mixed = ends.complete(np.array([0]), masks, np.broadcast_to(lowest, masks.shape))
            walk.append(model(mixed))
        changes += np.abs(np.diff(np.concatenate(walk), axis=0)).sum(axis=1)
    quiet = np.flatnonzero(changes <= QUIET * changes.sum())
    if len(quiet):
        changes[quiet] += _changes_from_swaps(model, rows, outputs, of_column == quiet[:, None])
    if not changes.any():
        return np.full(n_features, 1 / n_features), False
    return changes / changes.sum(), bool(changes.min() > CLEARLY_READ * changes.sum())


def _changes_from_swaps(
    model: Model, rows: Rows, outputs: np.ndarray, swapped: np.ndarray
) -> np.ndarray:
    """Return the mean change of the outputs when each set of columns comes from the next row."""
    index = np.arange(min(len(rows), MAX_ROWS_SWAPPED, batch_size(rows)))
    rows = rows[index]
    donors = np.roll(rows.drawable_codes(), 1, axis=0)
    changes = []
    for batch in batches(len(swapped), batch_size(rows) // len(index)):
        shape = (len(index), len(swapped[batch]), 1, swapped.shape[1])
        known = np.broadcast_to(~swapped[batch, None], shape)
        mixed = model(rows.complete(index, known, np.broadcast_to(donors[:, None, None], shape)))
        changes.append(
            np.abs(mixed.reshape(*shape[:2], -1) - outputs[index, None]).mean(axis=(0, 2))
        )
    return np.concatenate(changes)
