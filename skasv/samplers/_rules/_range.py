"""Known cells past the training range, whose effects follow them out of it.

Such a cell is pulled back inside, where the sampler has seen rows. The drawn cells then move by
their linear regression on what was taken off, as far as hard bounds such as zero allow. A skewed
column enters that regression both as it is and by its logarithm, and the rows tell which matters.
"""

from typing import Any, TypedDict

import numpy as np

from ..._statistics._range import is_skewed, open_ends
from ..._statistics._special import marks_among, special_values
from ..._utils._batches import BATCH_CELLS, batches
from .._mixtures._sparse import sparse_covariance
from ._evidence import RankedRows
from ._rule import Region

TAIL = 0.05  # a far cell is pulled back to this quantile, where rows are no longer scarce
FARTHEST = 1e6  # standard deviations, or times a logged amount, which keeps the arithmetic finite
MAX_AMOUNT = 1e100  # a larger cell takes no part in sums and gaps, whose squares would overflow


class Limits(TypedDict):
    """The first entries describe each column. Its ``marks`` are ``codes`` that are no amounts.

    The rest describe the *variables* of the regression: the column of each in ``amounts``, whether
    it is ``logged``, its standard deviation in ``units``, and whether its column ``moves`` by it.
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


def learn_limits(
    X: np.ndarray, n_levels: np.ndarray, weights: np.ndarray, dates: list[int], order: np.ndarray
) -> Limits:
    """Describe the amounts of each numeric column, and their covariance."""
    p = X.shape[1]
    limits: Any = {name: np.full(p, -np.inf) for name in ("inner_low", "floor")}
    limits |= {name: np.full(p, np.inf) for name in ("inner_high", "ceiling")}
    limits |= {"spread": np.ones(p), "whole": np.zeros(p, dtype=bool)}
    limits |= {"ends": open_ends(p), "codes": {}, "marks": {}, "grid": {}}
    variables = {}
    for k in order[n_levels[order] == 0].tolist():
        codes, has_amounts = special_values(X[:, k], 2)
        if not has_amounts:
            continue
        plain = np.isfinite(X[:, k]) & ~np.isin(X[:, k], codes)
        x = X[plain, k]
        values, counts = np.unique(x, return_counts=True)
        limits["codes"][k], limits["spread"][k] = codes, x.std() or 1.0
        limits["marks"][k], limits["whole"][k] = marks_among(codes, x), (values % 1 == 0).all()
        limits["ends"][:, k] = values[[0, -1]]
        limits["inner_low"][k], limits["inner_high"][k] = np.quantile(x, [TAIL, 1 - TAIL])
        if len(values) <= len(x) / 2:
            limits["grid"][k] = values
        if k not in dates:
            limits["floor"][k], limits["ceiling"][k] = _hard_bounds(values, counts)
        variables[k, False] = np.where(plain, X[:, k], np.nan)
        if is_skewed(values):
            variables[k, True] = np.log(variables[k, False])
    return limits | _regression(variables, weights)


def _regression(variables: dict[tuple[int, bool], np.ndarray], weights: np.ndarray) -> Any:
    amounts, logged = np.array(list(variables), dtype=np.intp).reshape(-1, 2).T
    cells = np.reshape(list(variables.values()), (len(amounts), len(weights)))
    means = np.nansum(cells * weights, axis=1) / (~np.isnan(cells) @ weights)
    units = np.nanstd(cells, axis=1)
    units[units == 0] = 1.0
    cells = np.nan_to_num((cells - means[:, None]) / units[:, None])
    covariance = (cells * weights) @ cells.T / weights.sum() + 1e-9 * np.eye(len(amounts))
    moves, order = np.ones(len(amounts), dtype=bool), np.arange(len(amounts))
    precision = np.linalg.inv(covariance + np.eye(len(amounts)) / weights.sum())
    for at in np.flatnonzero(logged):
        # A column moves on the scale on which the other columns predict it best (Box and Cox).
        pair = [at - 1, at]
        raw, log = np.diag(np.linalg.inv(precision[np.ix_(pair, pair)])) * units[pair] ** 2
        by_log = np.log(log) + 2 * means[at] < np.log(raw)
        moves[pair], order[pair] = (not by_log, by_log), pair[:: -1 if by_log else 1]
    covariance = sparse_covariance(covariance, weights.sum(), order)
    found = {"amounts": amounts, "logged": logged > 0, "units": units, "moves": moves}
    return found | {"covariance": covariance}


def _hard_bounds(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """A bound is hard if rows pile up against it, or if it is where signs or shares end."""
    floor = 0.0 if values[0] >= 0 else -np.inf
    ceiling = 0.0 if values[-1] <= 0 else 1.0 if floor == 0 and values[-1] <= 1 else np.inf
    # The values of a tail are rarer than the typical one.
    piled = counts[[0, -1]] >= max(np.median(counts), np.sqrt(counts.sum()) / 2, 3)
    return values[0] if piled[0] else floor, values[-1] if piled[1] else ceiling


def as_amounts(limits: Limits, k: int, x: np.ndarray) -> np.ndarray:
    """Return a column's cells, with NaN for those that arithmetic must leave alone."""
    return np.where(has_amounts(limits, [k], {k: x}), x, np.nan)


def has_amounts(limits: Limits, among: list[int], columns: Any) -> np.ndarray:
    """Mark the rows in which none of some columns is empty, infinite or a mark."""
    found = np.ones(columns[among[0]].shape, dtype=bool)
    for k in among:
        found &= np.abs(columns[k]) < MAX_AMOUNT
        for mark in limits["marks"].get(k, ()):
            found &= columns[k] != mark
    return found


def non_amounts(rows: RankedRows, column: int, sources: list[int]) -> list[Region]:
    """Return the regions in which arithmetic must leave a rule's columns alone.

    A missing source needs no region, since it gives a missing result.
    """
    regions = [(column, np.nan, np.nan)] if np.isnan(rows.values[column][-1]) else []
    for k in (column, *sources):
        huge = rows.values[k][np.abs(rows.values[k]) >= MAX_AMOUNT]
        regions += [(k, float(x), float(x)) for x in (*rows.sentinels.get(k, ()), *huge)]
    return regions


@np.errstate(all="ignore")
def pull_inside(limits: Limits, X: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Mirror the known amounts that are out of range back into it, each on its own scale."""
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
    """Return by how many units each variable of the rows passes that of the rows ``inside``."""
    own, pulled = X[:, limits["amounts"]], inside[:, limits["amounts"]]
    logs = np.log((own / pulled).clip(1 / FARTHEST))
    excess = np.where(limits["logged"], logs, own - pulled) / limits["units"]
    return np.nan_to_num(excess).clip(-FARTHEST, FARTHEST)


def follow(limits: Limits, columns: np.ndarray, excess: np.ndarray, steps: np.ndarray) -> None:
    """Move drawn amounts in place; ``columns`` has shape (n_columns, n_rows, n_steps, n_draws)."""
    amounts, n_steps, moved = (
        limits["amounts"],
        columns.shape[2],
        np.flatnonzero(excess.any(axis=1)),
    )
    for part in batches(len(moved), BATCH_CELLS // len(amounts) ** 2):
        rows = moved[part]
        shifts = _regress(limits["covariance"], excess[rows], steps[rows][:, amounts], n_steps)
        for at in np.flatnonzero(
            limits["moves"] & (np.abs(shifts).max(axis=(0, 1)) > 1e-6)
        ).tolist():
            k = amounts[at]
            columns[k, rows] = shifted(limits, at, columns[k, rows], shifts[:, :, at, None])


@np.errstate(over="ignore", invalid="ignore")
def shifted(limits: Limits, variable: int, drawn: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return drawn cells that have moved by so many units of their variable. Codes stay."""
    k, by = limits["amounts"][variable], shift * limits["units"][variable]
    factor = np.exp(by).clip(1 / FARTHEST, FARTHEST)
    moved = settle(limits, k, drawn * factor if limits["logged"][variable] else drawn + by)
    return np.where(np.isin(drawn, limits["codes"][k]) | (shift == 0), drawn, moved)


def _regress(
    covariance: np.ndarray, excess: np.ndarray, steps: np.ndarray, n_steps: int
) -> np.ndarray:
    """Return each amount's Gaussian conditional mean at each step, given the known excesses."""
    order = np.argsort(steps, axis=1, kind="stable")
    factors = np.linalg.cholesky(covariance[order[:, :, None], order[:, None]])
    terms = np.take_along_axis(excess, order, axis=1)
    for j in range(terms.shape[1]):
        terms[:, j] = (terms[:, j] - (factors[:, j, :j] * terms[:, :j]).sum(axis=1)) / factors[
            :, j, j
        ]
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
