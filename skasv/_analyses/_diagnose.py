"""How far an explainer's values can be trusted on some rows, and what would help.

``diagnose`` gathers four things: the size and the sources of the error, dependences that the user's
graph denies, rows unlike the training rows, and how much the ordering changes the values. The
``Diagnosis`` that it returns puts them into words.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .._fit._cautions import ReliabilityWarning, too_few_rows
from .._fit._engine import Engine
from .._fit._missing_edges import MOST_EDGES, find_missing_edges
from .._fit._settings import Settings
from .._games._goals import for_outputs, target_columns
from .._results import Diagnosis, Explanation, mean_absolute, noise_of
from .._solvers import DEFAULT_EVALS, plan_local, solve
from .._statistics._range import outside_range
from .._table import Rows
from ..ordering._orders import load_orders, reverse_orders
from ..samplers._tags import get_sampler_tags
from ._strange import unusual_combinations

MOST_EXPLAINED = 50  # rows; their errors are pooled over all features, so a few are enough
MOST_COMPARED = 4096  # background rows; more would be slower, and hardly different
ENOUGH_FOR_EDGES = 1000  # with fewer rows in X, the findings on the training rows count too
ROUGH_PATHS = 128  # draws of a whole order for each row, when only a mean over rows is wanted


def diagnose(
    engine: Engine,
    settings: Settings,
    rows: Rows,
    explain: Callable[[Any], Explanation],
) -> Diagnosis:
    """Examine the rows, and explain a few of them."""
    chosen = np.random.default_rng(engine.game.seed).permutation(len(rows))[:MOST_EXPLAINED]
    sample = rows[np.sort(chosen)]
    with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):  # it is reported
        result = explain(sample.native())
        ordering_effect = _ordering_effect(engine, settings, sample, result)
    names = engine.features.names
    strange, blamed = _strange_rows(engine, rows)
    errors = _norms(result.uncertainty)
    sizes = _norms(result.values)
    return Diagnosis(
        feature_names=list(names),
        error=float(_ratio(np.linalg.norm(errors), np.linalg.norm(sizes))),
        error_by_feature=_ratio(errors, sizes),
        error_shares=error_shares(engine, result),
        missing_edges=[(names[a], names[b]) for a, b in _missing_edges(engine, rows)],
        strange_rows=np.flatnonzero(strange),
        strange_features={
            names[k]: int(blamed[k]) for k in np.argsort(-blamed, kind="stable") if blamed[k]
        },
        ordering_effect=ordering_effect,
        n_rows=len(rows),
        n_explained=len(sample),
        few_rows=too_few_rows(engine),
        graph=None if engine.edges is None else "complete" if engine.stages else "order",
        has_training_rows=engine.summary["n_rows"] > 0,
        sampler_was_chosen=not _is_auto(settings),
        settings=result.settings,
        caveats=result.caveats,
    )


def error_shares(engine: Engine, result: Explanation) -> dict[str, float]:
    """Split the squared error among the sources that ``Diagnosis.error_shares`` names."""
    total = (result.uncertainty**2).sum()
    if not total > 0:
        return {}
    draws = float(min(1, (result.std_errors**2).sum() / total))
    source = "learning" if result.settings["values"].startswith("learned") else "draws"
    if (variance := engine.variance) is None:
        return {source: draws, "sampler": 1 - draws}
    rows = float(variance["rows"].sum() / ((variance["rows"] + variance["bias"]).sum() or 1.0))
    return {source: draws, "rows": (1 - draws) * rows, "form": (1 - draws) * (1 - rows)}


def _is_auto(settings: Settings) -> bool:
    return isinstance(settings.sampler, str) and settings.sampler == "auto"


def _norms(values: np.ndarray) -> np.ndarray:
    """Return each feature's norm over rows and classes."""
    return np.linalg.norm(np.atleast_3d(values), axis=(0, 2))


def _ratio(errors: Any, sizes: Any) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(errors == 0, 0.0, errors / sizes)


def _missing_edges(engine: Engine, rows: Rows) -> list[tuple[int, int]]:
    if engine.edges is None:
        return []
    graph = engine.table, engine.features.of_column, engine.edges, MOST_EDGES
    pairs = find_missing_edges(rows.codes, np.ones(len(rows)), *graph)
    if len(rows) < ENOUGH_FOR_EDGES:
        pairs += engine.summary["missing_edges"]
    return list(dict.fromkeys(pairs))[:MOST_EDGES]


def _strange_rows(engine: Engine, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Mark the strange rows, and count those in which each feature stands out."""
    cells = outside_range(engine.summary["range"], rows.codes)
    strange = np.asarray(cells.any(axis=1))
    if len(rest := np.flatnonzero(~strange)):
        usual = engine.background()[0][:MOST_COMPARED]
        strange[rest], cells[rest] = unusual_combinations(
            rows.codes[rest], engine.table.n_levels, usual
        )
    of_column = engine.features.of_column
    features = range(len(engine.features))
    return strange, np.array([cells[:, of_column == k].any(axis=1).sum() for k in features])


def _ordering_effect(
    engine: Engine, settings: Settings, rows: Rows, result: Explanation
) -> np.ndarray:
    """Return the mean absolute values with the ordering, without it, and with it reversed."""
    n_features = len(engine.features)
    effect = np.full((n_features, 3), np.nan)
    effect[:, 0] = _mean_sizes(result.values, noise_of(result))
    if engine.orders.is_symmetric:
        return effect[:, [0, 0, 0]]
    if get_sampler_tags(engine.sampler).prefixes_only and not engine.stages:
        return effect
    game = engine.game_of_any_coalition
    cases = for_outputs(rows, target_columns(engine.model, settings.target))
    allowed = DEFAULT_EVALS if settings.max_evals == "auto" else int(settings.max_evals)
    budget = min(allowed, ROUGH_PATHS * n_features)
    unordered = {"before": np.zeros((n_features, n_features), dtype=bool)}
    for k, ordering in enumerate([unordered, reverse_orders(engine.ordering)], start=1):
        plan = plan_local(game, load_orders(ordering), "auto", budget, False)
        solution = solve(game, plan, cases, n_jobs=settings.n_jobs, verbose=settings.verbose)
        effect[:, k] = _mean_sizes(solution.values, solution.std_errors)
    return effect


def _mean_sizes(values: np.ndarray, std_errors: np.ndarray) -> np.ndarray:
    """Return each feature's mean absolute value, over rows and then over classes."""
    std_errors = np.atleast_3d(std_errors)
    return mean_absolute(np.atleast_3d(values), std_errors, std_errors)[0].mean(axis=1)
