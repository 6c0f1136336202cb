"""Several orderings on the same rows and the same noise, so that their differences are precise."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..._fit._engine import Engine
from ..._fit._settings import Settings
from ..._games._protocol import Cases
from ..._results import OrderingComparison
from ..._solvers import Solution
from .. import _local
from .._labelled import Labeller
from ._paired import solve_together
from ._reordered import disagreement, reordered, same_causes

MAX_ORDERINGS = 16  # every pair keeps its errors, so memory grows as the square of this
MAX_CELLS = 2**27  # a gigabyte for each kind of error


def compare_orderings(
    engine: Engine, settings: Settings, cases: Cases, X: Any, orderings: Mapping[Hashable, Any]
) -> OrderingComparison:
    """Explain ``cases``, whose rows were read from ``X``, under each of the named orderings."""
    _check_request(orderings, cases, len(engine.features))
    if settings.direction == "symmetric" and not engine.stages:
        raise ValueError(
            "direction='symmetric' ignores every ordering, so all would give the same values. Fit "
            "with direction='distal', and name None as one of the orderings."
        )
    engines = [_candidate(engine, settings, *named) for named in orderings.items()]
    found, paired_noise = _solve(engines, settings, cases)

    explanations, by_sampler = {}, []
    for (name, ordering), own, solution in zip(orderings.items(), engines, found, strict=True):
        uncertainty = _local.uncertainty_of(own, cases, solution)
        by_sampler.append((uncertainty**2 - solution.std_errors**2).clip(0))
        label = Labeller(own, replace(settings, causal_ordering=ordering), cases.rows, X)
        how = {"values": "sampled" if solution.std_errors.any() else "exact"}
        explanations[name] = label(solution, uncertainty, how, _local.caveats_on(own, cases.rows))

    uncertainties = []
    for (a, b), noise in zip(combinations(range(len(engines)), 2), paired_noise, strict=True):
        # The sampler errs alike in the steps that both orderings take, and that error cancels.
        apart = disagreement(engines[a].orders, engines[b].orders).max(axis=1, keepdims=True)
        apart = np.where(same_causes(engines[a], engines[b]), apart, 1)
        uncertainties.append(np.sqrt(noise**2 + apart * (by_sampler[a] + by_sampler[b])))
    return OrderingComparison(
        explanations=explanations,
        paired_std_errors=label.shaped(np.stack(paired_noise, axis=1)),
        paired_uncertainty=label.shaped(np.stack(uncertainties, axis=1)),
    )


def _check_request(orderings: Any, cases: Cases, n_features: int) -> None:
    if not isinstance(orderings, Mapping) or not 2 <= len(orderings) <= MAX_ORDERINGS:
        got = len(orderings) if isinstance(orderings, Mapping) else f"a {type(orderings).__name__}"
        raise ValueError(
            f"orderings must be a dict that names 2 to {MAX_ORDERINGS} orderings, such as "
            f"{{'age first': ['age', ...], 'none': None}}; got {got}. explain_bounds covers every "
            "order that an ordering allows."
        )
    if len(set(map(str, orderings))) < len(orderings):
        raise ValueError(f"The names of the orderings must differ as text; got {list(orderings)}.")
    n_cells = len(orderings) ** 2 // 2 * n_features
    n_cells *= 1 if cases.outputs is None else cases.outputs.shape[1]
    if len(cases) * n_cells > MAX_CELLS:
        raise ValueError(
            f"Comparing {len(orderings)} orderings on {len(cases):,} rows would take several "
            f"gigabytes. Pass at most {MAX_CELLS // n_cells:,} rows in a call."
        )


def _candidate(engine: Engine, settings: Settings, name: Hashable, ordering: Any) -> Engine:
    try:
        return reordered(engine, settings, ordering)
    except ValueError as error:
        raise ValueError(f"In the ordering {name!r}: {error}") from None


def _solve(
    engines: Sequence[Engine], settings: Settings, cases: Cases
) -> tuple[list[Solution], list[np.ndarray]]:
    """Return each ordering's solution, and the standard errors of each pair's difference."""
    found, paired = {}, {}
    for k, engine in enumerate(engines):
        if _local.plan(engine, settings).design.is_exact:
            found[k] = _local.sample_values(engine, settings, engine.game, cases)
    if sampled := [k for k in range(len(engines)) if k not in found]:
        solutions, errors = solve_together([engines[k] for k in sampled], settings, cases)
        found |= dict(zip(sampled, solutions, strict=True))
        paired = dict(zip(combinations(sampled, 2), errors, strict=True))
    return [found[k] for k in range(len(engines))], [
        paired.get((a, b), found[a].std_errors + found[b].std_errors)  # of which one is zero
        for a, b in combinations(range(len(engines)), 2)
    ]
