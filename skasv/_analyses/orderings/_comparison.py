"""Explain the same rows under several orderings, and say how sure each difference is.

The error of a difference is less than that of its two ends, for two reasons. All orderings get the
same random draws, whose noise then cancels (``_paired.py``). And the sampler errs alike in the
steps that two orderings both take.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from ..._fit._engine import Engine
from ..._fit._settings import Settings
from ..._games._protocol import Cases
from ..._learned import LearnedState
from ..._results import OrderingComparison
from ..._solvers import Solution
from ..._statistics._means import mean_and_error
from ..._table import Rows
from .. import _local
from .._global import explain_global_by_row
from .._labelled import Labeller
from .._limits import check_result_size
from .._source import Source
from ._paired import Paired, solve_paired
from ._reordered import disagreement, reordered, same_causes

MAX_ORDERINGS = 16  # every pair keeps its errors, so memory grows as the square of this


def compare_orderings(
    engine: Engine,
    settings: Settings,
    cases: Cases,
    X: Any,
    orderings: Mapping[Hashable, Any],
    learned: LearnedState | None,
) -> OrderingComparison:
    """Explain ``cases``, whose rows were read from ``X``, under each of the named orderings."""
    engines = _reordered_engines(engine, settings, orderings)
    row_cells = len(engines) ** 2 // 2 * len(engine.features) * cases.n_targets
    check_result_size(len(cases), row_cells, f"Comparing {len(engines)} orderings")
    # All orderings play one learned game, so that a step which they share is the same in each.
    source = Source.choose(learned, engine, settings, cases, reach="any")
    paired = Paired(*source.by_game(cases, partial(solve_paired, engines, settings)))

    explanations = {}
    shared_variances = []
    for k, (name, ordering) in enumerate(orderings.items()):
        rival = engines[k]
        solution = Solution(
            paired.values[:, k], paired.std_errors[:, k], paired.empty, paired.full, paired.outputs
        )
        label = Labeller(rival, replace(settings, causal_ordering=ordering), cases.rows, X)
        solution, uncertainty = source.with_errors(rival, cases, solution)
        caveats = _local.caveats_on(rival, cases.rows)
        explanations[name] = label(solution, uncertainty, source.shown, caveats)
        shared_variances.append(label.shaped(uncertainty**2 - paired.std_errors[:, k] ** 2))
    noise = label.shaped(paired.of_differences)
    by_sampler = _sampler_variance(engines, shared_variances, feature_axis=1)
    return OrderingComparison(
        explanations=explanations,
        paired_std_errors=noise,
        paired_uncertainty=np.sqrt(noise**2 + np.stack(by_sampler, axis=1)),
    )


def compare_global_orderings(
    engine: Engine,
    settings: Settings,
    rows: Rows,
    y: Any,
    orderings: Mapping[Hashable, Any],
    learned: LearnedState | None,
) -> OrderingComparison:
    """Compare the global values of the named orderings, on the same rows and the same draws.

    The error of a difference comes from the spread of the rows' own differences.
    """
    engines = _reordered_engines(engine, settings, orderings)
    explanations = {}
    by_row = []
    for rival, (name, ordering) in zip(engines, orderings.items(), strict=True):
        its_settings = replace(settings, causal_ordering=ordering)
        explanations[name], values = explain_global_by_row(
            rival, learned, its_settings, rows, y, reach="any"
        )
        by_row.append(values)
    weights = np.ones(len(rows))
    noise = np.array([mean_and_error(a - b, weights)[1] for a, b in combinations(by_row, 2)])
    shared_variances = [e.uncertainty**2 - e.std_errors**2 for e in explanations.values()]
    by_sampler = _sampler_variance(engines, shared_variances, feature_axis=0)
    return OrderingComparison(
        explanations=explanations,
        paired_std_errors=noise,
        paired_uncertainty=np.sqrt(noise**2 + np.array(by_sampler)),
    )


def _sampler_variance(
    engines: Sequence[Engine], variances: Sequence[np.ndarray], feature_axis: int
) -> list[np.ndarray]:
    """Return the variance that the sampler and the learning give each pair's difference.

    The two ends' variances add up, but only as far as a feature changes places between them.
    """
    of_pairs = []
    for (one, of_one), (other, of_other) in combinations(zip(engines, variances, strict=True), 2):
        moved = disagreement(one.orders, other.orders).max(axis=1)
        moved = np.where(same_causes(one, other), moved, 1)
        both = np.moveaxis((of_one + of_other).clip(0), feature_axis, -1)
        of_pairs.append(np.moveaxis(moved * both, -1, feature_axis))
    return of_pairs


def _reordered_engines(engine: Engine, settings: Settings, orderings: Any) -> list[Engine]:
    """Check the request, and return an engine for each ordering."""
    if not isinstance(orderings, Mapping) or not 2 <= len(orderings) <= MAX_ORDERINGS:
        got = len(orderings) if isinstance(orderings, Mapping) else f"a {type(orderings).__name__}"
        raise ValueError(
            f"orderings must be a dict that names 2 to {MAX_ORDERINGS} orderings, such as "
            f"{{'age first': ['age', ...], 'none': None}}; got {got}. explain_bounds covers every "
            "order that an ordering allows."
        )
    if len(set(map(str, orderings))) < len(orderings):
        raise ValueError(f"The names of the orderings must differ as text; got {list(orderings)}.")
    if settings.direction == "symmetric" and not engine.stages:
        raise ValueError(
            "direction='symmetric' ignores every ordering, so all would give the same values. Fit "
            "with direction='distal', and name None as one of the orderings."
        )
    engines = []
    for name, ordering in orderings.items():
        try:
            engines.append(reordered(engine, settings, ordering))
        except ValueError as error:
            raise ValueError(f"In the ordering {name!r}: {error}") from None
    return engines
