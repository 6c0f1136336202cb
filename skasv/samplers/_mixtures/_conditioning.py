"""A mixture of Gaussians with a table of categories per component, and the density of known cells.

A mixture is a dict of ``log_weights`` (K,), ``means`` (K, d), ``covariances`` (K, d, d) and
``tables``, a list with one (K, n_levels) array of probabilities per category.
"""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._encoding._latent import NEVER, Latent

Mixture = dict[str, Any]


def log_density(mixture: Mixture, latent: Latent) -> np.ndarray:
    """Return the log-density of each row's present cells, up to a constant."""
    log_joint = np.tile(mixture["log_weights"], (len(latent.scores), 1))
    for k, table in enumerate(mixture["tables"]):
        present = latent.category_steps[:, [k]] != NEVER
        log_joint += present * np.log(table.T)[latent.categories[:, k]]
    patterns: dict[bytes, list[int]] = {}
    for row, present in enumerate(latent.score_steps != NEVER):
        patterns.setdefault(present.tobytes(), []).append(row)
    for rows in patterns.values():
        present = latent.score_steps[rows[0]] != NEVER
        factors = np.linalg.cholesky(mixture["covariances"][:, present][:, :, present])
        centred = latent.scores[rows][:, present].T - mixture["means"][:, present, None]
        distances = (np.linalg.solve(factors, centred) ** 2).sum(axis=1).T / 2
        log_joint[rows] -= distances + np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    return logsumexp(log_joint, axis=1)
