"""Columns that are an exact sum or product of others."""

from typing import Any

import numpy as np

Formula = dict[str, Any]
TOLERANCE = 1e-5  # of a standard deviation, which leaves room for float32
SPARE_ROWS = 10  # distinct rows beyond those that any formula of this size would fit


def learn_formulas(X: np.ndarray, columns: list[int]) -> list[Formula]:
    """Find each of ``columns`` that earlier ones give, as a weighted sum or a product of powers."""
    formulas: dict[int, Formula] = {}
    for is_product in (False, True):
        with np.errstate(divide="ignore"):
            cells = np.log(np.abs(X[:, columns])) if is_product else X[:, columns]
        for column, parts, weights in _dependences(cells, columns):
            rule = {"column": column, "parts": parts, "is_product": is_product, "constant": 0.0}
            # Powers must be whole if signs and zeros are to work.
            rounded = np.allclose(weights, weights.round(), atol=1e-4) and weights.round().all()
            rule["weights"] = weights.round() if rounded else weights
            with np.errstate(all="ignore"):
                bare = compute(rule | {"constant": float(is_product)}, X.T)
                miss = X[:, column] / bare if is_product else X[:, column] - bare
                rule["constant"] = float(np.median(miss[np.isfinite(miss)]))
                errors = np.abs(compute(rule, X.T) - X[:, column])
            present = np.isfinite(X[:, [column, *parts]]).all(axis=1)
            if (errors[present] <= 100 * TOLERANCE * X[present, column].std()).all():
                formulas.setdefault(column, rule)
    return [formulas[column] for column in columns if column in formulas]


def _dependences(cells: np.ndarray, columns: list[int]) -> list[tuple[int, list[int], np.ndarray]]:
    """Orthogonalise the columns in turn; one with nothing left depends on the earlier ones."""
    present, rows = np.isfinite(cells), np.ones(len(cells), dtype=bool)
    usable = np.zeros(len(columns), dtype=bool)
    for k in np.argsort(-present.sum(axis=0), kind="stable"):  # as many as leave enough full rows
        if (rows & present[:, k]).sum() > min(len(cells) / 2, 4 * len(columns) + SPARE_ROWS):
            usable[k], rows = True, rows & present[:, k]
    cells = np.unique(cells[rows][:, usable], axis=0)
    names, cells = np.array(columns)[usable], cells - cells.mean(axis=0)
    norms = np.linalg.norm(cells, axis=0)
    basis, found = np.zeros((min(cells.shape), len(cells))), []
    kept: list[int] = []
    for k in np.flatnonzero(norms):
        if len(kept) + SPARE_ROWS >= len(cells):
            break
        left, spanned = cells[:, k] / norms[k], basis[: len(kept)]
        for _ in range(2):  # the second pass removes the rounding of the first
            left = left - (spanned @ left) @ spanned
        if np.linalg.norm(left) > TOLERANCE:
            basis[len(kept)] = left / np.linalg.norm(left)
            kept.append(int(k))
            continue
        sizes = np.linalg.lstsq(cells[:, kept] / norms[kept], cells[:, k] / norms[k])[0]
        parts = np.array(kept)[np.abs(sizes) > 10 * TOLERANCE]
        weights = np.linalg.lstsq(cells[:, parts] / norms[parts], cells[:, k])[0] / norms[parts]
        found.append((int(names[k]), names[parts].tolist(), weights))
    return found


@np.errstate(all="ignore")
def compute(rule: Formula, columns: np.ndarray) -> np.ndarray:
    """Apply a formula to ``columns``, whose first axis goes through the table's columns."""
    terms = zip(rule["parts"], rule["weights"], strict=True)
    if rule["is_product"]:
        return rule["constant"] * np.prod([columns[k] ** power for k, power in terms], axis=0)
    return rule["constant"] + sum(columns[k] * weight for k, weight in terms)


@np.errstate(all="ignore")
def meet_total(
    rule: Formula, columns: np.ndarray, free: np.ndarray, limits: dict[str, Any]
) -> None:
    """Move the ``free`` parts, in place, until they give a result that is known.

    A part of a sum moves in proportion to its size if it cannot be negative, so that it stays so.
    The last free part takes up the rounding of the others.
    """
    total, parts, weights = rule["column"], rule["parts"], rule["weights"]
    movable = [free[k] & ~free[total] for k in parts]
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


def _room(columns: np.ndarray, k: int, limits: dict[str, Any]) -> np.ndarray:
    spread = limits["spread"][k]
    return np.abs(columns[k]) + 1e-6 * spread if limits["floor"][k] == 0 else spread
