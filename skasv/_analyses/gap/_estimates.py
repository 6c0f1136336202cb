"""The ASVs of a gap, from rounds that go on until the error is that of the two tables."""

import warnings
from typing import NamedTuple

import numpy as np
from tqdm.auto import trange

from ..._fit._cautions import ReliabilityWarning
from ..._fit._settings import Settings
from ._rounds import GapRounds

# Draws stop once their noise is this share of the rows' error: by default, when it adds 2% to that
# error, and within a given max_evals, when nothing that is printed would change.
DEFAULT_NOISE, NEGLIGIBLE_NOISE = 0.2, 0.02
MIN_ROUNDS = 6  # the spread of fewer is too often small by chance
DEFAULT_ROUNDS, DEFAULT_EVALS = 64, 2**23  # the most, and for all rows together
ROUNDING = 1e-12  # of the outputs


class Gap(NamedTuple):
    """``noise`` is the part of ``std_errors`` that comes from the draws."""

    values: np.ndarray
    std_errors: np.ndarray
    uncertainty: np.ndarray
    noise: np.ndarray
    n_orders: int


class _RowVariance:
    """The variance that independent groups of rows give a sum, without the noise of the draws.

    That noise is independent between rounds, so products of different rounds leave it out.
    """

    def __init__(self, groups: np.ndarray, n_features: int):
        self.groups = np.unique(groups, return_inverse=True)[1]
        self.sums = np.zeros((self.groups.max() + 1, n_features))
        self.squares, self.n_rounds = np.zeros(n_features), 0

    def add(self, influence: np.ndarray) -> None:
        sums = np.zeros_like(self.sums)
        np.add.at(sums, self.groups, influence - influence.mean(axis=0))
        self.sums += sums
        self.squares += (sums**2).sum(axis=0)
        self.n_rounds += 1

    def estimate(self) -> np.ndarray:
        """After a single round, this still holds the noise."""
        n_groups, n, variance = len(self.sums), self.n_rounds, self.squares
        if n > 1:
            variance = ((self.sums**2).sum(axis=0) - self.squares).clip(0) / (n * (n - 1))
        return variance * n_groups / (n_groups - 1)


def estimate_gap(rounds: GapRounds, direct: np.ndarray, settings: Settings) -> Gap:
    """Average rounds. ``direct`` holds the other table's credits that need no draws, by row."""
    n_features, n_reference = direct.shape[1], rounds.n_reference
    (n_rounds, n_paths), groups = _plan(rounds, settings), rounds.tables.groups
    by_rows = _RowVariance(groups, n_features)
    of_pairs = _RowVariance(groups[:n_reference], n_features)
    values, by_pairs = [], []
    share = DEFAULT_NOISE if settings.max_evals == "auto" else NEGLIGIBLE_NOISE
    rounding = ROUNDING * np.abs(rounds.tables.outputs).max()
    for number in trange(n_rounds, desc="Explaining", unit="round", disable=not settings.verbose):
        found = rounds.play(number, n_paths)
        found.influence[n_reference:] += (direct - direct.mean(axis=0)) / len(direct)
        by_rows.add(found.influence)
        of_pairs.add(found.by_pairs)
        values.append(found.values)
        by_pairs.append(found.by_pairs.sum(axis=0))
        enough = settings.tol or share * np.sqrt(by_rows.estimate()) + rounding
        if len(values) >= MIN_ROUNDS and (_noise(values) <= enough).all():
            break
    noise = _noise(values) if len(values) > 1 else np.full(n_features, np.nan)
    if settings.tol is not None and not noise.max() <= settings.tol:
        warnings.warn(
            f"tol={settings.tol:g} was not met: the noise of the draws is up to {noise.max():.2g}. "
            "Raise tol or max_evals.",
            ReliabilityWarning,
            stacklevel=3,
        )

    variance = by_rows.estimate() + _noise(values) ** 2
    # What the finest terms of the weights changed, beyond chance, stands for what finer ones would.
    bias = np.mean(by_pairs, axis=0) ** 2 - of_pairs.estimate() - _noise(by_pairs) ** 2
    errors = np.sqrt(variance), np.sqrt(variance + bias.clip(0))
    return Gap(np.mean(values, axis=0) + direct.mean(axis=0), *errors, noise, len(values) * n_paths)


def _plan(rounds: GapRounds, settings: Settings) -> tuple[int, int]:
    """Return the most rounds, and the orders that a row follows in each."""
    cost = rounds.n_entries * (rounds.walker.orders.n_features + 1)  # of one order for every row
    if settings.max_evals == "auto":
        n_orders = int(np.clip(DEFAULT_EVALS // cost, 2, 2 * DEFAULT_ROUNDS))
    else:
        n_orders = max(1, int(settings.max_evals) * len(rounds.tables.outputs) // cost)
    return (n_orders // 2, 2) if n_orders >= 4 else (n_orders, 1)


def _noise(estimates: list[np.ndarray]) -> np.ndarray:
    """Return the standard error of their mean, or zero for a single one."""
    return np.std(estimates, axis=0) / np.sqrt(max(len(estimates) - 1, 1))
