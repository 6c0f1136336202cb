"""How far an explainer's values can be trusted on some rows, and what would help."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._fit._cautions import ReliabilityWarning, Summary, rows_needed, summarise_training
from .._fit._doubt import doubt_level
from .._fit._engine import Engine
from .._fit._learn import learn_engine
from .._fit._missing_edges import find_missing_edges
from .._fit._settings import Settings
from .._games._goals import for_outputs, target_columns
from .._results._diagnosis import Diagnosis
from .._results._explanation import Explanation
from .._results._importance import mean_absolute
from .._solvers import DEFAULT_EVALS, plan_local, solve
from .._table import Rows
from ..ordering._orders import load_orders
from ..samplers._tags import get_sampler_tags
from ._strange import outside_range, unusual_combinations

MOST_EXPLAINED = 50  # rows; their errors are pooled over all features, so a few are enough
MOST_STORED = 4000  # training rows; more would make a diagnosis slower, and hardly different
MOST_EDGES = 10
ENOUGH_FOR_EDGES = 1000  # with fewer rows in X, the stored training rows are tested too
ROUGH_PATHS = 128  # draws of a whole order for each row, when only a mean over rows is wanted


def diagnose(
    engine: Engine,
    settings: Settings,
    summary: Summary | None,
    rows: Rows,
    explain: Callable[[Any], Explanation],
) -> Diagnosis:
    """Examine the rows. Older pickles have no ``summary`` and no stored training rows."""
    chosen = np.random.default_rng(engine.game.seed).permutation(len(rows))[:MOST_EXPLAINED]
    some = rows[np.sort(chosen)]
    with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):  # it is reported
        result = explain(some.native())
        ordering_effect = _ordering_effect(engine, settings, some, result)
    names, (strange, blamed) = engine.features.names, _strange_rows(engine, summary, rows)
    errors, sizes = _norms(result.uncertainty), _norms(result.values)
    too_few = summary is not None and round(summary["effective_rows"]) < rows_needed(engine)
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
        n_explained=len(some),
        few_rows=round(summary["effective_rows"]) if summary and too_few else None,
        graph=None if engine.edges is None else "complete" if engine.stages else "order",
        has_training_rows=engine.sample is not None,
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
    if engine.doubt is None:
        return {"draws": draws, "sampler": 1 - draws}
    rows = float(engine.doubt["table"].sum() / (doubt_level(engine.doubt).sum() or 1.0))
    return {"draws": draws, "rows": (1 - draws) * rows, "form": (1 - draws) * (1 - rows)}


def _is_auto(settings: Settings) -> bool:
    return isinstance(settings.sampler, str) and settings.sampler == "auto"


def _stored(engine: Engine) -> dict[str, np.ndarray] | None:
    """Return some of the stored training rows, which are in a random order."""
    return engine.sample and {name: part[:MOST_STORED] for name, part in engine.sample.items()}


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
    if len(rows) < ENOUGH_FOR_EDGES and (stored := _stored(engine)) is not None:
        pairs += find_missing_edges(stored["codes"], stored["weights"], *graph)
    return list(dict.fromkeys(pairs))[:MOST_EDGES]


def _strange_rows(
    engine: Engine, summary: Summary | None, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the strange rows, and count those in which each feature stands out."""
    n_levels, stored = engine.table.n_levels, _stored(engine)
    if summary is None and stored is not None:
        training = Rows.from_codes(engine.table, stored["codes"])
        summary = summarise_training(engine, training, stored["weights"])
    if summary is None:
        cells = (n_levels > 0) & (rows.codes < 0)
    else:
        cells = outside_range(rows.codes, n_levels, summary)
    strange = np.asarray(cells.any(axis=1))
    if stored is not None and len(rest := np.flatnonzero(~strange)):
        strange[rest], cells[rest] = unusual_combinations(
            rows.codes[rest], n_levels, stored["codes"]
        )
    of_column, features = engine.features.of_column, range(len(engine.features))
    return strange, np.array([cells[:, of_column == k].any(axis=1).sum() for k in features])


def _ordering_effect(
    engine: Engine, settings: Settings, rows: Rows, result: Explanation
) -> np.ndarray:
    """Return the mean absolute values with the ordering, without it, and with it reversed."""
    n_features, ordering = len(engine.features), engine.ordering
    effect = np.full((n_features, 3), np.nan)
    effect[:, 0] = _mean_sizes(result.values, result.std_errors)
    if engine.orders.is_symmetric:
        return effect[:, [0, 0, 0]]
    if (free := _for_any_order(engine, settings)) is None:
        return effect
    if "positions" in ordering:
        reverse = ordering | {"positions": n_features - 1 - ordering["positions"]}
    else:
        reverse = {"before": ordering["before"].T.copy()}
    if free is not engine:
        rows = Rows.read(free.table, rows.native())
    cases = for_outputs(rows, target_columns(free.model, settings.target))
    allowed = DEFAULT_EVALS if settings.max_evals == "auto" else int(settings.max_evals)
    budget = min(allowed, ROUGH_PATHS * n_features)
    for k, state in enumerate([{"before": np.zeros((n_features,) * 2, dtype=bool)}, reverse], 1):
        plan = plan_local(free.game, load_orders(state), "auto", budget, False)
        found = solve(free.game, plan, cases, n_jobs=settings.n_jobs, verbose=settings.verbose)
        effect[:, k] = _mean_sizes(found.values, found.std_errors)
    return effect


def _for_any_order(engine: Engine, settings: Settings) -> Engine | None:
    """Return an engine whose sampler can draw any feature given any others, if there is one.

    A sampler that was trained for one ordering may be poor at the questions that another asks.
    """
    sampler, stored = engine.conditional_game.sampler, _stored(engine)
    tags = get_sampler_tags(sampler)
    if engine.stages or tags.marginal:
        return engine
    if tags.prefixes_only and not (_is_auto(settings) and stored is not None):
        return None
    if stored is None or sampler is settings.sampler:
        return engine
    unordered = replace(
        settings,
        estimator=engine.model.estimator,
        direction="symmetric",
        algorithm="auto",
        random_state=engine.game.seed % 2**32,
    )
    X = Rows.from_codes(engine.table, stored["codes"]).native()
    return learn_engine(unordered, X, sample_weight=stored["weights"]).engine


def _mean_sizes(values: np.ndarray, std_errors: np.ndarray) -> np.ndarray:
    values, std_errors = np.atleast_3d(values), np.atleast_3d(std_errors)
    return mean_absolute(values, std_errors, std_errors)[0].mean(axis=1)
