"""The global ASV of the sensitive features, corrected for the errors of the sampler.

If the sampler's v(S) is off by d(x_S), the accuracy A(S) of Eq. 31 is off by E[d P(y | x_S)]. The
real rows show d without bias, as f - v(S). Adding the mean of that residual times a cross-fitted
regression of y on x_S leaves only the product of the errors of the sampler and the regression.
"""

from typing import NamedTuple

import numpy as np

from ..._fit._settings import Settings
from ..._games._goals import for_outputs, global_goal
from ..._games._output import OutputGame
from ..._games._protocol import Cases
from ..._solvers import solve_coalitions
from ..._solvers._global import rough_values
from ..._statistics._basis import ROWS_PER_TERM, design, screened_terms, standardised
from ..._statistics._clustered import cluster_squares, satterthwaite, student_factor
from ..._statistics._regression import Regression
from ..._table import Rows
from ..._utils._noise import balanced_uniforms, derive
from ...ordering._orders import Orders
from ._inputs import AuditedTable

N_ORDERS = 8  # the correction is small and changes little with the order, so a few are enough
CORRECTION_EVALS = 2**18  # half of what the uncorrected values take
MAX_DRAWS = 32  # of one row's v(S), whose noise is then small beside the row's own residual
MAX_OTHER_TERMS = 64  # each coalition has a regression of its own, so they must stay quick


class GlobalASV(NamedTuple):
    """``uncertainty`` is the standard error, with the bias that the correction may have left."""

    value: float
    std_error: float
    uncertainty: float
    measure: str


def global_asv(
    settings: Settings,
    table: AuditedTable,
    game: OutputGame,
    orders: Orders,
    rows: Rows,
    outputs: np.ndarray,
) -> GlobalASV:
    """Return how much the sensitive features help to predict the labels.

    ``rows`` are in the game's own codes, and ``outputs`` are all that the model gives for them.
    """
    loss = None if game.model.is_classifier else "squared_error"
    goal, cases, measure = global_goal(game, rows, table.labels, loss, settings.target)
    values = rough_values(goal, orders, cases, settings.n_jobs, settings.verbose).values
    values = values[:, table.sensitive, 0].sum(axis=1)

    coalitions, weights = coalition_weights(orders, table.sensitive, game.seed)
    corrections, influences = _corrections(table, game, cases, outputs, coalitions, settings.n_jobs)
    by_order = weights @ corrections
    correction = by_order.mean()

    influence = values + weights.mean(axis=0) @ influences
    squares = cluster_squares((influence - influence.mean()) / len(rows), table.row_groups)
    from_rows = squares.sum()
    from_orders = by_order.var(ddof=1) / len(by_order) if len(by_order) > 1 else 0.0
    widened = from_rows * student_factor(satterthwaite(squares)) ** 2
    bias = correction / 2  # the regression is not exact either, so half as much may be left
    return GlobalASV(
        value=float(values.mean() + correction),
        std_error=float(np.sqrt(from_rows + from_orders)),
        uncertainty=float(np.sqrt(widened + from_orders + bias**2)),
        measure=measure,
    )


def coalition_weights(
    orders: Orders, features: list[int], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return coalitions, and the weights on their values that sum to some features' ASVs.

    The weights have one row if they are exact, and otherwise one for each sampled order.
    """
    lattice = orders.lattice(2 * N_ORDERS * len(features))
    if lattice is not None:
        steps = np.isin(lattice.feature, features)
        weights = np.zeros((1, len(lattice.coalitions)))
        np.add.at(weights[0], lattice.target[steps], lattice.weight[steps])
        np.add.at(weights[0], lattice.source[steps], -lattice.weight[steps])
        used = np.abs(weights[0]) > 1e-12
        return lattice.coalitions[used], weights[:, used]

    keys = derive(np.array([seed], dtype=np.uint64), np.arange(N_ORDERS))
    positions = orders.draw(balanced_uniforms(keys[:1], N_ORDERS, orders.n_features)[0], keys)
    # A feature adds the value of the prefix that ends with it, less that of the one before.
    sizes = np.hstack([positions[:, features] + 1, positions[:, features]])
    signs = np.repeat([1, -1], len(features))
    known = positions[:, None, :] < sizes[:, :, None]
    coalitions, place = np.unique(known.reshape(-1, orders.n_features), axis=0, return_inverse=True)
    weights = np.zeros((N_ORDERS, len(coalitions)))
    np.add.at(weights, (np.arange(N_ORDERS)[:, None], place.reshape(sizes.shape)), signs)
    return coalitions, weights


def _corrections(
    table: AuditedTable,
    game: OutputGame,
    cases: Cases,
    outputs: np.ndarray,
    coalitions: np.ndarray,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the correction to each coalition's A(S), and each row's influence on it."""
    assert cases.outputs is not None and cases.truth is not None
    regressions = _Regressions(table, outputs)
    scored = np.arange(outputs.shape[1]) if game.model.is_classifier else cases.outputs[0]
    outputs = outputs[:, scored]
    n_draws = int(np.clip(CORRECTION_EVALS // (len(cases) * len(coalitions)), 2, MAX_DRAWS))
    every_output = for_outputs(cases.rows, scored).salted()
    coalition_values = solve_coalitions(game, every_output, coalitions, n_draws, n_jobs)

    corrections = np.empty(len(coalitions))
    influences = np.empty((len(coalitions), len(cases)))
    for k, coalition_value in enumerate(coalition_values):
        # The slope of the measure between v(S) and f: of accuracy, or of minus the squared error.
        if game.model.is_classifier:
            slope = (cases.outputs == scored).astype(float)
        else:
            slope = 2 * cases.truth - outputs - coalition_value
        regression = regressions.on(coalitions[k, table.features.of_column])
        expected_slope = regression.left_out_fits(slope)
        residuals = outputs - coalition_value
        direct = (expected_slope * residuals).sum(axis=1)
        # Each row's label also moves the estimate, through the regression for the other rows.
        through_fit = ((slope - expected_slope) * regression.left_out_fits(residuals)).sum(axis=1)
        corrections[k] = direct.mean()
        influences[k] = direct + through_fit
    return corrections, influences


class _Regressions:
    """Regressions on known columns: in full on resolving and sensitive ones, roughly on the rest.

    Of the rest, only the lines and flags that are most correlated with an output are kept.
    """

    def __init__(self, table: AuditedTable, outputs: np.ndarray):
        self._table = table
        self._is_named = table.columns_of(table.resolving + table.sensitive)
        others = np.flatnonzero(~self._is_named)
        n_effective = np.median([covariate.n_effective for covariate in table.covariates])
        outputs = standardised(outputs)
        self._terms, place = screened_terms(
            table.rows.codes[:, others],
            table.rows.table.n_levels[others],
            strength=lambda terms: np.abs(standardised(terms).T @ outputs).max(axis=1),
            most=min(MAX_OTHER_TERMS, int(n_effective / ROWS_PER_TERM)),
        )
        self._column_of_term = others[place]

    def on(self, known_columns: np.ndarray) -> Regression:
        named = np.flatnonzero(known_columns & self._is_named).tolist()
        strata, terms = design([self._table.covariates[k] for k in named], len(self._terms))
        rough = self._terms[:, known_columns[self._column_of_term]]
        return Regression(strata, np.hstack([terms, rough]), self._table.row_groups)
