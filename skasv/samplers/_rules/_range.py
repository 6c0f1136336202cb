"""Learn each numeric column's range, and extrapolate draws when a known cell lies outside it.

A column's *amounts* are its cells that are real quantities, and not missing or sentinels such as
-999. Samplers extrapolate badly, so a known amount past the training range takes three steps:

1. ``pull_inside`` reflects it back into the range, and the sampler draws given that value.
2. ``excess_of`` measures what was taken off, in standard deviations.
3. ``follow`` shifts the drawn amounts by their linear regression on that excess, as far as hard
   bounds such as zero allow.

A skewed column gives the regression two *variables*, itself and its logarithm. Its draws are
shifted on whichever scale the other columns predict better. A column with heavy tails also gives a
copy that is clipped to its middle. That copy takes up the slope of ordinary rows, so the draws go
on at the slope of the tails: a house grows with its plot, but hardly with a farm.
"""

from typing import Any, TypedDict

import numpy as np

from ..._statistics._range import is_skewed, open_ends
from ..._statistics._special import marks_among, special_values
from ..._utils._batches import BATCH_CELLS, batches
from .._base import Training
from .._mixtures._sparse import sparse_covariance
from ._evidence import RankedRows
from ._rule import Region

TAIL = 0.05  # a cell is reflected no further in than this quantile, where rows are no longer scarce
# Caps an excess in standard deviations, and the factor by which a logged amount moves, so that the
# arithmetic stays finite.
FARTHEST = 1e6
HEAVY_TAILS = 0.8  # of a column's variance, left when it is clipped; a normal one keeps 0.83
# Keeps the regression from leaning on the small difference between a column and its logarithm,
# which is far from small past the range.
RIDGE = 1e-3
MAX_AMOUNT = 1e100  # a larger cell takes no part in sums and gaps, whose squares would overflow


class Limits(TypedDict):
    """The ranges of the columns, and a regression among them.

    Attributes
    ----------
    ends : ndarray of shape (2, n_columns)
        The least and the greatest amount in training.
    inner_low, inner_high : ndarray of shape (n_columns,)
        The quantiles at which a reflected cell stops, and at which a copy is clipped.
    floor, ceiling : ndarray of shape (n_columns,)
        Hard bounds, which no draw may pass.
    spread, whole : ndarray of shape (n_columns,)
        The amounts' standard deviation, and whether they are all integers.
    codes : dict of int to ndarray
        Each numeric column's special values, such as NaN or a point mass at 0, which are never
        shifted. They are not the codes of a table. The columns come in causal order.
    marks : dict of int to ndarray
        The sentinels among those, such as -999, which arithmetic must skip.
    grid : dict of int to ndarray
        The distinct amounts of each discrete column: one whose amounts occur twice on average.
    amounts : int ndarray of shape (n_variables,)
        The position of the column behind each variable of the regression. A column's variables
        come together: itself, and then its logarithm and its clipped copy if it has them.
    logged : bool ndarray of shape (n_variables,)
        Whether the variable is its column's logarithm.
    units : ndarray of shape (n_variables,)
        The variable's standard deviation.
    moves : bool ndarray of shape (n_variables,)
        Whether the column is shifted on this variable's scale.
    covariance : ndarray of shape (n_variables, n_variables)
        That of the standardised variables.
    """

    ends: np.ndarray
    inner_low: np.ndarray
    inner_high: np.ndarray
    floor: np.ndarray
    ceiling: np.ndarray
    spread: np.ndarray
    whole: np.ndarray
    codes: dict[int, np.ndarray]
    marks: dict[int, np.ndarray]
    grid: dict[int, np.ndarray]
    amounts: np.ndarray
    logged: np.ndarray
    units: np.ndarray
    moves: np.ndarray
    covariance: np.ndarray


def learn_limits(training: Training) -> Limits:
    """Describe the amounts of each numeric column, and their covariance."""
    n_columns = training.X.shape[1]
    limits: Any = {name: np.full(n_columns, -np.inf) for name in ("inner_low", "floor")}
    limits |= {name: np.full(n_columns, np.inf) for name in ("inner_high", "ceiling")}
    limits |= {"spread": np.ones(n_columns), "whole": np.zeros(n_columns, dtype=bool)}
    limits |= {"ends": open_ends(n_columns), "codes": {}, "marks": {}, "grid": {}}
    variables = {}  # keyed by the column and the scale
    order = np.argsort(training.before.sum(axis=0), kind="stable")
    for k in order[training.n_levels[order] == 0].tolist():
        cells = training.X[:, k]
        specials, any_amounts = special_values(cells, 2)  # a binary column has no amounts
        if not any_amounts:
            continue
        is_amount = np.isfinite(cells) & ~np.isin(cells, specials)
        x = cells[is_amount]
        values, counts = np.unique(x, return_counts=True)
        limits["codes"][k] = specials
        limits["marks"][k] = marks_among(specials, x)
        limits["spread"][k] = x.std() or 1.0
        limits["whole"][k] = (values % 1 == 0).all()
        limits["ends"][:, k] = values[[0, -1]]
        inner = np.quantile(x, [TAIL, 1 - TAIL])
        limits["inner_low"][k], limits["inner_high"][k] = inner
        if len(values) <= len(x) / 2:
            limits["grid"][k] = values
        if k not in training.dates:
            limits["floor"][k], limits["ceiling"][k] = _hard_bounds(values, counts)
        variables[k, "raw"] = np.where(is_amount, cells, np.nan)
        if is_skewed(values):
            variables[k, "log"] = np.log(variables[k, "raw"])
        if 0 < x.clip(*inner).var() < HEAVY_TAILS * x.var():
            variables[k, "clipped"] = variables[k, "raw"].clip(*inner)
    return limits | _regression(variables, training.weights)


def _regression(variables: dict[tuple[int, str], np.ndarray], weights: np.ndarray) -> Any:
    """Return the entries of ``Limits`` from ``amounts`` on. Missing cells count as the mean."""
    amounts = np.array([k for k, _ in variables], dtype=np.intp)
    logged = np.array([scale == "log" for _, scale in variables], dtype=bool)
    moves = ~_is_clipped(amounts, logged)
    cells = np.reshape(list(variables.values()), (len(amounts), len(weights)))
    means = np.nansum(cells * weights, axis=1) / (~np.isnan(cells) @ weights)
    units = np.nanstd(cells, axis=1)
    units[units == 0] = 1.0
    cells = np.nan_to_num((cells - means[:, None]) / units[:, None])
    covariance = (cells * weights) @ cells.T / weights.sum() + 1e-9 * np.eye(len(amounts))
    # A column's own clipped copy would predict it on any scale, so the copies are left out here.
    precision = np.linalg.inv(
        covariance * np.outer(moves, moves) + np.eye(len(amounts)) / weights.sum()
    )
    order = np.arange(len(amounts))
    for variable in np.flatnonzero(logged):
        # A column moves on the scale on which the other columns predict it best (Box and Cox).
        pair = [variable - 1, variable]  # a logarithm comes right after its column
        # The residual variances, given the other columns. Twice the mean logarithm is the Jacobian
        # term that makes the two comparable.
        raw_var, log_var = np.diag(np.linalg.inv(precision[np.ix_(pair, pair)])) * units[pair] ** 2
        by_log = np.log(log_var) + 2 * means[variable] < np.log(raw_var)
        moves[pair] = not by_log, by_log
        order[pair] = pair[::-1] if by_log else pair
    sparse = sparse_covariance(covariance, weights.sum(), order) + RIDGE * np.eye(len(amounts))
    return dict(amounts=amounts, logged=logged, units=units, moves=moves, covariance=sparse)


def _is_clipped(amounts: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """Mark the clipped copies: the variables that are neither a column's first nor a logarithm."""
    return (np.diff(amounts, prepend=-1) == 0) & ~logged


def _hard_bounds(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return the floor and the ceiling of a column, from its sorted, distinct amounts.

    An end of the range is hard if rows pile up on it. Otherwise a column keeps its sign if it has
    only one, and a proportion stays within [0, 1].
    """
    floor = 0.0 if values[0] >= 0 else -np.inf
    ceiling = 0.0 if values[-1] <= 0 else 1.0 if floor == 0 and values[-1] <= 1 else np.inf
    # The end of a mere tail is rarer than the typical value, and holds few of the rows.
    piled = counts[[0, -1]] >= max(np.median(counts), np.sqrt(counts.sum()) / 2, 3)
    return values[0] if piled[0] else floor, values[-1] if piled[1] else ceiling


def as_amounts(limits: Limits, k: int, x: np.ndarray) -> np.ndarray:
    """Return a column's cells, with NaN for those that arithmetic must leave alone."""
    return np.where(has_amounts(limits, [k], {k: x}), x, np.nan)


def has_amounts(limits: Limits, among: list[int], columns: Any) -> np.ndarray:
    """Mark the rows in which none of some columns is empty, infinite or a sentinel.

    ``among`` lists those columns, and ``columns[k]`` gives the cells of column k.
    """
    usable = np.ones(columns[among[0]].shape, dtype=bool)
    for k in among:
        usable &= np.abs(columns[k]) < MAX_AMOUNT
        for sentinel in limits["marks"].get(k, ()):
            usable &= columns[k] != sentinel
    return usable


def non_amounts(rows: RankedRows, column: int, sources: list[int]) -> list[Region]:
    """Return the regions in which arithmetic must leave a rule's columns alone.

    The rule computes ``column`` from ``sources``. A region is a column and the two ends of a range.
    A missing source needs no region, since it gives a missing result.
    """
    regions = [(column, np.nan, np.nan)] if np.isnan(rows.values[column][-1]) else []
    for k in (column, *sources):
        huge = rows.values[k][np.abs(rows.values[k]) >= MAX_AMOUNT]
        regions += [(k, float(x), float(x)) for x in (*rows.sentinels.get(k, ()), *huge)]
    return regions


@np.errstate(all="ignore")
def pull_inside(limits: Limits, X: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Reflect the known amounts that are out of range about its end, skewed ones on a log scale.

    If there are none, ``X`` itself is returned, which callers test by identity.
    """
    low, high = limits["ends"]
    outside = known & ((high < X) | (low > X)) & np.isfinite(X)
    for k in np.flatnonzero(outside.any(axis=0)).tolist():
        outside[:, k] &= ~np.isin(X[:, k], limits["codes"][k])
    if not outside.any():
        return X
    end = np.where(high < X, high, low)
    logged = np.isin(np.arange(X.shape[1]), limits["amounts"][limits["logged"]])
    mirrored = np.where(logged, end * (end / X.clip(0)), 2 * end - X)
    from_above = np.maximum(mirrored, limits["inner_high"])
    from_below = np.minimum(mirrored, limits["inner_low"])
    return np.where(outside, np.where(high < X, from_above, from_below), X)


@np.errstate(all="ignore")
def excess_of(limits: Limits, X: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return ``X`` less ``inside`` in standard deviations, of shape (n_rows, n_variables)."""
    amounts = limits["amounts"]
    inner = limits["inner_low"][amounts], limits["inner_high"][amounts]
    low, high = np.where(_is_clipped(amounts, limits["logged"]), inner, [[-np.inf], [np.inf]])
    actual = X[:, amounts].clip(low, high)
    pulled = inside[:, amounts].clip(low, high)
    logs = np.log((actual / pulled).clip(1 / FARTHEST))
    excess = np.where(limits["logged"], logs, actual - pulled) / limits["units"]
    return np.nan_to_num(excess).clip(-FARTHEST, FARTHEST)


def follow(limits: Limits, columns: np.ndarray, excess: np.ndarray, steps: np.ndarray) -> None:
    """Shift drawn amounts in place, by their regression on the known cells' excess.

    Parameters
    ----------
    limits : Limits
    columns : ndarray of shape (n_columns, n_rows, n_steps, n_draws)
        The draws.
    excess : ndarray of shape (n_rows, n_variables)
    steps : int ndarray of shape (n_rows, n_columns)
        The step from which each cell is known, as in ``BaseSampler.sample_path``.
    """
    amounts = limits["amounts"]
    moved = np.flatnonzero(excess.any(axis=1))
    for batch in batches(len(moved), BATCH_CELLS // len(amounts) ** 2):
        rows = moved[batch]
        known_from = steps[rows][:, amounts]
        shifts = _regress(limits["covariance"], excess[rows], known_from, columns.shape[2])
        is_known = known_from[:, None] <= np.arange(columns.shape[2])[:, None]
        shifts = np.minimum(shifts, furthest_shifts(limits, excess[rows, None] * is_known))
        is_shifted = limits["moves"] & (np.abs(shifts).max(axis=(0, 1)) > 1e-6)
        for variable in np.flatnonzero(is_shifted).tolist():
            k = amounts[variable]
            columns[k, rows] = shifted(
                limits, variable, columns[k, rows], shifts[:, :, variable, None]
            )


def furthest_shifts(limits: Limits, excess: np.ndarray) -> np.ndarray:
    """Return how far each variable may follow an ``excess``, whose last axis is the variables.

    Only a logarithm has a bound. Its regression on a plain cell would make a column grow
    exponentially. So it may follow another logarithm in full, which is a power law, and a plain
    cell only in a straight line.
    """
    sizes = np.abs(excess)
    is_plain = ~np.isin(limits["amounts"], limits["amounts"][limits["logged"]])
    of_logarithms, of_plain = (sizes @ which[:, None] for which in (limits["logged"], is_plain))
    furthest = of_logarithms + np.log1p(of_plain * limits["units"]) / limits["units"]
    return np.where(limits["logged"], furthest, np.inf)


@np.errstate(over="ignore", invalid="ignore")
def shifted(limits: Limits, variable: int, drawn: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return drawn cells, moved by ``shift`` standard deviations. Special values stay."""
    k = limits["amounts"][variable]
    by = shift * limits["units"][variable]
    factor = np.exp(by).clip(1 / FARTHEST, FARTHEST)
    moved = settle(limits, k, drawn * factor if limits["logged"][variable] else drawn + by)
    return np.where(np.isin(drawn, limits["codes"][k]) | (shift == 0), drawn, moved)


def _regress(
    covariance: np.ndarray, excess: np.ndarray, steps: np.ndarray, n_steps: int
) -> np.ndarray:
    """Return each variable's Gaussian conditional mean at each step, given the known excesses.

    With the variables in the order in which they become known, one Cholesky factor serves every
    step. The result has shape (n_rows, n_steps, n_variables).
    """
    order = np.argsort(steps, axis=1, kind="stable")
    factors = np.linalg.cholesky(covariance[order[:, :, None], order[:, None]])
    terms = np.take_along_axis(excess, order, axis=1)
    for j in range(terms.shape[1]):  # forward substitution, for all rows at once
        terms[:, j] -= (factors[:, j, :j] * terms[:, :j]).sum(axis=1)
        terms[:, j] /= factors[:, j, j]
    known = np.sort(steps, axis=1)[:, None] <= np.arange(n_steps)[:, None]
    means = (known * terms[:, None]) @ factors.swapaxes(1, 2)
    return np.take_along_axis(means, np.argsort(order, axis=1)[:, None], axis=2)


def settle(limits: Limits, k: int, x: np.ndarray) -> np.ndarray:
    """Make amounts whole if they were, and keep them on their grid and within hard bounds."""
    x = (np.rint(x) if limits["whole"][k] else x).clip(limits["floor"][k], limits["ceiling"][k])
    if (grid := limits["grid"].get(k)) is None:
        return x
    nearest = grid[np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, x)]
    return np.where((x > grid[0]) & (x < grid[-1]), nearest, x)
