"""Rules that are any smooth function of a few amounts: a distance, a share, a loan's instalment.

The function is a polyharmonic spline (Duchon, 1977), fitted by least squares. It is kept only if,
on rows that it has not seen, it leaves next to nothing of what a straight line leaves. So a column
that merely follows another closely, as an end date follows its start, is not taken for one.
"""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from ..._utils._batches import BATCH_CELLS, batches
from ..._utils._noise import content_keys
from ._evidence import RankedRows
from ._exceptions import find_exceptions
from ._formulas import count_digits
from ._range import Limits, as_amounts, non_amounts, settle
from ._rule import Rule, is_covered, new_rule

MAX_SOURCES = 4  # a few hundred knots cannot follow a function of more
# A rough spline screens the candidates, and a fine one is kept. Each has so many knots, and its
# median miss may be at most this share of a straight line's.
ROUGH = 32, 0.4
FINE = 256, 0.03
LEAST_EXPLAINED = 0.7  # of a column's variance, by a quadratic, for a spline to be tried at all
TOLERANCE = 0.05  # of a standard deviation; a spline's rare large misses are in its sparse corners
N_NEWTON_STEPS = 4  # from a draw that is already near, each doubles the digits


class Smooth(Rule):
    """The spline reads and gives amounts, or their logarithms if they are ``logged``.

    Its inputs are standardised by ``means`` and ``units``. It has ``weights`` for a constant, each
    input, and the cubed distance from each of its ``knots``, and was fitted between the
    sources' ``ends``. The result is rounded to ``digits``, if given.
    """

    logged: bool
    means: np.ndarray
    units: np.ndarray
    knots: np.ndarray
    weights: np.ndarray
    ends: np.ndarray
    digits: int | None


@np.errstate(over="ignore")
def interpolate(rule: Smooth, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values that the sources give, and where they give one.

    Past the training range a spline is wild, so it is continued by reflection in its end.
    """
    cells = np.moveaxis(columns[rule["sources"]], 0, -1)
    edge = cells.clip(*rule["ends"])
    mirrored = 2 * edge - cells
    defined = (mirrored == mirrored.clip(*rule["ends"])).all(axis=-1)
    value = np.full(defined.shape, np.nan)
    value[defined] = _spline(rule, edge[defined])
    outside = defined & (edge != cells).any(axis=-1)
    value[outside] = 2 * value[outside] - _spline(rule, mirrored[outside])
    return value if rule["digits"] is None else value.round(rule["digits"]), defined


def _spline(rule: Smooth, cells: np.ndarray) -> np.ndarray:
    inputs = ((np.log(cells) if rule["logged"] else cells) - rule["means"]) / rule["units"]
    value = np.empty(len(cells))
    for rows in batches(len(cells), BATCH_CELLS // 16 // len(rule["weights"])):
        value[rows] = np.einsum("ij,j->i", _basis(inputs[rows], rule["knots"]), rule["weights"])
    return np.exp(value) if rule["logged"] else value


def _basis(inputs: np.ndarray, knots: np.ndarray) -> np.ndarray:
    distances = cdist(inputs, knots)
    return np.c_[np.ones(len(inputs)), inputs, distances * distances * distances]


def meet_surface(rule: Smooth, columns: np.ndarray, free: np.ndarray, limits: Limits) -> None:
    """Move the ``free`` sources, in place, until they give the column's value (Newton's method)."""
    sources = rule["sources"]
    cells = np.moveaxis(columns[sources], 0, -1)
    movable = np.broadcast_to(np.moveaxis(free[sources], 0, -1), cells.shape)
    inside = ((cells >= rule["ends"][0]) & (cells <= rule["ends"][1])).all(axis=-1)
    wanted = columns[rule["column"]]
    solved = inside & movable.any(axis=-1) & ~free[rule["column"]] & np.isfinite(wanted)
    solved &= is_covered(rule["exceptions"]["unless"], columns)
    cells = cells[solved]
    movable = movable[solved]
    for _ in range(N_NEWTON_STEPS):
        units = rule["units"] * (cells if rule["logged"] else 1)
        now = _spline(rule, cells)
        nudged = [_spline(rule, cells + 1e-3 * units * axis) for axis in np.eye(len(sources))]
        slopes = movable * (np.transpose(nudged) - now[:, None]) / 1e-3
        steps = slopes * ((wanted[solved] - now) / ((slopes**2).sum(axis=1) + 1e-100))[:, None]
        # Where the surface is flat, a full step would leap far past the answer.
        cells = (cells + units * steps.clip(-0.9, 0.9)).clip(*rule["ends"])
    for k, moved, is_free in zip(sources, cells.T, movable.T, strict=True):
        columns[k][solved] = np.where(is_free, settle(limits, k, moved), columns[k][solved])


def fit_smooth(
    rows: RankedRows, limits: Limits, column: int, candidates: list[int], sample: np.ndarray
) -> Smooth | None:
    """Return the rule, if a few of the ``candidates`` give the column in the sampled rows."""
    candidates = [k for k in candidates if k in limits["codes"]]
    if column not in limits["codes"] or not candidates:
        return None
    if not (likely := _quadratic_sources(rows, column, candidates, sample[:512])):
        return None
    amounts = np.full(rows.X.T.shape, np.nan)
    for k in (column, *likely):
        amounts[k] = as_amounts(limits, k, rows.X[:, k])
    sample = sample[np.isfinite(amounts[[column, *likely]][:, sample]).all(axis=0)]
    columns = amounts[:, sample]
    held = rows.folds(4)[sample] == 0
    if min(held.sum(), (~held).sum()) < ROUGH[0]:
        return None
    scales = [False, True] if (columns[[column, *likely]] > 0).all() else [False]

    def fit(sources: list[int], logged: bool, n_knots: int, seen: np.ndarray) -> Smooth:
        return _fit_spline(column, sources, columns[:, seen], logged, n_knots, limits)

    def miss(sources: list[int], logged: bool, n_knots: int) -> float:
        value = _spline(fit(sources, logged, n_knots, ~held), columns[sources][:, held].T)
        value = value if digits is None else value.round(digits)
        return float(np.median(np.abs(value - columns[column, held])))

    digits = count_digits(amounts[column])
    straight = min(miss(likely, logged, 0) for logged in scales)
    if not min(miss(likely, logged, ROUGH[0]) for logged in scales) < ROUGH[1] * straight:
        return None
    subsets = [list(some) for n in range(len(likely)) for some in combinations(likely, n + 1)]
    sources = min(subsets, key=lambda some: min(miss(some, logged, ROUGH[0]) for logged in scales))
    best, logged = min((miss(sources, logged, FINE[0]), logged) for logged in scales)
    if not best < FINE[1] * straight:
        return None

    rule = fit(sources, logged, FINE[0], np.ones_like(held))
    rule["digits"] = digits
    rule["tolerance"] = float(TOLERANCE * limits["spread"][column])
    given, defined = interpolate(rule, amounts)
    unless = non_amounts(rows, column, sources)
    exceptions = find_exceptions(rows, column, sources, given, defined, unless, rule["tolerance"])
    if exceptions is None:
        return None
    rule["exceptions"] = exceptions
    return rule


def _quadratic_sources(
    rows: RankedRows, column: int, candidates: list[int], sample: np.ndarray
) -> list[int]:
    """Return the columns in a sparse quadratic for the column, by forward selection.

    All columns enter as normal scores, so that neither skew nor a wild cell misleads it.
    """
    ranks = rows.ranks[[column, *candidates]][:, sample]
    scores = ndtri((ranks + 0.5) / rows.sizes[[column, *candidates], None])
    scores[rows.empty[[column, *candidates]][:, sample]] = 0
    residual = scores[0] - scores[0].mean()
    total = residual @ residual
    scores[0] = 1  # whose products are the linear terms
    first, second = np.triu_indices(len(scores))
    terms = scores[first] * scores[second]
    terms -= terms.mean(axis=1, keepdims=True)
    chosen: set[int] = set()
    for _ in range(3 * MAX_SOURCES):
        gains = (terms @ residual) ** 2 / (np.einsum("ij,ij->i", terms, terms) + 1e-9)
        best = gains.argmax()
        wider = chosen | {first[best], second[best]} - {0}
        # In some hundred rows, chance alone explains a few hundredths of what is left.
        if gains[best] <= 0.05 * (residual @ residual) or len(wider) > MAX_SOURCES:
            break
        chosen = wider
        axis = terms[best] / np.linalg.norm(terms[best])
        residual -= (residual @ axis) * axis
        terms -= np.outer(terms @ axis, axis)
    is_likely = residual @ residual < (1 - LEAST_EXPLAINED) * total
    return [candidates[k - 1] for k in sorted(chosen)] if is_likely else []


def _fit_spline(
    column: int, sources: list[int], columns: np.ndarray, logged: bool, n_knots: int, limits: Limits
) -> Smooth:
    cells = np.log(columns[[column, *sources]]) if logged else columns[[column, *sources]]
    means = cells[1:].mean(axis=1)
    units = cells[1:].std(axis=1) + 1e-300
    inputs = (cells[1:].T - means) / units
    knots = _grid_knots(inputs, min(n_knots, len(inputs) // 3))
    basis = _basis(inputs, knots)
    ridge = 1e-6 * np.eye(basis.shape[1])
    trust = np.ones(len(basis))
    for _ in range(4):  # Cauchy's loss, by reweighting, so that dirty rows do not bend the spline
        weighted = basis.T * trust
        weights = np.linalg.solve(weighted @ basis + ridge, weighted @ cells[0])
        misses = np.abs(basis @ weights - cells[0])
        trust = 1 / (1 + (misses / (10 * np.median(misses) + 1e-100)) ** 2)
    return Smooth(
        **new_rule("smooth", column, sources),
        logged=logged,
        means=means,
        units=units,
        knots=knots,
        weights=weights,
        ends=limits["ends"][:, sources],
        digits=None,
    )


def _grid_knots(inputs: np.ndarray, n_knots: int) -> np.ndarray:
    """Return the points of a grid that have rows near them, so that no knot is itself a row."""
    if not n_knots:
        return inputs[:0]
    spacing = 2 / n_knots ** (1 / inputs.shape[1])
    while True:
        points = np.rint(inputs / spacing)
        first = np.unique(content_keys(points, 0), return_index=True)[1]
        if len(first) <= n_knots:
            return spacing * points[first]
        spacing *= 1.15
