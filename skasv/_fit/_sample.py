"""The training rows that an engine keeps, to correct and to diagnose its values."""

import numpy as np

from .._table import Rows
from ..samplers._evidence import as_evidence, find_entities

Sample = dict[str, np.ndarray]
MAX_ROWS = 10_000  # a level in 1% of the table then has a hundred of them
MAX_CELLS = 2**19


def keep_sample(rows: Rows, weights: np.ndarray, outputs: np.ndarray) -> Sample:
    """Return shuffled ``codes`` and ``outputs``, with ``weights`` that sum to their evidence."""
    most = min(MAX_ROWS, MAX_CELLS // len(rows.columns))
    kept = np.random.default_rng(0).permutation(len(rows))[:most]
    codes = rows[kept].drawable_codes()
    evidence = as_evidence(weights[kept], find_entities(codes, rows.table.n_levels))
    return {"codes": codes, "weights": evidence, "outputs": outputs[kept]}
