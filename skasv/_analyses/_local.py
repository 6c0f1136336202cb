"""Each row's values, by sampling or by the surrogate, with their uncertainty."""

import re
from functools import partial
from typing import Any

import numpy as np

from .._fit._cautions import warn_of_unmet_tol
from .._fit._doubt import doubt_level, doubt_variance, is_settled, novelty
from .._fit._engine import Engine
from .._fit._settings import Settings
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._solvers import Solution, Solver, plan_local, solve, unit_for_tol
from .._table import Rows
from ..samplers import BlendedSampler

DEFAULT_UNIT_EVALS = 300  # checked from 16 units on; smaller ones spread their draws less evenly
OWN_SAMPLER = (
    "The uncertainty counts the draws alone. It leaves out the error of your own sampler, which "
    "may be far larger."
)
NO_DOUBT = "This explainer was fitted by an older version. Fit it again to get the uncertainty."
MARGINAL = "The uncertainty counts the draws alone, and takes the background rows as given."
LEARNED = "The uncertainty is an estimate, and takes the ordering and the model as given."


def _stops_by_default(engine: Engine, settings: Settings) -> bool:
    """Without a budget or a bound from the user, "auto" draws only as much as is of use."""
    is_default = settings.max_evals == "auto" and settings.algorithm == "auto"
    return (
        is_default
        and bool(engine.doubt)
        and isinstance(engine.conditional_game.sampler, BlendedSampler)
    )


def plan(engine: Engine, settings: Settings) -> Solver:
    stop_early = DEFAULT_UNIT_EVALS * _stops_by_default(engine, settings)
    if settings.tol is not None:
        stop_early = unit_for_tol(settings.max_evals)
    return plan_local(
        engine.game, engine.orders, settings.algorithm, settings.max_evals, stop_early
    )


def sample_values(engine: Engine, settings: Settings, game: OutputGame, cases: Cases) -> Solution:
    enough = None
    if engine.doubt and _stops_by_default(engine, settings):
        enough = partial(is_settled, engine.doubt)
    running: dict[str, Any] = {"n_jobs": settings.n_jobs, "verbose": settings.verbose}
    found = solve(game, plan(engine, settings), cases, tol=settings.tol, enough=enough, **running)
    warn_of_unmet_tol(found.std_errors, settings.tol)
    return found


def uncertainty_of(engine: Engine, cases: Cases, solution: Solution) -> np.ndarray:
    values, errors = solution.values, solution.std_errors
    if engine.doubt is None:
        return np.full_like(errors, np.nan) if caveat_of(engine) == NO_DOUBT else errors.copy()
    variance = errors**2 + doubt_variance(engine.doubt, values, solution.outputs)
    # Where training showed nothing like a cell, how its credit is shared is a guess.
    strange = novelty(engine, cases.rows.codes)[:, None, None]
    return np.sqrt(variance + strange**2 * (values**2).mean(axis=1, keepdims=True))


def global_uncertainty(engine: Engine, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Add the doubt about the sampler to the standard errors of means over rows.

    A global value grows as the mean square of its feature's local values. This takes all of their
    error to move that square, although much of it cancels between rows, so it errs wide.
    """
    if engine.doubt is None:
        return np.full_like(errors, np.nan) if caveat_of(engine) == NO_DOUBT else errors.copy()
    level, size = doubt_level(engine.doubt).sum(axis=1), engine.doubt["size"].sum(axis=1)
    gain_per_square = np.abs(values).sum() / (size.sum() or 1.0)
    return np.sqrt(errors**2 + gain_per_square**2 * level * (size + level))


def caveat_of(engine: Engine) -> str:
    """Say what the uncertainty leaves out."""
    if engine.doubt is not None:
        return LEARNED
    if engine.game.background_weights is not None:
        return MARGINAL
    return NO_DOUBT if engine.sample is None else OWN_SAMPLER


def caveats_on(engine: Engine, rows: Rows) -> list[str]:
    """Add a caveat for levels that training did not show, which are often slips of the pen."""
    unseen = (rows.codes < 0) & (engine.table.n_levels > 0)
    if not unseen.any() or engine.game.background_weights is not None:
        return [caveat_of(engine)]
    features = np.unique(engine.features.of_column[unseen.any(axis=0)])
    named = ", ".join(repr(engine.features.names[k]) for k in features)
    return [
        caveat_of(engine),
        f"Some rows have a level of {named} that training did not show. The model reads it, but "
        "it tells the sampler nothing about the other features.",
    ]


def _as_typed(ordering: Any) -> str:
    return re.sub(r"(?<=[\[( ])Ellipsis(?=[,\])])", "...", repr(ordering))


def describe(engine: Engine, settings: Settings) -> dict[str, str]:
    """Return the settings that a reader of a result needs."""
    sampler = engine.conditional_game.sampler
    name = type(sampler).__name__
    if isinstance(sampler, BlendedSampler):
        name = ", ".join(f"{member} {share:.0%}" for member, share in sampler.weights_.items())
    shown = {"model": type(engine.model.estimator).__name__, "output": engine.model.method}
    shown |= {"sampler": name, "causal_ordering": _as_typed(settings.causal_ordering)}
    shown["direction"] = settings.direction
    return shown | ({"confounding": repr(settings.confounding)} if engine.stages else {})
