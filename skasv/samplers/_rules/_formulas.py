"""Columns that are a sum or a product of others, but for rounding and dirt."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from ..._utils._noise import content_keys
from ._chance import roundest
from ._exceptions import Exceptions, Witnesses, find_exceptions, no_exceptions
from ._range import Limits, as_amounts, has_amounts

TOLERANCE = 1e-5  # of a standard deviation, which leaves room for float32
NEGLIGIBLE = 1e-3  # of a standard deviation, such as a cent in a bill
SPARE_ROWS = 10  # distinct rows beyond those that any formula of this size would fit
CLEAR = 5.0  # standard errors of a weight
N_SIFTED = 600  # rows among which dirt is sifted out, and a few more for each column
MAX_DIGITS = 6


class Formula(TypedDict):
    """The ``weights`` of a product are powers. The result is rounded to ``digits``, if given."""

    column: int
    parts: list[int]
    weights: np.ndarray
    constant: float
    is_product: bool
    digits: int | None
    exceptions: Exceptions


def learn_formulas(rows: Witnesses, limits: Limits, columns: list[int]) -> list[Formula]:
    """Find each of ``columns`` that earlier ones give: in all rows, or else in the clean ones."""
    if len(columns) < 2:
        return []
    formulas: dict[int, Formula] = {}
    X = np.column_stack([as_amounts(limits, k, x) for k, x in enumerate(rows.X.T)])
    digits = {k: _digits(X[:, k]) for k in columns}
    steps = np.array([0.0 if digits[k] is None else 0.1 ** (digits[k] or 0) for k in columns])
    for sifts, is_product in ((False, False), (False, True), (True, False), (True, True)):
        own = _tame_rows(X[:, columns]) if sifts else X[:, columns]
        with np.errstate(divide="ignore", invalid="ignore"):
            cells = np.log(np.abs(own)) if is_product else own
            rounding = steps / np.abs(own) if is_product else np.broadcast_to(steps, own.shape)
        for k, earlier, clean in _dependences(cells, rounding, sifts):
            if (column := columns[k]) in formulas:
                continue
            places, weights, constant = _fit(clean[:, earlier], clean[:, k])
            rule = Formula(
                column=column,
                parts=[columns[earlier[at]] for at in places],
                weights=weights,
                constant=roundest(*np.exp(constant) if is_product else constant),
                is_product=is_product,
                digits=digits[column],
                exceptions=no_exceptions(),
            )
            if len(places) and (checked := _checked(rule, rows, X)):
                formulas[column] = checked
    return [formulas[column] for column in columns if column in formulas]


def _digits(x: np.ndarray) -> int | None:
    """Return how many digits a column has after the point."""
    x = x[np.isfinite(x)]
    return next((n for n in range(MAX_DIGITS + 1) if (x.round(n) == x).all()), None)


def _tame_rows(cells: np.ndarray) -> np.ndarray:
    """Return a sample without the wild cells that would decide a regression alone."""
    cells = cells[:: 1 + len(cells) // (N_SIFTED + 4 * cells.shape[1])]
    last = (~np.isnan(cells)).sum(axis=0) - 1
    low, high = np.take_along_axis(
        np.sort(cells, axis=0), np.array([last // 20, last - last // 20]), 0
    )
    wild = ((cells < 3 * low - 2 * high) | (cells > 3 * high - 2 * low)) & (low < high)
    return cells[~wild.any(axis=1)]


def _dependences(
    cells: np.ndarray, rounding: np.ndarray, sifts: bool
) -> Iterator[tuple[int, list[int], np.ndarray]]:
    """Orthogonalise the columns in turn; one with only its rounding left depends on earlier ones.

    Give that column, the earlier ones, and the rows in which it is so.
    """
    present, rows = np.isfinite(cells), np.ones(len(cells), dtype=bool)
    usable = np.zeros(cells.shape[1], dtype=bool)
    for k in np.argsort(-present.sum(axis=0), kind="stable"):  # as many as leave enough full rows
        if (rows & present[:, k]).sum() > min(len(cells) / 2, 4 * len(usable) + SPARE_ROWS):
            usable[k], rows = True, rows & present[:, k]
    if not usable.any():
        return
    cells, rounding = np.where(usable, cells[rows], 0), np.where(usable, rounding[rows], 0)
    cells = cells[np.unique(content_keys(cells, 0), return_index=True)[1]]
    centred, n_rows = cells - cells.mean(axis=0), len(cells)
    norms = np.linalg.norm(centred, axis=0)
    slack = np.sqrt((rounding**2).mean(axis=0) * n_rows) / norms.clip(1e-300)
    basis = np.full((1 + min(cells.shape), n_rows), n_rows**-0.5)
    kept: list[int] = []
    for k in np.flatnonzero(norms).tolist():
        if len(kept) + SPARE_ROWS >= n_rows * (0.5 if sifts else 1):
            break
        left, spanned = centred[:, k] / norms[k], basis[: 1 + len(kept)]
        for _ in range(2):  # the second pass removes the rounding of the first
            left = left - (spanned @ left) @ spanned
        size, allowed = np.linalg.norm(left), max(TOLERANCE, min(slack[k], 0.2))
        if size <= allowed:
            yield k, list(kept), cells
        elif sifts and kept and (clean := _clean_rows(left, spanned, allowed)) is not None:
            yield k, list(kept), cells[clean]
        if size > TOLERANCE:
            basis[1 + len(kept)] = left / size
            kept.append(k)


def _clean_rows(left: np.ndarray, spanned: np.ndarray, allowed: float) -> np.ndarray | None:
    """Return the rows that a formula fits, by least trimmed squares (Rousseeuw, 1984)."""
    size = np.linalg.norm(left) / np.sqrt(len(left))
    while size * np.sqrt(len(left)) > allowed / 4:
        best = np.argsort(np.abs(left))[: len(left) * 3 // 4]
        before, size = size, np.sqrt((left[best] ** 2).mean())
        # Trimming takes normal misses to 0.6 of their size, and those of dirt far lower.
        if size > 0.45 * before:
            break
        own = spanned[:, best]
        left = (
            left
            - np.linalg.solve(own @ own.T + 1e-12 * np.eye(len(own)), own @ left[best]) @ spanned
        )
    size = np.median(np.abs(left))
    return np.abs(left) <= 4 * size + 1e-12 if size * np.sqrt(len(left)) <= allowed else None


def _fit(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the columns that matter, their roundest weights, and an interval for the constant."""
    centred, target = X - X.mean(axis=0), y - y.mean()
    norms = np.linalg.norm(centred, axis=0)
    parts, weights, errors = np.flatnonzero(norms), np.zeros(0), np.zeros(0)
    while len(parts):
        inverse = np.linalg.pinv(centred[:, parts] / norms[parts]) / norms[parts, None]
        weights = inverse @ target
        noise = max((target - centred[:, parts] @ weights).std(), 1e-3 * TOLERANCE * target.std())
        errors = CLEAR * noise * np.linalg.norm(inverse, axis=1)
        clearness = np.abs(weights) / (errors + 1e-300)
        if clearness.min() > 1:
            break
        # Parts that stand in for each other all seem weak, so only the weakest goes.
        unused = np.abs(weights) * norms[parts] < 10 * TOLERANCE * np.linalg.norm(target)
        parts = parts[~unused & (clearness > clearness.min())]
    weights = np.array([roundest(w - e, w + e) for w, e in zip(weights, errors, strict=True)])[
        : len(parts)
    ]
    misses = y - X[:, parts] @ weights
    error = CLEAR * max(misses.std() / np.sqrt(len(y)), 1e-3 * TOLERANCE * y.std() / CLEAR)
    return parts, weights, misses.mean() + np.array([-error, error])


@np.errstate(invalid="ignore", over="ignore")
def _checked(rule: Formula, rows: Witnesses, X: np.ndarray) -> Formula | None:
    """Test a formula on all the rows, with the sign that they show, and rounded only if need be."""
    actual = X[:, rule["column"]]
    if rule["is_product"] and np.nansum(np.sign(compute(rule, X.T) * actual)) < 0:
        rule["constant"] *= -1
    spread = np.diff(np.nanquantile(actual, [0.05, 0.95]))[0] / 3 or np.nanstd(actual)
    exact = np.abs(compute(rule | {"digits": None}, X.T) - actual) <= TOLERANCE * spread
    if exact.sum() >= (compute(rule, X.T) == actual).sum():
        rule["digits"] = None
    given = compute(rule, X.T)
    close = np.abs(given - actual) <= TOLERANCE * spread + 4e-7 * np.abs(actual).clip(
        max=1e3 * spread
    )
    columns, judged = [rule["column"], *rule["parts"]], np.isfinite(given) & np.isfinite(actual)
    found = find_exceptions(
        rows, columns, np.where(close, actual, given), judged, NEGLIGIBLE * spread
    )
    return found and rule | {"exceptions": found}


@np.errstate(all="ignore")
def compute(rule: Formula, columns: np.ndarray) -> np.ndarray:
    """Apply a formula to ``columns``, whose first axis goes through the table's columns."""
    terms = zip(rule["parts"], rule["weights"], strict=True)
    if rule["is_product"]:
        value = rule["constant"] * np.prod([columns[k] ** power for k, power in terms], axis=0)
    else:
        value = rule["constant"] + sum(columns[k] * weight for k, weight in terms)
    return value if rule["digits"] is None else np.round(value, rule["digits"])


@np.errstate(all="ignore")
def meet_total(rule: Formula, columns: np.ndarray, free: np.ndarray, limits: Limits) -> None:
    """Move the ``free`` parts, in place, until they give a result that is known.

    A part of a sum moves in proportion to its size if it cannot be negative, so that it stays so.
    The last free part takes up the rounding of the others.
    """
    total, parts, weights = rule["column"], rule["parts"], rule["weights"]
    if not any((free[k] & ~free[total]).any() for k in parts):
        return
    applies, rule = has_amounts(limits, [total, *parts], columns), rule | {"digits": None}
    movable = [free[k] & ~free[total] & applies for k in parts]
    room = [
        moves * (1.0 if rule["is_product"] else np.abs(weight) * _room(columns, k, limits))
        for k, weight, moves in zip(parts, weights, movable, strict=True)
    ]
    for place, (k, weight) in enumerate(zip(parts, weights, strict=True)):
        share, now = room[place] / sum(room[place:]), compute(rule, columns)
        if rule["is_product"]:
            moved = columns[k] * (columns[total] / now) ** (share / weight)
        else:
            moved = columns[k] + share * (columns[total] - now) / weight
        moved = np.rint(moved) if limits["whole"][k] else moved
        moved = moved.clip(limits["floor"][k], limits["ceiling"][k])
        np.copyto(columns[k], moved, where=movable[place] & np.isfinite(moved))


def _room(columns: np.ndarray, k: int, limits: Limits) -> np.ndarray:
    spread = limits["spread"][k]
    return np.abs(columns[k]) + 1e-6 * spread if limits["floor"][k] == 0 else spread
