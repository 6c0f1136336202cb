"""Each column as a function of its causes alone, so that an intervention is drawn in one pass.

Causal values fill a row stage by stage, and a deep ordering would call the sampler once for each.
These mechanisms are the graph sampler's models, restricted to the causes, and drawn only forward.
"""

from typing import TypedDict

import numpy as np

from ._base import Training
from ._graph import fit_column, read_graph
from ._graphical._columns import learn_columns
from ._graphical._pack import pack
from ._graphical._structure import Associations
from ._rules._range import Limits, excess_of, furthest_shifts, pull_inside, shifted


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
    columns = learn_columns(training.X, training.weights, training.n_levels > 0)
    associations = Associations(columns, training.weights, training.evidence)
    order = [k for k in range(len(columns)) if k not in causes] + list(causes)
    models = {k: fit_column(k, causes.get(k, []), associations, training) for k in order}
    covariance = limits["covariance"]
    amounts = limits["amounts"]
    slopes = {}
    for variable in np.flatnonzero(limits["moves"] & np.isin(amounts, list(causes))).tolist():
        k = int(amounts[variable])
        at = np.flatnonzero(np.isin(amounts, models[k].parents))
        coefficients = np.linalg.solve(covariance[np.ix_(at, at)], covariance[at, variable])
        slopes[k] = variable, at, coefficients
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
    limits = mechanisms["limits"]
    inside = pull_inside(limits, X, ~hidden)
    states, known_from, _ = read_rows(graph, order, inside, hidden.astype(np.int16), 1)
    rows = states, known_from, np.ones_like(known_from)  # so no known effect bears on its causes
    out = np.empty((X.shape[1], len(X), 1, 1))
    no_starts = np.zeros((X.shape[1], 0, 1, 1)), np.zeros(len(X), dtype=np.intp), 0
    noise = np.ascontiguousarray(noise[:, None])
    draw_paths(graph, order, rows, noise, *no_starts, working_space(X.shape[1]), out)
    drawn = np.where(hidden, out[:, :, 0, 0].T, X)
    if inside is X:
        return drawn

    # The effects of the cells that were pulled into the training range follow them back out.
    excess = excess_of(limits, X, inside)
    for k in (k for k in run if k in mechanisms["slopes"]):
        variable, causes, slopes = mechanisms["slopes"][k]
        is_cause = np.isin(np.arange(excess.shape[1]), causes)
        furthest = furthest_shifts(limits, excess * is_cause)[:, variable]
        shift = hidden[:, k] * np.minimum((excess[:, causes] * slopes).sum(axis=1), furthest)
        unshifted = drawn.copy()
        drawn[:, k] = shifted(limits, variable, drawn[:, k], shift)
        excess += excess_of(limits, drawn, unshifted)
    return drawn
