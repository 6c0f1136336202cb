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

from .._statistics._basis import Column, design, products, varying
from .._statistics._regression import NO_FREEDOM, Partition, Regression

DEGREE = 4  # a number is tested through polynomials of its rank, enough for a bend or a wave
MOST_WEIGHTS = 8  # bounds the number of tests for one pair of columns
N_TREES = 40  # each row is then out of the bag of about 15
# No regression is perfect, and with enough rows its flaws would pass for dependence. So this much
# covariance, between functions of variance one, is not counted.
SLACK = 0.01


class Evidence(NamedTuple):
    """A z-score against independence, and the functions and the weight that gave it."""

    z: float
    functions: np.ndarray  # (n_rows, 2)
    weight: np.ndarray


def functions_of(column: Column) -> np.ndarray:
    """Return the standardised functions through which a column is tested."""
    if column.is_categorical:
        return column.main
    curves = legvander(2 * column.ranks - 1, min(DEGREE, column.n_values - 1))[:, 2:]
    return np.hstack([column.main, varying(np.column_stack([curves, ~np.isfinite(column.cells)]))])


class Given:
    """Tests of independence given some columns. A group of rows is one piece of evidence."""

    def __init__(self, given: Sequence[Column], groups: Partition):
        self.given, self.groups = given, groups
        self.regression = Regression(*design(given, len(groups.labels)), groups)

    def probes(self, effect: Column) -> tuple[np.ndarray, np.ndarray]:
        """Return functions of a column that a further cause would move, and a weight for each.

        Its own functions show a shift, the size of its residual shows a change of variance, and
        weights show a cause that acts through a product with a given column.
        """
        own = functions_of(effect)
        if not effect.is_categorical:
            left = self.regression.residuals(effect.main)  # on its scale, so that SLACK applies
            own = np.hstack([own, np.abs(left)])
        slopes = np.hstack([own[:, :0], *(column.main for column in self.given)])[:, :MOST_WEIGHTS]
        weighted = np.repeat(effect.main, slopes.shape[1], axis=1)
        weights = [np.ones(own.shape), np.tile(slopes.clip(-2, 2), effect.main.shape[1])]
        return np.hstack([own, weighted]), np.hstack(weights)

    def test(self, effect: Column, causes: Sequence[np.ndarray]) -> list[Evidence]:
        """Return the strongest sign of dependence on each cause, given as its functions."""
        functions, weights = self.probes(effect)
        left, found = self.regression.residuals(functions) * weights, []
        for cause in causes:
            z = self._scores(left, self.regression.residuals(cause))
            a, b = np.unravel_index(z.argmax(), z.shape)
            pair = np.column_stack([functions[:, a], cause[:, b]])
            found.append(Evidence(float(z[a, b]), pair, weights[:, a]))
        return found

    def confirm(self, evidence: Evidence, effect: Column, cause: Column) -> float:
        """Score again, after a forest has removed the steps and interactions that it can find."""
        regression = self.regression
        if regression.is_group_by:
            return evidence.z
        from sklearn.ensemble import RandomForestRegressor

        # Trees follow slanted boundaries badly, so they also get the regression's predictions.
        inputs = [column.main if column.is_categorical else column.ranks for column in self.given]
        inputs.append(regression.left_out_fits(np.hstack([effect.main, cause.main])))
        forest = RandomForestRegressor(
            N_TREES, min_samples_leaf=3, max_features=0.7, oob_score=True, random_state=0
        ).fit(np.column_stack(inputs), evidence.functions)
        left = evidence.functions - forest.oob_prediction_
        plain = regression.residuals(evidence.functions)
        # Out-of-bag errors are compared with what the plain regression would make on new rows.
        better = (left**2).sum(axis=0) * regression.freedom.mean() ** 2 < (plain**2).sum(axis=0)
        best = np.where(better, left, plain)
        z = self._scores(best[:, :1] * evidence.weight[:, None], best[:, 1:]).item()
        return min(evidence.z, z)

    def _scores(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return a z-score for the mean product of each pair of residuals."""
        n_rows, totals = len(left), left.T @ right
        freedom = self.regression.freedom.clip(NO_FREEDOM)
        variance = (left**2 / freedom[:, None]).T @ right**2
        if len(self.groups) < n_rows:
            sums = self.groups.sums(products(left, right) - totals.ravel() / n_rows)
            by_group = (sums**2).sum(axis=0).reshape(totals.shape) / freedom.mean()
            variance = np.maximum(variance, by_group)
        # Two rare levels that never met show no variance, so count one meeting of the extremes.
        variance += np.outer((left**2).max(axis=0), (right**2).max(axis=0))
        return (np.abs(totals) - SLACK * n_rows).clip(0) / np.sqrt(variance + 1e-12)
