"""Compiled draws from a mixture, given growing sets of known cells.

With the scores sorted by when they become known, one Cholesky factor serves every step: the known
scores fix the leading standard normal terms, and noise supplies the rest.
"""

import numpy as np
from scipy.special import ndtri

from ..._utils._compiled import count_below, inlined, kernel
from .._encoding._latent import Latent
from ._conditioning import Mixture, tables_of_known_cells

LEAST_ODDS = 1e-150  # a component that seems impossible can still be revived by later cells


def draw_mixture(
    mixture: Mixture, latent: Latent, n_steps: int, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return scores and categories, each of shape (n_variables, n_rows, n_steps, n_draws)."""
    n_components, n_scores = mixture["means"].shape
    tables = mixture["tables"]
    nothing = [np.zeros((n_components, 0))]
    scores = np.empty((n_scores, len(noise), n_steps, noise.shape[1]))
    categories = np.empty((len(tables), *scores.shape[1:]), dtype=np.intp)
    steps = latent.score_steps.clip(max=n_steps)
    order = np.argsort(steps, axis=1, kind="stable")
    # Fresh copies have one layout and can be written, so numba compiles for them only once.
    means = np.array(mixture["means"], order="C")
    gaussians = np.exp(mixture["log_weights"]), means, np.array(mixture["covariances"], order="C")
    levels = (
        np.cumsum([0, *(table.shape[1] for table in tables)]),
        np.hstack(nothing + tables_of_known_cells(mixture)).T.copy(),
        np.hstack(nothing + [table.cumsum(axis=1) for table in tables]).flatten(),
    )
    known = latent.scores, steps, order, latent.categories, latent.category_steps
    normal = np.ascontiguousarray(ndtri(noise[..., 1 : 1 + n_scores]))
    # A kernel cannot allocate, so it is handed the arrays that it works in.
    factors = np.zeros((n_components, n_scores, n_scores))
    by_step = np.zeros(n_steps, np.intp), np.zeros(n_steps * n_components)
    conditioned = np.zeros_like(means), *by_step, *np.zeros((2, n_components))
    scratch = factors, conditioned, *np.zeros((2, n_scores)), np.zeros(len(tables), np.intp)
    # Rows with the same order come in turn, and share their factors.
    turns = np.argsort(order @ np.sqrt(np.arange(n_scores) + np.pi))
    noises = np.array(noise, order="C"), normal
    _draw(gaussians, levels, known, turns, noises, (scores, categories), scratch)
    return scores, categories


@kernel
def _factorise(covariances: np.ndarray, order: np.ndarray, factors: np.ndarray) -> None:
    for c in range(len(covariances)):
        for i in range(len(order)):
            for j in range(i + 1):
                left = covariances[c, order[i], order[j]]
                for m in range(j):
                    left -= factors[c, i, m] * factors[c, j, m]
                factors[c, i, j] = np.sqrt(max(left, 1e-300)) if i == j else left / factors[c, j, j]


@kernel
def _condition(
    gaussians: tuple, levels: tuple, known: tuple, row: int, factors: np.ndarray, out: tuple
) -> None:
    """Write the known scores' terms, their number at each step, and each step's running odds."""
    prior, means, _ = gaussians
    starts, chances, _ = levels
    scores, steps, order, categories, category_steps = known
    terms, n_known, running, odds, logs = out
    n_components = len(prior)
    j = 0
    for c in range(np.uint64(n_components)):
        odds[c] = prior[c]
    for step in range(len(n_known)):
        while j < order.shape[1] and steps[row, order[row, j]] <= step:
            least = np.inf
            for c in range(np.uint64(n_components)):
                left = scores[row, order[row, j]] - means[c, order[row, j]]
                for m in range(j):
                    left -= factors[c, j, m] * terms[c, m]
                terms[c, j] = left / factors[c, j, j]
                logs[c] = terms[c, j] ** 2 / 2
                least = min(least, logs[c])
            total = 0.0
            for c in range(np.uint64(n_components)):
                odds[c] *= max(np.exp(least - logs[c]), LEAST_ODDS) / factors[c, j, j]
                total += odds[c]
            _rescale(odds, total)
            j += 1
        for k in range(categories.shape[1]):
            if category_steps[row, k] == step:
                total = 0.0
                level = np.uint64(starts[k] + categories[row, k])
                for c in range(np.uint64(n_components)):
                    odds[c] *= chances[level, c]
                    total += odds[c]
                _rescale(odds, total)
        n_known[step] = j
        total = 0.0
        for c in range(np.uint64(n_components)):
            total += odds[c]
            running[np.uint64(step * n_components) + c] = total


@inlined
def _rescale(odds: np.ndarray, total: float) -> None:
    factor = 1 / total
    for c in range(np.uint64(len(odds))):
        odds[c] = max(odds[c] * factor, LEAST_ODDS)


@kernel
def _draw(
    gaussians: tuple,
    levels: tuple,
    known: tuple,
    turns: np.ndarray,
    noises: tuple,
    result: tuple,
    scratch: tuple,
) -> None:
    _, means, covariances = gaussians
    starts, _, cumulative = levels
    _, _, order, _, category_steps = known
    noise, normal = noises
    scores, categories = result
    factors, out, x, standard, drawn = scratch
    terms, n_known, running, _, _ = out
    n_components, size = means.shape
    _, _, n_steps, n_draws = scores.shape
    n_levels = starts[-1]
    for turn in range(len(turns)):
        row = turns[turn]
        reordered = turn == 0
        for j in range(size):
            reordered |= order[row, j] != order[turns[turn - 1], j]
        if reordered:
            _factorise(covariances, order[row], factors)
        _condition(gaussians, levels, known, row, factors, out)
        for draw in range(n_draws):
            last = -1
            for step in range(n_steps):
                wanted = noise[row, draw, 0] * running[(step + 1) * n_components - 1]
                c = count_below(running, step * n_components, n_components - 1, wanted)
                if c == last:  # only the terms of newly known scores change
                    for j in range(n_known[step - 1], n_known[step]):
                        for i in range(j, size):
                            x[i] += factors[c, i, j] * (terms[c, j] - standard[j])
                else:
                    for i in range(size):
                        is_known = i < n_known[step]
                        standard[i] = terms[c, i] if is_known else normal[row, draw, order[row, i]]
                        total = means[c, order[row, i]]
                        for j in range(i + 1):
                            total += factors[c, i, j] * standard[j]
                        x[i] = total
                    for k in range(len(drawn)):
                        if category_steps[row, k] > step:
                            u = noise[row, draw, 1 + size + k]
                            n = starts[k + 1] - starts[k]
                            drawn[k] = count_below(cumulative, c * n_levels + starts[k], n - 1, u)
                last = c
                for i in range(size):
                    scores[order[row, i], row, step, draw] = x[i]
                for k in range(len(drawn)):
                    categories[k, row, step, draw] = drawn[k]
