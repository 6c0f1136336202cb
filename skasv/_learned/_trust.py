"""Find the rows on which the learned game cannot be trusted, so that they can be sampled.

A row can be odd although each of its cells is ordinary: a low income with a high spend, or a plan
in a store that never sold it. The network itself can tell. The row's cells are revealed along one
order, and each is tested against the distribution that the network expected for it.

A row also fails if it breaks a rule, lies outside the training range, or gets another prediction
from the model than from the pass. The last shows a model that has changed since ``fit``, or a part
of a black box that its imitation lacks. A smaller miss is kept, and widens the row's errors.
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
# The network reads a number past the last knot as that knot. Half of a tail (see ``_range``) is
# about the gap between the last few training rows, so an ordinary new row seldom passes it.
PAST_THE_RANGE = 0.5
ROWS_IN_A_PIECE = 2048


class Check(NamedTuple):
    """Which rows fail any test, and how far the pass is from each of a row's real outputs."""

    unusual: np.ndarray
    misses: np.ndarray


def check_rows(game: LearnedGame, rows: Rows, n_jobs: int | None = None) -> Check:
    """Judge each row by itself."""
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
    play = game.on(cases)
    codes = cases.rows.codes
    unusual = game.closure.broken_by(game.sampler, codes)
    unusual |= outside_range(game.training_range, codes, PAST_THE_RANGE).any(axis=1)
    unusual |= has_unlisted_level(game.state["bins"], play.read.places)
    unusual |= _least_p_value(game, play.read.places) < FALSE_ALARMS / codes.shape[1]
    by_the_pass = game.evaluator.link(game.evaluator.scores(play.read))
    misses = np.abs(by_the_pass - play.all_outputs[:, game.state["scorer"]["outputs"]])
    unusual |= ~(misses <= game.state["tolerance"]).all(axis=1)
    return Check(unusual, misses)


def _least_p_value(game: LearnedGame, places: Places) -> np.ndarray:
    """Return the p-value of each row's most surprising cell, given the cells before it."""
    from ._kernels import lower_to_p_values

    bins = game.state["bins"]
    network = game.evaluator.network
    order = game.state["order"]
    sizes = np.arange(order.max() + 1)[:, None]
    known = game.closure(order < sizes)
    tested = (order == sizes) & ~known & ~game.closure.ignored
    n_rows = len(places.entries)
    p_values = np.ones(n_rows * len(sizes), dtype=np.float32)
    for block in batches(len(p_values), LANES):
        rows, size = np.divmod(np.arange(block.start, block.stop), len(sizes))
        of_lanes = places.take(rows)
        chances = distributions(network, bins, hidden_layer(network, of_lanes, known[size]))
        true_bins = bins["bin_of_entry"][of_lanes.entries]
        lower_to_p_values(chances, bins["first_bin"], true_bins, tested[size], p_values[block])
    return p_values.reshape(n_rows, -1).min(axis=1)
