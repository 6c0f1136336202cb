"""Find the rows on which the learned game cannot be trusted, so that they can be sampled.

A row can be odd although each of its cells is ordinary: a low income with a high spend, or a plan
in a store that never sold it. The network itself can tell. The row's cells are revealed along one
order, and each is tested against the distribution that the network expected for it.

The *learned game* gives the value v(S) of a coalition without sampling. A network predicts each
hidden column's distribution, and a mean-field *pass* sends those through the model's trees or
terms. For a black box, it uses trees that imitate the model.

A row also fails if it breaks an exact rule among the columns, lies outside the training range, has
a level too rare for the network, or gets another prediction from the model than from the pass. The
last shows a model that has changed since ``fit``, or a part of a black box that the trees do not
imitate. A miss within the tolerance is returned, and widens the row's errors.
"""

from typing import NamedTuple

import numpy as np

from .._games._protocol import Cases
from .._solvers import map_pieces
from .._statistics._range import outside_range
from .._table import Rows
from .._utils._batches import BATCH_CELLS, batches
from ._bins import Places, has_unlisted_level
from ._evaluator import LANES
from ._game import LearnedGame
from ._network import distributions, hidden_layer

# At most this share of ordinary rows fails one of its tests, by Bonferroni's bound. Sampling a row
# takes a few hundred times as long, so a larger share would take most of the time.
FALSE_ALARMS = 0.003
# The network clips numbers to its outermost knots, so it cannot extrapolate. The unit is a *tail*,
# the spread of a column's ten most extreme values. An ordinary new row seldom passes half of one.
PAST_THE_RANGE = 0.5
ROWS_IN_A_PIECE = 2048


class Check(NamedTuple):
    """The verdict on each row.

    Attributes
    ----------
    unusual : bool ndarray of shape (n_rows,)
        Marks the rows that fail any test.
    misses : ndarray of shape (n_rows, n_outputs)
        The absolute difference between the pass's outputs and the model's, with all cells known.
    predictions : ndarray of shape (n_rows, n_outputs)
        The model's outputs.
    """

    unusual: np.ndarray
    misses: np.ndarray
    predictions: np.ndarray


def check_rows(game: LearnedGame, rows: Rows, n_jobs: int | None = None) -> Check:
    """Find the unusual rows. A row's result does not depend on the others."""
    size = min(ROWS_IN_A_PIECE, BATCH_CELLS // len(rows.columns))
    arrays = map_pieces(
        _check_piece,
        game,
        Cases(rows, None),
        size,
        n_jobs=n_jobs,
        verbose=0,
        description="Checking",
    )
    return Check(*arrays)


def _check_piece(game: LearnedGame, cases: Cases, workers: object = None) -> Check:
    """Check one batch of rows. ``map_pieces`` may pass ``workers``, which is not needed here."""
    play = game.on(cases)
    codes = cases.rows.codes
    unusual = game.closure.broken_by(game.sampler, codes)
    unusual |= outside_range(game.training_range, codes, PAST_THE_RANGE).any(axis=1)
    unusual |= has_unlisted_level(game.state["bins"], play.read.places)
    unusual |= _least_p_value(game, play.read.places) < FALSE_ALARMS / codes.shape[1]
    by_the_pass = game.evaluator.link(game.evaluator.scores(play.read))
    misses = np.abs(by_the_pass - play.all_outputs[:, game.state["scorer"]["outputs"]])
    unusual |= ~(misses <= game.state["tolerance"]).all(axis=1)  # so that NaN fails too
    return Check(unusual, misses, play.all_outputs)


def _least_p_value(game: LearnedGame, places: Places) -> np.ndarray:
    """Return the p-value of each row's most surprising cell, given the cells before it.

    ``places`` are the rows as the network reads them. A cell's p-value is the total probability
    of the bins that are no likelier than its own.
    """
    from ._kernels import lower_to_p_values

    bins = game.state["bins"]
    network = game.evaluator.network
    step_of_column = game.state["order"]
    steps = np.arange(step_of_column.max() + 1)[:, None]
    # Both have shape (n_steps, n_columns). The closure adds the columns that the known ones fix by
    # a rule. Those need no test, and nor do the columns that the network ignores.
    known = game.closure(step_of_column < steps)
    tested = (step_of_column == steps) & ~known & ~game.closure.ignored
    n_rows = len(places.entries)
    p_values = np.ones(n_rows * len(steps), dtype=np.float32)
    # The network evaluates LANES pairs of a row and a step at a time.
    for block in batches(len(p_values), LANES):
        rows, step = np.divmod(np.arange(block.start, block.stop), len(steps))
        in_block = places.take(rows)
        chances = distributions(network, bins, hidden_layer(network, in_block, known[step]))
        true_bins = bins["bin_of_entry"][in_block.entries]
        lower_to_p_values(chances, bins["first_bin"], true_bins, tested[step], p_values[block])
    return p_values.reshape(n_rows, -1).min(axis=1)
