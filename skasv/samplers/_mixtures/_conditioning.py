"""Exact conditionals of a mixture of Gaussians with a table of categories per component.

A mixture is a dict of ``log_weights`` (K,), ``means`` (K, d), ``covariances`` (K, d, d) and
``tables``, a list with one (K, n_levels) array of probabilities per category.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._base import inverse_cdf
from .._encoding._latent import Latent

Mixture = dict[str, Any]
MAX_CELLS = 2**22


class Conditioned:
    """A mixture given growing sets of known cells.

    With the scores sorted by when they become known, one Cholesky factor serves every step: the
    known scores fix the leading standard normal terms, and noise supplies the rest.
    """

    def __init__(self, mixture: Mixture, latent: Latent, n_steps: int):
        self.mixture = mixture
        n_rows, n_scores = latent.scores.shape
        steps = np.arange(n_steps)[:, None]
        self.n_known = (latent.score_steps[:, None] <= steps).sum(axis=2)
        self.order = _order(latent, n_steps)
        _, first, self.factor_of = np.unique(
            _tags(self.order), return_index=True, return_inverse=True
        )
        orders = self.order[first]
        covariances = mixture["covariances"][:, orders[:, :, None], orders[:, None, :]]
        self.factors = np.linalg.cholesky(covariances.swapaxes(0, 1))  # (orders, K, d, d)
        self.means = mixture["means"][:, orders].swapaxes(0, 1)

        terms = (
            np.take_along_axis(latent.scores, self.order, axis=1)[:, None]
            - self.means[self.factor_of]
        )
        n_used = int(self.n_known.max())
        log_density = np.zeros((n_rows, n_used + 1, len(mixture["means"])))
        log_scales = np.log(np.diagonal(self.factors, axis1=2, axis2=3))
        for j in range(n_used):
            line = self.factors[self.factor_of, :, j, : j + 1]
            terms[..., j] -= np.einsum("nkd,nkd->nk", line[..., :j], terms[..., :j])
            terms[..., j] /= line[..., j]
            log_density[:, j + 1] = (
                log_density[:, j] - terms[..., j] ** 2 / 2 - log_scales[self.factor_of, :, j]
            )
        self.terms, self.n_scores = terms, n_scores

        # (n_rows, n_steps, K): the log-probability of each component and the known cells.
        self.log_joint = (
            log_density[np.arange(n_rows)[:, None], self.n_known] + mixture["log_weights"]
        )
        if mixture["tables"]:
            pairs = zip(mixture["tables"], latent.categories.T, strict=True)
            logs = np.stack([np.log(table.T)[levels] for table, levels in pairs], axis=1)
            self.log_joint += (latent.category_steps[:, None] <= steps).astype(float) @ logs

    def draw(self, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_rows, n_steps, n_components = self.log_joint.shape
        posterior = np.exp(self.log_joint - self.log_joint.max(axis=2, keepdims=True))
        component = inverse_cdf(
            posterior.cumsum(axis=2).reshape(-1, n_components),
            np.arange(n_rows * n_steps).reshape(n_rows, n_steps, 1),
            noise[:, None, :, 0],
        )
        categories = np.empty((len(self.mixture["tables"]), *component.shape), dtype=np.intp)
        for k, table in enumerate(self.mixture["tables"]):
            uniform = noise[:, None, :, 1 + self.n_scores + k]
            categories[k] = inverse_cdf(table.cumsum(axis=1), component, uniform)
        return self._draw_scores(component, noise[..., 1 : 1 + self.n_scores]), categories

    def _draw_scores(self, component: np.ndarray, noise: np.ndarray) -> np.ndarray:
        n_rows, n_components, size = self.terms.shape
        if not size:
            return np.empty((0, *component.shape))
        row = np.arange(n_rows)[:, None, None]
        fresh = ndtri(np.take_along_axis(noise, self.order[:, None], axis=2))[:, None]
        is_known = np.arange(size) < self.n_known[:, :, None, None]
        fixed = self.terms.reshape(-1, size).take(row * n_components + component, axis=0)
        terms = np.where(is_known, fixed, fresh).reshape(-1, size)
        which = (self.factor_of[row] * n_components + component).ravel()
        in_order = _multiply(self.factors.reshape(-1, size, size), which, terms)
        in_order += self.means.reshape(-1, size).take(which, axis=0)
        # Undo each row's sorting, and put the variables first.
        by_row = in_order.reshape(n_rows, -1, size)
        scores = by_row[np.arange(n_rows), :, np.argsort(self.order, axis=1).T]
        return scores.reshape(size, *component.shape)


def _order(latent: Latent, n_steps: int) -> np.ndarray:
    return np.argsort(latent.score_steps.clip(max=n_steps), axis=1, kind="stable")


def _tags(orders: np.ndarray) -> np.ndarray:
    """Hash each order to one integer, which is far quicker to sort than whole rows."""
    return orders @ np.random.default_rng(0).integers(2**62, size=orders.shape[1])


def _multiply(matrices: np.ndarray, which: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply each vector by its own matrix."""
    if len(vectors) * vectors.shape[1] ** 2 < 4000 * len(matrices) or vectors.shape[1] <= 6:
        return np.einsum("nij,nj->ni", matrices.take(which, axis=0), vectors)
    result, by_matrix = np.empty_like(vectors), np.argsort(which, kind="stable")
    for rows in np.split(by_matrix, np.flatnonzero(np.diff(which[by_matrix])) + 1):
        result[rows] = vectors[rows] @ matrices[which[rows[0]]].T
    return result


def condition(
    mixture: Mixture, latent: Latent, n_steps: int
) -> Iterator[tuple[np.ndarray, Conditioned]]:
    """Condition on the rows in pieces whose factors fit in memory; yield their row numbers too."""
    n_components, n_scores = mixture["means"].shape
    factor = np.unique(_tags(_order(latent, n_steps)), return_inverse=True)[1]
    piece = factor // max(1, MAX_CELLS // max(1, n_components * n_scores**2))
    most_rows = max(1, MAX_CELLS // (n_components * (n_scores + n_steps + len(mixture["tables"]))))
    for k in range(piece.max() + 1):
        members = np.flatnonzero(piece == k)
        for rows in np.array_split(members, -(-len(members) // most_rows)):
            yield rows, Conditioned(mixture, Latent(*(part[rows] for part in latent)), n_steps)
