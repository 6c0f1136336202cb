"""A mixture of Gaussians with a table of categories per component, and the density of known cells.

A mixture is a dict of ``log_weights`` (K,), ``means`` (K, d), ``covariances`` (K, d, d) and
``tables``, a list with one (K, n_levels) array of probabilities per category.
"""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._encoding._latent import NEVER, Latent

Mixture = dict[str, Any]


def tables_of_known_cells(mixture: Mixture) -> list[np.ndarray]:
    """Return the tables by which known levels choose among the components.

    A known level is taken to be a stray, which says nothing of its component, with a small
    probability. Otherwise two levels that never met in training would send the row to whichever
    small component makes both least impossible, and the hidden cells would follow that one.
    """
    share = mixture.get("stray_share", 0.0)  # formats 1 to 3 have none
    weights = np.exp(mixture["log_weights"])
    return [(1 - share) * table + share * (weights @ table) for table in mixture["tables"]]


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
