"""Warnings that the values are not to be trusted. Each is cheap, and silent in ordinary use."""

import inspect
import warnings

import numpy as np

from .._statistics._range import FAR, distance_outside
from .._table import Rows
from .._utils._batches import BATCH_CELLS, batches
from ._engine import Engine

# Below the first number even a mean is rough. A wide table needs a row for each column, up to the
# second, beyond which the error depends on the data more than on the count: `uncertainty` tells.
ROWS_NEEDED = (30, 70)
MOST_NAMED = 3


class ReliabilityWarning(UserWarning):
    """Values were computed, but may be far from the true ones. The message says why."""


def too_few_rows(engine: Engine) -> int | None:
    """Return the effective number of rows, if too few are of any use to learn from."""
    needed = np.clip(len(engine.table.columns), *ROWS_NEEDED)
    effective = engine.summary["effective_rows"]
    return round(effective) if not engine.is_marginal and effective + 0.5 < needed else None


def warn_of_few_rows(engine: Engine) -> None:
    if (effective := too_few_rows(engine)) is not None:
        n_rows = engine.summary["n_rows"]
        counted = (
            f", worth about {effective} once rows that belong together and weights are counted"
        )
        _warn(
            f"X has too few rows ({n_rows:,}{counted if effective < n_rows else ''}) to learn how "
            "its columns depend on each other, so the values may be far off. Fit on more rows: "
            "they need no labels."
            + " If each row is a case of its own, pass groups=range(len(X)) to fit."
            * (effective < n_rows)
        )


def warn_of_refuted_graph(engine: Engine) -> bool:
    """Warn if the rows refute a graph that is taken as complete, and tell whether they do."""
    features = engine.features
    pairs = engine.summary["missing_edges"][:MOST_NAMED]
    if pairs:
        named = "; ".join(f"{features.names[a]!r} and {features.names[b]!r}" for a, b in pairs)
        _warn(
            f"The graph seems to miss a dependence between {named}. With confounding set, a "
            "missing edge means no effect, so the values may be wrong. Add the edge, or put "
            "features with a hidden common cause in one layer."
        )
    return bool(pairs)


def warn_of_far_rows(engine: Engine, rows: Rows) -> None:
    """Warn of numbers far outside the training range, or that never moved in training."""
    if engine.is_marginal:
        return
    far = np.zeros(len(rows), dtype=bool)
    columns = np.zeros(len(rows.columns), dtype=bool)
    batch_size = BATCH_CELLS // len(columns)
    for batch in batches(len(rows), batch_size):
        # The codes of all the rows are kept, and serve again when the rows are explained.
        codes = rows.codes if len(rows) <= batch_size else rows[batch].codes
        cells = distance_outside(engine.summary["range"], codes) > FAR
        far[batch] = cells.any(axis=1)
        columns |= cells.any(axis=0)
    if columns.any():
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
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("skasv", "sklearn"):
        frame = frame.f_back
        level += 1
    warnings.warn(message, ReliabilityWarning, stacklevel=level)
