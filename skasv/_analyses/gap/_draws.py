"""Draws of v(S) along orders, in which similar rows of the two tables get the same noise.

A gap is a small difference between two large means, so independent draws would drown it. Each
table is therefore ranked by the model's output and cut into equally many *strata*. A stratum has
the same orders and the same noise in both tables (common random numbers), which mostly cancel.
"""

from typing import NamedTuple

import numpy as np

from ..._games._evaluation import empty_draws, prefix_values
from ..._games._goals import for_outputs
from ..._games._output import OutputGame
from ..._games._protocol import Cases
from ..._table import Rows
from ..._utils._batches import BATCH_CELLS, PIECE_EVALS, batches
from ..._utils._noise import background_noise, balanced_uniforms, content_keys, derive
from ..._utils._parallel import Workers
from ...ordering._orders import Orders
from ...samplers import get_sampler_tags
from ._inputs import Tables

ROWS_PER_STRATUM = 8  # of the smaller table; rows on the borders then add an eighth to the work
MIN_STRATA = 128  # each is one draw, and the spread of the rows must be told from that of draws
N_PAIRS = 32  # of orders in a replicate. Strata share them, as each order needs its own weights.


def draw_pairs(orders: Orders, n_pairs: int, key: np.ndarray) -> np.ndarray:
    """Return mirrored pairs of valid orders, as positions of shape (n_pairs, 2, n_features)."""
    noise = balanced_uniforms(key, 2 * n_pairs, orders.n_features)[0]
    positions = orders.draw(noise, derive(key, np.arange(2 * n_pairs)))
    return positions.astype(np.int16).reshape(n_pairs, 2, -1)


class Strata(NamedTuple):
    """A table's rows in strata of equal weight, as a list of *entries*.

    A row on a border has an entry in each of its strata, with shares that add up to one.
    """

    row: np.ndarray
    stratum: np.ndarray
    share: np.ndarray

    def sums_by_row(self, values: np.ndarray) -> np.ndarray:
        """Combine the entries' values, of shape (n_entries, n_features), into those of the rows."""
        sums = np.zeros((self.row.max() + 1, values.shape[1]))
        np.add.at(sums, self.row, self.share[:, None] * values)
        return sums


def _stratify(ranked_rows: np.ndarray, n_strata: int, first_stratum: int) -> Strata:
    # On a line of n_rows * n_strata units, a row covers n_strata units and a stratum n_rows.
    n_rows = len(ranked_rows)
    starts = np.union1d(np.arange(n_rows) * n_strata, np.arange(n_strata) * n_rows)
    shares = np.diff(starts, append=n_rows * n_strata) / n_strata
    return Strata(ranked_rows[starts // n_strata], first_stratum + starts // n_rows, shares)


class TableDraws(NamedTuple):
    """One table's draws of v(S) in one replicate.

    ``orders`` holds the features' positions in each distinct order, and ``order_numbers`` names
    those that each entry follows. ``values``, of shape (n_entries, n_orders, n_features + 1), is
    v(S) for every prefix of those.
    """

    strata: Strata
    orders: np.ndarray
    order_numbers: np.ndarray
    values: np.ndarray

    @property
    def positions(self) -> np.ndarray:
        """Each entry's orders, of shape (n_entries, n_orders, n_features)."""
        return self.orders[self.order_numbers]


class Replicate(NamedTuple):
    """In a marginal game, ``backgrounds`` is the reference's row that each stratum drew."""

    reference: TableDraws
    other: TableDraws
    backgrounds: np.ndarray | None


class _Walk(NamedTuple):
    """Rows with their orders, the keys of their noise, and what picks their background rows."""

    cases: Cases
    positions: np.ndarray
    keys: np.ndarray
    picks: np.ndarray | None

    def of(self, rows: slice) -> "_Walk":
        picks = None if self.picks is None else self.picks[rows]
        return _Walk(self.cases[rows], self.positions[rows], self.keys[rows], picks)


class PairedDraws:
    """Plays each of the ``games`` on its own fold of both tables."""

    def __init__(
        self,
        tables: Tables,
        games: list[OutputGame],
        fold_of_row: np.ndarray,
        orders: Orders,
        seed: int,
        n_jobs: int | None,
    ):
        self._tables = tables
        self._games = games
        self._orders = orders
        self._seed = seed
        self._workers = Workers(n_jobs)
        self._picks = _noise_that_picks(games[0], tables.reference.codes)

        n_reference = len(tables.reference)
        self._n_strata = 0
        self._of_reference: list[Strata] = []
        self._of_other: list[Strata] = []
        for fold in range(len(games)):
            ranked = tables.ranked[fold_of_row[tables.ranked] == fold]
            reference = ranked[ranked < n_reference]
            other = ranked[ranked >= n_reference] - n_reference
            n_rows = min(len(reference), len(other))
            n_strata = max(n_rows // ROWS_PER_STRATUM, min(n_rows, MIN_STRATA))
            self._of_reference.append(_stratify(reference, n_strata, self._n_strata))
            self._of_other.append(_stratify(other, n_strata, self._n_strata))
            self._n_strata += n_strata

    @property
    def is_marginal(self) -> bool:
        return self._picks is not None

    @property
    def order_cost(self) -> int:
        """The model evaluations that it takes to walk every row along one order."""
        n_entries = sum(len(strata.row) for strata in self._of_reference + self._of_other)
        return n_entries * (self._orders.n_features + 1)

    def draw(self, number: int, n_orders: int) -> Replicate:
        """Walk every row along one order or a mirrored pair, independently for each number."""
        rng = np.random.default_rng([self._seed, number])
        key = derive(np.array([self._seed], dtype=np.uint64), number)
        keys = derive(key, np.arange(self._n_strata))
        pairs = draw_pairs(self._orders, min(N_PAIRS, self._n_strata), ~key)[:, :n_orders]
        every_order = pairs.reshape(-1, self._orders.n_features)
        orders, order_numbers = np.unique(every_order, axis=0, return_inverse=True)
        # Every pair is as likely for each stratum, and each serves about as many.
        pair = (rng.permutation(self._n_strata) + rng.integers(len(pairs))) % len(pairs)
        order_numbers = order_numbers.reshape(-1, n_orders)[pair]
        backgrounds = picks = None
        if self._picks is not None:
            backgrounds = rng.integers(len(self._picks), size=self._n_strata)
            picks = self._picks[backgrounds]

        def walk_table(rows: Rows, folds: list[Strata]) -> TableDraws:
            values: list[np.ndarray] = []
            for game, (row, stratum, _) in zip(self._games, folds, strict=True):
                cases = for_outputs(rows[row], np.array([self._tables.target]))
                fold_picks = None if picks is None else picks[stratum]
                walk = _Walk(cases, orders[order_numbers[stratum]], keys[stratum], fold_picks)
                size = min(PIECE_EVALS // orders.shape[1], BATCH_CELLS // game.n_noise) // n_orders
                values += self._workers.map(_walk, game, list(batches(len(row), size)), walk.of)
            strata = Strata(*map(np.concatenate, zip(*folds, strict=True)))
            return TableDraws(strata, orders, order_numbers[strata.stratum], np.concatenate(values))

        reference = walk_table(self._tables.reference, self._of_reference)
        return Replicate(reference, walk_table(self._tables.other, self._of_other), backgrounds)


def _walk(game: OutputGame, walk: _Walk) -> np.ndarray:
    play = game.on(walk.cases)
    n_rows, n_orders, n_features = walk.positions.shape
    noise = balanced_uniforms(walk.keys, n_orders, game.n_noise)
    empty = None
    if walk.picks is not None:  # v(none) from the same draw leaves an unread feature at zero
        noise[..., 0] = walk.picks[:, None]
        empty = empty_draws(play, np.arange(n_rows), noise[:, :1], n_features)
    return prefix_values(play, walk.positions, noise, empty=empty)[..., 0]


def _noise_that_picks(game: OutputGame, codes: np.ndarray) -> np.ndarray | None:
    """Return, for each of a marginal sampler's training rows, a number that makes it draw that."""
    tags = get_sampler_tags(game.sampler)
    if not tags.marginal:
        return None
    assert tags.background is not None and tags.background_weights is not None
    keys = content_keys(tags.background, 0)
    order = np.argsort(keys)
    place = np.searchsorted(keys[order][:-1], content_keys(codes, 0))
    return background_noise(tags.background_weights)[order[place]]
