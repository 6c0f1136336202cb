"""Tests of whether two columns of any kind depend on each other, given some others.

Several functions of each column are regressed on the given columns. Under independence, the
product of two such residuals has mean zero, even when it is weighted by a given column. This is the
generalised covariance measure (Shah and Peters, 2020), with weights (Scheidegger et al., 2022).
It errs only where both regressions are wrong in the same way.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from .._statistics._basis import Covariate, products, varying
from .._statistics._clustered import Partition, cluster_squares
from .._statistics._regression import NO_FREEDOM, Adjustment

DEGREE = 4  # a number is tested through polynomials of its rank, enough for a bend or a wave
MOST_WEIGHTS = 8  # bounds the number of tests for one pair of columns
# No regression is perfect, and with enough rows its flaws would pass for dependence. So this much
# covariance, between functions of variance one, is not counted.
SLACK = 0.01


class Evidence(NamedTuple):
    """A z-score against independence, and the functions and the weight that gave it."""

    z: float
    functions: np.ndarray  # of the effect and of the cause, with shape (n_rows, 2)
    weight: np.ndarray


def functions_of(column: Covariate) -> np.ndarray:
    """Return the standardised functions through which a column is tested."""
    if column.is_categorical:
        return column.scores
    curves = legvander(2 * column.ranks - 1, min(DEGREE, column.n_values - 1))[:, 2:]
    is_missing = ~np.isfinite(column.cells)
    return np.hstack([column.scores, varying(np.column_stack([curves, is_missing]))])


class IndependenceTest:
    """Tests of independence given some columns. A row group is one piece of evidence."""

    def __init__(self, given: Sequence[Covariate], row_groups: Partition):
        self._adjustment = Adjustment(given, row_groups, seed=0)

    def test(self, effect: Covariate, causes: Sequence[np.ndarray]) -> list[Evidence]:
        """Return the strongest sign of dependence on each cause, given as its functions."""
        functions, weights = self._probes(effect)
        residuals = self._adjustment.residuals(functions) * weights
        evidence = []
        for cause in causes:
            z = self._z_scores(residuals, self._adjustment.residuals(cause))
            of_effect, of_cause = np.unravel_index(z.argmax(), z.shape)
            pair = np.column_stack([functions[:, of_effect], cause[:, of_cause]])
            evidence.append(Evidence(float(z.max()), pair, weights[:, of_effect]))
        return evidence

    def confirm(self, evidence: Evidence) -> float:
        """Score again, after trees have removed the steps and interactions that they can find."""
        residuals = self._adjustment.refined_residuals(evidence.functions)
        z = self._z_scores(residuals[:, :1] * evidence.weight[:, None], residuals[:, 1:])
        return min(evidence.z, z.item())

    def rough_scores(self, effect: Covariate, functions: np.ndarray) -> np.ndarray:
        """Rank many functions of possible causes at once, with no regression of their own."""
        probes, weights = self._probes(effect)
        residuals = self._adjustment.residuals(probes) * weights
        residuals /= np.linalg.norm(residuals, axis=0) + 1e-6
        return np.abs(functions.T @ residuals).max(axis=1)

    def _probes(self, effect: Covariate) -> tuple[np.ndarray, np.ndarray]:
        """Return functions of a column that a further cause would move, and a weight for each.

        Its own functions show a shift, the size of its residual shows a change of variance, and
        weights show a cause that acts through a product with a given column.
        """
        plain = functions_of(effect)
        if not effect.is_categorical:
            # The size is left on the column's scale, so that SLACK applies to it.
            plain = np.hstack([plain, np.abs(self._adjustment.residuals(effect.scores))])
        given = [covariate.scores for covariate in self._adjustment.covariates]
        factors = np.hstack([plain[:, :0], *given])[:, :MOST_WEIGHTS]
        factors = factors.clip(-2, 2)  # so that no few rows decide a test
        functions = [plain, np.repeat(effect.scores, factors.shape[1], axis=1)]
        weights = [np.ones(plain.shape), np.tile(factors, effect.scores.shape[1])]
        return np.hstack(functions), np.hstack(weights)

    def _z_scores(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return a z-score for the mean product of each pair of residuals."""
        n_rows = len(left)
        totals = left.T @ right
        freedom = self._adjustment.freedom.clip(NO_FREEDOM)
        variance = (left**2 / freedom[:, None]).T @ right**2
        if len(row_groups := self._adjustment.row_groups) < n_rows:
            influence = products(left, right) - totals.ravel() / n_rows
            clustered = cluster_squares(influence, row_groups).sum(axis=0) / freedom.mean()
            variance = np.maximum(variance, clustered.reshape(totals.shape))
        # Two rare levels that never met show no variance, so count one meeting of the extremes.
        variance += np.outer((left**2).max(axis=0), (right**2).max(axis=0))
        return (np.abs(totals) - SLACK * n_rows).clip(0) / np.sqrt(variance + 1e-12)
