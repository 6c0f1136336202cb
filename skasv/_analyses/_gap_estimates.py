"""The ASVs of a gap between two tables, with errors that count the rows of both."""

from typing import NamedTuple

import numpy as np

from .._games._output import OutputGame
from .._games._protocol import Cases, Game
from .._solvers._budget import GLOBAL_EVALS
from .._table import Rows
from ._gap_balance import Balance, choose_terms
from ._gap_walks import Walker, credits

MAX_PATHS = 16  # past this, the noise of the draws is small beside that of the rows
# The reference rows of one block share their orders, as each order needs weights of its own. The
# spread between blocks gives the error, which 128 of them measure to within about 6%.
N_BLOCKS, ORDERS_PER_BLOCK = 128, 4


class Gap(NamedTuple):
    values: np.ndarray
    std_errors: np.ndarray
    uncertainty: np.ndarray


class Fold(NamedTuple):
    """A game, the cases of both tables, and masks of those that it is played on."""

    game: OutputGame
    reference: Cases
    other: Cases
    in_reference: np.ndarray
    in_other: np.ndarray


def _n_paths(n_rows: int, n_features: int) -> int:
    """Spend on each table half of what ``explain_global`` would, in mirrored pairs if possible."""
    n_paths = min(GLOBAL_EVALS // (2 * n_rows * n_features), MAX_PATHS)
    return max(1, n_paths - n_paths % 2)


def conditional_gap(
    walker: Walker, folds: list[Fold], reference: Rows, other: Rows, of_column: np.ndarray
) -> Gap:
    """Estimate u(S) as the other table's mean of v(S), plus the reference's of w_S (f - v(S)).

    This is augmented inverse probability weighting (Robins, Rotnitzky and Zhao, 1994). Its bias is
    the product of the sampler's error and that of the weights.
    """
    n_reference, n_features = len(reference), walker.orders.n_features
    n_blocks, n_paths = min(N_BLOCKS, n_reference), _n_paths(n_reference, n_features)
    block = np.random.default_rng([walker.seed, 1]).permutation(n_reference) % n_blocks
    shared = walker.draw_orders(n_blocks, min(n_paths, ORDERS_PER_BLOCK), salt=0)
    shared = shared[:, np.arange(n_paths) % shared.shape[1]]
    own = walker.draw_orders(len(other), _n_paths(len(other), n_features), salt=1)

    plain = np.empty((len(other), n_features))
    residuals = np.empty((n_reference, n_paths, n_features + 1))
    base = np.mean([fold.game.on(fold.reference[:1]).empty for fold in folds])
    for fold in folds:
        rows = np.flatnonzero(fold.in_other)
        worths = walker.worths(fold.game, fold.other[rows], own[rows])
        worths[..., 0] = base  # any number will do, as long as it is the same for both tables
        plain[rows] = credits(worths, own[rows])
        rows = np.flatnonzero(fold.in_reference)
        worths = walker.worths(fold.game, fold.reference[rows], shared[block[rows]])
        worths[..., 0] = base
        residuals[rows] = worths[..., -1:] - worths

    codes = np.vstack([reference.codes, other.codes])
    singles, pairs = choose_terms(codes, n_reference, reference.table.n_levels, of_column)
    balance = Balance(singles.join(pairs), n_reference)
    corrections, slopes = _corrections(balance, shared, block, residuals)
    # The weights aim at the other table's mean terms, so its rows move the correction too.
    from_other = _variance_of_mean(plain + balance.other @ slopes, np.arange(len(other)))
    variance = from_other + _variance_of_mean(corrections - balance.reference @ slopes, block)

    # What the last terms changed, beyond chance, stands for what still finer ones would.
    last = corrections - _corrections(Balance(singles, n_reference), shared, block, residuals)[0]
    doubt = (last.mean(axis=0) ** 2 - _variance_of_mean(last, block)).clip(0)
    values = plain.mean(axis=0) + corrections.mean(axis=0)
    return Gap(values, np.sqrt(variance), np.sqrt(variance + doubt))


def _corrections(
    balance: Balance, positions: np.ndarray, block: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each reference row's correction to the values, and their mean's slope in each term."""
    n_blocks, n_paths, n_features = positions.shape
    orders, order_of = np.unique(positions.reshape(-1, n_features), axis=0, return_inverse=True)
    order_of = order_of.reshape(n_blocks, n_paths)[block].ravel()
    by_order = np.split(np.argsort(order_of, kind="stable"), np.cumsum(np.bincount(order_of))[:-1])
    weighted = residuals.reshape(-1, n_features + 1).copy()
    slopes = np.zeros((balance.reference.shape[1], n_features))
    for order, paths in zip(orders, by_order, strict=True):
        weighted[paths], by_prefix = balance.along(order, paths // n_paths, weighted[paths])
        slopes += np.diff(by_prefix)[:, order]
    return credits(weighted.reshape(residuals.shape), positions[block]), slopes / len(weighted)


def _variance_of_mean(
    values: np.ndarray, cluster: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the variance of a weighted mean of rows that are independent between clusters."""
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights
    sums = np.zeros((cluster.max() + 1, values.shape[1]))
    np.add.at(sums, cluster, weights[:, None] * (values - weights @ values))
    return (sums**2).sum(axis=0) * len(sums) / (len(sums) - 1)


def marginal_gap(walker: Walker, game: Game, n_reference: int, other: Cases) -> Gap:
    """Turn reference rows into other rows, one feature at a time.

    In each round, the shuffled rows of both tables are laid side by side over the same length, and
    each stretch where two rows meet is a pair, weighted by its length. Every row of a table then
    counts equally, which makes the values exact for an additive model.
    """
    n_other, rng = len(other), np.random.default_rng([walker.seed, 1])
    starts = np.union1d(np.arange(n_other) * n_reference, np.arange(n_reference) * n_other)
    n_walks = _n_paths(len(starts), walker.orders.n_features)
    n_paths, n_rounds = min(2, n_walks), max(1, n_walks // 2)

    def dealt(n_rows: int, places: np.ndarray) -> np.ndarray:
        return np.concatenate([rng.permutation(n_rows)[places] for _ in range(n_rounds)])

    of_other = dealt(n_other, starts // n_reference)
    of_reference = dealt(n_reference, starts // n_other)
    weights = np.tile(np.diff(starts, append=n_other * n_reference), n_rounds).astype(float)
    weights /= weights.sum()
    positions = walker.draw_orders(len(weights), n_paths, salt=0)
    worths = walker.worths(game, other[of_other], positions, (of_reference + 0.5) / n_reference)
    values = credits(worths, positions)

    # Pairs that share a row are dependent: two-way clusters (Cameron, Gelbach and Miller, 2011).
    pair = np.unique(of_other * n_reference + of_reference, return_inverse=True)[1]
    by_other, by_reference, by_pair = (
        _variance_of_mean(values, cluster, weights) for cluster in (of_other, of_reference, pair)
    )
    errors = np.sqrt(np.max([by_other + by_reference - by_pair, by_other, by_reference], axis=0))
    return Gap(weights @ values, errors, errors.copy())
