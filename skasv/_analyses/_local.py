"""Solve for each row's values, add up their uncertainty, and word what a result says of both.

The uncertainty joins the noise of the draws, which the solver measures, to the error of the sampler
itself, which ``fit`` has measured (``_fit/_variance.py``).
"""

import re
from functools import partial
from typing import Any

import numpy as np

from .._fit._cautions import warn_of_unmet_tol
from .._fit._engine import Engine
from .._fit._rule_variance import rule_variance
from .._fit._settings import Settings
from .._fit._variance import is_settled, scant_evidence_variance, variance_of
from .._games._protocol import Cases, Game
from .._results import name_sampler, versions_of
from .._solvers import Solution, Solver, plan_local, solve, unit_for_tol
from .._solvers._solve import Enough
from .._statistics._range import UNUSUAL, distance_outside, unseen_cells
from .._table import Rows
from .._trees._exact import name_obstacle
from ..samplers._rules import list_rules
from ..samplers._tags import get_sampler_tags
from ._fixed import caveats_on_fixed_features

DEFAULT_UNIT_EVALS = 300  # checked from 16 units on; smaller ones spread their draws less evenly
ROUNDING = 1e-9  # of a row's largest value
NOT_REFITTED = (
    "The uncertainty counts the draws alone. It leaves out the error of the sampler, which could "
    "not be fitted again to halves of the rows, and which may be far larger."
)
UNKNOWN = "The uncertainty of this explainer was never measured. Fit it again to get it."
MARGINAL = "The values take the background rows as given."
ESTIMATED = "The uncertainty is itself an estimate, and takes the ordering as given."


def stopping_rule(engine: Engine, settings: Settings) -> tuple[int, Enough | None]:
    """Return the solver's ``stop_early``, and what is accurate enough if ``tol`` does not say.

    Without a budget or a bound from the user, a row gets only as many draws as are of use.
    """
    if settings.tol is not None:
        return unit_for_tol(settings.max_evals), None
    is_default = settings.max_evals == "auto" and settings.algorithm == "auto"
    if is_default and engine.variance and caveat_of(engine) == ESTIMATED:
        return DEFAULT_UNIT_EVALS, partial(is_settled, engine.variance)
    return 0, None


def plan(engine: Engine, settings: Settings, game: Game | None = None) -> Solver:
    """Return the solver for ``game``, which is by default the engine's own."""
    stop_early, _ = stopping_rule(engine, settings)
    return plan_local(
        game or engine.game, engine.orders, settings.algorithm, settings.max_evals, stop_early
    )


def is_exact(engine: Engine, settings: Settings) -> bool:
    """Tell whether nothing is left to chance, as on a small marginal background."""
    return plan(engine, settings).design.is_exact


def why_not_exact(engine: Engine, settings: Settings) -> str:
    """Say what keeps marginal values from being computed in full."""
    shortcut = engine.game.current_shortcut
    if settings.algorithm == "permutation":
        cause = "algorithm='permutation' follows random orders"
    elif shortcut is None:
        cause = "the model is called, as model_path_reason_ explains"
    elif not shortcut.is_raw:
        cause = "this response is not a sum of leaves or terms, as a single raw score is"
    else:
        background = get_sampler_tags(engine.game.sampler).background
        assert background is not None
        cause = name_obstacle(shortcut, background, engine.features.of_column, engine.orders)
    return f"The values are not exact, since {cause}."


def sample_values(engine: Engine, settings: Settings, game: Game, cases: Cases) -> Solution:
    solver = plan(engine, settings, game)
    _, enough = stopping_rule(engine, settings)
    solution = solve(
        game,
        solver,
        cases,
        tol=settings.tol,
        enough=enough,
        n_jobs=settings.n_jobs,
        verbose=settings.verbose,
    )
    warn_of_unmet_tol(solution.std_errors, settings.tol)
    return solution


def uncertainty_of(engine: Engine, cases: Cases, solution: Solution) -> np.ndarray:
    """Return each value's standard error, as an estimate of the true one."""
    if (variance := engine.variance) is None:
        return solution.std_errors.copy()
    values = solution.values
    codes = cases.rows.codes
    summary = engine.summary
    of_column = engine.features.of_column
    before = engine.orders.before
    of_sampler = variance_of(variance, values, solution.outputs)
    of_sampler += scant_evidence_variance(
        variance, summary["range"], codes, of_column, before, values, solution.outputs
    )
    of_sampler[_is_zero_by_rule(engine, values)] = 0
    of_rules = rule_variance(engine.sampler, summary["n_rows"], codes, of_column, values, before)
    return np.sqrt(solution.std_errors**2 + of_sampler + of_rules)


def global_uncertainty(engine: Engine, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Add the model variance to the standard errors of means over rows.

    A global value grows as the mean square of its feature's local values. This takes all of their
    error to move that square, although much of it cancels between rows, so it errs wide.
    """
    if (variance := engine.variance) is None:
        return errors.copy()
    level = (variance["rows"] + variance["bias"]).sum(axis=1)
    level[_is_zero_by_rule(engine, values[None, :, None])[0, :, 0]] = 0
    size = variance["size"].sum(axis=1)
    gain_per_square = np.abs(values).sum() / (size.sum() or 1.0)
    return np.sqrt(errors**2 + gain_per_square**2 * level * (size + level))


def _is_zero_by_rule(engine: Engine, values: np.ndarray) -> np.ndarray:
    """Mark the values, of shape (n_rows, n_features, n_targets), that a rule has made zero.

    They owe nothing to the sampler's fit. Other zeros may: it can have dropped a weak dependence.
    """
    has_rule = np.zeros(len(engine.features), dtype=bool)
    has_rule[engine.features.of_column[[rule.column for rule in list_rules(engine.sampler)]]] = True
    # To set a feature that causes nothing, and informs no peer, moves no other feature.
    for stage in engine.stages or []:
        features = np.unique(engine.features.of_column[stage["columns"]])
        is_cause = any(later["causes"][stage["columns"]].any() for later in engine.stages or [])
        has_rule[features] |= not is_cause and (stage["confounded"] or len(features) == 1)
    sizes = np.abs(values)
    return has_rule[:, None] & (sizes <= ROUNDING * sizes.max(axis=1, keepdims=True))


def caveat_of(engine: Engine) -> str:
    """Say what the uncertainty leaves out."""
    if engine.variance is None:
        return MARGINAL if engine.is_marginal else NOT_REFITTED
    return UNKNOWN if np.isnan(engine.variance["rows"]).any() else ESTIMATED


def caveats_on(engine: Engine, rows: Rows) -> list[str]:
    """Add a caveat that names the features with cells unlike any in training."""
    caveats = [caveat_of(engine)]
    seen = engine.summary["range"]
    if engine.is_marginal:
        return caveats

    def named(cells: np.ndarray) -> str:
        features = np.unique(engine.features.of_column[cells.any(axis=0)])
        return ", ".join(repr(engine.features.names[k]) for k in features)

    if (unseen := unseen_cells(seen, rows.codes)).any():
        caveats.append(
            f"Some rows have an empty cell or a level of {named(unseen)} that training did not "
            "show. The model reads it, but it tells the sampler nothing about the other features."
        )
    if (outside := distance_outside(seen, rows.codes) > UNUSUAL).any():
        caveats.append(
            f"Some rows lie outside the training range of {named(outside)}. The data cannot tell "
            "what follows from that, so the values that it affects have wide intervals."
        )
    return caveats + caveats_on_fixed_features(engine, rows)


def as_typed(ordering: Any) -> str:
    return re.sub(r"(?<=[\[( ])Ellipsis(?=[,\])])", "...", repr(ordering))


def describe(engine: Engine, settings: Settings) -> dict[str, str]:
    """Return the settings that a reader of a result needs."""
    name = name_sampler(engine.sampler)
    shown = {"model": type(engine.model.estimator).__name__, "output": engine.model.method}
    shown |= {"sampler": name, "causal_ordering": as_typed(settings.causal_ordering)}
    shown["values"] = "exact" if engine.is_marginal and is_exact(engine, settings) else "sampled"
    if engine.model.n_outputs > 1 and not engine.model.names_classes:
        shown["targets"] = "outputs"
    shown |= {"direction": settings.direction, "versions": versions_of(engine.model.estimator)}
    return shown | ({"confounding": repr(settings.confounding)} if engine.stages else {})
