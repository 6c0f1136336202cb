"""The ASVs of a gap and their errors, from paired draws of v(S) on both tables.

The gap's own game is u(S), the other table's mean of the reference's v(S). Each replicate of the
draws gives one estimate of its ASVs, and each row's *influence* on that estimate. The influences
give the error that comes from the rows, and the replicates' spread gives the noise of the draws.
Replicates are added in the solvers' rounds, by default until the noise is small beside the rows'
error.

The budget is not that of global values. A gap is a small difference between two means, and on a
long table their few draws would leave more noise than the rows leave error.
"""

import warnings
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ..._fit._cautions import ReliabilityWarning
from ..._fit._settings import Settings
from ..._games._evaluation import credits_of
from ..._solvers import mean_of_replicates, rounds
from ..._statistics._clustered import Partition, cluster_squares, satterthwaite, student_factor
from ._draws import PairedDraws, Replicate, TableDraws
from ._inputs import Tables
from ._weights import BalancingWeights, choose_terms

NOISE_BESIDE_ROWS = 0.2  # drawing stops at this share of the rows' error, to which it adds 2%
# A replicate walks both tables, so far fewer are affordable than for a single row.
FIRST_REPLICATES = 6  # the spread of fewer is too often small by chance
MOST_REPLICATES = 64
FEWEST_PAIRS = 3  # with two, Student's factor would widen the stated noise sixfold
MOST_EVALS = 2**23  # for all rows together; as many as 500 rows may get from ``transform``
ROUNDING = 1e-12  # of the outputs


class Gap(NamedTuple):
    """``noise`` is the error that comes from the draws alone."""

    values: np.ndarray
    std_errors: np.ndarray
    uncertainty: np.ndarray
    noise: np.ndarray
    n_orders: int


class _Estimate(NamedTuple):
    """Values of shape (n_features,), and each row's influence on them: (n_rows, n_features)."""

    values: np.ndarray
    influence: np.ndarray


class _Average:
    """The mean of replicated estimates, with the noise of the draws and the error of the rows."""

    def __init__(self, row_groups: np.ndarray):
        self._row_groups = Partition(np.unique(row_groups, return_inverse=True)[1])
        self._values: list[np.ndarray] = []
        self._total_influence = np.zeros(1)
        self._total_variance = np.zeros(1)

    def add(self, estimate: _Estimate) -> None:
        influence = estimate.influence - estimate.influence.mean(axis=0)
        variance = cluster_squares(influence, self._row_groups).sum(axis=0)
        self._values.append(estimate.values)
        self._total_influence = self._total_influence + influence
        self._total_variance = self._total_variance + variance

    def mean_and_noise(self) -> tuple[np.ndarray, np.ndarray]:
        return mean_of_replicates(np.array(self._values), axis=0)

    def row_variance(self) -> np.ndarray:
        """Return the variance that comes from the rows, without the noise of the draws.

        That noise is independent between replicates, so products of different ones leave it out.
        """
        n = len(self._values)
        return (self._squares().sum(axis=0) - self._total_variance).clip(0) / (n * (n - 1))

    def variance_and_degrees(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance of rows and draws together, and Welch's degrees of freedom for it."""
        n = len(self._values)
        of_draws = np.var(self._values, axis=0, ddof=1) / n
        variance = self.row_variance() + of_draws
        share = of_draws / variance.clip(1e-300)
        return variance, 1 / (
            share**2 / (n - 1) + (1 - share) ** 2 / satterthwaite(self._squares())
        )

    def _squares(self) -> np.ndarray:
        return cluster_squares(self._total_influence, self._row_groups)


def estimate_gap(
    tables: Tables,
    draws: PairedDraws,
    of_column: np.ndarray,
    direct: np.ndarray,
    settings: Settings,
) -> Gap:
    """Return the gap's ASVs. ``direct`` holds the other table's credits that need no draws."""
    n_reference = len(tables.reference)
    direct_influence = np.vstack([np.zeros((n_reference, direct.shape[1])), _influence(direct)])
    gap = _Average(tables.row_groups)
    # What the weights' products of pairs change stands for what still finer terms would change.
    refinement = _Average(tables.row_groups[:n_reference])
    if not draws.is_marginal:
        terms = choose_terms(tables, of_column)
        coarse, fine = (BalancingWeights(some, tables.is_novel) for some in terms)

    n_most, n_orders = _plan(settings.max_evals, len(tables.outputs), draws.order_cost)
    may_stop = settings.max_evals == "auto" or settings.tol is not None

    def add_replicate(number: int) -> None:
        replicate = draws.draw(number, n_orders)
        if draws.is_marginal:
            estimate = _marginal_estimate(replicate)
        else:
            estimate, change = _conditional_estimate(tables, replicate, coarse, fine)
            refinement.add(change)
        gap.add(_Estimate(estimate.values, estimate.influence + direct_influence))

    rounding = ROUNDING * np.abs(tables.outputs).max()
    with tqdm(desc="Explaining", unit="replicate", disable=not settings.verbose) as progress:
        for numbers in rounds(FIRST_REPLICATES if may_stop else n_most, n_most):
            for number in numbers.tolist():
                add_replicate(number)
                progress.update()
            values, noise = gap.mean_and_noise()
            allowed = NOISE_BESIDE_ROWS * np.sqrt(gap.row_variance()) + rounding
            if (noise <= (settings.tol or allowed)).all():
                break
    if settings.tol is not None and not noise.max() <= settings.tol:
        warnings.warn(
            f"tol={settings.tol:g} was not met: the noise of the draws is up to {noise.max():.2g}. "
            "Raise tol or max_evals.",
            ReliabilityWarning,
            stacklevel=3,
        )

    variance, degrees = gap.variance_and_degrees()
    squared_error = variance * student_factor(degrees) ** 2
    if not draws.is_marginal:  # only a change beyond chance counts as a sign of bias
        change, its_noise = refinement.mean_and_noise()
        squared_error += (change**2 - refinement.row_variance() - its_noise**2).clip(0)
    return Gap(
        values=values + direct.mean(axis=0),
        std_errors=np.sqrt(variance),
        uncertainty=np.sqrt(squared_error),
        noise=noise,
        n_orders=n_orders * (int(numbers[-1]) + 1),
    )


def _plan(max_evals: int | str, n_rows: int, order_cost: int) -> tuple[int, int]:
    """Return the most replicates, and the orders in each.

    A mirrored pair has less noise than two orders, but too few replicates cannot measure theirs.
    """
    if max_evals == "auto":
        n_orders = min(MOST_EVALS // order_cost, 2 * MOST_REPLICATES)
    else:
        n_orders = int(max_evals) * n_rows // order_cost
    return (n_orders // 2, 2) if n_orders >= 2 * FEWEST_PAIRS else (max(2, n_orders), 1)


def _marginal_estimate(replicate: Replicate) -> _Estimate:
    """Subtract the reference's mean marginal ASVs from those of the other table."""
    assert replicate.backgrounds is not None
    by_stratum = np.zeros((len(replicate.backgrounds), replicate.other.positions.shape[2]))
    influences = []
    for sign, draws in ((-1, replicate.reference), (1, replicate.other)):
        credits = sign * _credits(draws.values, draws.positions)
        by_row = draws.strata.sums_by_row(credits)
        influences.append(_influence(by_row))
        weights = draws.strata.share / len(by_row)
        np.add.at(by_stratum, draws.strata.stratum, weights[:, None] * credits)
    influence = np.vstack(influences)
    # A row of the reference also moves the values by being the background of others.
    np.add.at(influence, replicate.backgrounds, by_stratum - by_stratum.mean(axis=0))
    return _Estimate(by_stratum.sum(axis=0), influence)


def _conditional_estimate(
    tables: Tables, replicate: Replicate, coarse: BalancingWeights, fine: BalancingWeights
) -> tuple[_Estimate, _Estimate]:
    """Estimate u(S) as the other table's mean of v(S), plus the reference's of w_S (f - v(S)).

    This is augmented inverse probability weighting (Robins, Rotnitzky and Zhao, 1994). Its bias is
    the product of the sampler's error and that of the weights. The second estimate is of the
    change from the ``coarse`` weights to the ``fine`` ones.
    """
    reference, other, _ = replicate
    # Any v(none) will do, as long as it is the same in every fold of both tables.
    reference.values[..., 0] = other.values[..., 0] = tables.outputs[: len(tables.reference)].mean()

    # The reference cannot say what follows from a level that it lacks, so that gets the rest.
    n_features = other.positions.shape[2]
    is_novel = tables.is_novel[other.strata.row, None]
    first_novel = np.where(is_novel, other.positions, n_features).min(axis=2, keepdims=True)
    values = np.where(first_novel < np.arange(n_features + 1), other.values[..., -1:], other.values)
    plain = other.strata.sums_by_row(_credits(values, other.positions))

    corrections, slopes = _corrections(fine, reference)
    change = corrections - _corrections(coarse, reference)[0]
    # The weights aim at the other table's mean terms, so its rows move the correction too.
    influences = [
        _influence(corrections - fine.reference_terms @ slopes),
        _influence(plain + fine.other_terms @ slopes),
    ]
    return (
        _Estimate(plain.mean(axis=0) + corrections.mean(axis=0), np.vstack(influences)),
        _Estimate(change.mean(axis=0), _influence(change)),
    )


def _corrections(weights: BalancingWeights, draws: TableDraws) -> tuple[np.ndarray, np.ndarray]:
    """Return each reference row's correction to the values, and their mean's slope in each term."""
    n_rows, n_terms = weights.reference_terms.shape
    n_features = draws.positions.shape[2]
    residuals = (draws.values[..., -1:] - draws.values) * draws.strata.share[:, None, None]
    slopes = np.zeros((n_terms, n_features))
    for number, positions in enumerate(draws.orders):
        entry, which = np.nonzero(draws.order_numbers == number)
        rows = draws.strata.row[entry]
        residuals[entry, which], by_prefix = weights.along(positions, rows, residuals[entry, which])
        slopes += np.diff(by_prefix)[:, positions]
    corrections = np.zeros((n_rows, n_features))
    np.add.at(corrections, draws.strata.row, _credits(residuals, draws.positions))
    return corrections, slopes / (n_rows * draws.order_numbers.shape[1])


def _credits(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return each entry's credits, as the mean over its orders."""
    return credits_of(values[..., None], positions)[..., 0].mean(axis=1)


def _influence(by_row: np.ndarray) -> np.ndarray:
    """Return each row's part in the error of a mean over the rows."""
    return (by_row - by_row.mean(axis=0)) / len(by_row)
