"""The least error that an interaction can have, given how little of the background was seen.

Suppose that the model reacts only when two rare flags are both set. A hundred draws will most
likely meet no such row. They then all give an interaction of exactly zero, and their spread says
that this is certain.

But n draws cannot rule out an event whose chance is about 1 / (n + 1), by Laplace's rule of
succession. So an error is never taken to be less than that chance, times what such an event would
do to the pair. That is measured on *probes*: rows on which the model's output is extreme. For
common interactions the floor lies below the standard error, and for features that the model keeps
apart it is exactly zero.
"""

import numpy as np

from ..._fit._engine import N_BACKGROUND
from ..._games._goals import for_outputs
from ..._games._output import OutputGame, predict
from ..._solvers import Solver, solve
from ..._table import Rows
from ..._utils._noise import content_keys, derive, uniforms
from .._marginal import Background

# Of each kind. Two given flags are then both set in some probe, 99 times in 100.
N_PROBES = 16


def least_errors(
    background: Background, game: OutputGame, solver: Solver, n_seen: float
) -> np.ndarray:
    """Return the floor under a table's errors, of shape (n_features**2, n_outputs).

    ``solver`` gives the table of one probe in ``game``, and ``n_seen`` is how many independent
    rows the explained rows were set against.
    """
    table = background.engine.table
    base = background.engine.conditional_game.base
    codes = background.codes
    probes = []
    for candidates in (codes, _with_even_chances(codes, game)):
        distances = np.abs(predict(game.model, Rows.from_codes(table, candidates)) - base)
        probes.append(candidates[np.argsort(-distances.sum(axis=1), kind="stable")[:N_PROBES]])
    cases = for_outputs(Rows.from_codes(table, np.vstack(probes)), np.arange(len(base)))
    probed = solve(game, solver, cases.salted())

    # A drawn background may also lack events that the training rows had. Its mean output then
    # misses the base value, by their chance times their size.
    sizes = _root_mean_square(probed.full - base)
    missing = np.divide(np.abs(game.base - base), sizes, out=0 * sizes, where=sizes > 0)
    return _root_mean_square(probed.values) * np.maximum(1 / (n_seen + 1), missing.clip(max=1))


def _with_even_chances(codes: np.ndarray, game: OutputGame) -> np.ndarray:
    """Return made-up rows, in which each feature takes all of its seen values equally often.

    A rare flag is then set in half of the rows, whatever the other flags are.
    """
    keys = derive(np.arange(N_BACKGROUND, dtype=np.uint64), game.seed)
    made_up = np.empty((len(keys), codes.shape[1]))
    for feature, noise in enumerate(uniforms(keys, game.n_features).T):
        columns = game.feature_of_column == feature
        _, examples = np.unique(content_keys(codes[:, columns], 0), return_index=True)
        made_up[:, columns] = codes[:, columns][examples[(noise * len(examples)).astype(int)]]
    return made_up


def _root_mean_square(array: np.ndarray) -> np.ndarray:
    return np.sqrt((array**2).mean(axis=0))
