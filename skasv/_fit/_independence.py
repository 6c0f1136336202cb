"""Conditional independence tests for numeric and categorical columns.

``_missing_edges`` uses them to check a causal graph: given its parents, a column (the *effect*)
should not depend on any other that is not its descendant (a possible *cause*).

Several functions of each column are regressed on the given columns. Under independence, the
product of two such residuals has mean zero, even when it is weighted by a given column. This is the
generalised covariance measure (Shah and Peters, 2020), with weights (Scheidegger et al., 2022).
It errs only where both regressions are wrong in the same way.

A ``Covariate``'s ``scores`` are no test statistics. They stand for its cells in a regression: the
normal quantiles of a numeric column's ranks, or standardised indicators of a categorical one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from .._statistics._basis import Covariate, products, varying
from .._statistics._clustered import Partition, cluster_squares
from .._statistics._regression import NO_FREEDOM, Adjustment

DEGREE = 4  # of the polynomials of a numeric column's rank: enough for a bend or a wave
MOST_WEIGHTS = 8  # bounds the number of tests for one pair of columns
# No regression is perfect, and with enough rows its flaws would pass for dependence. So this much
# covariance, between functions of variance one, is not counted.
SLACK = 0.01


class Evidence(NamedTuple):
    """A z-score against independence, and the functions and the weight that gave it."""

    z: float
    functions: np.ndarray  # of the effect and of the cause, with shape (n_rows, 2)
    weight: np.ndarray  # of each row, in the mean product of residuals


def functions_of(column: Covariate) -> np.ndarray:
    """Return a column's standardised basis functions, of shape (n_rows, n_functions).

    They are indicators of its levels, or else its normal scores, Legendre polynomials of its rank
    and an indicator of missing cells.
    """
    if column.is_categorical:
        return column.scores
    # Degree 0 is constant, and the normal scores stand in for degree 1.
    curves = legvander(2 * column.ranks - 1, min(DEGREE, column.n_values - 1))[:, 2:]
    is_missing = ~np.isfinite(column.cells)
    return np.hstack([column.scores, varying(np.column_stack([curves, is_missing]))])


class IndependenceTest:
    """Tests of independence given some columns, whose regression is factorised only once.

    Rows of one of the ``row_groups``, such as a patient's visits, may be correlated. The variances
    are cluster-robust.
    """

    def __init__(self, given: Sequence[Covariate], row_groups: Partition):
        self._adjustment = Adjustment(given, row_groups, seed=0)

    def test(self, effect: Covariate, causes: Sequence[np.ndarray]) -> list[Evidence]:
        """Return the strongest evidence that the effect depends on each cause.

        Each cause is given as its ``functions_of``. Its z-score is the largest over all pairs of
        functions, with no correction for their number.
        """
        functions, weights = self._effect_functions(effect)
        residuals = self._adjustment.residuals(functions) * weights
        evidence = []
        for cause in causes:
            z = self._z_scores(residuals, self._adjustment.residuals(cause))
            of_effect, of_cause = np.unravel_index(z.argmax(), z.shape)
            pair = np.column_stack([functions[:, of_effect], cause[:, of_cause]])
            evidence.append(Evidence(float(z.max()), pair, weights[:, of_effect]))
        return evidence

    def confirm(self, evidence: Evidence) -> float:
        """Test again with boosted trees in the regressions, and return the smaller z-score.

        The trees remove jumps and interactions in the given columns that could pass for dependence.
        """
        residuals = self._adjustment.refined_residuals(evidence.functions)
        z = self._z_scores(residuals[:, :1] * evidence.weight[:, None], residuals[:, 1:])
        return min(evidence.z, z.item())

    def rough_scores(self, effect: Covariate, functions: np.ndarray) -> np.ndarray:
        """Return a screening score for each column of ``functions``; the larger, the more suspect.

        It is cheap and no z-score, since only the effect is regressed on the given columns.
        """
        effect_functions, weights = self._effect_functions(effect)
        residuals = self._adjustment.residuals(effect_functions) * weights
        residuals /= np.linalg.norm(residuals, axis=0) + 1e-6  # a residual may be all zero
        return np.abs(functions.T @ residuals).max(axis=1)

    def _effect_functions(self, effect: Covariate) -> tuple[np.ndarray, np.ndarray]:
        """Return the functions of the effect to test, and their row weights, in equal shapes.

        Its basis functions show a shift, and its absolute residual shows a change of variance.
        Weighting by a given column shows a cause that interacts with that column.
        """
        unweighted = functions_of(effect)
        if not effect.is_categorical:
            # The absolute residual is not standardised, so that SLACK applies on the same scale.
            unweighted = np.hstack([unweighted, np.abs(self._adjustment.residuals(effect.scores))])
        given = [covariate.scores for covariate in self._adjustment.covariates]
        no_columns = unweighted[:, :0]  # hstack needs an array even if nothing is given
        factors = np.hstack([no_columns, *given])[:, :MOST_WEIGHTS]
        factors = factors.clip(-2, 2)  # standard deviations, so that outliers cannot decide a test
        # After the unweighted functions comes each of the effect's scores with each factor.
        functions = [unweighted, np.repeat(effect.scores, factors.shape[1], axis=1)]
        weights = [np.ones(unweighted.shape), np.tile(factors, effect.scores.shape[1])]
        return np.hstack(functions), np.hstack(weights)

    def _z_scores(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return an absolute z-score for the mean product of each pair of columns of residuals.

        The shapes are (n_rows, n_left) and (n_rows, n_right), and the result's (n_left, n_right).
        """
        n_rows = len(left)
        totals = left.T @ right
        # Residuals understate the noise by a factor of one less the leverage, as in HC2 errors.
        # ``freedom`` is that factor for each row, kept above zero.
        freedom = self._adjustment.freedom.clip(NO_FREEDOM)
        variance = (left**2 / freedom[:, None]).T @ right**2
        if len(row_groups := self._adjustment.row_groups) < n_rows:  # some rows share a group
            influence = products(left, right) - totals.ravel() / n_rows
            clustered = cluster_squares(influence, row_groups).sum(axis=0) / freedom.mean()
            variance = np.maximum(variance, clustered.reshape(totals.shape))
        # Two rare levels that share no row would show almost no variance. So add that of one
        # pseudo-row, in which both residuals are at their largest.
        variance += np.outer((left**2).max(axis=0), (right**2).max(axis=0))
        return (np.abs(totals) - SLACK * n_rows).clip(0) / np.sqrt(variance + 1e-12)
