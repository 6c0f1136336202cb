"""Warnings that the values are not to be trusted. Each is cheap, and silent in ordinary use."""

import inspect
import warnings
from typing import Any

import numpy as np

from .._table import Rows
from ..samplers._tags import get_sampler_tags
from ._engine import Engine
from ._missing_edges import find_missing_edges
from ._repeats import effective_rows

# Below the first number even a mean is rough. A wide table needs a row for each column, up to the
# second, beyond which the error depends on the data more than on the count: `uncertainty` tells.
ROWS_NEEDED = (30, 70)
TAIL_ROWS = 10  # the spread of this many extreme rows shows how far the next one may well lie
# A cell is far outside if it passes the training range by this share of it and this many tails.
# That is about 7 standard deviations from the mean of a normal column, and more for a skewed one.
FAR_RANGES, FAR_TAILS = 0.5, 4
MOST_NAMED = 3

Summary = dict[str, Any]


class ReliabilityWarning(UserWarning):
    """Values were computed, but may be far from the true ones. The message says why."""


def summarise_training(engine: Engine, rows: Rows, weights: np.ndarray) -> Summary:
    """Return the effective number of rows, and each column's range and tails, low side first."""
    codes = rows.codes if weights.all() else rows.codes[weights > 0]
    ends, tails = np.tile([[-np.inf], [np.inf]], codes.shape[1]), np.zeros((2, codes.shape[1]))
    for k in np.flatnonzero(engine.table.n_levels == 0):
        if len(finite := np.sort(codes[np.isfinite(codes[:, k]), k])):
            inner = min(TAIL_ROWS, len(finite)) - 1
            ends[:, k] = np.nanmin(codes[:, k]), np.nanmax(codes[:, k])
            tails[:, k] = finite[inner] - finite[0], finite[-1] - finite[-1 - inner]
    return {
        "n_rows": len(codes),
        "effective_rows": effective_rows(codes, weights[weights > 0]),
        "ends": ends,
        "tails": tails,
        "has_missing": np.isnan(codes).any(axis=0),
    }


def rows_needed(engine: Engine) -> int:
    """Return the fewest training rows that are of any use; a marginal sampler learns nothing."""
    if get_sampler_tags(engine.conditional_game.sampler).marginal:
        return 0
    return int(np.clip(len(engine.table.columns), *ROWS_NEEDED))


def warn_of_few_rows(engine: Engine, summary: Summary) -> None:
    effective, n_rows = round(summary["effective_rows"]), summary["n_rows"]
    if effective < rows_needed(engine):
        worth = f", worth about {effective} once repeats and weights are counted"
        _warn(
            f"X has too few rows ({n_rows:,}{worth if effective < n_rows else ''}) to learn how "
            "its columns depend on each other, so the values may be far off. Fit on more rows: "
            "they need no labels."
        )


def warn_of_refuted_graph(engine: Engine, rows: Rows, weights: np.ndarray) -> bool:
    """Test a graph that is taken as complete, and tell whether there was a warning."""
    if engine.edges is None:
        return False
    features = engine.features
    pairs = find_missing_edges(
        rows.codes, weights, engine.table, features.of_column, engine.edges, MOST_NAMED
    )
    if pairs:
        named = "; ".join(f"{features.names[a]!r} and {features.names[b]!r}" for a, b in pairs)
        _warn(
            f"The graph seems to miss a dependence between {named}. With confounding set, a "
            "missing edge means no effect, so the values may be wrong. Add the edge, or put "
            "features with a hidden common cause in one layer."
        )
    return bool(pairs)


def warn_of_far_rows(engine: Engine, summary: Summary | None, rows: Rows) -> None:
    """Warn of cells far outside the training range. Older pickles have no ``summary``."""
    if summary is None or get_sampler_tags(engine.conditional_game.sampler).marginal:
        return
    (low, high), tails = summary["ends"], summary["tails"]
    with np.errstate(invalid="ignore", over="ignore"):
        width = np.nan_to_num(high - low, posinf=0)
        # A constant column gives no scale by which to call anything far.
        reach = np.where(low < high, np.maximum(FAR_RANGES * width, FAR_TAILS * tails), np.inf)
        low, high = low - reach[0], high + reach[1]
    far, columns = np.zeros(len(rows), dtype=bool), []
    for k in np.flatnonzero(np.isfinite(low) | np.isfinite(high)):  # one at a time, to save memory
        numbers = rows.table.ops.numbers(rows.columns[k])
        if (beyond := (numbers < low[k]) | (numbers > high[k])).any():
            far |= beyond
            columns.append(k)
    if columns:
        features = np.unique(engine.features.of_column[columns])
        named = ", ".join(repr(engine.features.names[k]) for k in features[:MOST_NAMED])
        _warn(
            f"X lies far outside the training data in {far.sum():,} of {len(far):,} "
            f"rows (in {named}{', ...' if len(features) > MOST_NAMED else ''}), whose values rest "
            "on extrapolation. Check the units, or fit on rows like these; diagnose(X) lists them."
        )


def warn_of_unmet_tol(std_errors: np.ndarray, tol: float | None) -> None:
    """Warn of rows that ran out of draws. ``std_errors`` has one entry or block for each row."""
    if tol is None:
        return
    worst = std_errors.reshape(len(std_errors), -1).max(axis=1)
    if n_unmet := np.count_nonzero(~(worst <= tol)):
        remedy = "there were too few draws to measure the error. Raise max_evals"
        if np.isfinite(worst.max()):
            # Errors fall as the square root of the draws.
            factor = float(f"{np.ceil((worst.max() / tol) ** 2):.2g}")
            remedy = (
                f"the largest standard error is {worst.max():.2g}. Raise tol, or multiply "
                f"max_evals by about {factor:,.0f}"
            )
        _warn(f"tol={tol:g} was not met for {n_unmet:,} of {len(worst):,} rows: {remedy}.")


def _warn(message: str) -> None:
    """Point at the user's own line, however deep the call."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("skasv", "sklearn"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ReliabilityWarning, stacklevel=level)
