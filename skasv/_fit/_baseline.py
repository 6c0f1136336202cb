"""What ``fit`` learns by running the model on the training rows."""

import warnings

import numpy as np

from .._games._output import OutputGame, batch_size, predict
from .._games._protocol import Cases
from .._models._model import Model
from .._table import Rows
from .._utils._batches import batches
from .._utils._noise import balanced_uniforms

MAX_OUTPUTS_WALKED = 8
MAX_ROWS_SWAPPED = 64
CLEARLY_READ = 1e-5  # a smaller share of influence could be the model's rounding
N_CHECK_DRAWS = 1024
OTHER_POPULATION = (
    "The sampler seems to have been fitted on another population. Fit on the rows and weights that "
    "it learned from, or pass an unfitted sampler."
)
INCOMPLETE_GRAPH = (
    "The graph seems to miss a dependence. Add the edge, or put features with a hidden common "
    "cause in one layer."
)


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


def check_mean_output(
    game: OutputGame, rows: Rows, outputs: np.ndarray, weights: np.ndarray, remedy: str
) -> None:
    """Warn if the game's draws are not like the rows that set its base value."""
    play, nothing = game.on(Cases(rows[:1], None)), np.zeros((1, len(rows.columns)), dtype=bool)
    noise = balanced_uniforms(play.keys, N_CHECK_DRAWS, game.n_noise)
    drawn, output = play.at(np.array([0]), nothing, noise).ravel(), play.outputs.item()
    base, spread = game.base[output], max(drawn.std(), outputs[:, output].std())
    chance = np.sqrt(1 / N_CHECK_DRAWS + (weights**2).sum() / weights.sum() ** 2)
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
        for part in batches(len(known), batch_size(rows)):
            masks = known[None, part, None]
            mixed = ends.complete(np.array([0]), masks, np.broadcast_to(lowest, masks.shape))
            walk.append(model(mixed))
        changes += np.abs(np.diff(np.concatenate(walk), axis=0)).sum(axis=1)
    quiet = np.flatnonzero(changes <= 1e-4 * changes.sum())
    if len(quiet):
        changes[quiet] += _changes_from_swaps(model, rows, outputs, of_column == quiet[:, None])
    if not changes.any():
        return np.full(n_features, 1 / n_features), False
    return changes / changes.sum(), bool(changes.min() > CLEARLY_READ * changes.sum())


def _changes_from_swaps(
    model: Model, rows: Rows, outputs: np.ndarray, swapped: np.ndarray
) -> np.ndarray:
    """Return the mean change of the outputs when each set of columns comes from the next row."""
    some = np.arange(min(len(rows), MAX_ROWS_SWAPPED, batch_size(rows)))
    rows = rows[some]
    donors = np.roll(rows.drawable_codes(), 1, axis=0)
    changes = []
    for part in batches(len(swapped), batch_size(rows) // len(some)):
        shape = (len(some), len(swapped[part]), 1, swapped.shape[1])
        known = np.broadcast_to(~swapped[part, None], shape)
        mixed = model(rows.complete(some, known, np.broadcast_to(donors[:, None, None], shape)))
        changes.append(
            np.abs(mixed.reshape(*shape[:2], -1) - outputs[some, None]).mean(axis=(0, 2))
        )
    return np.concatenate(changes)
