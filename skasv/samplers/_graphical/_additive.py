"""Sums of lines, curves and pairwise surfaces of the parents, each kept only if it earns its place.

Every term has its own ridge penalty, set by maximising the evidence (MacKay, 1992). On linear data
only lines remain. This is a generalised additive model, whose terms end as tables over the cells of
their parents, so that the compiled draws only have to look them up.
"""

from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.optimize import minimize
from scipy.special import softmax

from ._columns import GraphColumn

N_PAIRED = 4  # the strongest parents, whose pairs may interact
N_PAIR_SHAPES = 6  # of each parent in a pair, so that a surface has at most 36
MAX_PAIRED_CELLS = 64  # a surface has an entry for each pair of cells
LEAST_EVIDENCE = 1.5  # in nats, for keeping a term
N_UPDATES = 8  # of the penalties, after which they hardly move


class Term(NamedTuple):
    """One or two parents, and for each its functions, of shape (n_cells, n_shapes)."""

    parents: tuple[int, ...]
    shapes: tuple[np.ndarray, ...]


class Corner(NamedTuple):
    """Two parents, each cut after the value with this number. The effect may jump at the cuts."""

    parents: tuple[int, int]
    cuts: tuple[int, int]

    def sides(self, columns: list[GraphColumn]) -> np.ndarray:
        return np.array([columns[k].index > cut for k, cut in zip(*self, strict=True)])


# The functions of a corner, in each of its quadrants: two steps and their product.
QUADRANTS = np.array([[-1, -1, 1], [-1, 1, -1], [1, -1, -1], [1, 1, 1]]) / 2


class Detail(NamedTuple):
    """An effect for each of a parent's values: of any number ``near`` it, and its very ``own``."""

    near: np.ndarray
    own: np.ndarray


@dataclass(frozen=True)
class Additive:
    """``tables`` gives each term's effects, of shape (n_cells, [n_cells,] n_outputs).

    Those of ``corners`` have shape (4, n_outputs), and those of ``details`` (n_values, n_outputs).
    """

    intercept: np.ndarray
    tables: dict[tuple[int, ...], np.ndarray]
    fitted: np.ndarray  # on the training rows
    freedom: float
    corners: dict[Corner, np.ndarray]
    details: dict[int, Detail] = field(default_factory=dict)

    @property
    def terms(self) -> list[tuple[int, ...]]:
        """The parents of each term."""
        return [*self.tables, *(pair for pair, _ in self.corners), *((k,) for k in self.details)]


def candidate_terms(
    columns: list[GraphColumn], parents: list[int], corners: list[Corner]
) -> list[Term | Corner]:
    """Pairs are those of the strongest parents, and those that were seen to interact."""
    terms: list[Term | Corner] = list(corners)
    brief = {}  # the few shapes with which each parent enters a surface
    for k in parents:
        column = columns[k]
        if column.n_labels:
            brief[k] = column.label_shapes(N_PAIR_SHAPES)
            terms.append(Term((k,), (column.label_shapes(),)))
        if len(column.knots):
            brief[k] = np.hstack([column.label_shapes(2), column.curve_shapes[:, :4]])
            terms += [Term((k,), (column.line_shape,)), Term((k,), (column.curve_shapes,))]
        # Centred, so that a surface leaves its parents' own effects to their own terms.
        brief[k] = brief[k] - column.on_rows(brief[k]).mean(axis=0)
    small = [k for k in parents if columns[k].n_cells <= MAX_PAIRED_CELLS]
    interacting = [set(corner.parents) for corner in corners]
    for a, b in combinations(small, 2):
        if b in small[:N_PAIRED] or {a, b} in interacting:
            terms.append(Term((a, b), (brief[a], brief[b])))
    return terms


class Design:
    """The terms' functions on some of the training rows, centred."""

    def __init__(
        self,
        columns: list[GraphColumn],
        terms: list[Term | Corner],
        rows: np.ndarray,
        weights: np.ndarray,
    ):
        self.terms = terms
        self.weights = weights[rows]
        blocks = [np.zeros((len(self.weights), 0))]
        for term in terms:
            if isinstance(term, Corner):
                blocks.append(QUADRANTS[[2, 1] @ term.sides(columns)][rows])
                continue
            block, *others = (columns[k].on_rows(s)[rows] for k, s in zip(*term, strict=True))
            for other in others:
                block = (block[:, :, None] * other[:, None]).reshape(len(block), -1)
            blocks.append(block)
        self.term_of = np.repeat(np.arange(len(terms)), [block.shape[1] for block in blocks[1:]])
        self.cells = np.hstack(blocks)
        self.centre = self.weights @ self.cells / self.weights.sum()
        self.cells -= self.centre
        scaled = self.cells * np.sqrt(self.weights)[:, None]
        self.gram = scaled.T @ scaled

    def moments(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the targets' means, their products with the cells, and their sums of squares."""
        mean = self.weights @ Y / self.weights.sum()
        weighted = (Y - mean) * self.weights[:, None]
        return mean, self.cells.T @ weighted, self.weights @ (Y - mean) ** 2

    def regress(self, y: np.ndarray, pairs: bool = True) -> Additive:
        """Fit one target, or several as the columns of ``y``."""
        mean, products, squares = self.moments(y.reshape(len(y), -1))
        kept, penalties, _ = self._penalise(products, squares.sum(), pairs)
        inverse = self._inverse(kept, penalties)
        freedom = len(kept) - penalties @ np.diag(inverse)
        return self._additive(kept, inverse @ products[kept], mean, freedom)

    def classify(self, outcome: np.ndarray, n_classes: int) -> Additive:
        """Fit multinomial logits, starting from the penalties of a regression on indicators."""
        Y = (outcome[:, None] == np.arange(n_classes)).astype(float)
        shares, products, _ = self.moments(Y)
        # The indicators sum to one, so they hold the evidence of one target fewer.
        axes = np.linalg.svd(np.sqrt(shares)[None])[2][1:].T / np.sqrt(shares + 1e-12)[:, None]
        squares = self.weights.sum() * (n_classes - 1)
        kept, penalties, noise = self._penalise(products @ axes, squares, pairs=True)
        term_of = self.term_of[kept]
        cells = np.c_[np.ones(len(Y)), self.cells[:, kept]]
        slopes = np.vstack([np.log(shares + 1e-12), np.zeros((len(kept), n_classes))])
        curvature = np.full(len(Y), np.mean(shares * (1 - shares)) + 1e-12)
        penalties = penalties * curvature[0] / noise / 2
        freedom = np.zeros(len(kept))
        for _ in range(2 if len(kept) else 0):  # the second fit has penalties that suit the first
            ridge = np.r_[1e-6, penalties]
            scaled = cells * np.sqrt(self.weights * curvature)[:, None]
            hessian = scaled.T @ scaled + np.diag(ridge)
            slopes = _logits(cells, Y, self.weights, ridge, slopes, hessian)
            chances = softmax(slopes.T @ cells.T, axis=0)
            curvature = (1 - (chances**2).sum(axis=0)) / (n_classes - 1) + 1e-4
            freedom = 1 - penalties * np.diag(np.linalg.inv(hessian))[1:]
            sizes = np.bincount(term_of, (slopes[1:] ** 2).sum(axis=1)) + 1e-9
            penalties = ((n_classes - 1) * np.bincount(term_of, freedom) / sizes)[term_of] + 1e-4
        return self._additive(kept, slopes[1:], slopes[0], (n_classes - 1) * freedom.sum())

    def _penalise(
        self, products: np.ndarray, squares: float, pairs: bool
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the cells of the terms worth keeping, their penalties, and the noise variance."""
        n_rows = self.weights.sum()
        n_targets = products.shape[1]
        allowed = np.array([pairs or len(term.parents) == 1 for term in self.terms], dtype=bool)
        kept = np.flatnonzero(allowed[self.term_of] & (squares > 0) & (n_rows > 3))
        penalty = np.ones(len(self.terms))
        noise = 1.0
        n_updates = 0
        while len(kept):
            term_of = self.term_of[kept]
            inverse = self._inverse(kept, penalty[term_of])
            slopes = inverse @ products[kept]
            freedom = 1 - penalty[term_of] * np.diag(inverse)
            left = max(squares - (slopes * products[kept]).sum(), 1e-10 * squares)
            noise = left / n_targets / (n_rows - 1)
            n_updates += 1
            if n_updates > N_UPDATES:
                terms, gains = _evidence(term_of, inverse, slopes, penalty, noise)
                if gains.min() >= LEAST_EVIDENCE:
                    break
                # Terms that stand in for each other all seem weak, so the weakest go first.
                weak = gains <= max(gains.min(), 0.0)
                kept = kept[~np.isin(term_of, terms[weak])]
            sizes = np.bincount(term_of, (slopes**2).sum(axis=1), len(penalty)) + 1e-300
            used = n_targets * np.bincount(term_of, freedom.clip(1e-9), len(penalty))
            penalty = (noise * used / sizes).clip(1e-7 * n_rows, 1e6 * n_rows)
            kept = kept[penalty[self.term_of[kept]] < 100 * n_rows]
        return kept, penalty[self.term_of[kept]], noise

    def _inverse(self, kept: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """Invert the penalised Gram matrix by its Cholesky factor, at a third of the usual cost."""
        matrix = self.gram[kept][:, kept] + np.diag(penalties)
        if not len(kept):
            return matrix
        root = dtrtri(np.linalg.cholesky(matrix).T)[0]
        return root @ root.T

    def _additive(
        self, kept: np.ndarray, slopes: np.ndarray, mean: np.ndarray, freedom: float
    ) -> Additive:
        tables: dict[tuple[int, ...], np.ndarray] = {}
        corners = {}
        for t in np.unique(self.term_of[kept]):
            term = self.terms[t]
            coefficients = slopes[self.term_of[kept] == t]
            if isinstance(term, Corner):
                corners[term] = QUADRANTS @ coefficients
                continue
            parents, shapes = term
            coefficients = coefficients.reshape(*(shape.shape[1] for shape in shapes), -1)
            table = np.tensordot(shapes[0], coefficients, axes=1)
            table = shapes[1] @ table if len(shapes) == 2 else table
            tables[parents] = tables.get(parents, 0) + table
        fitted = mean + self.cells[:, kept] @ slopes
        return Additive(mean - self.centre[kept] @ slopes, tables, fitted, float(freedom), corners)


def _evidence(
    term_of: np.ndarray, inverse: np.ndarray, slopes: np.ndarray, penalty: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms, and each one's log Bayes factor, by the Savage-Dickey ratio."""
    terms, starts, sizes = np.unique(term_of, return_index=True, return_counts=True)
    gains = np.empty(len(terms))
    for size in set(sizes.tolist()):
        places = starts[sizes == size, None] + np.arange(size)
        covariance = inverse[places[:, :, None], places[:, None]]
        distance = (slopes[places] * np.linalg.solve(covariance, slopes[places])).sum(axis=(1, 2))
        volume = np.linalg.slogdet(covariance)[1] + size * np.log(penalty[terms[sizes == size]])
        gains[sizes == size] = (distance / noise + slopes.shape[1] * volume) / 2
    return terms, gains


def _logits(
    cells: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    ridge: np.ndarray,
    start: np.ndarray,
    hessian: np.ndarray,
) -> np.ndarray:
    """Minimise the penalised log loss, in coordinates in which it is nearly round."""
    whiten = np.linalg.inv(np.linalg.cholesky(hessian)).T
    by_class = 1 / np.sqrt((weights @ Y + 1) / weights.sum() * Y.shape[1])
    cells_t = np.ascontiguousarray(cells.T, dtype=np.float32)
    outcomes = Y.argmax(axis=1), np.arange(len(Y))
    observed = cells.T @ (Y * weights[:, None])

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = start + whiten @ step.reshape(start.shape) * by_class
        # In place and in single precision, since most of a fit's time is spent here.
        logs = slopes.T.astype(np.float32) @ cells_t
        logs -= logs.max(axis=0)
        of_outcome = logs[outcomes]
        odds = np.exp(logs, out=logs)
        total = odds.sum(axis=0)
        odds *= (weights / total).astype(np.float32)
        gradient = cells_t @ odds.T - observed + ridge[:, None] * slopes
        value = ridge @ (slopes**2).sum(axis=1) / 2 - weights @ (of_outcome - np.log(total))
        return value, (whiten.T @ gradient * by_class).ravel()

    options = {"maxiter": 20, "ftol": 1e-5}
    step = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options).x
    return start + whiten @ step.reshape(start.shape) * by_class
