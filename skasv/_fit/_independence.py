"""Tests of whether two columns of any kind depend on each other, given some others.

Several functions of each column are regressed on the given columns. Under independence, the
product of two such residuals has mean zero, even when it is weighted by a given column. This is the
generalised covariance measure (Shah and Peters, 2020), with weights (Scheidegger et al., 2022).
It errs only where both regressions are wrong in the same way.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import rankdata

MOST_LEVELS = 12  # a category is tested through indicators of its commonest levels
DEGREE = 4  # and a number through polynomials of its rank, enough for a bend or a wave
# A broken line follows each given number. They share the first count of knots, with at least the
# second for each.
KNOTS, FEWEST_KNOTS = 48, 12
ROWS_PER_TERM = 4  # a regression with more terms would leave too little residual to test
MOST_TERMS = 300  # bounds the time of one regression
MOST_WEIGHTS = 8
N_TREES = 40
# No regression is perfect, and with enough rows its flaws would pass for dependence. So this much
# covariance, between functions of variance one, is not counted.
SLACK = 0.01


class Evidence(NamedTuple):
    """A z-score against independence, and the functions and the weight that gave it."""

    z: float
    functions: np.ndarray  # (n_rows, 2)
    weight: np.ndarray


class Variable:
    """The functions of one column that are tested, and those that are regressed on."""

    def __init__(self, column: np.ndarray, categorical: bool):
        self.column, self.categorical = column, categorical
        _, self.value, self.counts = np.unique(column, return_inverse=True, return_counts=True)
        self.present = np.isfinite(column)
        self.ranks = np.full(len(column), 0.5)
        self.ranks[self.present] = rankdata(column[self.present]) / (self.present.sum() + 1)

    @cached_property
    def main(self) -> np.ndarray:
        """Indicators of a category's levels, or a number's normal scores."""
        if not self.categorical:
            return standardise(ndtri(self.ranks)[:, None])
        common = np.argsort(-self.counts, kind="stable")
        return standardise(self.value[:, None] == common[: 1 if len(common) == 2 else MOST_LEVELS])

    @cached_property
    def tested(self) -> np.ndarray:
        if self.categorical:
            return self.main
        curves = legvander(2 * self.ranks - 1, min(DEGREE, len(self.counts) - 1))[:, 2:]
        return np.column_stack([self.main, standardise(np.column_stack([curves, ~self.present]))])

    def linear_terms(self) -> np.ndarray:
        if self.categorical or not self.present.any():
            return self.main
        scaled = np.where(self.present, self.column, 0) / (
            abs(self.column[self.present]).max() or 1
        )
        return np.column_stack([self.main, standardise(np.column_stack([scaled, ~self.present]))])

    def curved_terms(self, n_knots: int) -> np.ndarray:
        if self.categorical:
            return standardise(self.value[:, None] == np.argsort(-self.counts)[:MOST_TERMS])
        scores = ndtri(self.ranks)
        # Halfway between even spacing, which starves the middle, and quantiles, the tails.
        even = np.linspace(0, 1, n_knots + 2)[1:-1]
        knots = (np.quantile(scores, even) + scores.min() + even * np.ptp(scores)) / 2
        return standardise((scores[:, None] - knots).clip(0))


def standardise(columns: np.ndarray) -> np.ndarray:
    """Give each column mean 0 and variance 1, and drop the constant ones."""
    columns = columns[:, (columns != columns[0]).any(axis=0)].astype(float)
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def _membership(group: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))))


class Given:
    """Regression on some columns, and tests of independence given them.

    Rows with the same number in ``units`` count as one piece of evidence.
    """

    def __init__(self, given: Sequence[Variable], units: np.ndarray):
        self.given, self.units = [v for v in given if len(v.counts) > 1], _membership(units)
        n_rows = len(units)
        # Columns with few values cut the rows into cells, whose means are removed exactly.
        self.cell, others = np.zeros(n_rows, dtype=int), []
        for v in sorted(self.given, key=lambda v: len(v.counts) * (-1 if v.categorical else 1)):
            finer = np.unique(self.cell * n_rows + v.value, return_inverse=True)[1]
            if finer.max() < n_rows / ROWS_PER_TERM or (v.categorical and not self.cell.any()):
                self.cell = finer
            else:
                others.append(v)
        self.cells, self.sizes = _membership(self.cell), np.bincount(self.cell)
        self.is_exact, self.basis = not others, np.empty((n_rows, 0))
        if others:
            n_knots = max(FEWEST_KNOTS, min(KNOTS // len(others), n_rows // (4 * ROWS_PER_TERM)))
            terms = [v.linear_terms() for v in others] + [v.curved_terms(n_knots) for v in others]
            pairs = (pair for pair in combinations(self.given, 2) if set(pair) & set(others))
            terms += [_products(a.main, b.main) for a, b in islice(pairs, MOST_TERMS)]
            needed = sum(part.shape[1] for part in terms[: len(others)])
            room = max(needed, min(MOST_TERMS, n_rows // ROWS_PER_TERM))
            design = self.residuals(np.column_stack(terms)[:, :room])
            spread, axes = np.linalg.eigh(design.T @ design)
            kept = spread > 1e-9 * n_rows
            self.basis = design @ (axes[:, kept] / np.sqrt(spread[kept]))
        # A row pulls the fit toward itself, and keeps only this share of its variance.
        self.freedom = (1 - 1 / self.sizes[self.cell] - (self.basis**2).sum(axis=1)).clip(0.05)

    def residuals(self, functions: np.ndarray) -> np.ndarray:
        centred = functions - (self.cells @ functions / self.sizes[:, None])[self.cell]
        return centred - self.basis @ (self.basis.T @ centred)

    def probes(self, effect: Variable) -> tuple[np.ndarray, np.ndarray]:
        """Return functions of a column that a further cause would move, and a weight for each.

        Its own functions show a shift, the size of its residual shows a change of variance, and
        weights show a cause that acts through a product with a given column.
        """
        own = effect.tested
        if not effect.categorical:
            left = self.residuals(effect.main)  # on the column's scale, so that SLACK applies
            own = np.column_stack([own, np.abs(left)])
        slopes = np.column_stack([own[:, :0], *(v.main for v in self.given)])[:, :MOST_WEIGHTS]
        weighted = np.repeat(effect.main, slopes.shape[1], axis=1)
        weights = [np.ones(own.shape), np.tile(slopes.clip(-2, 2), effect.main.shape[1])]
        return np.column_stack([own, weighted]), np.column_stack(weights)

    def test(self, effect: Variable, causes: Sequence[Variable]) -> list[Evidence]:
        """Return the strongest sign of dependence on each of the causes."""
        functions, weights = self.probes(effect)
        left, found = self.residuals(functions) * weights, []
        for cause in causes:
            z = self._scores(left, self.residuals(cause.tested))
            a, b = np.unravel_index(z.argmax(), z.shape)
            pair = np.column_stack([functions[:, a], cause.tested[:, b]])
            found.append(Evidence(float(z[a, b]), pair, weights[:, a]))
        return found

    def confirm(self, evidence: Evidence, effect: Variable, cause: Variable) -> float:
        """Score again, after a forest has removed the steps and interactions that it can find."""
        if self.is_exact:
            return evidence.z
        from sklearn.ensemble import RandomForestRegressor

        # Trees follow slanted boundaries badly, so they also get the leave-one-out predictions.
        both = np.column_stack([effect.main, cause.main])
        inputs = [v.main if v.categorical else v.ranks for v in self.given]
        inputs.append(both - self.residuals(both) / self.freedom[:, None])
        plain = self.residuals(evidence.functions)
        best = plain.copy()
        for targets in (evidence.functions, plain):
            scale = targets.std(axis=0) + 1e-12
            forest = RandomForestRegressor(
                N_TREES, min_samples_leaf=3, max_features=0.7, oob_score=True, random_state=0
            ).fit(np.column_stack(inputs), targets / scale)
            left = targets - forest.oob_prediction_ * scale
            # Out-of-bag errors are compared with what the plain regression would make on new rows.
            better = (left**2).sum(axis=0) < (best**2).sum(axis=0) / self.freedom.mean() ** 2
            best[:, better] = left[:, better]
        return min(
            evidence.z, self._scores(best[:, :1] * evidence.weight[:, None], best[:, 1:]).item()
        )

    def _scores(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return a z-score for the mean product of each pair of residuals."""
        n_rows, totals = len(left), left.T @ right
        variance = (left**2 / self.freedom[:, None]).T @ right**2
        if self.units.shape[0] < n_rows:
            centred = _products(left, right) - totals.ravel() / n_rows
            by_unit = ((self.units @ centred) ** 2).sum(axis=0) / self.freedom.mean()
            variance = np.maximum(variance, by_unit.reshape(totals.shape))
        # Two rare levels that never met show no variance, so count one meeting of the extremes.
        variance += np.outer((left**2).max(axis=0), (right**2).max(axis=0))
        return (np.abs(totals) - SLACK * n_rows).clip(0) / np.sqrt(variance + 1e-12)


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)
