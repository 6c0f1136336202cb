"""The global ASV of the sensitive features, corrected for the errors of the sampler.

If the sampler's v(S) is off by d(x_S), the accuracy A(S) of Eq. 31 is off by E[d P(y | x_S)]. The
real rows show d without bias, as f - v(S). Adding the mean of that residual times a cross-fitted
regression of y on x_S leaves only the product of the errors of the sampler and the regression.
"""

import numpy as np

from .._games._goals import for_outputs
from .._games._output import OutputGame
from .._games._protocol import Cases
from .._solvers._coalitions import coalition_values
from .._utils._noise import balanced_uniforms, derive
from ..ordering._orders import Orders
from ._adjust import Regression, stratify
from ._basis import ROWS_PER_TERM, closeness, curve_terms, level_terms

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
    """Regressions on the known columns: in full on ``named`` ones, and roughly on the rest."""

    def __init__(self, codes: np.ndarray, n_levels: np.ndarray, named: np.ndarray, f: np.ndarray):
        self.codes, self.n_levels, self.named = codes, n_levels, named
        most = min(MAX_OTHER_TERMS, len(codes) // ROWS_PER_TERM)
        self.terms, self.column_of_term = np.empty((len(codes), 0)), np.array([], dtype=int)
        sizes = np.array([])
        for k in np.flatnonzero(~named):
            own = level_terms(codes[:, k], most) if n_levels[k] else curve_terms(codes[:, k], 0)
            sizes = np.r_[sizes, closeness(own, f)]
            kept = np.argsort(-sizes, kind="stable")[:most]
            self.terms, sizes = np.hstack([self.terms, own])[:, kept], sizes[kept]
            self.column_of_term = np.r_[self.column_of_term, np.full(own.shape[1], k)][kept]

    def on(self, known: np.ndarray) -> Regression:
        own = known & self.named
        strata, terms = stratify(self.codes[:, own], self.n_levels[own])
        return Regression(strata, np.hstack([terms, self.terms[:, known[self.column_of_term]]]))


def corrected_asv(
    game: OutputGame,
    cases: Cases,
    outputs: np.ndarray,
    values: np.ndarray,
    steps: tuple[np.ndarray, np.ndarray],
    regressions: Regressions,
    n_jobs: int | None,
) -> tuple[float, float, float]:
    """Return the ASV, its standard error and its uncertainty, from the rows' uncorrected values.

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
    std_error = np.sqrt(influence.var(ddof=1) / n_rows + from_orders)
    # The regression is not exact either, so half as much as it removed may be left.
    uncertainty = np.hypot(std_error, by_order.mean() / 2)
    return float(values.mean() + by_order.mean()), float(std_error), float(uncertainty)
