"""One estimate of a gap's ASVs from one order, or one mirrored pair, for every row.

Rows are numbered through both tables, the reference's first.
"""

from typing import NamedTuple

import numpy as np

from ..._games._goals import for_outputs
from ..._games._output import OutputGame
from ..._table import Rows
from ..._utils._noise import background_noise, content_keys
from ...samplers import get_sampler_tags
from ._balance import Balance, choose_terms
from ._walks import Strata, Walk, Walker, credits, stratify

ROWS_PER_STRATUM = 8  # of the smaller table; rows on the borders then add an eighth to the work
MIN_STRATA = 128  # each is one draw, and the spread of the rows must be told from that of draws
N_ORDERS = 32  # pairs in a round. The strata share them, as each order needs weights of its own.


class Tables(NamedTuple):
    """The rows of both tables, and what is known of each.

    ``ranked`` lists the rows with like outputs side by side.
    ``novel[row, feature]`` marks the other table's levels that the reference lacks.
    """

    reference: Rows
    other: Rows
    column: np.ndarray
    outputs: np.ndarray
    ranked: np.ndarray
    groups: np.ndarray
    novel: np.ndarray


class Round(NamedTuple):
    """The values, and each row's part in their error: its influence, of shape (n, n_features).

    ``by_pairs`` is what the weights' finest terms changed, as a sum over the reference's rows.
    """

    values: np.ndarray
    influence: np.ndarray
    by_pairs: np.ndarray


class _Fold(NamedTuple):
    game: OutputGame
    n_strata: int
    reference: Strata
    other: Strata


class _Drawn(NamedTuple):
    """The draws of v(S) in one table. ``order`` points into the orders of the round."""

    strata: Strata
    order: np.ndarray
    worths: np.ndarray


class GapRounds:
    """Plays each game on its fold of the rows. Without ``of_column``, the game is marginal."""

    def __init__(
        self,
        walker: Walker,
        tables: Tables,
        games: list[OutputGame],
        fold_of: np.ndarray,
        of_column: np.ndarray | None,
    ):
        self.walker, self.tables, self.n_reference = walker, tables, len(tables.reference)
        codes = np.vstack([tables.reference.codes, tables.other.codes])
        # Noise does much the same to rows with like outputs, and just the same to equal rows.
        ranked = tables.ranked
        self.folds = []
        for k, game in enumerate(games):
            own = ranked[fold_of[ranked] == k]
            sides = own[own < self.n_reference], own[own >= self.n_reference] - self.n_reference
            n_rows = min(map(len, sides))
            n_strata = max(n_rows // ROWS_PER_STRATUM, min(n_rows, MIN_STRATA))
            self.folds.append(_Fold(game, n_strata, *(stratify(side, n_strata) for side in sides)))
        self.balances = []
        if of_column is None:
            self.picks = _noise_that_draws(games[0], tables.reference.codes)
        else:
            n_levels = tables.reference.table.n_levels
            n_groups = len(np.unique(tables.groups[: self.n_reference]))
            singles, pairs = choose_terms(codes, self.n_reference, n_groups, n_levels, of_column)
            for terms in [singles.join(pairs), singles][: 1 + bool(len(pairs.features))]:
                self.balances.append(Balance(terms, self.n_reference, tables.novel))

    @property
    def n_entries(self) -> int:
        """How many rows a round walks, with those on the borders of strata counted twice."""
        return sum(len(fold.reference.row) + len(fold.other.row) for fold in self.folds)

    def play(self, number: int, n_paths: int) -> Round:
        rng, n_strata = np.random.default_rng([self.walker.seed, number]), int(self._starts()[-1])
        orders = self.walker.draw_orders(min(N_ORDERS, n_strata), n_paths, number)
        # Every order is as likely for each stratum, and each serves about as many.
        order_of = (rng.permutation(n_strata) + rng.integers(len(orders))) % len(orders)
        partners = None if self.balances else rng.integers(self.n_reference, size=n_strata)
        keys = self.walker.keys(n_strata, number)
        ours, theirs = (self._draw(side, orders, order_of, keys, partners) for side in (0, 1))
        if partners is None:
            return self._conditional(orders, ours, theirs)
        return self._marginal(orders, ours, theirs, partners)

    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(fold.n_strata for fold in self.folds)])

    def _draw(
        self,
        side: int,
        orders: np.ndarray,
        order_of: np.ndarray,
        keys: np.ndarray,
        partners: np.ndarray | None,
    ) -> _Drawn:
        rows, parts = self.tables.other if side else self.tables.reference, []
        for fold, start in zip(self.folds, self._starts(), strict=False):
            row, stratum, share = fold.other if side else fold.reference
            stratum = stratum + start
            picks = None if partners is None else self.picks[partners[stratum]]
            cases = for_outputs(rows[row], self.tables.column)
            walk = Walk(cases, orders[order_of[stratum]], keys[stratum], picks)
            parts.append((row, stratum, share, self.walker.worths(fold.game, walk)))
        row, stratum, share, worths = map(np.concatenate, zip(*parts, strict=True))
        return _Drawn(Strata(row, stratum, share), order_of[stratum], worths)

    def _marginal(
        self, orders: np.ndarray, ours: _Drawn, theirs: _Drawn, partners: np.ndarray
    ) -> Round:
        """Subtract the reference's mean marginal ASVs from those of the other table."""
        by_row, by_stratum = [], np.zeros((len(partners), orders.shape[2]))
        for sign, drawn in ((-1, ours), (1, theirs)):
            found = sign * credits(drawn.worths, orders[drawn.order])
            by_row.append(_per_row(drawn.strata, found))
            shares = drawn.strata.share / len(by_row[-1])
            np.add.at(by_stratum, drawn.strata.stratum, shares[:, None] * found)
        influence = np.vstack([_centred(part) for part in by_row])
        # A row of the reference also moves the values by being the background of others.
        np.add.at(influence, partners, by_stratum - by_stratum.mean(axis=0))
        return Round(by_stratum.sum(axis=0), influence, np.zeros_like(by_row[0]))

    def _conditional(self, orders: np.ndarray, ours: _Drawn, theirs: _Drawn) -> Round:
        """Estimate u(S) as the other table's mean of v(S), plus the reference's of w_S (f - v(S)).

        This is augmented inverse probability weighting (Robins, Rotnitzky and Zhao, 1994). Its bias
        is the product of the sampler's error and that of the weights.
        """
        # Any v(none) will do, as long as it is the same in every fold of both tables.
        ours.worths[..., 0] = theirs.worths[..., 0] = self.tables.outputs[: self.n_reference].mean()
        positions = orders[theirs.order]
        # The reference cannot say what follows from a level that it lacks, so that gets the rest.
        novel = self.tables.novel[theirs.strata.row, None]
        first = np.where(novel, positions, positions.shape[2]).min(axis=2, keepdims=True)
        is_past = first < np.arange(positions.shape[2] + 1)
        worths = np.where(is_past, theirs.worths[..., -1:], theirs.worths)
        plain = _per_row(theirs.strata, credits(worths, positions))

        found = [_corrections(balance, orders, ours) for balance in self.balances]
        (corrections, slopes), balance = found[0], self.balances[0]
        # The weights aim at the other table's mean terms, so its rows move the correction too.
        by_row = corrections - balance.reference @ slopes, plain + balance.other @ slopes
        return Round(
            plain.mean(axis=0) + corrections.mean(axis=0),
            np.vstack([_centred(part) for part in by_row]),
            (corrections - found[-1][0]) / self.n_reference,
        )


def _noise_that_draws(game: OutputGame, codes: np.ndarray) -> np.ndarray:
    """Return, for each of a marginal sampler's training rows, a number that makes it draw that."""
    tags = get_sampler_tags(game.sampler)
    assert tags.background is not None and tags.background_weights is not None
    keys = content_keys(tags.background, 0)
    order = np.argsort(keys)
    place = np.searchsorted(keys[order][:-1], content_keys(codes, 0))
    return background_noise(tags.background_weights)[order[place]]


def _corrections(
    balance: Balance, orders: np.ndarray, drawn: _Drawn
) -> tuple[np.ndarray, np.ndarray]:
    """Return each reference row's correction to the values, and their mean's slope in each term."""
    n_paths, n_features = orders.shape[1:]
    distinct, order_of = np.unique(orders.reshape(-1, n_features), axis=0, return_inverse=True)
    order_of = order_of.reshape(-1, n_paths)[drawn.order].ravel()
    residuals = (drawn.worths[..., -1:] - drawn.worths) * drawn.strata.share[:, None, None]
    weighted = residuals.reshape(-1, n_features + 1)
    slopes = np.zeros((balance.reference.shape[1], n_features))
    for k in np.unique(order_of):
        paths = np.flatnonzero(order_of == k)
        rows = drawn.strata.row[paths // n_paths]
        weighted[paths], by_prefix = balance.along(distinct[k], rows, weighted[paths])
        slopes += np.diff(by_prefix)[:, distinct[k]]
    corrections = np.zeros((len(balance.reference), n_features))
    found = credits(weighted.reshape(residuals.shape), orders[drawn.order])
    np.add.at(corrections, drawn.strata.row, found)
    return corrections, slopes / (len(corrections) * n_paths)


def _per_row(strata: Strata, values: np.ndarray) -> np.ndarray:
    sums = np.zeros((strata.row.max() + 1, values.shape[1]))
    np.add.at(sums, strata.row, strata.share[:, None] * values)
    return sums


def _centred(by_row: np.ndarray) -> np.ndarray:
    """Return each row's part in the error of a mean over the rows."""
    return (by_row - by_row.mean(axis=0)) / len(by_row)
