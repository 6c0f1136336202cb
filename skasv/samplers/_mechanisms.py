"""Each column given its causes alone, so that an intervention's stages are drawn in one pass."""

from typing import TypedDict

import numpy as np

from ._base import Training
from ._graph import fit_column, read_graph
from ._graphical._columns import Column
from ._graphical._pack import pack
from ._graphical._structure import Associations
from ._rules._range import Limits, excess_of, pull_inside, shifted


class Mechanisms(TypedDict):
    """A packed ``graph`` whose parents are among the causes, and the ``limits`` of the range.

    A cell past that range moves its effects. For each, ``slopes`` has its variable in the limits,
    those of its parents, and its regression on them.
    """

    graph: dict[str, np.ndarray]
    columns: list[int]
    slopes: dict[int, tuple[int, np.ndarray, np.ndarray]]
    limits: Limits


def fit_mechanisms(training: Training, causes: dict[int, list[int]], limits: Limits) -> Mechanisms:
    """Learn the columns that ``causes`` lists, which come in causal order."""
    columns = [
        Column.learn(x, training.weights, n > 0)
        for x, n in zip(training.X.T, training.n_levels, strict=True)
    ]
    associations = Associations(columns, training.weights, training.evidence)
    order = [k for k in range(len(columns)) if k not in causes] + list(causes)
    models = {k: fit_column(columns, k, causes.get(k, []), associations, training) for k in order}
    slopes, covariance, amounts = {}, limits["covariance"], limits["amounts"]
    for own in np.flatnonzero(limits["moves"] & np.isin(amounts, list(causes))).tolist():
        at = np.flatnonzero(np.isin(amounts, models[k := int(amounts[own])].parents))
        slopes[k] = own, at, np.linalg.solve(covariance[np.ix_(at, at)], covariance[at, own])
    graph = pack(columns, models, order)
    return {"graph": graph, "columns": list(causes), "slopes": slopes, "limits": limits}


def draw_forward(
    mechanisms: Mechanisms, run: list[int], X: np.ndarray, known: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Fill the hidden cells of the columns in ``run``, whose other causes must be filled already.

    ``X``, ``known`` and ``noise`` have one shape, (n_rows, n_columns).
    """
    from ._graphical._kernel import draw_paths, read_rows, working_space

    graph, order = read_graph(mechanisms["graph"])
    hidden = ~known & np.isin(np.arange(X.shape[1]), run)
    inside = pull_inside(mechanisms["limits"], X, ~hidden)
    states, known_from, _ = read_rows(graph, order, inside, hidden.astype(np.int16), 1)
    rows = states, known_from, np.ones_like(known_from)  # no cell is told about by its effects
    out = np.empty((X.shape[1], len(X), 1, 1))
    no_starts = np.zeros((X.shape[1], 0, 1, 1)), np.zeros(len(X), dtype=np.intp), 0
    own_noise = np.ascontiguousarray(noise[:, None])
    draw_paths(graph, order, rows, own_noise, *no_starts, working_space(X.shape[1]), out)
    drawn = np.where(hidden, out[:, :, 0, 0].T, X)
    if inside is not X:
        _follow(mechanisms, run, drawn, hidden, excess_of(mechanisms["limits"], X, inside))
    return drawn


def _follow(
    mechanisms: Mechanisms,
    run: list[int],
    drawn: np.ndarray,
    hidden: np.ndarray,
    excess: np.ndarray,
) -> None:
    """Move, in place, the effects of the cells that were pulled into the training range."""
    limits = mechanisms["limits"]
    for k in (k for k in run if k in mechanisms["slopes"]):
        (variable, causes, slopes), before = mechanisms["slopes"][k], drawn.copy()
        shift = hidden[:, k] * (excess[:, causes] * slopes).sum(axis=1)
        drawn[:, k] = shifted(limits, variable, drawn[:, k], shift)
        excess += excess_of(limits, drawn, before)
