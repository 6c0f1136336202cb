"""A covariance in which each variable depends on few earlier ones.

This is the covariance of a Gaussian Bayesian network. A wide table with few rows cannot show every
correlation, but it can show a few parents for each column, and those imply the rest.
"""

import numpy as np

MAX_PARENTS = 24  # bounds the time; dependence any denser is better served by shrinkage


def sparse_covariance(covariance: np.ndarray, n_rows: float, order: np.ndarray) -> np.ndarray:
    """Regress each variable on the earlier ones that earn their place, and return what is implied.

    Forward selection stops by the extended BIC of Chen and Chen (2008), whose penalty grows with
    the number of candidates.
    """
    given = covariance[np.ix_(order, order)]
    implied = np.diag(np.diag(given))
    for k in range(1, len(given)):
        chosen = _select(given[: k + 1, : k + 1], n_rows)
        if chosen:
            slopes = np.linalg.solve(given[np.ix_(chosen, chosen)], given[chosen, k])
            left = max(given[k, k] - slopes @ given[chosen, k], 1e-9 * given[k, k])
            implied[k, :k] = implied[:k, k] = slopes @ implied[chosen, :k]
            implied[k, k] = implied[k, chosen] @ slopes + left
    back = np.argsort(order)
    return implied[np.ix_(back, back)]


def _select(covariance: np.ndarray, n_rows: float) -> list[int]:
    """Return the predictors of the last variable, by partial Cholesky factorisation."""
    n_candidates = len(covariance) - 1
    penalty = np.log(max(n_rows, 3)) + np.log(n_candidates)
    variances = np.diag(covariance).copy()
    with_target = covariance[-1].copy()
    floor = 1e-8 * variances + 1e-300
    factors = np.zeros((MAX_PARENTS, len(covariance)))
    chosen: list[int] = []
    while len(chosen) < min(MAX_PARENTS, n_candidates) and variances[-1] > floor[-1]:
        usable = variances[:-1] > floor[:-1]
        explained = usable * with_target[:-1] ** 2 / variances[:-1].clip(floor[:-1]) / variances[-1]
        best = int(explained.argmax())
        if -(n_rows - len(chosen) - 2) * np.log1p(-min(explained[best], 1 - 1e-12)) <= penalty:
            break
        factor = (covariance[best] - factors[:, best] @ factors) / np.sqrt(variances[best])
        factors[len(chosen)] = factor
        variances -= factor**2
        with_target -= factor * factor[-1]
        chosen.append(best)
    return chosen
