"""Rules that are sums or products of other columns, such as a total or a ratio.

A sum is a linear dependence among the columns, and a product is one among their logarithms. Both
are found by Gram-Schmidt orthogonalisation: a column with nothing left but its rounding depends on
the earlier ones. A second pass uses a robust regression, for tables with a few dirty rows.
"""

from collections.abc import Iterator

import numpy as np

from ..._utils._noise import content_keys
from ._evidence import RankedRows, roundest
from ._exceptions import find_exceptions
from ._range import Limits, as_amounts, has_amounts, non_amounts
from ._rule import Rule, new_rule

TOLERANCE = 1e-5  # of a standard deviation, which leaves room for float32
NEGLIGIBLE = 1e-3  # of a standard deviation, such as a cent in a bill
SPARE_ROWS = 10  # distinct rows beyond those that any formula of this size would fit
CLEAR = 5.0  # standard errors of a weight, past which it is no accident
N_ROBUST_ROWS = 600  # enough for the robust regression, with a few more for each column
MAX_DIGITS = 6  # finer rounding than this is within the tolerance


class Formula(Rule):
    """The ``weights`` of a product are powers. The result is rounded to ``digits``, if given."""

    weights: np.ndarray
    constant: float
    is_product: bool
    digits: int | None


@np.errstate(all="ignore")
def compute(rule: Formula, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that the sources give, and where they give one."""
    value = _unrounded(rule, columns)
    if rule["digits"] is not None:
        value = np.round(value, rule["digits"])
    return value, np.isfinite(value)


@np.errstate(all="ignore")
def _unrounded(rule: Formula, columns: np.ndarray) -> np.ndarray:
    terms = zip(rule["sources"], rule["weights"], strict=True)
    if rule["is_product"]:
        return rule["constant"] * np.prod([columns[k] ** power for k, power in terms], axis=0)
    return rule["constant"] + np.sum([columns[k] * weight for k, weight in terms], axis=0)


@np.errstate(all="ignore")
def meet_total(rule: Formula, columns: np.ndarray, free: np.ndarray, limits: Limits) -> None:
    """Move the ``free`` sources, in place, until they give the column's value.

    A part of a sum moves in proportion to its size if it cannot be negative, so that it stays so.
    The last free part takes up the rounding of the others.
    """
    total = rule["column"]
    terms = list(zip(rule["sources"], rule["weights"], strict=True))
    applies = ~free[total] & has_amounts(limits, [total, *rule["sources"]], columns)
    room = [
        (free[k] & applies) * (1.0 if rule["is_product"] else abs(w) * _room(columns, k, limits))
        for k, w in terms
    ]
    for place, (k, weight) in enumerate(terms):
        share = room[place] / sum(room[place:])
        now = _unrounded(rule, columns)
        if rule["is_product"]:
            moved = columns[k] * (columns[total] / now) ** (share / weight)
        else:
            moved = columns[k] + share * (columns[total] - now) / weight
        moved = np.rint(moved) if limits["whole"][k] else moved
        moved = moved.clip(limits["floor"][k], limits["ceiling"][k])
        np.copyto(columns[k], moved, where=free[k] & applies & np.isfinite(moved))


def _room(columns: np.ndarray, k: int, limits: Limits) -> np.ndarray:
    spread = limits["spread"][k]
    return np.abs(columns[k]) + 1e-6 * spread if limits["floor"][k] == 0 else spread


def learn_formulas(rows: RankedRows, limits: Limits) -> list[Formula]:
    """Find each numeric column that those before it in the causal order give."""
    numeric = list(limits["codes"])
    if len(numeric) < 2:
        return []
    formulas: dict[int, Formula] = {}
    X = np.column_stack([as_amounts(limits, k, x) for k, x in enumerate(rows.X.T)])
    digits = [count_digits(X[:, k]) for k in numeric]
    steps = np.array([0.0 if n is None else 0.1**n for n in digits])
    for robust, is_product in ((False, False), (False, True), (True, False), (True, True)):
        amounts = _tame_rows(X[:, numeric]) if robust else X[:, numeric]
        with np.errstate(divide="ignore", invalid="ignore"):
            cells = np.log(np.abs(amounts)) if is_product else amounts
            rounding = steps / (np.abs(amounts) if is_product else np.ones_like(amounts))
        for k, earlier, clean in _dependences(cells, rounding, robust):
            if numeric[k] in formulas:
                continue
            used, weights, constant = _regress(clean[:, earlier], clean[:, k])
            rule = Formula(
                **new_rule("formula", numeric[k], [numeric[earlier[at]] for at in used]),
                weights=weights,
                constant=roundest(*np.exp(constant) if is_product else constant),
                is_product=is_product,
                digits=digits[k],
            )
            if len(used) and _holds(rule, rows, X):
                formulas[numeric[k]] = rule
    return [formulas[column] for column in numeric if column in formulas]


def count_digits(x: np.ndarray) -> int | None:
    """Return how many digits a column has after the point, or None if it is not rounded."""
    x = x[np.isfinite(x)]
    return next((n for n in range(MAX_DIGITS + 1) if (x.round(n) == x).all()), None)


def _tame_rows(cells: np.ndarray) -> np.ndarray:
    """Return a sample without the wild cells that would decide a regression alone."""
    cells = cells[:: 1 + len(cells) // (N_ROBUST_ROWS + 4 * cells.shape[1])]
    last = (~np.isnan(cells)).sum(axis=0) - 1
    low, high = np.take_along_axis(
        np.sort(cells, axis=0), np.array([last // 20, last - last // 20]), 0
    )
    wild = ((cells < 3 * low - 2 * high) | (cells > 3 * high - 2 * low)) & (low < high)
    return cells[~wild.any(axis=1)]


def _dependences(
    cells: np.ndarray, rounding: np.ndarray, robust: bool
) -> Iterator[tuple[int, list[int], np.ndarray]]:
    """Give each column that earlier ones span, those earlier ones, and the rows where it is so."""
    present = np.isfinite(cells)
    complete = np.ones(len(cells), dtype=bool)
    usable = np.zeros(cells.shape[1], dtype=bool)
    for k in np.argsort(-present.sum(axis=0), kind="stable"):  # as many as leave enough full rows
        if (complete & present[:, k]).sum() > min(len(cells) / 2, 4 * len(usable) + SPARE_ROWS):
            usable[k] = True
            complete &= present[:, k]
    if not usable.any():
        return
    cells = np.where(usable, cells[complete], 0)
    rounding = np.where(usable, rounding[complete], 0)
    cells = cells[np.unique(content_keys(cells, 0), return_index=True)[1]]
    n_rows = len(cells)
    centred = cells - cells.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    from_rounding = np.sqrt((rounding**2).mean(axis=0) * n_rows) / norms.clip(1e-300)
    basis = np.full((1 + min(cells.shape), n_rows), n_rows**-0.5)
    kept: list[int] = []
    for k in np.flatnonzero(norms).tolist():
        if len(kept) + SPARE_ROWS >= n_rows * (0.5 if robust else 1):
            break
        spanned = basis[: 1 + len(kept)]
        residual = centred[:, k] / norms[k]
        for _ in range(2):  # the second pass removes the rounding of the first
            residual = residual - (spanned @ residual) @ spanned
        size = np.linalg.norm(residual)
        allowed = max(TOLERANCE, min(from_rounding[k], 0.2))
        if size <= allowed:
            yield k, list(kept), cells
        elif robust and kept and (clean := _clean_rows(residual, spanned, allowed)) is not None:
            yield k, list(kept), cells[clean]
        if size > TOLERANCE:
            basis[1 + len(kept)] = residual / size
            kept.append(k)


def _clean_rows(residual: np.ndarray, spanned: np.ndarray, allowed: float) -> np.ndarray | None:
    """Return the rows that a formula fits, by least trimmed squares (Rousseeuw, 1984)."""
    root_n = np.sqrt(len(residual))
    size = np.linalg.norm(residual) / root_n
    while size * root_n > allowed / 4:
        best = np.argsort(np.abs(residual))[: len(residual) * 3 // 4]
        trimmed = np.sqrt((residual[best] ** 2).mean())
        # Trimming takes normal misses to 0.6 of their size, and those of dirt far lower.
        if trimmed > 0.45 * size:
            break
        size = trimmed
        design = spanned[:, best]
        gram = design @ design.T + 1e-12 * np.eye(len(design))
        residual = residual - np.linalg.solve(gram, design @ residual[best]) @ spanned
    size = np.median(np.abs(residual))
    return np.abs(residual) <= 4 * size + 1e-12 if size * root_n <= allowed else None


def _regress(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the columns that matter, their roundest weights, and an interval for the constant."""
    centred = X - X.mean(axis=0)
    target = y - y.mean()
    norms = np.linalg.norm(centred, axis=0)
    used = np.flatnonzero(norms)
    weights = np.zeros(0)
    while len(used):
        inverse = np.linalg.pinv(centred[:, used] / norms[used]) / norms[used, None]
        slopes = inverse @ target
        noise = max((target - centred[:, used] @ slopes).std(), 1e-3 * TOLERANCE * target.std())
        margins = CLEAR * noise * np.linalg.norm(inverse, axis=1)
        clearness = np.abs(slopes) / (margins + 1e-300)
        if clearness.min() > 1:
            weights = np.array(list(map(roundest, slopes - margins, slopes + margins)))
            break
        # Columns that stand in for each other all seem weak, so only the weakest goes.
        idle = np.abs(slopes) * norms[used] < 10 * TOLERANCE * np.linalg.norm(target)
        used = used[~idle & (clearness > clearness.min())]
    misses = y - X[:, used] @ weights
    margin = max(CLEAR * misses.std() / np.sqrt(len(y)), 1e-3 * TOLERANCE * y.std())
    return used, weights, misses.mean() + np.array([-margin, margin])


@np.errstate(invalid="ignore", over="ignore")
def _holds(rule: Formula, rows: RankedRows, X: np.ndarray) -> bool:
    """Test a formula on all the rows, and complete it with their sign, rounding and exceptions."""
    actual = X[:, rule["column"]]
    if rule["is_product"] and np.nansum(np.sign(_unrounded(rule, X.T) * actual)) < 0:
        rule["constant"] *= -1
    spread = np.diff(np.nanquantile(actual, [0.05, 0.95]))[0] / 3 or np.nanstd(actual)
    rule["tolerance"] = float(TOLERANCE * spread)
    exact = np.abs(_unrounded(rule, X.T) - actual) <= rule["tolerance"]
    if rule["digits"] and exact.sum() >= (compute(rule, X.T)[0] == actual).sum():
        rule["digits"] = None  # the sources have these digits too, so nothing was rounded
    given, defined = compute(rule, X.T)
    float32_rounding = 4e-7 * np.abs(actual).clip(max=1e3 * spread)
    close = np.abs(given - actual) <= rule["tolerance"] + float32_rounding
    exceptions = find_exceptions(
        rows,
        rule["column"],
        rule["sources"],
        np.where(close, actual, given),
        judged=defined,
        unless=non_amounts(rows, rule["column"], rule["sources"]),
        negligible=NEGLIGIBLE * spread,
    )
    if exceptions is not None:
        rule["exceptions"] = exceptions
    return exceptions is not None
