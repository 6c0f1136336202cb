"""The global ASV of the sensitive features, corrected for the errors of the sampler.

If the sampler's v(S) is off by d(x_S), the accuracy A(S) of Eq. 31 is off by E[d P(y | x_S)]. The
real rows show d without bias, as f - v(S). Adding the mean of that residual times a cross-fitted
regression of y on x_S leaves only the product of the errors of the sampler and the regression.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._games._goals import for_outputs
from ..._games._output import OutputGame
from ..._games._protocol import Cases
from ..._solvers._coalitions import coalition_values
from ..._statistics._basis import (
    ROWS_PER_TERM,
    Column,
    curve_terms,
    design,
    level_terms,
    standardised,
)
from ..._statistics._regression import Partition, Regression
from ..._utils._noise import balanced_uniforms, derive
from ...ordering._orders import Orders
from ._disparity import widening

# The correction is small and changes little with the order, so a few orders are enough.
N_ORDERS = 8
CORRECTION_EVALS, MAX_DRAWS = 2**18, 32
MAX_OTHER_TERMS = 64  # each coalition has a regression of its own, so they must stay quick


def steps_of(orders: Orders, chosen: list[int], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return coalitions, and weights on their worths that give the sum of the chosen ASVs.

    The weights have one row if they are exact, and otherwise one for each sampled order.
    """
    lattice = orders.lattice(2 * N_ORDERS * len(chosen))
    if lattice is not None:
        own = np.isin(lattice.feature, chosen)
        weights = np.zeros((1, len(lattice.coalitions)))
        np.add.at(weights[0], lattice.target[own], lattice.weight[own])
        np.add.at(weights[0], lattice.source[own], -lattice.weight[own])
        used = np.abs(weights[0]) > 1e-12
        return lattice.coalitions[used], weights[:, used]
    keys = derive(np.array([seed], dtype=np.uint64), np.arange(N_ORDERS))
    positions = orders.draw(balanced_uniforms(keys[:1], N_ORDERS, orders.n_features)[0], keys)
    sizes = np.hstack([positions[:, chosen] + 1, positions[:, chosen]])
    known = positions[:, None, :] < sizes[:, :, None]
    coalitions, place = np.unique(known.reshape(-1, orders.n_features), axis=0, return_inverse=True)
    weights = np.zeros((N_ORDERS, len(coalitions)))
    signs = np.repeat([1, -1], len(chosen))
    np.add.at(weights, (np.arange(N_ORDERS)[:, None], place.reshape(sizes.shape)), signs)
    return coalitions, weights


class Regressions:
    """Regressions on the known columns: in full on ``named`` ones, and roughly on the rest.

    Of the rest, only the lines and flags that are most correlated with an output are kept.
    """

    def __init__(
        self, columns: Sequence[Column], named: np.ndarray, outputs: np.ndarray, groups: Partition
    ):
        self.columns, self.named, self.groups = columns, named, groups
        worth = np.median([column.worth for column in columns])
        most, outputs = min(MAX_OTHER_TERMS, int(worth / ROWS_PER_TERM)), standardised(outputs)
        self.terms, self.column_of_term = np.empty((len(outputs), 0)), np.array([], dtype=int)
        sizes = np.array([])
        for k in np.flatnonzero(~named).tolist():
            cells = columns[k].cells
            own = level_terms(cells, most) if columns[k].is_categorical else curve_terms(cells, 0)
            sizes = np.r_[sizes, np.abs(standardised(own).T @ outputs).max(axis=1)]
            kept = np.argsort(-sizes, kind="stable")[:most]
            self.terms, sizes = np.hstack([self.terms, own])[:, kept], sizes[kept]
            self.column_of_term = np.r_[self.column_of_term, np.full(own.shape[1], k)][kept]

    def on(self, known: np.ndarray) -> Regression:
        own = [self.columns[k] for k in np.flatnonzero(known & self.named).tolist()]
        strata, terms = design(own, len(self.terms))
        rough = self.terms[:, known[self.column_of_term]]
        return Regression(strata, np.hstack([terms, rough]), self.groups)


class Estimate(NamedTuple):
    """A value, its standard error, and that error with what a correction may have left."""

    value: float
    std_error: float
    uncertainty: float


def corrected_asv(
    game: OutputGame,
    cases: Cases,
    outputs: np.ndarray,
    values: np.ndarray,
    steps: tuple[np.ndarray, np.ndarray],
    regressions: Regressions,
    n_jobs: int | None,
) -> Estimate:
    """Return the ASV and its errors, from the rows' uncorrected values.

    ``cases`` are those of the global game, and ``outputs`` all that the model gives for them.
    """
    assert cases.outputs is not None and cases.truth is not None
    coalitions, weights = steps
    columns = np.arange(outputs.shape[1]) if game.model.is_classifier else cases.outputs[0]
    full, n_rows = outputs[:, columns], len(cases)
    n_draws = int(np.clip(CORRECTION_EVALS // (n_rows * len(coalitions)), 2, MAX_DRAWS))
    drawn = coalition_values(
        game, for_outputs(cases.rows, columns).salted(), coalitions, n_draws, n_jobs
    )
    corrections, influence = np.empty(len(coalitions)), values.copy()
    for k, (known, worth) in enumerate(zip(coalitions, drawn, strict=True)):
        # The slope of the measure between v(S) and f: of accuracy, or of minus the squared error.
        if game.model.is_classifier:
            slope = (cases.outputs == columns).astype(float)
        else:
            slope = 2 * cases.truth - full - worth
        regression, missed = regressions.on(known[game.feature_of_column]), full - worth
        expected = regression.left_out_fits(slope)
        own = (expected * missed).sum(axis=1)
        # Each row's label also moves the estimate, through the regression for the other rows.
        through_fit = ((slope - expected) * regression.left_out_fits(missed)).sum(axis=1)
        corrections[k] = own.mean()
        influence += weights[:, k].mean() * (own + through_fit)

    by_order = weights @ corrections
    from_orders = by_order.var(ddof=1) / len(by_order) if len(by_order) > 1 else 0.0
    groups = regressions.groups
    squares = groups.sums((influence - influence.mean()) / n_rows) ** 2
    from_rows = squares.sum() * len(groups) / (len(groups) - 1)
    # The regression is not exact either, so half as much as it removed may be left.
    variance = from_rows * widening(squares) ** 2 + from_orders + (by_order.mean() / 2) ** 2
    value, std_error = values.mean() + by_order.mean(), np.sqrt(from_rows + from_orders)
    return Estimate(float(value), float(std_error), float(np.sqrt(variance)))
