"""True distal ASVs, from a process's own conditionals and the exact weights of Eq. 10.

Every valid coalition is visited, so the only error is that of integrating over the hidden columns.
Sobol points keep it small, and independent replicates measure it.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import expit, ndtri
from scipy.stats import qmc

from ._logistic import LogisticModel
from ._process import Columns, Process

Coalition: TypeAlias = frozenset[str]

N_REPLICATES = 4  # Enough to measure one error over all values; longer Sobol runs are more even.
_MAX_COALITIONS = 2**14  # All subsets of 14 features. Each is visited by a Python loop.
_BASE_DRAWS = 2**15  # An error in v(none) is common to all rows, so it would not average out.
_BATCH_DRAWS = 2**14  # Keeps a batch's columns in the processor's cache.
_BITS = 30  # The default precision of scipy's Sobol points.


def coalition_weights(
    names: Sequence[str], children: Mapping[str, Sequence[str]]
) -> dict[Coalition, np.ndarray]:
    """Rewrite Eq. 10 as a sum over coalitions: ASVs = sum of weights[S] * v(S).

    Feature i joins exactly S in (orders that build S) * (orders that finish from S + i) of the
    valid permutations.
    """
    parents = {name: {p for p in children if name in children[p]} for name in names}
    empty: Coalition = frozenset()
    ways_in = Counter({empty: 1})
    ways_out = Counter({frozenset(names): 1})
    steps = []
    coalitions = [empty]
    for before in coalitions:  # Grows as it is read, so coalitions come in order of size.
        for i, name in enumerate(names):
            if name not in before and parents[name] <= before:
                after = before | {name}
                if after not in ways_in:
                    coalitions.append(after)
                ways_in[after] += ways_in[before]
                steps.append((before, i, after))
        if len(coalitions) > _MAX_COALITIONS:
            raise ValueError(
                f"With n_features={len(names)} there are more than {_MAX_COALITIONS:,} valid "
                "coalitions, and true values need them all. Lower n_features."
            )
    for before, _, after in reversed(steps):
        ways_out[before] += ways_out[after]

    weights: dict[Coalition, np.ndarray] = defaultdict(lambda: np.zeros(len(names)))
    for before, i, after in steps:
        share = ways_in[before] * ways_out[after] / ways_out[empty]
        weights[after][i] += share
        weights[before][i] -= share
    return dict(weights)


def true_values(
    process: Process,
    model: LogisticModel,
    rows: Columns,
    weights: Mapping[Coalition, np.ndarray],
    n_draws: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Return the rows' ASVs and their relative sampling error."""
    # Sobol points are not independent, so the error is measured between whole replicates.
    replicates = np.stack(
        [
            _replicate(process, model, rows, weights, n_draws // N_REPLICATES, rng)
            for _ in range(N_REPLICATES)
        ]
    )
    values = replicates.mean(axis=0)
    variance = replicates.var(axis=0, ddof=1).sum() / N_REPLICATES
    return values, float(np.sqrt(variance) / np.linalg.norm(values))


def _replicate(
    process: Process,
    model: LogisticModel,
    rows: Columns,
    weights: Mapping[Coalition, np.ndarray],
    n_draws: int,
    rng: np.random.Generator,
) -> np.ndarray:
    def value(known: Columns, noise: np.ndarray) -> np.ndarray:
        total = np.zeros((noise.shape[1], 1))
        for share, columns in process.complete(known, noise):
            total += share * expit(model.logit(columns)).mean(axis=1, keepdims=True)
        return total

    # All rows share v(none), so it can afford more draws than the other coalitions.
    base = value({}, _sobol_normals(process.n_noise, 1, max(_BASE_DRAWS, n_draws), rng))

    n_rows = len(rows[process.names[0]])
    values = np.zeros((n_rows, len(process.names)))
    step = max(1, _BATCH_DRAWS // n_draws)
    for start in range(0, n_rows, step):
        batch = slice(start, start + step)
        # Every coalition gets the same noise, so that much of it cancels in the differences.
        noise = _sobol_normals(process.n_noise, len(values[batch]), n_draws, rng)
        for coalition, weight in weights.items():
            known = {name: rows[name][batch, None] for name in process.names if name in coalition}
            values[batch] += weight * (value(known, noise) if known else base)
    return values


def _sobol_normals(n_noise: int, n_rows: int, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return evenly spread standard normals of shape (n_noise, n_rows, n_draws)."""
    points = qmc.Sobol(n_noise, bits=_BITS, seed=rng).random(n_draws)
    digits = np.ascontiguousarray(points.T * 2**_BITS, dtype=np.int64)[:, None]
    # A digital shift for each row decorrelates the rows' errors and keeps the points' balance.
    shifted = digits ^ rng.integers(2**_BITS, size=(n_noise, n_rows, 1))
    return ndtri((shifted + 0.5) / 2**_BITS)
